//! The user's token: where it goes, and where it never does.

use data_encoding::HEXLOWER;
use glovebox_tests::client::text;
use glovebox_tests::issuer::Issuer;
use glovebox_tests::model::Model;
use glovebox_tests::process::processes;
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, eventually, files_holding, holds, json, until};
use sha2::{Digest, Sha256};

const DIGEST_OF_TOKEN: &str = "printf %s \"$TOKEN\" | sha256sum | cut -c1-64";

fn digest(token: &str) -> String {
    HEXLOWER.encode(&Sha256::digest(token))
}

#[tokio::test]
async fn the_token_is_in_the_commands_environment_and_nowhere_else() {
    let (issuer, model) = (Issuer::start().await, Model::start().await);
    let mut server = Server::prepare();
    server.env.push(("GLOVEBOX_LOG".into(), "debug".into()));
    let server = server.start(&(model.config() + &issuer.config("setup = 'echo \"[$TOKEN]\" > /setup-saw'"))).await;
    let session = issuer.sign_in(&server, "alice").await.new_session().await;
    let (token, mut stream) = (issuer.latest_token(), session.stream(0).await);
    assert_eq!(session.sh(DIGEST_OF_TOKEN).await, digest(&token));
    assert_eq!(session.sh("cat /setup-saw").await, "[]");

    for command in [
        "echo $TOKEN",
        "env",
        "echo $TOKEN | base64",
        "printf x:$TOKEN | base64 -w0",
        "printf %s $TOKEN | od -An -v -tx1 | tr -d ' '",
        "echo ${TOKEN:0:30}; sleep 0.1; echo ${TOKEN:30}",
        "echo $TOKEN | grep --color=always ess",
    ] {
        assert_contains(&session.sh(command).await, "[redacted]");
    }
    session.start("echo waiting; sleep 600", "waiting").await;
    assert!(!processes("cmdline").iter().any(|(_, arguments)| holds(arguments, &token)));
    session.act("stop").await;
    assert!(!processes("environ").iter().any(|(_, environment)| holds(environment, &token)));

    session.ask("What happened?").await;
    stream.until_type("assistant_message").await;
    let part = &token[10..40];
    assert!(!json!(stream.seen).to_string().contains(part) && !model.last_request().body.to_string().contains(part));
    assert_eq!(files_holding(&server.folder, part), [] as [std::path::PathBuf; 0]);
    assert!(!files_holding(&server.folder, "What happened?").is_empty(), "the search finds nothing at all");
}

#[tokio::test]
async fn file_tools_and_diffs_mask_a_secret_and_never_write_the_mask_over_it() {
    let model = Model::start().await;
    let config = "[projects.default]\nsources = [{ path = 'app' }]\ncredentials = [{ env = 'KEY', secret = 'dummy-team-secret' }]";
    let server = Server::prepare()
        .files(&[("app/conf", "key=dummy-team-secret\nport=1\n")])
        .start(&(model.config() + config))
        .await;
    let session = server.session().await;
    let read = model.calls(&session, "read", json!({ "path": "app/conf" })).await;
    assert_eq!(read["output"], "key=[redacted]\nport=1\n");
    let written = model.calls(&session, "write", json!({ "path": "app/conf", "content": read["output"] })).await;
    assert_contains(text(&written["output"]), "Not written");
    model.calls(&session, "edit", json!({ "path": "app/conf", "old_text": "port=1", "new_text": "port=2" })).await;
    assert_eq!(session.sh("grep -c -e \"$KEY\" -e port=2 app/conf").await, "2");
    assert!(!json!(session.events().await).to_string().contains("dummy-team-secret"));
}

#[tokio::test]
async fn a_token_is_refreshed_and_a_refused_refresh_is_told() {
    let issuer = Issuer::start().await;
    issuer.behaviour().lifetime = Some(2);
    let server = Server::with(&issuer.config("")).await;
    let session = issuer.sign_in(&server, "alice").await.new_session().await;
    let first = issuer.latest_token();
    let seen = eventually("a refresh", async || {
        Some(session.sh(DIGEST_OF_TOKEN).await).filter(|seen| *seen != digest(&first))
    })
    .await;
    assert_eq!(seen, digest(&issuer.latest_token()));
    assert_eq!(session.sh(&format!("echo '{first}'")).await, "[redacted]");

    issuer.behaviour().refuse_refresh = true;
    until("the refusal", async || session.sh("echo \"<$TOKEN>\"").await.starts_with("<>\n[TOKEN is not set")).await;
    issuer.behaviour().lifetime = None;
    issuer.sign_in(&server, "alice").await;
    assert_eq!(session.sh(DIGEST_OF_TOKEN).await, digest(&issuer.latest_token()));
}
