use glovebox_redact::Redactor;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::episodes::{Step, advance, decide};
use super::formats::parse;
use super::notification::Notification;
use crate::config::SenderKind::{self, *};
use crate::store::Episode;

const HOUR: i64 = 3_600_000;

fn read(kind: SenderKind, body: &[u8]) -> Result<Option<Notification>, String> {
    parse(kind, body, &Redactor::for_text(&[], &["dummy-team-secret".into()]).unwrap())
}

/// For Alertmanager, members such as `a1` or `-a1`, which has resolved. For PagerDuty, `EVENT MINUTE`, and `+` for a second incident. Otherwise the body.
fn notification(kind: SenderKind, text: &str) -> Notification {
    let status = |text: &str| if text.split(' ').all(|member| member.starts_with('-')) { "resolved" } else { "firing" };
    let alert = |member: &str| {
        let (id, severity) =
            member.trim_start_matches('-').split_once('!').unwrap_or((member.trim_start_matches('-'), ""));
        json!({ "status": status(member), "fingerprint": &id[..1], "startsAt": format!("2026-01-01T0{}:00:00Z", &id[1..]), "labels": { "severity": severity } })
    };
    let body = match (kind, text.split_once(' ')) {
        (Alertmanager, _) => json!({ "status": status(text), "alerts": Value::from_iter(text.split(' ').map(alert)) }),
        (Pagerduty, Some((event, minute))) => {
            let (occurred_at, id) = (format!("2026-01-01T00:0{}:00Z", &minute[..1]), format!("P{}", minute.len()));
            json!({ "event": { "event_type": format!("incident.{event}"), "occurred_at": occurred_at, "data": { "id": id } } })
        }
        _ => text.parse().unwrap(),
    };
    read(kind, body.to_string().as_bytes()).unwrap().unwrap()
}

#[test]
fn each_delivery_is_a_repeat_a_change_or_a_new_episode() {
    for (kind, deliveries, wanted) in [
        (
            Alertmanager,
            "a1, a1, a1 b2, b2 a1, -a1 b2, -a1 b2, -b2, -b2",
            "new same News same PartlyResolved same Resolved nothing",
        ),
        (Alertmanager, "-a1, a1, -a1, a2", "nothing new Resolved new"),
        (Alertmanager, "a1, -a1, a1, -a1", "new Resolved FiredAgain Resolved"),
        (Alertmanager, "a1, -a1, a2, -a1, -a3", "new Resolved new nothing Resolved"),
        (Json, r#"{"title":"a","id":1}, {"title":"a","id":2,"status":"resolved"}"#, "new Resolved"),
        (Alertmanager, "a1, a2", "new News"),
        (Alertmanager, "a1!info, a1!critical, a1!info, a1!Critical", "new News same same"),
        (Alertmanager, "a1, a day, a1, a day, a2", "new same new"),
        (
            Pagerduty,
            "triggered 1, triggered 1, acknowledged 2, resolved 4, escalated 3, reopened 5",
            "new same same Resolved nothing new",
        ),
        (
            Pagerduty,
            "resolved 2, triggered 1, resolved 3, resolved 5+, triggered 4+",
            "new nothing nothing new nothing",
        ),
        (Pagerduty, "triggered 1, a day, acknowledged 2, resolved 2", "new same Resolved"),
        (
            Json,
            r#"{"title":"a"}, {"title":"a","text":"91%"}, {"title":"a","Status":"OK"}, {"title":"a"}"#,
            "new same Resolved new",
        ),
        (Json, r#"{"key":1,"title":"a"}, {"key":1,"title":"b"}, a day, {"key":1,"title":"b"}"#, "new News new"),
    ] {
        let (mut latest, mut now, mut steps) = (None::<Episode>, 0, Vec::new());
        for text in deliveries.split(", ") {
            if text == "a day" {
                now += 25 * HOUR;
                continue;
            }
            let new = notification(kind, text);
            let (step, episode) = match decide(latest.as_ref(), &new, now) {
                Step::Ignore => ("nothing".to_owned(), None),
                Step::NewEpisode => ("new".to_owned(), Some(Episode::default())),
                Step::Repeat => ("same".to_owned(), latest.clone()),
                Step::Change(change) => (format!("{change:?}"), latest.clone()),
            };
            latest = episode.map(|episode| advance(&episode, &new, now)).or(latest);
            steps.push(step);
        }
        assert_eq!(steps.join(" "), wanted, "{deliveries}");
    }
}

#[test]
fn a_body_is_read_however_it_was_saved_and_a_secret_is_masked_before_it_is_cut() {
    let text =
        json!({ "title": "\x1b[31mZürich\x1b[0m is down", "text": format!("{}dummy-team-secret", "x".repeat(3990)) })
            .to_string();
    let utf_16 = Vec::from_iter(format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes));
    for body in [text.as_bytes(), &utf_16, &encoding_rs::WINDOWS_1252.encode(&text).0] {
        let found = read(Json, body).unwrap().unwrap();
        assert_eq!((found.title.as_str(), json!(found).to_string().contains("dummy")), ("Zürich is down", false));
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let name = "alerts|status|labels|annotations|event|event_type|data|id|title|severity|truncatedAlerts|\\PC{0,3}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        "firing|incident.x|(?s).{0,300}".prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 60, 8, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((name, inner), 0..8).prop_map(Value::from_iter)
        ]
    })
}

fn is_one_line(title: &str) -> bool {
    (1..=200).contains(&title.chars().count()) && !title.contains(char::is_control)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_title_becomes_one_line(title in "(?s)\\s{0,2}.{0,300}") {
        for (kind, body) in [
            (Alertmanager, json!({ "status": "firing", "commonLabels": { "alertname": title }, "alerts": [{ "labels": { "alertname": title } }] })),
            (Pagerduty, json!({ "event": { "event_type": "incident.triggered", "data": { "id": "P1", "title": title } } })),
            (Json, json!({ "title": format!("{title}.") })),
        ] {
            let title = read(kind, body.to_string().as_bytes()).unwrap().unwrap().title;
            prop_assert!(is_one_line(&title), "{title:?}");
        }
    }

    #[test]
    fn any_body_is_refused_or_gives_a_title_of_one_line(body in any_json()) {
        for kind in [Alertmanager, Pagerduty, Json] {
            if let Ok(Some(Notification { title, .. })) = read(kind, body.to_string().as_bytes()) {
                prop_assert!(is_one_line(&title), "{title:?}");
            }
        }
    }
}
