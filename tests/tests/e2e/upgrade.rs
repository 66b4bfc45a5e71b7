//! What an earlier release stored. `tests/data/format-N` was written by the last release whose newest migration was N.

use std::process::Command;

use glovebox_tests::client::{Session, field, text};
use glovebox_tests::model::Model;
use glovebox_tests::process::run;
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains};

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/format-1");

#[tokio::test]
async fn the_first_format_opens_whole_and_gains_search() {
    let (server, model) =
        (Server::prepare().on_sqlite().files(&[("data/encryption.key", &"0".repeat(64))]), Model::start().await);
    let load =
        "import sqlite3, sys; sqlite3.connect('glovebox.db').executescript(open(sys.argv[1], encoding='utf-8').read())";
    let data = server.folder.join("data");
    run(Command::new("/usr/bin/python3").args(["-c", load, &format!("{FORMAT_1}/database.sql")]).current_dir(&data));
    run(Command::new("cp").arg("-r").arg(format!("{FORMAT_1}/blobs")).arg(&data));
    let server =
        server.start(&(model.config() + "[[projects.default.credentials]]\nenv = 'KEY'\npersonal = 'key'")).await;

    let client = server.local_user().await;
    assert_eq!(client.titles("").await, ["Why is it slow?", "!echo an elsewhere fact"]);
    let found = client.ok("GET", "/sessions?q=überlauf", Value::Null).await;
    let session = Session { id: text(&found["sessions"][0]["id"]).to_owned(), client };
    assert_eq!(
        field(session.get("/overview").await["standing"].as_array().unwrap(), "report", "cause"),
        ["Pool 7 overflows."]
    );
    assert!(session.download("/export?format=json").await.contains("elsewhere fact"));
    assert!(!session.copy().await.download("/export?format=json").await.contains("elsewhere fact"));

    session.act("revive").await;
    assert_eq!(session.sh("cat attachments/a.log; echo ${#KEY}").await, "Überlauf in pool 7\n18");
    session.ask("Go on").await;
    assert_contains(&model.last_request().body.to_string(), "It is pool 7.");
    assert_contains(model.last_request().system(), "Pool 7 is small.");
    session.assert_whole().await;
}
