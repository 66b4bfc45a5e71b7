//! Conversations with the model.

use glovebox_tests::client::{field, of_type};
use glovebox_tests::model::{API_KEY, APIS, Item, Model, Reply, bash, call, fail, say};
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json};
use tokio_util::sync::CancellationToken;

#[tokio::test]
async fn the_agent_uses_its_tools_on_every_api() {
    for api in APIS {
        let model = Model::start().await;
        let server = Server::with(&model.config_for(api)).await;
        let session = server.session().await;
        model.will([
            say("Let me look.").and_call("write", json!({ "path": "a/b.txt", "content": "one €\ntwo\n" })),
            call("edit", json!({ "path": "a/b.txt", "old_text": "two", "new_text": "three" }))
                .and_call("read", json!({ "path": "/workspace/a/b.txt" })),
            bash("wc -l < a/b.txt"),
            say("It has two lines."),
        ]);
        let events = session.ask("How long is it?").await;

        assert_eq!(field(&events, "tool_finished", "output")[2..], ["one €\nthree\n", "2\n"], "{api}: {events:#?}");
        assert_eq!(field(&events, "assistant_message", "text"), ["Let me look.", "It has two lines."]);
        assert_eq!(field(&events, "turn_finished", "reason"), ["done"]);
        let request = model.last_request();
        assert_eq!(request.last_text(), "2\n");
        assert_contains(&format!("{:?}", request.headers), API_KEY);
        assert!(request.items.starts_with(&model.requests()[2].items), "the prompt's prefix changed");
        assert_eq!(request.body.to_string().contains("cache_control"), api == "anthropic");
        assert_eq!(server.on_host("sandboxes").len(), 1);
        session.assert_whole().await;
    }
}

#[tokio::test]
async fn reads_overlap_and_changes_take_turns() {
    let model = Model::on_shared_server().await;
    let batch =
        bash("echo one > a").and_call("read", json!({ "path": "a" })).and_call("grep", json!({ "pattern": "one" }));
    model.will([batch.and_call("bash", json!({ "command": "rm a" }))]);
    let events = model.session().await.ask("Go").await;
    let order = events.iter().filter_map(|event| event["type"].as_str()?.strip_prefix("tool_"));
    let expected = "started finished started started finished finished started finished";
    assert_eq!(order.collect::<Vec<_>>().join(" "), expected);
    assert_eq!(field(&events, "tool_finished", "output")[1..3], ["one\n", "a:1:one\n"]);
}

#[tokio::test]
async fn a_session_that_only_talks_has_no_sandbox() {
    let model = Model::start().await;
    let server = Server::with(&model.config()).await;
    let session = server.session().await;
    assert_eq!(field(&session.ask("Hello").await, "assistant_message", "text"), ["Done."]);
    assert_eq!(session.get("").await["sandbox"]["state"], "none");
    assert!(server.on_host("sandboxes").is_empty() && server.on_host("layers").is_empty());
}

#[tokio::test]
async fn text_streams_and_a_late_client_gets_the_unfinished_part() {
    let (model, gate) = (Model::start().await, CancellationToken::new());
    let server = Server::on_shared_host(&model.config()).await;
    let session = server.session().await;
    let mut early = session.stream(0).await;
    model.will([say("The disk is full € of logs.").held_by(&gate)]);
    session.send("Why?").await;
    early.until_text("text_delta", "of logs.").await;

    let mut late = session.stream(0).await;
    let delta = late.until_type("text_delta").await;
    assert_eq!((&delta["offset"], &delta["text"]), (&json!(0), &json!("The disk is full € of logs.")));
    assert_eq!(field(&late.seen, "user_message", "text"), ["Why?"]);
    assert_eq!(session.get("").await["state"], "working");
    gate.cancel();
    assert_eq!(late.until_type("assistant_message").await["item_id"], delta["item_id"]);
}

#[tokio::test]
async fn stop_keeps_what_was_said_and_runs_no_unfinished_call() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    let mut stream = session.stream(0).await;
    model.will([say("I will").and_call("bash", json!({ "command": "true" })).held_by(&CancellationToken::new())]);
    session.send("Go").await;
    stream.until_text("text_delta", "I will").await;
    assert_eq!(session.act("stop").await["state"], "idle");

    let events = session.events().await;
    assert_eq!(field(&events, "assistant_message", "text"), ["I will"]);
    assert_eq!(field(&events, "turn_finished", "reason"), ["stopped"]);
    assert!(of_type(&events, "tool_started").is_empty());
    assert_eq!(field(&session.ask("Again").await, "turn_finished", "reason"), ["done"]);
}

