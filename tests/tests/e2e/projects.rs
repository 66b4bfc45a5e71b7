//! What a new sandbox holds.

use std::os::unix::fs::symlink;
use std::process::Command;

use data_encoding::HEXLOWER;
use glovebox_tests::client::{Session, field, of_type, text};
use glovebox_tests::gitea::{Gitea, PASSWORD};
use glovebox_tests::host::Host;
use glovebox_tests::process::{Account, Scratch, run};
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, eventually, files_holding, listen, until, write_files};
use sha2::{Digest, Sha256};

const PROJECT: &str = r#"
[projects.default]
sources = [{ path = ".", name = "shop" }]
clis = [{ path = "tool.sh", name = "tool" }]
env = { PGHOST = "db 'internal'" }
files = { "~/.config/app/rc" = "src/rc", "/etc/app.conf" = "src/rc" }
setup = "tool > built"
credentials = [{ env = "KEY", secret = { file = "src/team.secret" } }]
"#;

#[tokio::test]
async fn sources_clis_files_and_settings_are_in_place_and_private_files_are_not() {
    let portable = Host::start(Account::Current, &["--no-extensions"]).await;
    for (account, pool) in [(Account::Current, ""), (Account::Ordinary, ""), (Account::Current, &portable.config())] {
        let server = Server::prepare().run_by(account).files(&[
            (".gitignore", "*.log\n!keep.log\n/glovebox\nbuild/\n"),
            ("src/.gitignore", "local.*\n"),
            (".git/config", "a token"),
            (".env.example", ""),
            ("keep.log", ""),
            ("build/big", ""),
            ("src/local.py", ""),
            ("src/rc", "configured\n"),
            ("src/team.secret", "dummy-team-secret"),
            ("tool.sh", "#!/bin/sh\necho \"tool on $PGHOST\""),
        ]);
        symlink("src/team.secret", server.folder.join("link")).unwrap();
        std::fs::hard_link(server.folder.join("src/team.secret"), server.folder.join("alias")).unwrap();
        let server = server.start(&format!("{pool}{PROJECT}")).await;
        let session = server.session().await;

        let listing = session.sh("cd shop; find . ! -type d | LC_ALL=C sort | xargs").await;
        assert_eq!(listing, "./.env.example ./.gitignore ./keep.log ./link ./src/.gitignore ./src/rc ./tool.sh");
        let facts = session
            .sh("cat built ~/.config/app/rc /etc/app.conf; echo changed > shop/src/rc; test ! -e shop/link")
            .await;
        assert_eq!(facts, "tool on db 'internal'\nconfigured\nconfigured");
        assert_eq!(server.session().await.sh("cat shop/src/rc").await, "configured");
        assert_eq!(std::fs::read_to_string(server.folder.join("src/rc")).unwrap(), "configured\n");
    }
}

#[tokio::test]
async fn racing_first_calls_make_one_sandbox() {
    let mut server = Server::prepare().files(&[("app/x", "")]);
    server.arguments = ["--source", "app"].map(Into::into).into();
    server.restart().await;
    let session = server.session().await;
    let messages = futures_util::future::join_all((0..8).map(|_| session.send("!echo x >> app/x"))).await;
    futures_util::future::join_all(messages.iter().map(|message| session.finish(message))).await;
    assert_eq!(session.sh("wc -l < app/x").await, "8");
    assert_eq!((of_type(&session.events().await, "sandbox_created").len(), server.on_host("sandboxes").len()), (1, 1));
}

async fn revision_of(session: &Session) -> String {
    text(&session.until_event("sandbox_created").await["sources"][0]["revision"]).to_owned()
}

#[tokio::test]
async fn a_private_repository_is_fetched_refreshed_and_kept_when_the_forge_is_down() {
    let gitea = Gitea::start().await;
    let token = gitea
        .post("alice", "/users/alice/tokens", glovebox_tests::json!({ "name": "t", "scopes": ["read:repository"] }))
        .await;
    let (token, url) = (text(&token["sha1"]).to_owned(), format!("{}/alice/notes.git", gitea.url));
    let config = |token: &str| {
        format!(
            "[projects.default]\nrefresh = '300ms'\nsources = [{{ git = '{url}', ref = 'main', token = '{token}' }}]"
        )
    };
    let mut server = Server::with(&config(PASSWORD)).await;
    assert_contains(&server.session().await.output("true").await, "cannot fetch the source `notes`");

    server.restart_with(&config(&token)).await;
    let first = server.session().await;
    assert_eq!(
        first.sh("cd notes; cat whose.txt; git status -s; git log --oneline | wc -l").await,
        "private notes of alice\n2"
    );
    assert!(files_holding(&server.folder.join("data"), &token).is_empty());

    let commit = gitea.commit("alice", "new.txt", "later").await;
    let second = eventually("a refresh", async || {
        let session = server.session().await;
        let fresh = session.run("test -e notes/new.txt").await["exit_code"] == 0;
        session.act("archive").await;
        fresh.then_some(session)
    });
    assert_eq!(revision_of(&second.await).await, commit[..12]);
    assert_eq!(first.sh("ls notes | xargs").await, "README.md whose.txt");

    drop(gitea);
    server.restart().await;
    let third = server.session().await;
    assert_eq!(third.sh("cat notes/new.txt").await, "later");
    assert_contains(text(&third.until_event("sandbox_created").await["warnings"][0]), "An earlier copy is in use");
}

