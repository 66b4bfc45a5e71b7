//! `glovebox ask`.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use glovebox_tests::client::{Client, Session};
use glovebox_tests::model::{Model, bash, fail, say};
use glovebox_tests::process::{Scratch, signal};
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, build_dir, eventually, saying, until};
use rustix::process::Signal;

/// Runs its arguments on a terminal of their own, whose keyboard is standard input.
const ON_A_TERMINAL: &str = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

struct Shell {
    child: Child,
    folder: Scratch,
}

impl Shell {
    fn start(user: &Client, launcher: &[&str], script: &str) -> Self {
        let folder = Scratch::default();
        let file = |name| std::fs::File::create(folder.join(name)).unwrap();
        let mut command = Command::new(launcher[0]);
        command.args(&launcher[1..]).args(["bash", "-c", script]).current_dir(&*folder).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", build_dir().display()));
        command.env("GLOVEBOX_URL", format!("{}/", user.url)).env("GLOVEBOX_TOKEN", user.token.as_ref().unwrap());
        Self { child: command.stdin(Stdio::piped()).stdout(file("out")).stderr(file("err")).spawn().unwrap(), folder }
    }

    /// With no terminal, and nothing on standard input.
    fn run(user: &Client, script: &str) -> Self {
        let mut shell = Self::start(user, &["setsid", "--wait"], script);
        shell.child.stdin = None;
        shell
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.join(name)).unwrap()
    }

    async fn until(&self, name: &str, part: &str, count: usize) {
        until(part, async || self.read(name).matches(part).count() == count).await;
    }

    /// The session that it has announced.
    fn session(&self, user: &Client) -> Session {
        let errors = self.read("err");
        let id = errors.split_once("/sessions/").unwrap().1.lines().next().unwrap();
        Session { id: id.to_owned(), client: user.clone() }
    }

    /// Its status, output and errors.
    async fn end(&mut self) -> (i32, String, String) {
        let status = eventually("the command's end", async || self.child.try_wait().unwrap()).await;
        (status.code().unwrap(), self.read("out"), self.read("err"))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[tokio::test]
async fn it_attaches_its_input_streams_the_work_and_exits_with_the_outcome() {
    let model = Model::start().await;
    let server = Server::on_shared_host(&format!("{}[limits]\nsteps = 2", model.config())).await;
    let user = server.local_user().await.with_token().await;
    model.will([bash(r"cat attachments/*; printf '\033]0;title\007plain\n'"), say("It ran out of memory.")]);
    let script = "echo more > a.txt; echo OOMKilled | glovebox ask --attach a.txt 'why does this crash?'";
    let mut first = Shell::run(&user, script);
    let (status, output, work) = first.end().await;
    assert_eq!((status, output.as_str()), (0, "It ran out of memory.\n"), "{work}");
    assert_contains(&work, "plain\\n'\nmore\nOOMKilled\nplain\n");
    assert_contains(&model.requests()[0].body.to_string(), "attachments/stdin.txt (10 bytes)");

    let again = format!("glovebox ask --json --session {} '!ls attachments'", first.session(&user).id);
    let lines: Vec<Value> =
        Shell::run(&user, &again).end().await.1.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        [&lines[0]["type"], &lines[1]["type"], &lines.last().unwrap()["reason"]],
        ["session", "user_message", "done"]
    );
    assert_eq!(lines[lines.len() - 2]["output"], "a.txt\nstdin.txt\n");

    for (script, replies, expected, part) in [
        ("glovebox ask '!echo no; exit 7'", vec![], 5, "[Exit code 7.]"),
        ("glovebox ask go", vec![fail(401, None, "bad key")], 1, "bad key"),
        ("glovebox ask go", vec![bash("echo 1"), bash("echo 2")], 3, "2 steps"),
        ("glovebox ask ' '", vec![], 2, "empty"),
        ("glovebox ask --attach none go", vec![], 1, "cannot read none"),
        ("glovebox ask --session none go", vec![], 1, "no such session"),
        ("GLOVEBOX_TOKEN=wrong glovebox ask go", vec![], 1, "unknown, expired or revoked"),
        ("GLOVEBOX_URL= glovebox ask go", vec![], 1, "set GLOVEBOX_URL"),
    ] {
        model.will(replies);
        let (status, output, errors) = Shell::run(&user, script).end().await;
        assert_eq!(status, expected, "{script}: {errors}");
        assert_contains(&(output + &errors), part);
    }
}

