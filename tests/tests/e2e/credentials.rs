//! The user's token: where it goes, and where it never does.

use data_encoding::{BASE64, HEXLOWER};
use glovebox_tests::client::text;
use glovebox_tests::host::Host;
use glovebox_tests::issuer::Issuer;
use glovebox_tests::model::{Model, fail, say};
use glovebox_tests::process::{Account, processes};
use glovebox_tests::server::Server;
use glovebox_tests::tls::Authority;
use glovebox_tests::{assert_contains, eventually, files_holding, holds, json, until};
use sandbox_client::Command;
use sandbox_protocol::secrets::{Secrets, WireSecret};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

const DIGEST_OF_TOKEN: &str = "printf %s \"$TOKEN\" | sha256sum | cut -c1-64";

fn digest(token: &str) -> String {
    HEXLOWER.encode(&Sha256::digest(token))
}

/// Every place that holds `part`, plain or encoded.
fn search(part: &str, server: &Server, texts: &[(&str, String)]) -> Vec<String> {
    let base64 = (0..3).map(|skip| BASE64.encode(&part.as_bytes()[skip..][..21]));
    let mut found = Vec::new();
    for needle in [part.to_owned(), HEXLOWER.encode(part.as_bytes())].into_iter().chain(base64) {
        found.extend(files_holding(&server.folder, &needle).iter().map(|file| file.display().to_string()));
        found.extend(texts.iter().filter(|(_, text)| text.contains(&needle)).map(|(name, _)| name.to_string()));
        for file in ["cmdline", "environ"] {
            found
                .extend(processes(file).iter().filter(|(_, content)| holds(content, &needle)).map(|_| file.to_owned()));
        }
    }
    found
}

#[tokio::test]
async fn a_marked_token_is_found_nowhere_although_commands_print_save_and_daemonise_it() {
    let (issuer, model, host) = (Issuer::start().await, Model::start().await, "https://x:$TOKEN@git.test/a");
    let mut server = Server::prepare().on_sqlite();
    server.env.push(("GLOVEBOX_LOG".into(), "trace".into()));
    let project =
        issuer.config("setup = 'echo \"[$TOKEN]\" > /setup-saw'") + "file = '~/.tool/auth'\ntemplate = 'key: {token}'";
    let server = server.start(&(model.config() + &project)).await;
    let session = issuer.sign_in(&server, "alice").await.new_session().await;
    let (token, mut stream) = (issuer.latest_token(), session.stream(0).await);
    assert_eq!(session.sh(DIGEST_OF_TOKEN).await, digest(&token));
    session.sh("sed -i s/key/other/ ~/.tool/auth").await;
    assert_eq!(session.sh("cat /setup-saw ~/.tool/auth").await, "[]\nkey: [redacted]");

    for command in [
        "echo $TOKEN",
        "env",
        "echo $TOKEN | base64",
        "printf x:$TOKEN | base64 -w0",
        "echo $TOKEN | od -tx1",
        "echo $TOKEN | od -c",
        "echo $TOKEN | cut -c5-60; echo end",
        "echo ${TOKEN:0:30}; sleep 0.1; echo ${TOKEN:30}",
        "echo $TOKEN | grep --color=always ess",
        "setsid nohup bash -c 'echo $TOKEN; sleep 600' & sleep 0.2",
    ] {
        assert_contains(&session.sh(command).await, "[redacted]");
    }
    let saved = session
        .sh(&format!(
            "git init -q r; git -C r remote add o {host}; (echo $TOKEN | base64; env) > /tmp/dump; wc -c < /tmp/dump"
        ))
        .await;
    assert_contains(&saved, "It is now masked in: ");
    assert!(saved.contains("/tmp/dump") && saved.contains("/workspace/r/.git/config"));
    assert_eq!(session.sh("wc -c < /tmp/dump").await, saved.lines().next().unwrap());
    assert_contains(&session.sh("git -C r remote -v").await, &format!("x:{}@", "*".repeat(token.len())));
    session.start("echo $TOKEN > stopped; echo waiting; sleep 600", "waiting").await;
    assert_eq!(search(&token[10..40], &server, &[]).iter().filter(|place| *place == "cmdline").count(), 0);
    session.act("stop").await;

    model.will([say(&format!("It is {token}.")).and_call("bash", json!({ "command": format!(": {token}") }))]);
    let echoed = token.clone();
    model.otherwise(move |_| fail(400, None, &echoed));
    session.ask(&format!("Is it {token}?")).await;
    stream.until(|event| event["reason"] == "error").await;
    let requests = model.requests().iter().map(|request| request.body.to_string()).collect();
    let page = session.client.visit(&session.path("")).await.text().await.unwrap();
    let texts = [
        ("browser", json!(stream.seen).to_string() + &stream.text("output_delta") + &stream.text("text_delta") + &page),
        ("model", requests),
    ];
    assert_eq!(search(&token[10..40], &server, &texts), [] as [String; 0]);

    // The same search finds what nothing knows to be secret. It ends in a word, because digits at the end of a line
    // may begin a token's hex dump, and live output then waits for the next line.
    let planted = format!("{:032x}-planted", rand::random::<u128>());
    session.ask(&planted).await;
    session.attach("planted", planted.clone()).await;
    session.start(&format!("echo {planted} | tee file; P={planted} exec -a {planted} sleep 600"), &planted).await;
    stream.until(|event| event.to_string().contains(&planted)).await;
    let texts = [("browser", json!(stream.seen).to_string()), ("model", model.last_request().body.to_string())];
    until("the planted process", async || search(&planted, &server, &[]).contains(&"environ".to_owned())).await;
    let found = search(&planted, &server, &texts).join(" ");
    for place in ["glovebox.db", "/blobs/", "/l/", "browser", "model", "cmdline"] {
        assert_contains(&found, place);
    }
}

