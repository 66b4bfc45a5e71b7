//! The usual spellings of a time and its zone.

use std::ops::Range;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use regex::bytes::{CaptureLocations, Regex};

use crate::error::{Error, Result};

/// Since 1970, in UTC.
pub type Millis = i64;
pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

/// How far into a line its time may begin.
const LATEST_START: usize = 200;
pub const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// With their offsets in minutes.
#[rustfmt::skip]
const ZONES: [(&str, i32); 33] = [
    ("Z", 0), ("UTC", 0), ("GMT", 0), ("WET", 0), ("WEST", 60), ("BST", 60), ("CET", 60), ("CEST", 120), ("MEZ", 60),
    ("MESZ", 120), ("EET", 120), ("EEST", 180), ("SAST", 120), ("MSK", 180), ("SGT", 480), ("HKT", 480), ("AWST", 480),
    ("JST", 540), ("KST", 540), ("ACST", 570), ("AEST", 600), ("AEDT", 660), ("NZST", 720), ("NZDT", 780), ("BRT", -180),
    ("EDT", -240), ("EST", -300), ("CDT", -300), ("MDT", -360), ("MST", -420), ("PDT", -420), ("PST", -480), ("HST", -600),
];
/// Each stands for several zones, of which one is given as an example.
const AMBIGUOUS_ZONES: [(&str, &str); 3] =
    [("CST", "America/Chicago"), ("IST", "Asia/Kolkata"), ("AST", "America/Halifax")];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

/// What a spelling can capture. `A`, `B` and `C` are a date's numbers in an order that is not known.
#[derive(Clone, Copy)]
#[rustfmt::skip]
enum Part { Year, LateYear, Month, Day, A, B, C, Hour, Minute, Second, Fraction, Half, Zone, LateZone, Epoch }
const PART_NAMES: [&str; 15] = ["y", "y2", "m", "d", "a", "b", "c", "h", "mi", "s", "f", "half", "z", "z2", "epoch"];

struct Spelling {
    pattern: Regex,
    /// By [`Part`].
    groups: [Option<usize>; 15],
}

static SPELLINGS: LazyLock<Vec<Spelling>> = LazyLock::new(|| {
    let names = ZONES.map(|(name, _)| name).join("|") + "|" + &AMBIGUOUS_ZONES.map(|(name, _)| name).join("|");
    let region = r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|Etc)/[\w/+-]+";
    let offset = r"(?:UTC|GMT)[+-]\d\d?(?::?\d\d)?|[+-]\d\d(?::?\d\d)?";
    let zone = format!(r"(?: ?(?P<z>{offset}|(?-i:{names})|utc|z|{region})\b(?: (?-i:{names})\b|\[[\w/]+\])?)?");
    let seconds = r"(?P<s>\d\d)(?:[.,:](?P<f>\d{1,9}))?";
    let half = r"(?:(?: |\xc2\xa0|\xe2\x80\xaf)?(?P<half>[ap])\.?m\b\.?)?";
    let clock = format!(r"(?:T|,? at +|[ _,:@-]{{1,3}})(?P<h>\d\d?)[:.](?P<mi>\d\d)(?:[:.]{seconds})?{half}{zone}");
    let month = "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|\
                 oct(?:ober)?|nov(?:ember)?|dec(?:ember)?";
    let weekday = r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?,? +)?";
    let day = r"(?P<d>\d\d?)(?:st|nd|rd|th)?";
    let year = r"(?:19|20)\d\d";
    let patterns = [
        format!(r"{weekday}(?P<y>{year})[-/.](?P<m>\d\d?|{month})[-/.](?P<d>\d\d?)(?:{clock})?"),
        format!(r"{weekday}{day}\.?[-/ ](?P<m>{month})\.?(?:[-/ ,]+(?P<y>{year})|[-/](?P<y2>\d\d))?(?:{clock})?"),
        format!(
            r"{weekday}(?P<m>{month})\.? +{day}(?:,? +(?P<y>{year}))?(?:{clock}(?: (?P<y2>{year})\b(?: (?P<z2>{offset}))?)?)?"
        ),
        format!(r"{weekday}(?P<a>\d\d?)[-/.](?P<b>\d\d?)[-/.](?P<c>{year}|\d\d)(?:{clock})?"),
        format!(r"\b(?P<y>{year})(?P<m>\d\d)(?P<d>\d\d)[T _-]?(?P<h>\d\d):?(?P<mi>\d\d):?{seconds}{zone}"),
        // Kubernetes' own programs.
        format!(r"\b(?-i:[IWEF])(?P<m>\d\d)(?P<d>\d\d){clock}"),
        r"^\[?(?P<epoch>[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?)\b".to_owned(),
    ];
    let compile = |pattern: &String| {
        let pattern = Regex::new(&format!("(?i-u){pattern}")).expect("it is valid");
        let groups = PART_NAMES.map(|wanted| pattern.capture_names().position(|name| name == Some(wanted)));
        Spelling { pattern, groups }
    };
    patterns.iter().map(compile).collect()
});

