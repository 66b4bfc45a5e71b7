//! Masks the owner's tokens in what the model and its provider say. Tools mask their own output.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use glovebox_redact::{Redacting, Redactor};
use parking_lot::Mutex;
use serde_json::Value;

use super::loaded::LoadedEvents;
use super::log::unavailable;
use crate::agent::AgentLog;
use crate::event::{Channel, EventKind, EventSink, LogUnavailable, SandboxState, StoredEvent};
use crate::store::Outputs;

pub struct RedactingLog {
    log: Arc<dyn EventSink>,
    stored: Outputs,
    pub events: tokio::sync::Mutex<LoadedEvents>,
    redactor: Redactor,
    streams: Mutex<HashMap<String, Redacting>>,
}

impl RedactingLog {
    pub fn new(log: Arc<dyn EventSink>, stored: Outputs, redactor: Redactor) -> Self {
        Self { log, stored, redactor, events: Default::default(), streams: Mutex::default() }
    }

    fn mask_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redactor.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.mask_value(field));
                *fields =
                    std::mem::take(fields).into_iter().map(|(key, field)| (self.redactor.text(&key), field)).collect();
            }
            _ => {}
        }
    }
}

#[async_trait]
impl EventSink for RedactingLog {
    async fn record(&self, mut entry: StoredEvent) -> Result<(), LogUnavailable> {
        match &mut entry.event.kind {
            EventKind::AssistantMessage { text, item_id } | EventKind::ModelRetry { cause: text, item_id, .. } => {
                let stream = self.streams.lock().remove(item_id);
                if let Some(rest) = stream.map(|mut stream| stream.finish()) {
                    self.log.stream(Channel::Text, item_id, &String::from_utf8_lossy(&rest));
                }
                *text = self.redactor.text(text);
            }
            EventKind::TurnFinished { detail: Some(text), .. }
            | EventKind::Compacted { summary: text, .. }
            | EventKind::JobStarted { command: text, .. } => *text = self.redactor.text(text),
            EventKind::ToolFinished { outcome, .. } => outcome.output = self.redactor.text(&outcome.output),
            EventKind::ToolStarted { tool, input, .. } => {
                *tool = self.redactor.text(tool);
                self.mask_value(input)
            }
            kind @ (EventKind::Report(_) | EventKind::Todo { .. }) => {
                let mut value = serde_json::to_value(&kind).map_err(|_| LogUnavailable)?;
                self.mask_value(&mut value);
                *kind = serde_json::from_value(value).map_err(|_| LogUnavailable)?;
            }
            _ => {}
        }
        if let Some(reply) = &mut entry.model_state.reply {
            // Masking would break its signature.
            reply.replay.take_if(|replay| {
                let text = replay.content.to_string();
                self.redactor.text(&text) != text
            });
        }
        self.log.record(entry).await
    }

    fn stream(&self, channel: Channel, item_id: &str, text: &str) {
        if channel != Channel::Text {
            return self.log.stream(channel, item_id, text);
        }
        let mut streams = self.streams.lock();
        let safe = streams.entry(item_id.to_owned()).or_insert_with(|| self.redactor.stream()).push(text.as_bytes());
        self.log.stream(channel, item_id, &String::from_utf8_lossy(&safe));
    }

    fn sandbox_state(&self, state: SandboxState, progress: Option<String>) {
        self.log.sandbox_state(state, progress);
    }
}

#[async_trait]
impl AgentLog for RedactingLog {
    async fn entries_after(&self, seq: i64) -> Result<Vec<Arc<StoredEvent>>, LogUnavailable> {
        self.events.lock().await.after(seq, &self.stored.store, &self.stored.session_id).await.map_err(unavailable)
    }

    async fn attachment(&self, name: &str, limit: i64) -> Result<Option<Vec<u8>>, LogUnavailable> {
        let Outputs { store, blobs, session_id } = &self.stored;
        let all = store.attachments(session_id, 0).await.map_err(unavailable)?;
        let Some(found) = all.iter().find(|file| file.name == name && file.size <= limit) else { return Ok(None) };
        let Ok(content) = blobs.get(&found.blob_key).await else { return Ok(None) };
        Ok(content.map_ok(Vec::from).try_concat().await.ok())
    }
}
