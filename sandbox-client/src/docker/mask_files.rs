//! Masks secrets in the files that a container has changed.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::Path;

use bollard::models::ChangeType;
use futures_util::StreamExt;
use glovebox_redact::{FileError, Redactor};
use sandbox_protocol::FileSearch;
use sandbox_protocol::secrets::WireSecret;
use tempfile::SpooledTempFile;
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;

use super::container::Container;
use super::file_index::Entry;
use crate::{Command, Error, Result, quoted};

/// Its time is that at which the last search began.
const MARKER: &str = ".glovebox-searched";
const KEPT_IN_MEMORY: usize = 1 << 20;
/// With more new files than this, new folders are fetched whole.
const MOST_FETCHED_SINGLY: usize = 16;

/// The files to put back, masked.
struct MaskedFiles {
    tar: tar::Builder<File>,
    search: FileSearch,
}

impl MaskedFiles {
    fn add_if_needed(&mut self, redactor: &Redactor, path: &Path, mut entry: Entry<'_>) -> io::Result<()> {
        let mut header = entry.header().clone();
        let mut content = SpooledTempFile::new(KEPT_IN_MEMORY);
        io::copy(&mut entry, &mut content)?;
        let (mut masked, remark) = match redactor.mask_file(&mut content, &std::env::temp_dir()) {
            Ok(None) => return Ok(()),
            Ok(Some(masked)) => (masked, ""),
            Err(FileError::Damaged) => (SpooledTempFile::new(0), " (emptied)"),
            Err(error) => {
                self.search.note_failure(redactor.text(&format!("{}: {error}", path.display())));
                return Ok(());
            }
        };
        header.set_size(masked.seek(SeekFrom::End(0))?);
        masked.rewind()?;
        self.search.note_masked(redactor.text(&format!("{}{remark}", path.display())));
        self.tar.append_data(&mut header, path.strip_prefix("/").unwrap_or(path), masked)
    }
}

impl Container {
    pub(super) async fn mask_files(&self, secrets: &[WireSecret]) -> Result<FileSearch> {
        let redactor = Redactor::for_files(secrets.iter().map(|secret| &secret.0)).map_err(Error::failed)?;
        if redactor.is_empty() {
            return Ok(FileSearch::default());
        }
        let changes = self.engine.api.container_changes(&self.name).await?.unwrap_or_default();
        let present = changes.iter().filter(|change| change.kind != ChangeType::_2);
        let (began, recent) = self.recent_among(present.map(|change| change.path.as_str())).await?;
        if recent.is_empty() {
            return Ok(FileSearch::default());
        }
        let added = changes.iter().filter(|change| change.kind == ChangeType::_1);
        let added: HashSet<_> = added.map(|change| Path::new(&change.path)).collect();
        let roots = recent.iter().map(|file| {
            let new_folders = Path::new(file).ancestors().filter(|above| added.contains(above));
            new_folders.last().filter(|_| recent.len() > MOST_FETCHED_SINGLY).and_then(Path::to_str).unwrap_or(file)
        });
        let tar = tar::Builder::new(tempfile::tempfile().map_err(Error::failed)?);
        let mut masked = MaskedFiles { tar, search: FileSearch::default() };
        for root in BTreeSet::from_iter(roots) {
            let redactor = redactor.clone();
            let visit = move |masked: &mut MaskedFiles, path: std::path::PathBuf, entry: Entry<'_>| {
                if entry.header().entry_type().is_file() {
                    masked.add_if_needed(&redactor, &path, entry)
                } else {
                    Ok(())
                }
            };
            masked = self.walk(root, masked, visit).await?;
        }
        let MaskedFiles { tar, search } = masked;
        // With no new marker, the search before a checkpoint meets the same file, and refuses.
        let tar = finish(tar, search.check_whole().is_ok().then_some(began)).map_err(Error::failed)?;
        self.upload(ReaderStream::new(tokio::fs::File::from_std(tar)).boxed()).await?;
        Ok(search)
    }

    /// The container's time, and the files that are no older than the last search. The engine's list has no times.
    async fn recent_among(&self, paths: impl Iterator<Item = &str>) -> Result<(u64, Vec<String>)> {
        let names: String = paths.map(|path| format!(" {}", quoted(path))).collect();
        let script = format!(
            r#"printf '%(%s)T\0' -1
            for file in{names}; do
              if [[ -f $file && ! -L $file && $file != /{MARKER} && ! /{MARKER} -nt $file ]]; then printf '%s\0' "$file"; fi
            done"#
        );
        let mut listed = Vec::new();
        let exit =
            self.execute(&Command::new(script), &mut |bytes| listed.extend(bytes), &CancellationToken::new()).await?;
        let listed = String::from_utf8_lossy(&listed);
        let mut fields = listed.split_terminator('\0');
        let time = fields.next().and_then(|time| time.parse().ok()).filter(|_| exit.code == Some(0));
        Ok((
            time.ok_or_else(|| Error::failed("the changed files cannot be listed"))?,
            fields.map(str::to_owned).collect(),
        ))
    }
}

fn finish(mut tar: tar::Builder<File>, marker_time: Option<u64>) -> io::Result<File> {
    if let Some(time) = marker_time {
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        header.set_mode(0o644);
        // The clock that stamps files lags a little.
        header.set_mtime(time.saturating_sub(1));
        tar.append_data(&mut header, MARKER, io::empty())?;
    }
    let mut file = tar.into_inner()?;
    file.rewind().map(|()| file)
}
