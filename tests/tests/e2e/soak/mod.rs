//! Fifty users at random, while things break around them. `GLOVEBOX_TEST_SEED` and `GLOVEBOX_TEST_ROUNDS` vary it.

mod leftovers;
mod on_call;
mod user;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, future, stream};
use glovebox_tests::alerts::source;
use glovebox_tests::client::{field, of_type, text};
use glovebox_tests::disk::Disk;
use glovebox_tests::host::{Host, config_for};
use glovebox_tests::issuer::Issuer;
use glovebox_tests::model::{Model, Reply, bash, fail, say};
use glovebox_tests::process::{Account, signal};
use glovebox_tests::server::Server;
use glovebox_tests::services::Postgres;
use glovebox_tests::tls::Authority;
use glovebox_tests::upstream::{Fault, Relay, Upstream};
use glovebox_tests::{Value, assert_contains, files_under, json, setting, until};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rustix::process::Signal;
use sandbox_client::Backend;
use tokio_util::sync::CancellationToken;

use self::leftovers::assert_nothing_is_left;
use self::on_call::{INVESTIGATION, OnCall};
use self::user::{NEVER_UNDONE, User};

const USERS: usize = 50;
/// How much is done between one disaster and the next, and during one that lasts.
const ACTIONS: usize = 100;

#[derive(Clone, Copy)]
enum Disaster {
    ServerKilled,
    HostKilled,
    ModelFails,
    DiskFull,
    ServerKilledOnFullDisk,
    ProxyAnswers404,
    ProviderHangs,
    Backups,
    Reloads,
    DatabaseRestarts,
}

fn misbehave(model: &Model, failing: Arc<AtomicBool>) {
    let requests = AtomicUsize::new(0);
    model.otherwise(move |request| {
        match (failing.load(Ordering::Relaxed), requests.fetch_add(1, Ordering::Relaxed) % 3) {
            (true, 0) => fail(503, Some(0), "overloaded"),
            (true, 1) => fail(401, None, "no such key"),
            (true, _) => Reply { cut: true, ..say("It is.") },
            _ => {
                let asked = request.last_text().lines().rev().find_map(|line| line.strip_prefix("Please run "));
                let asked = asked.or(request.system().contains("Nobody is watching").then_some(INVESTIGATION));
                asked.filter(|_| !request.follows_a_call()).map_or_else(|| say("Done."), bash)
            }
        }
    });
}

fn mark(number: usize) -> String {
    format!("private-{number}-")
}

async fn sign_in_all(issuer: &Issuer, server: &Server, seed: u64) -> Vec<User> {
    let mut clients = Vec::new();
    for number in 0..USERS {
        clients.push(issuer.sign_in(server, &format!("user{number}")).await);
    }
    let mut users = Vec::new();
    for (number, client) in clients.iter().enumerate() {
        let friend = clients[(number + 1) % USERS].ok("GET", "/account", Value::Null).await;
        users.push(User {
            client: client.clone(),
            mark: mark(number),
            friend_id: text(&friend["id"]).to_owned(),
            friend: clients[(number + 1) % USERS].clone(),
            project: if number % 3 == 0 { "remote" } else { "default" },
            watched: String::new(),
            approved: Vec::new(),
            sessions: Vec::new(),
            heard: String::new(),
            random: StdRng::seed_from_u64(seed * 1000 + number as u64),
            said: 0,
        });
    }
    users
}

/// Returns all that the user has been shown.
async fn audit(user: &User, stranger: &User) -> String {
    let mut shown = user.heard.clone();
    for (index, own) in user.sessions.iter().enumerate() {
        let session = &own.session;
        until("the turns to end", async || ["idle", "archived"].contains(&text(&session.get("").await["state"]))).await;
        session.act("revive").await;
        let ran = session.sh("touch still-works; cat ran 2>/dev/null; true").await;
        session.assert_whole().await;
        let events = session.events().await;
        assert!(!field(&events, "sandbox_removed", "cause").contains(&"lost"), "{events:#?}");
        let outputs = field(&events, "tool_finished", "output").join("\n");
        for id in outputs.lines().filter_map(|line| line.strip_prefix("wrote ")).filter(|_| index == NEVER_UNDONE) {
            assert!(ran.lines().any(|line| line == id), "{id} is missing from {ran:?}: {events:#?}");
        }
        assert_eq!(own.streamed, events[..own.streamed.len()]);
        let stored = field(&events, "user_message", "text");
        for message in &own.acknowledged {
            assert_eq!(stored.iter().filter(|text| *text == message).count(), 1, "{message}");
        }
        assert_eq!(session.seen_by(&stranger.client).status_of("/events").await, 404);
        shown += &json!(events).to_string();
    }
    assert_eq!((0..USERS).map(mark).find(|mark| *mark != user.mark && shown.contains(mark)), None, "{}", user.mark);
    assert!(!shown.contains("twice: "), "{shown}");
    shown
}

