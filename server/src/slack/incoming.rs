//! A person's message in Slack, read from its event.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::auth::SLACK_CODE_PREFIX;

const MOST_CODES: usize = 20;
/// All other kinds are edits, deletions and the like.
const WRITTEN_SUBTYPES: [&str; 2] = ["thread_broadcast", "file_share"];

#[derive(Debug, Serialize, Deserialize)]
pub struct Incoming {
    /// `TEAM/USER`.
    pub account: String,
    pub channel: String,
    ts: String,
    /// Of the thread that it is in, or would begin.
    pub thread_ts: String,
    pub is_direct: bool,
    /// It mentions the app, or is a direct message. Any other may be meant for a colleague.
    pub is_addressed: bool,
    pub has_files: bool,
    pub text: String,
}

/// The codes that link an account.
pub fn codes_in(text: &str) -> impl Iterator<Item = &str> {
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("{SLACK_CODE_PREFIX}[0-9a-v]{{32}}")).expect("it is valid"));
    CODE.find_iter(text).map(|found| found.as_str())
}

fn id_of(value: &Value) -> Option<&str> {
    value.as_str().filter(|id| {
        (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    })
}

impl Incoming {
    /// `None` unless a person has written it, and it may be for the app.
    pub fn of(payload: &Value, own_user: &str) -> Option<Self> {
        let event = &payload["event"];
        let is_direct = event["channel_type"] == "im";
        if let Some(exposed) = Self::of_exposed_codes(event).filter(|_| !is_direct) {
            return Some(exposed);
        }
        let user = id_of(&event["user"])?;
        let ts = id_of(&event["ts"])?;
        let text = event["text"].as_str()?;
        let is_written = matches!(event["type"].as_str()?, "message" | "app_mention")
            && event["subtype"].as_str().is_none_or(|subtype| WRITTEN_SUBTYPES.contains(&subtype))
            && event["bot_id"].is_null()
            && event["edited"].is_null()
            && user != own_user;
        let is_addressed = is_direct || event["type"] == "app_mention" || text.contains(&format!("<@{own_user}>"));
        let is_reply = event["thread_ts"].is_string() && !text.trim_start().starts_with("<@");
        let team = [&event["user_team"], &event["team"], &payload["team_id"]].into_iter().find_map(id_of)?;
        (is_written && (is_addressed || is_reply)).then_some(Self {
            account: format!("{team}/{user}"),
            channel: id_of(&event["channel"])?.to_owned(),
            ts: ts.to_owned(),
            thread_ts: id_of(&event["thread_ts"]).unwrap_or(ts).to_owned(),
            is_direct,
            is_addressed,
            has_files: event["files"].is_array(),
            text: as_typed(text, own_user),
        })
    }

    /// Whoever has put a code in a channel, and however: in an edit, a shared message or through another app.
    fn of_exposed_codes(event: &Value) -> Option<Self> {
        let whole = event.to_string();
        let ts = id_of(&event["ts"])?;
        let message = if event["message"].is_object() { &event["message"] } else { event };
        let codes = Vec::from_iter(codes_in(&whole).take(MOST_CODES));
        (!codes.is_empty()).then_some(Self {
            account: String::new(),
            channel: id_of(&event["channel"])?.to_owned(),
            ts: ts.to_owned(),
            thread_ts: id_of(&message["thread_ts"]).or(id_of(&message["ts"])).unwrap_or(ts).to_owned(),
            is_direct: false,
            is_addressed: false,
            has_files: false,
            text: codes.join(" "),
        })
    }

    pub fn is_reply(&self) -> bool {
        self.thread_ts != self.ts
    }

    /// One message can make two events with different ids, so it is known by its place.
    pub fn name(&self) -> String {
        format!("{}/{}", self.channel, self.ts)
    }
}

/// Without Slack's markup for links and mentions, and without the app's own mention.
fn as_typed(text: &str, own_user: &str) -> String {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<([^<>|]*)(?:\|([^<>]*))?>").expect("it is valid"));
    let plain =
        MARKUP.replace_all(text, |found: &Captures<'_>| match (&found[1], found.get(2).map(|label| label.as_str())) {
            (target, _) if target.strip_prefix('@') == Some(own_user) => String::new(),
            (target, Some(name)) if target.starts_with('#') && !name.is_empty() => format!("#{name}"),
            // Slack has made a link of a host name or an address.
            (target, Some(label)) if target.ends_with(label) && !label.is_empty() => label.to_owned(),
            (target, Some(label)) if !label.is_empty() => format!("{label} ({target})"),
            (target, _) => target.to_owned(),
        });
    plain.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::as_typed;

    #[test]
    fn a_message_reads_as_it_was_typed() {
        for (sent, typed) in [
            ("<@UBOT> is p99 &gt; 2 s &amp;&amp; rising?", "is p99 > 2 s && rising?"),
            ("<@UBOT> !curl <https://shop.test/a?b=1&amp;c=2>", "!curl https://shop.test/a?b=1&c=2"),
            ("ping <http://db.example.com|db.example.com>", "ping db.example.com"),
            (
                "see <https://shop.test/d|the board> in <#C1|ops>, says <@U2>",
                "see the board (https://shop.test/d) in #ops, says @U2",
            ),
            ("&amp;lt; stays", "&lt; stays"),
        ] {
            assert_eq!(as_typed(sent, "UBOT"), typed);
        }
    }
}
