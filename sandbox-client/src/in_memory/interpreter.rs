//! The whole life of the helper that interprets one command. It has no files but those that it asks the server for.

use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::process::exit;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bashkit::{
    Bash, DirEntry, ExecOptions, ExecutionLimits, FileSystem, FileSystemExt, FsLimits, FsUsage, Metadata, Result,
    SessionLimits,
};
use rustix::process::{Resource, Rlimit};
use serde::de::DeserializeOwned;

use super::protocol::{Answer, Call, Facts, Head, Order, head};
use super::{DEVICES, HOME};

const STACK: u64 = 64 << 20;
const MOST_OUTPUT: usize = 16 << 20;
/// The server ends a command long before this.
const LONGEST_RUN: Duration = Duration::from_secs(24 * 3600);
const CANNOT_RUN: u8 = 126;
const LOOK_FOR_SERVER_EVERY: Duration = Duration::from_millis(500);

/// `confine` is the system's part: it bounds this process's memory to so many bytes, and takes away what else it can.
pub fn run(confine: fn(u64) -> io::Result<()>) -> ! {
    let server = rustix::process::getppid();
    let started = receive::<Order>().and_then(|(order, _)| {
        // With no new descriptor, there is no file and no socket.
        for resource in [Resource::Core, Resource::Nofile] {
            rustix::process::setrlimit(resource, Rlimit { current: Some(0), maximum: Some(0) })?;
        }
        confine(order.memory.saturating_add(STACK))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let work = move || exit(send(Call::Exit(runtime.block_on(interpret(order))), &[]).is_err().into());
        std::thread::Builder::new().stack_size(STACK as usize).spawn(work)
    });
    match started {
        Ok(thread) => {
            while !thread.is_finished() && rustix::process::getppid() == server {
                std::thread::sleep(LOOK_FOR_SERVER_EVERY);
            }
        }
        Err(error) => {
            print(format!("bash: the interpreter cannot be confined and started: {error}\n").as_bytes());
            send(Call::Exit(CANNOT_RUN), &[]).ok();
        }
    }
    exit(1)
}

fn send(call: Call, bytes: &[u8]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(&head(call, bytes)?)?;
    output.write_all(bytes)?;
    output.flush()
}

fn receive<T: DeserializeOwned>() -> io::Result<(T, Vec<u8>)> {
    let (mut input, mut line, mut bytes) = (io::stdin().lock(), String::new(), Vec::new());
    input.read_line(&mut line)?;
    let Head { message, length } = serde_json::from_str(&line)?;
    input.take(length).read_to_end(&mut bytes)?;
    Ok((message, bytes))
}

fn print(bytes: &[u8]) {
    for piece in bytes.chunks(64 << 10) {
        send(Call::Output, piece).ok();
    }
}

async fn interpret(Order { prelude, script, env, memory, disk }: Order) -> u8 {
    // Time and memory bound a command. Counts of steps would only cut honest work short.
    let limits = ExecutionLimits {
        timeout: LONGEST_RUN,
        max_commands: usize::MAX,
        max_loop_iterations: usize::MAX,
        max_total_loop_iterations: usize::MAX,
        max_work_units: u64::MAX,
        max_aggregate_input_bytes: u64::MAX,
        max_live_intermediate_bytes: memory,
        max_stdout_bytes: MOST_OUTPUT,
        max_stderr_bytes: MOST_OUTPUT,
        ..ExecutionLimits::default()
    };
    let builder =
        Bash::builder().fs(Arc::new(ServersFiles { disk })).username("user").hostname("virtual").env("HOME", HOME);
    let builder = builder.cwd("/workspace").limits(limits).session_limits(SessionLimits::unlimited());
    let builder = builder.max_memory(memory.try_into().unwrap_or(usize::MAX));
    let mut bash = env.into_iter().fold(builder, |builder, (name, value)| builder.env(name, value)).build();
    let options = ExecOptions::new()
        .streaming(Box::new(|output, errors| [output, errors].iter().for_each(|bytes| print(bytes.as_bytes()))));
    let outcome = async {
        bash.exec(&prelude).await?;
        bash.exec_with_options(&script, options).await
    };
    match outcome.await {
        Ok(result) => {
            if result.stdout_truncated || result.stderr_truncated {
                print(format!("\nbash: output beyond {} MiB was dropped\n", MOST_OUTPUT >> 20).as_bytes());
            }
            result.exit_code as u8
        }
        Err(error) => {
            print(format!("bash: {error}\n").as_bytes());
            if matches!(error, bashkit::Error::Parse { .. }) { 2 } else { 1 }
        }
    }
}

struct ServersFiles {
    disk: u64,
}

fn exchange<T: DeserializeOwned>(call: Call, bytes: &[u8]) -> Result<(T, Vec<u8>)> {
    // Its lock keeps another thread's call from coming between this one and its answer.
    let _alone = io::stdout().lock();
    send(call, bytes)?;
    let (answer, bytes) = receive::<Answer>()?;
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
impl FileSystemExt for ServersFiles {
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
impl FileSystem for ServersFiles {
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
        ask(Call::Stat(path.into())).map(|Facts(metadata)| metadata)
    }

    async fn read_dir(&self, path: &Path) -> Result<Vec<DirEntry>> {
        let entries: Vec<_> = ask(Call::List(path.into()))?;
        Ok(entries.into_iter().map(|(name, Facts(metadata))| DirEntry { name, metadata }).collect())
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
