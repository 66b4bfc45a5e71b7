//! The chart and the backend on real pods. `scripts/test-kubernetes` runs these one after the other.

use std::time::Duration;

use glovebox_tests::browser::Browser;
use glovebox_tests::client::{Session, field, of_type};
use glovebox_tests::kubernetes::{CHART, IMAGES, Installed, kubectl};
use glovebox_tests::model::{bash, say};
use glovebox_tests::services::{Postgres, S3};
use glovebox_tests::tls::Authority;
use glovebox_tests::upstream::Upstream;
use glovebox_tests::{assert_contains, eventually, json, saying, until};
use sandbox_client::kubernetes::{Kubernetes, Settings};
use tokio_util::sync::CancellationToken;

use crate::backends::{contract, pods_in};

const TOKEN: &str = "dummy-production-token-0123456789";

/// The old servers are told to stop while the model thinks. Its next command still runs, once, and gets its approval.
async fn upgrade_during_a_turn(release: &Installed, session: &Session) {
    let (thinking, servers) = (CancellationToken::new(), release.kubectl("get pods -o name").await);
    release.model.will([
        bash("echo before >> turn"),
        bash("echo after >> turn; curl -fsS -X POST $URL").held_by(&thinking),
        say("Done."),
    ]);
    let asked = release.model.requests().len();
    let message = session.send("Go on.").await;
    until("the second request", async || release.model.requests().len() == asked + 2).await;
    release.upgrade(json!({ "drainSeconds": 100 })).await;
    let is_draining = async || {
        release.kubectl("logs -l app.kubernetes.io/name --ignore-errors --tail 100").await.contains("waiting up to")
    };
    until("the server with the turn to drain", is_draining).await;
    thinking.cancel();
    // On a new connection, as the Ingress would make one.
    let session = &Session { id: session.id.clone(), client: release.sign_in("alice").await };
    let held = async || {
        let events = session.events_after(message["seq"].as_u64().unwrap()).await;
        events.into_iter().find(|event| event["type"] == "approval_requested")
    };
    assert!(session.decide(&eventually("the approval", held).await, true).await < 300);
    release.until_ready().await;
    until("the old servers to go", async || {
        let now = release.kubectl("get pods -o name").await;
        servers.lines().all(|old| !now.contains(old))
    })
    .await;
    let events = session.finish(&message).await;
    assert_eq!(field(&events, "turn_finished", "reason"), ["done"]);
    assert!(of_type(&events, "tool_finished").iter().all(|call| call["exit_code"] == 0), "{events:?}");
    assert_eq!(session.sh("cat turn").await, "before\nafter");
}

async fn archive_and_find_nothing_left(release: Installed, session: &Session) {
    let name = release.only_sandbox().await;
    session.act("archive").await;
    until("the pod and the volume to go", async || !kubectl("get pods,pvc,pv -A").await.contains(&name)).await;
    assert_eq!(release.sandboxes().await, "");
    let name = release.name.clone();
    release.remove().await;
    until("all of the release to go", async || !kubectl("get pods,pvc,pv,namespaces -A").await.contains(&name)).await;
}

