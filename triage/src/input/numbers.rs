//! Numbers as tables and dashboards write them.

use std::sync::LazyLock;

use jiff::SignedDuration;
use regex::Regex;

use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// A dashboard changes the unit from row to row. Each is given in the smallest usual one of its kind.
#[rustfmt::skip]
const UNITS: [(&str, f64); 24] = [
    ("", 1.0), ("%", 1.0), ("k", 1e3), ("K", 1e3), ("M", 1e6), ("Mil", 1e6),
    ("ns", 1e-6), ("µs", 1e-3), ("us", 1e-3), ("ms", 1.0), ("s", 1e3), ("min", 6e4), ("mins", 6e4),
    ("B", 1.0), ("kB", 1e3), ("KB", 1e3), ("MB", 1e6), ("GB", 1e9),
    ("KiB", 1024.0), ("MiB", 1_048_576.0), ("GiB", 1_073_741_824.0), ("Ki", 1024.0), ("Mi", 1_048_576.0), ("Gi", 1_073_741_824.0),
];
const RATES: [&str; 3] = ["req/s", "ops/s", "/s"];
const MISSING: [&str; 14] =
    ["", "-", "–", "—", "nan", "null", "none", "na", "n/a", "#n/a", "undefined", "inf", "+inf", "-inf"];

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let digits = r"[0-9]{1,3}(?:[,.'’ \u{a0}\u{202f}][0-9]{3})+(?:[.,][0-9]+)?|[0-9]*[.,]?[0-9]+(?:[eE][+-]?[0-9]+)?";
    Regex::new(&format!(r"^'?(?P<sign>[-+−(]?)[$€£]?(?P<digits>{digits})\)?\s?(?P<unit>[^0-9\s]*)$"))
        .expect("it is valid")
});

pub fn is_missing(text: &str) -> bool {
    MISSING.iter().any(|missing| missing.eq_ignore_ascii_case(text))
}

pub fn parse(text: &str, mark: DecimalMark) -> Option<f64> {
    if let Some(plain) = text.parse::<f64>().ok().filter(|_| mark == DecimalMark::Point || !text.contains('.')) {
        return plain.is_finite().then_some(plain);
    }
    // Most lines of a log have a duration like this, and the pattern is slow to take apart.
    let (digits, unit) = text.split_at(text.bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.')).count());
    if let ("ms" | " ms", Ok(plain), DecimalMark::Point) = (unit, digits.parse::<f64>(), mark) {
        return plain.is_finite().then_some(plain);
    }
    let text = RATES.iter().find_map(|rate| text.strip_suffix(rate)).unwrap_or(text).trim_end();
    let Some(parts) = NUMBER.captures(text) else {
        // As Go writes a minute or more.
        return text
            .ends_with('s')
            .then(|| text.parse().ok())
            .flatten()
            .map(|length: SignedDuration| length.as_millis_f64());
    };
    let factor = UNITS.iter().find(|(unit, _)| *unit == &parts["unit"])?.1;
    let decimal = if mark == DecimalMark::Point { '.' } else { ',' };
    if mark_in(&parts["digits"]).is_some_and(|own| own != mark) {
        return None;
    }
    let kept = parts["digits"].chars().filter(|c| c.is_ascii_alphanumeric() || [decimal, '-', '+'].contains(c));
    let sign = if ["", "+"].contains(&&parts["sign"]) { 1.0 } else { -1.0 };
    kept.collect::<String>().replace(',', ".").parse::<f64>().ok().map(|number| sign * number * factor)
}

pub fn is_number(text: &str) -> bool {
    parse(text, DecimalMark::Point).or_else(|| parse(text, DecimalMark::Comma)).is_some()
}

/// The decimal mark, if the digits leave no doubt.
fn mark_in(digits: &str) -> Option<DecimalMark> {
    let (before, after) = digits.rsplit_once(['.', ','])?;
    let (last, other) = match digits[before.len()..].starts_with('.') {
        true => (DecimalMark::Point, DecimalMark::Comma),
        false => (DecimalMark::Comma, DecimalMark::Point),
    };
    let may_group = after.len() == 3 && (1..=3).contains(&before.len()) && !before.starts_with('0');
    if before.contains(&digits[before.len()..=before.len()]) { Some(other) } else { (!may_group).then_some(last) }
}

/// The mark of a table with these cells. `is_european` says that its separator suggests a decimal comma.
pub fn mark_of<'a>(cells: impl Iterator<Item = &'a str>, is_european: bool) -> Result<DecimalMark> {
    let mut doubtful = None;
    for digits in
        cells.filter(|cell| cell.contains(['.', ','])).filter_map(|cell| NUMBER.captures(cell)?.name("digits"))
    {
        match mark_in(digits.as_str()) {
            Some(mark) => return Ok(mark),
            None => doubtful = doubtful.or(Some(digits.as_str()).filter(|digits| is_european || digits.contains(','))),
        }
    }
    doubtful.map_or(Ok(DecimalMark::Point), |digits| Err(Error::AmbiguousNumber(digits.to_owned())))
}
