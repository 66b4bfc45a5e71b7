//! What the model is given: the time, its surroundings, `triage`, and results of a size that it can use.

use glovebox_tests::client::{of_type, text};
use glovebox_tests::docker::{Image, TOOLS};
use glovebox_tests::fly::Fly;
use glovebox_tests::model::{APIS, Model, bash, call, frames};
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json};

const METRICS: &str = "printf '2026-03-10T10:%s\\n' {10..29}:00Z,5 {30..49}:00Z,90";

#[tokio::test]
async fn triage_is_on_the_path_of_every_backend_that_runs_programs() {
    let (image, fly) = (Image::with(TOOLS), Fly::start().await);
    let pools = [
        ("docker", image.config()),
        ("fly", fly.config()),
        ("local", "[sandboxes.default]\nbackend = 'local'\n".into()),
    ];
    let tables = pools.map(|(name, pool)| {
        format!("{}\n[projects.{name}]\nsandbox = '{name}'\n", pool.replace(".default]", &format!(".{name}]")))
    });
    let server = Server::with(&format!("[sandboxes.own]\n[projects.own]\nsandbox = 'own'\n{}", tables.concat())).await;
    let user = server.local_user().await;
    for project in ["own", "docker", "fly", "local"] {
        let session = user.new_session_with(json!({ "project": project })).await;
        assert_contains(&session.sh(&format!("{METRICS} | triage plot")).await, "step up  onset=2026-03-10T10:30:00Z");
        assert_eq!(session.until_event("file_saved").await["image"], "image/png", "{project}");
    }
}

#[tokio::test]
async fn the_time_follows_each_message_and_the_surroundings_are_known_before_any_sandbox() {
    let model = Model::start().await;
    let files = [
        ("app/README.md", ""),
        ("app/src/a.rs", ""),
        ("app/.gitignore", "built"),
        ("app/built", ""),
        ("app/prod.env", ""),
    ];
    let server =
        Server::prepare().files(&files).start(&(model.config() + "[projects.a]\nsources = [{ path = 'app' }]")).await;
    let session = server.session().await;
    for (zone, told) in [("Asia/Kolkata", "is Asia/Kolkata (+05:30), where it is "), ("Mars/Olympus", "is not known.]")]
    {
        let request = session.client.request("POST", &session.path("/messages")).header("time-zone", zone);
        let message = request.json(&json!({ "text": "Why?" })).send().await.unwrap().json().await.unwrap();
        session.finish(&message).await;
        let sent = model.last_request().body["messages"].as_array().unwrap().last().unwrap()["content"].clone();
        assert!(
            text(&sent).starts_with("Why?\n\n[Sent ") && text(&sent).contains(&text(&message["at"])[..10]),
            "{sent}"
        );
        assert_contains(text(&sent), &format!(" UTC. The user's zone {told}"));
    }
    let [first, second] = &model.requests()[..] else { panic!() };
    assert!(second.prefix().starts_with(&first.prefix()) && !first.system().contains("Sent"));
    let method = first.system().split_once("How to work:").unwrap().1.split_once("Your surroundings:").unwrap().0;
    assert!(method.contains("Require a mechanism") && method.contains("triage timeline") && method.len() < 1800);
    let listed = |label: &str| {
        Vec::from_iter(first.system().lines().find_map(|line| line.strip_prefix(label)).unwrap().split(' '))
    };
    assert_eq!(listed("app: "), ["README.md", "src/"]);
    assert!(listed("Programs: ").contains(&"python3") && server.on_host("sandboxes").is_empty());
    let absent = listed("Not installed: ").join(" ");
    assert_eq!(session.sh(&format!("command -v {absent}; command -v triage")).await, "/opt/glovebox/bin/triage");
}

