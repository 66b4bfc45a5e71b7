//! One file that is being read: where its samples and entries go, and the count of what had no place.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;
use std::sync::Arc;

use super::ReadOptions;
use crate::error::{Error, Result};
use crate::logs::{Entry, Line, shortened};
use crate::signals::{Collector, Record};
use crate::time::{Millis, TimeReader};

/// The rest of a longer line is passed over.
const LONGEST_LINE: u64 = 1 << 20;
const LARGEST_RECORD: usize = 32 << 20;
/// A word of a file's name or a field's, and the kind of change that it stands for.
const KINDS_OF_CHANGE: [(&str, &str); 10] = [
    ("deploy", "deploy"),
    ("deployment", "deploy"),
    ("release", "deploy"),
    ("rollout", "deploy"),
    ("flag", "flag"),
    ("commit", "commit"),
    ("sha", "commit"),
    ("migration", "change"),
    ("change", "change"),
    ("changelog", "change"),
];

pub fn kind_of_change(name: &str) -> Option<&'static str> {
    let words = || name.split(|c: char| !c.is_alphabetic()).map(|word| word.strip_suffix(['s', 'S']).unwrap_or(word));
    KINDS_OF_CHANGE
        .iter()
        .find(|(known, _)| words().any(|word| word.eq_ignore_ascii_case(known)))
        .map(|(_, kind)| *kind)
}

/// A file's text. It fails once one record has taken too much of it, as after a quote that is never closed.
pub struct Content<'a> {
    text: Box<dyn Read + 'a>,
    /// A reader sets this to 0 after each record.
    pub taken: Rc<Cell<usize>>,
}

impl<'a> Content<'a> {
    pub fn new(text: impl Read + 'a) -> Self {
        Self { text: Box::new(text), taken: Rc::default() }
    }
}

impl Read for Content<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.taken.get() > LARGEST_RECORD {
            return Err(io::Error::other(format!("one record is larger than {} MiB", LARGEST_RECORD >> 20)));
        }
        self.text.read(buffer).inspect(|length| self.taken.set(self.taken.get() + length))
    }
}

pub struct Source<'a> {
    name: Arc<str>,
    pub options: &'a ReadOptions,
    collector: &'a mut Collector,
    pub times: TimeReader,
    /// Set if the file's name says that it lists changes.
    pub kind_of_change: Option<&'static str>,
    /// Of the line that is being read. In a JSON document, it counts records.
    pub line_number: u64,
    last_time: Option<Millis>,
    placed: u64,
    outside_period: u64,
    unplaced: Unreadable,
    unread_values: Unreadable,
    broken_json: Unreadable,
    has_given_up: bool,
}

/// How often something could not be read, and the first case.
#[derive(Default)]
struct Unreadable(u64, String);

impl Unreadable {
    fn add(&mut self, line_number: u64, text: &str) {
        if self.0 == 0 {
            self.1 = format!("line {line_number}: {}", shortened(text, 100));
        }
        self.0 += 1;
    }
}

impl<'a> Source<'a> {
    pub fn new(name: &str, options: &'a ReadOptions, collector: &'a mut Collector) -> Self {
        let own_name = name.rsplit('/').next().filter(|own| !own.to_lowercase().contains("metric"));
        collector.series.begin_file();
        Self {
            name: glovebox_text::visible(&name.replace('\n', " ")).into(),
            times: options.times.clone(),
            kind_of_change: own_name.and_then(kind_of_change),
            options,
            collector,
            line_number: 0,
            last_time: None,
            placed: 0,
            outside_period: 0,
            unplaced: Default::default(),
            unread_values: Default::default(),
            broken_json: Default::default(),
            has_given_up: false,
        }
    }

    /// A later date may settle the order of an earlier one. Returns whether the times lack a year.
    pub fn learn_from(&mut self, head: &str) -> bool {
        let mut is_ambiguous = false;
        for (index, line) in head.lines().enumerate() {
            is_ambiguous |= self.times.in_line(line).is_err();
            if index > 200 && !is_ambiguous {
                break;
            }
        }
        self.times.forget_assumptions()
    }

