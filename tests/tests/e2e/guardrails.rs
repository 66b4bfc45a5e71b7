//! What keeps a turn from running away or wedging.

use glovebox_tests::client::{field, of_type, text};
use glovebox_tests::model::{Item, Model, Reply, Request, bash, call, fail, say};
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json, until};
use tokio_util::sync::CancellationToken;

fn is_summarising(request: &Request) -> bool {
    request.system().starts_with("You condense")
}

#[tokio::test]
async fn repetition_earns_a_warning_and_then_ends_the_turn_but_polling_does_not() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    for (cycle, first_warning, reason) in [
        (&["echo same"][..], Some(2), "loop"),
        (&["date +%N; false"], Some(1), "loop"),
        (&["echo a", "echo b"], Some(5), "loop"),
        (&["date +%N"], None, "done"),
        (&["sleep 0.01; echo pending"], None, "done"),
    ] {
        model.will(cycle.repeat(5).into_iter().map(bash).chain([say("This is where it stands.")]));
        let events = session.ask("Go").await;
        let outputs = field(&events, "tool_finished", "output");
        assert_eq!(outputs.iter().position(|output| output.contains("You have done this")), first_warning, "{cycle:?}");
        assert_eq!(field(&events, "turn_finished", "reason"), [reason], "{cycle:?}");
        assert_eq!(field(&events, "assistant_message", "text"), ["This is where it stands."]);
    }
}

#[tokio::test]
async fn each_cap_ends_the_turn_with_a_summary() {
    // Each request counts 1,100 tokens, which cost 0.02.
    for (limit, tool, calls, holds_elsewhere) in [
        ("steps = 4", "bash", 4, false),
        ("steps = 4", "execute_code", 6, false),
        ("session_tokens = 2000", "bash", 2, false),
        ("session_cost = 0.05", "bash", 3, false),
        ("daily_tokens = 2000", "bash", 2, true),
        ("daily_cost = 0.05", "bash", 3, true),
    ] {
        let model = Model::start().await;
        let config = format!("{}price = {{ input = 10, output = 100 }}\n[limits]\n{limit}", model.config());
        let server = Server::on_shared_host(&config).await;
        let arguments = match tool {
            "bash" => json!({ "command": "date +%N" }),
            _ => json!({ "code": "import time; print(time.time_ns())" }),
        };
        model.otherwise(move |_| call(tool, arguments.clone()));
        let events = server.session().await.ask("Go").await;
        let end = events.last().unwrap();
        assert_eq!((of_type(&events, "tool_finished").len(), text(&end["reason"])), (calls, "budget"), "{limit}");
        assert_contains(text(&end["detail"]), limit.split(' ').next().unwrap());
        assert_eq!(of_type(&events, "assistant_message").len(), 1);
        assert_eq!(end["usage"]["input_tokens"], 1000 * (calls + 1));
        assert!((end["usage"]["cost"].as_f64().unwrap() - 0.02 * (calls + 1) as f64).abs() < 1e-9);

        let asked = model.requests().len();
        server.session().await.ask("Go").await;
        assert_eq!(model.requests().len() == asked, holds_elsewhere, "{limit}");
    }
}

#[tokio::test]
async fn a_long_turn_is_compacted_as_it_goes_even_if_the_summariser_fails() {
    for summary in [say("The pool holds 17 connections."), fail(400, None, "no")] {
        let (model, works) = (Model::start().await, summary.failure.is_none());
        let server = Server::on_shared_host(&(model.config() + "context_window = 8000")).await;
        let session = server.session().await;
        let count = std::sync::atomic::AtomicUsize::new(0);
        model.otherwise(move |request| match is_summarising(request) {
            true => summary.clone(),
            false => match count.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
                0 => bash("head -c 3000000 /dev/zero | tr '\\0' Z"),
                step @ 1..=30 => bash(&format!("echo {step}; head -c 2000 /dev/zero | tr '\\0' Z")),
                _ => say("Found it."),
            },
        });
        let events = session.ask("Why is the pool full?").await;
        assert_eq!(field(&events, "assistant_message", "text"), ["Found it."], "{:#?}", events.last());
        assert_eq!(of_type(&events, "tool_finished").len(), 31);
        let summaries = field(&events, "compacted", "summary");
        assert!(summaries.len() > 2 && summaries.iter().all(|summary| !summary.contains("ZZZZ")), "{summaries:#?}");
        assert!(model.requests().iter().all(|request| request.body.to_string().len() < 8000 * 3));
        let last = model.last_request().body.to_string();
        assert_contains(&last, "Why is the pool full?");
        assert_eq!(last.contains("17 connections"), works);
    }
}

