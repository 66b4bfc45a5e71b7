//! Two servers on one PostgreSQL, behind a real reverse proxy and under a sub-path.

use glovebox_tests::browser::Browser;
use glovebox_tests::client::{Client, Session, field, of_type};
use glovebox_tests::host::Host;
use glovebox_tests::issuer::Issuer;
use glovebox_tests::model::{Model, bash, say};
use glovebox_tests::process::{Account, Scratch, is_running, processes, signal, unique_seconds};
use glovebox_tests::server::Server;
use glovebox_tests::services::{Postgres, Proxy, S3};
use glovebox_tests::{Listening, Value, assert_contains, free_port, json, saying, until};
use rustix::process::Signal;
use tokio_util::sync::CancellationToken;

const KEY: &str = "0000000000000000000000000000000000000000000000000000000000000001";
const BASE: &str = "/tools/glovebox";

struct Pair {
    _proxy: Proxy,
    servers: [Server; 2],
    url: String,
    model: Model,
    issuer: Issuer,
    service: Listening,
    postgres: Postgres,
    _host: Host,
    _blobs: Scratch,
}

impl Pair {
    /// Without `blobs`, they share a folder.
    async fn start(lease: &str, blobs: Option<String>) -> Self {
        let (postgres, host, folder) =
            (Postgres::start().await, Host::start(Account::Current, &[]).await, Scratch::default());
        let (model, issuer, service, port) =
            (Model::start().await, Issuer::start().await, saying("changed.").await, free_port());
        let url = format!("http://127.0.0.1:{port}{BASE}");
        let config = [
            format!("public_url = '{url}'\nlease = '{lease}'\nencryption_key = '{KEY}'\n{}", postgres.config()),
            blobs.unwrap_or(format!("[blobs]\nfolder = '{}'\n", folder.display())),
            host.config() + &model.config() + &issuer.config(""),
            format!(
                "[[projects.default.credentials]]\nenv = 'KEY'\nsecret = 'dummy-team-secret'\nmode = 'sealed'\nhosts = ['{}']",
                service.url
            ),
        ];
        let config = config.concat();
        let servers: [Server; 2] = tokio::join!(Server::with(&config), Server::with(&config)).into();
        let proxy = Proxy::start(port, servers.each_ref().map(|server| server.port)).await;
        Self { _proxy: proxy, servers, url, model, issuer, service, postgres, _host: host, _blobs: folder }
    }

    async fn sign_in(&self, name: &str) -> Client {
        self.issuer.behaviour().claims = json!({ "sub": name });
        let client = Client::new(&self.url);
        assert_eq!(client.visit("/login/idp").await.status(), 200);
        client
    }

    /// The session as it is reached on each server, past the proxy.
    async fn on_each(&self, session: &Session) -> [Session; 2] {
        let client = session.client.with_token().await;
        self.servers.each_ref().map(|server| session.seen_by(&client.at(&format!("{}{BASE}", server.url()))))
    }
}

