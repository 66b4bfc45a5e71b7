//! A session's files: attachments and `/workspace/out`, which live in blob storage, and those in its sandbox.

use std::sync::Arc;

use futures_util::StreamExt;
use sandbox_client::{ByteStream, FileInfo};
use tracing::Instrument;

use super::active::ActiveSession;
use super::commands::{NewAttachment, Reply, SessionCommand};
use super::{Kind, Result, Router, SessionDeps, SessionError};
use crate::auth::{OwnSession, ReadableSession, WritableSession};
use crate::event::{Event, EventKind};
use crate::id::BlobId;
use crate::principal::Actor;
use crate::sandbox::{MaskedFile, SandboxError, SandboxView};
use crate::store::{Attachment, Blob, BlobError, Blobs, KeptChanges, SavedFile};

pub const LARGEST_ATTACHMENT: u64 = 2 << 30;
const MOST_ATTACHMENTS: usize = 200;

/// One plain component of a path.
pub struct AttachmentName(String);

impl TryFrom<String> for AttachmentName {
    type Error = SessionError;

    fn try_from(name: String) -> Result<Self> {
        match crate::config::is_file_name(&name) && name.len() <= 255 {
            true => Ok(Self(name)),
            false => Err(SessionError::Invalid(
                "an attachment's name is a file name of at most 255 bytes, with no `/`".into(),
            )),
        }
    }
}

/// The limit comes before the masking, which puts a packed file on disk.
fn bounded(content: ByteStream) -> ByteStream {
    let mut size = 0;
    let check = move |chunk: std::io::Result<bytes::Bytes>| {
        size += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        if size > LARGEST_ATTACHMENT { Err(std::io::ErrorKind::FileTooLarge.into()) } else { chunk }
    };
    content.map(check).boxed()
}

fn upload_failure(error: BlobError) -> SessionError {
    match error {
        BlobError::Incomplete(cause) if cause.kind() == std::io::ErrorKind::FileTooLarge => {
            SessionError::TooLarge("an attachment", LARGEST_ATTACHMENT)
        }
        other => other.into(),
    }
}

#[derive(Clone)]
pub struct Files {
    pub(super) deps: Arc<SessionDeps>,
    pub(super) router: Arc<Router>,
}

impl Files {
    pub async fn attach(
        &self,
        writable: &WritableSession,
        AttachmentName(name): AttachmentName,
        size: Option<u64>,
        content: ByteStream,
    ) -> Result<Event> {
        if writable.session().is_archived {
            return Err(SessionError::Archived);
        }
        if size > Some(LARGEST_ATTACHMENT) {
            return Err(SessionError::TooLarge("an attachment", LARGEST_ATTACHMENT));
        }
        let files = self.clone();
        let writable = writable.clone();
        // In a task, so that a client that hangs up is seen as an error and cleaned up after.
        let task = async move {
            let SessionDeps { blobs, store, .. } = &*files.deps;
            let name =
                files.deps.redactor(&writable.user().principal(), &writable.session().project).await?.text(&name);
            let MaskedFile { content, finding } =
                match files.deps.view(writable.session()).mask_for_others(bounded(content)).await {
                    Err(SandboxError::Transfer(cause)) => Err(upload_failure(BlobError::Incomplete(cause)))?,
                    other => other?,
                };
            let stored = blobs.put(&writable.session().id, content, u64::MAX).await;
            let Blob { key, size, image, .. } = stored.map_err(upload_failure)?;
            let image = image.map(str::to_owned);
            let masked = finding.held_a_secret();
            let attachment = NewAttachment { name, key: key.clone(), size, image, masked };
            let added =
                files.router.perform(&writable, SessionCommand::Attach(attachment)).await.and_then(Reply::into_event);
            // After these, the server that holds the session may still add it.
            let is_final = added.as_ref().is_err_and(|error| !matches!(error.kind(), Kind::TryAgain));
            if is_final && store.attachments(&writable.session().id, 0).await?.iter().all(|file| file.blob_key != key) {
                blobs.delete(&key).await?;
            }
            added
        };
        tokio::spawn(task.in_current_span()).await?
    }

