//! Finding what only some of the machine's users may read. A sandbox's root owns its system, so permissions would
//! not keep it from those files.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

/// On a cold disk the scan waits on reads, not on cores.
const THREADS: usize = 16;

pub fn is_public(metadata: &Metadata) -> bool {
    let needed = if metadata.is_dir() { 0o005 } else { 0o004 };
    metadata.is_symlink() || metadata.permissions().mode() & needed == needed
}

#[derive(Default)]
struct Found {
    private: Vec<PathBuf>,
    /// Public ones, which are still to be listed.
    folders: Vec<PathBuf>,
}

/// A folder that cannot be listed counts as private. The libraries that walk folders look each file up by its whole
/// path, which is slower, and the first command waits for this.
pub fn find_private(root: &Path) -> io::Result<Vec<PathBuf>> {
    if !is_public(&fs::metadata(root)?) {
        return Err(io::Error::other("not all users may read the base system"));
    }
    let found = Mutex::default();
    list(root, &found)?;
    while !found.lock().folders.is_empty() {
        let level = Mutex::new(std::mem::take(&mut found.lock().folders));
        let next = || level.lock().pop();
        let work = || {
            while let Some(folder) = next() {
                if let Err(error) = list(&folder, &found) {
                    tracing::warn!("sandboxes do not get {}, which cannot be listed: {error}", folder.display());
                    found.lock().private.push(folder);
                }
            }
        };
        std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
    }
    Ok(found.into_inner().private)
}

fn list(folder: &Path, found: &Mutex<Found>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.metadata().ok().filter(is_public) {
            None => found.lock().private.push(entry.path()),
            Some(metadata) if metadata.is_dir() => found.lock().folders.push(entry.path()),
            Some(_) => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rustix::fs::{Mode, OFlags};

    use super::*;

    #[test]
    fn what_others_cannot_read_is_found_at_any_depth() -> io::Result<()> {
        let root = tempfile::tempdir()?;
        // The path, its mode, and whether it is found. What a found folder holds is hidden with it.
        let cases = [
            ("open", 0o644, false),
            ("key", 0o640, true),
            ("a/", 0o755, false),
            ("a/b/", 0o755, false),
            ("a/b/key", 0o600, true),
            ("a/b/open", 0o444, false),
            ("unlisted/", 0o751, true),
            ("unlisted/key", 0o600, false),
            ("unentered/", 0o754, true),
        ];
        for (name, mode, _) in cases {
            let path = root.path().join(name);
            if name.ends_with('/') { fs::create_dir(&path) } else { fs::write(&path, "") }?;
            fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
        }
        std::os::unix::fs::symlink("a", root.path().join("link"))?;
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755))?;
        let found = find_private(root.path())?;
        for (name, _, is_found) in cases {
            assert_eq!(found.contains(&root.path().join(name)), is_found, "{name}");
        }
        assert_eq!(found.len(), 4, "a link is not followed");

        for no_base in ["open", "unlisted"] {
            assert!(find_private(&root.path().join(no_base)).is_err(), "{no_base}");
        }
        Ok(())
    }

    #[test]
    fn a_folder_that_cannot_be_listed_is_private() -> io::Result<()> {
        // Not even root can list a folder whose path is longer than the kernel takes.
        let root = tempfile::tempdir()?;
        let name = "a".repeat(250);
        let mut folder = rustix::fs::open(root.path(), OFlags::DIRECTORY, Mode::empty())?;
        for _ in 0..18 {
            rustix::fs::fchmod(&folder, Mode::from(0o755))?;
            rustix::fs::mkdirat(&folder, &name, Mode::RWXU)?;
            folder = rustix::fs::openat(&folder, &name, OFlags::DIRECTORY, Mode::empty())?;
        }
        rustix::fs::fchmod(&folder, Mode::from(0o755))?;
        let found = find_private(root.path())?;
        assert!(matches!(&found[..], [too_long] if too_long.as_os_str().len() >= 4096), "{found:?}");
        Ok(())
    }
}
