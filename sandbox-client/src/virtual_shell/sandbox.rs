//! The calls on one sandbox in memory.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use bashkit::{FileType, FsLimits};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use sandbox_protocol::Changes;
use sandbox_protocol::secrets::WireSecret;
use tar::EntryType;
use tokio::sync::RwLock;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tokio_util::sync::CancellationToken;

use super::history::{self, History};
use super::tree::{Node, Refusal, Tree};
use super::{BackendState, DEVICES, HOME, Settings, command};
use crate::{
    ByteStream, Command, Error, Exit, FileIndex, FileInfo, FileKind, FileVersion, OutputSink, Result, Sandbox,
};

const MOST_LINKS_FOLLOWED: usize = 40;
/// For each sandbox, so that nobody's jobs can keep another's commands waiting.
const MOST_COMMANDS_AT_ONCE: u32 = 16;
const CHUNK: usize = 256 << 10;
const WAIT_FOR_COMMANDS: Duration = Duration::from_secs(15);

pub struct VirtualSandbox {
    files: Mutex<Tree>,
    history: Mutex<History>,
    /// Cancelling it ends the commands that are running.
    commands: Mutex<CancellationToken>,
    /// Each running command holds it for reading.
    running: RwLock<()>,
}

impl VirtualSandbox {
    pub fn new(room: u64) -> Result<Self, Refusal> {
        let mut files = Tree::new(room);
        ["/workspace", HOME, "/tmp", "/dev/fd"].iter().try_for_each(|folder| files.create_folders(folder.as_ref()))?;
        DEVICES.iter().try_for_each(|device| files.write(device.as_ref(), Vec::new()))?;
        Ok(Self {
            files: Mutex::new(files),
            history: Mutex::default(),
            commands: Mutex::default(),
            running: RwLock::with_max_readers((), MOST_COMMANDS_AT_ONCE),
        })
    }

    pub fn end_commands(&self) {
        std::mem::take(&mut *self.commands.lock()).cancel();
    }

    fn files_now(&self) -> Tree {
        self.files.lock().clone()
    }

    fn extract(&self, entry: &mut tar::Entry<'_, impl Read>, room: u64) -> io::Result<()> {
        let path = Path::new("/").join(entry.path()?);
        let header = entry.header().clone();
        let mut bytes = Vec::new();
        // The interpreter refuses names such as macOS's `Icon\r`, and each search would complain of them.
        if FsLimits::default().validate_path(&path).is_err() {
            return Ok(());
        }
        entry.take(room + 1).read_to_end(&mut bytes)?;
        // An index tells files apart by size and time, and an archive has times in whole seconds.
        let fraction =
            Duration::from_nanos(BuildHasherDefault::<DefaultHasher>::new().hash_one(&bytes) % 1_000_000_000);
        let mut files = self.files.lock();
        let folder = path.parent().unwrap_or(&path);
        files.create_folders(folder)?;
        let folders_time = files.get(folder)?.modified;
        let modified =
            header.mtime().ok().and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds) + fraction));
        let mode = header.mode()?;
        let modified = modified.unwrap_or(UNIX_EPOCH);
        let node = |kind, bytes| Node { mode, modified, ..Node::new(kind, bytes) };
        match (header.entry_type(), entry.link_name_bytes()) {
            (EntryType::Symlink, Some(target)) => files.put(&path, node(FileType::Symlink, target.into()))?,
            (EntryType::Directory, _) => {
                files.create_folders(&path)?;
                files.set_modified(&path, modified)?;
                files.set_mode(&path, mode)?;
            }
            _ => files.put(&path, node(FileType::File, bytes))?,
        }
        Ok(files.set_modified(folder, folders_time)?)
    }
}

