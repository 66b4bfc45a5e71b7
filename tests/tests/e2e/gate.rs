//! All that leaves a sandbox passes the gate, under default settings. Each service here is the test's own.

use glovebox_tests::browser::Browser;
use glovebox_tests::client::{Session, field, of_type, text};
use glovebox_tests::host::Host;
use glovebox_tests::process::Account;
use glovebox_tests::server::Server;
use glovebox_tests::services::Postgres;
use glovebox_tests::tls::Authority;
use glovebox_tests::upstream::Upstream;
use glovebox_tests::{Value, assert_contains, files_under, json, listen, tool};

const TOKEN: &str = "dummy-production-token-0123456789";
const BEARER: &str = r#"-H "Authorization: Bearer $KEY""#;

/// Commands have the service as `$PLAIN` and `$SECURE`, and a credential as `$KEY`.
fn project(upstream: &Upstream, project: &str, credential: &str) -> String {
    let Upstream { plain, secure, .. } = upstream;
    format!(
        "[projects.default]\nenv = {{ PLAIN = '{}', SECURE = '{}' }}\nnetwork = ['127.0.0.1:{}', '127.0.0.1:{}']\n{project}\n\
         [[projects.default.credentials]]\nenv = 'KEY'\nsecret = '{TOKEN}'\n{credential}\n",
        plain.url, secure.url, plain.port, secure.port
    )
    .replace("SECURE_HOST", &format!("127.0.0.1:{}", secure.port))
}

async fn start(more_project: &str, more_credential: &str) -> (Session, Upstream, Server, Authority) {
    let authority = Authority::default();
    let upstream = Upstream::start(&authority).await;
    let server = Server::with(&(authority.config() + &project(&upstream, more_project, more_credential))).await;
    (server.session().await, upstream, server, authority)
}

async fn audited(session: &Session, action: &str) -> Vec<Value> {
    let page = session.client.ok("GET", &format!("/admin/audit?action={action}"), Value::Null).await;
    page["records"].as_array().unwrap().iter().rev().map(|record| record["detail"].clone()).collect()
}

async fn changes_outside(session: &Session) -> Vec<String> {
    let overview = session.get("/overview").await;
    field(overview["standing"].as_array().unwrap(), "request", "url").into_iter().map(str::to_owned).collect()
}

#[tokio::test]
async fn with_a_token_in_the_environment_or_with_none_reads_pass_and_writes_wait() {
    let (session, upstream, _server, _authority) = start("", "").await;
    assert_eq!(session.sh("echo ${#KEY}").await, TOKEN.len().to_string());
    let mut sent = Vec::new();
    for (flags, identity) in [(BEARER, "the team's KEY"), ("-u x:$KEY", "the team's KEY"), ("", "an unknown identity")]
    {
        for (variable, url) in [("$PLAIN", &upstream.plain.url), ("$SECURE", &upstream.secure.url)] {
            session.sh(&format!("curl -fsS {flags} {variable}/pods")).await;
            assert_eq!(upstream.take().len(), 1);
            for allow in [false, true] {
                let (message, held) =
                    session.until_held(&format!("curl -sS {flags} -X DELETE {variable}/pods/web")).await;
                assert_eq!(
                    (text(&held["method"]), text(&held["identity"]), upstream.take().len()),
                    ("DELETE", identity, 0)
                );
                session.decide(&held, allow).await;
                session.finish(&message).await;
                assert_eq!(upstream.take().len(), usize::from(allow));
            }
            sent.push(format!("{url}/pods/web"));
        }
    }
    assert_eq!(changes_outside(&session).await, sent);
    let writes = audited(&session, "write").await;
    assert_eq!(Vec::from_iter(writes.iter().map(|write| write["sent"] == true)), [false, true].repeat(6));
    assert!(!session.download("/export?format=json").await.contains(TOKEN));
}

