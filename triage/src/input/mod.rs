//! Opens each file, tells its format from its first lines, and hands it to that format's reader.

mod fields;
mod git;
mod json;
mod levels;
mod lines;
mod numbers;
mod source;
mod table;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use glovebox_text::TextFile;
use walkdir::WalkDir;

pub use self::numbers::DecimalMark;
use self::source::{Content, Source};
use crate::error::{Error, Result};
use crate::signals::{Collector, Signals};
use crate::time::{Millis, TimeReader};

const MOST_FILES: usize = 2000;
/// How much of a file decides its format and the order of its dates.
const HEAD_BYTES: usize = 1 << 20;
const MOST_REMARKS: usize = 12;
const STANDARD_INPUT: &str = "-";

pub struct ReadOptions {
    pub times: TimeReader,
    pub decimal: Option<DecimalMark>,
    pub period: RangeInclusive<Millis>,
    pub at: Option<Millis>,
}

fn files_in(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        return if io::stdin().is_terminal() { Err(Error::NoInput) } else { Ok(vec![STANDARD_INPUT.into()]) };
    }
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    let mut add = |file: PathBuf| {
        files.extend(seen.insert(file.clone()).then_some(file));
        if files.len() > MOST_FILES { Err(Error::TooManyFiles(MOST_FILES)) } else { Ok(()) }
    };
    for path in paths {
        if !path.is_dir() {
            add(path.clone())?;
            continue;
        }
        let is_shown =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
        for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_shown) {
            let path = entry.map_err(io::Error::from)?.into_path();
            path.is_file().then(|| add(path)).transpose()?;
        }
    }
    Ok(files)
}

pub fn read(paths: &[PathBuf], mut options: ReadOptions) -> Result<Signals> {
    let files = files_in(paths)?;
    let mut collector = Collector::new()?;
    let mut yearless = Vec::new();
    let mut zoneless = Vec::new();
    options.times.reference = options.at;
    for (index, path) in files.iter().chain(&files).enumerate() {
        // A file without years waits for the others, which tell the year.
        let may_wait = index < files.len() && files.len() > 1 && options.times.reference.is_none() && path.is_file();
        if index >= files.len() && !yearless.contains(&path) {
            continue;
        }
        let name = if path == STANDARD_INPUT {
            "stdin".into()
        } else {
            path.strip_prefix(".").unwrap_or(path).display().to_string()
        };
        let mut source = Source::new(&name, &options, &mut collector);
        if !read_file(path, &mut source, may_wait)? {
            yearless.push(path);
            continue;
        }
        zoneless.extend(source.times.assumed_utc.then_some(name));
        let latest = source.finish();
        options.times.reference = options.times.reference.or(latest);
    }
    if collector.remarks.len() > MOST_REMARKS {
        let more = collector.remarks.drain(MOST_REMARKS..).len();
        collector.remarks.push(format!("There are {more} more remarks like these. Give fewer files to see them."));
    }
    if !zoneless.is_empty() {
        let more = zoneless.len().checked_sub(5).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
        let names = zoneless[..zoneless.len().min(5)].join(", ") + &more.unwrap_or_default();
        collector.remarks.push(format!("Times without a zone were read as UTC, in {names}. --zone changes that."));
    }
    collector.finish(options.at)
}

/// Returns false, having read nothing, if the file has no years and `may_wait`.
fn read_file(path: &Path, source: &mut Source<'_>, may_wait: bool) -> Result<bool> {
    let bytes: Box<dyn Read + Send> = match path == STANDARD_INPUT {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(|error| Error::at(path.display(), error))?),
    };
    let mut file = match TextFile::open(bytes) {
        Ok(file) => file,
        Err(reason) => {
            source.give_up::<()>(format!("it {reason}"));
            return Ok(true);
        }
    };
    let mut head = String::new();
    while head.len() < HEAD_BYTES
        && let Some(lines) = file.next_lines().unwrap_or_else(|error| source.give_up(error))
    {
        head.push_str(&lines);
    }
    if source.learn_from(&head) && may_wait {
        return Ok(false);
    }
    let content = Content::new(Cursor::new(head.as_bytes()).chain(&mut file));
    let outcome = if json::is_document(&head) {
        json::read(content, source)
    } else if git::is_log(&head) {
        git::read(content, source)
    } else if let Some(table) = table::Table::detect(&head, source)? {
        table.read(content, source)
    } else {
        lines::read(content, &head, source)
    };
    if file.is_mixed {
        source.remark(glovebox_text::MIXED);
    }
    outcome.map(|()| true).map_err(|error| source.locate(error))
}