#[tokio::test]
async fn no_result_is_much_over_16_kb_and_each_says_how_to_get_the_rest() {
    let model = Model::start().await;
    let runbook = "A step of a long runbook.\n".repeat(3000);
    let server = Server::prepare()
        .sharing_host()
        .files(&[("books/long.md", &runbook)])
        .start(&(model.config() + "[projects.a]\nrunbooks = ['books']"))
        .await;
    let session = server.session().await;
    session.sh("seq -f 'line %g of a log that goes on and on' 5000 | tee a.log >b.log; echo 'line 0' >>b.log").await;
    for (tool, arguments, expected) in [
        (
            "bash",
            json!({ "command": "cat a.log" }),
            "lines are shown. `output` can page and search it under the id call_",
        ),
        ("runbook", json!({ "name": "long" }), "The middle is cut: there were 300"),
        ("read", json!({ "path": "a.log" }), " of 5000. For more, use offset 398.]\n[This is only its start."),
        (
            "read",
            json!({ "path": "a.log", "tail": 2 }),
            "line 5000 of a log that goes on and on\n[Lines 4999 to 5000 of 5000.",
        ),
        ("read", json!({ "path": "a.log", "tail": 2000 }), " to 5000 of 5000. For earlier ones, use offset.]"),
        ("grep", json!({ "pattern": "line" }), " of 10001. For more, use offset"),
        (
            "grep",
            json!({ "pattern": "line", "count": true }),
            "a.log:5000\nb.log:5001\n[10001 matching line(s) in 2 of 2 file(s).]",
        ),
        (
            "grep",
            json!({ "pattern": "^line 0", "context": 1 }),
            "b.log-5000-line 5000 of a log that goes on and on\nb.log:5001:line 0\n",
        ),
    ] {
        model.calls(&session, tool, arguments.clone()).await;
        let request = model.last_request();
        assert!(request.last_text().len() <= 16_000, "{arguments}");
        assert_contains(request.last_text(), expected);
    }
    assert!(text(&session.run("head -1000 a.log").await["output"]).len() > 35_000);
    session.ask("And that?").await;
    assert!(model.last_request().last_text().len() <= 16_000);
}

#[tokio::test]
async fn a_model_with_vision_can_read_a_plot() {
    let model = Model::start().await;
    let seeing = APIS.map(|api| model.config_for(api).replace("default", api) + "vision = true\n");
    let server = Server::on_shared_host(&(model.config() + &seeing.concat())).await;
    let user = server.local_user().await;
    for name in APIS.into_iter().chain(["default"]) {
        let session = user.new_session_with(json!({ "model": name })).await;
        model.will([bash(&format!("{METRICS} | triage plot")), call("read", json!({ "path": "out/plot-1.png" }))]);
        session.ask("Look.").await;
        let seen = model.last_request();
        assert_eq!(seen.body.to_string().contains("iVBORw0KGgo"), name != "default");
        assert_contains(
            seen.last_text(),
            if name == "default" { "which you cannot see" } else { "the picture from read `out/plot-1.png`" },
        );
        session.sh("rm out/plot-1.png").await;
        session.ask("Again.").await;
        assert_eq!(model.last_request().body.to_string().contains("iVBORw0KGgo"), name != "default");
    }
}

#[tokio::test]
async fn the_window_is_filled_by_the_providers_own_count() {
    for bytes_per_token in [2, 5] {
        let model = Model::start().await;
        model.otherwise(move |request| {
            let usage = json!({ "prompt_tokens": request.body.to_string().len() / bytes_per_token });
            frames([json!({ "choices": [{ "delta": { "content": "Yes" }, "finish_reason": "stop" }], "usage": usage })])
        });
        let server = Server::on_shared_host(&(model.config() + "context_window = 20000")).await;
        let session = server.session().await;
        while of_type(&session.ask(&"word ".repeat(1000)).await, "compacted").is_empty() {}
        let largest = model.requests().iter().map(|request| request.body.to_string().len() / bytes_per_token).max();
        assert!((14_000..18_000).contains(&largest.unwrap()), "{bytes_per_token}: {largest:?}");
    }
}
