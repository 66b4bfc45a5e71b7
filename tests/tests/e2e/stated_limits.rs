//! Each limit that the manual states for an input, tried just past it. A new limit is a row.
//! The server runs under the kernel's caps on its memory and its CPU time, and no row may add much to its memory.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use glovebox_tests::alerts::{HOOK_SECRET, group, source};
use glovebox_tests::client::{Session, field, text};
use glovebox_tests::model::{Model, Reply, bash, call, say};
use glovebox_tests::process::memory_of;
use glovebox_tests::production::python_libraries;
use glovebox_tests::server::Server;
use glovebox_tests::services::Postgres;
use glovebox_tests::team::Team;
use glovebox_tests::{Value, assert_contains, http, json, listen, saying, write_files};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

const MIB: usize = 1 << 20;
const MOST_DATA: u64 = 1 << 30;
const MOST_CPU_SECONDS: u64 = 120;
/// In KiB, for the server and for the sandbox host.
const MOST_ADDED: u64 = 160 << 10;
/// The start of an xz file with so large a dictionary.
const XZ_OF_96_MIB: &[u8] = b"\xfd\x37\x7a\x58\x5a\0\0\0\xff\x12\xd9\x41\x02\0\x21\x01\x1d\0\0\0\x75\xa8\xe4\x74";
const ZSTD_OF_256_MIB: &[u8] = b"\x28\xb5\x2f\xfd\0\x90\x09\0\0a";

struct Capped {
    server: Server,
    session: Session,
    model: Model,
    at_start: [(u32, u64); 2],
}

impl Capped {
    async fn start(config: &str) -> Self {
        let model = Model::start().await;
        let server = Server::prepare().on_sqlite().start(&format!("{}vision = true\n{config}", model.config())).await;
        for (resource, most) in [(Resource::Data, MOST_DATA), (Resource::Cpu, MOST_CPU_SECONDS)] {
            let cap = Rlimit { current: Some(most), maximum: Some(most) };
            prlimit(Pid::from_raw(server.id() as i32), resource, cap).unwrap();
        }
        let session = server.session().await;
        session.prove_sandboxed().await;
        let at_start = [server.id(), server.host_id()].map(|pid| (pid, memory_of(pid, "VmHWM:")));
        Self { server, session, model, at_start }
    }

    #[track_caller]
    fn assert_says(&self, answer: &str, part: &str) {
        assert!(answer.contains(part), "{part:?} is not in:\n{answer:.2000}");
        for (pid, before) in self.at_start {
            assert!(memory_of(pid, "VmHWM:") < before + MOST_ADDED, "{part:?} took too much memory");
        }
    }

    /// The status and the body. `S` stands for the session.
    async fn send(&self, line: &str, body: impl Into<reqwest::Body>) -> String {
        let (method, path) = line.split_once(' ').unwrap();
        let request = match path.strip_prefix('S').map_or(path.to_owned(), |rest| self.session.path(rest)) {
            hook if hook.starts_with("/hooks") => {
                http().build().unwrap().post(self.server.url() + &hook).bearer_auth(HOOK_SECRET)
            }
            path => self.session.client.request(method, &path),
        };
        let answer = request.header("content-type", "application/json").body(body).send().await.unwrap();
        format!("status {}: {}", answer.status().as_u16(), answer.text().await.unwrap())
    }
}

fn x(count: usize) -> String {
    "x".repeat(count)
}

