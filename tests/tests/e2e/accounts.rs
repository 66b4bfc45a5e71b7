//! Connections, personal tokens, refreshing, and the end of a user's access.

use std::process::Command;

use glovebox_tests::browser::Browser;
use glovebox_tests::client::{Client, Session, field, text};
use glovebox_tests::issuer::Issuer;
use glovebox_tests::process::{is_running, run, unique_seconds};
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, json, until};

async fn standings(session: &Session) -> Vec<String> {
    session.get("/access").await["credentials"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| text(&one["standing"]).to_owned())
        .collect()
}

async fn is_signed_in(client: &Client) -> bool {
    client.call("GET", "/account", Value::Null).await.0 == 200
}

#[tokio::test]
async fn credentials_come_from_several_places_and_commands_run_without_the_missing() {
    let (first, second) = (Issuer::start().await, Issuer::start().await);
    let more = "[[projects.default.credentials]]\nenv = 'CLOUD'\nlogin = 'cloud'\n[[projects.default.credentials]]\nenv = 'FLY'\npersonal = 'Fly token'\n";
    let server =
        Server::on_shared_host(&format!("{}sign_in = false\n{}{more}", second.login("cloud"), first.config(""))).await;
    second.behaviour().claims = json!({ "sub": "ana-in-the-cloud" });
    assert_eq!(server.stranger().visit("/login/cloud").await.status(), 403);
    let (alice, bob) = (first.sign_in(&server, "alice").await, first.sign_in(&server, "bob").await);
    let (hers, his, lengths) = (alice.new_session().await, bob.new_session().await, "echo ${#TOKEN} ${#CLOUD} ${#FLY}");
    assert_eq!(standings(&hers).await, ["ready", "missing", "missing"]);
    assert_contains(&hers.sh(lengths).await, "72 0 0\n[CLOUD is not set");

    assert_eq!(alice.visit("/login/cloud").await.status(), 200);
    assert_eq!(alice.call("PUT", "/account/personal/Fly%20token", json!({ "token": "a\nb-too-short" })).await.0, 422);
    assert_eq!(alice.call("PUT", "/account/personal/other", json!({ "token": "dummy-fly-token" })).await.0, 404);
    alice.ok("PUT", "/account/personal/Fly%20token", json!({ "token": " dummy-fly-token\n" })).await;
    assert_eq!((hers.sh(lengths).await.as_str(), &his.sh(lengths).await[..6]), ("72 72 15", "72 0 0"));
    let account = alice.ok("GET", "/account", Value::Null).await;
    assert_eq!(
        (&account["name"], &account["connections"][0]["account"]),
        (&json!("alice"), &json!("ana-in-the-cloud"))
    );

    assert_eq!(alice.call("DELETE", "/account/connections/idp", Value::Null).await.0, 409);
    for path in ["/account/connections/cloud", "/account/personal/Fly%20token"] {
        alice.ok("DELETE", path, Value::Null).await;
    }
    assert_contains(&hers.sh(lengths).await, "72 0 0");
}

#[tokio::test]
async fn the_same_subject_at_another_issuer_is_another_user() {
    let (first, second) = (Issuer::start().await, Issuer::start().await);
    let server = Server::on_shared_host(&format!("{}allow = ['*']\n{}", second.login("other"), first.config(""))).await;
    let (session, twin) = (first.sign_in(&server, "1").await.new_session().await, server.stranger());
    second.behaviour().claims = json!({ "sub": "1" });
    twin.visit("/login/other").await;
    assert_eq!(twin.call("GET", &session.path(""), Value::Null).await.0, 404);
}

#[tokio::test]
async fn a_token_is_refreshed_once_however_many_ask_and_another_servers_lease_is_respected() {
    let issuer = Issuer::start().await;
    issuer.behaviour().lifetime = Some(4);
    let server = Server::prepare().sharing_host().on_sqlite().start(&issuer.config("")).await;
    let user = issuer.sign_in(&server, "alice").await;
    issuer.behaviour().lifetime = None;
    let sessions = futures_util::future::join_all((0..8).map(|_| user.new_session())).await;
    let sql = |statement: &str| {
        let script = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); print(*db.execute(sys.argv[2]).fetchone()); db.commit()";
        run(Command::new("/usr/bin/python3")
            .args(["-c", script])
            .arg(server.folder.join("data/glovebox.db"))
            .arg(statement))
    };
    // Another server takes the lease, and dies a while after the token has expired.
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let lease_ends = now() + 5500;
    sql(&format!("UPDATE credentials SET leased_until = {lease_ends} RETURNING leased_until"));
    until("the token to expire", async || now() > lease_ends - 1400).await;
    let asked = futures_util::future::join_all(sessions.iter().map(|session| session.sh("echo ${#TOKEN}")));
    let refreshed = async {
        until("the refresh", async || issuer.behaviour().refreshes > 0).await;
        assert!(now() >= lease_ends);
    };
    assert_eq!(tokio::join!(asked, refreshed).0, vec!["72"; 8]);
    assert_eq!(issuer.behaviour().refreshes, 1);
}

