//! Background jobs.

use glovebox_tests::client::{Session, Stream, field, text};
use glovebox_tests::model::{Model, bash, call};
use glovebox_tests::process::{is_running, unique_seconds};
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, json, until};

async fn start(model: &Model, session: &Session, mut arguments: Value) -> String {
    arguments["background"] = true.into();
    model.calls(session, "bash", arguments).await;
    (*field(&session.events().await, "job_started", "job_id").last().unwrap()).to_owned()
}

async fn follow(model: &Model, session: &Session, id: &str, action: &str) -> String {
    text(&model.calls(session, "job", json!({ "id": id, "action": action })).await["output"]).to_owned()
}

async fn until_printed(stream: &mut Stream, part: &str) {
    stream.until(|event| event["type"] == "output_delta" && text(&event["text"]).contains(part)).await;
}

#[tokio::test]
async fn a_job_runs_beside_later_commands_and_gives_only_its_new_output() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    let mut stream = session.stream(0).await;
    let command = "echo one; until [ -e /workspace/go ]; do sleep 0.05; done; echo two | tee /workspace/made";
    let id = start(&model, &session, json!({ "command": command })).await;
    until_printed(&mut stream, "one").await;
    assert_eq!(follow(&model, &session, &id, "read").await, "one\n[Still running.]");
    assert_eq!(model.calls(&session, "output", json!({ "id": id })).await["output"], "one\n");
    // In one turn, because a session that falls idle forgets how far a job has been read.
    model.will([bash("touch go"), call("job", json!({ "id": id, "action": "wait" }))]);
    assert_eq!(field(&session.ask("Go on.").await, "tool_finished", "output")[1], "two\n[Ended with exit code 0.]");
    assert_eq!(session.until_event("job_finished").await["output"], "one\ntwo\n");
    assert_eq!(session.sh("cat made").await, "two");
}

#[tokio::test]
async fn a_job_has_credentials_only_on_request_and_a_time_limit() {
    let model = Model::start().await;
    let project = "[projects.a]\ncredentials = [{ env = 'KEY', secret = 'dummy-team-secret-0123' }]";
    let server = Server::on_shared_host(&(model.config() + project)).await;
    let session = server.session().await;
    for (arguments, expected) in [
        (json!({ "command": "echo \"<$KEY>\"" }), "<>"),
        (json!({ "command": "echo \"<$KEY>\"", "credentials": true }), "<[redacted]>"),
        (json!({ "command": "sleep 600", "timeout": 1 }), "killed after 1 s"),
    ] {
        let id = start(&model, &session, arguments).await;
        assert_contains(&follow(&model, &session, &id, "wait").await, expected);
    }
}

#[tokio::test]
async fn however_a_job_is_ended_it_dies_and_the_log_says_so() {
    let model = Model::start().await;
    let mut server = Server::with(&model.config()).await;
    for ending in ["tool", "button", "undo", "archive", "kill"] {
        let (session, seconds) = (server.session().await, unique_seconds());
        let step = session.run("touch file").await;
        let id = start(&model, &session, json!({ "command": format!("sleep {seconds}") })).await;
        until("the job to start", async || is_running(&format!("sleep\0{seconds}"))).await;
        match ending {
            "tool" => assert_contains(&follow(&model, &session, &id, "stop").await, "stopped"),
            "button" => drop(session.act(&format!("jobs/{id}/stop")).await),
            "undo" => drop(session.undo(&step["call_id"]).await),
            "archive" => drop(session.act("archive").await),
            _ => {
                server.kill();
                server.restart().await;
            }
        }
        assert_eq!(session.until_event("job_finished").await["is_error"], true, "{ending}");
        until("the job to die", async || !is_running(&format!("sleep\0{seconds}"))).await;
    }
}

#[tokio::test]
async fn a_job_shows_no_token_that_is_newer_than_itself() {
    let (model, token) = (Model::start().await, "dummy-personal-token-0123456789");
    let project = "[projects.a]\ncredentials = [{ env = 'KEY', personal = 'key' }]";
    let server = Server::on_shared_host(&(model.config() + project)).await;
    let session = server.session().await;
    let mut stream = session.stream(0).await;
    let command = "echo ready; until [ -s /workspace/t ]; do sleep 0.05; done; rev /workspace/t; sleep 600";
    let id = start(&model, &session, json!({ "command": command })).await;
    until_printed(&mut stream, "ready").await;
    session.client.ok("PUT", "/account/personal/key", json!({ "token": token })).await;
    session.sh("echo $KEY | rev > t").await;
    until_printed(&mut stream, "[redacted]").await;
    assert_contains(text(&model.calls(&session, "restore", json!({})).await["output"]), "stop the running jobs");
    follow(&model, &session, &id, "stop").await;
    assert_contains(text(&session.until_event("job_finished").await["output"]), "[redacted]");
}

#[tokio::test]
async fn signing_out_ends_a_job() {
    let model = Model::start().await;
    let server = Server::with(&model.config()).await;
    let (session, seconds) = (server.session().await, unique_seconds());
    start(&model, &session, json!({ "command": format!("sleep {seconds}") })).await;
    until("the job to start", async || is_running(&format!("sleep\0{seconds}"))).await;
    session.client.sign_out().await;
    until("the job to die", async || !is_running(&format!("sleep\0{seconds}"))).await;
}
