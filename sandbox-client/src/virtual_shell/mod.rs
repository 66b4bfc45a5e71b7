//! The `virtual` backend: a shell interpreter over files in the server's memory. A command can start no
//! program and open no socket.

mod command;
mod history;
mod interpreter;
mod protocol;
mod remote_files;
mod sandbox;
mod tree;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use sandbox_protocol::Status;

pub use self::interpreter::run as run_interpreter;
use self::sandbox::{Handle, VirtualSandbox};
use self::tree::Tree;
use crate::backend::require_plain;
use crate::{Backend, Capabilities, Command, Error, NetworkAccess, Result, Sandbox, SandboxInfo, SandboxSpec};

/// The subcommand under which [`Settings::program`] must call [`run_interpreter`].
pub const INTERPRETER_SUBCOMMAND: &str = "virtual-shell";
const HOME: &str = "/home/user";
/// They are empty files, and the interpreter gives them their behaviour.
const DEVICES: [&str; 4] = ["/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Settings {
    pub program: std::path::PathBuf,
    /// In bytes, for each command.
    pub memory: u64,
    /// In bytes, for a sandbox's files, and again for its checkpoints.
    pub disk: u64,
    pub checkpoints: usize,
}

struct BackendState {
    sandboxes: Mutex<HashMap<String, Arc<VirtualSandbox>>>,
    settings: Settings,
}

pub struct VirtualShell {
    shared: Arc<BackendState>,
    capabilities: Capabilities,
}

impl VirtualShell {
    /// It runs one command, so that a machine that cannot confine the interpreter is known at once.
    pub async fn start(settings: Settings) -> Result<Self> {
        let files = Mutex::new(Tree::new(settings.disk));
        let mut said = Vec::new();
        let mut collect = |bytes: &[u8]| said.extend(bytes);
        let nothing = Command::new("true");
        let late = |_| Error::failed("the interpreter does not answer");
        let probe = command::run(&nothing, &files, &settings, &mut collect);
        if tokio::time::timeout(PROBE_TIMEOUT, probe).await.map_err(late)?? != 0 {
            return Err(Error::failed(String::from_utf8_lossy(&said).trim()));
        }
        let capabilities = Capabilities {
            isolated: true,
            reach: NetworkAccess::Nothing,
            checkpoints: true,
            step_checkpoints: true,
            ..Capabilities::default()
        };
        Ok(Self { shared: Arc::new(BackendState { sandboxes: Mutex::default(), settings }), capabilities })
    }
}

#[async_trait]
impl Backend for VirtualShell {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        require_plain(spec)?;
        let sandbox = VirtualSandbox::new(self.shared.settings.disk).map_err(Error::failed)?;
        self.shared.sandboxes.lock().insert(spec.name.clone(), Arc::new(sandbox));
        Ok(self.open(&spec.name))
    }

    fn open(&self, name: &str) -> Arc<dyn Sandbox> {
        Arc::new(Handle { name: name.to_owned(), shared: self.shared.clone() })
    }

    async fn list(&self, prefix: &str) -> Result<Vec<SandboxInfo>> {
        let sandboxes = self.shared.sandboxes.lock();
        let names = sandboxes.keys().filter(|name| name.starts_with(prefix)).cloned();
        Ok(names.map(|name| SandboxInfo { name, status: Status::Warm, rolled_back_at: None }).collect())
    }

    async fn destroy(&self, name: &str) -> Result<()> {
        self.shared.sandboxes.lock().remove(name).inspect(|sandbox| sandbox.end_commands());
        Ok(())
    }
}
