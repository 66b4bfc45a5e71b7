//! The loop, with a scripted model, a log in memory and a few small tools. A new case is a row.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::event::{Channel, Outcome, SandboxState, ToolFacts};
use crate::id::{CallId, Id, TurnId};
use crate::model::{Call, Failure, Message, ModelError, OnText, Reply, Request, ToolSchema};
use crate::principal::Actor;

/// Plays the model, the log, the budget and the tools.
#[derive(Default)]
struct Fakes {
    replies: Mutex<VecDeque<&'static str>>,
    /// What the model answers when it is asked for a summary.
    summary: &'static str,
    requests: Mutex<Vec<Vec<Message>>>,
    window: usize,
    steps_left: Mutex<u32>,
    events: Mutex<Vec<Arc<StoredEvent>>>,
    schemas: Vec<ToolSchema>,
}

/// A reply is its words. `!` begins a way to end, and `tool:text` is a call.
fn reply_from(script: &str) -> Result<Reply, ModelError> {
    let fail = |failure| Err(ModelError { failure, message: "it failed".into(), retry_after: None, usage: None });
    let mut reply = Reply::default();
    for word in script.split_whitespace() {
        match (word, word.split_once(':')) {
            ("!cut", _) => reply.stop = Stop::CutOff,
            ("!refuse", _) => reply.stop = Stop::Refused(String::new()),
            ("!quota", _) => return fail(Failure::QuotaEmpty),
            ("!overflow", _) => return fail(Failure::Overflow),
            (_, Some((tool, ""))) => reply.calls.push(Call { id: String::new(), tool: tool.into(), input: json!({}) }),
            (_, Some((tool, text))) => {
                reply.calls.push(Call { id: String::new(), tool: tool.into(), input: json!({ "text": text }) })
            }
            _ => reply.text.push_str(word),
        }
    }
    Ok(reply)
}

#[async_trait]
impl Model for Fakes {
    fn identity(&self) -> &str {
        "scripted"
    }

    fn name(&self) -> &str {
        "scripted"
    }

    fn context_window(&self) -> usize {
        self.window
    }

    fn can_see(&self) -> bool {
        false
    }

    async fn reply(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        if request.tools.is_empty() {
            return reply_from(self.summary);
        }
        self.requests.lock().push(request.messages.to_vec());
        let reply = reply_from(self.replies.lock().pop_front().expect("the script has another reply"))?;
        on_text(&reply.text);
        Ok(reply)
    }
}

#[async_trait]
impl EventSink for Fakes {
    async fn record(&self, mut stored: StoredEvent) -> Result<(), LogUnavailable> {
        let mut events = self.events.lock();
        stored.event.seq = Some(events.len() as i64 + 1);
        events.push(Arc::new(stored));
        Ok(())
    }

    fn stream(&self, _: Channel, _: &crate::id::ItemId, _: &str) {}

    fn sandbox_state(&self, _: SandboxState, _: Option<String>) {}
}

#[async_trait]
impl AgentLog for Fakes {
    async fn request_cache(&self) -> Arc<crate::model::RequestCache> {
        Arc::default()
    }

    async fn events_after(&self, seq: i64) -> Result<Vec<Arc<StoredEvent>>, LogUnavailable> {
        Ok(self.events.lock()[seq as usize..].to_vec())
    }

    async fn attachment(&self, _: &str, _: i64) -> Result<Option<Vec<u8>>, LogUnavailable> {
        Ok(None)
    }

    async fn picture(&self, _: &BlobId) -> Option<Vec<u8>> {
        None
    }
}

#[async_trait]
impl Budget for Fakes {
    async fn take_step(&self) -> Result<Option<String>, LogUnavailable> {
        let mut left = self.steps_left.lock();
        let cap = (*left == 0).then(|| "No step is left.".to_owned());
        *left = left.saturating_sub(1);
        Ok(cap)
    }

    fn refund_step(&self) {
        *self.steps_left.lock() += 1;
    }

    fn charge(&self, _: Usage) {}
}

#[async_trait]
impl Toolbox for Fakes {
    fn schemas(&self) -> &[ToolSchema] {
        &self.schemas
    }

    fn describe(&self, call: &Call) -> (CallKind, ToolFacts) {
        let kinds = [("look", CallKind::Reads), ("wait", CallKind::Polls), ("compute", CallKind::Computes)];
        (
            kinds.iter().find(|(name, _)| *name == call.tool).map_or(CallKind::Changes, |(_, kind)| *kind),
            ToolFacts::default(),
        )
    }

