//! Masks the owner's tokens in what the model and its provider say. Tools mask their own output.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use glovebox_redact::{RedactingStream, Redactor};
use parking_lot::Mutex;
use serde_json::Value;

use super::loaded::LoadedEvents;
use super::log::unavailable;
use crate::agent::AgentLog;
use crate::event::{Channel, EventKind, EventSink, LogUnavailable, SandboxState, StoredEvent};
use crate::id::{BlobId, ItemId};
use crate::model::RequestCache;
use crate::store::{Blobs, Outputs};

pub struct RedactingLog {
    log: Arc<dyn EventSink>,
    stored: Outputs,
    pub events: tokio::sync::Mutex<LoadedEvents>,
    redactor: Redactor,
    streams: Mutex<HashMap<ItemId, RedactingStream>>,
}

impl RedactingLog {
    pub fn new(log: Arc<dyn EventSink>, stored: Outputs, redactor: Redactor) -> Self {
        Self { log, stored, redactor, events: Default::default(), streams: Mutex::default() }
    }

    async fn blob(&self, key: &str) -> Option<Vec<u8>> {
        self.stored.blobs.get(key).await.ok()?.map_ok(Vec::from).try_concat().await.ok()
    }
}

#[async_trait]
impl EventSink for RedactingLog {
    async fn record(&self, mut stored: StoredEvent) -> Result<(), LogUnavailable> {
        if let Some(item_id) = &stored.event.kind.ends_item() {
            let rest = self.streams.lock().remove(item_id).map(|mut stream| stream.finish());
            rest.inspect(|rest| self.log.stream(Channel::Text, item_id, &String::from_utf8_lossy(rest)));
        }
        mask_event(&mut stored, &self.redactor).map_err(|_| LogUnavailable)?;
        self.log.record(stored).await
    }

    fn stream(&self, channel: Channel, item_id: &ItemId, text: &str) {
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
    async fn events_after(&self, seq: i64) -> Result<Vec<Arc<StoredEvent>>, LogUnavailable> {
        self.events.lock().await.after(seq, &self.stored.store, &self.stored.session_id).await.map_err(unavailable)
    }

    async fn request_cache(&self) -> Arc<RequestCache> {
        self.events.lock().await.request_cache.clone()
    }

    async fn attachment(&self, name: &str, limit: i64) -> Result<Option<Vec<u8>>, LogUnavailable> {
        let Outputs { store, session_id, .. } = &self.stored;
        let all = store.attachments(session_id, 0).await.map_err(unavailable)?;
        let Some(found) = all.iter().find(|file| file.name == name && file.size <= limit) else { return Ok(None) };
        Ok(self.blob(&found.blob_key).await)
    }

    async fn picture(&self, id: &BlobId) -> Option<Vec<u8>> {
        self.blob(&Blobs::key(&self.stored.session_id, id)).await
    }
}

fn mask_event(stored: &mut StoredEvent, redactor: &Redactor) -> serde_json::Result<()> {
    match &mut stored.event.kind {
        EventKind::AssistantMessage { text, .. }
        | EventKind::Thinking { text }
        | EventKind::ModelRetry { cause: text, .. }
        | EventKind::TurnFinished { detail: Some(text), .. }
        | EventKind::Compacted { summary: text, .. }
        | EventKind::JobStarted { command: text, .. } => *text = redactor.text(text),
        EventKind::ToolFinished { outcome, .. } => outcome.output = redactor.text(&outcome.output),
        EventKind::ToolStarted { tool, input, .. } => {
            *tool = redactor.text(tool);
            *input = masked(input.take(), redactor);
        }
        kind @ (EventKind::Report(_) | EventKind::Todo { .. }) => {
            *kind = serde_json::from_value(masked(serde_json::to_value(&kind)?, redactor))?
        }
        _ => {}
    }
    if let Some(reply) = &mut stored.model_state.reply {
        // Masking would break its signature.
        reply.replay.take_if(|replay| {
            let text = replay.content.to_string();
            redactor.text(&text) != text
        });
    }
    Ok(())
}

fn masked(value: Value, redactor: &Redactor) -> Value {
    match value {
        Value::String(text) => redactor.text(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| masked(item, redactor)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, field)| (redactor.text(&key), masked(field, redactor))).collect()
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_event_keeps_a_token_that_the_model_has_repeated() {
        let token = "dummy-token-0123456789";
        let redactor = Redactor::for_text(&[token.into()], &[]).unwrap();
        let replay = json!({ "reply": { "replay": { "model": "", "prefix": "", "content": [token] } } });
        for event in [
            json!({ "type": "assistant_message", "item_id": "a", "text": token }),
            json!({ "type": "thinking", "text": token }),
            json!({ "type": "model_retry", "item_id": "a", "wait_ms": 0, "cause": token }),
            json!({ "type": "tool_started", "call_id": "a", "tool": token, "input": { token: [{ "b": token }] } }),
            json!({ "type": "tool_finished", "call_id": "a", "is_error": true, "output": token }),
            json!({ "type": "job_started", "job_id": "a", "call_id": "a", "credentials": false, "command": token }),
            json!({ "type": "turn_finished", "reason": "error", "detail": token }),
            json!({ "type": "compacted", "through_seq": 1, "summary": token }),
            json!({ "type": "todo", "items": [{ "text": token, "status": "done" }] }),
            json!({ "type": "report", "evidence": [{ "quote": token }] }),
        ] {
            let mut stored = StoredEvent::new(serde_json::from_value(event).unwrap());
            stored.model_state = serde_json::from_value(replay.clone()).unwrap();
            mask_event(&mut stored, &redactor).unwrap();
            let stored = json!([stored.event, stored.model_state]).to_string();
            assert!(stored.contains("[redacted]") && !stored.contains(token), "{stored}");
        }
    }
}
