//! The whole story, from a broken shop to a resolved alert, with a real Prometheus and Alertmanager.

use glovebox_tests::alerts::{group, source};
use glovebox_tests::browser::Browser;
use glovebox_tests::client::{Client, Session, field, of_type};
use glovebox_tests::host::Host;
use glovebox_tests::issuer::Issuer;
use glovebox_tests::model::{Model, Reply, Request, bash, call, say};
use glovebox_tests::process::{Account, Scratch};
use glovebox_tests::production::alertmanager;
use glovebox_tests::server::Server;
use glovebox_tests::services::Postgres;
use glovebox_tests::shop::{self, Shop};
use glovebox_tests::slack::{CHANNEL, MENTION, Slack};
use glovebox_tests::{Value, assert_contains, json, saying, until};
use tokio_util::sync::CancellationToken;

const FIX: &str = "UPDATE rates SET currency = 'CHF' WHERE currency = 'CHF '";
const CAUSE: &str =
    "The rate for CHF is stored under the key 'CHF ', with a space, so those orders are priced at zero.";

#[tokio::test]
async fn a_broken_shop_is_investigated_claimed_fixed_and_resolves() {
    let (shop, model, slack, issuer) = tokio::join!(Shop::start(), Model::start(), Slack::start(), Issuer::start());
    shop.sql(FIX);
    let server = Server::prepare().sharing_host();
    let alerts = alertmanager(
        &include_str!("../../../examples/alertmanager.yml").replace(":8080", &format!(":{}", server.port)),
    )
    .await;
    let metrics = shop.prometheus(alerts.port).await;
    let config = [
        shop::config(shop.postgres.port, metrics.port),
        slack.config(),
        model.config(),
        issuer.login("idp"),
        "allow = ['*']".into(),
    ];
    let server = server.start(&config.concat()).await;
    let browser = Browser::start().await;
    issuer.behaviour().claims = json!({ "sub": "alice" });
    browser.open(&format!("{}/login/idp?next=/account", server.url())).await;
    browser.click("#link-slack button").await;
    browser.until_text("#slack-code", "glovebox-link-").await;
    browser.review("account-slack").await;
    slack.reply_to("UALICE", "DALICE", "", &browser.text("#slack-code pre").await).await;
    browser.click("#alerts").await;
    browser.until_text("main", "Nothing that you watch is firing.").await;

    let report = json!({
        "cause": CAUSE,
        "kind": "change",
        "first_failing": "Checkouts in CHF",
        "mechanism": "service.py finds no rate, charges 0, and the provider declines that.",
        "evidence": [{ "claim": "The key has a space", "quote": "'CHF ' | 0.94" }],
        "fix": FIX,
    });
    let fix = format!(r#"psql -c "{FIX}""#);
    model.will([
        bash("psql -c 'SELECT currency, result, count(*) FROM orders GROUP BY 1, 2'"),
        bash("psql -c 'SELECT quote_literal(currency), per_euro FROM rates'"),
        bash(&fix),
        call("report", report),
        say("One row needs correcting, and that needs a person's yes."),
    ]);
    shop.sql("UPDATE rates SET currency = 'CHF ' WHERE currency = 'CHF'");
    let findings = slack.until_post(CAUSE).await;
    assert_contains(&findings.text, "• Update rows of rates");
    browser.until_text("#firing", CAUSE).await;
    browser.until_text("#firing", "Investigated").await;
    browser.review("on-call-alerts").await;

    browser.open(findings.text.rsplit('<').next().unwrap().split('|').next().unwrap()).await;
    browser.until_text("#proposed", "Update rows of rates").await;
    browser.until_text(".alert-card", "Checkouts in CHF are being declined").await;
    browser.review("on-call-findings").await;
    browser.click("#claim").await;
    browser.find(".session.own[data-ready]").await;
    model.will([bash(&fix), say("The rate is corrected.")]);
    browser.say("Apply the fix.").await;
    assert_eq!(slack.until_post("Approval needed: Update rows of rates").await.channel, "DALICE");
    browser.until_text("#approvals", "Update rows of rates").await;
    browser.review("on-call-approval").await;
    browser.click("#approvals .allow").await;
    browser.until_text(".answer", "The rate is corrected.").await;
    browser.script("window.confirm = () => true").await;
    browser.click(".answer .post").await;
    assert_eq!(slack.until_post("The rate is corrected.").await.thread_ts, findings.thread_ts);

    assert_eq!(slack.until_post("Resolved · Claimed by alice").await.ts, findings.thread_ts);
    browser.until_text(".alert-card", "Resolved").await;
    browser.review("on-call-resolved").await;
    browser.click("#alerts").await;
    browser.until_text("#resolved", "Claimed by alice").await;
    assert_eq!((slack.posts().await.len(), model.requests().len(), browser.errors().await), (5, 7, vec![]));
}

/// It goes by the history alone, since a kill can come between any two requests.
fn investigator(gate: CancellationToken, service_url: String) -> impl Fn(&Request) -> Reply {
    move |request| match request.last_text() {
        text if text.contains("Investigate this alert") && !text.contains("Go on with") => say("Hm.").held_by(&gate),
        text if text.contains("Go on with") => bash("uname"),
        text if text.starts_with("Linux") => {
            call("report", json!({ "cause": "The cause.", "evidence": [{ "claim": "So", "quote": "Linux" }] }))
        }
        text if text.contains("Fix it") => bash(&format!("curl -s -X DELETE {service_url}")),
        _ => say("Done."),
    }
}

/// Each stage ends with a kill of all servers, or where they are two, of the one that leads.
async fn kill_at_each_stage(count: usize) {
    let (postgres, host, blobs) =
        (Postgres::start().await, Host::start(Account::Current, &[]).await, Scratch::default());
    let (model, slack, issuer, service) =
        tokio::join!(Model::start(), Slack::start(), Issuer::start(), saying("changed."));
    let shared =
        format!("encryption_key = '{:064}'\n{}[blobs]\nfolder = '{}'\n", 1, postgres.config(), blobs.display());
    let mut servers = Vec::from_iter((0..count).map(|_| Server::prepare()));
    let config = [
        format!("lease = '3s'\npublic_url = '{}'\n{}", servers[0].url(), if count > 1 { &shared } else { "" }),
        host.config() + &model.config() + &issuer.login("idp"),
        format!(
            "allow = ['*']\n[projects.default]\nnetwork = ['127.0.0.1:{}']\n{}{}",
            service.port,
            source(),
            slack.config()
        ),
    ];
    for server in &mut servers {
        server.restart_with(&config.concat()).await;
    }
    let user = issuer.sign_in(&servers[0], "alice").await;
    slack.link(&user, "ALICE").await;
    let user = user.with_token().await;
    let users = Vec::from_iter(servers.iter().map(|server| user.at(&server.url())));
    let kill = async |servers: &mut Vec<Server>| {
        let leader =
            if count > 1 { postgres.sql("SELECT value FROM settings WHERE name = 'leader'") } else { String::new() };
        let leads = |server: &&mut Server| {
            count == 1 || std::fs::read_to_string(server.folder.join("data/server.id")).unwrap() == leader
        };
        let index = servers.iter_mut().position(|server| leads(&server)).unwrap_or(0);
        servers[index].kill();
        if count > 1 {
            until("the other to lead", async || {
                postgres.sql("SELECT value FROM settings WHERE name = 'leader'") != leader
            })
            .await;
        }
        servers[index].restart().await;
    };
    model.otherwise(investigator(CancellationToken::new(), service.url.clone()));

    // Just after the alert was accepted, and then while Slack's answer to the first message is on its way.
    slack.fail("chat.postMessage", "Firing", "lose_answer").await;
    let alert = group("Down", "critical", &["a@01"]);
    futures_util::future::join_all((0..4).map(|index| servers[index % count].deliver(&alert))).await;
    // While it investigates, while the findings are on their way to Slack, and while Slack's answer is on its way back.
    slack.fail("chat.postMessage", "The cause.", "lose_request").await;
    slack.fail("chat.postMessage", "Cause:", "lose_answer").await;
    kill(&mut servers).await;
    slack.until_fault_is_met("Firing").await;
    until("the investigation", async || !model.requests().is_empty()).await;
    kill(&mut servers).await;
    for holding in ["The cause.", "Cause:"] {
        slack.until_fault_is_met(holding).await;
        kill(&mut servers).await;
    }
    let session = users[0].until_investigated("Down").await;
    let on = |user: &Client| -> Session { session.seen_by(user) };
    let thread = slack.until_post("Sent 4 times · Investigated").await.ts;

    // Just after the claim, while the fix waits for approval, and just after the resolution was accepted.
    on(&users[count - 1]).act("claim").await;
    kill(&mut servers).await;
    slack.say("UALICE", CHANNEL, &thread, &format!("{MENTION} Fix it")).await;
    slack.until_post("Approval needed").await;
    kill(&mut servers).await;
    slack.until_post("The server restarted").await;
    slack.say("UALICE", CHANNEL, &thread, "Fix it again").await;
    until("the second approval", async || of_type(&session.events().await, "approval_requested").len() == 2).await;
    until("its message", async || {
        slack.posts().await.iter().filter(|post| post.text.starts_with("Approval")).count() == 2
    })
    .await;
    assert_eq!(on(&users[count - 1]).decide(&session.until_event("approval_requested").await, true).await, 200);
    slack.until_post("Done.").await;
    servers[count - 1].deliver(&group("Down", "critical", &["-a@01"])).await;
    kill(&mut servers).await;
    slack.until_post("Resolved · Sent 4 times · Claimed by alice").await;

    let events = session.events().await;
    let asked = events.iter().filter(|event| event["via"] == "slack").map(|event| event["text"].clone());
    assert_eq!(
        (field(&events, "alert", "change"), Value::from_iter(asked)),
        (vec!["fired", "resolved"], json!(["Fix it", "Fix it again"]))
    );
    assert_eq!(
        (users[0].alerts().await.len(), of_type(&events, "report").len(), of_type(&events, "request_answered").len()),
        (1, 1, 1)
    );
    session.assert_whole().await;
    let starts = Vec::from_iter(slack.posts().await.iter().map(|post| format!("{:.6}", post.text)));
    assert_eq!(starts, ["This S", "Down\n🟢", "Cause:", "Approv", "There ", "Approv", "Done.\n"]);
}

#[tokio::test]
async fn a_kill_at_any_stage_loses_and_doubles_nothing() {
    kill_at_each_stage(1).await;
}

#[tokio::test]
async fn the_same_holds_for_two_servers_on_postgresql() {
    kill_at_each_stage(2).await;
}
