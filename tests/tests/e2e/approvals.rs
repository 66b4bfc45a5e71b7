//! The ways to answer an approval: with a reason, for the rest of a turn, and as a second person.

use glovebox_tests::browser::Browser;
use glovebox_tests::client::{Session, field, of_type, text};
use glovebox_tests::model::{bash, say};
use glovebox_tests::server::Server;
use glovebox_tests::services::Postgres;
use glovebox_tests::team::{Team, claims};
use glovebox_tests::tls::Authority;
use glovebox_tests::upstream::Upstream;
use glovebox_tests::{Value, assert_contains, json, saying};

/// `$API_URL` asks the owner, and `$BANK_URL` someone else on call too.
async fn start() -> (Team, Upstream) {
    let upstream = Upstream::start(&Authority::default()).await;
    let url = &upstream.plain.url;
    let services = format!(
        "[projects.default.services]\napi = {{ kind = 'http', url = '{url}/api' }}\n\
         bank = {{ kind = 'http', url = '{url}/bank', approvers = 'oncall' }}\n"
    );
    (Team::on_shared_host(&services).await, upstream)
}

async fn answer(session: &Session, approval: &Value, body: Value) -> u16 {
    session.client.call("POST", &session.path(&format!("/approvals/{}", text(&approval["approval_id"]))), body).await.0
}

async fn held_after(session: &Session, event: &Value) -> Value {
    session.stream(event["seq"].as_u64().unwrap()).await.until_type("approval_requested").await
}

