//! People whom the provider no longer vouches for, and providers that fail.

use std::time::{Duration, Instant};

use glovebox_tests::client::{Client, Session, text};
use glovebox_tests::issuer::{Behaviour, Issuer, Maker};
use glovebox_tests::process::{is_running, unique_seconds};
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, json, until};

const OFTEN: &str = "recheck = '500ms'";
/// Less than a request to the provider takes to time out.
const AT_ONCE: Duration = Duration::from_secs(15);

async fn start(settings: &str, habits: impl Fn(&mut Behaviour)) -> (Issuer, Server) {
    let issuer = Issuer::start().await;
    habits(&mut issuer.behaviour());
    let config = format!(
        "{}allow = ['group:ops']\nadmins = ['subject:root']\n{settings}\n[projects.default]\nnetwork = ['127.0.0.1:{}']\n\
         credentials = [{{ env = 'TOKEN', login = 'idp' }}]",
        issuer.login("idp"),
        issuer.server.port
    );
    let server = Server::on_shared_host(&config).await;
    (issuer, server)
}

async fn sign_in(issuer: &Issuer, server: &Server, name: &str) -> Client {
    let (client, status, page) = issuer.try_sign_in(server, json!({ "sub": name, "groups": ["ops"] })).await;
    assert_eq!(status, 200, "{page}");
    client
}

async fn is_in(client: &Client) -> bool {
    client.call("GET", "/account", Value::Null).await.0 == 200
}

async fn has_token(session: &Session) -> bool {
    session.sh("echo ${TOKEN:+yes}.").await.starts_with("yes")
}

/// Until the provider has been asked about someone several more times.
async fn rechecks(issuer: &Issuer) {
    let asked = || {
        let behaviour = issuer.behaviour();
        behaviour.user_infos + behaviour.refreshes
    };
    let before = asked();
    until("rechecks", async || asked() > before + 6).await;
}

#[tokio::test]
async fn someone_who_is_deleted_at_the_provider_is_out_and_nobody_else() {
    let kinds: [fn(&mut Behaviour); 4] = [
        |_| {},
        |habits| habits.maker = Maker::GitLab,
        |habits| habits.gives_no_refresh_token = true,
        |habits| (habits.gives_no_refresh_token, habits.tokens_never_expire) = (true, true),
    ];
    for habits in kinds {
        let (issuer, server) = start(OFTEN, habits).await;
        let (alice, root) = (sign_in(&issuer, &server, "alice").await, sign_in(&issuer, &server, "root").await);
        let (script, session, seconds) = (alice.with_token().await, alice.new_session().await, unique_seconds());
        session.start(&format!("echo started; sleep {seconds}"), "started").await;
        let mut streams = [session.stream(0).await, session.seen_by(&script).stream(0).await];

        // She makes no request that could set a check off.
        issuer.remove("alice");
        until("the command to die", async || !is_running(&seconds)).await;
        for stream in &mut streams {
            stream.until_closed().await;
        }
        assert_eq!([is_in(&alice).await, is_in(&script).await, is_in(&root).await], [false, false, true]);
        let audited = async || root.ok("GET", "/admin/audit?action=access_ended", Value::Null).await["records"].clone();
        until("the record", async || audited().await[0]["actor"] == "alice").await;
    }
}

#[tokio::test]
async fn someone_who_has_signed_out_is_still_rechecked_for_their_api_token() {
    let (issuer, server) = start(OFTEN, |_| {}).await;
    let alice = sign_in(&issuer, &server, "alice").await;
    let script = alice.with_token().await;
    alice.sign_out().await;
    assert!(!has_token(&script.new_session().await).await);
    rechecks(&issuer).await;
    assert!(is_in(&script).await);
    issuer.remove("alice");
    until("the token to end", async || !is_in(&script).await).await;

    // It may have been only her grant that ended.
    sign_in(&issuer, &server, "alice").await;
    assert!(is_in(&script).await && !is_in(&alice).await);
}

#[tokio::test]
async fn a_refusal_by_allow_ends_cookies_and_api_tokens_for_good() {
    for settings in ["", OFTEN] {
        let (issuer, server) = start(settings, |_| {}).await;
        let alice = sign_in(&issuer, &server, "alice").await;
        let script = alice.with_token().await;
        let mut stream = alice.new_session().await.stream(0).await;
        match settings {
            OFTEN => issuer.behaviour().holders.values_mut().for_each(|claims| claims["groups"] = json!([])),
            _ => assert_eq!(issuer.try_sign_in(&server, json!({ "sub": "alice" })).await.1, 403),
        }
        stream.until_closed().await;
        assert!(!is_in(&alice).await && !is_in(&script).await);
        assert!(is_in(&sign_in(&issuer, &server, "alice").await).await);
        assert!(!is_in(&alice).await && !is_in(&script).await);
    }
}

