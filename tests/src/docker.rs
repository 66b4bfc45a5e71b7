//! Small images on a real Docker engine, and an engine of the test's own that has gVisor.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use sandbox_client::docker::{Docker, Settings};

use crate::process::{Daemon, Scratch, run};
use crate::{base, json, until, write_files};

pub const TOOLS: &str =
    "bash cat chmod cp env find grep head id ls mkdir readlink rm sed setsid sleep stat touch tr wc";

/// Debian 12's gVisor takes any network namespace of a recent kernel for the machine's own, and refuses it.
const NO_NETWORK: &str = "--network=none";

pub fn usual_host() -> String {
    std::env::var("DOCKER_HOST").unwrap_or("unix:///var/run/docker.sock".into())
}

/// Dropping it removes all that was made from it.
pub struct Image {
    pub name: String,
    pub host: String,
}

impl Image {
    pub fn with(programs: &str) -> Self {
        Self::on(&usual_host(), programs)
    }

    pub fn on(host: &str, programs: &str) -> Self {
        let root = Scratch::default();
        base::build_with(&root, programs);
        write_files(&root, &[("etc/passwd", "root:x:0:0::/root:/bin/bash\n"), ("root/.keep", ""), ("tmp/.keep", "")]);
        Self::of(&root, host)
    }

    pub fn of(root: &Path, host: &str) -> Self {
        let image = Self { name: format!("glovebox-test-{}", rand::random::<u32>()), host: host.into() };
        image.sh(&format!("tar -c -C {} . | docker import --change \"LABEL test=$IMAGE\" - $IMAGE", root.display()));
        image
    }

    fn command(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-c", script]).env("DOCKER_HOST", &self.host).env("IMAGE", &self.name);
        command.env("OURS", format!("--filter=label=test={}", self.name));
        command
    }

    /// `$OURS` filters a list down to what was made from this image.
    pub fn sh(&self, script: &str) -> String {
        run(&mut self.command(script)).trim().to_owned()
    }

    /// A `[sandboxes.default]` table that more keys can follow.
    pub fn config(&self) -> String {
        format!("[sandboxes.default]\nbackend = 'docker'\nimage = '{}'\ndocker_host = '{}'\n", self.name, self.host)
    }

    pub async fn backend(&self, runtime: Option<&str>) -> Result<Docker, sandbox_client::Error> {
        let settings = Settings {
            host: Some(self.host.clone()),
            image: self.name.clone(),
            runtime: runtime.map(str::to_owned),
            memory: 512 << 20,
            disk: None,
            processes: 512,
            cpus: None,
            checkpoints: 5,
            cold_after: Duration::from_secs(600),
        };
        Docker::connect(settings, &format!("{}-probe", self.name)).await
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let script =
            "docker ps -aq $OURS | xargs -r docker rm -f; docker network ls -q $OURS | xargs -r docker network rm
                      docker images -aq $OURS | uniq | xargs -r docker rmi -f";
        self.command(script).output().ok();
    }
}

/// It takes root.
pub struct OwnEngine {
    pub host: String,
    _daemon: Daemon,
    _folder: Scratch,
}

impl OwnEngine {
    /// The runtime `runsc` is set up as the docs say. `runsc-private` keeps files to itself, as later versions do by default.
    pub async fn start(storage_driver: &str) -> Self {
        let folder = Scratch::default();
        let (place, runtime) = (
            |name| folder.join(name),
            |flags: &[&str]| json!({ "path": "/usr/bin/runsc", "runtimeArgs": ([flags, &[NO_NETWORK]].concat()) }),
        );
        let host = format!("unix://{}", place("socket").display());
        let config = json!({
            "hosts": [host], "data-root": place("data"), "exec-root": place("run"), "pidfile": place("pid"),
            "storage-driver": storage_driver, "bridge": "none", "iptables": false, "containerd-namespace": "glovebox-test",
            "runtimes": {
                "runsc": runtime(&["--overlay2=none", "--file-access=shared"]),
                "runsc-private": runtime(&["--overlay2=root:memory"]),
            },
        });
        write_files(&folder, &[("daemon.json", &config.to_string())]);
        // With a network and mounts of its own, it cannot disturb the machine's engine.
        let mut command = Command::new("unshare");
        command.args(["--net", "--mount", "dockerd", "--config-file"]).arg(place("daemon.json"));
        let daemon = Daemon::spawn(&mut command, place("log"));
        let answers =
            async || Command::new("docker").args(["--host", &host, "info"]).output().unwrap().status.success();
        until("the engine", answers).await;
        Self { host, _daemon: daemon, _folder: folder }
    }
}
