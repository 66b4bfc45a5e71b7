//! Large values, streamed. Each belongs to a session, under whose id it lies.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::client::{HttpClient, HttpConnector};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use sandbox_client::ByteStream;
use sha2::{Digest, Sha256};
use tokio_util::io::StreamReader;

use crate::config::{Config, HttpUrl, Secret};
use crate::id;

/// S3's smallest part.
const PART_SIZE: usize = 5 << 20;
const S3_PATIENCE: Duration = Duration::from_secs(60);
const SNIFFED: usize = 1024;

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
    pub id: String,
    pub key: String,
    pub size: i64,
    pub digest: String,
    /// The media type, if it begins as a picture does.
    pub image: Option<&'static str>,
}

/// Decided by content, because names lie.
fn image_type(start: &[u8]) -> Option<&'static str> {
    let text = String::from_utf8_lossy(start);
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ if text.trim_start().starts_with('<') && text.contains("<svg") && !text.contains("<html") => {
            Some("image/svg+xml")
        }
        _ => None,
    }
}

#[derive(Clone)]
pub struct Blobs(Arc<dyn ObjectStore>);

/// The client that follows `[outbound]`.
#[derive(Debug)]
struct Through(reqwest::Client);

impl HttpConnector for Through {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

impl Blobs {
    pub fn in_folder(folder: &std::path::Path) -> Result<Self, BlobError> {
        std::fs::create_dir_all(folder).map_err(BlobError::Storage)?;
        Ok(Self(Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_automatic_cleanup(true).with_fsync(true))))
    }

    /// What is not configured comes from the usual `AWS_*` variables, or from the machine's role.
    pub fn open(config: &Config) -> anyhow::Result<Self> {
        let Config { blobs, outbound, .. } = config;
        let Some(bucket) = &blobs.bucket else { return Ok(Self::in_folder(&config.blob_folder())?) };
        let through = |http: reqwest::ClientBuilder| {
            http.connect_timeout(S3_PATIENCE).read_timeout(S3_PATIENCE).build().map(Through)
        };
        // Some stores, Google's among them, lack the call that deletes many at once.
        let mut s3 = AmazonS3Builder::from_env().with_bucket_name(bucket).with_disable_bulk_delete(true);
        let settings = [
            (AmazonS3ConfigKey::S3Endpoint, blobs.endpoint.as_ref().map(HttpUrl::without_trailing_slash)),
            (AmazonS3ConfigKey::Region, blobs.region.as_deref()),
            (AmazonS3ConfigKey::AccessKeyId, blobs.access_key_id.as_ref().map(Secret::expose)),
            (AmazonS3ConfigKey::SecretAccessKey, blobs.secret_access_key.as_ref().map(Secret::expose)),
        ];
        for (key, value) in settings {
            s3 = value.into_iter().fold(s3, |s3, value| s3.with_config(key, value));
        }
        let retry = RetryConfig { max_retries: 5, retry_timeout: S3_PATIENCE, ..RetryConfig::default() };
        s3 = s3.with_retry(retry);
        // The machine's role is at an address of the machine's own, where a proxy would get the proxy's role. Only a web
        // identity is exchanged out on the internet.
        if s3.get_config_value(&AmazonS3ConfigKey::WebIdentityTokenFile).is_none() {
            let direct = s3.clone().with_http_connector(through(outbound.http()?.no_proxy())?).build()?;
            s3 = s3.with_credentials(direct.credentials().clone());
        }
        let s3 = s3.with_http_connector(through(outbound.http()?)?).build()?;
        Ok(Self(Arc::new(PrefixStore::new(s3, blobs.prefix.as_str()))))
    }

    /// Writes, reads and deletes a blob.
    pub async fn probe(&self) -> Result<(), BlobError> {
        let path = Path::from(format!("probe-{}", id::random()));
        self.0.put(&path, "probe".into()).await?;
        self.0.get(&path).await?.bytes().await?;
        Ok(self.0.delete(&path).await?)
    }

    /// Returns how many it has copied.
    pub async fn copy_into(&self, other: &Self) -> Result<usize, BlobError> {
        let (mut all, mut count) = (self.0.list(None), 0);
        while let Some(blob) = all.try_next().await? {
            let content = match self.get(blob.location.as_ref()).await {
                Err(BlobError::Missing) => continue,
                other => other?,
            };
            let mut writer = BufWriter::with_capacity(other.0.clone(), blob.location, PART_SIZE);
            tokio::io::copy_buf(&mut StreamReader::new(content), &mut writer).await.map_err(BlobError::Storage)?;
            tokio::io::AsyncWriteExt::shutdown(&mut writer).await.map_err(BlobError::Storage)?;
            count += 1;
        }
        Ok(count)
    }

    /// After an error, nothing of it is left.
    pub async fn put(&self, session_id: &str, mut content: ByteStream, limit: u64) -> Result<Blob, BlobError> {
        let id = id::random();
        let key = Self::key(session_id, &id);
        let mut writer =
            BufWriter::with_capacity(self.0.clone(), Path::from(key.as_str()), PART_SIZE).with_max_concurrency(1);
        let (mut size, mut start, mut digest) = (0, Vec::new(), Sha256::new());
        let copy = async {
            while let Some(chunk) = content.try_next().await.map_err(BlobError::Incomplete)? {
                size += chunk.len() as u64;
                if size > limit {
                    return Err(BlobError::TooLarge(limit));
                }
                start.extend(chunk.iter().take(SNIFFED - start.len()));
                digest.update(&chunk);
                writer.put(chunk).await?;
            }
            Ok(())
        };
        if let Err(error) = copy.await {
            writer.abort().await.ok();
            return Err(error);
        }
        tokio::io::AsyncWriteExt::shutdown(&mut writer).await.map_err(BlobError::Storage)?;
        Ok(Blob { id, key, size: size as i64, digest: format!("{:x}", digest.finalize()), image: image_type(&start) })
    }

    pub fn key(session_id: &str, id: &str) -> String {
        format!("{session_id}/{id}")
    }

    /// The key that a blob has in a copy of its session.
    pub fn key_in(session_id: &str, key: &str) -> String {
        Self::key(session_id, key.rsplit('/').next().unwrap_or(key))
    }

    /// Returns the keys that it has copied.
    pub async fn copy_all(&self, from_session: &str, to_session: &str) -> Result<HashSet<String>, BlobError> {
        let blobs: Vec<_> = self.0.list(Some(&Path::from(from_session))).try_collect().await?;
        let mut copied = HashSet::new();
        for blob in blobs {
            match self.0.copy(&blob.location, &Path::from(Self::key_in(to_session, blob.location.as_ref()))).await {
                // It has been replaced meanwhile.
                Err(object_store::Error::NotFound { .. }) => continue,
                other => other?,
            }
            copied.insert(blob.location.to_string());
        }
        Ok(copied)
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
        match self.0.delete(&Path::from(key)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => Ok(other?),
        }
    }

    pub async fn delete_all_of(&self, session_id: &str) -> Result<(), BlobError> {
        let keys = self.0.list(Some(&Path::from(session_id))).map_ok(|blob| blob.location).boxed();
        Ok(self.0.delete_stream(keys).try_for_each(|_| async { Ok(()) }).await?)
    }
}
