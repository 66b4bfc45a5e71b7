//! CSV, wide or long, with any usual separator.

use std::collections::HashMap;
use std::io::Read;

use csv::{ReaderBuilder, StringRecord};

use super::fields::{self, Layout, Role};
use super::numbers::{self, DecimalMark};
use super::source::{Content, Source};
use crate::error::Result;
use crate::time::Millis;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows decide whether a file is a table, and what its columns hold.
const FIRST_ROWS: usize = 60;
const MOST_ROWS_SAMPLED: usize = 2000;

pub struct Table {
    separator: u8,
    keys: Vec<String>,
    /// How many rows come before the first with data.
    skipped: usize,
    time: TimeColumns,
    layout: Layout,
}

#[derive(Clone, Copy)]
struct TimeColumns {
    main: usize,
    /// If the date and the time of day each have a column.
    clock: Option<usize>,
}

fn reader<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

fn cells_of(row: &StringRecord) -> Vec<&str> {
    row.iter().map(|cell| cell.trim().trim_matches('"').trim_start_matches("=\"")).collect()
}

/// An empty row, a comment, or the rule under a header.
fn is_blank(cells: &[&str]) -> bool {
    cells.iter().all(|cell| cell.chars().all(|c| "-+=: ".contains(c))) || cells[0].starts_with('#')
}

impl TimeColumns {
    fn read(self, cells: &[&str], source: &mut Source<'_>) -> Result<Option<Millis>> {
        let cell = |index: usize| cells.get(index).copied().unwrap_or_default();
        let at = match self.clock {
            Some(clock) => source.times.whole(&format!("{} {}", cell(self.main), cell(clock)))?,
            None => source.times.whole(cell(self.main))?,
        };
        Ok(at.or_else(|| source.times.serial(cell(self.main).replace(',', ".").parse().ok()?)))
    }

    /// Going by a header, if there is one.
    fn in_row(header: &[&str], cells: &[&str], source: &mut Source<'_>) -> Option<Self> {
        let rank = |index: &usize| match header.get(*index).map(|key| fields::role(key)) {
            Some(Role::Time(rank)) => rank,
            _ => 3,
        };
        let is_serial = |index: &usize| {
            let days = cells[*index].replace(',', ".").parse();
            rank(index) < 3 && days.is_ok_and(|days| source.times.clone().serial(days).is_some())
        };
        let is_time = |index: &usize| {
            let may_be = rank(index) < 3 || *index == 0 || !numbers::is_number(cells[*index]);
            // An ambiguous date is still a date.
            is_serial(index) || may_be && !matches!(source.times.clone().whole(cells[*index]), Ok(None))
        };
        // An `uptime` may look like a count of days.
        let doubt = |index: &usize| (rank(index) > 0 && is_serial(index), rank(index));
        let main = (0..cells.len().min(20)).filter(is_time).min_by_key(doubt)?;
        let is_clock = |index: &usize| {
            cells[*index].contains(':')
                && !matches!(source.times.clone().whole(&format!("{} {}", cells[main], cells[*index])), Ok(None))
        };
        Some(Self { main, clock: (0..cells.len().min(20)).find(is_clock) })
    }
}

impl Table {
    pub fn detect(head: &str, source: &mut Source<'_>) -> Result<Option<Self>> {
        let start = &head[..head.floor_char_boundary(64 << 10)];
        let mut separators =
            SEPARATORS.map(|separator| (start.bytes().filter(|byte| *byte == separator).count(), separator));
        // A decimal comma can be more frequent than the separator, but no other mark is.
        separators.sort_by_key(|(count, separator)| (*separator == b',', usize::MAX - count));
        for (_, separator) in separators.into_iter().filter(|(count, _)| *count > 0) {
            if let Some(table) = Self::with_separator(head, separator, source)? {
                return Ok(Some(table));
            }
        }
        Ok(None)
    }

    fn with_separator(head: &str, separator: u8, source: &mut Source<'_>) -> Result<Option<Self>> {
        let records: Vec<_> =
            reader(head.as_bytes(), separator).into_records().take(MOST_ROWS_SAMPLED).flatten().collect();
        let rows: Vec<_> = records.iter().map(cells_of).collect();
        let Some((skipped, header, time)) = find_header(&rows[..rows.len().min(FIRST_ROWS)], source) else {
            return Ok(None);
        };
        let data = Vec::from_iter(rows[skipped..].iter().filter(|row| !is_blank(row) && Some(*row) != header));
        let column = |index: usize| {
            data.iter().filter_map(move |row| row.get(index).copied()).filter(|cell| !numbers::is_missing(cell))
        };
        let is_numeric = |index: usize| {
            column(index).take(200).filter(|cell| numbers::is_number(cell)).count() * 10
                >= column(index).take(200).count() * 6
        };
        let times = Vec::from_iter([time.main].into_iter().chain(time.clock));
        let keys: Vec<String> = match header {
            Some(header) => header.iter().map(|key| key.trim_start_matches(['#', ' ']).replace('\n', " ")).collect(),
            None if (0..data[0].len()).all(|index| times.contains(&index) || is_numeric(index)) => {
                vec![String::new(); data[0].len()]
            }
            // Lines of a log that happen to have the separator.
            None => return Ok(None),
        };
        let is_repeated = |index: usize| keys[..index].contains(&keys[index]);
        let name = |index: usize| match keys[index].is_empty() || is_repeated(index) {
            true => format!("{} (column {})", keys[index], index + 1).trim_start().to_owned(),
            false => keys[index].clone(),
        };
        let keys: Vec<_> = (0..keys.len()).map(name).collect();
        let names: Vec<_> = keys.iter().map(String::as_str).collect();
        let mut layout =
            Layout::new(&names, names.iter().map(|key| fields::role(key)).collect(), times, is_numeric, source);
        layout.drop_states(&names, &data);
        let cells = layout.value_fields().iter().flat_map(|index| column(*index));
        let mark: Result<DecimalMark> =
            source.options.decimal.map_or_else(|| numbers::mark_of(cells, separator == b';'), Ok);
        source.line_number = skipped as u64 + 1;
        layout.mark = mark.map_err(|error| source.locate(error))?;
        // A later date may settle the order of the first.
        data.iter().for_each(|row| drop(time.read(row, source)));
        Ok(Some(Self { separator, keys, skipped, time, layout }))
    }