#[tokio::test]
async fn setup_runs_once_per_version_and_unused_layers_go() {
    let config = "[projects.default]\nrefresh = '200ms'\nsources = [{ path = 'app' }]\nsetup = 'cat app/v > built; date +%N >> built'";
    let mut server = Server::prepare().files(&[("app/v", "one\n")]).start(config).await;
    let first = server.session().await;
    let built = first.sh("cat built").await;
    server.restart().await;
    let second = server.session().await;
    assert_eq!(second.sh("cat built").await, built);

    write_files(&server.folder, &[("app/v", "two\n")]);
    until("a second layer", async || server.on_host("layers").len() == 2).await;
    assert_eq!(first.sh("cat built").await, built);
    first.act("archive").await;
    second.act("archive").await;
    until("the first layer to go", async || server.on_host("layers").len() == 1).await;
    assert_eq!(server.session().await.sh("head -1 built").await, "two");
}

#[tokio::test]
async fn setup_shows_its_progress_and_its_failure_and_can_be_stopped() {
    let gate = tokio_util::sync::CancellationToken::new();
    let opened = gate.clone();
    let door = listen(axum::Router::new().fallback(async move || opened.cancelled().await)).await;
    let setup = format!("echo compiling; curl -s {}; echo no compiler; exit 4", door.url);
    let server =
        Server::with(&format!("[projects.default]\nnetwork = ['127.0.0.1:{}']\nsetup = '{setup}'", door.port)).await;
    let session = server.session().await;
    let mut stream = session.stream(0).await;
    session.send("!true").await;
    stream.until(|event| event["progress"].as_str().is_some_and(|progress| progress.contains("compiling"))).await;
    assert_eq!(session.get("").await["sandbox"]["state"], "starting");
    assert_eq!(session.act("stop").await["sandbox"]["state"], "none");

    gate.cancel();
    let events = session.ask("!true").await;
    assert_contains(
        field(&events, "tool_finished", "output")[0],
        "`setup` failed with exit code 4. Its last output:\ncompiling\nno compiler",
    );
    assert!(server.on_host("sandboxes").is_empty() && server.on_host("layers").is_empty());
}

#[tokio::test]
async fn a_downloaded_cli_is_checked_against_its_sha256() {
    let folder = Scratch::default();
    write_files(&folder, &[("v1/bin/flyctl", "#!/bin/sh\necho flying"), ("v1/README", "")]);
    run(Command::new("sh").args(["-c", "chmod +x v1/bin/flyctl && tar -czf cli.tar.gz v1"]).current_dir(&*folder));
    let archive = std::fs::read(folder.join("cli.tar.gz")).unwrap();
    let digest = HEXLOWER.encode(&Sha256::digest(&archive));
    let site = listen(axum::Router::new().fallback(async move || archive)).await;
    for (name, sha256, expected) in [
        ("flyctl", &digest, "flying"),
        ("flyctl", &"0".repeat(64), "not the configured one"),
        ("fly", &digest, "no executable file called `fly`"),
    ] {
        let config = format!(
            "[projects.default]\nclis = [{{ name = '{name}', url = '{}/cli.tar.gz', sha256 = '{sha256}' }}]",
            site.url
        );
        assert_contains(&Server::on_shared_host(&config).await.session().await.output("flyctl").await, expected);
    }
}

#[tokio::test]
async fn a_folder_keeps_its_tracked_files_and_survives_an_unreadable_one() {
    let server = Server::prepare().run_by(Account::Ordinary).files(&[
        ("app/prod.yml", ""),
        ("app/dev.yml", ""),
        ("app/locked/x", ""),
    ]);
    let prepare = "git init -q; git add prod.yml; echo '*.yml' > .gitignore; chmod 0 locked";
    run(Command::new("sh").args(["-c", prepare]).current_dir(server.folder.join("app")));
    let server = server.start("[projects.default]\nsources = [{ path = 'app' }]").await;
    let session = server.session().await;
    assert_eq!(session.sh("ls app").await, "prod.yml");
    assert_contains(text(&session.until_event("sandbox_created").await["warnings"][0]), "app/locked");
}
