//! Hand-off: a copy of a session that belongs to whoever asks for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::holding::Held;
use super::loose_ends::{Cause, LooseEnds};
use super::operation::Operation;
use super::{Result, Services, SessionError, Sessions, Task, Wish};
use crate::auth::Visible;
use crate::event::{Body, Entry, Outcome, Reason};
use crate::store::{Blobs, SavedFile, SessionRow, Stamp};

const BATCH: i64 = 200;
const ATTEMPTS: usize = 3;
const COPIED: Cause = Cause {
    call: "[This was still running when the session was copied, so its outcome is not known here.]",
    approval: "it was still waiting when the session was copied",
};

impl Sessions {
    pub async fn copy(self: &Arc<Self>, original: &Visible) -> Result<SessionRow> {
        let (sessions, original) = (self.clone(), original.clone());
        tokio::spawn(async move {
            let (Services { store, blobs, models, .. }, from) = (&*sessions.services, original.session());
            let model = if models.contains_key(&from.model) { from.model.as_str() } else { "" };
            let copy = sessions
                .create(
                    original.user(),
                    Wish { project: Some(&from.project), title: &from.title, model, task: Task::None },
                )
                .await?;
            if let Err(error) = sessions.fill(&copy, &original).await {
                blobs.delete_all_of(&copy.id).await?;
                store.delete_session(&copy.id).await?;
                return Err(error);
            }
            sessions.reread(&copy.id).await
        })
        .await?
    }

    async fn fill(self: &Arc<Self>, copy: &SessionRow, original: &Visible) -> Result<()> {
        let Held::Here(live) = self.hold(&copy.id).await? else { return Err(SessionError::Unheld) };
        let (from, _alone) = (original.session(), live.operating.lock().await);
        copy_events(&self.services, from, &copy.id).await?;
        copy_files(&self.services, &from.id, &copy.id).await?;
        let link =
            Body::CopiedFrom { session_id: from.id.clone(), title: from.title.clone(), owner: from.owner_name() };
        live.record(original.user().name(), link).await?;
        self.operate(original, Operation::NoteCopy { session_id: copy.id.clone() }).await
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

/// The original is not held up meanwhile, so a file may be replaced under way.
async fn copy_files(Services { store, blobs, .. }: &Services, from: &str, to: &str) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let (attachments, saved) = (store.attachments(from, 0).await?, store.saved_files(from).await?);
        let copied = blobs.copy_all(from, to).await?;
        let all_there = attachments.iter().all(|file| copied.contains(&file.blob_key))
            && saved.iter().all(|file| copied.contains(&Blobs::key(from, &file.id)));
        if !all_there {
            blobs.delete_all_of(to).await?;
            continue;
        }
        for file in attachments {
            store.save_attachment(to, &file.name, &Blobs::key_in(to, &file.blob_key), file.size, &file.image).await?;
        }
        for file in saved {
            store.add_saved_file(to, &SavedFile { stamp: Stamp::WANTED.to_owned(), ..file }).await?;
        }
        return Ok(());
    }
    Err(SessionError::Changing)
}
