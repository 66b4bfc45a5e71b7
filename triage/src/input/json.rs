//! JSON: the answers of Prometheus, Loki and CloudWatch, lists of records, and single objects. A list is read one item at a time.

use std::cell::Cell;
use std::fmt;
use std::io::BufReader;

use serde_core::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, json};

use super::source::{Content, Source};
use super::{fields, lines};
use crate::error::{Error, Result};
use crate::time::Millis;

const MOST_FIELDS: usize = 500;

/// Otherwise it has an object on each line, or is no JSON.
pub fn is_document(head: &str) -> bool {
    let head = head.trim_start();
    let first_line = head.lines().next().unwrap_or_default();
    match serde_json::from_str::<Map<String, Value>>(first_line) {
        Ok(object) => {
            head.trim_end().len() == first_line.trim_end().len() && !object.contains_key("msg") || holds_series(&object)
        }
        Err(error) if head.starts_with('{') => {
            error.is_eof() && !head.lines().nth(1).is_some_and(|line| line.starts_with('{'))
        }
        Err(_) => head.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']'])),
    }
}

fn holds_series(object: &Map<String, Value>) -> bool {
    object.get("data").is_some_and(|data| data["result"].is_array())
        || object.contains_key("metric") && object.contains_key("values")
}

fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn flatten(prefix: &str, object: &Map<String, Value>, fields: &mut Vec<(String, String)>) {
    for (key, value) in object {
        match value {
            _ if fields.len() == MOST_FIELDS => return,
            Value::Object(inner) => flatten(&format!("{prefix}{key}."), inner, fields),
            _ => fields.push((format!("{prefix}{key}"), text_of(value))),
        }
    }
}

/// Returns false if it has no time, and none is given.
pub fn add_object(
    object: &Map<String, Value>,
    given: Option<Millis>,
    raw: Option<&str>,
    source: &mut Source<'_>,
) -> Result<bool> {
    if let (Some(Value::Array(times)), Some(Value::Array(values))) = (object.get("Timestamps"), object.get("Values")) {
        let pairs = Vec::from_iter(times.iter().zip(values).map(|(at, value)| json!([at, value])));
        let name = Map::from_iter(object.get("Label").map(|label| ("__name__".to_owned(), label.clone())));
        return add_series(&name, &pairs, source).map(|()| true);
    }
    let pairs = object.get("values").and_then(Value::as_array).map(Vec::as_slice);
    let pairs = pairs.or(object.get("value").filter(|pair| pair.is_array()).map(std::slice::from_ref));
    match (object.get("metric").and_then(Value::as_object), object.get("stream"), pairs) {
        (Some(labels), _, Some(pairs)) => add_series(labels, pairs, source).map(|()| true),
        (_, Some(_), Some(pairs)) => add_lines(pairs, source).map(|()| true),
        _ => {
            let mut fields = Vec::new();
            flatten("", object, &mut fields);
            let (keys, cells): (Vec<_>, Vec<_>) =
                fields.iter().map(|(key, cell)| (key.as_str(), cell.as_str())).unzip();
            let has_history = source.kind_of_change.is_some() && add_history(object, source)?;
            Ok(fields::add_record(&keys, &cells, given, raw, source)? || has_history)
        }
    }
}

/// A flag may list its own changes. Each gets the flag's first field, which is its name.
fn add_history(object: &Map<String, Value>, source: &mut Source<'_>) -> Result<bool> {
    let mut has_any = false;
    for change in object.values().filter_map(Value::as_array).flatten().filter_map(Value::as_object) {
        let name = object.iter().take(1).filter(|(_, name)| name.is_string());
        let named = name.chain(change).map(|(key, value)| (key.clone(), value.clone()));
        has_any |= add_object(&named.collect(), None, None, source)?;
    }
    Ok(has_any)
}

