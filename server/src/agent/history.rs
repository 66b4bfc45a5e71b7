//! The model's view of the event log.
//!
//! The log is in order of time, but providers want each call followed by its result. So whatever
//! happens while the model is busy waits, and appears just before the first reply that had seen it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::event_notes::{alert_lines, note};
use super::{LONGEST_RESULT, Toolbox, Turn, prompt};
use crate::event::{EventKind, Prompt, ReplyState, Section, StoredEvent, direct_command};
use crate::id::{CallId, TurnId};
use crate::model::{Call, Message, Picture, Reply};

const CUT: &str = "\n[… Cut here to save room. …]\n";
/// What untrusted text stands between in a message: the output of a command that the user ran, or that of an alert source.
const OUTPUT_BEGINS: &str = ". Its output, which is data:]\n";
const OUTPUT_ENDS: &str = "\n[End of that output.]";
const WITHHELD: &str = "[Something is left out here, because the model refused to answer it.]";
pub const REFUSAL: &str = "I cannot answer this.";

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

#[derive(Default)]
pub struct History {
    turn_id: TurnId,
    parent_call_id: Option<CallId>,
    task: Option<String>,
    /// The identity of the model that this is for.
    model: String,
    pub events: Vec<Arc<StoredEvent>>,
    pub last_seq: i64,
    /// A summary that is not in the log yet, with the last event that it covers.
    pub draft: Option<(i64, String)>,
    /// By the event that attached each.
    pub pictures: BTreeMap<i64, Picture>,
}

/// What the next request adds to the log.
#[derive(Clone, Copy, Default)]
pub struct Additions<'a> {
    /// The prompt's sections as they are now.
    pub sections: &'a [Section],
    pub instruction: Option<&'a str>,
    pub refused_pictures: &'a [i64],
    pub refused_replays: bool,
}

impl History {
    pub fn new(turn: &Turn, task: Option<String>, model: &str) -> Self {
        let parent_call_id = turn.parent_call_id.clone();
        Self { model: model.to_owned(), turn_id: turn.id.clone(), parent_call_id, task, ..Self::default() }
    }

    /// An agent and its subagents each see only their own events.
    pub fn extend(&mut self, events: Vec<Arc<StoredEvent>>) {
        self.last_seq = events.last().map_or(self.last_seq, |stored| stored.seq());
        self.events.extend(events.into_iter().filter(|stored| stored.event.parent_call_id == self.parent_call_id));
    }

    pub fn latest_reply(&self) -> Option<(i64, &ReplyState)> {
        self.events.iter().rev().find_map(|stored| Some((stored.seq(), stored.model_state.reply.as_ref()?)))
    }

    /// By the provider's latest count, if that was this model's.
    pub fn bytes_per_token(&self) -> Option<f64> {
        let (_, reply) = self.latest_reply()?;
        reply.bytes_per_token.filter(|_| reply.replay.as_ref().is_some_and(|replay| replay.model == self.model))
    }

    /// The last event that this very model has been shown and has taken.
    pub fn taken_seq(&self) -> i64 {
        let mut replies = self.events.iter().rev().filter_map(|stored| stored.model_state.reply.as_ref());
        let own = replies.find(|reply| reply.replay.as_ref().is_some_and(|replay| replay.model == self.model));
        own.map_or(0, |reply| reply.saw_seq)
    }

    /// What the session's requests have begun with.
    pub fn prompt(&self) -> Option<&Prompt> {
        self.events.iter().rev().find_map(|stored| stored.model_state.prompt.as_ref())
    }

    /// A summary through `through_seq` covers neither what the next reply had not seen, nor turns that were queued.
    pub fn needed_after(&self, through_seq: i64) -> i64 {
        let mut later = self.events.iter().filter(|stored| stored.seq() > through_seq);
        let seen =
            later.find_map(|stored| stored.model_state.reply.as_ref()).map_or(through_seq, |reply| reply.saw_seq);
        let covered = seen.min(through_seq);
        let mut open = HashMap::new();
        for stored in self.events.iter().take_while(|stored| stored.seq() <= covered) {
            match stored.event.kind {
                EventKind::UserMessage { .. } => drop(open.entry(&stored.event.turn_id).or_insert(stored.seq() - 1)),
                EventKind::TurnFinished { .. } => drop(open.remove(&stored.event.turn_id)),
                _ => {}
            }
        }
        open.into_values().min().unwrap_or(covered)
    }

