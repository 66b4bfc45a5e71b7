//! Which settings a running server cannot change.

use std::path::{Path, PathBuf};

use super::pool::BackendKind;
use super::problem::{ConfigError, Problem};
use super::schema::Config;

const REMEDY: &str = "restart the server, or put it back as it was";

impl Config {
    /// Taking only a part of the file could make a mix that nobody has checked, so any such change refuses it all.
    pub fn check_can_replace(&self, running: &Self) -> Result<(), ConfigError> {
        let changes = [
            ("listen", self.listen != running.listen),
            ("public_url", self.public_url != running.public_url),
            ("data_dir", self.data_dir != running.data_dir),
            ("database_url", self.database_url != running.database_url),
            ("encryption_key", self.encryption_key != running.encryption_key),
            ("lease", self.lease != running.lease),
            ("blobs", self.blobs != running.blobs),
            ("outbound", self.outbound != running.outbound),
            ("sandboxes", self.sandboxes != running.sandboxes),
        ];
        let changed = changes.into_iter().filter(|(_, has_changed)| *has_changed);
        let mut problems =
            Vec::from_iter(changed.map(|(key, _)| Problem::new(key, "a reload cannot change it", REMEDY)));
        if self.has_local_user() != running.has_local_user() {
            problems.push(Problem::new("login", "a reload cannot add the first provider, or remove the last", REMEDY));
        }
        for path in self.private_paths.iter().filter(|path| running.would_show(path)) {
            let mistake = format!("{} lies in the sandboxes' system, where only a start can hide it", path.display());
            problems.push(Problem::new("", mistake, "restart the server, or keep that file elsewhere"));
        }
        self.lines.explain(problems)
    }

    /// Whether a sandbox host that was started with this configuration shows the file.
    fn would_show(&self, file: &Path) -> bool {
        let is_in = |folder: &PathBuf| {
            file.canonicalize().is_ok_and(|file| folder.canonicalize().is_ok_and(|folder| file.starts_with(folder)))
        };
        let mut embedded = self.sandboxes.values().filter(|pool| pool.backend == BackendKind::Embedded);
        embedded.any(|pool| is_in(&pool.base.clone().unwrap_or_else(|| "/usr".into())))
            && !self.private_paths.iter().any(is_in)
    }
}