#[tokio::test]
async fn it_asks_on_the_terminal_or_else_leaves_approvals_to_the_page() {
    let service = saying("changed").await;
    let sealed = format!(
        "[[projects.default.credentials]]\nenv = 'KEY'\nsecret = 'dummy-team-secret'\nmode = 'sealed'\nhosts = ['{}']",
        service.url
    );
    let server = Server::on_shared_host(&sealed).await;
    let user = server.local_user().await.with_token().await;
    let write = format!(r#"curl -s -d replicas=0 -H "Authorization: $KEY" {}/web"#, service.url);

    let mut shell = Shell::start(
        &user,
        &["/usr/bin/python3", "-c", ON_A_TERMINAL],
        &format!("yes | head | glovebox ask '!{write}; {write}; {write}'"),
    );
    for (round, key) in ["No, too early\n", "t\n"].into_iter().enumerate() {
        shell.until("out", "[y/N]", round + 1).await;
        shell.child.stdin.as_mut().unwrap().write_all(key.as_bytes()).unwrap();
    }
    let (status, shown, _) = shell.end().await;
    assert!(status == 0 && shown.contains("| replicas=0") && shown.matches("changed").count() == 2, "{shown}");
    assert!(shown.find("[Denied]") < shown.find("[Allowed]") && shown.contains("[Denied]"), "{shown}");
    assert_contains(&shown, r#"and said: "too early""#);

    let mut shell = Shell::run(&user, &format!("glovebox ask '!{write}'"));
    shell.until("err", "There is no terminal", 1).await;
    let session = shell.session(&user);
    session.decide(&session.until_event("approval_requested").await, true).await;
    assert_eq!(shell.end().await.1.trim_end(), "changed");
}

#[tokio::test]
async fn ctrl_c_stops_the_turn_and_a_restart_is_reported() {
    let mut server = Server::on_shared_host("").await;
    let user = server.local_user().await.with_token().await;
    for (expected, reason) in [(130, "stopped"), (4, "interrupted")] {
        let mut shell = Shell::run(&user, "exec glovebox ask '!echo started; sleep 600'");
        shell.until("out", "started", 1).await;
        match reason {
            "stopped" => signal(shell.child.id(), Signal::INT),
            _ => {
                server.kill();
                server.restart().await;
            }
        }
        assert_eq!(shell.end().await.0, expected);
        assert_eq!(shell.session(&user).until_event("turn_finished").await["reason"], reason);
    }
}

#[tokio::test]
async fn ctrl_c_on_a_queued_command_leaves_the_running_turn_alone() {
    let server = Server::shared().await;
    let session = server.local_user().await.with_token().await.new_session().await;
    session.start("echo started; sleep 600", "started").await;
    let mut shell =
        Shell::run(&session.client, &format!("exec glovebox ask --json --session {} '!echo queued'", session.id));
    shell.until("out", "user_message", 1).await;
    signal(shell.child.id(), Signal::INT);
    assert_eq!(shell.end().await.0, 130);
    assert_eq!(session.get("").await["state"], "working");
}

#[tokio::test]
async fn a_commands_output_is_printed_whole_or_the_status_says_otherwise() {
    let server = Server::shared().await;
    let user = server.local_user().await.with_token().await;
    let numbers = |last: usize| (1..=last).map(|number| format!("{number}\n")).collect::<String>();
    // The reader holds back until the command has ended, so live output cannot keep up.
    let slowly = async |command: &str| {
        let script = format!("set -o pipefail; glovebox ask '!{command}' | (until [ -e go ]; do sleep 0.1; done; cat)");
        let mut shell = Shell::run(&user, &script);
        shell.until("err", "Session", 1).await;
        shell.session(&user).until_event("turn_finished").await;
        std::fs::write(shell.folder.join("go"), "").unwrap();
        shell.end().await
    };
    for (command, expected) in [
        (r#"echo "[Mine.]""#, "[Mine.]\n".to_owned()),
        ("seq 3000", numbers(3000)),
        (
            r#"printf "\e[31ma\e[0m\r\n"; sleep 1; seq 2500000; printf "[End.]""#,
            format!("a\n{}[End.]", numbers(2_500_000)),
        ),
        (r#"printf "a\n\n\n"; touch out/x"#, "a\n\n\n".to_owned()),
    ] {
        let (status, output, errors) = slowly(command).await;
        assert!(
            status == 0 && output == expected,
            "{command}: {status}, {} of {} bytes, {errors}",
            output.len(),
            expected.len()
        );
    }
    let (status, output, errors) = slowly("seq 6000000").await;
    assert!(status == 6 && numbers(6_000_000).starts_with(&output), "{status}: {errors}");
    assert_contains(&errors, "The output is incomplete");
}
