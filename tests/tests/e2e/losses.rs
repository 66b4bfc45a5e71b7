//! Nothing is destroyed on a guess, no crash or bad record costs a session, and Stop always answers.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::{StreamExt, stream};
use glovebox_tests::client::{Session, field, of_type, text};
use glovebox_tests::host::{Host, config_for};
use glovebox_tests::model::{Model, Reply};
use glovebox_tests::process::{Account, Scratch, signal};
use glovebox_tests::server::Server;
use glovebox_tests::services::{Postgres, S3};
use glovebox_tests::upstream::{Fault, Relay};
use glovebox_tests::{Value, assert_contains, files_holding, files_under, json, until};
use rustix::process::Signal;

const PERSISTENT: &str = "[projects.default]\nlifetime = 'persistent'\n";
const KEY: &str = "encryption_key = '0000000000000000000000000000000000000000000000000000000000000001'\n";

/// A server whose sandbox host stands behind a proxy. `more` follows the keys of its pool.
async fn behind_a_proxy(more: &str) -> (Server, Relay, Host) {
    let host = Host::start(Account::Current, &[]).await;
    let relay = Relay::to(host.port()).await;
    (Server::prepare().on_sqlite().start(&(config_for(&relay.listening.url) + more)).await, relay, host)
}

#[tokio::test]
async fn a_proxys_404_destroys_nothing_and_switches_no_guard_off() {
    for project in ["", PERSISTENT] {
        let more = format!("reap_after = '1s'\n{project}");
        let (mut server, relay, _host) = behind_a_proxy(&more).await;
        let session = server.session().await;
        let step = session.run("echo kept > /opt/tool").await;
        relay.set(Fault::NotFound);
        assert_eq!(session.run("true").await["is_error"], true);
        assert_eq!(
            (session.status_of("/sandbox/folder").await, session.try_undo(&step["call_id"]).await.0),
            (502, 502)
        );
        until("housekeeping to meet the fault", async || relay.faulted() > 15).await;
        assert_contains(
            &server.refusal(&(config_for(&relay.listening.url) + &more)).await,
            "cannot use the sandbox host",
        );
        relay.set(Fault::None);
        server.restart().await;
        assert_eq!(session.sh("cat /opt/tool").await, "kept");
    }
}

#[tokio::test]
async fn a_renamed_table_finds_its_sandboxes_and_a_removed_one_stops_the_start() {
    let host = Host::start(Account::Current, &[]).await;
    for pool in ["[sandboxes.default]\n".to_owned(), host.config()] {
        let mut server = Server::with(&pool).await;
        let session = server.session().await;
        session.sh("echo kept > /opt/tool").await;
        let other = "[sandboxes.other]\nbackend = 'virtual'";
        assert_contains(&server.refusal(other).await, "Put it back");
        server.restart_with(&pool.replace("sandboxes.default", "sandboxes.renamed")).await;
        assert_eq!(session.sh("cat /opt/tool").await, "kept");
        server.arguments = vec!["--abandon-sandboxes".into()];
        server.restart_with(other).await;
        assert_eq!(session.sh("ls").await, "out");
    }
}

#[tokio::test]
async fn a_database_at_a_new_address_stops_the_start_until_the_operator_says_what_it_is() {
    let (postgres, host) = (Postgres::start().await, Host::start(Account::Current, &[]).await);
    let config = postgres.config() + &host.config();
    let mut server = Server::prepare().on_sqlite().start(&config).await;
    let session = server.session().await;
    session.sh("echo kept > /opt/tool").await;
    assert_contains(&server.refusal(&config.replacen("127.0.0.1", "localhost", 1)).await, "glovebox declare moved");
    assert!(server.command(&["declare", "moved"]).await.0);
    server.restart().await;
    assert_eq!(session.sh("cat /opt/tool").await, "kept");
}

