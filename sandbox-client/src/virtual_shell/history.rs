//! A sandbox's checkpoints, and how two states differ.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use sandbox_protocol::{ChangeKind, ChangeList, Changes};

use super::Settings;
use super::tree::{Node, Tree};
use crate::{Error, Result};

#[derive(Default)]
pub struct History {
    /// Newest first.
    states: VecDeque<(String, Tree)>,
    taken: u64,
}

impl History {
    pub fn ids(&self, settings: &Settings) -> Vec<String> {
        self.states.iter().take(self.count_listed(settings)).map(|(id, _)| id.clone()).collect()
    }

    fn count_listed(&self, settings: &Settings) -> usize {
        self.count_that_fit(settings).clamp(2, settings.checkpoints.max(2))
    }

    fn count_that_fit(&self, settings: &Settings) -> usize {
        let mut different = Vec::from_iter(self.states.iter().map(|(_, state)| state));
        different.dedup_by_key(|state| state.root().entries().map(Arc::as_ptr));
        // If they would fit without sharing a file, none has to be searched for those that it shares.
        if different.iter().map(|state| state.used() as u64).sum::<u64>() <= settings.disk {
            return self.states.len();
        }
        let mut seen = HashSet::new();
        let mut used = 0;
        let fits = |(_, state): &&(String, Tree)| {
            used += state.root().weight(&mut |part| seen.insert(part));
            used as u64 <= settings.disk
        };
        self.states.iter().take_while(fits).count()
    }

    pub fn find(&self, id: &str) -> Result<Tree> {
        let found = self.states.iter().find(|(own, _)| own == id);
        found.map(|(_, state)| state.clone()).ok_or_else(|| Error::no_checkpoint(id))
    }

    pub fn save(&mut self, state: Tree, settings: &Settings) -> String {
        self.taken += 1;
        let id = format!("v{}", self.taken);
        // All that was listed stays, because an undo saves the present before it goes back.
        self.states.truncate(self.count_listed(settings));
        self.states.push_front((id.clone(), state));
        id
    }
}

pub fn changes(before: &Tree, after: &Tree) -> Changes {
    let mut list = ChangeList::default();
    compare("", [Some(before.root()), Some(after.root())], &mut list);
    list.changes
}

fn compare(path: &str, sides: [Option<&Node>; 2], list: &mut ChangeList) {
    let facts = sides.map(|side| side.map(|node| (node.kind(), node.mode, node.bytes())));
    if facts[0] != facts[1] {
        let kind = match sides {
            [None, _] => ChangeKind::Added,
            [_, None] => ChangeKind::Deleted,
            _ => ChangeKind::Changed,
        };
        let contents = sides.map(|side| side.and_then(Node::bytes).map_or(&[][..], |bytes| bytes));
        let slash = if sides[1].or(sides[0]).and_then(Node::entries).is_some() { "/" } else { "" };
        list.add(format!("{path}{slash}"), kind, Some(contents));
    }
    let folders = sides.map(|side| side.and_then(Node::entries));
    if list.changes.truncated || folders[0].map(Arc::as_ptr) == folders[1].map(Arc::as_ptr) {
        return;
    }
    for name in folders.iter().flatten().flat_map(|entries| entries.keys()).collect::<BTreeSet<_>>() {
        compare(&format!("{path}/{name}"), folders.map(|folder| folder.and_then(|entries| entries.get(name))), list);
    }
}
