//! Today's models, and the servers that offer them.

use glovebox_tests::client::{field, of_type, text};
use glovebox_tests::model::{API_KEY, APIS, Dialect, Model, Reply, bash, fail, fail_with, frames, say};
use glovebox_tests::server::Server;
use glovebox_tests::tls::Authority;
use glovebox_tests::upstream::proxy_by;
use glovebox_tests::{Value, assert_contains, json};

fn ending(events: &[Value]) -> (&str, &str) {
    let last = events.last().unwrap();
    (text(&last["reason"]), last["detail"].as_str().unwrap_or_default())
}

/// The makers' own addresses lead to the scripted model, through a proxy.
#[tokio::test]
async fn a_key_alone_gives_a_current_model_and_a_retired_name_says_what_to_change() {
    let (model, authority) = (Model::start().await, Authority::default());
    let secure = authority.front(&model.server).await;
    let port = secure.port;
    let proxy =
        proxy_by(move |target| ["api.anthropic.com:443", "api.openai.com:443"].contains(&target).then_some(port)).await;
    let outbound = format!("{}proxy = '{}'\n", authority.config(), proxy.url);
    for (key, current, retired) in
        [("ANTHROPIC_API_KEY", "claude-sonnet-5-6", "claude-sonnet-4-5"), ("OPENAI_API_KEY", "gpt-6.2-sol", "gpt-5")]
    {
        let mut server = Server::prepare();
        server.env.push((key.into(), API_KEY.into()));
        server.restart_with(&outbound).await;
        let session = server.session().await;
        model.will([bash("echo hi"), say("It says hi.")]);
        let events = session.ask("Why?").await;
        assert_eq!((ending(&events).0, text(&model.last_request().body["model"])), ("done", current));
        assert_eq!(events.last().unwrap()["usage"]["cost"], 0.006);

        server.env.push(("GLOVEBOX_MODEL".into(), retired.into()));
        server.restart().await;
        let advice = format!("set GLOVEBOX_MODEL to a current model, such as {current}");
        assert_contains(ending(&session.ask("Why?").await).1, &advice);
        assert_contains(&server.log(), &advice);
        assert_eq!(model.take_broken_rules(), [format!("model: {retired}")]);
    }
    // As written, it would break two rules.
    let written =
        format!("[models.default]\napi = 'openai'\nname = 'gpt-6.2-sol'\napi_key = '{API_KEY}'\ntemperature = 0.2\n");
    let server = Server::with(&(outbound + &written)).await;
    assert_eq!(ending(&server.session().await.ask("Why?").await).0, "done");
    assert_contains(&server.log(), "`models.default.temperature` is not sent");

    let mut server = Server::prepare();
    server.env.push(("OPENAI_BASE_URL".into(), model.server.url.clone()));
    assert_contains(&server.refusal("").await, "GLOVEBOX_MODEL");
}

#[tokio::test]
async fn each_compatible_server_works_through_rounds_of_calls_a_restart_and_a_summary() {
    use Dialect::*;
    for (dialect, name) in [
        (Gemini, "gemini-4-neon"),
        (DeepSeek, "deepseek-v4-pro"),
        (OpenRouter, "google/gemini-4-neon:high"),
        (Ollama, "scripted"),
        (Vllm, "qwen4-max"),
        (LlamaCpp, "ggml-org/gemma-4-GGUF:Q4_K_M"),
        (OpenAi, "mistral-medium"),
    ] {
        let (model, other) = (Model::speaking(dialect).await, Model::start().await);
        let mut server = Server::on_shared_host(&other.config()).await;
        let session = server.session().await;
        other.calls(&session, "bash", json!({ "command": "echo from another model" })).await;
        server.restart_with(&(model.config().replace("scripted", name) + "context_window = 6000")).await;
        for turn in 0..3 {
            let round = |round| {
                bash(&format!("echo a{round}")).and_call("bash", json!({ "command": format!("seq 90{round}") }))
            };
            let steps = std::sync::atomic::AtomicUsize::new(0);
            model.otherwise(move |request| match request.body["tools"].is_null() {
                true => say("So far, nothing."),
                false => Some(steps.fetch_add(1, std::sync::atomic::Ordering::Relaxed))
                    .filter(|step| *step < 3)
                    .map_or(say("Done."), round),
            });
            let events = session.ask("Go").await;
            assert_eq!(ending(&events), ("done", ""), "{dialect:?}, turn {turn}");
            let outputs = field(&events, "tool_finished", "output");
            assert_eq!(Vec::from_iter(outputs.into_iter().step_by(2)), ["a0\n", "a1\n", "a2\n"], "{dialect:?}");
            server.restart().await;
        }
        assert!(!of_type(&session.events().await, "compacted").is_empty(), "{dialect:?}");
        assert_eq!(model.last_request().body["model"], name);
    }
}

