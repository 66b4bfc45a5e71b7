//! Every route, tried by everyone. The OpenAPI document lists the routes, so a new one fails here until it has a row.

use std::collections::BTreeSet;

use glovebox_tests::client::Client;
use glovebox_tests::team::Team;
use glovebox_tests::{Value, http, json};

#[derive(Clone, Copy, Debug, PartialEq)]
enum For {
    Anyone,
    Users,
    Watchers,
    Owner,
    Admins,
}
use For::*;

/// With the status that those get whom it is for. Any `{name}` that is no id is `x`, and any body is `{}`.
const ROUTES: &[(&str, For, u16)] = &[
    ("GET /healthz", Anyone, 200),
    ("GET /readyz", Anyone, 200),
    ("GET /assets/{name}", Anyone, 404),
    ("GET /login", Anyone, 200),
    ("GET /login/local", Anyone, 403),
    ("GET /login/{provider}", Anyone, 404),
    ("GET /login/{provider}/callback", Anyone, 404),
    ("GET /api/v1/openapi.json", Anyone, 200),
    ("POST /hooks/{name}", Anyone, 404),
    ("POST /mcp", Anyone, 401),
    ("GET /", Users, 200),
    ("GET /sessions/alerts", Users, 200),
    ("POST /api/v1/account/slack", Users, 404),
    ("DELETE /api/v1/account/slack", Users, 204),
    ("GET /account", Users, 200),
    ("GET /api/v1/account", Users, 200),
    ("GET /account/projects/{project}", Users, 404),
    ("GET /api/v1/projects/{project}", Users, 404),
    ("DELETE /api/v1/account/connections/{provider}", Users, 404),
    ("PUT /api/v1/account/personal/{label}", Users, 422),
    ("DELETE /api/v1/account/personal/{label}", Users, 404),
    ("PUT /api/v1/account/notes/{project}", Users, 422),
    ("GET /api/v1/tokens", Users, 200),
    ("POST /api/v1/tokens", Users, 422),
    ("DELETE /api/v1/tokens/{token_id}", Users, 404),
    ("GET /api/v1/tasks", Users, 200),
    ("GET /api/v1/approvals", Users, 200),
    ("DELETE /api/v1/tasks/{project}/{name}", Users, 404),
    ("GET /api/v1/sessions", Users, 200),
    ("POST /api/v1/sessions", Users, 201),
    ("GET /sessions/{id}", Watchers, 200),
    ("GET /api/v1/sessions/{id}", Watchers, 200),
    ("GET /api/v1/sessions/{id}/overview", Watchers, 200),
    ("GET /api/v1/sessions/{id}/events", Watchers, 200),
    ("GET /api/v1/sessions/{id}/stream", Watchers, 101),
    ("GET /api/v1/sessions/{id}/outputs/{call_id}", Watchers, 200),
    ("GET /api/v1/sessions/{id}/export", Watchers, 200),
    ("GET /api/v1/sessions/{id}/files", Watchers, 200),
    ("GET /api/v1/sessions/{id}/attachments/{name}", Watchers, 200),
    ("GET /api/v1/sessions/{id}/out/{file_id}", Watchers, 200),
    ("PUT /api/v1/sessions/{id}/seen", Watchers, 204),
    ("POST /api/v1/sessions/{id}/copy", Watchers, 201),
    ("POST /api/v1/sessions/{id}/claim", Watchers, 409),
    ("POST /api/v1/sessions/{id}/posts", Owner, 422),
    ("GET /api/v1/sessions/{id}/changes/{changes_id}", Owner, 404),
    ("PATCH /api/v1/sessions/{id}", Owner, 200),
    ("POST /api/v1/sessions/{id}/messages", Owner, 422),
    ("PUT /api/v1/sessions/{id}/reports/{seq}/mark", Owner, 422),
    ("POST /api/v1/sessions/{id}/stop", Owner, 200),
    ("POST /api/v1/sessions/{id}/jobs/{job_id}/stop", Owner, 409),
    ("POST /api/v1/sessions/{id}/approvals/{approval_id}", Owner, 422),
    ("GET /api/v1/sessions/{id}/undo", Owner, 200),
    ("GET /api/v1/sessions/{id}/undo/{call_id}", Owner, 200),
    ("POST /api/v1/sessions/{id}/undo", Owner, 422),
    ("GET /api/v1/sessions/{id}/access", Owner, 200),
    ("PUT /api/v1/sessions/{id}/attachments/{name}", Owner, 201),
    ("GET /api/v1/sessions/{id}/sandbox/folder", Owner, 200),
    ("GET /api/v1/sessions/{id}/sandbox/file", Owner, 400),
    ("GET /api/v1/sessions/{id}/shares", Owner, 200),
    ("POST /api/v1/sessions/{id}/shares", Owner, 422),
    ("DELETE /api/v1/sessions/{id}/shares/{share_id}", Owner, 404),
    ("POST /api/v1/sessions/{id}/archive", Owner, 200),
    ("POST /api/v1/sessions/{id}/revive", Owner, 200),
    ("DELETE /api/v1/sessions/{id}", Owner, 204),
    ("GET /account/admin", Admins, 200),
    ("GET /metrics", Admins, 200),
    ("GET /api/v1/admin/users", Admins, 200),
    ("PATCH /api/v1/admin/users/{user_id}", Admins, 422),
    ("GET /api/v1/admin/sandboxes", Admins, 200),
    ("GET /api/v1/admin/marks", Admins, 200),
    ("GET /api/v1/admin/audit", Admins, 200),
    ("GET /api/v1/admin/audit/export", Admins, 200),
    ("POST /logout", Users, 303),
];