#[tokio::test]
async fn no_checkpoint_keeps_what_a_running_or_interrupted_command_wrote() {
    let mut host = Host::start(Account::Current, &[]).await;
    let (sandbox, secret, stop) = (host.sandbox("a").await, "dummy-secret-0123456789", CancellationToken::new());
    let (to_mask, data) = (vec![WireSecret(secret.into())], host.folder.join("data"));
    let env = vec![("KEY".to_owned().try_into().unwrap(), secret.into())];
    let command = Command {
        env,
        secrets: Secrets { to_mask: to_mask.clone(), ..Secrets::default() },
        ..Command::new("echo $KEY > saved; sleep 600")
    };
    let mut ignore = |_: &[u8]| {};
    let meanwhile = async {
        until("the file", async || files_holding(&data, secret).len() == 1).await;
        sandbox.checkpoint(&to_mask).await.unwrap();
        assert_eq!(files_holding(&data, secret).len(), 1);
        host.daemon.end(rustix::process::Signal::KILL);
    };
    assert!(tokio::join!(sandbox.run(command, &mut ignore, &stop), meanwhile).0.is_err());
    host.restart().await;
    sandbox.checkpoint(&to_mask).await.unwrap();
    assert!(files_holding(&data, secret).is_empty());
}

#[tokio::test]
async fn the_shapes_of_other_secrets_never_reach_the_model() {
    let model = Model::start().await;
    let (authority, mut server) = (Authority::default(), Server::prepare());
    server
        .restart_with(&format!(
            "{}[projects.default]\nfiles = {{ '/key' = '{}' }}",
            model.config(),
            authority.path("tls.key")
        ))
        .await;
    let (session, key) = (server.session().await, std::fs::read_to_string(authority.path("tls.key")).unwrap());
    model.calls(&session, "read", json!({ "path": "/key" })).await;
    model.calls(&session, "bash", json!({ "command": "cat /key; cp /key copy" })).await;
    assert_contains(model.last_request().last_text(), "PRIVATE KEY-----[redacted]");
    assert!(
        !(model.last_request().body.to_string() + &json!(session.events().await).to_string())
            .contains(key.lines().nth(2).unwrap())
    );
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
async fn a_token_is_refreshed_and_the_old_one_stays_masked() {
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
}

#[tokio::test]
async fn a_refreshed_token_is_withheld_while_its_holder_cannot_be_checked() {
    let issuer = Issuer::start().await;
    issuer.behaviour().lifetime = Some(2);
    let server = Server::with(&issuer.config("")).await;
    let session = issuer.sign_in(&server, "alice").await.new_session().await;
    issuer.behaviour().wrong_key = true;
    issuer.behaviour().lifetime = None;
    until("the token to go", async || session.sh("echo \"<$TOKEN>\"").await.starts_with("<>")).await;
    assert!(issuer.behaviour().refreshes > 0);
}

#[tokio::test]
async fn a_secret_that_is_a_word_ruins_no_file() {
    let server = Server::with("[projects.a]\ncredentials = [{ env = 'PGPASSWORD', secret = 'postgres' }]").await;
    let session = server.session().await;
    session.sh("echo 'image: postgres' > compose.yml").await;
    assert_eq!(session.sh("rev compose.yml").await, "sergtsop :egami");
}
