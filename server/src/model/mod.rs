//! Language models behind one small trait. No provider's format leaves this module.

mod body;
mod chat;
mod error;
mod format;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod messages;
mod ollama;
mod provider;
mod responses;
mod sign_in;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

pub use self::body::RequestCache;
pub use self::error::{Failure, ModelError};
pub use self::provider::ProviderModel;
pub use crate::event::ToolSchema;
use crate::event::{Replay, Usage};

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "every second message is a reply")]
pub enum Message {
    User { text: String, pictures: Vec<Picture> },
    Assistant(Reply),
    ToolResult { call_id: String, output: String },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Picture {
    pub media_type: String,
    pub base64: Arc<str>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
    /// In a request, only what that request's own model gave.
    pub replay: Option<Replay>,
    pub stop: Stop,
    pub usage: Usage,
    /// As far as the provider tells it. It is for people, and a request has only the replay.
    pub thinking: String,
    /// Of the request, if the provider counted its tokens.
    pub bytes_per_token: Option<f64>,
}

/// Why a reply ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Stop {
    #[default]
    Finished,
    /// The model ran into its limit on output.
    CutOff,
    /// With the provider's reason, which may be empty.
    Refused(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The provider's id.
    pub id: String,
    pub tool: String,
    /// Anything but an object means that the arguments did not parse.
    pub input: Value,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [ToolSchema],
    /// For a request that probably extends the last one.
    pub cache: Option<&'a RequestCache>,
}

pub type OnText<'a> = &'a mut (dyn for<'t> FnMut(&'t str) + Send);

#[async_trait]
pub trait Model: Send + Sync {
    /// What [`Replay::model`] is in its replies.
    fn identity(&self) -> &str;

    /// The provider's name for it.
    fn name(&self) -> &str;

    /// In tokens. It may change with a reply, if the server tells its own.
    fn context_window(&self) -> usize;

    fn can_see(&self) -> bool;

    /// Passes on text as it arrives. A reply is returned only if its stream ended properly.
    async fn reply(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError>;
}

/// A cautious guess, for when there is no count.
pub const BYTES_PER_TOKEN: usize = 3;
/// Providers scale a picture down to about this.
const TOKENS_PER_PICTURE: usize = 1600;

/// Its length as JSON, but for escapes. Each request measures its whole history, so this writes nothing.
fn json_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => items.iter().map(|item| json_size(item) + 1).sum::<usize>() + 1,
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + json_size(field) + 4).sum::<usize>() + 1,
        _ => 4,
    }
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into(), pictures: Vec::new() }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::User { text, pictures } => text.len() + 40 + pictures.len() * TOKENS_PER_PICTURE * BYTES_PER_TOKEN,
            Self::ToolResult { output, .. } => output.len() + 40,
            Self::Assistant(reply) => reply.size(),
        }
    }
}

impl Reply {
    fn size(&self) -> usize {
        self.replay.as_ref().map_or(0, |replay| json_size(&replay.content))
            + self.text.len()
            + self.calls.iter().map(|call| json_size(&call.input) + 80).sum::<usize>()
    }
}

impl Request<'_> {
    pub fn size(&self) -> usize {
        let tools = self.tools.iter().map(|tool| tool.description.len() + json_size(&tool.parameters) + 60);
        self.system.len() + tools.chain(self.messages.iter().map(Message::size)).sum::<usize>()
    }
}
