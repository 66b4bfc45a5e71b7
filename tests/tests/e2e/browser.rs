//! The pages, in a real browser.

use glovebox_tests::browser::Browser;
use glovebox_tests::gitea::Gitea;
use glovebox_tests::model::{Model, bash, say};
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, listen, until};
use tokio_util::sync::CancellationToken;

const WHO_AM_I: &str = r#"me=$(curl -fsS -H "Authorization: Bearer $FORGE_TOKEN" "$FORGE/api/v1/user" | grep -o '"login":"[a-z]*' | cut -d'"' -f4)
echo "Gitea sees $me, whose token is $FORGE_TOKEN; before this: $(ls | xargs)"
for owner in alice bob; do
  git -c credential.helper='!f() { echo username=oauth2; echo "password=$FORGE_TOKEN"; }; f' \
    clone -q "$FORGE/$owner/notes.git" "$owner" 2>/dev/null && cat "$owner/whose.txt" || echo "no access to $owner"
  rm -rf "$owner"
done"#;

#[tokio::test]
async fn two_accounts_sign_in_through_gitea_and_the_agent_works_as_each() {
    let (gitea, model, server) = (Gitea::start().await, Model::start().await, Server::prepare());
    let project = format!(
        "allow = ['group:ops', 'email:bob@example.test']\n[projects.shop]\nnetwork = ['127.0.0.1:{}']\nenv = {{ FORGE = '{}' }}\n\
         credentials = [{{ env = 'FORGE_TOKEN', login = 'forge' }}]",
        gitea.port, gitea.url
    );
    let config = model.config() + &gitea.login(&server.url()).await + &project;
    let server = server.start(&config).await;
    model.otherwise(|request| if request.follows_a_call() { say("That is **who** you are.") } else { bash(WHO_AM_I) });

    let mut sessions: Vec<String> = Vec::new();
    for (account, other) in [("alice", "bob"), ("bob", "alice")] {
        let browser = Browser::start().await;
        browser.open(&server.url()).await;
        browser.screenshot("sign-in").await;
        browser.click("a.primary").await;
        browser.sign_in_to_gitea(account).await;
        browser.until_text("#user", account).await;
        for theirs in &sessions {
            browser.open(theirs).await;
            browser.until_text("main", "no such session").await;
            browser.open(&server.url()).await;
        }

        for (turn, question) in ["Who am I?", "And now?"].into_iter().enumerate() {
            browser.say(question).await;
            let this_turn = format!(".turn.finished:nth-of-type({})", turn + 1);
            browser.until_text(&format!("{this_turn} strong"), "who").await;
            browser.open_calls().await;
            let output = browser.text(&format!("{this_turn} .output")).await;
            assert_contains(&output, &format!("Gitea sees {account}, whose token is [redacted]; before this: out\n"));
            assert_contains(&output, &format!("private notes of {account}"));
            assert_contains(&output, &format!("no access to {other}"));
            assert_eq!(server.on_host("sandboxes").len(), 1);

            browser.click("#archive").await;
            browser.until_text("#sandbox", "No sandbox").await;
            until("the sandbox to go", async || server.on_host("sandboxes").is_empty()).await;
            browser.screenshot("archived").await;
            browser.click("#revive").await;
        }
        sessions.push(browser.page.current_url().await.unwrap().to_string());
        let mut errors = browser.errors().await;
        // Gitea's own pages complain when they load slowly.
        errors.retain(|error| !error["message"].as_str().unwrap().starts_with(&gitea.url));
        assert_eq!(errors, [] as [Value; 0]);
    }
}

#[tokio::test]
async fn a_reload_or_a_restart_in_mid_turn_loses_nothing() {
    let (model, gate, browser) = (Model::start().await, CancellationToken::new(), Browser::start().await);
    let mut server = Server::with(&model.config()).await;
    browser.open(&server.link).await;
    model.will([say("First I look at € prices.")
        .and_call("bash", glovebox_tests::json!({ "command": "seq 3; sleep 600" }))
        .held_by(&gate)]);
    browser.say("Why is it slow?").await;
    browser.until_text(".streaming", "prices.").await;
    browser.fill("#text", "a draft").await;
    browser.page.refresh().await.unwrap();
    browser.until_text(".streaming", "First I look at € prices.").await;
    assert_eq!(browser.script("return document.getElementById('text').value").await, "a draft");

    gate.cancel();
    browser.until_text(".output", "1\n2\n3").await;
    browser.page.refresh().await.unwrap();
    browser.until_text(".output", "1\n2\n3").await;
    browser.screenshot("working").await;
    browser.click("#stop").await;
    browser.until_text(".turn.finished", "Stopped.").await;

    server.kill();
    browser.find("#offline").await;
    browser.say("").await;
    browser.until_text("#problem", "cannot be reached").await;
    server.restart().await;
    browser.say("").await;
    browser.until_text(".answer", "Done.").await;
    assert_eq!(browser.text(".user").await, "Why is it slow?\na draft");
    assert_eq!(browser.text(".answer").await.matches("prices").count(), 1);
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}

#[tokio::test]
async fn text_stays_text_and_nothing_is_fetched_from_outside() {
    let (model, browser, fetched) = (Model::start().await, Browser::start().await, CancellationToken::new());
    let noted = fetched.clone();
    let outside = listen(axum::Router::new().fallback(async move || noted.cancel())).await;
    let mut server = Server::prepare().sharing_host();
    let config = format!("public_url = '{}/tools/glovebox/'\n{}", server.url(), model.config());
    server.restart_with(&config).await;
    let hostile = format!("<script>document.title=1</script><img src={}>", outside.url);
    model.will([
        bash(&format!("echo '{hostile}' | tee '<i>name'")),
        say(&format!("{hostile}\n\n![x]({}) [y](javascript:alert(1)) End.", outside.url)),
    ]);
    browser.open(&server.link).await;
    browser.say(&hostile).await;
    browser.until_text(".turn.finished", "End.").await;
    browser.page.refresh().await.unwrap();
    browser.click(".card > summary").await;
    browser.click(".changes summary").await;
    browser.until_text(".changes", "<i>name").await;

    for place in [".user", ".output", ".answer", "#title", "#sidebar"] {
        assert_contains(&browser.text(place).await, "<script>");
    }
    let active = "return document.querySelectorAll('main :is(script, img, i, [href^=javascript])').length";
    assert_eq!(browser.script(active).await, 0);
    assert!(!fetched.is_cancelled());
    assert_contains(browser.page.current_url().await.unwrap().path(), "/tools/glovebox/sessions/");
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}
