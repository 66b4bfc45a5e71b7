//! A sandbox's folder: its layers and checkpoints. Nothing here mounts or runs anything.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use glovebox_redact::Redactor;

use super::record::{self, Checkpoint, Identity, LAYERS_FOLDER, LayerId, Record, layer_path};
use crate::layers::{self, DiskUsage, OverlayMount, Stack};
use crate::machine::Machine;
use crate::machine::purge::purge;

/// Each layer slows every look-up of a path, and the kernel limits how many a mount can have.
const MERGE_AT_DEPTH: usize = 12;
/// Merging this many entries takes a few milliseconds.
const FEW_ENTRIES: u64 = 100;
/// Kept beyond the limit and not listed, so that the checkpoint which an undo takes first does not
/// expire the one that it goes back to.
const SPARE_CHECKPOINTS: usize = 1;
/// The most checkpoints that are appended before the record is written anew.
const REWRITE_EVERY: u32 = 256;
const WORK_FOLDER: &str = "w";

pub struct Storage {
    pub record: Record,
    pub home: PathBuf,
    machine: Arc<Machine>,
    /// Counts writes, to tell whether a sync covered them all. `None` when one did.
    unsynced: Option<u64>,
    /// Kept on disk, since a crash would fall back to them.
    synced_layers: BTreeSet<LayerId>,
    snapshot: Option<Snapshot>,
    /// The top under which clutter was last looked for.
    checked_top: Option<LayerId>,
    /// The most that can be hidden in each of these layers and those under it. It saves measuring all of them anew.
    most_hidden: BTreeMap<LayerId, u64>,
}

/// The latest copy of the top while commands ran on it. It does not count towards the disk limit, so that the
/// latest step can be undone however full the disk is.
#[derive(Clone, Copy)]
struct Snapshot {
    layer: LayerId,
    began: SystemTime,
    bytes: u64,
}

/// A record whose layers the next sync of the disk will cover.
pub struct SyncPoint {
    record: Record,
    writes: u64,
}

impl Storage {
    pub fn create(machine: Arc<Machine>, home: PathBuf, identity: Identity) -> io::Result<Self> {
        let record = Record::new(identity);
        layers::create_empty(&home.join(layer_path(record.top)), machine.privilege)?;
        record::mark_unsynced(&home, &machine.boot_id)?;
        record.save(&home)?;
        Ok(Self {
            record,
            home,
            machine,
            unsynced: Some(0),
            synced_layers: BTreeSet::new(),
            snapshot: None,
            checked_top: None,
            most_hidden: BTreeMap::new(),
        })
    }

    /// Also removes whatever a killed host left half made.
    pub fn load(machine: Arc<Machine>, home: PathBuf) -> io::Result<Self> {
        let loaded = Record::load(&home, &machine.boot_id)?;
        if loaded.crashed {
            layers::create_empty(&home.join(layer_path(loaded.record.top)), machine.privilege)?;
            loaded.record.save(&home)?;
            record::mark_unsynced(&home, &machine.boot_id)?;
        }
        let unsynced = loaded.unsynced.then_some(0);
        let storage = Self {
            record: loaded.record,
            home,
            machine,
            unsynced,
            synced_layers: loaded.synced_layers,
            snapshot: None,
            checked_top: None,
            most_hidden: BTreeMap::new(),
        };
        storage.remove_work_folders()?;
        storage.remove_unused_layers()?;
        Ok(storage)
    }

    pub fn top_path(&self) -> PathBuf {
        self.path_of(self.record.top)
    }

    fn path_of(&self, layer: LayerId) -> PathBuf {
        self.home.join(layer_path(layer))
    }

    pub fn stack(&self, layer: Option<LayerId>) -> Stack {
        let data_dir = Path::new("../..");
        let beneath = OverlayMount::BOTH.map(|half| {
            let shared = self.shared_layer().into_iter().map(|layer| layer.join(half.folder()));
            shared.chain(self.machine.base.folders()[half as usize].iter().map(|base| data_dir.join(base))).collect()
        });
        let own = self.record.chain(layer).map(layer_path).collect();
        Stack { home: self.home.clone(), own, beneath, privilege: self.machine.privilege }
    }

    /// Relative to the sandbox's folder.
    fn shared_layer(&self) -> Option<PathBuf> {
        self.record.identity.shared_layer.as_ref().map(|id| Path::new("../../layers").join(id))
    }

    /// A volatile mount cannot reuse a work folder. Relative to the sandbox's folder.
    pub fn fresh_work_folder(&self) -> PathBuf {
        Path::new(WORK_FOLDER).join(format!("{:08x}", rand::random::<u32>()))
    }

