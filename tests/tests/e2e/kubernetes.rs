//! The Kubernetes backend, on a real API server and with the chart's configuration. `kubelet.rs` has real pods.

use axum::Json;
use data_encoding::BASE64;
use glovebox_tests::client::{Session, field, text};
use glovebox_tests::host::sh;
use glovebox_tests::kubernetes::{Release, Scheduling};
use glovebox_tests::model::Model;
use glovebox_tests::server::Server;
use glovebox_tests::tls::Authority;
use glovebox_tests::upstream::{Fault, Relay, Upstream};
use glovebox_tests::{Value, assert_contains, http, json, listen, until};
use sandbox_client::kubernetes::{Kubernetes, Settings};
use sandbox_client::sprites::{Endpoint, Sprites};
use sandbox_client::{Backend, SandboxSpec};

use crate::backends::pods_in;

const VOLUMES: &str = "persistentvolumeclaims";
const TOKEN: &str = "dummy-production-token-0123456789";

async fn start(sandboxes: Value) -> (Session, Server, Release) {
    let release = Release::install(json!({ "sandboxes": sandboxes })).await;
    let server = Server::with(&release.config().await).await;
    (server.session().await, server, release)
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

#[tokio::test]
async fn a_pod_has_its_settings_and_no_credential_and_gets_out_only_through_the_server() {
    let authority = Authority::default();
    let upstream = Upstream::start(&authority).await;
    let project = format!(
        "{}[projects.default]\nenv = {{ URL = '{}' }}\n\
         credentials = [{{ env = 'KEY', secret = '{TOKEN}', mode = 'sealed', hosts = ['127.0.0.1:{}'] }}, {{ env = 'OPEN', secret = '{TOKEN}-2' }}]",
        authority.config(),
        upstream.secure.url,
        upstream.secure.port
    );
    let toleration =
        json!({ "key": "sandboxes", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30 });
    let sandboxes = json!({ "memory": "1GiB", "cpus": 1.5, "disk": "4GiB", "requests": { "cpu": "250m" }, "storageClass": "fast",
        "runtimeClass": "kata", "podAnnotations": { "a.test/note": "true" }, "nodeSelector": { "a.test/pool": "sandboxes" }, "tolerations": [toleration] });
    let release = Release::install(json!({ "config": project, "sandboxes": sandboxes })).await;
    let class = json!({ "metadata": { "name": "kata" }, "handler": "kata" });
    release.api.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", class).await;
    let server = Server::with(&release.config().await).await;
    let session = server.session().await;
    release.until_count(VOLUMES, 0).await;

    // The stand-in's pods have no network at all.
    session
        .sh(r#"test "$OPEN"; for n in 1 2 3 4 5 6; do curl -fsS -H "Authorization: Bearer $KEY" $URL/me & done; wait"#)
        .await;
    assert_eq!(upstream.take(), vec![format!("GET /me Bearer {TOKEN}"); 6]);
    let (pod, volume) = (release.only_pod().await, release.until_count(VOLUMES, 1).await.remove(0));
    let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    for (found, expected) in [
        (&container["image"], json!("example.test/sandbox-pod:0.1.0")),
        (&container["resources"]["limits"], json!({ "cpu": "1500m", "memory": "1342177280" })),
        (&container["resources"]["requests"]["cpu"], json!("250m")),
        (
            &container["securityContext"]["capabilities"],
            json!({ "add": ["SYS_ADMIN", "CHOWN", "SETUID", "SETGID"], "drop": ["ALL"] }),
        ),
        (&spec["automountServiceAccountToken"], json!(false)),
        (&pod["metadata"]["annotations"]["a.test/note"], json!("true")),
        (&spec["runtimeClassName"], json!("kata")),
        (&spec["nodeSelector"], json!({ "a.test/pool": "sandboxes" })),
        (&spec["tolerations"][0], toleration),
        (&volume["spec"]["storageClassName"], json!("fast")),
        (&volume["spec"]["resources"]["requests"]["storage"], json!("9472Mi")),
    ] {
        assert_eq!(*found, expected);
    }
    let audit = std::fs::read_to_string(release.api.folder.join("audit.log")).unwrap();
    assert!(audit.contains(text(&container["args"][0])) && !audit.contains(TOKEN) && !audit.contains("PRIVATE KEY"));
    assert!(release.all("secrets").await.is_empty());

    // What the pod's spec shows does not open its host.
    let digest = text(&container["args"][0]).split_once('=').unwrap().1;
    let stranger = http().tls_danger_accept_invalid_certs(true).build().unwrap();
    for path in ["sprites", "relay"] {
        let request = stranger.get(format!("https://{}:8081/v1/{path}", text(&pod["status"]["podIP"])));
        assert_eq!(request.bearer_auth(digest).send().await.unwrap().status(), 401);
    }
}

#[tokio::test]
async fn a_pod_serves_one_sandbox_and_only_a_pod_with_the_logged_certificate_is_trusted() {
    use hmac::Mac;
    use sha2::Digest;

    let release = Release::install(json!({})).await;
    let kubeconfig = || Some(release.kubeconfig(release.api.port).into());
    let settings = || pods_in(&release.namespace, kubeconfig(), "example.test/a");
    let spec = |name: &str| SandboxSpec { name: format!("gb-test-{name}"), ..SandboxSpec::default() };
    let backend = Kubernetes::new(settings()).await.unwrap();
    backend.create(&spec("a")).await.unwrap();
    let pod = release.only_pod().await;

    let signer = hmac::Hmac::<sha2::Sha256>::new(&sha2::Sha512::digest("dummy-key")).chain_update(name(&pod));
    let token = data_encoding::HEXLOWER.encode(&signer.finalize().into_bytes()).into();
    let endpoint = Endpoint { url: format!("https://{}:8081", text(&pod["status"]["podIP"])).parse().unwrap(), token };
    let host =
        Sprites::connect(http().tls_danger_accept_invalid_certs(true), tokio::sync::watch::channel(Some(endpoint)).1);
    let host = host.await.unwrap();

    // Another host takes over the pod's address, as far as Kubernetes knows.
    backend.create(&spec("b")).await.unwrap();
    let other = release.all("pods").await.into_iter().find(|other| name(other) != name(&pod)).unwrap();
    let moved = json!({ "status": { "podIP": other["status"]["podIP"], "podIPs": other["status"]["podIPs"] } });
    release.call("PATCH", &format!("pods/{}/status", name(&pod)), moved).await;
    let impatient = Settings { start_timeout: std::time::Duration::from_secs(1), ..settings() };
    let refusal = Kubernetes::new(impatient).await.unwrap().open("gb-test-a").wake().await.unwrap_err();
    assert_contains(&refusal.to_string(), "invalid peer certificate");

    host.destroy("gb-test-a").await.unwrap();
    assert_contains(&host.create(&spec("c")).await.err().unwrap().to_string(), "never serves a second sandbox");
}

#[tokio::test]
async fn an_idle_sandbox_gives_up_its_pod_and_keeps_its_work_and_archiving_removes_all() {
    let (session, _server, release) = start(json!({ "coldAfter": "3s" })).await;
    session.sh("echo one > kept; echo installed > /opt/tool").await;
    let second = session.run("sleep 5; echo two > kept").await;
    assert_eq!(second["exit_code"], 0, "{second}");
    let go_idle = async || {
        release.until_count("pods", 0).await;
        session.until_sandbox_is("cold").await;
    };
    go_idle().await;
    assert_eq!(session.get("/undo").await["call_ids"][0], second["call_id"]);
    assert!(release.all("pods").await.is_empty(), "looking at a session starts no pod");
    session.undo(&second["call_id"]).await;
    go_idle().await;
    release.node.set(Scheduling::HasNoRoom);
    let mut stream = session.stream(session.send("!true").await["seq"].as_u64().unwrap()).await;
    stream.until(|event| event["state"] == "starting").await;
    session.act("stop").await;
    assert_ne!(stream.until_type("sandbox_state").await["state"], "starting");
    stream.until_type("turn_finished").await;
    release.node.set(Scheduling::Runs);
    assert_eq!(session.sh("cat kept /opt/tool").await, "one\ninstalled");

    go_idle().await;
    session.act("archive").await;
    release.until_count(VOLUMES, 0).await;
    release.until_count("pods", 0).await;
    session.act("revive").await;
    assert_eq!(session.sh("cat kept").await, "one");
}

#[tokio::test]
async fn a_warm_pod_goes_to_one_session_and_another_takes_its_place() {
    let (release, model) = (Release::install(json!({ "sandboxes": { "warmPods": 1 } })).await, Model::start().await);
    let server = Server::with(&(release.config().await + &model.config())).await;
    let mut used = Vec::new();
    for _ in 0..2 {
        let session = server.session().await;
        let warm = release.only_pod().await;
        assert!(!used.contains(&warm["metadata"]["name"]));
        // No new pod could serve it.
        until("the warm pod", async || release.only_pod().await["status"]["phase"] == "Running").await;
        release.node.set(Scheduling::HasNoRoom);
        let result =
            model.calls(&session, "bash", json!({ "command": "ls mine 2>/dev/null; touch mine; echo done" })).await;
        assert_eq!(result["output"], "done\n");
        release.node.set(Scheduling::Runs);
        session.act("archive").await;
        used.push(warm["metadata"]["name"].clone());
        until("the used pod to go", async || release.all("pods").await.iter().all(|pod| name(pod) != name(&warm)))
            .await;
    }
}

#[tokio::test]
async fn of_servers_that_race_for_a_warm_pod_one_gets_it() {
    let release = Release::install(json!({})).await;
    let usual = || pods_in(&release.namespace, Some(release.kubeconfig(release.api.port).into()), "example.test/a");
    let server = async || Kubernetes::new(Settings { warm_pods: 1, ..usual() }).await.unwrap();
    server().await.try_a_pod().await.unwrap();
    let warm = release.only_pod().await;
    let create = async |name: &str| {
        let sandbox =
            server().await.create(&SandboxSpec { name: format!("gb-test-{name}"), ..SandboxSpec::default() }).await;
        sh(&*sandbox.unwrap(), &format!("touch /opt/{name}; ls /opt")).await
    };
    assert_eq!(tokio::join!(create("a"), create("b"), create("c")), ("a".into(), "b".into(), "c".into()));
    let taken = release.call("GET", &format!("{VOLUMES}/{}", name(&warm)), Value::Null).await;
    assert!(taken["metadata"]["labels"]["glovebox.warm"].is_null());
}

#[tokio::test]
async fn cold_sandboxes_expire_and_one_that_cannot_start_holds_up_no_other_housekeeping() {
    let release =
        Release::install(json!({ "sandboxes": { "coldAfter": "3s", "reapAfter": "12s", "startTimeoutSeconds": 600 } }))
            .await;
    let config = release.config().await;
    let mut server = Server::with(&config).await;
    let (unchanged, changed) = (server.session().await, server.session().await);
    unchanged.sh("true").await;
    changed.sh("echo one > kept").await;
    assert_eq!(unchanged.until_event("sandbox_removed").await["cause"], "reaped");
    let volume = release.until_count(VOLUMES, 1).await.remove(0);
    release.until_count("pods", 0).await;

    server.restart_with(&format!("{config}[retention]\narchive_after = '1h'")).await;
    release.until_count("pods", 0).await;
    release.node.set(Scheduling::HasNoRoom);
    server.reload_well(&format!("{config}[retention]\narchive_after = '1s'")).await;
    release.only_pod().await;
    let pool = text(&volume["metadata"]["labels"]["glovebox.pool"]);
    let orphan =
        json!({ "name": "orphan", "labels": { "glovebox.pool": pool, "glovebox.sandbox": format!("{pool}-a") } });
    // Twice, since the second needs a whole pass that has seen the waiting pod.
    for _ in 0..2 {
        release.call("POST", VOLUMES, json!({ "metadata": orphan, "spec": volume["spec"] })).await;
        release.until_count(VOLUMES, 1).await;
    }
    release.node.set(Scheduling::Runs);
    assert_eq!(changed.until_event("sandbox_removed").await["kept_changes"], 1);
}

#[tokio::test]
async fn another_cluster_with_the_same_namespace_is_not_taken_for_the_loss_of_all_sandboxes() {
    let (session, mut server, release) = start(json!({})).await;
    session.sh("echo one > kept").await;
    let relay = Relay::to(release.api.port).await;
    let elsewhere = release.config_through(relay.listening.port).await;
    server.restart_with(&elsewhere).await;
    assert_eq!(session.sh("cat kept").await, "one", "a new address may lead to the same cluster");
    server.interrupt();
    release.call("DELETE", VOLUMES, Value::Null).await;
    assert_contains(&server.refusal(&elsewhere).await, "--abandon-sandboxes");
}

#[tokio::test]
async fn after_a_crash_a_server_adopts_or_removes_its_own_and_nothing_else() {
    let (session, mut server, release) = start(json!({ "coldAfter": "20s" })).await;
    session.sh("echo one > kept").await;
    let (pod, volume) = (release.only_pod().await, release.until_count(VOLUMES, 1).await.remove(0));
    server.kill();
    let pool = text(&volume["metadata"]["labels"]["glovebox.pool"]);
    let sandbox = format!("{pool}-forgotten");
    for (name, labels) in [
        ("orphan", json!({ "glovebox.pool": pool, "glovebox.sandbox": sandbox })),
        ("other-install", json!({ "glovebox.pool": "gb-0123456789ab", "glovebox.sandbox": "gb-0123456789ab-a" })),
        ("same-name", json!({ "glovebox.sandbox": sandbox })),
        ("unlabelled", json!({})),
    ] {
        let metadata = json!({ "name": name, "labels": labels });
        let spec = json!({ "containers": [{ "name": "a", "image": "a" }] });
        release.call("POST", VOLUMES, json!({ "metadata": metadata, "spec": volume["spec"] })).await;
        release.call("POST", "pods", json!({ "metadata": metadata, "spec": spec })).await;
        let without_volume = json!({ "name": format!("{name}-alone"), "labels": labels });
        release.call("POST", "pods", json!({ "metadata": without_volume, "spec": spec })).await;
    }
    server.restart().await;
    assert_eq!(session.sh("cat kept").await, "one");
    let names = |all: Vec<Value>| Vec::from_iter(all.iter().map(name)).join(" ").replace(name(&pod), "own");
    assert_eq!(names(release.until_count(VOLUMES, 4).await), "own other-install same-name unlabelled");
    let pods = release.until_count("pods", 7).await;
    assert!(!names(pods).contains("orphan"));
}

#[tokio::test]
async fn a_pod_that_cannot_start_is_told_to_the_user_and_the_model_as_what_it_is() {
    let (release, model) =
        (Release::install(json!({ "sandboxes": { "startTimeoutSeconds": 15 } })).await, Model::start().await);
    let server = Server::with(&(release.config().await + &model.config())).await;
    let session = server.session().await;
    let is_told = async |cause: &str| {
        let result = model.calls(&session, "bash", json!({ "command": "echo ran" })).await;
        assert_eq!(result["is_error"], true);
        assert_contains(text(&result["output"]), cause);
        assert_contains(model.last_request().last_text(), cause);
        release.until_count(VOLUMES, 0).await;
        release.until_count("pods", 0).await;
    };
    for (scheduling, cause) in [
        (
            Scheduling::HasNoImage,
            "image cannot be pulled: ImagePullBackOff: Back-off pulling image \"example.test/sandbox-pod",
        ),
        (
            Scheduling::HasNoRoom,
            "not ready after 15s: it is Pending, and has no node. Unschedulable: 0/1 nodes are available",
        ),
        (Scheduling::Fails, "the base system cannot be used"),
    ] {
        release.node.set(scheduling);
        is_told(cause).await;
    }
    release.node.set(Scheduling::Runs);
    for kind in ["pods", VOLUMES] {
        let none = json!({ kind: "0" });
        release.call("POST", "resourcequotas", json!({ "metadata": { "name": kind }, "spec": { "hard": none } })).await;
        release
            .call(
                "PATCH",
                &format!("resourcequotas/{kind}/status"),
                json!({ "status": { "hard": none, "used": none } }),
            )
            .await;
        is_told(&format!("exceeded quota: {kind}")).await;
        // A full quota is no reason to keep people from their history.
        assert_contains(&Server::with(&release.config().await).await.log(), "exceeded quota");
        release.call("DELETE", &format!("resourcequotas/{kind}"), Value::Null).await;
    }
    assert_eq!(session.sh("echo ran").await, "ran");
}

#[tokio::test]
async fn a_pod_that_goes_in_mid_command_is_told_as_what_it_is_and_no_command_runs_twice() {
    let (session, _server, release) = start(json!({ "startTimeoutSeconds": 30 })).await;
    let mut runs = Vec::new();
    for (how, cause) in
        [("evict", "pod was evicted (EvictionByEvictionAPI"), ("delete", "pod was deleted"), ("lose", "was lost")]
    {
        let message = session.start(&format!("echo {how} >> runs; echo started; sleep 600"), "started").await;
        let pod = release.only_pod().await;
        let eviction = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": name(&pod) } });
        match how {
            "evict" => drop(release.call("POST", &format!("pods/{}/eviction", name(&pod)), eviction).await),
            "delete" => drop(release.call("DELETE", &format!("pods/{}", name(&pod)), Value::Null).await),
            _ => release.node.lose(&pod).await,
        }
        let output = session.output_of(&message).await;
        assert!(
            output.starts_with("started\n") && output.contains(cause) && output.contains("not tried again"),
            "{output}"
        );
        runs.push(how);
        assert_eq!(session.sh("cat runs").await, runs.join("\n"));
    }

    release.node.lose(&release.only_pod().await).await;
    release.node.set(Scheduling::HasNoImage);
    assert_contains(&session.output("true").await, "was lost, and no other has taken its place: the sandbox's image");
    release.node.set(Scheduling::Runs);
    assert_eq!(session.sh("cat runs").await, runs.join("\n"));
}

#[tokio::test]
async fn while_the_api_server_is_away_history_is_served_and_no_sandbox_is_given_up() {
    let release = Release::install(json!({})).await;
    let relay = Relay::to(release.api.port).await;
    let mut server = Server::with(&release.config_through(relay.listening.port).await).await;
    let session = server.session().await;
    session.sh("echo one > kept; echo written").await;
    relay.set(Fault::NotFound);
    assert_eq!(session.sh("cat kept").await, "one", "a running pod needs no API server");

    server.restart().await;
    assert_contains(&field(&session.events().await, "tool_finished", "output").concat(), "written");
    assert_eq!(session.client.visit(&format!("/sessions/{}", session.id)).await.status(), 200);
    for session in [&session, &session.client.new_session().await] {
        assert_contains(&session.output("true").await, "the Kubernetes API server cannot be reached");
    }
    assert_eq!(session.client.call("POST", &session.path("/archive"), json!({})).await.0, 502);
    relay.set(Fault::None);
    assert_eq!(session.sh("cat kept").await, "one");
    assert!(!session.events().await.iter().any(|event| event["type"] == "sandbox_removed"));
}

#[tokio::test]
async fn a_cluster_that_leaves_a_way_around_the_gate_is_refused() {
    let (release, mut server) =
        (Release::install(json!({ "sandboxes": { "coldAfter": "20s" } })).await, Server::prepare());
    let config = release.config().await;
    for (scheduling, cause) in [
        (Scheduling::RunsWithNetwork, "could connect without the gate"),
        (Scheduling::RunsWithDns, "could connect without the gate"),
        (Scheduling::Fails, "the base system cannot be used"),
    ] {
        release.node.set(scheduling);
        assert_contains(&server.refusal(&config).await, cause);
    }
    release.node.set(Scheduling::Runs);
    let with_mistake = config.replace("requests = {", "requests = { cpu = 'much'");
    assert_contains(&server.refusal(&with_mistake).await, "quantities must match");
    let elsewhere = config.replace(&format!("\"{}\"", release.namespace), "'default'");
    assert_contains(&server.refusal(&elsewhere).await, "network policies cannot be checked");
    release.until_count(VOLUMES, 0).await;

    // A policy for other pods does no harm. One for ours stops the sandboxes that are running too.
    let policy = |name: &str, app: &str| {
        let selector = json!({ "matchLabels": { "app.kubernetes.io/name": app } });
        json!({ "metadata": { "name": name }, "spec": { "podSelector": selector, "policyTypes": ["Egress"], "egress": [{}] } })
    };
    release.call("POST", "networkpolicies", policy("others", "other")).await;
    server.restart_with(&config).await;
    let session = server.session().await;
    session.sh("true").await;
    release.call("POST", "networkpolicies", policy("open", "glovebox-sandbox")).await;
    until("the refusal", async || session.output("true").await.contains("NetworkPolicy open lets its pods connect"))
        .await;
    assert_contains(&server.refusal(&config).await, "NetworkPolicy open lets its pods connect");
    for name in ["open", &release.name] {
        release.call("DELETE", &format!("networkpolicies/{name}"), Value::Null).await;
    }
    assert_contains(&server.refusal(&config).await, "no NetworkPolicy in the namespace");
}

#[tokio::test]
async fn a_cluster_that_adds_to_a_pod_is_refused() {
    let (release, authority) = (Release::install(json!({})).await, Authority::default());
    let token = json!({ "name": "token", "secret": { "secretName": "token" } });
    for (number, (path, value, cause)) in [
        ("/spec/containers/-", json!({ "name": "proxy", "image": "a" }), "another container"),
        ("/spec/volumes/-", token, "another volume"),
        ("/spec/containers/0/envFrom", json!([{ "secretRef": { "name": "a" } }]), "a Secret"),
        ("/spec/automountServiceAccountToken", json!(true), "a service account token"),
    ]
    .into_iter()
    .enumerate()
    {
        let patch = BASE64.encode(json!([{ "op": "add", "path": path, "value": value }]).to_string().as_bytes());
        let add = async move |Json(review): Json<Value>| {
            let response =
                json!({ "uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch });
            Json(json!({ "apiVersion": review["apiVersion"], "kind": review["kind"], "response": response }))
        };
        let plain = listen(axum::Router::new().fallback(add)).await;
        let (secure, name) = (authority.front(&plain).await, format!("{}-{number}", release.name));
        let hook = json!({ "name": "add.example.test", "sideEffects": "None", "admissionReviewVersions": ["v1"], "failurePolicy": "Ignore",
            "clientConfig": { "url": secure.url, "caBundle": BASE64.encode(&std::fs::read(authority.path("ca.pem")).unwrap()) },
            "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": release.namespace } },
            "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"] }] });
        let hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
        release.api.call("POST", hooks, json!({ "metadata": { "name": name }, "webhooks": [hook] })).await;
        let spec =
            json!({ "containers": [{ "name": "a", "image": "a" }], "volumes": [{ "name": "a", "emptyDir": {} }] });
        let trial = json!({ "metadata": { "name": "trial" }, "spec": spec });
        let added = path.replace('-', "1");
        until("the rule", async || {
            release.call("POST", "pods?dryRun=All", trial.clone()).await.pointer(&added).is_some()
        })
        .await;
        assert_contains(&Server::prepare().refusal(&release.config().await).await, cause);
        release.api.call("DELETE", &format!("{hooks}/{name}"), Value::Null).await;
    }
}
