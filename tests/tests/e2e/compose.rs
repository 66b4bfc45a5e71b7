//! docker-compose.yml, on a real Docker engine.

use glovebox_tests::client::{Client, field, text};
use glovebox_tests::compose::Compose;
use glovebox_tests::gitea::Gitea;
use glovebox_tests::model::{Model, bash};
use glovebox_tests::upstream::Relay;
use glovebox_tests::{Value, assert_contains, write_files};

const DOCS: &str = include_str!("../../../docs/self-hosting.md");

/// The block of shell code that starts with this comment.
fn documented(comment: &str) -> &'static str {
    DOCS.split("```sh\n").find(|block| block.starts_with(comment)).unwrap().split("```").next().unwrap()
}

#[tokio::test]
#[ignore = "builds five images; run scripts/test-slow"]
async fn compose_serves_with_no_edit_takes_a_provider_and_keeps_everything() {
    let compose = Compose::prepare();
    compose.sh("docker compose up --build --wait --quiet-pull").await;
    let session = compose.local_user().await.new_session().await;
    session.prove_sandboxed().await;
    session.sh("type git curl jq rg python3 psql dig && triage --version").await;
    let step = session
        .run("rm /usr/bin/jq && useradd x && install -o x -g x -m 2750 -d /srv/x && chmod u+s /usr/bin/env")
        .await;
    assert_eq!(step["exit_code"], 0, "{step}");
    session.undo(&step["call_id"]).await;
    assert_eq!(session.sh("jq -n 1; ls /secrets /data 2>/dev/null || true").await, "1");
    session.start("echo started; sleep 600", "started").await;
    assert_eq!(session.act("stop").await["state"], "idle");
    assert_contains(&session.output("python3 -c 'bytearray(3 << 30)'").await, "memory limit");

    let status = compose.sh("docker compose exec -T server grep -E '^(Uid|CapBnd)' /proc/1/status").await;
    assert!(status.contains("Uid:\t10001") && status.ends_with("0000000000000000"), "{status}");
    let facts = "docker inspect --format '{{.HostConfig.Privileged}} {{.HostConfig.PortBindings}}' $(docker compose ps -q sandbox-host)";
    assert_eq!(compose.sh(facts).await, "false map[]");
    assert!(!compose.sh("docker compose exec -T sandbox-host cat /proc/mounts").await.contains("database"));
    let knock = r#"address=$(docker inspect --format '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}' $(docker compose ps -q postgres))
        for from in server sandbox-host; do docker compose exec -T $from timeout 3 bash -c "true </dev/tcp/$address/5432" && echo $from || true; done"#;
    assert_eq!(compose.sh(knock).await, "server");

    // The machine's own services, at the gateway of this project's network.
    let gateway =
        "docker network inspect --format '{{(index .IPAM.Config 0).Gateway}}' ${COMPOSE_PROJECT_NAME}_sandboxes";
    let address = compose.sh(gateway).await;
    let (gitea, model) = (Gitea::start_as(&address).await, Model::start().await);
    let to_model = Relay::from(&address, model.server.port).await;
    let client = gitea.register(&compose.url()).await;
    let settings = [
        format!(
            "OPENAI_BASE_URL={}/v1\nGLOVEBOX_MODEL=scripted\nGLOVEBOX_NETWORK={address}:{}",
            to_model.listening.url, gitea.port
        ),
        format!(
            "GLOVEBOX_LOGIN_NAME=forge\nGLOVEBOX_LOGIN_ISSUER={}\nGLOVEBOX_LOGIN_ALLOW=email:alice@example.test",
            gitea.url
        ),
        format!(
            "GLOVEBOX_LOGIN_CLIENT_ID={}\nGLOVEBOX_LOGIN_CLIENT_SECRET={}",
            client["client_id"], client["client_secret"]
        ),
        "GLOVEBOX_LOGIN_TOKEN_ENV=FORGE_TOKEN\n".to_owned(),
    ];
    let project = format!("[projects.shop]\nenv = {{ FORGE = '{}' }}", gitea.url);
    write_files(
        &compose.folder,
        &[(".env", &settings.join("\n")), ("config/glovebox.toml", &project), ("sources/shop/a.txt", "source\n")],
    );
    compose.sh("docker compose up --wait").await;
    model.will([bash("uname -r")]);
    assert_contains(&compose.sh("docker compose exec -T server glovebox doctor").await, "PostgreSQL");

    let session = gitea.sign_in_with(Client::new(&compose.url()), "alice").await.new_session().await;
    model.will([bash(r#"curl -sS -H "Authorization: Bearer $FORGE_TOKEN" $FORGE/api/v1/user | jq -r .login | tee out/who; cat shop/*"#)]);
    assert_eq!(field(&session.ask("Who am I?").await, "tool_finished", "output"), ["alice\nsource\n"]);
    write_files(&compose.folder, &[("config/glovebox.toml", &project.replace("{ ", "{ ADDED = 'yes', "))]);
    compose.sh("docker compose exec -T server sh -c 'kill -HUP 1'").await;
    glovebox_tests::until("the reload", async || session.sh("echo $ADDED").await == "yes").await;
    session.attach("trace", "attached\n").await;
    session.undo(&session.run("rm -r shop").await["call_id"]).await;
    session.act("archive").await;
    session.act("revive").await;
    session.sh("echo scratch > note").await;

    let events = session.events().await;
    let look = async || session.sh("cat shop/* out/who attachments/trace; cat note 2>/dev/null || echo none").await;
    compose.sh("docker compose down; docker compose up --wait").await;
    assert_eq!((session.events().await, look().await), (events, "source\nalice\nattached\nscratch".into()));

    compose.sh(documented("# Back up")).await;
    compose.sh("docker compose down --volumes").await;
    compose.sh(documented("# Restore")).await;
    assert_eq!(look().await, "source\nalice\nattached\nnone");
    assert_eq!(text(&session.client.ok("GET", "/account", Value::Null).await["connections"][0]["account"]), "alice");
}
