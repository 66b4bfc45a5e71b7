//! Reads each sender's body. All text is masked and cut to size here, before anything is stored.

use glovebox_redact::Redactor;
use serde_json::{Map, Value, json};

use super::LARGEST_DELIVERY;
use super::notification::{Notification, urgency};
use crate::config::SenderKind;
use crate::event::AlertItem;
use crate::id;

const MOST_VALUES: usize = 600_000;
const MOST_ALERTS: usize = 50_000;
const LONGEST_TITLE: usize = 190;
const LONGEST_NAME: usize = 100;
const LONGEST_VALUE: usize = 4000;
/// In bytes, of all fields of one alert.
const LARGEST_ALERT: usize = 12_000;
/// Besides its labels and annotations. The last three are Grafana's.
const PROMETHEUS_FIELDS: [&str; 5] = ["startsAt", "generatorURL", "values", "dashboardURL", "panelURL"];
const RESOLVED_WORDS: [&str; 5] = ["resolved", "ok", "closed", "recovered", "normal"];

type Parsed = Result<Option<Notification>, String>;

/// `None` for a delivery that is in order, and says nothing about an alert.
pub fn parse(kind: SenderKind, body: &[u8], redactor: &Redactor) -> Parsed {
    let text = glovebox_text::to_string(body, 2 * LARGEST_DELIVERY as u64)
        .map_err(|error| format!("the body is no text: {error}"))?;
    // Parsed, each value takes many times the room of a short one's text.
    if text.len() >= 2 * LARGEST_DELIVERY || text.bytes().filter(|byte| b",[{".contains(byte)).count() > MOST_VALUES {
        return Err(format!("the body may unpack to 16 MiB, and may have {MOST_VALUES} values"));
    }
    let body: Map<_, _> = serde_json::from_str(&text)
        .map_err(|error| format!("the body is not a JSON object: {}", redactor.text(&error.to_string())))?;
    let reader = Reader(redactor);
    match kind {
        SenderKind::Alertmanager | SenderKind::Grafana => reader.alertmanager(&body.into()),
        SenderKind::Pagerduty => reader.pagerduty(&body.into()),
        SenderKind::Json => reader.plain(&body.into()),
    }
}

fn as_text(value: &Value) -> Option<String> {
    let text =
        value.as_str().map_or_else(|| value.to_string(), |text| glovebox_text::without_escapes(text).trim().to_owned());
    (!value.is_null() && !text.is_empty()).then_some(text)
}

fn time_of(value: &Value) -> Option<i64> {
    Some(value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond())
}

fn digest(parts: Value) -> String {
    id::sha256(parts.to_string())[..20].to_owned()
}

fn fields_of(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    object.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

/// The first of these fields that has a value, in any letter case.
fn first_of(object: &Value, names: &[&str]) -> Option<String> {
    let field = |wanted: &&str| fields_of(object).find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted));
    names.iter().filter_map(field).find_map(|(_, value)| as_text(value))
}

struct Reader<'a>(&'a Redactor);

