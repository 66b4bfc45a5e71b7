//! The tools of MCP services. Their schemas are results and not a part of the prompt, so they cost nothing until needed.

use anyhow::{Context, anyhow, ensure};
use futures_util::FutureExt;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::report::OwnWords;
use super::{ToolCall, ToolSpec};
use crate::agent::{CallKind, check_arguments};
use crate::config::{Service, ServiceKind};
use crate::credentials::Grant;
use crate::event::Outcome;
use crate::gate::{Action, Class, ToolUse, class_of_tool};
use crate::id;
use crate::projects::Project;
use crate::sandbox::SandboxError;
use crate::services::ServiceError;
use crate::services::mcp::{Listing, Server, Tool};

const LARGEST_ARGUMENTS: usize = 1 << 20;
/// In characters, of a description in the list.
const LONGEST_PURPOSE: usize = 110;
/// An argument whose name holds one of these is searched for, so it is not the agent's own claim.
const SEARCH_WORDS: [&str; 7] = ["query", "expr", "ql", "pattern", "filter", "search", "match"];
const DO_NOT_REPEAT: &str = "Its outcome is unknown, so this session never sends it again. Find out with a read whether it has happened, and tell the user.";

#[derive(Deserialize, JsonSchema)]
struct ListInput {
    service: String,
    /// The tools whose schemas you need. Leave it out for a list of all
    #[serde(default)]
    tools: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct CallInput {
    service: String,
    tool: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

fn has_mcp_service(project: &Project) -> bool {
    project.config.services.values().any(|service| service.kind == ServiceKind::Mcp)
}

pub fn list_spec() -> ToolSpec {
    let spec = ToolSpec::new("service_tools", "List an MCP service's tools, or get their schemas.", |input, call| {
        Box::pin(list(input, call))
    });
    ToolSpec { kind: |_| CallKind::Reads, needs: has_mcp_service, ..spec }
}

pub fn call_spec() -> ToolSpec {
    let spec =
        ToolSpec::new("service_call", "Call a tool of an MCP service.", |input, call| Box::pin(run(input, call)));
    let own_words = |input: &Value| {
        let fields = input["arguments"].as_object().into_iter().flatten();
        let written = fields.filter(|(name, _)| !SEARCH_WORDS.iter().any(|word| name.to_lowercase().contains(word)));
        OwnWords::of_program(&written.map(|(_, value)| format!("{value}\n")).collect::<String>())
    };
    ToolSpec { is_evidence: true, own_words, needs: has_mcp_service, subject_arguments: vec!["tool".into()], ..spec }
}

/// The service, with the user's credential for it.
async fn open<'a>(name: &str, project: &'a Project, call: &ToolCall<'_>) -> anyhow::Result<(&'a Service, Grant<'a>)> {
    let sandbox = &call.context.sandbox;
    let all =
        || project.config_for(&sandbox.owner).services.values().filter(|service| service.kind == ServiceKind::Mcp);
    let names = Vec::from_iter(all().map(|service| service.name.as_str())).join(", ");
    let service =
        all().find(|service| service.name == name).with_context(|| format!("The MCP services are: {names}."))?;
    let grant =
        sandbox.grant(project, |credential| credential.service.as_deref() == Some(name), &call.turn.stop).await?;
    ensure!(grant.missing.is_empty(), grant.missing.concat());
    Ok((service, grant))
}

fn server<'a>(service: &'a Service, grant: &'a Grant<'_>, project: &'a Project) -> Server<'a> {
    let token = grant.granted.first().map(|granted| granted.token.expose_secret());
    Server { clients: &project.clients, service, token }
}

async fn unless_stopped<T>(
    work: impl Future<Output = Result<T, ServiceError>>,
    service: &Service,
    call: &ToolCall<'_>,
) -> anyhow::Result<T> {
    let outcome = call.turn.stop.run_until_cancelled(work).await.ok_or(SandboxError::Stopped)?;
    outcome.map_err(|error| anyhow!("The service `{}` {error}.", service.name))
}

fn find<'a>(listing: &'a Listing, name: &str) -> anyhow::Result<&'a Tool> {
    listing
        .tools
        .iter()
        .find(|tool| tool.name == name)
        .with_context(|| format!("The service has no tool `{name}`. `service_tools` lists them."))
}

