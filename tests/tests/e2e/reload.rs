//! SIGHUP: what changes at once, what goes on, and what is refused.

use std::sync::Arc;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use glovebox_tests::alerts::{HOOK_SECRET, group, source};
use glovebox_tests::client::{Session, field, text};
use glovebox_tests::model::{Model, bash};
use glovebox_tests::server::Server;
use glovebox_tests::team::Team;
use glovebox_tests::tls::Authority;
use glovebox_tests::upstream::Upstream;
use glovebox_tests::{Listening, Value, assert_contains, json, listen, saying, write_files};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// What a running command waits for, on a connection that must outlast the reload.
struct Pause {
    listening: Listening,
    permits: Arc<Semaphore>,
}

impl Pause {
    async fn start() -> Self {
        let permits = Arc::new(Semaphore::new(0));
        let own = permits.clone();
        let answer = async move || {
            let end =
                stream::once(async move { own.acquire().await.map(|permit| permit.forget()).map(|()| "went on\n") });
            Body::from_stream(stream::iter([Ok("waiting\n")]).chain(end))
        };
        Self { listening: listen(axum::Router::new().fallback(answer)).await, permits }
    }

    fn key(&self) -> String {
        format!("pass_through = ['127.0.0.1:{}']\n", self.listening.port)
    }

    fn command(&self) -> String {
        format!("curl -sN {}", self.listening.url)
    }

    async fn end(&self, session: &Session, message: &Value) -> String {
        self.permits.add_permits(1);
        let output = session.output_of(message).await;
        assert_contains(&output, "went on");
        output
    }
}

#[tokio::test]
async fn a_mistake_changes_nothing_and_a_sound_file_adds_projects_models_and_alerts() {
    let (model, pause) = (Model::start().await, Pause::start().await);
    let server = Server::with(&format!("[projects.a]\n{}", pause.key())).await;
    let user = server.local_user().await;
    let session = user.new_session().await;
    let running = session.start(&pause.command(), "waiting").await;
    for (config, told) in [
        (
            "[projects.b]\nnetwrok = []\nsandbox = 'big'",
            &["line 2: `projects.b.netwrok`", "line 3: `projects.b.sandbox`"][..],
        ),
        (
            "lease = '1m'\n[projects.b]\n[sandboxes.default]\nmax_total = 9",
            &["line 1: `lease`: a reload cannot", "`sandboxes`"],
        ),
        (
            "[projects.b]\n[login.a]\nissuer = 'http://127.0.0.1:1'\nclient_id = 'x'\nallow = ['*']",
            &["the first provider"],
        ),
        ("[projects.b]\ndocker_network = 'x'", &["line 2: `projects.b.docker_network`", "is not Docker"]),
        ("metrics_token = { file = '/usr/bin/ldd' }\n[projects.b]", &["only a start can hide it"]),
    ] {
        let said = server.reload(config).await;
        told.iter().chain(&["nothing is reloaded"]).for_each(|part| assert_contains(&said, part));
        assert_eq!(user.ok("GET", "/account", Value::Null).await["projects"], json!(["a"]));
    }

    write_files(&server.folder, &[("new/note", "of the new source")]);
    let projects =
        format!("[projects.a]\n{}env.ADDED = 'yes'\n[projects.default]\nsources = [{{ path = 'new' }}]\n", pause.key());
    server.reload_well(&format!("{}{projects}{}", model.config(), source())).await;
    pause.end(&session, &running).await;
    assert_eq!(session.sh("echo $ADDED").await, "yes");
    assert_eq!(field(&session.ask("Hello").await, "assistant_message", "text"), ["Done."]);
    assert_eq!(user.new_session().await.sh("cat new/note").await, "of the new source");
    server.deliver(&group("Late", "critical", &["web@1"])).await;
    user.until_investigated("Late").await;

    server.reload_well(&format!("{projects}{}", source().replace(HOOK_SECRET, "another-dummy-secret"))).await;
    assert_eq!(server.try_deliver(&group("Later", "critical", &["web@1"])).await, 401);
}