#[tokio::test]
#[ignore = "needs a kubelet; scripts/test-kubernetes runs it"]
async fn one_server_from_install_to_removal() {
    let (mut release, authority) = (Installed::prepare("single").await, Authority::default());
    let upstream = Upstream::start(&authority).await;
    let service = release.expose(upstream.plain.port).await;
    let config = format!(
        "[outbound]\nca_file = '/ca/ca'\n[projects.default]\nenv = {{ URL = 'http://{service}' }}\n\
         credentials = [{{ env = 'KEY', secret = {{ env = 'TEAM_KEY' }}, mode = 'sealed', hosts = ['http://{service}'] }}]"
    );
    let values = json!({ "config": config, "sandboxes": { "memory": "256MiB", "disk": "64MiB", "coldAfter": "45s" },
        "env": [{ "name": "TEAM_KEY", "valueFrom": { "secretKeyRef": { "name": "glovebox", "key": "team" } } }],
        "volumes": [{ "name": "ca", "configMap": { "name": "ca" } }],
        "volumeMounts": [{ "name": "ca", "mountPath": "/ca" }] });
    let ca = std::fs::read_to_string(authority.path("ca.pem")).unwrap();

    // First the cluster ignores its network policies.
    let enforce = std::path::Path::new(&std::env::var("CLUSTER_FOLDER").unwrap()).join("enforce");
    std::fs::remove_file(&enforce).unwrap();
    release.kubectl(&format!("create configmap ca --from-file=ca={}", authority.path("ca.pem"))).await;
    release.install(values, &[&format!("team={TOKEN}")]).await;
    until("the refusal", async || release.kubectl("get pods -o json").await.contains("could connect without the gate"))
        .await;
    std::fs::write(enforce, "").unwrap();
    release.kubectl("delete pods --all").await;
    release.until_ready().await;

    let session = release.sign_in("alice").await.new_session().await;
    assert_eq!(release.model.calls(&session, "bash", json!({ "command": "triage --version" })).await["exit_code"], 0);
    session.prove_sandboxed().await;
    let pod = release.only_sandbox().await;
    let in_pod = async |command: &str| release.in_sandboxes(&format!("exec {pod} -- {command}")).await;
    assert_eq!(in_pod("stat -c %u /proc/1/task").await, "10001");
    assert_ne!(in_pod("cat /proc/1/uid_map").await, in_pod("cat /proc/self/uid_map").await);
    assert_eq!(in_pod("find /run /var/run/ -name token").await, "");
    assert!(!release.in_sandboxes("get pods,pvc,secrets,configmaps,events -o yaml").await.contains(TOKEN));
    session.sh(&format!("grep -qF {} $SSL_CERT_FILE", ca.lines().nth(3).unwrap().trim())).await;

    let step = session.run("rm /usr/bin/jq; echo one > kept").await;
    assert_eq!(step["exit_code"], 0, "{step}");
    session.undo(&step["call_id"]).await;
    assert_eq!(session.sh("echo 1 | jq .; test ! -e kept").await, "1");
    assert_contains(&session.output("python3 -c 'bytearray(2 << 30)'").await, "memory limit of 256");

    assert_contains(&session.output("curl -sS http://elsewhere.test").await, "does not allow it");
    let curl = r#"curl -fsS -H "Authorization: Bearer $KEY" $URL/pods"#;
    session.sh(&format!("[[ $KEY != dummy-* ]] && {curl}")).await;
    assert_eq!(upstream.take(), [format!("GET /pods Bearer {TOKEN}")]);
    let (message, held) = session.until_held(&format!("{curl} -X DELETE")).await;
    assert!(upstream.take().is_empty());
    session.decide(&held, true).await;
    session.finish(&message).await;
    assert_eq!(upstream.take(), [format!("DELETE /pods Bearer {TOKEN}")]);

    let eviction = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod } });
    std::fs::write(authority.path("eviction.json"), eviction.to_string()).unwrap();
    let evict = format!(
        "create --raw /api/v1/namespaces/single-sandboxes/pods/{pod}/eviction -f {}",
        authority.path("eviction.json")
    );
    for (runs, (action, cause)) in
        (1..).zip([(format!("delete pod {pod} --wait=false"), "pod was deleted"), (evict, "pod was evicted")])
    {
        let message = session.start("echo ran >> runs; echo started; sleep 600", "started").await;
        release.in_sandboxes(&action).await;
        assert_contains(&session.output_of(&message).await, cause);
        assert_eq!(session.sh("wc -l < runs").await, runs.to_string());
    }

    // A full volume does not lock its work in.
    in_pod("sh -c dd${IFS}if=/dev/zero${IFS}of=/data/filler${IFS}bs=64k;sync").await;
    until("the idle pod to go", async || !release.in_sandboxes("get pods").await.contains(&pod)).await;
    let browser = Browser::start().await;
    // The browser reaches only loopback, and so not the identity provider.
    browser.open(&format!("{}/healthz", release.url)).await;
    browser.script(&format!("document.cookie = {:?}", session.client.cookie())).await;
    browser.open(&format!("{}{}", release.url, session.path(""))).await;
    browser.until_text("body", "pod was evicted").await;
    browser.say("!echo $(wc -l < runs) runs so far").await;
    browser.until_text("body", "Waking the sandbox").await;
    browser.screenshot("kubernetes-waking").await;
    browser.until_text("body", "2 runs so far").await;
    browser.review("kubernetes").await;
    drop(browser);
    in_pod("rm /data/filler").await;
    release.kubectl("drain stand-in --pod-selector glovebox.pool --dry-run=client").await;
    release.model.will([bash("uname -r")]);
    assert_contains(&release.kubectl("exec deployment/single -- glovebox doctor").await, "a sandbox ran a command");
    let server = release.kubectl("get pods -o name").await;
    assert_contains(&release.failed_upgrade(json!({ "config": "[projects.default]\nnetwrok = []" })).await, "netwrok");
    assert_eq!(release.kubectl("get pods -l app.kubernetes.io/name -o name").await, server);
    release.helm("rollback", &[]).await;
    upgrade_during_a_turn(&release, &session).await;
    assert_eq!(field(&session.events().await, "sandbox_created", "type").len(), 1);
    archive_and_find_nothing_left(release, &session).await;
}

