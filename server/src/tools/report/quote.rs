//! Where a quote stands in an output. White space may differ, a gap may be marked, and the signs that a diff or a
//! search puts before each line may be left out. No word or number may be cut in two.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::Regex;

const LONGEST_QUOTE: usize = 8000;
/// A shorter one occurs by chance, so it must stand apart in a short line, as a count does.
const SHORTEST_IN_A_LINE: usize = 3;
/// Further apart, two parts say nothing about each other.
const MOST_LINES_IN_A_GAP: usize = 60;
const LONGEST_GAP: usize = 16 << 10;
/// How many places of its first part are tried for a quote with gaps.
const MOST_STARTS: usize = 20_000;
const MOST_WORDS_COMPARED: usize = 64;
const BETWEEN_WORDS: &str = r"(?:[ \t]*\n(?:[+-]|[!-~]*?[0-9][:\t-])[ \t]*|[ \t\n\r\u{a0}])+";

static GAP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\[(]?(?:\.{3,}|…)[\])]?").expect("it is valid"));

pub struct Quote {
    text: String,
    /// The ways to read it, each as the patterns of its parts. Dots may be a gap, or a part of the output.
    readings: Vec<Vec<Regex>>,
}

fn pattern(part: &str) -> Option<Regex> {
    Regex::new(&Vec::from_iter(part.split_whitespace().map(regex::escape)).join(BETWEEN_WORDS)).ok()
}

/// Whether the text on one side of an edge goes on into the other. Both run away from the edge.
fn goes_on(mut inside: impl Iterator<Item = char>, mut outside: impl Iterator<Item = char>) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c.is_lowercase() || c.is_uppercase();
    match (inside.next(), outside.next(), outside.next()) {
        (Some(last), Some(next), _) if is_word(last) && is_word(next) => true,
        (Some('0'..='9'), Some('.'), Some('0'..='9')) => true,
        (Some('.'), Some('0'..='9'), _) => inside.next().is_some_and(|c| c.is_ascii_digit()),
        _ => false,
    }
}

