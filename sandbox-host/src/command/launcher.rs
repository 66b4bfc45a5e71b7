//! A launcher that waits for its plan. Loading this program takes milliseconds, so spare ones are kept
//! while any sandbox is awake. A launcher has nothing of any sandbox until it is used.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use parking_lot::Mutex;
use tokio::process::{Child, Command};

use crate::INIT_SUBCOMMAND;

/// One is for the next step of the sandbox whose command started them, and one for an undo or another sandbox.
const MOST_SPARES: usize = 2;

static SPARES: Mutex<VecDeque<Launcher>> = Mutex::new(VecDeque::new());

/// It ends when `control` closes.
pub struct Launcher {
    pub process: Child,
    pub control: UnixStream,
}

impl Launcher {
    pub fn take(program: &Path) -> io::Result<Self> {
        let spare = SPARES.lock().pop_front();
        let spare = spare.and_then(|mut spare| matches!(spare.process.try_wait(), Ok(None)).then_some(spare));
        spare.map_or_else(|| Self::start(program), Ok)
    }

    fn start(program: &Path) -> io::Result<Self> {
        let (control, theirs) = UnixStream::pair()?;
        let mut command = Command::new(program);
        command.arg0("glovebox").arg(INIT_SUBCOMMAND).env_clear().process_group(0);
        let process = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { process, control })
    }
}

/// Call it as a command begins. Between two commands, the server needs the cores.
pub fn start_spares(program: PathBuf) {
    static STARTING: Mutex<()> = Mutex::new(());
    tokio::task::spawn_blocking(move || {
        let Some(_alone) = STARTING.try_lock() else { return };
        while SPARES.lock().len() < MOST_SPARES {
            let Ok(launcher) = Launcher::start(&program) else { return };
            SPARES.lock().push_back(launcher);
        }
    });
}

pub fn release_spares() {
    SPARES.lock().clear();
}
