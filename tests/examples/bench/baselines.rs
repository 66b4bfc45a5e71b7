//! The alternatives, through their command lines, on the same base system and source tree.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use glovebox_tests::docker::{Image, OwnEngine, usual_host};
use glovebox_tests::process::{is_root, run};

use crate::rig::{FIRST_COMMAND, Stage};

pub struct Docker {
    pub image: Image,
    source: String,
    _engine: Option<OwnEngine>,
}

impl Docker {
    /// As root it starts an engine with Docker's fastest storage driver, whatever the machine's has.
    pub async fn start(stage: &Stage) -> Self {
        let engine = if is_root() { Some(OwnEngine::start("overlay2").await) } else { None };
        let image = Image::of(&stage.base, &engine.as_ref().map_or_else(usual_host, |engine| engine.host.clone()));
        println!("{}", image.sh("docker info --format 'Docker {{.ServerVersion}}, {{.Driver}}'"));
        Self { image, source: stage.trees.join("default/app").display().to_string(), _engine: engine }
    }

    fn cli(&self, arguments: &[&str]) -> String {
        run(Command::new("docker").args(["--host", &self.image.host]).args(arguments)).trim().to_owned()
    }

    fn run(&self, image: &str) -> String {
        self.cli(&["run", "--detach", "--network", "none", "--workdir", "/workspace", image, "sleep", "3600"])
    }

    /// Returns the container.
    pub fn first_command(&self) -> String {
        let container = self.run(&self.image.name);
        self.cli(&["cp", &self.source, &format!("{container}:/workspace")]);
        self.exec(&container, FIRST_COMMAND);
        container
    }

    pub fn exec(&self, container: &str, script: &str) {
        self.cli(&["exec", "--env", "TOKEN=dummy", container, "bash", "-c", script]);
    }

    pub fn commit(&self, container: &str) -> String {
        self.cli(&["commit", container])
    }

    pub fn remove(&self, container: &str) {
        self.cli(&["rm", "--force", container]);
    }

    /// Returns the new container.
    pub fn undo_and_go_on(&self, container: &str, checkpoint: &str) -> String {
        self.remove(container);
        let container = self.run(checkpoint);
        self.exec(&container, "true");
        container
    }
}

/// It has `folder` at /mnt.
fn in_bubblewrap(stage: &Stage, folder: &Path) -> Command {
    let mut command = Command::new("bwrap");
    command.args(["--unshare-all", "--die-with-parent", "--new-session", "--ro-bind"]).arg(&stage.base).arg("/");
    command.args(["--proc", "/proc", "--dev", "/dev", "--ro-bind"]).arg(folder).arg("/mnt");
    command.env_clear().env("PATH", "/usr/bin:/bin");
    command
}

pub fn bubblewrap(stage: &Stage) -> Duration {
    let mut command = in_bubblewrap(stage, &stage.trees.join("default"));
    let began = Instant::now();
    run(command.args(["bash", "-c", "true"]));
    began.elapsed()
}

/// With the programs that a sandbox has, but on the machine's own network. Returns the output.
pub fn without_gate(stage: &Stage, folder: &Path, script: &str) -> String {
    run(in_bubblewrap(stage, folder).args(["--share-net", "bash", "-c", script]))
}