/// The start of a statement that may select from so many `rows`.
fn rows(count: usize) -> String {
    format!("WITH RECURSIVE rows(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM rows WHERE n < {count})")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

/// Sent without its length, so that the server must count.
fn chunked(length: usize) -> reqwest::Body {
    reqwest::Body::wrap_stream(futures_util::stream::iter([Ok::<_, std::io::Error>(vec![b' '; length])]))
}

#[tokio::test]
async fn of_the_api_and_the_hooks() {
    let capped = Capped::start(&source()).await;
    let alerts = |alert: &str, count| format!(r#"{{"status":"firing","alerts":[{}]}}"#, vec![alert; count].join(","));
    let mut long_name = tar::Header::new_gnu();
    long_name.set_entry_type(tar::EntryType::GNULongName);
    long_name.set_size(500 * MIB as u64);
    long_name.set_cksum();
    let zeros = |mebibytes| gzip(&[0; MIB]).repeat(mebibytes);
    let json = |body: Value| reqwest::Body::from(body.to_string());
    for (line, body, said) in [
        ("POST S/messages", chunked(2 * MIB + 1), "at most 2.0 MiB"),
        ("POST S/messages", json(json!({ "text": x((256 << 10) + 1) })), "at most 256.0 KiB"),
        ("POST S/approvals/a", json(json!({ "allow": false, "reason": x(2001) })), "2000 characters"),
        ("PATCH S", json(json!({ "title": x(201) })), "at most 200 characters"),
        ("POST /tokens", json(json!({ "name": "a", "expires_in": "366d 1s" })), "at most a year"),
        ("POST /tokens", json(json!({ "name": x(101) })), "1 to 100 characters"),
        ("PUT /account/notes/default", json(json!({ "notes": x(4000) })), "fewer than 4000 characters"),
        (&format!("GET /sessions?q={}", x(201)), "".into(), "at most 200 characters"),
        (&format!("PUT S/attachments/{}", x(256)), "a".into(), "at most 255 bytes"),
        ("PUT S/attachments/a", (0..8).fold(b"text".to_vec(), |packed, _| gzip(&packed)).into(), "status 201"),
        ("PUT S/attachments/a", (0..9).fold(b"text".to_vec(), |packed, _| gzip(&packed)).into(), "too many times over"),
        ("PUT S/attachments/a", zeros(1150).into(), "it unpacks to too much"),
        ("PUT S/attachments/a", [gzip(long_name.as_bytes()), zeros(500)].concat().into(), "it unpacks to too much"),
        ("PUT S/attachments/a", XZ_OF_96_MIB.into(), "it unpacks to too much"),
        ("PUT S/attachments/a", ZSTD_OF_256_MIB.into(), "it unpacks to too much"),
        ("POST /hooks/prod", chunked(8 * MIB + 1), "at most 8.0 MiB"),
        ("POST /hooks/prod", gzip(&[b' '; MIB]).repeat(17).into(), "may unpack to 16 MiB"),
        ("POST /hooks/prod", gzip(alerts("0", 4_000_000).as_bytes()).into(), "may have 600000 values"),
        ("POST /hooks/prod", alerts("{}", 50_001).into(), "may have 50000 alerts"),
    ] {
        capped.assert_says(&capped.send(line, body).await, said);
    }

    let never = reqwest::Body::wrap_stream(futures_util::stream::pending::<std::io::Result<Vec<u8>>>());
    let upload = capped.session.client.request("PUT", &capped.session.path("/attachments/a"));
    let refused = upload.header("content-length", (2u64 << 30) + 1).body(never).send().await.unwrap();
    capped.assert_says(&refused.text().await.unwrap(), "at most 2.0 GiB");

    // These cannot be read, so they stay.
    let fill = |count| {
        format!(
            "{} INSERT INTO deliveries (source, group_key, size, received_at, body) SELECT 'prod', '', 1, 1 << 60, '' FROM rows",
            rows(count)
        )
    };
    let grow = ["DELETE FROM deliveries", &fill(256), "UPDATE deliveries SET size = 1 << 20"];
    for (sql, said) in [(&[&*fill(4999)][..], "status 202"), (&[&*fill(1)], "status 503"), (&grow, "status 503")] {
        capped.server.sql(sql);
        capped.assert_says(
            &capped.send("POST /hooks/prod", group("Down", "critical", &["a@01"]).to_string()).await,
            said,
        );
    }

    capped.session.start("echo started; sleep 600", "started").await;
    // One attachment and one message are there already.
    for (line, body, allowed, said) in [
        ("PUT S/attachments/N", json!("a"), 199, "at most 200 attachments"),
        ("POST /tokens", json!({ "name": "a" }), 50, "you have 50 tokens"),
        ("POST S/messages", json!({ "text": "!true" }), 31, "too many messages are waiting"),
    ] {
        for number in 0..=allowed {
            let answer = capped.send(&line.replace('N', &number.to_string()), body.to_string()).await;
            capped.assert_says(&answer, if number < allowed { "status 20" } else { said });
        }
    }
}

#[tokio::test]
async fn of_the_models_calls_and_replies() {
    let tools =
        |count| {
            Value::from_iter((0..count).map(
                |n| json!({ "name": format!("t{n}"), "inputSchema": {}, "annotations": { "readOnlyHint": true } }),
            ))
        };
    let answer = async move |uri: axum::http::Uri, axum::Json(request): axum::Json<Value>| {
        let result = match request["method"].as_str() {
            Some("tools/list") => json!({ "tools": tools(if uri.path() == "/many" { 2001 } else { 1 }) }),
            Some("tools/call") => json!({ "content": [{ "type": "text", "text": x(8 * MIB) }] }),
            _ => json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} } }),
        };
        axum::Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
    };
    let mcp = listen(axum::Router::new().fallback(answer)).await;
    let service = |name| format!("[projects.default.services.{name}]\nkind = 'mcp'\nurl = '{}/{name}'\n", mcp.url);
    let capped = Capped::start(&format!("context_window = 10000000\n{}{}", service("one"), service("many"))).await;
    let Capped { session, model, .. } = &capped;
    let files =
        "echo a > small; truncate -s 8388609 large; seq 501 > hits; head -c 67108865 /dev/zero | tr '\\0' x > line
        printf '\\x89PNG\\r\\n\\x1a\\n' > a.png; truncate -s 3700001 a.png";
    session.sh(files).await;
    let nested = (0..32).fold(json!(1), |inner, _| json!([inner]));
    let [todos, evidence] =
        [(json!({ "text": "a", "status": "done" }), 51), (json!({ "claim": "a", "quote": "a" }), 21)]
            .map(|(item, count)| vec![item; count]);
    for (tool, input, said) in [
        ("bash", json!({ "command": "true", "timeout": 3601 }), "must be <=3600"),
        ("bash", json!({ "command": "seq 2001" }), "The middle is cut"),
        ("bash", json!({ "command": "head -c 15001 line" }), "The middle is cut"),
        ("bash", json!({ "command": "yes | head -c 2621441" }), "in the middle that were not kept"),
        ("bash", json!({ "command": nested }), "nested at most 32 deep"),
        ("edit", json!({ "path": "large", "old_text": "a", "new_text": "b" }), "is too large for this tool"),
        (
            "edit",
            json!({ "path": "small", "old_text": "the quick brown fox; ".repeat(50_000), "new_text": "" }),
            "is unchanged",
        ),
        ("grep", json!({ "pattern": ".", "path": "hits" }), "1 to 500 of 501"),
        ("grep", json!({ "pattern": "y", "path": "line" }), "was searched only in part"),
        ("read", json!({ "path": "a.png" }), "is a picture of more than"),
        ("todo", json!({ "items": todos }), "at most 50 items"),
        ("report", json!({ "cause": "a", "evidence": evidence }), "at most 20 pieces"),
        ("service_tools", json!({ "service": "many" }), "more than 2000 tools"),
        ("service_call", json!({ "service": "one", "tool": "t0", "arguments": { "a": x(MIB - 7) } }), "may have 1 MiB"),
        ("service_call", json!({ "service": "one", "tool": "t0", "arguments": {} }), "over the limit of 8.0 MiB"),
    ] {
        capped.assert_says(text(&model.calls(session, tool, input).await["output"]), said);
    }

    let job = |number| json!({ "command": format!("sleep 60{number}"), "background": true });
    let one_call = call("todo", json!({})).calls;
    for (reply, event, name, said) in [
        (
            (1..9).fold(call("bash", job(0)), |all, number| all.and_call("bash", job(number))),
            "tool_finished",
            "output",
            "8 jobs are running",
        ),
        (say(&x(4 * MIB + 1)), "turn_finished", "detail", "reply is too large"),
        (bash(&x(4 * MIB)), "turn_finished", "detail", "reply is too large"),
        (Reply { calls: vec![one_call[0].clone(); 1001], ..say("") }, "turn_finished", "detail", "too many calls"),
    ] {
        model.will([reply]);
        capped.assert_says(&field(&capped.server.session().await.ask("Go on").await, event, name).concat(), said);
    }
}

