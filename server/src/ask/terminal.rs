//! What the command line shows and asks. Answers go to standard output, and the work to standard error.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::event::{ApprovalSubject, Delta, Event, EventKind, Evidence, Explanation, Outcome, Reason, Report};
use crate::id::{CallId, ItemId};
use crate::tools::{Catalog, Display};

/// Without the characters by which a command's output could drive the terminal, or pose as a question.
fn without_controls(text: &str) -> String {
    anstream::adapter::strip_str(&text.replace("\r\n", "\n").replace('\r', "\n"))
        .to_string()
        .replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

pub fn print_to_stderr(text: &str) {
    write!(io::stderr(), "{}", without_controls(text)).ok();
}

fn print_to_stdout(text: &str) -> io::Result<()> {
    write!(io::stdout(), "{}", without_controls(text)).and_then(|()| io::stdout().flush())
}

pub struct Printer {
    catalog: Catalog,
    /// How many bytes of each item have been shown.
    shown: HashMap<ItemId, usize>,
    /// The turn is a `!` command, whose output is the answer and is printed elsewhere.
    is_direct: bool,
    mid_line: bool,
}

impl Printer {
    pub fn new(is_direct: bool) -> Self {
        Self { catalog: Catalog::built_in(), shown: HashMap::new(), is_direct, mid_line: false }
    }

    /// After a reconnect, a delta overlaps what has been shown.
    fn unshown_part(&mut self, Delta { item_id, offset, text }: &Delta) -> String {
        let shown = self.shown.entry(item_id.clone()).or_default();
        let gap = if *offset > *shown { "\n[…]\n" } else { "" };
        let unshown_part = format!("{gap}{}", text.get(shown.saturating_sub(*offset)..).unwrap_or_default());
        *shown = (*shown).max(offset + text.len());
        unshown_part
    }

    fn print_progress(&mut self, text: &str) {
        if !text.is_empty() {
            self.mid_line = !text.ends_with('\n');
            print_to_stderr(text);
        }
    }

    fn line(&mut self, text: &str) {
        self.print_progress(&format!("{}{}\n", if self.mid_line { "\n" } else { "" }, text.trim_end()));
    }

    pub fn print(&mut self, event: &Event) -> io::Result<()> {
        match &event.kind {
            EventKind::TextDelta(delta) => print_to_stdout(&self.unshown_part(delta))?,
            EventKind::AssistantMessage { text, item_id } if event.parent_call_id.is_none() => {
                let rest = text.get(self.shown.remove(item_id).unwrap_or(0)..).unwrap_or_default();
                print_to_stdout(&format!("{rest}{}", if text.ends_with('\n') { "" } else { "\n" }))?;
            }
            EventKind::Report(report) => print_to_stdout(&findings(report))?,
            EventKind::ToolStarted { tool, input, .. } if !self.is_direct => {
                let name = if self.catalog.display_of(tool) == Display::Shell { "$" } else { tool };
                self.line(&format!("{name} {}", self.catalog.subject_of(tool, input).unwrap_or_default()));
            }
            EventKind::OutputDelta(delta) if event.turn_id.is_some() && !self.is_direct => {
                let text = self.unshown_part(delta);
                self.print_progress(&text)
            }
            EventKind::ToolFinished { outcome, .. } if self.is_direct => {
                self.print_with_notes("", notes_of_direct(outcome))
            }
            EventKind::ToolFinished { call_id, outcome, .. } => self.finish(call_id, outcome),
            EventKind::ModelRetry { cause, .. } => self.line(&format!("\n[Trying again: {cause}]")),
            EventKind::FileSaved { path, .. } => self.line(&format!("[Saved /workspace/out/{path}]")),
            EventKind::ApprovalResolved { allow, cause, .. } => {
                let cause = cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
                self.line(&format!("[{}{cause}]", if *allow { "Allowed" } else { "Denied" }));
            }
            EventKind::TurnFinished { reason, detail, .. } if *reason != Reason::Done => {
                let plain =
                    if *reason == Reason::Stopped { "Stopped." } else { "The server restarted during the turn." };
                self.line(&format!("[{}]", detail.as_deref().unwrap_or(plain)));
            }
            _ => {}
        }
        Ok(())
    }

    /// A quick command has ended before the socket is open, so some of its output may never have streamed.
    fn finish(&mut self, call_id: &CallId, outcome: &Outcome) {
        let text = match self.shown.remove(&call_id.into()) {
            Some(shown) if !outcome.has_full_output => {
                outcome.display.as_ref().unwrap_or(&outcome.output).get(shown..).unwrap_or_default()
            }
            None if outcome.exit_code.is_some() || outcome.is_error => &outcome.output,
            _ => "",
        };
        let (output, notes) = split_notes(text);
        self.print_with_notes(output, notes);
    }

    fn print_with_notes(&mut self, output: &str, notes: &str) {
        self.print_progress(output);
        if !notes.is_empty() {
            self.line(notes);
        }
    }
}

fn split_notes(text: &str) -> (&str, &str) {
    let is_note = |line: &&str| line.starts_with('[') && line.trim_end().ends_with(".]");
    text.split_at(text.len() - text.split_inclusive('\n').rev().take_while(is_note).map(str::len).sum::<usize>())
}

/// All in the result that the command did not print itself.
fn notes_of_direct(outcome: &Outcome) -> &str {
    match (outcome.printed_bytes, outcome.stored_bytes) {
        (None, _) => &outcome.output,
        (_, Some(end)) if !outcome.has_full_output => outcome.output.get(end..).unwrap_or_default().trim_start(),
        _ => split_notes(&outcome.output).1,
    }
}

fn findings(report: &Report) -> String {
    let Report { cause, evidence, ruled_out, not_checked, fix, .. } = report;
    let list =
        |label: &str, items: &[String]| items.iter().map(|item| format!("{label}: {item}\n")).collect::<String>();
    let quoted = |piece: &Evidence| {
        format!("{} ({})\n  from: {}", piece.claim, piece.quote.trim(), piece.command.replace('\n', "\n        "))
    };
    let evidence: Vec<_> = evidence.iter().map(quoted).collect();
    let ruled_out = Vec::from_iter(ruled_out.iter().map(|entry| report.quote_for(entry).map_or(entry.clone(), quoted)));
    let cause = format!("Cause: {}\n", cause.as_deref().unwrap_or("nothing was established."));
    [
        cause,
        report.labelled_answers().iter().map(|(label, text)| format!("{label}: {text}\n")).collect(),
        list("Evidence", &evidence),
        list("Ruled out", &ruled_out),
        list("Not checked", not_checked),
        list("Fix", fix.as_slice()),
    ]
    .concat()
}

pub fn approval(
    subject: &ApprovalSubject,
    Explanation { summary, detail, approvers, scope, .. }: &Explanation,
) -> String {
    let indent = |text: &str| text.lines().map(|line| format!("  | {line}\n")).collect::<String>();
    let facts = match subject {
        ApprovalSubject::Request {
            method, url, headers, body, body_size, body_is_cut, identity, sensitive, ..
        } => {
            let cut = if *body_is_cut { format!("  | [… {body_size} bytes in all]\n") } else { String::new() };
            let why = if *sensitive { ", which reads secrets" } else { "" };
            format!("{}{}{cut}  {method} {url}\n  as {identity}{why}", indent(&headers.join("\n")), indent(body))
        }
        ApprovalSubject::Connection { destination, reason, command, .. } => format!(
            "{}  connects to {destination}. Glovebox cannot see what is sent there: {reason}.\n  \
             A yes holds for the rest of this session, also for what changes things.",
            indent(command)
        ),
        ApprovalSubject::Command { command, reason, .. } => {
            format!("{}  on the server's machine; {reason}", indent(command))
        }
    };
    let second = approvers.as_ref().map(|group| format!("\nA second person from {group} must approve it after you."));
    let for_turn = scope.as_ref().map(|scope| format!("\nAnswer t to allow, for this turn, {scope}."));
    // The summary comes last, so that a long body cannot scroll it away.
    format!(
        "Approval needed, and undo cannot reverse it:\n{facts}\n{}{summary}{}",
        indent(detail.as_deref().unwrap_or_default()),
        second.or(for_turn).unwrap_or_default()
    )
}

/// The terminal itself, since standard input may be a pipe.
pub struct Keyboard {
    terminal: File,
    lines: mpsc::Receiver<String>,
}

impl Keyboard {
    /// `None` without a terminal. What was typed before now answers nothing.
    pub fn open() -> Option<Self> {
        let terminal = File::options().read(true).write(true).open("/dev/tty").ok()?;
        // In the background, as under `timeout`, using the terminal would suspend this process.
        rustix::termios::tcgetpgrp(&terminal).ok().filter(|group| *group == rustix::process::getpgrp())?;
        rustix::termios::tcflush(&terminal, rustix::termios::QueueSelector::IFlush).ok();
        let reader = BufReader::new(terminal.try_clone().ok()?);
        let (typed, lines) = mpsc::channel(16);
        std::thread::spawn(move || reader.lines().map_while(Result::ok).try_for_each(|line| typed.blocking_send(line)));
        Some(Self { terminal, lines })
    }

    pub fn ask(&mut self, question: &str) {
        while self.lines.try_recv().is_ok() {}
        write!(self.terminal, "{}", without_controls(question)).ok();
    }

    /// The body of the decision. Whatever is not a yes is a no.
    pub async fn decision(&mut self) -> Value {
        let line = self.lines.recv().await.unwrap_or_default();
        let (word, reason) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        match (word.trim_end_matches([',', ':', '.']).to_lowercase().as_str(), reason) {
            ("y" | "yes", "") => json!({ "allow": true }),
            ("t", "") => json!({ "allow": true, "for_turn": true }),
            ("n" | "no", _) => json!({ "allow": false, "reason": reason }),
            _ => json!({ "allow": false }),
        }
    }
}
