//! `/mcp`, driven by the official client in both of its revisions.

use std::process::Stdio;

use glovebox_tests::client::{Client, Session, text};
use glovebox_tests::model::{bash, say};
use glovebox_tests::production::python;
use glovebox_tests::team::Team;
use glovebox_tests::{PATIENCE, Value, assert_contains, http, json, tool};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::alerts::finding;

struct Agent {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

async fn mcp_token(user: &Client) -> String {
    text(&user.ok("POST", "/tokens", json!({ "name": "agent", "mcp_only": true })).await["token"]).to_owned()
}

impl Agent {
    fn start(url: &str, token: &str, has_old_sdk: bool) -> Self {
        let mut command = tokio::process::Command::from(python("mcp_client.py"));
        command.args([&format!("{url}/mcp"), token]).envs(has_old_sdk.then(|| ("PYTHONPATH", tool("old-mcp"))));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    async fn read(&mut self) -> Value {
        tokio::time::timeout(PATIENCE, self.lines.next_line()).await.unwrap().unwrap().unwrap().parse().unwrap()
    }

    /// The result, or the text of an error.
    async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{}\n", json!([tool, arguments])).as_bytes())
            .await
            .unwrap();
        let result = self.read().await;
        if result["isError"] == true {
            result["content"][0]["text"].clone()
        } else {
            result["structuredContent"].clone()
        }
    }
}

#[tokio::test]
async fn a_coding_agent_investigates_follows_asks_and_searches_but_cannot_approve() {
    let team = Team::on_shared_host("").await;
    let others = team.carol.new_session().await;
    others.ask("Why is the disk full for carol?").await;
    for (user, has_old_sdk, revision) in [(&team.alice, false, "2026-07-28"), (&team.bob, true, "2025-11-25")] {
        let token = mcp_token(user).await;
        let mut agent = Agent::start(&team.server.url(), &token, has_old_sdk);
        assert_eq!(agent.read().await, json!([revision, ["investigate", "follow", "ask", "findings", "search_cases"]]));
        team.model.will(finding("The disk is full."));
        let id = agent.call("investigate", json!({ "question": "Why do uploads fail?" })).await["session_id"].clone();
        let followed = agent.call("follow", json!({ "session_id": id })).await;
        assert_eq!(followed["state"], "idle");
        assert_contains(&followed["steps"].to_string(), r#"{"answer":"That is all."}"#);
        let report = agent.call("findings", json!({ "session_id": id })).await["report"].clone();
        assert_eq!((text(&report["cause"]), text(&report["evidence"][0]["quote"])), ("The disk is full.", "Linux"));

        team.model.will([bash("curl -s -X DELETE $IDP/thing"), say("It was denied.")]);
        let next = agent.call("ask", json!({ "session_id": id, "question": "Fix it." })).await["next"].clone();
        let waiting = agent.call("follow", json!({ "session_id": id, "after": next })).await;
        assert!(waiting["state"] == "waiting_for_the_user" && waiting.to_string().contains("Send DELETE"), "{waiting}");
        let session = Session { id: text(&id).to_owned(), client: user.clone() };
        let (approval, mut with_its_token) = (session.until_event("approval_requested").await, team.server.stranger());
        with_its_token.token = Some(token);
        assert_eq!(
            (session.seen_by(&with_its_token).decide(&approval, true).await, session.decide(&approval, false).await),
            (403, 200)
        );
        assert_eq!(agent.call("follow", json!({ "session_id": id })).await["state"], "idle");

        let mark = session.path(&format!("/reports/{}/mark", session.until_event("report").await["seq"]));
        user.ok("PUT", &mark, json!({ "right": true })).await;
        let found = agent.call("search_cases", json!({ "text": "disk is full" })).await;
        for list in ["confirmed_cases", "sessions_with_the_phrase"] {
            assert_eq!(
                Value::from_iter(found[list].as_array().unwrap().iter().map(|one| one["session_id"].clone())),
                json!([id])
            );
        }
        for (tool, arguments, refusal) in [
            ("findings", json!({ "session_id": others.id }), "no such session"),
            ("follow", json!({ "session_id": others.id }), "no such session"),
            ("ask", json!({ "session_id": others.id, "question": "!id" }), "no such session"),
            ("investigate", json!({ "question": " " }), "is empty"),
            ("investigate", json!({ "question": "Why?", "project": "other" }), "must be one of: default"),
        ] {
            assert_contains(text(&agent.call(tool, arguments).await), refusal);
        }
        assert_eq!(user.titles("").await.len(), 1);
    }
}

#[tokio::test]
async fn a_request_that_breaks_the_protocol_is_told_how() {
    let server = glovebox_tests::server::Server::shared().await;
    let user = server.local_user().await;
    let (token, list) = (mcp_token(&user).await, r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#);
    for (header, body, status, part) in [
        (("accept", "*/*"), list, 200, "search_cases"),
        (("accept", "*/*"), "{", 400, "-32700"),
        (("accept", "*/*"), "[]", 400, "-32600"),
        (("accept", "*/*"), r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#, 202, ""),
        (
            ("accept", "*/*"),
            r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"approve"}}"#,
            200,
            "-32602",
        ),
        (("mcp-protocol-version", "2099-01-01"), list, 400, "-32022"),
        (("mcp-method", "ping"), list, 400, "-32020"),
        (("origin", "http://elsewhere.test"), list, 403, "Origin"),
    ] {
        let request = http().build().unwrap().post(format!("{}/mcp", server.url())).bearer_auth(&token);
        let answer = request.header(header.0, header.1).body(body).send().await.unwrap();
        assert_eq!(answer.status(), status, "{body}");
        assert_contains(&answer.text().await.unwrap(), part);
    }
}
