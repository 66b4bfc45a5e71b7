//! A real PostgreSQL, PgBouncer, S3 service and reverse proxy.

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tokio::sync::OnceCell;

use crate::process::{Daemon, Scratch, end_at_exit, not_as_root, run};
use crate::tls::Authority;
use crate::{free_port, http, tool, until, write_files};

pub struct Postgres {
    daemon: Daemon,
    folder: Scratch,
    pub port: u16,
    programs: PathBuf,
}

async fn launch(programs: &Path, folder: &Scratch, port: u16) -> Daemon {
    let mut command = not_as_root(&programs.join("postgres"));
    command.arg("-D").arg(folder.join("db")).args([
        "-h",
        "127.0.0.1",
        "-k",
        "",
        "-p",
        &port.to_string(),
        "-c",
        "fsync=off",
        "-c",
        "max_connections=400",
    ]);
    let mut daemon = Daemon::spawn(&mut command, folder.join("postgres.log"));
    daemon.line_after("ready to accept").await.unwrap();
    daemon
}

impl Postgres {
    pub async fn start() -> Self {
        Self::start_with(tool("peers/bin"), |_| {}).await
    }

    pub async fn of_version_15() -> Self {
        Self::start_with(tool("services/bin"), |_| {}).await
    }

    /// Version 15, whose read-only transactions are the easiest to leave. Every role but `glovebox` needs SCRAM, and TLS
    /// if there is an authority. With `GLOVEBOX_TEST_NEWEST_POSTGRES` set, it is the newest version.
    pub async fn with_passwords(authority: Option<&Authority>) -> Self {
        let is_newest = std::env::var_os("GLOVEBOX_TEST_NEWEST_POSTGRES").is_some();
        Self::start_with(tool(if is_newest { "peers/bin" } else { "services/bin" }), |data| {
            let kind = if authority.is_some() { "hostssl" } else { "host" };
            let rules = format!("host all glovebox all trust\n{kind} all all all scram-sha-256\n");
            write_files(data, &[("pg_hba.conf", &rules)]);
            let Some(authority) = authority else { return };
            for (from, to) in [("tls.pem", "server.crt"), ("tls.key", "server.key")] {
                run(Command::new("install").args(["-m600", &authority.path(from)]).arg(data.join(to)));
            }
            write_files(data, &[("postgresql.auto.conf", "ssl = on\n")]);
        })
        .await
    }

    async fn start_with(programs: PathBuf, set_up: impl Fn(&Path)) -> Self {
        let (folder, port) = (Scratch::default(), free_port());
        let options = ["--no-sync", "--username=glovebox", "--encoding=UTF8", "--no-locale"];
        run(not_as_root(&programs.join("initdb")).arg("-D").arg(folder.join("db")).args(options));
        set_up(&folder.join("db"));
        Self { daemon: launch(&programs, &folder, port).await, folder, port, programs }
    }

    /// The address of a new, empty database on the one PostgreSQL that all tests share.
    pub async fn new_shared_database() -> String {
        static SHARED: OnceCell<Postgres> = OnceCell::const_new();
        let start = || async {
            let postgres = Self::start().await;
            end_at_exit(postgres.daemon.id(), &postgres.folder);
            postgres
        };
        let postgres = SHARED.get_or_init(start).await;
        let name = format!("test_{}", rand::random::<u64>());
        postgres.sql(&format!("CREATE DATABASE {name}"));
        postgres.url(&name)
    }

    pub fn stop(&mut self) {
        self.daemon.end(Signal::INT);
    }

    pub async fn restart(&mut self) {
        self.stop();
        self.daemon = launch(&self.programs, &self.folder, self.port).await;
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://glovebox@127.0.0.1:{}/{database}", self.port)
    }

    pub fn config(&self) -> String {
        format!("database_url = '{}'\n", self.url("postgres"))
    }

