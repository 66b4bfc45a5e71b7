//! Finding sessions by their words.

use glovebox_tests::client::text;
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, json};

#[tokio::test]
async fn words_are_found_apart_in_any_order_with_a_snippet() {
    let server = Server::with("[sandboxes.default]\nbackend = 'virtual'").await;
    let user = server.local_user().await;
    let mut sessions = Vec::new();
    for (title, messages) in [
        (
            "Checkout",
            &[
                "The pool of db-1.prod.internal is full, and much else is said before the deploy",
                "ReadTimeout in /var/log/shop.log",
            ][..],
        ),
        ("Other", &["A deploy of the Überweisung service, 100 times", "订单提交失败了 हिन्दी"]),
    ] {
        let session = user.new_session_with(json!({ "title": title })).await;
        for message in messages {
            session.ask(message).await;
        }
        sessions.push(session);
    }
    for (words, found) in [
        ("deploy pool", &["Checkout"][..]),
        ("POOL shop.log", &["Checkout"]),
        ("checkout depl", &["Checkout"]),
        ("prod full", &["Checkout"]),
        ("db-1.prod deploy", &["Checkout"]),
        ("timeout", &["Checkout"]),
        ("deploy", &["Other", "Checkout"]),
        ("times überw", &["Other"]),
        ("हिन्दी times", &["Other"]),
        ("timeout in", &["Checkout"]),
        ("timeout pool", &["Checkout"]),
        ("失败 订单", &["Other"]),
        ("pool überweisung", &[]),
        ("100% deploy", &[]),
        ("pool OR nothing", &[]),
        ("\"pool* NEAR( ' \\ & !:* -", &[]),
    ] {
        let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("q", words).finish();
        assert_eq!(user.titles(&query).await, found, "{words}");
    }
    let found = user.ok("GET", "/sessions?q=readtimeout+pool", Value::Null).await;
    assert_contains(text(&found["sessions"][0]["excerpt"]), "ReadTimeout in /var/log/shop.log … The pool of db-1");

    user.ok("DELETE", &sessions[1].path(""), Value::Null).await;
    sessions[0].copy().await.ask("Only in the copy").await;
    assert_eq!(user.titles("q=deploy+pool").await, ["Checkout"; 2]);
    assert_eq!(user.titles("q=times+deploy").await, [""; 0]);
    assert_eq!(glovebox_tests::files_holding(&server.folder.join("data"), "berweisung"), [] as [std::path::PathBuf; 0]);
}