#[tokio::test]
async fn servers_that_do_not_share_their_blobs_or_sandboxes_do_not_work_together() {
    let (postgres, folders) = (Postgres::start().await, [Scratch::default(), Scratch::default()]);
    let hosts = [Host::start(Account::Current, &[]).await, Host::start(Account::Current, &[]).await];
    let config = |blobs: usize, url: &str| {
        format!("{KEY}{}[blobs]\nfolder = {:?}\n{}", postgres.config(), &*folders[blobs], config_for(url))
    };
    let (_first, mut second) =
        (Server::prepare().on_sqlite().start(&config(0, &hosts[0].url)).await, Server::prepare().on_sqlite());
    assert_contains(&second.refusal(&config(1, &hosts[0].url)).await, "with other blobs");
    assert_contains(&second.refusal(&config(0, &hosts[1].url)).await, "with another sandbox service");
    second.restart_with(&config(0, &Relay::to(hosts[0].port()).await.listening.url)).await;
}

#[tokio::test]
async fn each_backup_restores_whole_while_sessions_rewrite_their_files() {
    let server = Server::prepare().on_sqlite().start("").await;
    let (session, is_done) = (server.session().await, AtomicBool::new(false));
    let rewrite = async {
        for round in (0..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
            session.attach("log", format!("{round}")).await;
            session.sh(&format!("for n in {{1..20}}; do echo {round} > out/$n; done; echo {round} > note")).await;
            session.archive_and_revive().await;
        }
    };
    let back_up = async {
        session.until_event("revived").await;
        for number in 0..8 {
            assert!(server.command(&["backup", &format!("copy-{number}")]).await.0);
        }
        is_done.store(true, Ordering::Relaxed);
    };
    tokio::join!(rewrite, back_up);
    for number in 0..8 {
        let mut restored = Server::prepare().on_sqlite();
        restored.sh(&format!("cp -a {}/copy-{number} data", server.folder.display()));
        restored.restart_with("").await;
        let own = Session { id: session.id.clone(), client: restored.local_user().await };
        own.act("revive").await;
        assert_eq!(own.sh("cat attachments/log > /dev/null; cat note out/* | wc -l").await, "21");
    }
}

#[tokio::test]
async fn a_crash_during_an_undo_leaves_a_log_that_agrees_with_the_files() {
    let (mut server, relay, host) = behind_a_proxy("").await;
    let session = server.session().await;
    session.sh("echo before > note").await;
    let step = session.run("echo after > note").await;
    relay.set(Fault::SilentAfter("/restore"));
    let undo = tokio::spawn(
        session.client.request("POST", &session.path("/undo")).json(&json!({ "call_id": step["call_id"] })).send(),
    );
    let backend = host.backend().await;
    let sandbox =
        sandbox_client::Backend::open(&backend, &sandbox_client::Backend::list(&backend, "").await.unwrap()[0].name);
    until("the undo to reach the host", async || relay.faulted() > 0).await;
    until("the files to go back", async || {
        glovebox_tests::host::run(&*sandbox, sandbox_client::Command::new("cat /workspace/note")).await.1 == "before\n"
    })
    .await;
    server.kill();
    assert!(undo.await.unwrap().is_err());
    relay.set(Fault::None);
    server.restart().await;
    let undone = session.until_event("undone").await;
    assert_eq!((&undone["call_id"], session.sh("cat note").await.as_str()), (&step["call_id"], "before"));
    session.undo(&undone["undo_id"]).await;
    assert_eq!(session.sh("cat note").await, "after");
}

#[tokio::test]
async fn a_crash_during_a_copy_leaves_nothing_of_it() {
    let (mut server, relay, _host) = behind_a_proxy("").await;
    let session = server.session().await;
    session.sh("echo result > out/result").await;
    relay.set(Fault::SilentAfter("/exec"));
    let copy = tokio::spawn(session.client.request("POST", &session.path("/copy")).send());
    until("the copy to be under way", async || relay.faulted() > 0).await;
    assert_eq!(
        (server.sql(&["SELECT COUNT(*) FROM sessions"]).as_str(), session.client.titles("").await.len()),
        ("2", 1)
    );
    server.kill();
    assert!(copy.await.unwrap().is_err());
    relay.set(Fault::None);
    server.restart().await;
    assert_eq!(server.sql(&["SELECT id FROM sessions"]), session.id);
}

