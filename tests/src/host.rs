//! `glovebox sandbox-host` on its own, and a client for it.

use std::sync::Arc;

use rustix::process::Signal;
use sandbox_client::sprites::{Endpoint, Sprites};
use sandbox_client::{Backend, Command, Exit, Sandbox, SandboxSpec};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::free_port;
use crate::process::{Account, Daemon, Scratch, end_at_exit};

pub const TOKEN: &str = "dummy-host-token";

pub const AS_FLY: &str = "service = 'fly'\n";

static SHARED: OnceCell<Host> = OnceCell::const_new();

pub struct Host {
    pub daemon: Daemon,
    pub folder: Scratch,
    pub url: String,
    account: Account,
    arguments: Vec<String>,
}

impl Host {
    pub async fn start(account: Account, flags: &[&str]) -> Self {
        let folder = Scratch::default();
        let address = format!("127.0.0.1:{}", free_port());
        let arguments = ["sandbox-host", "--listen", &address, "--data-dir", "data"];
        let arguments: Vec<_> = arguments.iter().chain(flags).map(ToString::to_string).collect();
        Self {
            daemon: launch(&folder, account, &arguments).await,
            url: format!("http://{address}"),
            folder,
            account,
            arguments,
        }
    }

    /// One host for the servers of many tests.
    pub async fn shared() -> &'static Self {
        let start = async || {
            let host = Self::start(Account::Current, &[]).await;
            end_at_exit(host.daemon.id(), &host.folder);
            host
        };
        SHARED.get_or_init(start).await
    }

    pub(crate) fn shared_if_started() -> Option<&'static Self> {
        SHARED.get()
    }

    pub async fn restart(&mut self) {
        self.daemon.end(Signal::TERM);
        self.daemon = launch(&self.folder, self.account, &self.arguments).await;
    }

    pub async fn backend(&self) -> Sprites {
        if self.is_like_fly() { connect_to_fly(&self.url, TOKEN).await } else { connect(&self.url, TOKEN).await }
    }

    pub async fn sandbox(&self, name: &str) -> Arc<dyn Sandbox> {
        self.backend().await.create(&SandboxSpec { name: name.to_owned(), ..SandboxSpec::default() }).await.unwrap()
    }

    /// A `[sandboxes.default]` table that more keys can follow.
    pub fn config(&self) -> String {
        config_for(&self.url) + if self.is_like_fly() { AS_FLY } else { "" }
    }

    pub fn port(&self) -> u16 {
        self.url.rsplit(':').next().unwrap().parse().unwrap()
    }

    fn is_like_fly(&self) -> bool {
        self.arguments.iter().any(|argument| argument == "--no-extensions")
    }
}

pub fn config_for(url: &str) -> String {
    format!("[sandboxes.default]\nbackend = 'sprites'\nurl = '{url}'\ntoken = '{TOKEN}'\n")
}

async fn launch(folder: &Scratch, account: Account, arguments: &[String]) -> Daemon {
    let mut command = account.glovebox(folder);
    let mut daemon =
        Daemon::spawn(command.args(arguments).env("GLOVEBOX_SANDBOX_TOKEN", TOKEN), folder.join("host.log"));
    daemon.line_after("listening on ").await.expect("the host did not start");
    daemon
}

pub async fn connect(url: &str, token: &str) -> Sprites {
    let endpoint = Endpoint { url: url.parse().unwrap(), token: token.into() };
    Sprites::connect(crate::http(), tokio::sync::watch::channel(Some(endpoint)).1).await.unwrap()
}

pub async fn connect_to_fly(url: &str, token: &str) -> Sprites {
    let http = if url.starts_with("https") { reqwest::Client::builder() } else { crate::http() };
    Sprites::connect_to_fly(http, Endpoint { url: url.parse().unwrap(), token: token.into() }).await.unwrap()
}

pub async fn run(sandbox: &dyn Sandbox, command: Command) -> (Exit, String) {
    let mut output = Vec::new();
    let exit = sandbox.run(command, &mut |bytes| output.extend(bytes), &CancellationToken::new()).await.unwrap();
    (exit, String::from_utf8_lossy(&output).into_owned())
}

/// The output of a script that must succeed, without the last line break.
pub async fn sh(sandbox: &dyn Sandbox, script: &str) -> String {
    let (exit, output) = run(sandbox, Command::new(script)).await;
    assert_eq!(exit.code, Some(0), "{script}: {output} {exit:?}");
    output.trim_end().to_owned()
}
