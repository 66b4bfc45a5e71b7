//! Sandboxes that persist.

use std::process::Command;

use glovebox_tests::browser::Browser;
use glovebox_tests::client::{Client, Session, field, text};
use glovebox_tests::docker::{Image, TOOLS};
use glovebox_tests::host::{Host, config_for};
use glovebox_tests::process::{Account, run};
use glovebox_tests::server::Server;
use glovebox_tests::team::Team;
use glovebox_tests::upstream::Relay;
use glovebox_tests::{Value, assert_contains, files_holding, json, until};

const PERSISTENT: &str = "[projects.default]\nlifetime = 'persistent'\n";

async fn on(task: &str, client: &Client) -> Session {
    client.new_session_with(json!({ "task": task })).await
}

async fn names(client: &Client) -> Vec<String> {
    let tasks = client.ok("GET", "/tasks", Value::Null).await;
    tasks["tasks"].as_array().unwrap().iter().map(|task| text(&task["name"]).to_owned()).collect()
}

#[tokio::test]
async fn a_task_outlives_its_sessions_idleness_and_restarts_until_it_is_destroyed() {
    let image = Image::with(TOOLS);
    for pool in ["[sandboxes.default]\n".to_owned(), image.config()] {
        let mut server =
            Server::with(&format!("{pool}cold_after = '1s'\nreap_after = '1s'\nmax_per_user = 2\n{PERSISTENT}")).await;
        let client = server.local_user().await;
        let (first, other) = (on("db upgrade", &client).await, client.new_session().await);
        first.sh("mkdir -p /opt; echo installed > /opt/tool").await;
        first.until_sandbox_is("cold").await;
        first.act("archive").await;
        assert_eq!(other.sh("[ -e /opt/tool ] || echo 0").await, "0");
        client.ok("DELETE", &first.path(""), Value::Null).await;
        other.until_sandbox_is("cold").await;
        server.restart().await;

        let second = on("db upgrade", &client).await;
        assert_eq!(second.sh("cat /opt/tool").await, "installed");
        assert_eq!(second.until_event("sandbox_resumed").await["task"], "db upgrade");
        assert_eq!(names(&client).await, ["db upgrade", "default"]);

        let destroy = async || client.call("DELETE", "/tasks/default/db%20upgrade", Value::Null).await.0;
        second.start("echo started; sleep 600", "started").await;
        assert_eq!(destroy().await, 409);
        second.act("stop").await;
        assert_eq!([destroy().await, destroy().await], [204, 404]);
        assert!(files_holding(&server.folder.join("data/hosts"), "installed\n").is_empty());
        assert_eq!(second.sh("[ -e /opt/tool ] || echo 0").await, "0");
    }
}

#[tokio::test]
async fn two_sessions_take_turns_and_neither_undoes_the_others_step() {
    let server = Server::on_shared_host(PERSISTENT).await;
    let client = server.local_user().await;
    let sessions = [on("a", &client).await, on("a", &client).await];
    let racing = sessions.iter().map(|session| session.sh("echo in >> log; sleep 0.3; echo out >> log"));
    futures_util::future::join_all(racing).await;
    let [one, two] = sessions;
    assert_eq!(one.sh("cat log").await, "in\nout\nin\nout");

    one.attach("a", "original").await;
    let early = one.run("echo one | tee mine out/result attachments/a").await;
    one.start("echo started; sleep 600", "started").await;
    for gives_up in [true, false] {
        let mut stream = two.stream(0).await;
        let waiting = two.send("!echo two > theirs; rm out/result").await;
        stream.until(|event| event["progress"].as_str().is_some_and(|progress| progress.contains("Waiting"))).await;
        if gives_up { &two } else { &one }.act("stop").await;
        assert_eq!(
            field(&two.finish(&waiting).await, "turn_finished", "reason"),
            [if gives_up { "stopped" } else { "done" }]
        );
    }

    assert_eq!(one.try_undo(&early["call_id"]).await.0, 409);
    let late = one.run("echo again > mine; touch out/other").await;
    assert_eq!(one.try_undo(&early["call_id"]).await.0, 409);
    one.undo(&late["call_id"]).await;
    assert_eq!(one.sh("cat mine theirs attachments/a").await, "one\ntwo\none");
    assert_contains(&one.get("/files").await.to_string(), "result");
}

#[tokio::test]
async fn nobody_else_gets_it_and_no_token_rests_in_it() {
    let team = Team::start("lifetime = 'persistent'").await;
    let hers = on("a", &team.alice).await;
    hers.sh("echo hers > note; echo $TOKEN | tee ~/.saved > length; echo ${#TOKEN} > length").await;
    hers.share_with("bob").await;
    for other in [on("a", &team.bob).await, hers.seen_by(&team.bob).copy().await] {
        assert_eq!(other.sh("ls").await, "out");
    }
    assert_eq!(hers.copy().await.sh("cat note").await, "hers");
    assert!(names(&team.carol).await.is_empty());
    assert_eq!(team.carol.call("DELETE", "/tasks/default/a", Value::Null).await.0, 404);

    hers.act("archive").await;
    assert_eq!(on("a", &team.alice).await.sh("cat note ~/.saved").await, format!("hers\n{}", "*".repeat(72)));
}

#[tokio::test]
async fn a_task_needs_a_plain_name_and_a_project_that_keeps_sandboxes() {
    let mut server = Server::with(&format!("{PERSISTENT}[projects.brief]")).await;
    let client = server.local_user().await;
    for body in [
        json!({ "task": "a/b" }),
        json!({ "task": "\0" }),
        json!({ "task": "x".repeat(65) }),
        json!({ "task": "a", "project": "brief" }),
    ] {
        assert_eq!(client.call("POST", "/sessions", body).await.0, 422);
    }
    let session = on("a", &client).await;
    session.sh("echo kept > note").await;
    server.restart_with("[sandboxes.renamed]").await;
    assert_contains(&session.output("true").await, "no longer keeps sandboxes");
    server.restart_with(PERSISTENT).await;
    assert_eq!(session.sh("cat note").await, "kept");
}

