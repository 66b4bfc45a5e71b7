//! The HTTP contract, and who may use it.

use glovebox_tests::client::{field, text};
use glovebox_tests::issuer::Issuer;
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, json};

const SESSION_ROUTES: [(&str, &str); 15] = [
    ("PATCH", ""),
    ("POST", "/jobs/x/stop"),
    ("GET", "/outputs/x"),
    ("GET", "/access"),
    ("POST", "/approvals/x"),
    ("GET", ""),
    ("DELETE", ""),
    ("POST", "/messages"),
    ("POST", "/stop"),
    ("POST", "/archive"),
    ("POST", "/revive"),
    ("GET", "/events"),
    ("PUT", "/attachments/a.txt"),
    ("GET", "/undo"),
    ("POST", "/undo"),
];

#[tokio::test]
async fn nobody_can_read_stream_or_change_anothers_session() {
    let issuer = Issuer::start().await;
    let server = Server::with(&issuer.config("")).await;
    let (alice, bob) = (issuer.sign_in(&server, "alice").await, issuer.sign_in(&server, "bob").await);
    let session = alice.new_session().await;
    session.sh("echo hers > note").await;
    let before = session.events().await;

    for (client, expected) in [(&bob, 404), (&server.stranger(), 401)] {
        for (method, route) in SESSION_ROUTES {
            assert_eq!(
                client.call(method, &session.path(route), json!({ "text": "!id" })).await.0,
                expected,
                "{method} {route}"
            );
        }
        assert_eq!(client.socket(&session.path("/stream"), Some(&client.origin())).await.err(), Some(expected));
        assert!(!client.visit(&session.path("")).await.text().await.unwrap().contains("echo hers"));
    }
    assert_eq!(bob.ok("GET", "/sessions", Value::Null).await, json!({ "sessions": [], "next": null }));
    assert_eq!(bob.new_session().await.sh("ls").await, "out");
    assert_eq!(session.events().await, before);
}

#[tokio::test]
async fn a_cookie_needs_a_matching_origin() {
    let server = Server::with("").await;
    let session = server.session().await;
    for origin in [None, Some("http://127.0.0.1:1"), Some("null")] {
        let mut request = session.client.http.post(format!("{}/api/v1{}", server.url(), session.path("/archive")));
        if let Some(origin) = origin {
            request = request.header("origin", origin);
        }
        assert_eq!(request.send().await.unwrap().status(), 403, "{origin:?}");
        assert_eq!(session.client.socket(&session.path("/stream"), origin).await.err(), Some(403), "{origin:?}");
    }
    assert_eq!(session.get("").await["state"], "idle");
}

