//! The form in which changes are stored: a gzipped tar file with the entries `deleted` and `commits`, then all that was
//! added or changed. A sandbox can put anything in a tar file, so each is written anew here before another gets it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use glovebox_redact::Redactor;
use tar::{Archive, Builder, EntryType, Header};
use tempfile::SpooledTempFile;

use crate::projects::baseline::WORKSPACE;
use crate::projects::tar_header;
use crate::sandbox::{Result, SandboxError};

const KEPT_IN_MEMORY: usize = 1 << 20;

/// Changes as a sandbox packs and unpacks them.
pub struct Unpacked {
    /// Full paths. They go before the tar file is unpacked.
    pub deleted: Vec<PathBuf>,
    /// The commits that the sources were at, as the baseline lists them.
    pub commits: String,
    pub tar: File,
}

/// As a full path, if it lies under `/workspace`.
fn in_workspace(path: &Path) -> Option<PathBuf> {
    let path: PathBuf = Path::new("/").join(path).components().collect();
    let is_inside = path.parent()?.starts_with(WORKSPACE) && path.components().all(|part| part != Component::ParentDir);
    is_inside.then_some(path)
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

/// Returns the archive, and how many changes it holds.
pub fn write(
    Unpacked { deleted, commits, mut tar }: Unpacked,
    is_wanted: impl Fn(&Path) -> bool,
    redactor: &Redactor,
    scratch: &Path,
) -> Result<(File, usize)> {
    let mut output = Builder::new(GzEncoder::new(BufWriter::new(tempfile::tempfile_in(scratch)?), Compression::fast()));
    let deleted: HashSet<_> = deleted.iter().filter_map(|path| in_workspace(path)).collect();
    let list: Vec<_> = deleted.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    for (name, content) in [("deleted", &list[..]), ("commits", commits.as_bytes())] {
        let content = redactor.bytes_of_same_length(content);
        output.append_data(&mut tar_header(EntryType::Regular, 0o644, 0, content.len() as u64), name, &content[..])?;
    }
    let masked =
        |path: &Path| PathBuf::from(OsStr::from_bytes(&redactor.bytes_of_same_length(path.as_os_str().as_bytes())));
    let mut leaves = HashSet::new();
    let mut count = deleted.len();
    tar.rewind()?;
    for entry in Archive::new(BufReader::new(tar)).entries()? {
        let mut entry = entry?;
        let Some(path) = in_workspace(&masked(&entry.path()?)).filter(|path| is_wanted(path)) else { continue };
        // It would be written through a link.
        if path.ancestors().any(|above| leaves.contains(above)) {
            continue;
        }
        let kind = entry.header().entry_type();
        let name = relative(&path);
        // A time before 1970 is read as a huge one.
        let modified = entry.header().mtime().ok().filter(|seconds| i64::try_from(*seconds).is_ok()).unwrap_or(0);
        let mut header = tar_header(kind, entry.header().mode()?, modified, 0);
        match (kind, entry.link_name()?.map(|target| masked(&target))) {
            (EntryType::Directory, _) => output.append_data(&mut header, name, io::empty())?,
            (EntryType::Symlink, Some(target)) => match header.set_link_name_literal(target.as_os_str().as_bytes()) {
                Ok(()) => output.append_data(&mut header, name, io::empty())?,
                Err(_too_long) => output.append_link(&mut header, name, target)?,
            },
            (EntryType::Link, Some(twin)) => {
                let Some(twin) = in_workspace(&twin) else { continue };
                output.append_link(&mut header, name, relative(&twin))?
            }
            (EntryType::Regular, _) => {
                let mut content = SpooledTempFile::new_in(KEPT_IN_MEMORY, scratch);
                io::copy(&mut entry, &mut content)?;
                let unsearchable = |cause| SandboxError::UnsearchableChange { path: path.display().to_string(), cause };
                let mut content = redactor.mask_file(&mut content, scratch).map_err(unsearchable)?.unwrap_or(content);
                header.set_size(content.seek(SeekFrom::End(0))?);
                content.rewind()?;
                // No file of a source has this fraction, so a restored one is never taken for unchanged.
                output.append_pax_extensions([("mtime", format!("{modified}.5").as_bytes())])?;
                output.append_data(&mut header, name, content)?
            }
            _ => continue,
        }
        count += usize::from(!deleted.contains(&path));
        leaves.extend((kind != EntryType::Directory).then_some(path));
    }
    Ok((output.into_inner()?.finish()?.into_inner().map_err(io::IntoInnerError::into_error)?, count))
}

pub fn paths_in(mut tar: &File) -> io::Result<Vec<PathBuf>> {
    tar.rewind()?;
    Archive::new(tar).entries_with_seek()?.map(|entry| Ok(Path::new("/").join(entry?.path()?))).collect()
}

/// Also returns the full paths in its tar file.
pub fn read(archive: File, scratch: &Path) -> io::Result<(Unpacked, Vec<PathBuf>)> {
    let mut content = GzDecoder::new(BufReader::new(archive));
    let mut lists = [Vec::new(), Vec::new()];
    for list in &mut lists {
        let mut header = Header::new_gnu();
        content.read_exact(header.as_mut_bytes())?;
        let size = header.size()?;
        (&mut content).take(size.next_multiple_of(512)).read_to_end(list)?;
        list.truncate(size as usize);
    }
    let mut tar = tempfile::tempfile_in(scratch)?;
    io::copy(&mut content, &mut tar)?;
    let paths = paths_in(&tar)?;
    let [deleted, commits] = lists;
    let deleted =
        deleted.split(|byte| *byte == 0).filter_map(|path| in_workspace(Path::new(OsStr::from_bytes(path)))).collect();
    Ok((Unpacked { deleted, commits: String::from_utf8_lossy(&commits).into_owned(), tar }, paths))
}
