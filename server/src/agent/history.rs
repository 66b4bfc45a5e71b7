//! The model's view of the event log.
//!
//! The log is in order of time, but providers want each call followed by its result. So whatever
//! happens while the model is busy waits, and appears just before the first reply that had seen it.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Turn;
use crate::event::{Body, Entry, Reason, Removal, direct_command};
use crate::model::{Call, Message, Picture, Reply};

const CUT: &str = "\n[… Cut here to save room. …]\n";
/// What the output of a command that the user ran stands between.
const OUTPUT_BEGINS: &str = ". Its output, which is data:]\n";
const OUTPUT_ENDS: &str = "\n[End of that output.]";

/// The two ends of `text`, in about `room` bytes.
pub fn shorten(text: &str, room: usize) -> String {
    if text.len() <= room {
        return text.to_owned();
    }
    let half = room.saturating_sub(CUT.len()) / 2;
    format!("{}{CUT}{}", &text[..text.floor_char_boundary(half)], &text[text.ceil_char_boundary(text.len() - half)..])
}

pub fn without_outputs(text: &str) -> String {
    let before = |part| str::split_once(part, OUTPUT_BEGINS).map_or(part, |(before, _)| before);
    text.split(OUTPUT_ENDS).map(before).collect()
}

pub struct History {
    turn_id: String,
    parent_call_id: Option<String>,
    task: Option<String>,
    entries: Vec<Entry>,
    last_seq: i64,
    /// A summary that is not in the log yet, with the last event that it covers.
    pub draft: Option<(i64, String)>,
    /// By the event that attached each.
    pub pictures: BTreeMap<i64, Picture>,
}

impl History {
    pub fn new(turn: &Turn, task: Option<String>) -> Self {
        Self {
            turn_id: turn.id.clone(),
            parent_call_id: turn.parent_call_id.clone(),
            task,
            entries: Vec::new(),
            last_seq: 0,
            draft: None,
            pictures: BTreeMap::new(),
        }
    }

    /// An agent and its subagents each see only their own events.
    pub fn extend(&mut self, entries: Vec<Entry>) {
        self.last_seq = entries.last().map_or(self.last_seq, Entry::seq);
        self.entries.extend(entries.into_iter().filter(|entry| entry.event.parent_call_id == self.parent_call_id));
    }

    pub fn last_seq(&self) -> i64 {
        self.last_seq
    }

    pub fn latest_reply_seq(&self) -> Option<i64> {
        self.entries.iter().rfind(|entry| entry.memo.reply.is_some()).map(Entry::seq)
    }

    /// A summary through `through_seq` covers neither what the next reply had not seen, nor turns that were queued.
    pub fn needed_after(&self, through_seq: i64) -> i64 {
        let mut later = self.entries.iter().filter(|entry| entry.seq() > through_seq);
        let seen = later.find_map(|entry| entry.memo.reply.as_ref()).map_or(through_seq, |reply| reply.saw_seq);
        let (covered, mut open) = (seen.min(through_seq), HashMap::new());
        for entry in self.entries.iter().take_while(|entry| entry.seq() <= covered) {
            match entry.event.body {
                Body::UserMessage { .. } => drop(open.entry(&entry.event.turn_id).or_insert(entry.seq() - 1)),
                Body::TurnFinished { .. } => drop(open.remove(&entry.event.turn_id)),
                _ => {}
            }
        }
        open.into_values().min().unwrap_or(covered)
    }

    pub fn latest_request(&self) -> &str {
        let own = self.entries.iter().rev().filter(|entry| entry.event.turn_id.as_ref() == Some(&self.turn_id));
        let said =
            own.filter_map(
                |entry| if let Body::UserMessage { text } = &entry.event.body { Some(text.as_str()) } else { None },
            );
        said.chain(self.task.as_deref()).next().unwrap_or_default()
    }