#[tokio::test]
async fn where_user_info_proves_too_little_a_refresh_is_the_check() {
    let kinds: [fn(&mut Behaviour); 3] = [
        |habits| habits.self_contained = true,
        |habits| habits.refuse_user_info = true,
        |habits| habits.tampering = json!({ "groups": ["ops", "only-in-the-id-token"] }),
    ];
    for habits in kinds {
        let (issuer, server) = start(OFTEN, habits).await;
        let session = sign_in(&issuer, &server, "alice").await.new_session().await;
        let first = issuer.behaviour().issued[0].clone();
        until("many refreshes", async || issuer.behaviour().refreshes > 5).await;
        assert_eq!(session.sh(&format!("echo '{first}'")).await, "[redacted]");
        issuer.behaviour().refuse_refresh = true;
        until("access to end", async || !is_in(&session.client).await).await;
    }
}

#[tokio::test]
async fn a_token_that_cannot_be_renewed_vouches_only_until_it_expires() {
    let (issuer, server) = start(OFTEN, |habits| {
        (habits.gives_no_refresh_token, habits.refuse_user_info, habits.lifetime) = (true, true, Some(5))
    })
    .await;
    let began = Instant::now();
    let alice = sign_in(&issuer, &server, "alice").await;
    until("access to end", async || !is_in(&alice).await).await;
    assert!(began.elapsed() >= Duration::from_secs(5));
}

#[tokio::test]
async fn a_rate_limit_or_a_firewall_locks_nobody_out() {
    let (issuer, server) = start(OFTEN, |habits| habits.gives_no_refresh_token = true).await;
    let alice = sign_in(&issuer, &server, "alice").await;
    for answer in [("0", "{}"), ("9", "<h1>Blocked</h1>")] {
        issuer.behaviour().forbids = Some(answer);
        rechecks(&issuer).await;
        assert!(is_in(&alice).await);
    }
    issuer.behaviour().forbids = Some(("9", r#"{"message": "suspended"}"#));
    until("access to end", async || !is_in(&alice).await).await;
}

#[tokio::test]
async fn a_recheck_leaves_a_running_command_its_token() {
    for self_contained in [false, true] {
        let (issuer, server) =
            start(OFTEN, |habits| (habits.maker, habits.self_contained) = (Maker::GitLab, self_contained)).await;
        let session = sign_in(&issuer, &server, "alice").await.new_session().await;
        rechecks(&issuer).await;
        let ask = format!(r#"curl -sf -H "Authorization: Bearer $TOKEN" {}/user"#, issuer.server.url);
        assert_contains(&session.sh(&format!("for n in 1 2 3; do sleep 1; {ask} || exit; done")).await, "alice");
    }
}

#[tokio::test]
async fn a_provider_that_hangs_stalls_nothing_and_locks_nobody_out() {
    let (issuer, server) = start(OFTEN, |habits| habits.lifetime = Some(60)).await;
    let alice = sign_in(&issuer, &server, "alice").await;
    let due = Instant::now() + Duration::from_secs(30);
    let (script, session) = (alice.with_token().await, alice.new_session().await);
    session.sh("true").await;
    issuer.behaviour().hangs = true;
    // By then a recheck has timed out too.
    until("the refresh to come due", async || Instant::now() > due).await;

    let began = Instant::now();
    assert_contains(&session.get("/access").await.to_string(), "ready");
    for _ in 0..3 {
        assert!(has_token(&session).await);
    }
    session.start("echo started; sleep 600", "started").await;
    session.act("stop").await;
    alice.sign_out().await;
    assert!(is_in(&script).await && began.elapsed() < AT_ONCE, "{:?}", began.elapsed());

    issuer.behaviour().hangs = false;
    rechecks(&issuer).await;
    assert!(is_in(&script).await);
}

#[tokio::test]
async fn after_a_crash_during_a_refresh_the_user_is_served_at_once() {
    let (issuer, mut server) = start("", |habits| habits.lifetime = Some(2)).await;
    let session = sign_in(&issuer, &server, "alice").await.new_session().await;
    (issuer.behaviour().lifetime, issuer.behaviour().hangs) = (None, true);
    let look = || session.client.request("GET", &session.path("/access")).timeout(Duration::from_secs(1)).send();
    until("a refresh", async || {
        look().await.ok();
        issuer.behaviour().hung > 0
    })
    .await;
    server.kill();
    issuer.behaviour().hangs = false;
    server.restart().await;
    let began = Instant::now();
    assert!(is_in(&session.client).await && began.elapsed() < AT_ONCE, "{:?}", began.elapsed());
    assert!(has_token(&session).await);
}

#[tokio::test]
async fn a_refresh_whose_answer_is_lost_is_not_taken_for_a_removal() {
    let (issuer, mut server) = start(OFTEN, |habits| habits.self_contained = true).await;
    let alice = sign_in(&issuer, &server, "alice").await;
    let before = {
        let mut behaviour = issuer.behaviour();
        behaviour.loses_answers = true;
        behaviour.refreshes
    };
    until("a refresh", async || issuer.behaviour().refreshes > before).await;
    server.kill();
    issuer.behaviour().loses_answers = false;
    server.restart().await;
    rechecks(&issuer).await;
    assert!(has_token(&alice.new_session().await).await);
    assert_eq!(text(&alice.ok("GET", "/account", Value::Null).await["name"]), "alice");
}
