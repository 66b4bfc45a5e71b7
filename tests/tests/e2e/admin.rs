//! What administrators see, and what deletion and retention leave.

use std::path::PathBuf;

use glovebox_tests::client::{Client, text};
use glovebox_tests::model::bash;
use glovebox_tests::server::Server;
use glovebox_tests::team::Team;
use glovebox_tests::{Value, files_holding, json, until};

async fn trail(admin: &Client, query: &str) -> Vec<Value> {
    let lines =
        admin.request("GET", &format!("/admin/audit/export?{query}")).send().await.unwrap().text().await.unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn deleting_a_session_leaves_only_the_audit_trail() {
    let service = glovebox_tests::saying("ok").await;
    let sealed = format!(
        "[[projects.default.credentials]]\nenv = 'KEY'\nsecret = 'dummy-team-secret'\nmode = 'sealed'\nhosts = ['{}']",
        service.url
    );
    let team = Team::start(&sealed).await;
    let session = team.alice.new_session().await;
    session.attach("marker-42", "marker-42").await;
    team.model.will([bash("yes marker-$((6 * 7)) | head -9000 | tee out/result")]);
    session.ask("About marker-42").await;
    let (message, held) = session.until_held(&format!("curl -d x -H \"Authorization: $KEY\" {}", service.url)).await;
    assert_eq!(team.alice.titles("view=waiting").await, ["About marker-42"]);
    session.decide(&held, true).await;
    session.finish(&message).await;
    team.alice.ok("DELETE", &session.share_with("oncall").await, Value::Null).await;

    let users = team.admin.ok("GET", "/admin/users", Value::Null).await["users"].clone();
    assert_eq!(
        (&users[0]["spent"], &users[1]["spent"]["tokens"]),
        (&json!({ "tokens": 2200, "cost": 0.009 }), &json!(0))
    );
    let live = team.admin.ok("GET", "/admin/sandboxes", Value::Null).await["sandboxes"][0].clone();
    assert_eq!([&live["owner"]["name"], &live["state"], &live["session_id"]].map(text), ["alice", "warm", &session.id]);

    assert!(!files_holding(&team.server.folder, "marker-42").is_empty());
    team.alice.ok("DELETE", &session.path(""), Value::Null).await;
    assert_eq!(files_holding(&team.server.folder, "marker-42"), [] as [PathBuf; 0]);
    team.alice.sign_out().await;
    let records = trail(&team.admin, &format!("user_id={}", text(&users[0]["id"]))).await;
    let actions: Vec<_> = records.iter().map(|record| text(&record["action"])).collect();
    assert_eq!(
        actions,
        [
            "sign_in",
            "command",
            "command",
            "approval_requested",
            "approval",
            "write",
            "share",
            "unshare",
            "delete",
            "sign_out"
        ]
    );
    assert!(
        text(&records[1]["detail"]["command"]).starts_with("yes marker-") && records[1]["session_id"] == session.id
    );
    assert_eq!((&records[4]["actor"], &records[4]["detail"]["allow"]), (&json!("alice"), &json!(true)));

    let first = team.admin.ok("GET", "/admin/audit?action=sign_in&limit=3", Value::Null).await;
    let rest = team.admin.ok("GET", &format!("/admin/audit?action=sign_in&after={}", first["next"]), Value::Null).await;
    assert_eq!(
        [&first["records"][0]["actor"], &rest["records"][0]["actor"], &rest["next"]],
        [&json!("root"), &json!("alice"), &Value::Null]
    );
}

#[tokio::test]
async fn a_disabled_user_loses_their_api_tokens_for_good() {
    let team = Team::start("").await;
    let script = team.alice.with_token().await;
    let id = script.ok("GET", "/account", Value::Null).await["id"].clone();
    team.admin.ok("PATCH", &format!("/admin/users/{}", text(&id)), json!({ "disabled": true })).await;
    assert_eq!(script.call("GET", "/account", Value::Null).await.0, 401);
    team.issuer.try_sign_in(&team.server, json!({ "sub": "alice" })).await;
    let actions: Vec<_> = trail(&team.admin, "after=4").await.iter().map(|record| record["action"].clone()).collect();
    assert_eq!(actions, ["token_created", "user_changed", "sign_in_refused"]);

    team.admin.ok("PATCH", &format!("/admin/users/{}", text(&id)), json!({ "disabled": false })).await;
    team.issuer.sign_in(&team.server, "alice").await;
    assert_eq!(script.call("GET", "/account", Value::Null).await.0, 401);
}

#[tokio::test]
async fn retention_archives_then_deletes_but_never_what_works() {
    let mut server = Server::with("").await;
    let (idle, busy) = (server.session().await, server.session().await);
    idle.sh("true").await;
    busy.start("echo started; sleep 600", "started").await;
    // Only now, since a session that has not begun its work can be archived.
    server.reload_well("[retention]\narchive_after = '1s'").await;
    let later = server.session().await;
    for session in [&idle, &later] {
        assert_eq!(session.until_event("archived").await["actor"], "retention");
    }
    assert_eq!(busy.get("").await["state"], "working");

    server.restart_with("[retention]\ndelete_after = '1s'").await;
    until("all to be deleted", async || idle.client.titles("").await.is_empty()).await;
    assert_eq!(trail(&idle.client, "action=delete").await.len(), 3);
    server.restart_with("[retention]\naudit = '1s'").await;
    until("the trail to be empty", async || trail(&idle.client, "").await.is_empty()).await;
}
