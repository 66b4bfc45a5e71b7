//! Sessions on the machine itself. Nothing destructive is ever allowed here: what is approved only creates a file.

use std::path::Path;

use glovebox_tests::browser::Browser;
use glovebox_tests::client::{of_type, text};
use glovebox_tests::model::{Model, call};
use glovebox_tests::process::{is_running, unique_seconds};
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json, until};

const CONFIG: &str = "[sandboxes.default]\nbackend = 'local'\n[projects.a]\nsources = [{ path = 'app' }]\n";

async fn start(model: &Model, more: &str) -> Server {
    let mut server = Server::prepare().files(&[("app/x", "needle\n")]);
    server.env.push(("SERVERS_OWN".into(), "dummy".into()));
    server.start(&(model.config() + CONFIG + more)).await
}

#[tokio::test]
async fn it_works_in_the_checkout_with_a_bare_environment_and_leaves_it_be() {
    let model = Model::start().await;
    let mut server = start(&model, "credentials = [{ env = 'KEY', secret = 'dummy-team-secret' }]").await;
    let session = server.session().await;
    session.attach("a", "attached").await;
    for (tool, arguments, output) in [
        ("bash", json!({ "command": "echo \"[$SERVERS_OWN] $KEY\"; cat attachments/a" }), "[] [redacted]\nattached"),
        ("write", json!({ "path": "app/new/y", "content": "" }), "Wrote 0 bytes to app/new/y."),
        ("grep", json!({ "pattern": "need" }), "app/x:1:needle\n"),
        ("find", json!({ "pattern": "x", "path": "/workspace/app" }), "app/x\n"),
        (
            "edit",
            json!({ "path": "/workspace/app/x", "old_text": "needle", "new_text": "thread" }),
            "Edited /workspace/app/x.",
        ),
    ] {
        assert_eq!(model.calls(&session, tool, arguments).await["output"], output);
    }
    assert!(!model.last_request().tools().contains(&"restore"));
    assert_eq!(session.run("touch out/made").await["undoable"], false);
    assert_eq!(session.until_event("file_saved").await["path"], "made");
    assert_eq!(session.get("/access").await["isolated"], false);

    let seconds = unique_seconds();
    session.start(&format!("echo started; sleep {seconds}"), "started").await;
    server.kill();
    until("the command to end with its server", async || !is_running(&format!("sleep\0{seconds}"))).await;
    server.restart().await;
    session.act("archive").await;
    assert_eq!(std::fs::read_to_string(server.folder.join("app/x")).unwrap(), "thread\n");
}

#[tokio::test]
async fn what_may_destroy_is_asked_about_and_what_only_reads_is_not() {
    let model = Model::start().await;
    let server = start(&model, "").await;
    let session = server.session().await;
    for reading in [
        "echo 'rm -rf absent'",
        "triage timeline app/*; triage plot app",
        "grep -r \"rm -rf\" app 2>/dev/null | sort | uniq -c | head -3",
        "cd app && ls -la $(pwd) 2>&1; [ -e x ] && cat < x",
        "x=a; [ \"$x\" = a ] && [ ! -d \"$x\" ] && [ 1 -lt 2 ] && [ $? -lt 2 ]",
        "for file in app/*; do wc -l \"${file}\"; done",
        "git -C app log --oneline; find app -name '*.rs'; sed -n 1,5p app/x",
        "# rm absent\nLC_ALL=C date +%F; echo $((6 * 7))",
    ] {
        assert!(of_type(&session.ask(&format!("!{reading}")).await, "approval_requested").is_empty(), "{reading}");
    }
    // Each aims at a file that does not exist, in the session's own folder.
    for doubtful in [
        "rm absent",
        "r''m absent",
        "\\rm absent",
        "/bin/rm absent",
        "ls; true && (rm absent)",
        "echo $(rm absent)",
        "echo \"`rm absent`\"",
        "echo ${none:-`rm absent`}",
        "cat <(rm absent)",
        "cat <<END\n`rm absent`\nEND",
        "x=rm; $x absent",
        "x='a[$(rm absent)]'; echo $((x))",
        "x='a[$(rm absent)]'; ((x))",
        "[[ 'a[$(rm absent)]' -eq 1 ]]",
        "[ -d absent || rm absent ]",
        "[ a | rm absent ]",
        "x='-v a[$(rm${IFS}absent)]'; [ $x ]",
        "x=-v y='a[$(rm absent)]'; [ \"$x\" \"$y\" ]",
        "y='a[$(rm absent)]'; [ '-v' \"$y\" ]",
        "x='1 -a -v a[$(rm${IFS}absent)]'; [ -n $x ]",
        "[ * ]",
        "[ a * \"$y\" ]",
        "echo 1<absent >/dev/stdout",
        "echo <absent >&0 >/dev/stdout",
        "printf -v 'a[$(rm absent)]' x",
        "echo ''#; rm absent",
        "echo a\nrm absent",
        "ls() { rm absent; }; ls",
        "eval 'rm absent'",
        "bash -c 'rm absent'",
        "env rm absent",
        "echo absent | xargs rm",
        "PATH=. ls",
        "echo > absent",
        "ls &> absent",
        "ls >& absent",
        "find absent -delete",
        "find absent 2>/dev/null -delete",
        "find absent -de\\\nlete",
        "find absent -{delete,print}",
        "sed -i s/a/b/ absent",
        "sort -uo absent absent",
        "triage plot absent -o absent",
        "git -C absent reset --hard",
        "git -C absent diff --output=absent",
        "unknown-program",
        "echo 'unclosed",
    ] {
        let (message, held) = session.until_held(doubtful).await;
        assert_eq!((text(&held["kind"]), text(&held["command"])), ("command", doubtful));
        assert_eq!(session.decide(&held, false).await, 200);
        assert_contains(&session.output_of(&message).await, "the user denied it");
    }
    session.assert_whole().await;
}

