//! Language models behind one small trait. No provider's type leaves this module.

mod provider;
mod unmarked_end;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

pub use self::provider::ProviderModel;
use crate::event::{Thinking, Usage};

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
    /// It goes with the user message that follows.
    Picture(Picture),
    Assistant(Reply),
    ToolResult {
        call_id: String,
        output: String,
    },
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
    pub thinking: Option<Thinking>,
    /// The model ran into its limit on output.
    pub cut_off: bool,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The provider's id.
    pub id: String,
    pub tool: String,
    /// Anything but an object means that the arguments did not parse.
    pub input: Value,
}

#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub name: &'static str,
    pub description: &'static str,
    pub parameters: Value,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [ToolSpec],
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub message: String,
    /// Whether the same request may work later.
    pub transient: bool,
    pub retry_after: Option<Duration>,
    pub status: Option<u16>,
}

impl ModelError {
    /// The provider refused the request itself, as it does one that is too long.
    pub fn is_rejection(&self) -> bool {
        matches!(self.status, Some(400 | 413))
    }
}

#[async_trait]
pub trait Model: Send + Sync {
    /// In tokens.
    fn context_window(&self) -> usize;

    fn can_see(&self) -> bool;

    /// Passes on text as it arrives. A reply is returned only if its stream ended properly.
    async fn reply(
        &self,
        request: Request<'_>,
        on_text: &mut (dyn for<'t> FnMut(&'t str) + Send),
    ) -> Result<Reply, ModelError>;
}

/// A cautious guess, for when there is no count.
pub const BYTES_PER_TOKEN: usize = 3;
/// Providers scale a picture down to about this.
const TOKENS_PER_PICTURE: usize = 1600;

impl Message {
    pub fn size(&self) -> usize {
        match self {
            Self::User(text) | Self::ToolResult { output: text, .. } => text.len() + 40,
            Self::Picture(_) => TOKENS_PER_PICTURE * BYTES_PER_TOKEN,
            Self::Assistant(reply) => {
                reply.thinking.as_ref().map_or(0, |thinking| thinking.blocks.to_string().len())
                    + reply.text.len()
                    + reply.calls.iter().map(|call| call.input.to_string().len() + 80).sum::<usize>()
            }
        }
    }
}

impl Request<'_> {
    pub fn size(&self) -> usize {
        let tools = self.tools.iter().map(|tool| tool.description.len() + tool.parameters.to_string().len() + 60);
        self.system.len() + tools.chain(self.messages.iter().map(Message::size)).sum::<usize>()
    }
}
