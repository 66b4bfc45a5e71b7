//! What a release stored opens whole. `tests/data/version-1` was written by the commit dc73327, through
//! `write_a_fixture`. It has no sandbox, whose files belong to user ids of the machine that made them.

use std::path::{Path, PathBuf};
use std::process::Command;

use glovebox_tests::client::{Session, field, text};
use glovebox_tests::model::{Model, bash, call, say};
use glovebox_tests::process::run;
use glovebox_tests::server::Server;
use glovebox_tests::services::Postgres;
use glovebox_tests::{Value, assert_contains, json, setting, tool};

const PROJECT: &str = "context_window = 12000\n[[projects.default.credentials]]\nenv = 'KEY'\npersonal = 'key'\n";

fn fixture(version: u64, postgres: Option<&Postgres>) -> PathBuf {
    let engine = if postgres.is_some() { "postgres" } else { "sqlite" };
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("data/version-{version}/{engine}"))
}

fn config(model: &Model, postgres: Option<&Postgres>) -> String {
    postgres.map(Postgres::config).unwrap_or_default() + &model.config_for("anthropic") + PROJECT
}

/// Later releases may add fields, and events.
fn keeps(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().all(|(name, value)| keeps(value, &new[name])),
        (Value::Array(old), Value::Array(new)) => {
            old.len() <= new.len() && old.iter().zip(new).all(|(a, b)| keeps(a, b))
        }
        _ => old == new,
    }
}

#[tokio::test]
async fn the_data_of_version_1_opens_whole_on_both_databases() {
    for postgres in [None, Some(Postgres::start().await)] {
        let (folder, model, server) =
            (fixture(1, postgres.as_ref()), Model::start().await, Server::prepare().on_sqlite());
        run(Command::new("cp").arg("-r").arg(folder.join("data")).arg(&*server.folder));
        if let Some(postgres) = &postgres {
            let load = [&postgres.url("postgres"), "-q", "-v", "ON_ERROR_STOP=1", "-f"];
            run(Command::new(tool("peers/bin/psql")).args(load).arg(folder.join("dump.sql")));
        }
        let server = server.start(&config(&model, postgres.as_ref())).await;
        let then: Value = serde_json::from_slice(&std::fs::read(folder.join("answers.json")).unwrap()).unwrap();
        // Its API token will expire, so the user comes by the link.
        let client = server.local_user().await;
        for (path, answer) in then["answers"].as_object().unwrap() {
            let now = client.ok("GET", path, Value::Null).await;
            assert!(keeps(answer, &now), "{path}:\n{answer}\n{now}");
        }
        assert_eq!(client.titles("q=überlauf").await, ["Why is it slow?"]);
        assert_eq!(client.titles("q=überlauf+slow").await, ["Why is it slow?"]);

        let [archived, open] =
            ["archived", "open"].map(|name| Session { id: text(&then[name]).to_owned(), client: client.clone() });
        assert_eq!(archived.download(&format!("/outputs/{}", text(&then["long_call"]))).await.lines().count(), 3000);
        assert_contains(&archived.download("/export?format=json").await, "Pool 7 is small.");
        assert!(!archived.copy().await.download("/export?format=json").await.contains("Pool 7 is small."));
        assert_eq!(
            field(archived.get("/overview").await["standing"].as_array().unwrap(), "report", "cause"),
            ["Pool 7 overflows."]
        );
        archived.act("revive").await;
        assert_eq!(
            archived.sh("cat attachments/a.log out/found; echo ${#KEY}").await,
            "Überlauf in pool 7\npool 7\n18"
        );
        for (session, said) in [(&archived, "It is pool 7."), (&open, "The queue grows.")] {
            let asked = model.requests().len();
            assert_eq!(field(&session.ask("Go on").await, "turn_finished", "reason"), ["done"]);
            assert_contains(&model.requests()[asked].body.to_string(), said);
            assert_contains(model.last_request().system(), "Pool 7 is small.");
            session.assert_whole().await;
        }
        assert_eq!(open.sh("cat out/kept").await, "kept");
    }
}

/// Returns what the API then answers.
async fn use_it(server: &Server, model: &Model) -> Value {
    let user = server.local_user().await;
    user.ok("PUT", "/account/personal/key", json!({ "token": "dummy-personal-key" })).await;
    user.with_token().await;
    let (archived, open) = (user.new_session().await, user.new_session().await);
    model.otherwise(|request| say(if request.body["tools"].is_null() { "The queue grows." } else { "Done." }));
    open.sh("echo kept > out/kept").await;
    for _ in 0..8 {
        open.ask(&"The queue is long. ".repeat(200)).await;
    }
    archived.attach("a.log", "Überlauf in pool 7\n").await;
    let evidence = json!([{ "claim": "It overflows", "quote": "Überlauf in pool 7" }]);
    model.will([
        say("Let me look.").and_call("read", json!({ "path": "attachments/a.log" })),
        bash("echo pool 7 > out/found"),
        call("report", json!({ "cause": "Pool 7 overflows.", "evidence": evidence })),
        call("remember", json!({ "note": "Pool 7 is small." })),
        say("It is pool 7."),
    ]);
    assert_eq!(field(&archived.ask("Why is it slow?").await, "turn_finished", "reason"), ["done"]);
    let long = archived.run("seq 3000").await;
    archived.undo(&long["call_id"]).await;
    archived.act("archive").await;

    let mut answers = serde_json::Map::new();
    for path in [archived.path("/events"), archived.path(""), open.path("/events")] {
        answers.insert(path.clone(), user.ok("GET", &path, Value::Null).await);
    }
    json!({ "archived": archived.id, "open": open.id, "long_call": long["call_id"], "answers": answers })
}

#[tokio::test]
#[ignore = "writes tests/data/version-$VERSION with the release in GLOVEBOX_TEST_BINARY"]
async fn write_a_fixture() {
    for postgres in [None, Some(Postgres::start().await)] {
        let (folder, model) = (fixture(setting("VERSION", 0), postgres.as_ref()), Model::start().await);
        assert!(!folder.exists(), "a release's fixture is never written again");
        let mut server = Server::with(&config(&model, postgres.as_ref())).await;
        let answers = use_it(&server, &model).await;
        // The release dc73327 breaks the rule on thinking after a summary.
        model.take_broken_rules();
        server.interrupt();
        std::fs::create_dir_all(&folder).unwrap();
        let copy = "tar -c --exclude=data/hosts --exclude=data/cache --exclude=data/lock data | tar -x -C \"$0\"";
        run(Command::new("sh").args(["-c", copy]).arg(&folder).current_dir(&*server.folder));
        std::fs::write(folder.join("answers.json"), format!("{answers}\n")).unwrap();
        if let Some(postgres) = &postgres {
            run(Command::new(tool("peers/bin/pg_dump"))
                .args([&postgres.url("postgres"), "-f"])
                .arg(folder.join("dump.sql")));
        }
    }
}
