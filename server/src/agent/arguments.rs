//! Checks a call's arguments against the tool's schema, and mends harmless slips.

use serde_json::{Map, Value};

/// JSON readers give up at some depth, and an event wraps its arguments further.
const DEEPEST: usize = 32;

/// For arguments that do not conform. If they are nested too deeply, they become text.
pub fn storable(value: &Value) -> Value {
    if depth(value) > DEEPEST { value.to_string().into() } else { value.clone() }
}

fn depth(value: &Value) -> usize {
    let inner = value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Map::values));
    inner.map(|inner| depth(inner) + 1).max().unwrap_or(0)
}

/// Returns the mended value, or a sentence that the model can act on. Fields that the schema lacks go to `ignored`.
pub fn conform(value: Value, schema: &Value, name: &str, ignored: &mut Vec<String>) -> Result<Value, String> {
    let wanted = schema["type"].as_str().unwrap_or_default();
    let value = match value {
        // A number, flag, list or object in quotes.
        Value::String(text) if wanted != "string" => serde_json::from_str(&text).unwrap_or(Value::String(text)),
        Value::Number(number) if wanted == "string" => number.to_string().into(),
        other => other,
    };
    match (wanted, value) {
        ("object", Value::Object(fields)) => conform_fields(fields, schema, ignored).map(Value::Object),
        ("object", _) => Err(format!("{name} must be one complete JSON object")),
        ("array", Value::Array(items)) => {
            items.into_iter().map(|item| conform(item, &schema["items"], &format!("each of {name}"), ignored)).collect()
        }
        ("integer", Value::Number(number)) => conform_integer(number.as_f64().unwrap_or(f64::NAN), schema, name),
        ("string", text @ Value::String(_)) => match schema["enum"].as_array() {
            Some(choices) if !choices.contains(&text) => Err(format!("{name} must be one of {}", schema["enum"])),
            _ => Ok(text),
        },
        ("boolean", flag @ Value::Bool(_)) => Ok(flag),
        _ => Err(format!("{name} must be of type {wanted}")),
    }
}

fn conform_fields(
    fields: Map<String, Value>,
    schema: &Value,
    ignored: &mut Vec<String>,
) -> Result<Map<String, Value>, String> {
    let mut checked = Map::new();
    for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        let Some(property) = schema["properties"].get(&key) else {
            ignored.push(format!("`{key}`"));
            continue;
        };
        let value = conform(value, property, &format!("`{key}`"), ignored)?;
        checked.insert(key, value);
    }
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match required.find(|key| !checked.contains_key(*key)) {
        Some(key) => Err(format!("`{key}` is missing")),
        None => Ok(checked),
    }
}

fn conform_integer(number: f64, schema: &Value, name: &str) -> Result<Value, String> {
    let least = schema["minimum"].as_f64().unwrap_or(0.0);
    let most = schema["maximum"].as_f64().unwrap_or(u32::MAX.into());
    match number.fract() == 0.0 && (least..=most).contains(&number) {
        true => Ok((number as i64).into()),
        false => Err(format!("{name} must be a whole number from {least} to {most}")),
    }
}
