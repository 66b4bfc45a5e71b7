//! The main job with a real model, on this project's own source. `scripts/test-real-model` runs it.

use std::process::Command;
use std::time::Duration;

use glovebox_tests::client::{field, of_type};
use glovebox_tests::model::APIS;
use glovebox_tests::process::{Daemon, Scratch};
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, free_port, tool};

/// Each question, what a tool must print for it, and what the answer must hold.
const TURNS: [(&str, &str, &str); 2] = [
    (
        "Which year is the first commit from? Find out with bash: git -C glovebox log --format=%as | tail -1",
        "2026-",
        "2026",
    ),
    (
        "What does the log say about listening? Find out with bash: zcat attachments/llama.log.gz | grep -m1 listening",
        "listening",
        "listening",
    ),
];

/// Their descriptions would fill this small model's window.
const UNUSED: [&str; 11] = [
    "job",
    "execute_code",
    "grep",
    "find",
    "output",
    "todo",
    "delegate",
    "report",
    "draft_runbook",
    "remember",
    "search_sessions",
];

#[tokio::test]
#[ignore = "needs a 3.4 GB download and several minutes; run scripts/test-real-model"]
async fn a_real_model_finds_facts_in_a_repository_and_a_gzipped_log() {
    let (folder, port, root) = (Scratch::default(), free_port(), concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let mut command = Command::new(tool("llama/bin/llama-server"));
    command
        .arg("--model")
        .arg(tool("smollm2.gguf"))
        .args(["--chat-template-file", &format!("{root}/tests/real-model/tools.jinja")]);
    command.args([
        "--host",
        "127.0.0.1",
        "--port",
        &port.to_string(),
        "--offline",
        "--no-ui",
        "-c",
        "4096",
        "-np",
        "1",
    ]);
    command.args(["--cache-ram", "0", "--device", "none", "--no-op-offload"]);
    let mut llama = Daemon::spawn(&mut command, folder.join("llama.log"));
    llama.until_answering(&format!("http://127.0.0.1:{port}/health")).await;

    let log = Command::new("gzip").arg("-c").arg(folder.join("llama.log")).output().unwrap().stdout;

    for api in APIS {
        let server = Server::with(&format!(
            "[models.default]\napi = '{api}'\nname = 'smollm2'\nbase_url = 'http://127.0.0.1:{port}/v1'\ntimeout = '15m'\n\
             context_window = 4096\nmax_output_tokens = 100\ntemperature = 0.0\n\
             [projects.default]\nsources = [{{ path = '{root}', name = 'glovebox' }}]\ndisabled_tools = {UNUSED:?}"
        ))
        .await;
        let session = server.session().await;
        session.attach("llama.log.gz", log.clone()).await;
        for (question, printed, answered) in TURNS {
            let asked = session.send(question).await["seq"].as_u64().unwrap();
            let finished = async {
                while session.get("").await["state"] != "idle" {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            };
            tokio::time::timeout(Duration::from_secs(1800), finished).await.unwrap();

            let events = session.events_after(asked).await;
            let (outputs, answer) =
                (field(&events, "tool_finished", "output"), field(&events, "assistant_message", "text").concat());
            let inputs: Vec<_> =
                of_type(&events, "tool_started").iter().map(|call| call["input"].to_string()).collect();
            println!("{api}\n  asked:  {question}\n  called: {inputs:?}\n  output: {outputs:?}\n  answer: {answer}");
            assert_eq!(field(&events, "turn_finished", "reason"), ["done"], "{events:#?}");
            assert_contains(&outputs.concat(), printed);
            assert_contains(&answer, answered);
        }
    }
}
