//! Checkpoints, changes and going back.

use glovebox_tests::browser::Browser;
use glovebox_tests::client::{Session, text};
use glovebox_tests::host::{Host, sh};
use glovebox_tests::model::{Model, bash, say};
use glovebox_tests::process::{Account, children_of, signal};
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, eventually, files_under, holds, json, until};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rustix::process::Signal;
use sandbox_client::Command;
use sandbox_protocol::Notice;
use tokio_util::sync::CancellationToken;

const ACCOUNTS: [Account; 2] = [Account::Current, Account::Ordinary];

/// A server whose sandboxes can change their system files, which takes root or a base of its own.
async fn with_writable_system(account: Account, config: &str) -> Server {
    let server = Server::prepare().run_by(account);
    if account.is_root() {
        return server.start(config).await;
    }
    glovebox_tests::base::build(&server.folder.join("base"));
    server.start(&format!("{config}\n[sandboxes.default]\nbase = 'base'")).await
}

fn changes(result: &Value) -> Vec<String> {
    let files = result["changes"]["files"].as_array().unwrap();
    files.iter().map(|file| format!("{} {}", text(&file["kind"]), text(&file["path"]))).collect()
}

async fn wreck_and_undo(session: &Session) {
    let state = "sha256sum migrations/* /usr/bin/python3 /usr/bin/git; stat -c '%N %a %y' migrations/* /usr/bin/python3; /usr/bin/git version";
    session.prove_sandboxed().await;
    session
        .sh("mkdir -p migrations; echo 'create table a' > migrations/1.sql; printf 'b\\0\\377' > migrations/2.sql")
        .await;
    let before = session.sh(state).await;
    assert_contains(&before, "git version");

    let wreck = session.run("rm -rf migrations /usr/bin/python3 /usr/bin/git").await;
    let deleted = [
        "/workspace/migrations/",
        "/workspace/migrations/1.sql",
        "/workspace/migrations/2.sql",
        "/usr/bin/git",
        "/usr/bin/python3",
    ];
    assert_eq!(changes(&wreck), deleted.map(|path| format!("deleted {path}")));
    assert_eq!(session.output("ls migrations /usr/bin/python3 /usr/bin/git").await.matches("No such file").count(), 3);
    session.undo(&wreck["call_id"]).await;
    assert_eq!(session.sh(state).await, before);
}

#[tokio::test]
async fn deleted_files_programs_and_the_shell_itself_come_back() {
    for account in ACCOUNTS {
        let server = with_writable_system(account, "").await;
        let session = server.session().await;
        wreck_and_undo(&session).await;

        let fatal = session.run("rm -rf /usr/bin/bash /bin /etc /workspace /proc /dev").await;
        assert_contains(&session.output("true").await, "bash: No such file");
        session.undo(&fatal["call_id"]).await;
        assert_eq!(session.sh("cat migrations/1.sql").await, "create table a");
    }
}

#[tokio::test]
#[ignore = "runs thousands of commands; run scripts/test-slow"]
async fn undo_still_works_after_a_thousand_steps() {
    let server = with_writable_system(Account::Current, "").await;
    let (session, mut steps) = (server.session().await, Vec::new());
    for step in 0..1000 {
        steps.push(session.run(&format!("echo {step} > last; : > file{}", step % 50)).await);
    }
    assert!(steps.iter().all(|step| step["undoable"] == true && step["exit_code"] == 0));
    wreck_and_undo(&session).await;
    for step in [1, 999, 64, 500] {
        session.undo(&steps[step]["call_id"]).await;
        assert_eq!(session.sh("cat last").await, (step - 1).to_string());
    }
}

#[tokio::test]
async fn many_files_are_not_merged_again_with_each_few_steps() {
    for (large_steps, most_merges) in [(1, 0), (35, 3)] {
        let server = Server::with("").await;
        let session = server.session().await;
        for step in 1..=large_steps {
            session.sh(&format!("mkdir many-{step}; touch many-{step}/{{0..150}}")).await;
        }
        for step in 0..30 {
            session.sh(&format!("echo {step} > last")).await;
        }
        let file = format!("many-{large_steps}/150");
        session.sh(&format!("test -e {file} -a -e many-1/0")).await;
        let holding = files_under(&server.host_dir().join("sandboxes")).into_iter().filter(|own| own.ends_with(&file));
        assert!((1..=1 + most_merges).contains(&holding.count()), "{large_steps}");
    }
}

