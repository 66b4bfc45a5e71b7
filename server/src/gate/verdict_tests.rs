//! Runs the rows of `verdicts.txt`, whose head explains them.

use sandbox_protocol::postgres::Query;
use sandbox_protocol::secrets::{Current, Obstacle, Request};
use serde_json::{Value, json};

use super::classify::classify;
use super::describe::Description;
use super::*;
use crate::config::{Config, InstallOptions, ServeOptions};
use crate::credentials::Granted;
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

fn config() -> Config {
    let service = |kind| format!("{kind} = {{ kind = '{kind}', url = 'https://{kind}.test' }}\n");
    let services = String::from_iter(KINDS.split(' ').map(service));
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("glovebox.toml");
    std::fs::write(&file, format!("[projects.default.services]\n{services}{OTHER_SERVICES}")).unwrap();
    let install = InstallOptions { config: Some(file), data_dir: None };
    Config::load(&ServeOptions { install, ..ServeOptions::default() }, &[]).unwrap()
}

fn request(method: &str, rest: &str) -> Request {
    let (rest, current) = rest.split_once(" @ ").map_or((rest, None), |(rest, now)| (rest, Some(now.to_owned())));
    let (head, body) = rest.split_once(" < ").unwrap_or((rest, ""));
    let mut words = head.split(' ');
    let (host, path) = words.next().unwrap().split_once('/').unwrap();
    let header = |word: &str| match word.split_once(':').unwrap() {
        ("aws", api) => {
            let scope = format!("Credential=key/20260101/eu-west-1/{api}/aws4_request");
            ("authorization".into(), format!("AWS4-HMAC-SHA256 {scope}, SignedHeaders=host, Signature=0"))
        }
        (name, value) => (name.into(), value.into()),
    };
    Request {
        method: method.into(),
        origin: format!("https://{host}"),
        target: format!("/{path}"),
        headers: words.map(header).chain([("host".into(), host.into())]).collect(),
        body_start: body.into(),
        body_size: body.len(),
        body_sha256: Some(String::new()),
        current: current.map(Current::Found),
        ..Request::default()
    }
}

#[test]
fn each_request_gets_its_verdict_and_its_summary() {
    let config = config();
    let project = &config.projects["default"];
    let credential = &project.credentials[0];
    let granted =
        &[Granted { credential, value: "key".into(), token: "".into(), account: None, identity: "alice".into() }];
    let (mut wrong, mut unattended) = (Vec::new(), project.clone());
    unattended.services.values_mut().for_each(|service| service.unattended = true);
    for row in include_str!("verdicts.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (verdict, rest) = row.split_once(' ').unwrap();
        let (line, summary) = rest.trim().split_once(" => ").map_or((rest.trim(), None), |(a, b)| (a, Some(b)));
        let line = line.replace('␤', "\n").replace('␀', "\0");
        let (verb, rest) = line.split_once(' ').unwrap();
        let (http, query, tool, arguments): (_, _, _, Value);
        let action = match verb {
            "connect" => Action::Connection { destination: rest, obstacle: &Obstacle::NotHttp },
            "SQL" => {
                let risky_names = VOLATILE.split(' ').map(str::to_owned).collect();
                query = Query {
                    service: "postgres".into(),
                    sql: rest.into(),
                    risky_names,
                    search_path: Some("public".into()),
                    ..Query::default()
                };
                Action::Sql(&query)
            }
            "MCP" => {
                let (head, body) = rest.split_once(" < ").unwrap_or((rest, "{}"));
                let (name, hint) = head.split_once(' ').unwrap_or((head, ""));
                let annotations = if hint.is_empty() { Value::Null } else { json!({ hint: true }) };
                (tool, arguments) = (Tool { name: name.into(), annotations, ..Tool::default() }, body.parse().unwrap());
                Action::Tool(ToolUse { service: &project.services["mcp"], tool: &tool, arguments: &arguments })
            }
            method => {
                http = request(method, rest);
                Action::Http(&http)
            }
        };
        let found =
            classify(action, Policy { project, credentials: &project.credentials, granted, is_unattended: false });
        let class = found.impossible.map_or_else(|| format!("{:?}", found.class).to_lowercase(), |_| "refused".into());
        let Description { what, scope, .. } = found.describe();
        let with_scope = format!("{class}{}", if scope.is_some() { "+" } else { "-" });
        let policy = Policy { project: &unattended, credentials: &project.credentials, granted, is_unattended: true };
        if classify(action, policy).impossible.is_none() && verdict != "read" {
            wrong.push(format!("{row}\n  it passes in an alert's session"));
        }
        if class != verdict && with_scope != verdict || summary.is_some_and(|summary| summary != what) {
            wrong.push(format!("{row}\n  got {with_scope} => {what}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
