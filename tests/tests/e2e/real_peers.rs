//! Bare `git` and `kubectl` as the user, against a real Gitea and a real kube-apiserver.

use glovebox_tests::client::text;
use glovebox_tests::gitea::Gitea;
use glovebox_tests::kubernetes::Kubernetes;
use glovebox_tests::server::Server;
use glovebox_tests::tls::Authority;
use glovebox_tests::{assert_contains, tool, until};

#[tokio::test]
async fn git_and_kubectl_work_as_each_account_and_sealed_writes_are_held() {
    let (authority, mut server) = (Authority::default(), Server::prepare());
    let gitea = Gitea::start_with(Some(&authority)).await;
    let login = gitea.login(&server.url()).await;
    let cluster = Kubernetes::start(&authority, &gitea, login.split('"').nth(1).unwrap()).await;
    gitea.post("alice", "/orgs/ops/repos", glovebox_tests::json!({ "name": "public", "auto_init": true })).await;
    let project = |mode: &str| {
        format!(
            "[projects.{mode}]\nclis = [{{ path = '{}' }}]\nsources = [{{ git = '{url}/ops/public.git' }}]\nenv = {{ FORGE_URL = '{url}' }}\ncredentials = [\n\
             {{ env = 'FORGE_TOKEN', login = 'forge', wire = 'git', mode = '{mode}', hosts = ['127.0.0.1:{}'] }},\n\
             {{ env = 'KUBE_TOKEN', login = 'forge', token = 'id', wire = 'kubernetes', mode = '{mode}', hosts = ['127.0.0.1:{}'] }}]\n",
            tool("kubernetes/bin/kubectl").display(),
            gitea.port,
            cluster.port,
            url = gitea.url
        )
    };
    let services = format!(
        "[projects.services]\nclis = [{{ path = '{}' }}]\n[projects.services.services]\n\
         forge = {{ kind = 'git', url = '{}', login = 'forge' }}\n\
         cluster = {{ kind = 'kubernetes', url = 'https://127.0.0.1:{}', login = 'forge' }}\n",
        tool("kubernetes/bin/kubectl").display(),
        gitea.url,
        cluster.port
    );
    let projects = [project("env"), project("sealed"), services].concat();
    server.restart_with(&format!("{}{login}allow = ['*']\n{projects}", authority.config())).await;
    let (alice, bob) = (gitea.sign_in(&server, "alice").await, gitea.sign_in(&server, "bob").await);

    let mut hers = None;
    for mode in ["env", "sealed", "services"] {
        let body = glovebox_tests::json!({ "project": mode });
        let (session, his) = (alice.new_session_with(body.clone()).await, bob.new_session_with(body).await);
        // The API server fetches the issuer's keys some time after it starts.
        until("the cluster to know alice", async || session.output("kubectl auth whoami").await.contains("alice"))
            .await;
        assert_eq!(session.sh("kubectl get pods -n prod -o name").await, "pod/web");
        assert_contains(&his.output("kubectl get pods -n prod").await, r#"User "bob" cannot list"#);
        // Maintenance detaches, and would now and then be reported as a leftover process.
        let clone =
            "git clone -qc maintenance.auto=false $FORGE_URL/alice/notes.git && cd notes && git fetch && cat whose.txt";
        assert_eq!(session.sh(clone).await, "private notes of alice");
        assert_contains(&his.output(clone).await, "not found");
        hers = Some(session);
    }

    let session = hers.unwrap();
    let (message, held) = session.until_held("kubectl exec -n prod web -- id").await;
    assert_contains(text(&held["url"]), "/pods/web/exec?command=id");
    session.act("stop").await;
    session.finish(&message).await;
    for (allow, said, left) in [(false, "the user denied it", "pod/web\n"), (true, "deleted", "")] {
        let (message, held) = session.until_held("kubectl delete pod web -n prod").await;
        assert_eq!(
            (text(&held["method"]), text(&held["identity"]), cluster.pods().as_str()),
            ("DELETE", "alice at forge", "pod/web\n")
        );
        session.decide(&held, allow).await;
        assert_contains(&session.output_of(&message).await, said);
        assert_eq!(cluster.pods(), left);
    }

    for (command, summary, changed) in [
        ("scale deployment checkout --replicas 0", "Scale deployment checkout in prod from 6 to 0", "-  replicas: 6"),
        (
            "set image deployment/checkout checkout=example.test/checkout:2",
            "Change spec.template.spec.containers.0.image of deployment checkout in prod",
            "+      - image: example.test/checkout:2",
        ),
        ("rollout restart deployment checkout", "Restart deployment checkout in prod", "restartedAt"),
    ] {
        let (message, held) = session.until_held(&format!("kubectl -n prod {command}")).await;
        assert_eq!(text(&held["summary"]), format!("{summary}, on cluster as alice at forge"));
        assert_contains(text(&held["detail"]), changed);
        session.decide(&held, true).await;
        assert_contains(&session.output_of(&message).await, "deployment.apps/checkout ");
    }

    session.sh("cd notes; head -c 2M /dev/urandom > big; git add big; git -c user.name=a -c user.email=a@example.test commit -qm big").await;
    let is_pushed =
        async || session.sh("cd notes; git ls-remote origin main | grep -c $(git rev-parse HEAD) || :").await == "1";
    for allow in [false, true] {
        let (message, held) = session.until_held("git -C notes push").await;
        assert_contains(text(&held["body"]), "refs/heads/main");
        assert_eq!(held["summary"], "Push 1 commit to main in alice/notes.git, on forge as alice at forge");
        assert_contains(text(&held["detail"]), " big (a)");
        assert_eq!(held["body_is_cut"], true);
        session.decide(&held, allow).await;
        session.finish(&message).await;
        assert_eq!(is_pushed().await, allow);
    }
    session.assert_whole().await;
}
