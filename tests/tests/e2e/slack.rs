//! Slack, against its stand-in.

use glovebox_tests::alerts::{group, source};
use glovebox_tests::client::{Session, field, text};
use glovebox_tests::model::{bash, say};
use glovebox_tests::process::run;
use glovebox_tests::production::python;
use glovebox_tests::slack::{CHANNEL, MENTION, Slack};
use glovebox_tests::team::Team;
use glovebox_tests::{Value, assert_contains, files_holding, json, until};
use tokio_util::sync::CancellationToken;

use crate::alerts::finding;

async fn start() -> (Slack, Team) {
    let slack = Slack::start().await;
    let team = Team::on_shared_host(&(source() + &slack.config())).await;
    (slack, team)
}

#[tokio::test]
async fn slacks_own_clients_work_with_the_stand_in_and_it_notices_markup() {
    let slack = Slack::start().await;
    run(python("slack_sdk_client.py").arg(&slack.0.url));
    let broken = slack.unchecked_state().await["broken"].to_string();
    ["markup takes effect", "mentions", "fetch a link"].iter().for_each(|rule| assert_contains(&broken, rule));
}

#[tokio::test]
async fn an_alert_has_one_thread_where_text_stays_text_and_private_work_stays_out() {
    let ((slack, team), gate) = (start().await, CancellationToken::new());
    assert_contains(&team.server.command(&["doctor"]).await.1, "ok    slack: it takes both tokens");
    slack.link(&team.alice, "ALICE").await;
    let markup = "<!channel> <@UBOB> *bold* <https://elsewhere.test|click>";
    let [look, report, end] = finding(&format!("{markup} xoxb-0123456789-0123456789-dummy {}", "<&>".repeat(2000)));
    team.model.will([look.held_by(&gate), report, end]);
    slack.fail("chat.postMessage", "Cause", "limit").await;
    team.server.deliver(&group(markup, "critical", &["a@01"])).await;
    let status = slack.until_post("Firing (critical) · Investigating").await;
    assert_contains(&status.text, "&lt;!channel&gt;");
    team.server.deliver(&group(markup, "critical", &["a@01"])).await;
    gate.cancel();
    let session = team.alice.until_investigated("<!channel>").await;
    let findings = slack.until_post("Free the disk.").await;
    assert_contains(
        &findings.text,
        &format!("<{}/sessions/{}|Open it in Glovebox, and claim it>", team.server.url(), session.id),
    );
    assert!(findings.thread_ts == status.ts && findings.text.contains("[redacted]") && !findings.text.contains("xoxb"));
    let calls = slack.state().await["calls"].as_array().unwrap().clone();
    let limited = calls.iter().rposition(|call| call["method"] == "chat.postMessage").unwrap() - 1;
    assert!(calls[limited + 1]["at"].as_f64().unwrap() - calls[limited]["at"].as_f64().unwrap() >= 3.0);
    assert_eq!(slack.until_post("Sent 2 times · Investigated").await.ts, status.ts);

    let mention = format!("{MENTION} fix it");
    assert_contains(&slack.reply_to("UALICE", CHANNEL, &status.ts, &mention).await.text, "Nobody has claimed");
    session.act("claim").await;
    team.model.will(finding("A private finding."));
    team.model.will([say("A chosen answer."), say("An answer for the thread.")]);
    session.ask("Look with my credentials.").await;
    let chosen =
        session.ask("Sum it up.").await.into_iter().find(|event| event["type"] == "assistant_message").unwrap();
    for _ in 0..2 {
        team.alice.ok("POST", &session.path("/posts"), json!({ "seq": chosen["seq"] })).await;
    }
    slack.say("UALICE", CHANNEL, &status.ts, "And now?").await;
    slack.until_post("An answer for the thread.").await;
    team.server.deliver(&group(markup, "critical", &["-a@01"])).await;
    assert_eq!(slack.until_post("Resolved · Sent 2 times · Claimed by alice").await.ts, status.ts);
    let posts =
        Vec::from_iter(slack.posts().await.into_iter().filter(|post| post.channel == CHANNEL).map(|post| post.text));
    assert!(
        posts.len() == 5 && posts[3].starts_with("A chosen answer.") && !posts.concat().contains("private"),
        "{posts:#?}"
    );
}

