//! A person's mark on a report, and the confirmed cases that a later session is offered.

use std::collections::{HashMap, HashSet};

use super::active::ActiveSession;
use super::log::unavailable;
use super::{Reader, Result, SessionError};
use crate::agent::Turn;
use crate::auth::{Requester, User};
use crate::event::{Event, EventKind, LogUnavailable, Mark, Via};
use crate::id::SessionId;
use crate::principal::Actor;
use crate::store::{ConfirmedCase, SessionRow};

const LONGEST_CAUSE: usize = 2000;
const MOST_OFFERED: usize = 3;
const MOST_FOUND: usize = 10;
const LONGEST_PART: usize = 400;
/// Of each of the user's latest messages, the start is compared.
const MOST_QUESTIONS: usize = 20;
const LONGEST_QUESTION: usize = 4000;
/// They say nothing about what a case is like.
const COMMON_WORDS: &str = "the and are was were has have had for from with why what when where which who how that this \
    these those not but can could did does our you your its their there since after before into out about again now \
    please look find help see check any all some been being get gets got going today morning";

impl ActiveSession {
    pub(super) async fn mark(&self, session: &SessionRow, actor: &Actor, mark: Mark) -> Result<Event> {
        let cause = mark.cause.as_deref().map(str::trim).filter(|cause| !cause.is_empty());
        if cause.is_some_and(|cause| cause.chars().count() > LONGEST_CAUSE || cause.contains('\0')) {
            return Err(SessionError::Invalid(format!("`cause` must be text of at most {LONGEST_CAUSE} characters")));
        }
        let Some(EventKind::Report(report)) =
            self.deps.store.event(&self.id, mark.report_seq).await?.map(|event| event.kind)
        else {
            return Err(SessionError::NoSuch("report"));
        };
        let redactor = self.deps.redactor(&session.owner, &session.project).await?;
        let mark = Mark { cause: cause.map(|cause| redactor.text(cause)), model: report.model, ..mark };
        self.record(actor, EventKind::ReportMarked(mark)).await
    }

    /// A line for each case that is like what the user has asked, of those that they may read.
    pub(super) async fn similar_cases(
        &self,
        turn: &Turn,
        user: &Requester,
        project: &str,
    ) -> std::result::Result<String, LogUnavailable> {
        let cases = self.deps.store.confirmed_cases(project, &self.sandbox.owner, &user.audiences, &self.id).await;
        let cases = one_for_each_session(cases.map_err(unavailable)?);
        if cases.is_empty() {
            return Ok(String::new());
        }
        let events = turn.log.events_after(0).await?;
        let questions = events.iter().rev().filter_map(|stored| match &stored.event.kind {
            EventKind::UserMessage { text } if stored.event.via != Some(Via::Alert) => Some(terms_of_question(text)),
            EventKind::Alert(update) if !update.claimed => Some(terms_of_question(&update.title)),
            _ => None,
        });
        let like = most_similar(&cases, &Vec::from_iter(questions.take(MOST_QUESTIONS)));
        Ok(like.into_iter().take(MOST_OFFERED).map(describe).collect())
    }
}

impl Reader {
    /// The confirmed cases that the user may read and that are like `question`, each as its session and a line.
    pub async fn similar_cases(&self, user: &User, question: &str) -> Result<Vec<(SessionId, String)>> {
        let mut all = Vec::new();
        let owner = user.principal();
        let audiences = user.audiences();
        for project in user.projects() {
            all.extend(self.deps.store.confirmed_cases(project, &owner, &audiences, &SessionId::default()).await?);
        }
        let cases = one_for_each_session(all);
        let like = most_similar(&cases, &[terms_of_question(question)]).into_iter().take(MOST_FOUND);
        Ok(like.map(|case| (case.session_id.clone(), describe(case))).collect())
    }
}

fn one_for_each_session(mut cases: Vec<ConfirmedCase>) -> Vec<ConfirmedCase> {
    let mut sessions = HashSet::new();
    cases.retain(|case| {
        (case.report.cause.is_some() || !case.true_cause.is_empty()) && sessions.insert(case.session_id.clone())
    });
    cases
}

fn terms_of_question(text: &str) -> HashSet<String> {
    terms(&text[..text.floor_char_boundary(LONGEST_QUESTION)])
}

fn terms(text: &str) -> HashSet<String> {
    let text = text.to_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric());
    let telling = words.filter(|word| word.len() > 2 && COMMON_WORDS.split(' ').all(|common| common != *word));
    let stem = |word: &str| {
        let stem = ["ures", "ure", "ing", "ed", "es", "s", "e"].iter().find_map(|ending| word.strip_suffix(ending));
        stem.filter(|stem| stem.len() > 2).unwrap_or(word).to_owned()
    };
    telling.map(stem).collect()
}

/// Each shared term counts for more, the fewer cases have it. One alone is enough only for a very short question.
fn most_similar<'a>(cases: &'a [ConfirmedCase], questions: &[HashSet<String>]) -> Vec<&'a ConfirmedCase> {
    let terms_of = |ConfirmedCase { title, true_cause, report, is_right, .. }: &ConfirmedCase| {
        let found = [&report.cause, &report.first_failing, &report.mechanism].into_iter().flatten();
        let quotes = report.evidence.iter().map(|evidence| &evidence.quote);
        terms(
            &Vec::from_iter(
                [title, true_cause].into_iter().chain(found.filter(|_| *is_right)).chain(quotes).map(String::as_str),
            )
            .join(" "),
        )
    };
    let all = Vec::from_iter(cases.iter().map(terms_of));
    let mut uses = HashMap::new();
    all.iter().flatten().for_each(|term| *uses.entry(term).or_insert(0.0) += 1.0);
    let score = |own: &HashSet<String>| {
        let with_question = |question: &HashSet<String>| {
            let weights =
                Vec::from_iter(question.intersection(own).map(|term| (1.0 + cases.len() as f64 / uses[term]).ln()));
            if weights.len() >= 2 || question.len() <= 2 { weights.iter().sum() } else { 0.0 }
        };
        questions.iter().map(with_question).fold(0.0, f64::max)
    };
    let mut scored = Vec::from_iter(all.iter().map(score).zip(cases).filter(|(score, _)| *score > 0.0));
    // In whole hundredths, so that the order of a sum cannot change the prompt.
    scored.sort_by_key(|(score, _)| -(score * 100.0).round() as i64);
    scored.into_iter().map(|(_, case)| case).collect()
}

fn describe(ConfirmedCase { title, is_alert, at, is_right, true_cause, report, .. }: &ConfirmedCase) -> String {
    // Nobody has confirmed what an alert says of itself.
    let title = if *is_alert { "An alert" } else { title };
    let true_cause = Some(true_cause).filter(|cause| !cause.is_empty());
    let parts = match is_right {
        true => vec![
            ("Cause", report.cause.as_ref()),
            ("A person added", true_cause),
            ("First to fail", report.first_failing.as_ref()),
            ("Mechanism", report.mechanism.as_ref()),
            ("Fix", report.fix.as_ref()),
        ],
        false => vec![("True cause", true_cause), ("Wrongly blamed", report.cause.as_ref())],
    };
    let parts = parts
        .into_iter()
        .filter_map(|(label, text)| Some(format!(" {label}: {:?}", &text?[..text?.floor_char_boundary(LONGEST_PART)])));
    format!("- {} {title:?}.{}\n", at.get(..10).unwrap_or_default(), parts.collect::<String>())
}
