//! The entries of logs, as templates with counts. Each entry's time goes to a scratch file, so that entries can be
//! counted exactly around a moment that is found only later, in memory that does not grow.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use tempfile::SpooledTempFile;

use crate::mask::mask;
use crate::templates::{TemplateId, Templates};
use crate::time::Millis;

const SCRATCH_IN_MEMORY: usize = 16 << 20;
const LONGEST_LINE: usize = 300;
/// A template with no more entries than this is rare.
pub const RARE: u64 = 3;
/// More entries than this that speak of a change are routine.
const MOST_CHANGES_OF_A_TEMPLATE: usize = 12;

static SPEAKS_OF_CHANGE: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"deploy(ed|ing|ment)?|roll(ed|ing)? ?(out|back)|release|upgrad\w+|migrat\w+|flag|toggled?|reload\w*|reconfigur\w+|SIGHUP|restart(ed|ing)?|scal(ed|ing)|rotated|failover|promoted|changed|enabled|disabled|set to|ALTER|DROP";
    Regex::new(&format!(r"(?i-u)\b({words})\b")).expect("it is valid")
});

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Info,
    Warning,
    Error,
}

/// One entry of a log, which may have had several lines.
pub struct Entry<'a> {
    pub at: Millis,
    pub line_number: u64,
    pub level: Level,
    /// Without its time.
    pub text: &'a str,
    /// As it is in the file.
    pub raw: &'a str,
    /// How long the request took, in the log's own unit.
    pub duration: Option<f64>,
}

/// An entry that is kept to be shown.
#[derive(Clone)]
pub struct Line {
    pub at: Millis,
    pub file: Arc<str>,
    pub number: u64,
    pub text: String,
    pub raw: String,
}

/// One line of about so many bytes, without control characters. The end of a stack trace says the most, so both ends stay.
pub fn shortened(text: &str, longest: usize) -> String {
    let text = text.trim();
    let show = |text: &str| glovebox_text::visible(&text.replace('\n', " ⏎ ").replace('\t', " "));
    if text.len() <= longest {
        return show(text);
    }
    let head = text.floor_char_boundary(longest * 2 / 3);
    let tail = text.ceil_char_boundary(text.len() - longest / 3);
    format!("{} … {}", show(&text[..head]), show(&text[tail..]))
}

impl Line {
    pub fn of(entry: &Entry<'_>, file: &Arc<str>) -> Self {
        let text = shortened(entry.text, LONGEST_LINE);
        let raw = shortened(entry.raw, LONGEST_LINE);
        Self { at: entry.at, file: file.clone(), number: entry.line_number, text, raw }
    }
}

/// Files whose names differ only in numbers and endings, as after a rotation.
pub struct Stream {
    pub name: Arc<str>,
    pub period: Range<Millis>,
    pub entries: u64,
    /// Warnings and errors.
    pub problems: u64,
}

impl Stream {
    /// A log that has nothing but problems is silent while all is well, so it is taken to cover `all` the time there is.
    pub fn covered(&self, all: &Range<Millis>) -> Range<Millis> {
        if self.problems * 10 >= self.entries * 9 { all.clone() } else { self.period.clone() }
    }
}

pub struct Template {
    pub id: TemplateId,
    pub text: String,
    pub stream: usize,
    pub level: Level,
    pub count: u64,
    /// From the first entry to the last.
    pub period: Range<Millis>,
    /// The earliest entries, in order. Of a rare template or a change, these are all.
    pub lines: Vec<Line>,
    speaks_of_change: bool,
}

impl Template {
    pub fn is_change(&self) -> bool {
        self.speaks_of_change && self.count <= MOST_CHANGES_OF_A_TEMPLATE as u64
    }

    fn keep(&mut self, at: Millis, line: impl FnOnce() -> Line) {
        let most = if self.speaks_of_change { MOST_CHANGES_OF_A_TEMPLATE } else { RARE as usize };
        let place = self.lines.partition_point(|kept| kept.at <= at);
        if place < most {
            self.lines.insert(place, line());
            self.lines.truncate(most);
        }
    }
}

pub struct Logs {
    grouping: Templates,
    /// Until [`Self::finish`], by their ids.
    pub templates: Vec<Template>,
    /// For each id, its place in `templates` once those are merged.
    places: Vec<usize>,
    pub streams: Vec<Stream>,
    stream_names: HashMap<String, usize>,
    /// The last file, and its stream.
    current: Option<(Arc<str>, usize)>,
    scratch: RefCell<BufWriter<SpooledTempFile>>,
}

