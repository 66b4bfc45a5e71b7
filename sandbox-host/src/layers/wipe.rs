//! Masks secrets in a layer's files, in place and at equal length.

use std::ffi::OsStr;
use std::fs::{File, FileTimes};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use glovebox_redact::Redactor;
use rustix::fs::{FileType, SeekFrom};

use super::Half;
use super::folder::{Folder, kind};
use super::measure::changed_at;

const WINDOW: usize = 1 << 20;
/// More than any secret takes in any encoding.
const OVERLAP: usize = 64 << 10;
const MOST_REPORTED: usize = 20;

/// Looks only at what changed from `since` on. Returns some of the paths that held a secret.
pub fn wipe(layer: &Path, redactor: &Redactor, since: SystemTime) -> io::Result<Vec<String>> {
    if redactor.is_empty() {
        return Ok(Vec::new());
    }
    let mut wiper = Wiper { redactor, since, wiped: Vec::new(), failure: None };
    for half in Half::BOTH {
        wiper.folder(&Folder::open(&layer.join(half.folder()))?, &Path::new("/").join(half.mount_point()))?;
    }
    wiper.failure.map_or(Ok(wiper.wiped), Err)
}

struct Wiper<'a> {
    redactor: &'a Redactor,
    since: SystemTime,
    wiped: Vec<String>,
    /// One file that cannot be searched must not spare the rest.
    failure: Option<io::Error>,
}

impl Wiper<'_> {
    fn folder(&mut self, folder: &Folder, path: &Path) -> io::Result<()> {
        for name in folder.names()? {
            if let Err(error) = self.entry(folder, &name, &path.join(&name)) {
                self.failure = Some(error);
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
            && self.file(&file)?
            && self.wiped.len() < MOST_REPORTED
        {
            self.wiped.push(self.redactor.text(&path.to_string_lossy()));
        }
        Ok(())
    }

    fn file(&self, file: &File) -> io::Result<bool> {
        let metadata = file.metadata()?;
        let (mut writer, mut end) = (None, 0);
        // Holes are skipped, since a sparse file can be of any size.
        while let Ok(start) = rustix::fs::seek(file, SeekFrom::Data(end))
            && start < metadata.len()
        {
            end = rustix::fs::seek(file, SeekFrom::Hole(start))?.min(metadata.len());
            self.extent(file, start..end, &mut writer)?;
        }
        let Some(writer) = writer else { return Ok(false) };
        writer.set_times(FileTimes::new().set_modified(metadata.modified()?)).map(|()| true)
    }

    /// Reads in windows that overlap, so that no secret is missed at an edge.
    fn extent(&self, file: &File, extent: Range<u64>, writer: &mut Option<File>) -> io::Result<()> {
        let mut window = vec![0; WINDOW.min((extent.end - extent.start) as usize)];
        for offset in extent.step_by(WINDOW - OVERLAP) {
            let length = file.read_at(&mut window, offset)?;
            let masked = self.redactor.bytes_of_same_length(&window[..length]);
            if masked != window[..length] {
                // Through its descriptor, because its name may lead elsewhere by now.
                let reopened = File::options().write(true).open(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
                writer.insert(reopened).write_all_at(&masked, offset)?;
            }
        }
        Ok(())
    }
}
