//! One contract for every backend, and what is particular to Fly's.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use futures_util::{StreamExt, TryStreamExt, stream};
use glovebox_tests::client::text;
use glovebox_tests::docker::{Image, OwnEngine, TOOLS};
use glovebox_tests::fly::{Fly, HANG_UP};
use glovebox_tests::host::{Host, TOKEN, connect_to_fly, run, sh};
use glovebox_tests::kubernetes::Release;
use glovebox_tests::process::{self, Account, Scratch, binary, not_as_root, unique_seconds};
use glovebox_tests::server::Server;
use glovebox_tests::{PATIENCE, assert_contains, holds, json, saying, tool, until, write_files};
use sandbox_client::kubernetes::{self, Kubernetes};
use sandbox_client::local::Local;
use sandbox_client::virtual_shell::{Settings, VirtualShell};
use sandbox_client::{
    Backend, ByteStream, Capabilities, Command, Error, FileKind, NetworkAccess, ROOT, Sandbox, SandboxSpec,
};
use sandbox_protocol::{ChangeKind, Notice};
use tokio_util::sync::CancellationToken;

const PREFIX: &str = "gb-test-";

fn bytes(content: &[u8]) -> ByteStream {
    stream::iter([Ok(content.to_vec().into())]).boxed()
}

async fn read(sandbox: &dyn Sandbox, path: &str) -> Result<Vec<u8>, Error> {
    Ok(sandbox.read(path).await?.map_ok(Vec::from).try_concat().await.unwrap())
}

/// What a backend declares decides what is asked of it. Nothing is touched outside its own `/workspace`.
pub async fn contract(backend: &dyn Backend) {
    let (prefix, can) = (format!("{PREFIX}{:08x}-", rand::random::<u32>()), backend.capabilities());
    let spec = |name| SandboxSpec { name: format!("{prefix}{name}"), ..SandboxSpec::default() };
    let (sandbox, other) = (backend.create(&spec("a")).await.unwrap(), backend.create(&spec("b")).await.unwrap());
    assert_eq!(backend.list(&prefix).await.unwrap().len(), 2);
    commands(&*sandbox).await;
    files(&*sandbox).await;
    if can.programs {
        processes(&*sandbox).await;
    }
    match can.checkpoints {
        true => checkpoints(&*sandbox, can).await,
        false => assert!(matches!(sandbox.checkpoint(&[]).await, Err(Error::Unsupported(_)))),
    }
    assert_eq!(sh(&*other, &format!("test -e {ROOT}/workspace/kept || echo separate")).await, "separate");

    let (outside, file) = (saying("reached").await, tempfile::NamedTempFile::new().unwrap());
    let connect =
        format!("(exec 3<>/dev/tcp/127.0.0.1/{}; echo -e 'GET / HTTP/1.0\\r\\n\\r' >&3; cat <&3)", outside.port);
    assert_eq!(run(&*other, Command::new(connect)).await.1.contains("reached"), can.reach == NetworkAccess::Anything);
    assert_eq!(sh(&*other, &format!("test -e {}; echo $?", file.path().display())).await == "1", can.isolated);
    let list = sandbox_protocol::Network { allowed: vec!["example.com".parse().unwrap()], gated_except: None };
    assert_eq!(other.set_network(&list).await.is_ok(), can.reach == NetworkAccess::Listed);

    for name in ["a", "b", "b"] {
        backend.destroy(&spec(name).name).await.unwrap();
    }
    assert!(backend.list(&prefix).await.unwrap().is_empty());
    assert!(matches!(
        sandbox.run(Command::new("true"), &mut |_| {}, &CancellationToken::new()).await,
        Err(Error::Gone)
    ));
    assert!(matches!(read(&*sandbox, "/etc/hosts").await, Err(Error::Gone)));
    assert!(matches!(sandbox.checkpoints().await, Err(Error::Gone)));
}

async fn commands(sandbox: &dyn Sandbox) {
    let (exit, output) = run(sandbox, Command::new("echo a; echo b >&2; cat; exit 7")).await;
    assert_eq!((exit.code, output.as_str(), exit.notices), (Some(7), "a\nb\n", Vec::new()));
    let env = vec![("VALUE".to_owned().try_into().unwrap(), "two\nlines; $(false) é".into())];
    assert_eq!(run(sandbox, Command { env, ..Command::new("echo \"$VALUE\"") }).await.1, "two\nlines; $(false) é\n");
    assert_eq!(sh(sandbox, "echo \"[$VALUE]\"").await, "[]");
    assert!(matches!(
        sandbox.run(Command::new("a\0"), &mut |_| {}, &CancellationToken::new()).await,
        Err(Error::NulInCommand)
    ));

    for endless in ["sleep 60", "while :; do :; done"] {
        let stop = CancellationToken::new();
        let exit = sandbox.run(Command::new(format!("echo started; {endless}")), &mut |_| stop.cancel(), &stop).await;
        assert_eq!(exit.unwrap().code, None);
    }
}

