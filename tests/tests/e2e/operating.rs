//! Doctor, stopping, metrics, logs, backups and keys.

use std::process::Command;

use glovebox_tests::client::{Session, field, text};
use glovebox_tests::gitea::Gitea;
use glovebox_tests::host::Host;
use glovebox_tests::model::{Model, bash, fail, say};
use glovebox_tests::process::{Account, run, signal};
use glovebox_tests::server::Server;
use glovebox_tests::services::Postgres;
use glovebox_tests::{Value, assert_contains, free_port, json, tool, until, write_files};
use rustix::process::Signal;
use sandbox_client::Backend;
use tokio_util::sync::CancellationToken;

const PERSONAL: &str = "[[projects.default.credentials]]\nenv = 'KEY'\npersonal = 'key'\n";

#[tokio::test]
async fn doctor_passes_beside_a_sound_server_and_says_how_to_mend_each_failure() {
    let (model, gitea, server) = (Model::start().await, Gitea::start().await, Server::prepare());
    let login = gitea.login(&server.url()).await + "allow = ['*']\n";
    let server = server.files(&[("tool.exe", "MZ")]).run_by(Account::Ordinary).start(&(model.config() + &login)).await;
    model.will([bash("uname -r")]);
    let (sound, report) = server.command(&["doctor"]).await;
    assert!(sound, "{report}");
    for finding in [
        "ok    configuration",
        "key matches",
        "ok    blobs",
        "scripted called a tool",
        "/login/forge/callback",
        "a sandbox ran",
    ] {
        assert_contains(&report, finding);
    }
    assert!(
        std::fs::read_dir(server.folder.join("data")).unwrap().flatten().all(|entry| !entry
            .file_name()
            .to_str()
            .unwrap()
            .starts_with("doctor"))
    );

    let (nowhere, wrong_client) =
        (format!("127.0.0.1:{}", free_port()), login.replace("client_id = \"", "client_id = \"x"));
    model.will([fail(401, None, "bad key")]);
    for (config, expected) in [
        ("lisen = 1".to_owned(), &["FAIL  configuration", "line 1"][..]),
        (
            format!(
                "encryption_key = '{}'\n{}{wrong_client}[projects.a]\nclis = [{{ path = 'tool.exe' }}]",
                "1".repeat(64),
                model.config()
            ),
            &[
                "restore it from the same backup",
                "check `models.default.api_key`",
                "check `client_id`, `client_secret`",
                "tool.exe is built for Windows",
            ],
        ),
        (
            format!(
                "database_url = 'sqlite:/none/x.db'\n[blobs]\nfolder = '/none'\n{}[sandboxes.default]\nbase = 'tool.exe'",
                login.replace(&gitea.url, &format!("http://{nowhere}"))
            ),
            &[
                "check `database_url`",
                "check [blobs]",
                "set ANTHROPIC_API_KEY",
                "check its address",
                "FAIL  sandboxes.default",
                "not a tar file",
            ],
        ),
    ] {
        write_files(&server.folder, &[("other.toml", &config)]);
        let (sound, report) = server.command(&["doctor", "--config", "other.toml"]).await;
        assert!(!sound, "{report}");
        expected.iter().for_each(|part| assert_contains(&report, part));
    }
}

#[tokio::test]
async fn a_cli_for_the_wrong_system_says_so() {
    let server = Server::prepare().files(&[("windows", "MZ"), ("script", "#!/bin/sh\necho fine")]);
    let native = std::fs::read("/usr/bin/true").unwrap();
    let (mut other_machine, mut other_loader) = (native.clone(), native.clone());
    other_machine[18] = if native[18] == 62 { 183 } else { 62 };
    other_loader[native.windows(8).position(|part| part == b"ld-linux").unwrap()] = b'x';
    for (name, content) in [
        ("mac", vec![0xcf, 0xfa, 0xed, 0xfe]),
        ("machine", other_machine),
        ("loader", other_loader),
        ("native", native),
    ] {
        std::fs::write(server.folder.join(name), content).unwrap();
    }
    let names =
        ["mac", "windows", "machine", "loader", "native", "script"].map(|name| format!("{{ path = '{name}' }}"));
    let server = server.start(&format!("[projects.default]\nclis = [{}]", names.join(", "))).await;
    let session = server.session().await;
    for (name, expected) in [
        ("mac", "mac is built for macOS. Give `clis` its build for Linux on"),
        ("windows", "built for Windows"),
        ("machine", "Give `clis` its build"),
        ("loader", "which the sandbox lacks"),
        ("native && /opt/glovebox/bin/script", "fine"),
    ] {
        assert_contains(&session.output(name).await, expected);
    }
}

