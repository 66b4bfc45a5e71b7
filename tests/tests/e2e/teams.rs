//! Sharing, hand-off, export, and projects that are limited to groups.

use glovebox_tests::client::{field, of_type, text};
use glovebox_tests::model::{bash, call, say};
use glovebox_tests::team::Team;
use glovebox_tests::{Value, assert_contains, json};

const WHO_AM_I: &str =
    r#"curl -s -H "Authorization: Bearer $TOKEN" $IDP/user | grep -o '"sub":"[a-z]*' | cut -d'"' -f4"#;

#[tokio::test]
async fn a_watcher_follows_live_until_the_last_share_is_revoked() {
    let team = Team::on_shared_host("").await;
    let session = team.alice.new_session_with(json!({ "title": "Outage" })).await;
    let watched = session.seen_by(&team.bob);
    let shares = [
        session.share_with("bob").await,
        session.share_with("oncall").await,
        session.share_with("idp/group:ops").await,
    ];
    assert_eq!(session.share_with("bob").await, shares[0]);
    assert_eq!(team.bob.titles("view=shared").await, ["Outage"]);
    for (client, query) in
        [(&team.bob, ""), (&team.carol, "view=shared"), (&team.alice, "view=shared"), (&team.bob, "view=shared&q=x")]
    {
        assert_eq!(client.titles(query).await, [] as [&str; 0], "{query}");
    }

    let (mut theirs, mut own) = (watched.stream(0).await, session.stream(0).await);
    for (round, share) in shares.iter().enumerate() {
        session.sh(&format!("echo round $(({round} + 1))")).await;
        theirs.until(|event| event["output"] == format!("round {}\n", round + 1)).await;
        team.alice.ok("DELETE", share, Value::Null).await;
    }
    session.sh("echo after").await;
    theirs.until_closed().await;
    own.until(|event| event["output"] == "after\n").await;
    assert!(!json!(theirs.seen).to_string().contains("echo after"));
    assert_eq!(watched.status_of("/events").await, 404);
}

#[tokio::test]
async fn a_copy_has_the_work_and_nothing_else_of_its_first_owner() {
    let mut team = Team::on_shared_host("").await;
    let config = Team::config(&team.issuer, &team.model, "").replace("api = 'openai'", "api = 'anthropic'");
    team.server.restart_with(&config).await;
    team.alice.new_session_with(json!({ "title": "Other" })).await.ask("About private-matter").await;
    let session = team.alice.new_session().await;
    session.attach("trace.txt", "attached").await;
    team.alice.ok("PUT", "/account/notes/default", json!({ "notes": "private-old-note" })).await;
    team.model.will([
        call("remember", json!({ "note": "private-note" })),
        call("search_sessions", json!({ "text": "About private" })),
        bash("seq 9000; echo kept > out/result; echo scratch > note"),
        say("So far, so good."),
    ]);
    let events = session.ask("Look into it").await;
    team.model.calls(&session, "output", json!({ "id": field(&events, "tool_finished", "call_id")[1] })).await;
    assert_eq!(session.sh(WHO_AM_I).await, "alice");
    session.start("echo started; sleep 600", "started").await;
    session.share_with("bob").await;
    let watched = session.seen_by(&team.bob);
    let copy = watched.copy().await;

    let calls = field(&events, "tool_finished", "call_id");
    assert_contains(&session.download(&format!("/outputs/{}", calls[1])).await, "private-matter");
    assert_eq!(watched.status_of(&format!("/outputs/{}", calls[1])).await, 404);
    assert_eq!(team.bob.titles("view=shared&q=private-").await, [] as [&str; 0]);
    let mut stream = watched.stream(0).await;
    stream.until_type("copied_to").await;
    for shown in
        [json!(stream.seen).to_string(), session.download("/export").await, copy.download("/export?format=json").await]
    {
        assert!(shown.contains("So far, so good.") && !shown.contains("private-"), "{shown}");
    }
    assert_eq!(session.until_event("copied_to").await["session_id"], copy.id);
    assert_eq!(copy.until_event("copied_from").await["session_id"], session.id);
    assert_eq!(
        (session.get("").await["state"].clone(), copy.seen_by(&team.alice).status_of("").await),
        (json!("working"), 404)
    );
    assert_eq!(copy.get("").await["sandbox"]["state"], "none");

    team.alice.ok("DELETE", &session.path(""), Value::Null).await;
    team.model.will([bash(&format!("{WHO_AM_I}; ls; cat attachments/* out/*"))]);
    assert_eq!(
        field(&copy.ask("Go on").await, "tool_finished", "output"),
        ["bob\nattachments\nnote\nout\nattachedkept\n"]
    );
    assert_contains(&copy.download(&format!("/outputs/{}", calls[2])).await, "\n4500\n");
    let request = team.model.last_request().body.to_string();
    assert!(
        request.contains("So far, so good.")
            && request.contains("a session of alice's")
            && !request.contains("private-")
    );
    copy.assert_whole().await;
}

