//! Records with named fields: a table's rows, JSON objects and logfmt. The names say whether a record holds samples,
//! an entry of a log, or a change.

use std::collections::HashSet;
use std::fmt::Write;

use super::levels;
use super::numbers::{self, DecimalMark};
use super::source::{Source, kind_of_change};
use crate::error::Result;
use crate::logs::{Entry, Level};
use crate::time::Millis;

const REQUEST_FIELDS: [&str; 7] = ["method", "path", "url", "uri", "route", "endpoint", "request"];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Of several, the one with the lowest number is the record's.
    Time(u8),
    Level,
    Message,
    Status,
    Duration,
    /// In a long table, the series' name and its value.
    Name,
    Value,
    /// It is no measurement, even if it is a number.
    Label,
    Other,
}

pub fn role(key: &str) -> Role {
    let own = key.split([' ', '(', '[']).take_while(|word| !word.ends_with([')', ']'])).collect::<String>();
    let mut name = own.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let is_id = name.ends_with("_id") || own.ends_with("Id");
    name.retain(|c| c.is_alphanumeric());
    match name.as_str() {
        "time" | "timestamp" | "ts" | "t" | "datetime" | "date" | "at" | "when" | "firsttimestamp" => Role::Time(0),
        "level" | "lvl" | "severity" | "loglevel" | "levelname" | "errorseverity" | "severitytext" => Role::Level,
        "msg" | "message" | "log" | "event" | "body" | "line" | "text" | "description" | "summary" | "subject" => {
            Role::Message
        }
        "status" | "statuscode" | "code" | "httpstatus" | "responsecode" => Role::Status,
        "requesttime" | "responsetime" | "took" | "tookms" | "responsetimems" => Role::Duration,
        "metric" | "name" | "series" | "metricname" | "measurement" | "field" | "variable" => Role::Name,
        "value" | "val" | "metricvalue" => Role::Value,
        "id" | "pid" | "port" | "le" | "quantile" | "shard" | "partition" | "instance" | "host" | "node"
        | "version" => Role::Label,
        _ if is_id => Role::Label,
        _ if ["duration", "latency", "elapsed"].iter().any(|start| name.starts_with(start)) => Role::Duration,
        _ if name.starts_with("creat") => Role::Time(2),
        _ if own.ends_with("_at") || own.ends_with("At") || ["time", "date"].iter().any(|word| name.contains(word)) => {
            Role::Time(1)
        }
        _ => Role::Other,
    }
}

/// What becomes of records that have the same fields.
pub struct Layout {
    roles: Vec<Role>,
    /// The fields that hold samples. Without any, a record is an entry.
    values: Vec<usize>,
    labels: Vec<usize>,
    kind_of_change: Option<&'static str>,
    /// Those that hold the record's own time.
    times: Vec<usize>,
    pub mark: DecimalMark,
}

impl Layout {
    pub fn new(
        keys: &[&str],
        roles: Vec<Role>,
        times: Vec<usize>,
        is_number: impl Fn(usize) -> bool,
        source: &Source<'_>,
    ) -> Self {
        let has = |role| roles.contains(&role);
        let others = || (0..keys.len()).filter(|index| !times.contains(index));
        let has_text = |role| others().any(|index| roles[index] == role && !is_number(index));
        let measures = others().filter(|index| roles[*index] == Role::Other && is_number(*index)).count();
        let names_request =
            || keys.iter().any(|key| REQUEST_FIELDS.iter().any(|name| key.to_lowercase().ends_with(name)));
        let is_request =
            has(Role::Status) && has(Role::Duration) && !has(Role::Value) && (measures == 0 || names_request());
        let is_log = has_text(Role::Level) || has_text(Role::Message) || is_request;
        let is_long = !is_log
            && (has(Role::Name) || measures == 0)
            && others().any(|index| roles[index] == Role::Value && is_number(index));
        let is_measured = is_long && has(Role::Name) || measures >= others().filter(|index| !is_number(*index)).count();
        let is_value = |index: &usize| match is_long {
            true => roles[*index] == Role::Value,
            false => !matches!(roles[*index], Role::Label | Role::Status) && is_number(*index),
        };
        // A service may put its release in every entry, but then it gives a level too.
        let named_kind = || others().filter(|index| !is_number(*index)).find_map(|index| kind_of_change(keys[index]));
        let kind_of_change = match has(Role::Level) || has(Role::Duration) && source.kind_of_change.is_none() {
            true => None,
            false => source
                .kind_of_change
                .filter(|_| !others().all(&is_number))
                .or_else(|| named_kind().filter(|_| !is_measured)),
        };
        let holds_samples = !is_log && kind_of_change.is_none();
        let values: Vec<_> = others().filter(|index| holds_samples && is_value(index)).collect();
        let labels = others()
            .filter(|index| holds_samples && !is_value(index) && !matches!(roles[*index], Role::Time(_)))
            .collect();
        Self { roles, values, labels, kind_of_change, times, mark: DecimalMark::Point }
    }