#[tokio::test]
async fn the_process_that_waits_for_the_next_step_runs_nothing_and_can_be_lost() {
    let server = Server::with("").await;
    let session = server.session().await;
    let waiting = async || {
        let under_init = || children_of(server.host_id()).into_iter().flat_map(children_of).next();
        eventually("a waiting process", async || under_init()).await
    };
    session.sh("echo 1 > note").await;
    let first = waiting().await;
    assert!(holds(&std::fs::read(format!("/proc/{first}/cmdline")).unwrap(), "sandbox-init"));
    let namespace = std::fs::read_link(format!("/proc/{first}/ns/pid")).unwrap();
    assert_eq!(session.sh("readlink /proc/self/ns/pid").await, namespace.display().to_string());

    signal(waiting().await, Signal::KILL);
    until("only the launcher to be left", async || children_of(server.host_id()).len() == 1).await;
    assert_eq!(session.sh("cat note").await, "1");

    let change = session.run("echo 2 > note").await;
    let before_undo = waiting().await;
    session.undo(&change["call_id"]).await;
    assert_eq!(session.sh("cat note").await, "1");
    until("the process of the undone files to end", async || {
        std::fs::metadata(format!("/proc/{before_undo}")).is_err()
    })
    .await;
}

#[tokio::test]
async fn a_step_shows_its_changes_and_one_without_any_costs_no_layer() {
    for account in ACCOUNTS {
        let server = Server::prepare().run_by(account).files(&[("app/conf", "a\nb\n"), ("app/old/x", "x")]);
        let server = server.start("[projects.default]\nsources = [{ path = 'app' }]").await;
        let session = server.session().await;
        let edit = session.run("cd app; echo c >> conf; cp /usr/bin/true bin; ln -s conf link; touch old/x").await;
        assert_eq!(
            changes(&edit),
            ["added /workspace/app/bin", "changed /workspace/app/conf", "added /workspace/app/link"]
        );
        assert_eq!(edit["changes"]["files"][1]["diff"], "@@ -1,2 +1,3 @@\n a\n b\n+c\n");
        assert!(edit["changes"]["files"][0]["diff"].is_null());
        let moved = changes(&session.run("mv app/old new; mkdir app/old").await);
        assert_eq!(moved, ["deleted /workspace/app/old/x", "added /workspace/new/", "added /workspace/new/x"]);
        assert_eq!(session.run("touch f{1..300}").await["changes"]["truncated"], true);

        let layers = || server.on_host(&format!("sandboxes/{}/l", server.on_host("sandboxes")[0])).len();
        session.sh("true").await;
        let before = layers();
        for _ in 0..3 {
            assert!(changes(&session.run("cat app/conf").await).is_empty());
        }
        assert_eq!(layers(), before);
    }
}

#[tokio::test]
async fn an_undo_can_be_undone_is_told_to_the_model_and_loses_no_attachment() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    let first = session.run("echo one > note").await;
    assert_eq!(session.attach("log.txt", "attached\n").await, 201);
    assert_eq!(changes(&session.run("echo two > note").await), ["changed /workspace/note"]);

    let undone = session.undo(&first["call_id"]).await;
    assert_eq!(session.sh("cat attachments/log.txt; test ! -e note").await, "attached");
    session.ask("What now?").await;
    assert_contains(model.last_request().last_text(), "as they were before bash `echo one > note`");
    session.undo(&undone["undo_id"]).await;
    assert_eq!(session.sh("cat note attachments/log.txt").await, "two\nattached");

    session.start("echo busy; sleep 600", "busy").await;
    assert_eq!(session.try_undo(&first["call_id"]).await.0, 409);
    session.act("archive").await;
    session.act("revive").await;
    session.sh("true").await;
    assert_eq!(session.try_undo(&first["call_id"]).await.0, 409);
}

#[tokio::test]
async fn the_agent_can_save_and_restore() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    session.sh("echo good > note").await;
    model.calls(&session, "checkpoint", json!({ "name": "known good" })).await;
    for command in ["echo worse > note", "echo worst > note", "ls"] {
        session.sh(command).await;
    }
    model.calls(&session, "restore", json!({})).await;
    assert_eq!(session.sh("cat note").await, "worse");
    assert_contains(text(&model.calls(&session, "restore", json!({ "name": "nope" })).await["output"]), "[known good]");
    let restored = model.calls(&session, "restore", json!({ "name": "known good" })).await;
    assert_eq!(
        (changes(&restored), session.sh("cat note").await),
        (vec!["changed /workspace/note".into()], "good".into())
    );
}

