//! A sandbox's checkpoints. A file that has not changed is held once.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use bashkit::{InMemoryFs, VfsEntry, VfsEntryKind, VfsSnapshot};

use super::Settings;
use crate::{ChangeKind, ChangeList, Changes, Error};

/// What an entry costs besides its content, roughly.
const OVERHEAD: usize = 128;

type State = BTreeMap<PathBuf, Arc<VfsEntry>>;

#[derive(Default)]
pub struct History {
    /// Newest first.
    states: VecDeque<(String, Arc<State>)>,
    taken: u64,
}

/// A folder has none.
fn content(entry: &VfsEntry) -> Option<&[u8]> {
    match &entry.kind {
        VfsEntryKind::File { content } => Some(content),
        VfsEntryKind::Symlink { target } => Some(target.as_os_str().as_encoded_bytes()),
        VfsEntryKind::Fifo => Some(&[]),
        VfsEntryKind::Directory => None,
    }
}

fn is_same(a: &VfsEntry, b: &VfsEntry) -> bool {
    std::mem::discriminant(&a.kind) == std::mem::discriminant(&b.kind) && a.mode == b.mode && content(a) == content(b)
}

/// The files now, sharing with `earlier` all that is the same.
fn capture(files: &InMemoryFs, earlier: &State) -> State {
    let keep = |entry: &VfsEntry| {
        let same = earlier.get(&entry.path).filter(|old| is_same(old, entry));
        (entry.path.clone(), same.cloned().unwrap_or_else(|| Arc::new(entry.clone())))
    };
    files.snapshot().entries().iter().map(keep).collect()
}

impl History {
    pub fn ids(&self, settings: &Settings) -> Vec<String> {
        self.states.iter().take(self.count_listed(settings)).map(|(id, _)| id.clone()).collect()
    }

    fn count_listed(&self, settings: &Settings) -> usize {
        self.count_within(settings.disk).clamp(2, settings.checkpoints.max(2))
    }

    fn find(&self, id: &str) -> Result<&State, Error> {
        self.states.iter().find(|(own, _)| own == id).map(|(_, state)| &**state).ok_or_else(|| Error::no_checkpoint(id))
    }

    pub fn save(&mut self, files: &InMemoryFs, settings: &Settings) -> String {
        let latest = self.states.front().map(|(_, state)| state.clone()).unwrap_or_default();
        let state = capture(files, &latest);
        let is_unchanged =
            state.len() == latest.len() && state.values().zip(latest.values()).all(|(a, b)| Arc::ptr_eq(a, b));
        self.taken += 1;
        let id = format!("v{}", self.taken);
        // All that was listed stays, because an undo saves the present before it goes back.
        self.states.truncate(self.count_listed(settings));
        self.states.push_front((id.clone(), if is_unchanged { latest } else { Arc::new(state) }));
        id
    }

    /// How many of the newest fit in `room` bytes.
    fn count_within(&self, room: u64) -> usize {
        let (mut states, mut entries, mut used) = (HashSet::new(), HashSet::new(), 0);
        let fits = |(_, state): &&(String, Arc<State>)| {
            if states.insert(Arc::as_ptr(state)) {
                let new = state.values().filter(|entry| entries.insert(Arc::as_ptr(entry)));
                used += state.len() * OVERHEAD + new.filter_map(|entry| content(entry)).map(<[u8]>::len).sum::<usize>();
            }
            used as u64 <= room
        };
        self.states.iter().take_while(fits).count()
    }

    pub fn snapshot(&self, id: &str) -> Result<VfsSnapshot, Error> {
        Ok(VfsSnapshot::from_entries(self.find(id)?.values().map(|entry| VfsEntry::clone(entry)).collect()))
    }

    pub fn changes_since(&self, id: &str, files: &InMemoryFs) -> Result<Changes, Error> {
        let before = self.find(id)?;
        let (after, mut list) = (capture(files, before), ChangeList::default());
        for (path, entry) in before.iter().chain(&after).collect::<BTreeMap<_, _>>() {
            let (old, new) = (before.get(path), after.get(path));
            let kind = match (old, new) {
                (Some(old), Some(new)) if Arc::ptr_eq(old, new) => continue,
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Deleted,
                _ => ChangeKind::Changed,
            };
            let contents = [old, new].map(|side| side.and_then(|entry| content(entry)).unwrap_or_default());
            let slash = if content(entry).is_none() { "/" } else { "" };
            list.add(format!("{}{slash}", path.display()), kind, Some(contents));
        }
        Ok(list.changes)
    }
}