    fn subject_of<'a>(&self, _: &str, input: &'a Value) -> Option<&'a str> {
        input["text"].as_str()
    }

    async fn run(&self, tool: &str, input: Value, _: &CallId, turn: &Turn) -> Outcome {
        let text = input["text"].as_str().unwrap();
        if tool == "stop" {
            turn.stop.cancel();
        }
        Outcome::success(if tool == "flood" { format!("{text} ").repeat(1000) } else { text.to_owned() })
    }
}

impl Fakes {
    async fn run_turn(mut self, replies: &[&'static str]) -> (Arc<Self>, Ending) {
        let parameters =
            json!({ "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] });
        let schema = |name: &str| ToolSchema {
            name: name.into(),
            description: String::new(),
            parameters: parameters.clone().into(),
        };
        self.schemas = ["act", "look", "wait", "compute", "stop", "flood"].map(schema).into();
        self.replies.lock().extend(replies);
        let fakes = Arc::new(self);
        let turn = Turn {
            id: TurnId::random(),
            actor: Actor::named("alice"),
            stop: Default::default(),
            log: fakes.clone(),
            parent_call_id: None,
        };
        turn.record(EventKind::UserMessage { text: "Why is it slow?".into() }, ModelState::default()).await.unwrap();
        let setup = AgentSetup { model: fakes.clone(), budget: fakes.clone(), sections: [].into() };
        let ending = Agent::new(&setup, &*fakes, &turn, None).run().await.unwrap();
        assert!(fakes.replies.lock().is_empty(), "{replies:?} has replies left");
        (fakes, ending)
    }

    /// A word for each event: `tool(` for a start, the result's first word and `)` for an end, and an answer's first word.
    fn outline(&self) -> String {
        let first_word = |text: &str| text.split_whitespace().next().unwrap_or_default().to_owned();
        let word = |stored: &Arc<StoredEvent>| match &stored.event.kind {
            EventKind::AssistantMessage { text, .. } => Some(first_word(text)),
            EventKind::ToolStarted { tool, .. } => Some(format!("{tool}(")),
            EventKind::ToolFinished { outcome, .. } if outcome.is_error => Some("error)".into()),
            EventKind::ToolFinished { outcome, .. } => Some(first_word(&outcome.output) + ")"),
            _ => None,
        };
        Vec::from_iter(self.events.lock().iter().filter_map(word)).join(" ")
    }
}

#[tokio::test]
async fn each_script_gives_its_events_and_its_ending() {
    use Reason::*;
    let cases: &[(u32, &[&str], &str, Reason)] = &[
        (9, &["Fine"], "Fine", Done),
        (9, &["First act:a act:b", "Fine"], "First act( a) act( b) Fine", Done),
        (9, &["look:a look:b act:c look:d", "Fine"], "look( look( a) b) act( c) look( d) Fine", Done),
        (9, &["missing:a act:", "Fine"], "missing( error) act( error) Fine", Done),
        (9, &["stop:a act:b"], "stop( a) act( error)", Stopped),
        (9, &["act:a act:b !cut", "Fine"], "act( a) Fine", Done),
        (9, &["Half !cut"], "Half", Error),
        (9, &["act:a !refuse"], "I", Error),
        (9, &[""], "", Error),
        (9, &["!quota"], "", Error),
        (1, &["act:a", "Summary"], "act( a) Summary", Budget),
        (1, &["act:a", "act:b"], "act( a) I", Budget),
        (0, &[], "I", Budget),
        (1, &["compute:a", "Fine"], "compute( a) Fine", Done),
        (9, &["act:a act:a act:a act:a act:a", "Stuck"], "act( a) act( a) act( a) act( a) act( a) Stuck", Loop),
        (9, &["wait:a wait:a wait:a wait:a wait:a", "Fine"], "wait( a) wait( a) wait( a) wait( a) wait( a) Fine", Done),
    ];
    for (steps, replies, outline, reason) in cases {
        let (fakes, ending) =
            Fakes { window: 100_000, steps_left: (*steps).into(), ..Fakes::default() }.run_turn(replies).await;
        assert_eq!((fakes.outline().as_str(), ending.reason), (*outline, *reason), "{replies:?}");
        let requests = fakes.requests.lock();
        assert!(requests.windows(2).all(|pair| pair[1].starts_with(&pair[0])), "{replies:?} changes a request's start");
    }
}

#[tokio::test]
async fn a_history_is_summed_up_when_it_outgrows_the_window() {
    let long: &[&str] = &["flood:aa", "flood:bb", "flood:cc", "flood:dd", "Fine"];
    let too_long_for_provider: &[&str] = &["flood:aa", "flood:bb", "flood:cc", "!overflow", "Fine"];
    let then_outage: &[&str] = &["flood:aa", "flood:bb", "flood:cc", "flood:dd", "!quota"];
    // The window in tokens, the replies, the summary, how many summaries are stored, and what the last request holds and lacks.
    for (window, replies, summary, stored, holds, lacks) in [
        (100_000, long, "Gist", 0, "aa aa", "Gist"),
        (5000, long, "Gist", 1, "Gist", "aa aa"),
        (5000, long, "Gist", 1, "dd dd", "cc cc"),
        (5000, long, "Gist", 1, "Why is it slow?", "bb bb"),
        (5000, long, "!quota", 1, "No summary could be made", "aa aa"),
        (100_000, too_long_for_provider, "Gist", 1, "Gist", "aa aa"),
        (5000, then_outage, "Gist", 0, "Gist", "aa aa"),
    ] {
        let (fakes, _) = Fakes { window, summary, steps_left: 9.into(), ..Fakes::default() }.run_turn(replies).await;
        let summaries = fakes
            .events
            .lock()
            .iter()
            .filter(|stored| matches!(stored.event.kind, EventKind::Compacted { .. }))
            .count();
        let last = format!("{:?}", fakes.requests.lock().last());
        assert_eq!(
            (summaries, last.contains(holds), last.contains(lacks)),
            (stored, true, false),
            "{window} {replies:?} {holds}"
        );
    }
}

#[test]
fn arguments_are_corrected_or_refused_under_any_schema() {
    let schema = json!({
        "type": "object",
        "properties": {
            "name": { "type": "string" },
            "count": { "type": "integer", "minimum": 1 },
            "ratio": { "type": "number" },
            "tags": { "type": "array", "items": { "type": "string" } },
            "either": { "anyOf": [{ "type": "boolean" }, { "type": "null" }] },
            "point": { "$ref": "#/$defs/point" },
            "labels": { "type": "object", "additionalProperties": { "type": "string" } },
        },
        "required": ["name"],
        "$defs": { "point": { "type": "object", "required": ["x"] } },
    });
    let nested = format!(r#"{{"name": "a", "point": {{"x": {}{}}}}}"#, "[".repeat(40), "]".repeat(40));
    for (input, expected, ignored) in [
        (r#"{"name": "a", "ratio": 0.5, "point": {"x": 1}}"#, Ok(r#"{"name":"a","ratio":0.5,"point":{"x":1}}"#), ""),
        (r#"{"name": 7, "count": "3", "tags": "[1]"}"#, Ok(r#"{"name":"7","count":3,"tags":["1"]}"#), ""),
        (r#"{"name": "a", "count": 2.0, "ratio": null}"#, Ok(r#"{"name":"a","count":2}"#), ""),
        (
            r#"{"name": "a", "either": null, "labels": {"b": "c"}}"#,
            Ok(r#"{"name":"a","either":null,"labels":{"b":"c"}}"#),
            "",
        ),
        (r#"{"name": "a", "colour": "red"}"#, Ok(r#"{"name":"a"}"#), "`colour`"),
        (r#"{"count": 1}"#, Err("name"), ""),
        (r#"{"name": "a", "count": 0}"#, Err("'/count': must be >=1"), ""),
        (r#"{"name": "a", "either": 3}"#, Err("'/either'"), ""),
        (r#"{"name": "a", "point": {}}"#, Err("'/point': missing properties 'x'"), ""),
        (r#""{\"name\": ""#, Err("one complete JSON object"), ""),
        (&nested, Err("nested"), ""),
    ] {
        let checked = arguments::check(&serde_json::from_str(input).unwrap(), &schema);
        match expected {
            Ok(corrected) => assert_eq!(checked.input.unwrap().to_string(), corrected),
            Err(part) => assert!(
                checked.input.as_ref().is_err_and(|mistake| mistake.contains(part)),
                "{input}: {:?}",
                checked.input
            ),
        }
        assert_eq!(checked.ignored.concat(), ignored);
    }
}

#[test]
fn a_schema_cannot_refer_to_a_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}").unwrap();
    let checked = arguments::check(&json!({}), &json!({ "$ref": format!("file://{}", file.path().display()) }));
    assert!(checked.input.unwrap_err().contains("own schema is not valid"));
}
