//! Deliveries, for the fuzzer.

use std::sync::LazyLock;

use glovebox_redact::Redactor;

use super::episodes::{Step, advance, decide};
use super::formats::parse;
use crate::config::SenderKind::{Alertmanager, Json, Pagerduty};
use crate::store::Episode;

const SECRET: &str = "dummy-team-secret";

static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| Redactor::for_text(&[], &[SECRET.into()]).expect("it is short"));

/// Reads a body as each sender's, and delivers it twice.
pub fn hook(input: &[u8]) {
    for kind in [Alertmanager, Pagerduty, Json] {
        let stored = parse(kind, input, &REDACTOR).map(|notification| {
            notification.inspect(|new| {
                let episode = advance(&Episode::default(), new, 0);
                let is_twofold = new
                    .members
                    .iter()
                    .any(|(id, one)| new.members.iter().any(|other| other.0 == *id && other.1.firing != one.firing));
                let again = decide(Some(&episode), new, 0);
                assert!(matches!(again, Step::Repeat | Step::Ignore) || is_twofold, "a repeat is {again:?}");
                assert!(!new.title.is_empty() && !new.title.contains(char::is_control), "a title is one line");
            })
        });
        assert!(!serde_json::json!(stored).to_string().contains(SECRET), "a secret is stored or sent back");
    }
}
