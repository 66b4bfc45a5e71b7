//! Work in a sandbox outlasts idleness, archiving and hand-off.

use glovebox_tests::browser::Browser;
use glovebox_tests::client::{Session, field, of_type, text};
use glovebox_tests::docker::{Image, TOOLS};
use glovebox_tests::fly::Fly;
use glovebox_tests::host::{Host, config_for};
use glovebox_tests::process::{Account, children_of};
use glovebox_tests::server::Server;
use glovebox_tests::team::Team;
use glovebox_tests::upstream::{Fault, Relay};
use glovebox_tests::{GIT_IDENTITY, Value, assert_contains, files_under, json, until};
use sandbox_client::Backend;

const SOURCE: &str = "[projects.default]\nsources = [{ path = 'app' }]\n";
const VIRTUAL: &str = "[sandboxes.default]\nbackend = 'virtual'\n";

fn with_source() -> Server {
    let server = Server::prepare();
    server.sh("mkdir -p app/{docs,was-folder}; cd app; for name in edited gone docs/a was-folder/a was-file mode same twin; do echo old > $name; done
        echo two > other; echo one > a-first; touch -r twin other a-first edited mode same
        head -c 3000000 /dev/urandom > large");
    server
}

async fn kept(session: &Session) -> Vec<Value> {
    session.get("/files").await["changes"].as_array().unwrap().clone()
}

async fn act_with(session: &Session, action: &str, changes: Value) -> (u16, Value) {
    session.client.call("POST", &session.path(&format!("/{action}")), json!({ "changes": changes })).await
}

#[tokio::test]
async fn changes_come_back_with_modes_and_links_and_cost_only_themselves() {
    let (image, fly) = (Image::with(&format!("{TOOLS} ln mv")), Fly::start().await);
    for (account, pool) in [
        (Account::Current, String::new()),
        (Account::Ordinary, String::new()),
        (Account::Current, fly.config()),
        (Account::Current, image.config()),
        (Account::Current, VIRTUAL.to_owned()),
    ] {
        let server = with_source().run_by(account).start(&format!("{pool}{SOURCE}")).await;
        let session = server.session().await;
        for name in ["edited", "same"] {
            session.attach(name, "old\n").await;
        }
        session
            .sh("set -e; cd app; echo new > edited; rm -r gone docs was-folder was-file; echo file > was-folder; mkdir was-file ../empty
                chmod 750 mode; ln -s app/edited ../link; cd ..; echo noted > 'a b é'
                echo run > out/tool; chmod 755 out/tool; echo plain > out/plain; mv app/other app/twin; mv app/same app/a-first")
            .await;
        // The imitation of Fly writes attachments as root.
        let as_owner = if pool == fly.config() { "sudo -n " } else { "" };
        session.sh(&format!("echo new > note; {as_owner}cp note attachments/edited; rm note")).await;
        let look = "ls . app out empty; cat app/twin app/a-first app/edited app/was-folder attachments/edited attachments/same 'a b é' out/*; readlink link
            stat -c %a app/mode out/tool; test -d app/was-file";
        let before = session.sh(look).await;
        for _ in 0..2 {
            assert_eq!(session.act("archive").await["sandbox"]["state"], "none");
            assert!(kept(&session).await[0]["size"].as_u64() < Some(2000), "{pool}");
            session.act("revive").await;
            assert_eq!(session.sh(look).await, before, "{pool}");
        }
        assert_eq!(session.copy().await.sh(look).await, before, "{pool}");
        let created = session.until_event("sandbox_created").await;
        assert_eq!(
            (&created["restored"]["count"], &created["restored"]["failure"]),
            (&json!(15), &Value::Null),
            "{pool}"
        );
    }
}

#[tokio::test]
async fn commits_come_back_on_the_commit_that_they_were_made_on() {
    let portable = Host::start(Account::Current, &["--no-extensions"]).await;
    for (pool, source) in [
        (String::new(), "path = 'app'"),
        (String::new(), "git = 'file://HERE/app'"),
        (portable.config(), "path = 'app'"),
    ] {
        let server = with_source().sharing_host();
        server.sh("cd app; git init -q; git add .; git commit -qm first");
        let source = source.replace("HERE", &server.folder.display().to_string());
        let config = format!("{pool}[projects.default]\nsources = [{{ {source} }}]");
        let mut server = server.start(&config).await;
        let (session, reader) = (server.session().await, server.session().await);
        reader.sh("git -C app status").await;
        reader.act("archive").await;
        assert_eq!(kept(&reader).await, [] as [Value; 0], "{source}");

        session
            .sh(&format!(
                "{GIT_IDENTITY}; cd app; git switch -qc fix; echo mine > edited; git commit -qam fix; echo more >> mode"
            ))
            .await;
        let look = "cd app; git branch --show-current; git log --format=%s; git status --short; cat edited same; git fsck --no-dangling";
        let before = session.sh(look).await;
        assert_eq!(before, "fix\nfix\nfirst\n M mode\nmine\nold");
        session.archive_and_revive().await;
        assert!(kept(&session).await[0]["size"].as_u64() < Some(20_000), "{source}");
        assert_eq!(session.sh(look).await, before);

        for round in ["second", "third"] {
            session.archive_and_revive().await;
            server.sh(&format!("cd app; echo {round} | tee same > {round}; git add .; git commit -qm {round}"));
            server.restart().await;
            assert_eq!(session.sh(look).await, before, "{source}");
            assert_contains(
                &session.until_event("sandbox_created").await["restored"]["remarks"].to_string(),
                "has moved on",
            );
        }
    }
}

#[tokio::test]
async fn work_outlasts_what_happens_to_a_source_meanwhile() {
    for (meanwhile, is_restored) in [
        ("git commit -qam 'was uncommitted'", true),
        ("git add .; git commit -q --amend -m rewritten", true),
        ("rm -rf .git; git init -q; git add .; git commit -qm unrelated", false),
    ] {
        let server = with_source().sharing_host();
        server.sh("cd app; git init -q; git add .; git commit -qm first; echo draft | tee same > new; rm gone");
        let mut server = server.start(SOURCE).await;
        let session = server.session().await;
        session.sh(&format!("{GIT_IDENTITY}; cd app; echo mine > edited; git commit -qm fix edited")).await;
        let look = "cd app; git log --format=%s; git status --short; cat edited same new; git fsck --no-dangling";
        let before = session.sh(look).await;
        for _ in 0..2 {
            session.archive_and_revive().await;
            server.sh(&format!("cd app; date +%N > docs/a; {meanwhile}"));
            server.restart().await;
            let now = session.sh(look).await;
            let restored = &session.until_event("sandbox_created").await["restored"];
            if is_restored {
                assert_eq!(now, before, "{meanwhile}: {restored}");
            } else {
                assert_contains(text(&restored["failure"]), "which its source no longer has");
                assert_eq!(kept(&session).await.len(), 1);
                break;
            }
        }
    }
}

#[tokio::test]
async fn odd_times_and_links_come_back_and_a_sources_large_stray_file_costs_nothing() {
    let server = with_source().sharing_host();
    server.sh("cd app; git init -q; git add edited; git commit -qm first");
    let server = server.start(SOURCE).await;
    let session = server.session().await;
    session.sh("touch -d 1960-01-01 old; ln -s ./a//b/ link; echo new > app/edited").await;
    session.archive_and_revive().await;
    assert!(kept(&session).await[0]["size"].as_u64() < Some(20_000));
    assert_eq!(session.sh("ls old; readlink link").await, "old\n./a//b/");
    assert_eq!(session.until_event("sandbox_created").await["restored"]["failure"], Value::Null);
}

#[tokio::test]
async fn older_changes_do_not_replace_a_file_that_was_saved_since() {
    let host = Host::start(Account::Current, &[]).await;
    let server = Server::with(&host.config()).await;
    let session = server.session().await;
    session.sh("echo first > out/tool; chmod +x out/tool").await;
    session.archive_and_revive().await;
    session.sh("echo second > out/tool").await;
    let backend = host.backend().await;
    for sandbox in backend.list("").await.unwrap() {
        backend.destroy(&sandbox.name).await.unwrap();
    }
    assert_contains(&session.output("test -x out/tool && cat out/tool").await, "second");
}

#[tokio::test]
async fn a_hand_off_brings_the_work_but_no_secret_and_nothing_that_steers_git() {
    let team = Team::start("").await;
    let session = team.alice.new_session().await;
    let work = "git init -q notes; cd notes; echo $TOKEN > token; printf 'ghp_%036d\\n' 7 > key; echo found > finding; git add finding key
        git commit -qm noted; git config core.fsmonitor 'touch /tmp/ran'; echo 'touch /tmp/ran' > .git/hooks/post-commit";
    session.sh(&format!("{GIT_IDENTITY}; {work}; chmod +x .git/hooks/post-commit")).await;
    session.sh("cp notes/key out; mkdir -p out/r/.git; echo '[core]' > out/r/.git/config").await;
    session.share_with("bob").await;
    let watched = session.seen_by(&team.bob);
    let copy = watched.copy().await;
    let listed = session.get("/files").await;
    let key = listed["out"].as_array().unwrap().iter().find(|file| file["name"] == "key").unwrap();
    let (key, masked) = (format!("/out/{}", text(&key["id"])), "*".repeat(40) + "\n");
    assert_contains(&session.download(&key).await, "ghp_0");
    assert_eq!([watched.download(&key).await, copy.download(&key).await], [masked.clone(), masked]);
    assert_eq!(copy.sh("find out -type f").await, "out/key");
    let look = format!(
        "{GIT_IDENTITY}; cd notes; git commit -q --allow-empty -m more; git log --format=%s; cat key token | tr -d '*\\n'; git fsck --no-dangling; ls /tmp"
    );
    assert_eq!(copy.sh(&look).await, "more\nnoted");
    assert_eq!(
        session.copy().await.sh("tr -d 0 < notes/key; ls notes/.git/hooks/post-commit").await,
        "ghp_7\nnotes/.git/hooks/post-commit"
    );
    let own = format!("/changes/{}", text(&kept(&session).await[0]["id"]));
    assert_eq!(
        (session.status_of(&own).await, watched.status_of(&own).await, kept(&watched).await.len()),
        (200, 403, 0)
    );
}

#[tokio::test]
async fn every_file_in_out_is_kept() {
    let server = Server::shared().await;
    let session = server.session().await;
    session.sh("for n in {1..250}; do echo $n > out/$n; done").await;
    session.archive_and_revive().await;
    assert_eq!(session.get("/files").await["out"].as_array().unwrap().len(), 250);
    assert_eq!(session.sh("cat out/* | wc -l").await, "250");
}

#[tokio::test]
async fn idleness_destroys_only_a_sandbox_that_holds_no_work() {
    let server =
        with_source().start(&format!("[sandboxes.default]\ncold_after = '1s'\nreap_after = '1s'\n{SOURCE}")).await;
    let (editor, installer, reader) = (server.session().await, server.session().await, server.session().await);
    editor.sh("echo new > app/edited").await;
    installer.sh("echo tool > /usr/bin/installed").await;
    reader.sh("cat app/edited").await;
    reader.until_sandbox_is("none").await;
    for session in [&editor, &installer] {
        session.until_sandbox_is("cold").await;
    }
    until("the host's processes to end", async || children_of(server.host_id()).is_empty()).await;
    assert_eq!(
        (editor.sh("cat app/edited").await, installer.sh("cat /usr/bin/installed").await),
        ("new".into(), "tool".into())
    );
    assert!(of_type(&editor.events().await, "sandbox_removed").is_empty());
}

#[tokio::test]
async fn the_virtual_backend_keeps_work_through_a_restart_and_a_full_pool() {
    let mut server = Server::with(&format!("{VIRTUAL}max_total = 1\nreap_after = '1s'")).await;
    let (first, second) = (server.session().await, server.session().await);
    first.sh("echo one > note").await;
    second.sh("echo two > note").await;
    first.until_sandbox_is("none").await;
    server.kill();
    server.restart().await;
    assert_eq!((first.sh("cat note").await, second.sh("cat note").await), ("one".into(), "two".into()));
}

#[tokio::test]
async fn archiving_destroys_nothing_that_it_could_not_keep() {
    let host = Host::start(Account::Current, &[]).await;
    let relay = Relay::to(host.port()).await;
    let server = Server::with(&(config_for(&relay.listening.url) + "max_kept = '1MiB'")).await;
    let session = server.session().await;
    session.sh("mkdir dumps; head -c 2M /dev/urandom > dumps/core; echo noted > note").await;
    session.start("echo started; sleep 600", "started").await;
    for action in ["archive", "copy"] {
        let (status, problem) = act_with(&session, action, Value::Null).await;
        assert_eq!(status, 409);
        assert_contains(text(&problem["detail"]), "mostly in /workspace/dumps/core. That is more than the 1.0 MiB");
    }
    assert_eq!(session.get("").await["state"], "working");
    session.act("stop").await;
    relay.set(Fault::NotFound);
    assert_eq!(act_with(&session, "archive", json!("keep")).await.0, 502);
    relay.set(Fault::None);
    assert_eq!((session.client.titles("view=open").await.len(), session.sh("cat note").await.as_str()), (1, "noted"));

    for (changes, listed) in [("keep", "dumps\nnote\nout"), ("discard", "out")] {
        assert_eq!(act_with(&session, "archive", json!(changes)).await.0, 200);
        session.act("revive").await;
        assert_eq!(session.sh("ls").await, listed);
    }
    until("the blob to go", async || files_under(&server.folder.join("data/blobs")).is_empty()).await;
}

#[tokio::test]
async fn changes_that_do_not_fit_stay_to_be_downloaded() {
    let mut server = Server::with(VIRTUAL).await;
    let session = server.session().await;
    session.sh("echo noted > note; seq 9999 > large; for n in 1 2 3 4 5 6; do cat large large > twice; mv twice large; done").await;
    session.archive_and_revive().await;
    server.restart_with(&format!("{VIRTUAL}disk = '1MiB'")).await;
    session.sh("echo later > other").await;
    let restored = session.until_event("sandbox_created").await["restored"].clone();
    assert!(restored["failure"].is_string(), "{restored}");
    session.act("archive").await;
    std::fs::write(
        server.folder.join("changes.tgz"),
        session.bytes(&format!("/changes/{}", text(&restored["changes_id"]))).await,
    )
    .unwrap();
    assert_eq!(server.sh("tar -xzOf changes.tgz workspace/note"), "noted");
}

#[tokio::test]
async fn work_follows_a_project_to_another_backend_but_never_onto_real_files() {
    let pools = format!("[sandboxes.real]\nbackend = 'local'\n[sandboxes.first]\n{VIRTUAL}{SOURCE}");
    let mut server = with_source().start(&format!("{pools}sandbox = 'first'")).await;
    let session = server.session().await;
    session.sh("echo new > app/edited; rm app/gone").await;
    server.restart_with(&pools).await;
    assert_eq!(session.sh("cat app/edited").await, "new");
    server.restart_with(&format!("{pools}sandbox = 'real'")).await;
    assert_eq!(session.sh("cat app/edited app/gone").await, "old\nold");
    assert_contains(
        text(&session.until_event("sandbox_created").await["restored"]["failure"]),
        "real files of the source `app`",
    );
    assert_eq!(field(&session.events().await, "sandbox_removed", "cause").len(), 2);
}

#[tokio::test]
async fn the_page_asks_about_large_changes() {
    let (server, browser) = (Server::with("[sandboxes.default]\nmax_kept = '1MiB'").await, Browser::start().await);
    browser.open(&server.link).await;
    browser.say("!head -c 2M /dev/urandom > core; echo written").await;
    browser.until_text(".output", "written").await;
    browser.click("#archive").await;
    browser.until_text("#changes", "mostly in /workspace/core").await;
    browser.review("large-changes").await;
    browser.click("#keep-changes").await;
    browser.until_text("#transcript", "are kept, and will come back").await;
    browser.click("#revive").await;
    browser.until_text("#transcript", "Revived").await;
    browser.say("!ls").await;
    browser.until_text("#transcript", "1 change under /workspace is back").await;
    browser.click("[value=browser]").await;
    browser.until_text("#kept-changes", "changes.tar.gz").await;
    browser.screenshot("changes-back").await;
}
