//! Sessions on the `virtual` backend.

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use glovebox_tests::client::text;
use glovebox_tests::model::Model;
use glovebox_tests::process::{Account, children_of};
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json, saying, until};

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
    let mut server =
        Server::prepare().files(&files).run_by(Account::Ordinary).start(&(model.config() + POOL + project)).await;
    let session = server.session().await;
    session.attach("a", "attached").await;
    for (tool, arguments, output) in [
        ("bash", json!({ "command": "jq .pool ~/.rc; ls app; cat attachments/a" }), "7\na.json\nbuilt\nlogs\nattached"),
        (
            "grep",
            json!({ "pattern": r"error \d+", "ignore_case": true, "glob": "*.log" }),
            "app/logs/b.log:2:Error 42\n",
        ),
        ("grep", json!({ "pattern": "absent" }), "[No match in the 4 file(s) that were searched.]"),
        ("bash", json!({ "command": "(exit 5) | wc -l" }), "0\n[Stage 1 of 2 of a pipeline ended with exit code 5.]\n"),
        ("find", json!({ "pattern": "*.log" }), "app/logs/b.log\n"),
        ("edit", json!({ "path": "~/.rc", "old_text": "7", "new_text": "8" }), "Edited ~/.rc."),
        ("write", json!({ "path": "out/note", "content": "kept" }), "Wrote 4 bytes to out/note."),
        ("bash", json!({ "command": "ln -s /workspace/app/logs ~/logs; df | grep -c 16384" }), "1\n"),
        ("read", json!({ "path": "~/logs/b.log" }), "ok\nError 42\n"),
        ("bash", json!({ "command": "ln -s logs/../a.json ~/up; ln -s loop ~/loop; cat ~/up" }), "{\"pool\": 7}\n"),
        ("read", json!({ "path": "~/up" }), "{\"pool\": 7}\n"),
    ] {
        let result = model.calls(&session, tool, arguments).await;
        assert_eq!((text(&result["output"]), &result["is_error"]), (output, &json!(false)));
    }
    assert_eq!(model.calls(&session, "read", json!({ "path": "~/loop" })).await["is_error"], true);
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
    assert_eq!(session.sh("ls; cat out/note").await, "app\nattachments\nout\nscratch\nkept");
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
        ("sort $(yes f | head -400) | wc -c", "setting `memory`"),
        ("echo 'unclosed", "Exit code 2"),
    ] {
        let result = model.calls(&session, "bash", json!({ "command": command })).await;
        assert_contains(text(&result["output"]), ending);
    }
    for command in [
        "while :; do :; done",
        "while :; do echo a; done",
        "sleep 30",
        "jq -n 'last(range(300000000))'",
        "jq -n 'reduce range(26) as $i (3; . * .) | 1'",
    ] {
        let result = model.calls(&session, "bash", json!({ "command": command, "timeout": 1 })).await;
        assert_contains(text(&result["output"]), "killed after 1 s");
    }
    assert!(server.peak_memory() - before < 150 << 10, "{before} KiB became {}", server.peak_memory());
    assert_eq!(session.sh("echo alive").await, "alive");
    until("every interpreter to end", async || children_of(server.id()).is_empty()).await;
}

#[tokio::test]
async fn a_command_starts_no_process_and_reaches_no_network() {
    let (server, outside) = (Server::with(POOL).await, saying("reached").await);
    let (session, mark) = (server.session().await, server.folder.join("mark").display().to_string());
    let (url, port) = (&outside.url, outside.port);
    for command in [
        format!("/usr/bin/touch {mark}; /usr/bin/python3 -c 'open(\"{mark}\", \"w\")'"),
        format!("awk 'BEGIN {{ system(\"touch {mark}\") }}'; exec /bin/sh -c 'touch {mark}'"),
        format!("curl {url}; wget -O - {url}; http {url}"),
        format!("exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"),
    ] {
        assert!(!session.output(&command).await.contains("reached"), "{command}");
        assert!(!Path::new(&mark).exists(), "{command}");
    }
    // These need threads, a clock or chance, which the interpreter keeps.
    let script = "echo 'echo b' > s; eval 'echo a'; . ./s; sleep 0.01; date +%Y | cut -c1-2; uuidgen | wc -c; mktemp | cut -c1-5";
    assert_eq!(session.sh(script).await, "a\nb\n20\n37\n/tmp/");

    session.start("sleep 600 | cat & (sleep 600) & echo started; wait", "started").await;
    let [interpreter] = children_of(server.id())[..] else { panic!("one interpreter runs the whole command") };
    let fact = |name| std::fs::read_to_string(format!("/proc/{interpreter}/{name}")).unwrap();
    assert!(children_of(interpreter).is_empty() && fact("environ").is_empty());
    let open = |pid| {
        let all = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        let beyond_standard = all.filter(|entry| !["0", "1", "2"].map(Into::into).contains(&entry.file_name()));
        Vec::from_iter(beyond_standard.filter_map(|entry| entry.path().read_link().ok()))
    };
    // What started the tests may have left descriptors open. None of the server's own gets through.
    let inherited = open(std::process::id());
    assert_eq!(
        Vec::from_iter(open(interpreter).into_iter().filter(|file| !inherited.contains(file))),
        Vec::<PathBuf>::new()
    );
    assert_contains(&fact("limits").replace(' ', ""), "Maxopenfiles00files");
    session.act("stop").await;
    until("the interpreter to end", async || children_of(server.id()).is_empty()).await;
}

