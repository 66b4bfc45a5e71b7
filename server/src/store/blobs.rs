//! Large values, streamed. Each belongs to a session, under whose id it lies.

use std::io;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use sandbox_client::ByteStream;

use crate::id;

/// S3's smallest part.
const PART_SIZE: usize = 5 << 20;

#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    #[error("it is larger than the limit of {}", bytesize::ByteSize(*.0))]
    TooLarge(u64),
    #[error("it did not arrive whole: {0}")]
    Incomplete(io::Error),
    #[error("blob storage failed: {0}")]
    Storage(io::Error),
}

impl From<object_store::Error> for BlobError {
    fn from(error: object_store::Error) -> Self {
        Self::Storage(error.into())
    }
}

#[derive(Clone)]
pub struct Blobs(Arc<dyn ObjectStore>);

impl Blobs {
    pub fn in_folder(folder: &std::path::Path) -> Result<Self, BlobError> {
        std::fs::create_dir_all(folder).map_err(BlobError::Storage)?;
        Ok(Self(Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_automatic_cleanup(true).with_fsync(true))))
    }

    /// Returns the new blob's key and size. After an error, nothing of it is left.
    pub async fn put(&self, session_id: &str, mut content: ByteStream, limit: u64) -> Result<(String, i64), BlobError> {
        let key = format!("{session_id}/{}", id::random());
        let mut writer =
            BufWriter::with_capacity(self.0.clone(), Path::from(key.as_str()), PART_SIZE).with_max_concurrency(1);
        let mut size = 0;
        let copy = async {
            while let Some(chunk) = content.try_next().await.map_err(BlobError::Incomplete)? {
                size += chunk.len() as u64;
                if size > limit {
                    return Err(BlobError::TooLarge(limit));
                }
                writer.put(chunk).await?;
            }
            Ok(())
        };
        if let Err(error) = copy.await {
            writer.abort().await.ok();
            return Err(error);
        }
        tokio::io::AsyncWriteExt::shutdown(&mut writer).await.map_err(BlobError::Storage)?;
        Ok((key, size as i64))
    }

    pub async fn get(&self, key: &str) -> Result<ByteStream, BlobError> {
        Ok(self.0.get(&Path::from(key)).await?.into_stream().map_err(io::Error::from).boxed())
    }

    fn output_path(session_id: &str, call_id: &str) -> Path {
        Path::from_iter([session_id, &format!("output-{call_id}")])
    }

    /// Keeps the fuller form of an output that was cut for the model.
    pub async fn put_output(&self, session_id: &str, call_id: &str, text: String) -> Result<(), BlobError> {
        Ok(self.0.put(&Self::output_path(session_id, call_id), text.into()).await.map(drop)?)
    }

    pub async fn output(&self, session_id: &str, call_id: &str) -> Result<String, BlobError> {
        let bytes = self.0.get(&Self::output_path(session_id, call_id)).await?.bytes().await?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub async fn delete(&self, key: &str) -> Result<(), BlobError> {
        Ok(self.0.delete(&Path::from(key)).await?)
    }

    pub async fn delete_all_of(&self, session_id: &str) -> Result<(), BlobError> {
        let keys = self.0.list(Some(&Path::from(session_id))).map_ok(|blob| blob.location).boxed();
        Ok(self.0.delete_stream(keys).try_for_each(|_| async { Ok(()) }).await?)
    }
}