#[tokio::test]
async fn a_project_can_be_limited_to_groups() {
    let mut team = Team::on_shared_host("[projects.prod]\ngroups = ['oncall']").await;
    assert_eq!(team.carol.ok("GET", "/account", Value::Null).await["projects"], json!(["default"]));
    assert_eq!(team.carol.call("POST", "/sessions", json!({ "project": "prod" })).await.0, 403);
    let session = team.alice.new_session_with(json!({ "project": "prod" })).await;
    session.sh("true").await;
    session.share_with("bob").await;
    assert!(!session.get("/shares").await.to_string().contains("carol"));

    team.server
        .restart_with(&Team::config(&team.issuer, &team.model, "[projects.prod]\ngroups = ['idp/group:sales']"))
        .await;
    assert_eq!(session.seen_by(&team.bob).status_of("").await, 404);
    assert_eq!(team.bob.titles("view=shared").await, [] as [&str; 0]);
    for (method, rest, body, expected) in [
        ("POST", "/messages", json!({ "text": "!id" }), 403),
        ("POST", "/approvals/x", json!({ "allow": true }), 403),
        ("POST", "/copy", Value::Null, 403),
        ("GET", "/sandbox/folder", Value::Null, 403),
        ("GET", "/events", Value::Null, 200),
        ("POST", "/archive", Value::Null, 200),
    ] {
        assert_eq!(team.alice.call(method, &session.path(rest), body).await.0, expected, "{rest}");
    }
}

#[tokio::test]
async fn an_export_is_a_post_mortem_or_the_whole_log() {
    let team = Team::on_shared_host("").await;
    let session = team.alice.new_session().await;
    let report = json!({
        "cause": "The pool is <b>full</b>.",
        "evidence": [{ "claim": "The log says so", "quote": "pool 100 of 100" }],
        "ruled_out": ["DNS"],
        "fix": "Raise it.",
    });
    team.model.will([
        bash("echo '```'; echo pool $((99 + 1)) of 100; seq 99"),
        call("report", report),
        say("See ![x](http://a.test/x) <img src=y>\n```sh\nopen"),
    ]);
    session.ask("Why is *it* slow?").await;
    let markdown = session.download("/export?format=markdown").await;
    for part in [
        "# Why is \\*it\\* slow?\n\n- Project: default\n- Investigated by: alice\n",
        "## Cause\n\nThe pool is \\<b\\>full\\</b\\>.\n\n## Evidence\n\nThe log says so\n\n```text\npool 100 of 100\n```\n\nIt was printed by:\n\n````sh\necho",
        "seq 99\n````\n\n## Ruled out\n\n- DNS\n",
        "Exit code 0:\n\n````text\n```\npool 100 of 100\n",
        "[… 61 lines …]",
        "See \\![x](http://a.test/x) \\<img src=y>\n```sh\nopen\n```\n",
    ] {
        assert_contains(&markdown, part);
    }
    let whole: Value = serde_json::from_str(&session.download("/export?format=json").await).unwrap();
    assert_eq!(
        (&whole["events"], text(&whole["session"]["id"])),
        (&json!(session.events().await), session.id.as_str())
    );
    assert_eq!(of_type(session.get("/overview").await["standing"].as_array().unwrap(), "report").len(), 1);
}

#[tokio::test]
async fn a_share_is_news_to_each_recipient_until_they_have_seen_it() {
    let team = Team::on_shared_host("").await;
    let session = team.alice.new_session_with(json!({ "title": "Look at this" })).await;
    session.share_with("oncall").await;
    let unseen = async || {
        [&team.alice, &team.bob, &team.carol]
            .map(|user| user.titles("view=unseen"))
            .into_iter()
            .collect::<futures_util::future::JoinAll<_>>()
            .await
            .concat()
    };
    assert_eq!(unseen().await, ["Look at this"]);
    team.bob.ok("PUT", &session.path("/seen"), Value::Null).await;
    assert_eq!(unseen().await, [""; 0]);
    session.share_with("bob").await;
    assert_eq!(team.bob.titles("view=unseen").await, ["Look at this"]);
}