fn including(period: &Range<Millis>, at: Millis) -> Range<Millis> {
    period.start.min(at)..period.end.max(at)
}

impl Logs {
    pub fn new() -> Self {
        Self {
            grouping: Templates::default(),
            templates: Vec::new(),
            places: Vec::new(),
            streams: Vec::new(),
            stream_names: HashMap::new(),
            current: None,
            scratch: RefCell::new(BufWriter::with_capacity(64 << 10, SpooledTempFile::new(SCRATCH_IN_MEMORY))),
        }
    }

    fn stream_of(&mut self, file: &Arc<str>, at: Millis) -> usize {
        if let Some((_, stream)) = self.current.as_ref().filter(|(last, _)| Arc::ptr_eq(last, file)) {
            return *stream;
        }
        let name_starts = file.rfind('/').map_or(0, |slash| slash + 1);
        let name = file[name_starts..].split_inclusive(".log").next().unwrap_or_default().trim_end_matches(".gz");
        let mut key = String::new();
        mask(&format!("{} {name}", &file[..name_starts]), &mut key);
        let stream = *self.stream_names.entry(key).or_insert(self.streams.len());
        match self.streams.get_mut(stream) {
            Some(known) if !known.name.ends_with(" and its like") => {
                known.name = format!("{} and its like", known.name).into()
            }
            Some(_) => {}
            None => self.streams.push(Stream { name: file.clone(), period: at..at, entries: 0, problems: 0 }),
        }
        self.current = Some((file.clone(), stream));
        stream
    }

    pub fn add(&mut self, file: &Arc<str>, entry: &Entry<'_>) -> io::Result<()> {
        let Entry { at, level, text, .. } = *entry;
        let stream = self.stream_of(file, at);
        let own = &mut self.streams[stream];
        own.period = including(&own.period, at);
        own.entries += 1;
        own.problems += u64::from(level > Level::Info);

        let id = self.grouping.add((stream, level as u8), text);
        if id == self.templates.len() {
            let speaks_of_change =
                level < Level::Error && SPEAKS_OF_CHANGE.is_match(&text[..text.floor_char_boundary(LONGEST_LINE)]);
            let (text, lines) = Default::default();
            self.templates.push(Template {
                id,
                text,
                stream,
                level,
                count: 0,
                period: at..at,
                lines,
                speaks_of_change,
            });
        }
        let template = &mut self.templates[id];
        template.count += 1;
        template.period = including(&template.period, at);
        template.keep(at, || Line::of(entry, file));

        let duration = entry.duration.map_or(f32::NAN, |duration| duration as f32);
        let record = (at as u64 as u128) << 64 | (id as u128) << 32 | u128::from(duration.to_bits());
        self.scratch.get_mut().write_all(&record.to_le_bytes())
    }

    /// Merges the templates that have turned out to be one. Returns how many entries had no room in a template.
    pub fn finish(&mut self) -> u64 {
        for template in std::mem::take(&mut self.templates) {
            let id = self.grouping.final_id(template.id);
            if id == template.id {
                self.places.push(self.templates.len());
                self.templates.push(Template { text: self.grouping.text(id), ..template });
                continue;
            }
            self.places.push(self.places[id]);
            let whole = &mut self.templates[self.places[id]];
            whole.count += template.count;
            whole.period = including(&including(&whole.period, template.period.start), template.period.end);
            template.lines.into_iter().for_each(|line| whole.keep(line.at, || line));
        }
        self.grouping.overflow
    }

    /// Goes through all entries again, each as its template's place, its time and its duration.
    pub fn for_each(&self, mut visit: impl FnMut(usize, Millis, Option<f64>)) -> io::Result<()> {
        let mut scratch = self.scratch.borrow_mut();
        scratch.rewind()?;
        let mut records = BufReader::with_capacity(64 << 10, scratch.get_mut());
        let mut bytes = [0; 16];
        for _ in 0..self.streams.iter().map(|stream| stream.entries).sum::<u64>() {
            records.read_exact(&mut bytes)?;
            let record = u128::from_le_bytes(bytes);
            let duration = Some(f64::from(f32::from_bits(record as u32))).filter(|duration| duration.is_finite());
            visit(self.places[(record >> 32) as u32 as usize], (record >> 64) as Millis, duration);
        }
        Ok(())
    }
}
