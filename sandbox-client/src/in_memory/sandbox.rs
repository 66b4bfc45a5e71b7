//! The calls on one sandbox in memory.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bashkit::{FileSystem, FileType, FsLimits, InMemoryFs, Metadata};
use futures_util::{StreamExt, TryStreamExt, stream};
use tar::EntryType;
use tokio::sync::RwLock;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tokio_util::sync::CancellationToken;

use super::history::History;
use super::{HOME, Settings, Shared, command};
use crate::secrets::WireSecret;
use crate::{ByteStream, Changes, Command, Error, Exit, FileInfo, FileKind, OutputSink, Sandbox, lock};

const MOST_FILES: u64 = 50_000;
const MOST_LINKS_FOLLOWED: usize = 16;
const WAIT_FOR_COMMANDS: Duration = Duration::from_secs(15);

pub struct Machine {
    files: InMemoryFs,
    history: Mutex<History>,
    /// Cancelling it ends the commands that are running.
    commands: Mutex<CancellationToken>,
    /// Each running command holds it for reading.
    running: RwLock<()>,
}

impl Machine {
    pub fn new(room: u64) -> Self {
        let files = InMemoryFs::with_limits(FsLimits {
            max_total_bytes: room,
            max_file_size: room,
            max_file_count: MOST_FILES,
            max_dir_count: MOST_FILES,
            ..FsLimits::default()
        });
        ["/workspace", HOME].iter().for_each(|folder| files.add_dir(folder, 0o755));
        Self { files, history: Mutex::default(), commands: Mutex::default(), running: RwLock::default() }
    }

    pub fn end_commands(&self) {
        std::mem::take(&mut *lock(&self.commands)).cancel();
    }

    /// The path with its links followed, and what is there.
    async fn follow(&self, path: &str) -> (PathBuf, bashkit::Result<Metadata>) {
        let mut place = PathBuf::new();
        for part in bashkit::normalize_path(Path::new(path)).components() {
            place.push(part);
            for _ in 0..MOST_LINKS_FOLLOWED {
                let Ok(target) = self.files.read_link(&place).await else { break };
                place = bashkit::normalize_path(&place.with_file_name(target));
            }
        }
        let found = self.files.stat(&place).await;
        (place, found)
    }

    async fn extract(&self, entry: &mut tar::Entry<'_, impl Read>, room: u64) -> bashkit::Result<()> {
        let (path, mode) = (Path::new("/").join(entry.path()?), entry.header().mode()?);
        // Such as macOS's `Icon\r`, which must not keep a whole project out.
        if FsLimits::default().validate_path(&path).is_err() {
            return Ok(());
        }
        self.files.mkdir(path.parent().unwrap_or(&path), true).await?;
        match (entry.header().entry_type(), entry.link_name()?.map(|target| target.into_owned())) {
            (EntryType::Symlink, Some(target)) => return self.files.symlink(&target, &path).await,
            (EntryType::Directory, _) => self.files.mkdir(&path, true).await?,
            _ => {
                let mut content = Vec::new();
                entry.take(room + 1).read_to_end(&mut content)?;
                self.files.write_file(&path, &content).await?;
            }
        }
        self.files.chmod(&path, mode).await
    }
}

pub struct Handle {
    pub name: String,
    pub(super) shared: Arc<Shared>,
}

impl Handle {
    fn machine(&self) -> Result<Arc<Machine>, Error> {
        lock(&self.shared.machines).get(&self.name).cloned().ok_or(Error::Gone)
    }

    /// For work that passes over all of the files.
    async fn off_the_runtime<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Machine, &Settings) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (machine, shared) = (self.machine()?, self.shared.clone());
        tokio::task::spawn_blocking(move || work(&machine, &shared.settings)).await.map_err(Error::failed)?
    }
}

fn at(path: &str) -> impl Fn(bashkit::Error) -> Error {
    move |error| match error {
        bashkit::Error::Io(error) => Error::of_file(path, &error),
        other => Error::invalid(format!("{path}: {other}")),
    }
}

fn describe(name: String, metadata: &Metadata) -> FileInfo {
    let kind = match metadata.file_type {
        FileType::Directory => FileKind::Folder,
        FileType::Symlink => FileKind::Link,
        FileType::File | FileType::Fifo => FileKind::File,
    };
    FileInfo::new(name, kind, metadata.size, Some(metadata.modified))
}