#[tokio::test]
async fn deleting_a_session_leaves_nothing_of_an_upload_that_a_crash_cut_short() {
    let s3 = S3::start().await;
    for blobs in [String::new(), s3.config()] {
        let mut server = Server::with(&blobs).await;
        let session = server.session().await;
        let endless =
            stream::iter([Ok::<_, std::io::Error>("half of a file\n".repeat(800_000))]).chain(stream::pending());
        let upload =
            session.client.request("PUT", &session.path("/attachments/a")).body(reqwest::Body::wrap_stream(endless));
        let (upload, folder) = (tokio::spawn(upload.send()), server.folder.join("data"));
        let remains = async || {
            files_holding(&folder, "half of a file").len() + s3.count(&format!("uploads/{}", session.id)).await
        };
        until("a part to be stored", async || remains().await > 0).await;
        server.kill();
        upload.abort();
        server.restart().await;
        session.client.ok("DELETE", &session.path(""), Value::Null).await;
        assert_eq!((remains().await, files_under(&folder.join("blobs")).len()), (0, 0));
    }
}

#[tokio::test]
async fn a_jobs_growing_log_never_costs_the_latest_undo() {
    let model = Model::start().await;
    let server = Server::with(&(model.config() + "[sandboxes.default]\ndisk = '100MiB'")).await;
    let session = server.session().await;
    let job = "head -c 10M /dev/urandom > log; touch ready; while :; do echo line >> log; sleep 0.02; done";
    model.calls(&session, "bash", json!({ "command": job, "background": true })).await;
    let mut step = session.run("until [ -e ready ]; do sleep 0.05; done").await;
    for number in 1..=15 {
        step = session.run(&format!("echo {number} > step; sleep 0.05")).await;
        assert_eq!((&step["undoable"], &step["exit_code"]), (&json!(true), &json!(0)), "{step}");
    }
    assert!(of_type(&session.events().await, "job_finished").is_empty());
    session.undo(&step["call_id"]).await;
    assert_eq!(session.sh("cat step").await, "14");
}

#[tokio::test]
async fn an_undo_that_ends_a_job_does_not_erase_another_sessions_work() {
    let model = Model::start().await;
    let server = Server::with(&(model.config() + PERSISTENT)).await;
    let (first, second) = (server.session().await, server.session().await);
    // So many files make the undo slow. The other session must not slip in after it has ended the job.
    let step = first.run("mkdir /opt/many; cd /opt/many; seq 20000 | xargs touch").await;
    model.calls(&first, "bash", json!({ "command": "sleep 600", "background": true })).await;
    let waiting = second.send("!echo second > other").await;
    second.stream(0).await.until(|event| event["progress"].is_string()).await;
    let undone = first.undo(&step["call_id"]).await;
    second.finish(&waiting).await;
    assert_eq!(second.sh("ls").await, "other\nout");
    assert!(text(&undone["at"]) <= text(&second.until_event("sandbox_resumed").await["at"]));
}