#[tokio::test]
async fn a_no_carries_its_reason_and_a_yes_can_cover_its_like_for_one_turn() {
    let (team, upstream) = start().await;
    let session = team.alice.new_session().await;
    let put = |path: &str, body: &str| bash(&format!("curl -s -X PUT $API_URL/{path} -d {body} >/dev/null"));
    team.model.will([put("flag", "1"), put("flag", "2"), put("other", "3"), say("Understood.")]);
    let message = session.send("Set the flags").await;
    let first = held_after(&session, &message).await;
    assert_contains(text(&first["scope"]), "/api/flag");
    for body in [
        json!({ "allow": true, "reason": "Fine" }),
        json!({ "allow": false, "for_turn": true }),
        json!({ "allow": false, "reason": "x".repeat(2001) }),
    ] {
        assert_eq!(answer(&session, &first, body).await, 400);
    }
    assert_eq!(answer(&session, &first, json!({ "allow": true, "for_turn": true })).await, 200);
    let other = held_after(&session, &first).await;
    assert_contains(text(&other["summary"]), "Send PUT /api/other, on api");
    answer(&session, &other, json!({ "allow": false, "reason": "Finance owns that one" })).await;
    assert_eq!(of_type(&session.finish(&message).await, "approval_requested").len(), 2);
    assert_contains(team.model.last_request().last_text(), r#"denied it, and said: "Finance owns that one""#);
    assert_eq!(upstream.take(), ["PUT /api/flag  1", "PUT /api/flag  2"]);

    let (message, held) = session.until_held("curl -s -X PUT $API_URL/flag -d 4").await;
    session.decide(&held, false).await;
    session.finish(&message).await;
    assert!(upstream.take().is_empty());
    session.assert_whole().await;
}

#[tokio::test]
async fn a_second_person_must_be_in_the_group_and_must_not_be_the_owner() {
    let (team, upstream) = start().await;
    let session = team.alice.new_session().await;
    let (bobs, carols) = (session.seen_by(&team.bob), session.seen_by(&team.carol));
    let waiting =
        async |session: &Session| session.client.ok("GET", "/approvals", Value::Null).await["approvals"].clone();
    for (second_person, allow, said) in
        [(&bobs, false, "bob denied it"), (&session, false, "the user denied it"), (&bobs, true, "POST")]
    {
        let (message, first) = session.until_held("curl -s $BANK_URL/refund -d 5").await;
        assert_eq!((bobs.decide(&first, true).await, waiting(&bobs).await), (404, json!([])));
        assert_eq!(answer(&session, &first, json!({ "allow": true, "for_turn": true })).await, 422);
        session.decide(&first, true).await;
        let second = held_after(&session, &first).await;
        assert_eq!([waiting(&session).await, waiting(&carols).await], [json!([]), json!([])]);
        assert_eq!(waiting(&bobs).await, json!([{ "session_id": session.id, "owner": "alice", "event": second }]));
        let refusals =
            [session.decide(&second, true).await, carols.decide(&second, true).await, bobs.status_of("").await];
        assert_eq!((refusals, upstream.take().len()), ([403, 404, 404], 0));
        assert_eq!(second_person.decide(&second, allow).await, 200);
        assert_contains(&session.output_of(&message).await, said);
        assert_eq!(upstream.take().len(), usize::from(allow));
    }
    assert!(field(&session.events().await, "approval_resolved", "actor").ends_with(&["alice", "bob"]));

    let bob = team.bob.ok("GET", "/account", Value::Null).await;
    team.admin.ok("PATCH", &format!("/admin/users/{}", text(&bob["id"])), json!({ "disabled": true })).await;
    assert_contains(&session.output("curl -s $BANK_URL/refund -d 5").await, "nobody else in it has signed in");
    session.assert_whole().await;
}

#[tokio::test]
async fn another_host_name_does_not_avoid_the_second_person() {
    let (team, _upstream) = start().await;
    let (_, held) =
        team.alice.new_session().await.until_held("curl -s -H 'Host: bank.test' $API_URL/refund -d 5").await;
    assert_eq!((&held["approvers"], &held["service"]), (&json!("oncall"), &Value::Null));
}

#[tokio::test]
async fn a_write_lapses_when_its_client_dies_even_with_its_body_unread() {
    let (team, upstream) = start().await;
    let session = team.alice.new_session().await;
    for size in ["1", "800K"] {
        // The sandbox learns from the provider when to give up.
        team.issuer.behaviour().forbids = None;
        let cue = "until curl -si $IDP/user | grep -q 403; do sleep 0.05; done";
        let upload =
            format!("head -c {size} /dev/zero > f; curl -s -H Expect: -T f $API_URL/f & {cue}; kill $!; sleep 600");
        let (message, held) = session.until_held(&upload).await;
        team.issuer.behaviour().forbids = Some(("1", ""));
        let resolved = session.stream(held["seq"].as_u64().unwrap()).await.until_type("approval_resolved").await;
        assert_eq!((text(&resolved["cause"]), session.decide(&held, true).await), ("the program stopped waiting", 409));
        session.act("stop").await;
        assert_contains(&session.output_of(&message).await, "was not sent: the program stopped waiting");
    }
    assert!(upstream.take().is_empty());
}

#[tokio::test]
async fn the_page_takes_each_kind_of_answer() {
    let ((team, upstream), browser) = (start().await, Browser::start().await);
    team.issuer.behaviour().claims = claims("bob");
    let his = team.bob.new_session().await;
    browser.open(&format!("{}/login/idp?next=/sessions/{}", team.server.url(), his.id)).await;
    browser
        .until_text("#access", "On the service bank (http), reads pass and writes wait for your approval, and for")
        .await;
    browser.say(r#"!for path in a a b; do curl -s $API_URL/$path --json '{"on":"<b>"}'; done"#).await;
    browser.until_text(".approval h2", "Send POST /api/a, on api").await;
    browser.find(".allow:enabled").await;
    browser.review("approval-with-scope").await;
    browser.click(".allow-for-turn:enabled").await;
    browser.until_text(".approval h2", "Send POST /api/b").await;
    browser.fill(".approval input", "Not during the sale").await;
    browser.click(".deny:enabled").await;
    browser.until_text("#transcript", "and said: \"Not during the sale\"").await;
    assert_eq!(upstream.take().len(), 2);

    let hers = team.alice.new_session().await;
    let (message, first) = hers.until_held("curl -s $BANK_URL/refund -d order=1028").await;
    hers.decide(&first, true).await;
    held_after(&hers, &first).await;
    browser.open(&team.server.url()).await;
    browser.until_text("#second-approvals", "alice has said yes").await;
    browser.until_title("Approval needed").await;
    browser.find(".allow:enabled").await;
    browser.review("second-approval").await;
    browser.click(".allow:enabled").await;
    hers.finish(&message).await;
    assert_eq!(upstream.take(), ["POST /bank/refund  order=1028"]);
    browser.until_true("!document.querySelector('.approval')").await;
    assert_eq!(browser.errors().await, Vec::<Value>::new());
}

#[tokio::test]
async fn the_page_shows_a_diff_a_statement_and_a_push() {
    let cluster = saying(r#"{"kind": "Scale", "metadata": {"name": "checkout"}, "spec": {"replicas": 6}}"#).await;
    let postgres = Postgres::start().await;
    postgres.sql("CREATE TABLE rates AS SELECT 'CHF ' AS currency");
    let config = format!(
        "[projects.default.services]\ncluster = {{ kind = 'kubernetes', url = '{}', secret = 'dummy-token' }}\n\
         orders = {{ kind = 'postgres', url = '{}' }}\n",
        cluster.url,
        postgres.url("postgres")
    );
    let (server, browser) = (Server::on_shared_host(&config).await, Browser::start().await);
    browser.open(&server.link).await;
    let scale = r#"!curl -s -X PATCH $CLUSTER_URL/apis/apps/v1/namespaces/prod/deployments/checkout/scale -H content-type:application/merge-patch+json -d '{"spec":{"replicas":0}}'"#;
    let push = r#"!git init -q r; cd r; git commit -qm 'Mend the rate' --allow-empty; { printf '0066%040d %s refs/heads/main\n0000' 0 $(git rev-parse HEAD); git pack-objects -q --stdout --revs <<<HEAD; } | curl -s --data-binary @- $CLUSTER_URL/shop.git/git-receive-pack"#;
    let update = r#"!psql -c "UPDATE rates SET currency = 'CHF' WHERE currency = 'CHF '""#;
    for (name, command, selector, shown, outcome) in [
        (
            "diff",
            scale,
            ".approval .deleted",
            "replicas: 6",
            "from 6 to 0, on cluster as the team's account: answered 200",
        ),
        ("push", push, ".approval dl", "Mend the rate (local)", "Create main in shop.git"),
        (
            "statement",
            update,
            ".approval dd",
            "UPDATE rates SET",
            "Update rows of rates, on orders as glovebox: UPDATE 1",
        ),
    ] {
        browser.say(command).await;
        browser.until_text(selector, shown).await;
        assert!(!browser.text(".approval dl").await.contains('\u{fffd}'));
        browser.find(".allow:enabled").await;
        browser.review(&format!("approval-with-{name}")).await;
        browser.click(".allow:enabled").await;
        browser.until_text("#outside", outcome).await;
    }
}
