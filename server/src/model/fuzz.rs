//! The providers' formats, for the fuzzer.

use serde_json::Value;

use super::chat::Chat;
use super::format::{Format, Parts};
use super::messages::Messages;
use super::responses::Responses;
use super::{Message, ModelError, Reply};
use crate::event::Replay;

/// Reads a reply from events in JSON, in each format, and writes it into a request again.
pub fn model(input: &[u8]) {
    let events = Vec::from_iter(serde_json::Deserializer::from_slice(input).into_iter::<Value>().map_while(Result::ok));
    events.iter().for_each(|event| drop(ModelError::reported(None, event)));
    for format in [&Chat as &dyn Format, &Messages, &Responses] {
        let mut reader = format.reader();
        let is_whole = events.iter().all(|event| reader.read(event.clone()).is_ok());
        let Some(Parts { calls, replay, usage, .. }) = reader.finish(true).filter(|_| is_whole) else { continue };
        assert!(usage.input_tokens >= 0 && usage.output_tokens >= 0, "a provider cannot give a refund");
        let replay = Some(Replay { model: String::new(), prefix: String::new(), content: replay });
        let reply = Message::Assistant(Reply { calls, replay, ..Reply::default() });
        [true, false].into_iter().for_each(|is_bound| drop(format.items(&reply, is_bound)));
    }
}