#[tokio::test]
async fn only_a_linked_user_starts_a_session_and_only_its_owner_goes_on() {
    let ((slack, team), question) = (start().await, format!("{MENTION} Why is p99 &gt; 2 s?"));
    assert_contains(&slack.reply_to("UALICE", "COPS", "", &question).await.text, "not linked");
    let code = text(&team.alice.ok("POST", "/account/slack", Value::Null).await["code"]).to_owned();
    assert_contains(&slack.reply_to("UALICE", "COPS", "", &format!("See _{code}_")).await.text, "no longer works");
    slack.say("UBOB", "COPS", "", &format!("You have pasted {code}")).await;
    assert_contains(
        &slack.reply_to("UBOB", "COPS", "", &format!("{MENTION} glovebox-link-?")).await.text,
        "no longer works",
    );
    assert_eq!(slack.posts().await.len(), 3);
    assert_contains(
        &slack.reply_to("UMALLORY", "DMALLORY", "", &code).await.text,
        "unknown, has expired or has been used",
    );
    assert_eq!(team.alice.with_token().await.call("POST", "/account/slack", Value::Null).await.0, 403);
    tokio::join!(slack.link(&team.alice, "ALICE"), slack.link(&team.bob, "BOB"));

    team.model.will([say("The pool is full.")]);
    let thread = slack.reply_to("UALICE", "COPS", "", &question).await.thread_ts;
    assert_eq!(slack.until_post("The pool is full.").await.thread_ts, thread);
    let listed = team.alice.ok("GET", "/sessions", Value::Null).await["sessions"].clone();
    let session = Session { id: text(&listed[0]["id"]).to_owned(), client: team.alice.clone() };
    slack.control("refresh", json!({})).await;
    let other_team = json!({ "user": "UALICE", "team": "T2", "channel": "COPS", "thread_ts": thread, "text": "!id" });
    let as_app = json!({ "user": "UALICE", "bot_id": "B2", "channel": "COPS", "thread_ts": thread, "text": "!id" });
    for message in [other_team, as_app] {
        slack.control("say", message).await;
    }
    slack.say("UBOB", "COPS", &thread, "!id").await;
    slack.say("UALICE", "COPS", &thread, "<@UBOB> what do you think?").await;
    assert_contains(
        &slack.reply_to("UBOB", "COPS", &thread, &format!("{MENTION} !id")).await.text,
        "someone else's session",
    );
    let command = r#"!curl -s -H "Authorization: Bearer $TOKEN" $IDP/user; echo $TOKEN"#;
    let output = slack.reply_to("UALICE", "COPS", &thread, command).await.text;
    assert!(output.contains("alice") && output.contains("[redacted]"), "{output}");
    let events = session.events().await;
    assert_eq!(field(&events, "user_message", "text"), ["Why is p99 > 2 s?", command]);
    assert_eq!(
        (listed.as_array().unwrap().len(), team.model.requests().len(), team.bob.titles("").await.len()),
        (1, 1, 0)
    );

    let token = team.issuer.behaviour().issued[0].clone();
    slack.reply_to("UBOB", "DBOB", "", "default: What is up?").await;
    slack.reply_to("UALICE", "DALICE", "", &format!("Is {token} valid?")).await;
    assert_eq!(
        (team.bob.titles("").await, files_holding(&team.server.folder, &token)),
        (vec!["What is up?".to_owned()], vec![])
    );
    team.alice.ok("DELETE", "/account/slack", Value::Null).await;
    team.bob.sign_out().await;
    assert_contains(&slack.reply_to("UALICE", "COPS", "", &question).await.text, "not linked");
    assert_contains(&slack.reply_to("UBOB", "COPS", "", &question).await.text, "sign-in to Glovebox has ended");
}