#[tokio::test]
async fn of_commands_and_what_they_send() {
    let (postgres, upstream) = (Postgres::start().await, saying("fine").await);
    let capped = Capped::start(&format!(
        "[projects.default]\n{}writes = 'allow'\nnetwork = ['127.0.0.1:{}']\n[projects.default.services.db]\nkind = 'postgres'\n\
         url = '{}?sslmode=disable'\nsecret = 'dummy-password'\n",
        python_libraries("sql-drivers"),
        upstream.port,
        postgres.url("postgres")
    ))
    .await;
    let python = |code: &str| {
        format!("python3 -c 'import os, psycopg; db = psycopg.connect(sslmode=\"disable\")\n{code}' 2>&1 | tail -n 3")
    };
    let post =
        |length: usize| format!("curl -s -X POST {}/$(head -c {} /dev/zero | tr '\\0' x)", upstream.url, length - 1);
    let triage = |program: &str, rest: &str| format!("awk 'BEGIN {{ {program} }}' | triage {rest} 2>&1 | tail -n 3");
    for (command, said) in [
        (post(8192), "fine"),
        (post(8193), "URLs of up to 8192 bytes"),
        (python("[psycopg.connect() for _ in range(20)]"), "may have 20 database connections"),
        (
            python(r#"print([db.pgconn.prepare(b"s%d" % n, b"").error_message for n in range(2001)][-2:])"#),
            "[b'', b'ERROR:  Glovebox: a connection may keep 2000",
        ),
        (python(r#"db.execute("--".ljust(1 << 20))"#), "may each have 1 MiB"),
        (python(r#"db.execute("SELECT %s", ["x" * (1 << 20)])"#), "may each have 1 MiB"),
        (python(r#"db.execute("END;" * 5001)"#), "may have 5000 statements"),
        (
            python(
                r#"os.set_blocking(db.fileno(), 1); os.write(db.fileno(), b"d\1\0\0\0"); print(os.read(db.fileno(), 999))"#,
            ),
            "over the limit of 16777216",
        ),
        ("mkdir many; cd many; touch {0..2000}; triage metrics .".into(), "more than 2000 files"),
        ("triage metrics many/*".into(), "more than 2000 files"),
        (
            triage(r#"print "time,name,value"; for (; n <= 20000; n++) print "2026-03-10,s" n ",1""#, "metrics"),
            "more than 20000 series",
        ),
        (
            triage(r#"print "time,a"; for (; n <= 100000; n++) print 1773136800 + n ",1""#, "metrics"),
            "Samples were averaged",
        ),
        (
            triage(
                r#"for (; n <= 10000; n++) { s = ""; for (w = 0; w < 5 + n % 30; w++) s = s sprintf(" %c%c%c", 103 + n % 20, 103 + int(n / 20) % 20, 97 + int(n / 400)); print "2026-03-10T10:00:00Z" s }"#,
                "patterns | grep templates",
            ),
            "too many templates, so 1 entries",
        ),
        ("yes | head -c 262145 > text".into(), r#"{"path":"/workspace/text","kind":"added"}"#),
        ("touch f{1..201}".into(), r#""truncated":true"#),
        ("truncate -s 2147483649 out/a".into(), "2.0 GiB are saved"),
        ("mkdir -p $(printf 'd/%.0s' {1..255})".into(), "more than 256 deep"),
    ] {
        capped.assert_says(&json!(capped.session.ask(&format!("!{command}")).await).to_string(), said);
    }

    capped.session.sh("rm -r d out/a; truncate -s 8589934593 sparse").await;
    capped.assert_says(&capped.send("POST S/archive", r#"{"changes":"keep"}"#).await, "at most 8.0 GiB can be kept");
}

#[tokio::test]
async fn of_shares() {
    let team = Team::on_shared_host("").await;
    let session = team.alice.new_session().await;
    team.server.sql(&[&format!("{} INSERT INTO shares SELECT '{}', n, n, n FROM rows", rows(99), session.id)]);
    let candidates = session.get("/shares").await["candidates"].take();
    for (candidate, status) in [(&candidates[0], 201), (&candidates[1], 422)] {
        let share = json!({ "audience": candidate["audience"] });
        assert_eq!(team.alice.call("POST", &session.path("/shares"), share).await.0, status);
    }
}

#[tokio::test]
async fn of_the_configuration_and_the_sources() {
    let mut server = Server::prepare();
    write_files(&server.folder, &[("books/large.md", &x((256 << 10) + 1)), ("app/large", "")]);
    server.sh("for n in {0..1000}; do echo '# A' > books/$n.md; done; truncate -s 8589934593 app/large");
    let mistakes = String::from_iter((0..=100).map(|number| format!("[projects.p{number}]\nwrites = 1\n")));
    for (config, said) in [
        (mistakes.as_str(), "there may be more mistakes"),
        ("[alerts.a]\nkind = 'json'\nsecret = '1234567'", "fewer than 8 characters"),
    ] {
        assert_contains(&server.refusal(config).await, said);
    }

    let folder = server.folder.display();
    let capped = Capped::start(&format!(
        "[projects.default]\nrunbooks = ['{folder}/books']\n[projects.large]\nsources = [{{ path = '{folder}/app' }}]"
    ))
    .await;
    capped.session.ask("Hello").await;
    capped.assert_says(&capped.server.log(), "there are more than 1000");
    capped.assert_says(&capped.server.log(), "it is larger than 256.0 KiB");
    let large = capped.session.client.new_session_with(json!({ "project": "large" })).await;
    capped.assert_says(&large.output("true").await, "larger than 8.0 GiB");
}
