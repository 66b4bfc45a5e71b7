//! What a hook takes from each sender, what it refuses, and what a webhook gets.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use axum::http::{HeaderMap, StatusCode};
use data_encoding::{BASE64, HEXLOWER};
use glovebox_tests::alerts::{HOOK_SECRET, group, source};
use glovebox_tests::client::{field, text};
use glovebox_tests::model::{Model, say};
use glovebox_tests::process::run;
use glovebox_tests::server::Server;
use glovebox_tests::services::Postgres;
use glovebox_tests::{Value, assert_contains, files_holding, http, json, listen, tool, until};
use hmac::{Hmac, Mac};

fn signature(key: &str, text: &str) -> String {
    HEXLOWER.encode(
        &Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(text).finalize().into_bytes(),
    )
}

fn incident(event_type: &str, id: &str, minute: u8) -> String {
    let data = json!({ "id": id, "type": "incident", "title": "Paged", "urgency": "high", "incident_key": "disk" });
    json!({ "event": { "event_type": event_type, "occurred_at": format!("2026-01-01T00:{minute:02}:00Z"), "data": data } }).to_string()
}

#[tokio::test]
async fn each_sender_is_checked_by_its_own_scheme() {
    let kinds = ["alertmanager", "grafana", "PagerDuty", "json"];
    let config =
        kinds.map(|kind| format!("[alerts.{}]\nkind = '{kind}'\nsecret = '{HOOK_SECRET}'\n", kind.to_lowercase()));
    let server = Server::with(&config.concat()).await;
    let (now, wrong) = (SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs(), "dummy-wrong-secret");
    let bearer = |secret: &str| vec![("authorization", format!("Bearer {secret}"))];
    let basic =
        |secret: &str| vec![("authorization", format!("Basic {}", BASE64.encode(format!("me:{secret}").as_bytes())))];
    let grafana = |secret, body: &str| vec![("x-grafana-alerting-signature", signature(secret, body))];
    let timed = |time: u64, body: &str| {
        [grafana(HOOK_SECRET, &format!("{time}:{body}")), vec![("x-grafana-alerting-timestamp", time.to_string())]]
            .concat()
    };
    let pagerduty = |secret, body: &str| {
        vec![("x-pagerduty-signature", format!("v1={},v1={}", signature("old", body), signature(secret, body)))]
    };
    let [good, bad] = ["Taken", "Refused"].map(|name| group(name, "warning", &["a@01"]).to_string());
    let (paged, resolved) = (incident("incident.triggered", "P1", 1), incident("incident.resolved", "P1", 2));
    let (ping, plain) = (
        r#"{"event":{"event_type":"pagey.ping"}}"#,
        format!("\u{feff}{}", json!({ "Title": format!("Plain {HOOK_SECRET}") })),
    );
    for (hook, headers, body, status, detail) in [
        ("alertmanager", bearer(HOOK_SECRET), good.as_str(), 202, ""),
        ("alertmanager", basic(HOOK_SECRET), &good, 202, ""),
        ("alertmanager", bearer(wrong), &bad, 401, "bearer token"),
        ("alertmanager", basic(wrong), &bad, 401, "bearer token"),
        ("alertmanager", vec![], &bad, 401, "bearer token"),
        ("alertmanager", grafana(HOOK_SECRET, &bad), &bad, 401, "bearer token"),
        ("alertmanager", bearer(HOOK_SECRET), "{", 400, "not a JSON object"),
        ("alertmanager", bearer(HOOK_SECRET), &paged, 400, "`kind`"),
        ("grafana", bearer(HOOK_SECRET), &good, 202, ""),
        ("grafana", grafana(HOOK_SECRET, &good), &good, 202, ""),
        ("grafana", timed(now, &good), &good, 202, ""),
        ("grafana", timed(now - 400, &bad), &bad, 401, "five minutes"),
        ("grafana", grafana(wrong, &bad), &bad, 401, "signature"),
        ("grafana", grafana(HOOK_SECRET, &good), &bad, 401, "signature"),
        ("pagerduty", pagerduty(HOOK_SECRET, &paged), &paged, 202, ""),
        ("pagerduty", pagerduty(HOOK_SECRET, &resolved), &resolved, 202, ""),
        ("pagerduty", pagerduty(HOOK_SECRET, &paged), &paged, 202, ""),
        ("pagerduty", pagerduty(HOOK_SECRET, ping), ping, 202, ""),
        ("pagerduty", pagerduty(wrong, &paged), &paged, 401, "signature"),
        ("pagerduty", bearer(HOOK_SECRET), &paged, 401, "signature"),
        ("json", bearer(HOOK_SECRET), &plain, 202, ""),
        ("json", bearer(HOOK_SECRET), "{}", 400, "`title`"),
        ("other", bearer(HOOK_SECRET), &bad, 404, "[alerts.*]"),
    ] {
        let request = http().build().unwrap().post(format!("{}/hooks/{hook}", server.url())).body(body.to_owned());
        let answer =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, value)).send().await.unwrap();
        assert_eq!(answer.status(), status, "{hook} {headers:?} {body}");
        assert_contains(&answer.text().await.unwrap(), detail);
    }
    let oversized = http().build().unwrap().post(format!("{}/hooks/json", server.url())).bearer_auth(HOOK_SECRET);
    let answer = oversized.header("content-length", 9 << 20).send().await.unwrap();
    assert_eq!(answer.status(), 413);

    let user = server.local_user().await;
    let wanted = [
        "alertmanager Taken firing 2",
        "grafana Taken firing 3",
        "json Plain [redacted] firing 1",
        "pagerduty Paged resolved 1",
    ];
    until("each alert", async || {
        let line = |one: &Value| {
            format!(
                "{} {} {} {}",
                text(&one["alert"]["source"]),
                text(&one["title"]),
                text(&one["alert"]["state"]),
                one["alert"]["count"]
            )
        };
        let mut lines = Vec::from_iter(user.alerts().await.iter().map(line));
        lines.sort();
        lines == wanted
    })
    .await;
    assert_eq!(files_holding(&server.folder.join("data"), HOOK_SECRET), [""; 0].map(std::path::PathBuf::from));
}

