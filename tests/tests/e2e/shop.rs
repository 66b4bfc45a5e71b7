//! The example shop, running with its PostgreSQL and its Prometheus.

use std::process::Command;

use glovebox_tests::client::{field, of_type, text};
use glovebox_tests::compose::Compose;
use glovebox_tests::model::{Model, bash, call, say};
use glovebox_tests::process::{Daemon, Scratch};
use glovebox_tests::production::prometheus;
use glovebox_tests::server::Server;
use glovebox_tests::services::Postgres;
use glovebox_tests::{assert_contains, free_port, json, tool, until};

const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/shop");

fn checkouts(result: &str) -> String {
    format!(r#"curl -sS $METRICS_URL/api/v1/query --data-urlencode 'query=shop_checkouts_total{{result="{result}"}}'"#)
}

async fn investigate_and_fix(postgres_port: u16, prometheus_port: u16) {
    let example = include_str!("../../../examples/services.toml")
        .replace("data_dir = \"../data\"", "")
        .replace("\"shop\" }", &format!("'{SHOP}' }}"))
        .replace(":15432", &format!(":{postgres_port}"))
        .replace(":19090", &format!(":{prometheus_port}"));
    let model = Model::start().await;
    let server = Server::with(&(example + &model.config())).await;
    let session = server.session().await;
    until("a declined checkout", async || session.output(&checkouts("declined")).await.contains("CHF")).await;
    assert!(!session.output(&checkouts("paid")).await.contains("CHF"));

    let evidence = [json!({ "claim": "The key has a space", "quote": "'CHF ' | 0.94" })];
    model.will([
        bash(&checkouts("declined")),
        bash("psql -c 'SELECT currency, result, count(*), max(charged_cents) FROM orders GROUP BY 1, 2'"),
        bash("grep -n per_euro shop/service.py; psql -c '\\d rates' -c 'EXPLAIN ANALYZE TABLE orders'"),
        bash(r#"psql "$ORDERS_URL" -c 'SELECT quote_literal(currency), per_euro FROM rates'"#),
        call("report", json!({ "cause": "The rate for CHF is stored under another key.", "evidence": evidence })),
        say("Shall I fix it?"),
    ]);
    let events = session.ask("Why are checkouts failing?").await;
    assert_contains(model.last_request().system(), "metrics (prometheus): curl -s $METRICS_URL/api/v1/query_range");
    assert!(of_type(&events, "tool_finished").iter().all(|result| result["is_error"] == false), "{events:#?}");
    assert_eq!((of_type(&events, "report").len(), of_type(&events, "approval_requested").len()), (1, 0));

    model.will([bash(r#"psql -c "UPDATE rates SET currency = 'CHF' WHERE currency = 'CHF '""#), say("It is fixed.")]);
    let message = session.send("Yes, fix it.").await;
    let held = session.until_event("approval_requested").await;
    assert_contains(text(&held["summary"]), "Update rows of rates, on orders as oncall");
    session.decide(&held, true).await;
    let events = session.finish(&message).await;
    assert_eq!(field(&events, "request_answered", "outcome"), ["UPDATE 1"]);
    until("a paid checkout in CHF", async || session.output(&checkouts("paid")).await.contains("CHF")).await;
    assert_eq!(of_type(&session.events().await, "approval_requested").len(), 1);
}

#[tokio::test]
async fn a_whole_investigation_asks_nothing_and_its_fix_asks_once() {
    let (postgres, folder, address) =
        (Postgres::with_passwords(None).await, Scratch::default(), format!("127.0.0.1:{}", free_port()));
    postgres.sql("CREATE DATABASE shop");
    let mut shop = Command::new("/usr/bin/python3");
    shop.args(["-B", &format!("{SHOP}/service.py")]).env("PYTHONPATH", tool("sql-drivers"));
    let _shop =
        Daemon::spawn(shop.env("DATABASE_URL", postgres.url("shop")).env("LISTEN", &address), folder.join("log"));
    let metrics = prometheus(&include_str!("../../../examples/prometheus.yml").replace("shop:8000", &address)).await;
    investigate_and_fix(postgres.port, metrics.port).await;
}

#[tokio::test]
#[ignore = "builds five images; run scripts/test-slow"]
async fn the_same_holds_for_the_shop_in_compose() {
    let (compose, postgres, prometheus) = (Compose::prepare(), free_port(), free_port());
    let up =
        format!("SHOP_POSTGRES_PORT={postgres} SHOP_PROMETHEUS_PORT={prometheus} docker compose up --build --wait");
    compose.sh(&format!("rm .dockerignore && cp -r examples/. . && {up}")).await;
    investigate_and_fix(postgres, prometheus).await;
}
