//! Some servers of the chat API say why a reply ended and then close the stream, with no `[DONE]`.

use std::sync::{Arc, OnceLock};

use genai::chat::{ChatOptions, MessageContent, StopReason, StreamEnd, ToolCall};
use serde_json::Value;

#[derive(Default)]
pub struct UnmarkedEnd {
    reason: Arc<OnceLock<String>>,
    calls: Vec<ToolCall>,
}

impl UnmarkedEnd {
    pub fn watching(&self, options: ChatOptions) -> ChatOptions {
        let reason = self.reason.clone();
        options.with_raw_frame_fn(move |_, frame| {
            let frame: Value = serde_json::from_str(frame.data).unwrap_or_default();
            if let Some(given) = frame["choices"][0]["finish_reason"].as_str().filter(|given| !given.is_empty()) {
                reason.get_or_init(|| given.to_owned());
            }
        })
    }

    /// Each chunk holds all of its call so far. Returns the size of all calls.
    pub fn note(&mut self, call: ToolCall) -> usize {
        match self.calls.iter_mut().find(|known| known.call_id == call.call_id) {
            Some(known) => *known = call,
            None => self.calls.push(call),
        }
        self.calls.iter().map(|call| call.call_id.len() + call.fn_arguments.as_str().map_or(0, str::len)).sum()
    }

    /// `None` if the stream just broke off.
    pub fn into_end(mut self) -> Option<StreamEnd> {
        for call in &mut self.calls {
            if let Some(Ok(parsed)) = call.fn_arguments.as_str().map(serde_json::from_str) {
                call.fn_arguments = parsed;
            }
        }
        Some(StreamEnd {
            captured_stop_reason: Some(StopReason::from(self.reason.get()?.clone())),
            captured_content: Some(MessageContent::from_tool_calls(self.calls)),
            ..StreamEnd::default()
        })
    }
}