#[tokio::test]
async fn a_group_of_thousands_is_one_session_and_a_lost_database_asks_for_a_retry() {
    let (mut postgres, model) = (Postgres::start().await, Model::start().await);
    let server = Server::on_shared_host(&(postgres.config() + &model.config() + &source())).await;
    let members = Vec::from_iter((0..5000).map(|pod| format!("pod-{pod}@01")));
    let mut body = group("Many", "critical", &Vec::from_iter(members.iter().map(String::as_str)));
    body["alerts"][0]["labels"]["odd\0name"] = "a\0b".into();
    body["commonAnnotations"] = json!({ "summary": "one\0\ntwo" });
    server.deliver(&body).await;
    let session = server.local_user().await.until_investigated("Many: one two").await;
    let fired = session.until_event("alert").await;
    assert_eq!(fired["alerts"].as_array().unwrap().len() as u64 + fired["left_out"].as_u64().unwrap(), 5000);
    assert!(model.last_request().last_text().len() < 16_000);

    postgres.stop();
    assert_eq!(server.try_deliver(&body).await, 503);
}

#[tokio::test]
async fn a_webhook_gets_each_message_signed_and_in_order_through_a_limit_and_a_restart() {
    const KEY: &str = "whsec_ZHVtbXktd2ViaG9vay1rZXktMDEyMzQ1Njc4OQ==";
    let got = Arc::<Mutex<Vec<(Instant, HeaderMap, String)>>>::default();
    let log = got.clone();
    let receive = async move |headers: HeaderMap, body: String| {
        log.lock().unwrap().push((Instant::now(), headers, body));
        let status = if log.lock().unwrap().len() == 1 { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK };
        (status, [("retry-after", "4")])
    };
    let (receiver, model) = (listen(axum::Router::new().fallback(receive)).await, Model::start().await);
    let notify = format!("notify = '{}/in'\nnotify_secret = '{KEY}'", receiver.url);
    let mut server = Server::on_shared_host(&format!("lease = '5s'\n{}{}{notify}", model.config(), source())).await;
    model.will([say("``` @channel <!here> see https://elsewhere.test")]);
    server.deliver(&group("Down", "critical", &["a@01"])).await;
    let user = server.local_user().await;
    let session = user.until_investigated("Down").await;
    until("the first attempt", async || server.log().contains("it answered 429")).await;
    server.kill();
    server.restart().await;
    session.act("claim").await;
    session.ask("What do my credentials see?").await;
    server.deliver(&group("Down", "critical", &["-a@01"])).await;
    until("five requests", async || got.lock().unwrap().len() == 5).await;

    let got = got.lock().unwrap().clone();
    let bodies = Vec::from_iter(got.iter().map(|(_, _, body)| body.parse::<Value>().unwrap()));
    assert_eq!(
        Vec::from_iter(bodies.iter().map(|body| text(&body["type"]))),
        ["fired", "fired", "findings", "claimed", "resolved"]
    );
    assert!(got[1].0 - got[0].0 >= Duration::from_secs(4) && got[0].1["webhook-id"] == got[1].1["webhook-id"]);
    let chat_text = text(&bodies[2]["text"]);
    assert!(
        ["@channel", "<!", "https://"].iter().all(|active| !chat_text.contains(active))
            && chat_text.matches("```").count() == 2
    );
    assert_eq!(field(&bodies, "findings", "url"), [format!("{}/sessions/{}", server.url(), session.id)]);
    let verify = "import json, sys, standardwebhooks\nstandardwebhooks.Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))";
    let headers = Value::from_iter(got[2].1.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())));
    run(Command::new(tool("service-peers/bin/python")).args(["-c", verify, KEY, &got[2].2, &headers.to_string()]));
}
