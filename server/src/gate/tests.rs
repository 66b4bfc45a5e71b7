//! Rules, holding and logging. A new case is a row. An action is written as `METHOD URL [TOKEN]`, `connect DESTINATION` or `local SCRIPT`.

use std::time::Duration;

use async_trait::async_trait;
use glovebox_redact::Redactor;
use sandbox_protocol::gate::{GatewayMessage, Request, WhyUnreadable};
use tokio::sync::mpsc;

use super::approvals::Groups;
use super::classify::{Class, classify};
use super::*;
use crate::auth::Requester;
use crate::config::{Outbound, Project, Writes};
use crate::credentials::GrantedCredential;
use crate::event::{Channel, EventKind, EventSink, LogUnavailable, SandboxState, StoredEvent};
use crate::id::{CallId, Id, UserId};
use crate::services::Clients;
use crate::store::StoreError;
use crate::store::tests::store_with_a_session;

const TOKEN: &str = "dummy-token-0123456789";

fn project(settings: &str) -> Project {
    let credential =
        "{ env = 'KEY', mode = 'env', hosts = ['strict.test'], writes = 'deny', reads = ['POST /search'] }";
    toml::from_str(&format!("{settings}\ncredentials = [{credential}]")).unwrap()
}

fn granted(project: &Project) -> [GrantedCredential<'_>; 1] {
    let credential = &project.credentials[0];
    [GrantedCredential {
        credential,
        value: TOKEN.into(),
        token: TOKEN.into(),
        account: None,
        identity: "alice".into(),
    }]
}

fn request(id: u64, line: &str) -> Request {
    let mut words = line.split(' ');
    let method = words.next().unwrap().into();
    let (host, path) = words.next().and_then(|url| url.split_once('/')).unwrap_or_default();
    let token = words.next().map(|_| ("authorization".to_owned(), format!("Bearer {TOKEN}")));
    let headers = token.into_iter().chain([("host".into(), host.into())]).collect();
    Request { id, method, origin: format!("https://{host}"), target: format!("/{path}"), headers, ..Request::default() }
}

#[test]
fn an_action_gets_the_strictest_rule_that_concerns_it() {
    use Class::*;
    use Writes::*;
    for (settings, line, class, rule) in [
        ("", "GET api.test/pods", Read, Ask),
        ("", "DELETE api.test/pods", Write, Ask),
        ("", "GET api.test/api/v1/secrets", Sensitive, Ask),
        ("writes = 'allow'", "DELETE api.test/pods", Write, Allow),
        ("writes = 'allow'", "DELETE strict.test/pods TOKEN", Write, Deny),
        ("", "POST strict.test/search TOKEN", Read, Deny),
        ("", "POST strict.test/search", Write, Ask),
        ("", "POST api.test/search TOKEN", Write, Ask),
        ("reads = ['POST /search']", "POST api.test/search", Read, Ask),
        ("", "connect db.test:5432", Opaque, Ask),
        ("writes = 'allow'", "connect db.test:5432", Opaque, Allow),
        ("writes = 'allow'", "connect strict.test:443", Opaque, Deny),
        ("", "local grep -r slow logs | sort", Read, Ask),
        ("", "local cat a > b", Write, Ask),
        ("", "local echo $(rm a)", Write, Ask),
        ("writes = 'allow'", "local rm a", Write, Ask),
    ] {
        let project = project(settings);
        let request = request(1, line);
        let action = match line.split_once(' ').unwrap() {
            ("connect", destination) => Action::Connection { destination, obstacle: &WhyUnreadable::NotHttp },
            ("local", script) => Action::LocalShell(script),
            _ => Action::Http(&request),
        };
        let granted = granted(&project);
        let found = classify(
            action,
            Policy { project: &project, credentials: &project.credentials, granted: &granted, is_unattended: false },
        );
        assert_eq!((found.class, found.rule), (class, rule), "{line} with {settings:?}");
    }
}

struct Log(mpsc::UnboundedSender<EventKind>);

#[async_trait]
impl EventSink for Log {
    async fn record(&self, stored: StoredEvent) -> Result<(), LogUnavailable> {
        self.0.send(stored.event.kind).map_err(|_| LogUnavailable)
    }

    fn stream(&self, _: Channel, _: &crate::id::ItemId, _: &str) {}

    fn sandbox_state(&self, _: SandboxState, _: Option<String>) {}
}

struct NoGroups;

