//! Secrets and limited projects' text stay where they belong.

use std::os::unix::fs::PermissionsExt;

use glovebox_tests::browser::Browser;
use glovebox_tests::client::{Session, field, text};
use glovebox_tests::docker::{Image, TOOLS};
use glovebox_tests::issuer::Issuer;
use glovebox_tests::model::{Model, Reply, call, say};
use glovebox_tests::server::Server;
use glovebox_tests::team::Team;
use glovebox_tests::{GIT_IDENTITY, Value, assert_contains, files_holding, files_under, json, until};

const SECRET: &str = "dummy-team-secret-0123456789";

fn with_secret(more: &str) -> String {
    format!("[[projects.default.credentials]]\nenv = 'KEY'\nsecret = '{SECRET}'\n{more}")
}

/// Prints all files in a folder, unpacked as far as the usual programs can.
const UNPACK: &str = r#"python3 -c '
import bz2, gzip, io, lzma, os, sys, tarfile, zipfile, zlib
def unzipped(data):
    archive = zipfile.ZipFile(io.BytesIO(data))
    return [archive.read(name) for name in archive.namelist()]
def untarred(data):
    archive = tarfile.open(fileobj=io.BytesIO(data), mode="r:")
    return [archive.extractfile(member).read() for member in archive if member.isfile()]
def show(data):
    sys.stdout.write(data.decode("ascii", "ignore"))
    for unpack in [unzipped, untarred, *(lambda data, kind=kind: [kind.decompress(data)] for kind in (bz2, gzip, lzma, zlib))]:
        try: parts = unpack(data) if data else []
        except Exception: continue
        for part in parts: show(part)
for folder, _, names in os.walk(sys.argv[1]):
    for path in (os.path.join(folder, name) for name in names):
        if os.path.isfile(path) and not os.path.islink(path): show(open(path, "rb").read())
'"#;

/// Makes `z`, which cannot be searched.
const TOO_DEEP: &str = "echo a > z; for _ in {1..9}; do gzip z; mv z.gz z; done";

