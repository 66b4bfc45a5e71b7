//! The backend that is the machine itself. A sandbox is a folder that stands in for `/workspace` and
//! `/opt/glovebox`; every other path is the machine's own.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal};
use sandbox_protocol::Status;
use tokio::fs;
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};
use tokio_util::sync::CancellationToken;

use crate::backend::require_plain;
use crate::supervised::{Piece, Supervised};
use crate::{
    Backend, ByteStream, Capabilities, Command, Error, Exit, FileIndex, FileInfo, FileKind, FileVersion, OutputSink,
    Result, Sandbox, SandboxInfo, SandboxSpec,
};

/// All that a command inherits. The server's own secrets, and the SSH agent, are not among it.
const INHERITED: [&str; 10] =
    ["HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"];
const OWN_FOLDERS: [&str; 2] = ["/workspace", "/opt/glovebox"];
const MOST_LISTED: usize = 20_000;
/// A process that has escaped may keep the output open for ever.
const WAIT_FOR_OUTPUT: Duration = Duration::from_secs(2);

/// Kills the supervisor's process group, and where there is a `/proc`, whatever else has the command's mark.
const SWEEP: &str = r#"sweep() {
  local round pid found
  ended=0
  for round in 1 2 3 4 5; do
    found=
    for pid in $(grep -lszx "GLOVEBOX_COMMAND=$mark" /proc/[0-9]*/environ | cut -d/ -f3;
                 ps -Ao pid=,pgid=,stat= | awk -v group=$$ '$2 == group && $1 != group && $3 !~ /Z/ { print $1 }'); do
      [[ $killed == *" $pid "* ]] && continue
      kill -KILL $pid && found=1 killed+=" $pid " ended=$((ended + 1))
    done
    [ -n "$found" ] || break
  done
}"#;

/// By sandbox: cancelling it ends that sandbox's commands.
type Running = Arc<Mutex<HashMap<PathBuf, CancellationToken>>>;

pub struct Local {
    folder: PathBuf,
    running: Running,
    capabilities: Capabilities,
}

impl Local {
    /// It keeps its sandboxes in `folder`, which must be an absolute path.
    pub async fn new(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).await.map_err(Error::failed)?;
        let capabilities = Capabilities { programs: true, durable: true, ..Capabilities::default() };
        Ok(Self { folder: folder.to_owned(), running: Running::default(), capabilities })
    }

    fn root_of(&self, name: &str) -> Result<PathBuf> {
        let is_plain = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_plain.then(|| self.folder.join(name)).ok_or_else(|| Error::invalid("that is no sandbox's name"))
    }
}

#[async_trait]
impl Backend for Local {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        require_plain(spec)?;
        fs::create_dir_all(self.root_of(&spec.name)?.join("workspace")).await.map_err(Error::failed)?;
        Ok(self.open(&spec.name))
    }

    fn open(&self, name: &str) -> Arc<dyn Sandbox> {
        Arc::new(Folder { root: self.root_of(name).unwrap_or_default(), running: self.running.clone() })
    }

    async fn list(&self, prefix: &str) -> Result<Vec<SandboxInfo>> {
        let mut entries = fs::read_dir(&self.folder).await.map_err(Error::failed)?;
        let mut listed = Vec::new();
        while let Some(entry) = entries.next_entry().await.map_err(Error::failed)? {
            let name = entry.file_name().into_string().ok().filter(|name| name.starts_with(prefix));
            listed.extend(name.map(|name| SandboxInfo { name, status: Status::Warm, rolled_back_at: None }));
        }
        Ok(listed)
    }

    /// It follows no link, so the checkouts that the folder points to are safe.
    async fn destroy(&self, name: &str) -> Result<()> {
        let root = self.root_of(name)?;
        self.running.lock().remove(&root).inspect(|commands| commands.cancel());
        let mut removed = fs::remove_dir_all(&root).await;
        if removed.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied) {
            // Go's module cache, for one, has read-only folders.
            let unlock = ["-type", "d", "-exec", "chmod", "u+rwx", "{}", ";"];
            tokio::process::Command::new("find").arg(&root).args(unlock).output().await.map_err(Error::failed)?;
            removed = fs::remove_dir_all(&root).await;
        }
        match removed {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::failed(error)),
            _ => Ok(()),
        }
    }
}

struct Folder {
    root: PathBuf,
    running: Running,
}

impl Folder {
    fn check_exists(&self) -> Result<()> {
        self.root.is_dir().then_some(()).ok_or(Error::Gone)
    }

    fn locate(&self, path: &str) -> Result<PathBuf> {
        self.check_exists()?;
        let is_own = OWN_FOLDERS.iter().any(|folder| Path::new(path).starts_with(folder));
        Ok(if is_own { self.root.join(path.trim_start_matches('/')) } else { path.into() })
    }

    fn start(&self, argv: &[String; 6]) -> std::io::Result<tokio::process::Child> {
        let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut process = tokio::process::Command::new(&argv[0]);
        process.args(&argv[1..]).env_clear().envs(inherited).env("GLOVEBOX_ROOT", &self.root).current_dir(&self.root);
        process.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    }
}

fn describe(name: OsString, metadata: &Metadata) -> FileInfo {
    let kind = match metadata.file_type() {
        kind if kind.is_symlink() => FileKind::Link,
        kind if kind.is_dir() => FileKind::Folder,
        _ => FileKind::File,
    };
    FileInfo::new(name.to_string_lossy().into_owned(), kind, metadata.len(), metadata.modified().ok())
}

/// Opening a pipe or a device could wait for ever.
async fn refuse_special(place: &Path) -> std::io::Result<()> {
    match fs::metadata(place).await {
        Ok(found) if !found.is_file() => Err(std::io::Error::other("it is not a regular file")),
        _ => Ok(()),
    }
}