#[tokio::test]
async fn one_bad_record_never_takes_a_session_down() {
    let model = Model::start().await;
    let mut server = Server::prepare().on_sqlite().start(&model.config()).await;
    let session = server.session().await;
    let deep = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    for arguments in (124..=128).flat_map(|depth| {
        [format!(r#"{{"command": {}}}"#, deep(depth)), format!(r#"{{"command": "true", "x": {}}}"#, deep(depth))]
    }) {
        model.will([Reply { calls: vec![("bash".into(), arguments)], ..Reply::default() }]);
        assert_eq!(field(&session.ask("Go on").await, "turn_finished", "reason"), ["done"]);
    }
    server.interrupt();
    let first = |kind| format!("WHERE seq = (SELECT MIN(seq) FROM events WHERE body LIKE '%\"{kind}\"%')");
    server.sql(&[
        &format!(
            "UPDATE events SET body = replace(body, '\"input\":', '\"input\":{},\"was\":') {}",
            deep(200),
            first("tool_started")
        ),
        &format!(
            "UPDATE events SET body = replace(body, 'sandbox_created', 'from_the_future') {}",
            first("sandbox_created")
        ),
        &format!("UPDATE events SET body = 'damaged' {}", first("tool_finished")),
        &format!("UPDATE events SET memo = 'damaged' {}", first("assistant_message")),
    ]);
    server.restart().await;
    for session in [session.copy().await, session] {
        assert_eq!(field(&session.ask("Go on").await, "turn_finished", "reason"), ["done"]);
        assert_eq!(of_type(&session.events().await, "unreadable").len(), 2);
        for route in ["/overview", "/export", "/export?format=json"] {
            session.download(route).await;
        }
        assert!(!session.client.titles("q=go").await.is_empty());
    }
}

#[tokio::test]
async fn stop_answers_while_the_sandbox_host_is_frozen() {
    let (server, relay, host) = behind_a_proxy("").await;
    let session = server.session().await;
    for is_running in [true, false] {
        session.sh("true").await;
        session.attach(&format!("{is_running}"), "to be placed").await;
        let running = if is_running { Some(session.start("echo started; sleep 600", "started").await) } else { None };
        session.attach("later", "to be placed").await;
        if !is_running {
            relay.set(Fault::SilentAfter("/fs/"));
        }
        signal(host.daemon.id(), Signal::STOP);
        let looks = ["/sandbox/folder", "/undo"]
            .map(|route| tokio::spawn(session.client.request("GET", &session.path(route)).send()));
        until("the Files pane to wait", async || is_running || relay.faulted() > 0).await;
        let message = match running {
            Some(message) => message,
            None => session.send("!echo queued").await,
        };
        let stopped = session.client.call("POST", &session.path("/stop"), Value::Null).await.0;
        let is_pane_waiting = !looks[0].is_finished();
        signal(host.daemon.id(), Signal::CONT);
        relay.set(Fault::None);
        assert_eq!((stopped, is_pane_waiting), (200, true));
        assert_eq!(field(&session.finish(&message).await, "turn_finished", "reason"), ["stopped"]);
    }
}

#[tokio::test]
async fn archiving_on_a_frozen_sandbox_host_is_refused_and_loses_nothing() {
    let (server, _relay, host) = behind_a_proxy("").await;
    let session = server.session().await;
    session.sh("echo kept > note").await;
    signal(host.daemon.id(), Signal::STOP);
    let (status, problem) = session.client.call("POST", &session.path("/archive"), Value::Null).await;
    signal(host.daemon.id(), Signal::CONT);
    assert_eq!(status, 502);
    assert_contains(text(&problem["detail"]), "discard");
    assert_eq!(session.sh("cat note").await, "kept");
}

#[tokio::test]
async fn no_turn_starts_during_a_drain() {
    let mut server = Server::with("").await;
    let (busy, idle) = (server.session().await, server.session().await);
    busy.start("echo started; until [ -e attachments/go ]; do sleep 0.05; done", "started").await;
    busy.send("!touch queued").await;
    signal(server.id(), Signal::TERM);
    until("the drain", async || busy.client.visit("/readyz").await.status() == 503).await;
    for session in [&busy, &idle] {
        assert_eq!(
            session.client.call("POST", &session.path("/messages"), json!({ "text": "!touch late" })).await.0,
            503
        );
    }
    busy.attach("go", "").await;
    busy.client.request("GET", &busy.path("/sandbox/folder")).send().await.ok();
    until("the server to exit", async || server.has_exited()).await;
    server.restart().await;
    assert_eq!(field(&busy.events().await, "turn_finished", "reason"), ["done", "interrupted"]);
    assert_eq!(busy.sh("ls").await, "attachments\nout");
}
