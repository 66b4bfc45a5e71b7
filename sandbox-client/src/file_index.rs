//! A list of a sandbox's files by which a later one can tell what has changed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// For `find`. It prints what [`FileIndex::parse`] reads.
pub(crate) const FIND_ACTIONS: &str =
    r"-type d -printf 'd %m\0%p\0' -o \( -type f -o -type l \) -printf '%y %m %s %T@\0%p\0'";

/// It differs once an entry has changed. A folder's does not change with what it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileVersion(String);

impl FileVersion {
    pub(crate) fn of_folder(mode: u32) -> Self {
        Self(format!("d {:o}", mode & 0o7777))
    }

    /// `version` is a time or a digest.
    pub(crate) fn of_leaf(is_link: bool, mode: u32, size: u64, version: impl Display) -> Self {
        Self(format!("{} {:o} {size} {version}", if is_link { 'l' } else { 'f' }, mode & 0o7777))
    }

    pub fn is_folder(&self) -> bool {
        self.0.starts_with('d')
    }

    /// Whether it is a file with the mode that a new one gets.
    pub fn is_ordinary_file(&self) -> bool {
        self.0.starts_with("f 644 ")
    }

    pub fn is_ordinary_folder(&self) -> bool {
        self.0 == "d 755"
    }

    pub fn size(&self) -> u64 {
        self.0.split(' ').nth(2).and_then(|size| size.parse().ok()).unwrap_or(0)
    }
}

/// By full path, so a folder comes before what it holds.
#[derive(Clone, Debug, Default)]
pub struct FileIndex(pub BTreeMap<PathBuf, FileVersion>);

impl FileIndex {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut fields = bytes.split(|byte| *byte == 0);
        let entry = || {
            let file_version = FileVersion(String::from_utf8_lossy(fields.next()?).into_owned());
            Some((OsStr::from_bytes(fields.next()?).into(), file_version))
        };
        Self(std::iter::from_fn(entry).collect())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let fields = self
            .0
            .iter()
            .flat_map(|(path, file_version)| [file_version.0.as_bytes(), b"\0", path.as_os_str().as_bytes(), b"\0"]);
        fields.collect::<Vec<_>>().concat()
    }
}