fn is_whole(output: &str, range: &Range<usize>) -> bool {
    let before = &output[..range.start];
    let found = &output[range.clone()];
    let after = &output[range.end..];
    let is_digit = |c: char| c.is_ascii_digit();
    // A comma groups thousands, unless the quote shows that it parts fields.
    let is_group =
        |digits: &str| digits.chars().take(4).take_while(|c| is_digit(*c)).count() == 3 && !found.contains(',');
    let cuts_thousands = found.ends_with(is_digit) && after.strip_prefix(',').is_some_and(is_group)
        || is_group(found)
            && before.strip_suffix(',').is_some_and(|rest| {
                rest.ends_with(is_digit)
                    && rest
                        .chars()
                        .rev()
                        .take(4)
                        .find(|c| !is_digit(*c))
                        .map_or(rest.len() <= 3, |c| " \n=".contains(c))
            });
    let drops_sign =
        found.starts_with(is_digit) && before.strip_suffix('-').is_some_and(|rest| rest.ends_with([' ', '=', ':']));
    // The `T` of a time, and a line end that JSON has escaped, stand between words.
    let is_parted = before.ends_with("\\n")
        || before.ends_with("\\t")
        || before.strip_suffix('T').is_some_and(|date| date.ends_with(is_digit));
    // A hash or a time may be given without its end, which changes no value.
    let last = found.rsplit(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
    let is_hash = last.len() >= 7
        && last.chars().all(|c| c.is_ascii_hexdigit())
        && !last.chars().all(is_digit)
        && last.contains(is_digit);
    let is_shortened =
        is_hash || last.len() == 2 && found[..found.len() - 2].ends_with(':') && found.matches(':').count() >= 2;
    let cuts_start = !is_parted && goes_on(found.chars(), before.chars().rev());
    !(cuts_start || !is_shortened && goes_on(found.chars().rev(), after.chars()) || cuts_thousands || drops_sign)
}

fn next_place(pattern: &Regex, output: &str, mut from: usize) -> Option<Range<usize>> {
    loop {
        let range = pattern.find_at(output, from)?.range();
        if is_whole(output, &range) {
            return Some(range);
        }
        from = output.ceil_char_boundary(range.start + 1);
    }
}

pub fn line_around(output: &str, at: usize) -> Range<usize> {
    output[..at].rfind('\n').map_or(0, |end| end + 1)..output[at..].find('\n').map_or(output.len(), |end| at + end)
}

impl Quote {
    pub fn new(text: &str) -> Option<Self> {
        let text = Some(text.trim()).filter(|text| text.len() <= LONGEST_QUOTE)?;
        let bare =
            ['`', '"', '\''].iter().find_map(|mark| text.strip_prefix(*mark)?.strip_suffix(*mark)).unwrap_or(text);
        let mut readings = vec![vec![text], vec![bare], GAP.split(bare).collect()];
        readings.iter_mut().for_each(|parts| parts.retain(|part| !part.trim().is_empty()));
        readings.dedup();
        let compile = |parts: Vec<&str>| {
            parts.into_iter().map(pattern).collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty())
        };
        let readings: Vec<_> = readings.into_iter().filter_map(compile).collect();
        (!readings.is_empty()).then(|| Self { text: bare.to_owned(), readings })
    }

    /// Each as the places of its parts.
    pub fn places_in<'a>(&'a self, output: &'a str) -> impl Iterator<Item = Vec<Range<usize>>> + 'a {
        let places = self.readings.iter().flat_map(move |parts| {
            let firsts =
                std::iter::successors(next_place(&parts[0], output, 0), |last| next_place(&parts[0], output, last.end));
            firsts.take(if parts.len() == 1 { usize::MAX } else { MOST_STARTS }).filter_map(move |first| {
                let mut found = vec![first];
                for part in &parts[1..] {
                    let end = found[found.len() - 1].end;
                    let reach = output.floor_char_boundary(end + LONGEST_GAP);
                    let reach = output[end..reach]
                        .match_indices('\n')
                        .nth(MOST_LINES_IN_A_GAP)
                        .map_or(reach, |(at, _)| end + at);
                    found.push(next_place(part, &output[..reach], end)?);
                }
                Some(found)
            })
        });
        places.filter(|parts| {
            let Range { start, end } = parts[0];
            let is_apart = |edge: Option<char>| edge.is_none_or(|c| c.is_whitespace() || "|:=,".contains(c));
            let is_count = || {
                let from = output.floor_char_boundary(start.saturating_sub(100));
                let line = line_around(&output[from..output.ceil_char_boundary(end + 100)], start - from);
                is_apart(output[..start].chars().last()) && is_apart(output[end..].chars().next()) && line.len() <= 80
            };
            parts.iter().map(Range::len).sum::<usize>() >= SHORTEST_IN_A_LINE || is_count()
        })
    }

    /// The line that has the most of the quote's words: their share, the line, and the place of the first in it.
    pub fn nearest_line(&self, output: &str) -> Option<(f64, Range<usize>, usize)> {
        let mut words = Vec::from_iter(
            self.text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(MOST_WORDS_COMPARED),
        );
        words.sort_unstable();
        words.dedup();
        let searcher = AhoCorasick::builder().ascii_case_insensitive(true).build(&words).ok()?;
        let all: usize = words.iter().map(|word| word.len()).sum();
        let mut best = (0, 0..0, 0);
        let mut start = 0;
        for line in output.split('\n') {
            let mut seen = 0u64;
            let mut shared = 0;
            let mut first = None;
            for found in searcher.find_overlapping_iter(line) {
                let bit = 1 << found.pattern().as_usize();
                shared += if seen & bit == 0 { found.len() } else { 0 };
                (seen, first) = (seen | bit, first.or((found.len() > 2).then_some(found.start())));
            }
            if shared > best.0 {
                best = (shared, start..start + line.len(), first.unwrap_or(0));
            }
            start += line.len() + 1;
        }
        (3 * best.0 > all).then(|| (best.0 as f64 / all as f64, best.1, best.2))
    }
}
