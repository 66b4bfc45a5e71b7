//! What is known of a sandbox, on disk. Replacing this file is what commits any change to its layers.
//!
//! Mounts are `volatile`, so a crash of the machine can leave recent writes half done. A durable
//! marker is set before any write, and cleared after a sync. A marker from an earlier boot means
//! that only the synced record can be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sandbox_protocol::wire::NetworkPolicy;
use serde::{Deserialize, Serialize};

const CURRENT: &str = "sandbox.json";
const SYNCED: &str = "synced.json";
/// A line for each checkpoint since `CURRENT` was written, so that a step does not cost more as they add up.
const LATER: &str = "checkpoints.jsonl";
const UNSYNCED_MARKER: &str = "unsynced";
/// More than can be handed out between two syncs, so that a lost id is never given again.
const IDS_SKIPPED_AFTER_CRASH: u32 = 100_000;

pub type LayerId = u32;

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub id: String,
    pub created_at: SystemTime,
    pub labels: Vec<String>,
    pub shared_layer: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub identity: Identity,
    pub policy: NetworkPolicy,
    /// Each layer's parent. Layers form a tree.
    pub layers: BTreeMap<LayerId, Option<LayerId>>,
    /// The writable layer.
    pub top: LayerId,
    /// Oldest first.
    pub checkpoints: Vec<Checkpoint>,
    /// The size of all layers but the top.
    pub frozen_bytes: u64,
    pub next_layer: LayerId,
    pub next_checkpoint: u32,
    /// When the files last fell back to their synced state.
    pub rolled_back_at: Option<SystemTime>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub number: u32,
    /// `None` is the state in which the sandbox began.
    pub layer: Option<LayerId>,
    pub created_at: SystemTime,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// A restore has gone back to before it.
    pub left_behind: bool,
}

impl Checkpoint {
    pub fn id(&self) -> String {
        format!("v{}", self.number)
    }
}

pub const LAYERS_FOLDER: &str = "l";

/// Relative to the sandbox's folder.
pub fn layer_path(layer: LayerId) -> PathBuf {
    Path::new(LAYERS_FOLDER).join(layer.to_string())
}

impl Record {
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            policy: NetworkPolicy::default(),
            layers: BTreeMap::from([(0, None)]),
            top: 0,
            checkpoints: Vec::new(),
            frozen_bytes: 0,
            next_layer: 1,
            next_checkpoint: 0,
            rolled_back_at: None,
        }
    }

    pub fn parent(&self, layer: LayerId) -> Option<LayerId> {
        self.layers.get(&layer).copied().flatten()
    }

    /// Every layer but the top.
    pub fn frozen(&self) -> impl Iterator<Item = LayerId> {
        self.layers.keys().copied().filter(|layer| *layer != self.top)
    }

    /// `layer` and all under it, topmost first.
    pub fn chain(&self, layer: Option<LayerId>) -> impl Iterator<Item = LayerId> {
        std::iter::successors(layer, |layer| self.parent(*layer))
    }

    pub fn add_layer(&mut self, parent: Option<LayerId>) -> LayerId {
        let layer = self.next_layer;
        self.next_layer += 1;
        self.layers.insert(layer, parent);
        layer
    }

    /// Forgets the layers that neither the top nor a checkpoint stands on.
    pub fn forget_unused_layers(&mut self) {
        let mut used = BTreeSet::new();
        for start in self.checkpoints.iter().map(|checkpoint| checkpoint.layer).chain([Some(self.top)]) {
            self.chain(start).all(|layer| used.insert(layer));
        }
        self.layers.retain(|layer, _| used.contains(layer));
    }

    pub fn save(&self, home: &Path) -> io::Result<()> {
        self.write(home, CURRENT)?;
        // What it holds is in the record now, so a failure only leaves lines that are skipped.
        fs::remove_file(home.join(LATER)).ok();
        Ok(())
    }

    pub fn push(&mut self, checkpoint: Checkpoint) {
        self.next_checkpoint = checkpoint.number + 1;
        self.checkpoints.push(checkpoint);
    }

    /// Saves one more checkpoint, whose layer the saved record has already.
    pub fn append(&mut self, home: &Path, checkpoint: Checkpoint) -> io::Result<()> {
        // The break comes first, so that a line that a full disk cut short spoils no other.
        let line = [b"\n", &serde_json::to_vec(&checkpoint)?[..]].concat();
        File::options().append(true).create(true).open(home.join(LATER))?.write_all(&line)?;
        self.push(checkpoint);
        Ok(())
    }

    fn with_later_checkpoints(mut self, home: &Path) -> Self {
        let lines = fs::read(home.join(LATER)).unwrap_or_default();
        for checkpoint in lines.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Checkpoint>) {
            if checkpoint.number >= self.next_checkpoint {
                self.push(checkpoint);
            }
        }
        self
    }

    fn write(&self, home: &Path, name: &str) -> io::Result<()> {
        let draft = home.join("draft.json");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        if name == SYNCED {
            file.sync_all()?;
        }
        fs::rename(draft, home.join(name))
    }

    /// The caller has synced the layers that this record names.
    pub fn save_as_synced(&self, home: &Path) -> io::Result<()> {
        self.write(home, SYNCED)?;
        File::open(home)?.sync_all()
    }

    pub fn load(home: &Path, boot_id: &str) -> io::Result<Loaded> {
        let read = |name| -> io::Result<Self> { Ok(serde_json::from_slice(&fs::read(home.join(name))?)?) };
        let synced = match read(SYNCED) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            other => Some(other?),
        };
        let synced_layers = synced.iter().flat_map(|synced| synced.layers.keys().copied()).collect();
        let marker = fs::read_to_string(home.join(UNSYNCED_MARKER)).ok();
        let crashed = marker.as_ref().is_some_and(|marked_in| marked_in != boot_id);
        let record = match synced {
            Some(synced) if crashed => synced.rolled_back(),
            Some(synced) if marker.is_none() => synced,
            _ if crashed => return Err(io::ErrorKind::NotFound.into()),
            _ => read(CURRENT)?.with_later_checkpoints(home),
        };
        Ok(Loaded { record, synced_layers, unsynced: marker.is_some(), crashed })
    }

    /// The top may have been written to since the sync, so it goes.
    fn rolled_back(mut self) -> Self {
        self.next_layer += IDS_SKIPPED_AFTER_CRASH;
        self.next_checkpoint += IDS_SKIPPED_AFTER_CRASH;
        self.top = self.add_layer(self.parent(self.top));
        self.rolled_back_at = Some(SystemTime::now());
        self.forget_unused_layers();
        self
    }
}

pub struct Loaded {
    pub record: Record,
    pub synced_layers: BTreeSet<LayerId>,
    pub unsynced: bool,
    /// The record's top layer does not exist yet.
    pub crashed: bool,
}

pub fn mark_unsynced(home: &Path, boot_id: &str) -> io::Result<()> {
    let mut marker = File::create(home.join(UNSYNCED_MARKER))?;
    marker.write_all(boot_id.as_bytes())?;
    File::open(home)?.sync_all()
}

pub fn mark_synced(home: &Path) -> io::Result<()> {
    fs::remove_file(home.join(UNSYNCED_MARKER))
}
