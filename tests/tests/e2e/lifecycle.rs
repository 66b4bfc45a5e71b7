//! Archiving, reviving, restarts and timers.

use glovebox_tests::client::{field, of_type};
use glovebox_tests::model::{Model, bash};
use glovebox_tests::process::{Account, is_running, unique_seconds};
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, files_holding, files_under, json, until};

async fn archive_and_revive(server: Server, model: Model) {
    let session = server.session().await;
    session.ask("Remember the disk").await;
    assert_eq!(session.attach("trace%20one.txt", "attached").await, 201);
    session.start("echo scratch-$((6 * 7)) > note; mkdir -m 0 locked; echo started; sleep 600", "started").await;
    assert_eq!(files_holding(&server.host_dir(), "scratch-42").len(), 1);

    let archived = session.act("archive").await;
    assert_eq!((&archived["state"], &archived["sandbox"]["state"]), (&json!("archived"), &json!("none")));
    assert!(server.on_host("sandboxes").is_empty() && server.on_host("trash").is_empty());
    assert_eq!(session.client.call("POST", &session.path("/messages"), json!({ "text": "hi" })).await.0, 409);
    assert_eq!(session.act("archive").await["state"], "archived");

    assert_eq!(session.act("revive").await["sandbox"]["state"], "none");
    model.will([bash("ls; cat attachments/*")]);
    assert_eq!(
        field(&session.ask("Go on").await, "tool_finished", "output"),
        ["attachments\nlocked\nnote\nout\nattached"]
    );
    let history = model.last_request().body.to_string();
    assert_contains(&history, "Remember the disk");
    assert_contains(&history, "The sandbox was destroyed when this session was archived");
    session.assert_whole().await;

    let mut stream = session.stream(0).await;
    assert_eq!(session.client.call("DELETE", &session.path(""), Value::Null).await.0, 204);
    stream.until_closed().await;
    assert_eq!(session.client.call("GET", &session.path(""), Value::Null).await.0, 404);
    assert!(server.on_host("sandboxes").is_empty() && files_under(&server.folder.join("data/blobs")).is_empty());
}

#[tokio::test]
async fn archiving_frees_the_sandbox_and_reviving_keeps_the_conversation() {
    for account in [Account::Current, Account::Ordinary] {
        let model = Model::start().await;
        archive_and_revive(Server::prepare().run_by(account).start(&model.config()).await, model).await;
    }
}

#[tokio::test]
async fn sessions_and_their_files_survive_a_restart_in_mid_command() {
    let model = Model::start().await;
    let mut server = Server::with(&model.config()).await;
    for end in [Server::kill, Server::interrupt] {
        let (idle, busy, seconds) = (server.session().await, server.session().await, unique_seconds());
        idle.sh("echo kept > note").await;
        model.will([bash(&format!("echo once >> count; echo started; sleep {seconds}"))]);
        busy.send("Go").await;
        busy.stream(0).await.until_text("output_delta", "started").await;
        busy.send("!echo queued >> count").await;
        end(&mut server);
        until("the command to die", async || !is_running(&seconds)).await;

        server.restart().await;
        let events = busy.events().await;
        assert_eq!(field(&events, "turn_finished", "reason"), ["interrupted", "interrupted"]);
        assert_contains(field(&events, "tool_finished", "output")[0], "outcome is unknown");
        assert_eq!(field(&busy.ask("And now?").await, "turn_finished", "reason"), ["done"]);
        assert_eq!((busy.sh("cat count").await, idle.sh("cat note").await), ("once".into(), "kept".into()));
        assert_eq!(of_type(&busy.events().await, "sandbox_created").len(), 1);
        busy.assert_whole().await;
    }
}
