//! Hand-off: a copy of a session that belongs to whoever asks for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::holding::Held;
use super::loose_ends::{Cause, LooseEnds};
use super::operation::Operation;
use super::{Result, Services, SessionError, Sessions, Task, Wish};
use crate::auth::Visible;
use crate::event::{Body, Entry, Outcome, Reason};
use crate::store::{BlobError, Blobs, KeptChanges, SavedFile, SessionRow, Stamp};
use crate::workspace::{Choice, WorkspaceError};

const BATCH: i64 = 200;
const ATTEMPTS: usize = 3;
const COPIED: Cause = Cause {
    call: "[This was still running when the session was copied, so its outcome is not known here.]",
    approval: "it was still waiting when the session was copied",
};

impl Sessions {
    pub async fn copy(self: &Arc<Self>, original: &Visible, changes: Option<Choice>) -> Result<SessionRow> {
        let (sessions, original) = (self.clone(), original.clone());
        tokio::spawn(async move {
            let (Services { store, blobs, cluster, .. }, from) = (&*sessions.services, original.session());
            let copy = sessions
                .insert(
                    original.user(),
                    Wish { project: Some(&from.project), title: &from.title, model: &from.model, task: Task::None },
                    &cluster.id(),
                )
                .await?;
            if let Err(error) = sessions.fill(&copy, &original, changes).await {
                store.delete_unfinished_copy(&copy.id).await?;
                blobs.delete_discarded().await?;
                return Err(error);
            }
            sessions.reread(&copy.id).await
        })
        .await?
    }

    /// Removes the copies that a server was making when it stopped.
    pub(super) async fn remove_abandoned_copies(&self) -> Result<()> {
        let Services { store, cluster, .. } = &*self.services;
        for (id, server_id) in store.unfinished_copies().await? {
            if server_id != cluster.id() && !cluster.others().await?.contains(&server_id) {
                store.delete_unfinished_copy(&id).await?;
            }
        }
        Ok(())
    }

    /// The copy comes into view with the original's event that tells of it.
    async fn fill(self: &Arc<Self>, copy: &SessionRow, original: &Visible, changes: Option<Choice>) -> Result<()> {
        let Held::Here(live) = self.hold(&copy.id).await? else { return Err(SessionError::Unheld) };
        let (from, _alone) = (original.session(), live.operating.lock().await);
        let kept_changes = self.copy_all_files(original, &copy.id, changes).await?;
        copy_events(&self.services, from, &copy.id).await?;
        let link = Body::CopiedFrom {
            session_id: from.id.clone(),
            title: from.title.clone(),
            owner: from.owner_name(),
            kept_changes,
        };
        live.record(original.user().name(), link).await?;
        self.operate(original, Operation::NoteCopy { session_id: copy.id.clone() }).await
    }

    /// The original is not held up meanwhile, so a file may be replaced under way. Returns how many changes came along.
    async fn copy_all_files(
        self: &Arc<Self>,
        original: &Visible,
        to: &str,
        changes: Option<Choice>,
    ) -> Result<Option<i64>> {
        let (Services { store, blobs, .. }, from) = (&*self.services, original.session());
        // A task's sandbox also holds the work of sessions that were never shared.
        let is_wanted = changes != Some(Choice::Discard) && (original.is_own() || from.task().is_none());
        for _ in 0..ATTEMPTS {
            let mut kept: Option<KeptChanges> = None;
            if is_wanted {
                kept = self.operate(original, Operation::KeepChanges { changes }).await?;
            }
            let (attachments, saved) = (store.attachments(&from.id, 0).await?, store.saved_files(&from.id).await?);
            let copied = blobs.copy_all(&from.id, to).await?;
            let all_there = attachments.iter().all(|file| copied.contains(&file.blob_key))
                && saved.iter().all(|file| copied.contains(&Blobs::key(&from.id, &file.id)));
            let handed_over = match kept.filter(|_| all_there) {
                Some(kept) => {
                    // The copy numbers its attachments anew.
                    let earlier = attachments.iter().filter(|file| file.version <= kept.attachments_version).count();
                    let kept = KeptChanges { attachments_version: earlier as i64, ..kept };
                    self.look_at(from).hand_over(kept, to, original.is_own()).await
                }
                None => Ok(None),
            };
            if !all_there || matches!(handed_over, Err(WorkspaceError::Blob(BlobError::Missing))) {
                blobs.delete_all_of(to).await?;
                continue;
            }
            for file in attachments {
                store
                    .save_attachment(to, &file.name, &Blobs::key_in(to, &file.blob_key), file.size, &file.image)
                    .await?;
            }
            for file in saved {
                let file = match original.is_own() {
                    true => Some(file),
                    false => self.look_at(from).hand_over_saved(file, to).await?,
                };
                let Some(file) = file else { continue };
                store.add_saved_file(to, &SavedFile { stamp: Stamp::WANTED.to_owned(), ..file }).await?;
            }
            return Ok(handed_over?.map(|kept| kept.count));
        }
        Err(SessionError::Changing)
    }
}

/// Whatever was under way is ended in the copy.
async fn copy_events(Services { store, .. }: &Services, original: &SessionRow, copy_id: &str) -> Result<()> {
    let (mut open, mut turns, mut jobs) = (LooseEnds::default(), BTreeSet::new(), BTreeSet::new());
    for after in (0..original.last_seq).step_by(BATCH as usize) {
        let mut entries = store.entries_between(&original.id, after, original.last_seq.min(after + BATCH)).await?;
        for entry in &mut entries {
            entry.event = entry.event.clone().for_others();
            entry.memo = std::mem::take(&mut entry.memo).for_others();
            open.note(entry, &COPIED);
            match &entry.event.body {
                Body::UserMessage { .. } => turns.insert(entry.event.turn_id.clone()),
                Body::TurnFinished { .. } => turns.remove(&entry.event.turn_id),
                Body::JobStarted { job_id, .. } => jobs.insert(job_id.clone()),
                Body::JobFinished { job_id, .. } => jobs.remove(job_id),
                _ => continue,
            };
        }
        store.append_copies(copy_id, &entries).await?;
    }
    let jobs =
        jobs.into_iter().map(|job_id| Entry::new(Body::JobFinished { job_id, outcome: Outcome::failure(COPIED.call) }));
    let turns = turns.into_iter().flatten().map(|turn_id| {
        let detail = Some("The session was copied before this turn had ended.".to_owned());
        Entry::new(Body::TurnFinished { reason: Reason::Interrupted, detail, usage: None }).in_turn(&turn_id)
    });
    let mut endings: Vec<_> = open.endings().chain(jobs).chain(turns).collect();
    endings.iter_mut().zip(original.last_seq + 1..).for_each(|(entry, seq)| entry.event.seq = Some(seq));
    Ok(store.append_copies(copy_id, &endings).await?)
}
