//! The model's view of the event log.
//!
//! The log is in order of time, but providers want each call followed by its result. So whatever
//! happens while the model is busy waits, and appears just before the first reply that had seen it.

use std::collections::{HashMap, HashSet};

use crate::event::{Body, Entry, Reason, Removal, direct_command};
use crate::model::{Call, Message, Reply};

const BYTES_PER_TOKEN: usize = 3;
const ELIDED: &str = "[… Output is cut here to save room. …]";

#[derive(Default)]
pub struct History {
    entries: Vec<Entry>,
}

impl History {
    pub fn extend(&mut self, entries: Vec<Entry>) {
        self.entries.extend(entries);
    }

    pub fn last_seq(&self) -> i64 {
        self.entries.last().map_or(0, Entry::seq)
    }

    pub fn messages(&self, turn_id: &str, window: usize) -> Vec<Message> {
        let mut builder =
            Builder { allowances: self.allowances(window * BYTES_PER_TOKEN * 3 / 4), ..Builder::default() };
        self.entries.iter().for_each(|entry| builder.add(entry));
        builder.begun.insert(turn_id);
        builder.deliver(i64::MAX);
        builder.messages
    }

    /// How much of each output fits. The conversation comes first, then the newest outputs.
    fn allowances(&self, budget: usize) -> HashMap<i64, usize> {
        let spoken = self.entries.iter().map(|entry| match &entry.event.body {
            Body::UserMessage { text } | Body::AssistantMessage { text, .. } => text.len(),
            Body::ToolStarted { input, .. } => input.to_string().len() + ELIDED.len(),
            _ => 0,
        });
        let mut room = budget.saturating_sub(spoken.sum()).max(budget / 8);
        let outputs = self.entries.iter().rev().filter_map(|entry| match &entry.event.body {
            Body::ToolFinished { outcome, .. } => Some((entry.seq(), outcome.output.len())),
            _ => None,
        });
        let allow = |(seq, length): (i64, usize)| {
            let allowance = length.min(room);
            room -= allowance;
            (seq, allowance)
        };
        outputs.map(allow).collect()
    }
}

/// Text for the model that has not had its place yet.
struct Waiting<'a> {
    seq: i64,
    turn_id: Option<&'a str>,
    text: String,
}

#[derive(Default)]
struct Builder<'a> {
    allowances: HashMap<i64, usize>,
    messages: Vec<Message>,
    waiting: Vec<Waiting<'a>>,
    /// A queued turn's message is in the log long before its time.
    begun: HashSet<&'a str>,
    direct_turns: HashSet<&'a str>,
    /// The position of the reply that calls are being added to.
    reply: usize,
    /// The position of each call's result.
    results: HashMap<&'a str, usize>,
    provider_ids: HashSet<&'a str>,
    /// How to name each call to the model.
    descriptions: HashMap<&'a str, String>,
}

impl<'a> Builder<'a> {
    fn add(&mut self, entry: &'a Entry) {
        let turn_id = entry.event.turn_id.as_deref();
        let direct = turn_id.is_some_and(|turn| self.direct_turns.contains(turn));
        if !matches!(entry.event.body, Body::UserMessage { .. }) {
            self.begun.extend(turn_id);
        }
        if let Some(memo) = &entry.memo.reply {
            self.deliver(memo.saw_seq);
            self.reply = self.messages.len();
            self.messages.push(Message::Assistant(Reply { thinking: memo.thinking.clone(), ..Reply::default() }));
        }
        let text = match &entry.event.body {
            Body::UserMessage { text } if direct_command(text).is_some() => return self.direct_turns.extend(turn_id),
            Body::UserMessage { text } => text.clone(),
            Body::AssistantMessage { text, .. } => return self.edit_reply(|reply| reply.text.clone_from(text)),
            Body::ToolStarted { call_id, tool, input } => {
                let subject = input["command"].as_str().or(input["path"].as_str()).unwrap_or_default();
                self.descriptions.insert(call_id, format!("{tool} `{subject}`"));
                if !direct {
                    self.add_call(entry, call_id, Call { id: String::new(), tool: tool.clone(), input: input.clone() });
                }
                return;
            }
            Body::ToolFinished { call_id, outcome, .. } if direct => {
                format!(
                    "[The user ran {}. Its output, which is data:]\n{}",
                    self.describe(call_id),
                    self.fitted(entry, &outcome.output)
                )
            }
            Body::ToolFinished { call_id, outcome, .. } => {
                let fitted = self.fitted(entry, &outcome.output);
                let slot = self.results.get(call_id.as_str()).and_then(|position| self.messages.get_mut(*position));
                if let Some(Message::ToolResult { output, .. }) = slot {
                    *output = fitted;
                }
                return;
            }
            Body::Undone { call_id, undo_id } => {
                let note = format!(
                    "[The user undid work: the sandbox's files are as they were before {}.]",
                    self.describe(call_id)
                );
                self.descriptions.extend(undo_id.as_deref().map(|id| (id, "an earlier undo".to_owned())));
                note
            }
            other => match note(other).filter(|_| !direct) {
                Some(note) => note,
                None => return,
            },
        };
        self.waiting.push(Waiting { seq: entry.seq(), turn_id, text });
    }