impl Reader<'_> {
    fn cut(&self, text: &str, longest: usize) -> String {
        glovebox_text::cut(&self.0.text(text), longest)
    }

    fn line(&self, text: &str, longest: usize) -> String {
        // Masked first, since a secret may span lines.
        let masked = self.0.text(text);
        let words = masked.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        self.cut(&words.collect::<Vec<_>>().join(" "), longest)
    }

    fn item<'a>(&self, firing: bool, all: impl Iterator<Item = (&'a str, &'a Value)>) -> AlertItem {
        let mut fields = Map::new();
        let mut room = LARGEST_ALERT;
        for (name, value) in all.filter_map(|(name, value)| Some((name, as_text(value)?))) {
            let mut name = self.line(name, LONGEST_NAME);
            let value = self.cut(&value, LONGEST_VALUE.min(room));
            if fields.contains_key(&name) {
                name.push_str(" (2)");
            }
            room = room.saturating_sub(name.len() + value.len());
            fields.insert(name, value.into());
            if room == 0 {
                break;
            }
        }
        AlertItem { firing, fields }
    }

    fn alertmanager(&self, body: &Value) -> Parsed {
        let alerts = body["alerts"].as_array().filter(|all| !all.is_empty() && all.iter().all(Value::is_object));
        let alerts =
            alerts.ok_or("`alerts` must list at least one alert; check that the source's `kind` fits its sender")?;
        if alerts.len() > MOST_ALERTS {
            return Err(format!("a delivery may have {MOST_ALERTS} alerts"));
        }
        let status = |of: &Value| match of["status"].as_str()?.to_lowercase().as_str() {
            "firing" => Some(true),
            "resolved" => Some(false),
            _ => None,
        };
        let is_firing = status(body).ok_or("`status` must be `firing` or `resolved`")?;
        let member = |alert: &Value| {
            let mut name =
                if alert["fingerprint"].is_string() { &alert["fingerprint"] } else { &alert["labels"] }.clone();
            name.sort_all_objects();
            let further = PROMETHEUS_FIELDS.into_iter().map(|name| (name, &alert[name]));
            let fields = fields_of(&alert["labels"]).chain(further).chain(fields_of(&alert["annotations"]));
            (digest(json!([name, alert["startsAt"]])), self.item(is_firing && status(alert) != Some(false), fields))
        };
        let firing = alerts.iter().filter(|alert| status(alert) != Some(false));
        let severities = firing.filter_map(|alert| first_of(&alert["labels"], &["severity", "priority"]));
        let group = Vec::from_iter(fields_of(&body["groupLabels"]).filter_map(|(_, value)| as_text(value))).join(" ");
        let name =
            Some(group).filter(|group| !group.is_empty()).or_else(|| first_of(&alerts[0]["labels"], &["alertname"]));
        let summary = first_of(&body["commonAnnotations"], &["summary", "title"]);
        let title = Vec::from_iter(name.into_iter().chain(summary)).join(": ");
        let key = if body["groupKey"].is_string() { &body["groupKey"] } else { &body["groupLabels"] };
        Ok(Some(Notification {
            group_key: digest(json!([body["orgId"], key])),
            title: self.title(&title),
            severity: self.line(&severities.max_by_key(|severity| urgency(severity)).unwrap_or_default(), LONGEST_NAME),
            is_firing,
            sent_at: None,
            started_at: alerts.iter().filter_map(|alert| time_of(&alert["startsAt"])).max(),
            has_starts: alerts.iter().all(|alert| alert["startsAt"].is_string()),
            members: alerts.iter().map(member).collect(),
            truncated: body["truncatedAlerts"].as_u64().and_then(|count| u32::try_from(count).ok()).unwrap_or(0)
                as usize,
        }))
    }

    /// PagerDuty switches a subscription off after three refusals, so any event of its own is taken.
    fn pagerduty(&self, body: &Value) -> Parsed {
        let event = &body["event"];
        let incident = &event["data"];
        let event_type =
            event["event_type"].as_str().ok_or("`event.event_type` is missing; use a webhook of version 3")?;
        if !event_type.starts_with("incident.") || incident["type"].as_str().is_some_and(|kind| kind != "incident") {
            return Ok(None);
        }
        let id = as_text(&incident["id"]).ok_or("`event.data.id` is missing")?;
        let is_firing = event_type != "incident.resolved" && incident["status"] != "resolved";
        let own = ["title", "urgency", "created_at", "html_url"].into_iter().map(|name| (name, &incident[name]));
        let named = ["service", "priority"].into_iter().map(|name| (name, &incident[name]["summary"]));
        let severities = [&incident["priority"]["summary"], &incident["urgency"]].into_iter().filter_map(as_text);
        Ok(Some(Notification {
            // The key stays when the same alert makes a later incident.
            group_key: digest(json!([
                incident["service"]["id"],
                as_text(&incident["incident_key"]).unwrap_or(id.clone())
            ])),
            title: self.title(&as_text(&incident["title"]).unwrap_or_default()),
            severity: self.line(&severities.max_by_key(|severity| urgency(severity)).unwrap_or_default(), LONGEST_NAME),
            is_firing,
            sent_at: time_of(&event["occurred_at"]),
            started_at: None,
            has_starts: true,
            members: vec![(digest(id.into()), self.item(is_firing, own.chain(named)))],
            truncated: 0,
        }))
    }

    fn plain(&self, body: &Value) -> Parsed {
        let title = first_of(body, &["title", "summary", "message"]);
        let key = first_of(body, &["key"]);
        let name = title
            .as_ref()
            .or(key.as_ref())
            .ok_or("give the alert a `title`, and perhaps `key`, `status` and `severity`")?;
        let status = first_of(body, &["status", "state"]).unwrap_or_default().to_lowercase();
        let is_firing = !RESOLVED_WORDS.contains(&status.as_str());
        Ok(Some(Notification {
            group_key: digest(json!(key.as_ref().unwrap_or(name))),
            title: self.title(name),
            severity: self.line(&first_of(body, &["severity", "priority"]).unwrap_or_default(), LONGEST_NAME),
            is_firing,
            sent_at: None,
            started_at: None,
            has_starts: false,
            members: vec![(digest(json!(name)), self.item(is_firing, fields_of(body)))],
            truncated: 0,
        }))
    }

    fn title(&self, text: &str) -> String {
        Some(self.line(text, LONGEST_TITLE))
            .filter(|title| !title.is_empty())
            .unwrap_or_else(|| "An alert without a name".into())
    }
}