async fn processes(sandbox: &dyn Sandbox) {
    let seconds = unique_seconds();
    let count = format!("grep -lsaP 'sleep\\x00{seconds}' /proc/[0-9]*/cmdline | wc -l");
    let (exit, _) =
        run(sandbox, Command::new(format!("setsid sleep {seconds} & (sleep {seconds}; :) & sleep 0.2"))).await;
    assert!(matches!(exit.notices[..], [Notice::LeftoversEnded { .. }]), "{exit:?}");
    assert_eq!(sh(sandbox, &count).await, "0");

    assert_eq!(run(sandbox, Command::new("trap 'kill 0' EXIT; echo done")).await.1, "done\n");

    // The end of one command leaves another's processes alone.
    let (stop, started, go) = (CancellationToken::new(), CancellationToken::new(), format!("{ROOT}/workspace/go"));
    let daemon = format!("until [ -e {go} ]; do sleep 0.05; done; rm {go}; echo survived; sleep {seconds}");
    let script = Command::new(format!("(setsid bash -c '{daemon}' &); echo started; sleep {seconds}"));
    let meanwhile = async {
        started.cancelled().await;
        sh(sandbox, "true").await;
        sandbox.write("/workspace/go", 0, bytes(b"")).await.unwrap();
    };
    let mut on_output = |bytes: &[u8]| if holds(bytes, "survived") { stop.cancel() } else { started.cancel() };
    assert_eq!(tokio::join!(sandbox.run(script, &mut on_output, &stop), meanwhile).0.unwrap().code, None);
    assert_eq!(sh(sandbox, &count).await, "0");
}

async fn files(sandbox: &dyn Sandbox) {
    let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(4);
    header.set_mode(0o750);
    tar.append_data(&mut header, "workspace/kept", &b"one\n"[..]).unwrap();
    header.set_size(0);
    header.set_entry_type(tar::EntryType::Symlink);
    tar.append_link(&mut header, "workspace/link", "kept").unwrap();
    sandbox.unpack(bytes(&tar.into_inner().unwrap())).await.unwrap();
    assert_eq!(read(sandbox, "/workspace/link").await.unwrap(), b"one\n");

    let (path, content) =
        (format!("/workspace/a b/{}", "ü".repeat(100)), Vec::from_iter((0..=255).cycle().take(300_000)));
    sandbox.write(&path, content.len() as u64, bytes(&content)).await.unwrap();
    assert!(read(sandbox, &path).await.unwrap() == content);
    sandbox.write("/workspace/kept", 3, bytes(b"old")).await.unwrap();
    assert_eq!(sh(sandbox, &format!("cd {ROOT}/workspace; test -x kept && cat kept")).await, "old");

    let listed = sandbox.list("/workspace").await.unwrap();
    let outline: Vec<_> = listed.iter().map(|file| (file.name.as_str(), file.kind)).collect();
    assert_eq!(outline, [("a b", FileKind::Folder), ("kept", FileKind::File), ("link", FileKind::Link)]);
    assert!(listed[1].size == 3 && listed[1].modified_at.starts_with("20"));
    assert!(matches!(sandbox.list("/workspace/absent").await, Err(Error::NoSuchFile { .. })));
    assert!(matches!(read(sandbox, "/workspace/absent").await, Err(Error::NoSuchFile { .. })));
    assert!(matches!(read(sandbox, "/workspace").await, Err(Error::Invalid(_))));
}

async fn checkpoints(sandbox: &dyn Sandbox, can: &Capabilities) {
    let checkpoint = sandbox.checkpoint(&[]).await.unwrap();
    sh(sandbox, "cd /workspace; echo new > kept; touch added; rm link").await;
    if can.step_checkpoints {
        let changes = sandbox.changes_since(&checkpoint).await.unwrap().files;
        assert_eq!(
            Vec::from_iter(changes.iter().map(|change| change.kind)),
            [ChangeKind::Added, ChangeKind::Changed, ChangeKind::Deleted]
        );
        assert_contains(changes[1].diff.as_ref().unwrap(), "+new");
    }
    let later = sandbox.checkpoint(&[]).await.unwrap();
    assert_eq!(sandbox.checkpoints().await.unwrap()[..2], [later.clone(), checkpoint.clone()]);

    assert!(matches!(sandbox.restore("v99999").await, Err(Error::Failed(_))));
    sandbox.restore(&checkpoint).await.unwrap();
    assert_eq!(read(sandbox, "/workspace/link").await.unwrap(), b"old");
    assert!(matches!(read(sandbox, "/workspace/added").await, Err(Error::NoSuchFile { .. })));
    sandbox.restore(&later).await.unwrap();
    assert_eq!(sh(sandbox, "cat /workspace/kept").await, "new");
}