async fn list(input: ListInput, call: &ToolCall<'_>) -> anyhow::Result<Outcome> {
    let project = call.context.sandbox.project()?;
    let (service, grant) = open(&input.service, &project, call).await?;
    let listing = unless_stopped(server(service, &grant, &project).tools(), service, call).await?;
    let line = |tool: &Tool, text: &str| {
        let is_read = class_of_tool(ToolUse { service, tool, arguments: &Value::Null }) == Class::Read;
        format!("{}{}: {text}\n", tool.name, if is_read { "" } else { " [needs approval]" })
    };
    let briefly = |tool: &Tool| {
        let sentence = tool.description.as_deref().unwrap_or_default().trim().lines().next().unwrap_or_default();
        line(tool, &format!("{:.LONGEST_PURPOSE$}", sentence.split(". ").next().unwrap_or_default()))
    };
    let in_full = |name: &String| {
        find(&listing, name).map(|tool| {
            line(tool, &format!("{}\n{}", tool.description.as_deref().unwrap_or_default(), tool.input_schema))
        })
    };
    Ok(Outcome::success(match input.tools.is_empty() {
        true if listing.tools.is_empty() => "[The service offers this user no tools.]".into(),
        true => listing.tools.iter().map(briefly).collect(),
        false => input.tools.iter().map(in_full).collect::<anyhow::Result<String>>()?,
    }))
}

async fn run(input: CallInput, call: &ToolCall<'_>) -> anyhow::Result<Outcome> {
    let project = call.context.sandbox.project()?;
    let (service, grant) = open(&input.service, &project, call).await?;
    let server = server(service, &grant, &project);
    let listing = unless_stopped(server.tools(), service, call).await?;
    let tool = find(&listing, &input.tool)?;
    let checked = check_arguments(&input.arguments.into(), &tool.input_schema);
    let unknown = (!checked.ignored.is_empty()).then(|| format!("it has no argument {}", checked.ignored.join(", ")));
    let arguments = unknown.map_or(checked.input, Err);
    let mut arguments =
        arguments.map_err(|mistake| anyhow!("Not run: {mistake}. The tool's schema is:\n{}", tool.input_schema))?;
    arguments.sort_all_objects();
    ensure!(arguments.to_string().len() <= LARGEST_ARGUMENTS, "Not run: the arguments may have 1 MiB.");
    let fingerprint = id::sha256(json!([service.name, tool.name, arguments]).to_string());
    let store = call.context.sandbox.store()?;
    let session_id = &call.context.sandbox.session_id;
    ensure!(
        !store.is_call_in_doubt(session_id, &fingerprint).await?,
        "Not run: this call was sent before. {DO_NOT_REPEAT}"
    );

    let gate = call.context.sandbox.gate(&project, call.for_gate(""), &grant.granted, &grant.redactor);
    let stopped = call.turn.stop.cancelled().map(|()| "the turn was stopped");
    let verdict = gate.decide(Action::Tool(ToolUse { service, tool, arguments: &arguments }), stopped).await?;
    if let Some(refusal) = verdict.refusal {
        return Ok(Outcome::failure(format!("Not sent: {refusal}.")));
    }
    let write_id = verdict.write_id;
    // Before it leaves, so that this outlasts a crash.
    if write_id.is_some() {
        store.set_call_in_doubt(session_id, &fingerprint, true).await?;
    }
    let mut is_sent = false;
    let send = async {
        let connection = server.connect(&listing).await?;
        is_sent = true;
        connection.call(tool, &arguments).await
    };
    let stopped = || Err(ServiceError::NoAnswer("the user stopped the turn".into()));
    let answer = call.turn.stop.run_until_cancelled(send).await.unwrap_or_else(stopped);
    let outcome = match &answer {
        Ok(result) => Some(if result["isError"] == true { "an error" } else { "done" }),
        Err(ServiceError::NoAnswer(_)) if is_sent => None,
        Err(_) => Some("not done"),
    };
    let is_in_doubt = write_id.is_some() && outcome.is_none();
    if let Some(request_id) = write_id {
        store.set_call_in_doubt(session_id, &fingerprint, is_in_doubt).await?;
        gate.log_answer(request_id, None, outcome).await?;
    }
    let result = answer.map_err(|error| {
        anyhow!("The service `{}` {error}. {}", service.name, if is_in_doubt { DO_NOT_REPEAT } else { "" })
    })?;
    Ok(Outcome { is_error: result["isError"] == true, ..Outcome::success(grant.redactor.text(&text_of(&result))) })
}

fn text_of(result: &Value) -> String {
    let part = |part: &Value| match (part["text"].as_str().or(part["resource"]["text"].as_str()), part["uri"].as_str())
    {
        (Some(text), _) => text.to_owned(),
        (None, Some(uri)) => format!("[A link to {uri}]"),
        (None, None) => format!("[Content of the type {} is left out.]", part["type"]),
    };
    let parts = Vec::from_iter(result["content"].as_array().into_iter().flatten().map(part)).join("\n");
    match &result["structuredContent"] {
        _ if !parts.trim().is_empty() => parts,
        Value::Null => "[The tool answered with no content.]".into(),
        structured => structured.to_string(),
    }
}