#[tokio::test]
async fn sigterm_lets_turns_finish_within_a_bound() {
    let (model, gate) = (Model::start().await, CancellationToken::new());
    let mut server = Server::with(&format!("drain_timeout = '1h'\n{}", model.config())).await;
    let (busy, idle) = (server.session().await, server.session().await);
    model.will([say("Slow.").and_call("bash", json!({ "command": "echo ran" })).held_by(&gate)]);
    busy.send("Go").await;
    let mut stream = busy.stream(0).await;
    stream.until_text("text_delta", "Slow.").await;
    signal(server.id(), Signal::TERM);
    until("it to be unready", async || idle.client.visit("/readyz").await.status() == 503).await;
    assert_eq!(idle.client.visit("/healthz").await.status(), 200);
    assert_eq!(idle.client.call("POST", &idle.path("/messages"), json!({ "text": "Go" })).await.0, 503);
    gate.cancel();
    assert_eq!(stream.until_type("turn_finished").await["reason"], "done");
    until("it to exit", async || server.has_exited()).await;

    server.restart_with("drain_timeout = '1s'").await;
    busy.start("echo started; sleep 600", "started").await;
    signal(server.id(), Signal::TERM);
    until("it to exit", async || server.has_exited()).await;
    server.restart().await;
    assert_eq!(field(&busy.events().await, "turn_finished", "reason"), ["done", "interrupted"]);
}

#[tokio::test]
async fn metrics_are_protected_and_logs_carry_ids_but_no_secrets() {
    let (model, mut server) = (Model::start().await, Server::prepare());
    server.env = [("GLOVEBOX_LOG_FORMAT", "json"), ("GLOVEBOX_LOG", "debug")]
        .map(|(name, value)| (name.into(), value.into()))
        .into();
    server.restart_with(&format!("metrics_token = 'dummy-metrics-token'\n{}", model.config())).await;
    let session = server.session().await;
    model.will([bash("false")]);
    let request = session.client.request("POST", &session.path("/messages")).header("x-request-id", "from-proxy");
    let response = request.json(&json!({ "text": "Go" })).send().await.unwrap();
    assert_eq!(response.headers()["x-request-id"], "from-proxy");
    session.finish(&response.json().await.unwrap()).await;

    let scrape = async |token| {
        server.stranger().http.get(format!("{}/metrics", server.url())).bearer_auth(token).send().await.unwrap()
    };
    assert_eq!(scrape("wrong").await.status(), 401);
    let metrics = scrape("dummy-metrics-token").await.text().await.unwrap();
    for line in [
        r#"glovebox_turns_total{reason="done"} 1"#,
        r#"glovebox_tool_calls_total{failed="true"} 1"#,
        r#"glovebox_model_tokens_total{kind="input"} 2000"#,
        r#"glovebox_http_requests_total{route="/api/v1/sessions/{id}/messages",status="202"} 1"#,
    ] {
        assert_contains(&metrics, line);
    }
    let log = server.log();
    let lines: Vec<Value> = log
        .lines()
        .filter(|line| !line.contains("Sign in at"))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let of_session: Vec<_> = lines.iter().filter(|line| line["span"]["session_id"] == session.id).collect();
    assert!(of_session.iter().any(|line| line["span"]["request_id"] == "from-proxy" && line["status"] == 202), "{log}");
    assert!(of_session.iter().any(|line| line["message"] == "a turn has ended"), "{log}");
    assert_eq!(log.matches(server.link.rsplit('=').next().unwrap()).count(), 1);
}

