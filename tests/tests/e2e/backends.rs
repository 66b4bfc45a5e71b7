//! One contract for every backend, and what is particular to Fly's.

use std::sync::atomic::Ordering;

use futures_util::{StreamExt, TryStreamExt, stream};
use glovebox_tests::client::text;
use glovebox_tests::fly::{Fly, HANG_UP};
use glovebox_tests::host::{Host, TOKEN, connect, run, sh};
use glovebox_tests::process::Account;
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json, tool};
use sandbox_client::{Backend, ByteStream, Command, Error, Notice, Sandbox, Spec};
use tokio_util::sync::CancellationToken;

fn bytes(content: &[u8]) -> ByteStream {
    stream::iter([Ok(content.to_vec().into())]).boxed()
}

async fn read(sandbox: &dyn Sandbox, path: &str) -> Result<Vec<u8>, Error> {
    Ok(sandbox.read(path).await?.map_ok(Vec::from).try_concat().await.unwrap())
}

async fn contract(backend: &dyn Backend) {
    let prefix = format!("gb-test-{:08x}-", rand::random::<u32>());
    let spec = |name| Spec { name: format!("{prefix}{name}"), ..Spec::default() };
    let (sandbox, other) = (backend.create(&spec("a")).await.unwrap(), backend.create(&spec("b")).await.unwrap());
    assert_eq!(backend.list(&prefix).await.unwrap().len(), 2);
    commands(&*sandbox).await;
    files_and_checkpoints(&*sandbox).await;
    assert_eq!(sh(&*other, "test -e ~/kept || echo separate").await, "separate");
    assert_eq!(sh(&*other, "getent ahostsv4 example.com || echo closed").await, "closed");

    for name in ["a", "b", "b"] {
        backend.destroy(&spec(name).name).await.unwrap();
    }
    assert!(backend.list(&prefix).await.unwrap().is_empty());
    assert!(matches!(
        sandbox.run(Command::new("true"), &mut |_| {}, &CancellationToken::new()).await,
        Err(Error::Gone)
    ));
    assert!(matches!(read(&*sandbox, "/etc/hosts").await, Err(Error::Gone)));
}

async fn commands(sandbox: &dyn Sandbox) {
    let (exit, output) = run(sandbox, Command::new("echo a; echo b >&2; cat; exit 7")).await;
    assert_eq!((exit.code, output.as_str(), exit.notices), (Some(7), "a\nb\n", Vec::new()));

    let env = vec![("VALUE".to_owned().try_into().unwrap(), "two\nlines; $(false) é".into())];
    let command = Command { env, stdin: Some(bytes(&[0; 300_000])), ..Command::new("echo \"$VALUE\"; wc -c") };
    assert_eq!(run(sandbox, command).await.1, "two\nlines; $(false) é\n300000\n");
    assert_eq!(sh(sandbox, "echo \"[$VALUE]\"").await, "[]");

    let (exit, _) = run(sandbox, Command::new("setsid nohup sleep 601 & (sleep 601; :) & sleep 0.2")).await;
    assert!(matches!(exit.notices[..], [Notice::LeftoversEnded { .. }]), "{exit:?}");
    let stop = CancellationToken::new();
    let exit = sandbox.run(Command::new("setsid sleep 601 & echo started; wait"), &mut |_| stop.cancel(), &stop).await;
    assert_eq!(exit.unwrap().code, None);
    assert_eq!(sh(sandbox, "grep -lsaP 'sleep\\x00601' /proc/[0-9]*/cmdline | wc -l").await, "0");
}

async fn files_and_checkpoints(sandbox: &dyn Sandbox) {
    let home = sh(sandbox, "echo old > ~/kept; chmod 750 ~/kept; echo ~").await;
    let (kept, new, content) = (format!("{home}/kept"), format!("{home}/a b/ü"), Vec::from_iter(0..=255));
    let checkpoint = sandbox.checkpoint(&[]).await.unwrap();
    sandbox.write(&kept, 3, bytes(b"new")).await.unwrap();
    sandbox.write(&new, 256, bytes(&content)).await.unwrap();
    assert_eq!(read(sandbox, &new).await.unwrap(), content);
    assert_eq!(sh(sandbox, "stat -c %a ~/kept").await, "750");

    let later = sandbox.checkpoint(&[]).await.unwrap();
    assert_eq!(sandbox.checkpoints().await.unwrap()[..2], [later.clone(), checkpoint.clone()]);
    assert!(matches!(sandbox.restore("v99999").await, Err(Error::Failed(_))));
    sandbox.restore(&checkpoint).await.unwrap();
    assert_eq!(sh(sandbox, "cat ~/kept").await, "old");
    assert!(matches!(read(sandbox, &new).await, Err(Error::NoSuchFile { .. })));
    sandbox.restore(&later).await.unwrap();
    assert_eq!(sh(sandbox, "cat ~/kept").await, "new");
}

