//! Sealed credentials, the gateway's judgement, and approvals.

use data_encoding::BASE64;
use glovebox_tests::browser::Browser;
use glovebox_tests::client::{Session, field, of_type, text};
use glovebox_tests::host::Host;
use glovebox_tests::model::Model;
use glovebox_tests::process::Account;
use glovebox_tests::server::Server;
use glovebox_tests::tls::Authority;
use glovebox_tests::upstream::{Upstream, proxy};
use glovebox_tests::{Value, assert_contains, json, until};

const TOKEN: &str = "dummy-production-token-0123456789";
const CURL: &str = r#"curl -sS -H "Authorization: Bearer $KEY""#;

struct Setting {
    session: Session,
    server: Server,
    upstream: Upstream,
    authority: Authority,
    model: Model,
}

/// Commands have the service as `$URL`, and a credential for it as `$KEY`.
fn project(upstream: &Upstream, project: &str, credential: &str) -> String {
    format!(
        "[projects.default]\nenv = {{ URL = '{}', OTHER = '{}' }}\nnetwork = ['127.0.0.1:{}']\n{project}\n\
         [[projects.default.credentials]]\nenv = 'KEY'\nsecret = '{TOKEN}'\nmode = 'sealed'\nhosts = ['127.0.0.1:{}']\n{credential}",
        upstream.secure.url, upstream.plain.url, upstream.plain.port, upstream.secure.port
    )
}

async fn setting(account: Account, more_project: &str, more_credential: &str) -> Setting {
    let (authority, model) = (Authority::default(), Model::start().await);
    let upstream = Upstream::start(&authority).await;
    let config = model.config() + &authority.config() + &project(&upstream, more_project, more_credential);
    let server = Server::prepare().run_by(account).start(&config).await;
    Setting { session: server.session().await, server, upstream, authority, model }
}

#[tokio::test]
async fn wget_trusts_the_gateway_too() {
    let Setting { session, upstream, .. } = &setting(Account::Current, "", "").await;
    session.sh(r#"wget -qO- --header "Authorization: Bearer $KEY" $URL/me"#).await;
    assert_eq!(upstream.take(), [format!("GET /me Bearer {TOKEN}")]);
}

#[tokio::test]
async fn java_trusts_the_gateway_and_the_teams_authority() {
    let Setting { session, upstream, server, authority, model } = &mut setting(Account::Current, "", "").await;
    let get = r#"echo 'class Get { public static void main(String[] arguments) throws Exception {
        var connection = new java.net.URL(System.getenv("URL") + "/me").openConnection();
        connection.setRequestProperty("Authorization", "Bearer " + System.getenv("KEY"));
        connection.getInputStream().close();
    } }' > Get.java; java Get.java"#;
    session.sh(get).await;
    let unsealed = project(upstream, "", "").replace("mode = 'sealed'", "mode = 'env'");
    server.restart_with(&(model.config() + &authority.config() + &unsealed)).await;
    session.sh(get).await;
    assert_eq!(upstream.take(), [0, 1].map(|_| format!("GET /me Bearer {TOKEN}")));
}