#[tokio::test]
async fn a_bad_request_gets_a_clear_problem_and_changes_nothing() {
    let server = Server::with("[projects.shop]").await;
    let session = server.session().await;
    let (messages, long) = (session.path("/messages"), |size| json!({ "text": "x".repeat(size) }).to_string());
    for (method, path, body, status, detail) in [
        ("POST", "/sessions", r#"{"project": "shoe"}"#, 422, "one of: shop"),
        ("POST", "/sessions", r#"{"titel": "x"}"#, 422, "unknown field `titel`"),
        ("POST", "/sessions", r#"{"title": "a\u0000b"}"#, 422, "one line"),
        ("POST", &messages, "{", 400, "not a JSON object"),
        ("POST", &messages, r#"["hello"]"#, 400, "not a JSON object"),
        ("POST", &messages, "", 422, "missing field `text`"),
        ("POST", &messages, r#"{"text": 5}"#, 422, "text: invalid type"),
        ("POST", &messages, r#"{"text": " \n"}"#, 422, "empty"),
        ("POST", &messages, r#"{"text": "! "}"#, 422, "empty"),
        ("POST", &messages, &long(300_000), 413, "256"),
        ("GET", &messages, "", 405, "other methods"),
        ("GET", &session.path("/events?after=-1"), "", 400, "after"),
        ("GET", &session.path("/stream"), "", 400, "WebSocket"),
        ("POST", &session.path("/undo"), r#"{"call_id": "nope"}"#, 409, "cannot be undone"),
        ("PUT", &session.path("/attachments/..%2Fescape"), "x", 422, "file name"),
        ("GET", "/sessions?after=x", "", 400, "`next`"),
        ("GET", "/sessions/%00", "", 404, "no such session"),
        ("GET", "/nothing", "", 404, "no such route"),
    ] {
        let response = session.client.request(method, path).body(body.to_owned()).send().await.unwrap();
        assert_eq!(response.status(), status, "{method} {path} {detail}");
        assert_eq!(response.headers()["content-type"], "application/problem+json");
        assert_contains(text(&response.json::<Value>().await.unwrap()["detail"]), detail);
    }
    assert_eq!(session.events().await, [] as [Value; 0]);
    assert_eq!(session.client.ok("GET", "/sessions", Value::Null).await["sessions"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_repeated_message_runs_once() {
    let server = Server::with("").await;
    let session = server.session().await;
    let send = async |text: &str| {
        let request = session.client.request("POST", &session.path("/messages")).header("idempotency-key", "k1");
        let response = request.json(&json!({ "text": text })).send().await.unwrap();
        (response.status().as_u16(), response.json::<Value>().await.unwrap())
    };
    let (first, second) = tokio::join!(send("!echo x >> count"), send("!echo x >> count"));
    assert_eq!((first.0, &first.1), (202, &second.1));
    assert_eq!(send("!something else").await.0, 422);
    assert_eq!(session.sh("cat count").await, "x");
}

#[tokio::test]
async fn lists_come_in_pages() {
    let server = Server::with("").await;
    let user = server.local_user().await;
    let session = user.new_session().await;
    for title in ["b", "c"] {
        user.new_session_with(json!({ "title": title })).await;
    }
    session.ask("Checkout\nis slow").await;

    let first = user.ok("GET", "/sessions?limit=2", Value::Null).await;
    let second = user.ok("GET", &format!("/sessions?limit=2&after={}", text(&first["next"])), Value::Null).await;
    let titles =
        [&first["sessions"][0], &first["sessions"][1], &second["sessions"][0]].map(|session| text(&session["title"]));
    assert_eq!((titles, &second["next"]), (["Checkout is slow", "c", "b"], &Value::Null));
    let page = session.get("/events?limit=1").await;
    assert_eq!(page["next"], 1);
    assert_eq!(field(&session.events_after(1).await, "turn_finished", "reason"), ["error"]);
}

#[tokio::test]
async fn many_users_work_at_once() {
    let issuer = Issuer::start().await;
    // Each command waits here until all have arrived.
    let barrier = std::sync::Arc::new(tokio::sync::Barrier::new(12));
    let meeting = glovebox_tests::listen(axum::Router::new().fallback(async move || {
        barrier.wait().await;
    }))
    .await;
    let server = Server::with(
        &issuer.config(&format!("network = ['127.0.0.1:{}', '127.0.0.1:{}']", meeting.port, issuer.server.port)),
    )
    .await;
    let mut sessions = Vec::new();
    for index in 0..12 {
        sessions.push(issuer.sign_in(&server, &format!("user{index}")).await.new_session().await);
    }
    let command =
        format!("curl -s {}; curl -s -H \"Authorization: Bearer $TOKEN\" {}/user", meeting.url, issuer.server.url);
    let answers = futures_util::future::join_all(sessions.iter().map(|session| session.sh(&command))).await;
    for (index, answer) in answers.iter().enumerate() {
        assert_eq!(*answer, json!({ "sub": format!("user{index}") }).to_string());
    }
    assert_eq!((server.on_host("sandboxes").len(), server.on_host("layers").len()), (12, 1));
}
