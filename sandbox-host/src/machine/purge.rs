//! Deleting trees that a sandbox shaped.

use std::fs;
use std::io;
use std::path::Path;

/// Deletes a tree that nothing writes to. It lifts each nested folder to the top before emptying
/// it, so no depth can exhaust the stack, descriptors or the length of a path.
pub fn purge(root: &Path) -> io::Result<()> {
    match fs::symlink_metadata(root) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Ok(found) if !found.is_dir() => return fs::remove_file(root),
        other => other?,
    };
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)?.collect::<io::Result<Vec<_>>>()? {
            if !entry.file_type()?.is_dir() {
                fs::remove_file(entry.path())?;
            } else if folder == root {
                folders.push(entry.path());
            } else {
                let lifted = root.join(format!("{:016x}", rand::random::<u64>()));
                fs::rename(entry.path(), &lifted)?;
                folders.push(lifted);
            }
        }
        if folder != root {
            fs::remove_dir(folder)?;
        }
    }
    fs::remove_dir(root)
}
