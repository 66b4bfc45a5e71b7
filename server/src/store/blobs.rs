//! Large values, streamed. Each belongs to a session, under whose id it lies.

use std::collections::HashSet;
use std::io;

use futures_util::{StreamExt, TryStreamExt};
use imagesize::ImageType;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use sandbox_client::ByteStream;
use sha2::{Digest, Sha256};

use super::backups::discard;
use super::{Bucket, Store, StoreError};
use crate::id::{BlobId, Id, ItemId, SessionId};

const SNIFFED: usize = 1024;
const CHANGES: &str = "changes-";

pub type Result<T, E = BlobError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    #[error("it is larger than the limit of {}", bytesize::ByteSize(*.0))]
    TooLarge(u64),
    #[error("it did not arrive whole: {0}")]
    Incomplete(io::Error),
    #[error("it is no longer stored")]
    Missing,
    #[error("blob storage failed: {0}")]
    Storage(io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<object_store::Error> for BlobError {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::NotFound { .. } => Self::Missing,
            other => Self::Storage(other.into()),
        }
    }
}

/// A blob that has just been stored.
pub struct Blob {
    pub id: BlobId,
    pub key: String,
    pub size: i64,
    pub digest: String,
    /// The media type, if it begins as a picture does.
    pub image: Option<&'static str>,
}

/// Decided by content, because names lie.
fn image_type(start: &[u8]) -> Option<&'static str> {
    let text = String::from_utf8_lossy(start);
    match imagesize::image_type(start) {
        Ok(ImageType::Png) => Some("image/png"),
        Ok(ImageType::Jpeg) => Some("image/jpeg"),
        Ok(ImageType::Gif) => Some("image/gif"),
        Ok(ImageType::Webp) => Some("image/webp"),
        _ if text.trim_start().starts_with('<') && text.contains("<svg") && !text.contains("<html") => {
            Some("image/svg+xml")
        }
        _ => None,
    }
}

#[derive(Clone)]
pub struct Blobs {
    bucket: Bucket,
    store: Store,
}

impl Blobs {
    pub fn new(bucket: Bucket, store: Store) -> Self {
        Self { bucket, store }
    }

    /// After an error, nothing of it is left.
    pub async fn put(&self, session_id: &SessionId, content: ByteStream, limit: u64) -> Result<Blob> {
        self.put_as(session_id, BlobId::random(), content, limit).await
    }

    /// A copy of the session does not get these as they are.
    pub async fn put_changes(&self, session_id: &SessionId, content: ByteStream) -> Result<Blob> {
        self.put_as(session_id, format!("{CHANGES}{}", BlobId::random()).into(), content, u64::MAX).await
    }

    pub async fn put_as(&self, session_id: &SessionId, id: BlobId, content: ByteStream, limit: u64) -> Result<Blob> {
        let key = Self::key(session_id, &id);
        let mut size = 0;
        let mut start = Vec::new();
        let mut digest = Sha256::new();
        let measured = content.map(|chunk| {
            let chunk = chunk.map_err(BlobError::Incomplete)?;
            size += chunk.len() as u64;
            start.extend(chunk.iter().take(SNIFFED - start.len()));
            digest.update(&chunk);
            if size > limit { Err(BlobError::TooLarge(limit)) } else { Ok(chunk) }
        });
        self.bucket.write(Path::from(key.as_str()), measured.boxed()).await?;
        Ok(Blob { id, key, size: size as i64, digest: format!("{:x}", digest.finalize()), image: image_type(&start) })
    }

    pub fn key(session_id: &SessionId, id: &BlobId) -> String {
        format!("{session_id}/{id}")
    }

    /// The key that a blob has in a copy of its session.
    pub fn key_in(session_id: &SessionId, key: &str) -> String {
        format!("{session_id}/{}", key.rsplit('/').next().unwrap_or(key))
    }

    /// Returns the keys that it has copied.
    pub async fn copy_all(&self, from_session: &SessionId, to_session: &SessionId) -> Result<HashSet<String>> {
        let mut copied = HashSet::new();
        for blob in self.bucket.list(from_session).await? {
            if blob.filename().is_some_and(|name| name.starts_with(CHANGES)) {
                continue;
            }
            match self.bucket.objects.copy(&blob, &Path::from(Self::key_in(to_session, blob.as_ref()))).await {
                // It has been replaced meanwhile.
                Err(object_store::Error::NotFound { .. }) => continue,
                other => other?,
            }
            copied.insert(blob.to_string());
        }
        Ok(copied)
    }

    pub async fn get(&self, key: &str) -> Result<ByteStream> {
        Ok(self.bucket.objects.get(&Path::from(key)).await?.into_stream().map_err(io::Error::from).boxed())
    }

    fn output_path(session_id: &SessionId, id: &ItemId) -> Path {
        Path::from_iter([&**session_id, &format!("output-{id}")])
    }

    /// Keeps the fuller form of an output that was cut for the model.
    pub async fn put_output(&self, session_id: &SessionId, id: &ItemId, text: String) -> Result<()> {
        Ok(self.bucket.objects.put(&Self::output_path(session_id, id), text.into()).await.map(drop)?)
    }

    pub async fn output(&self, session_id: &SessionId, id: &ItemId) -> Result<String> {
        let bytes = self.bucket.objects.get(&Self::output_path(session_id, id)).await?.bytes().await?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// No row may name it any longer. During a backup, it goes afterwards.
    pub async fn delete(&self, key: &str) -> Result<()> {
        match self.store.backup_under_way().await? {
            Some(_) => Ok(self.store.write(discard(key)).await?),
            None => self.bucket.delete(&Path::from(key)).await,
        }
    }

    /// No row may name them any longer. During a backup they stay; those of a deleted session go afterwards.
    pub async fn delete_all_of(&self, session_id: &SessionId) -> Result<()> {
        if self.store.backup_under_way().await?.is_none() {
            self.bucket.delete_all_of(session_id).await?;
            self.store.forget_discarded(session_id).await?;
        }
        Ok(())
    }

    /// Deletes some of what a backup, a crash or an outage has held up.
    pub async fn delete_discarded(&self) -> Result<()> {
        // In this order, since a backup that begins later needs none of them.
        let discarded = self.store.discarded_blobs().await?;
        if self.store.backup_under_way().await?.is_some() {
            return Ok(());
        }
        for name in discarded {
            match name.contains('/') {
                true => self.bucket.delete(&Path::from(name.as_str())).await?,
                false => self.bucket.delete_all_of(&name).await?,
            }
            self.store.forget_discarded(&name).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_that_begins_like_a_picture_is_none() {
        for (start, media_type) in [
            ("GIF89a\x01\0\x01\0\0\0\0", Some("image/gif")),
            ("RIFF\x10\0\0\0WEBPVP8 ", Some("image/webp")),
            ("GIFT_CARD_ID,AMOUNT\n", None),
            ("COUNTRY,WEBPAGE,VISITS\n", None),
        ] {
            assert_eq!(super::image_type(start.as_bytes()), media_type, "{start}");
        }
    }
}