fn virtual_settings() -> Settings {
    Settings { program: binary(), memory: 64 << 20, disk: 16 << 20, checkpoints: 5 }
}

#[tokio::test]
async fn the_virtual_backend_keeps_the_contract() {
    contract(&VirtualShell::start(virtual_settings()).await.unwrap()).await;
}

#[tokio::test]
async fn the_virtual_backend_bounds_each_sandboxs_commands_on_its_own() {
    let backend = VirtualShell::start(virtual_settings()).await.unwrap();
    let create = async |name: &str| {
        backend.create(&SandboxSpec { name: name.to_owned(), ..SandboxSpec::default() }).await.unwrap()
    };
    let (greedy, other) = (create("greedy").await, create("other").await);
    let job = async |number| {
        let command = Command::new(format!("touch /tmp/{number}; sleep 600"));
        greedy.run(command, &mut |_| {}, &CancellationToken::new()).await.ok()
    };
    let beside = async {
        until("jobs to start", async || greedy.list("/tmp").await.unwrap().len() >= 16).await;
        assert_eq!(sh(&*other, "echo fine").await, "fine");
        assert_eq!(greedy.list("/tmp").await.unwrap().len(), 16);
        greedy.end_commands().await.unwrap();
    };
    tokio::join!(futures_util::future::join_all((0..24).map(job)), beside);
}

#[tokio::test]
async fn on_linux_the_virtual_backend_does_not_start_if_its_interpreter_cannot_be_confined() {
    let folder = Scratch::default();
    // The interpreter cannot raise this limit to the one that it is told to have.
    let script = format!("#!/bin/sh\nulimit -d 100000\nexec {:?} \"$@\"\n", not_as_root(&binary()));
    let program = folder.join("limited");
    write_files(&folder, &[("script", &script)]);
    // A file that this process has written is busy for as long as another thread's fork holds it open.
    process::run(std::process::Command::new("install").arg(folder.join("script")).arg(&program));
    let refusal = VirtualShell::start(Settings { program, ..virtual_settings() }).await.err().unwrap();
    assert_contains(&refusal.to_string(), "cannot be confined");
}

#[tokio::test]
async fn the_local_backend_keeps_the_contract() {
    let folder = Scratch::default();
    contract(&Local::new(&folder).await.unwrap()).await;
}

#[tokio::test]
async fn docker_keeps_the_contract() {
    let image = Image::with(TOOLS);
    contract(&image.backend(None).await.unwrap()).await;
    assert_eq!(image.sh("docker ps -aq $OURS; docker images -aq $OURS | wc -l"), "1");
}