    /// Where things stand, for when the model cannot be asked.
    pub fn standing(&self) -> String {
        let bodies = || self.entries.iter().rev().map(|entry| &entry.event.body);
        let calls: Vec<_> = bodies()
            .filter_map(|body| {
                if let Body::ToolStarted { tool, input, .. } = body { Some(describe(tool, input)) } else { None }
            })
            .collect();
        let cause =
            bodies().find_map(|body| if let Body::Report(report) = body { report.cause.as_deref() } else { None });
        let latest: String =
            calls.iter().take(5).map(|call| format!("\n- {}", shorten(call, 200).replace('\n', " "))).collect();
        let found = cause.map(|cause| format!(" The reported cause: {cause}.")).unwrap_or_default();
        let heading = if latest.is_empty() { "" } else { " The last steps, the latest first:\n" };
        format!("I have to stop here.{found}{heading}{latest}")
    }

    /// No one text takes more than `longest`. That never changes, so the messages' prefix is stable.
    pub fn messages(&self, longest: usize) -> Vec<Message> {
        let summary = self.entries.iter().rev().find_map(|entry| match &entry.event.body {
            // A copy of a session has no text in its summaries.
            Body::Compacted { summary, through_seq } if !summary.is_empty() => Some((*through_seq, summary.as_str())),
            _ => None,
        });
        let summary = self.draft.as_ref().map(|(seq, text)| (*seq, text.as_str())).or(summary);
        let mut builder = Builder { longest, summary, pictures: self.pictures.clone(), ..Builder::default() };
        builder.waiting.extend(self.task.iter().map(|task| Waiting {
            seq: 0,
            turn_id: None,
            text: shorten(task, longest),
        }));
        self.entries.iter().for_each(|entry| builder.add(entry));
        builder.begun.insert(&self.turn_id);
        builder.deliver_before_reply(i64::MAX, i64::MAX);
        builder.messages
    }
}

fn describe(tool: &str, input: &serde_json::Value) -> String {
    format!(
        "{tool} `{}`",
        ["command", "path", "pattern"].iter().find_map(|key| input[key].as_str()).unwrap_or_default()
    )
}

/// Text for the model that has not had its place yet.
struct Waiting<'a> {
    seq: i64,
    turn_id: Option<&'a str>,
    text: String,
}