#[tokio::test]
async fn streamed_calls_are_told_apart_however_they_are_numbered() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    let (start, a, b) = (r#"{"command": "echo "#, r#"a"}"#, r#"b"}"#);
    let (whole_a, whole_b) = (&*format!("{start}{a}"), &*format!("{start}{b}"));
    let none = None::<u8>;
    // Each fragment's index, id, name and arguments.
    for fragments in [
        vec![(none, "x", "bash", whole_a), (none, "y", "bash", whole_b)],
        vec![(none, "", "bash", whole_a), (none, "", "bash", whole_b)],
        vec![(none, "x", "bash", start), (none, "", "", a), (none, "y", "bash", start), (none, "", "", b)],
        vec![(Some(0), "x", "bash", start), (Some(0), "", "", a), (Some(0), "y", "bash", start), (Some(0), "", "", b)],
        vec![(Some(1), "x", "bash", start), (Some(2), "y", "bash", start), (Some(1), "", "", a), (Some(2), "", "", b)],
        vec![
            (Some(0), "x", "bash", start),
            (Some(0), "y", "bash", start),
            (Some(0), "x", "", a),
            (Some(0), "y", "", b),
        ],
        vec![(Some(0), "x", "bash", start), (Some(0), "x", "bash", a), (Some(1), "x", "bash", whole_b)],
        vec![
            (Some(0), "x", "bash", start),
            (Some(0), "z", "", a),
            (Some(1), "y", "", ""),
            (Some(1), "", "bash", whole_b),
        ],
        vec![
            (Some(0), "x", "bash", whole_a),
            (Some(0), "", "bash", ""),
            (Some(1), "y", "bash", whole_b),
            (Some(1), "z", "", ""),
        ],
        vec![(Some(0), "x", "bash", start), (Some(1), "x", "", a), (Some(2), "y", "bash", start), (Some(3), "", "", b)],
    ] {
        let deltas = fragments.iter().map(|(index, id, name, arguments)| {
            let call = json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments } });
            json!({ "choices": [{ "delta": { "tool_calls": [call] } }] })
        });
        model.will([frames(deltas)]);
        assert_eq!(field(&session.ask("Go").await, "tool_finished", "output"), ["a\n", "b\n"], "{fragments:?}");
    }
}

#[tokio::test]
async fn ollama_is_asked_for_its_window_since_it_would_cut_the_prompt_silently() {
    let model = Model::speaking(Dialect::Ollama).await;
    let server = Server::on_shared_host(&model.config()).await;
    let session = server.session().await;
    session.sh("seq -f %040g 1000").await;
    model.otherwise(|request| {
        say(if request.body.to_string().len() > 6000 * 3 { "From a cut prompt." } else { "From all of it." })
    });
    assert_eq!(field(&session.ask("Go").await, "assistant_message", "text"), ["From all of it."]);
}

