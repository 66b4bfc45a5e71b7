//! A session as Markdown: what was found, what changed outside, and then each step.

use std::collections::HashMap;

use crate::event::{ApprovalSubject, Event, EventKind, Evidence, Mark, Outcome, Reason, Report, direct_command};
use crate::tools::{Catalog, Display};

/// Of each end of an output.
const LINES_SHOWN: usize = 20;

pub struct Heading<'a> {
    pub title: &'a str,
    pub project: &'a str,
    pub owner: &'a str,
    pub began_at: &'a str,
    pub url: &'a str,
}

/// One line that stays text.
fn plain(text: &str) -> String {
    let escape = |c: char| if "\\`*_[]<>|#&~".contains(c) { format!("\\{c}") } else { c.to_string() };
    let mut line: String = text.split_whitespace().collect::<Vec<_>>().join(" ").chars().map(escape).collect();
    // At a line's start, these make a list, a rule or a heading.
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_numbered = [".", ")"].contains(&rest.split(' ').next().unwrap_or_default());
    if is_numbered || line.starts_with(['-', '+', '=', ':']) {
        line.insert(line.len() - rest.len(), '\\');
    }
    line
}

/// Its fence is longer than any inside it.
fn block(language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n\n", text.trim_end())
}

fn section(heading: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: String = items.into_iter().map(|item| format!("- {item}\n")).collect();
    if items.is_empty() { items } else { format!("## {heading}\n\n{items}\n") }
}

fn time(at: &str) -> String {
    at.get(..19).unwrap_or(at).replace('T', " ")
}

pub fn summary(heading: &Heading<'_>, open_events: &[Event]) -> String {
    let title = if heading.title.is_empty() { "Untitled session".to_owned() } else { plain(heading.title) };
    let project = plain(heading.project);
    let owner = plain(heading.owner);
    let began = time(heading.began_at);
    let url = heading.url;
    let report = open_events
        .iter()
        .rev()
        .find_map(|event| if let EventKind::Report(report) = &event.kind { Some(&**report) } else { None });
    format!(
        "# {title}\n\n- Project: {project}\n- Investigated by: {owner}\n- Began: {began} UTC\n- Session: <{url}>\n\n{}{}## Timeline\n\nTimes are in UTC.\n\n",
        report.map_or("## Cause\n\nNo findings were reported.\n\n".to_owned(), findings),
        outside_changes(open_events)
    )
}

fn quoted(evidence: &Evidence) -> String {
    // An older report does not say what printed its quotes.
    let source = Some(&evidence.command).filter(|command| !command.is_empty());
    let source = source.map(|command| format!("It was printed by:\n\n{}", block("sh", command)));
    format!("{}\n\n{}{}", plain(&evidence.claim), block("text", &evidence.quote), source.unwrap_or_default())
}

fn findings(report: &Report) -> String {
    let Report { evidence, ruled_out, not_checked, fix, .. } = report;
    let quotes: String = evidence.iter().map(quoted).collect();
    [
        format!("## Cause\n\n{}\n\n", plain(report.cause_in_words())),
        section(
            "How it went",
            report.labelled_answers().into_iter().map(|(label, text)| format!("{label}: {}", plain(text))),
        ),
        if quotes.is_empty() { quotes } else { format!("## Evidence\n\n{quotes}") },
        section("Ruled out", ruled_out.iter().map(|item| plain(item))),
        report.ruled_out_evidence.iter().map(quoted).collect(),
        section("Not checked", not_checked.iter().map(|item| plain(item))),
        section("Proposed fix", fix.as_deref().map(plain)),
    ]
    .concat()
}

fn outside_changes(open_events: &[Event]) -> String {
    let statuses: HashMap<_, _> = (open_events.iter())
        .filter_map(|event| match &event.kind {
            EventKind::RequestAnswered { request_id, status, outcome } => {
                Some((request_id, outcome.clone().or(status.map(|status| status.to_string()))?))
            }
            _ => None,
        })
        .collect();
    let writes = open_events.iter().filter_map(|event| {
        let EventKind::Request { request_id, method, url, identity, opaque, service, summary, sent: true, .. } =
            &event.kind
        else {
            return None;
        };
        if *opaque {
            return Some(format!(
                "{}: {}",
                time(&event.at),
                plain(&format!("A connection to {url}, whose content is not known"))
            ));
        }
        let answer =
            statuses.get(request_id).map_or("outcome unknown".to_owned(), |status| format!("answered {status}"));
        let what =
            summary.clone().filter(|_| service.is_some()).unwrap_or_else(|| format!("{method} {url} as {identity}"));
        Some(format!("{}: {}", time(&event.at), plain(&format!("{what}, {answer}"))))
    });
    section("Changes made outside the sandbox", writes)
}