pub fn zone_named(name: &str) -> Result<TimeZone> {
    let fixed = |minutes: i32| Offset::from_seconds(minutes * 60).ok().map(TimeZone::fixed);
    let listed = || fixed(ZONES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?.1);
    let numeric = || {
        let signed = name.trim_start_matches(|c: char| "UTCGMutcgm".contains(c));
        let (sign, digits) =
            signed.strip_prefix('+').map(|rest| (1, rest)).or(signed.strip_prefix('-').map(|rest| (-1, rest)))?;
        let number = i32::from(digits.replace(':', "").parse::<u16>().ok()?);
        fixed(sign * if digits.len() <= 2 { number * 60 } else { number / 100 * 60 + number % 100 })
    };
    listed().or_else(numeric).or_else(|| TimeZone::get(name).ok()).ok_or_else(|| Error::NoZone(name.to_owned()))
}

/// Seconds since 1970, or thousandths, millionths or billionths of them.
fn from_epoch(number: f64) -> Option<Millis> {
    let millis = [1e3, 1.0, 1e-3, 1e-6].map(|factor| number * factor);
    millis.into_iter().find(|millis| (1e12..3e12).contains(millis)).map(|millis| (millis + 1e-3) as Millis)
}

/// Reads the times of one file, and learns from them in which order its dates are.
#[derive(Clone)]
pub struct TimeReader {
    zone: Option<TimeZone>,
    orders: Vec<DateOrder>,
    now: Millis,
    /// A time without a year is put near this.
    pub reference: Option<Millis>,
    pub assumed_year: Option<i16>,
    pub assumed_utc: bool,
    /// The spelling of the last time, and where in its line that began.
    last: (usize, usize),
    locations: Vec<CaptureLocations>,
    last_minute: Option<Minute>,
}

/// The minute of a time, with what stands on either side of its seconds. Taking a time apart is slow, and most
/// lines of a large log differ from the one before only there.
#[derive(Clone)]
struct Minute {
    before: Vec<u8>,
    after: Vec<u8>,
    start: Millis,
}

impl Minute {
    fn time_of(&self, text: &[u8]) -> Option<Millis> {
        let (tens, ones, fraction) = match text.strip_prefix(&self.before[..])?.strip_suffix(&self.after[..])? {
            [tens, ones] => (tens, ones, &[][..]),
            [tens, ones, b'.' | b',' | b':', fraction @ ..] => (tens, ones, fraction),
            _ => return None,
        };
        let is_plain = (b'0'..b'6').contains(tens) && ones.is_ascii_digit() && fraction.iter().all(u8::is_ascii_digit);
        is_plain.then(|| self.start + Millis::from((tens - b'0') * 10 + ones - b'0') * SECOND + millis_of(fraction))
    }
}

/// Of the digits after a decimal mark.
fn millis_of(fraction: &[u8]) -> Millis {
    (0..3).fold(0, |millis, place| millis * 10 + fraction.get(place).map_or(0, |digit| Millis::from(digit - b'0')))
}

impl TimeReader {
    pub fn new(zone: Option<TimeZone>, order: Option<DateOrder>) -> Self {
        Self {
            zone,
            orders: order.map_or(vec![DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd], |order| vec![order]),
            now: Timestamp::now().as_millisecond(),
            reference: None,
            assumed_year: None,
            assumed_utc: false,
            last: (0, 0),
            locations: SPELLINGS.iter().map(|spelling| spelling.pattern.capture_locations()).collect(),
            last_minute: None,
        }
    }

    /// For a reader that starts again. Returns whether it had to assume a year.
    pub fn forget_assumptions(&mut self) -> bool {
        (self.assumed_utc, self.last_minute) = (false, None);
        self.assumed_year.take().is_some()
    }

    pub fn argument(mut self, text: &str) -> Result<Millis> {
        self.whole(text)?.ok_or_else(|| Error::NoTime(text.to_owned()))
    }

    /// Of a text that is a time and nothing else.
    pub fn whole(&mut self, text: &str) -> Result<Option<Millis>> {
        let text = text.trim().trim_start_matches(['\'', '@']);
        match self.first(text, |range, _| range.len() == text.len())? {
            Some((_, at)) => Ok(Some(at)),
            // A spreadsheet rounds such a number to six digits, which leaves no time.
            None => Ok(text.parse().ok().filter(|_| text.len() > 12).and_then(from_epoch)),
        }
    }