#[async_trait]
impl Sandbox for Folder {
    async fn run(&self, command: Command, output: OutputSink<'_>, stop: &CancellationToken) -> Result<Exit> {
        self.check_exists()?;
        let supervised = Supervised::new(&command)?;
        let mut child = self.start(&supervised.argv(SWEEP)).map_err(|error| Error::failed(format!("bash: {error}")))?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let (Some(input), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::OutcomeUnknown);
        };
        let stop_or_end = self.running.lock().entry(self.root.clone()).or_default().child_token();
        let pieces = stream::select(
            ReaderStream::new(stdout).map(|bytes| Piece::Output(bytes.unwrap_or_default())),
            ReaderStream::new(stderr).map(|bytes| Piece::Report(bytes.unwrap_or_default())),
        );
        let exited = async {
            if stop.run_until_cancelled(child.wait()).await.is_none() {
                stop_or_end.cancel();
                child.wait().await.ok();
            }
            tokio::time::sleep(WAIT_FOR_OUTPUT).await;
        };
        let exit = supervised.run_supervised(input, Box::pin(pieces.take_until(exited)), output, &stop_or_end).await;
        // Until the supervisor has been waited for, its id cannot be another's.
        if let (None, Some(group), Some(_)) = (&exit, group, child.id()) {
            rustix::process::kill_process_group(group, Signal::KILL).ok();
        }
        exit.ok_or(Error::OutcomeUnknown)
    }

    async fn end_commands(&self) -> Result<()> {
        self.running.lock().remove(&self.root).inspect(|commands| commands.cancel());
        Ok(())
    }

    async fn read(&self, path: &str) -> Result<ByteStream> {
        let place = self.locate(path)?;
        refuse_special(&place).await.map_err(|error| Error::of_file(path, &error))?;
        let file = fs::File::open(place).await.map_err(|error| Error::of_file(path, &error))?;
        Ok(ReaderStream::with_capacity(file, 64 << 10).boxed())
    }

    async fn list(&self, path: &str) -> Result<Vec<FileInfo>> {
        let place = self.locate(path)?;
        let listing = async {
            let metadata = fs::metadata(&place).await?;
            if !metadata.is_dir() {
                return Ok(vec![describe(place.file_name().unwrap_or_default().to_owned(), &metadata)]);
            }
            let mut entries = fs::read_dir(&place).await?;
            let mut files = Vec::new();
            while let Some(entry) = entries.next_entry().await? {
                if files.len() == MOST_LISTED {
                    return Err(std::io::Error::other("it has too many entries to list"));
                }
                files.extend(entry.metadata().await.map(|metadata| describe(entry.file_name(), &metadata)));
            }
            files.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(files)
        };
        listing.await.map_err(|error| Error::of_file(path, &error))
    }

    async fn write(&self, path: &str, _size: u64, content: ByteStream) -> Result<()> {
        let place = self.locate(path)?;
        let written = async {
            refuse_special(&place).await?;
            fs::create_dir_all(place.parent().unwrap_or(&place)).await?;
            tokio::io::copy(&mut StreamReader::new(content), &mut fs::File::create(&place).await?).await
        };
        written.await.map(drop).map_err(|error| Error::of_file(path, &error))
    }

    async fn unpack(&self, tar: ByteStream) -> Result<()> {
        self.check_exists()?;
        let reader = SyncIoBridge::new(StreamReader::new(tar));
        let root = self.root.clone();
        let unpacked = tokio::task::spawn_blocking(move || tar::Archive::new(reader).unpack(root)).await;
        unpacked.map_err(Error::failed)?.map_err(Error::failed)
    }

    async fn index_files(&self, root: &str) -> Result<FileIndex> {
        self.check_exists()?;
        let top = self.root.clone();
        let mut unseen = vec![self.locate(root)?];
        let walk = move || -> std::io::Result<_> {
            let mut index = FileIndex::default();
            while let Some(place) = unseen.pop() {
                let file_version = match place.symlink_metadata() {
                    Ok(found) if found.is_dir() => {
                        unseen.extend(place.read_dir()?.flatten().map(|entry| entry.path()));
                        FileVersion::of_folder(found.mode())
                    }
                    Ok(found) if found.is_file() || found.is_symlink() => {
                        let time = format_args!("{}.{}", found.mtime(), found.mtime_nsec());
                        FileVersion::of_leaf(found.is_symlink(), found.mode(), found.len(), time)
                    }
                    Err(error) if error.kind() != std::io::ErrorKind::NotFound => return Err(error),
                    _ => continue,
                };
                index.0.insert(Path::new("/").join(place.strip_prefix(&top).unwrap_or(&place)), file_version);
            }
            Ok(index)
        };
        tokio::task::spawn_blocking(walk).await.map_err(Error::failed)?.map_err(Error::failed)
    }

    async fn pack(&self, _root: &str, paths: Vec<PathBuf>, tar: std::fs::File, _limit: u64) -> Result<()> {
        let top = self.root.clone();
        let mut tar = tar::Builder::new(tar);
        tar.follow_symlinks(false);
        tar.sparse(false);
        let write = move || {
            let mut names = paths.iter().filter_map(|path| path.strip_prefix("/").ok());
            names.try_for_each(|name| tar.append_path_with_name(top.join(name), name)).and_then(|()| tar.finish())
        };
        tokio::task::spawn_blocking(write).await.map_err(Error::failed)?.map_err(Error::failed)
    }

    async fn checkpoints(&self) -> Result<Vec<String>> {
        self.check_exists().map(|()| Vec::new())
    }
}
