//! Attachments, `/workspace/out`, and looking into the sandbox.

use futures_util::stream;
use glovebox_tests::client::{Session, field, of_type, text};
use glovebox_tests::host::Host;
use glovebox_tests::model::{APIS, Model, fail, say};
use glovebox_tests::process::Account;
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, files_under, json, until};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n and so on";

async fn out(session: &Session) -> Vec<String> {
    let mut files = Vec::new();
    for file in session.get("/files").await["out"].as_array().unwrap() {
        files.push(format!(
            "{} {}",
            text(&file["name"]),
            session.download(&format!("/out/{}", text(&file["id"]))).await.trim_end()
        ));
    }
    files.sort();
    files
}

#[tokio::test]
async fn the_out_folder_follows_each_step_and_outlives_its_sandbox() {
    let portable = Host::start(Account::Current, &["--no-extensions"]).await;
    for pool in ["[sandboxes.default]\n".to_owned(), portable.config()] {
        let mut server = Server::with(&pool).await;
        let session = server.session().await;
        session
            .sh("mkdir out/sub; echo one > out/a; echo two > out/sub/b; echo x > out/c; ln -s /etc/passwd out/link")
            .await;
        let step = session.run("echo new > out/a; rm out/c").await;
        assert_eq!(out(&session).await, ["a new", "sub/b two"]);
        session.undo(&step["call_id"]).await;
        assert_eq!(out(&session).await, ["a one", "c x", "sub/b two"]);

        session.act("archive").await;
        assert_eq!(out(&session).await, ["a one", "c x", "sub/b two"]);
        session.act("revive").await;
        session.start("echo late > out/c; echo started; sleep 600", "started").await;
        server.kill();
        server.restart().await;
        session.archive_and_revive().await;
        let events = session.ask("!cat out/a out/c out/sub/b").await;
        assert_eq!(
            (field(&events, "tool_finished", "output"), of_type(&events, "file_saved").len()),
            (vec!["one\nlate\ntwo\n"], 0)
        );
        // The fourth holds the link.
        until("old blobs to go", async || files_under(&server.folder.join("data/blobs")).len() == 4).await;
    }
}

#[tokio::test]
async fn what_cannot_be_kept_is_named_and_costs_nothing_else() {
    let server = Server::shared().await;
    let session = server.session().await;
    let events = session.ask("!echo kept > out/a; mkfifo out/pipe; truncate -s 3G out/sparse").await;
    assert_eq!(field(&events, "file_not_saved", "path"), ["pipe", "sparse"]);
    let events =
        session.ask("!rm out/{pipe,sparse}; touch out/{1000..2999}; echo newer > out/a; touch -d @0 out/a").await;
    assert_eq!(field(&events, "file_not_saved", "path"), ["2999"]);
    assert_contains(field(&events, "file_not_saved", "cause")[0], "at most 2000 files");
    session.sh("rm out/{1000..2998}; echo final > out/a; touch -d @0 out/a").await;
    assert_eq!(out(&session).await, ["2999 ", "a final"]);
}