#[async_trait]
impl Groups for NoGroups {
    async fn has_member_besides(&self, _: &str, _: &UserId) -> Result<bool, StoreError> {
        Ok(false)
    }
}

/// Plays the gateway and the owner, who has `answer` to each question. Returns the verdicts and the log, in words.
async fn run_command(
    project: &Project,
    approvals: Option<&Approvals>,
    lines: &[&str],
    answer: &str,
) -> (String, String) {
    let (sender, mut events) = mpsc::unbounded_channel();
    let (log, call_id, granted) = (Log(sender), CallId::random(), granted(project));
    let redactor = Redactor::for_text(&[TOKEN.into()], &[]).unwrap();
    let call = CallContext { turn_id: None, call_id: &call_id, command: "" };
    let (clients, actor) = (&Clients::new(&Outbound::default()), &crate::principal::Actor::named("alice"));
    let projects = [("shop".to_owned(), project.clone())].into();
    let config = crate::current::Current::new(crate::config::Config { projects, ..Default::default() });
    let session = approvals.map(|approvals| ApprovalContext {
        call,
        actor,
        log: &log,
        approvals,
        groups: &NoGroups,
        clients,
        redactor: &redactor,
        config: &config,
        project_name: "shop",
    });
    let gate = Gate::new(
        Policy { project, credentials: &project.credentials, granted: &granted, is_unattended: false },
        session,
    );
    let (mut gateway, channel) = gateway_channel();
    let (mut verdicts, mut logged) = (Vec::new(), Vec::new());
    let mut questions = (1..).zip(lines).map(|(id, line)| {
        let connecting =
            |to: &str| GatewayMessage::Connecting { id, destination: to.into(), obstacle: WhyUnreadable::NotHttp };
        line.strip_prefix("connect ").map_or_else(|| GatewayMessage::Asked(request(id, line)), connecting)
    });
    let play = async {
        questions.by_ref().take(8).for_each(|question| gateway.traffic.try_send(question).unwrap());
        while verdicts.len() < lines.len() {
            let event = tokio::select! {
                biased;
                Some(event) = events.recv() => event,
                Some(verdict) = gateway.verdicts.recv() => {
                    verdicts.push(verdict.refusal.map_or("pass", |_| "refuse"));
                    let answered = GatewayMessage::Answered { id: verdict.id, status: Some(200) };
                    for message in [answered].into_iter().chain(questions.next()) {
                        gateway.traffic.send(message).await.unwrap();
                    }
                    continue;
                }
            };
            logged.push(event.clone());
            let (EventKind::ApprovalRequested { approval_id, .. }, Some(approvals)) = (event, approvals) else {
                continue;
            };
            match answer {
                "yes" | "no" => {
                    let owner = Requester {
                        id: approvals.owner.clone(),
                        name: "alice".into(),
                        epoch: 0,
                        audiences: Vec::new(),
                    };
                    let decide = |allow| approvals.decide(&approval_id, Answer { allow, ..Answer::default() }, &owner);
                    assert!(decide(answer == "yes").await.is_ok() && decide(true).await.is_err());
                }
                "withdraw" => gateway.traffic.send(GatewayMessage::Withdrawn { id: 1 }).await.unwrap(),
                "end" => break,
                _ => {}
            }
        }
        drop(gateway);
    };
    let both =
        tokio::time::timeout(Duration::from_secs(30), async { tokio::join!(gate.serve_requests(channel), play) });
    both.await.unwrap().0.unwrap();
    logged.extend(std::iter::from_fn(|| events.try_recv().ok()));
    assert!(!format!("{logged:?}").contains(TOKEN));
    let word = |event: EventKind| match event {
        EventKind::ApprovalRequested { .. } => "asked".to_owned(),
        EventKind::ApprovalResolved { allow, cause, .. } => {
            cause.unwrap_or(if allow { "allowed" } else { "denied" }.into())
        }
        EventKind::Request { sent, .. } => if sent { "sent" } else { "not sent" }.to_owned(),
        EventKind::RequestAnswered { status, .. } => status.unwrap_or(0).to_string(),
        other => panic!("{other:?}"),
    };
    (verdicts.join(", "), Vec::from_iter(logged.into_iter().map(word)).join(", "))
}

