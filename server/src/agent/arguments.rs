//! Checks a call's arguments against the tool's schema, and corrects harmless slips.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::{Map, Value};

use crate::cache::Cache;

/// JSON readers give up at some depth, and an event wraps its arguments further.
const DEEPEST: usize = 32;
const SCHEMA_URL: &str = "tool:///arguments";
const MOST_SCHEMA_BYTES: u64 = 256 << 10;
const KEPT_FOR: Duration = Duration::from_hours(24);

type Compiled = Arc<(boon::Schemas, boon::SchemaIndex)>;

/// By their text. Compiling one is most of the work of a check.
static COMPILED: LazyLock<Cache<Compiled>> = LazyLock::new(|| Cache::new(MOST_SCHEMA_BYTES, KEPT_FOR));

fn compile(schema: &Value) -> Result<Compiled, String> {
    let mut compiler = boon::Compiler::new();
    let mut compiled = boon::Schemas::new();
    // The default loader would let a schema refer to the server's files.
    compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
    let index = compiler.add_resource(SCHEMA_URL, schema.clone()).and(compiler.compile(SCHEMA_URL, &mut compiled));
    index.map(|index| Arc::new((compiled, index))).map_err(|error| error.to_string())
}

/// For arguments that do not fit. If they are nested too deeply, they become text.
pub fn storable(value: &Value) -> Value {
    if depth(value) > DEEPEST { value.to_string().into() } else { value.clone() }
}

fn depth(value: &Value) -> usize {
    let inner = value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Map::values));
    inner.map(|inner| depth(inner) + 1).max().unwrap_or(0)
}

pub struct Checked {
    /// The corrected arguments, or a sentence that the model can act on.
    pub input: Result<Value, String>,
    /// The fields that the schema lacks, which were left out.
    pub ignored: Vec<String>,
}

pub fn check(input: &Value, schema: &Value) -> Checked {
    let mut ignored = Vec::new();
    let input = correct(input.clone(), schema, &mut ignored);
    Checked { input: find_mistake(&input, schema).map_or(Ok(input), Err), ignored }
}

fn find_mistake(input: &Value, schema: &Value) -> Option<String> {
    if !input.is_object() {
        return Some("the arguments must be one complete JSON object".to_owned());
    } else if depth(input) > DEEPEST {
        return Some(format!("the arguments may be nested at most {DEEPEST} deep"));
    }
    let text = schema.to_string();
    let size = text.len();
    let compiled = match COMPILED.get_or_make(text, size, || compile(schema)) {
        Ok(compiled) => compiled,
        Err(error) => return Some(format!("the tool's own schema is not valid ({error})")),
    };
    let mistake = compiled.0.validate(input, compiled.1).err()?;
    Some(format!("{:.500}", mistake.causes.first().unwrap_or(&mistake).to_string()))
}

/// Corrects the slips that models make, where the schema names one type and so leaves no doubt.
fn correct(value: Value, schema: &Value, ignored: &mut Vec<String>) -> Value {
    let Some(wanted) = schema["type"].as_str() else { return value };
    let value = match value {
        // A number, flag, list or object in quotes.
        Value::String(text) if wanted != "string" => serde_json::from_str(&text).unwrap_or(Value::String(text)),
        other => other,
    };
    match value {
        Value::Number(number) if wanted == "string" => number.to_string().into(),
        Value::Number(number) if wanted == "integer" && number.is_f64() => {
            number.as_f64().filter(|real| real.fract() == 0.0).map_or(number.into(), |whole| (whole as i64).into())
        }
        Value::Array(items) => items.into_iter().map(|item| correct(item, &schema["items"], ignored)).collect(),
        Value::Object(fields) => {
            let takes_others = ["additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf"];
            let is_closed = schema["properties"].is_object()
                && takes_others.iter().all(|key| schema.get(key).is_none_or(|value| value == false));
            let corrected = fields.into_iter().filter_map(|(key, value)| match schema["properties"].get(&key) {
                Some(property) if value.is_null() && property["type"].is_string() => None,
                Some(property) => Some((key, correct(value, property, ignored))),
                None if is_closed => {
                    ignored.extend((!value.is_null()).then(|| format!("`{key}`")));
                    None
                }
                None => Some((key, value)),
            });
            corrected.collect()
        }
        other => other,
    }
}
