//! A notice as a Slack message. Its text goes only into `plain_text`, where no mention, link or markup takes effect.

use serde_json::{Value, json};

use super::notices::Notice;

/// In characters once escaped. Slack takes 3,000 in a section.
const LONGEST_SECTION: usize = 2900;
const LONGEST_TEXT: usize = 6000;
const LONGEST_PART: usize = 1000;
const LONGEST_PREVIEW: usize = 200;

/// At most `longest` characters of the text in pieces that fit a section, with the three characters escaped that Slack reserves.
fn pieces(text: &str, longest: usize) -> Vec<String> {
    let mut all = vec![String::new()];
    let mut length = 0;
    for c in text.chars().filter(|c| !c.is_control() || c.is_whitespace()) {
        let escaped = match c {
            _ if length >= longest => "…".to_owned(),
            '&' => "&amp;".to_owned(),
            '<' => "&lt;".to_owned(),
            '>' => "&gt;".to_owned(),
            other => other.to_string(),
        };
        all.resize(length / LONGEST_SECTION + 1, String::new());
        all[length / LONGEST_SECTION].push_str(&escaped);
        if length >= longest {
            break;
        }
        length += escaped.encode_utf16().count();
    }
    all.retain(|piece| !piece.trim().is_empty());
    all
}

fn sections(text: &str, longest: usize) -> impl Iterator<Item = Value> {
    let section = |text| json!({ "type": "section", "text": { "type": "plain_text", "text": text, "emoji": false } });
    pieces(text, longest).into_iter().map(section)
}

/// For Glovebox's own words alone.
fn markup(text: String) -> Value {
    json!({ "type": "section", "text": { "type": "mrkdwn", "text": text, "verbatim": true } })
}

/// By `block_id` the message can be found again.
pub fn message(notice: &Notice, block_id: &str) -> Value {
    let parts = notice
        .parts
        .iter()
        .flat_map(|(label, text)| [markup(format!("*{label}*"))].into_iter().chain(sections(text, LONGEST_PART)));
    let link = notice.link.iter().map(|(label, url)| markup(format!("<{url}|{label}>")));
    let mut blocks = Vec::from_iter(sections(&notice.text, LONGEST_TEXT).chain(parts).chain(link));
    blocks.iter_mut().take(1).for_each(|first| first["block_id"] = block_id.into());
    // Notifications show this. An update cannot switch previews off, so no URL in it may look like one.
    let preview = pieces(&notice.text, LONGEST_PREVIEW).concat().replace("://", ":/\u{200b}/");
    json!({ "text": preview, "blocks": blocks, "parse": "none", "link_names": false })
}
