//! Actions that are written as in `verdicts.txt`, whose head explains them, for the tests and the fuzzer.

use std::sync::LazyLock;

use sandbox_protocol::gate::{CurrentResource, Request, WhyUnreadable};
use sandbox_protocol::postgres::Query;
use serde_json::{Value, json};

use super::action::{Action, ToolUse};
use super::classify::{Classification, Policy, classify};
use crate::config::{Config, InstallOptions, Project, ServeOptions};
use crate::credentials::GrantedCredential;
use crate::services::mcp::Tool;

const KINDS: &str =
    "http git github gitlab kubernetes prometheus alertmanager loki grafana opensearch elasticsearch datadog";
const OTHER_SERVICES: &str = "
postgres = { kind = 'postgres', url = 'postgres://oncall@postgres.test/shop' }
aws = { kind = 'aws', login = 'idp', role = 'arn:aws:iam::123456789012:role/oncall', region = 'eu-west-1' }
mcp = { kind = 'mcp', url = 'https://mcp.test', tools = { run_query = 'read', get_anything = 'write' } }
[login.idp]
issuer = 'https://idp.test'
client_id = 'glovebox'
client_secret = 'dummy'
allow = ['*']";
/// Some of those that a real database reports.
const VOLATILE: &str = "pg_terminate_backend set_config nextval pg_advisory_lock lo_create dblink_exec pg_read_file \
    query_to_xml pg_sleep pg_relation_size pg_blocking_pids pg_export_snapshot refund";

/// It has a service of each kind, and all are open to an alert's session.
static PROJECT: LazyLock<Project> = LazyLock::new(|| {
    let service = |kind| format!("{kind} = {{ kind = '{kind}', url = 'https://{kind}.test' }}\n");
    let services = String::from_iter(KINDS.split(' ').map(service));
    let file = tempfile::NamedTempFile::new().expect("there is room");
    std::fs::write(&file, format!("[projects.default.services]\n{services}{OTHER_SERVICES}")).expect("there is room");
    let install = InstallOptions { config: Some(file.path().into()), data_dir: None };
    let config = Config::load(&ServeOptions { install, ..ServeOptions::default() }, &[]).expect("it is valid");
    let mut project = config.projects["default"].clone();
    project.services.values_mut().for_each(|service| service.unattended = true);
    project
});
static GRANTED: LazyLock<[GrantedCredential<'static>; 1]> = LazyLock::new(|| {
    let credential = &PROJECT.credentials[0];
    [GrantedCredential { credential, value: "key".into(), token: "".into(), account: None, identity: "alice".into() }]
});

/// Each as its verdict, its action and perhaps its summary.
pub fn rows() -> impl Iterator<Item = (&'static str, String, Option<&'static str>)> {
    include_str!("verdicts.txt").lines().filter(|line| !line.starts_with('#')).filter_map(|row| {
        let (verdict, rest) = row.split_once(' ')?;
        let (action, summary) = rest.trim().split_once(" => ").map_or((rest.trim(), None), |(a, b)| (a, Some(b)));
        Some((verdict, action.replace('␤', "\n").replace('␀', "\0"), summary))
    })
}

pub fn classify_for(action: Action<'_>, is_unattended: bool) -> Classification<'_> {
    classify(action, Policy { project: &PROJECT, credentials: &PROJECT.credentials, granted: &*GRANTED, is_unattended })
}

fn split<'a>(bytes: &'a [u8], mark: &str) -> (&'a [u8], Option<&'a [u8]>) {
    memchr::memmem::find(bytes, mark.as_bytes())
        .map_or((bytes, None), |at| (&bytes[..at], Some(&bytes[at + mark.len()..])))
}

fn request(method: &str, rest: &[u8]) -> Option<Request> {
    let (rest, current) = split(rest, " @ ");
    let (head, body) = split(rest, " < ");
    let mut words = str::from_utf8(head).ok()?.split(' ');
    let (host, path) = words.next()?.split_once('/')?;
    let header = |word: &str| match word.split_once(':')? {
        ("aws", api) => {
            let scope = format!("Credential=key/20260101/eu-west-1/{api}/aws4_request");
            Some(("authorization".into(), format!("AWS4-HMAC-SHA256 {scope}, SignedHeaders=host, Signature=0")))
        }
        (name, value) => Some((name.into(), value.replace('\t', " "))),
    };
    Some(Request {
        method: method.into(),
        origin: format!("https://{host}"),
        target: format!("/{path}"),
        headers: words.map(header).chain([Some(("host".into(), host.into()))]).collect::<Option<_>>()?,
        body_start: body.unwrap_or_default().into(),
        body_size: body.unwrap_or_default().len(),
        body_sha256: Some(String::new()),
        current: current.map(|current| CurrentResource::Found(String::from_utf8_lossy(current).into())),
        ..Request::default()
    })
}

/// `None` if the text is no action.
pub fn with_action<T>(text: &[u8], visit: impl FnOnce(Action<'_>) -> T) -> Option<T> {
    let (verb, rest) = split(text, " ");
    let rest = rest?;
    let words = String::from_utf8_lossy(rest);
    Some(match str::from_utf8(verb).ok()? {
        "connect" => visit(Action::Connection { destination: &words, obstacle: &WhyUnreadable::NotHttp }),
        "local" => visit(Action::LocalShell(&words)),
        "SQL" => visit(Action::Sql(&Query {
            service: "postgres".into(),
            sql: words.into(),
            risky_names: VOLATILE.split(' ').map(str::to_owned).collect(),
            search_path: Some("public".into()),
            ..Query::default()
        })),
        "MCP" => {
            let (head, body) = words.split_once(" < ").unwrap_or((&words, "{}"));
            let (name, hint) = head.split_once(' ').unwrap_or((head, ""));
            let annotations = if hint.is_empty() { Value::Null } else { json!({ hint: true }) };
            let tool = &Tool { name: name.into(), annotations, ..Tool::default() };
            visit(Action::Tool(ToolUse { service: &PROJECT.services["mcp"], tool, arguments: &body.parse().ok()? }))
        }
        method => visit(Action::Http(&request(method, rest)?)),
    })
}
