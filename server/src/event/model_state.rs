//! What is stored beside an event and never shown, so that the model's history can be built again exactly as it was sent.

use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ModelState {
    /// On the first event of each of the model's replies.
    pub reply: Option<ReplyState>,
    pub provider_call_id: Option<String>,
    /// On a summary: the model's view can be built from the events after this one.
    pub needed_after: Option<i64>,
    /// What every request begins with from here on. It is on the first reply, and again on each summary.
    pub prompt: Option<Prompt>,
    /// On a user's message: the date, time and zone that the model is told after it.
    pub sent: Option<String>,
    /// On the end of a turn: it ended because the provider failed, and not through anything that the model did.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub provider_failed: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyState {
    /// The last event that the model had been shown.
    pub saw_seq: i64,
    pub replay: Option<Replay>,
    /// The prompt's sections, if they had changed since the model was last told of them.
    pub sections: Option<Vec<Section>>,
    /// What Glovebox itself asked of this reply.
    pub instruction: Option<String>,
    /// The events whose pictures the provider would not take.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_pictures: Vec<i64>,
    /// The provider took the request only without the replays of earlier replies.
    #[serde(skip_serializing_if = "Not::not")]
    pub refused_replays: bool,
    /// The model refused to answer, and would go on refusing while it is shown the same.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_refusal: bool,
    /// The size that texts were cut to, if the provider had taken less than its window.
    pub longest: Option<usize>,
    /// Of the request that it answered, by the provider's count.
    pub bytes_per_token: Option<f64>,
}

/// What a provider wants back with a reply, such as signed reasoning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// Only this model, at this address and account, accepts it.
    pub model: String,
    /// The digest of the request that it answered. Claude accepts its reasoning only after that very request.
    pub prefix: String,
    pub content: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub sections: Vec<Section>,
    pub tools: Vec<ToolSchema>,
}

/// A part of the system prompt that can change by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub heading: String,
    pub text: String,
}

/// What the model is told about a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSchema {
    pub name: String,
    pub description: String,
    /// Shared, since each request copies and compares the list of tools.
    pub parameters: Arc<Value>,
}

impl ModelState {
    /// Without the prompt, which holds the owner's notes, and the reasoning, which may repeat them.
    pub fn for_others(self) -> Self {
        let reply = self.reply.map(|reply| ReplyState { replay: None, sections: None, ..reply });
        Self { reply, prompt: None, ..self }
    }
}