#[tokio::test]
async fn a_query_passes_as_it_was_typed() {
    let (session, upstream, _server, _authority) = start("writes = 'allow'", "").await;
    session.sh(r#"q='query?q=up{job="é"}>0'; curl -gfsS "$PLAIN/$q" "$PLAIN/$q" "$SECURE/$q" "$SECURE/$q""#).await;
    let large = r#"seq 100000 > body; curl -fsSo /dev/null --data-binary @body $PLAIN/large --next -gfsS"#;
    session.sh(&format!(r#"{large} $PLAIN/'query?q=up{{job="é"}}>0'"#)).await;
    let seen = Vec::from_iter(upstream.take().into_iter().filter(|line| line.starts_with("GET")));
    assert_eq!(seen.len(), 5);
    seen.iter().for_each(|line| assert_contains(&line.to_uppercase(), "Q=UP{JOB=%22%C3%A9%22}%3E0"));
}

#[tokio::test]
async fn a_large_write_waits_whole_and_arrives_whole() {
    let (session, upstream, _server, _authority) = start("", "").await;
    let (message, held) =
        session.until_held("head -c 3000000 /dev/zero | tr '\\0' '<' | curl -sS -T - $SECURE/big >/dev/null").await;
    assert_eq!((held["body_is_cut"].as_bool(), upstream.take().len()), (Some(true), 0));
    session.decide(&held, true).await;
    session.finish(&message).await;
    assert_eq!(upstream.take()[0].matches('<').count(), 3_000_000);
}

#[tokio::test]
async fn a_credential_with_hosts_is_sealed_and_a_read_of_secrets_is_held() {
    let (session, upstream, _server, _authority) = start("", "hosts = ['SECURE_HOST']\nwire = 'kubernetes'").await;
    assert_contains(&session.sh("echo $KEY").await, "sealed_");
    session.sh(&format!("curl -fsS {BEARER} $SECURE/api/v1/namespaces/shop/pods")).await;
    assert_eq!(upstream.take(), [format!("GET /api/v1/namespaces/shop/pods Bearer {TOKEN}")]);
    for allow in [false, true] {
        let (message, held) =
            session.until_held(&format!("curl -sS {BEARER} $SECURE/api/v1/namespaces/shop/secrets/db")).await;
        assert_eq!(held["sensitive"], true);
        session.decide(&held, allow).await;
        session.finish(&message).await;
        assert_eq!(upstream.take().len(), usize::from(allow));
    }
    assert_eq!((audited(&session, "sensitive_read").await.len(), changes_outside(&session).await.len()), (2, 0));
}

#[tokio::test]
async fn the_projects_rule_holds_but_for_a_credentials_own_hosts() {
    let credential = "mode = 'env'\nhosts = ['SECURE_HOST']\nwrites = 'allow'";
    let (session, upstream, _server, _authority) =
        start("writes = 'deny'\nreads = ['POST /_search']", credential).await;
    for (request, is_sent) in [
        (format!("{BEARER} $SECURE/deploy"), true),
        (format!("{BEARER} $PLAIN/deploy"), false),
        ("$SECURE/deploy".to_owned(), false),
        ("$PLAIN/_search".to_owned(), true),
    ] {
        session.sh(&format!("curl -sS -d {{}} {request}")).await;
        assert_eq!(upstream.take().len(), usize::from(is_sent), "{request}");
    }
    assert!(of_type(&session.events().await, "approval_requested").is_empty());
}

#[tokio::test]
async fn a_database_connection_is_asked_about_once_a_session() {
    let postgres = Postgres::start().await;
    let (url, prefix) = (postgres.url("postgres"), tool("peers").display().to_string());
    let address = format!("127.0.0.1:{}", url::Url::parse(&url).unwrap().port().unwrap());
    let server = Server::prepare();
    // The client and the libraries that it needs, as a source.
    server.sh(&format!(
        "mkdir -p pg/bin pg/lib; cp {prefix}/bin/psql pg/bin; cp -L $(ldd {prefix}/bin/psql | grep -o '{prefix}[^ ]*') pg/lib"
    ));
    let mut server =
        server.start(&format!("[projects.default]\nsources = [{{ path = 'pg' }}]\nnetwork = ['{address}']")).await;
    let (session, psql) = (server.session().await, |sql: &str| format!("pg/bin/psql -At '{url}' -c '{sql}'"));
    let tables = || postgres.sql("SELECT count(*) FROM pg_tables WHERE tablename = 'made'").trim().to_owned();

    for allow in [false, true] {
        let (message, held) =
            session.until_held(&format!("{0} & {0}; wait", psql("CREATE TABLE IF NOT EXISTS made ()"))).await;
        assert_eq!(
            (text(&held["kind"]), text(&held["destination"]), tables().as_str()),
            ("connection", address.as_str(), "0")
        );
        session.decide(&held, allow).await;
        assert_eq!(of_type(&session.finish(&message).await, "approval_requested").len(), 1);
        assert_eq!(tables(), if allow { "1" } else { "0" });
    }
    server.restart().await;
    assert_eq!(session.sh(&psql("SELECT 6 * 7")).await, "42");
    assert_eq!(changes_outside(&session).await, vec![format!("tcp://{address}"); 2]);
    assert_eq!(audited(&session, "write").await.len(), 3);
    assert_contains(&session.download("/export").await, "whose content is not known");
    session.assert_whole().await;
    for other in [server.session().await, session.copy().await] {
        other.until_held(&psql("SELECT 1")).await;
    }
}

#[tokio::test]
async fn what_only_poses_as_a_read_does_not_pass() {
    let (session, upstream, _server, _authority) = start("", "").await;
    for (bytes, kind) in [
        (r"GET / HTTP/1.1\r\nFLUSHALL: x\r\n\r\n", "request"),
        (r"GET / HTTP/1.1\r\nHost: a\r\nContent-Length: 8\r\n\r\nFLUSHALL", "request"),
        (r"CONNECT a:1 HTTP/1.1\r\nHost: a\r\n\r\n", "request"),
        (r"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "connection"),
        (r"FLUSHALL\r\n", "connection"),
    ] {
        let send = format!("exec 3<>/dev/tcp/127.0.0.1/{}; printf '{bytes}' >&3; head -1 <&3", upstream.plain.port);
        let (message, held) = session.until_held(&send).await;
        assert_eq!(held["kind"], kind, "{bytes}");
        session.decide(&held, false).await;
        session.finish(&message).await;
    }
    assert_eq!(upstream.take(), [] as [String; 0]);
}

#[tokio::test]
async fn a_pinned_certificate_is_explained_and_passes_through_untouched() {
    let (session, upstream, mut server, authority) = start("", "").await;
    session.attach("ca.pem", std::fs::read(authority.path("ca.pem")).unwrap()).await;
    let pinned = "curl -sS --cacert attachments/ca.pem -X DELETE $SECURE/pods/web";
    assert_contains(&session.output(pinned).await, "`pass_through` setting");

    server.restart_with(&project(&upstream, "", "")).await;
    let (message, held) = session.until_held(pinned).await;
    assert_contains(text(&held["reason"]), "could not set up TLS");
    session.decide(&held, false).await;
    session.finish(&message).await;
    assert_eq!(upstream.take().len(), 0);

    let passing = "pass_through = ['SECURE_HOST']";
    server.restart_with(&project(&upstream, passing, "")).await;
    session.sh(pinned).await;
    assert_eq!(upstream.take(), ["DELETE /pods/web"]);
    assert_contains(
        &server.refusal(&project(&upstream, passing, "hosts = ['SECURE_HOST']")).await,
        "is in `pass_through`",
    );
}

#[tokio::test]
async fn installs_and_fetches_ask_nothing_and_setup_cannot_write() {
    let (authority, server) = (Authority::default(), Server::prepare());
    server.sh("git init -q site/lib; cd site/lib; git commit -q --allow-empty -m fetched; git update-server-info
        cd ..; mkdir -p tiny-1.dist-info; echo 'print(42)' > tiny.py; touch tiny-1.dist-info/RECORD
        printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1\n' > tiny-1.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > tiny-1.dist-info/WHEEL
        python3 -m zipfile -c tiny-1-py3-none-any.whl tiny.py tiny-1.dist-info");
    let site = server.folder.join("site");
    let serve = async move |uri: axum::http::Uri| {
        std::fs::read(site.join(&uri.path()[1..])).map_err(|_| axum::http::StatusCode::NOT_FOUND)
    };
    let plain = listen(axum::Router::new().fallback(serve)).await;
    let secure = authority.front(&plain).await;
    let pip = files_under(&tool("sdk/lib")).into_iter().find(|file| file.ends_with("pip/__main__.py"));
    server.sh(&format!("cp -r {} pip", pip.unwrap().parent().unwrap().display()));
    let config = |setup: &str| {
        let project = format!("network = ['127.0.0.1:{}']\nenv = {{ URL = '{}' }}", secure.port, secure.url);
        format!(
            "{}[projects.default]\nsources = [{{ path = 'pip' }}]\n{project}\nsetup = '{setup}'",
            authority.config()
        )
    };
    let mut server = server.start(&config("git clone -q $URL/lib/.git early")).await;
    let session = server.session().await;
    let work = "git clone -q $URL/lib/.git late; git -C late log --format=%s; ls -d early
        python3 -m pip install -q --no-index --root-user-action ignore -t deps $URL/tiny-1-py3-none-any.whl; python3 deps/tiny.py";
    assert_eq!(session.sh(work).await, "fetched\nearly\n42");
    assert!(of_type(&session.events().await, "request").is_empty());

    server.restart_with(&config("curl -fsS -d x $URL/deploy")).await;
    assert_contains(
        &server.session().await.output("true").await,
        "/deploy was not sent: nobody can approve it during `setup`",
    );
}

#[tokio::test]
async fn the_page_asks_about_a_connection_and_promises_only_what_holds() {
    let ((session, upstream, mut server, _authority), browser) = (start("", "").await, Browser::start().await);
    browser.open(&server.link).await;
    browser.open(&format!("{}{}", server.url(), session.path(""))).await;
    browser.until_text("#access", "No write leaves without your approval").await;
    browser
        .say(&format!("!exec 3<>/dev/tcp/127.0.0.1/{}; printf 'PING\\r\\n' >&3; head -1 <&3", upstream.plain.port))
        .await;
    browser.until_text(".approval", "Glovebox cannot read this connection").await;
    browser.until_true("!document.querySelector('.approval .allow').disabled").await;
    browser.review("connection").await;
    browser.click(".approval .allow").await;
    browser.until_text("#outside", "content not known").await;
    browser.until_text("#access", "You have allowed connections to").await;
    browser.screenshot("connection-allowed").await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);

    session.client.ok("DELETE", &session.path(""), json!(null)).await;
    let gateless = Host::start(Account::Current, &["--no-extensions"]).await;
    server.restart_with(&(gateless.config() + "[projects.default]\nnetwork = ['service.test']")).await;
    assert_contains(&server.log(), "has no gate");
    browser.open(&format!("{}{}", server.url(), server.session().await.path(""))).await;
    browser.until_text(".caveat", "has no gate").await;
    browser.until_text("#access", "send anything to service.test, unasked and unrecorded").await;
    assert!(!browser.text("#session").await.contains("approval"));
    browser.screenshot("no-gate").await;
}