#[tokio::test]
async fn on_linux_the_kernel_filters_the_interpreter() {
    let server = Server::with(POOL).await;
    let session = server.session().await;
    session.start("echo started; sleep 600", "started").await;
    let filters = |folder: &Path| {
        let status = std::fs::read_to_string(folder.join("status")).unwrap();
        status.split("Seccomp_filters:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u32>().unwrap()
    };
    let threads = std::fs::read_dir(format!("/proc/{}/task", children_of(server.id())[0])).unwrap();
    let counts: Vec<_> = threads.map(|thread| filters(&thread.unwrap().path())).collect();
    assert_eq!(counts, [filters("/proc/self".as_ref()) + 1; 2]);
    session.act("stop").await;
}

#[tokio::test]
#[ignore = "needs the build without the feature `linux`; scripts/test-slow makes that and runs it"]
async fn the_build_for_other_systems_says_which_backends_it_has() {
    let mut server = Server::prepare();
    assert_contains(&server.refusal("").await, r#"needs Linux; set backend = "virtual""#);
    assert_contains(&server.command(&["sandbox-host", "--listen", "127.0.0.1:0"]).await.1, "needs Linux");
    server.restart_with(POOL).await;
    assert_contains(&server.command(&["doctor"]).await.1, "ok    sandboxes.default");
}

#[tokio::test]
async fn files_keep_their_times_and_modes_and_behave_as_on_a_disk() {
    let server = Server::prepare().files(&[("app/old.log", ""), ("app/logs/new.log", "")]);
    for old in ["app/old.log", "app/logs"] {
        let old = std::fs::File::open(server.folder.join(old)).unwrap();
        old.set_modified(UNIX_EPOCH + Duration::from_secs(1_600_000_000)).unwrap();
    }
    let server = server.start(&format!("{POOL}[projects.a]\nsources = [{{ path = 'app' }}]")).await;
    let session = server.session().await;
    session.undo(&session.run("touch app/old.log").await["call_id"]).await;
    for (command, output) in [
        ("echo [$(find app/* -mtime +30)]", "[app/logs app/old.log]"),
        ("touch run; chmod 750 run; echo true > run; echo true >> run; cp run copy; stat -c %a run copy", "750\n750"),
        ("mkdir -p a/b; echo c > a/b/c; cp -r a d; mv d e; ln -s e/b l; cat l/c; rm -r a; ls e", "c\nb"),
        ("cat absent e e/b/c/d", "absent: No such file or directory\ncat: e: Is a directory\ncat: e/b/c/d: Not a dir"),
        ("rmdir e", "not empty"),
        ("touch -t 200001010000 e e/b; echo d > e/b/c; touch e/new; echo [$(find e -type d -mtime +30)]", "[e/b]"),
        ("echo a > own; chmod 600 own; cp run own; stat -c %a own", "600"),
        ("cp own /dev/null; cp /dev/null own; echo [$(cat own /dev/null | wc -c)]", "[0]"),
        (
            "echo a > /dev/null; tee /dev/null <<< b; cat /dev/null; head -c 5 /dev/zero /dev/urandom -q | wc -c",
            "b\n10",
        ),
        ("diff <(echo a) <(echo b) | tail -1; mkfifo p; test -p p && echo pipe", "> b\npipe"),
        ("p=$(printf 'd/%.0s' {1..60}); mkdir -p x/$p y/$p; mv x y/$p; ls x", "100 folders deep"),
    ] {
        assert_contains(&session.output(command).await, output);
    }
}

#[tokio::test]
async fn names_count_against_the_disk_and_checkpoints_share_what_is_unchanged() {
    let server = Server::with(&POOL.replace("16MiB", "1MiB")).await;
    let session = server.session().await;
    session.sh("head -c 950000 /dev/zero > large").await;
    let fill = session.run("touch $(printf '%0250d ' {1..220})").await;
    assert_contains(text(&fill["output"]), "setting `disk`");
    session.undo(&fill["call_id"]).await;

    let early = session.run("touch small").await;
    for step in 0..10 {
        session.sh(&format!("touch {step}")).await;
    }
    session.undo(&early["call_id"]).await;
    assert_eq!(session.sh("ls").await, "large\nout");
}

#[tokio::test]
async fn the_oldest_step_that_is_listed_can_be_undone() {
    let server = Server::with(&format!("{POOL}checkpoints = 2")).await;
    let session = server.session().await;
    let first = session.run("touch a").await;
    session.sh("touch b").await;
    let listed = session.get("/undo").await["call_ids"].clone();
    assert_eq!((listed.as_array().unwrap().len(), &listed[1]), (2, &first["call_id"]));
    session.undo(&listed[1]).await;
    assert_eq!(session.sh("ls").await, "out");
}
