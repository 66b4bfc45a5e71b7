//! What must hold before a command runs or a file is written. Where nothing is isolated, the gate is asked.

use std::path::{Component, Path};

use futures_util::FutureExt;
use sandbox_client::{Error, FileInfo, FileKind, Sandbox};
use tokio_util::sync::CancellationToken;

use super::{Result, SandboxError, SandboxHandle};
use crate::gate::{Action, Origin, WritePlace, denied_by};

impl SandboxHandle<'_> {
    /// `action` is what the command would be on the machine itself.
    pub async fn permit_code(&self, action: Action<'_>, origin: Origin<'_>, stop: &CancellationToken) -> Result<()> {
        if let Some(pattern) = denied_by(&self.session.project()?.config.deny_commands, origin.command) {
            return Err(SandboxError::Denied(pattern.clone()));
        }
        if self.is_isolated() { Ok(()) } else { self.ask_gate(action, origin, stop).await }
    }

    /// The `origin`'s command is what the user is shown of the change.
    pub async fn permit_write(&self, path: &str, origin: Origin<'_>, stop: &CancellationToken) -> Result<()> {
        if self.is_isolated() {
            return Ok(());
        }
        let path = self.absolute(path).await?;
        let is_odd =
            |part: Component<'_>| part == Component::ParentDir || part.as_os_str().eq_ignore_ascii_case(".git");
        let place = match Path::new(&path).starts_with("/workspace") && !Path::new(&path).components().any(is_odd) {
            true if self.surely_crosses_no_link(self.sandbox()?, Path::new(&path)).await => WritePlace::InProject,
            true => WritePlace::ThroughLink,
            false => WritePlace::Outside,
        };
        let command = &format!("Write to {path}:\n{}", origin.command);
        self.ask_gate(Action::LocalWrite(place), Origin { command, ..origin }, stop).await
    }

    async fn ask_gate(&self, action: Action<'_>, origin: Origin<'_>, stop: &CancellationToken) -> Result<()> {
        let redactor = self.session.redactor().await?;
        let stopped = stop.cancelled().map(|()| "the turn was stopped");
        let verdict = self.gate(origin, &[], &redactor)?.decide(action, stopped).await?;
        verdict.refusal.map_or(Ok(()), |cause| Err(SandboxError::NotApproved { reason: verdict.reason, cause }))
    }

    /// A source is itself a link in `/workspace`, which does not count.
    async fn surely_crosses_no_link(&self, sandbox: &dyn Sandbox, path: &Path) -> bool {
        let sources = self.session.project().into_iter().flat_map(|project| &project.config.sources);
        let own: Vec<_> = sources.map(|source| Path::new("/workspace").join(&source.name)).collect();
        for place in path.ancestors().take_while(|place| *place != "/workspace" && !own.iter().any(|own| own == place))
        {
            let (Some(folder), Some(name)) = (place.parent(), place.file_name()) else { return false };
            // The disk may ignore case.
            let name = name.to_string_lossy().to_lowercase();
            let is_this_link = |file: &FileInfo| file.kind == FileKind::Link && file.name.to_lowercase() == name;
            match sandbox.list(&folder.to_string_lossy()).await {
                Ok(files) if !files.iter().any(is_this_link) => {}
                Err(Error::NoSuchFile { .. }) => {}
                _ => return false,
            }
        }
        true
    }
}
