//! Logs with an entry on each line, in text, logfmt or JSON. The lines of a stack trace join the entry before them.

use std::sync::LazyLock;

use regex::Regex;

use super::numbers::{self, DecimalMark};
use super::source::{Content, Source};
use super::{fields, git, json, levels};
use crate::error::Result;
use crate::logs::{Entry, Level};
use crate::time::Millis;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is valid")
}

const EXCEPTION: &str = r"(?:Caused by: )?[\w.$]*(?:Error|Exception|Timeout|Interrupt|Exit)\b(?::|$)|Caused by: ";
/// A line that begins a trace, and says that something has failed.
static TRACE_START: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r"^(?:Traceback \(|panic: |fatal error: |Exception in thread|thread '.*panicked|{EXCEPTION})"))
});
static TRACE_CAUSE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^(?:panic: |fatal error: |{EXCEPTION})")));
static TRACE_REST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:[ \t]|at |goroutine \d|created by |[\w./*()\[\]-]+\(.*\)$|During handling|The above exception|stack backtrace|\[signal |[}\])]+[,;]?$)",
    )
});
static PAIR: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[[:word:].@/-]+=(?:"(?:[^"\\]|\\.)*"|[^ \t]*)"#));
static LOGFMT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:[[:word:].@/-]+=(?:"(?:[^"\\]|\\.)*"|[^ \t]*)(?:[ \t]+|$)){2,}$"#));
static REQUEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""[A-Z]{3,7} [^ "]+(?: HTTP/[0-9.]+)?" [1-5][0-9][0-9](?: |$)"#));
static DURATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u:\b)(?:duration|latency|elapsed|took|rt|request_time)(?:_ms|_s)?[=: ] ?(?:[0-9]+[hm]){0,2}[0-9]+(?:\.[0-9]+)?(?: ?(?:ms|us|µs|s)(?-u:\b))?",
    )
});
static STATUS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u:\b)status(?:_code)?[=: ] ?[1-5][0-9][0-9](?-u:\b)"));
/// A status with no name before it, and the duration after it, as Express and Gin write them.
static BARE_STATUS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:(?:GET|POST|PUT|PATCH|DELETE) /[^ ]*|^\|) ([1-5][0-9][0-9])(?:$| [| ]*([0-9][0-9.hm]* ?(?:ms|µs|s))?)")
});
/// With no anchor and no groups, this rules most lines out several times as fast.
static METHOD_AND_STATUS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:GET|POST|PUT|PATCH|DELETE) /[^ ]* [1-5]"));
static COMPOSE_SERVICE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[[:word:].-]+ +\| ?"));
/// What a container's runtime puts between the time and the line.
const RUNTIME_MARKS: [&str; 4] = ["stdout F ", "stderr F ", "stdout P ", "stderr P "];

/// An entry to which more lines may belong.
#[derive(Default)]
struct OpenEntry {
    at: Option<Millis>,
    line_number: u64,
    level: Option<Level>,
    text: String,
    raw: String,
    duration: Option<f64>,
    /// The last line of its trace that names an exception.
    cause: String,
    has_trace: bool,
}

impl OpenEntry {
    fn close(&mut self, kind_of_change: Option<&'static str>, source: &mut Source<'_>) {
        let (Some(at), Some(level)) = (self.at, self.level.take()) else { return };
        if !self.cause.is_empty() {
            self.text.extend(["\n", &self.cause]);
            self.raw.extend(["\n", &self.cause]);
        }
        let entry = Entry {
            at,
            line_number: self.line_number,
            level,
            text: &self.text,
            raw: &self.raw,
            duration: self.duration,
        };
        source.entry(&entry, kind_of_change.filter(|_| level == Level::Info));
    }

    /// `before` and `after` are what stands on either side of its time.
    fn begin(&mut self, at: Millis, raw: &str, [before, after]: [&str; 2], line_number: u64) {
        self.text.clear();
        let before = before.trim_end_matches(['[', ' ']);
        let after = after.trim_start_matches([']', ':', ' ', '\t']);
        let request = REQUEST.find(after).map(|found| (found.as_str().trim_end(), &after[found.end()..]));
        let (level, duration) = match request {
            // The client, the query and the browser differ from line to line, and say nothing about the server.
            Some((request, rest)) => {
                let (target, status) = request.split_at(request.len() - 3);
                let mut words = target.split(['"', ' ', '?']).skip(1);
                self.text.extend([
                    words.next().unwrap_or_default(),
                    " ",
                    words.next().unwrap_or_default(),
                    " status=",
                    status,
                ]);
                let extras = rest.rsplit('"').next().unwrap_or_default().split(' ');
                (levels::of_status(status), extras.filter(|word| word.contains('.')).find_map(|word| word.parse().ok()))
            }
            None => {
                self.text.extend([before, if before.is_empty() { "" } else { " " }, after]);
                let may_be_bare = after.starts_with('|') || METHOD_AND_STATUS.is_match(after);
                let bare = may_be_bare.then(|| BARE_STATUS.captures(after)).flatten();
                self.text.extend(bare.iter().flat_map(|bare| [" status=", &bare[1]]));
                let status =
                    STATUS.find(&self.text).and_then(|found| levels::of_status(&found.as_str()[found.len() - 3..]));
                let duration = bare.and_then(|bare| numbers::parse(bare.get(2)?.as_str(), DecimalMark::Point));
                (levels::stated(&self.text).or_else(|| kubernetes_level(raw)).max(status), duration)
            }
        };
        self.duration = duration.or_else(|| {
            numbers::parse(
                DURATION.find(after)?.as_str().trim_start_matches(|c: char| !c.is_ascii_digit()),
                DecimalMark::Point,
            )
        });
        self.level = Some(level.unwrap_or_else(|| levels::from_words(&self.text)));
        raw.clone_into(&mut self.raw);
        self.cause.clear();
        (self.at, self.line_number, self.has_trace) = (Some(at), line_number, false);
    }
}

/// As in `E0131 14:05:00.123456`, perhaps after kubectl's time.
fn kubernetes_level(line: &str) -> Option<Level> {
    let is_mark =
        |word: &&str| word.len() == 5 && word.starts_with(['I', 'W', 'E', 'F']) && word[1..].parse::<u16>().is_ok();
    levels::of_field(&line.split(' ').take(4).find(is_mark)?[..1])
}

/// Adds a line of JSON or logfmt. Returns false for any other, or one that has no time.
fn add_structured(text: &str, given: Option<Millis>, raw: &str, source: &mut Source<'_>) -> Result<bool> {
    if text.starts_with('{') {
        return match serde_json::from_str(text.trim_end_matches(',')) {
            Ok(object) => json::add_object(&object, given, Some(raw), source),
            // It may be the first of several lines, or a message in braces.
            Err(cause) if cause.is_eof() || !text.starts_with("{\"") => Ok(false),
            Err(cause) => {
                source.broken_json(&cause);
                Ok(false)
            }
        };
    } else if !LOGFMT.is_match(text) {
        return Ok(false);
    }
    let pairs = PAIR.find_iter(text).filter_map(|pair| pair.as_str().split_once('='));
    let (keys, cells): (Vec<_>, Vec<_>) = pairs.map(|(key, cell)| (key, cell.trim_matches('"'))).unzip();
    fields::add_record(&keys, &cells, given, Some(raw), source)
}

/// A line whose time is given beside it.
pub fn add_single(line: &str, at: Millis, source: &mut Source<'_>) -> Result<()> {
    if add_structured(line, Some(at), line, source)? {
        return Ok(());
    }
    let mut entry = OpenEntry::default();
    entry.begin(at, line, ["", line], source.line_number);
    entry.close(None, source);
    Ok(())
}

pub fn read(content: Content<'_>, head: &str, source: &mut Source<'_>) -> Result<()> {
    // The log of a service that is named for flags or deploys.
    let is_log = head.lines().take(200).filter(|line| levels::stated(line).is_some()).count() > 50;
    let kind_of_change =
        source.kind_of_change.filter(|_| !is_log).or(git::has_a_commit_on_each_line(head).then_some("commit"));
    let mut open = OpenEntry::default();
    source.for_each_line(content, |source, line| {
        if line.is_empty() {
            return Ok(());
        }
        if add_structured(line.trim_start(), None, line, source)? {
            open.close(kind_of_change, source);
            open.at = source.last_time();
            return Ok(());
        }
        // A time further on in a line of a trace is a part of its message.
        let is_trace = || open.at.is_some() && (line.starts_with([' ', '\t']) || TRACE_START.is_match(line));
        let time = source.times.in_line(line).or_else(|error| if is_trace() { Ok(None) } else { Err(error) })?;
        let time =
            time.filter(|(range, _)| line[..range.start].trim_matches([' ', '\t', '[']).is_empty() || !is_trace());
        let [before, after] = time.as_ref().map_or(["", line], |(range, _)| [&line[..range.start], &line[range.end..]]);
        let own = match time {
            Some(_) => after.strip_prefix(' ').unwrap_or(after),
            None => {
                let service = COMPOSE_SERVICE.find(line).filter(|service| open.raw.starts_with(service.as_str()));
                &line[service.map_or(0, |service| service.end())..]
            }
        };
        let own = RUNTIME_MARKS.iter().find_map(|mark| own.strip_prefix(mark)).unwrap_or(own);
        let at = time.map(|(_, at)| at);

        let starts_trace = TRACE_START.is_match(own);
        // With kubectl's times each line has one, and some logs merely pad their levels.
        let is_near = || {
            at.is_none_or(|at| {
                open.at.is_some_and(|began| (at - began).abs() < 1000)
                    && (starts_trace || levels::stated(own).is_none())
            })
        };
        let may_go_on = at.is_none()
            || open.level > Some(Level::Info) && (open.has_trace || starts_trace || own.starts_with([' ', '\t']));
        let goes_on = match starts_trace {
            true => {
                open.level > Some(Level::Info)
                    && (at.is_none()
                        || !TRACE_START.is_match(&open.text)
                        || open.has_trace && !own.starts_with("Traceback"))
            }
            false => open.at.is_some() && may_go_on && (own.is_empty() || TRACE_REST.is_match(own)),
        };
        if goes_on && is_near() {
            open.has_trace = true;
            if TRACE_CAUSE.is_match(own) {
                own.clone_into(&mut open.cause);
            }
            return Ok(());
        }
        let Some(at) = at.or(open.at.filter(|_| starts_trace)) else {
            source.unplaced(line);
            return Ok(());
        };
        open.close(kind_of_change, source);
        open.at = Some(at);
        if !add_structured(own, Some(at), line, source)? {
            open.begin(at, line, [before, own], source.line_number);
            open.level = open.level.max(starts_trace.then_some(Level::Error));
            if kind_of_change.is_some() && levels::stated(&open.text).is_none() {
                open.level = Some(Level::Info);
            }
        }
        Ok(())
    })?;
    open.close(kind_of_change, source);
    Ok(())
}
