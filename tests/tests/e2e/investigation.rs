//! The tools with which the agent finds, proves and remembers things.

use glovebox_tests::browser::Browser;
use glovebox_tests::client::{of_type, text};
use glovebox_tests::issuer::Issuer;
use glovebox_tests::model::{Item, Model, bash, call, say};
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, json};

const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/shop");

#[tokio::test]
async fn files_and_cut_output_can_be_searched() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    session.sh("mkdir -p a/b; echo \"It's Here\" > a/b/x.log; echo here > a/y.txt; mkfifo a/pipe").await;
    let cut = session.run("seq 3000").await;
    let id = text(&cut["call_id"]);
    assert!(!text(&cut["output"]).contains("\n1500\n"));
    for (tool, arguments, expected) in [
        ("grep", json!({ "pattern": "it's h", "glob": "!pipe", "ignore_case": "true" }), "a/b/x.log:1:It's Here\n"),
        ("grep", json!({ "pattern": "ere$", "glob": "*.txt" }), "a/y.txt:1:here\n"),
        ("grep", json!({ "pattern": "--version", "path": "a/b" }), "[No match in the 1 file(s) that were searched.]"),
        ("find", json!({ "pattern": "**/*.log" }), "a/b/x.log\n"),
        ("execute_code", json!({ "code": "print('$HOME', 6 * 7)" }), "$HOME 42\n"),
        ("output", json!({ "id": id, "pattern": "^1500$" }), "1500:1500\n"),
        (
            "output",
            json!({ "id": id, "offset": 1500, "limit": 1 }),
            "1500\n[Lines 1500 to 1500 of 3000. For more, use offset 1501.]",
        ),
    ] {
        assert_eq!(model.calls(&session, tool, arguments.clone()).await["output"], expected, "{arguments}");
    }
    let whole = session.client.request("GET", &session.path(&format!("/outputs/{id}"))).send().await.unwrap();
    assert_eq!(whole.text().await.unwrap().lines().count(), 3000);

    let flood = session.run("yes | head -c 40000000").await;
    let kept = session.client.request("GET", &session.path(&format!("/outputs/{}", text(&flood["call_id"]))));
    let kept = kept.send().await.unwrap().text().await.unwrap();
    assert!(kept.len() < 3 << 20 && kept.lines().any(|line| line.starts_with('[')));
}

#[tokio::test]
async fn a_report_stands_only_on_what_a_tool_really_printed() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    let (seen, other) = (session.run("seq -f 'pool  size %g' 3000").await, session.run("echo echoed").await);
    model.calls(&session, "draft_runbook", json!({ "name": "a", "description": "b", "body": "made up" })).await;
    let quoting = |quote: &str, call: &Value| json!({ "cause": "The pool", "evidence": [{ "claim": "Full", "quote": quote, "call_id": call }] });
    for (report, expected) in [
        (quoting("pool size 9000", &seen["call_id"]), "Not accepted"),
        (quoting("pool size 1500", &other["call_id"]), "Accepted"),
        (quoting("made up", &json!("")), "Not accepted"),
        (quoting("ool size 150", &seen["call_id"]), "Not accepted"),
        (quoting("echoed", &json!("")), "Not accepted"),
        (json!({ "cause": "A hunch" }), "a cause needs evidence"),
        (quoting("pool size 1500", &seen["call_id"]), "Accepted"),
        (json!({ "cause": "Unknown.", "not_checked": ["Every source answers 401"] }), "nothing was established"),
    ] {
        assert_contains(text(&model.calls(&session, "report", report).await["output"]), expected);
    }
    let events = session.events().await;
    let [_, found, empty] = of_type(&events, "report")[..] else { panic!("{events:#?}") };
    assert_eq!((&found["evidence"][0]["line"], &empty["cause"]), (&json!(1500), &Value::Null));
}