/// The path with its links followed, as far as they may be.
fn follow(files: &Tree, path: &str) -> PathBuf {
    let backwards = |path: &str| Vec::from_iter(path.rsplit('/').map(str::to_owned));
    let mut place = PathBuf::from("/");
    let mut ahead = backwards(path);
    let mut links = 0;
    while let Some(name) = ahead.pop() {
        let next = bashkit::normalize_path(&place.join(name));
        match files.read_link(&next) {
            Ok(target) if links < MOST_LINKS_FOLLOWED => {
                links += 1;
                ahead.extend(backwards(&target));
                if target.starts_with('/') {
                    place = "/".into();
                }
            }
            _ => place = next,
        }
    }
    place
}

pub struct Handle {
    pub name: String,
    pub(super) shared: Arc<BackendState>,
}

impl Handle {
    fn sandbox(&self) -> Result<Arc<VirtualSandbox>> {
        self.shared.sandboxes.lock().get(&self.name).cloned().ok_or(Error::Gone)
    }

    /// For work that passes over all of the files.
    async fn off_the_runtime<T: Send + 'static>(
        &self,
        work: impl FnOnce(&VirtualSandbox, &Settings) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let sandbox = self.sandbox()?;
        let shared = self.shared.clone();
        tokio::task::spawn_blocking(move || work(&sandbox, &shared.settings)).await.map_err(Error::failed)?
    }
}

fn at(path: &str) -> impl Fn(Refusal) -> Error {
    move |refusal| Error::of_file(path, &refusal.into())
}

fn append(tar: &mut tar::Builder<std::fs::File>, name: &Path, node: &Node) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    let bytes = node.bytes().map_or(&[][..], |bytes| bytes);
    header.set_mode(node.mode);
    header.set_mtime(node.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs());
    header.set_size(0);
    match node.kind() {
        FileType::Symlink => {
            header.set_entry_type(EntryType::Symlink);
            return tar.append_link(&mut header, name, &*String::from_utf8_lossy(bytes));
        }
        FileType::Directory => header.set_entry_type(EntryType::Directory),
        FileType::File | FileType::Fifo => header.set_size(bytes.len() as u64),
    }
    tar.append_data(&mut header, name, bytes)
}

fn describe(name: &str, node: &Node) -> FileInfo {
    let kind = match node.kind() {
        FileType::Directory => FileKind::Folder,
        FileType::Symlink => FileKind::Link,
        FileType::File | FileType::Fifo => FileKind::File,
    };
    FileInfo::new(name.to_owned(), kind, node.metadata().size, Some(node.modified))
}

#[async_trait]
impl Sandbox for Handle {
    async fn run(&self, command: Command, output: OutputSink<'_>, stop: &CancellationToken) -> Result<Exit> {
        let sandbox = self.sandbox()?;
        let ended = sandbox.commands.lock().child_token();
        let running = async {
            let place = tokio::time::timeout(WAIT_FOR_COMMANDS, sandbox.running.read()).await;
            let busy = |_| Error::AtLimit { message: "too many commands are running".into(), retry_after: None };
            let _held = place.map_err(busy)?;
            command::run(&command, &sandbox.files, &self.shared.settings, output).await
        };
        let code = stop.run_until_cancelled(ended.run_until_cancelled(running)).await.flatten().transpose()?;
        Ok(Exit { code, notices: Vec::new() })
    }

    async fn end_commands(&self) -> Result<()> {
        self.sandbox().map(|sandbox| sandbox.end_commands())
    }

    async fn read(&self, path: &str) -> Result<ByteStream> {
        let files = self.sandbox()?.files_now();
        let content = files.read(&follow(&files, path)).map_err(at(path))?;
        let starts = (0..content.len()).step_by(CHUNK);
        let piece = move |start: usize| Ok(Bytes::copy_from_slice(&content[start..content.len().min(start + CHUNK)]));
        Ok(stream::iter(starts.map(piece)).boxed())
    }

