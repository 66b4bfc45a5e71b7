//! Masks secrets in a layer's files, in place. A plain file keeps its length.

use std::ffi::OsStr;
use std::fs::{File, FileTimes, Metadata};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::SystemTime;

use glovebox_redact::{FileError, Redactor, SNIFFED_BYTES, is_packed};
use rustix::fs::{FileType, SeekFrom};
use sandbox_protocol::FileSearch;

use super::OverlayMount;
use super::folder::{Folder, kind};
use super::measure::changed_at;

const WINDOW: usize = 1 << 20;
/// More than any secret takes in any encoding.
const OVERLAP: usize = 64 << 10;

/// Looks only at what changed from `since` on.
pub fn mask_files(layer: &Path, redactor: &Redactor, since: SystemTime) -> io::Result<FileSearch> {
    if redactor.is_empty() {
        return Ok(FileSearch::default());
    }
    let mut masker = FileMasker { layer, redactor, since, search: FileSearch::default() };
    for half in OverlayMount::BOTH {
        masker.folder(&Folder::open(&layer.join(half.folder()))?, &Path::new("/").join(half.mount_point()))?;
    }
    Ok(masker.search)
}

struct FileMasker<'a> {
    layer: &'a Path,
    redactor: &'a Redactor,
    since: SystemTime,
    search: FileSearch,
}

impl FileMasker<'_> {
    fn folder(&mut self, folder: &Folder, path: &Path) -> io::Result<()> {
        for name in folder.names()? {
            if let Err(error) = self.entry(folder, &name, &path.join(&name)) {
                self.search.note_failure(self.redactor.text(&error.to_string()));
            }
        }
        Ok(())
    }

    fn entry(&mut self, folder: &Folder, name: &OsStr, path: &Path) -> io::Result<()> {
        let Some(stat) = folder.stat(name)? else { return Ok(()) };
        if kind(&stat) == FileType::Directory {
            return folder.child(name)?.map_or(Ok(()), |child| self.folder(&child, path));
        }
        if kind(&stat) == FileType::RegularFile
            && changed_at(&stat) >= self.since
            && let Some(file) = folder.file(name)?
            && let Some(remark) = self.file(&file, path)?
        {
            self.search.note_masked(self.redactor.text(&path.to_string_lossy()) + remark);
        }
        Ok(())
    }

    /// Returns what to say after its name, if it held a secret.
    fn file(&self, mut file: &File, path: &Path) -> io::Result<Option<&'static str>> {
        let metadata = file.metadata()?;
        let mut start = [0; SNIFFED_BYTES];
        let mut writer = None;
        let mut end = 0;
        let mut remark = "";
        let mut failure = None;
        let length = file.read_at(&mut start, 0)?;
        if is_packed(&start[..length]) && !is_sparse(&metadata) {
            match self.redactor.mask_file(&mut file, self.layer) {
                Ok(None) => return Ok(None),
                Ok(Some(mut masked)) => {
                    let writer = writer.insert(reopen(file)?);
                    writer.set_len(0)?;
                    io::copy(&mut masked, writer)?;
                    end = metadata.len();
                }
                Err(FileError::Damaged) => {
                    writer.insert(reopen(file)?).set_len(0)?;
                    remark = " (emptied)";
                }
                Err(error) => failure = Some(io::Error::other(format!("{}: {error}", path.display()))),
            }
        }
        // Holes are skipped, since a sparse file can be of any size.
        while let Ok(start) = rustix::fs::seek(file, SeekFrom::Data(end))
            && start < metadata.len()
        {
            end = rustix::fs::seek(file, SeekFrom::Hole(start))?.min(metadata.len());
            self.extent(file, start..end, &mut writer)?;
        }
        writer.iter().try_for_each(|writer| writer.set_times(FileTimes::new().set_modified(metadata.modified()?)))?;
        failure.map_or(Ok(writer.map(|_| remark)), Err)
    }

    /// Reads in windows that overlap, so that no secret is missed at an edge.
    fn extent(&self, file: &File, extent: Range<u64>, writer: &mut Option<File>) -> io::Result<()> {
        let mut window = vec![0; WINDOW.min((extent.end - extent.start) as usize)];
        for offset in extent.step_by(WINDOW - OVERLAP) {
            let length = file.read_at(&mut window, offset)?;
            let masked = self.redactor.bytes_of_same_length(&window[..length]);
            if masked != window[..length] {
                writer.insert(reopen(file)?).write_all_at(&masked, offset)?;
            }
        }
        Ok(())
    }
}

/// Through its descriptor, because its name may lead elsewhere by now.
fn reopen(file: &File) -> io::Result<File> {
    File::options().write(true).open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// No packer writes one, and reading all of it could take any time.
fn is_sparse(metadata: &Metadata) -> bool {
    metadata.len() > WINDOW as u64 + metadata.blocks() * 512 * 100
}