#[tokio::test]
async fn each_kind_of_failure_gets_its_own_treatment_also_inside_a_200() {
    let error = |fields: Value| json!({ "type": "error", "error": fields });
    let failed =
        |code| json!({ "type": "response.failed", "response": { "error": { "code": code, "message": "No." } } });
    let spent = json!({ "type": "rate_limit_error", "message": "No.", "details": { "error_code": "enforced_spend_limit_reached" } });
    let full = json!({ "type": "message_delta", "delta": { "stop_reason": "model_context_window_exceeded" } });
    let cases = [
        ("openai", frames([error(json!({ "code": "context_length_exceeded" }))]), "compacted"),
        ("openai", fail_with(400, error(json!({ "code": 400, "type": "exceed_context_size_error" }))), "compacted"),
        ("openai", fail_with(429, error(json!({ "code": "insufficient_quota" }))), "quota is used up"),
        ("openai", fail_with(200, error(json!({ "code": 402, "message": "No credits." }))), "quota is used up"),
        (
            "openai",
            frames([json!({ "choices": [{ "error": { "code": 502 }, "finish_reason": "error" }] })]),
            "model_retry",
        ),
        ("openai", fail_with(503, json!([{ "error": { "code": 503, "status": "UNAVAILABLE" } }])), "model_retry"),
        ("openai", fail_with(403, error(json!({ "metadata": { "reasons": ["violence"] } }))), "refused"),
        ("openai", fail(404, None, "No."), "`models.default.name`"),
        ("openai-responses", frames([failed("context_length_exceeded")]), "compacted"),
        ("openai-responses", frames([json!({ "type": "error", "code": "insufficient_quota" })]), "quota is used up"),
        ("openai-responses", frames([failed("server_error")]), "model_retry"),
        ("openai-responses", frames([failed("bio_policy")]), "refused"),
        ("openai-responses", frames([failed("image_too_small")]), "nothing"),
        ("anthropic", frames([full, json!({ "type": "message_stop" })]), "compacted"),
        // As when the provider will not take its own thinking back.
        ("anthropic", fail_with(400, error(json!({ "type": "invalid_request_error" }))), "nothing"),
        ("anthropic", fail_with(429, error(spent)), "quota is used up"),
        ("anthropic", frames([error(json!({ "type": "overloaded_error" }))]), "model_retry"),
    ];
    for api in APIS {
        let model = Model::start().await;
        let server = Server::on_shared_host(&model.config_for(api)).await;
        for (_, reply, expected) in cases.iter().filter(|(own, ..)| *own == api) {
            let session = server.session().await;
            for _ in 0..4 {
                session.ask(&"x".repeat(4000)).await;
            }
            model.will([reply.clone()]);
            let events = session.ask("Go").await;
            let remedies: Vec<_> =
                ["compacted", "model_retry"].into_iter().filter(|kind| !of_type(&events, kind).is_empty()).collect();
            match ending(&events) {
                ("done", _) => assert_eq!(remedies.concat(), expected.replace("nothing", ""), "{api}: {events:#?}"),
                (_, detail) => assert!(detail.contains(expected) && remedies.is_empty(), "{api}: {events:#?}"),
            }
        }
    }
}

#[tokio::test]
async fn an_overflow_that_is_told_only_in_prose_is_mended_once() {
    for (earlier, latest, summaries) in [(4, 4000, 1), (0, 40_000, 0)] {
        let model = Model::start().await;
        let server = Server::on_shared_host(&model.config_for("anthropic")).await;
        let session = server.session().await;
        for _ in 0..earlier {
            session.ask(&"x".repeat(6000)).await;
        }
        model.otherwise(|request| match request.body["messages"].to_string().len() > 27_000 {
            true => fail(400, None, "prompt is too long"),
            false => say("Done."),
        });
        let events = session.ask(&"x".repeat(latest)).await;
        assert_eq!((ending(&events).0, of_type(&events, "compacted").len()), ("done", summaries));
        let (before, asked) = (model.last_request().prefix(), model.requests().len());
        session.ask("And now?").await;
        assert_eq!(model.requests().len(), asked + 1);
        assert!(model.last_request().prefix().starts_with(&before));
    }
}

