//! The habits of the services that Glovebox stores its data in, and of Fly.

use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use futures_util::future::join_all;
use glovebox_tests::client::text;
use glovebox_tests::fly::Fly;
use glovebox_tests::model::Model;
use glovebox_tests::process::run;
use glovebox_tests::server::Server;
use glovebox_tests::services::{Postgres, pgbouncer};
use glovebox_tests::tls::Authority;
use glovebox_tests::upstream::proxy_by;
use glovebox_tests::{Value, assert_contains, json, listen};

#[tokio::test]
async fn pgbouncer_works_in_session_mode_and_is_otherwise_refused_with_the_remedy() {
    let (postgres, mut server) = (Postgres::start().await, Server::prepare().sharing_host());
    let ignore = "ignore_startup_parameters = extra_float_digits\n";
    for settings in [
        String::new(),
        format!("{ignore}pool_mode = transaction"),
        format!("{ignore}pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 5"),
        format!("{ignore}pool_mode = statement"),
    ] {
        let (_bouncer, config) = pgbouncer(&postgres, &settings).await;
        assert_contains(
            &server.refusal(&config).await,
            "`ignore_startup_parameters = extra_float_digits` and `pool_mode = session`",
        );
    }
    let (_bouncer, config) = pgbouncer(&postgres, ignore).await;
    server.restart_with(&config).await;
    let user = server.local_user().await;
    let work = async |_| user.new_session().await.sh("echo works").await;
    assert_eq!(join_all((0..12).map(work)).await, ["works"; 12]);
    join_all((0..200).map(|_| user.titles(""))).await;
    assert_contains(&server.command(&["doctor"]).await.1, "ok    database");
}

#[tokio::test]
async fn a_pgbouncer_that_takes_two_backends_in_turn_is_refused() {
    let postgres = Postgres::start().await;
    let settings = "ignore_startup_parameters = extra_float_digits\npool_mode = transaction\nserver_round_robin = 1";
    let (_bouncer, config) = pgbouncer(&postgres, settings).await;
    // A query during another's transaction opens the second backend.
    let url = config.split('\'').nth(1).unwrap();
    run(Command::new("psql").args([url, "-c", "BEGIN", "-c", &format!("\\! psql {url} -c SELECT"), "-c", "END"]));
    assert_contains(&Server::prepare().refusal(&config).await, "a pooler shares its connections");
}

/// The store and the machine's metadata service are stand-ins on loopback, and the proxy leads only to the store.
#[tokio::test]
async fn blobs_need_no_bulk_delete_and_the_machines_role_is_not_asked_of_the_proxy() {
    let seen = Arc::<Mutex<Vec<String>>>::default();
    let log = seen.clone();
    let store = listen(axum::Router::new().fallback(async move |method: Method, uri: Uri, headers: HeaderMap| {
        log.lock().unwrap().push(format!("{method} {:?}", headers["x-amz-security-token"]));
        let status = if uri.query() == Some("delete") { StatusCode::NOT_IMPLEMENTED } else { StatusCode::OK };
        (status, [("etag", "\"1\""), ("last-modified", "Mon, 28 Dec 2026 00:00:00 GMT")], "probe")
    }));
    let role = json!({ "AccessKeyId": "a", "SecretAccessKey": "b", "Token": "own-role", "Expiration": "2099-01-01T00:00:00Z" });
    let metadata = listen(axum::Router::new().fallback(async move |uri: Uri| match uri.path().ends_with("/role") {
        true => role.to_string(),
        false => "role".to_owned(),
    }));
    let (store, metadata, authority) = (store.await, metadata.await, Authority::default());
    let secure = authority.front(&store).await;
    let port = secure.port;
    let proxy = proxy_by(move |target| (target == "service.test:443").then_some(port)).await;
    let mut server = Server::prepare();
    server.env.push(("AWS_METADATA_ENDPOINT".into(), metadata.url.clone()));
    let blobs = "[blobs]\nbucket = 'b'\nendpoint = 'https://service.test'\n";
    server.restart_with(&format!("{blobs}{}proxy = '{}'", authority.config(), proxy.url)).await;
    assert_eq!(*seen.lock().unwrap(), ["PUT", "GET", "DELETE"].map(|method| format!("{method} \"own-role\"")));
}

#[tokio::test]
async fn on_fly_an_undo_waits_for_the_restart_and_old_checkpoints_are_deleted() {
    let (fly, model) = (Fly::start().await, Model::start().await);
    let server = Server::with(&(model.config() + &fly.config())).await;
    let (session, mut steps) = (server.session().await, Vec::<Value>::new());
    for number in 0..24 {
        steps.push(session.run(&format!("echo {number} > count")).await);
    }
    assert_eq!(fly.traffic.deleted_checkpoints.lock().unwrap().len(), 3);
    assert_ne!(session.try_undo(&steps[3]["call_id"]).await.0, 200);
    session.undo(&steps[4]["call_id"]).await;
    assert_eq!(text(&model.calls(&session, "read", json!({ "path": "count" })).await["output"]), "3\n");
}