#[tokio::test]
#[ignore = "needs root, for an engine of its own; scripts/test-slow runs it then"]
async fn gvisor_keeps_the_contract_unless_it_hides_its_files() {
    let engine = OwnEngine::start("vfs").await;
    let image = Image::on(&engine.host, &format!("{TOOLS} dmesg"));
    let backend = image.backend(Some("runsc")).await.unwrap();
    contract(&backend).await;
    let sandbox = backend.create(&SandboxSpec { name: "kernel".into(), ..SandboxSpec::default() }).await.unwrap();
    assert_contains(&sh(&*sandbox, "dmesg").await, "gVisor");
    assert_contains(&image.backend(Some("runsc-private")).await.err().unwrap().to_string(), "--overlay2=none");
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
async fn kubernetes_keeps_the_contract() {
    let release = Release::install(json!({})).await;
    let settings = pods_in(&release.namespace, Some(release.kubeconfig(release.api.port).into()), "example.test/a");
    contract(&Kubernetes::new(settings).await.unwrap()).await;
}

pub fn pods_in(namespace: &str, kubeconfig: Option<PathBuf>, image: &str) -> kubernetes::Settings {
    kubernetes::Settings {
        kubeconfig,
        namespace: namespace.to_owned(),
        prefix: PREFIX.to_owned(),
        key: "dummy-key".into(),
        dialer: sandbox_network::Dialer::with_proxy(None, String::new()).into(),
        authorities: None,
        image: image.to_owned(),
        image_pull_secrets: Vec::new(),
        runtime_class: None,
        storage_class: None,
        annotations: Default::default(),
        node_selector: Default::default(),
        tolerations: json!([]),
        requests: Default::default(),
        memory: 1 << 30,
        disk: 1 << 30,
        processes: 512,
        cpus: None,
        checkpoints: 20,
        cold_after: PATIENCE,
        start_timeout: PATIENCE,
        warm_pods: 0,
    }
}

#[tokio::test]
async fn the_imitation_of_fly_keeps_the_contract() {
    let fly = Fly::start().await;
    contract(&connect_to_fly(&fly.front.url, TOKEN).await).await;
}

#[tokio::test]
#[ignore = "needs Fly's real service; scripts/test-slow runs it when SPRITES_TOKEN is set"]
async fn the_real_fly_keeps_the_contract() {
    contract(&connect_to_fly("https://api.sprites.dev", &std::env::var("SPRITES_TOKEN").unwrap()).await).await;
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
async fn a_server_in_a_sandbox_sends_its_commands_to_another() {
    let host = Host::start(Account::Current, &[]).await;
    let (program, address) = (binary(), host.url.trim_start_matches("http://"));
    let project = format!(
        "[projects.a]\npass_through = ['{address}']\nclis = [{{ name = 'glovebox', path = {program:?} }}]\n\
         files = {{ '/workspace/glovebox.toml' = 'inner.toml' }}"
    );
    let outer = Server::prepare().files(&[("inner.toml", &host.config())]).start(&project).await;
    let script = r#"touch brain; export GLOVEBOX_URL=http://127.0.0.1:8080
        glovebox serve >log 2>&1 &
        until link=$(grep -o 'http.*token=.*' log); do kill -0 $! || exec cat log; sleep 0.1; done
        curl -s -o /dev/null -c jar "$link"
        made=$(curl -s -b jar -H "origin: $GLOVEBOX_URL" -H 'content-type: application/json' -d '{"name": "a"}' $GLOVEBOX_URL/api/v1/tokens)
        identity='echo "is $(readlink /proc/self/ns/net) with $(ls /workspace/brain 2>/dev/null | wc -l)"'
        eval "$identity"
        GLOVEBOX_TOKEN=$(grep -oP '"token":"\K[^"]+' <<<"$made") glovebox ask "!$identity" </dev/null 2>&1
        kill $!; wait"#;
    let output = outer.session().await.output(script).await;
    let identities: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("is net:")?.split_once(' ')).collect();
    let [(brain, "with 1"), (hands, "with 0")] = identities[..] else { panic!("{output}") };
    assert_ne!(brain, hands);
    assert_eq!(host.backend().await.list("").await.unwrap().len(), 1);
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

#[tokio::test]
async fn what_the_other_backends_cannot_do_stops_the_start() {
    let (image, mut server) = (Image::with("bash"), Server::prepare().files(&[("file", "")]));
    let (docker, backend) = (image.config(), |name| format!("[sandboxes.default]\nbackend = '{name}'\n"));
    let key = "credentials = [{ env = 'KEY', secret = 'dummy-team-secret'";
    for (pool, project, refusal) in [
        (docker.clone(), "network = ['example.com']".to_owned(), "cannot filter by host"),
        (docker.clone(), "docker_network = 'host'".into(), "not a network of its own"),
        (docker.clone(), "docker_network = 'absent'".into(), "has no network `absent`"),
        (docker.clone(), format!("{key}, mode = 'sealed', hosts = ['a.test'] }}]"), "has no gateway"),
        (docker.clone(), format!("{key}, file = '~/key' }}]"), "cannot keep a `file` private"),
        (docker.clone(), "writes = 'deny'".into(), "has no gate"),
        (docker.clone(), format!("{key}, hosts = ['a.test'], writes = 'ask' }}]"), "has no gate"),
        (docker.clone() + "runtime = 'absent'", String::new(), "runtime"),
        (docker.replace(&image.name, "absent"), String::new(), "has no image `absent`"),
        (backend("docker"), String::new(), "name an image that has bash"),
        (backend("virtual"), "network = ['example.com']".into(), "has no network"),
        (backend("virtual"), format!("{key} }}]"), "on which to use a token"),
        (backend("virtual"), "clis = [{ path = 'file' }]".into(), "runs no programs"),
        (backend("virtual"), "lifetime = 'persistent'".into(), "keeps nothing past a restart"),
        (backend("virtual") + "cpus = 1", String::new(), "has no use for it"),
        (backend("local"), "network = ['example.com']".into(), "cannot filter the machine's network"),
        (backend("local"), "files = { '~/.rc' = 'file' }".into(), "on the machine itself"),
        (backend("local"), "docker_network = 'a'".into(), "is not Docker"),
        (
            backend("local"),
            "[login.idp]\nissuer = 'http://127.0.0.1:1'\nclient_id = 'a'\nallow = ['*']".into(),
            "would let others in",
        ),
    ] {
        assert_contains(&server.refusal(&format!("{pool}\n[projects.a]\n{project}")).await, refusal);
    }
    let shell_less = Image::with("ls");
    assert_contains(&server.refusal(&shell_less.config()).await, "executable file not found");
    assert_eq!(image.sh("docker ps -aq $OURS"), "");
}
