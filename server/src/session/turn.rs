//! One turn, from its first message to its one ending.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde_json::json;
use tokio::sync::MutexGuard;

use super::Services;
use super::budget::TurnBudget;
use super::live::{Live, Pending};
use super::log::unavailable;
use crate::agent::prompt::{self, Surroundings};
use crate::agent::{Agent, Ending, Mind, Turn};
use crate::auth::Actor;
use crate::config;
use crate::event::{Body, LogUnavailable, Memo, Reason, Usage};
use crate::model::Model;
use crate::tools::{self, Kit};
use crate::workspace::{Project, Runbook};

const NO_MODEL: &str = "No model is connected. Start Glovebox with ANTHROPIC_API_KEY or OPENAI_API_KEY set, or add \
                        [models.default] to its configuration. Commands that start with ! work without one.";

/// In bytes. A small window gives the list a twelfth of itself.
const LONGEST_RUNBOOK_LIST: usize = 32 << 10;

impl Live {
    pub(super) async fn run_turn(
        self: Arc<Self>,
        turn: Arc<Turn>,
        user: Actor,
        command: Option<String>,
    ) -> Result<(), LogUnavailable> {
        let Services { store, models, .. } = &*self.services;
        let chosen =
            store.session(&self.id).await.map_err(unavailable)?.map(|session| session.model).unwrap_or_default();
        let model = if chosen.is_empty() { config::default_name(models) } else { Some(chosen.as_str()) }
            .and_then(|name| models.get(name));
        let ending = match (command, model, self.workspace.project()) {
            _ if turn.stop.is_cancelled() => Ending::plain(Reason::Stopped),
            (_, _, Err(error)) => Ending::error(error),
            (Some(command), ..) => {
                let tools = tools::toolbox(&self.kit(&user, BTreeMap::new(), true), None);
                tools.call(&turn, tools::BASH, json!({ "command": command })).await?;
                Ending::plain(if turn.stop.is_cancelled() { Reason::Stopped } else { Reason::Done })
            }
            (None, None, _) if models.is_empty() => Ending::error(NO_MODEL),
            // Another may be at another provider, which the history must not reach unasked.
            (None, None, _) => Ending::error(format!(
                "This session's model, `{chosen}`, is no longer configured, so nothing was sent. Choose another, and ask again."
            )),
            (None, Some(model), Ok(project)) => return self.converse(&turn, &user, model.clone(), project).await,
        };
        finish(&turn, ending, None, self.inbox.lock().await).await
    }

    async fn converse(
        self: &Arc<Self>,
        turn: &Turn,
        user: &Actor,
        model: Arc<dyn Model>,
        project: &Project,
    ) -> Result<(), LogUnavailable> {
        let Services { store, limits, .. } = &*self.services;
        let runbooks = match project.config.offers("runbook") {
            true => turn.stop.run_until_cancelled(project.runbooks()).await.unwrap_or_default().by_name,
            false => BTreeMap::new(),
        };
        let notes = store.notes(&user.id, &project.name).await.map_err(unavailable)?;
        let sections = prompt::sections(&Surroundings {
            runbooks: &tools::runbook_list(&runbooks, model.context_window().min(LONGEST_RUNBOOK_LIST * 4) / 4),
            notes: &notes,
            ..surroundings(&user.name, project)
        });
        let (user_id, session_id) = (user.id.clone(), self.id.clone());
        let budget = Arc::new(TurnBudget {
            store: store.clone(),
            limits: *limits,
            user_id,
            session_id,
            tally: Default::default(),
        });
        let mind = Mind { model, budget: budget.clone(), sections: sections.into() };
        let tools = tools::toolbox(&self.kit(user, runbooks, false), Some(&mind));
        let mut agent = Agent::new(&mind, &tools, turn, None);
        loop {
            let ending = agent.run().await?;
            // Locked until the turn has ended, so that no message can join it unread.
            let mut inbox = self.inbox.lock().await;
            let unread = inbox.front_mut().is_some_and(|own| {
                own.messages.retain(|seq| *seq > agent.saw_seq());
                !own.messages.is_empty()
            });
            if !unread || matches!(ending.reason, Reason::Stopped | Reason::Budget) {
                return finish(turn, ending, budget.usage(), inbox).await;
            }
        }
    }

    fn kit(self: &Arc<Self>, user: &Actor, runbooks: BTreeMap<String, Runbook>, is_direct: bool) -> Arc<Kit> {
        Arc::new(Kit {
            workspace: self.workspace.clone(),
            outputs: self.services.outputs(&self.id),
            jobs: self.jobs.clone(),
            user_id: user.id.clone(),
            signed_in: self.allowed(user),
            _session: self.clone(),
            runbooks,
            is_direct,
        })
    }
}

async fn finish(
    turn: &Turn,
    ending: Ending,
    usage: Option<Usage>,
    mut inbox: MutexGuard<'_, VecDeque<Pending>>,
) -> Result<(), LogUnavailable> {
    inbox.pop_front();
    tracing::info!(turn_id = turn.id, reason = ?ending.reason, "a turn has ended");
    turn.record(Body::TurnFinished { reason: ending.reason, detail: ending.detail, usage }, Memo::default()).await
}

fn surroundings<'a>(user: &'a str, whole: &'a Project) -> Surroundings<'a> {
    let (project, can) = (&whole.config, whole.can());
    let workspace = if can.isolated { "/workspace" } else { "." };
    Surroundings {
        user,
        limits: whole.caveats().into_iter().map(|caveat| caveat.for_model).collect(),
        sources: project.sources.iter().map(|source| format!("{workspace}/{}", source.name)).collect(),
        are_copies: can.isolated,
        clis: project.clis.iter().map(|cli| cli.name.clone()).collect(),
        credentials: project.credentials.iter().map(describe).collect(),
        network: whole
            .open_network()
            .map_or_else(|| whole.network().iter().map(ToString::to_string).collect(), |all| vec![all]),
        has_gate: can.gate,
        instructions: &project.instructions,
        runbooks: "",
        notes: "",
    }
}

fn describe(credential: &config::Credential) -> String {
    let wired = credential.wire.map_or("", |wire| {
        if wire == config::Wire::Git { " (git uses it by itself)" } else { " (kubectl uses it by itself)" }
    });
    let hosts: Vec<_> = credential.hosts.iter().map(|host| host.destination.to_string()).collect();
    match credential.mode {
        config::Mode::Env => format!("${}{wired}", credential.env),
        config::Mode::Sealed => {
            format!("${}{wired} (valid in request headers to {})", credential.env, hosts.join(" and "))
        }
    }
}