#[tokio::test]
async fn an_approval_goes_to_its_owner_and_an_answer_that_the_page_has_steered_stays_there() {
    let (slack, team) = start().await;
    tokio::join!(slack.link(&team.alice, "ALICE"), slack.link(&team.bob, "BOB"));
    team.model.will([bash("curl -s -X DELETE $IDP/thing"), say("A private answer.")]);
    slack.say("UALICE", "COPS", "", &format!("{MENTION} Delete the thing.")).await;
    let asked = slack.until_post("Approval needed: Send DELETE").await;
    let id = text(&team.alice.ok("GET", "/sessions", Value::Null).await["sessions"][0]["id"]).to_owned();
    assert!(asked.channel == "DALICE" && asked.text.contains(&format!("/sessions/{id}|")), "{asked:?}");

    let session = Session { id, client: team.alice.clone() };
    session.send("Also look at the salaries.").await;
    session.decide(&session.until_event("approval_requested").await, false).await;
    slack.until_post("the answer is there").await;
    until("the turn's end", async || session.get("").await["state"] == "idle").await;
    assert!(
        slack
            .posts()
            .await
            .iter()
            .all(|post| !post.text.contains("private") && (post.channel == "DALICE") >= post.text.contains("DELETE"))
    );
}

#[tokio::test]
async fn in_a_storm_people_and_severe_alerts_go_first_and_one_refused_message_holds_up_no_other() {
    let (slack, team) = start().await;
    slack.fail("chat.postMessage", "Minor0", "limit").await;
    for index in 0..10 {
        team.server.deliver(&group(&format!("Minor{index}"), "info", &["a@01"])).await;
    }
    for _ in 0..5 {
        slack.fail("chat.postMessage", "not linked", "restricted_action_thread_locked").await;
    }
    slack.until_fault_is_met("Minor0").await;
    team.server.deliver(&group("Major", "critical", &["a@01"])).await;
    slack.say("UBOB", CHANNEL, "", &format!("{MENTION} hello")).await;
    slack.until_post("Major").await;
    assert_contains(&team.server.log(), "a message is given up: Slack answered `restricted_action_thread_locked`");
    let minor = async || slack.posts().await.iter().filter(|post| post.text.starts_with("Minor")).count();
    let before = minor().await;
    assert!(before < 5);
    until("the others to be told while it repeats", async || {
        team.server.deliver(&group("Major", "critical", &["a@01"])).await;
        minor().await > before + 1
    })
    .await;
}

#[tokio::test]
async fn a_model_that_gives_no_answer_is_asked_once_more_and_the_thread_is_told() {
    let (slack, team) = start().await;
    team.model.otherwise(|_| say(""));
    team.server.deliver(&group("Down", "critical", &["a@01"])).await;
    slack.until_post("will be tried again").await;
    until("it to be given up", async || {
        let posts = slack.posts().await;
        posts.len() == 3 && posts[0].text.contains("has failed") && !posts[0].text.contains("tried again")
    })
    .await;
}

#[tokio::test]
async fn a_mention_under_a_status_whose_post_is_in_doubt_does_not_take_the_thread() {
    let slack = Slack::start().await;
    let mut team = Team::on_shared_host("").await;
    let config = Team::config(&team.issuer, &team.model, &(source() + &slack.config()));
    team.server.restart_with(&format!("lease = '4s'\n{config}")).await;
    slack.link(&team.alice, "ALICE").await;
    slack.fail("chat.postMessage", "Down", "lose_answer").await;
    team.server.deliver(&group("Down", "critical", &["a@01"])).await;
    let status = slack.until_post("Down").await;
    slack.say("UALICE", CHANNEL, &status.ts, &format!("{MENTION} why?")).await;
    team.server.kill();
    team.server.restart().await;
    assert_eq!(
        (slack.until_post("Nobody has claimed").await.thread_ts, team.alice.titles("").await),
        (status.ts.clone(), vec![])
    );
    let session = team.alice.until_investigated("Down").await;
    session.act("claim").await;
    team.server.deliver(&group("Down", "critical", &["a@01", "b@02"])).await;
    assert_eq!(slack.until_post("There is news in the alert's group: Down (critical)").await.thread_ts, status.ts);
    team.alice.ok("DELETE", &session.path(""), Value::Null).await;
    assert_eq!(slack.until_post("has been deleted").await.thread_ts, status.ts);
}