#[tokio::test]
async fn a_message_in_mid_turn_arrives_after_the_batch() {
    let (model, gate) = (Model::start().await, CancellationToken::new());
    let server = Server::on_shared_host(&model.config()).await;
    let session = server.session().await;
    let mut stream = session.stream(0).await;
    model.will([say("Looking").and_call("bash", json!({ "command": "echo first" })).held_by(&gate)]);
    session.send("Look").await;
    stream.until_text("text_delta", "Looking").await;
    session.send("Try staging").await;
    let direct = session.send("!echo mine").await;
    gate.cancel();
    session.finish(&direct).await;

    let items = model.last_request().items;
    assert!(matches!(&items[items.len() - 2], Item::Result { output, .. } if output == "first\n"), "{items:#?}");
    assert_eq!(items.last(), Some(&Item::User("Try staging".into())));
    session.ask("And now?").await;
    assert_contains(model.last_request().last_text(), "The user ran bash `echo mine`");
    session.assert_whole().await;
}

#[tokio::test]
async fn a_bad_call_gets_a_result_that_the_model_can_act_on() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    for (tool, arguments, expected) in [
        ("bash", r#"{"command": "echo"#, "one complete JSON object"),
        ("bash", "{}", "missing properties 'command'"),
        ("bash", r#"{"cmd": "ls"}"#, "no such argument: `cmd`"),
        ("bash", r#"{"command": "ls", "timeout": -1}"#, "'/timeout': must be >=1"),
        ("bash", r#"{"command": ["ls"]}"#, "'/command': want string, but got array"),
        ("sh ell", "{}", "There is no tool"),
        ("bash", r#"{"command": "echo fine", "timeout": "5"}"#, "fine\n"),
    ] {
        model.will([Reply { calls: vec![(tool.into(), arguments.into())], ..Reply::default() }]);
        assert_eq!(field(&session.ask("Go").await, "turn_finished", "reason"), ["done"], "{arguments}");
        assert_contains(model.last_request().last_text(), expected);
    }
}

#[tokio::test]
async fn passing_failures_are_retried_in_view_and_others_end_the_turn() {
    for api in APIS {
        let model = Model::start().await;
        let server = Server::on_shared_host(&format!("{}timeout = '2s'", model.config_for(api))).await;
        let session = server.session().await;
        model.will([Reply { cut: true, ..bash("echo never") }, fail(429, Some(2), "slow down"), say("There.")]);
        let events = session.ask("Go").await;
        assert_eq!(of_type(&events, "model_retry").len(), 2, "{api}: {events:#?}");
        assert_eq!(of_type(&events, "model_retry")[1]["wait_ms"], 2000);
        assert_eq!(field(&events, "assistant_message", "text"), ["There."]);
        assert!(of_type(&events, "tool_started").is_empty());

        model.will([fail(401, None, &format!("bad key {API_KEY}"))]);
        let detail = field(&session.ask("Go").await, "turn_finished", "detail").concat();
        assert_contains(&detail, "401 Unauthorized: bad key");
        assert!(!detail.contains(API_KEY));

        model.will([fail(503, Some(3600), "down")]);
        assert_eq!(field(&session.ask("Go").await, "turn_finished", "reason"), ["error"]);
        model.will([Reply::default().held_by(&CancellationToken::new())]);
        assert_contains(field(&session.ask("Go").await, "model_retry", "cause")[0], "sent nothing");
    }
}

#[tokio::test]
async fn a_model_can_come_from_the_environment_and_without_one_commands_work() {
    let model = Model::start().await;
    let mut server = Server::with("").await;
    let session = server.session().await;
    assert_contains(field(&session.ask("Hello").await, "turn_finished", "detail")[0], "OPENAI_API_KEY");
    assert_contains(&session.client.visit("/").await.text().await.unwrap(), "No model is connected");
    assert_eq!(session.sh("echo works").await, "works");

    let variables = [("OPENAI_API_KEY", API_KEY), ("OPENAI_BASE_URL", &model.server.url), ("GLOVEBOX_MODEL", "mine")];
    server.env = variables.map(|(name, value)| (name.into(), value.into())).into();
    server.restart().await;
    assert_eq!(field(&session.ask("Hello").await, "assistant_message", "text"), ["Done."]);
    assert_eq!(model.last_request().body["model"], "mine");
    assert!(!session.sh("env").await.contains(API_KEY));
    assert!(!glovebox_tests::holds(&std::fs::read(format!("/proc/{}/environ", server.host_id())).unwrap(), API_KEY));
}

#[tokio::test]
async fn no_output_outgrows_the_window_and_no_message_goes_unanswered() {
    let (model, gate) = (Model::start().await, CancellationToken::new());
    let server = Server::on_shared_host(&(model.config() + "context_window = 8000")).await;
    let session = server.session().await;
    session.sh("seq -f %050g 900").await;
    let mut stream = session.stream(session.events().await.len() as u64).await;
    model.will([Reply { cut: true, ..say("Let me").held_by(&gate) }, fail(403, None, "no"), say("Yes.")]);
    let message = session.send("Why?").await;
    stream.until_text("text_delta", "Let me").await;
    session.send("Are you there?").await;
    gate.cancel();
    assert_eq!(field(&session.finish(&message).await, "assistant_message", "text"), ["Yes."]);
    assert!(model.requests().iter().all(|request| request.body.to_string().len() < 8000 * 3));
}
