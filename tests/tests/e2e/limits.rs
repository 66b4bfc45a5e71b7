//! Limits. Each hog is bounded, so it is harmless even if its limit fails.

use glovebox_tests::client::text;
use glovebox_tests::issuer::Issuer;
use glovebox_tests::process::Account;
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json};

const LIMITS: &str = "[sandboxes.default]\nmemory = '64MiB'\nprocesses = 40\ndisk = '32MiB'\ncpus = 0.5\n";

#[tokio::test]
async fn a_hog_ends_with_its_limit_named_while_a_neighbour_works() {
    for account in [Account::Current, Account::Ordinary] {
        let issuer = Issuer::start().await;
        let server = Server::prepare().run_by(account).start(&(LIMITS.to_owned() + &issuer.config(""))).await;
        let hog = issuer.sign_in(&server, "alice").await.new_session().await;
        let neighbour = issuer.sign_in(&server, "bob").await.new_session().await;
        hog.prove_sandboxed().await;
        assert_contains(&server.log(), "the disk limit is polled");

        for (command, message) in [
            ("for _ in {1..200}; do sleep 20 & done; wait", "limit of 40 processes"),
            ("python3 -c 'import time; x = b\"x\" * (300 << 20); time.sleep(20)'", "memory limit of 64.0 MiB"),
            ("for n in {1..200}; do head -c 1M /dev/zero > fill$n; sleep 0.01; done", "disk limit of 32.0 MiB"),
        ] {
            let (result, answer) = tokio::join!(hog.run(command), neighbour.sh("echo fine"));
            assert_contains(text(&result["output"]), message);
            assert_eq!((result["is_error"].as_bool(), answer.as_str()), (Some(true), "fine"));
            assert_eq!(hog.sh("echo alive").await, "alive");
        }
        hog.sh("rm fill*").await;
        assert!(!hog.sh("head -c 8M /dev/zero > again").await.contains("limit"));
    }
}

#[tokio::test]
async fn cpu_is_capped_or_the_start_says_that_it_is_not() {
    for account in [Account::Current, Account::Ordinary] {
        let server = Server::prepare().run_by(account).start(LIMITS).await;
        server.session().await.sh("true").await;
        let quotas = crate::recovery::cgroups_of(&server).into_iter().flat_map(|group| {
            ["cpu.cfs_quota_us", "cpu.max"].into_iter().flat_map(move |file| std::fs::read_to_string(group.join(file)))
        });
        let capped = quotas.into_iter().any(|quota| quota.starts_with("50000"));
        assert!(capped || !account.is_root(), "root can always cap it");
        assert_ne!(capped, server.log().contains("CPU is not limited"), "{account:?}");
    }
}

#[tokio::test]
async fn sandboxes_at_work_are_limited_per_user_and_in_all() {
    let issuer = Issuer::start().await;
    let server =
        Server::with(&("[sandboxes.default]\nmax_per_user = 2\nmax_total = 3\n".to_owned() + &issuer.config(""))).await;
    let (alice, bob) = (issuer.sign_in(&server, "alice").await, issuer.sign_in(&server, "bob").await);
    let (idle, busy) = (alice.new_session().await, bob.new_session().await);
    idle.sh("echo kept > note").await;
    for _ in 0..2 {
        alice.new_session().await.start("echo started; sleep 600", "started").await;
    }
    assert_contains(&alice.new_session().await.output("true").await, "`max_per_user`");

    busy.start("echo started; sleep 600", "started").await;
    let second = bob.new_session().await;
    assert_contains(&second.output("true").await, "`max_total`");
    busy.act("stop").await;
    second.sh("true").await;
}

#[tokio::test]
async fn a_tree_of_any_depth_can_be_undone_and_destroyed() {
    let server = Server::with("").await;
    let session = server.session().await;
    session.prove_sandboxed().await;
    let deep = "python3 -c 'import os\nfor _ in range(3000): os.mkdir(\"d\"); os.chdir(\"d\")'";
    let step = session.run(deep).await;
    assert_contains(text(&step["output"]), "more than 256 deep");
    assert_eq!(session.sh("sleep 0.3; rm -rf d").await, "[No output.]");
    session.undo(&step["call_id"]).await;
    assert_eq!(session.sh("ls").await, "out");
    session.run(deep).await;
    session.client.ok("POST", &session.path("/archive"), json!({ "changes": "discard" })).await;
    assert!(server.on_host("sandboxes").is_empty() && server.on_host("trash").is_empty());
}

#[tokio::test]
async fn history_gives_way_only_to_a_write_that_needs_its_room() {
    let server = Server::with("[sandboxes.default]\ndisk = '40MiB'").await;
    let session = server.session().await;
    session.prove_sandboxed().await;
    session.sh("echo precious > note; head -c 31M /dev/zero > big").await;
    let removal = session.run("rm big note").await;
    session.sh("ls; echo small > other").await;
    session.undo(&removal["call_id"]).await;
    assert_eq!(session.sh("cat note; rm big").await, "precious");
    assert_contains(&session.sh("head -c 30M /dev/zero > next; sleep 0.3").await, "can no longer be undone");

    assert_eq!((session.attach("large", vec![0; 20 << 20]).await, session.attach("small", "x").await), (201, 201));
    assert_eq!(session.sh("ls attachments").await, "small");
    assert_contains(text(&session.until_event("attachment_failed").await["cause"]), "disk limit");
    assert_contains(&session.output("truncate -s 100M sparse").await, "disk limit");
    assert_eq!(session.run("touch k; fallocate -n -l 120M k").await["changes"]["files"].as_array().unwrap().len(), 1);
    assert_eq!(session.sh("du -k k").await, "0\tk");
}

#[tokio::test]
async fn ordinary_work_succeeds_without_root() {
    let server = Server::prepare().run_by(Account::Ordinary).start(LIMITS).await;
    let session = server.session().await;
    session.sh("touch f; tar -c --owner=1000 f | tar -x -C out; cp -a /usr/bin/true .").await;
    session.sh("python3 -c 'import os, time; x = b\"x\" * (20 << 20); os.fork(); os.fork(); time.sleep(0.5)'").await;
}