fn expected(role: &str, route: &str, audience: For, success: u16) -> u16 {
    match (audience, role) {
        (Anyone, _) => success,
        (_, "stranger") if route.contains("/api/") || route.ends_with("/metrics") => 401,
        (_, "stranger") => 303,
        (Users, _) | (Admins, "admin") | (Watchers, "watcher") | (Watchers | Owner, "owner") => success,
        (Admins, _) | (Owner, "watcher") => 403,
        (Watchers | Owner, _) => 404,
    }
}

async fn status(client: &Client, method: &str, path: &str) -> u16 {
    if let Some(path) = path.strip_prefix("/api/v1").filter(|path| path.ends_with("/stream")) {
        return client.socket(path, Some(&client.origin())).await.err().unwrap_or(101);
    }
    let plain = http().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let request = plain.request(method.parse().unwrap(), format!("{}{path}", client.url)).body("{}");
    request.header("cookie", client.cookie()).header("origin", client.origin()).send().await.unwrap().status().as_u16()
}

fn operations(document: &Value) -> impl Iterator<Item = (String, &Value)> {
    document["paths"].as_object().unwrap().iter().flat_map(|(path, item)| {
        item.as_object()
            .unwrap()
            .iter()
            .map(move |(method, operation)| (format!("{} {path}", method.to_uppercase()), operation))
    })
}

#[tokio::test]
async fn every_route_admits_only_those_whom_it_is_for() {
    let team = Team::on_shared_host("").await;
    let stranger = team.server.stranger();
    let document = stranger.ok("GET", "/openapi.json", Value::Null).await;
    let documented: BTreeSet<_> = operations(&document).map(|(route, _)| route).collect();
    assert_eq!(documented, ROUTES.iter().map(|(route, ..)| route.to_string()).collect());

    let session = team.alice.new_session().await;
    session.attach("x", "hers").await;
    let call = session.run("echo hers | tee out/x").await;
    session.share_with("bob").await;
    let ids = [
        ("{id}", json!(session.id)),
        ("{call_id}", call["call_id"].clone()),
        ("{file_id}", session.until_event("file_saved").await["file_id"].clone()),
    ];
    let roles = [
        ("stranger", &stranger),
        ("other", &team.carol),
        ("admin", &team.admin),
        ("watcher", &team.bob),
        ("owner", &team.alice),
    ];
    for (route, audience, success) in ROUTES {
        let (method, template) = route.split_once(' ').unwrap();
        let fill = |segment| match ids.iter().find(|(name, _)| *name == segment) {
            Some((_, id)) => id.as_str().unwrap(),
            None => {
                if str::starts_with(segment, '{') {
                    "x"
                } else {
                    segment
                }
            }
        };
        let path = template.split('/').map(fill).collect::<Vec<_>>().join("/");
        for (role, client) in roles {
            assert_eq!(
                status(client, method, &path).await,
                expected(role, route, *audience, *success),
                "{route} as {role}"
            );
        }
    }
}

#[tokio::test]
async fn the_openapi_document_is_whole() {
    let server = glovebox_tests::server::Server::shared().await;
    let document = server.stranger().ok("GET", "/openapi.json", Value::Null).await;
    let text = document.to_string();
    for reference in text.split(r##""$ref":"#"##).skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(reference).is_some(), "{reference} is not defined");
    }
    let mut ids = BTreeSet::new();
    for (route, operation) in operations(&document) {
        assert!(operation["summary"].is_string() && ids.insert(operation["operationId"].to_string()), "{route}");
    }
    assert!(text.contains("tool_finished") && text.contains("Idempotency-Key"));
}