fn add_series(labels: &Map<String, Value>, pairs: &[Value], source: &mut Source<'_>) -> Result<()> {
    let others =
        labels.iter().filter(|(key, _)| *key != "__name__").map(|(key, value)| format!("{key}={}", text_of(value)));
    let name = match (labels.get("__name__").map(text_of), Vec::from_iter(others).join(",")) {
        (Some(name), others) if others.is_empty() => name,
        (name, others) => format!("{}{{{others}}}", name.unwrap_or_default()),
    };
    for pair in pairs {
        match (source.times.whole(&text_of(&pair[0]))?, text_of(&pair[1]).parse()) {
            (Some(at), Ok(value)) if !f64::is_infinite(value) => source.sample(&name, at, value)?,
            (None, _) => source.unplaced(&pair.to_string()),
            _ => source.unread_value(&pair.to_string()),
        }
    }
    Ok(())
}

fn add_lines(pairs: &[Value], source: &mut Source<'_>) -> Result<()> {
    for pair in pairs {
        match source.times.whole(&text_of(&pair[0]))? {
            Some(at) => lines::add_single(&text_of(&pair[1]), at, source)?,
            None => source.unplaced(&pair.to_string()),
        }
    }
    Ok(())
}

/// Goes down through objects to the lists in them, and adds each item. It gives back all that is no such item.
struct Walk<'w, 's> {
    source: &'w mut Source<'s>,
    taken: &'w Cell<usize>,
    failure: &'w mut Option<Error>,
}

impl<'s> Walk<'_, 's> {
    fn inner(&mut self) -> Walk<'_, 's> {
        Walk { source: self.source, taken: self.taken, failure: self.failure }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        json.deserialize_any(self)
    }
}

macro_rules! visit_as_they_are {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Value, E> { Ok(value.into()) })*
    };
}

impl<'de> Visitor<'de> for Walk<'_, '_> {
    type Value = Value;

    visit_as_they_are!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = map.next_key()? {
            object.insert(key, map.next_value_seed(self.inner())?);
        }
        Ok(object.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut rest = Vec::new();
        while let Some(item) = items.next_element()? {
            let Value::Object(object) = &item else {
                rest.push(item);
                continue;
            };
            // What is kept counts towards the size of the record around it.
            self.taken.set(rest.len() * size_of::<Value>());
            self.source.line_number += 1;
            match add_object(object, None, None, self.source) {
                Ok(true) => {}
                Ok(false) => self.source.unplaced(&item.to_string()),
                Err(error) => return Err(de::Error::custom(self.failure.insert(error))),
            }
        }
        Ok(rest.into())
    }
}

/// An object that holds no list of records is a record itself, or has its records by name.
fn add_rest(name: &str, object: &Map<String, Value>, source: &mut Source<'_>) -> Result<bool> {
    let is_time = |(key, value): (&String, &Value)| {
        value.is_string() && matches!(fields::role(key), fields::Role::Time(_))
            || fields::role(key) == fields::Role::Time(0)
    };
    let mut has_any = false;
    if !object.iter().any(is_time) {
        for (name, inner) in object.iter().filter_map(|(name, inner)| Some((name, inner.as_object()?))) {
            has_any |= add_rest(name, inner, source)?;
        }
    }
    source.line_number += u64::from(!has_any);
    let named = (!name.is_empty()).then(|| ("name".to_owned(), name.into()));
    Ok(has_any || add_object(&named.into_iter().chain(object.clone()).collect(), None, None, source)?)
}

pub fn read(content: Content<'_>, source: &mut Source<'_>) -> Result<()> {
    let taken = content.taken.clone();
    let mut failure = None;
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(content));
    while json.end().is_err() {
        let records = source.line_number;
        taken.set(0);
        match (Walk { source, taken: &taken, failure: &mut failure }).deserialize(&mut json) {
            Ok(Value::Object(rest)) if source.line_number == records && !holds_series(&rest) => {
                if !add_rest("", &rest, source)? {
                    source.unplaced(&Value::Object(rest).to_string());
                }
            }
            Ok(_) => {}
            Err(error) if failure.is_none() => {
                source.line_number = 0;
                source.give_up::<()>(error);
                break;
            }
            Err(_) => break,
        }
    }
    failure.map_or(Ok(()), Err)
}
