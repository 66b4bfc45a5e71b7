//! The example shop, running with its PostgreSQL and its Prometheus.

use glovebox_tests::client::{field, of_type, text};
use glovebox_tests::compose::Compose;
use glovebox_tests::model::{Model, bash, call, say};
use glovebox_tests::server::Server;
use glovebox_tests::shop::{self, Shop};
use glovebox_tests::{assert_contains, free_port, json, until};

fn checkouts(result: &str) -> String {
    format!(r#"curl -sS $METRICS_URL/api/v1/query --data-urlencode 'query=shop_checkouts_total{{result="{result}"}}'"#)
}

async fn investigate_and_fix(postgres_port: u16, prometheus_port: u16) {
    let model = Model::start().await;
    let server = Server::on_shared_host(&(shop::config(postgres_port, prometheus_port) + &model.config())).await;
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
    let shop = Shop::start().await;
    let metrics = shop.prometheus(free_port()).await;
    investigate_and_fix(shop.postgres.port, metrics.port).await;
}

#[tokio::test]
#[ignore = "builds six images; run scripts/test-slow"]
async fn the_same_holds_for_the_shop_in_compose_and_its_alert_arrives() {
    let (compose, [postgres, prometheus, metrics, alertmanager]) =
        (Compose::prepare(), std::array::from_fn(|_| free_port()));
    let server = Server::on_shared_host(&shop::config(postgres, prometheus)).await;
    let ports = format!("s/:18000/:{metrics}/; s/:19093/:{alertmanager}/; s/:8080/:{}/", server.port);
    let up =
        format!("SHOP_POSTGRES_PORT={postgres} SHOP_PROMETHEUS_PORT={prometheus} docker compose up --build --wait");
    compose.sh(&format!("rm .dockerignore && cp -r examples/. . && sed -i '{ports}' *.yml && {up}")).await;
    server.local_user().await.until_alert("CheckoutsDeclined", |_| true).await;
    investigate_and_fix(postgres, prometheus).await;
}
