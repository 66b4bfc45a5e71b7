use std::time::Duration;

use glovebox_text as text;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::capture::{Capture, MOST_BYTES_FOR_USER, for_model};
use super::report::OwnWords;
use super::{Display, ToolCall, ToolContext, ToolSpec};
use crate::agent::CallKind;
use crate::event::{Channel, Outcome};
use crate::gate::Action;
use crate::id::ItemId;
use crate::model::Call;
use crate::pools::explain;
use crate::sandbox::{CommandResult, Effect, Result, SandboxHandle, Script};
use crate::shell;

const NAME: &str = "bash";
const DEFAULT_TIMEOUT: Seconds = Seconds(120);
const LONGEST_TIMEOUT: Seconds = Seconds(3600);

/// Seconds
#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub struct Seconds(#[schemars(range(min = 1, max = LONGEST_TIMEOUT.0))] pub u64);

#[derive(Deserialize, JsonSchema)]
struct Input {
    command: String,
    timeout: Option<Seconds>,
    /// Start a job and return at once
    #[serde(default)]
    background: bool,
    /// A job has none unless this is true
    credentials: Option<bool>,
}

fn kind(input: &Value) -> CallKind {
    let waits = |pair: &[String]| pair[0] == "sleep" && pair[1].contains(|c: char| ('1'..='9').contains(&c));
    let command = input["command"].as_str().filter(|command| command.contains("sleep"));
    let commands = command.map(shell::commands).unwrap_or_default();
    if commands.iter().any(|words| words.windows(2).any(waits)) { CallKind::Polls } else { CallKind::Changes }
}

/// The call that a message with `!` stands for.
pub fn direct_call(command: &str) -> Call {
    Call { id: String::new(), tool: NAME.to_owned(), input: json!({ "command": command }) }
}

pub fn spec() -> ToolSpec {
    let description =
        "Run a command in a new shell, with no terminal or input. Files persist; processes end with the shell.";
    let spec = ToolSpec::in_sandbox(NAME, description, |input, sandbox, call| Box::pin(run(input, sandbox, call)));
    let code_argument = Some("command".into());
    let own_words = |input: &Value| OwnWords::of_script(input["command"].as_str().unwrap_or_default());
    ToolSpec {
        kind,
        own_words,
        effect: Effect::of_command,
        is_evidence: true,
        code_argument,
        display: Display::Shell,
        ..spec
    }
}

async fn run(input: Input, sandbox: &SandboxHandle<'_>, call: &ToolCall<'_>) -> Result<Outcome> {
    sandbox.permit_code(Action::LocalShell(&input.command), call.for_gate(&input.command), &call.turn.stop).await?;
    let with_credentials = input.credentials.unwrap_or(!input.background);
    // A bare shell has no tool with which to read a job.
    if input.background && !call.context.sandbox.project()?.config.is_bare() {
        let timeout = input.timeout.unwrap_or(LONGEST_TIMEOUT).0;
        return call.context.jobs.start(call, &input.command, timeout, with_credentials).await;
    }
    run_script(sandbox, call, &input.command, input.timeout, with_credentials).await
}

pub async fn run_script(
    sandbox: &SandboxHandle<'_>,
    call: &ToolCall<'_>,
    command: &str,
    timeout: Option<Seconds>,
    with_credentials: bool,
) -> Result<Outcome> {
    let timeout = Duration::from_secs(timeout.unwrap_or(DEFAULT_TIMEOUT).0);
    let stop = &call.turn.stop;
    let mut capture = if call.context.agent.is_none() { Capture::keeping_the_middle() } else { Capture::default() };
    let id = ItemId::from(call.id);
    let mut on_text = |text: &str| {
        call.turn.log.stream(Channel::Output, &id, text);
        capture.push(text);
    };
    let result =
        sandbox.run(Script { call: call.for_gate(command), with_credentials, timeout, stop }, &mut on_text).await?;
    capture.restore_the_middle();
    let killed = match stop.is_cancelled() {
        true => "The user stopped the command.".into(),
        false => format!("The command was killed after {} s. Raise `timeout`, or use `background`.", timeout.as_secs()),
    };
    Ok(outcome_of(call.context, &id, &capture, result, killed).await)
}

/// `killed` is what to say if the command did not exit by itself.
pub async fn outcome_of(
    context: &ToolContext,
    id: &ItemId,
    capture: &Capture,
    result: CommandResult,
    killed: String,
) -> Outcome {
    let CommandResult { exit, mut notes, redactor } = result;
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
    let whole = if raw.len() > MOST_BYTES_FOR_USER { tokio::task::block_in_place(clean) } else { clean() };
    // Colour codes could hide a secret's shape, so output with one is shown plain.
    // So is output with text before a carriage return, which a terminal would hide.
    let has_colours = raw.contains('\x1b') && raw.len() <= MOST_BYTES_FOR_USER && !whole.contains('␍');
    let display = (has_colours && whole == text::clean(&raw)).then(|| annotated(raw));
    let printed_bytes = context.agent.is_none().then_some(capture.bytes);
    let stored_bytes = (context.agent.is_none() && capture.lost() == 0).then_some(whole.len());
    let is_error = exit_code != Some(0);
    let outcome = Outcome { exit_code, is_error, display, printed_bytes, stored_bytes, ..Outcome::default() };
    capture.cut_to_fit(context, id, whole, outcome, annotated).await
}
