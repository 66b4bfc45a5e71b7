//! What an investigation reads: a real Prometheus and Alertmanager, moto in the place of AWS, and real MCP servers.

use std::process::Command;

use crate::process::{Daemon, Scratch};
use crate::{free_port, tool, write_files};

/// A program that serves HTTP on loopback.
pub struct Running {
    pub daemon: Daemon,
    folder: Scratch,
    command: Command,
    pub port: u16,
    pub url: String,
}

impl Running {
    /// `{port}` in an argument is its port. It is ready once `ready_at` answers.
    pub async fn start(mut command: Command, arguments: &str, files: &[(&str, &str)], ready_at: &str) -> Self {
        let (folder, port) = (Scratch::default(), free_port());
        write_files(&folder, files);
        command.current_dir(&*folder).args(arguments.replace("{port}", &port.to_string()).split(' '));
        let (mut daemon, url) = (Daemon::spawn(&mut command, folder.join("log")), format!("http://127.0.0.1:{port}"));
        daemon.until_answering(&format!("{url}{ready_at}")).await;
        Self { daemon, folder, command, port, url }
    }

    /// After it has exited. Its output starts anew.
    pub async fn start_again(&mut self) {
        self.daemon = Daemon::spawn(&mut self.command, self.folder.join("log"));
        self.daemon.until_answering(&self.url).await;
    }
}

/// Its API for deleting series is on.
pub async fn prometheus(config: &str) -> Running {
    let files = [("prometheus.yml", config), ("rules.yml", include_str!("../../examples/rules.yml"))];
    let arguments = "--web.listen-address=127.0.0.1:{port} --web.enable-admin-api";
    Running::start(Command::new(tool("services/bin/prometheus")), arguments, &files, "/-/ready").await
}

pub async fn alertmanager(config: &str) -> Running {
    let arguments =
        "--web.listen-address=127.0.0.1:{port} --cluster.listen-address= --config.file=config.yml --storage.path=.";
    let program = ["/usr/bin/prometheus-alertmanager", "/usr/bin/alertmanager"]
        .into_iter()
        .find(|path| std::fs::exists(path).unwrap());
    Running::start(Command::new(program.unwrap()), arguments, &[("config.yml", config)], "/-/ready").await
}

pub fn python(script: &str) -> Command {
    let mut command = Command::new(tool("service-peers/bin/python"));
    command.env_clear().args(["-Bu", &format!("{}/{script}", env!("CARGO_MANIFEST_DIR"))]);
    command
}

/// `aws_server.py` says what it holds.
pub async fn moto() -> Running {
    let mut moto = Running::start(python("aws_server.py"), "{port}", &[], "/moto-api/").await;
    moto.daemon.line_after("checking signatures").await.unwrap();
    moto
}

/// `mcp_server.py`. With the old SDK it knows only the revision of 2025.
pub async fn mcp_server(issuer: &str, has_old_sdk: bool) -> Running {
    let mut command = python("mcp_server.py");
    command.envs(has_old_sdk.then(|| ("PYTHONPATH", tool("old-mcp"))));
    Running::start(command, &format!("{{port}} {issuer}"), &[], "/mcp").await
}

/// Grafana's own MCP server, for the Grafana at this address.
pub async fn mcp_grafana(grafana: &str) -> Running {
    let mut command = Command::new(tool("service-peers/bin/mcp-grafana"));
    command.env_clear().env("GRAFANA_URL", grafana);
    Running::start(command, "-t streamable-http -address 127.0.0.1:{port} -usage-stats disabled", &[], "/healthz").await
}

/// Keys of a project, by which its sandboxes can import the libraries in this folder of the tests' tools.
pub fn python_libraries(name: &str) -> String {
    format!("sources = [{{ path = '{}' }}]\nenv = {{ PYTHONPATH = '/workspace/{name}' }}\n", tool(name).display())
}