#[tokio::test]
async fn either_server_streams_steers_approves_and_stops_the_others_turn() {
    let (s3, gate) = (S3::start().await, CancellationToken::new());
    let pair = Pair::start("15s", Some(s3.config())).await;
    let (alice, bob) = (pair.sign_in("alice").await, pair.sign_in("bob").await);
    let session = alice.new_session().await;
    let [holder, other] = pair.on_each(&session).await;

    let long = "é€ words.".repeat(3000);
    let write = format!(r#"echo early; curl -s -d x -H "Authorization: $KEY" {}; sleep 600"#, pair.service.url);
    pair.model.will([say(&long).and_call("bash", json!({ "command": write })).held_by(&gate)]);
    let message = holder.send("Go").await;
    holder.stream(0).await.until_text("text_delta", &long).await;
    let mut stream = other.stream(0).await;
    stream.until_text("text_delta", &long).await;
    assert_eq!(other.send(&format!("And {}", pair.issuer.behaviour().issued[0])).await["turn_id"], message["turn_id"]);
    gate.cancel();
    let approval = stream.until_type("approval_requested").await;
    assert_eq!(
        (other.get("").await["state"].clone(), other.try_undo(&approval["call_id"]).await.0),
        (json!("waiting"), 409)
    );
    assert_eq!((other.decide(&approval, true).await, other.decide(&approval, true).await), (200, 409));
    stream.until_text("output_delta", "early\nchanged").await;
    assert_eq!(other.attach("big", vec![b'x'; 12 << 20]).await, 201);
    assert_eq!(other.download("/sandbox/file?path=attachments/big").await.len(), 12 << 20);
    assert_eq!(other.act("stop").await["state"], "idle");
    assert_eq!(stream.until_type("turn_finished").await["reason"], "stopped");
    assert_eq!(
        (stream.text("text_delta"), field(&stream.seen, "user_message", "text")),
        (long, vec!["Go", "And [redacted]"])
    );

    let racing =
        (0..12).map(async |index| [&holder, &other][index % 2].sh(&format!("echo {index} >> out/count")).await);
    futures_util::future::join_all(racing).await;
    let share = holder.share_with("bob").await;
    let [_, watched] = pair.on_each(&session.seen_by(&bob)).await;
    let (copy, mut watching) = (watched.copy().await, watched.stream(0).await);
    assert_eq!(
        copy.sh("sort -u out/count | wc -l; wc -l < out/count; wc -c < attachments/big").await,
        "12\n12\n12582912"
    );
    holder.client.ok("DELETE", &share, Value::Null).await;
    watching.until_closed().await;
    session.assert_whole().await;

    let seconds = unique_seconds();
    holder.start(&format!("echo started; sleep {seconds}"), "started").await;
    let sign_out = glovebox_tests::http()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap()
        .post(format!("{}/logout", other.client.url));
    sign_out.header("cookie", alice.cookie()).header("origin", alice.origin()).send().await.unwrap();
    until("the command to die", async || !is_running(&seconds)).await;
    assert_eq!(s3.count(&session.id).await, 2);
    let mut stream = other.stream(0).await;
    holder.client.ok("DELETE", &session.path(""), Value::Null).await;
    stream.until_closed().await;
    assert_eq!(
        (s3.count(&session.id).await, s3.count(&copy.id).await, pair.postgres.sql("SELECT count(*) FROM calls")),
        (0, 2, "0".into())
    );
}

#[tokio::test]
async fn a_browser_carries_on_through_a_kill_a_freeze_and_a_restart_of_postgresql() {
    let (mut pair, browser) = (Pair::start("6s", None).await, Browser::start().await);
    let session = pair.sign_in("alice").await.new_session().await;
    let [first, second] = pair.on_each(&session).await;
    browser.open(&format!("{}/login/idp?next={}", pair.url, session.path(""))).await;

    for trouble in ["kill", "freeze", "restart"] {
        let seconds = unique_seconds();
        pair.model.will([bash(&format!("echo {trouble} >> count; echo began-{trouble}; sleep {seconds}"))]);
        first.send(&format!("Before the {trouble}")).await;
        browser.until_text(".output", &format!("began-{trouble}")).await;
        second.send(&format!("Acknowledged before the {trouble}")).await;
        match trouble {
            "kill" => pair.servers[0].kill(),
            "freeze" => signal(pair.servers[0].id(), Signal::STOP),
            _ => {
                pair.postgres.restart().await;
                until("a stop", async || second.client.call("POST", &second.path("/stop"), Value::Null).await.0 == 200)
                    .await;
            }
        }
        let events = second.ask(&format!("After the {trouble}")).await;
        assert_eq!(events.last().unwrap()["reason"], "done");
        assert_contains(&pair.model.last_request().body.to_string(), &format!("Acknowledged before the {trouble}"));
        assert!(!is_running(&seconds));

        let log = second.events().await;
        match trouble {
            "kill" => pair.servers[0].restart().await,
            "freeze" => signal(pair.servers[0].id(), Signal::CONT),
            _ => {}
        }
        until("the first server", async || first.client.visit("/readyz").await.status() == 200).await;
        assert_eq!(first.events().await, log);
        browser.until_text(".turn.finished", &format!("After the {trouble}")).await;
    }
    browser.say("!cat count").await;
    browser.until_text(".card.done", "kill\nfreeze\nrestart\n").await;
    assert_eq!(browser.text(".user:not(.direct)").await.lines().count(), 9);
    assert_eq!(
        (second.sh("wc -l < count").await, of_type(&second.events().await, "sandbox_created").len()),
        ("3".into(), 1)
    );
    second.assert_whole().await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}

#[tokio::test]
async fn live_output_that_another_server_has_missed_is_repeated() {
    let pair = Pair::start("6s", None).await;
    let [first, second] = pair.on_each(&pair.sign_in("alice").await.new_session().await).await;
    // Ending this `sleep` makes the command print, and stores no event.
    let seconds = unique_seconds();
    first.start(&format!("echo waiting; sleep {seconds}; echo missed; sleep 600"), "waiting").await;
    let (mut here, mut there) = (first.stream(0).await, second.stream(0).await);
    there.until_text("output_delta", "waiting").await;

    signal(pair.servers[1].id(), Signal::STOP);
    pair.postgres.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'");
    let sleeper = format!("sleep\0{seconds}");
    signal(processes("cmdline").iter().find(|(_, line)| line.starts_with(sleeper.as_bytes())).unwrap().0, Signal::TERM);
    here.until_text("output_delta", "missed").await;
    signal(pair.servers[1].id(), Signal::CONT);
    there.until_text("output_delta", "missed").await;
}

#[tokio::test]
async fn a_server_that_has_not_noticed_its_loss_cannot_write() {
    let (pair, gate) = (Pair::start("1h", None).await, CancellationToken::new());
    let [first, second] = pair.on_each(&pair.sign_in("alice").await.new_session().await).await;
    pair.model.will([say("Stale.").and_call("bash", json!({ "command": "touch stale" })).held_by(&gate)]);
    first.send("Go").await;
    first.stream(0).await.until_text("text_delta", "Stale").await;
    pair.postgres.sql("UPDATE servers SET expires_at = now() WHERE id IN (SELECT holder FROM sessions)");
    assert_eq!(second.sh("ls").await, "out");
    gate.cancel();
    until("the stale turn to give up", async || pair.servers[0].log().contains("a turn was cut short")).await;
    assert_eq!((second.sh("ls").await, of_type(&second.events().await, "assistant_message").len()), ("out".into(), 0));
    second.assert_whole().await;
}

#[tokio::test]
async fn a_draining_server_finishes_its_turn_and_passes_new_work_on() {
    let (mut pair, gate) = (Pair::start("15s", None).await, CancellationToken::new());
    let alice = pair.sign_in("alice").await;
    let ([busy, watched], [fresh, elsewhere]) =
        (pair.on_each(&alice.new_session().await).await, pair.on_each(&alice.new_session().await).await);
    pair.model.will([say("Slow.").held_by(&gate)]);
    let message = busy.send("Go").await;
    busy.stream(0).await.until_text("text_delta", "Slow.").await;
    signal(pair.servers[0].id(), Signal::TERM);
    until("it to be unready", async || busy.client.visit("/readyz").await.status() == 503).await;
    fresh.start("echo started; sleep 600", "started").await;
    gate.cancel();
    assert_eq!(field(&watched.finish(&message).await, "turn_finished", "reason"), ["done"]);
    until("it to exit", async || pair.servers[0].has_exited()).await;
    assert_eq!(elsewhere.get("").await["state"], "working");
}

#[tokio::test]
async fn servers_that_would_not_share_sandboxes_blobs_or_the_key_are_refused() {
    let (postgres, host, blobs) =
        (Postgres::start().await, Host::start(Account::Current, &[]).await, Scratch::default());
    let (common, folder) = (
        format!("{}encryption_key = '{KEY}'\n", postgres.config()),
        format!("[blobs]\nfolder = '{}'\n", blobs.display()),
    );
    let whole = format!("{common}{folder}{}[projects.default]\nrefresh = '1s'\nsetup = 'sleep 3'", host.config());
    let (first, mut second) = (Server::with(&whole).await, Server::prepare());
    for (config, reason) in [
        (format!("{common}{folder}"), "embedded sandbox host"),
        (format!("{common}{}", host.config()), "own data folder"),
        (whole.replace(KEY, &"2".repeat(64)), "not the key"),
    ] {
        assert_contains(&second.refusal(&config).await, reason);
    }
    // Either's link works on both, and neither takes the other's half-built layer for an orphan.
    second.restart_with(&whole).await;
    second.link = format!("{}{}", second.url(), first.link.strip_prefix(&first.url()).unwrap());
    let session = second.session().await;
    session.sh("true").await;
    let (rotated, said) = second.command(&["rotate-key", "--data-dir", &blobs.display().to_string()]).await;
    assert!(!rotated && said.contains("stop them all"), "{said}");
}
