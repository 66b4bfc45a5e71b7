//! Timers, crashes, and what must not be left behind.

use std::path::{Path, PathBuf};

use glovebox_tests::client::{field, of_type};
use glovebox_tests::host::Host;
use glovebox_tests::model::Model;
use glovebox_tests::process::{Account, children_of, is_running, processes, signal, unique_seconds};
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, holds, until};
use rustix::process::Signal;
use sandbox_client::Backend;
use sha2::{Digest, Sha256};

/// The cgroups of the embedded host's sandboxes, in every hierarchy.
pub fn cgroups_of(server: &Server) -> Vec<PathBuf> {
    fn below(folder: &Path, parent: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let folders =
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
        if folder.ends_with(parent) {
            folders.collect()
        } else {
            folders.flat_map(|inner| below(&inner, parent)).collect()
        }
    }
    let digest = Sha256::digest(server.host_dir().canonicalize().unwrap().display().to_string());
    below(Path::new("/sys/fs/cgroup"), &format!("glovebox-{}", data_encoding::HEXLOWER.encode(&digest[..6])))
}

/// A sandbox's mounts exist only in a namespace that the host holds open.
fn namespaces_held(server: &Server) -> usize {
    let open = std::fs::read_dir(format!("/proc/{}/fd", server.host_id())).unwrap().flatten();
    let targets = open.flat_map(|entry| std::fs::read_link(entry.path())).map(|target| target.display().to_string());
    targets.filter(|target| target.starts_with("mnt:") || target.starts_with("net:")).count()
}

/// A sandbox that is awake has two namespaces. They go a moment after the event that tells of it.
async fn until_holding(server: &Server, awake: usize) {
    until(&format!("the host to hold {awake} sandboxes awake"), async || {
        namespaces_held(server) == 2 * awake && (awake > 0 || cgroups_of(server).is_empty())
    })
    .await;
}

#[tokio::test]
async fn a_sandbox_cools_wakes_and_is_reaped_but_never_while_it_works() {
    let model = Model::start().await;
    let mut server = Server::with(&(model.config() + "[sandboxes.default]\ncold_after = '300ms'")).await;
    let (busy, idle) = (server.session().await, server.session().await);
    let mut stream = idle.stream(0).await;
    idle.sh("echo kept > note").await;
    stream.until(|event| event["state"] == "cold").await;
    let mut states = field(&stream.seen, "sandbox_state", "state");
    states.dedup();
    assert_eq!(states, ["none", "starting", "running", "warm", "cold"]);
    until_holding(&server, 0).await;
    until("the launcher to go", async || children_of(server.host_id()).is_empty()).await;
    assert_eq!(idle.sh("cat note").await, "kept");
    idle.act("archive").await;

    server.restart_with(&(model.config() + "[sandboxes.default]\ncold_after = '300ms'\nreap_after = '1s'")).await;
    busy.start("echo working; sleep 600", "working").await;
    let idle = server.session().await;
    idle.sh("true").await;
    idle.until_sandbox_is("none").await;
    assert_eq!(idle.until_event("sandbox_removed").await["cause"], "reaped");
    until_holding(&server, 1).await;
    assert_eq!(busy.get("").await["sandbox"]["state"], "running");
    idle.ask("Still there?").await;
    assert_contains(model.last_request().last_text(), "destroyed after lying idle");
    assert_eq!(idle.sh("ls").await, "out");
}

#[tokio::test]
async fn a_kill_at_any_point_leaks_nothing_and_the_next_command_works() {
    let mut server = Server::with(
        "[sandboxes.default]\nreap_after = '1h'\ncold_after = '1s'\n[projects.default]\nsetup = 'sleep 0.2'",
    )
    .await;
    let seconds = unique_seconds();
    // Each round kills after one more event of a session's first turns.
    for round in 0..18 {
        let session = server.session().await;
        let mut stream = session.stream(0).await;
        for command in ["!echo a > a", &format!("!echo b > b; echo started; setsid sleep {seconds}")] {
            session.send(command).await;
        }
        for _ in 0..3 + round / 3 * 2 {
            if stream.next().await.unwrap()["type"] == "output_delta" {
                break;
            }
        }
        let host = server.host_id();
        if round % 3 != 0 {
            signal(host, Signal::KILL);
        }
        if round % 3 != 1 {
            server.kill();
            until("the command to die", async || !is_running(&format!("sleep\0{seconds}"))).await;
            server.restart().await;
        }
        session.act("stop").await;
        assert_eq!(session.sh("echo fine").await, "fine", "round {round}");
        session.assert_whole().await;
        session.act("archive").await;
    }
    until("orphans to go", async || server.on_host("sandboxes").is_empty() && server.on_host("trash").is_empty()).await;
    until_holding(&server, 0).await;
    assert_eq!(server.on_host("layers").len(), 1);
    assert!(!is_running(&seconds));
    server.interrupt();
    let folder = server.folder.display().to_string();
    assert!(!processes("mountinfo").iter().any(|(_, mounts)| holds(mounts, &format!(" {folder}/"))));
}