    async fn list(&self, path: &str) -> Result<Vec<FileInfo>> {
        let files = self.sandbox()?.files_now();
        let place = follow(&files, path);
        let found = files.get(&place).map_err(at(path))?;
        Ok(match found.entries() {
            Some(entries) => entries.iter().map(|(name, node)| describe(name, node)).collect(),
            None => vec![describe(&place.file_name().unwrap_or_default().to_string_lossy(), found)],
        })
    }

    async fn write(&self, path: &str, size: u64, content: ByteStream) -> Result<()> {
        let sandbox = self.sandbox()?;
        if size > self.shared.settings.disk {
            return Err(at(path)(Refusal::Full));
        }
        let content = content.map_ok(Vec::from).try_concat().await.map_err(Error::failed)?;
        let mut files = sandbox.files.lock();
        let place = follow(&files, path);
        files.create_folders(place.parent().unwrap_or(&place)).map_err(at(path))?;
        files.write(&place, content).map_err(at(path))
    }

    async fn unpack(&self, tar: ByteStream) -> Result<()> {
        let mut archive = tar::Archive::new(SyncIoBridge::new(StreamReader::new(tar)));
        self.off_the_runtime(move |sandbox, settings| {
            let mut entries = archive.entries().map_err(Error::failed)?;
            entries.try_for_each(|entry| sandbox.extract(&mut entry?, settings.disk)).map_err(Error::failed)
        })
        .await
    }

    async fn index_files(&self, root: &str) -> Result<FileIndex> {
        let root = PathBuf::from(root);
        self.off_the_runtime(move |sandbox, _| {
            let files = sandbox.files_now();
            let mut index = FileIndex::default();
            let mut unseen = Vec::from_iter(files.get(&root).ok().map(|node| (root, node)));
            while let Some((path, node)) = unseen.pop() {
                let entries = node.entries().into_iter().flat_map(|all| all.iter());
                unseen.extend(entries.map(|(name, node)| (path.join(&**name), node)));
                let time = node.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
                let file_version = match node.kind() {
                    FileType::Directory => FileVersion::of_folder(node.mode),
                    kind => FileVersion::of_leaf(kind == FileType::Symlink, node.mode, node.metadata().size, time),
                };
                index.0.insert(path, file_version);
            }
            Ok(index)
        })
        .await
    }

    async fn pack(&self, _root: &str, paths: Vec<PathBuf>, tar: std::fs::File, _limit: u64) -> Result<()> {
        self.off_the_runtime(move |sandbox, _| {
            let files = sandbox.files_now();
            let mut tar = tar::Builder::new(tar);
            let mut found = paths.iter().filter_map(|path| Some((path.strip_prefix("/").ok()?, files.get(path).ok()?)));
            let appended = found.try_for_each(|(name, node)| append(&mut tar, name, node));
            appended.and_then(|()| tar.finish()).map_err(Error::failed)
        })
        .await
    }

    async fn checkpoint(&self, _to_mask: &[WireSecret]) -> Result<String> {
        self.off_the_runtime(|sandbox, settings| Ok(sandbox.history.lock().save(sandbox.files_now(), settings))).await
    }

    async fn checkpoints(&self) -> Result<Vec<String>> {
        self.off_the_runtime(|sandbox, settings| Ok(sandbox.history.lock().ids(settings))).await
    }

    async fn restore(&self, checkpoint: &str) -> Result<()> {
        let sandbox = self.sandbox()?;
        let state = sandbox.history.lock().find(checkpoint)?;
        sandbox.end_commands();
        let alone = tokio::time::timeout(WAIT_FOR_COMMANDS, sandbox.running.write()).await;
        let _alone = alone.map_err(|_| Error::failed("a command is slow to stop; try again"))?;
        *sandbox.files.lock() = state;
        Ok(())
    }

    async fn changes_since(&self, checkpoint: &str) -> Result<Changes> {
        let before = self.sandbox()?.history.lock().find(checkpoint)?;
        self.off_the_runtime(move |sandbox, _| Ok(history::changes(&before, &sandbox.files_now()))).await
    }
}