#[tokio::test]
async fn ranged_and_conditional_requests_pass_but_no_range_cuts_the_token_out() {
    let Setting { session, .. } = &setting(Account::Current, "", "").await;
    for curl in [CURL, "curl -sS"] {
        let parts = format!("for range in 0-499999 500000-999999 1000000-; do {curl} -r $range $URL/file; done");
        session.sh(&format!("cmp <({parts}) <(seq 0 199999)")).await;
        assert_eq!(session.sh(&format!("{curl} $URL/rows")).await, "[1, 2]");
        for (flags, expected) in [
            ("-r -7", "206 7"),
            ("-H 'x-ms-range: bytes=1000-1009'", "206 10"),
            (r#"-r 0-1 -H 'If-Range: "v1"'"#, "206 2"),
            (r#"-r 0-1 -H 'If-Range: "v0"'"#, "200 1288890"),
            (r#"-H 'If-None-Match: "v1"'"#, "304 0"),
        ] {
            assert_eq!(
                session
                    .sh(&format!("{curl} {flags} -o /dev/null -w '%{{http_code}} %{{size_download}}' $URL/file"))
                    .await,
                expected
            );
        }
    }
    for range in ["0-120", "121-", "-120", "115-115"] {
        assert_contains(
            &session.sh(&format!("{CURL} -r {range} $URL/ranged-echo")).await,
            "begins or ends inside the token",
        );
    }
    assert_eq!(session.sh(&format!("{CURL} -r 100-139 $URL/ranged-echo")).await, format!("Bearer {}", "*".repeat(33)));
}

#[tokio::test]
async fn many_reads_at_once_all_pass() {
    let Setting { session, upstream, .. } = &setting(Account::Current, "", "").await;
    session.sh(&format!("{CURL} -Z --parallel-immediate --parallel-max 50 \"$URL/r[1-100]\" >/dev/null")).await;
    assert_eq!(upstream.take().len(), 100);
}

#[tokio::test]
async fn a_connection_that_has_carried_a_token_serves_no_request_without_it() {
    let Setting { session, .. } = &setting(Account::Current, "", "").await;
    let ports = session.sh(&format!("{CURL} $URL/port $URL/port --next $URL/port")).await;
    let [first, second, without] = Vec::from_iter(ports.lines())[..] else { panic!("{ports}") };
    assert!(first == second && second != without, "{ports}");
}

#[tokio::test]
async fn a_read_with_a_very_long_address_is_logged_too() {
    let Setting { session, .. } = &setting(Account::Current, "", "").await;
    session.sh(&format!("{CURL} -o /dev/null $URL/$(printf 'x%.0s' {{1..30000}})")).await;
    let lengths = Vec::from_iter(field(&session.events().await, "request", "url").iter().map(|url| url.len()));
    assert!(matches!(lengths[..], [9990..10_010]), "{lengths:?}");
}

#[tokio::test]
async fn the_stand_in_becomes_the_token_only_on_the_way_to_its_hosts() {
    for account in [Account::Current, Account::Ordinary] {
        let Setting { session, upstream, .. } = &setting(account, "", "").await;
        let basic = format!("Basic {}", BASE64.encode(format!("x:{TOKEN}").as_bytes()));
        for (flags, expected) in [
            (r#"-H "Authorization: Bearer $KEY""#, format!("Bearer {TOKEN}")),
            (r#"-H "Authorization: token $KEY""#, format!("token {TOKEN}")),
            (r#"-H "Authorization: FlyV1 $KEY""#, format!("FlyV1 {TOKEN}")),
            (r#"-H "X-Api-Key: $KEY""#, TOKEN.to_owned()),
            ("-u x:$KEY", basic),
        ] {
            // Reversed, so that no mask on the output can hide what came into the sandbox.
            let answer = session.sh(&format!("curl -sSi {flags} $URL/me | rev")).await;
            let answer: String = answer.lines().flat_map(|line| line.chars().rev().chain(['\n'])).collect();
            assert_eq!(upstream.take(), [format!("GET /me {expected}")]);
            assert!(
                answer.contains("GET /me") && answer.contains("x-echo: ") && !answer.contains("earned"),
                "{answer}"
            );
            assert!(!answer.contains(&expected[expected.len() - 16..]), "{answer}");
        }
        assert_eq!(field(&session.events().await, "request", "url"), vec![format!("{}/me", upstream.secure.url); 5]);

        let stand_in =
            session.sh(&format!("{CURL} $OTHER/elsewhere \"$URL/?k=$KEY\" >/dev/null; echo $KEY | tee saved")).await;
        assert_eq!(
            upstream.take(),
            [format!("GET /elsewhere Bearer {stand_in}"), format!("GET /?k={stand_in} Bearer {TOKEN}")]
        );
        session.sh("curl -sS -H \"Authorization: Bearer $(cat saved)\" $URL/later").await;
        assert_eq!(upstream.take(), [format!("GET /later Bearer {stand_in}")]);
        assert_contains(&session.sh(&format!("{CURL} -H 'Host: other.test' $URL")).await, "its Host must be");
        assert_contains(&session.sh(&format!("{CURL} $URL/compressed")).await, "cannot be checked");
        assert_eq!(upstream.take(), [] as [String; 0]);
        session.start(&format!("{CURL} -N $URL/watch"), "first event").await;
    }
}

#[tokio::test]
async fn an_upstream_that_is_not_trusted_gets_no_token() {
    let mut setting = setting(Account::Current, "", "").await;
    setting.server.restart_with(&project(&setting.upstream, "", "")).await;
    assert_contains(&setting.session.sh(&format!("{CURL} $URL")).await, "outbound.ca_file");
    assert_eq!(setting.upstream.take(), [] as [String; 0]);
}

#[tokio::test]
async fn a_write_is_held_until_the_user_allows_it_once() {
    let Setting { session, upstream, .. } = &setting(Account::Current, "", "").await;
    let script = r#"python3 -c '
import os, urllib.request as web
for n in 1, 2:
    request = web.Request(os.environ["URL"] + "/deploy", b"replicas=%d" % n, {"Authorization": "Bearer " + os.environ["KEY"]})
    try: print(web.urlopen(request).status)
    except web.HTTPError as error: print(error.code)'"#;
    let (message, first) = session.until_held(script).await;
    let facts = ["kind", "method", "url", "body", "identity", "command"].map(|name| text(&first[name]));
    assert_eq!(
        facts,
        ["request", "POST", &format!("{}/deploy", upstream.secure.url), "replicas=1", "the team's KEY", script]
    );
    assert_eq!((session.get("").await["state"].as_str(), upstream.take().len()), (Some("waiting"), 0));

    let mut stream = session.stream(first["seq"].as_u64().unwrap()).await;
    assert_eq!((session.decide(&first, true).await, session.decide(&first, true).await), (200, 409));
    session.decide(&stream.until_type("approval_requested").await, false).await;
    assert_contains(&session.output_of(&message).await, "200\n403\n[POST ");
    assert_eq!(upstream.take(), [format!("POST /deploy Bearer {TOKEN} replicas=1")]);
    let events = session.events().await;
    assert_eq!(
        of_type(&events, "request").iter().map(|request| request["sent"].as_bool()).collect::<Vec<_>>(),
        [Some(true), Some(false)]
    );
    assert_eq!(of_type(&events, "request_answered")[0]["status"], 200);
}

#[tokio::test]
async fn silence_a_stop_a_hang_up_and_a_restart_all_deny() {
    let mut setting = setting(Account::Current, "approval_timeout = '3s'", "").await;
    let (session, delete) = (&setting.session, format!("{CURL} -X DELETE $URL/pods/web"));
    // The wait is longer than the command's timeout, and does not count against it.
    let result = setting.model.calls(session, "bash", json!({ "command": delete, "timeout": 2 })).await;
    assert_eq!(result["exit_code"], 0, "{result}");
    session.run(&format!("{delete} --max-time 1; sleep 0.5")).await;
    session.until_held(&delete).await;
    session.act("stop").await;
    let (_, held) = session.until_held(&delete).await;
    setting.server.kill();
    setting.server.restart().await;

    assert_eq!(session.decide(&held, true).await, 409);
    let events = session.events().await;
    let causes = [
        "the user did not answer in time",
        "the program stopped waiting",
        "the command ended first",
        "the server stopped",
    ];
    assert_eq!(field(&events, "approval_resolved", "cause"), causes);
    assert_eq!(field(&session.ask("What now?").await, "turn_finished", "reason"), ["done"]);
    assert_eq!(setting.upstream.take(), [] as [String; 0]);
    session.assert_whole().await;
}

#[tokio::test]
async fn an_approval_whose_ending_cannot_be_logged_ends_with_its_turn_or_job() {
    let (model, upstream) = (Model::start().await, Upstream::start(&Authority::default()).await);
    let server = Server::prepare().on_sqlite().start(&(model.config() + &project(&upstream, "", ""))).await;
    let session = server.session().await;
    server.sql(&["CREATE TRIGGER full BEFORE INSERT ON events WHEN NEW.body LIKE '%stopped waiting%' \
                  BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"]);
    let start = async |command| model.calls(&session, "bash", json!({ "command": command, "background": true })).await;
    let count = async |kind| of_type(&session.events().await, kind).len();
    start("curl -X DELETE $OTHER/waits").await;
    until("the first job to be held", async || count("approval_requested").await == 1).await;
    let impatient = "curl -X DELETE $OTHER --max-time 2; sleep 600";
    session.run(impatient).await;
    start(impatient).await;
    until("the second job to end", async || count("job_finished").await == 1).await;

    let events = session.events().await;
    assert_eq!(field(&events, "approval_resolved", "cause"), ["the session's log could not be written"; 2]);
    assert!(session.decide(of_type(&events, "approval_requested")[0], false).await < 300);
    session.assert_whole().await;
    assert_eq!(upstream.take(), [] as [String; 0]);
}

#[tokio::test]
async fn a_job_whose_end_cannot_be_logged_leaves_another_jobs_approval_open() {
    let (model, upstream) = (Model::start().await, Upstream::start(&Authority::default()).await);
    let config = model.config() + &project(&upstream, "", "");
    let server = Server::prepare().on_sqlite().sharing_host().start(&config).await;
    let session = server.session().await;
    server.sql(&["CREATE TRIGGER full BEFORE INSERT ON events WHEN NEW.body LIKE '%job_finished%first job%' \
                  BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"]);
    for (number, command) in ["curl -X DELETE $OTHER; echo first job", "curl -X DELETE $OTHER"].iter().enumerate() {
        model.calls(&session, "bash", json!({ "command": command, "background": true })).await;
        until("the job to be held", async || of_type(&session.events().await, "approval_requested").len() > number)
            .await;
    }
    let events = session.events().await;
    let held = of_type(&events, "approval_requested");
    session.decide(held[0], false).await;
    assert_contains(text(&session.until_event("job_finished").await["output"]), "that ended the job");
    assert_eq!(field(&session.events().await, "approval_resolved", "approval_id"), [text(&held[0]["approval_id"])]);
    assert!(session.decide(held[1], false).await < 300);
    session.assert_whole().await;
}

#[tokio::test]
async fn reads_that_use_post_pass_and_writes_follow_the_projects_rule() {
    for (writes, sent) in [("deny", 2), ("allow", 4)] {
        let Setting { session, upstream, .. } =
            &setting(Account::Current, "", &format!("writes = '{writes}'\nreads = ['POST /*/_search']")).await;
        let graphql =
            |query| format!(r#"-H 'Content-Type: application/json' -d '{{"query": "{query}"}}' $URL/graphql"#);
        for flags in [
            "-d {} $URL/logs/_search",
            &graphql("{ a }"),
            &graphql("mutation { a }"),
            "-H 'X-HTTP-Method-Override: DELETE' $URL",
        ] {
            session.sh(&format!("{CURL} {flags}")).await;
        }
        assert_eq!(upstream.take().len(), sent);
        let events = session.events().await;
        assert_eq!(
            of_type(&events, "request").iter().map(|request| request["write"] == true).collect::<Vec<_>>(),
            [false, false, true, true]
        );
    }
}

#[tokio::test]
async fn an_upgrade_is_a_write_and_its_stream_is_masked_too() {
    let Setting { session, .. } = &setting(Account::Current, "", "").await;
    let script = r#"python3 -c '
import os, socket, ssl
host = os.environ["URL"][8:]
tls = ssl.create_default_context().wrap_socket(socket.create_connection(host.split(":")), server_hostname="127.0.0.1")
headers = ["Host: " + host, "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: " + "A" * 22 + "=="]
tls.sendall("\r\n".join(["GET /socket HTTP/1.1", *headers, "Authorization: " + os.environ["KEY"], "", ""]).encode())
answer = b""
while b"hello" not in answer: answer += tls.recv(4096) or exit(repr(answer))
print(answer.split(b"hello ")[1].decode())'"#;
    let (message, held) = session.until_held(script).await;
    assert_contains(&held["headers"].to_string(), "upgrade: websocket");
    session.decide(&held, true).await;
    assert_eq!(session.output_of(&message).await.trim_end(), "*".repeat(TOKEN.len()));
}

#[tokio::test]
async fn the_proxy_and_the_ca_hold_for_models_downloads_and_the_gateway() {
    let Setting { upstream, authority, model, .. } = &setting(Account::Current, "", "").await;
    let (proxy, secure_model, script) =
        (proxy().await, authority.front(&model.server).await, glovebox_tests::saying("#!/bin/sh\necho fetched").await);
    let (site, digest) = (
        authority.front(&script).await,
        data_encoding::HEXLOWER.encode(&<sha2::Sha256 as sha2::Digest>::digest("#!/bin/sh\necho fetched")),
    );
    let (service, plain) =
        (format!("service.test:{}", upstream.secure.port), format!("service.test:{}", upstream.plain.port));
    let config = format!(
        "{}{}proxy = '{}'\n[projects.default]\nclis = [{{ name = 'cli', url = 'https://service.test:{}', sha256 = '{digest}' }}]\n\
         network = ['service.test:{}', 'other.test']\ncredentials = [{{ env = 'KEY', secret = '{TOKEN}', mode = 'sealed', hosts = ['{service}', '{plain}'] }}]",
        model.config().replace(&model.server.url, &format!("https://service.test:{}", secure_model.port)),
        authority.config(),
        proxy.url,
        site.port,
        site.port
    );
    let server = Server::with(&config).await;
    let session = server.session().await;
    assert_eq!(field(&session.ask("Hello").await, "assistant_message", "text"), ["Done."]);
    assert_eq!(session.sh(&format!("cli; curl -sS https://service.test:{} | sh", site.port)).await, "fetched\nfetched");
    assert_contains(
        &session.sh(&format!("{CURL} https://{service} >/dev/null; {CURL} http://{plain}")).await,
        "only over https",
    );
    assert_eq!(upstream.take(), [format!("GET / Bearer {TOKEN}")]);
    assert_contains(&session.output("curl -s other.test").await, "the outbound proxy did not connect");
}

#[tokio::test]
async fn a_backend_without_a_gateway_refuses_or_declares_what_it_lacks() {
    let host = Host::start(Account::Current, &["--no-extensions"]).await;
    let config = |more| format!("{}[[projects.a.credentials]]\nenv = 'KEY'\nsecret = '{TOKEN}'\n{more}", host.config());
    assert_contains(&Server::prepare().refusal(&config("mode = 'sealed'\nhosts = ['a.test']")).await, "has no gateway");
    let persistent = format!("{}[projects.a]\nlifetime = 'persistent'", config(""));
    assert_contains(&Server::prepare().refusal(&persistent).await, "where it would persist");
    assert_contains(&Server::prepare().refusal(&config("file = '~/token'")).await, "cannot keep a `file` private");
    let server = Server::with(&config("")).await;
    let session = server.session().await;
    session.sh("true").await;
    assert_contains(&session.until_event("sandbox_created").await["warnings"].to_string(), "cannot mask a token");
}

#[tokio::test]
async fn the_page_asks_for_a_token_and_an_approval_and_lists_what_changed_outside() {
    let (mut setting, browser) = (setting(Account::Current, "", "").await, Browser::start().await);
    let project =
        project(&setting.upstream, "", "").replace(&format!("secret = '{TOKEN}'"), "personal = 'deploy token'");
    setting.server.restart_with(&(setting.model.config() + &setting.authority.config() + &project)).await;
    browser.open(&setting.server.link).await;
    browser.say("!echo \"[$KEY]\"").await;
    browser.until_text(".output", "KEY is not set").await;
    browser.fill("#missing input", TOKEN).await;
    browser.screenshot("missing-token").await;
    browser.click("#missing button").await;
    glovebox_tests::until("the token to be saved", async || browser.text("#missing").await.is_empty()).await;

    browser.say(&format!(r#"!{CURL} -X PATCH -d '{{"replicas": 0}}' $URL/deployments/web"#)).await;
    browser.until_text(".approval", r#"{"replicas": 0}"#).await;
    browser.page.refresh().await.unwrap();
    browser.find(".approval .allow").await;
    browser.until_title("Approval needed").await;
    browser.review("approval").await;
    let (first_tab, other_tab) =
        (browser.page.window().await.unwrap(), browser.page.new_window(true).await.unwrap().handle);
    browser.page.switch_to_window(other_tab).await.unwrap();
    browser.open(&setting.server.url()).await;
    browser.until_text("#approval-alerts", "Approval needed in !echo").await;
    browser.until_title("Approval needed").await;
    browser.review("approval-elsewhere").await;
    browser.page.switch_to_window(first_tab).await.unwrap();
    browser.click(".approval .allow").await;
    browser.until_text("#outside", "/deployments/web, as the owner's deploy token: answered 200").await;
    browser.until_text("#access", "No write leaves without your approval").await;
    browser.screenshot("outside").await;
    assert_eq!(setting.upstream.take().len(), 1);

    browser.click("#user").await;
    browser.until_text(".account", "Saved, encrypted").await;
    browser.click(".account [data-method=DELETE] button").await;
    browser.find(".account [type=password]").await;
    browser.screenshot("account").await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}
