//! Masks the owner's tokens in what the model and its provider say. Tools mask their own output.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures_util::TryStreamExt;
use glovebox_redact::{Redacting, Redactor};
use serde_json::Value;

use super::log::{Log, unavailable};
use crate::agent::Journal;
use crate::event::{Body, Channel, Entry, LogUnavailable, SandboxState, Sink};
use crate::store::Outputs;
use crate::sync::lock;

pub struct Masked {
    log: Arc<Log>,
    stored: Outputs,
    redactor: Redactor,
    streams: Mutex<HashMap<String, Redacting>>,
}

impl Masked {
    pub fn new(log: Arc<Log>, stored: Outputs, redactor: Redactor) -> Self {
        Self { log, stored, redactor, streams: Mutex::default() }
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
impl Sink for Masked {
    async fn record(&self, mut entry: Entry) -> Result<(), LogUnavailable> {
        match &mut entry.event.body {
            Body::AssistantMessage { text, item_id } | Body::ModelRetry { cause: text, item_id, .. } => {
                let stream = lock(&self.streams).remove(item_id);
                if let Some(rest) = stream.map(|mut stream| stream.finish()) {
                    self.log.stream(Channel::Text, item_id, &String::from_utf8_lossy(&rest));
                }
                *text = self.redactor.text(text);
            }
            Body::TurnFinished { detail: Some(text), .. }
            | Body::Compacted { summary: text, .. }
            | Body::JobStarted { command: text, .. } => *text = self.redactor.text(text),
            Body::ToolFinished { outcome, .. } => outcome.output = self.redactor.text(&outcome.output),
            Body::ToolStarted { tool, input, .. } => {
                *tool = self.redactor.text(tool);
                self.mask_value(input)
            }
            body @ (Body::Report(_) | Body::Todo { .. }) => {
                let mut value = serde_json::to_value(&body).map_err(|_| LogUnavailable)?;
                self.mask_value(&mut value);
                *body = serde_json::from_value(value).map_err(|_| LogUnavailable)?;
            }
            _ => {}
        }
        if let Some(reply) = &mut entry.memo.reply {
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
        let mut streams = lock(&self.streams);
        let safe = streams.entry(item_id.to_owned()).or_insert_with(|| self.redactor.stream()).push(text.as_bytes());
        self.log.stream(channel, item_id, &String::from_utf8_lossy(&safe));
    }

    fn sandbox_state(&self, state: SandboxState, progress: Option<String>) {
        self.log.sandbox_state(state, progress);
    }

    fn check_hold(&self) -> Result<(), LogUnavailable> {
        self.log.check_hold()
    }
}

#[async_trait]
impl Journal for Masked {
    async fn entries_after(&self, seq: i64) -> Result<Vec<Entry>, LogUnavailable> {
        let Outputs { store, session_id, .. } = &self.stored;
        let seq = if seq == 0 { store.summed_up_to(session_id).await.map_err(unavailable)? } else { seq };
        store.entries(session_id, seq).await.map_err(unavailable)
    }

    async fn attachment(&self, name: &str, limit: i64) -> Result<Option<Vec<u8>>, LogUnavailable> {
        let Outputs { store, blobs, session_id } = &self.stored;
        let all = store.attachments(session_id, 0).await.map_err(unavailable)?;
        let Some(found) = all.iter().find(|file| file.name == name && file.size <= limit) else { return Ok(None) };
        let Ok(content) = blobs.get(&found.blob_key).await else { return Ok(None) };
        Ok(content.map_ok(Vec::from).try_concat().await.ok())
    }
}
