use std::time::Duration;

use async_trait::async_trait;
use glovebox_redact::MASK;
use serde::Deserialize;
use serde_json::json;

use super::{SandboxTool, asker, object};
use crate::agent::CallContext;
use crate::event::Outcome;
use crate::model::ToolSpec;
use crate::text;
use crate::workspace::{Effect, Open, WorkspaceError, within};

pub const TIMEOUT: Duration = Duration::from_secs(60);
const LARGEST_CHECKED: u64 = 32 << 20;

pub struct Write;

#[derive(Deserialize)]
pub struct Input {
    path: String,
    content: String,
}

#[async_trait]
impl SandboxTool for Write {
    type Input = Input;

    fn spec() -> ToolSpec {
        let properties = json!({ "path": { "type": "string" }, "content": { "type": "string" } });
        ToolSpec::new("write", "Create or replace a file.", object(properties, &["path", "content"]))
    }

    fn effect(&self, _: &Input) -> Effect {
        Effect::Likely
    }

    async fn run(&self, input: &Input, sandbox: &Open<'_>, call: &CallContext<'_>) -> Result<Outcome, WorkspaceError> {
        if input.content.contains(MASK) && within(TIMEOUT, &call.turn.stop, holds_secret(sandbox, &input.path)).await? {
            return Ok(Outcome::failure(format!(
                "Not written: {} holds a secret that you saw as {MASK}, and this would replace it with that mask. \
                 Use `edit` on the other lines.",
                input.path
            )));
        }
        let before = fingerprint(sandbox, &input.path, call).await?;
        sandbox.admit_write(&input.path, &input.content, asker(call)).await?;
        if fingerprint(sandbox, &input.path, call).await? != before {
            return Ok(changed_meanwhile(&input.path));
        }
        sandbox.write(&input.path, input.content.clone().into_bytes()).await?;
        Ok(Outcome::success(format!("Wrote {} bytes to {}.", input.content.len(), input.path)))
    }
}

pub fn changed_meanwhile(path: &str) -> Outcome {
    Outcome::failure(format!(
        "Not written: someone else has changed {path} meanwhile, and that change stays. Read it again."
    ))
}

/// Of a file that the user can save while a write waits for their approval. `None` if it is missing or unreadable.
async fn fingerprint(
    sandbox: &Open<'_>,
    path: &str,
    call: &CallContext<'_>,
) -> Result<Option<[u8; 32]>, WorkspaceError> {
    if sandbox.is_isolated() {
        return Ok(None);
    }
    let digest = async { Ok(crate::id::sha256_of_stream(sandbox.read(path).await?).await?) };
    match within(TIMEOUT, &call.turn.stop, digest).await {
        Err(error @ (WorkspaceError::Sandbox(_) | WorkspaceError::Transfer(_))) if !error.is_sandbox_gone() => Ok(None),
        other => other.map(Some),
    }
}

async fn holds_secret(sandbox: &Open<'_>, path: &str) -> Result<bool, WorkspaceError> {
    let old = match sandbox.read_whole(path).await {
        Err(WorkspaceError::Sandbox(sandbox_client::Error::NoSuchFile { .. })) => return Ok(false),
        other => other?,
    };
    let old = text::to_string(&old[..], LARGEST_CHECKED).unwrap_or_else(|_| String::from_utf8_lossy(&old).into_owned());
    Ok(sandbox.redactor().await?.text(&old) != old)
}
