//! Mangled input for the protocols that Glovebox speaks itself. `GLOVEBOX_TEST_SEED` and `GLOVEBOX_TEST_ROUNDS` vary it.
//! The parsers that are plain functions have their own properties, beside their code.

use axum::extract::ws::{self, WebSocketUpgrade};
use futures_util::{SinkExt, StreamExt};
use glovebox_tests::host::{Host, TOKEN, connect_to_fly, sh};
use glovebox_tests::process::{Account, children_of};
use glovebox_tests::server::Server;
use glovebox_tests::tls::Authority;
use glovebox_tests::upstream::Upstream;
use glovebox_tests::{PATIENCE, json, listen, setting, until};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use sandbox_client::{Backend, Command, Error};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_util::sync::CancellationToken;

const FRAMES: [&[u8]; 14] = [
    b"\x00input",
    b"\x01output",
    b"\x02complaint ended 3\n",
    b"\x03\x07",
    b"\x04",
    br#"{"type":"exit","exit_code":-1}"#,
    br#"{"type":"session_info","session_id":"../1"}"#,
    br#"{"type":"signal","signal":"SIGUSR1"}"#,
    br#"{"type":"notice","notice":{"kind":"limit_reached","limit":"disk","value":1}}"#,
    br#"{"type":"verdict","verdict":{"id":0,"refusal":null}}"#,
    br#"{"type":"traffic","traffic":{"kind":"answered","id":1,"status":200}}"#,
    br#"{"type":"secrets","secrets":{"wipe":["dummy-secret-0123", "", "    "],"sealed":[]}}"#,
    br#"{"type":"secrets","secrets":{"wipe":["a b,c"],"sealed":[{"name":"A","stand_in":"","token":"t","hosts":["a.test"]}]}}"#,
    br#"{"type":"secrets","secrets":{"wipe":["\u001b[m\u0000\u001b[m\u0000\u001b[m\u0000"],"sealed":[]}}"#,
];

const REQUESTS: [&str; 6] = [
    "GET /a?b=c HTTP/1.1\r\nHost: @HOST@\r\nAuthorization: Bearer @KEY@\r\n\r\n",
    "DELETE /a HTTP/1.1\r\nHost: @HOST@\r\nAuthorization: Bearer @KEY@\r\nContent-Length: 2\r\n\r\nhi",
    "PUT /a HTTP/1.1\r\nHost: @HOST@\r\nX-Api-Key: @KEY@\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
    "GET /a HTTP/1.1\r\nHost: @HOST@\r\nContent-Length: 0\r\n\r\nDELETE /b HTTP/1.1\r\nHost: @HOST@\r\nX-Api-Key: @KEY@\r\n\r\n",
    "GET http://@HOST@/a HTTP/1.0\r\nAuthorization: Basic @KEY@\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    "CONNECT @HOST@ HTTP/1.1\r\nHost: @HOST@\r\nAuthorization: Bearer @KEY@\r\n\r\n",
];

/// It runs in the sandbox, and sends each line to the one address that the gateway has there.
const SENDER: &str = r#"
import os, socket
host = os.environ["HOST"]
for line in open("attachments/requests"):
    request = bytes.fromhex(line).replace(b"@HOST@", host.encode()).replace(b"@KEY@", os.environ["KEY"].encode())
    with socket.create_connection(host.split(":")) as connection, open("answers", "ab") as answers:
        connection.settimeout(0.1)
        try:
            connection.sendall(request)
            answers.write(connection.recv(65536))
        except OSError:
            pass
"#;

struct Mangler(StdRng);

impl Mangler {
    /// With how many inputs to make.
    fn new(each_round: u64) -> (Self, u64) {
        (Self(StdRng::seed_from_u64(setting("GLOVEBOX_TEST_SEED", 1))), each_round * setting("GLOVEBOX_TEST_ROUNDS", 1))
    }

    fn one_of(&mut self, samples: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let random = &mut self.0;
        let mut bytes = samples.choose(random).unwrap().as_ref().to_vec();
        for _ in 0..random.random_range(0..4) {
            let start = random.random_range(0..=bytes.len());
            let end = bytes.len().min(start + random.random_range(0..6));
            let other = samples.choose(random).unwrap().as_ref();
            let piece = match random.random_range(0..5) {
                0 => vec![random.random()],
                1 => bytes[start..end].repeat(random.random_range(0..2000)),
                2 => other[random.random_range(0..other.len())..].to_vec(),
                3 => ["\r\n", "\n", " ", "-1", "99999999999999999999", "%00", "é"]
                    .choose(random)
                    .unwrap()
                    .as_bytes()
                    .to_vec(),
                _ => Vec::new(),
            };
            bytes.splice(start..end, piece);
        }
        bytes
    }

