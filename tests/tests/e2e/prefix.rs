//! A session's requests only ever grow at their end, which keeps Claude's thinking valid and the caches warm.

use glovebox_tests::client::{field, of_type};
use glovebox_tests::model::{APIS, Model, Request, bash, fail};
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json, write_files};

const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\n a picture";

#[track_caller]
fn assert_each_extends_the_last(requests: &[Request]) {
    for (number, pair) in requests.windows(2).enumerate() {
        let (before, after) = (pair[0].prefix(), pair[1].prefix());
        assert!(after.starts_with(&before), "request {}:\n{}\n{}", number + 1, json!(before), json!(after));
    }
}

fn count(request: &Request, part: &str) -> usize {
    request.body.to_string().matches(part).count()
}

#[tokio::test]
async fn what_changes_is_appended() {
    for api in APIS {
        let model = Model::start().await;
        let config = |project: &str| {
            format!(
                "{}vision = true\n[limits]\nsteps = 2\n[projects.a]\nrunbooks = ['books']\n{project}",
                model.config_for(api)
            )
        };
        let mut server = Server::prepare()
            .sharing_host()
            .files(&[("books/.keep", "")])
            .start(&config("instructions = 'Be brief.'"))
            .await;
        let session = server.session().await;
        let told = async |part: &str| {
            assert_eq!(field(&session.ask("Go on").await, "turn_finished", "reason"), ["done"]);
            assert_contains(model.last_request().last_text(), part);
        };
        model.calls(&session, "remember", json!({ "note": "Staging is in Oslo." })).await;
        told("Staging is in Oslo.").await;
        write_files(&server.folder, &[("books/disk/SKILL.md", "---\ndescription: When a disk is full\n---\nRun df.")]);
        told("disk: When a disk is full").await;
        for number in 0..6 {
            assert!(session.attach(&format!("{number}.png"), PICTURE).await < 300);
            told(&format!("{number}.png")).await;
        }
        model.will([bash("echo 1"), bash("echo 2")]);
        assert_eq!(field(&session.ask("Go on").await, "turn_finished", "reason"), ["budget"]);
        server.restart_with(&config("disabled_tools = ['delegate']")).await;
        told("switched off:\ndelegate\n\nThe team's instructions:\n(Nothing any more.)").await;
        server.restart().await;
        session.ask("Go on").await;

        assert_each_extends_the_last(&model.requests());
        let (last, replies) = (model.last_request(), model.requests().len() - 1);
        assert_eq!(last.last_text(), "Go on");
        match api {
            "anthropic" => assert_eq!((count(&last, "\"signature\""), count(&last, "cache_control")), (replies, 3)),
            "openai-responses" => assert_eq!(count(&last, "encrypted_content"), replies),
            _ => assert_eq!(count(&last, "data:image/png"), 6),
        }
        let shown = json!(session.events().await).to_string();
        assert!(!shown.contains("signature") && !shown.contains("secret-") && !shown.contains("Be brief."));
    }
}

#[tokio::test]
async fn thinking_stays_valid_where_the_prefix_must_change() {
    let model = Model::start().await;
    let config = model.config_for("anthropic") + "vision = true\ncontext_window = 12000\n";
    let mut server = Server::on_shared_host(&format!("{config}[projects.a]\ndisabled_tools = ['delegate']")).await;
    let session = server.session().await;
    let work = async |command: &str| drop(model.calls(&session, "bash", json!({ "command": command })).await);
    model.calls(&session, "remember", json!({ "note": "Staging is in Oslo." })).await;
    for _ in 0..2 {
        session.attach("same.png", PICTURE).await;
        work("true").await;
    }
    server.restart_with(&(config + "[projects.a]")).await;
    work("true").await;
    assert_contains(&model.last_request().body["tools"].to_string(), "delegate");
    while of_type(&session.events().await, "compacted").is_empty() {
        work("seq 1000").await;
    }
    let summed_up = model.requests().len() - 1;
    server.restart().await;
    work("true").await;

    assert_each_extends_the_last(&model.requests()[summed_up..]);
    let last = model.last_request();
    assert_eq!((last.system(), count(&last, "Staging is in Oslo.")), (model.requests()[0].system(), 1));
    assert!(count(&last, "\"signature\"") >= 2);

    server.restart_with(&(model.config_for("anthropic").replace("scripted", "another") + "[projects.a]")).await;
    session.ask("Go on").await;
    assert_eq!(count(&model.last_request(), "\"signature\""), 0);
}

#[tokio::test]
async fn a_picture_that_the_provider_refuses_is_dropped_alone_and_the_model_is_told() {
    let model = Model::start().await;
    let server = Server::on_shared_host(&(model.config_for("anthropic") + "vision = true")).await;
    let session = server.session().await;
    session.attach("good.png", PICTURE).await;
    session.ask("Look").await;
    session.attach("bad.png", PICTURE).await;
    model.will([fail(400, None, "Could not process image")]);
    session.ask("Look").await;
    session.ask("Go on").await;
    let mut requests = model.requests();
    requests.remove(1);
    assert_each_extends_the_last(&requests);
    assert_eq!((count(&requests[2], "image/png"), count(&requests[2], "a picture that you are not shown")), (1, 1));

    for number in 0..21 {
        session.attach(&format!("{number}.png"), PICTURE).await;
        assert_eq!(field(&session.ask("Look").await, "turn_finished", "reason"), ["done"]);
    }
    assert_eq!(count(&model.last_request(), "image/png"), 12);
}