async fn back_up(server: &Server, folder: &str) {
    let (succeeded, output) = server.command(&["backup", &format!("{folder}/data")]).await;
    assert!(succeeded, "{output}");
    let named = "SELECT blob_key FROM attachments UNION SELECT session_id || '/' || id FROM saved_files \
                 UNION SELECT session_id || '/' || id FROM kept_changes";
    let list = "import sqlite3, sys; print(*(row[0] for row in sqlite3.connect('glovebox.db').execute(sys.argv[1])))";
    let keys = server.sh(&format!("cd {folder}/data; python3 -c {list:?} {named:?}"));
    for key in keys.split(' ') {
        assert!(server.folder.join(folder).join("data/blobs").join(key).is_file(), "{folder} lacks {key:?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root, to mount a disk that it can fill; scripts/test-slow runs it then"]
async fn fifty_users_lose_nothing_while_everything_breaks() {
    let (seed, rounds) = (setting("GLOVEBOX_TEST_SEED", 1), setting("GLOVEBOX_TEST_ROUNDS", 1));
    let (issuer, model, failing) = (Issuer::start().await, Model::start().await, Arc::<AtomicBool>::default());
    misbehave(&model, failing.clone());
    let mut server = Server::prepare().on_sqlite();
    let disk = Disk::at(&server.folder.join("data"));
    let (host, service) = (Host::start(Account::Current, &[]).await, Upstream::start(&Authority::default()).await);
    let (proxy, mut postgres) = (Relay::to(host.port()).await, Postgres::start().await);
    postgres.sql("CREATE TABLE orders (id text)");
    let projects = ["default", "remote"].map(|name| {
        format!(
            "[projects.{name}]\nsandbox = '{name}'\ncredentials = [{{ env = 'TOKEN', login = 'idp' }}]\napproval_timeout = '8s'\n\
             network = ['127.0.0.1:{}']\nenv = {{ SERVICE = '{}' }}\n[projects.{name}.services.db]\nkind = 'postgres'\n\
             url = '{}?sslmode=disable'\nsecret = 'dummy-database-password'\nunattended = true\n",
            service.plain.port, service.plain.url, postgres.url("postgres")
        )
    });
    let pools = config_for(&proxy.listening.url).replace("default", "remote") + "[sandboxes.default]\n";
    let login = issuer.login("idp") + "allow = ['*']\nrecheck = '20s'\n";
    let config = [model.config(), login, pools, projects.concat(), source()].concat();
    server.restart_with(&config).await;

    let (done, actions) = (CancellationToken::new(), Arc::<AtomicUsize>::default());
    let working = sign_in_all(&issuer, &server, seed).await.into_iter().map(|mut user| {
        let (done, actions) = (done.clone(), actions.clone());
        tokio::spawn(async move {
            while !done.is_cancelled() {
                user.act().await;
                actions.fetch_add(1, Ordering::Relaxed);
                tokio::time::sleep(Duration::from_millis(user.random.random_range(0..2000))).await;
            }
            user
        })
    });
    let working = future::try_join_all(working);
    let people = [issuer.sign_in(&server, "first-on-call").await, issuer.sign_in(&server, "second-on-call").await];
    let on_call = tokio::spawn(OnCall::work(people.clone(), StdRng::seed_from_u64(seed), done.clone()));
    let a_while = async || {
        let enough = actions.load(Ordering::Relaxed) + ACTIONS;
        until("the users to go on", async || actions.load(Ordering::Relaxed) >= enough).await;
    };
    let (mut random, mut earlier_logs) = (StdRng::seed_from_u64(seed), String::new());
    a_while().await;
    for round in 0..rounds {
        use Disaster::*;
        let mut disasters = [
            ServerKilled,
            HostKilled,
            ModelFails,
            DiskFull,
            ServerKilledOnFullDisk,
            ProxyAnswers404,
            ProviderHangs,
            Backups,
            Reloads,
            DatabaseRestarts,
        ];
        disasters.shuffle(&mut random);
        for disaster in disasters {
            a_while().await;
            let filler = matches!(disaster, DiskFull | ServerKilledOnFullDisk).then(|| disk.fill());
            failing.store(matches!(disaster, ModelFails), Ordering::Relaxed);
            match disaster {
                HostKilled => signal(server.host_id(), Signal::KILL),
                ServerKilled => {}
                ProxyAnswers404 => {
                    proxy.set(Fault::NotFound);
                    a_while().await;
                    proxy.set(Fault::None);
                }
                ProviderHangs => {
                    let hung = issuer.behaviour().hung;
                    issuer.behaviour().hangs = true;
                    until("a recheck to hang", async || issuer.behaviour().hung > hung).await;
                    a_while().await;
                    issuer.behaviour().hangs = false;
                }
                Backups => {
                    for number in 0..3 {
                        back_up(&server, &format!("backup-{round}-{number}")).await;
                    }
                }
                Reloads => {
                    assert_contains(&server.reload("no TOML").await, "nothing is reloaded");
                    for at_once in [1, 3, 2] {
                        server.reload_well(&format!("{config}max_at_once = {at_once}")).await;
                    }
                }
                DatabaseRestarts => postgres.restart().await,
                _ => a_while().await,
            }
            failing.store(false, Ordering::Relaxed);
            if matches!(disaster, ServerKilled | ServerKilledOnFullDisk) {
                server.kill();
                earlier_logs += &server.log();
                drop(filler);
                server.restart().await;
            }
        }
    }
    a_while().await;
    done.cancel();
    let users = working.await.unwrap();
    let of_alerts = on_call.await.unwrap().audit(&people).await;

    let audits = (0..USERS).map(|number| audit(&users[number], &users[(number + 2) % USERS]));
    let shown: String = stream::iter(audits).buffered(4).collect().await;
    let sent: Vec<_> = model.requests().iter().map(|request| request.body.to_string()).collect();
    let owners = |request: &String| users.iter().filter(|user| request.contains(&user.mark)).count();
    assert!(sent.iter().all(|request| owners(request) == usize::from(!request.contains("Nobody is watching"))));
    assert!(!(server.log() + &earlier_logs).contains("panicked"));
    let stored = files_under(&server.folder).into_iter().map(|file| {
        (file.display().to_string(), String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned())
    });
    let watched: String = users.iter().map(|user| user.watched.as_str()).collect();
    assert!(shown.contains("[redacted]") && watched.contains("ustar") && proxy.faulted() > 0);
    let mut approved: Vec<_> = users.iter().flat_map(|user| &user.approved).collect();
    let writes = service.take();
    for write in &writes {
        let approval = approved.iter().position(|url| **url == write.replace("DELETE ", &service.plain.url));
        approved.swap_remove(approval.unwrap_or_else(|| panic!("nobody approved {write}")));
    }
    let rows = postgres.sql("TABLE orders");
    for row in rows.lines() {
        let approval = approved.iter().position(|write| write.ends_with(&format!("('{row}')")));
        approved.swap_remove(approval.unwrap_or_else(|| panic!("nobody approved the row {row}")));
    }
    for (place, content) in stored.chain([
        ("the users".into(), shown),
        ("the watchers".into(), watched),
        ("the model".into(), sent.concat()),
        ("the log".into(), earlier_logs),
    ]) {
        // This is how each of the issuer's tokens starts.
        assert!(!content.contains("access+/") && !content.contains("refresh-"), "a token is in {place}");
    }

    let mut events = Vec::new();
    for own in users.iter().flat_map(|user| &user.sessions) {
        events.extend(own.session.events().await);
        own.session.client.ok("DELETE", &own.session.path(""), Value::Null).await;
    }
    let counts = ["user_message", "tool_finished", "undone", "shared", "archived", "revived", "model_retry"];
    let counts = counts.map(|kind| (kind, of_type(&events, kind).len()));
    let restored =
        of_type(&events, "sandbox_created").into_iter().filter(|event| event["restored"].is_object()).count();
    let counts =
        [&counts[..], &[("writes", writes.len()), ("rows", rows.lines().count()), ("restored", restored)], &of_alerts]
            .concat();
    println!("seed {seed}: {} actions; {counts:?}", actions.load(Ordering::Relaxed));
    assert!(
        counts.iter().all(|(_, count)| *count > 0)
            && field(&events, "turn_finished", "reason").contains(&"interrupted")
    );
    until("the other host to be empty", async || host.backend().await.list("").await.unwrap().is_empty()).await;
    // Their idle connections are not the server's to close.
    drop((users, people));
    assert_nothing_is_left(&mut server).await;
}