    /// A spreadsheet's count of days.
    pub fn serial(&mut self, days: f64) -> Option<Millis> {
        let seconds = (36_526.0..73_050.0).contains(&days).then(|| ((days - 25_569.0) * 86_400.0).round())?;
        let local = TimeZone::UTC.to_datetime(Timestamp::from_second(seconds as i64).ok()?);
        self.in_zone(local, None).ok()?
    }

    /// The first time in a line of a log. A date alone counts only at the line's start.
    pub fn in_line(&mut self, line: &str) -> Result<Option<(Range<usize>, Millis)>> {
        let is_apart = |end: usize| line[end..].starts_with([' ', '\t', ']', '|']) || line[end..].starts_with(": ");
        self.first(line, |range, has_clock| {
            range.start <= LATEST_START
                && (has_clock
                    || range.start <= 42
                        && range.len() >= 10
                        && is_apart(range.end)
                        && line[..range.start].bytes().all(|byte| byte.is_ascii_hexdigit() || b"[ -*#".contains(&byte)))
        })
    }

    fn first(
        &mut self,
        text: &str,
        fits: impl Fn(&Range<usize>, bool) -> bool,
    ) -> Result<Option<(Range<usize>, Millis)>> {
        let start = &text.as_bytes()[..text.len().min(LATEST_START + 80)];
        if let Some(minute) = &self.last_minute
            && let Some(found) = SPELLINGS[self.last.0].pattern.find(start)
            && found.start() <= self.last.1 + 12
            && fits(&found.range(), true)
            && let Some(at) = minute.time_of(found.as_bytes())
        {
            self.last.1 = found.start();
            return Ok(Some((found.range(), at)));
        }
        let mut search = |index: usize| {
            let Spelling { pattern, groups } = &SPELLINGS[index];
            let locations = &mut self.locations[index];
            let mut from = 0;
            loop {
                let range = pattern.captures_read_at(locations, start, from)?.range();
                let has = |part: Part| groups[part as usize].and_then(|group| locations.get(group)).is_some();
                if fits(&range, has(Part::Hour) || has(Part::Epoch)) {
                    return Some((index, range));
                }
                from = range.end;
            }
        };
        let as_before = search(self.last.0).filter(|(_, range)| range.start <= self.last.1 + 12);
        let found = as_before.or_else(|| (0..SPELLINGS.len()).filter_map(search).min_by_key(|(_, range)| range.start));
        let Some((index, range)) = found else { return Ok(None) };
        self.last = (index, range.start);
        self.last_minute = None;
        let places = SPELLINGS[index].groups.map(|group| self.locations[index].get(group?));
        let at =
            self.resolve(&places.map(|place| place.map(|(start, end)| &text[start..end])), &text[range.clone()])?;
        self.last_minute = at.zip(places[Part::Second as usize]).and_then(|(at, seconds)| {
            let (_, end) = places[Part::Fraction as usize].unwrap_or(seconds);
            let [before, after] = [range.start..seconds.0, end..range.end].map(|side| start[side].to_vec());
            let mut minute = Minute { before, after, start: 0 };
            minute.time_of(&start[range.clone()]).map(|past| {
                minute.start = at - past;
                minute
            })
        });
        Ok(at.map(|at| (range, at)))
    }

    fn resolve(&mut self, parts: &[Option<&str>; 15], text: &str) -> Result<Option<Millis>> {
        let part = |part: Part| parts[part as usize];
        let number = |name: Part| part(name).and_then(|digits| digits.parse::<i16>().ok());
        if let Some(epoch) = part(Part::Epoch) {
            return Ok(epoch.parse().ok().and_then(from_epoch));
        }
        let date = match (number(Part::A), number(Part::B), number(Part::C)) {
            (Some(a), Some(b), Some(c)) => self.unordered_date([a, b, c], text)?,
            _ => {
                let by_name = |name: &str| (1..).zip(MONTHS).find(|(_, month)| name[..3].eq_ignore_ascii_case(month));
                let month = number(Part::Month).or_else(|| Some(by_name(part(Part::Month)?)?.0)).unwrap_or(0);
                let day = number(Part::Day).unwrap_or(0);
                match number(Part::Year).or(number(Part::LateYear)) {
                    Some(year) => date(year, month, day),
                    None => part(Part::Hour).and_then(|_| self.yearless_date(month, day)),
                }
            }
        };
        let hour = number(Part::Hour).unwrap_or(0);
        let hour =
            part(Part::Half).map_or(hour, |half| hour % 12 + if half.eq_ignore_ascii_case("p") { 12 } else { 0 });
        let minute = number(Part::Minute).unwrap_or(0);
        let second = number(Part::Second).unwrap_or(0).min(59);
        let millis = millis_of(part(Part::Fraction).unwrap_or_default().as_bytes()) as i32;
        let time = Time::new(hour as i8, minute as i8, second as i8, millis * 1_000_000).ok();
        let Some((date, time)) = date.zip(time) else { return Ok(None) };
        self.in_zone(date.to_datetime(time), part(Part::Zone).or(part(Part::LateZone)))
    }

