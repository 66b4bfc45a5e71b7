//! The Helm chart, on a real API server.

use std::process::Command;

use glovebox_tests::client::{Client, text};
use glovebox_tests::issuer::{CLIENT_SECRET, Issuer};
use glovebox_tests::kubernetes::{CHART, Release};
use glovebox_tests::model::{API_KEY, Model};
use glovebox_tests::process::run;
use glovebox_tests::server::Server;
use glovebox_tests::services::{Postgres, S3};
use glovebox_tests::{Value, assert_contains, json, tool};

fn get(release: &Release, kind: &str) -> Value {
    serde_json::from_str(&run(&mut release.kubectl(&format!("get {kind} {} -o json", release.name)))).unwrap()
}

#[tokio::test]
async fn by_default_there_is_one_server_with_a_volume_whose_rights_end_at_one_namespace() {
    let release = Release::install(json!({})).await;
    assert_contains(&release.notes, "port-forward service/");
    assert_contains(&release.notes, "grep 'Sign in at'");
    let deployment = get(&release, "deployment");
    assert_eq!(
        (&deployment["spec"]["replicas"], text(&deployment["spec"]["strategy"]["type"])),
        (&json!(1), "Recreate")
    );
    assert_eq!(get(&release, "pvc")["spec"]["resources"]["requests"]["storage"], "10Gi");
    assert_eq!(run(&mut release.kubectl("get ingress,servicemonitor -o name")), "");

    let account = format!("--as system:serviceaccount:{0}:{0}", release.name);
    for (action, namespace, answer) in [
        ("create pods", &*release.namespace, "yes"),
        ("create pods", &release.name, "no"),
        ("list pods", "default", "no"),
        ("get secrets", &release.namespace, "no"),
        ("create pods --subresource exec", &release.namespace, "no"),
        ("delete networkpolicies", &release.namespace, "no"),
    ] {
        let said = release.kubectl(&format!("auth can-i {action} {account} --namespace {namespace}")).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&said.stdout).trim(), answer, "{action} in {namespace}");
    }

    // The server's own pod meets the strictest Pod Security Standard.
    run(&mut release
        .kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=restricted", release.name)));
    let pod = json!({ "metadata": { "name": "server" }, "spec": deployment["spec"]["template"]["spec"] });
    let made = release.api.call("POST", &format!("/api/v1/namespaces/{}/pods?dryRun=All", release.name), pod).await;
    assert_eq!(made["kind"], "Pod");

    run(release.api.command("helm").args(["uninstall", &release.name, "--namespace", &release.name]));
    assert_eq!(
        run(&mut release.kubectl("get deployment,pvc -o name")).trim(),
        format!("persistentvolumeclaim/{}", release.name)
    );
    assert_eq!(release.all("networkpolicies").await.len(), 1);
}

