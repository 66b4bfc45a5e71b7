//! `glovebox serve`, in a scratch folder.

use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use tokio::sync::OnceCell;

use crate::client::{Client, Session};
use crate::host::Host;
use crate::kubernetes::Release;
use crate::process::{Account, Daemon, Scratch, binary, children_of, end_at_exit, memory_of, signal};
use crate::services::Postgres;
use crate::{assert_contains, eventually, free_port, write_files};

pub struct Server {
    daemon: Option<Daemon>,
    pub folder: Scratch,
    pub port: u16,
    pub account: Account,
    binary: PathBuf,
    pub env: Vec<(String, String)>,
    pub arguments: Vec<String>,
    /// What it printed for signing in.
    pub link: String,
    /// With `GLOVEBOX_TEST_DATABASE=postgres`, each server that names no database gets one of its own.
    postgres: Option<String>,
    shares_host: bool,
}

impl Server {
    /// Not started yet, so that files can be added and its address be registered.
    pub fn prepare() -> Self {
        let (folder, port) = (Scratch::default(), free_port());
        Self {
            daemon: None,
            folder,
            port,
            account: Account::Current,
            binary: binary(),
            env: Vec::new(),
            arguments: Vec::new(),
            link: String::new(),
            postgres: None,
            shares_host: false,
        }
    }

    pub async fn with(config: &str) -> Self {
        Self::prepare().start(config).await
    }

    /// Its sandboxes are on [`Host::shared`], since each new host must scan `/usr`. That is for tests that
    /// neither look into the host nor expect it to end with the server.
    pub async fn on_shared_host(config: &str) -> Self {
        Self::prepare().sharing_host().start(config).await
    }

    /// Another account, or a table of sandboxes in the configuration, still gets a host of its own.
    pub fn sharing_host(mut self) -> Self {
        self.shares_host = true;
        self
    }