#[derive(Default)]
struct Builder<'a> {
    longest: usize,
    /// The latest compaction, until it has been applied.
    summary: Option<(i64, &'a str)>,
    messages: Vec<Message>,
    pictures: BTreeMap<i64, Picture>,
    waiting: Vec<Waiting<'a>>,
    /// A queued turn's message is in the log long before its time.
    begun: HashSet<&'a str>,
    /// Those that had begun when the summary was made. It covers no other.
    summed_up: Option<HashSet<&'a str>>,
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
            self.deliver_before_reply(entry.seq(), memo.saw_seq);
            self.reply = self.messages.len();
            self.messages.push(Message::Assistant(Reply { thinking: memo.thinking.clone(), ..Reply::default() }));
        }
        let text = match &entry.event.body {
            Body::UserMessage { text } if direct_command(text).is_some() => return self.direct_turns.extend(turn_id),
            Body::UserMessage { text } => shorten(text, self.longest),
            Body::AssistantMessage { text, .. } => return self.edit_reply(|reply| reply.text.clone_from(text)),
            Body::ToolStarted { call_id, tool, input } => {
                self.descriptions.insert(call_id, shorten(&describe(tool, input), self.longest / 4));
                if !direct {
                    self.add_call(entry, call_id, Call { id: String::new(), tool: tool.clone(), input: input.clone() });
                }
                return;
            }
            Body::ToolFinished { call_id, outcome, .. } if direct => {
                format!(
                    "[The user ran {}{OUTPUT_BEGINS}{}{OUTPUT_ENDS}",
                    self.describe(call_id),
                    self.fitted(call_id, &outcome.output)
                )
            }
            Body::ToolFinished { call_id, outcome, .. } => {
                let fitted = self.fitted(call_id, &outcome.output);
                let slot = self.results.get(call_id.as_str()).and_then(|position| self.messages.get_mut(*position));
                if let Some(Message::ToolResult { output, .. }) = slot {
                    *output = fitted;
                }
                return;
            }
            Body::Compacted { through_seq, .. } if self.summary.is_some_and(|(latest, _)| latest == *through_seq) => {
                return self.summed_up = Some(self.begun.clone());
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

    fn fitted(&self, call_id: &str, output: &str) -> String {
        let hint = if output.len() > self.longest {
            format!("\n[`output` has the rest, under the id {call_id}.]")
        } else {
            String::new()
        };
        shorten(output, self.longest) + &hint
    }

    /// Past the point of a compaction, the summary takes the place of all before it.
    fn deliver_before_reply(&mut self, reply_seq: i64, saw_seq: i64) {
        let Some((through_seq, summary)) = self.summary.take_if(|(through_seq, _)| reply_seq > *through_seq) else {
            return self.deliver(saw_seq);
        };
        let summed_up = self.summed_up.take().unwrap_or_else(|| self.begun.clone());
        let begun = std::mem::replace(&mut self.begun, summed_up);
        self.deliver(saw_seq.min(through_seq));
        self.begun = begun;
        self.messages.clear();
        self.provider_ids.clear();
        self.waiting.insert(
            0,
            Waiting { seq: 0, turn_id: None, text: format!("[A summary of this session so far:]\n{summary}") },
        );
        self.deliver(saw_seq);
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
        self.messages.extend(due.iter().filter_map(|item| self.pictures.remove(&item.seq)).map(Message::Picture));
        if !due.is_empty() {
            self.messages.push(Message::User(due.into_iter().map(|item| item.text).collect::<Vec<_>>().join("\n\n")));
        }
    }
}

/// What the model is told of an event that is not part of the conversation.
fn note(body: &Body) -> Option<String> {
    let text = match body {
        Body::TurnFinished { reason: Reason::Stopped, .. } => "The user stopped that turn.",
        Body::TurnFinished { reason: Reason::Interrupted, detail: Some(detail), .. } => detail,
        Body::TurnFinished { reason: Reason::Interrupted, .. } => "That turn was cut short by a restart of the server.",
        Body::SandboxRemoved { cause } => {
            let cause = match cause {
                Removal::Archived => "when this session was archived",
                Removal::Reaped => "after lying idle",
                Removal::Lost => "unexpectedly",
            };
            &format!(
                "The sandbox was destroyed {cause}. What was written or installed in it is gone. \
                 The next command gets a new one, with the project's sources, the attachments and /workspace/out."
            )
        }
        Body::SandboxCreated { task: Some(task), .. } => {
            &format!("The task `{task}` has a new sandbox, with nothing from earlier work. It will persist.")
        }
        Body::SandboxResumed { task } => {
            &format!("This is the persistent sandbox of the task `{task}`. Other sessions may have changed its files.")
        }
        Body::AttachmentFailed { name, cause } => &format!("The attachment {name} is not in the sandbox: {cause}."),
        Body::JobFinished { job_id, .. } => &format!("The job {job_id} has ended."),
        Body::SandboxRolledBack => "The sandbox's machine crashed, and its most recent file changes may be gone.",
        Body::FileNotSaved { path, cause } => &format!("/workspace/out/{path} will not outlive the sandbox: {cause}."),
        Body::CopiedFrom { owner, .. } => &format!(
            "All above happened in a session of {owner}'s, and this is a copy. Commands now run as the present user, in a \
             new sandbox with the project's sources, the attachments and /workspace/out. Other files are not here."
        ),
        Body::AttachmentAdded { name, size, .. } => {
            &format!("The user attached /workspace/attachments/{name} ({size} bytes).")
        }
        _ => return None,
    };
    Some(format!("[{text}]"))
}
