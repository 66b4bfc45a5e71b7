//! Where blobs lie: a folder, or a bucket of an S3 service.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, future};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::client::{HttpClient, HttpConnector};
use object_store::local::LocalFileSystem;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use sandbox_protocol::Progress;

use super::BlobError;
use crate::config::{Config, HttpUrl, Secret};
use crate::id::ServerId;
use crate::{id, private};

/// S3's smallest part.
const PART_SIZE: usize = 5 << 20;
const S3_TIMEOUT: Duration = Duration::from_secs(60);
/// Under a blob's key, the id of its unfinished upload to S3, whose parts no listing shows.
const UPLOADS: &str = "uploads";
/// Under an install's id, an empty mark for each of its servers.
const SERVERS: &str = "servers";

type Content<'a> = BoxStream<'a, Result<Bytes, BlobError>>;

#[derive(Clone)]
pub struct Bucket {
    pub(super) objects: Arc<dyn ObjectStore>,
    storage: Storage,
}

#[derive(Clone)]
enum Storage {
    Folder(PathBuf),
    S3(Arc<dyn MultipartStore>),
}

/// The client that follows `[outbound]`.
#[derive(Debug)]
struct OutboundConnector(reqwest::Client);

impl HttpConnector for OutboundConnector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

impl Bucket {
    pub fn in_folder(folder: &std::path::Path) -> Result<Self, BlobError> {
        private::create_folder(folder).map_err(BlobError::Storage)?;
        let objects = LocalFileSystem::new_with_prefix(folder)?.with_automatic_cleanup(true).with_fsync(true);
        Ok(Self { objects: Arc::new(objects), storage: Storage::Folder(folder.to_owned()) })
    }

    /// What is not configured comes from the usual `AWS_*` variables, or from the machine's role.
    pub fn open(config: &Config) -> anyhow::Result<Self> {
        let Config { blobs, outbound, .. } = config;
        let Some(bucket) = &blobs.bucket else { return Ok(Self::in_folder(&config.blob_folder())?) };
        let through = |http: reqwest::ClientBuilder| {
            http.connect_timeout(S3_TIMEOUT).read_timeout(S3_TIMEOUT).build().map(OutboundConnector)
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
        let retry = RetryConfig { max_retries: 5, retry_timeout: S3_TIMEOUT, ..RetryConfig::default() };
        s3 = s3.with_retry(retry);
        // The machine's role is at an address of the machine's own, where a proxy would get the proxy's role. Only a web
        // identity is exchanged out on the internet.
        if s3.get_config_value(&AmazonS3ConfigKey::WebIdentityTokenFile).is_none() {
            let direct = s3.clone().with_http_connector(through(outbound.http()?.no_proxy())?).build()?;
            s3 = s3.with_credentials(direct.credentials().clone());
        }
        let s3 = s3.with_http_connector(through(outbound.http()?)?).build()?;
        let s3 = Arc::new(PrefixStore::new(s3, blobs.prefix.as_str()));
        Ok(Self { objects: s3.clone(), storage: Storage::S3(s3) })
    }

    /// Writes, reads and deletes a blob.
    pub async fn probe(&self) -> Result<(), BlobError> {
        let path = Path::from(format!("probe-{}", id::random()));
        self.objects.put(&path, "probe".into()).await?;
        self.objects.get(&path).await?.bytes().await?;
        Ok(self.objects.delete(&path).await?)
    }

    /// Without the marks and notes that only a running install needs.
    fn blobs(&self) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        let is_own =
            |blob: &ObjectMeta| [UPLOADS, SERVERS].into_iter().any(|own| blob.location.prefix_matches(&own.into()));
        self.objects.list(None).try_filter(move |blob| future::ready(!is_own(blob))).boxed()
    }

    /// Returns how many blobs it has copied.
    pub async fn copy_into(&self, other: &Self, say: impl FnMut(&str) + Send) -> Result<usize, BlobError> {
        let total = self.blobs().try_fold(0, |sum, blob| future::ok(sum + blob.size)).await?;
        let mut all = self.blobs();
        let mut count = 0;
        let mut progress = Progress::new("copying the blobs", total, say);
        while let Some(blob) = all.try_next().await? {
            let content = match self.objects.get(&blob.location).await {
                // Such as a probe, which no database names.
                Err(object_store::Error::NotFound { .. }) => continue,
                other => other?.into_stream().inspect_ok(|chunk| progress.advance(chunk.len())),
            };
            other.write(blob.location, content.err_into().boxed()).await?;
            count += 1;
        }
        Ok(count)
    }

