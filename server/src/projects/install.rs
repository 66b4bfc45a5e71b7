//! The project as commands see it: its files unpacked, its `setup` run, its environment set.

use std::time::Duration;

use futures_util::StreamExt;
use sandbox_client::{Command, EnvName, ROOT, Sandbox, quoted};
use tokio_util::sync::CancellationToken;

use super::bundle::Bundle;
use super::{Program, Progress, Project, ProjectError, Result, baseline, download};
use crate::clock::with_deadline;
use crate::config::Cli;
use crate::gate::{Gate, Policy, gateway_channel};
use crate::pools::explain;

/// Not `/usr/local/bin`: without root, a file of the same name there could not be replaced.
pub const BIN: &str = "/opt/glovebox/bin";
/// Copied into the home folder, whose path only the sandbox knows.
pub(super) const HOME_TEMPLATE: &str = "/opt/glovebox/home";
const TIMEOUT: Duration = Duration::from_secs(30 * 60);
const OUTPUT_KEPT: usize = 4000;

/// There is no terminal, so nothing may page or prompt.
const UNATTENDED: [(&str, &str); 8] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_EDITOR", "true"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PYTHONUNBUFFERED", "1"),
    // An audit is a POST, which the gate knows for a read only at the usual paths.
    ("NPM_CONFIG_AUDIT", "false"),
    // A sandbox has at most 65,536 user ids, and an archive from OpenShift names larger ones.
    ("TAR_OPTIONS", "--no-same-owner"),
];

/// Where a path that may start with `~` goes in the bundle.
pub fn in_bundle(target: &str) -> String {
    target.strip_prefix('~').map_or_else(|| target.to_owned(), |rest| format!("{HOME_TEMPLATE}{rest}"))
}

impl Project {
    /// A command with the project's settings and no credentials.
    pub fn command(&self, script: &str) -> Command {
        let defaults = UNATTENDED
            .iter()
            .filter_map(|(name, value)| Some((EnvName::try_from(name.to_string()).ok()?, (*value).into())));
        let settings = self.config.env.iter().map(|(name, value)| (name.clone(), value.as_str().into()));
        let mut prelude = format!("PATH={ROOT}{BIN}:$PATH; cd {ROOT}/workspace");
        if let Some(case) = &self.config.case {
            // The folder is not there until `setup` has made it.
            prelude = format!("{}\n{prelude}; cd {} 2>/dev/null", case.exports, quoted(&case.work_dir));
        }
        let mut command = Command { prelude, env: defaults.collect(), ..Command::new(script) };
        self.add_settings(&mut command);
        command.env.extend(settings);
        command
    }

    fn explain_incompatible_clis(&self) -> String {
        let explain = |cli: &Cli| {
            let file = cli.path.clone().unwrap_or_else(|| download::cached_path(cli, &self.cache));
            Program::at(&file).explaining_script(BIN, &cli.name)
        };
        // On the machine itself, a CLI for that machine fits.
        self.config.clis.iter().filter(|_| self.capabilities().isolated).map(explain).collect::<Vec<_>>().join("\n")
    }

    pub(super) async fn install(&self, sandbox: &dyn Sandbox, bundle: &Bundle, progress: Progress<'_>) -> Result<()> {
        progress("Unpacking the project's files");
        unpack(sandbox, bundle).await?;
        let fill_home =
            format!("shopt -s dotglob nullglob; for file in {ROOT}{HOME_TEMPLATE}/*; do cp -a \"$file\" ~/; done");
        let steps = [self.cli_setup_script(), self.explain_incompatible_clis(), self.explain_incompatible_triage()];
        // On `local` and `virtual` there is often nothing to do, and a command would only delay each new session.
        if bundle.has_home_files || steps.iter().any(|step| !step.is_empty()) {
            let script = Command::new(format!("set -e\n{fill_home}\n{}", steps.join("\n")));
            self.run(sandbox, script, "Putting the project's files in place", progress).await?;
        }
        if let Some(setup) = &self.config.setup {
            let run = self.run(sandbox, self.command(setup), "The project's `setup`", progress);
            self.revoked.run_until_cancelled(run).await.ok_or(ProjectError::Reloaded)??;
        }
        Ok(baseline::record(sandbox).await?)
    }

    pub async fn run(
        &self,
        sandbox: &dyn Sandbox,
        command: Command,
        what: &'static str,
        progress: Progress<'_>,
    ) -> Result<()> {
        self.output_of(sandbox, command, what, progress).await.map(drop)
    }

    /// Returns the end of what the command printed.
    pub async fn output_of(
        &self,
        sandbox: &dyn Sandbox,
        command: Command,
        what: &'static str,
        progress: Progress<'_>,
    ) -> Result<String> {
        progress(what);
        let mut tail = Vec::new();
        let mut on_output = |bytes: &[u8]| {
            tail.extend_from_slice(bytes);
            tail.drain(..tail.len().saturating_sub(OUTPUT_KEPT));
            progress(&format!("{what}\n{}", String::from_utf8_lossy(&tail)));
        };
        let (stop, _deadline) = with_deadline(&CancellationToken::new(), TIMEOUT);
        let (gateway_end, channel) = gateway_channel();
        let gate =
            Gate::new(Policy { project: &self.config, credentials: &[], granted: &[], is_unattended: false }, None);
        let command = Command { gate: Some(gateway_end), ..command };
        let (exit, _) = tokio::join!(sandbox.run(command, &mut on_output, &stop), gate.serve_requests(channel));
        let exit = exit?;
        let ending = match exit.code {
            Some(0) => return Ok(String::from_utf8_lossy(&tail).into_owned()),
            Some(code) => format!("failed with exit code {code}"),
            None => format!("did not finish in {}", humantime::format_duration(TIMEOUT)),
        };
        let notes: String =
            exit.notices.iter().map(explain).chain(gate.into_notes()).map(|note| format!("\n[{note}]")).collect();
        Err(ProjectError::Script { what, ending, output: String::from_utf8_lossy(&tail).into_owned() + &notes })
    }
}

pub async fn unpack(sandbox: &dyn Sandbox, bundle: &Bundle) -> Result<()> {
    let unpacked = tokio::time::timeout(TIMEOUT, sandbox.unpack(bundle.content().boxed())).await;
    Ok(unpacked.map_err(std::io::Error::from)??)
}