#[tokio::test]
async fn an_outage_keeps_the_grant_and_a_refusal_leads_back_to_the_same_session() {
    let (issuer, browser) = (Issuer::start().await, Browser::start().await);
    let server = Server::on_shared_host(&issuer.config("")).await;
    issuer.behaviour().lifetime = Some(2);
    let session = issuer.sign_in(&server, "bob").await.new_session().await;
    issuer.behaviour().down = true;
    until("the outage", async || standings(&session).await == ["unavailable"]).await;
    issuer.behaviour().down = false;
    until("the token", async || session.sh("echo ${#TOKEN}").await == "72").await;

    issuer.behaviour().claims = json!({ "sub": "alice" });
    browser.open(&format!("{}/login/idp", server.url())).await;
    browser.say("!echo before").await;
    browser.until_text(".output", "before").await;
    issuer.behaviour().refuse_refresh = true;
    let sign_in = "a[href*='login/idp']";
    until("the page to ask", async || {
        browser.page.refresh().await.unwrap();
        browser.find(&format!("#session[data-ready] #access, {sign_in}")).await;
        browser.page.current_url().await.unwrap().path() == "/login"
    })
    .await;
    issuer.behaviour().lifetime = None;
    browser.click(sign_in).await;
    browser.until_text(".output", "before").await;
    browser.say("!echo length ${#TOKEN}").await;
    browser.until_text(".output", "length 72").await;
}

#[tokio::test]
async fn sign_out_disabling_and_leaving_the_group_each_end_sockets_commands_and_access() {
    let issuer = Issuer::start().await;
    let server = Server::on_shared_host(
        &(issuer.login("idp") + "allow = ['group:ops']\nadmins = ['subject:admin']\nrecheck = '500ms'"),
    )
    .await;
    let sign_in = async |name: &str| issuer.try_sign_in(&server, json!({ "sub": name, "groups": ["ops"] })).await;
    let admin = sign_in("admin").await.0;
    let path_of = async |index: usize| {
        format!("/admin/users/{}", text(&admin.ok("GET", "/admin/users", Value::Null).await["users"][index]["id"]))
    };
    assert_eq!(admin.call("PATCH", &path_of(0).await, json!({ "disabled": true })).await.0, 404);

    for ending in ["sign out", "disable", "leave"] {
        let (elsewhere, user, seconds) = (sign_in("alice").await.0, sign_in("alice").await.0, unique_seconds());
        assert_eq!(user.call("PATCH", &path_of(0).await, json!({ "disabled": true })).await.0, 403);
        let session = user.new_session().await;
        session.start(&format!("echo started; sleep {seconds}"), "started").await;
        let mut stream = session.stream(0).await;
        match ending {
            "sign out" => elsewhere.sign_out().await,
            "disable" => drop(admin.ok("PATCH", &path_of(1).await, json!({ "disabled": true })).await),
            _ => (issuer.behaviour().holders.values_mut())
                .filter(|claims| claims["sub"] == "alice")
                .for_each(|claims| claims["groups"] = json!([])),
        }
        until("access to end", async || !is_signed_in(&user).await).await;
        stream.until_closed().await;
        until("the command to die", async || !is_running(&seconds)).await;

        assert_eq!(sign_in("alice").await.1, if ending == "disable" { 403 } else { 200 });
        admin.ok("PATCH", &path_of(1).await, json!({ "disabled": false })).await;
        assert!(!is_signed_in(&user).await);
        let session = Session { client: sign_in("alice").await.0, ..session };
        session.until_event("turn_finished").await;
        assert_eq!(field(&session.events().await, "turn_finished", "reason"), ["stopped"]);
    }
}

#[tokio::test]
async fn the_key_can_be_rotated() {
    let issuer = Issuer::start().await;
    let mut server = Server::on_shared_host(&issuer.config("")).await;
    let (session, file) =
        (issuer.sign_in(&server, "alice").await.new_session().await, server.folder.join("data/encryption.key"));
    let old = std::fs::read_to_string(&file).unwrap();
    assert_contains(&server.command(&["rotate-key"]).await.1, "stop the server first");
    server.interrupt();
    assert_contains(&server.command(&["rotate-key"]).await.1, "1 stored credential");
    let new = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, &old).unwrap();
    assert_contains(&server.refusal(&issuer.config("")).await, "not the key");
    // As a rotation that was cut short leaves it.
    std::fs::write(&file, old + &new).unwrap();
    server.restart().await;
    assert_eq!(session.sh("echo ${#TOKEN}").await, "72");
}