    pub fn remove_work_folders(&self) -> io::Result<()> {
        purge(&self.home.join(WORK_FOLDER))
    }

    /// Must come before anything changes the layers or the record.
    pub fn before_write(&mut self) -> io::Result<()> {
        if self.unsynced.is_none() {
            self.record.save(&self.home)?;
            record::mark_unsynced(&self.home, &self.machine.boot_id)?;
        }
        self.unsynced = Some(self.unsynced.unwrap_or(0) + 1);
        Ok(())
    }

    /// Applies `change` to a copy of the record, so that a failure leaves the sandbox as it was.
    pub fn commit<T>(&mut self, change: impl FnOnce(&Self, &mut Record) -> io::Result<T>) -> io::Result<T> {
        self.before_write()?;
        let mut draft = self.record.clone();
        let outcome = change(self, &mut draft).and_then(|value| {
            let known = draft.layers.len();
            draft.forget_unused_layers();
            // A new layer counts before those that it replaces are let go, since their files are its own then.
            let only_in = |own: &Record, other: &Record| {
                let layers = own.frozen().filter(|layer| !other.layers.contains_key(layer));
                DiskUsage::of(layers.map(|layer| self.path_of(layer))).map(|usage| usage.unshared_bytes)
            };
            let added = only_in(&draft, &self.record)?;
            let freed = only_in(&self.record, &draft)?;
            draft.frozen_bytes = (draft.frozen_bytes + added).saturating_sub(freed);
            draft.save(&self.home).map(|()| (value, draft.layers.len() < known))
        });
        if outcome.is_ok() {
            self.record = draft;
        }
        if !matches!(outcome, Ok((_, false))) {
            self.remove_unused_layers()?;
        }
        outcome.map(|(value, _)| value)
    }

    fn size_of(&self, layers: impl Iterator<Item = LayerId>) -> io::Result<u64> {
        Ok(DiskUsage::of(layers.map(|layer| self.path_of(layer)))?.bytes)
    }

    fn new_layer(&self, draft: &mut Record, parent: Option<LayerId>) -> io::Result<LayerId> {
        let layer = draft.add_layer(parent);
        layers::create_empty(&self.path_of(layer), self.machine.privilege)?;
        Ok(layer)
    }

    fn remove_unused_layers(&self) -> io::Result<()> {
        for entry in fs::read_dir(self.home.join(LAYERS_FOLDER))? {
            let entry = entry?;
            let layer = entry.file_name().to_str().and_then(|name| name.parse().ok());
            if !layer
                .is_some_and(|layer| self.record.layers.contains_key(&layer) || self.synced_layers.contains(&layer))
            {
                purge(&entry.path())?;
            }
        }
        Ok(())
    }

    pub fn top_is_empty(&self) -> io::Result<bool> {
        layers::is_empty(&self.top_path())
    }

    /// Makes the top read-only and puts a new one over it. It must not be mounted.
    pub fn freeze_top(&mut self) -> io::Result<()> {
        self.commit(|storage, draft| {
            draft.frozen_bytes += storage.size_of([draft.top].into_iter())?;
            draft.top = storage.new_layer(draft, Some(draft.top))?;
            Ok(())
        })?;
        self.snapshot = None;
        match self.count_to_merge()? {
            0 | 1 => Ok(()),
            count => self.merge(count, |stack| stack),
        }
    }

    /// How many of the layers under the top to merge. It stops at one that is over twice as large as all above it
    /// together. So the depth, and how often a file is merged, grow only with the logarithm of what is written.
    fn count_to_merge(&self) -> io::Result<usize> {
        let frozen = Vec::from_iter(self.record.chain(self.record.parent(self.record.top)));
        if frozen.len() < MERGE_AT_DEPTH {
            return Ok(0);
        }
        let mut entries = 0;
        for (count, layer) in frozen.iter().enumerate() {
            let most = if count == 0 { u32::MAX.into() } else { FEW_ENTRIES.max(2 * entries) };
            match layers::count_entries(&self.path_of(*layer), most)? {
                own if own > most => return Ok(count),
                own => entries += own,
            }
        }
        Ok(frozen.len())
    }

    /// Replaces the layers under the empty, unmounted top with one.
    pub fn flatten(&mut self) -> io::Result<()> {
        self.merge(usize::MAX, |stack| stack)
    }

