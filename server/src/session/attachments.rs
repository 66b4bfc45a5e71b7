//! Files that the user attaches. They live in blob storage, and reach the sandbox before its next use.

use sandbox_client::ByteStream;

use super::{Result, SessionError, Sessions};
use crate::auth::Owned;
use crate::event::{Body, Entry, Event};

const LARGEST_ATTACHMENT: u64 = 2 << 30;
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
        let (key, size) =
            tokio::spawn(async move { blobs.put(&session_id, content, LARGEST_ATTACHMENT).await }).await??;

        let (store, new_key, actor) = (self.services.store.clone(), key.clone(), owned.user().name().to_owned());
        let added = self.operate(owned.session(), move |live, session| async move {
            let existing = store.attachments(&session.id, 0).await?;
            let replaced = existing.iter().find(|old| old.name == name).map(|old| old.blob_key.clone());
            if replaced.is_none() && existing.len() >= MOST_ATTACHMENTS {
                return Err(SessionError::Invalid(format!("a session has at most {MOST_ATTACHMENTS} attachments")));
            }
            store.save_attachment(&session.id, &name, &new_key, size).await?;
            Ok((live.log.append(Entry::new(Body::AttachmentAdded { name, size }).by(&actor), None).await, replaced))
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
}