    fn unordered_date(&mut self, [a, b, c]: [i16; 3], text: &str) -> Result<Option<Date>> {
        // Nobody writes the month first with dots.
        let has_dots = self.orders.len() > 1 && text.chars().find(|c| "-/.".contains(*c)) == Some('.');
        let read = |order: &DateOrder| match order {
            DateOrder::Dmy => date(c, b, a),
            DateOrder::Mdy if !has_dots => date(c, a, b),
            DateOrder::Ymd if !has_dots && c < 100 => date(a, b, c).filter(|date| midnight(*date) < self.now + 2 * DAY),
            _ => None,
        };
        let mut dates: Vec<_> = self.orders.iter().filter_map(|order| Some((*order, read(order)?))).collect();
        // Two digits that would give a later year are no year.
        if c < 100 && dates.iter().any(|(_, date)| midnight(*date) < self.now + 2 * DAY) {
            dates.retain(|(_, date)| midnight(*date) < self.now + 366 * DAY);
        }
        let Some((_, first)) = dates.first().copied() else { return Ok(None) };
        if !has_dots {
            self.orders = dates.iter().map(|(order, _)| *order).collect();
        }
        match dates.into_iter().find(|(_, other)| *other != first) {
            Some((_, other)) => Err(Error::AmbiguousDate(text.to_owned(), first, other)),
            None => Ok(Some(first)),
        }
    }

    /// The one nearest to the reference, or else the latest that is not in the future.
    fn yearless_date(&mut self, month: i16, day: i16) -> Option<Date> {
        let near = self.reference.unwrap_or(self.now);
        let year = TimeZone::UTC.to_datetime(Timestamp::from_millisecond(near).ok()?).year();
        let dates = (year - 1..=year + 1).filter_map(|year| date(year, month, day));
        let past = dates.filter(|date| self.reference.is_some() || midnight(*date) < near + 2 * DAY);
        let date = past.min_by_key(|date| (midnight(*date) - near).abs())?;
        self.assumed_year.get_or_insert(date.year());
        Some(date)
    }

    fn in_zone(&mut self, local: DateTime, name: Option<&str>) -> Result<Option<Millis>> {
        let at = |zone: &TimeZone| zone.to_timestamp(local).ok();
        let is_called =
            |zone: &&TimeZone| at(zone).is_some_and(|at| Some(zone.to_offset_info(at).abbreviation()) == name);
        let ambiguous = AMBIGUOUS_ZONES.iter().find(|(known, _)| Some(*known) == name);
        let given = self.zone.as_ref().filter(|zone| name.is_none() || ambiguous.is_some() || is_called(zone));
        let found = match (given, name, ambiguous) {
            (Some(zone), ..) => at(zone),
            (_, _, Some((name, example))) => return Err(Error::AmbiguousZone((*name).to_owned(), example)),
            (_, Some(name), _) => zone_named(name).ok().and_then(|zone| at(&zone)),
            (_, None, _) => {
                self.assumed_utc = true;
                at(&TimeZone::UTC)
            }
        };
        Ok(found.map(Timestamp::as_millisecond))
    }
}

fn date(year: i16, month: i16, day: i16) -> Option<Date> {
    Date::new(if year < 100 { 2000 + year } else { year }, month.try_into().ok()?, day.try_into().ok()?).ok()
}

fn midnight(date: Date) -> Millis {
    date.duration_since(Date::constant(1970, 1, 1)).as_millis() as Millis
}

/// Such as `2h05m` or `40s`.
pub fn length(millis: Millis) -> String {
    let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")];
    match units.windows(2).find(|pair| millis >= pair[0].0) {
        Some([(large, name), (small, small_name)]) => match millis % large / small {
            0 => format!("{}{name}", millis / large),
            rest => format!("{}{name}{rest:02}{small_name}", millis / large),
        },
        _ if millis < 10 * SECOND => format!("{}s", (millis / 100) as f64 / 10.0),
        _ => format!("{}s", millis / SECOND),
    }
}

/// The shortest round length of time that is at least this long.
pub fn round_length(least: Millis) -> Millis {
    let seconds = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
    seconds
        .map(|seconds| seconds * SECOND)
        .into_iter()
        .find(|round| *round >= least)
        .unwrap_or((least + DAY - 1) / DAY * DAY)
}