#[tokio::test]
async fn a_running_command_loses_what_is_taken_away_and_keeps_the_rest() {
    let (kept, other) = (Upstream::start(&Authority::default()).await, saying("other").await);
    let (url, pause) = (&kept.plain.url, Pause::start().await);
    let config = |keys: &str| format!("[projects.a]\nenv = {{ URL = '{url}' }}\n{}{keys}", pause.key());
    let listed = format!("network = ['127.0.0.1:{}']\n", kept.plain.port);
    let service = |keys: &str| format!("services.api = {{ kind = 'http', url = '{url}', {keys} }}");
    let (server, post) = (Server::with("").await, "curl -s -X POST $URL/a");
    let user = server.local_user().await;
    for (before, after, request, is_sent) in [
        (format!("{listed}writes = 'allow'"), format!("{listed}writes = 'deny'"), post, false),
        (format!("{listed}writes = 'allow'"), listed.clone(), post, false),
        (format!("{listed}reads = ['POST /a']"), listed.clone(), post, false),
        (service("secret = 'dummy-token'"), listed.clone(), "curl -s $URL/a", false),
        (service("secret = 'dummy-token'"), service("secret = 'dummy-other'"), "curl -s $URL/a", false),
        (listed.clone(), String::new(), "curl -s $URL/a", false),
        (format!("{listed}writes = 'allow'"), format!("{listed}writes = 'allow'\ninstructions = 'x'"), post, true),
        (service("secret = 'dummy-token'"), service("secret = 'dummy-token', writes = 'deny'"), "curl -s $URL/a", true),
    ] {
        server.reload_well(&config(&before)).await;
        let session = user.new_session().await;
        let running = session.start(&format!("{request}; {}; {request}", pause.command()), "waiting").await;
        assert_eq!(kept.take().len(), 1, "{before}");
        server.reload_well(&config(&after)).await;
        pause.end(&session, &running).await;
        assert_eq!(kept.take().len(), usize::from(is_sent), "from {before} to {after}");
    }

    // An open connection is cut only if it is no longer allowed.
    let session = user.new_session().await;
    server
        .reload_well(&config(&format!("network = ['127.0.0.1:{}', '127.0.0.1:{}']", kept.plain.port, other.port)))
        .await;
    let watch = format!("curl -sN $URL/watch & {}; kill -0 $! && echo still open; wait; echo cut", pause.command());
    let running = session.start(&watch, "first event").await;
    server.reload_well(&config(&listed)).await;
    pause.permits.add_permits(1);
    session.stream(running["seq"].as_u64().unwrap()).await.until_text("output_delta", "still open").await;
    server.reload_well(&config("")).await;
    assert_contains(&session.output_of(&running).await, "cut");

    server.reload_well(&config(&listed)).await;
    let (message, _) = session.until_held(post).await;
    server.reload_well(&config(&format!("{listed}writes = 'deny'"))).await;
    assert_contains(&session.output_of(&message).await, "no longer allows that");

    let upgrade = "printf 'GET /socket HTTP/1.1\\r\\nHost: 127.0.0.1:PORT\\r\\nConnection: upgrade\\r\\nUpgrade: websocket\\r\\n\
                   Sec-WebSocket-Version: 13\\r\\nSec-WebSocket-Key: a\\r\\n\\r\\n'";
    for first_bytes in ["head -c 99 /dev/zero", upgrade] {
        server.reload_well(&config(&listed)).await;
        let connect = format!("exec 3<>/dev/tcp/127.0.0.1/PORT; {first_bytes} >&3; read <&3; echo open; sleep 600");
        let (message, held) = session.until_held(&connect.replace("PORT", &kept.plain.port.to_string())).await;
        session.decide(&held, true).await;
        session.stream(message["seq"].as_u64().unwrap()).await.until_text("output_delta", "open").await;
        server.reload_well(&config(&format!("{listed}writes = 'deny'"))).await;
        assert_contains(&session.output_of(&message).await, "The command was ended for its connection");
    }
    assert_eq!(kept.take(), [""; 0]);
}

#[tokio::test]
async fn work_that_cannot_be_given_its_new_network_is_ended() {
    let pools = "[sandboxes.default]\n[sandboxes.other]\nbackend = 'virtual'\n[projects.a]\n";
    let server = Server::with(&format!("{pools}network = ['a.test']")).await;
    let session = server.session().await;
    let running = session.start("echo began; sleep 600", "began").await;
    server.reload_well(&format!("{pools}sandbox = 'other'")).await;
    assert_eq!(field(&session.finish(&running).await, "turn_finished", "reason"), ["stopped"]);

    let setup = "setup = 'echo began; for i in $(seq 600); do sleep 1; echo tick; done'\n";
    server.reload_well(&format!("{pools}{setup}network = ['a.test']")).await;
    let session = session.client.new_session().await;
    let (mut stream, message) = (session.stream(0).await, session.send("!true").await);
    stream.until(|event| event["progress"].as_str().is_some_and(|text| text.contains("began"))).await;
    let more =
        "network = ['b.test', 'a.test']\nwrites = 'allow'\nservices.m = { kind = 'loki', url = 'http://c.test' }";
    server.reload_well(&format!("{pools}{setup}{more}")).await;
    let ticks = |event: &Value| event["progress"].as_str().map_or(0, |text| text.matches("tick").count());
    stream.until(|event| ticks(event) > 2).await;
    server.reload_well(&format!("{pools}{setup}")).await;
    assert_contains(&session.output_of(&message).await, "`setup` was ended");
}

#[tokio::test]
async fn whoever_is_no_longer_admitted_is_out_at_once() {
    let pause = Pause::start().await;
    let team = Team::start(&pause.key()).await;
    let config = |more| Team::config(&team.issuer, &team.model, &(pause.key() + more));
    let (alices, carols) = (team.alice.new_session().await, team.carol.new_session().await);
    let (hers, mut socket) = (alices.start(&pause.command(), "waiting").await, carols.stream(0).await);
    let sleep = glovebox_tests::process::unique_seconds();
    carols.start(&format!("echo began; sleep {sleep}"), "began").await;

    team.server.reload_well(&config("").replace("allow = ['*']", "allow = ['group:ops']")).await;
    assert_eq!(team.carol.call("GET", "/account", Value::Null).await.0, 401);
    socket.until_closed().await;
    glovebox_tests::until("her command to end", async || !glovebox_tests::process::is_running(&sleep)).await;
    assert_eq!(text(&alices.get("").await["state"]), "working");
    pause.end(&alices, &hers).await;

    let gate = CancellationToken::new();
    team.model.will([bash("echo ran").held_by(&gate)]);
    let message = alices.send("Look").await;
    glovebox_tests::until("the request", async || !team.model.requests().is_empty()).await;
    team.server.reload_well(&config("disabled_tools = ['bash']")).await;
    gate.cancel();
    assert_contains(&alices.output_of(&message).await, "switched this tool off");
}
