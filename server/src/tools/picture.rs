//! `read` of a picture, which goes to a model that can see.

use bytesize::ByteSize;

use super::ToolCall;
use crate::agent::LARGEST_PICTURE;
use crate::event::{Outcome, StoredPicture};
use crate::sandbox::{Result, SandboxHandle};
use crate::store::BlobError;

pub async fn read(path: &str, sandbox: &SandboxHandle<'_>, call: &ToolCall<'_>) -> Result<Outcome> {
    if !call.context.agent.as_ref().is_some_and(|agent| agent.model.can_see()) {
        return Ok(Outcome::failure(format!(
            "{path} is a picture, which you cannot see. Those under /workspace/out are shown to the user."
        )));
    }
    let outputs = &call.context.outputs;
    let blob =
        match outputs.blobs.put(&outputs.session_id, sandbox.read_masked(path).await?, LARGEST_PICTURE as u64).await {
            Err(BlobError::TooLarge(limit)) => {
                return Ok(Outcome::failure(format!(
                    "{path} is a picture of more than {}. Make a smaller one.",
                    ByteSize(limit)
                )));
            }
            other => other?,
        };
    let Some(media_type) = blob.image else { return Ok(Outcome::failure(format!("{path} is a damaged picture."))) };
    let picture = Some(StoredPicture { file_id: blob.id, media_type: media_type.to_owned(), size: blob.size });
    Ok(Outcome { picture, ..Outcome::success(format!("[{path} is a picture, which follows.]")) })
}
