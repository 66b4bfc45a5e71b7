//! `triage`, which `build.rs` has built and which every sandbox that runs programs gets.

use std::sync::LazyLock;

use super::install::BIN;
use super::listing::{Generated, Plan};
use super::{Program, Project};

const NAME: &str = "triage";
static FOR_SANDBOXES: &[u8] = include_bytes!(env!("TRIAGE_FOR_SANDBOXES"));
#[cfg(not(target_os = "linux"))]
static FOR_THIS_MACHINE: &[u8] = include_bytes!(env!("TRIAGE_FOR_THIS_MACHINE"));
#[cfg(target_os = "linux")]
static FOR_THIS_MACHINE: &[u8] = FOR_SANDBOXES;

/// It changes with the program, and so do the layers that hold it.
pub static DIGEST: LazyLock<String> = LazyLock::new(|| crate::id::sha256(FOR_SANDBOXES));

impl Project {
    /// A project's own CLI of that name wins.
    pub fn has_triage(&self) -> bool {
        self.capabilities().programs && !self.config.is_bare() && self.config.clis.iter().all(|cli| cli.name != NAME)
    }

    pub(super) fn plan_triage(&self, plan: &mut Plan) {
        if self.has_triage() {
            let bytes = if self.capabilities().isolated { FOR_SANDBOXES } else { FOR_THIS_MACHINE };
            plan.add_generated(&format!("{BIN}/{NAME}"), Generated::Triage(bytes));
        }
    }

    /// For a sandbox of another kind of machine than the server's.
    pub(super) fn explain_incompatible_triage(&self) -> String {
        let is_needed = self.has_triage() && self.capabilities().isolated;
        if is_needed { Program::of(FOR_SANDBOXES).explaining_script(BIN, NAME) } else { String::new() }
    }
}