#[tokio::test]
#[ignore = "needs a kubelet; scripts/test-kubernetes runs it"]
async fn two_servers_are_upgraded_during_a_turn() {
    let (mut release, postgres, s3) = tokio::join!(Installed::prepare("several"), Postgres::start(), S3::start());
    let (database, bucket) = (release.expose(postgres.port).await, release.expose(s3.port).await);
    let (secret, production) = (json!({ "name": "glovebox" }), saying("changed").await);
    let service = release.expose(production.port).await;
    let config = format!("[projects.default]\nenv = {{ URL = 'http://{service}' }}\nnetwork = ['{service}']");
    let values = json!({ "replicas": 2, "config": config, "database": { "urlSecret": secret }, "encryptionKeySecret": secret,
        "blobs": { "bucket": "blobs", "endpoint": format!("http://{bucket}"), "accessKeyIdSecret": secret, "secretAccessKeySecret": secret } });
    let (url, key) =
        (format!("database-url=postgres://glovebox@{database}/postgres"), format!("encryption-key={}", "1".repeat(64)));
    release.install(values, &[&url, &key, "access-key-id=dummy-key-id", "secret-access-key=dummy-secret-key"]).await;
    release.until_ready().await;
    let session = release.sign_in("alice").await.new_session().await;
    upgrade_during_a_turn(&release, &session).await;
    archive_and_find_nothing_left(release, &session).await;
}

#[tokio::test]
#[ignore = "needs a kubelet; scripts/test-kubernetes runs it"]
async fn real_pods_keep_the_contract_and_say_why_they_do_not_start() {
    let release = Installed::prepare("bare").await;
    release.helm("install", &[CHART, "--set", &format!("image.repository={IMAGES},replicas=0")]).await;
    let settings = || pods_in("bare-sandboxes", None, &format!("{IMAGES}/sandbox-pod:0.1.0"));
    contract(&Kubernetes::new(settings()).await.unwrap()).await;

    let failure = async |settings| Kubernetes::new(settings).await.unwrap().try_a_pod().await.unwrap_err().to_string();
    // Nothing listens there.
    assert_contains(
        &failure(Settings { image: "127.0.0.1:1/absent:1".into(), ..settings() }).await,
        "image cannot be pulled",
    );
    let (node_selector, start_timeout) = ([("absent".into(), "yes".into())].into(), Duration::from_secs(5));
    assert_contains(
        &failure(Settings { node_selector, start_timeout, ..settings() }).await,
        "didn't match Pod's node affinity",
    );
    release.in_sandboxes("create quota none --hard pods=0").await;
    release.in_sandboxes("wait quota/none --for jsonpath={.status.used.pods}=0").await;
    assert_contains(&failure(settings()).await, "exceeded quota");
    until("all to be removed", async || release.in_sandboxes("get pods,pvc -o name").await.is_empty()).await;
    release.remove().await;
}
