//! One person doing random things. Any request may fail; what is acknowledged or seen is kept for the audit.

use std::io::Read;
use std::sync::LazyLock;
use std::time::Duration;

use glovebox_tests::client::{Client, Session, of_type, text};
use glovebox_tests::process::unique_seconds;
use glovebox_tests::{Value, json};
use rand::Rng;
use rand::rngs::StdRng;

const MOST_SESSIONS: usize = 2;
/// In this one of their sessions, all work must be there at the end.
pub const NEVER_UNDONE: usize = 0;
const SEND_ATTEMPTS: usize = 3;

/// For how long each command leaves a process behind. No other test uses the same number.
pub static LINGER: LazyLock<String> = LazyLock::new(unique_seconds);

pub struct Own {
    pub session: Session,
    pub acknowledged: Vec<String>,
    /// The stored events that sockets have delivered, over all reconnections.
    pub streamed: Vec<Value>,
}

pub struct User {
    pub client: Client,
    /// It is in all that they say, run and attach.
    pub mark: String,
    /// The only one with whom they share.
    pub friend_id: String,
    pub friend: Client,
    pub project: &'static str,
    /// What their friend has downloaded of their sessions, unpacked.
    pub watched: String,
    /// The URL and the body of each write that they have said yes to.
    pub approved: Vec<String>,
    pub sessions: Vec<Own>,
    /// All of their own sessions that has reached them live.
    pub heard: String,
    pub random: StdRng,
    pub said: usize,
}

pub async fn attempt(client: &Client, method: &str, path: &str, body: Value) -> Option<Value> {
    let request = client.request(method, path);
    let response = if body.is_null() { request } else { request.json(&body) }.send().await.ok()?;
    response.error_for_status().ok()?.json().await.ok()
}

impl User {
    /// `None` if it did not work, which is no failure here.
    pub async fn act(&mut self) -> Option<()> {
        let index = self.random.random_range(0..MOST_SESSIONS);
        let Some(own) = self.sessions.get(index) else {
            let created = attempt(&self.client, "POST", "/sessions", json!({ "project": self.project })).await?;
            let session = Session { id: text(&created["id"]).to_owned(), client: self.client.clone() };
            self.sessions.push(Own { session, acknowledged: Vec::new(), streamed: Vec::new() });
            return Some(());
        };
        let session = own.session.clone();
        let call = async |method, rest: &str, body| attempt(&session.client, method, &session.path(rest), body).await;
        match self.random.random_range(0..27) {
            0..4 => self.say(index, "!").await,
            4..8 => self.say(index, "Please run ").await,
            8 | 9 => call("POST", "/stop", Value::Null).await.map(drop),
            10 | 11 if index != NEVER_UNDONE => {
                let steps = call("GET", "/undo", Value::Null).await?;
                call("POST", "/undo", json!({ "call_id": steps["call_ids"][self.random.random_range(0..2)] }))
                    .await
                    .map(drop)
            }
            12 => call("POST", "/shares", json!({ "audience": format!("user:{}", self.friend_id) })).await.map(drop),
            13 => call("POST", "/archive", Value::Null).await.map(drop),
            14 | 15 => call("POST", "/revive", Value::Null).await.map(drop),
            16 => call("PUT", "/attachments/a", json!(self.mark)).await.map(drop),
            17 => {
                self.heard += &attempt(&self.client, "GET", "/sessions?q=private", Value::Null).await?.to_string();
                Some(())
            }
            18 | 19 => self.watch(&session).await,
            20..24 => {
                let overview = call("GET", "/overview", Value::Null).await?;
                let held = of_type(overview["standing"].as_array()?, "approval_requested").pop()?;
                let allow = self.random.random_bool(0.7);
                self.approved.extend(allow.then(|| [&held["url"], &held["body"]].map(text).concat()));
                call("POST", &format!("/approvals/{}", text(&held["approval_id"])), json!({ "allow": allow }))
                    .await
                    .map(drop)
            }
            _ => self.reconnect(index).await,
        }
    }

    /// The command prints and saves the token, shows all that its sandbox holds, and tells if it has run before.
    /// Some try a write, over HTTP or in SQL.
    async fn say(&mut self, index: usize, start: &str) -> Option<()> {
        self.said += 1;
        let (id, pause) = (format!("{}{}", self.mark, self.said), [0.0, 0.0, 0.3, 2.0][self.random.random_range(0..4)]);
        let write = match self.random.random_range(0..10) {
            0..3 => format!("curl -s -X DELETE $SERVICE/{id}; "),
            3..5 => format!("psql -Atc 'SELECT count(*) FROM orders' -c \"INSERT INTO orders VALUES ('{id}')\"; "),
            _ => String::new(),
        };
        let message = format!(
            "{start}echo {id} >> ran && echo wro''te {id}; echo $TOKEN | tee saved out/saved; tar czf out/saved.tgz saved; \
             {write}cat ran attachments/* 2>/dev/null; \
             sort ran | uniq -d | sed 's/^/twi''ce: /'; setsid sleep {} & sleep {pause}",
            *LINGER
        );
        let own = &mut self.sessions[index];
        for _ in 0..SEND_ATTEMPTS {
            let request = self.client.request("POST", &own.session.path("/messages")).header("idempotency-key", &id);
            match request.json(&json!({ "text": message })).send().await.map(|answer| answer.status().as_u16()) {
                Ok(202) => {
                    own.acknowledged.push(message);
                    return Some(());
                }
                Ok(400..500) => break,
                _ => tokio::time::sleep(Duration::from_millis(300)).await,
            }
        }
        None
    }

    async fn watch(&mut self, session: &Session) -> Option<()> {
        let files = attempt(&self.friend, "GET", &session.path("/files"), Value::Null).await?;
        let routes = files["out"].as_array()?.iter().map(|file| format!("/out/{}", text(&file["id"])));
        for route in routes.chain(["/export".to_owned()]) {
            let bytes = self.friend.request("GET", &session.path(&route)).send().await.ok()?.bytes().await.ok()?;
            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut unpacked).ok();
            self.watched += &String::from_utf8_lossy(&[&bytes[..], &unpacked].concat());
        }
        Some(())
    }

    async fn reconnect(&mut self, index: usize) -> Option<()> {
        let own = &mut self.sessions[index];
        let path = own.session.path(&format!("/stream?after={}", own.streamed.len()));
        let mut stream = self.client.socket(&path, Some(&self.client.origin())).await.ok()?;
        tokio::time::timeout(Duration::from_millis(500), stream.until_closed()).await.ok();
        self.heard += &json!(stream.seen).to_string();
        own.streamed.extend(stream.seen.into_iter().filter(|event| event["seq"].is_u64()));
        Some(())
    }
}