#[tokio::test]
async fn a_request_that_is_invalid_whatever_its_length_costs_no_summary() {
    let model = Model::start().await;
    let server = Server::on_shared_host(&model.config_for("anthropic")).await;
    let session = server.session().await;
    for _ in 0..4 {
        session.ask(&"x".repeat(4000)).await;
    }
    model.otherwise(|_| fail(400, None, "Your credit balance is too low"));
    assert_contains(ending(&session.ask("Go").await).1, "credit balance");
    assert_eq!(model.requests().len(), 4 + 3);
    assert!(model.requests().iter().all(|request| request.body["tools"].is_array()));
}

#[tokio::test]
async fn a_refusal_is_shown_as_one_and_none_of_its_calls_runs() {
    for api in APIS {
        let model = Model::start().await;
        let server = Server::on_shared_host(&model.config_for(api)).await;
        let session = server.session().await;
        let refused = say("I will").and_call("bash", json!({ "command": "touch ran" }));
        model.will([Reply { refusal: Some("It could do harm.".into()), ..refused }]);
        let events = session.ask("Go").await;
        let category = if api == "anthropic" { "cyber: " } else { "" };
        assert_contains(ending(&events).1, &format!("refused to answer ({category}It could do harm.)"));
        assert!(of_type(&events, "tool_started").is_empty());

        // Anthropic's guide "Handle streaming refusals": it goes on refusing until the cause is taken out.
        model.otherwise(|request| match request.body.to_string().contains("EXPLOIT") {
            true => Reply { refusal: Some("No.".into()), ..Reply::default() },
            false => say("Done."),
        });
        for (steps, message) in [(vec![], "An EXPLOIT"), (vec![bash("echo exploit | tr a-z A-Z")], "Go")] {
            model.will(steps);
            assert_contains(ending(&session.ask(message).await).1, "refused to answer");
            assert_eq!(ending(&session.ask("Something else").await).0, "done", "{api}");
        }
    }
}

#[tokio::test]
async fn the_cache_is_billed_at_its_own_prices() {
    for (api, write, cost) in
        [("anthropic", "", 1.45), ("openai-responses", "", 1.45), ("openai", ", cache_write = 2000", 1.675)]
    {
        let model = Model::start().await;
        let price = format!("price = {{ input = 1000, output = 7000, cached_input = 350{write} }}");
        let server = Server::on_shared_host(&(model.config_for(api) + &price)).await;
        model.will([Reply { cache: (500, 300), ..say("Done.") }]);
        let expected = json!({ "input_tokens": 1000, "cached_tokens": 500, "cache_write_tokens": 300, "output_tokens": 100, "cost": cost });
        assert_eq!(server.session().await.ask("Go").await.last().unwrap()["usage"], expected, "{api}");
    }
}

#[tokio::test]
async fn doctor_fails_where_a_turn_would() {
    for api in APIS {
        let model = Model::start().await;
        let server = Server::prepare()
            .files(&[("glovebox.toml", &(model.config_for(api) + "[sandboxes.a]\nbackend = 'virtual'"))]);
        for (replies, expected) in [
            (vec![say("I cannot.")], "FAIL  models.default: it answers, but calls no tool"),
            (
                vec![bash("uname -r"), fail(400, None, "A field is missing.")],
                "FAIL  models.default: the model's provider answered 400",
            ),
            (vec![bash("uname -r"), say("6.1.0")], "ok    models.default: scripted called a tool and read its result"),
        ] {
            model.will(replies);
            assert_contains(&server.command(&["doctor"]).await.1, expected);
        }
        let tried = model.last_request();
        Server::with(&model.config_for(api)).await.session().await.ask("Go").await;
        let tried = tried.body["tools"].as_array().unwrap();
        assert!(model.last_request().body["tools"].as_array().unwrap().iter().all(|tool| tried.contains(tool)));
    }
}
