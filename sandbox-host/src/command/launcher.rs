//! A launcher that waits for its plan. Loading this program takes milliseconds, so
//! one is kept ready while any sandbox is awake. It has nothing of any sandbox until it is used.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use parking_lot::Mutex;
use tokio::process::{Child, Command};

use crate::INIT_SUBCOMMAND;

static SPARE: Mutex<Option<Launcher>> = Mutex::new(None);

/// It ends when `control` closes.
pub struct Launcher {
    pub process: Child,
    pub control: UnixStream,
}

impl Launcher {
    pub fn take(program: PathBuf) -> io::Result<Self> {
        let spare =
            SPARE.lock().take().and_then(|mut spare| matches!(spare.process.try_wait(), Ok(None)).then_some(spare));
        let launcher = spare.map_or_else(|| Self::start(&program), Ok)?;
        tokio::task::spawn_blocking(move || {
            let next = Self::start(&program).ok();
            *SPARE.lock() = next;
        });
        Ok(launcher)
    }

    fn start(program: &Path) -> io::Result<Self> {
        let (control, theirs) = UnixStream::pair()?;
        let mut command = Command::new(program);
        command.arg0("glovebox").arg(INIT_SUBCOMMAND).env_clear().process_group(0);
        let process = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { process, control })
    }
}

pub fn release_spare() {
    SPARE.lock().take();
}
