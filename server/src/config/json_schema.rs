//! Makes `glovebox.schema.json` from the types, with the descriptions of `docs/configuration.md`. So the three agree.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{Config, JSON_SCHEMA};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../glovebox.schema.json");

/// What the reference says of each key, under a name such as `projects.NAME.network`.
fn reference() -> BTreeMap<String, String> {
    let text = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/configuration.md")).unwrap();
    let text = regex::Regex::new(r"\[([^\[\]]+)\]\([^)]+\)").unwrap().replace_all(&text, "$1").into_owned();
    let mut meanings = BTreeMap::new();
    for section in text.split("\n## ").skip_while(|section| !section.starts_with("Top level")) {
        let (heading, body) = section.split_once("\n\n").unwrap();
        let table = heading.strip_prefix('`').map_or("", |name| name.trim_matches(['`', '[', ']']));
        let first = body.split("\n\n").next().filter(|first| !first.starts_with('|')).unwrap_or_default();
        meanings.insert(table.trim_end_matches(".NAME").to_owned(), first.replace('\n', " "));
        for row in body.lines().filter(|line| line.starts_with("| `")) {
            let cells = Vec::from_iter(row.trim_matches('|').split('|').map(str::trim));
            let default = match cells[1] {
                "" => String::new(),
                text if text.starts_with("required") => format!("\n\nIt is {text}."),
                text => format!("\n\nDefault: {text}"),
            };
            for key in cells[0].split('`').skip(1).step_by(2) {
                let key = format!("{table}.{key}").trim_start_matches('.').to_owned();
                meanings.insert(key, format!("{}{default}", cells[cells.len() - 1]).trim().to_owned());
            }
        }
    }
    meanings
}

/// Takes each description out of `meanings`. A key without a row must be named in that of the key around it.
fn describe(schema: &mut Value, key: &str, around: &str, meanings: &mut BTreeMap<String, String>) {
    let Some(fields) = schema.as_object_mut() else { return };
    // Comments in the code are not written for users, and TOML has no null.
    fields.retain(|name, _| !["description", "default", "format", "title"].contains(&name.as_str()));
    if let Some(Value::Array(choices)) = fields.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::Array(types)) = fields.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types.clone()[..] {
            fields["type"] = only.clone();
        }
    }
    let is_secret = fields.contains_key("maxProperties");
    let properties = fields.get_mut("properties").and_then(Value::as_object_mut).filter(|_| !is_secret);
    for (name, inner) in properties.into_iter().flatten() {
        let key = format!("{key}.{name}").trim_start_matches('.').to_owned();
        let meaning = meanings.remove(&key);
        assert!(meaning.is_some() || around.contains(name.as_str()), "`{key}` is not in the reference");
        describe(inner, &key, meaning.as_deref().unwrap_or_default(), meanings);
        meaning.into_iter().filter(|text| !text.is_empty()).for_each(|text| inner["description"] = text.into());
    }
    for (name, key) in [("additionalProperties", format!("{key}.NAME")), ("items", key.to_owned())] {
        fields.get_mut(name).into_iter().for_each(|inner| describe(inner, &key, around, meanings));
    }
}

#[test]
fn the_json_schema_agrees_with_the_types_and_the_reference() {
    let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut schema = json!(generator.into_root_schema_for::<Config>());
    let mut meanings = reference();
    meanings.remove("");
    describe(&mut schema, "", "", &mut meanings);
    assert_eq!(Vec::from_iter(meanings.keys()), [""; 0], "the reference has keys that do not exist");
    schema["title"] = "glovebox.toml".into();
    let text = format!("{schema:#}\n");
    if text != JSON_SCHEMA {
        std::fs::write(FILE, text).unwrap();
        panic!("glovebox.schema.json was out of date. It is rewritten now, so commit it");
    }
}
