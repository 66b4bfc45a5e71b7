//! Opening a stored output.

use std::process::Command;

use glovebox_tests::client::text;
use glovebox_tests::model::{Item, Model};
use glovebox_tests::process::run;
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json};

#[tokio::test]
async fn one_output_of_a_long_session_costs_only_itself() {
    let mut server = Server::prepare().sharing_host().on_sqlite().start("").await;
    let session = server.session().await;
    let (first, last) = (session.run("seq 1900 | xargs printf '%025d\\n'").await, session.run("echo last").await);
    server.interrupt();
    // Many more such calls, of which the last is as an older server stores it.
    let script = "import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.executemany('''INSERT INTO events SELECT session_id, seq + 100 * ?1, replace(body, ?2, 'call_' || ?1), memo, words,
    replace(mark, ?2, 'call_' || ?1) FROM events WHERE seq = ?3''', [(n, sys.argv[2], sys.argv[3]) for n in range(1, 1001)])
db.execute('UPDATE events SET mark = ? WHERE seq > 100000', [''])
db.commit()";
    let (id, database) = (text(&first["call_id"]), server.folder.join("data/glovebox.db"));
    run(Command::new("/usr/bin/python3").args(["-c", script]).arg(database).args([id, &first["seq"].to_string()]));
    server.restart().await;

    session.get("").await;
    let before = server.peak_memory();
    assert_eq!(session.download(&format!("/outputs/{}", text(&last["call_id"]))).await, "last\n");
    for id in [id, "call_500", "call_1000"] {
        assert_eq!(session.download(&format!("/outputs/{id}")).await, first["output"]);
    }
    for unknown in ["none", "%25", "call%5F", "%00"] {
        assert_eq!(session.status_of(&format!("/outputs/{unknown}")).await, 404);
    }
    assert!(server.peak_memory() - before < 25_000, "{before} KiB grew to {}", server.peak_memory());
}

#[tokio::test]
async fn the_model_opens_an_output_by_its_providers_name_for_the_call() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    let own = model.calls(&session, "bash", json!({ "command": "echo found" })).await["call_id"].clone();
    let Some(Item::Result { id, .. }) = model.last_request().items.pop() else { panic!("there is no result") };
    assert_ne!(own, id);
    assert_contains(text(&model.calls(&session, "output", json!({ "id": id })).await["output"]), "found");
}