#[tokio::test]
async fn the_host_keeps_the_contract() {
    for (account, flags) in
        [(Account::Current, &[][..]), (Account::Ordinary, &[]), (Account::Current, &["--no-extensions"])]
    {
        contract(&Host::start(account, flags).await.backend().await).await;
    }
}

#[tokio::test]
async fn the_imitation_of_fly_keeps_the_contract() {
    let fly = Fly::start().await;
    contract(&connect(&fly.front.url, TOKEN).await).await;
}

#[tokio::test]
#[ignore = "needs Fly's real service; scripts/test runs it when SPRITES_TOKEN is set"]
async fn the_real_fly_keeps_the_contract() {
    contract(&connect("https://api.sprites.dev", &std::env::var("SPRITES_TOKEN").unwrap()).await).await;
}

#[tokio::test]
async fn flys_own_sdk_passes_against_the_host() {
    let host = Host::start(Account::Current, &[]).await;
    let mut python = std::process::Command::new(tool("sdk/bin/python"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/sprites_sdk.py")).args([&host.url, TOKEN]).env_clear();
    assert_contains(&glovebox_tests::process::run(python.env("SPRITES_CLIENT_SIGNALS", "0")), "the SDK is content");
}

#[tokio::test]
async fn a_session_on_fly_copes_with_its_habits() {
    let fly = Fly::start().await;
    let project = "[projects.default]\nsources = [{ path = 'app' }]\nfiles = { '~/.rc' = 'app/x' }\nsetup = 'touch app/built'\n\
                   credentials = [{ env = 'KEY', secret = 'dummy-team-secret' }]";
    let server = Server::prepare().files(&[("app/x", "x\n")]).start(&(fly.config() + project)).await;
    let session = server.session().await;
    let harmless = session.run("id -u; cat ~/.rc; ls app; echo ${#KEY} 2>/dev/null").await;
    assert_eq!((&harmless["output"], &harmless["undoable"]), (&json!("1000\nx\nbuilt\nx\n17\n"), &json!(false)));
    assert_eq!(session.try_undo(&harmless["call_id"]).await.0, 409);

    session.prove_sandboxed().await;
    let destructive = session.run("rm -r app").await;
    assert_eq!(session.get("/undo").await["call_ids"], json!([destructive["call_id"]]));
    session.undo(&destructive["call_id"]).await;
    assert_eq!(session.sh("cat app/x").await, "x");
    fly.traffic.refuse_checkpoints.store(true, Ordering::Relaxed);
    assert_eq!(session.run("echo > app/x").await["undoable"], false);

    assert_contains(&session.sh("head -c 2000000 /dev/zero | tr '\\0' x").await, "bytes of this output");
    let cut_off = session.run(&format!("echo once >> count; echo {HANG_UP}")).await;
    assert!(cut_off["is_error"] == true && cut_off["exit_code"].is_null());
    assert_contains(text(&cut_off["output"]), "outcome is unknown");
    assert_eq!(session.sh("cat count").await, "once");

    assert_eq!(fly.host.backend().await.list("").await.unwrap().len(), 1);
    let traffic = fly.traffic.log.lock().unwrap().join("\n");
    assert_contains(&traffic, r#"{"rules":[{"domain":"*","action":"deny"}]}"#);
    assert!(!traffic.contains("dummy-team-secret") && !traffic.contains("count+"));
}

#[tokio::test]
async fn what_a_backend_cannot_enforce_stops_the_start() {
    let host = Host::start(Account::Current, &["--no-extensions"]).await;
    let config = host.config() + "[projects.a]\nnetwork = ['db.internal:5432']";
    assert_contains(&Server::prepare().refusal(&config).await, "filters by name alone");
    assert_contains(
        &Server::prepare().refusal(&host.config().replace(TOKEN, "wrong")).await,
        "token is missing or wrong",
    );
}
