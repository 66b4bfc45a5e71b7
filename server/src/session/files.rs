//! A session's files: attachments and `/workspace/out`, which live in blob storage, and those in its sandbox.

use sandbox_client::{ByteStream, FileInfo};

use super::{Result, SessionError, Sessions, check_project};
use crate::auth::{Owned, Visible};
use crate::event::{Body, Entry, Event};
use crate::store::{Attachment, Blob, Blobs, SavedFile};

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

impl Sessions {
    pub async fn attach(
        &self,
        owned: &Owned,
        AttachmentName(name): AttachmentName,
        size: Option<u64>,
        content: ByteStream,
    ) -> Result<Event> {
        if owned.session().is_archived() {
            return Err(SessionError::Archived);
        }
        if size > Some(LARGEST_ATTACHMENT) {
            return Err(SessionError::TooLarge("an attachment", LARGEST_ATTACHMENT));
        }
        let (blobs, session_id) = (self.services.blobs.clone(), owned.session().id.clone());
        // In a task, so that a client that hangs up is seen as an error and cleaned up after.
        let Blob { key, size, image, .. } =
            tokio::spawn(async move { blobs.put(&session_id, content, LARGEST_ATTACHMENT).await }).await??;

        let (store, new_key, actor) = (self.services.store.clone(), key.clone(), owned.user().name().to_owned());
        let added = self.operate(owned.session(), move |live, session| async move {
            let existing = store.attachments(&session.id, 0).await?;
            let replaced = existing.iter().find(|old| old.name == name).map(|old| old.blob_key.clone());
            if replaced.is_none() && existing.len() >= MOST_ATTACHMENTS {
                return Err(SessionError::Invalid(format!("a session has at most {MOST_ATTACHMENTS} attachments")));
            }
            store.save_attachment(&session.id, &name, &new_key, size, image.unwrap_or_default()).await?;
            let added = Body::AttachmentAdded { name, size, image: image.map(str::to_owned) };
            Ok((live.log.append(Entry::new(added).by(&actor), None).await, replaced))
        });
        let (event, unused) = match added.await {
            Ok((event, replaced)) => (event.map_err(SessionError::from), replaced),
            Err(error) => (Err(error), Some(key)),
        };
        if let Some(unused) = unused {
            self.services.blobs.delete(&unused).await.ok();
        }
        event
    }

    pub async fn attachments(&self, visible: &Visible) -> Result<Vec<Attachment>> {
        Ok(self.services.store.attachments(&visible.session().id, 0).await?)
    }

    pub async fn attachment(&self, visible: &Visible, name: &str) -> Result<(Attachment, ByteStream)> {
        let found = self.attachments(visible).await?.into_iter().find(|file| file.name == name);
        let file = found.ok_or(SessionError::NoSuch("attachment"))?;
        let content = self.services.blobs.get(&file.blob_key).await?;
        Ok((file, content))
    }

    pub async fn saved_files(&self, visible: &Visible) -> Result<Vec<SavedFile>> {
        Ok(self.services.store.saved_files(&visible.session().id).await?)
    }

    pub async fn saved_file(&self, visible: &Visible, id: &str) -> Result<(SavedFile, ByteStream)> {
        let found = self.saved_files(visible).await?.into_iter().find(|file| file.id == id);
        let file = found.ok_or(SessionError::NoSuch("file"))?;
        let content = self.services.blobs.get(&Blobs::key(&visible.session().id, &file.id)).await?;
        Ok((file, content))
    }

    pub async fn list_in_sandbox(&self, owned: &Owned, path: String) -> Result<Vec<FileInfo>> {
        check_project(owned)?;
        let live = self.live(owned.session());
        Ok(tokio::spawn(async move { live.workspace.list(&path).await }).await??)
    }

    pub async fn read_in_sandbox(&self, owned: &Owned, path: String) -> Result<ByteStream> {
        check_project(owned)?;
        let live = self.live(owned.session());
        Ok(tokio::spawn(async move { live.workspace.download(&path).await }).await??)
    }
}