#[tokio::test]
async fn a_subagent_shares_the_sandbox_and_the_budget_but_not_the_context() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    session.sh("echo bulky > note").await;
    model.will([call("delegate", json!({ "task": "Read the note" })), bash("rev note"), say("It is short.")]);
    let events = session.ask("Private question").await;

    let requests = model.requests();
    let (inner, outer) = (&requests[2], &requests[3]);
    assert_eq!((inner.last_text(), outer.last_text()), ("yklub\n", "It is short."));
    assert!(
        !inner.body.to_string().contains("Private question") && !inner.body["tools"].to_string().contains("delegate")
    );
    assert!(!outer.items.iter().any(|item| matches!(item, Item::Result { output, .. } if output.contains("yklub"))));
    assert_eq!(events.last().unwrap()["usage"]["output_tokens"], 400);
    session.assert_whole().await;
}

#[tokio::test]
async fn runbooks_load_without_a_sandbox_and_never_from_outside_their_source() {
    let model = Model::start().await;
    let skill = "\u{feff}---\r\nname: disk-full\r\ndescription: >\r\n  When a disk\r\n  is full\r\n---\r\nRun df.";
    let server = Server::prepare().files(&[("team/disk/SKILL.md", skill), ("app/x", ""), ("outside", "private")]);
    std::os::unix::fs::symlink("../outside", server.folder.join("app/AGENTS.md")).unwrap();
    let project = format!("[projects.a]\nrunbooks = ['team']\nsources = [{{ path = '{SHOP}' }}, {{ path = 'app' }}]");
    let server = server.start(&(model.config() + &project)).await;
    let session = server.session().await;
    for (name, expected) in [
        ("disk-full", "Run df."),
        ("failed-checkouts", "Find the first failure"),
        ("shop/AGENTS.md", "replays one order"),
        ("app/AGENTS.md", "no such runbook"),
    ] {
        assert_contains(text(&model.calls(&session, "runbook", json!({ "name": name })).await["output"]), expected);
    }
    assert_contains(model.last_request().system(), "When a disk is full");
    assert!(server.on_host("sandboxes").is_empty());
}

#[tokio::test]
async fn notes_and_past_sessions_reach_their_own_user_alone() {
    let (issuer, model) = (Issuer::start().await, Model::start().await);
    let server =
        Server::on_shared_host(&(model.config() + &issuer.login("idp") + "allow = ['*']\n[projects.shop]")).await;
    let (alice, bob) = (issuer.sign_in(&server, "alice").await, issuer.sign_in(&server, "bob").await);
    let first = alice.new_session().await;
    first.ask("The Zebra queue is 100% full").await;
    model.calls(&first, "remember", json!({ "note": "Staging is in Oslo." })).await;
    assert_eq!(model.calls(&first, "remember", json!({ "note": "x".repeat(9000) })).await["is_error"], true);

    for (user, knows) in [(&alice, true), (&bob, false)] {
        let found =
            model.calls(&user.new_session().await, "search_sessions", json!({ "text": "zebra queue is 100%" })).await;
        assert_eq!(text(&found["output"]).contains("Zebra"), knows);
        assert_eq!(model.last_request().system().contains("Oslo"), knows);
    }
    assert_contains(&alice.ok("GET", "/account", Value::Null).await["notes"].to_string(), "Oslo");
    alice.ok("PUT", "/account/notes/shop", json!({ "notes": "Staging moved to Bergen." })).await;
    alice.new_session().await.ask("Where?").await;
    assert!(model.last_request().system().ends_with(":\nStaging moved to Bergen."));
}

#[tokio::test]
async fn each_session_has_its_own_model() {
    let model = Model::start().await;
    let second = model.config().replace("default", "deep").replace("scripted", "larger");
    let server = Server::on_shared_host(&(model.config() + &second)).await;
    let user = server.local_user().await;
    assert_eq!(user.call("POST", "/sessions", json!({ "model": "absent" })).await.0, 422);
    let session = user.new_session_with(json!({ "model": "deep" })).await;
    session.ask("Hello").await;
    user.ok("PATCH", &session.path(""), json!({ "model": "default" })).await;
    session.ask("Hello").await;
    assert_eq!(
        Vec::from_iter(model.requests().iter().map(|request| text(&request.body["model"]))),
        ["larger", "scripted"]
    );
}

