//! Gives each delivery to its episode, which is one group of alerts from when it fires until it resolves.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::Source;
use super::notification::{Notification, urgency};
use crate::auth::watchers_of;
use crate::clock;
use crate::config::Notify;
use crate::event::{AlertChange, AlertUpdate};
use crate::sessions::SessionError;
use crate::store::{Delivery, Destination, Episode, NewEpisode, NewSessionRow, StoreError, Thread};

/// A sender may never say that an alert has resolved. Alertmanager repeats one that still fires every four hours.
const OVER_AFTER: Duration = Duration::from_hours(24);
/// After so many, the queue gets its turn.
const MOST_IN_A_ROUND: usize = 100;
const MOST_REMEMBERED: usize = 50_000;
/// In bytes, of the alerts in one event.
const LARGEST_UPDATE: usize = 14_000;

/// By id, whether each is firing.
type Members = BTreeMap<String, bool>;

#[derive(Debug, PartialEq)]
pub enum Step {
    /// There is nothing that it could be about.
    Ignore,
    Repeat,
    Change(AlertChange),
    NewEpisode,
}

fn members_of(episode: &Episode) -> Members {
    serde_json::from_str(&episode.members).unwrap_or_default()
}

fn first_change(new: &Notification) -> AlertChange {
    if new.is_firing { AlertChange::Fired } else { AlertChange::Resolved }
}

pub fn decide(latest: Option<&Episode>, new: &Notification, now: i64) -> Step {
    let Some(episode) = latest.filter(|episode| episode.count > 0) else {
        return match (latest, new.is_firing) {
            // With a time, it is kept, because the delivery that it has overtaken may still come.
            (_, false) if new.sent_at.is_none() => Step::Ignore,
            (None, _) => Step::NewEpisode,
            // The server stopped just after it had made the session.
            (Some(_), _) => Step::Change(first_change(new)),
        };
    };
    let known = members_of(episode);
    let firing = || new.members.iter().filter(|(_, alert)| alert.firing).map(|(id, _)| id);
    let goes_on = new.has_starts && firing().any(|id| known.contains_key(id));
    let are_all_known = firing().all(|id| known.contains_key(id));
    let is_all_new = new.members.iter().all(|(id, _)| !known.contains_key(id));
    let is_from_before = new.started_at.is_some_and(|at| at < episode.started_at) && new.truncated == 0 && is_all_new;
    match (episode.is_firing, new.is_firing) {
        _ if new.sent_at.is_some_and(|at| at < episode.sent_at || at == episode.sent_at && !episode.is_firing) => {
            Step::Ignore
        }
        // As above, it has overtaken the start of its own episode.
        (false, false) if new.sent_at.is_some() && is_all_new => Step::NewEpisode,
        (false, false) => Step::Ignore,
        // A second Alertmanager's late copy, of the episode before.
        (true, false) if is_from_before => Step::Ignore,
        (true, false) => Step::Change(AlertChange::Resolved),
        // It may be a second Alertmanager's late copy, or a gap in the monitoring.
        (false, true) if goes_on && are_all_known && new.sent_at.is_none() => Step::Change(AlertChange::FiredAgain),
        (false, true) => Step::NewEpisode,
        _ if !goes_on && now - episode.heard_at > clock::millis(OVER_AFTER) => Step::NewEpisode,
        _ if !are_all_known || urgency(&new.severity) > episode.urgency => Step::Change(AlertChange::News),
        _ if new.members.iter().any(|(id, alert)| !alert.firing && known.get(id) == Some(&true)) => {
            Step::Change(AlertChange::PartlyResolved)
        }
        _ => Step::Repeat,
    }
}

/// The episode once it has taken a notification in.
pub fn advance(episode: &Episode, new: &Notification, now: i64) -> Episode {
    let mut members = Some(members_of(episode)).filter(|known| known.len() < MOST_REMEMBERED).unwrap_or_default();
    members.extend(new.members.iter().map(|(id, alert)| (id.clone(), alert.firing)));
    // It never falls, so that one which goes back and forth is news only once.
    let is_worse = episode.count == 0 || new.is_firing && urgency(&new.severity) > episode.urgency;
    let severity = if is_worse { &new.severity } else { &episode.severity };
    Episode {
        severity: severity.clone(),
        urgency: urgency(severity),
        is_firing: new.is_firing,
        count: (episode.count + i64::from(new.is_firing)).max(1),
        heard_at: now,
        sent_at: new.sent_at.unwrap_or(episode.sent_at),
        started_at: episode.started_at.max(new.started_at.unwrap_or(0)),
        members: serde_json::json!(members).to_string(),
        ..episode.clone()
    }
}

