//! The file calls. Each resolves its paths on a thread confined to the sandbox's root.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Json;
use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::Query;
use futures_util::StreamExt;
use sandbox_protocol::wire::{FileEntry, FileList};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::{Target, parse_body, timestamp};
use crate::error::{Error, Result};
use crate::sandbox::MountGuard;

const MOST_ENTRIES: usize = 50_000;
const DISK_FULL: &str = "it does not fit within the sandbox's disk limit";
const CHUNK: usize = 64 << 10;
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Arguments {
    #[serde(alias = "source")]
    path: String,
    dest: String,
    working_dir: String,
    mode: Option<String>,
    recursive: bool,
}

impl Arguments {
    fn resolve(&self, path: &str) -> Result<PathBuf> {
        match path {
            "" => Err(Error::Invalid("a path is required".into())),
            path => Ok(Path::new("/").join(&self.working_dir).join(path)),
        }
    }

    fn permissions(&self) -> Result<Option<Permissions>> {
        let parse = |mode: &str| u32::from_str_radix(mode, 8).ok().filter(|mode| *mode <= 0o7777);
        let mode = self.mode.as_deref().map(|mode| parse(mode).ok_or(Error::Invalid("the mode is not octal".into())));
        Ok(mode.transpose()?.map(Permissions::from_mode))
    }
}

struct Call {
    lease: Arc<MountGuard>,
    path: PathBuf,
}

impl Call {
    async fn begin(target: &Target, arguments: &Arguments) -> Result<Self> {
        Ok(Self { path: arguments.resolve(&arguments.path)?, lease: Arc::new(target.sandbox.keep_mounted().await?) })
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::File { path: self.path.display().to_string(), cause }
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static) -> Result<T> {
        let path = self.path.clone();
        self.lease.inside(move || work(&path)).await.map_err(|cause| self.failed(cause))
    }
}

/// Never waits on a FIFO, and refuses all but regular files.
fn open_regular(options: &mut fs::OpenOptions, path: &Path) -> io::Result<File> {
    let special = || io::Error::other("is a pipe, socket or device, not a regular file");
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
    let file = file.map_err(|error| if error.raw_os_error() == Some(libc::ENXIO) { special() } else { error })?;
    match file.metadata()? {
        found if found.is_file() => Ok(file),
        found if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(special()),
    }
}

fn octal(metadata: &Metadata) -> String {
    format!("{:04o}", metadata.permissions().mode() & 0o7777)
}

pub async fn read(target: Target, Query(arguments): Query<Arguments>) -> Result<Body> {
    let call = Call::begin(&target, &arguments).await?;
    let file = call.run(|path| open_regular(File::options().read(true), path)).await?;
    // The lease ends here: a reader cannot spoil a checkpoint, and a slow one must not delay it.
    Ok(Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK)))
}

pub async fn write(target: Target, Query(arguments): Query<Arguments>, body: Body) -> Result<Json<Value>> {
    let size = body.size_hint().lower();
    let mut chunks = body.into_data_stream();
    let permissions = arguments.permissions()?;
    let call = Call::begin(&target, &arguments).await?;
    let room = call.lease.room(size).await;
    let file = call.run(move |path| {
        if size > room {
            return Err(io::Error::other(DISK_FULL));
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = open_regular(File::options().write(true).create(true).truncate(true), path)?;
        permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions))?;
        Ok(file)
    });
    let mut file = match file.await {
        Ok(file) => tokio::fs::File::from_std(file),
        Err(error) => {
            // A client that is still sending would see a broken pipe in place of the reason.
            drop(call);
            while let Ok(Some(Ok(_))) = tokio::time::timeout(STALL_TIMEOUT, chunks.next()).await {}
            return Err(error);
        }
    };
    let filling = fill(&mut file, chunks, room);
    let filled = call.lease.evicted().run_until_cancelled(filling).await;
    let flushed = file.flush().await;
    let filled = filled.unwrap_or_else(|| Err(io::Error::other("the sandbox was restored or destroyed")));
    let metadata = filled.and(flushed).and(file.metadata().await).map_err(|cause| call.failed(cause))?;
    Ok(Json(json!({ "path": call.path, "size": metadata.len(), "mode": octal(&metadata) })))
}

