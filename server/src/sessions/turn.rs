//! One turn, from its first message to its one ending.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tokio::sync::MutexGuard;

use super::active::{ActiveSession, QueuedTurn};
use super::budget::TurnBudget;
use super::log::unavailable;
use crate::agent::prompt::{self, PromptFacts};
use crate::agent::{Agent, AgentSetup, Ending, Turn, run_call};
use crate::auth::Requester;
use crate::config;
use crate::event::{EventKind, LogUnavailable, ModelState, Reason, Usage};
use crate::model::Model;
use crate::principal::Principal;
use crate::projects::{Project, Runbook};
use crate::services;
use crate::tools::{self, ToolContext, Tools};

const NO_MODEL: &str = "No model is connected. Start Glovebox with ANTHROPIC_API_KEY or OPENAI_API_KEY set, or add \
                        [models.default] to its configuration. Commands that start with ! work without one.";

/// In bytes. A small window gives the list a twelfth of itself.
const LONGEST_RUNBOOK_LIST: usize = 32 << 10;

impl ActiveSession {
    pub(super) async fn run_turn(
        self: Arc<Self>,
        QueuedTurn { turn, log, user, command, .. }: QueuedTurn,
    ) -> Result<(), LogUnavailable> {
        *log.events.lock().await = self.deps.loaded.take(&self.id);
        let outcome = self.answer(&turn, &user, command).await;
        if !self.sandbox.owner.is_unattended() {
            self.deps.loaded.keep(&self, std::mem::take(&mut *log.events.lock().await));
        } else if outcome.is_ok()
            && let Err(error) = self.end_investigation(&turn.log.events_after(0).await?).await
        {
            tracing::warn!("cannot clean up after an investigation: {error}");
        }
        outcome
    }

    async fn answer(
        self: &Arc<Self>,
        turn: &Turn,
        user: &Requester,
        command: Option<String>,
    ) -> Result<(), LogUnavailable> {
        let store = &self.deps.store;
        let models = &*self.deps.models.get();
        let session = if command.is_none() { store.session(&self.id).await.map_err(unavailable)? } else { None };
        let chosen = session.map(|session| session.model).unwrap_or_default();
        let model = if chosen.is_empty() { config::default_name(models) } else { Some(chosen.as_str()) }
            .and_then(|name| models.get(name));
        let ending = match (command, model, self.sandbox.project()) {
            _ if turn.stop.is_cancelled() => Ending::plain(Reason::Stopped),
            (_, _, Err(error)) => Ending::error(error),
            (Some(command), ..) => {
                run_call(&self.tools(user, BTreeMap::new(), None), turn, tools::direct_call(&command)).await?;
                Ending::plain(if turn.stop.is_cancelled() { Reason::Stopped } else { Reason::Done })
            }
            (None, None, _) if models.is_empty() => Ending::error(NO_MODEL),
            // Another may be at another provider, which the history must not reach unasked.
            (None, None, _) => Ending::error(format!(
                "This session's model, `{chosen}`, is no longer configured, so nothing was sent. Choose another, and ask again."
            )),
            (None, Some(model), Ok(project)) => return self.run_agent(turn, user, model.clone(), &project).await,
        };
        finish(turn, ending, None, self.inbox.lock().await).await
    }

    async fn run_agent(
        self: &Arc<Self>,
        turn: &Turn,
        user: &Requester,
        model: Arc<dyn Model>,
        project: &Arc<Project>,
    ) -> Result<(), LogUnavailable> {
        let store = &self.deps.store;
        // The runbooks fetch a source that is not here yet, so they come before its top.
        let of_sources = async { (tools::runbooks_of(project).await, project.source_listings().await) };
        let found = turn.stop.run_until_cancelled(futures_util::future::join(of_sources, project.programs())).await;
        let ((runbooks, listings), programs) = found.unwrap_or_default();
        let notes = store.notes(&self.sandbox.owner, &project.name).await.map_err(unavailable)?;
        let sections = match project.config.is_bare() {
            true => prompt::bare_sections(&project.config.instructions),
            false => prompt::sections(&PromptFacts {
                runbooks: &tools::runbook_list(&runbooks, model.context_window().min(LONGEST_RUNBOOK_LIST * 4) / 4),
                notes: &notes,
                cases: &self.similar_cases(turn, user, &project.name).await?,
                listings: listings
                    .iter()
                    .filter(|(_, top)| !top.is_empty())
                    .map(|(name, top)| format!("{name}: {top}\n"))
                    .collect(),
                programs: &programs,
                ..prompt_facts(&user.name, &self.sandbox.owner, project)
            }),
        };
        let budget = Arc::new(TurnBudget {
            limits: self.deps.config.get().limits,
            log: self.log.clone(),
            owner: self.sandbox.owner.clone(),
            used: Default::default(),
        });
        let setup = AgentSetup { model, budget: budget.clone(), sections: sections.into() };
        let tools = self.tools(user, runbooks, Some(setup.clone()));
        let mut agent = Agent::new(&setup, &tools, turn, None);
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

    fn tools(
        self: &Arc<Self>,
        user: &Requester,
        runbooks: BTreeMap<String, Runbook>,
        agent: Option<AgentSetup>,
    ) -> Tools {
        let context = ToolContext {
            catalog: self.deps.catalog.clone(),
            sandbox: self.sandbox.clone(),
            outputs: self.deps.outputs(&self.id),
            jobs: self.jobs.clone(),
            access_ended: self.access_ended(user),

            _session: self.clone(),
            runbooks,
            agent,
        };
        Tools::new(Arc::new(context), false)
    }
}

async fn finish(
    turn: &Turn,
    ending: Ending,
    usage: Option<Usage>,
    mut inbox: MutexGuard<'_, VecDeque<QueuedTurn>>,
) -> Result<(), LogUnavailable> {
    inbox.pop_front();
    tracing::info!(turn_id = %turn.id, reason = ?ending.reason, "a turn has ended");
    turn.record(
        EventKind::TurnFinished { reason: ending.reason, detail: ending.detail, usage },
        ModelState { provider_failed: ending.provider_failed, ..ModelState::default() },
    )
    .await
}

fn prompt_facts<'a>(user: &'a str, owner: &Principal, project: &'a Project) -> PromptFacts<'a> {
    let settings = project.config_for(owner);
    let can = project.capabilities();
    let workspace = if can.isolated { "/workspace" } else { "." };
    PromptFacts {
        user,
        is_unattended: owner.is_unattended(),
        start: settings.case.as_ref().map_or(workspace, |case| &case.work_dir),
        limits: project.caveats().into_iter().map(|caveat| caveat.for_model).collect(),
        sources: settings.sources.iter().map(|source| format!("{workspace}/{}", source.name)).collect(),
        are_copies: can.isolated,
        clis: settings.clis.iter().map(|cli| cli.name.clone()).collect(),
        credentials: settings
            .credentials
            .iter()
            .filter(|credential| credential.service.is_none())
            .map(describe)
            .collect(),
        services: settings.services.values().map(services::prompt_line).collect(),
        network: project
            .open_network(settings)
            .map_or_else(|| project.network(settings).iter().map(ToString::to_string).collect(), |all| vec![all]),
        has_gate: can.gate,
        instructions: &settings.instructions,
        has_triage: project.has_triage(),
        ..PromptFacts::default()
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
