//! What another renderer makes of the Markdown export.

use glovebox_tests::assert_contains;
use glovebox_tests::model::{Model, say};
use glovebox_tests::server::Server;
use pulldown_cmark::{Event, Options, Parser, Tag};

#[tokio::test]
async fn what_users_and_models_say_stays_text() {
    let model = Model::start().await;
    let server = Server::on_shared_host(&model.config()).await;
    let user = server.local_user().await;
    for answers in [
        &["![x][c] and ![c] and [y][c]", "[c]: http://a.test/x"][..],
        &["> - [c]: http://a.test/x", "![x][c]"],
        &["<div>\n\\<img src=http://a.test/x>"],
        &["<div>\n```\n</div>"],
        &["<!--\n`\n\n    ![x](http://a.test/x)\n-->"],
        &["```\ncode\n```still open"],
        &[" ````\nindented\n```"],
        &["~~~`\nopen"],
        &["a\r```\ropen"],
        &["| a | b |\n|-|-|\n| ` | `<img src=http://a.test/x>` |"],
        &["![![x](http://a.test/x)](http://a.test/y)"],
        &["- a list", "    ![x](http://a.test/x)"],
    ] {
        let session = user.new_session().await;
        for answer in answers {
            model.will([say(answer)]);
            session.ask("A title\n===\n---\n1. one\n- ![x][c] <img src=http://a.test/x>").await;
        }
        session.sh("echo '![x](http://a.test/x) <img src=http://a.test/x>'").await;
        let markdown = session.download("/export").await;
        let timeline = markdown.split_once("## Timeline").unwrap().1;
        for options in [Options::empty(), Options::ENABLE_TABLES] {
            let events: Vec<_> = Parser::new_ext(timeline, options).collect();
            let is_live = |event: &Event| {
                matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Rule | Event::Start(Tag::Image { .. }))
            };
            assert!(!events.iter().any(is_live), "{markdown}");
            assert!(events.contains(&Event::Text("Exit code 0:".into())), "{markdown}");
            assert_eq!(Parser::new_ext(timeline, options).reference_definitions().iter().count(), 0, "{markdown}");
        }
    }

    let (session, harmless) =
        (user.new_session().await, "**Use** `a<b` and [this](http://a.test):\n\n```sh\n![ <x ]:\n```");
    model.will([say(harmless)]);
    session.ask("Go").await;
    assert_contains(&session.download("/export").await, harmless);
}