#[tokio::test]
async fn old_checkpoints_expire_visibly_by_count_and_by_size() {
    let server = Server::with("[sandboxes.default]\ncheckpoints = 3").await;
    let (session, mut ids) = (server.session().await, Vec::new());
    for step in 0..5 {
        ids.push(session.run(&format!("echo {step} > note")).await["call_id"].clone());
    }
    assert_eq!(session.get("/undo").await["call_ids"], json!([ids[4], ids[3], ids[2]]));
    assert_eq!(session.try_undo(&ids[1]).await.0, 409);
    session.undo(&ids[2]).await;
    assert_eq!(session.sh("cat note").await, "1");

    let server = Server::with("[sandboxes.default]\ndisk = '20MiB'").await;
    let (session, mut last) = (server.session().await, Value::Null);
    for step in 0..20 {
        last = session.run(&format!("head -c 3M /dev/urandom > big; echo {step} > note")).await;
        assert_eq!(last["exit_code"], 0, "{last}");
    }
    assert!(session.get("/undo").await["call_ids"].as_array().unwrap().len() < 8);
    session.undo(&last["call_id"]).await;
    assert_eq!(session.sh("cat note").await, "18");
}

#[tokio::test]
async fn a_checkpoint_never_kills_a_running_command_and_a_restore_ends_it() {
    for account in ACCOUNTS {
        let host = Host::start(account, &[]).await;
        let (sandbox, stop) = (host.sandbox("a").await, CancellationToken::new());
        sh(&*sandbox, "mkdir -p old/deep; echo x > old/deep/x; echo y > gone").await;
        sandbox.checkpoint(&[]).await.unwrap();
        let mut ignore = |_: &[u8]| {};
        let job = sandbox.run(Command::new("exec 3>> beats; while echo >&3; do sleep 0.01; done"), &mut ignore, &stop);
        let meanwhile = async {
            let beats = async || sh(&*sandbox, "cat beats 2>/dev/null | wc -l").await.parse::<u32>().unwrap();
            until("the job", async || beats().await > 0).await;
            sh(&*sandbox, "echo one > note; rm gone; mv old new; ln -s note link; mkfifo pipe").await;
            sandbox.checkpoint(&[]).await.unwrap();
            sh(&*sandbox, "echo two > other").await;
            let (checkpoint, so_far) = (sandbox.checkpoint(&[]).await.unwrap(), beats().await);
            until("the job to go on", async || beats().await > so_far).await;
            sh(&*sandbox, "echo three | tee note other").await;
            sandbox.restore(&checkpoint).await.unwrap();
        };
        assert_eq!(tokio::join!(job, meanwhile).0.unwrap().notices, [Notice::SandboxRestored]);
        assert_eq!(
            sh(&*sandbox, "cat link other new/deep/x; echo *").await,
            "one\ntwo\nx\nbeats link new note other pipe"
        );
    }
}

#[tokio::test]
async fn copies_that_expire_beside_a_job_do_not_loosen_the_disk_limit() {
    let host = Host::start(Account::Current, &["--checkpoints", "2"]).await;
    let (sandbox, stop) = (host.sandbox("a").await, CancellationToken::new());
    sh(&*sandbox, "head -c 3000000 /dev/urandom > large").await;
    sandbox.checkpoint(&[]).await.unwrap();
    let mut ignore = |_: &[u8]| {};
    let job = sandbox.run(Command::new("mkdir d{1..300}; touch ready; sleep 600"), &mut ignore, &stop);
    let meanwhile = async {
        until("the job", async || sh(&*sandbox, "echo read*").await == "ready").await;
        for step in 0..8 {
            sh(&*sandbox, &format!("echo {step} > note")).await;
            sandbox.checkpoint(&[]).await.unwrap();
        }
        let record =
            std::fs::read(files_under(&host.folder).iter().find(|file| file.ends_with("sandbox.json")).unwrap());
        let counted = serde_json::from_slice::<Value>(&record.unwrap()).unwrap()["frozen_bytes"].take();
        assert!(counted.as_u64() > Some(3_000_000), "{counted}");
        stop.cancel();
    };
    tokio::join!(job, meanwhile).0.ok();
}