    /// One server with no configuration, for the tests that stay inside sessions of their own.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Server> = OnceCell::const_new();
        SHARED.get_or_init(|| Self::until_exit("")).await
    }

    pub(crate) async fn until_exit(config: &str) -> Self {
        let server = Self::with(config).await;
        end_at_exit(server.id(), &server.folder);
        server
    }

    pub fn files(self, files: &[(&str, &str)]) -> Self {
        write_files(&self.folder, files);
        self
    }

    pub fn of_build(mut self, binary: PathBuf) -> Self {
        self.binary = binary;
        self
    }

    pub fn run_by(mut self, account: Account) -> Self {
        self.account = account;
        self
    }

    pub async fn start(mut self, config: &str) -> Self {
        self.restart_with(config).await;
        self
    }

    /// With `GLOVEBOX_TEST_BACKEND=kubernetes`, each server that names no backend gets that one.
    async fn write_config(&self, config: &str) {
        let is_on_kubernetes = std::env::var("GLOVEBOX_TEST_BACKEND").is_ok_and(|name| name == "kubernetes");
        let table = match config.contains("[sandboxes.") {
            false if is_on_kubernetes => format!("\n{}", Release::shared_table().await),
            false if self.shares_host && self.account == Account::Current => {
                format!("\n{}", Host::shared().await.config())
            }
            _ => String::new(),
        };
        write_files(&self.folder, &[("glovebox.toml", &format!("{config}{table}"))]);
    }

    pub async fn restart_with(&mut self, config: &str) {
        self.write_config(config).await;
        self.restart().await;
    }

    /// Sends SIGHUP, and returns what the server says to that.
    pub async fn reload(&self, config: &str) -> String {
        let before = self.log().len();
        self.write_config(config).await;
        signal(self.id(), Signal::HUP);
        eventually("the reload", async || {
            Some(self.log()[before..].to_owned()).filter(|log| log.contains(" is reloaded"))
        })
        .await
    }

    pub async fn reload_well(&self, config: &str) {
        assert_contains(&self.reload(config).await, "the configuration is reloaded");
    }

    pub async fn restart(&mut self) {
        assert!(self.launch().await, "the server did not start");
    }

    /// Returns what the server said as it refused to start.
    pub async fn refusal(&mut self, config: &str) -> String {
        write_files(&self.folder, &[("glovebox.toml", config)]);
        assert!(!self.launch().await, "the server started with:\n{config}");
        assert_eq!(self.daemon.as_mut().unwrap().exited().unwrap().code(), Some(1));
        self.log()
    }

    fn glovebox(&self) -> Command {
        let mut command = self.account.command(self.binary.clone(), &self.folder);
        command.envs(self.postgres.as_ref().map(|postgres| ("GLOVEBOX_DATABASE_URL", postgres))).envs(self.env.clone());
        command
    }

    /// For a test that is about the SQLite file itself.
    pub fn on_sqlite(mut self) -> Self {
        self.env.push(("GLOVEBOX_DATABASE_URL".into(), String::new()));
        self
    }

    async fn launch(&mut self) -> bool {
        self.interrupt();
        if self.postgres.is_none() && std::env::var("GLOVEBOX_TEST_DATABASE").is_ok_and(|name| name == "postgres") {
            self.postgres = Some(Postgres::new_shared_database().await);
        }
        let mut command = self.glovebox();
        command.args(["serve", "--listen", &format!("127.0.0.1:{}", self.port)]).args(&self.arguments);
        let daemon = self.daemon.insert(Daemon::spawn(&mut command, self.folder.join("server.log")));
        daemon.line_after("Sign in at ").await.map(|link| self.link = link).is_some()
    }

    pub fn kill(&mut self) {
        self.daemon.as_mut().unwrap().end(Signal::KILL);
    }

    /// Stops it without waiting for its turns.
    pub fn interrupt(&mut self) {
        self.daemon.iter_mut().for_each(|daemon| daemon.end(Signal::INT));
    }

    pub fn has_exited(&mut self) -> bool {
        self.daemon.as_mut().unwrap().exited().is_some()
    }

    /// Runs another subcommand on the same install, and returns whether it succeeded, with all that it printed.
    pub async fn command(&self, arguments: &[&str]) -> (bool, String) {
        let mut command = self.glovebox();
        command.args(arguments);
        let output = tokio::process::Command::from(command).output().await.unwrap();
        (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    }

    /// Runs a shell script in its folder, with a name for git.
    pub fn sh(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        bash.args(["-ec", &format!("{}\n{script}", crate::GIT_IDENTITY)]).current_dir(&*self.folder);
        crate::process::run(&mut bash).trim_end().to_owned()
    }

    /// Runs statements on its SQLite file, and returns the first column of the last one's rows.
    pub fn sql(&self, statements: &[&str]) -> String {
        let script = "import sqlite3, sys\ndb = sqlite3.connect('data/glovebox.db', timeout=60)\n\
                      for sql in sys.argv[1:]: rows = db.execute(sql).fetchall()\ndb.commit()\nprint(*(row[0] for row in rows))";
        let mut python = Command::new("/usr/bin/python3");
        crate::process::run(python.args(["-c", script]).args(statements).current_dir(&*self.folder))
            .trim_end()
            .to_owned()
    }

    pub fn id(&self) -> u32 {
        self.daemon.as_ref().unwrap().id()
    }

    pub fn host_id(&self) -> u32 {
        let is_host = |pid: &u32| {
            crate::holds(&std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default(), "sandbox-host")
        };
        children_of(self.id()).into_iter().find(is_host).unwrap()
    }

    /// The most that it has used, in KiB.
    pub fn peak_memory(&self) -> u64 {
        memory_of(self.id(), "VmHWM:")
    }

    pub fn log(&self) -> String {
        self.daemon.as_ref().unwrap().output()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The embedded host's data folder.
    pub fn host_dir(&self) -> PathBuf {
        assert!(!self.shares_host, "this server may have no host of its own");
        self.folder.join("data/hosts/default")
    }

    /// The names in a folder of the embedded host, such as `sandboxes` or `layers`.
    pub fn on_host(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.host_dir().join(folder)).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    pub fn stranger(&self) -> Client {
        Client::new(&self.url())
    }

    pub async fn local_user(&self) -> Client {
        let client = self.stranger();
        assert_eq!(client.visit(&self.link).await.status(), 200);
        client
    }

    pub async fn session(&self) -> Session {
        self.local_user().await.new_session().await
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.interrupt();
        if let Some(host) = Host::shared_if_started().filter(|_| self.shares_host && std::thread::panicking()) {
            host.daemon.print_last_output();
        }
    }
}
