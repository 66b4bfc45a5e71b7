//! What every part measures: the release binary, with a signed-in user whose token each command gets.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use glovebox_tests::client::{Client, Session, Stream};
use glovebox_tests::issuer::Issuer;
use glovebox_tests::process::{Scratch, binary};
use glovebox_tests::server::Server;
use glovebox_tests::{Listening, Value, json};

use crate::{model, sources};

/// Proves that the sources are in place.
pub const FIRST_COMMAND: &str = "test -s app/0/Cargo.toml";
const SOURCE_FILES: usize = 1000;

pub struct Stage {
    pub base: PathBuf,
    /// Holds `default/app`, and `large/app` with ten times the files.
    pub trees: Scratch,
    issuer: Issuer,
    model: Listening,
}

pub struct Rig {
    pub user: Client,
    pub server: Server,
}

impl Stage {
    pub async fn new(base: PathBuf) -> Self {
        let trees = Scratch::default();
        let [small, large] = ["default/app", "large/app"].map(|folder| trees.join(folder));
        sources::copy_libraries(&[(&small, SOURCE_FILES), (&large, 10 * SOURCE_FILES)]);
        Self { base, trees, issuer: Issuer::start().await, model: model::start().await }
    }

    /// `more` holds more keys of the model, which tables may follow.
    pub async fn start(&self, more: &str) -> Rig {
        self.start_build(binary(), more).await
    }

    pub async fn start_build(&self, binary: PathBuf, more: &str) -> Rig {
        let project = |name| {
            let path = self.trees.join(name).join("app");
            format!(
                "[projects.{name}]\nsources = [{{ path = {path:?} }}]\ncredentials = [{{ env = 'TOKEN', login = 'idp' }}]\n"
            )
        };
        let config = format!(
            "[models.default]\napi = 'openai'\nname = 'scripted'\nbase_url = '{}/v1'\n{more}\n{}allow = ['*']\n\
             [groups]\noncall = ['idp/subject:alice']\n\
             [limits]\nrequests_per_minute = 10000000\nsockets_per_user = 20000\n\
             [sandboxes.default]\nbase = {:?}\nmax_per_user = 2000\nmax_total = 2000\ncold_after = '1h'\n{}{}",
            self.model.url,
            self.issuer.login("idp"),
            self.base,
            project("default"),
            project("large")
        );
        let server = Server::prepare().of_build(binary).start(&config).await;
        Rig { user: self.issuer.sign_in(&server, "alice").await, server }
    }
}

/// A session with a socket open on it, as a browser has.
pub struct Tab {
    pub session: Session,
    pub stream: Stream,
}

impl Tab {
    pub async fn open(user: &Client, project: &str) -> Self {
        let session = user.new_session_with(json!({ "project": project })).await;
        Self { stream: session.stream(0).await, session }
    }

    /// Runs a turn to its end. Returns the time from the request to its `tool_finished`, with that event.
    pub async fn turn(&mut self, text: &str) -> (Duration, Value) {
        let began = Instant::now();
        self.session.send(text).await;
        let finished =
            self.stream.until(|event| event["type"] == "tool_finished" || event["type"] == "turn_finished").await;
        let took = began.elapsed();
        assert_eq!(finished["is_error"], false, "{text}: {finished}");
        self.finish().await;
        (took, finished)
    }

    pub async fn finish(&mut self) {
        assert_eq!(self.stream.until_type("turn_finished").await["reason"], "done");
        self.stream.seen = Vec::new();
    }
}