#[tokio::test]
async fn a_backup_restores_whole_and_the_copy_leaves_the_originals_sandboxes_alone() {
    let postgres = Postgres::start().await;
    postgres.sql("CREATE DATABASE restored");
    for database in [None, Some(&postgres)] {
        let host = Host::start(Account::Current, &[]).await;
        let config = |name| {
            let url = database.map(|postgres| format!("database_url = '{}'\n", postgres.url(name)));
            format!("{}{PERSONAL}{}", url.unwrap_or_default(), host.config())
        };
        let (mut original, mut copy) =
            (Server::prepare().on_sqlite().start(&config("postgres")).await, Server::prepare().on_sqlite());
        let session = original.session().await;
        session.client.ok("PUT", "/account/personal/key", json!({ "token": "dummy-stored-token" })).await;
        session.attach("a", "attached").await;
        session.sh("echo saved > out/b; echo scratch > note").await;

        if let Some(postgres) = database {
            assert!(original.command(&["backup", "--begin"]).await.0);
            let dump = copy.folder.join("dump");
            run(Command::new(tool("peers/bin/pg_dump"))
                .args(["--format=custom", &postgres.url("postgres"), "--file"])
                .arg(&dump));
            run(Command::new(tool("peers/bin/pg_restore"))
                .args(["--no-owner", "--dbname", &postgres.url("restored")])
                .arg(&dump));
        }
        let target = copy.folder.join("data").display().to_string();
        assert_contains(&original.command(&["backup", &target]).await.1, "2 blob(s)");
        assert_contains(&original.command(&["backup", &target]).await.1, "not empty");
        let later = original.session().await;
        later.sh("echo later > note").await;

        copy.restart_with(&config("restored")).await;
        assert_contains(&copy.log(), "--reap-original");
        let restored = Session { id: session.id.clone(), client: copy.local_user().await };
        assert_eq!(
            restored.sh("cat attachments/a out/b; echo ${#KEY}; ls").await,
            "attachedsaved\n18\nattachments\nout"
        );
        restored.client.ok("DELETE", &restored.path(""), Value::Null).await;
        assert_eq!([session.sh("cat note").await, later.sh("cat note").await], ["scratch", "later"]);

        original.interrupt();
        copy.arguments = vec!["--reap-original".into()];
        copy.restart().await;
        assert!(host.backend().await.list("").await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_database_from_a_newer_release_is_refused_and_an_outage_is_survived() {
    let (mut postgres, mut server) = (Postgres::start().await, Server::prepare());
    let config = format!("lease = '2s'\n{}", postgres.config());
    server.restart_with(&config).await;
    let session = server.session().await;
    session.start("echo once >> count; echo started; sleep 600", "started").await;
    postgres.stop();
    until("the lease to end", async || server.log().contains("has no lease")).await;
    assert_eq!(session.client.visit("/readyz").await.status(), 503);
    postgres.restart().await;
    assert_eq!(session.sh("cat count").await, "once");
    session.assert_whole().await;

    postgres.sql("INSERT INTO _sqlx_migrations VALUES (9999, 'future', now(), true, '', 0)");
    assert_contains(&server.refusal(&config).await, "newer Glovebox (migration 9999)");
    assert_contains(&server.command(&["doctor"]).await.1, "newer Glovebox");
}

#[tokio::test]
async fn a_configured_key_can_be_rotated() {
    let config = |keys: &[&str]| {
        format!(
            "encryption_key = '{}'\n{PERSONAL}",
            keys.iter().map(|digit| digit.repeat(64) + " ").collect::<String>()
        )
    };
    let mut server = Server::on_shared_host(&config(&["1"])).await;
    let session = server.session().await;
    session.client.ok("PUT", "/account/personal/key", json!({ "token": "dummy-stored-token" })).await;
    server.interrupt();
    assert_contains(&server.command(&["rotate-key"]).await.1, "put a new key in front");
    write_files(&server.folder, &[("glovebox.toml", &config(&["2", "1"]))]);
    assert_contains(&server.command(&["rotate-key"]).await.1, "1 stored credential");
    assert_contains(&server.refusal(&config(&["1"])).await, "`encryption_key` is missing or is not the key");
    server.restart_with(&config(&["2"])).await;
    assert_eq!(text(&session.run("echo ${#KEY}").await["output"]), "18\n");
}