    pub fn read(self, content: Content<'_>, source: &mut Source<'_>) -> Result<()> {
        let keys: Vec<_> = self.keys.iter().map(String::as_str).collect();
        let taken = content.taken.clone();
        let separator = char::from(self.separator).to_string();
        let mut rows = reader(content, self.separator);
        let mut row = StringRecord::new();
        for index in 0.. {
            if !rows.read_record(&mut row).unwrap_or_else(|error| source.give_up(error)) {
                break;
            }
            taken.set(0);
            source.line_number = row.position().map_or(0, csv::Position::line);
            let mut cells = cells_of(&row);
            if index < self.skipped || is_blank(&cells) || cells == keys {
                continue;
            }
            // With more cells than the header has, some are in the wrong column.
            let is_shifted = cells.iter().skip(keys.len()).any(|cell| !cell.is_empty());
            let raw = (self.layout.value_fields().is_empty() || is_shifted).then(|| cells.join(&separator));
            match self.time.read(&cells, source)?.filter(|_| !is_shifted) {
                Some(at) => {
                    cells.resize(keys.len(), "");
                    self.layout.add(&keys, &cells, at, raw.as_deref(), source)?;
                }
                None => source.unplaced(&cells.join(&separator)),
            }
        }
        Ok(())
    }
}

type Row<'a> = Vec<&'a str>;

/// Returns how many rows come before the data, the header among them, and where the time is. A title may have a date
/// too, so the data is the rows of the most usual shape.
fn find_header<'a>(rows: &'a [Row<'a>], source: &mut Source<'_>) -> Option<(usize, Option<&'a Row<'a>>, TimeColumns)> {
    let filled = |row: &Row<'_>| row.iter().filter(|cell| !cell.is_empty()).count();
    let names_time = |row: &Row<'_>| row.iter().any(|key| fields::role(key) == Role::Time(0));
    let may_name_time = |row: &&Row<'_>| row.iter().any(|key| matches!(fields::role(key), Role::Time(_)));
    let likely = rows.iter().filter(|row| filled(row) >= 2).filter(may_name_time).min_by_key(|row| !names_time(row));
    let likely = likely.map_or(&[][..], |row| row);
    let shapes = Vec::from_iter(rows.iter().map(|row| {
        let time = (row.len() >= 2 && !is_blank(row)).then(|| TimeColumns::in_row(likely, row, source)).flatten();
        time.map(|time| (time.main, row.len()))
    }));
    let mut counts = HashMap::new();
    shapes.iter().flatten().for_each(|shape| *counts.entry(*shape).or_insert(0) += 1);
    let (main, width) = shapes.iter().flatten().copied().max_by_key(|shape| counts[shape])?;
    let is_header = |(row, shape): &(&Row<'_>, &Option<(usize, usize)>)| {
        shape.is_none_or(|(own, _)| own != main)
            && 2 * filled(row) >= width
            && row.len() + 1 >= width
            && row.iter().any(|cell| cell.contains(char::is_alphabetic))
    };
    let first = shapes.iter().position(|shape| *shape == Some((main, width)))?;
    let above = rows[..first].iter().zip(&shapes).enumerate().filter(|(_, row)| is_header(row));
    let header = above.max_by_key(|(_, (row, _))| (names_time(row), filled(row))).map(|(place, (row, _))| (place, row));
    let skipped = header.map_or(first, |(place, _)| place + 1);
    let is_data = |shape: &&Option<(usize, usize)>| shape.is_some_and(|(own, _)| own == main);
    let is_regular = 2 * shapes[skipped..].iter().filter(is_data).count()
        >= rows[skipped..].iter().filter(|row| !is_blank(row)).count();
    // A log's banner is no header, and the milliseconds after its times' comma are no column.
    let header = header.map(|(_, row)| row).filter(|header| {
        let is_named = header.get(main).is_some_and(|key| key.is_empty() || matches!(fields::role(key), Role::Time(_)));
        is_named
            || header.len() == width
                && counts[&(main, width)] == counts.values().sum::<i32>()
                && header.iter().all(|key| key.len() < 60)
                && !rows[first].iter().any(|cell| {
                    cell.get(3..4) == Some(" ") && cell[..3].parse::<u16>().is_ok() && !numbers::is_number(cell)
                })
    });
    let time = TimeColumns::in_row(header.map_or(&[], |header| header), &rows[first], source)?;
    is_regular.then_some((if header.is_some() { skipped } else { first }, header, time))
}
