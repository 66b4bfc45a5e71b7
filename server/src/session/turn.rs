//! One turn, from its first message to its one ending.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::json;
use tokio::sync::MutexGuard;

use super::live::{Live, Pending};
use crate::agent::prompt::{self, Surroundings};
use crate::agent::{Agent, Ending, Turn};
use crate::config;
use crate::event::{Body, LogUnavailable, Memo, Reason};
use crate::tools;

const NO_MODEL: &str = "No model is connected. Start Glovebox with ANTHROPIC_API_KEY or OPENAI_API_KEY set, or add \
                        [models.default] to its configuration. Commands that start with ! work without one.";

impl Live {
    pub(super) async fn run_turn(
        self: Arc<Self>,
        turn: Arc<Turn>,
        command: Option<String>,
    ) -> Result<(), LogUnavailable> {
        let tools = tools::toolbox(&self.workspace);
        let ending = match (command, &self.model, self.workspace.project()) {
            _ if turn.stop.is_cancelled() => Ending::plain(Reason::Stopped),
            (_, _, Err(error)) => Ending::error(error),
            (Some(command), ..) => {
                tools.call(&turn, tools::BASH, json!({ "command": command }), Memo::default()).await?;
                Ending::plain(if turn.stop.is_cancelled() { Reason::Stopped } else { Reason::Done })
            }
            (None, None, _) => Ending::error(NO_MODEL),
            (None, Some(model), Ok(project)) => {
                let system = prompt::system(&surroundings(&turn.actor, &project.config));
                let mut agent = Agent::new(&**model, &tools, &system, &turn);
                loop {
                    let ending = agent.run().await?;
                    // Locked until the turn has ended, so that no message can join it unread.
                    let mut inbox = self.inbox.lock().await;
                    let unread = inbox.front_mut().is_some_and(|own| {
                        own.messages.retain(|seq| *seq > agent.saw_seq());
                        !own.messages.is_empty()
                    });
                    if !unread || ending.reason == Reason::Stopped {
                        return finish(&turn, ending, inbox).await;
                    }
                }
            }
        };
        finish(&turn, ending, self.inbox.lock().await).await
    }
}

async fn finish(
    turn: &Turn,
    ending: Ending,
    mut inbox: MutexGuard<'_, VecDeque<Pending>>,
) -> Result<(), LogUnavailable> {
    inbox.pop_front();
    turn.record(Body::TurnFinished { reason: ending.reason, detail: ending.detail }, Memo::default()).await
}

fn surroundings<'a>(user: &'a str, project: &'a config::Project) -> Surroundings<'a> {
    Surroundings {
        user,
        sources: project.sources.iter().map(|source| format!("/workspace/{}", source.name)).collect(),
        clis: project.clis.iter().map(|cli| cli.name.clone()).collect(),
        credentials: project.credentials.iter().map(describe).collect(),
        network: project.network.iter().map(ToString::to_string).collect(),
        instructions: &project.instructions,
    }
}

fn describe(credential: &config::Credential) -> String {
    let wired = credential.wire.map_or("", |wire| {
        if wire == config::Wire::Git { " (git uses it by itself)" } else { " (kubectl uses it by itself)" }
    });
    let hosts: Vec<_> = credential.hosts.iter().map(|host| host.destination.to_string()).collect();
    match credential.mode {
        config::Mode::Env => format!("${}{wired}", credential.env),
        config::Mode::Sealed => format!(
            "${}{wired} (valid in request headers to {}; writes may wait for the user)",
            credential.env,
            hosts.join(" and ")
        ),
    }
}