#[tokio::test]
async fn nothing_but_a_read_passes_without_a_yes_and_all_is_logged_first() {
    let (store, session_id, _folder) = store_with_a_session().await;
    let approvals = Approvals::new(store, session_id, UserId::random());
    let with_token_in_url = format!("DELETE api.test/{TOKEN}");
    let [longest, too_long] = [8191, 8192].map(|length| format!("DELETE api.test/{}", "a".repeat(length)));
    let cases: &[(&str, &[&str], &str, &str, &str)] = &[
        ("", &["GET api.test/a"], "", "pass", ""),
        ("", &["GET api.test/a TOKEN"], "", "pass", "sent"),
        ("", &["DELETE api.test/a"], "yes", "pass", "asked, allowed, sent, 200"),
        ("", &[&with_token_in_url], "no", "refuse", "asked, denied, not sent"),
        ("", &["GET api.test/api/v1/secrets"], "yes", "pass", "asked, allowed, sent"),
        ("", &["DELETE api.test/a"], "withdraw", "refuse", "asked, the program stopped waiting, not sent"),
        ("", &["DELETE api.test/a"], "end", "", "asked, the command ended first, not sent"),
        (
            "approval_timeout = '10ms'",
            &["PUT api.test/a"],
            "",
            "refuse",
            "asked, the user did not answer in time, not sent",
        ),
        ("writes = 'deny'", &["DELETE api.test/a"], "yes", "refuse", "not sent"),
        ("writes = 'allow'", &["DELETE api.test/a"], "no", "pass", "sent, 200"),
        ("writes = 'allow'", &[&longest], "", "pass", "sent, 200"),
        ("writes = 'allow'", &[&too_long], "", "refuse", ""),
        ("", &["connect db.test:1", "connect db.test:1"], "no", "refuse, refuse", "asked, denied, not sent"),
        ("", &["connect db.test:1", "connect db.test:1"], "yes", "pass, pass", "asked, allowed, sent"),
        // The yes above holds for the rest of the session, and for that destination alone.
        ("", &["connect db.test:1"], "no", "pass", "sent"),
        ("", &["connect db.test:2"], "no", "refuse", "asked, denied, not sent"),
    ];
    for (settings, lines, answer, verdicts, log) in cases {
        let found = run_command(&project(settings), Some(&approvals), lines, answer).await;
        assert_eq!((found.0.as_str(), found.1.as_str()), (*verdicts, *log), "{settings:?} {lines:.60?} {answer}");
    }
}

#[tokio::test]
async fn past_five_thousand_a_commands_writes_are_refused_and_its_reads_go_unlogged() {
    let (store, session_id, _folder) = store_with_a_session().await;
    let (approvals, project) = (Approvals::new(store, session_id, UserId::random()), project("writes = 'allow'"));
    for (line, refused) in [("DELETE api.test/a", 1), ("GET api.test/a TOKEN", 0)] {
        let (verdicts, log) = run_command(&project, Some(&approvals), &vec![line; 5001], "").await;
        assert_eq!((verdicts.matches("refuse").count(), log.matches("sent").count()), (refused, 5000), "{line}");
    }
}

#[tokio::test]
async fn where_nobody_can_be_asked_a_write_is_refused_at_once() {
    let lines = ["GET api.test/a", "DELETE api.test/a", "connect db.test:1"];
    assert_eq!(run_command(&project(""), None, &lines, "").await.0, "pass, refuse, refuse");
}

#[test]
fn a_denied_command_is_found_however_it_is_written() {
    let patterns = ["kubectl delete".to_owned(), "rm -*r* /".to_owned(), "fly * destroy?".to_owned()];
    for (script, is_denied) in [
        ("kubectl delete pod a", true),
        ("/usr/bin/kubectl -n shop 'delete' pod a", true),
        ("true && (kube\\ctl \\\n  delete pod a)", true),
        ("echo $(kubectl delete pod a)", true),
        ("bash -c 'cd /; kubectl delete pod a'", true),
        ("kubectl -l 'a;b' delete pod", true),
        ("bash <<END\nkubectl delete pod a\nEND", true),
        ("import subprocess\nsubprocess.run(['kubectl', 'delete', 'pod'])", true),
        ("rm -fr /", true),
        ("fly apps destroy?", true),
        ("fly apps destroys", false),
        ("kubectl get pods | grep delete", false),
        ("kubectl get pods\necho delete", false),
        ("rm -f /", false),
        ("bash -c 'kubectl get pods | grep delete'", false),
        ("watch \"kubectl get events; echo delete\"", false),
        ("bash <<END\nkubectl get pods | grep delete\nEND", false),
        ("run(['kubectl', 'get']); print('delete')", false),
    ] {
        assert_eq!(denied_by(&patterns, script).is_some(), is_denied, "{script}");
    }
}