/// The kernel's view of the tree before each checkpoint is the reference for after it, across merges of layers.
#[tokio::test]
async fn any_history_of_changes_is_kept_exactly() {
    const LIST: &str = "cd ~; find . -printf '%p %y %m %T@ %l\\n' -type f -exec cat {} ';' | LC_ALL=C sort";
    for (seed, account) in ACCOUNTS.into_iter().enumerate() {
        let (host, mut random) = (Host::start(account, &[]).await, StdRng::seed_from_u64(seed as u64));
        let (backend, builder) = (host.backend().await, host.sandbox("builder").await);
        sh(&*builder, "mkdir -p {a,b,c}/{a,b}/a; for d in {a,b,c}{,/a,/b,/a/a}; do echo $d > $d/f; done").await;
        sandbox_client::Backend::publish_layer(&backend, "builder", "seed").await.unwrap();
        let spec = sandbox_client::SandboxSpec { name: "a".into(), layer: Some("seed".into()), ..Default::default() };
        let sandbox = sandbox_client::Backend::create(&backend, &spec).await.unwrap();
        let mut states = Vec::new();
        for step in 0..140 {
            let mut path = || {
                (0..random.random_range(1..=3))
                    .map(|_| ["a", "b", "c", "f"][random.random_range(0..4)])
                    .collect::<Vec<_>>()
                    .join("/")
            };
            let (p, q) = (path(), path());
            let actions = [
                format!("mv -T {p} {q}"),
                format!("mv {p} {q}"),
                format!("mv {p} m{step}"),
                format!("mkdir -p {p}"),
                format!("echo {step} >> {p}"),
                format!("rm -r {p}/{q}"),
                format!("chmod 710 {p}"),
                format!("ln -s x {p}/l"),
            ];
            let action = &actions[random.random_range(0..actions.len())];
            // A large layer stays as it is, and later ones are merged over it.
            let many = if step % 50 == 20 { "mkdir -p /many; touch /many/{0..300};" } else { "" };
            let state = sh(&*sandbox, &format!("{{ {action}; }} 2>/dev/null; {many} echo {step} > step; {LIST}")).await;
            states.push((sandbox.checkpoint(&[]).await.unwrap(), state));
        }
        for (checkpoint, state) in states.iter().rev().step_by(3) {
            sandbox.restore(checkpoint).await.unwrap();
            assert_eq!(sh(&*sandbox, LIST).await, *state, "{account:?} at {checkpoint}");
        }
        let layers = std::fs::read_dir(host.folder.join("data/sandboxes/a/l")).unwrap().count();
        assert!(layers > 100);
    }
}

#[tokio::test]
async fn the_page_shows_a_diff_and_undoes_a_step() {
    let (model, browser) = (Model::start().await, Browser::start().await);
    let log = "03:12:07 ERROR checkout: timed out waiting for a connection (pool 2/2 busy)\n";
    let files = [
        ("shop/config.toml", "[database]\nhost = \"db.internal\"\npool_size = 2\n"),
        ("shop/logs/web.log", &log.repeat(3)),
    ];
    let server = Server::prepare()
        .files(&files)
        .start(&(model.config() + "[projects.shop]\nsources = [{ path = 'shop' }]"))
        .await;
    model.will([
        bash("grep ERROR shop/logs/web.log | sort | uniq -c"),
        bash("sed -i 's/pool_size = 2/pool_size = 20/' shop/config.toml"),
        say("Checkout waits for a database connection: **the pool has only 2**. I raised `pool_size` in the sandbox's copy; nothing is deployed."),
    ]);
    browser.open(&server.link).await;
    browser.say("Checkout times out since tonight. Why?").await;
    browser.find(".turn.finished").await;
    browser.open_calls().await;
    browser.click(".changes summary").await;
    browser.until_text(".changes .added", "+pool_size = 20").await;
    browser.find(".turn.finished [data-undo]").await;
    browser.screenshot("session").await;

    browser.click(".card [data-undo]").await;
    browser.click("#undo .primary").await;
    browser.until_text(".note", "Files are back to before: sed").await;
    browser.say("!grep pool shop/config.toml").await;
    browser.until_text(".turn.finished .output", "pool_size = 2").await;
    browser.click(".note [data-undo]").await;
    browser.click("#undo .primary").await;
    browser.until_text(".note", "The undo was reversed").await;
    browser.emulate(390, 800, "dark").await;
    browser.screenshot("session-phone-dark").await;
    browser.click("#more").await;
    browser.click("[data-clicks=archive]").await;
    browser.until_text(".card footer", "Can no longer be undone").await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}