    /// After an error, nothing of it is left.
    pub(super) async fn write(&self, path: Path, mut content: Content<'_>) -> Result<(), BlobError> {
        if let Storage::S3(s3) = &self.storage {
            return self.upload(&**s3, path, content.fuse().boxed()).await;
        }
        let mut writer = BufWriter::with_capacity(self.objects.clone(), path, PART_SIZE).with_max_concurrency(1);
        let copy = async {
            while let Some(chunk) = content.try_next().await? {
                writer.put(chunk).await?;
            }
            Ok(())
        };
        if let Err(error) = copy.await {
            writer.abort().await.ok();
            return Err(error);
        }
        tokio::io::AsyncWriteExt::shutdown(&mut writer).await.map_err(BlobError::Storage)
    }

    /// The library's own writer keeps the upload's id to itself, so a crash would leave the parts for ever.
    async fn upload(&self, s3: &dyn MultipartStore, path: Path, mut content: Content<'_>) -> Result<(), BlobError> {
        let mut rest = BytesMut::new();
        let mut part = next_part(&mut content, &mut rest).await?;
        if part.len() < PART_SIZE {
            return Ok(self.objects.put(&path, part.into()).await.map(drop)?);
        }
        let upload = s3.create_multipart(&path).await?;
        let note = Path::from(format!("{UPLOADS}/{path}"));
        let send = async {
            self.objects.put(&note, upload.clone().into()).await?;
            let mut parts = Vec::new();
            while !part.is_empty() {
                parts.push(s3.put_part(&path, &upload, parts.len(), part.into()).await?);
                part = next_part(&mut content, &mut rest).await?;
            }
            Ok(s3.complete_multipart(&path, &upload, parts).await.map(drop)?)
        };
        let sent = send.await;
        if sent.is_ok() || s3.abort_multipart(&path, &upload).await.is_ok() {
            self.objects.delete(&note).await.ok();
        }
        sent
    }

    pub(super) async fn delete(&self, path: &Path) -> Result<(), BlobError> {
        match self.objects.delete(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => Ok(other?),
        }
    }

    /// With what crashes have left of uploads.
    pub(super) async fn delete_all_of(&self, session_id: &str) -> Result<(), BlobError> {
        let s3 = match &self.storage {
            Storage::S3(s3) => s3,
            Storage::Folder(folder) => {
                return match tokio::fs::remove_dir_all(folder.join(session_id)).await {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                    other => other.map_err(BlobError::Storage),
                };
            }
        };
        for note in self.list(&format!("{UPLOADS}/{session_id}")).await? {
            let upload = String::from_utf8_lossy(&self.objects.get(&note).await?.bytes().await?).into_owned();
            match s3.abort_multipart(&note.parts().skip(1).collect(), &upload).await {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => self.delete(&note).await?,
                Err(error) => return Err(error.into()),
            }
        }
        let keys = self.objects.list(Some(&Path::from(session_id))).map_ok(|blob| blob.location).boxed();
        Ok(self.objects.delete_stream(keys).try_for_each(|_| async { Ok(()) }).await?)
    }

    pub(super) async fn list(&self, folder: &str) -> Result<Vec<Path>, BlobError> {
        Ok(self.objects.list(Some(&Path::from(folder))).map_ok(|blob| blob.location).try_collect().await?)
    }

    pub async fn mark_server(&self, install: &str, id: &ServerId) -> Result<(), BlobError> {
        Ok(self.objects.put(&Path::from_iter([SERVERS, install, id]), "".into()).await.map(drop)?)
    }

    pub async fn unmark_server(&self, install: &str, id: &ServerId) -> Result<(), BlobError> {
        self.delete(&Path::from_iter([SERVERS, install, id])).await
    }

    pub async fn marked_servers(&self, install: &str) -> Result<Vec<ServerId>, BlobError> {
        let marks = self.list(&format!("{SERVERS}/{install}")).await?;
        Ok(marks.iter().filter_map(Path::filename).map(|id| id.to_owned().into()).collect())
    }
}

/// It is short only at the end. Some stores insist that all other parts have one size.
async fn next_part(content: &mut Content<'_>, rest: &mut BytesMut) -> Result<Bytes, BlobError> {
    while rest.len() < PART_SIZE
        && let Some(chunk) = content.try_next().await?
    {
        rest.extend_from_slice(&chunk);
    }
    Ok(rest.split_to(rest.len().min(PART_SIZE)).freeze())
}
