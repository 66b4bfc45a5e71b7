//! A container's files, through the engine's archives. They work whatever has become of the programs in it.

use std::io::{self, Read};
use std::time::Duration;

use bollard::container::PathStatResponse;
use bollard::query_parameters::{ContainerArchiveInfoOptions, DownloadFromContainerOptions, UploadToContainerOptions};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tokio_util::sync::CancellationToken;

use super::container::Container;
use super::engine::tolerate;
use crate::{ByteStream, Command, EnvName, Error, FileInfo, FileKind, Result};

/// Bits of Go's `FileMode`.
const IS_FOLDER: u32 = 1 << 31;
const IS_ANY_SPECIAL: u32 = 0x8f28_0000;
const BLOCK: u64 = 512;
const CHUNK: u64 = 64 << 10;
const LONGEST_LISTING: usize = 4 << 20;
const LIST_TIMEOUT: Duration = Duration::from_secs(60);

/// The engine can only send a folder whole, so the shell lists it: for each entry its kind, size, time and name.
const LIST: &str = r#"cd -- "$folder" || exit
shopt -s dotglob nullglob
set -- *
(($#)) && TZ=UTC stat -c '%s %y' -- "$@" 2>/dev/null
printf '\0'
for name; do
  if [ -L "$name" ]; then kind=l; elif [ -d "$name" ]; then kind=d; else kind=f; fi
  printf '%s\0' "$kind$name"
done"#;

impl Container {
    pub(super) async fn stat(&self, path: &str) -> Result<Option<PathStatResponse>> {
        let ask = async || {
            let options = ContainerArchiveInfoOptions { path: path.to_owned() };
            match tolerate(&[404], self.engine.api.get_container_archive_info(&self.name, Some(options)).await) {
                Err(Error::Refused { .. } | Error::Invalid(_)) => {
                    Err(Error::invalid(format!("{path}: the path cannot be followed")))
                }
                other => other,
            }
        };
        if let Some(found) = ask().await? {
            return Ok(Some(found));
        }
        // A 404 counts only from an engine that has the container, and a proxy may have come back just now.
        self.inspect().await?;
        ask().await
    }

    /// The path with any link at its end followed, and what is there.
    async fn follow(&self, path: &str) -> Result<(String, Option<PathStatResponse>)> {
        match self.stat(path).await? {
            Some(link) if !link.link_target.is_empty() => {
                Ok((link.link_target.clone(), self.stat(&link.link_target).await?))
            }
            other => Ok((path.to_owned(), other)),
        }
    }

    /// Reading it blocks.
    pub(super) fn archive_of(&self, path: String) -> tar::Archive<impl Read + Send + use<>> {
        let tar = self.engine.api.download_from_container(&self.name, Some(DownloadFromContainerOptions { path }));
        tar::Archive::new(SyncIoBridge::new(StreamReader::new(tar.map_err(io::Error::other).boxed())))
    }

    /// Its user and group, which the engine tells only in an archive.
    async fn owner_of(&self, path: &str) -> Result<(u64, u64)> {
        let mut archive = self.archive_of(path.to_owned());
        let read = move || -> io::Result<_> {
            let file = archive.entries()?.next().ok_or(io::ErrorKind::UnexpectedEof)??;
            Ok((file.header().uid()?, file.header().gid()?))
        };
        tokio::task::spawn_blocking(read).await.map_err(Error::failed)?.map_err(Error::failed)
    }

    pub(super) async fn download(&self, path: &str) -> Result<ByteStream> {
        let (place, found) = self.follow(path).await?;
        require_regular(path, &found.ok_or_else(|| Error::NoSuchFile { path: path.to_owned() })?)?;
        let mut archive = self.archive_of(place);
        let (sender, mut chunks) = mpsc::channel(4);
        tokio::task::spawn_blocking(move || {
            let mut pass_on = || {
                let mut file = archive.entries()?.next().ok_or(io::ErrorKind::UnexpectedEof)??;
                loop {
                    let mut chunk = Vec::new();
                    if (&mut file).take(CHUNK).read_to_end(&mut chunk)? == 0
                        || sender.blocking_send(Ok(chunk.into())).is_err()
                    {
                        return Ok(());
                    }
                }
            };
            pass_on().map_err(|error: io::Error| sender.blocking_send(Err(error)).ok())
        });
        Ok(stream::poll_fn(move |context| chunks.poll_recv(context)).boxed())
    }

    pub(super) async fn upload(&self, tar: ByteStream) -> Result<()> {
        let options = UploadToContainerOptions {
            path: "/".to_owned(),
            no_overwrite_dir_non_dir: Some("true".to_owned()),
            ..Default::default()
        };
        match self
            .engine
            .api
            .upload_to_container(&self.name, Some(options), bollard::body_try_stream(tar))
            .await
            .map_err(Error::from)
        {
            Err(Error::Refused { message, .. }) => Err(Error::invalid(message)),
            other => other,
        }
    }

    pub(super) async fn upload_file(&self, path: &str, size: u64, content: ByteStream) -> Result<()> {
        let (place, old) = self.follow(path).await?;
        old.iter().try_for_each(|old| require_regular(path, old))?;
        let (user, group) = if old.is_some() { self.owner_of(&place).await? } else { (0, 0) };
        let mut header = tar::Header::new_gnu();
        header.set_uid(user);
        header.set_gid(group);
        header.set_size(size);
        header.set_mode(old.map_or(0o644, |old| old.file_mode & 0o777));
        header.set_mtime(std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        // Given no content, it writes the headers alone.
        let mut headers = tar::Builder::new(Vec::new());
        let place = bashkit::normalize_path(place.as_ref());
        headers
            .append_data(&mut header, place.strip_prefix("/").unwrap_or(&place), io::empty())
            .map_err(Error::invalid)?;
        let start = Bytes::from(std::mem::take(headers.get_mut()));
        let end = Bytes::from(vec![0; (size.next_multiple_of(BLOCK) - size + 2 * BLOCK) as usize]);
        self.upload(stream::iter([Ok(start)]).chain(content).chain(stream::iter([Ok(end)])).boxed()).await
    }

    pub(super) async fn describe(&self, path: &str) -> Result<Vec<FileInfo>> {
        let (place, found) = self.follow(path).await?;
        let found = found.ok_or_else(|| Error::NoSuchFile { path: path.to_owned() })?;
        if found.file_mode & IS_FOLDER == 0 {
            return Ok(vec![of_stat(found)]);
        }
        let listing = self.listing(&place).await?;
        let mut files = Vec::new();
        let mut records = listing.split_terminator('\0');
        let facts: Vec<_> = records.next().unwrap_or_default().lines().collect();
        let entries: Vec<_> = records.filter_map(|record| record.split_at_checked(1)).collect();
        for (index, (kind, name)) in entries.iter().enumerate() {
            let kind = match *kind {
                "l" => FileKind::Link,
                "d" => FileKind::Folder,
                _ => FileKind::File,
            };
            let known = facts.get(index).filter(|_| facts.len() == entries.len()).and_then(|line| {
                let (size, time) = line.trim_end_matches(" +0000").split_once(' ')?;
                let modified = humantime::parse_rfc3339_weak(time).ok();
                Some(FileInfo::new((*name).to_owned(), kind, size.parse().ok()?, modified))
            });
            // The image may have no `stat`.
            files.extend(match known {
                None => self.stat(&format!("{place}/{name}")).await?.map(|found| FileInfo { kind, ..of_stat(found) }),
                known => known,
            });
        }
        Ok(files)
    }

    async fn listing(&self, folder: &str) -> Result<String> {
        let env = Vec::from_iter(EnvName::try_from("folder".to_owned()).map(|name| (name, folder.into())));
        let command = Command { env, ..Command::new(LIST) };
        let stop = CancellationToken::new();
        let mut listing = Vec::new();
        let mut collect = |bytes: &[u8]| match listing.len() < LONGEST_LISTING {
            true => listing.extend_from_slice(bytes),
            false => stop.cancel(),
        };
        match tokio::time::timeout(LIST_TIMEOUT, self.execute(&command, &mut collect, &stop)).await {
            Ok(Err(error @ (Error::Gone | Error::Unreachable(_)))) => Err(error),
            Ok(Ok(exit)) if exit.code == Some(0) && !stop.is_cancelled() => {
                Ok(String::from_utf8_lossy(&listing).into_owned())
            }
            _ => Err(Error::invalid(format!("{folder}: it cannot be listed"))),
        }
    }
}

fn require_regular(path: &str, found: &PathStatResponse) -> Result<()> {
    let is_regular = found.file_mode & IS_ANY_SPECIAL == 0;
    is_regular.then_some(()).ok_or_else(|| Error::invalid(format!("{path}: it is not a regular file")))
}

fn of_stat(found: PathStatResponse) -> FileInfo {
    let modified_at = found.modification_time.unwrap_or_default();
    FileInfo { name: found.name, kind: FileKind::File, size: found.size.unsigned_abs(), modified_at }
}
