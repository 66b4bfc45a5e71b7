use std::collections::{HashMap, HashSet};

use super::{Page, Row, View, distance, shape};
use crate::logs::{Level, Line, RARE, shortened};
use crate::series::EpisodeKind;
use crate::signals::{Record, Signals};
use crate::time::{self, Millis};

/// Of the rare lines that are no error and speak of no change, those nearest to the onset are shown.
const MOST_RARE_LINES: usize = 12;
const RARE_LINE: &str = "rare line";
const SHORT_HASH: usize = 7;

struct Event {
    at: Millis,
    kind: &'static str,
    text: String,
    is_change: bool,
}

fn quoted(line: &Line) -> String {
    format!("{}  [{}:{}]", line.text, line.file, line.number)
}

/// Those in records of changes, and the lines of logs that speak of one.
pub fn changes(signals: &Signals) -> Vec<(&'static str, &Line)> {
    let logged =
        signals.logs.templates.iter().filter(|template| template.is_change()).flat_map(|template| &template.lines);
    let mut all: Vec<_> = signals
        .records
        .iter()
        .map(|record| (record.kind, &record.line))
        .chain(logged.map(|line| ("change", line)))
        .collect();
    all.sort_by_key(|(_, line)| line.at);
    all
}

/// When each commit was first deployed, by the start of its hash, as far as the deploys name their commits.
fn deploy_times(signals: &Signals) -> HashMap<&str, Millis> {
    let mut times = HashMap::new();
    for Record { line, .. } in signals.records.iter().filter(|record| record.kind == "deploy") {
        for hash in line.text.split(|c: char| !c.is_ascii_hexdigit()).filter_map(|word| word.get(..SHORT_HASH)) {
            times.entry(hash).and_modify(|at| *at = line.at.min(*at)).or_insert(line.at);
        }
    }
    times
}

/// Also returns the errors that occur throughout, with their counts.
fn log_events(view: &View<'_>, zero: Millis) -> (Vec<Event>, Vec<(u64, String)>) {
    let mut usual = Vec::new();
    let Signals { logs, surges, period, .. } = view.signals;
    let event = |at, kind, text| Event { at, kind, text, is_change: false };
    let mut events = Vec::new();
    for surge in surges {
        let until = surge.episode.end.map(|end| format!(", until {}", view.time(end))).unwrap_or_default();
        let kind = match (surge.level, surge.is_new) {
            (Level::Error, true) => "first error",
            (Level::Error, false) => "more errors",
            (_, true) => "first warning",
            (_, false) => "more warnings",
        };
        let text = match surge.template.map(|place| &logs.templates[place]) {
            Some(template) => format!("{} ({} in all{until})", quoted(&template.lines[0]), template.count),
            None => format!("errors of several kinds in {}{until}", logs.streams[surge.stream].name),
        };
        events.push(event(surge.episode.start, kind, text));
    }
    let (listed, mut rare): (HashSet<_>, _) = (surges.iter().filter_map(|surge| surge.template).collect(), Vec::new());
    for (_, template) in
        logs.templates.iter().enumerate().filter(|(place, one)| !listed.contains(place) && !one.is_change())
    {
        let first = &template.lines[0];
        let covered = logs.streams[template.stream].covered(period);
        let counted = format!("{} ({} in all)", quoted(first), template.count);
        let usual_gap = (template.period.end - template.period.start) / template.count as Millis;
        let is_late = first.at - covered.start > (8 * usual_gap).max((covered.end - covered.start) / 50);
        let has_stopped = template.count >= 20
            && covered.end - template.period.end > (10 * usual_gap).max((covered.end - covered.start) / 20);
        match template.level {
            Level::Error if template.count <= RARE || is_late => events.push(event(first.at, "first error", counted)),
            Level::Error => usual.push((template.count, shortened(&template.text, 80))),
            _ if template.count <= RARE => {
                rare.extend(template.lines.iter().map(|line| event(line.at, RARE_LINE, quoted(line))))
            }
            _ if is_late => rare.push(event(first.at, "new line", counted)),
            _ if has_stopped => rare.push(event(template.period.end, "last line", format!("the last like {counted}"))),
            _ => {}
        }
    }
    // What comes before the onset can have caused it.
    rare.sort_by_key(|event| if event.at <= zero { zero - event.at } else { 4 * (event.at - zero) });
    rare.retain(|event| view.is_wanted(&event.text));
    events.extend(rare.into_iter().take(if view.limit.is_some() { usize::MAX } else { MOST_RARE_LINES }));
    for stream in logs.streams.iter().filter(|stream| stream.entries >= 50 && stream.covered(period) == stream.period) {
        let usual_gap = (stream.period.end - stream.period.start) / stream.entries as Millis;
        if period.end - stream.period.end > (20 * usual_gap).max((period.end - period.start) / 20) {
            events.push(event(stream.period.end, "log ends", format!("{} has nothing later", stream.name)));
        }
    }
    (events, usual)
}

