//! Commands and their output.

use glovebox_tests::client::{field, text};
use glovebox_tests::model::Model;
use glovebox_tests::process::{is_running, unique_seconds};
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json};

#[tokio::test]
async fn the_model_sees_clean_output_and_the_exit_code() {
    let server = Server::shared().await;
    let session = server.session().await;
    for (command, output, code) in [
        ("pwd", "/workspace\n", 0),
        ("true", "[No output.]", 0),
        ("echo a; echo b >&2; echo c > /dev/stderr; exit 3", "a\nb\nc\n[Exit code 3.]", 3),
        ("\n:\nnope", "bash: line 2: nope: command not found\n[Exit code 127.]", 127),
        ("cat; read -r password || echo closed", "closed\n", 0),
        (r"printf 'a\rb\033[31mred\033[0m\n10%%\r100%%\r\n'", "a␍bred\n100%\n", 0),
        (r"printf 'id,load\r1,10%%\r2,20%%\r'", "id,load␍1,10%␍2,20%", 0),
        (r"printf 'a b\r\n' | awk '{print $2, $1}'", "b␍ a\n", 0),
        (r"printf 'Receiving: 5%% (1/20)\rReceiving: 100%% (20/20), done.\n'", "Receiving: 100% (20/20), done.\n", 0),
        (r"printf 'a\001b\033]never ends'", "a␁b␛]never ends", 0),
        (r"printf '\342\202'; sleep 0.2; printf '\254'", "€", 0),
        (r"printf 'a\302\233b'", r"a\u{9b}b", 0),
        (r"printf 'a\0b\377'", "a␀b\u{fffd}", 0),
        (
            "git init -q /tmp/r; cd /tmp/r; for n in {1..200}; do echo -e 'commit HEAD\\ncommitter a <a> 0 +0000\\ndata 0'; done \
             | git fast-import --quiet; git log --format=tformat:x",
            &"x\n".repeat(200),
            0,
        ),
        ("yes | head -1", "y\n", 0),
        ("cat <(echo '$HOME \"quoted\" `x`')", "$HOME \"quoted\" `x`\n", 0),
        ("kill -9 $$", "[Exit code 137.]", 137),
        (&format!(": {}; echo long", "x".repeat(200_000)), "long\n", 0),
    ] {
        let result = session.run(command).await;
        assert_eq!((text(&result["output"]), &result["exit_code"]), (output, &json!(code)), "{command:.80}");
        assert_eq!(result["is_error"], code != 0);
    }
    assert_contains(&session.output("echo a\0b").await, "NUL");
}

#[tokio::test]
async fn output_is_live_and_stop_kills_the_command_and_the_queue() {
    let server = Server::shared().await;
    let (session, seconds) = (server.session().await, unique_seconds());
    session.start(&format!("trap '' TERM; setsid sleep {seconds} & echo started; wait; touch late"), "started").await;
    assert_eq!(session.get("").await["sandbox"]["state"], "running");
    session.send("!touch queued").await;
    session.act("stop").await;

    assert!(!is_running(&seconds));
    let events = session.events().await;
    assert_eq!(field(&events, "turn_finished", "reason"), ["stopped", "stopped"]);
    assert_eq!(field(&events, "tool_finished", "output"), ["started\n[The user stopped the command.]"]);
    assert_eq!(session.sh("ls").await, "out");
}

#[tokio::test]
async fn nothing_outlives_its_command_or_its_timeout() {
    let model = Model::on_shared_server().await;
    let (session, seconds) = (model.session().await, unique_seconds());
    let output = session
        .sh(&format!("cd /tmp && setsid nohup sleep {seconds} & while :; do echo noise; sleep 0.1; done &"))
        .await;
    assert_contains(&output, "were ended");
    assert!(!is_running(&seconds));

    let result = model.calls(&session, "bash", json!({ "command": format!("sleep {seconds}"), "timeout": 1 })).await;
    assert_contains(text(&result["output"]), "killed after 1 s");
    assert!(!is_running(&seconds));
}

#[tokio::test]
async fn a_flood_is_cut_to_its_ends_and_a_client_that_never_reads_slows_nothing() {
    let server = Server::with("").await;
    let session = server.session().await;
    let _stalled = session.stream(0).await;
    let lines = session.sh("seq 3000").await;
    assert!(lines.starts_with("1\n2\n") && lines.ends_with("2999\n3000") && lines.lines().count() <= 2002);
    assert_contains(&lines, "3000 lines");

    let before = server.peak_memory();
    let line = session.sh("printf start; head -c 200000000 /dev/zero | tr '\\0' x; printf end").await;
    assert!(line.starts_with("startxx") && line.ends_with("xxend") && line.len() < 51_000);
    assert_contains(&line, "190.7 MiB");
    assert!(server.peak_memory() - before < 40_000, "the server grew by {} KB", server.peak_memory() - before);
}
