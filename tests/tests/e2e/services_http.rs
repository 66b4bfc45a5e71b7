//! Services over HTTP: what three lines give, and how a failure is told.

use axum::extract::Path;
use axum::http::StatusCode;
use glovebox_tests::client::{field, of_type, text};
use glovebox_tests::production::prometheus;
use glovebox_tests::server::Server;
use glovebox_tests::tls::Authority;
use glovebox_tests::upstream::Upstream;
use glovebox_tests::{assert_contains, free_port, listen};

const TOKEN: &str = "dummy-service-token-0123456789";

fn service(name: &str, kind: &str, url: &str) -> String {
    format!("[projects.default.services.{name}]\nkind = '{kind}'\nurl = '{url}'\n")
}

#[tokio::test]
async fn three_lines_let_a_query_pass_and_hold_a_deletion() {
    let metrics = prometheus("").await;
    let server = Server::with(&service("metrics", "prometheus", &metrics.url)).await;
    assert_contains(&server.command(&["doctor"]).await.1, "ok    projects.default.services.metrics: it answered 200");
    let session = server.session().await;
    assert_contains(&session.sh("curl -sS $PROMETHEUS_URL/api/v1/query -d query=6*7").await, r#""42""#);
    let delete = "curl -sSg -X POST \"$METRICS_URL/api/v1/admin/tsdb/delete_series?match[]=up\"";
    let (message, held) = session.until_held(delete).await;
    assert_eq!(held["summary"], "Delete the series up, on metrics with none of the project's credentials");
    session.decide(&held, true).await;
    assert_eq!(of_type(&session.finish(&message).await, "request_answered")[0]["status"], 204);
}

#[tokio::test]
async fn a_credential_is_added_outside_the_sandbox_in_the_form_of_its_kind() {
    let authority = Authority::default();
    let upstream = Upstream::start(&authority).await;
    let at = |name, kind, user| {
        let url = upstream.secure.url.replace("//", &format!("//{user}"));
        service(name, kind, &format!("{url}/{name}")) + &format!("secret = '{TOKEN}'\n")
    };
    let config = [
        authority.config(),
        at("a", "http", ""),
        at("b", "ElasticSearch", ""),
        at("c", "loki", "me@"),
        at("d", "datadog", "").replace(TOKEN, &format!("{TOKEN}:other-{TOKEN}")),
    ];
    let server = Server::with(&config.concat()).await;
    let session = server.session().await;
    let basic = data_encoding::BASE64.encode(format!("me:{TOKEN}").as_bytes());
    for (command, seen) in [
        ("$A_URL/x", format!("GET /a/x Bearer {TOKEN}")),
        (r#"$A_URL/x -H "Authorization: Token $A_TOKEN""#, format!("GET /a/x Token {TOKEN}")),
        ("$ELASTICSEARCH_URL/logs/_search --json {}", format!("POST /b/logs/_search ApiKey {TOKEN} {{}}")),
        ("$LOKI_ADDR/loki/api/v1/query -d q", format!("POST /c/loki/api/v1/query Basic {basic} q")),
        ("$DATADOG_HOST/api/v2/events/search -d q", format!("POST /d/api/v2/events/search {TOKEN}other-{TOKEN} q")),
        ("${A_URL}nother", "GET /another".into()),
    ] {
        // Reversed, since output is masked.
        let echoed =
            session.sh(&format!("{{ curl -fsS {command}; env; }} | rev")).await.chars().rev().collect::<String>();
        assert_eq!(upstream.take(), [seen], "{command}");
        assert!(!echoed.contains(TOKEN) && !echoed.contains(&basic), "{command}");
    }
    assert_eq!(field(&session.events().await, "request", "service"), ["a", "a", "b", "c", "d"]);
    // A server would find the path in a whole URL, where the kind's rules do not.
    let whole_url = "curl --request-target $C_URL/ingester/shutdown $C_URL";
    assert_eq!(session.until_held(whole_url).await.1["method"], "GET");
}

#[tokio::test]
async fn a_service_that_fails_is_named_even_if_the_command_prints_nothing() {
    let status = async |Path(status): Path<u16>| StatusCode::from_u16(status).unwrap();
    let failing = listen(axum::Router::new().route("/{status}", axum::routing::get(status))).await;
    let config = [
        service("api", "http", &failing.url) + &format!("secret = '{TOKEN}'\n"),
        service("locked", "http", &format!("{}/403", failing.url)),
        service("metrics", "prometheus", &format!("{}/302", failing.url)),
        service("logs", "loki", &format!("http://127.0.0.1:{}", free_port())),
    ];
    let server = Server::with(&config.concat()).await;
    let session = server.session().await;
    for (url, note) in [
        ("$API_URL/401", "The service `api` refused the credential (401)."),
        ("$API_URL/503", "The service `api` is down or has failed (503)."),
        ("$METRICS_URL", "The service `metrics` redirected a request, perhaps to a sign-in page (302)."),
        ("$LOGS_URL/loki/api/v1/labels", "The service `logs` cannot be reached at 127.0.0.1:"),
    ] {
        assert_contains(text(&session.run(&format!("curl -s {url} | grep error")).await["output"]), note);
    }
    assert_eq!(session.sh("curl -s $API_URL/404").await, session.sh("true").await);
    let said = server.command(&["doctor"]).await.1;
    assert_contains(&said, "FAIL  projects.default.services.locked: it refused the credential: it answered 403");
    assert_contains(&said, "FAIL  projects.default.services.logs: it cannot be reached");
}

#[tokio::test]
async fn a_mistake_in_a_service_is_named_with_its_remedy() {
    let mut server = Server::prepare();
    for (keys, said) in [
        ("kind = 'mysql', url = 'https://a.test'", "prometheus"),
        ("kind = 'loki'", "give the service's address"),
        ("kind = 'loki', url = 'loki.internal:3100'", "such as https://"),
        ("kind = 'loki', url = 'https://a.test/?org=1'", "with no query"),
        ("kind = 'postgres', url = 'postgres://me:hunter2@a.test/shop'", "move that to `secret`"),
        ("kind = 'postgres', url = 'postgres://a.test/shop'", "it names no user"),
        ("kind = 'postgres', url = 'postgres://me@a.test/shop?sslmode=prefer'", "sslmode=verify-full"),
        ("kind = 'aws', region = 'eu-west-1'", "give the role's ARN"),
        ("kind = 'http', url = 'https://a.test', region = 'eu-west-1'", "this service has no use for it"),
        ("kind = 'http', url = 'https://a.test', approvers = 'nobody'", "nobody"),
        (
            "kind = 'mcp', url = 'https://a.test', login = 'a' }\ntwo = { kind = 'mcp', url = 'https://b.test', login = 'a'",
            "meant for another server",
        ),
    ] {
        let refusal = server
            .refusal(&format!("login.a.client_id = 'a'\n[projects.default.services]\none = {{ {keys} }}\n"))
            .await;
        assert_contains(&refusal, said);
        assert!(!refusal.contains("hunter2"), "{refusal}");
    }
}