#[async_trait]
impl Sandbox for Handle {
    async fn run(&self, command: Command, output: OutputSink<'_>, stop: &CancellationToken) -> Result<Exit, Error> {
        let machine = self.machine()?;
        let ended = lock(&machine.commands).child_token();
        let running = async {
            let place = tokio::time::timeout(WAIT_FOR_COMMANDS, self.shared.places.acquire()).await;
            let busy = |_| Error::AtLimit { message: "too many commands are running".into(), retry_after: None };
            let _held = (place.map_err(busy)?, machine.running.read().await);
            command::run(&command, &machine.files, &self.shared.settings, output).await
        };
        let code = stop.run_until_cancelled(ended.run_until_cancelled(running)).await.flatten().transpose()?;
        Ok(Exit { code, notices: Vec::new() })
    }

    async fn end_commands(&self) -> Result<(), Error> {
        self.machine().map(|machine| machine.end_commands())
    }

    async fn read(&self, path: &str) -> Result<ByteStream, Error> {
        let machine = self.machine()?;
        let content = machine.files.read_file(&machine.follow(path).await.0).await.map_err(at(path))?;
        Ok(stream::iter([Ok(content.into())]).boxed())
    }

    async fn list(&self, path: &str) -> Result<Vec<FileInfo>, Error> {
        let machine = self.machine()?;
        let (place, found) = machine.follow(path).await;
        let found = found.map_err(at(path))?;
        if found.file_type != FileType::Directory {
            return Ok(vec![describe(place.file_name().unwrap_or_default().display().to_string(), &found)]);
        }
        let mut entries = machine.files.read_dir(&place).await.map_err(at(path))?;
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries.into_iter().map(|entry| describe(entry.name, &entry.metadata)).collect())
    }

    async fn write(&self, path: &str, size: u64, content: ByteStream) -> Result<(), Error> {
        let machine = self.machine()?;
        if size > self.shared.settings.disk {
            return Err(Error::invalid(format!("{path}: it is larger than the sandbox's `disk`")));
        }
        let content = content.map_ok(Vec::from).try_concat().await.map_err(Error::failed)?;
        let ((place, old), files) = (machine.follow(path).await, &machine.files);
        files.mkdir(place.parent().unwrap_or(&place), true).await.map_err(at(path))?;
        files.write_file(&place, &content).await.map_err(at(path))?;
        files.chmod(&place, old.map_or(0o644, |old| old.mode)).await.map_err(at(path))
    }

    async fn unpack(&self, tar: ByteStream) -> Result<(), Error> {
        let mut archive = tar::Archive::new(SyncIoBridge::new(StreamReader::new(tar)));
        self.off_the_runtime(move |machine, settings| {
            for entry in archive.entries().map_err(Error::failed)? {
                let extracted =
                    futures_executor::block_on(machine.extract(&mut entry.map_err(Error::failed)?, settings.disk));
                extracted.map_err(|error| {
                    Error::Failed(format!("the files do not fit (setting `disk`, and {MOST_FILES} at most): {error}"))
                })?;
            }
            Ok(())
        })
        .await
    }

    async fn checkpoint(&self, _wipe: &[WireSecret]) -> Result<String, Error> {
        self.off_the_runtime(|machine, settings| Ok(lock(&machine.history).save(&machine.files, settings))).await
    }

    async fn checkpoints(&self) -> Result<Vec<String>, Error> {
        self.off_the_runtime(|machine, settings| Ok(lock(&machine.history).ids(settings))).await
    }

    async fn restore(&self, checkpoint: &str) -> Result<(), Error> {
        let (machine, id) = (self.machine()?, checkpoint.to_owned());
        let snapshot = self.off_the_runtime(move |machine, _| lock(&machine.history).snapshot(&id)).await?;
        machine.end_commands();
        let alone = tokio::time::timeout(WAIT_FOR_COMMANDS, machine.running.write()).await;
        let _alone = alone.map_err(|_| Error::failed("a command is slow to stop; try again"))?;
        self.off_the_runtime(move |machine, _| machine.files.restore(&snapshot).map_err(Error::failed)).await
    }

    async fn changes_since(&self, checkpoint: &str) -> Result<Changes, Error> {
        let id = checkpoint.to_owned();
        self.off_the_runtime(move |machine, _| lock(&machine.history).changes_since(&id, &machine.files)).await
    }
}