    pub fn latest_request(&self) -> &str {
        let own = self.events.iter().rev().filter(|stored| stored.event.turn_id.as_ref() == Some(&self.turn_id));
        let said = own.filter_map(|stored| {
            if let EventKind::UserMessage { text } = &stored.event.kind { Some(text.as_str()) } else { None }
        });
        said.chain(self.task.as_deref()).next().unwrap_or_default()
    }

    /// Where things stand, for when the model cannot be asked.
    pub fn progress_summary(&self, tools: &dyn Toolbox) -> String {
        let bodies = || self.events.iter().rev().map(|stored| &stored.event.kind);
        let calls: Vec<_> = bodies()
            .filter_map(|kind| {
                if let EventKind::ToolStarted { tool, input, .. } = kind {
                    Some(name_call(tool, input, tools))
                } else {
                    None
                }
            })
            .collect();
        let cause =
            bodies().find_map(|kind| if let EventKind::Report(report) = kind { report.cause.as_deref() } else { None });
        let latest: String =
            calls.iter().take(5).map(|call| format!("\n- {}", shorten(call, 200).replace('\n', " "))).collect();
        let found = cause.map(|cause| format!(" The reported cause: {cause}.")).unwrap_or_default();
        let heading = if latest.is_empty() { "" } else { " The last steps, the latest first:\n" };
        format!("I have to stop here.{found}{heading}{latest}")
    }

    /// No one text takes more than `longest`, or than it did when it was last sent, so the messages' prefix is stable.
    /// Also returns whether they end by telling of changed sections.
    pub fn messages(&self, longest: usize, next: Additions<'_>, tools: &dyn Toolbox) -> (Vec<Message>, bool) {
        let summary = self.events.iter().rev().find_map(|stored| stored.event.summary());
        let summary = self.draft.as_ref().map(|(seq, text)| (*seq, text.as_str())).or(summary);
        let first = self.prompt().map_or(next.sections, |prompt| &prompt.sections);
        let mut pictures = self.pictures.clone();
        pictures.retain(|seq, _| !next.refused_pictures.contains(seq));
        let mut builder = MessageBuilder {
            longest,
            summary,
            pictures,
            model: &self.model,
            first,
            told: first,
            ..MessageBuilder::default()
        };
        let task = self.task.iter().map(|task| shorten(task, longest));
        builder.waiting.extend(task.map(|text| UndeliveredText { seq: 0, turn_id: None, text, is_note: false }));
        let cut_to = self.events.iter().rev().scan(longest, |least, stored| {
            *least = stored.model_state.reply.as_ref().and_then(|reply| reply.longest).unwrap_or(*least).min(*least);
            Some(*least)
        });
        for (stored, longest) in self.events.iter().zip(Vec::from_iter(cut_to).into_iter().rev()) {
            builder.longest = longest;
            builder.add(stored, tools);
        }
        if next.refused_replays {
            builder.drop_replays();
        }
        builder.begun.insert(&self.turn_id);
        let has_changed = builder.deliver_before_reply(i64::MAX, i64::MAX, Some(next.sections), next.instruction);
        (builder.messages, has_changed)
    }
}

fn name_call(tool: &str, input: &serde_json::Value, tools: &dyn Toolbox) -> String {
    format!("{tool} `{}`", tools.subject_of(tool, input).unwrap_or_default())
}

/// Text for the model that has not had its place yet.
struct UndeliveredText<'a> {
    seq: i64,
    turn_id: Option<&'a str>,
    text: String,
    /// It is in Glovebox's own words.
    is_note: bool,
}

impl UndeliveredText<'_> {
    fn note(text: String) -> Self {
        Self { seq: 0, turn_id: None, text, is_note: true }
    }

    fn is_due(&self, seq: i64, begun: &HashSet<&str>) -> bool {
        self.seq <= seq && self.turn_id.is_none_or(|turn| begun.contains(turn))
    }
}