#[tokio::test]
async fn what_was_queued_before_a_summary_reaches_the_model_after_it() {
    let (model, gate) = (Model::start().await, CancellationToken::new());
    let server = Server::on_shared_host(&(model.config() + "context_window = 8000")).await;
    let (session, count) = (server.session().await, std::sync::atomic::AtomicUsize::new(0));
    model.will([bash("true").held_by(&gate)]);
    model.otherwise(move |request| match count.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
        _ if is_summarising(request) => say("So far, nothing."),
        step @ 0..12 => bash(&format!("echo {step}; head -c 2000 /dev/zero | tr '\\0' Z")),
        _ => say("Done."),
    });
    session.send("First").await;
    session.send("!echo $((6 * 7))-queued").await;
    let second = session.send("Second").await;
    gate.cancel();
    session.finish(&second).await;
    assert!(!of_type(&session.events().await, "compacted").is_empty());
    let heard = format!("{:?}", model.last_request().items);
    assert!(["So far, nothing.", "42-queued", "Second"].iter().all(|text| heard.contains(text)), "{heard}");
}

#[tokio::test]
async fn a_queued_question_outlives_a_summary_that_an_empty_reply_follows() {
    let (model, gate) = (Model::start().await, CancellationToken::new());
    let server = Server::on_shared_host(&(model.config() + "context_window = 8000")).await;
    let session = server.session().await;
    let flood = |letter| json!({ "command": format!("head -c 20000 /dev/zero | tr '\\0' {letter}") });
    let floods = call("bash", flood('X')).and_call("bash", flood('Y')).and_call("bash", flood('Z'));
    model.will([floods.held_by(&gate), say("So far, nothing."), say("")]);
    session.send("First").await;
    session.send("!true").await;
    let second = session.send("Second").await;
    gate.cancel();
    session.finish(&second).await;
    assert_eq!(field(&session.events().await, "turn_finished", "reason"), ["error", "done", "done"]);
    assert!(model.last_request().last_text().ends_with("Second"), "{}", model.last_request().last_text());
}

#[tokio::test]
async fn a_kill_at_each_stage_of_a_turn_loses_no_message_and_repeats_no_command() {
    let (model, never) = (Model::start().await, CancellationToken::new());
    let mut server = Server::with(&model.config()).await;
    let (mark, hang) = ("echo ran >> marks", "echo ran >> marks; echo hanging; sleep 600");
    let stages: [(&str, Vec<Reply>, &str); 7] = [
        ("asking", vec![Reply::default().held_by(&never)], ""),
        ("streaming", vec![say("Let me").and_call("bash", json!({ "command": mark })).held_by(&never)], ""),
        ("retrying", vec![fail(429, Some(100), "later")], ""),
        ("running", vec![bash(hang)], "ran"),
        ("in mid-batch", vec![bash(hang).and_call("bash", json!({ "command": mark }))], "ran"),
        ("answering", vec![bash(mark), say("It").held_by(&never)], "ran"),
        ("delegating", vec![call("delegate", json!({ "task": "Look" })), bash(hang)], "ran"),
    ];
    for (stage, replies, marks) in stages {
        let (session, asked) = (server.session().await, model.requests().len() + replies.len());
        let hangs = replies.iter().flat_map(|reply| &reply.calls).any(|(_, arguments)| arguments.contains("hanging"));
        let mut stream = session.stream(0).await;
        model.will(replies);
        session.send("First").await;
        until(stage, async || model.requests().len() == asked).await;
        if hangs {
            stream.until_text("output_delta", "hanging").await;
        }
        session.send("Second").await;
        server.kill();
        server.restart().await;

        let events = session.ask("Third").await;
        assert_eq!(events.last().unwrap()["reason"], "done", "{stage}: {events:#?}");
        let heard = model.last_request().items.into_iter().filter(|item| matches!(item, Item::User(_)));
        let heard = format!("{:?}", heard.collect::<Vec<_>>());
        assert_eq!(["First", "Second", "Third"].map(|word| heard.matches(word).count()), [1; 3], "{stage}: {heard}");
        assert_eq!(session.sh("cat marks 2>/dev/null; echo .").await.trim_end_matches(['\n', '.']), marks, "{stage}");
        session.assert_whole().await;
    }
}