#[tokio::test]
async fn a_command_has_no_descriptor_of_the_launcher_and_outlasts_it() {
    for account in [Account::Current, Account::Ordinary] {
        let server = Server::prepare().run_by(account).start("").await;
        let (session, other) = (server.session().await, server.session().await);
        let message = session.start("echo started; sleep 600", "started").await;
        let (host, link) = (server.host_id(), |pid, name: &str| std::fs::read_link(format!("/proc/{pid}/{name}")).ok());
        let (launchers, inits): (Vec<_>, Vec<_>) =
            children_of(host).into_iter().partition(|child| link(*child, "ns/pid") == link(host, "ns/pid"));
        let ([launcher], [init]) = (&launchers[..], &inits[..]) else { panic!("{launchers:?} {inits:?}") };
        let has_open = |pid, wanted: Option<_>| (0..32).any(|number| link(pid, &format!("fd/{number}")) == wanted);
        assert!(!has_open(*init, link(*launcher, "fd/0")), "other commands' descriptors arrive there");
        assert!(!has_open(*launcher, link(*init, "fd/1")) && !has_open(*launcher, link(*init, "ns/net")));

        signal(*launcher, Signal::KILL);
        until("the launcher to go", async || !children_of(host).contains(launcher)).await;
        assert_eq!(other.sh("echo fine").await, "fine");
        assert!(children_of(host).contains(init));
        session.act("stop").await;
        session.finish(&message).await;
        until("its init to be reaped", async || !children_of(host).contains(init)).await;
    }
}

#[tokio::test]
async fn a_frozen_launcher_costs_one_command() {
    let server = Server::with("").await;
    let (session, other) = (server.session().await, server.session().await);
    session.start("echo started; sleep 600", "started").await;
    let launcher = children_of(server.host_id()).into_iter().find(|child| children_of(*child).is_empty()).unwrap();
    signal(launcher, Signal::STOP);
    let outcomes = [other.run("true").await, other.run("true").await];
    let is_left = children_of(server.host_id()).contains(&launcher);
    if is_left {
        signal(launcher, Signal::CONT);
    }
    assert_eq!((outcomes.map(|outcome| outcome["is_error"] == true), is_left), ([true, false], false));
}

#[tokio::test]
async fn every_step_can_still_be_undone_after_the_host_is_killed() {
    let server = Server::with("").await;
    let session = server.session().await;
    let steps = [session.run("true").await, session.run("touch a").await, session.run("touch b").await];
    let (listed, host) = (session.get("/undo").await, server.host_id());
    signal(host, Signal::KILL);
    until("a new host", async || children_of(server.id()).iter().any(|child| *child != host)).await;
    until("the steps", async || session.client.call("GET", &session.path("/undo"), Value::Null).await.1 == listed)
        .await;
    session.undo(&steps[2]["call_id"]).await;
    assert_eq!(session.sh("ls").await, "a\nout");
}

#[tokio::test]
async fn the_reconciler_removes_this_installs_orphans_and_no_others() {
    let host = Host::start(Account::Current, &[]).await;
    let (config, backend) = (host.config() + "reap_after = '4s'", host.backend().await);
    let (ours, theirs) = (Server::with(&config).await, Server::with(&host.config()).await);
    let (session, foreign) = (ours.session().await, theirs.session().await);
    session.start("echo working; sleep 600", "working").await;
    let name = backend.list("").await.unwrap().remove(0).name;
    foreign.sh("echo theirs > note").await;
    host.sandbox("somebody-elses").await;
    // The server may remove the orphan before its creation has been answered.
    let orphan = sandbox_client::SandboxSpec { name: format!("{name}-orphan"), ..Default::default() };
    assert!(matches!(backend.create(&orphan).await, Ok(_) | Err(sandbox_client::Error::Gone)));
    until("the orphan to go", async || backend.list(&name).await.unwrap().len() == 1).await;
    assert_eq!((backend.list("").await.unwrap().len(), backend.layers().await.unwrap().len()), (3, 2));
    assert_eq!(foreign.sh("cat note").await, "theirs");
}

#[tokio::test]
async fn a_sandbox_that_vanishes_is_reported_and_replaced() {
    let host = Host::start(Account::Current, &[]).await;
    let (server, backend) = (Server::with(&host.config()).await, host.backend().await);
    let session = server.session().await;
    let destroy = async || backend.destroy(&backend.list("").await.unwrap()[0].name).await.unwrap();
    let message = session.start("touch note; echo working; sleep 90", "working").await;
    destroy().await;
    assert_contains(field(&session.finish(&message).await, "tool_finished", "output")[0], "destroyed while this ran");
    assert_eq!(session.sh("ls; touch note").await, "out");
    destroy().await;
    assert_eq!(session.sh("ls").await, "out");
    assert_eq!(field(&session.events().await, "sandbox_removed", "cause"), ["lost", "lost"]);
}

#[tokio::test]
async fn after_a_crash_of_the_machine_the_last_synced_checkpoint_holds_and_the_user_is_told() {
    let mut host = Host::start(Account::Current, &[]).await;
    let mut server = Server::with(&host.config()).await;
    let session = server.session().await;
    session.sh("echo synced > note").await;
    session.sh("true").await;
    host.restart().await;
    let recent = session.run("echo recent > note").await;
    host.daemon.end(Signal::KILL);
    let home = std::fs::read_dir(host.folder.join("data/sandboxes")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(home.join("unsynced"), "an earlier boot").unwrap();
    std::fs::write(home.join("sandbox.json"), "").unwrap();

    host.restart().await;
    server.restart().await;
    session.until_event("sandbox_rolled_back").await;
    assert_eq!(session.sh("cat note").await, "synced");
    assert_eq!(session.try_undo(&recent["call_id"]).await.0, 409);
    assert_eq!(of_type(&session.events().await, "sandbox_created").len(), 1);
}