fn describe(change: AlertChange, episode: &Episode, new: &Notification) -> AlertUpdate {
    let known = members_of(episode);
    let mut changed = Vec::from_iter(new.members.iter().filter(|(id, alert)| known.get(id) != Some(&alert.firing)));
    if changed.is_empty() {
        changed.extend(&new.members);
    }
    changed.sort_by_key(|(_, alert)| !alert.firing);
    let mut size = 0;
    let fitting = changed.iter().map(|(_, alert)| alert).take_while(|alert| {
        let is_first = size == 0;
        size += serde_json::json!(alert).to_string().len();
        is_first || size <= LARGEST_UPDATE
    });
    let alerts = Vec::from_iter(fitting.cloned());
    AlertUpdate {
        change,
        title: new.title.clone(),
        severity: Some(new.severity.clone()).filter(|severity| !severity.is_empty()),
        left_out: changed.len() - alerts.len() + new.truncated,
        alerts,
        earlier: None,
        claimed: false,
    }
}

impl Source {
    /// In order. A delivery that has to wait holds back only the later ones of its own group.
    pub(super) async fn pass_on_deliveries(&self) -> Result<(), StoreError> {
        let mut waiting_groups = HashSet::new();
        let mut passed = 0;
        for (id, group_key) in self.store.waiting_deliveries(&self.config.name).await? {
            if waiting_groups.contains(&group_key) {
                continue;
            }
            match self.retry_delays.attempt(&group_key, self.pass_on(id, &group_key)).await {
                Some(()) => passed += 1,
                None => drop(waiting_groups.insert(group_key)),
            }
            if passed == MOST_IN_A_ROUND {
                self.delivered.notify_one();
                break;
            }
        }
        Ok(())
    }

    async fn pass_on(&self, id: i64, group_key: &str) -> Result<(), SessionError> {
        let latest = self.store.latest_episode(&self.config.name, group_key).await?;
        // Read second. If another server has passed it on, the episode may be further than this delivery.
        let Some(delivery) = &self.store.delivery(id).await? else { return Ok(()) };
        let new = &match serde_json::from_str::<Notification>(&delivery.body) {
            Err(_) if clock::now() - delivery.received_at > clock::millis(OVER_AFTER) => {
                return Ok(self.store.drop_delivery(id).await?);
            }
            other => other.map_err(StoreError::from)?,
        };
        let (episode, change) = match (decide(latest.as_ref(), new, delivery.received_at), latest) {
            (Step::NewEpisode, latest) => {
                let number = latest.map_or(1, |latest| latest.number + 1);
                (self.begin_episode(number, delivery, new).await?, Some(first_change(new)))
            }
            (Step::Change(change), Some(episode)) => (episode, Some(change)),
            (Step::Repeat, Some(episode)) => (episode, None),
            _ => return Ok(self.store.drop_delivery(delivery.id).await?),
        };
        if let Some(change) = change {
            let mut update = describe(change, &episode, new);
            if change == AlertChange::Fired {
                update.earlier = self.store.earlier_episode(&episode.session_id).await?;
            }
            self.sessions
                .note_alert(&self.config, &episode.session_id, format!("\ndelivery {}", delivery.id), update)
                .await?;
        }
        Ok(self
            .store
            .finish_delivery(delivery.id, &advance(&episode, new, delivery.received_at), change.is_none())
            .await?)
    }

    async fn begin_episode(&self, number: i64, delivery: &Delivery, new: &Notification) -> Result<Episode, StoreError> {
        let config = &self.config;
        let destination = config.notify().map(|notify| match notify {
            Notify::Slack { channel } => Destination::Slack { channel: channel.to_owned() },
            Notify::Webhook { .. } => Destination::Webhook { source: config.name.clone() },
        });
        let thread = destination.map(|destination| Thread { destination, ts: String::new() });
        let session = NewSessionRow {
            owner: &self.owner,
            project: &config.project,
            title: &new.title,
            model: &config.model,
            task: "",
            copying_server: None,
            thread: thread.as_ref(),
        };
        let source = &config.name;
        let group_key = &new.group_key;
        let watchers = &watchers_of(config);
        self.store
            .begin_episode(NewEpisode { session, source, group_key, number, began_at: delivery.received_at, watchers })
            .await
    }
}