#[tokio::test]
async fn a_project_can_switch_tools_off_and_deny_commands() {
    let model = Model::start().await;
    let project = "[projects.a]\ndisabled_tools = ['delegate']\ndeny_commands = ['touch forbidden*']";
    let server = Server::on_shared_host(&(model.config() + project)).await;
    let session = server.session().await;
    for (tool, arguments, expected) in [
        ("delegate", json!({ "task": "x" }), "There is no tool"),
        ("bash", json!({ "command": "cd . && /usr/bin/touch -m 'forbidden.txt'" }), "deny_commands"),
        ("bash", json!({ "command": "touch forbidden", "background": true }), "deny_commands"),
        (
            "execute_code",
            json!({ "code": "import subprocess; subprocess.run(['touch', 'forbidden'])" }),
            "deny_commands",
        ),
        ("grep", json!({ "pattern": "touch forbidden" }), "[No match"),
        ("bash", json!({ "command": "touch allowed; echo forbidden" }), "forbidden\n"),
    ] {
        assert_contains(text(&model.calls(&session, tool, arguments).await["output"]), expected);
    }
    assert!(!model.last_request().body["tools"].to_string().contains("delegate"));
    assert_eq!(session.sh("ls").await, "allowed\nout");
}

#[tokio::test]
async fn a_stream_that_gives_its_reason_for_ending_needs_no_last_frame() {
    let model = Model::on_shared_server().await;
    model.will([Reply { omits_done: true, ..bash("echo ran") }]);
    let events = model.session().await.ask("Go").await;
    assert_eq!(field(&events, "tool_finished", "output"), ["ran\n"]);
}

#[tokio::test]
async fn a_smaller_window_than_configured_is_found_and_an_outage_costs_no_history() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    for round in 0..6 {
        session.ask(&format!("Finding {round}: {}", "x".repeat(10_000))).await;
    }
    model.otherwise(|_| fail(400, None, "no credit"));
    let events = session.ask("Go").await;
    assert_eq!((field(&events, "turn_finished", "reason"), of_type(&events, "compacted").len()), (vec!["error"], 0));

    model.otherwise(|request| match request.body.to_string().len() > 25_000 {
        true => fail(400, None, "too long"),
        false => say("Short enough."),
    });
    assert_eq!(field(&session.ask("Go").await, "assistant_message", "text"), ["Short enough."]);
}

#[tokio::test]
async fn messages_that_the_agent_has_read_leave_room_for_more() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    model.otherwise(|_| bash("sleep 0.01"));
    for round in 0..5 {
        for _ in 0..10 {
            session.send(&format!("Hint {round}")).await;
        }
        let asked = model.requests().len();
        until("the hints to be read", async || model.requests().len() > asked + 1).await;
    }
    session.act("stop").await;
    session.assert_whole().await;
}

#[tokio::test]
async fn the_last_steps_that_a_capped_turn_lists_hold_no_private_note() {
    let model = Model::start().await;
    let server = Server::on_shared_host(&(model.config() + "[limits]\nsession_tokens = 2000")).await;
    let session = server.session().await;
    model.will([call("remember", json!({ "note": "private-note" })), bash("echo public"), say("That is all.")]);
    session.ask("Look into it").await;
    let events = session.ask("Go on").await;
    let listed = field(&events, "assistant_message", "text")[0];
    assert!(
        listed.contains("bash `echo public`") && listed.contains("remember") && !listed.contains("private-"),
        "{listed}"
    );
}
