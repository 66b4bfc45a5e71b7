//! The HTTP contract, and who may use it.

use glovebox_tests::client::{field, text};
use glovebox_tests::issuer::Issuer;
use glovebox_tests::server::Server;
use glovebox_tests::team::Team;
use glovebox_tests::{Value, assert_contains, files_holding, json, until};

#[tokio::test]
async fn a_cookie_needs_a_matching_origin() {
    let server = Server::shared().await;
    let session = server.session().await;
    for origin in [None, Some("http://127.0.0.1:1"), Some("null")] {
        let mut request = session.client.http.post(format!("{}/api/v1{}", server.url(), session.path("/archive")));
        if let Some(origin) = origin {
            request = request.header("origin", origin);
        }
        assert_eq!(request.send().await.unwrap().status(), 403, "{origin:?}");
        assert_eq!(session.client.socket(&session.path("/stream"), origin).await.err(), Some(403), "{origin:?}");
    }
    for (site, destination, expected) in
        [("same-site", "image", 403), ("cross-site", "script", 403), ("cross-site", "document", 200)]
    {
        let request = session.client.http.get(format!("{}/api/v1{}", server.url(), session.path("/events")));
        let request = request.header("sec-fetch-site", site).header("sec-fetch-dest", destination);
        assert_eq!(request.send().await.unwrap().status(), expected, "{site} {destination}");
    }
    assert_eq!(session.get("").await["state"], "idle");
}

#[tokio::test]
async fn an_api_token_is_hashed_expires_and_can_be_revoked() {
    let server = Server::with("").await;
    let user = server.local_user().await;
    let script = user.with_token().await;
    let (session, token) = (script.new_session().await, script.token.clone().unwrap());
    let mut stream = session.stream(0).await;
    assert_eq!(files_holding(&server.folder, &token), [] as [std::path::PathBuf; 0]);
    assert_eq!(script.call("POST", "/tokens", json!({ "name": "heir" })).await.0, 403);
    assert_eq!(script.socket(&session.path("/stream"), Some("http://127.0.0.1:1")).await.err(), Some(403));

    let listed = user.ok("GET", "/tokens", Value::Null).await["tokens"][0].clone();
    assert!(listed["last_used_at"].is_string() && listed["token"].is_null(), "{listed}");
    user.ok("DELETE", &format!("/tokens/{}", text(&listed["id"])), Value::Null).await;
    stream.until_closed().await;
    assert_eq!(session.status_of("").await, 401);

    let brief = user.ok("POST", "/tokens", json!({ "name": "brief", "expires_in": "1s" })).await;
    let mut expiring = server.stranger();
    expiring.token = Some(text(&brief["token"]).to_owned());
    until("the token to expire", async || session.seen_by(&expiring).status_of("").await == 401).await;

    let lasting = user.with_token().await;
    user.sign_out().await;
    assert_eq!(session.seen_by(&lasting).sh("echo still here").await, "still here");
}

#[tokio::test]
async fn limits_answer_at_once_and_hold_for_one_user() {
    let team = Team::on_shared_host("[limits]\nrequests_per_minute = 10\nsockets_per_user = 1").await;
    let session = team.alice.new_session().await;
    let _open = session.stream(0).await;
    assert_eq!(team.alice.socket(&session.path("/stream"), Some(&team.alice.origin())).await.err(), Some(429));

    // Only the headers are sent, so the answer cannot have waited for the body.
    for (method, rest, size) in [("POST", "/messages", 3u64 << 20), ("PUT", "/attachments/big", 3 << 30)] {
        let never = reqwest::Body::wrap_stream(futures_util::stream::pending::<std::io::Result<Vec<u8>>>());
        let request = team.alice.request(method, &session.path(rest)).header("content-length", size).body(never);
        assert_eq!(request.send().await.unwrap().status(), 413, "{rest}");
    }
    let first_refusal = async |request: reqwest::RequestBuilder| {
        for _ in 0..2000 {
            let response = request.try_clone().unwrap().send().await.unwrap();
            if response.status() == 429 {
                assert!(response.headers().contains_key("retry-after"));
                return response.text().await.unwrap();
            }
        }
        panic!("no request was refused");
    };
    assert_contains(&first_refusal(team.alice.request("GET", "/account")).await, "10 requests a minute");
    team.bob.ok("GET", "/account", Value::Null).await;
    let sign_in =
        |address| team.bob.http.get(format!("{}/login/none", team.server.url())).header("x-forwarded-for", address);
    assert_contains(&first_refusal(sign_in("192.0.2.1")).await, "sign-in");
    assert_eq!(sign_in("192.0.2.1, 192.0.2.2").send().await.unwrap().status(), 404);
}

#[tokio::test]
async fn sessions_are_titled_renamed_shelved_and_found() {
    let server = Server::on_shared_host("").await;
    let user = server.local_user().await;
    let (first, second) = (user.new_session().await, user.new_session().await);
    first.ask(&"Checkout fails ".repeat(9)).await;
    assert_eq!(first.get("").await["title"], format!("{}…", "Checkout fails ".repeat(5).trim_end()));
    first.sh(r"printf 'Disk 100%% full on \303\204rger-7'").await;
    first.act("archive").await;
    for (session, title) in [(&first, "Old"), (&second, "Été")] {
        user.ok("PATCH", &session.path(""), json!({ "title": title })).await;
    }
    for (query, expected) in [
        ("view=open", &["Été"][..]),
        ("view=archived", &["Old"]),
        ("q=éT", &["Été"]),
        ("q=äRGER", &["Old"]),
        ("q=CHECKOUT+FAILS", &["Old"]),
        ("q=100%25+f", &["Old"]),
        ("q=D_sk", &[]),
        ("q=call_id", &[]),
        ("q=disk&view=open", &[]),
    ] {
        assert_eq!(user.titles(query).await, expected, "{query}");
    }
    let found = user.ok("GET", "/sessions?q=ärger", Value::Null).await;
    assert_eq!(found["sessions"][0]["excerpt"], "Disk 100% full on Ärger-7");
}

#[tokio::test]
async fn a_bad_request_gets_a_clear_problem_and_changes_nothing() {
    let server = Server::on_shared_host("[projects.shop]").await;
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
        ("GET", "/sessions?q=%00", "", 400, "NUL"),
        ("GET", "/sessions?view=all", "", 400, "`archived`"),
        ("PATCH", &session.path(""), r#"{"title": "a\nb"}"#, 422, "one line"),
        ("POST", "/tokens", r#"{"name": " "}"#, 422, "`name`"),
        ("POST", "/tokens", r#"{"name": "x", "expires_in": "2y"}"#, 422, "at most a year"),
        ("POST", &session.path("/shares"), r#"{"audience": "group:nobody"}"#, 422, "candidates"),
        ("GET", &session.path("/export?format=pdf"), "", 400, "`json`"),
        ("GET", &session.path("/sandbox/folder"), "", 409, "no sandbox"),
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
    let server = Server::shared().await;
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
    let server = Server::on_shared_host("").await;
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

#[tokio::test]
async fn a_stranger_is_refused_before_the_path_is_read() {
    let server = Server::shared().await;
    for (client, status) in [(server.stranger(), 401), (server.local_user().await, 400)] {
        assert_eq!(client.call("GET", "/sessions/%FF", Value::Null).await.0, status);
    }
}
