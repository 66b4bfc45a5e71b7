//! `docker compose` on a copy of the checkout, with the images of `scripts/stand-in-images`.

use std::process::Command;

use crate::client::Client;
use crate::process::{Scratch, run};
use crate::{build_dir, free_port, tool};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub struct Compose {
    pub folder: Scratch,
    pub port: u16,
    name: String,
}

impl Compose {
    /// With `GLOVEBOX_TEST_REAL_BUILD` set, the Dockerfile compiles the binary itself.
    pub fn prepare() -> Self {
        let prebuilt = std::env::var_os("GLOVEBOX_TEST_REAL_BUILD").is_none().then(|| build_dir().join("glovebox"));
        run(Command::new(format!("{ROOT}/scripts/stand-in-images")).args(prebuilt));
        let (folder, port) = (Scratch::default(), free_port());
        let copy = r#"git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$0""#;
        run(Command::new("bash").current_dir(ROOT).args(["-c", copy]).arg(&*folder));
        Self { folder, port, name: format!("glovebox-test-{port}") }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    fn command(&self) -> Command {
        let mut command = Command::new("bash");
        command.current_dir(&*self.folder).env("COMPOSE", tool("hosting/bin/docker-compose"));
        command.envs(
            ["ALERTMANAGER", "DEBIAN", "POSTGRES", "PROMETHEUS", "RUST"]
                .map(|name| (format!("{name}_IMAGE"), format!("glovebox-stand-in/{}", name.to_lowercase()))),
        );
        command.env("COMPOSE_PROJECT_NAME", &self.name).env("GLOVEBOX_PORT", self.port.to_string());
        // The builder that needs no plug-in, on the host's network.
        command.env("DOCKER_BUILDKIT", "0").env("GLOVEBOX_BUILD_NETWORK", "host").arg("-ec");
        command
    }

    /// Runs shell code in which `docker compose` is this project's.
    pub async fn sh(&self, script: &str) -> String {
        let mut command = self.command();
        command.arg(format!("set -o pipefail\n{}", script.replace("docker compose", r#""$COMPOSE""#)));
        tokio::task::spawn_blocking(move || run(&mut command)).await.unwrap().trim().to_owned()
    }

    /// By the link in the log.
    pub async fn local_user(&self) -> Client {
        let (log, client) = (self.sh("docker compose logs server").await, Client::new(&self.url()));
        let link = log.rsplit("Sign in at ").next().unwrap().lines().next().unwrap();
        assert_eq!(client.visit(link).await.status(), 200);
        client
    }
}

impl Drop for Compose {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.command().arg(r#""$COMPOSE" logs --tail 30 >&2"#).status().ok();
        }
        // Only the tags go, so that the next run finds the layers.
        let untag = r#"docker image ls -q --filter "reference=$COMPOSE_PROJECT_NAME-*" --format '{{.Repository}}' | xargs -r docker image rm --no-prune"#;
        self.command().arg(format!(r#""$COMPOSE" down --volumes --timeout 2; {untag}"#)).output().ok();
    }
}