    /// A status or a release that changes with time would cut each series in two. It is kept only if `rows` need it
    /// to be told apart.
    pub fn drop_states(&mut self, keys: &[&str], rows: &[&Vec<&str>]) {
        let is_state = |index: &usize| {
            self.roles[*index] == Role::Status
                || keys[*index].eq_ignore_ascii_case("version")
                || kind_of_change(keys[*index]).is_some()
        };
        let kept = Vec::from_iter(self.labels.iter().copied().filter(|index| !is_state(index)));
        let identities =
            rows.iter().map(|row| Vec::from_iter(self.times.iter().chain(&kept).map(|index| row.get(*index))));
        if HashSet::<_>::from_iter(identities).len() == rows.len() {
            self.labels = kept;
        }
    }

    pub fn value_fields(&self) -> &[usize] {
        &self.values
    }

    /// `raw` gives the record as it is in the file.
    pub fn add(
        &self,
        keys: &[&str],
        cells: &[&str],
        at: Millis,
        raw: Option<&str>,
        source: &mut Source<'_>,
    ) -> Result<()> {
        if !self.values.is_empty() {
            return self.add_samples(keys, cells, at, source);
        }
        self.add_entry(keys, cells, at, raw, source);
        Ok(())
    }

    fn add_samples(&self, keys: &[&str], cells: &[&str], at: Millis, source: &mut Source<'_>) -> Result<()> {
        let is_long = self.roles[self.values[0]] == Role::Value;
        let name = self.labels.iter().copied().find(|index| is_long && self.roles[*index] == Role::Name);
        let mut labels = String::new();
        for index in self.labels.iter().copied().filter(|index| Some(*index) != name && !cells[*index].is_empty()) {
            write!(labels, "{}{}={}", if labels.is_empty() { '{' } else { ',' }, keys[index], cells[index]).ok();
        }
        labels.extend((!labels.is_empty()).then_some('}'));
        let mut series = String::new();
        for &index in &self.values {
            series.clear();
            series.extend([name.map_or(keys[index], |name| cells[name]), &labels]);
            match numbers::parse(cells[index], self.mark) {
                Some(value) => source.sample(&series, at, value)?,
                None if numbers::is_missing(cells[index]) => {}
                None => source.unread_value(cells[index]),
            }
        }
        Ok(())
    }

    fn add_entry(&self, keys: &[&str], cells: &[&str], at: Millis, raw: Option<&str>, source: &mut Source<'_>) {
        let with = |role| (0..keys.len()).filter(move |index| self.roles[*index] == role);
        let message = with(Role::Message).next();
        let stated = with(Role::Level).next();
        let mut text = Vec::from_iter(stated.into_iter().chain(message).map(|index| cells[index].trim())).join(" ");
        let is_shown = |index: &usize| !self.times.contains(index) && ![message, stated].contains(&Some(*index));
        for index in (0..keys.len()).filter(is_shown).filter(|index| !cells[*index].is_empty()) {
            let quote = if cells[index].contains(' ') { "\"" } else { "" };
            text.extend([if text.is_empty() { "" } else { " " }, keys[index], "=", quote, cells[index], quote]);
        }
        let message = message.map_or("", |index| cells[index]);
        let by_status =
            with(Role::Status).find_map(|index| levels::of_status(cells[index]).or(levels::named(cells[index])));
        let level =
            stated.and_then(|index| levels::of_field(cells[index])).or_else(|| levels::stated(message)).max(by_status);
        let level = level
            .unwrap_or_else(|| if self.kind_of_change.is_some() { Level::Info } else { levels::from_words(&text) });
        let duration = with(Role::Duration).find_map(|index| numbers::parse(cells[index], self.mark));
        let entry =
            Entry { at, line_number: source.line_number, level, text: &text, raw: raw.unwrap_or(&text), duration };
        source.entry(&entry, self.kind_of_change);
    }
}

/// The field that holds a record's time, and that time.
pub fn time_of(roles: &[Role], cells: &[&str], source: &mut Source<'_>) -> Result<Option<(usize, Millis)>> {
    for rank in 0..=3 {
        for (index, (role, cell)) in roles.iter().zip(cells).enumerate() {
            // Under any other name, a number is not taken for a time.
            let fits =
                if rank < 3 { *role == Role::Time(rank) } else { cell.len() < 50 && cell.contains([':', '-', '/']) };
            if fits && let Some(at) = source.times.whole(cell)? {
                return Ok(Some((index, at)));
            }
        }
    }
    Ok(None)
}

/// A record that has fields of its own. Returns false if it has no time, and none is given.
pub fn add_record(
    keys: &[&str],
    cells: &[&str],
    given: Option<Millis>,
    raw: Option<&str>,
    source: &mut Source<'_>,
) -> Result<bool> {
    let roles: Vec<_> = keys.iter().map(|key| role(key)).collect();
    let own = time_of(&roles, cells, source)?;
    let Some(at) = given.or(own.map(|(_, at)| at)) else { return Ok(false) };
    let is_number =
        |index: usize| numbers::is_missing(cells[index]) || numbers::parse(cells[index], DecimalMark::Point).is_some();
    let layout = Layout::new(keys, roles, Vec::from_iter(own.map(|(index, _)| index)), is_number, source);
    layout.add(keys, cells, at, raw, source).map(|()| true)
}