fn result(Outcome { output, exit_code, .. }: &Outcome) -> String {
    let mut lines: Vec<_> = output.lines().map(str::to_owned).collect();
    if lines.len() > 2 * LINES_SHOWN + 1 {
        let cut = LINES_SHOWN..lines.len() - LINES_SHOWN;
        lines.splice(cut.clone(), [format!("[… {} lines …]", cut.len())]);
    }
    exit_code.map_or(String::new(), |code| format!("Exit code {code}:\n\n")) + &block("text", &lines.join("\n"))
}

/// Empty for an event that a reader has no use for.
pub fn step(event: &Event, catalog: &Catalog) -> String {
    let at = time(&event.at);
    let actor = plain(event.actor.as_deref().unwrap_or_default());
    let note = |text: &str| format!("*{at}: {}*\n\n", plain(text));
    let who = event.actor.as_deref().unwrap_or_default();
    match &event.kind {
        EventKind::UserMessage { text } if direct_command(text).is_none() => {
            let quoted: String = text.lines().map(|line| format!("> {}\\\n", plain(line))).collect();
            format!("### {at}, {actor}\n\n{}\n\n", quoted.trim_end().trim_end_matches('\\'))
        }
        EventKind::AssistantMessage { text, .. } => {
            glovebox_web::inert_markdown(text).map_or_else(|| block("text", text), |inert| inert + "\n\n")
        }
        EventKind::ToolStarted { tool, input, .. } => match (catalog.display_of(tool), catalog.subject_of(tool, input))
        {
            (Display::Shell, Some(command)) => format!("**{at}**, as {actor}:\n\n{}", block("sh", command)),
            (Display::Python, Some(code)) => format!("**{at}**, as {actor}:\n\n{}", block("python", code)),
            _ => format!("**{at}**, {}:\n\n{}", plain(tool), block("json", &input.to_string())),
        },
        EventKind::ToolFinished { outcome, .. } => result(outcome),
        EventKind::JobFinished { outcome, .. } => note("A job ended.") + &result(outcome),
        EventKind::ApprovalRequested { explanation, .. } if explanation.service.is_some() => note(&format!(
            "{} was asked for: {}",
            if explanation.second { "A second approval" } else { "Approval" },
            explanation.summary
        )),
        EventKind::ApprovalRequested { subject: ApprovalSubject::Request { method, url, .. }, .. } => {
            note(&format!("Approval was asked for {method} {url}"))
        }
        EventKind::ApprovalRequested { subject: ApprovalSubject::Connection { destination, .. }, .. } => {
            note(&format!("Approval was asked for connections to {destination}"))
        }
        EventKind::ApprovalRequested { subject: ApprovalSubject::Command { reason, .. }, .. } => {
            note(&format!("Approval was asked, because {reason}."))
        }
        EventKind::ApprovalResolved { allow: true, cause: Some(cause), .. } => {
            note(&format!("It was allowed: {cause}."))
        }
        EventKind::ApprovalResolved { for_turn: true, .. } => {
            note(&format!("{who} allowed it, and the like for the rest of the turn."))
        }
        EventKind::ApprovalResolved { reason: Some(reason), .. } => note(&format!("{who} denied it: {reason}")),
        EventKind::ApprovalResolved { allow: true, .. } => note(&format!("{who} allowed it.")),
        EventKind::ApprovalResolved { cause: Some(cause), .. } => note(&format!("It was denied: {cause}.")),
        EventKind::ApprovalResolved { .. } => note(&format!("{who} denied it.")),
        EventKind::TurnFinished { reason, detail, .. } if *reason != Reason::Done => {
            note(detail.as_deref().unwrap_or("The turn was cut short."))
        }
        EventKind::ReportMarked(Mark { right, cause, .. }) => {
            let cause = cause.as_ref().map(|cause| format!(" The true cause: {cause}")).unwrap_or_default();
            note(&format!("{who} marked the report as {}.{cause}", if *right { "right" } else { "wrong" }))
        }
        EventKind::Alert(update) => {
            let alerts = Vec::from_iter(update.alerts.iter().map(|alert| serde_json::json!(alert.fields).to_string()));
            note(&format!("{}: {}", update.change.in_words(), update.title)) + &block("json", &alerts.join("\n"))
        }
        EventKind::Request { proposed: true, summary: Some(summary), .. } => {
            note(&format!("Proposed, and not sent: {summary}"))
        }
        EventKind::Claimed => note(&format!("{who} claimed the session.")),
        EventKind::Undone { .. } => note(&format!("{who} undid work in the sandbox.")),
        EventKind::AttachmentAdded { name, .. } => note(&format!("{who} attached {name}")),
        EventKind::FileSaved { path, .. } => note(&format!("Saved /workspace/out/{path}")),
        EventKind::CopiedFrom { owner, .. } => note(&format!("{who} took over from {owner}, in a copy.")),
        EventKind::CopiedTo { .. } => note(&format!("{who} continued in a copy.")),
        _ => String::new(),
    }
}