async fn fill(file: &mut tokio::fs::File, mut chunks: BodyDataStream, mut room: u64) -> io::Result<()> {
    while let Some(chunk) = tokio::time::timeout(STALL_TIMEOUT, chunks.next()).await? {
        let chunk = chunk.map_err(io::Error::other)?;
        room = room.checked_sub(chunk.len() as u64).ok_or(io::Error::other(DISK_FULL))?;
        file.write_all(&chunk).await?;
    }
    Ok(())
}

fn describe(path: &Path, metadata: &Metadata) -> FileEntry {
    let kind = match metadata {
        found if found.is_dir() => "directory",
        found if found.is_symlink() => "symlink",
        _ => "file",
    };
    // RFC 3339 has four digits for the year, and a sandbox can set any time.
    let latest = SystemTime::UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH).clamp(SystemTime::UNIX_EPOCH, latest);
    FileEntry {
        name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        path: path.display().to_string(),
        kind: kind.into(),
        size: metadata.len(),
        mode: octal(metadata),
        mod_time: timestamp(modified),
        is_dir: metadata.is_dir(),
    }
}

pub async fn list(target: Target, Query(arguments): Query<Arguments>) -> Result<Json<FileList>> {
    let call = Call::begin(&target, &arguments).await?;
    let entries = call.run(|path| {
        let metadata = fs::metadata(path)?;
        if !metadata.is_dir() {
            return Ok(vec![describe(path, &metadata)]);
        }
        let mut entries = Vec::new();
        for entry in fs::read_dir(path)?.flatten() {
            entries.extend(entry.metadata().map(|metadata| describe(&entry.path(), &metadata)));
            if entries.len() > MOST_ENTRIES {
                return Err(io::Error::other(format!("has more than {MOST_ENTRIES} entries")));
            }
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    });
    let entries = entries.await?;
    Ok(Json(FileList { path: call.path.display().to_string(), count: entries.len(), entries: Some(entries) }))
}

/// Visits a tree, each folder after its contents. The longest possible path bounds the depth.
fn visit(root: &Path, recursive: bool, action: impl Fn(&Path, &Metadata) -> io::Result<()>) -> io::Result<usize> {
    let mut pending = vec![(root.to_owned(), recursive)];
    let mut count = 0;
    while let Some((path, descend)) = pending.pop() {
        let metadata = fs::symlink_metadata(&path)?;
        if descend && metadata.is_dir() {
            let entries = fs::read_dir(&path)?;
            pending.push((path, false));
            pending.extend(entries.flatten().map(|entry| (entry.path(), true)));
        } else {
            action(&path, &metadata)?;
            count += 1;
        }
    }
    Ok(count)
}

pub async fn delete(target: Target, Query(arguments): Query<Arguments>) -> Result<Json<Value>> {
    let call = Call::begin(&target, &arguments).await?;
    let remove =
        |path: &Path, found: &Metadata| if found.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) };
    let count = call.run(move |path| visit(path, arguments.recursive, remove)).await?;
    Ok(Json(json!({ "deleted": [call.path], "count": count })))
}

pub async fn rename(target: Target, body: Bytes) -> Result<Json<Value>> {
    let arguments: Arguments = parse_body(&body)?;
    let dest = arguments.resolve(&arguments.dest)?;
    let call = Call::begin(&target, &arguments).await?;
    let answer = json!({ "source": call.path, "dest": dest });
    call.run(|path| fs::rename(path, dest)).await?;
    Ok(Json(answer))
}

pub async fn chmod(target: Target, body: Bytes) -> Result<Json<Value>> {
    let arguments: Arguments = parse_body(&body)?;
    let permissions = arguments.permissions()?.ok_or(Error::Invalid("a mode is required".into()))?;
    let call = Call::begin(&target, &arguments).await?;
    let change = move |path: &Path, found: &Metadata| match found.is_file() || found.is_dir() {
        true => fs::set_permissions(path, permissions.clone()),
        false => Ok(()),
    };
    let count = call.run(move |path| visit(path, arguments.recursive, change)).await?;
    Ok(Json(json!({ "affected": [{ "path": call.path, "mode": arguments.mode }], "count": count })))
}
