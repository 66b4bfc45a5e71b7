//! The interpreter's filesystem. But for the devices, each call is passed to the server.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use async_trait::async_trait;
use bashkit::{DirEntry, FileSystem, FileSystemExt, FsLimits, FsUsage, Metadata, Result};
use serde::de::DeserializeOwned;

use super::DEVICES;
use super::protocol::{Call, FileFacts, FileResult, receive, send};

pub struct RemoteFilesystem {
    pub disk: u64,
}

fn exchange<T: DeserializeOwned>(call: Call, bytes: &[u8]) -> Result<(T, Vec<u8>)> {
    // Its lock keeps another thread's call from coming between this one and its answer.
    let _alone = io::stdout().lock();
    send(call, bytes)?;
    let (answer, bytes) = receive::<FileResult>()?;
    Ok((serde_json::from_value(answer.map_err(io::Error::from)?).map_err(io::Error::from)?, bytes))
}

fn ask<T: DeserializeOwned>(call: Call) -> Result<T> {
    exchange(call, &[]).map(|(value, _)| value)
}

fn is_device(path: &Path) -> bool {
    bashkit::normalize_path(path).to_str().is_some_and(|path| DEVICES.contains(&path))
}

fn store(call: fn(PathBuf) -> Call, path: &Path, content: &[u8]) -> Result<()> {
    if is_device(path) { Ok(()) } else { exchange(call(path.into()), content).map(|((), _)| ()) }
}

#[async_trait]
impl FileSystemExt for RemoteFilesystem {
    fn usage(&self) -> FsUsage {
        let (bytes, files, folders) = ask(Call::Usage).unwrap_or_default();
        FsUsage::new(bytes, files, folders)
    }

    fn limits(&self) -> FsLimits {
        FsLimits { max_total_bytes: self.disk, ..FsLimits::unlimited() }
    }

    async fn mkfifo(&self, path: &Path, mode: u32) -> Result<()> {
        ask(Call::MakePipe(path.into(), mode))
    }
}

#[async_trait]
impl FileSystem for RemoteFilesystem {
    async fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        match bashkit::normalize_path(path).to_str() {
            Some("/dev/null") => Ok(Vec::new()),
            Some("/dev/zero") => Ok(vec![0; 1 << 20]),
            Some("/dev/random" | "/dev/urandom") => Ok(rand::random_iter().take(8 << 10).collect()),
            _ => exchange(Call::Read(path.into()), &[]).map(|((), content)| content),
        }
    }

    async fn write_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        store(Call::Write, path, content)
    }

    async fn append_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        store(Call::Append, path, content)
    }

    async fn mkdir(&self, path: &Path, recursive: bool) -> Result<()> {
        ask(Call::MakeFolder(path.into(), recursive))
    }

    async fn remove(&self, path: &Path, recursive: bool) -> Result<()> {
        ask(Call::Remove(path.into(), recursive))
    }

    async fn stat(&self, path: &Path) -> Result<Metadata> {
        ask(Call::Stat(path.into())).map(|FileFacts(metadata)| metadata)
    }

    async fn read_dir(&self, path: &Path) -> Result<Vec<DirEntry>> {
        let entries: Vec<_> = ask(Call::List(path.into()))?;
        Ok(entries.into_iter().map(|(name, FileFacts(metadata))| DirEntry { name, metadata }).collect())
    }

    async fn exists(&self, path: &Path) -> Result<bool> {
        Ok(self.stat(path).await.is_ok())
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        ask(Call::Rename(from.into(), to.into()))
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        match is_device(from) || is_device(to) {
            true => self.write_file(to, &self.read_file(from).await?).await,
            false => ask(Call::Copy(from.into(), to.into())),
        }
    }

    async fn symlink(&self, target: &Path, link: &Path) -> Result<()> {
        ask(Call::Link(target.into(), link.into()))
    }

    async fn read_link(&self, path: &Path) -> Result<PathBuf> {
        ask(Call::ReadLink(path.into()))
    }

    async fn chmod(&self, path: &Path, mode: u32) -> Result<()> {
        ask(Call::SetMode(path.into(), mode))
    }

    async fn set_modified_time(&self, path: &Path, time: SystemTime) -> Result<()> {
        ask(Call::SetTime(path.into(), time))
    }
}
