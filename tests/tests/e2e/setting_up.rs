//! From nothing to a working team: `init`, `doctor`, a project's page, and long waits.

use glovebox_tests::alerts::{group, source};
use glovebox_tests::browser::Browser;
use glovebox_tests::client::{field, text};
use glovebox_tests::model::{Model, bash, call};
use glovebox_tests::production::prometheus;
use glovebox_tests::server::Server;
use glovebox_tests::services::Postgres;
use glovebox_tests::team::{Team, claims};
use glovebox_tests::tls::Authority;
use glovebox_tests::{Value, assert_contains, free_port, json, listen, saying, write_files};

fn written(server: &Server) -> String {
    std::fs::read_to_string(server.folder.join("shop/glovebox.toml")).unwrap()
}

#[tokio::test]
async fn init_leads_from_a_repository_and_a_prometheus_to_a_first_finding() {
    let (metrics, model) = (prometheus("").await, Model::start().await);
    let compose = format!("services:\n  metrics:\n    image: prom/prometheus:v3\n    ports: ['{}:9090']", metrics.port);
    let mut server = Server::prepare().files(&[
        ("shop/compose.yaml", &compose),
        ("shop/data/rates.csv", "CHF ,0.94"),
        ("shop/docs/Runbooks/declines.md", "# Declined checkouts\n\nLook at the rates."),
        ("home/.keep", ""),
    ]);
    server.sh("cd shop; git init -q; git add .; git commit -qm first");
    let (is_written, said) = server.command(&["init", "shop"]).await;
    assert!(is_written && written(&server).lines().count() < 35, "{said}");
    let first = written(&server);
    let (is_written, said) = server.command(&["init", "shop"]).await;
    assert!(!is_written && said.contains("is left as it is") && written(&server) == first, "{said}");

    server.env = vec![
        ("OPENAI_BASE_URL".into(), format!("{}/v1", model.server.url)),
        ("GLOVEBOX_MODEL".into(), "scripted".into()),
    ];
    model.will([bash("uname -r")]);
    let (is_well, report) = server.command(&["doctor", "--config", "shop/glovebox.toml"]).await;
    assert!(is_well, "{report}");
    assert_contains(&report, "services.metrics, from a sandbox: it answered 200");
    server.arguments = ["--config", "shop/glovebox.toml"].map(Into::into).into();
    server.restart().await;
    model.will([
        bash("curl -s $METRICS_URL/api/v1/query -d query=6*7; echo; cat shop/data/rates.csv"),
        call("report", json!({ "cause": "A space", "evidence": [{ "claim": "It is there", "quote": "CHF ,0.94" }] })),
    ]);
    let session = server.session().await;
    let events = session.ask("Why?").await;
    assert_contains(field(&events, "tool_finished", "output")[0], r#""42""#);
    assert_eq!(field(&events, "report", "cause"), ["A space"]);
    assert_contains(model.last_request().system(), "declines");
    assert_eq!(
        session.sh("cd shop; echo fixed > a; git add a; git commit -qm Fix; git log -1 --format='%an <%ae>'").await,
        "local <unknown@glovebox.invalid>"
    );
    assert_eq!(server.sh("git -C shop status --porcelain"), "?? glovebox.toml");
}

#[tokio::test]
async fn init_finds_addresses_and_copies_no_secret() {
    let ca = data_encoding::BASE64.encode(&std::fs::read(Authority::default().path("ca.pem")).unwrap());
    let kubeconfig = format!(
        "current-context: b\ncontexts: [{{name: a, context: {{cluster: a}}}}, {{name: b, context: {{cluster: b}}}}]\n\
         clusters: [{{name: a, cluster: {{server: 'https://old.test'}}}},\n \
           {{name: b, cluster: {{server: 'https://k8s.test:6443/', certificate-authority-data: {ca}}}}}]\n\
         users: [{{name: b, user: {{token: hunter2}}}}]"
    );
    let compose = "\u{feff}x-db: &db\r\n  image: docker.io/library/postgres:17\r\nservices:\r\n\
        \x20 orders_db:\r\n    <<: *db\r\n    ports: ['127.0.0.1:${DB_PORT:-1}:5432']\r\n\
        \x20   environment: ['POSTGRES_USER=${U:-${V:-shop}}', POSTGRES_PASSWORD=hunter2, POSTGRES_DB=all_orders]\r\n\
        \x20 logs: { image: 'grafana/loki:${TAG}', ports: [{ target: 3100, published: '${UNSET:-3101}' }] }\r\n\
        \x20 am: { image: prom/alertmanager, network_mode: host, command: ['--web.listen-address=:19093'] }\r\n\
        \x20 hidden: { image: prom/prometheus, ports: [9090] }\r\n\
        \x20 exporter: { image: prometheuscommunity/postgres-exporter, ports: ['9187:9187'] }\r\n";
    for (remote, files, expected) in [
        (
            "https://ana:hunter2@git.test:3000/ops/shop.git",
            &[
                ("shop/docker-compose.yml", compose),
                ("shop/.env", "DB_PORT=15432\nKEY=hunter2"),
                ("home/.kube/config", &kubeconfig),
            ][..],
            &[
                "kind = \"git\"\nurl = \"https://git.test:3000\"",
                "services.orders-db]\nkind = \"postgres\"\nurl = \"postgres://shop@127.0.0.1:15432/all_orders\"\npersonal",
                "kind = \"loki\"\nurl = \"http://127.0.0.1:3101\"",
                "kind = \"alertmanager\"\nurl = \"http://127.0.0.1:19093\"",
                "# hidden (prometheus) in docker-compose.yml has no fixed port",
                "kind = \"kubernetes\"\nurl = \"https://k8s.test:6443\"",
                "ca_file = \"glovebox-cluster-ca.pem\"",
            ][..],
        ),
        (
            "git@github.com:ops/shop.git",
            &[("shop/compose.yml", "services:\n  a: [hunter2\n"), ("home/.kube/config", "users: []")],
            &["kind = \"github\"\nurl = \"https://github.com\"", "is not valid YAML", "has no current context"],
        ),
        (
            "git@forge-at-work:ops/shop.git",
            &[
                ("shop/.env", "PORT=9091\nPOSTGRES_USER=app"),
                ("shop/db.env", "POSTGRES_DB=orders\nPOSTGRES_PASSWORD=hunter2"),
                (
                    "shop/compose.yaml",
                    "services:\n  m: { image: prom/prometheus, ports: ['${PORT:?set it}:9090'] }\n  \
                     db: { image: postgres, ports: ['${UNSET-${OTHER:-5433}}:5432'], env_file: db.env, environment: [POSTGRES_USER] }",
                ),
            ],
            &["http://127.0.0.1:9091", "postgres://app@127.0.0.1:5433/orders", "forge-at-work, may be an alias"],
        ),
        (
            "ssh://git@gitlab.test:2222/ops/shop",
            &[("shop/a", "")],
            &["kind = \"gitlab\"\nurl = \"https://gitlab.test\""],
        ),
    ] {
        let mut server = Server::prepare().files(files);
        server.sh(&format!("cd shop; git init -q; git remote add origin {remote}"));
        let (is_written, said) = server.command(&["init", "shop"]).await;
        let config = written(&server);
        assert!(is_written && !(said + &config).contains("hunter2") && !config.contains("9187"), "{config}");
        expected.iter().for_each(|part| assert_contains(&config, part));
        server.arguments = ["--config", "shop/glovebox.toml"].map(Into::into).into();
        server.restart().await;
    }
}

#[tokio::test]
async fn doctor_fails_where_a_session_would() {
    let (model, postgres, live, dead) =
        (Model::start().await, Postgres::start().await, saying("ok").await, free_port());
    let server = Server::prepare();
    server.sh("git init -qb main repo; git -C repo commit -qm first --allow-empty; git -C repo branch old/mian");
    let (live_port, database) = (live.port, postgres.url("postgres"));
    let database_port = url::Url::parse(&database).unwrap().port().unwrap();
    let credential = |name, port| {
        format!("credentials = [{{ env = '{name}', secret = 'hunter2-hunter2', hosts = ['127.0.0.1:{port}'] }}]")
    };
    let sound = format!(
        "sources = [{{ git = 'repo', ref = 'main' }}]\nsetup = 'true'\nwrites = 'allow'\nnetwork = ['127.0.0.1:{live_port}', '*.a.test']\n{}\n\
         services.db = {{ kind = 'postgres', url = '{database}' }}",
        credential("KEY", live_port)
    );
    let failures = [
        (
            "sources = [{ git = 'nowhere' }, { git = 'repo', ref = 'mian' }]".to_owned(),
            "sandbox: cannot fetch the source `nowhere`",
        ),
        (
            "sources = [{ git = 'repo', ref = 'mian' }]".to_owned(),
            "sandbox: cannot fetch the source `repo`: fatal: couldn't find remote ref",
        ),
        ("setup = 'echo no such package; exit 3'".to_owned(), "sandbox: The project's `setup` failed with exit code 3"),
        (
            format!("network = ['127.0.0.1:{live_port}', '127.0.0.1:{dead}']"),
            &format!("network, 127.0.0.1:{dead}: 127.0.0.1:{dead} is allowed, but cannot"),
        ),
        (format!("pass_through = ['127.0.0.1:{dead}']"), "pass_through, 127.0.0.1"),
        (credential("PGPASSWORD", database_port), "credentials[0], PGPASSWORD: it is sealed"),
        (credential("DB_KEY", database_port), "credentials[0], DB_KEY: a sealed token goes only into HTTP headers"),
        (credential("KEY", dead), "credentials[0], KEY: 127.0.0.1"),
        (format!("services.a = {{ kind = 'loki', url = 'http://127.0.0.1:{dead}' }}"), "services.a, from a sandbox"),
    ];
    let not_prometheus = format!("[projects.wrong]\nservices.a = {{ kind = 'prometheus', url = '{}' }}\n", live.url);
    let doctor = async |projects: String| {
        write_files(&server.folder, &[("glovebox.toml", &(model.config() + &projects))]);
        model.will([bash("uname -r")]);
        server.command(&["doctor"]).await
    };
    let (is_well, report) = doctor(format!("[projects.a]\n{sound}")).await;
    assert!(is_well, "{report}");
    for part in [
        "and `setup` has run",
        "a sandbox reaches port",
        "KEY: commands get it",
        "services.db, from a sandbox: a query ran",
    ] {
        assert_contains(&report, part);
    }
    let (is_well, report) = doctor(
        (0..)
            .zip(&failures)
            .map(|(index, (keys, _))| format!("[projects.p{index}]\n{keys}\n"))
            .chain([not_prometheus])
            .collect(),
    )
    .await;
    assert!(!is_well && !report.contains("hunter2"), "{report}");
    for (index, (_, told)) in (0..).zip(&failures).chain([(0, &(String::new(), "sources, repo: it has no `mian`"))]) {
        assert_contains(&report, &format!("FAIL  projects.p{index}.{told}"));
    }
    assert_contains(&report, &format!("ok    projects.p3.network, 127.0.0.1:{live_port}"));
    assert_contains(report.split_once("FAIL  projects.wrong.services.a: ").unwrap().1, "but not with JSON");
    assert_eq!(server.sh("ls -A | grep -e ^data -e doctor || true"), "");
}

#[tokio::test]
async fn doctor_deletes_no_folder_that_it_did_not_make() {
    let config = "data_dir = 'missing/../keep'\n[sandboxes.default]\nbackend = 'virtual'";
    let server = Server::prepare().files(&[("keep/notes", "mine"), ("glovebox.toml", config)]);
    assert_contains(&server.command(&["doctor"]).await.1, "ok    sandboxes.default");
    assert_eq!(server.sh("cat keep/notes"), "mine");
}

#[tokio::test]
async fn a_projects_page_says_what_works_for_each_person() {
    let check = async |headers: axum::http::HeaderMap| match headers["authorization"] == "Bearer good-dummy-token" {
        true => axum::http::StatusCode::OK,
        false => axum::http::StatusCode::UNAUTHORIZED,
    };
    let (api, metrics, dead) = (listen(axum::Router::new().fallback(check)).await, saying("{}").await, free_port());
    let (team, browser) = (Team::start("").await, Browser::start().await);
    write_files(&team.server.folder, &[("shop/runbooks/declines.md", "# Declined checkouts\n\nLook at the rates.")]);
    let keys = format!(
        "sources = [{{ path = 'shop' }}, {{ git = 'http://127.0.0.1:{dead}/infra.git' }}]\n\
         services.api = {{ kind = 'http', url = '{}', personal = 'API token' }}\n\
         services.metrics = {{ kind = 'prometheus', url = '{}', unattended = true }}\n\
         [projects.closed]\ngroups = ['oncall']\n{}",
        api.url,
        metrics.url,
        source()
    );
    team.server
        .reload_well(
            &Team::config(&team.issuer, &team.model, &keys)
                .replace("[alerts.prod]", "[alerts.prod]\ngroups = ['oncall']"),
        )
        .await;
    let remedy = async |user: &glovebox_tests::client::Client, list: &str| {
        user.ok("GET", "/projects/default", Value::Null).await[list][0]["remedy"].as_str().unwrap_or("none").to_owned()
    };
    assert_contains(&remedy(&team.alice, "alert_sources").await, "/hooks/prod");
    assert_eq!(remedy(&team.carol, "alert_sources").await, "ask to be added to oncall");
    assert_eq!(team.carol.call("GET", "/projects/closed", Value::Null).await.0, 404);
    for (token, expected) in
        [("wrong-dummy-token", "paste a valid API token on your account page"), ("good-dummy-token", "none")]
    {
        team.bob.ok("PUT", "/account/personal/API%20token", json!({ "token": token })).await;
        assert_eq!(remedy(&team.bob, "services").await, expected);
    }
    team.server.deliver(&group("Late", "critical", &["web@1"])).await;
    team.alice.until_alert("Late", |_| true).await;

    team.issuer.behaviour().claims = claims("alice");
    browser.open(&format!("{}/login/idp", team.server.url())).await;
    browser.click("[data-project=default] .about a").await;
    browser.until_text("#verdict", "need attention").await;
    for (list, shown) in [
        ("#sources", "have an administrator check its git, ref and token"),
        ("#services", "It needs your credential"),
        ("#runbooks", "declines\nworks"),
        ("#alert_sources", "Its investigations read metrics"),
    ] {
        assert_contains(&browser.text(list).await, shown);
    }
    browser.review("project").await;
    assert_eq!(browser.text("#out-of-date").await, "");
    team.server.reload("lisen = 1").await;
    browser.page.refresh().await.unwrap();
    browser.until_text("#out-of-date", "why it was refused").await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_clone_a_restore_and_a_backup_show_their_progress() {
    let server = Server::prepare();
    server.sh("git init -q repo; cd repo; seq 300 | split -l 1; git add .; git commit -qm first");
    let server = server.start("").await;
    // Its objects come slowly, so that the first lines of progress are not all overtaken.
    let slow = "#!/bin/sh\nprintf 'Counting objects:  40%% (2/5)\\r' >&2; until [ -e \"$0.go\" ]; do sleep 0.05; done; exec \"$@\"";
    write_files(&server.folder, &[("slow", slow)]);
    server.sh("chmod +x slow; mkdir -p home; git config -f home/.gitconfig uploadpack.packObjectsHook $PWD/slow");
    server
        .reload_well(&format!("[projects.a]\nsources = [{{ git = 'file://{}/repo' }}]", server.folder.display()))
        .await;
    let session = server.session().await;
    let mut stream = session.stream(0).await;
    let shows =
        |part: &'static str| move |event: &Value| event["progress"].as_str().is_some_and(|text| text.contains(part));
    let message = session.send("!head -c 3M /dev/urandom > core").await;
    assert_contains(text(&stream.until(shows("Counting objects:  40%")).await["progress"]), "Fetching repo\n");
    server.sh("touch slow.go");
    session.finish(&message).await;
    session.archive_and_revive().await;
    session.attach("large", vec![0; 9 << 20]).await;
    session.send("!true").await;
    stream.until(shows("Bringing back the changes under /workspace: 100% of 3.0 MiB")).await;
    stream.until(shows("Copying /workspace/attachments/large into the sandbox: 100% of 9.0 MiB")).await;

    let said = server.command(&["backup", "copy"]).await.1;
    ["copying the database: 100% of", "copying the blobs: 100% of 12.0 MiB"]
        .iter()
        .for_each(|part| assert_contains(&said, part));
}

#[tokio::test]
async fn bash_completes_subcommands_and_flags() {
    let server = Server::prepare();
    write_files(&server.folder, &[("completions", &server.command(&["completions", "bash"]).await.1)]);
    let complete = r#". ./completions; try() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _glovebox glovebox "${@: -1}" "${@: -2:1}"; echo $COMPREPLY; }"#;
    assert_eq!(
        server.sh(&format!("set +e; {complete}; try glovebox doc; try glovebox serve --lis")),
        "doctor\n--listen"
    );
}
