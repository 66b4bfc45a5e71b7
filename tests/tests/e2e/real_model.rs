//! The main job with a real model, on this project's own source. `scripts/test-real-model` runs it.

use std::process::Command;
use std::time::Duration;

use glovebox_tests::client::{field, of_type};
use glovebox_tests::process::{Daemon, Scratch};
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, free_port, tool};

const QUESTION: &str = "What number is max_width set to? Find out with bash: grep max_width glovebox/rustfmt.toml";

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
async fn a_real_model_finds_a_fact_in_the_source() {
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

    for api in ["openai", "anthropic"] {
        let server = Server::with(&format!(
            "[models.default]\napi = '{api}'\nname = 'smollm2'\nbase_url = 'http://127.0.0.1:{port}/v1'\ntimeout = '15m'\n\
             context_window = 4096\nmax_output_tokens = 100\ntemperature = 0.0\n\
             [projects.default]\nsources = [{{ path = '{root}', name = 'glovebox' }}]\ndisabled_tools = {UNUSED:?}"
        ))
        .await;
        let session = server.session().await;
        session.send(QUESTION).await;
        let finished = async {
            while session.get("").await["state"] != "idle" {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(1800), finished).await.unwrap();

        let events = session.events().await;
        let (outputs, answer) =
            (field(&events, "tool_finished", "output"), field(&events, "assistant_message", "text").concat());
        let inputs: Vec<_> = of_type(&events, "tool_started").iter().map(|call| call["input"].to_string()).collect();
        println!("{api}\n  asked:  {QUESTION}\n  called: {inputs:?}\n  output: {outputs:?}\n  answer: {answer}");
        assert_eq!(field(&events, "turn_finished", "reason"), ["done"], "{events:#?}");
        assert_contains(&outputs.concat(), "max_width = 120");
        assert_contains(&answer, "120");
    }
}
