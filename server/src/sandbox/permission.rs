//! What must hold before a command runs or a file is written. Where nothing is isolated, the gate is asked.

use std::path::{Component, Path};

use futures_util::FutureExt;
use sandbox_client::{Error, FileInfo, FileKind, Sandbox};
use tokio_util::sync::CancellationToken;

use super::{Result, SandboxError, SandboxHandle};
use crate::gate::{Action, CallContext, WriteTarget, denied_by};

impl SandboxHandle<'_> {
    /// `action` is what the command would be on the machine itself.
    pub async fn permit_code(&self, action: Action<'_>, call: CallContext<'_>, stop: &CancellationToken) -> Result<()> {
        if let Some(pattern) = denied_by(&self.session.project()?.config.deny_commands, call.command) {
            return Err(SandboxError::Denied(pattern.clone()));
        }
        if self.is_isolated() { Ok(()) } else { self.ask_gate(action, call, stop).await }
    }

    /// The call's command is what the user is shown of the change.
    pub async fn permit_write(&self, path: &str, call: CallContext<'_>, stop: &CancellationToken) -> Result<()> {
        if self.is_isolated() {
            return Ok(());
        }
        let path = self.absolute(path).await?;
        let is_odd =
            |part: Component<'_>| part == Component::ParentDir || part.as_os_str().eq_ignore_ascii_case(".git");
        let target = match Path::new(&path).starts_with("/workspace") && !Path::new(&path).components().any(is_odd) {
            true if self.surely_crosses_no_link(self.sandbox()?, Path::new(&path)).await => WriteTarget::InProject,
            true => WriteTarget::ThroughLink,
            false => WriteTarget::Outside,
        };
        let command = &format!("Write to {path}:\n{}", call.command);
        self.ask_gate(Action::LocalWrite(target), CallContext { command, ..call }, stop).await
    }

    async fn ask_gate(&self, action: Action<'_>, call: CallContext<'_>, stop: &CancellationToken) -> Result<()> {
        let redactor = self.session.redactor().await?;
        let stopped = stop.cancelled().map(|()| "the turn was stopped");
        let verdict = self.gate(call, &[], &redactor)?.decide(action, stopped).await?;
        verdict.refusal.map_or(Ok(()), |cause| Err(SandboxError::NotApproved { reason: verdict.reason, cause }))
    }

    /// A source is itself a link in `/workspace`, which does not count.
    async fn surely_crosses_no_link(&self, sandbox: &dyn Sandbox, path: &Path) -> bool {
        let sources = self.session.project().into_iter().flat_map(|project| &project.config.sources);
        let own: Vec<_> = sources.map(|source| Path::new("/workspace").join(&source.name)).collect();
        for ancestor in
            path.ancestors().take_while(|ancestor| *ancestor != "/workspace" && !own.iter().any(|own| own == ancestor))
        {
            let (Some(folder), Some(name)) = (ancestor.parent(), ancestor.file_name()) else { return false };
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
