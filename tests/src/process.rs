//! Child processes, and scratch folders for them.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

const NOBODY: u32 = 65534;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The Glovebox under test.
pub fn binary() -> PathBuf {
    let binary = std::env::var_os("GLOVEBOX_TEST_BINARY").map_or(crate::build_dir().join("glovebox"), PathBuf::from);
    assert!(binary.exists(), "{} is missing; run the tests with scripts/test", binary.display());
    binary
}

/// Who runs Glovebox.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Account {
    /// Whoever runs the tests.
    #[default]
    Current,
    /// `nobody` if the tests run as root.
    Ordinary,
}

impl Account {
    pub fn is_root(self) -> bool {
        self == Self::Current && is_root()
    }

    /// The binary, to be run in `folder` with an empty environment.
    pub fn glovebox(self, folder: &Path) -> Command {
        self.command(binary(), folder)
    }

    /// The same for any build.
    pub(crate) fn command(self, mut binary: PathBuf, folder: &Path) -> Command {
        let switches = self == Self::Ordinary && is_root();
        if switches && !folder.join("glovebox").exists() {
            // The build may lie where only root can reach.
            run(Command::new("cp").arg(&binary).arg(folder.join("glovebox")));
            run(Command::new("chown").args(["-R", "nobody:"]).arg(folder));
        }
        binary = if switches { folder.join("glovebox") } else { binary };
        let mut command = Command::new(binary);
        command
            .current_dir(folder)
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("HOME", folder.join("home"));
        if switches {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

/// For programs that refuse to run as root: they see another id, and keep their access to files.
pub fn not_as_root(program: &Path) -> Command {
    let mut command = Command::new(if is_root() { Path::new("unshare") } else { program });
    if is_root() {
        command.args(["--user", "--map-user=65534", "--map-group=65534"]).arg(program);
    }
    command
}

/// Runs a command that must succeed, and returns its output.
pub fn run(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?}:\n{text}{}", String::from_utf8_lossy(&output.stderr));
    text
}

pub struct Scratch(PathBuf);

impl Default for Scratch {
    fn default() -> Self {
        let folder = tempfile::Builder::new().prefix("glovebox-test-").tempdir().unwrap().keep();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        Self(folder)
    }
}

impl std::ops::Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if fs::remove_dir_all(&self.0).is_err() {
            Command::new("chmod").args(["-R", "u+rwX"]).arg(&self.0).status().ok();
            fs::remove_dir_all(&self.0).ok();
        }
    }
}

/// A running program whose output goes to a file. A failing test prints that.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).unwrap();
        let child = command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub(crate) fn print_last_output(&self) {
        let output = self.output();
        eprintln!(
            "--- {}\n{}",
            self.log.display(),
            &output[output.ceil_char_boundary(output.len().saturating_sub(2500))..]
        );
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// The rest of the line that holds `marker`, or `None` if the program exits first.
    pub async fn line_after(&mut self, marker: &str) -> Option<String> {
        crate::eventually(marker, async || {
            let exited = self.exited().is_some();
            let line = self.output().split_once(marker).and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            (exited || line.is_some()).then_some(line)
        })
        .await
    }

    pub async fn until_answering(&mut self, url: &str) {
        let http = crate::http().tls_danger_accept_invalid_certs(true).build().unwrap();
        crate::until(url, async || {
            assert!(self.exited().is_none(), "the program exited");
            http.get(url).send().await.is_ok_and(|answer| answer.status().as_u16() < 500)
        })
        .await;
    }

    pub fn end(&mut self, with: Signal) {
        if self.exited().is_none() {
            signal(self.id(), with);
        }
        let deadline = Instant::now() + Duration::from_secs(40);
        while self.exited().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.child.kill().ok();
        self.child.wait().unwrap();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.end(Signal::TERM);
        if std::thread::panicking() {
            self.print_last_output();
        }
    }
}

pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// Each process's id, with one of its files in `/proc`.
pub fn processes(file: &str) -> Vec<(u32, Vec<u8>)> {
    let pids = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter_map(|pid| Some((pid, fs::read(format!("/proc/{pid}/{file}")).ok()?))).collect()
}

/// A field of its `status`, in KiB.
pub fn memory_of(pid: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.split(field).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

pub fn children_of(parent: u32) -> Vec<u32> {
    let found =
        processes("status").into_iter().filter(|(_, status)| crate::holds(status, &format!("\nPPid:\t{parent}\n")));
    found.map(|(pid, _)| pid).collect()
}

/// Whether any process on the machine has `text` among its arguments.
pub fn is_running(text: &str) -> bool {
    processes("cmdline").iter().any(|(_, arguments)| crate::holds(arguments, text))
}

/// A duration for `sleep` of about ten minutes, by which that one process can be found.
pub fn unique_seconds() -> String {
    format!("600.{}", rand::random::<u32>())
}

/// For a program that all tests share, which no value owns. When this process exits, so does that, and its folder goes.
pub fn end_at_exit(pid: u32, folder: &Path) {
    let script = r#"read -r _; kill -INT "$0"; timeout 20 tail --pid "$0" -s 0.1 -f /dev/null; rm -rf "$1""#;
    let mut watcher = Command::new("sh");
    watcher.args(["-c", script, &pid.to_string()]).arg(folder).stdin(Stdio::piped()).stdout(Stdio::null());
    std::mem::forget(watcher.stderr(Stdio::null()).spawn());
}