    /// The same for so many of them, from the top down.
    fn merge(&mut self, count: usize, choose: impl FnOnce(Stack) -> Stack) -> io::Result<()> {
        self.commit(|storage, draft| {
            let merged = draft.parent(draft.top);
            let kept = draft.chain(merged).nth(count);
            let flat = storage.new_layer(draft, kept)?;
            layers::flatten(&choose(storage.stack(merged).owning_only(count)), &storage.path_of(flat))?;
            draft.checkpoints.iter_mut().filter(|same| same.layer == merged).for_each(|same| same.layer = Some(flat));
            draft.top = storage.new_layer(draft, Some(flat))?;
            Ok(())
        })
    }

    /// Copies the mounted top into a layer beside it, unless the last such copy is still true.
    pub fn snapshot_top(&mut self, secrets: &Redactor) -> io::Result<LayerId> {
        let began = layers::file_clock_now();
        let earlier = self.latest_snapshot();
        let top = DiskUsage::of([self.top_path()])?;
        if let Some(earlier) = earlier.filter(|earlier| top.last_change < earlier.began) {
            return Ok(earlier.layer);
        }
        self.before_write()?;
        let mut draft = self.record.clone();
        let copy = self.new_layer(&mut draft, self.record.parent(self.record.top))?;
        let earlier = earlier.map(|earlier| (self.path_of(earlier.layer), earlier.began));
        let room = self.machine.limits.disk.as_u64();
        let earlier = earlier.as_ref().map(|(path, began)| (path.as_path(), *began));
        let copied = layers::snapshot(&self.top_path(), &self.path_of(copy), earlier, room);
        let masked = copied.and_then(|()| layers::mask_files(&self.path_of(copy), secrets, began)?.check_whole());
        let usage = match masked.and_then(|()| DiskUsage::of([self.path_of(copy)])) {
            Ok(usage) => usage,
            Err(error) => return self.remove_unused_layers().and(Err(error)),
        };
        draft.frozen_bytes += usage.unshared_bytes;
        // The checkpoint that follows saves the record.
        self.record = draft;
        self.snapshot = Some(Snapshot { layer: copy, began, bytes: usage.bytes });
        Ok(copy)
    }

    fn latest_snapshot(&self) -> Option<Snapshot> {
        self.snapshot.filter(|snapshot| self.record.layers.contains_key(&snapshot.layer))
    }

    fn uncounted_bytes(&self) -> u64 {
        self.latest_snapshot().map_or(0, |snapshot| snapshot.bytes)
    }

    /// What the frozen layers take of the disk limit.
    pub fn counted_bytes(&self) -> u64 {
        self.record.frozen_bytes.saturating_sub(self.uncounted_bytes())
    }

    /// Makes older checkpoints give way to the latest copy of the top.
    pub fn expire_for_snapshot(&mut self) -> io::Result<()> {
        let Some(snapshot) = self.latest_snapshot() else { return Ok(()) };
        let allowed = self.machine.limits.disk.as_u64().saturating_sub(snapshot.bytes);
        // If the files alone are over the limit, copies must still not pile up.
        if self.counted_bytes() > allowed && self.expire_to_fit(allowed)?.is_none() {
            let mounted = self.size_of(self.record.chain(self.record.parent(self.record.top)))?;
            self.expire_to_fit(mounted)?;
        }
        Ok(())
    }

    pub fn add_checkpoint(&mut self, layer: Option<LayerId>, comment: Option<String>) -> io::Result<Checkpoint> {
        let Record { next_checkpoint: number, top, ref checkpoints, .. } = self.record;
        let checkpoint = Checkpoint { number, layer, created_at: SystemTime::now(), comment, left_behind: false };
        let excess = (checkpoints.len() + 1).saturating_sub(self.machine.limits.checkpoints + SPARE_CHECKPOINTS);
        let frees_nothing =
            checkpoints[..excess].iter().all(|old| checkpoints.get(excess).is_some_and(|kept| kept.layer == old.layer));
        if layer == self.record.parent(top) && frees_nothing && !number.is_multiple_of(REWRITE_EVERY) {
            self.before_write()?;
            self.record.append(&self.home, checkpoint.clone())?;
            self.record.checkpoints.drain(..excess);
            return Ok(checkpoint);
        }
        self.commit(|_, draft| {
            draft.push(checkpoint.clone());
            draft.checkpoints.drain(..excess);
            Ok(checkpoint)
        })
    }

