//! What must hold before a command or a write. Where nothing is isolated, that can be the user's yes.

use std::path::{Component, Path};

use sandbox_client::{Error, FileInfo, FileKind};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::gate::legible;
use super::{Open, Workspace, WorkspaceError, caution};
use crate::clock;
use crate::event::{Body, Entry, Subject};

/// The call that asks.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub turn_id: &'a str,
    pub call_id: &'a str,
    pub stop: &'a CancellationToken,
}

impl Open<'_> {
    pub async fn admit_command(&self, script: &str, asker: Asker<'_>) -> Result<(), WorkspaceError> {
        self.refuse_if_denied(script)?;
        let reason = (!self.pool.backend.capabilities().isolated).then(|| caution::concern(script)).flatten();
        self.ask_if(reason, script, asker).await
    }

    pub async fn admit_python(&self, code: &str, asker: Asker<'_>) -> Result<(), WorkspaceError> {
        self.refuse_if_denied(code)?;
        let reason =
            (!self.pool.backend.capabilities().isolated).then(|| "a Python program can do anything".to_owned());
        self.ask_if(reason, code, asker).await
    }

    /// `content` is what the user is shown of the change.
    pub async fn admit_write(&self, path: &str, content: &str, asker: Asker<'_>) -> Result<(), WorkspaceError> {
        if self.pool.backend.capabilities().isolated {
            return Ok(());
        }
        let path = self.absolute(path).await?;
        let is_odd =
            |part: Component<'_>| part == Component::ParentDir || part.as_os_str().eq_ignore_ascii_case(".git");
        let is_own = Path::new(&path).starts_with("/workspace") && !Path::new(&path).components().any(is_odd);
        let reason = match is_own {
            true if self.surely_crosses_no_link(Path::new(&path)).await => None,
            true => Some("a link may lead it outside the project's own files".to_owned()),
            false => Some("it writes outside the project's own files".to_owned()),
        };
        self.ask_if(reason, &format!("Write to {path}:\n{content}"), asker).await
    }

    /// A source is itself a link in `/workspace`, which does not count.
    async fn surely_crosses_no_link(&self, path: &Path) -> bool {
        let sources = self.workspace.project().into_iter().flat_map(|project| &project.config.sources);
        let own: Vec<_> = sources.map(|source| Path::new("/workspace").join(&source.name)).collect();
        for place in path.ancestors().take_while(|place| *place != "/workspace" && !own.iter().any(|own| own == place))
        {
            let (Some(folder), Some(name)) = (place.parent(), place.file_name()) else { return false };
            // The disk may ignore case.
            let name = name.to_string_lossy().to_lowercase();
            let is_this_link = |file: &FileInfo| file.kind == FileKind::Link && file.name.to_lowercase() == name;
            match self.sandbox.list(&folder.to_string_lossy()).await {
                Ok(files) if !files.iter().any(is_this_link) => {}
                Err(Error::NoSuchFile { .. }) => {}
                _ => return false,
            }
        }
        true
    }

    async fn ask_if(&self, reason: Option<String>, command: &str, asker: Asker<'_>) -> Result<(), WorkspaceError> {
        let Some(reason) = reason else { return Ok(()) };
        let (Workspace { approvals, sink, .. }, patience) =
            (self.workspace, self.workspace.project()?.config.approval_timeout);
        let ((decisions, mut decided), redactor) = (mpsc::channel(1), self.redactor().await?);
        let listing = approvals.list(decisions);
        let (approval_id, call_id) = (listing.id.clone(), asker.call_id.to_owned());
        let reason = legible(&redactor.text(&reason));
        let subject = Subject::Command {
            command: legible(&redactor.text(command)),
            reason: reason.clone(),
            expires_at: clock::rfc3339(clock::now() + clock::millis(patience)),
        };
        let requested = Body::ApprovalRequested { approval_id: approval_id.clone(), call_id: call_id.clone(), subject };
        sink.record(Entry::new(requested).in_turn(asker.turn_id)).await?;

        let decision = match asker.stop.run_until_cancelled(tokio::time::timeout(patience, decided.recv())).await {
            Some(Ok(Some(decision))) => Ok(decision),
            Some(_) => Err("the user did not answer in time"),
            None => Err("the turn was stopped"),
        };
        drop((listing, decided));
        let (allow, lapse) = (decision.as_ref().is_ok_and(|decision| decision.allow), decision.as_ref().err().copied());
        let mut resolved =
            Entry::new(Body::ApprovalResolved { approval_id, call_id, allow, cause: lapse.map(str::to_owned) });
        resolved.event.actor = decision.as_ref().ok().map(|decision| decision.actor.clone());
        sink.record(resolved.in_turn(asker.turn_id)).await?;
        if let Ok(decision) = decision {
            decision.recorded.send(()).ok();
        }
        allow.then_some(()).ok_or(WorkspaceError::NotApproved { reason, cause: lapse.unwrap_or("the user denied it") })
    }
}