fn heading(view: &View<'_>, changes: &[(&str, &Line)], rare: &[Millis]) -> Vec<String> {
    let Signals { onset, first_symptom, at, findings, .. } = view.signals;
    let mut lines = Vec::new();
    let under_way = findings.iter().filter(|one| one.main.is_some_and(|main| main.kind == EpisodeKind::UnderWay));
    let under_way = Vec::from_iter(under_way.take(5).map(|finding| finding.series.name.as_str())).join(", ");
    let under_way = (!under_way.is_empty())
        .then(|| format!("Already changing at the first sample, so look further back: {under_way}."));
    let Some(onset) = onset else {
        lines.push(format!("No onset was found {}.", view.period()));
        lines.extend(under_way.into_iter().chain(at.map(|at| format!("Distances are from {}.", view.time(at)))));
        return lines;
    };
    let began = onset.episode.start;
    lines.push(format!(
        "Onset: {}, {} of {}. The data is {}.",
        view.time(began),
        shape(&onset.episode),
        onset.what,
        view.period()
    ));
    if let Some(symptom) = first_symptom.as_ref().filter(|symptom| symptom.episode.start > began) {
        let at = view.time(symptom.episode.start);
        let later = time::length(symptom.episode.start - began);
        lines.push(format!("First symptom: {at}, {later} later, in {}.", symptom.what));
    }
    lines.extend(under_way);
    let earlier = changes.partition_point(|(_, line)| line.at <= began);
    lines.push(match (changes[..earlier].last(), changes.len() - earlier) {
        (None, 0) => "These files show no deploy, commit, flag or other change.".to_owned(),
        (None, later) => format!("No change in these files came before the onset, and {later} came after it."),
        (Some((_, last)), later) => {
            format!(
                "{earlier} change(s) came before the onset, the last by {}, and {later} came after it.",
                time::length(began - last.at)
            )
        }
    });
    let since = changes[..earlier].last().map_or(Millis::MIN, |(_, line)| line.at);
    let last_rare = rare.iter().filter(|at| (since + 1..=began).contains(at)).max();
    lines.extend(last_rare.map(|at| format!("A rare line came {} before the onset.", time::length(began - at))));
    lines.push(format!(
        "Distances are from {}. Being near is no proof: a cause needs a mechanism.",
        at.map_or("the onset".to_owned(), |at| view.time(at))
    ));
    lines
}

pub fn timeline(view: &View<'_>) -> Page {
    let signals = view.signals;
    let began = signals.onset.as_ref().map(|onset| onset.episode.start);
    let zero = signals.at.or(began);
    let mut changes = changes(signals);
    let centre = zero.unwrap_or(signals.period.end);
    let (mut events, mut usual) = log_events(view, began.unwrap_or(centre));
    let rare = Vec::from_iter(events.iter().filter(|event| event.kind == RARE_LINE).map(|event| event.at));
    let deployed = deploy_times(signals);
    let deployed_at =
        |kind: &str, line: &Line| deployed.get(line.text.get(..SHORT_HASH)?).filter(|_| kind == "commit").copied();
    for (kind, line) in &changes {
        let remark = deployed_at(kind, line).map(|at| format!("  (deployed at {})", view.time(at))).unwrap_or_default();
        events.push(Event { at: line.at, kind, text: quoted(line) + &remark, is_change: true });
    }
    // A commit changes nothing until it is deployed.
    changes.retain(|(kind, line)| deployed_at(kind, line).is_none());
    for finding in signals.findings.iter().filter(|finding| !finding.repeats_a_surge) {
        let text = view.finding(finding, false);
        let kind = if began.is_some() { "onset" } else { "aside" };
        events.extend(finding.main.map(|main| Event { at: main.start, kind, text, is_change: false }));
    }
    let mut seen = HashMap::new();
    events.sort_by_key(|event| (event.at - began.unwrap_or(centre)).abs());
    let rows = events.into_iter().map(|Event { at, kind, text, is_change }| {
        let is_late = is_change && began.is_some_and(|began| at > began);
        let remark = if is_late { "  (after the onset)" } else { "" };
        let distance = zero.map(|zero| format!("{:>7}  ", distance(at - zero))).unwrap_or_default();
        // The kinds take turns, so that a thousand commits cannot crowd out one deploy.
        let priority = *seen.entry(kind).and_modify(|count| *count += 1).or_insert(0);
        Row { priority, place: (at, !is_change), text: format!("{}  {distance}{kind}  {text}{remark}", view.time(at)) }
    });
    let mut page = view.page(heading(view, &changes, &rare), rows.collect());
    usual.sort_by(|a, b| b.cmp(a));
    if !usual.is_empty() {
        let listed = Vec::from_iter(usual.iter().take(5).map(|(count, text)| format!("{text} ({count})"))).join("; ");
        page.lines.push(format!("{} kind(s) of error occur throughout: {listed}.", usual.len()));
    }
    let flat = Vec::from_iter(signals.findings.iter().filter(|one| one.main.is_none() && !one.is_too_short()));
    if !flat.is_empty() {
        let names = Vec::from_iter(flat.iter().take(20).map(|finding| finding.series.name.as_str())).join(", ");
        let more = if flat.len() > 20 {
            format!(" and {} more, which `triage metrics` lists", flat.len() - 20)
        } else {
            String::new()
        };
        page.lines.push(format!("Flat: {}{more}.", shortened(&names, 1200)));
    }
    page
}
