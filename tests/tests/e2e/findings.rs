//! Reports: their quotes, the marks that people give them, and the cases that later sessions are offered.

use glovebox_tests::browser::Browser;
use glovebox_tests::client::{Client, Session, field, of_type, text};
use glovebox_tests::model::{APIS, Model, bash, call, fail, frames};
use glovebox_tests::server::Server;
use glovebox_tests::team::Team;
use glovebox_tests::{Value, assert_contains, json};

const LOG: &str = "10:02 ERROR pool exhausted\n10:03 error_rate=0.34\n10:04 disk at 12%\n";

fn claim(claim: &str, quote: &str) -> Value {
    json!({ "claim": claim, "quote": quote })
}

#[tokio::test]
async fn only_a_refused_item_is_sent_again_and_each_quote_names_its_command() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    session.attach("app.log", LOG).await;
    model.calls(&session, "write", json!({ "path": "notes.txt", "content": "the cache is cold\n" })).await;
    model.calls(&session, "read", json!({ "path": "notes.txt" })).await;
    model.calls(&session, "execute_code", json!({ "code": "print('the queue is long')" })).await;
    model.calls(&session, "bash", json!({ "command": "tail -2 attachments/app.log" })).await;
    let searched = model.calls(&session, "grep", json!({ "pattern": "pool exhausted" })).await;

    let evidence = [
        json!({ "claim": "Full", "quote": "pool exhausted", "call_id": "call_wrong" }),
        claim("No errors", "error_rate=0"),
        claim("Cold", "the cache is cold"),
        claim("Long", "the queue is long"),
    ];
    let ruled_out = json!(["The network", claim("The disk", "disk at 12%"), claim("DNS", "dns is fine")]);
    let report = json!({ "cause": "The pool", "onset": "10:02", "kind": "change", "evidence": evidence, "ruled_out": ruled_out });
    let refusal = model.calls(&session, "report", report).await;
    let lines: Vec<_> = text(&refusal["output"]).lines().skip(1).collect();
    assert!(
        lines[0].starts_with("- evidence 2: no output has that quote") && lines[1] == "  10:03 error_rate=0.34",
        "{lines:#?}"
    );
    assert!(
        lines[2].starts_with("- evidence 3: you wrote `the cache is cold` yourself")
            && lines[3].starts_with("- evidence 4: you wrote")
    );
    assert!(lines[4].starts_with("- ruled_out 3: ") && of_type(&session.events().await, "report").is_empty());

    let again = model.calls(&session, "report", json!({ "evidence": [claim("Errors", "error_rate=0.34")] })).await;
    assert_eq!(again["output"], "Accepted, and shown to the user.");
    let report = session.until_event("report").await;
    assert_eq!(
        json!([report["cause"], report["onset"], report["kind"], report["ruled_out"]]),
        json!(["The pool", "10:02", "change", ["The network", "The disk"]])
    );
    let quotes = [&report["evidence"][0], &report["evidence"][1], &report["ruled_out_evidence"][0]];
    let tail = "tail -2 attachments/app.log";
    assert_eq!(quotes.map(|quote| text(&quote["command"])), [r#"grep pattern="pool exhausted""#, tail, tail]);
    assert!(report["evidence"][0]["call_id"] == searched["call_id"] && report["evidence"][2].is_null());
    assert_contains(&session.download("/export").await, &format!("It was printed by:\n\n```sh\n{tail}\n```"));
}

/// Returns the session, and the path at which its report is marked.
async fn solved(team: &Team, user: &Client, question: &str, cause: &str) -> (Session, String) {
    let session = user.new_session_with(json!({ "project": "default" })).await;
    team.model
        .will([bash("seq 100 102"), call("report", json!({ "cause": cause, "evidence": [claim("Seen", "101")] }))]);
    let seq = of_type(&session.ask(question).await, "report")[0]["seq"].clone();
    let path = session.path(&format!("/reports/{seq}/mark"));
    (session, path)
}

#[tokio::test]
async fn confirmed_cases_are_offered_to_like_questions_of_those_who_may_read_them() {
    let team = Team::on_shared_host("[projects.other]").await;
    let (Team { alice, bob, carol, admin, model, .. }, question) = (&team, "Checkout fails with pool timeouts again");
    let offered = async |user: &Client, project: &str, question: &str| {
        user.new_session_with(json!({ "project": project })).await.ask(question).await;
        ["A leaked cursor", "An expired key", "A full disk"].map(|cause| model.last_request().system().contains(cause))
    };
    let (shared, right) = solved(&team, alice, "Why are checkouts failing with timeouts?", "A leaked cursor").await;
    let (private, wrong) = solved(&team, alice, "The checkout pool is slow", "The deploy").await;
    let (_, unlike) = solved(&team, alice, "Invoices are late", "A full disk").await;
    assert_eq!(offered(alice, "default", question).await, [false; 3]);

    for (path, mark) in
        [(&right, json!({ "right": false })), (&right, json!({ "right": true })), (&unlike, json!({ "right": true }))]
    {
        alice.ok("PUT", path, mark).await;
    }
    alice.ok("PUT", &wrong, json!({ "right": false, "cause": "An expired key" })).await;
    assert_eq!(alice.call("PUT", &shared.path("/reports/1/mark"), json!({ "right": true })).await.0, 404);
    assert_eq!(alice.call("PUT", &right, json!({ "right": false, "cause": "x".repeat(3000) })).await.0, 422);
    let share = shared.share_with("oncall").await;
    assert_eq!(offered(alice, "default", question).await, [true, true, false]);
    assert_contains(model.last_request().system(), r#"True cause: "An expired key" Wrongly blamed: "The deploy""#);
    assert_eq!(offered(alice, "other", question).await, [false; 3]);
    assert_eq!(offered(bob, "default", question).await, [true, false, false]);
    assert_eq!(offered(carol, "default", question).await, [false; 3]);
    alice.ok("DELETE", &share, Value::Null).await;
    assert_eq!(offered(bob, "default", question).await, [false; 3]);

    private.ask("And now?").await;
    assert_contains(
        model.last_request().last_text(),
        "marked your report as wrong. They give the true cause as: An expired key",
    );
    assert_eq!(
        admin.ok("GET", "/admin/marks", Value::Null).await["models"],
        json!([{ "model": "scripted", "marked": 3, "right": 2 }])
    );
    private.client.ok("DELETE", &private.path(""), Value::Null).await;
    assert_eq!(offered(alice, "default", question).await, [true, false, false]);
}

fn thinking_frames(api: &str) -> Vec<Value> {
    match api {
        "openai" => vec![
            json!({ "choices": [{ "delta": { "reasoning_content": "Hmm.", "content": "Yes" }, "finish_reason": "stop" }] }),
        ],
        _ => {
            let reasoning = json!({ "type": "reasoning", "summary": [{ "type": "summary_text", "text": "Hmm." }] });
            let done =
                json!({ "type": "response.completed", "response": { "status": "completed", "output": [reasoning] } });
            vec![json!({ "type": "response.output_text.delta", "delta": "Yes" }), done]
        }
    }
}

#[tokio::test]
async fn thinking_is_recorded_on_each_api_for_the_owner_alone() {
    let models = [Model::start().await, Model::start().await];
    let tables = [APIS[1], APIS[2]]
        .iter()
        .zip(&models)
        .map(|(api, model)| model.config_for(api).replace("default", api))
        .collect::<String>();
    let team = Team::on_shared_host(&tables).await;
    for (api, name, model) in
        [(APIS[0], "default", &team.model), (APIS[1], APIS[1], &models[0]), (APIS[2], APIS[2], &models[1])]
    {
        let session = team.alice.new_session_with(json!({ "model": name })).await;
        model.will([if api == "anthropic" {
            call("todo", json!({ "items": [] }))
        } else {
            frames(thinking_frames(api))
        }]);
        assert_eq!(field(&session.ask("Why?").await, "thinking", "text")[0], "Hmm.", "{api}");
        session.share_with("oncall").await;
        for others in [session.seen_by(&team.bob), session.seen_by(&team.bob).copy().await] {
            assert!(!json!(others.events().await).to_string().contains("Hmm."), "{api}");
        }
    }
}

#[tokio::test]
async fn a_provider_that_refuses_to_tell_the_thinking_is_not_asked_again() {
    let (gpt, claude) = (
        ("openai-responses", "gpt-6.1-sol", "/reasoning/summary"),
        ("anthropic", "claude-sonnet-5-6", "/thinking/display"),
    );
    for (api, name, field_that_asks) in [gpt, claude] {
        let model = Model::start().await;
        let server = Server::on_shared_host(&model.config_for(api).replace("scripted", name)).await;
        let session = server.session().await;
        model.will([fail(400, None, "Your organization must be verified to generate reasoning summaries.")]);
        for _ in 0..2 {
            assert_eq!(field(&session.ask("Why?").await, "turn_finished", "reason"), ["done"]);
        }
        let asked =
            Vec::from_iter(model.requests().iter().map(|request| request.body.pointer(field_that_asks).is_some()));
        assert_eq!(asked, [true, false, false], "{api}");
    }
}

#[tokio::test]
async fn the_page_shows_the_course_the_plot_and_the_thinking_and_takes_a_mark() {
    let (model, browser) = (Model::start().await, Browser::start().await);
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/../incidents/slow-leak/environment/data");
    let server = Server::on_shared_host(&format!(
        "{}[projects.a]\nsources = [{{ path = '{data}' }}]",
        model.config_for("anthropic")
    ))
    .await;
    model.will([
        bash("triage plot data --limit 3 --match 'memory|error_pct'"),
        call("report", json!({
            "cause": "The thumbnail service keeps every image that it has rendered.",
            "kind": "change",
            "onset": "2026-03-10 05:35 UTC, a minute after its deploy",
            "first_failing": "The memory of thumbs",
            "mechanism": "Its memory grows for five hours, until it can decode no more and edge answers 502.",
            "evidence": [claim("Memory has grown since the deploy", "thumbs.memory_mb  ramp up")],
            "ruled_out": ["The deploy of edge, which came five hours later", claim("Errors came first", "edge.error_pct  step up")],
        })),
    ]);
    browser.open(&server.link).await;
    browser.say("Why does edge answer 502?").await;
    browser.until_text(".turn.finished .course", "The memory of thumbs").await;
    browser.until_text(".findings .source", "Printed by triage plot data").await;
    browser.until_true("document.querySelector('.turn img')?.naturalWidth === 1000").await;
    let zone = browser.script("return Intl.DateTimeFormat().resolvedOptions().timeZone").await;
    assert_contains(&model.last_request().body.to_string(), &format!("The user's zone is {}", text(&zone)));
    assert_eq!(browser.script("return document.querySelector('.thinking').open").await, false);
    browser.click(".thinking summary").await;
    browser.until_text(".thinking p", "Hmm.").await;
    browser.screenshot("thinking").await;

    browser.click(".findings .wrong").await;
    browser.fill(".findings input", "<b>A full disk</b>").await;
    browser.review("findings").await;
    browser.click(".findings .mark button").await;
    browser.until_text(".findings .marked", "local marked this as wrong. The true cause: <b>A full disk</b>").await;
    browser.page.refresh().await.unwrap();
    browser.until_text("#finding summary", "marked wrong The true cause: <b>A full disk</b>").await;
    browser.click(".findings .right").await;
    browser.until_text(".findings .marked", "local marked this as right.").await;
    browser.open(&format!("{}/account/admin", server.url())).await;
    browser.until_text("#marks", "100%").await;
    browser.screenshot("marks").await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}
