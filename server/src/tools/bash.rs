use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::capture::{Capture, MOST_BYTES, for_model};
use super::{BASH, Kit, SandboxTool, asker, object};
use crate::agent::{CallContext, Manner};
use crate::event::{Channel, Outcome};
use crate::model::ToolSpec;
use crate::text;
use crate::workspace::{Effect, Open, Origin, Ran, WorkspaceError, explain};

pub const DEFAULT_TIMEOUT_SECONDS: u64 = 120;
const LONGEST_TIMEOUT_SECONDS: u64 = 3600;

pub struct Bash(pub Arc<Kit>);

#[derive(Deserialize)]
pub struct Input {
    command: String,
    timeout: Option<u64>,
    #[serde(default)]
    background: bool,
    credentials: Option<bool>,
}

pub fn timeout_schema() -> Value {
    json!({ "type": "integer", "minimum": 1, "maximum": LONGEST_TIMEOUT_SECONDS, "description": "Seconds" })
}

#[async_trait]
impl SandboxTool for Bash {
    type Input = Input;

    fn spec() -> ToolSpec {
        let properties = json!({
            "command": { "type": "string" },
            "timeout": timeout_schema(),
            "background": { "type": "boolean", "description": "Start a job and return at once" },
            "credentials": { "type": "boolean", "description": "A job has none unless this is true" },
        });
        ToolSpec::new(
            BASH,
            "Run a command in a new shell in /workspace, with no terminal or input. Files persist; processes end with the shell.",
            object(properties, &["command"]),
        )
    }

    fn manner(&self, input: &Value) -> Manner {
        let words: Vec<_> = input["command"]
            .as_str()
            .unwrap_or_default()
            .split(|c: char| c.is_whitespace() || ";&|(".contains(c))
            .collect();
        let waits = |pair: &[&str]| pair[0] == "sleep" && pair[1].contains(|c: char| ('1'..='9').contains(&c));
        if words.windows(2).any(waits) { Manner::Polls } else { Manner::Changes }
    }

    fn effect(&self, input: &Input) -> Effect {
        Effect::of_command(&input.command)
    }

    fn script<'i>(&self, input: &'i Input) -> &'i str {
        &input.command
    }

    async fn run(&self, input: &Input, sandbox: &Open<'_>, call: &CallContext<'_>) -> Result<Outcome, WorkspaceError> {
        sandbox.admit_command(&input.command, asker(call)).await?;
        let with_credentials = input.credentials.unwrap_or(!input.background);
        if input.background {
            let timeout = input.timeout.unwrap_or(LONGEST_TIMEOUT_SECONDS);
            return self.0.jobs.start(&self.0, call, &input.command, timeout, with_credentials).await;
        }
        run_script(
            &self.0,
            sandbox,
            call,
            &input.command,
            input.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
            with_credentials,
        )
        .await
    }
}

pub async fn run_script(
    kit: &Kit,
    sandbox: &Open<'_>,
    call: &CallContext<'_>,
    command: &str,
    timeout: u64,
    with_credentials: bool,
) -> Result<Outcome, WorkspaceError> {
    let mut capture = if kit.is_direct { Capture::keeping_the_middle() } else { Capture::default() };
    let mut on_text = |text: &str| {
        call.turn.journal.stream(Channel::Output, call.id, text);
        capture.push(text);
    };
    let origin = Origin { turn_id: Some(&call.turn.id), call_id: call.id, command, with_credentials };
    let ran = sandbox.run(origin, Duration::from_secs(timeout), &mut on_text, &call.turn.stop).await?;
    capture.restore_the_middle();
    let killed = match call.turn.stop.is_cancelled() {
        true => "The user stopped the command.".into(),
        false => format!("The command was killed after {timeout} s. Raise `timeout`, or use `background`."),
    };
    Ok(conclude(kit, call.id, &capture, ran, killed).await)
}

/// `killed` is what to say if the command did not exit by itself.
pub async fn conclude(kit: &Kit, id: &str, capture: &Capture, ran: Ran, killed: String) -> Outcome {
    let Ran { exit, mut notes, redactor } = ran;
    let exit_code = exit.as_ref().ok().and_then(|exit| exit.code);
    match exit {
        Ok(exit) => {
            notes.extend(exit.notices.iter().map(explain));
            notes.extend(exit.code.map_or(Some(killed), |code| (code != 0).then(|| format!("Exit code {code}."))));
        }
        Err(error) => notes.push(format!("Failed: {error}.")),
    }
    let annotated = |text: String| {
        let text = notes.iter().fold(text, |text, note| {
            let line_break = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            format!("{text}{line_break}[{}]", redactor.text(note))
        });
        if text.is_empty() { "[No output.]".to_owned() } else { text }
    };
    let raw = capture.raw();
    let clean = || for_model(&raw, &redactor);
    // Much output takes long enough to hold up other tasks.
    let whole = if raw.len() > MOST_BYTES { tokio::task::block_in_place(clean) } else { clean() };
    // Colour codes could hide a secret's shape, so output with one is shown plain.
    // So is output with text before a carriage return, which a terminal would hide.
    let has_colours = raw.contains('\x1b') && raw.len() <= MOST_BYTES && !whole.contains('␍');
    let display = (has_colours && whole == text::clean(&raw)).then(|| annotated(raw));
    let printed_bytes = kit.is_direct.then_some(capture.bytes());
    let stored_bytes = (kit.is_direct && capture.lost() == 0).then_some(whole.len());
    let is_error = exit_code != Some(0);
    let outcome = Outcome { exit_code, is_error, display, printed_bytes, stored_bytes, ..Outcome::default() };
    let Some(excerpt) = capture.excerpt(&whole, id) else { return Outcome { output: annotated(whole), ..outcome } };
    let kept = kit.outputs.blobs.put_output(&kit.outputs.session_id, id, annotated(whole)).await;
    let has_full_output = kept.inspect_err(|error| tracing::error!("{error}")).is_ok();
    let lost = if has_full_output { "" } else { "\n[Storing this output failed, so `output` has only what is shown.]" };
    let stored_bytes = stored_bytes.filter(|_| has_full_output);
    Outcome { output: annotated(excerpt + lost), has_full_output, stored_bytes, ..outcome }
}