#[tokio::test]
async fn when_a_project_moves_to_an_unlike_backend_a_task_waits_and_a_session_follows() {
    let (image, others) = (Image::with("bash cat"), "[sandboxes.own]\n[sandboxes.here]\nbackend = 'local'\n");
    let pools = image.config() + others + &image.config().replace(".default", ".alike");
    let config = |keys| format!("{pools}{PERSISTENT}{keys}\n[projects.brief]\n{keys}");
    let mut server = Server::with(&config("")).await;
    let client = server.local_user().await;
    let (task, brief) = (on("a", &client).await, client.new_session_with(json!({ "project": "brief" })).await);
    for session in [&task, &brief] {
        session.sh("echo kept > note").await;
    }
    server.restart_with(&config("sandbox = 'alike'")).await;
    assert_eq!([task.sh("cat note").await, brief.sh("cat note").await], ["kept"; 2]);

    // Docker would not mask that token in a file.
    for moved in ["sandbox = 'own'\ncredentials = [{ env = 'KEY', secret = 'dummy-team-secret' }]", "sandbox = 'here'"]
    {
        server.restart_with(&config(moved)).await;
        assert_contains(&task.output("echo $KEY").await, "made by [sandboxes.default]");
        assert_eq!(brief.sh("cat note").await, "kept");
    }
    brief.act("archive").await;
    server.restart_with(&format!("[sandboxes.renamed]\nbackend = 'local'\n{PERSISTENT}sandbox = 'renamed'")).await;
    assert_contains(&task.output("true").await, "which its project has left");
    // The table keeps its name here, so housekeeping looks for the sandbox, and misses it.
    server.restart_with(&format!("[sandboxes.default]\nbackend = 'local'\n{PERSISTENT}")).await;
    assert_contains(&task.output("true").await, "which has changed");
    assert_eq!(task.get("/undo").await["call_ids"], json!([]));
    server.restart_with(&config("")).await;
    assert_eq!(task.sh("cat note").await, "kept");
}

#[tokio::test]
async fn a_task_survives_a_wrong_address_and_is_found_at_a_new_one() {
    let (right, wrong) = tokio::join!(Host::start(Account::Current, &[]), Host::start(Account::Current, &[]));
    let mut server = Server::prepare().on_sqlite().start(&(right.config() + PERSISTENT)).await;
    let task = on("a", &server.local_user().await).await;
    task.sh("echo kept > note").await;

    server.restart_with(&(wrong.config() + PERSISTENT)).await;
    task.until_sandbox_is("none").await;
    assert_contains(&task.output("true").await, "It is kept");

    let renamed = Relay::to(url::Url::parse(&right.url).unwrap().port().unwrap()).await;
    server.restart_with(&(config_for(&renamed.listening.url) + PERSISTENT)).await;
    assert_eq!(task.sh("cat note").await, "kept");

    // A copy of the install may not touch the original's sandboxes.
    server.interrupt();
    run(Command::new("sh").args(["-c", "mv data original && cp -a original data"]).current_dir(&*server.folder));
    server.restart().await;
    assert_contains(&task.output("true").await, "destroy the task");
    task.client.ok("DELETE", "/tasks/default/a", Value::Null).await;
    assert_contains(&server.log(), "sandbox may remain");
    assert_eq!(task.sh("ls").await, "out");
}

#[tokio::test]
async fn a_missing_task_is_replaced_only_on_the_engine_that_made_it() {
    let (image, mut server) = (Image::with(TOOLS), Server::prepare());
    let config = format!("[sandboxes.default]\nbackend = 'docker'\nimage = '{}'\n{PERSISTENT}", image.name);
    let restart_on = async |server: &mut Server, engine: &str| {
        server.env.push(("DOCKER_HOST".into(), engine.into()));
        server.restart_with(&config).await;
    };
    restart_on(&mut server, &image.host).await;
    let task = on("a", &server.local_user().await).await;
    task.sh("touch note").await;
    server.interrupt();
    image.sh("docker ps -aq $OURS | xargs docker rm -f");

    // To the server, that is another engine, which lacks the sandbox.
    let other = server.folder.join("engine");
    std::os::unix::fs::symlink(image.host.trim_start_matches("unix://"), &other).unwrap();
    restart_on(&mut server, &format!("unix://{}", other.display())).await;
    assert_contains(&task.output("true").await, "It is kept");
    restart_on(&mut server, &image.host).await;
    assert_eq!(task.sh("ls").await, "out");
}

#[tokio::test]
async fn a_task_is_chosen_on_the_first_page_and_destroyed_on_the_account_page() {
    let (server, browser) = (Server::on_shared_host(PERSISTENT).await, Browser::start().await);
    let client = server.local_user().await;
    on("db upgrade", &client).await.sh("echo installed > note").await;
    browser.open(&server.link).await;
    browser.fill("#task", "db upgrade").await;
    browser.review("task-home").await;
    browser.say("!cat note").await;
    browser.until_text("#transcript", "installed").await;
    browser.until_text("#transcript", "Resumed the sandbox").await;
    browser.find("#session[data-state=idle]").await;
    browser.review("task-resumed").await;
    browser.open(&format!("{}/account", server.url())).await;
    browser.until_text("#tasks", "db upgrade").await;
    browser.review("task-account").await;
    browser.script("window.confirm = () => true").await;
    browser.click("#tasks button").await;
    until("the task to go", async || names(&client).await.is_empty()).await;
}