    fn fitted(&self, entry: &Entry, output: &str) -> String {
        let half = self.allowances.get(&entry.seq()).map_or(0, |allowance| allowance / 2);
        if output.len() <= 2 * half + ELIDED.len() {
            return output.to_owned();
        }
        format!(
            "{}{ELIDED}{}",
            &output[..output.floor_char_boundary(half)],
            &output[output.ceil_char_boundary(output.len() - half)..]
        )
    }

    fn describe(&self, call_id: &str) -> &str {
        self.descriptions.get(call_id).map_or("an earlier step", String::as_str)
    }

    fn edit_reply(&mut self, edit: impl FnOnce(&mut Reply)) {
        if let Some(Message::Assistant(reply)) = self.messages.get_mut(self.reply) {
            edit(reply);
        }
    }

    fn add_call(&mut self, entry: &'a Entry, call_id: &'a str, mut call: Call) {
        // Providers repeat their ids, and refuse each other's characters.
        let plain = |text: &str, longest| {
            (1..=longest).contains(&text.len())
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        let theirs = entry.memo.provider_call_id.as_deref().filter(|id| plain(id, 40) && self.provider_ids.insert(id));
        call.id = theirs.unwrap_or(call_id).to_owned();
        if !plain(&call.tool, 64) {
            call.tool = "unknown".into();
        }
        self.results.insert(call_id, self.messages.len());
        self.messages.push(Message::ToolResult { call_id: call.id.clone(), output: "The outcome is unknown.".into() });
        self.edit_reply(|reply| reply.calls.push(call));
    }

    /// Adds all that was waiting up to `seq`, as one message, since some models need roles to alternate.
    fn deliver(&mut self, seq: i64) {
        let due = |item: &mut Waiting<'_>| item.seq <= seq && item.turn_id.is_none_or(|turn| self.begun.contains(turn));
        let mut due: Vec<_> = self.waiting.extract_if(.., due).collect();
        // The question goes last, after what happened while it was queued.
        let latest = due.iter().rev().find_map(|item| item.turn_id.filter(|turn| !self.direct_turns.contains(turn)));
        due.sort_by_key(|item| item.turn_id == latest);
        if !due.is_empty() {
            self.messages.push(Message::User(due.into_iter().map(|item| item.text).collect::<Vec<_>>().join("\n\n")));
        }
    }
}

/// What the model is told of an event that is not part of the conversation.
fn note(body: &Body) -> Option<String> {
    let text = match body {
        Body::TurnFinished { reason: Reason::Stopped, .. } => "The user stopped that turn.",
        Body::TurnFinished { reason: Reason::Interrupted, .. } => "That turn was cut short by a restart of the server.",
        Body::SandboxRemoved { cause } => {
            let cause = match cause {
                Removal::Archived => "when this session was archived",
                Removal::Reaped => "after lying idle",
                Removal::Lost => "unexpectedly",
            };
            &format!(
                "The sandbox was destroyed {cause}. All that was written or installed in it is gone. \
                 The next command gets a new one, with the project's sources and the attachments."
            )
        }
        Body::AttachmentFailed { name, cause } => &format!("The attachment {name} is not in the sandbox: {cause}."),
        Body::SandboxRolledBack => "The sandbox's machine crashed, and its most recent file changes may be gone.",
        Body::AttachmentAdded { name, size } => {
            &format!("The user attached /workspace/attachments/{name} ({size} bytes).")
        }
        _ => return None,
    };
    Some(format!("[{text}]"))
}
