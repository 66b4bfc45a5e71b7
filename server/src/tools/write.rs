use std::time::Duration;

use glovebox_redact::MASK;
use glovebox_text as text;
use schemars::JsonSchema;
use serde::Deserialize;

use super::report::OwnWords;
use super::{ToolCall, ToolSpec};
use crate::event::Outcome;
use crate::sandbox::{Result, SandboxError, SandboxHandle, with_timeout};

pub const TIMEOUT: Duration = Duration::from_secs(60);
const LARGEST_CHECKED: u64 = 32 << 20;

#[derive(Deserialize, JsonSchema)]
struct Input {
    path: String,
    content: String,
}

pub fn spec() -> ToolSpec {
    let description = "Create or replace a file.";
    let spec = ToolSpec::in_sandbox("write", description, |input, sandbox, call| Box::pin(run(input, sandbox, call)));
    let own_words = |input: &serde_json::Value| {
        let text = |name: &str| input[name].as_str().unwrap_or_default();
        OwnWords::of_file(text("path"), text("content"), "")
    };
    ToolSpec { own_words, ..spec }
}

async fn run(input: Input, sandbox: &SandboxHandle<'_>, call: &ToolCall<'_>) -> Result<Outcome> {
    if input.content.contains(MASK)
        && with_timeout(TIMEOUT, &call.turn.stop, holds_secret(sandbox, &input.path)).await?
    {
        return Ok(Outcome::failure(format!(
            "Not written: {} holds a secret that you saw as {MASK}, and this would replace it with that mask. \
             Use `edit` on the other lines.",
            input.path
        )));
    }
    let before = fingerprint(sandbox, &input.path, call).await?;
    sandbox.permit_write(&input.path, call.for_gate(&input.content), &call.turn.stop).await?;
    if fingerprint(sandbox, &input.path, call).await? != before {
        return Ok(changed_meanwhile(&input.path));
    }
    sandbox.write(&input.path, input.content.clone().into_bytes()).await?;
    Ok(Outcome::success(format!("Wrote {} bytes to {}.", input.content.len(), input.path)))
}

pub fn changed_meanwhile(path: &str) -> Outcome {
    Outcome::failure(format!(
        "Not written: someone else has changed {path} meanwhile, and that change stays. Read it again."
    ))
}

/// Of a file that the user can save while a write waits for their approval. `None` if it is missing or unreadable.
async fn fingerprint(sandbox: &SandboxHandle<'_>, path: &str, call: &ToolCall<'_>) -> Result<Option<[u8; 32]>> {
    if sandbox.is_isolated() {
        return Ok(None);
    }
    let digest = async { Ok(crate::id::sha256_of_stream(sandbox.read(path).await?).await?) };
    match with_timeout(TIMEOUT, &call.turn.stop, digest).await {
        Err(error @ (SandboxError::Backend(_) | SandboxError::Transfer(_))) if !error.is_sandbox_gone() => Ok(None),
        other => other.map(Some),
    }
}

async fn holds_secret(sandbox: &SandboxHandle<'_>, path: &str) -> Result<bool> {
    let old = match sandbox.read_whole(path).await {
        Err(SandboxError::Backend(sandbox_client::Error::NoSuchFile { .. })) => return Ok(false),
        other => other?,
    };
    let old = text::to_string(&old[..], LARGEST_CHECKED).unwrap_or_else(|_| String::from_utf8_lossy(&old).into_owned());
    Ok(sandbox.redactor().await?.text(&old) != old)
}