#[tokio::test]
async fn the_example_shop_is_solved_in_a_browser_and_each_quote_leads_to_its_line() {
    let (model, browser) = (Model::start().await, Browser::start().await);
    let example = std::fs::read_to_string(format!("{SHOP}/../glovebox.toml")).unwrap();
    let project = example[example.find("[projects").unwrap()..].replace("\"shop\"", &format!("'{SHOP}'"));
    let server =
        Server::on_shared_host(&format!("{}price = {{ input = 3, output = 15 }}\n{project}", model.config())).await;
    let plan = |status| json!({ "items": [{ "text": "Find what the failed orders share", "status": "done" }, { "text": "Check the rates", "status": status }] });
    let failed =
        r"grep -oP 'ERROR order=\K\d+' shop/logs/checkout.log | grep -f - shop/data/orders.csv | cut -d, -f3 | uniq -c";
    model.will([
        call("runbook", json!({ "name": "failed-checkouts" })),
        call("delegate", json!({ "task": "Which currencies do the failed orders have?" })),
        bash(failed),
        say("All of them are in CHF."),
        call("todo", plan("doing")).and_call("bash", json!({ "command": "grep --color=always -n 'CHF *,' shop/data/rates.csv" })),
        call("report", json!({
            "cause": "The 07:30 import left a space after CHF in rates.csv, so those orders are priced at zero and declined.",
            "evidence": [{ "claim": "The currency's key ends in a space", "quote": "CHF ,0.94" }],
            "not_checked": ["The file that finance uploaded"],
            "fix": "Remove the space, and make an unknown currency an error.",
        })),
        say("Only orders in **CHF** fail."),
    ]);
    browser.open(&server.link).await;
    browser.say("Why are checkouts failing since this morning?").await;
    browser.until_text(".turn.finished strong", "CHF").await;
    browser.open_calls().await;
    browser.until_text(".nested .output", " CHF").await;
    browser.until_text("#todo", "1 of 2 done").await;
    browser.until_text(".turn", "tokens").await;
    browser.review("report").await;
    browser.click(".findings .quote").await;
    browser.until_text(".output mark", "5:CHF ,0.94").await;

    model.will([call("bash", json!({ "command": "echo watching; sleep 600", "background": true }))]);
    browser.say("Watch the log").await;
    browser.until_text(".turn.finished:nth-of-type(2)", "Stop job").await;
    browser.screenshot("job").await;
    browser.click("#jobs [data-job]").await;
    browser.until_text(".card.failed", "The job was stopped").await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}

#[tokio::test]
async fn the_prompt_names_the_surroundings_and_a_drafted_runbook_can_be_downloaded() {
    let model = Model::start().await;
    let project = format!(
        "[projects.a]\nsources = [{{ path = '{SHOP}' }}]\nclis = [{{ path = '/usr/bin/true', name = 'shopctl' }}]\n\
         network = ['db.test:5432']\ncredentials = [{{ env = 'SHOP_KEY', secret = 'dummy-team-secret-0123' }}]"
    );
    let server = Server::on_shared_host(&(model.config() + &project)).await;
    let session = server.session().await;
    let draft =
        model.calls(&session, "draft_runbook", json!({ "name": "a", "description": "b", "body": "Look." })).await;
    for name in ["/workspace/shop", "shopctl", "db.test:5432", "$SHOP_KEY"] {
        assert_contains(model.last_request().system(), name);
    }
    let file = session.client.request("GET", &session.path(&format!("/outputs/{}", text(&draft["call_id"]))));
    assert_eq!(file.send().await.unwrap().text().await.unwrap(), "---\nname: a\ndescription: \"b\"\n---\n\nLook.\n");
}
