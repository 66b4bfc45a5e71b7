//! Sessions on the `virtual` backend.

use glovebox_tests::client::text;
use glovebox_tests::model::Model;
use glovebox_tests::process::children_of;
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json, until};

const POOL: &str = "[sandboxes.default]\nbackend = 'virtual'\nmemory = '64MiB'\ndisk = '16MiB'\n";

#[tokio::test]
async fn the_agent_works_on_what_was_staged_with_undo() {
    let model = Model::start().await;
    let project =
        "[projects.a]\nsources = [{ path = 'app' }]\nfiles = { '~/.rc' = 'app/a.json' }\nsetup = 'touch app/built'";
    let files = [
        ("app/a.json", "{\"pool\": 7}\n"),
        ("app/logs/b.log", "ok\nError 42\n"),
        ("app/.git/c.log", "Error"),
        ("app/Icon\r", ""),
    ];
    let mut server = Server::prepare().files(&files).start(&(model.config() + POOL + project)).await;
    let session = server.session().await;
    session.attach("a", "attached").await;
    for (tool, arguments, output) in [
        ("bash", json!({ "command": "jq .pool ~/.rc; ls app; cat attachments/a" }), "7\na.json\nbuilt\nlogs\nattached"),
        (
            "grep",
            json!({ "pattern": r"error \d+", "ignore_case": true, "glob": "*.log" }),
            "app/logs/b.log:2:Error 42\n",
        ),
        ("grep", json!({ "pattern": "absent" }), "[No output.]"),
        ("find", json!({ "pattern": "*.log" }), "app/logs/b.log\n"),
        ("edit", json!({ "path": "~/.rc", "old_text": "7", "new_text": "8" }), "Edited ~/.rc."),
        ("write", json!({ "path": "out/note", "content": "kept" }), "Wrote 4 bytes to out/note."),
        ("bash", json!({ "command": "ln -s /workspace/app/logs ~/logs; df | grep -c 16384" }), "1\n"),
        ("read", json!({ "path": "~/logs/b.log" }), "ok\nError 42\n"),
    ] {
        let result = model.calls(&session, tool, arguments).await;
        assert_eq!((text(&result["output"]), &result["is_error"]), (output, &json!(false)));
    }
    let request = model.last_request();
    assert!(request.tools().contains(&"restore") && !request.tools().contains(&"execute_code"));
    assert_contains(request.system(), "simulated");
    assert_contains(&session.output(&format!("cat {}/glovebox.toml", server.folder.display())).await, "Exit code 1");

    assert_eq!(session.sh("hostname").await, "virtual");
    let wreck = session.run("rm -r app/logs").await;
    assert_contains(text(&wreck["changes"]["files"][1]["diff"]), "-Error 42");
    session.undo(&wreck["call_id"]).await;
    assert_eq!(session.sh("tail -1 app/logs/b.log").await, "Error 42");

    session.sh("touch scratch").await;
    server.restart().await;
    assert_eq!(session.sh("ls; cat out/note").await, "app\nattachments\nout\nkept");
    assert_eq!(session.until_event("sandbox_removed").await["cause"], "lost");
}

#[tokio::test]
async fn no_command_takes_more_than_its_memory_and_time() {
    let model = Model::start().await;
    let server = Server::with(&(model.config() + POOL)).await;
    let session = server.session().await;
    assert_eq!(session.sh("hostname").await, "virtual");
    let before = server.peak_memory();
    // Each would end by itself, at 256 MiB or less.
    for (command, ending) in [
        ("x=a; for i in {1..28}; do x=$x$x; done; echo ${#x}", "Exit code"),
        ("echo a > f; for i in {1..27}; do cat f f > g && mv g f || exit; done", "Exit code"),
        ("f() { (($1 > 100000)) || f $(($1 + 1)); }; f 0", "depth"),
        ("seq 100000 > f; cat $(yes f | head -400) | wc -c", "setting `memory`"),
        ("jq -n 'reduce range(1000000) as $i (0; [.]) | tojson | length'", "nests too deeply"),
        ("echo 'unclosed", "Exit code 2"),
    ] {
        let result = model.calls(&session, "bash", json!({ "command": command })).await;
        assert_contains(text(&result["output"]), ending);
    }
    for command in ["while :; do :; done", "while :; do echo a; done", "sleep 30", "jq -n 'last(range(300000000))'"] {
        let result = model.calls(&session, "bash", json!({ "command": command, "timeout": 1 })).await;
        assert_contains(text(&result["output"]), "killed after 1 s");
    }
    assert!(server.peak_memory() - before < 150 << 10, "{before} KiB became {}", server.peak_memory());
    assert_eq!(session.sh("echo alive").await, "alive");
    until("every interpreter to end", async || children_of(server.id()).is_empty()).await;
}

#[tokio::test]
async fn the_oldest_step_that_is_listed_can_be_undone() {
    let server = Server::with(&format!("{POOL}checkpoints = 2")).await;
    let session = server.session().await;
    let first = session.run("touch a").await;
    session.sh("touch b").await;
    session.undo(&first["call_id"]).await;
    assert_eq!(session.sh("ls").await, "out");
}
