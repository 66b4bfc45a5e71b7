//! Hand-off: a copy of a session that belongs to whoever asks for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::commands::{Reply, SessionCommand};
use super::routing::Holder;
use super::unfinished::{Cause, Unfinished};
use super::{Result, Router, SessionDeps, SessionError};
use crate::auth::ReadableSession;
use crate::event::{EventKind, Outcome, Reason, StoredEvent};
use crate::id::SessionId;
use crate::sandbox::{ChangesChoice, SandboxError};
use crate::store::{BlobError, Blobs, KeptChanges, LastSeen, SavedFile, SessionRow};

const BATCH: i64 = 200;
const ATTEMPTS: usize = 3;
const COPIED: Cause = Cause {
    call: "[This was still running when the session was copied, so its outcome is not known here.]",
    approval: "it was still waiting when the session was copied",
};

pub async fn fill_or_remove(
    router: &Arc<Router>,
    copy_id: &SessionId,
    original: &ReadableSession,
    changes: Option<ChangesChoice>,
) -> Result<()> {
    let filled = fill(router, copy_id, original, changes).await;
    if filled.is_err() {
        router.deps.store.delete_unfinished_copy(copy_id).await?;
        router.deps.blobs.delete_discarded().await?;
    }
    filled
}

/// The copy comes into view with the original's event that tells of it.
async fn fill(
    router: &Arc<Router>,
    copy_id: &SessionId,
    original: &ReadableSession,
    changes: Option<ChangesChoice>,
) -> Result<()> {
    let Holder::Here(active) = router.find_holder(copy_id).await? else { return Err(SessionError::NoLease) };
    let from = original.session();
    let _alone = active.performing.lock().await;
    let kept_changes = copy_all_files(router, original, copy_id, changes).await?;
    copy_events(&router.deps, from, copy_id, active.log.lease.fence).await?;
    let link = EventKind::CopiedFrom {
        session_id: from.id.clone(),
        title: from.title.clone(),
        owner: from.owner_name(),
        kept_changes,
    };
    active.record(&original.user().actor(), link).await?;
    router.perform(original, SessionCommand::NoteCopy { session_id: copy_id.clone() }).await.map(drop)
}

/// The original is not held up meanwhile, so a file may be replaced under way. Returns how many changes came along.
async fn copy_all_files(
    router: &Arc<Router>,
    original: &ReadableSession,
    to: &SessionId,
    changes: Option<ChangesChoice>,
) -> Result<Option<i64>> {
    let SessionDeps { store, blobs, .. } = &*router.deps;
    let from = original.session();
    // A task's sandbox also holds the work of sessions that were never shared.
    let is_wanted = changes != Some(ChangesChoice::Discard) && (original.is_own() || from.task().is_none());
    // What an alert's text has left in a sandbox must not come to run as a person.
    let is_wanted = is_wanted && !from.owner.is_unattended();
    for _ in 0..ATTEMPTS {
        let reply = if is_wanted {
            router.perform(original, SessionCommand::KeepChanges { changes }).await?
        } else {
            Reply::Nothing
        };
        let kept = if let Reply::Changes(kept) = reply { Some(kept) } else { None };
        let attachments = store.attachments(&from.id, 0).await?;
        let saved = store.saved_files(&from.id).await?;
        let copied = blobs.copy_all(&from.id, to).await?;
        let all_there = attachments.iter().all(|file| copied.contains(&file.blob_key))
            && saved.iter().all(|file| copied.contains(&Blobs::key(&from.id, &file.id)));
        let handed_over = match kept.filter(|_| all_there) {
            Some(kept) => {
                // The copy numbers its attachments anew.
                let earlier = attachments.iter().filter(|file| file.version <= kept.attachments_version).count();
                let kept = KeptChanges { attachments_version: earlier as i64, ..kept };
                router.deps.view(from).copy_changes_to(kept, to, original.is_own()).await
            }
            None => Ok(None),
        };
        if !all_there || matches!(handed_over, Err(SandboxError::Blob(BlobError::Missing))) {
            blobs.delete_all_of(to).await?;
            continue;
        }
        for file in attachments {
            store.save_attachment(to, &file.name, &Blobs::key_in(to, &file.blob_key), file.size, &file.image).await?;
        }
        for file in saved {
            let file = match original.is_own() {
                true => Some(file),
                false => router.deps.view(from).hand_over_saved(file, to).await?,
            };
            let Some(file) = file else { continue };
            store.add_saved_file(to, &SavedFile { last_seen: LastSeen::WANTED.to_owned(), ..file }).await?;
        }
        return Ok(handed_over?.map(|kept| kept.count));
    }
    Err(SessionError::Changing)
}

/// Whatever was under way is ended in the copy.
async fn copy_events(
    SessionDeps { store, catalog, .. }: &SessionDeps,
    original: &SessionRow,
    copy_id: &SessionId,
    fence: i64,
) -> Result<()> {
    let mut open = Unfinished::default();
    let mut turns = BTreeSet::new();
    let mut jobs = BTreeSet::new();
    for after in (0..original.last_seq).step_by(BATCH as usize) {
        let mut stored_events = store.stored_between(&original.id, after, original.last_seq.min(after + BATCH)).await?;
        for stored in &mut stored_events {
            stored.event = catalog.for_others(stored.event.clone());
            stored.model_state = std::mem::take(&mut stored.model_state).for_others();
            open.note(stored, &COPIED);
            match &stored.event.kind {
                EventKind::UserMessage { .. } => turns.insert(stored.event.turn_id.clone()),
                EventKind::TurnFinished { .. } => turns.remove(&stored.event.turn_id),
                EventKind::JobStarted { job_id, .. } => jobs.insert(job_id.clone()),
                EventKind::JobFinished { job_id, .. } => jobs.remove(job_id),
                _ => continue,
            };
        }
        store.append_copies(copy_id, fence, &stored_events).await?;
    }
    let jobs = jobs
        .into_iter()
        .map(|job_id| StoredEvent::new(EventKind::JobFinished { job_id, outcome: Outcome::failure(COPIED.call) }));
    let turns = turns.into_iter().flatten().map(|turn_id| {
        let detail = Some("The session was copied before this turn had ended.".to_owned());
        StoredEvent::new(EventKind::TurnFinished { reason: Reason::Interrupted, detail, usage: None }).in_turn(&turn_id)
    });
    let endings: Vec<_> = open.endings().chain(jobs).chain(turns).collect();
    Ok(store.append_copies(copy_id, fence, &endings).await?)
}
