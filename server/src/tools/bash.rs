use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::output::Capture;
use super::{BASH, SandboxTool, object};
use crate::agent::CallContext;
use crate::event::{Channel, Outcome};
use crate::model::ToolSpec;
use crate::workspace::{Effect, Open, Origin, WorkspaceError, explain};

const DEFAULT_TIMEOUT_SECONDS: u64 = 120;
const LONGEST_TIMEOUT_SECONDS: u64 = 3600;

pub struct Bash;

#[derive(Deserialize)]
pub struct Input {
    command: String,
    timeout: Option<u64>,
}

#[async_trait]
impl SandboxTool for Bash {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        let timeout = format!("Seconds; default {DEFAULT_TIMEOUT_SECONDS}");
        let properties = json!({
            "command": { "type": "string" },
            "timeout": { "type": "integer", "minimum": 1, "maximum": LONGEST_TIMEOUT_SECONDS, "description": timeout },
        });
        ToolSpec {
            name: BASH,
            description: "Run a command in a new shell in /workspace, with no terminal or input. \
                          Files persist; processes end with the shell.",
            parameters: object(properties, &["command"]),
        }
    }

    fn effect(&self, input: &Input) -> Effect {
        Effect::of_command(&input.command)
    }

    async fn run(&self, input: &Input, sandbox: &Open<'_>, call: &CallContext<'_>) -> Result<Outcome, WorkspaceError> {
        let timeout = input.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let mut capture = Capture::default();
        let mut on_text = |text: &str| {
            call.turn.journal.stream(Channel::Output, call.id, text);
            capture.push(text);
        };
        let origin = Origin { turn_id: &call.turn.id, call_id: call.id, command: &input.command };
        let ran = sandbox.run(origin, Duration::from_secs(timeout), &mut on_text, &call.turn.stop).await?;

        let mut notes = ran.notes;
        let exit_code = match ran.exit {
            Ok(exit) => {
                notes.extend(exit.notices.iter().map(explain));
                notes.extend(match exit.code {
                    Some(0) => None,
                    Some(code) => Some(format!("Exit code {code}.")),
                    None if call.turn.stop.is_cancelled() => Some("The user stopped the command.".into()),
                    None => {
                        Some(format!("The command was killed after {timeout} s. Raise `timeout` if it needs longer."))
                    }
                });
                exit.code
            }
            Err(error) => {
                notes.push(format!("Failed: {error}."));
                None
            }
        };
        let mut output = ran.redactor.text_and_shapes(&capture.excerpt());
        for note in notes {
            let line_break = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
            output.push_str(&format!("{line_break}[{}]", ran.redactor.text(&note)));
        }
        if output.is_empty() {
            output.push_str("[No output.]");
        }
        Ok(Outcome { output, exit_code, is_error: exit_code != Some(0), ..Outcome::default() })
    }
}