#[tokio::test]
async fn several_servers_work_with_the_charts_variables_and_configuration() {
    let (postgres, s3, issuer, model) = tokio::join!(Postgres::start(), S3::start(), Issuer::start(), Model::start());
    let (mut servers, secret) = ([Server::prepare(), Server::prepare()], json!({ "name": "glovebox" }));
    let release = Release::install(json!({
        "replicas": 2, "publicUrl": servers[0].url(), "ingress": { "host": "ops.example.test", "tlsSecretName": "tls" },
        "model": { "provider": "openai", "name": "scripted", "baseUrl": format!("{}/v1", model.server.url), "keySecret": secret },
        "login": { "issuer": issuer.server.url, "clientId": "glovebox", "clientSecret": secret, "allow": ["subject:alice", "subject:bob"] },
        "database": { "urlSecret": secret }, "encryptionKeySecret": secret,
        "blobs": { "bucket": "blobs", "endpoint": format!("http://127.0.0.1:{}", s3.port), "accessKeyIdSecret": secret, "secretAccessKeySecret": secret },
        "serviceMonitor": { "enabled": true, "labels": { "team": "ops" }, "tokenSecret": secret },
        "networkPolicy": { "serverPeers": [{ "namespaceSelector": {} }] },
        "config": "\u{feff}lease = '5s'\r\n[projects.shop]\r\ninstructions = \"\"\"\nIt's {{ not }} a template.\n\"\"\"",
    }))
    .await;
    assert_contains(&release.notes, &format!("{}/login/sso/callback", servers[0].url()));
    let pod = get(&release, "deployment")["spec"]["template"]["spec"].clone();
    assert!(!pod.to_string().contains("persistentVolumeClaim") && pod["terminationGracePeriodSeconds"] == 140);
    assert_eq!(get(&release, "pdb")["spec"]["maxUnavailable"], 1);
    assert_eq!(get(&release, "ingress")["spec"]["tls"][0]["hosts"][0], "ops.example.test");
    assert_eq!(get(&release, "servicemonitor")["metadata"]["labels"]["team"], "ops");
    assert_eq!(get(&release, "networkpolicy")["spec"]["ingress"][0]["ports"][0]["port"], 8080);

    let secrets = json!({ "model-key": API_KEY, "client-secret": CLIENT_SECRET, "database-url": postgres.url("postgres"),
        "encryption-key": "1".repeat(64), "access-key-id": "dummy-key-id", "secret-access-key": "dummy-secret-key",
        "metrics-token": "dummy-metrics-token" });
    let variables = pod["containers"][0]["env"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|variable| !text(&variable["name"]).ends_with("_DIR"));
    let variables = Vec::from_iter(variables.map(|variable| {
        let value =
            variable.get("value").unwrap_or_else(|| &secrets[text(&variable["valueFrom"]["secretKeyRef"]["key"])]);
        (text(&variable["name"]).to_owned(), text(value).to_owned())
    }));
    for server in &mut servers {
        server.env.clone_from(&variables);
        server.restart_with(&release.config().await).await;
    }
    assert_eq!(servers[0].command(&["check"]).await, (true, String::new()));
    let (is_sound, said) =
        Server::prepare().files(&[("glovebox.toml", &release.config().await)]).command(&["check"]).await;
    assert!(!is_sound && said.contains("GLOVEBOX_ENCRYPTION_KEY"), "{said}");
    issuer.behaviour().claims = json!({ "sub": "alice" });
    let alice = Client::new(&servers[0].url());
    assert_eq!(alice.visit("/login/sso").await.status(), 200);
    let mut session = alice.with_token().await.new_session().await;
    assert_eq!(model.calls(&session, "bash", json!({ "command": "echo one > kept" })).await["exit_code"], 0);
    assert_contains(model.last_request().system(), "It's {{ not }} a template.");
    let pod = release.only_pod().await;
    servers[0].kill();
    session.client = session.client.at(&servers[1].url());
    assert_eq!(session.sh("cat kept").await, "one");
    assert_eq!(release.only_pod().await["metadata"]["uid"], pod["metadata"]["uid"]);
    let metrics = glovebox_tests::http().build().unwrap().get(format!("{}/metrics", servers[1].url()));
    assert_eq!(metrics.bearer_auth("dummy-metrics-token").send().await.unwrap().status(), 200);
}

#[test]
fn mistaken_values_are_refused_by_name() {
    for (value, refusal) in [
        ("image.repository=", "Set image.repository"),
        ("replicas=2", "Several servers need database.urlSecret.name"),
        ("login.issuer=https://a.test", "needs login.issuer, login.clientId and login.allow"),
        ("serviceMonitor.enabled=true", "needs serviceMonitor.tokenSecret.name"),
        ("sandboxes.namespace=default", "a namespace of their own"),
        ("sandboxes.warmpods=2", "'warmpods' not allowed"),
        ("sandboxes.memory=much", "/sandboxes/memory"),
        ("config=[sandboxes.default]", "use the values under sandboxes"),
        ("model.provider=other", "/model/provider"),
        ("model.keySecret=sk-dummy", "/model/keySecret"),
    ] {
        let mut helm = Command::new(tool("helm/bin/helm"));
        helm.env_clear().args(["template", "a", CHART, "--set", "image.repository=example.test", "--set", value]);
        assert_contains(&String::from_utf8_lossy(&helm.output().unwrap().stderr), refusal);
    }
}
