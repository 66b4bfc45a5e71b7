//! Runs the rows of `verdicts.txt`, whose head explains them.

use super::describe::Description;
use super::verdict_rows::{classify_for, rows, with_action};

#[test]
fn each_request_gets_its_verdict_and_its_summary() {
    let mut wrong = Vec::new();
    for (verdict, row, summary) in rows() {
        let check = with_action(row.as_bytes(), |action| {
            let found = classify_for(action, false);
            let class =
                found.refused_because.map_or_else(|| format!("{:?}", found.class).to_lowercase(), |_| "refused".into());
            let Description { what, scope, .. } = found.describe();
            let with_scope = format!("{class}{}", if scope.is_some() { "+" } else { "-" });
            if classify_for(action, true).refused_because.is_none() && verdict != "read" {
                wrong.push(format!("{row}\n  it passes in an alert's session"));
            }
            if class != verdict && with_scope != verdict || summary.is_some_and(|summary| summary != what) {
                wrong.push(format!("{verdict} {row}\n  got {with_scope} => {what}"));
            }
        });
        assert!(check.is_some(), "{row} is no action");
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
