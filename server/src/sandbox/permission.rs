//! What must hold before a command runs or a file is written. Where nothing is isolated, the gate is asked.

use std::path::{Component, Path};
use std::time::Duration;

use futures_util::FutureExt;
use glovebox_redact::Redactor;
use sandbox_client::{Error, FileInfo, FileKind, Sandbox};
use tokio_util::sync::CancellationToken;

use super::{Result, SandboxError, SandboxHandle, SessionSandbox, with_timeout};
use crate::config::Credential;
use crate::credentials::{Grant, GrantedCredential};
use crate::gate::{Action, ApprovalContext, CallContext, Gate, Policy, WriteTarget, denied_by};
use crate::projects::Project;

const GRANT_TIMEOUT: Duration = Duration::from_secs(90);

impl SessionSandbox {
    /// Those of the owner's credentials for the project that are wanted.
    pub async fn grant<'a>(
        &self,
        project: &'a Project,
        is_wanted: impl Fn(&Credential) -> bool,
        stop: &CancellationToken,
    ) -> Result<Grant<'a>> {
        let all = &project.config.credentials;
        let own = &project.config_for(&self.owner).credentials;
        let is_wanted =
            |credential: &Credential| is_wanted(credential) && own.iter().any(|own| own.env == credential.env);
        with_timeout(GRANT_TIMEOUT, stop, async { Ok(self.deps.credentials.grant(&self.owner, all, is_wanted).await?) })
            .await
    }

    pub fn gate<'a>(
        &'a self,
        project: &'a Project,
        call: CallContext<'a>,
        granted: &'a [GrantedCredential<'a>],
        redactor: &'a Redactor,
    ) -> Gate<'a> {
        let session = ApprovalContext {
            call,
            actor: &self.actor,
            log: &*self.log,
            approvals: &self.approvals,
            groups: &*self.deps.auth,
            clients: &project.clients,
            redactor,
            config: &self.deps.config,
            project_name: &project.name,
        };
        // The gate knows all services, so that it can tell one that is out of reach from its neighbour on the same host.
        let project = &project.config;
        let is_unattended = self.owner.is_unattended();
        Gate::new(Policy { project, credentials: &project.credentials, granted, is_unattended }, Some(session))
    }

    /// Gives the commands that are running the network of the present configuration. Later ones get it as they begin.
    pub async fn update_network(&self) -> Result<()> {
        match self.open_existing().await? {
            Some(open) if !open.sandbox()?.is_asleep().await? => open.apply_network().await,
            _ => Ok(()),
        }
    }
}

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
        let project = self.session.project()?;
        let verdict = self.session.gate(&project, call, &[], &redactor).decide(action, stopped).await?;
        verdict.refusal.map_or(Ok(()), |cause| Err(SandboxError::NotApproved { reason: verdict.reason, cause }))
    }

    /// A source is itself a link in `/workspace`, which does not count.
    async fn surely_crosses_no_link(&self, sandbox: &dyn Sandbox, path: &Path) -> bool {
        let project = self.session.project();
        let sources = project.iter().flat_map(|project| &project.config.sources);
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
