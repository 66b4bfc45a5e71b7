//! What the gate adds to reads that carry a credential, beside the same programs without it.

use std::process::Command;
use std::time::Duration;

use glovebox_tests::client::text;
use glovebox_tests::production::Running;
use glovebox_tests::services::{Postgres, pgbouncer};
use glovebox_tests::tls::Authority;
use glovebox_tests::{tool, write_files};

use crate::baselines::without_gate;
use crate::figures::Target::{AtLeast, AtMost};
use crate::figures::{Samples, judge, memory_added};
use crate::logs;
use crate::rig::{Stage, Tab};

const SECRET: &str = "dummy-service-secret-0123456789";
const DOWNLOAD_BYTES: usize = 500_000_000;
const QUERIES: usize = 2000;
const ROUNDS: usize = 5;

/// It prints only its own time, in microseconds.
fn timed(script: &str) -> String {
    format!("set -e; began=${{EPOCHREALTIME/./}}; {{ {script}; }} >/dev/null; echo $((${{EPOCHREALTIME/./}} - began))")
}

fn time_in(output: &str) -> Duration {
    Duration::from_micros(output.trim().parse().unwrap_or_else(|_| panic!("{output}")))
}

async fn through_gate(tab: &mut Tab, script: &str) -> Duration {
    time_in(text(&tab.turn(&format!("!{}", timed(script))).await.1["output"]))
}

/// How many times as long it takes through the gate.
async fn compare(what: &str, tab: &mut Tab, script: &str, other: impl Fn(&str) -> String) -> f64 {
    let (mut own, mut others) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        own.push(through_gate(tab, script).await);
        others.push(time_in(&other(&timed(script))));
    }
    Samples::new(own).show(what) / Samples::new(others).show("The same without the gate")
}

pub async fn http(stage: &Stage) {
    let authority = Authority::default();
    let folder = &*authority.folder;
    logs::write(&folder.join("files/large"), logs::Form::Text, DOWNLOAD_BYTES);
    let roots = std::fs::read_to_string(stage.base.join("etc/ssl/certs/ca-certificates.crt")).unwrap();
    let roots = roots + &std::fs::read_to_string(folder.join("ca.pem")).unwrap();
    write_files(folder, &[("roots.pem", &roots), ("files/small", &"{\"status\": \"Running\"}\n".repeat(50))]);
    let site = format!(
        "{{\nadmin off\nauto_https off\n}}\nhttps://:{{$PORT}} {{\nbind 127.0.0.1\ntls {0}/tls.pem {0}/tls.key\nroot * {0}/files\nfile_server\n}}\n",
        folder.display()
    );
    let mut caddy = Command::new("sh");
    caddy.args(["-c", "PORT=$1 HOME=. exec \"$0\" run"]).arg(tool("hosting/bin/caddy"));
    let caddy = Running::start(caddy, "{port}", &[("Caddyfile", &site)], "/").await;
    let url = caddy.url.replace("http:", "https:");

    let service = format!("[projects.default.services.files]\nkind = 'http'\nurl = '{url}'\nsecret = '{SECRET}'\n");
    let rig = stage.start(&(authority.config() + &service)).await;
    let mut tab = Tab::open(&rig.user, "default").await;
    let direct = |script: &str| without_gate(stage, folder, &format!("export CURL_CA_BUNDLE=/mnt/roots.pem; {script}"));
    let mut slower = async |what, script: String| compare(what, &mut tab, &script, direct).await;
    let curl = format!("curl -fsS --http1.1 {url}");

    let download = slower("A download of 500 MB", format!("{curl}/large")).await;
    judge("A large download, as a share of the direct throughput", 1.0 / download, "times", AtLeast(0.5));
    let reads = slower("1,000 small reads on one connection", format!("{curl}/small?[1-1000]")).await;
    judge("1,000 small reads on one connection, against direct ones", reads, "times", AtMost(1.5));
    let reads =
        slower("50 small reads, each by a new curl", format!("for _ in {{1..50}}; do {curl}/small; done")).await;
    judge("Small reads that each start curl, against direct ones", reads, "times", AtMost(1.5));

    let network = format!("[projects.open]\nnetwork = ['127.0.0.1:{}']\n", caddy.port);
    let rig = stage.start(&(authority.config() + &network)).await;
    let what = "1,000 small reads with no credential, which are not logged";
    compare(what, &mut Tab::open(&rig.user, "open").await, &format!("{curl}/small?[1-1000]"), direct).await;
}

pub async fn sql(stage: &Stage) {
    let postgres = Postgres::start().await;
    postgres.sql("CREATE TABLE orders AS SELECT id, md5(id::text) AS customer FROM generate_series(1, 100000) id");
    postgres.sql("ALTER TABLE orders ADD PRIMARY KEY (id)");
    let (_pooler, config) = pgbouncer(&postgres, "").await;
    let pooled = config.split('\'').nth(1).unwrap();
    let service =
        format!("kind = 'postgres'\nurl = '{}?sslmode=disable'\nsecret = '{SECRET}'", postgres.url("postgres"));
    let rig = stage.start(&format!("[projects.default.services.db]\n{service}")).await;
    let mut tab = Tab::open(&rig.user, "default").await;

    let queries =
        format!("seq {QUERIES} | sed 's/.*/SELECT * FROM orders WHERE id = &;/' | psql -At -v ON_ERROR_STOP=1 $DB_URL");
    let direct = |script: &str| without_gate(stage, &stage.base, &format!("DB_URL={pooled}; {script}"));
    let slower = compare(&format!("{QUERIES} small queries"), &mut tab, &queries, direct).await;
    judge("A small query, against one through PgBouncer", slower, "times", AtMost(2.0));

    let mut figures = Vec::new();
    for times in [3, 30] {
        let (rows, mut took) =
            (format!("psql -Atc 'SELECT * FROM orders, generate_series(1, {times})'"), Duration::ZERO);
        let [added] = memory_added([rig.server.host_id()], async { took = through_gate(&mut tab, &rows).await }).await;
        println!("A result of {times}00,000 rows takes {took:.2?}, and adds {added:.1} MB to the sandbox host");
        figures.push((took.as_secs_f64(), added));
    }
    judge("A result with ten times the rows: time", figures[1].0 / figures[0].0, "times", AtMost(12.0));
    judge("A result of 3 million rows: memory added to the sandbox host", figures[1].1, "MB", AtMost(30.0));
}