    /// Whether the mounted layers hold much that later steps deleted or replaced. No expiry could free
    /// that until they are flattened. It looks once per top.
    pub fn has_hidden_data(&mut self) -> io::Result<bool> {
        let disk = self.machine.limits.disk.as_u64();
        if self.record.frozen_bytes < disk / 4 || self.checked_top.replace(self.record.top) == Some(self.record.top) {
            return Ok(false);
        }
        let Some(layer) = self.record.parent(self.record.top) else { return Ok(false) };
        self.most_hidden.retain(|layer, _| self.record.layers.contains_key(layer));
        let stack = self.stack(Some(layer));
        let beneath = self.record.parent(layer);
        let bound = match (self.most_hidden.get(&layer), beneath.and_then(|beneath| self.most_hidden.get(&beneath))) {
            (Some(known), _) => *known,
            (None, Some(earlier)) => earlier.saturating_add(layers::hidden_by_first(&stack)?),
            (None, None) => u64::MAX,
        };
        let hidden = match bound > disk / 16 {
            true => self.size_of(self.record.chain(Some(layer)))?.saturating_sub(layers::visible_bytes(&stack)?),
            false => bound,
        };
        self.most_hidden.insert(layer, hidden);
        Ok(hidden > disk / 16)
    }

    /// Expires as few checkpoints as bring the frozen layers within `allowed`: first those that an undo
    /// left behind, then the oldest. Returns how many, or `None` if even all would not do.
    pub fn expire_to_fit(&mut self, allowed: u64) -> io::Result<Option<usize>> {
        let Record { top, checkpoints, .. } = &self.record;
        let allowed = allowed.saturating_add(self.uncounted_bytes());
        let staying: BTreeSet<_> =
            self.record.chain(Some(*top)).chain(self.latest_snapshot().map(|snapshot| snapshot.layer)).collect();
        let costly = checkpoints.iter().filter(|old| old.layer.is_some_and(|layer| !staying.contains(&layer)));
        let mut victims: Vec<_> = costly.map(|old| (!old.left_behind, old.number)).collect();
        victims.sort_unstable();
        let without = |count: usize| {
            let mut draft = self.record.clone();
            draft.checkpoints.retain(|old| victims[..count].iter().all(|(_, number)| *number != old.number));
            draft.forget_unused_layers();
            draft
        };
        let too_big = |count: &usize| !self.size_of(without(*count).frozen()).is_ok_and(|size| size <= allowed);
        let count = Vec::from_iter(0..=victims.len()).partition_point(too_big);
        if count > victims.len() {
            return Ok(None);
        }
        let kept = without(count).checkpoints;
        self.commit(|_, draft| {
            draft.checkpoints = kept;
            Ok(())
        })?;
        // The running total is too high where a layer that was kept for a crash shared files with one that went.
        self.record.frozen_bytes = self.size_of(self.record.frozen())?;
        Ok(Some(count))
    }

    /// Drops the unmounted top, and starts a new one at `target`.
    pub fn reset_to(&mut self, target: &Checkpoint) -> io::Result<()> {
        self.snapshot = None;
        self.commit(|storage, draft| {
            for later in draft.checkpoints.iter_mut().filter(|later| later.number >= target.number) {
                later.left_behind = later.number > target.number;
            }
            draft.top = storage.new_layer(draft, target.layer)?;
            Ok(())
        })
    }

    /// The one layer that holds all of the sandbox's changes. The top must not be mounted.
    pub fn single_layer(&mut self) -> io::Result<PathBuf> {
        self.freeze_top()?;
        // The shared layer that it stands on goes in too, so that the new one stands on the base alone.
        let shared = self.shared_layer();
        self.merge(usize::MAX, |mut stack| {
            if let Some(shared) = shared {
                stack.own.push(shared);
                stack.beneath.iter_mut().for_each(|folders| drop(folders.remove(0)));
            }
            stack
        })?;
        Ok(self.path_of(self.record.parent(self.record.top).unwrap_or(self.record.top)))
    }

    pub fn sync_point(&self) -> Option<SyncPoint> {
        self.unsynced.map(|writes| SyncPoint { record: self.record.clone(), writes })
    }

    /// Notes that the disk was synced after `point`. `idle` is whether nothing has run since.
    pub fn synced(&mut self, point: SyncPoint, idle: bool) -> io::Result<()> {
        if !point.record.layers.keys().all(|layer| self.path_of(*layer).exists()) {
            return Ok(());
        }
        point.record.save_as_synced(&self.home)?;
        self.synced_layers = point.record.layers.into_keys().collect();
        if idle && self.unsynced == Some(point.writes) {
            record::mark_synced(&self.home)?;
            self.unsynced = None;
        }
        self.remove_unused_layers()
    }
}