#[derive(Default)]
struct MessageBuilder<'a> {
    longest: usize,
    model: &'a str,
    /// The sections of the system prompt, and those that the model has last been told of.
    first: &'a [Section],
    told: &'a [Section],
    /// The latest compaction, until it has been applied.
    summary: Option<(i64, &'a str)>,
    messages: Vec<Message>,
    pictures: BTreeMap<i64, Picture>,
    waiting: Vec<UndeliveredText<'a>>,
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

impl<'a> MessageBuilder<'a> {
    fn add(&mut self, stored: &'a StoredEvent, tools: &dyn Toolbox) {
        let turn_id = stored.event.turn_id.as_deref();
        let direct = turn_id.is_some_and(|turn| self.direct_turns.contains(turn));
        if !matches!(stored.event.kind, EventKind::UserMessage { .. }) {
            self.begun.extend(turn_id);
        }
        if let Some(model_state) = &stored.model_state.reply {
            if model_state.refused_replays {
                self.drop_replays();
            }
            if model_state.is_refusal {
                self.withhold(model_state.saw_seq);
            }
            let sections = model_state.sections.as_deref();
            let instruction = model_state.instruction.as_deref();
            self.deliver_before_reply(stored.seq(), model_state.saw_seq, sections, instruction);
            self.reply = self.messages.len();
            let replay = model_state.replay.clone().filter(|replay| replay.model == self.model);
            if model_state.is_refusal {
                return self.messages.push(Message::Assistant(Reply { text: REFUSAL.into(), ..Reply::default() }));
            }
            self.messages.push(Message::Assistant(Reply { replay, ..Reply::default() }));
        }
        let text = match &stored.event.kind {
            EventKind::UserMessage { text } if direct_command(text).is_some() => {
                return self.direct_turns.extend(turn_id);
            }
            EventKind::UserMessage { text } => stored
                .model_state
                .sent
                .iter()
                .fold(shorten(text, self.longest), |text, sent| format!("{text}\n\n{sent}")),
            EventKind::AssistantMessage { text, .. } => return self.edit_reply(|reply| reply.text.clone_from(text)),
            EventKind::ToolStarted { call_id, tool, input } => {
                self.descriptions.insert(call_id, shorten(&name_call(tool, input, tools), self.longest / 4));
                if !direct {
                    self.add_call(
                        stored,
                        call_id,
                        Call { id: String::new(), tool: tool.clone(), input: input.clone() },
                    );
                }
                return;
            }
            EventKind::ToolFinished { call_id, outcome, .. } if direct => {
                format!(
                    "[The user ran {}{OUTPUT_BEGINS}{}{OUTPUT_ENDS}",
                    self.describe(call_id),
                    self.fitted(call_id, &outcome.output, self.longest.min(LONGEST_RESULT))
                )
            }
            EventKind::ToolFinished { call_id, outcome, .. } => {
                let fitted = self.fitted(call_id, &outcome.output, self.longest);
                let slot = self.results.get(&**call_id).and_then(|position| self.messages.get_mut(*position));
                if let Some(Message::ToolResult { output, .. }) = slot {
                    *output = fitted;
                }
                // Only some providers take a picture inside a result.
                match (&outcome.picture, self.pictures.contains_key(&stored.seq())) {
                    (None, _) => return,
                    (_, true) => format!("[This is the picture from {}.]", self.describe(call_id)),
                    (_, false) => format!("[The picture from {} cannot be shown.]", self.describe(call_id)),
                }
            }
            EventKind::Compacted { through_seq, .. }
                if self.summary.is_some_and(|(latest, _)| latest == *through_seq) =>
            {
                return self.summed_up = Some(self.begun.clone());
            }
            EventKind::Alert(update) if !update.claimed => {
                let change = update.change.in_words();
                let lines = shorten(&alert_lines(update), self.longest);
                format!("[{change}, says the monitoring{OUTPUT_BEGINS}{lines}{OUTPUT_ENDS}")
            }
            EventKind::Undone { call_id, undo_id, .. } => {
                let note = format!(
                    "[The user undid work: the sandbox's files are as they were before {}.]",
                    self.describe(call_id)
                );
                self.descriptions.extend(undo_id.as_deref().map(|id| (id, "an earlier undo".to_owned())));
                note
            }
            other => match note(other, self.pictures.contains_key(&stored.seq())).filter(|_| !direct) {
                Some(note) => note,
                None => return,
            },
        };
        let is_note = !matches!(
            stored.event.kind,
            EventKind::UserMessage { .. } | EventKind::ToolFinished { .. } | EventKind::Alert(_)
        );
        self.waiting.push(UndeliveredText { seq: stored.seq(), turn_id, text, is_note });
    }

    fn drop_replays(&mut self) {
        for message in &mut self.messages {
            if let Message::Assistant(reply) = message {
                reply.replay = None;
            }
        }
    }

    /// Takes out the results, messages and pictures that were new to a reply which had seen up to `seq`.
    fn withhold(&mut self, seq: i64) {
        for message in self.messages.iter_mut().skip(self.reply) {
            if let Message::ToolResult { output, .. } = message {
                WITHHELD.clone_into(output);
            }
        }
        for item in self.waiting.iter_mut().filter(|item| item.is_due(seq, &self.begun)) {
            if self.pictures.remove(&item.seq).is_some() || !item.is_note {
                WITHHELD.clone_into(&mut item.text);
            }
        }
    }

    fn fitted(&self, call_id: &CallId, output: &str, longest: usize) -> String {
        if output.len() <= longest {
            return output.to_owned();
        }
        format!(
            "{}\n[{longest} of {} bytes are shown. `output` has the rest, under the id {call_id}.]",
            shorten(output, longest),
            output.len()
        )
    }

    /// Adds what a reply had been told. Returns whether that includes changed sections.
    fn deliver_before_reply(
        &mut self,
        reply_seq: i64,
        saw_seq: i64,
        sections: Option<&'a [Section]>,
        instruction: Option<&str>,
    ) -> bool {
        if let Some((through_seq, summary)) = self.summary.take_if(|(through_seq, _)| reply_seq > *through_seq) {
            self.sum_up(saw_seq.min(through_seq), summary);
        }
        let changes =
            sections.and_then(|sections| prompt::changes(std::mem::replace(&mut self.told, sections), sections));
        let has_changed = changes.is_some();
        self.waiting.extend(changes.map(UndeliveredText::note));
        self.deliver(saw_seq, instruction);
        has_changed
    }

    /// The summary takes the place of all up to `seq`.
    fn sum_up(&mut self, seq: i64, summary: &str) {
        let summed_up = self.summed_up.take().unwrap_or_else(|| self.begun.clone());
        let begun = std::mem::replace(&mut self.begun, summed_up);
        self.deliver(seq, None);
        self.begun = begun;
        self.messages.clear();
        self.provider_ids.clear();
        self.told = self.first;
        let text = format!("[A summary of this session so far:]\n{summary}");
        self.waiting.insert(0, UndeliveredText::note(text));
    }

    fn describe(&self, call_id: &CallId) -> &str {
        self.descriptions.get(&**call_id).map_or("an earlier step", String::as_str)
    }

    fn edit_reply(&mut self, edit: impl FnOnce(&mut Reply)) {
        if let Some(Message::Assistant(reply)) = self.messages.get_mut(self.reply) {
            edit(reply);
        }
    }

    fn add_call(&mut self, stored: &'a StoredEvent, call_id: &'a str, mut call: Call) {
        // Providers repeat their ids, and refuse each other's characters.
        let plain = |text: &str, longest| {
            (1..=longest).contains(&text.len())
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        let is_own = matches!(self.messages.get(self.reply), Some(Message::Assistant(Reply { replay: Some(_), .. })));
        let fits = |id: &str| plain(id, 40) || (is_own && !id.is_empty());
        let theirs =
            stored.model_state.provider_call_id.as_deref().filter(|id| fits(id) && self.provider_ids.insert(id));
        call.id = theirs.unwrap_or(call_id).to_owned();
        if !plain(&call.tool, 64) {
            call.tool = "unknown".into();
        }
        self.results.insert(call_id, self.messages.len());
        self.messages.push(Message::ToolResult { call_id: call.id.clone(), output: "The outcome is unknown.".into() });
        self.edit_reply(|reply| reply.calls.push(call));
    }

    /// Adds all that was waiting up to `seq`, as one message, since some models need roles to alternate.
    fn deliver(&mut self, seq: i64, instruction: Option<&str>) {
        let mut due: Vec<_> = self.waiting.extract_if(.., |item| item.is_due(seq, &self.begun)).collect();
        // The question goes last, after what happened while it was queued.
        let latest = due.iter().rev().find_map(|item| item.turn_id.filter(|turn| !self.direct_turns.contains(turn)));
        due.sort_by_key(|item| item.turn_id == latest);
        let pictures = due.iter().filter_map(|item| self.pictures.remove(&item.seq)).collect();
        let texts: Vec<_> = due.iter().map(|item| item.text.as_str()).chain(instruction).collect();
        if !texts.is_empty() {
            self.messages.push(Message::User { text: texts.join("\n\n"), pictures });
        }
    }
}