    pub fn for_each_line(
        &mut self,
        content: Content<'_>,
        mut visit: impl FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        let mut text = BufReader::with_capacity(64 << 10, content.text);
        let mut line = Vec::new();
        loop {
            line.clear();
            let mut outcome = text.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line);
            if outcome.is_ok() && line.len() as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
                outcome = text.skip_until(b'\n');
            }
            if !outcome.map_or_else(|error| self.give_up(error), |_| !line.is_empty()) {
                return Ok(());
            }
            self.line_number += 1;
            let text = str::from_utf8(&line).map_or_else(|_| String::from_utf8_lossy(&line), Into::into);
            visit(self, text.trim_end().trim_start_matches('\u{feff}'))?;
        }
    }

    pub fn last_time(&self) -> Option<Millis> {
        self.last_time
    }

    fn is_wanted(&mut self, at: Millis) -> bool {
        self.last_time = Some(at);
        let is_wanted = self.options.period.contains(&at);
        *if is_wanted { &mut self.placed } else { &mut self.outside_period } += 1;
        is_wanted
    }

    pub fn sample(&mut self, series: &str, at: Millis, value: f64) -> Result<()> {
        // Past this, a square would overflow.
        if value.abs() < 1e100 && self.is_wanted(at) {
            self.collector.series.add(&self.name, series, at, value)
        } else {
            Ok(())
        }
    }

    pub fn entry(&mut self, entry: &Entry<'_>, kind_of_change: Option<&'static str>) {
        match kind_of_change {
            _ if !self.is_wanted(entry.at) => {}
            Some(kind) => self.collector.add_record(Record { kind, line: Line::of(entry, &self.name) }),
            None => self.collector.logs.add(&self.name, entry),
        }
    }

    pub fn unplaced(&mut self, text: &str) {
        self.unplaced.add(self.line_number, text);
    }

    pub fn unread_value(&mut self, text: &str) {
        self.unread_values.add(self.line_number, text);
    }

    pub fn broken_json(&mut self, cause: &serde_json::Error) {
        self.broken_json.add(self.line_number, &cause.to_string());
    }

    /// `text` follows the file's name.
    pub fn remark(&mut self, text: impl Display) {
        self.collector.remarks.push(format!("{} {text}.", self.name));
    }

    /// What was read before stays. It returns what a reader gives when it has nothing more.
    pub fn give_up<T: Default>(&mut self, cause: impl Display) -> T {
        let past = if self.line_number > 0 { format!(" past line {}", self.line_number) } else { String::new() };
        self.remark(format_args!("cannot be read{past}: {cause}"));
        self.has_given_up = true;
        T::default()
    }

    pub fn locate(&self, error: Error) -> Error {
        Error::at(format_args!("{}, line {}", self.name, self.line_number), error)
    }

    /// Returns the file's last time, if its year is known.
    pub fn finish(mut self) -> Option<Millis> {
        let [Unreadable(unplaced, first), Unreadable(values, value), Unreadable(broken, cause)] =
            [&mut self.unplaced, &mut self.unread_values, &mut self.broken_json].map(std::mem::take);
        match (self.placed, self.outside_period, unplaced) {
            (0, 0, 0) if !self.has_given_up => self.remark("has no samples or entries"),
            (0, 0, 1..) => {
                self.remark(format_args!("has no date and time in any of its {unplaced} line(s), such as {first}"))
            }
            (0, 1.., _) => self.remark("has nothing between --since and --until"),
            (_, _, 1..) => {
                self.remark(format_args!("has {unplaced} line(s) that could not be placed in time, such as {first}"))
            }
            _ => {}
        }
        if values > 0 {
            self.remark(format_args!("has {values} value(s) that are no number, such as {value}"));
        }
        if broken > 0 {
            self.remark(format_args!("has {broken} line(s) of broken JSON, which were read as text, such as {cause}"));
        }
        if let Some(year) = self.times.assumed_year {
            self.remark(format_args!(
                "names no year, so it was taken to begin in {year}. --at with a year changes that"
            ));
        }
        self.last_time.filter(|_| self.times.assumed_year.is_none())
    }
}