#[tokio::test]
async fn no_tool_gets_round_the_question_and_no_answer_is_a_no() {
    let model = Model::start().await;
    let server = start(&model, "approval_timeout = '200ms'").await;
    let (session, made) = (server.session().await, server.folder.join("made"));
    std::os::unix::fs::symlink("..", server.folder.join("app/up")).unwrap();
    std::os::unix::fs::symlink("../made", server.folder.join("app/link")).unwrap();
    std::os::unix::fs::symlink(&made, Path::new(&session.sh("pwd -P").await).join("top")).unwrap();
    for (tool, arguments) in [
        ("bash", json!({ "command": format!("echo > {}", made.display()), "background": true })),
        ("execute_code", json!({ "code": format!("open({made:?}, 'w')") })),
        ("write", json!({ "path": made, "content": "" })),
        ("write", json!({ "path": "app/../made", "content": "" })),
        ("write", json!({ "path": "app/up/made", "content": "" })),
        ("write", json!({ "path": "top", "content": "" })),
        ("write", json!({ "path": "app/link", "content": "" })),
        ("edit", json!({ "path": server.folder.join("app/x"), "old_text": "needle", "new_text": "" })),
    ] {
        assert_contains(text(&model.calls(&session, tool, arguments).await["output"]), "did not answer in time");
    }
    assert!(!made.exists());
}

#[tokio::test]
async fn the_page_says_that_nothing_is_isolated_and_takes_the_answer() {
    let (model, browser) = (Model::start().await, Browser::start().await);
    let server = start(&model, "").await;
    browser.open(&server.link).await;
    browser.until_text("main", "Nothing is isolated").await;
    browser.review("local-home").await;
    model.will([call("bash", json!({ "command": "echo made > app/new" }))]);
    browser.say("Make a file").await;
    browser.until_text(".approval", "it may overwrite a file").await;
    browser.until_text(".caveat", "Nothing is isolated").await;
    browser.review("local-approval").await;
    assert!(!server.folder.join("app/new").exists());
    browser.click(".allow:enabled").await;
    until("the file", async || server.folder.join("app/new").exists()).await;
}

#[tokio::test]
async fn what_the_user_saves_while_a_write_awaits_approval_stays() {
    let model = Model::start().await;
    let server = start(&model, "").await;
    let (session, old, new) = (server.session().await, server.folder.join("app/x"), server.folder.join("app/new"));
    let edit = json!({ "path": old, "old_text": "needle", "new_text": "thread" });
    for (tool, arguments, saved, left) in [
        ("edit", &edit, Some("needle, mine\n"), "needle, mine\n"),
        ("write", &json!({ "path": old, "content": "theirs" }), Some("needle, again\n"), "needle, again\n"),
        ("write", &json!({ "path": new, "content": "theirs" }), Some("mine"), "mine"),
        ("edit", &edit, None, "thread, again\n"),
        ("write", &json!({ "path": new, "content": "theirs" }), None, "theirs"),
    ] {
        model.will([call(tool, arguments.clone())]);
        let (message, path) = (session.send("Go").await, text(&arguments["path"]));
        let held = session.stream(message["seq"].as_u64().unwrap()).await.until_type("approval_requested").await;
        saved.inspect(|saved| std::fs::write(path, saved).unwrap());
        assert_eq!(session.decide(&held, true).await, 200);
        let output = session.output_of(&message).await;
        assert_eq!(std::fs::read_to_string(path).unwrap(), left);
        assert_eq!(output.contains("someone else has changed"), saved.is_some(), "{output}");
    }
}