    pub fn sql(&self, statement: &str) -> String {
        run(Command::new(tool("peers/bin/psql")).args([&self.url("postgres"), "-Atc", statement])).trim().to_owned()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// In front of a database, with these settings beside its defaults. Returns it with the configuration that uses it.
pub async fn pgbouncer(postgres: &Postgres, settings: &str) -> (Daemon, String) {
    let port = free_port();
    let (file, users) = (postgres.folder.join(format!("pgbouncer-{port}")), postgres.folder.join("users"));
    std::fs::write(&users, "\"glovebox\" \"\"\n").unwrap();
    let config = format!(
        "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = trust\nauth_file = {}\n{settings}\n",
        postgres.port,
        users.display()
    );
    std::fs::write(&file, config).unwrap();
    let mut daemon = Daemon::spawn(not_as_root("/usr/sbin/pgbouncer".as_ref()).arg(&file), file.with_extension("log"));
    daemon.line_after("process up").await.unwrap();
    (daemon, postgres.config().replace(&postgres.port.to_string(), &port.to_string()))
}

/// SeaweedFS, with a bucket `blobs`.
pub struct S3 {
    daemon: Daemon,
    _folder: Scratch,
    pub port: u16,
    filer: String,
}

impl S3 {
    pub async fn start() -> Self {
        let folder = Scratch::default();
        let credentials = r#"[{ "accessKey": "dummy-key-id", "secretKey": "dummy-secret-key" }]"#;
        let identity = format!(
            r#"{{ "identities": [{{ "name": "glovebox", "actions": ["Admin"], "credentials": {credentials} }}] }}"#
        );
        write_files(&folder, &[("s3.json", &identity)]);
        let mut command = Command::new(tool("hosting/bin/weed"));
        command.current_dir(&*folder).env("HOME", &*folder).args([
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-s3",
            "-s3.config=s3.json",
        ]);
        command.args([
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=32",
            "-s3.port.iceberg=0",
        ]);
        let ports = ["master", "volume", "filer", "s3"].map(|part| {
            let port = free_port();
            command.args([format!("-{part}.port={port}"), format!("-{part}.port.grpc={}", free_port())]);
            port
        });
        let mut daemon = Daemon::spawn(&mut command, folder.join("weed.log"));
        daemon.until_answering(&format!("http://127.0.0.1:{}/status", ports[3])).await;
        let (filer, client) = (format!("http://127.0.0.1:{}/buckets/blobs/", ports[2]), http().build().unwrap());
        let first = || client.put(format!("{filer}first")).body(vec![0; 4096]).send();
        until("the bucket", async || first().await.is_ok_and(|answer| answer.status().is_success())).await;
        Self { daemon, _folder: folder, port: ports[3], filer }
    }

    pub fn config(&self) -> String {
        format!(
            "[blobs]\nbucket = 'blobs'\nprefix = 'team'\nendpoint = 'http://127.0.0.1:{}'\n\
             access_key_id = 'dummy-key-id'\nsecret_access_key = 'dummy-secret-key'\n",
            self.port
        )
    }

    /// How many blobs a session has.
    pub async fn count(&self, session_id: &str) -> usize {
        let request = http()
            .build()
            .unwrap()
            .get(format!("{}team/{session_id}/", self.filer))
            .header("accept", "application/json");
        let listing: serde_json::Value = request.send().await.unwrap().json().await.unwrap_or_default();
        listing["Entries"].as_array().map_or(0, Vec::len)
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        self.daemon.end(Signal::KILL);
    }
}

/// Caddy, which gives each request to the next ready server, under `/tools/glovebox`.
pub struct Proxy {
    daemon: Daemon,
    _folder: Scratch,
}

impl Proxy {
    /// It takes the configuration from the docs.
    pub async fn start(port: u16, servers: [u16; 2]) -> Self {
        let example =
            include_str!("../../docs/scaling.md").split("```caddyfile\n").nth(1).unwrap().split("```").next().unwrap();
        let site = (example.replace("ops.example.com {", &format!("http://127.0.0.1:{port} {{\nbind 127.0.0.1")))
            .replace("one:8080 two:8080", &format!("127.0.0.1:{} 127.0.0.1:{}", servers[0], servers[1]));
        let folder = Scratch::default();
        write_files(&folder, &[("Caddyfile", &format!("{{\nadmin off\n}}\n{site}"))]);
        let mut command = Command::new(tool("hosting/bin/caddy"));
        let mut daemon = Daemon::spawn(
            command.arg("run").current_dir(&*folder).env_clear().env("HOME", &*folder),
            folder.join("caddy.log"),
        );
        daemon.until_answering(&format!("http://127.0.0.1:{port}/tools/glovebox/readyz")).await;
        Self { daemon, _folder: folder }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.daemon.end(Signal::KILL);
    }
}