#[tokio::test]
async fn a_file_that_cannot_be_searched_neither_spares_another_nor_hides_that_it_was_masked() {
    let image = Image::with(&format!("{TOOLS} gzip mv"));
    for (backend, is_docker) in [(String::new(), false), (image.config(), true)] {
        let server = Server::with(&(backend + &with_secret(""))).await;
        let session = server.session().await;
        let told = session.sh(&format!("env > a; {TOO_DEEP}; env > zz")).await;
        for part in ["It is now masked in: /workspace/", "could not be searched for tokens (/workspace/z:"] {
            assert_contains(&told, part);
        }
        assert_eq!(session.sh(r#"echo "$(<a)$(<zz)" | grep -c '^KEY=\*\**$'"#).await.lines().next(), Some("2"));
        // A commit of Docker's cannot be masked afterwards.
        assert_eq!(session.run("rm z").await["undoable"], !is_docker);
        assert_eq!(session.run("echo > more").await["undoable"], true);
    }
}

#[tokio::test]
async fn a_packed_or_committed_token_is_in_no_download_checkpoint_or_backup() {
    let server = Server::prepare().on_sqlite().start(&with_secret("")).await;
    let session = server.session().await;
    for (pack, named) in [
        ("tar czf out/d.tgz d", "out/d.tgz"),
        ("python3 -m zipfile -c out/d.zip d", "out/d.zip"),
        ("python3 -c \"from zipfile import *; ZipFile('out/b.zip', 'w', ZIP_BZIP2).write('d/env.txt')\"", "out/b.zip"),
        ("python3 -c \"from zipfile import *; ZipFile('out/l.zip', 'w', ZIP_LZMA).write('d/env.txt')\"", "out/l.zip"),
        (
            "python3 -c \"from zipfile import *; z = ZipFile('two.zip', 'w', ZIP_LZMA); z.writestr('a', 'b'); z.write('d/env.txt')\"",
            "two.zip",
        ),
        ("python3 -m tarfile -c d.tar.xz d; tar czf out/twice.tgz d.tar.xz", "out/twice.tgz"),
        (
            "python3 -c \"from lzma import compress; open('out/two.xz', 'wb').write(compress(b'a') + compress(open('d/env.txt', 'rb').read()))\"",
            "out/two.xz",
        ),
        ("python3 -m tarfile -c trailing.tar.xz d; echo more than a header >> trailing.tar.xz", "trailing.tar.xz"),
        (&format!("{TOO_DEEP}; tar czf deep.tgz z d; rm z"), "deep.tgz (emptied)"),
        (&format!("{TOO_DEEP}; python3 -m zipfile -c deep.zip d z; rm z"), "deep.zip (emptied)"),
        ("git init -q loose; cp d/* loose; cd loose; git add .; git commit -qm env", "loose/.git/objects/"),
        (
            "git init -q packed; cp d/* packed; cd packed; git add .; git commit -qm env; git gc -q",
            "packed/.git/objects/pack/",
        ),
    ] {
        let told =
            session.sh(&format!("{GIT_IDENTITY}; mkdir -p d; (env; echo the rest stays) > d/env.txt; {pack}")).await;
        assert_contains(&told, "wrote a token to disk");
        assert_contains(&told, named);
        assert_eq!(told.contains("(emptied)"), named.contains("(emptied)"), "{told}");
    }
    let read = "tar xzOf out/d.tgz; git -C loose show HEAD:env.txt; git -C packed show HEAD:env.txt";
    assert_eq!(session.sh(&format!("({read}) | grep -c '^KEY=\\*\\**$'")).await, "3");
    session.copy().await;
    assert!(server.command(&["backup", "copy"]).await.0);
    for folder in ["copy", "data/blobs", "data/hosts/default/sandboxes"] {
        let content = server.sh(&format!("{UNPACK} {folder}"));
        assert!(content.contains("the rest stays") && !content.contains(SECRET), "{folder}");
    }
}

#[tokio::test]
async fn on_docker_the_token_is_in_no_container_and_no_checkpoint() {
    let image = Image::with(&format!("{TOOLS} gzip tee"));
    let server = Server::with(&(image.config() + &with_secret(""))).await;
    let session = server.session().await;
    assert_contains(
        &session.sh("(env; echo the rest stays) | tee /tmp/env | gzip > env.gz").await,
        "wrote a token to disk",
    );
    assert_eq!(session.run("echo > more").await["undoable"], true);
    let saved = server.folder.join("saved").display().to_string();
    image.sh(&format!("mkdir {saved}; docker save -o {saved}/images.tar $(docker images -q $OURS); docker export -o {saved}/live.tar $(docker ps -aq $OURS)"));
    assert_eq!(server.sh(&format!("{UNPACK} saved | grep -aoE 'the rest stays|{SECRET}' | sort -u")), "the rest stays");
}

#[tokio::test]
async fn an_attachment_is_masked_for_everyone_and_the_owner_is_told() {
    let team = Team::start("[projects.bare]").await;
    let alice = team.issuer.sign_in(&team.server, "alice").await;
    let token = team.issuer.latest_token();
    let trace = json!({ "headers": [{ "name": "authorization", "value": format!("Bearer {token}") }], "status": 504 })
        .to_string();
    std::fs::write(team.server.folder.join("trace.har"), &trace).unwrap();
    team.server.sh(
        "python3 -m zipfile -c trace.zip trace.har; gzip -k trace.har; head -c -9 trace.har.gz > cut.gz; mkdir got",
    );
    for project in ["default", "bare"] {
        let session = alice.new_session_with(json!({ "project": project, "title": token })).await;
        session.share_with("bob").await;
        let (watched, file) =
            (session.seen_by(&team.bob), |name| std::fs::read(team.server.folder.join(name)).unwrap());
        for name in ["trace.har", "trace.zip", "trace.har.gz"] {
            assert_eq!(session.attach(name, file(name)).await, 201);
            assert_eq!(session.until_event("attachment_added").await["masked"], true);
            std::fs::write(
                team.server.folder.join("got").join(name),
                watched.bytes(&format!("/attachments/{name}")).await,
            )
            .unwrap();
        }
        assert_eq!(session.attach("cut.gz", file("cut.gz")).await, 422);
        let (start, end) = token.split_at(9);
        assert_eq!(session.sh(&format!("echo {start}''{end}")).await, "[redacted]");
        session.ask(&format!("Why does {token} fail?")).await;
        let seen =
            [team.server.sh(&format!("{UNPACK} got")), watched.copy().await.sh("cat attachments/trace.har").await];
        assert!(seen.iter().all(|seen| seen.contains("504") && !seen.contains(&token)), "{seen:?}");
        assert!(!watched.download("/export?format=json").await.contains(&token));
    }
}

#[tokio::test]
async fn a_key_that_is_known_by_its_shape_is_masked_everywhere() {
    let team = Team::start("").await;
    let (session, own) = (team.alice.new_session().await, team.alice.with_token().await.token.unwrap());
    let mut live = session.stream(0).await;
    let keys = [format!("ghp_{}", "a1B2".repeat(9)), own];
    for key in &keys {
        let (start, end) = key.split_at(9);
        session.sh(&format!("test ${{#0}} != {key}; printf %s {start}; sleep 0.2; echo {end}; sleep 0.2")).await;
        team.model.will([
            call("bash", json!({ "command": format!("echo {key}"), key.as_str(): 1 })),
            say(&format!("It is {key}.")),
        ]);
        session.ask(&format!("Try {key}")).await;
        team.alice.ok("PUT", "/account/notes/default", json!({ "notes": key })).await;
        team.alice.ok("PATCH", &session.path(""), json!({ "title": key })).await;
    }
    let last = session.ask("Go on").await.pop().unwrap();
    live.until(|event| event["seq"] == last["seq"]).await;
    assert_eq!(live.text("output_delta"), "[redacted]\n".repeat(4));
    let shown = [
        json!(live.seen).to_string() + &live.text("text_delta"),
        team.model.requests().iter().map(|request| request.body.to_string()).collect(),
        session.download("/export").await,
        session.download("/export?format=json").await,
        team.admin.ok("GET", "/admin/audit", Value::Null).await.to_string(),
    ];
    for (key, shown) in keys.iter().flat_map(|key| shown.iter().map(move |shown| (key, shown))) {
        assert!(shown.contains("[redacted]") && !shown.contains(key), "{shown}");
        assert_eq!(files_holding(&team.server.folder, key), [] as [std::path::PathBuf; 0]);
    }
}

#[tokio::test]
async fn a_right_guess_at_a_sealed_secret_looks_like_a_wrong_one() {
    let server = Server::with(&with_secret("hosts = ['service.test']")).await;
    let session = server.session().await;
    for known in [5, 12, 20, SECRET.len() - 2] {
        for guess in [SECRET[..=known].to_owned(), format!("{}#", &SECRET[..known])] {
            let events = session.ask(&format!("!printf %s '{guess}' | tee out/guess")).await;
            assert_eq!(field(&events, "tool_finished", "output"), [guess.as_str()]);
            assert_contains(field(&events, "user_message", "text")[0], &guess);
            assert_eq!(session.download("/sandbox/file?path=out/guess").await, guess);
        }
    }
}

#[tokio::test]
async fn an_unfinished_word_shows_after_a_pause() {
    let server = Server::with(&with_secret("hosts = ['service.test']")).await;
    server.session().await.start("printf connecting...; sleep 600", "connecting...").await;
}

#[tokio::test]
async fn a_folder_source_leaves_secrets_out_and_names_them() {
    let server = Server::prepare().on_sqlite().start("").await;
    server.sh("mkdir -p app/{deploy,private}; cd app; echo fixture > test.env; echo old > prod.env; git init -q; git add .; git commit -qm first
        touch .env .ENV.local .env.example deploy/id_rsa deploy/values.yaml owner-only private/notes cert.pem; echo changed > prod.env
        echo '-----BEGIN PRIVATE' 'KEY-----' | tee deploy/key > deploy/tls.key; touch .env-prod vite.env.ts; chmod 600 owner-only; chmod 700 private");
    assert!(server.command(&["backup", "app/last-night"]).await.0);
    server.sh("chmod -R go+rX app/last-night");
    let server = server.start("[projects.default]\nsources = [{ path = 'app' }]").await;
    let session = server.session().await;
    let present = session.sh("cd app; find . -name .gi[t] -prune -o ! -type d -printf '%P\\n' | sort").await;
    assert_eq!(present, ".env.example\ncert.pem\ndeploy/values.yaml\ntest.env\nvite.env.ts");
    assert_contains(
        &session.until_event("sandbox_created").await["left_out"].to_string(),
        "may read them: .ENV.local, .env, .env-prod, deploy/id_rsa, deploy/key, deploy/tls.key, last-night/, owner-only, private/, prod.env.",
    );
}

#[tokio::test]
async fn the_audit_trail_has_what_ran() {
    let team = Team::start("").await;
    let session = team.alice.new_session().await;
    for (tool, arguments, ran) in [
        ("bash", json!(json!({ "command": "echo twice" }).to_string()), "echo twice"),
        ("execute_code", json!({ "command": "harmless", "code": "print(1)" }), "print(1)"),
    ] {
        team.model.will([Reply { calls: vec![(tool.into(), arguments.to_string())], ..Reply::default() }]);
        let events = session.ask("Go on").await;
        assert!(!json!(events).to_string().contains("harmless"));
        assert_eq!(
            team.admin.ok("GET", "/admin/audit?action=command", Value::Null).await["records"][0]["detail"]["command"],
            ran
        );
    }
}

#[tokio::test]
async fn groups_hold_on_every_route_and_tool() {
    let team = Team::start("[projects.limited]\ngroups = ['oncall']").await;
    let limited = team.alice.new_session_with(json!({ "project": "limited" })).await;
    let (step, open) = (limited.run("echo confidential > note").await, team.alice.new_session().await);
    let search = async |session: &Session| {
        team.model.calls(session, "search_sessions", json!({ "text": "confidential >" })).await
    };
    assert_contains(text(&search(&open).await["output"]), "Nothing was found");
    assert_contains(
        text(&search(&team.alice.new_session_with(json!({ "project": "limited" })).await).await["output"]),
        "> note",
    );

    team.model.calls(&limited, "bash", json!({ "command": "sleep 600", "background": true })).await;
    let running = limited.start("echo started; sleep 600", "started").await;
    team.issuer.try_sign_in(&team.server, json!({ "sub": "alice", "groups": ["sales"] })).await;
    assert_eq!(field(&limited.finish(&running).await, "turn_finished", "reason"), ["stopped"]);
    limited.until_event("job_finished").await;

    // Every route that is not named here must refuse.
    let ending_or_reading = [
        "get ",
        "get /events",
        "get /overview",
        "get /outputs/x",
        "get /export",
        "get /stream",
        "get /files",
        "get /attachments/x",
        "get /out/x",
        "get /changes/x",
        "get /shares",
        "put /seen",
        "delete /shares/x",
        "post /stop",
        "post /jobs/x/stop",
        "post /archive",
        "delete ",
    ];
    let (document, mut refused) = (team.alice.ok("GET", "/openapi.json", Value::Null).await, 0);
    for (path, methods) in document["paths"].as_object().unwrap() {
        let Some(rest) = path.strip_prefix("/api/v1/sessions/{id}") else { continue };
        let rest = Vec::from_iter(rest.split('/').map(|part| if part.starts_with('{') { "x" } else { part })).join("/");
        for method in methods
            .as_object()
            .unwrap()
            .keys()
            .filter(|method| !ending_or_reading.contains(&&*format!("{method} {rest}")))
        {
            let body = match rest.as_str() {
                "/approvals/x" => json!({ "allow": true }),
                "/undo" => json!({ "call_id": step["call_id"] }),
                _ => json!({}),
            };
            assert_eq!(
                team.alice.call(&method.to_uppercase(), &limited.path(&rest), body).await.0,
                403,
                "{method} {rest}"
            );
            refused += 1;
        }
    }
    assert!(refused >= 12, "{refused}");
    limited.act("archive").await;
}

#[tokio::test]
async fn a_session_whose_model_is_gone_sends_nothing_until_the_user_chooses() {
    let (own, other, browser) = (Model::start().await, Model::start().await, Browser::start().await);
    let mut server = Server::with(&(other.config() + &own.config().replace("models.default", "models.inhouse"))).await;
    let session = server.local_user().await.new_session_with(json!({ "model": "inhouse" })).await;
    session.ask("This is confidential").await;
    server.restart_with(&other.config()).await;
    for session in [session.copy().await, session.clone()] {
        assert_contains(
            field(&session.ask("Go on").await, "turn_finished", "detail")[0],
            "`inhouse`, is no longer configured",
        );
    }
    assert_eq!(other.requests().len(), 0);

    browser.open(&server.link).await;
    browser.open(&format!("{}{}", server.url(), session.path(""))).await;
    browser.until_text("#transcript", "no longer configured").await;
    browser.screenshot("model-gone").await;
    browser.find("#model").await.select_by_label("default").await.unwrap();
    until("the choice to be stored", async || session.get("").await["model"] == "default").await;
    assert_eq!(field(&session.ask("Go on").await, "turn_finished", "reason"), ["done"]);
}

#[tokio::test]
async fn in_folders_that_anyone_may_enter_only_the_owner_can_read() {
    let (issuer, server) = (Issuer::start().await, Server::prepare().on_sqlite());
    server.sh("mkdir -m 755 data data/blobs copy");
    let server = server.start(&issuer.config("")).await;
    let session = issuer.sign_in(&server, "alice").await.new_session().await;
    session.sh("echo result > out/result").await;
    assert!(server.command(&["backup", "copy"]).await.0);
    for root in ["data", "copy"].map(|name| server.folder.join(name)) {
        let is_closed = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o077 == 0;
        let mut files = files_under(&root);
        assert!(files.iter().any(|file| file.ends_with("glovebox.db")));
        files.retain(|file| {
            !file.ancestors().take_while(|above| *above != root).any(is_closed) && file.metadata().unwrap().len() > 0
        });
        assert_eq!(files, [] as [std::path::PathBuf; 0]);
    }
}
