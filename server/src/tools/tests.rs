use glovebox_redact::Redactor;
use serde_json::json;

use super::*;
use crate::event::EventKind;
use crate::id::CallId;

#[test]
fn a_schema_is_derived_with_nothing_that_a_provider_does_not_need() {
    let catalog = Catalog::built_in();
    let properties = json!({
        "command": { "type": "string" },
        "timeout": { "type": "integer", "minimum": 1, "maximum": 3600, "description": "Seconds" },
        "background": { "type": "boolean", "description": "Start a job and return at once" },
        "credentials": { "type": "boolean", "description": "A job has none unless this is true" },
    });
    assert_eq!(
        *catalog.0[0].schema.parameters,
        json!({ "type": "object", "properties": properties, "required": ["command"] })
    );
    for spec in &catalog.0 {
        let mut compiler = boon::Compiler::new();
        compiler.add_resource("tool:///", (*spec.schema.parameters).clone()).unwrap();
        compiler.compile("tool:///", &mut boon::Schemas::new()).expect(&spec.schema.name);
        let mut named = spec.code_argument.iter().chain(&spec.subject_arguments);
        assert!(named.all(|name| spec.schema.parameters["properties"][name].is_object()), "{}", spec.schema.name);
    }
}

#[test]
fn the_subject_of_a_call_is_what_its_spec_says() {
    let schema = ToolSchema {
        name: "dig".into(),
        description: String::new(),
        parameters: json!({ "properties": { "host": {}, "command": {} } }).into(),
    };
    let mut catalog = Catalog::built_in();
    catalog.0.push(ToolSpec::with_schema(schema, |_, _| Box::pin(async { Ok(Outcome::default()) })));
    for (tool, input, subject) in [
        ("bash", json!({ "timeout": 5, "command": "ls" }), Some("ls")),
        ("write", json!({ "content": "text", "path": "note" }), Some("note")),
        ("grep", json!({ "path": "src", "pattern": "oom" }), Some("oom")),
        ("job", json!({ "id": "job_1", "action": "wait" }), Some("wait")),
        ("output", json!({ "id": "call_1" }), Some("call_1")),
        ("output", json!({ "id": "call_1", "pattern": "oom" }), Some("oom")),
        ("service_call", json!({ "service": "tickets", "tool": "search" }), Some("search")),
        ("report", json!({ "cause": "a full disk" }), None),
        ("remember", json!({ "note": "mine" }), None),
        ("dig", json!({ "command": "+short", "host": "db" }), Some("db")),
        ("bash", json!("not an object"), None),
        ("removed", json!({ "command": "ls" }), None),
    ] {
        assert_eq!(catalog.subject_of(tool, &input), subject, "{tool} {input}");
    }
}

#[test]
fn a_tool_that_arrives_at_run_time_is_treated_as_its_spec_says() {
    let schema =
        |name: &str| ToolSchema { name: name.to_owned(), description: String::new(), parameters: json!({}).into() };
    let spec = |name, is_private| ToolSpec {
        is_private,
        ..ToolSpec::with_schema(schema(name), |_, _| Box::pin(async { Ok(Outcome::default()) }))
    };
    let catalog = Catalog(vec![spec("diary", true), spec("tickets", false)]);
    for (tool, is_shown) in [("diary", false), ("tickets", true), ("removed", false)] {
        let started =
            EventKind::ToolStarted { call_id: CallId::default(), tool: tool.into(), input: json!({ "text": "mine" }) };
        assert_eq!(json!(catalog.for_others(Event::new(started))).to_string().contains("mine"), is_shown);
    }
}

#[test]
fn the_model_gets_output_without_secrets_however_they_are_printed() {
    let redactor = Redactor::for_text(&["dummy-token-0123456789".into()], &[]).unwrap();
    for (printed, shown) in [
        ("it is dummy-token-0123456789.", "it is [redacted]."),
        ("dummy-\x1b[31mtoken\x1b[m-0123456789", "[redacted]"),
        ("ZHVtbXktdG9rZW4tMDEyMzQ1Njc4OQ==", "[redacted]Q=="),
        ("dummy-token\n-0123456789\n", "[redacted]\n"),
        ("\x1b[1mdummy\x1b[m", "dummy"),
    ] {
        assert_eq!(capture::for_model(printed, &redactor), shown, "{printed:?}");
    }
}
