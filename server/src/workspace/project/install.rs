//! The project as commands see it: its files unpacked, its `setup` run, its environment set.

use std::time::Duration;

use futures_util::StreamExt;
use sandbox_client::{Command, EnvName, Sandbox};
use tokio_util::sync::CancellationToken;

use super::bundle::Bundle;
use super::{Program, Progress, Project, StagingError, download};
use crate::config::Cli;
use crate::workspace::open::with_deadline;

/// Not `/usr/local/bin`: without root, a file of the same name there could not be replaced.
pub const BIN: &str = "/opt/glovebox/bin";
/// Copied into the home folder, whose path only the sandbox knows.
const HOME_TEMPLATE: &str = "/opt/glovebox/home";
const TIMEOUT: Duration = Duration::from_secs(30 * 60);
const OUTPUT_KEPT: usize = 4000;

/// There is no terminal, so nothing may page or prompt.
const UNATTENDED: [(&str, &str); 6] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_EDITOR", "true"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PYTHONUNBUFFERED", "1"),
];

/// Where a path that may start with `~` goes in the bundle.
pub fn in_bundle(target: &str) -> String {
    target.strip_prefix('~').map_or_else(|| target.to_owned(), |rest| format!("{HOME_TEMPLATE}{rest}"))
}

/// On Fly the user is not root, has sudo, and has no /workspace.
fn unpack_script() -> String {
    format!(
        r#"set -e
as_root=; [ "$(id -u)" = 0 ] || as_root='sudo -n'
$as_root mkdir -p /workspace/out {BIN} {HOME_TEMPLATE}
$as_root tar -x -f - -C / --no-same-owner --warning=no-timestamp
[ -z "$as_root" ] || $as_root chown -hR "$(id -u):$(id -g)" /workspace /opt/glovebox
find {HOME_TEMPLATE} -mindepth 1 -maxdepth 1 -exec cp -a -t "$HOME" {{}} +"#
    )
}

impl Project {
    /// A command with the project's settings and no credentials.
    pub fn command(&self, script: &str) -> Command {
        let defaults = UNATTENDED
            .iter()
            .filter_map(|(name, value)| Some((EnvName::try_from(name.to_string()).ok()?, (*value).into())));
        let settings = self.config.env.iter().map(|(name, value)| (name.clone(), value.as_str().into()));
        let prelude = format!("PATH={BIN}:$PATH; cd /workspace");
        let mut command = Command { prelude, env: defaults.collect(), ..Command::new(script) };
        self.wire_settings(&mut command);
        command.env.extend(settings);
        command
    }

    fn explain_misfits(&self) -> String {
        let explain = |cli: &Cli| {
            let file = cli.path.clone().unwrap_or_else(|| download::place(cli, &self.cache));
            Program::at(&file).explaining_script(BIN, &cli.name)
        };
        self.config.clis.iter().map(explain).collect::<Vec<_>>().join("\n")
    }

    pub(super) async fn install(
        &self,
        sandbox: &dyn Sandbox,
        bundle: &Bundle,
        progress: Progress<'_>,
    ) -> Result<(), StagingError> {
        let unpack = Command {
            stdin: Some(bundle.content().boxed()),
            ..Command::new([unpack_script(), self.wiring_script(), self.explain_misfits()].join("\n"))
        };
        run(sandbox, unpack, "Unpacking the project's files", progress).await?;
        match &self.config.setup {
            Some(setup) => run(sandbox, self.command(setup), "The project's `setup`", progress).await,
            None => Ok(()),
        }
    }
}

async fn run(
    sandbox: &dyn Sandbox,
    command: Command,
    what: &'static str,
    progress: Progress<'_>,
) -> Result<(), StagingError> {
    progress(what);
    let mut tail = Vec::new();
    let mut on_output = |bytes: &[u8]| {
        tail.extend_from_slice(bytes);
        tail.drain(..tail.len().saturating_sub(OUTPUT_KEPT));
        progress(&format!("{what}\n{}", String::from_utf8_lossy(&tail)));
    };
    let (stop, _deadline) = with_deadline(&CancellationToken::new(), TIMEOUT);
    let exit = sandbox.run(command, &mut on_output, &stop).await?;
    let ending = match exit.code {
        Some(0) => return Ok(()),
        Some(code) => format!("failed with exit code {code}"),
        None => format!("did not finish in {}", humantime::format_duration(TIMEOUT)),
    };
    let notes = exit.notices.iter().map(|notice| format!("\n[{}]", crate::workspace::explain(notice)));
    Err(StagingError::Script {
        what,
        ending,
        output: String::from_utf8_lossy(&tail).into_owned() + &notes.collect::<String>(),
    })
}
