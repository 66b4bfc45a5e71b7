//! Which files a search is about, and how it names those that it passed over.

use std::path::Path;

use ignore::Match;
use ignore::overrides::{Override, OverrideBuilder};

use crate::sandbox::{Tree, TreeEntry};

pub const MOST_RESULTS: usize = 500;
const MOST_NAMED: usize = 15;

#[derive(Debug, thiserror::Error)]
pub enum BadGlob {
    #[error("Not run: {0}.")]
    Syntax(#[from] ignore::Error),
    #[error("Not run: the glob is not inside {0}. Give the folder as `path`, and a glob that starts from there.")]
    Outside(String),
}

/// One glob, as ripgrep's `--glob` takes it.
pub struct Glob(Override);

impl Glob {
    /// An empty one picks everything. One with a slash starts from the searched folder, unless it begins with that.
    pub fn new(glob: &str, tree: &Tree) -> Result<Self, BadGlob> {
        let glob = glob.trim();
        let (negation, glob) = glob.split_at(usize::from(glob.starts_with('!')));
        let below = |folder: &str| glob.strip_prefix(folder.trim_end_matches('/')).filter(|rest| rest.starts_with('/'));
        let anchored = below(&tree.root).or_else(|| below(&tree.name_of("")).filter(|_| !glob.starts_with('/')));
        let glob = match anchored.or_else(|| below(".")) {
            Some(anchored) => anchored,
            None if glob.starts_with(['/', '~']) || glob.starts_with("../") => {
                return Err(BadGlob::Outside(tree.root.clone()));
            }
            None => glob,
        };
        let mut builder = OverrideBuilder::new(".");
        if !glob.is_empty() {
            // In the syntax of .gitignore, that would be a comment.
            builder.add(&format!("{negation}{}{glob}", if glob.starts_with('#') { r"\" } else { "" }))?;
        }
        Ok(Self(builder.build()?))
    }

    pub fn picks(&self, entry: &TreeEntry) -> bool {
        let is_picked = match self.0.matched(&entry.path, entry.kind.is_folder()) {
            Match::None => self.0.num_whitelists() == 0,
            verdict => verdict.is_whitelist(),
        };
        is_picked && !self.leaves_out_a_folder_of(entry)
    }

    pub fn leaves_out_a_folder_of(&self, entry: &TreeEntry) -> bool {
        let mut folders = Path::new(&entry.path).ancestors().skip(1).filter(|folder| *folder != Path::new(""));
        folders.any(|folder| self.0.matched(folder, true).is_ignore())
    }
}

/// What was not searched, each with its reason.
#[derive(Default)]
pub struct SkippedFiles {
    /// The paths by their reason, so that a thousand pictures cannot hide one archive.
    groups: Vec<(String, Vec<String>)>,
}

impl SkippedFiles {
    /// `reason` follows the path, as in "is a link".
    pub fn add(&mut self, path: String, reason: impl ToString) {
        let reason = reason.to_string();
        match self.groups.iter_mut().take(MOST_NAMED).find(|(known, _)| *known == reason) {
            Some((_, paths)) => paths.push(path),
            None => self.groups.push((reason, vec![path])),
        }
    }

    pub fn remark(&self, tree: &Tree) -> Option<String> {
        let lines = self.groups.iter().take(MOST_NAMED).map(|(reason, paths)| match &paths[..] {
            [path] => format!("{path} {reason}"),
            _ if paths.len() <= MOST_NAMED => format!("each of {} {reason}", paths.join(", ")),
            _ => format!("each of {} and {} more {reason}", paths[..MOST_NAMED].join(", "), paths.len() - MOST_NAMED),
        });
        let rest: usize = self.groups.iter().skip(MOST_NAMED).map(|(_, paths)| paths.len()).sum();
        let rest = (rest > 0).then(|| format!("{rest} more files; narrow the search to have them named"));
        let lines: String = lines.chain(rest).chain(tree.problems.clone()).map(|line| format!("\n- {line}")).collect();
        (!lines.is_empty()).then(|| format!("[Not searched:{lines}]"))
    }
}

/// For an empty result.
pub fn nothing_picked(glob: &str, tree: &Tree) -> String {
    let hint = if glob.contains('/') {
        " A glob with a slash starts from there; begin it with **/ for any depth."
    } else {
        ""
    };
    format!("[Nothing matches the glob, among the {} entries under {}.{hint}]", tree.entries.len(), tree.root)
}