#[tokio::test]
async fn the_owner_browses_the_sandbox_and_no_file_can_run_or_leak_a_token() {
    let secret = "dummy-team-secret-0123456789";
    let server =
        Server::on_shared_host(&format!("[[projects.default.credentials]]\nenv = 'KEY'\nsecret = '{secret}'")).await;
    let session = server.session().await;
    session.attach("page.html", "<script>1</script>").await;
    session.sh("echo '<svg onload=\"alert(1)\"/>' > out/a.svg").await;
    session.start("echo $KEY > 'é \"b'; echo started; sleep 600", "started").await;

    let first = session.get("/sandbox/folder?limit=2").await;
    let rest = session.get(&format!("/sandbox/folder?after={}", text(&first["next"]))).await;
    assert_eq!(
        [&first["entries"][0]["kind"], &first["entries"][1]["name"], &rest["entries"][0]["name"]],
        ["folder", "out", "é \"b"]
    );
    let masked = session.download("/sandbox/file?path=é \"b").await;
    assert!(masked.len() == secret.len() + 1 && !masked.contains("0123456789"), "{masked}");
    for (rest, status) in
        [("/sandbox/file?path=none", 404), ("/sandbox/file?path=out", 422), ("/sandbox/folder?path=/none", 404)]
    {
        assert_eq!(session.status_of(rest).await, status, "{rest}");
    }
    let picture = format!("/out/{}", text(&session.until_event("file_saved").await["file_id"]));
    let other = "application/octet-stream";
    for (rest, media_type) in [
        (picture.as_str(), "image/svg+xml"),
        ("/attachments/page.html", other),
        ("/sandbox/file?path=out/a.svg", other),
    ] {
        let response = session.client.request("GET", &session.path(rest)).send().await.unwrap();
        let header = |name| response.headers()[name].to_str().unwrap().split(';').next().unwrap();
        let guards =
            ["content-type", "content-disposition", "content-security-policy", "x-content-type-options"].map(header);
        assert_eq!(guards, [media_type, "attachment", "sandbox", "nosniff"]);
    }
}

#[tokio::test]
#[ignore = "moves 1.1 GB; run scripts/test-slow"]
async fn a_large_file_goes_in_and_out_without_passing_through_memory() {
    let model = Model::start().await;
    let server = Server::with(&model.config()).await;
    let session = server.session().await;
    session.ask("Hello").await;
    session.sh("true").await;
    let (before, megabytes) = (server.peak_memory(), 1100);
    let content = stream::iter(
        std::iter::repeat_n(bytes::Bytes::from(vec![b'z'; 1_000_000]), megabytes).map(Ok::<_, std::io::Error>),
    );
    assert_eq!(session.attach("big", reqwest::Body::wrap_stream(content)).await, 201);
    assert_eq!(session.sh("stat -c %s attachments/big").await, "1100000000");
    let mut download =
        session.client.request("GET", &session.path("/sandbox/file?path=attachments/big")).send().await.unwrap();
    let mut size = 0;
    while let Some(chunk) = download.chunk().await.unwrap() {
        size += chunk.len();
    }
    session.ask("What is it?").await;
    assert!(size == megabytes * 1_000_000 && !model.last_request().body.to_string().contains("zzzz"));
    assert!(server.peak_memory() - before < 60_000, "{before} KiB grew to {}", server.peak_memory());
}

#[tokio::test]
async fn a_picture_goes_to_a_model_that_can_see_and_a_bad_one_wedges_nothing() {
    let (model, mut server) = (Model::start().await, Server::prepare().sharing_host());
    let pictures = || model.last_request().body.to_string().matches(&data_encoding::BASE64.encode(PNG)).count();
    for (api, vision) in APIS.map(|api| (api, true)).into_iter().chain([("openai", false)]) {
        server.restart_with(&format!("{}vision = {vision}", model.config_for(api))).await;
        let session = server.session().await;
        for (name, content) in [("graph", PNG), ("graph", PNG), ("lie.png", b"text")] {
            session.attach(name, content).await;
        }
        session.ask("What is this?").await;
        assert_eq!(pictures(), usize::from(vision), "{api}");
        assert!(!model.last_request().body.to_string().contains("dGV4dA=="));
        for index in 0..6 {
            session.attach(&format!("more-{index}"), PNG).await;
        }
        session.ask("And these?").await;
        assert_eq!(pictures(), 7 * usize::from(vision), "{api}");
        if vision {
            // Those that it has taken before are not suspected.
            for is_new in [true, false] {
                if is_new {
                    session.attach("bad", PNG).await;
                }
                model.will([fail(400, None, "invalid"), say("I cannot see it.")]);
                let ending: Value = session.ask("Again").await.pop().unwrap();
                assert_eq!((&ending["reason"], pictures()), (&json!("done"), 7));
            }
        }
    }
}