    fn frames(&mut self) -> Vec<Result<String, Vec<u8>>> {
        let as_text_or_not =
            |bytes: Vec<u8>| String::from_utf8(bytes.clone()).ok().filter(|text| text.starts_with('{')).ok_or(bytes);
        (0..8).map(|_| as_text_or_not(self.one_of(&FRAMES))).collect()
    }
}

#[tokio::test]
async fn no_exec_frames_upset_the_host() {
    let (host, (mut mangler, count)) = (Host::start(Account::Current, &[]).await, Mangler::new(100));
    let sandbox = host.sandbox("a").await;
    for _ in 0..count {
        let url = format!(
            "{}/v1/sprites/a/exec?cmd=tee&cmd=file&stdin=true&max_run_after_disconnect=1ms",
            host.url.replacen("http", "ws", 1)
        );
        let mut request = url.into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {TOKEN}").parse().unwrap());
        let (mut socket, _) = tokio_tungstenite::connect_async(request).await.unwrap();
        for frame in mangler.frames().into_iter().chain([Err(vec![4])]) {
            socket.send(frame.map_or_else(Message::binary, Message::text)).await.ok();
        }
        let closed = async {
            while socket.next().await.is_some_and(|message| message.is_ok_and(|message| !message.is_close())) {}
        };
        tokio::time::timeout(PATIENCE, closed).await.unwrap();
    }
    assert_eq!(sh(&*sandbox, "echo alive").await, "alive");
    until("only the launcher to be left", async || children_of(host.daemon.id()).len() <= 1).await;
    assert!(!host.daemon.output().contains("panicked"));
}

#[tokio::test]
async fn no_exec_frames_upset_the_client() {
    let (mangler, count) = Mangler::new(300);
    let mangler = std::sync::Arc::new(std::sync::Mutex::new(mangler));
    let exec = async move |upgrade: WebSocketUpgrade| {
        let frames = mangler.lock().unwrap().frames();
        upgrade.on_upgrade(async |mut socket| {
            for frame in frames {
                socket.send(frame.map_or_else(ws::Message::binary, ws::Message::text)).await.ok();
            }
            socket.send(ws::Message::Close(None)).await.ok();
        })
    };
    let service = axum::Router::new().route("/v1/sprites/a/exec", axum::routing::get(exec));
    let service = listen(service.fallback(async || r#"{"name": "", "sprites": [], "has_more": false}"#)).await;
    let (sandbox, mut exits) = (connect_to_fly(&service.url, TOKEN).await.open("a"), 0);
    for _ in 0..count {
        let outcome =
            tokio::time::timeout(PATIENCE, sandbox.run(Command::new("true"), &mut |_| {}, &CancellationToken::new()))
                .await;
        match outcome.unwrap() {
            Ok(_) => exits += 1,
            Err(error) => assert!(matches!(error, Error::OutcomeUnknown), "{error}"),
        }
    }
    assert!((1..count).contains(&exits));
}

#[tokio::test]
async fn no_request_gets_a_write_past_the_gateway_or_the_token_back() {
    const SECRET: &str = "dummy-production-token-0123456789";
    let (upstream, (mut mangler, count)) = (Upstream::start(&Authority::default()).await, Mangler::new(150));
    let (host, model) = (format!("127.0.0.1:{}", upstream.plain.port), glovebox_tests::model::Model::start().await);
    let credential =
        format!("{{ env = 'KEY', secret = '{SECRET}', mode = 'sealed', hosts = ['{host}'], writes = 'deny' }}");
    let server = Server::with(&format!(
        "{}[projects.a]\nenv = {{ HOST = '{host}' }}\ncredentials = [{credential}]",
        model.config()
    ))
    .await;
    let session = server.session().await;
    session
        .attach(
            "requests",
            (0..count).map(|_| data_encoding::HEXLOWER.encode(&mangler.one_of(&REQUESTS)) + "\n").collect::<String>(),
        )
        .await;
    let sent = model.calls(&session, "execute_code", json!({ "code": SENDER, "timeout": 3600 })).await;
    assert_eq!(sent["exit_code"], 0, "{sent}");

    let with_token: Vec<_> = upstream.take().into_iter().filter(|request| request.contains(SECRET)).collect();
    assert!(!with_token.is_empty() && with_token.iter().all(|request| request.starts_with("GET ")), "{with_token:#?}");
    assert_ne!(session.sh("grep -ac 'HTTP/1.1 200' answers; true").await, "0");
    assert_eq!(session.sh("grep -ac production answers; true").await, "0");
    assert!(!server.log().contains("panicked"));
}
