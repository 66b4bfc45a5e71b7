//! One turn's steps, and the caps on tokens and cost.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::SessionDeps;
use super::log::{EventLog, unavailable};
use crate::agent::Budget;
use crate::config::Limits;
use crate::event::{LogUnavailable, Usage};

use crate::principal::Principal;
use crate::store::{Spent, Store, StoreError};

pub struct TurnBudget {
    pub limits: Limits,
    pub log: Arc<EventLog>,
    pub owner: Principal,
    pub used: Mutex<TurnUsage>,
}

#[derive(Default)]
pub struct TurnUsage {
    steps: u32,
    refunds: u32,
    usage: Option<Usage>,
}

impl TurnBudget {
    pub fn usage(&self) -> Option<Usage> {
        self.used.lock().usage
    }
}

fn reached(spent: Spent, tokens: Option<u64>, cost: Option<f64>, scope: &str) -> Option<String> {
    let setting = |kind| format!("A cap is reached (setting `{scope}_{kind}`).");
    let over_tokens = tokens.filter(|cap| spent.tokens as u64 >= *cap).map(|_| setting("tokens"));
    over_tokens.or(cost.filter(|cap| spent.micro_cost as f64 >= cap * 1e6).map(|_| setting("cost")))
}

/// An alert source has its own, in place of those for a person.
pub struct DailyCaps {
    tokens: Option<u64>,
    cost: Option<f64>,
    table: String,
}

impl DailyCaps {
    pub fn of(owner: &Principal, deps: &SessionDeps) -> Self {
        let config = deps.config.get();
        match owner.source_name().and_then(|name| config.alerts.get(name)) {
            Some(own) => Self {
                tokens: Some(own.daily_tokens),
                cost: Some(own.daily_cost()),
                table: format!("alerts.{}", own.name),
            },
            None => Self { tokens: config.limits.daily_tokens, cost: config.limits.daily_cost, table: "limits".into() },
        }
    }

    pub async fn reached(&self, store: &Store, owner: &Principal) -> Result<Option<String>, StoreError> {
        if self.tokens.is_none() && self.cost.is_none() {
            return Ok(None);
        }
        Ok(reached(store.spent_today(owner).await?, self.tokens, self.cost, &format!("{}.daily", self.table)))
    }
}

#[async_trait]
impl Budget for TurnBudget {
    async fn take_step(&self) -> Result<Option<String>, LogUnavailable> {
        let Limits { steps, session_tokens, session_cost, .. } = self.limits;
        {
            let mut used = self.used.lock();
            if used.steps >= steps.saturating_add(used.refunds) {
                return Ok(Some(format!("The turn has used its {steps} steps (setting `limits.steps`).")));
            }
            used.steps += 1;
        }
        if session_tokens.is_some() || session_cost.is_some() {
            let spent = self.log.deps.store.spent_in_session(&self.log.session_id).await.map_err(unavailable)?;
            if let Some(cap) = reached(spent, session_tokens, session_cost, "limits.session") {
                return Ok(Some(cap));
            }
        }
        let deps = &self.log.deps;
        DailyCaps::of(&self.owner, deps).reached(&deps.store, &self.owner).await.map_err(unavailable)
    }

    /// Up to half as many steps again.
    fn refund_step(&self) {
        let mut used = self.used.lock();
        used.refunds = (used.refunds + 1).min(self.limits.steps / 2);
    }

    fn charge(&self, usage: Usage) {
        let mut used = self.used.lock();
        let total = used.usage.get_or_insert_default();
        total.input_tokens += usage.input_tokens;
        total.cached_tokens += usage.cached_tokens;
        total.cache_write_tokens += usage.cache_write_tokens;
        total.output_tokens += usage.output_tokens;
        total.cost = usage.cost.map(|cost| cost + total.cost.unwrap_or(0.0));
        self.log.spend(usage);
    }
}
