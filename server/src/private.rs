//! Files and folders that only their owner may read, whatever the folder around them allows.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// Does nothing if there is nothing at `path`.
pub fn restrict(path: &Path) -> io::Result<()> {
    match fs::metadata(path).map(|found| found.permissions().mode()) {
        Ok(mode) if mode & 0o077 != 0 => fs::set_permissions(path, PermissionsExt::from_mode(mode & !0o077))
            .map_err(|error| io::Error::new(error.kind(), format!("cannot make {} private: {error}", path.display()))),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

pub fn create_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    restrict(path)
}

/// A file that exists is not opened, since closing it would drop this process's locks on it.
pub fn create_file(path: &Path) -> io::Result<()> {
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => restrict(path),
        other => other.map(drop),
    }
}
