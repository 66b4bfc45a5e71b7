//! The gate, for the fuzzer.

use futures_util::FutureExt;
use glovebox_redact::Redactor;
use sandbox_protocol::gate::Instruction;
use sandbox_protocol::postgres::Query;

use super::action::Action;
use super::classify::{Class, Parsed};
use super::verdict_rows::{classify_for, rows, with_action};
use crate::services::aws;

pub fn gate_seeds() -> impl Iterator<Item = Vec<u8>> {
    rows().map(|(_, action, _)| action.into())
}

/// Classifies, describes and signs an action that is written as in `verdicts.txt`.
pub fn gate(input: &[u8]) {
    with_action(input, |action| {
        let found = classify_for(action, false);
        let is_read = found.class == Class::Read;
        assert!(is_read || classify_for(action, true).refused_because.is_some(), "an alert's session may only read");
        found.in_one_line(&found.describe());
        action.subject(&found, "", &Redactor::new([]).expect("it is empty"), String::new());
        let Action::Http(request) = action else { return };
        assert!(!is_read || ["GET", "HEAD", "OPTIONS", "POST"].contains(&&*request.method), "the method writes");
        if let Parsed::Aws(call, _) = &found.parsed {
            let [access_key_id, secret_access_key] = ["id", "secret"].map(String::from);
            let keys = reqsign_aws_v4::Credential { access_key_id, secret_access_key, ..Default::default() };
            assert!(aws::sign(request, &call.scope, &keys).now_or_never().is_some(), "signing waits for nothing");
        }
    });
}

/// How the gateway is to run a query, if it needs nobody's approval. Its service is `postgres`.
pub fn unless_approval_is_needed(query: &Query) -> Option<Instruction> {
    let found = classify_for(Action::Sql(query), false);
    // A read of secrets runs in the same way once it is approved.
    (found.refused_because.is_none() && found.class != Class::Write).then(|| found.instruction_for_query())
}
