//! Whether the size of a source's git history slows a first command.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use glovebox_tests::process::{Scratch, run};
use glovebox_tests::server::Server;
use glovebox_tests::until;

use crate::figures::Target::AtMost;
use crate::figures::{Samples, judge};
use crate::rig::{FIRST_COMMAND, Stage, Tab};

const COMMITS: usize = 20_000;
const BYTES_IN_A_COMMIT: usize = 10_000;
const STARTS: usize = 7;

/// The stage's sources, after so many commits that each rewrote a file with bytes that do not compress.
fn make_repository(stage: &Stage, folder: &Path, commits: usize) {
    run(Command::new("git").args(["init", "-q", "-b", "main"]).arg(folder));
    let mut import =
        Command::new("git").args(["fast-import", "--quiet"]).current_dir(folder).stdin(Stdio::piped()).spawn().unwrap();
    let mut input = import.stdin.take().unwrap();
    for commit in 0..commits {
        // The latest hundred come with the files, as they do in any clone.
        let size = if commit + 100 < commits { BYTES_IN_A_COMMIT } else { 10 };
        write!(
            input,
            "commit refs/heads/main\ncommitter a <a> {commit} +0000\ndata 0\nM 644 inline data\ndata {size}\n"
        )
        .unwrap();
        input.write_all(&Vec::from_iter(rand::random_iter::<u8>().take(size))).unwrap();
    }
    drop(input);
    assert!(import.wait().unwrap().success());
    let finish = "cp -r \"$0\"/. . && git add . && git -c user.name=a -c user.email=a@example.test commit -qm files";
    run(Command::new("sh").args(["-c", finish]).arg(stage.trees.join("default/app")).current_dir(folder));
}

async fn first(server: &Server, command: &str) -> Duration {
    let mut tab = Tab::open(&server.local_user().await, "default").await;
    let (took, _) = tab.turn(&format!("!{command}")).await;
    tab.session.act("archive").await;
    took
}

pub async fn measure(stage: &Stage) {
    let folder = Scratch::default();
    let repositories = [("short", 100), ("long", COMMITS)].map(|(name, commits)| {
        make_repository(stage, &folder.join(name), commits);
        folder.join(name)
    });
    for kind in ["git", "path"] {
        let start = async |side: usize| {
            let source = format!("{{ {kind} = {:?}, name = 'app' }}", repositories[side]);
            let server = Server::with(&format!(
                "[sandboxes.default]\nbase = {:?}\n[projects.default]\nsources = [{source}]",
                stage.base
            ))
            .await;
            rustix::fs::sync();
            server
        };
        let (mut cold, mut servers) = ([Vec::new(), Vec::new()], Vec::new());
        for side in [0, 1].repeat(STARTS) {
            let server = start(side).await;
            cold[side].push(first(&server, FIRST_COMMAND).await);
            until("the history", async || server.on_host("layers").len() == 2).await;
            servers.push(server);
            servers.drain(..servers.len().saturating_sub(2));
        }
        let later = Samples::side_by_side(4, async |side| first(&servers[side], "git -C app log -1").await).await;
        for (what, [short, long]) in
            [("a new install's first command", cold.map(Samples::new)), ("a later session's `git log`", later)]
        {
            let short = short.show(&format!("`{kind}`, {what}, 100 commits"));
            let long = long.show("The same with 20,000 commits and 200 MB");
            judge(&format!("With a long `{kind}` history, {what}"), long / short, "times", AtMost(1.5));
        }
        let waited = first(&start(1).await, "git -C app log -1").await;
        Samples::new(vec![waited]).show("The same as a new install's first command, which waits");
    }
}