    pub async fn attachments(&self, readable: &ReadableSession) -> Result<Vec<Attachment>> {
        Ok(self.deps.store.attachments(&readable.session().id, 0).await?)
    }

    pub async fn attachment(&self, readable: &ReadableSession, name: &str) -> Result<(Attachment, ByteStream)> {
        let found = self.attachments(readable).await?.into_iter().find(|file| file.name == name);
        let file = found.ok_or(SessionError::NoSuch("attachment"))?;
        let content = self.deps.blobs.get(&file.blob_key).await?;
        Ok((file, content))
    }

    pub async fn saved_files(&self, readable: &ReadableSession) -> Result<Vec<SavedFile>> {
        Ok(self.deps.store.saved_files(&readable.session().id).await?)
    }

    /// It is stored with the keys that its owner may have made, which are masked for a watcher.
    pub async fn saved_file(&self, readable: &ReadableSession, id: &BlobId) -> Result<(SavedFile, ByteStream)> {
        let found = self.saved_files(readable).await?.into_iter().find(|file| file.id == *id);
        let file = found.ok_or(SessionError::NoSuch("file"))?;
        let content = self.deps.blobs.get(&Blobs::key(&readable.session().id, &file.id)).await?;
        match readable.is_own() {
            true => Ok((file, content)),
            false => Ok((file, self.deps.view(readable.session()).mask_for_others(content).await?.content)),
        }
    }

    pub async fn kept_changes(&self, own: &OwnSession) -> Result<Vec<KeptChanges>> {
        Ok(self.deps.store.all_kept_changes(&own.session().id).await?)
    }

    pub async fn read_kept_changes(&self, own: &OwnSession, id: &BlobId) -> Result<(KeptChanges, ByteStream)> {
        let found = self.kept_changes(own).await?.into_iter().find(|kept| kept.id == *id);
        let kept = found.ok_or(SessionError::NoSuch("set of changes"))?;
        let content = self.deps.blobs.get(&Blobs::key(&own.session().id, &kept.id)).await?;
        Ok((kept, content))
    }

    async fn with_files_synced(&self, writable: &WritableSession) -> Result<SandboxView> {
        self.router.perform(writable, SessionCommand::SyncFiles).await?;
        Ok(self.deps.view(writable.session()))
    }

    pub async fn list_in_sandbox(&self, writable: &WritableSession, path: &str) -> Result<Vec<FileInfo>> {
        Ok(self.with_files_synced(writable).await?.list(path).await?)
    }

    pub async fn read_in_sandbox(&self, writable: &WritableSession, path: &str) -> Result<ByteStream> {
        Ok(self.with_files_synced(writable).await?.download(path).await?)
    }
}

impl ActiveSession {
    pub(super) async fn attach(
        &self,
        actor: &Actor,
        NewAttachment { name, key, size, image, masked }: NewAttachment,
    ) -> Result<Event> {
        let SessionDeps { blobs, store, .. } = &*self.deps;
        let existing = store.attachments(&self.id, 0).await?;
        let replaced = existing.iter().find(|old| old.name == name);
        if replaced.is_none() && existing.len() >= MOST_ATTACHMENTS {
            return Err(SessionError::Invalid(format!("a session has at most {MOST_ATTACHMENTS} attachments")));
        }
        store.save_attachment(&self.id, &name, &key, size, image.as_deref().unwrap_or_default()).await?;
        if let Some(replaced) = replaced.filter(|old| old.blob_key != key) {
            blobs.delete(&replaced.blob_key).await.ok();
        }
        self.record(actor, EventKind::AttachmentAdded { name, size, image, masked }).await
    }
}
