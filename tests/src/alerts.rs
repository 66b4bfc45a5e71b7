//! Sending alerts, and reading what has become of them.

use serde_json::{Value, json};

use crate::client::{Client, Session, text};
use crate::server::Server;
use crate::{eventually, http};

pub const HOOK_SECRET: &str = "dummy-hook-secret-0123456789";

/// The table `[alerts.prod]`, to which more keys can be added.
pub fn source() -> String {
    format!("[alerts.prod]\nkind = 'alertmanager'\nsecret = '{HOOK_SECRET}'\n")
}

/// As Alertmanager sends a group. Each member is `POD@START`, with `-` in front once it has resolved.
pub fn group(name: &str, severity: &str, members: &[&str]) -> Value {
    let status = |is_firing| if is_firing { "firing" } else { "resolved" };
    let alert = |member: &&str| {
        let (pod, start) = member.trim_start_matches('-').split_once('@').unwrap();
        json!({
            "status": status(!member.starts_with('-')),
            "labels": { "alertname": name, "pod": pod, "severity": severity },
            "annotations": { "description": format!("The value is {}", rand::random::<u16>()) },
            "startsAt": format!("2026-01-01T{start}:00:00Z"),
            "fingerprint": pod,
        })
    };
    json!({
        "version": "4",
        "groupKey": format!("{{}}:{{alertname=\"{name}\"}}"),
        "status": status(members.iter().any(|member| !member.starts_with('-'))),
        "groupLabels": { "alertname": name },
        "alerts": members.iter().map(alert).collect::<Value>(),
    })
}

impl Server {
    pub async fn try_deliver(&self, body: &Value) -> u16 {
        let request = http().build().unwrap().post(format!("{}/hooks/prod", self.url())).bearer_auth(HOOK_SECRET);
        request.json(body).send().await.unwrap().status().as_u16()
    }

    pub async fn deliver(&self, body: &Value) {
        assert_eq!(self.try_deliver(body).await, 202);
    }
}

impl Client {
    pub async fn alerts(&self) -> Vec<Value> {
        self.ok("GET", "/sessions?view=alerts", Value::Null).await["sessions"].as_array().unwrap().clone()
    }

    /// The latest active session whose title starts so, once `holds` for its `alert`.
    pub async fn until_alert(&self, title: &str, holds: impl Fn(&Value) -> bool) -> Session {
        let is_meant = |session: &Value| text(&session["title"]).starts_with(title) && holds(&session["alert"]);
        let found = eventually(title, async || self.alerts().await.into_iter().find(is_meant)).await;
        Session { id: text(&found["id"]).to_owned(), client: self.clone() }
    }

    pub async fn until_investigated(&self, title: &str) -> Session {
        self.until_alert(title, |alert| alert["investigation"] == "ended").await
    }
}

impl Session {
    pub async fn try_claim(&self) -> (u16, Value) {
        self.client.call("POST", &self.path("/claim"), Value::Null).await
    }
}
