//! What a project's backend cannot do, in words for the user and for the model.

use sandbox_client::NetworkAccess;

use super::Project;
use crate::config;

pub struct Caveat {
    pub for_user: &'static str,
    pub for_model: &'static str,
    /// It must stay in view.
    pub is_warning: bool,
}

const NOT_ISOLATED: Caveat = Caveat {
    for_user: "Nothing is isolated. Commands run on this machine, as its user, and cannot be undone. Those that may destroy something ask you first.",
    for_model: "There is no sandbox and no undo: you work on the user's own machine, and the sources are their real files. \
                Commands start in a folder that stands for /workspace, so use relative paths in them. The sources are links there: search with `grep -R`. \
                Anything but plain reading waits for the user's approval.",
    is_warning: true,
};
const NO_GATE: Caveat = Caveat {
    for_user: "This sandbox backend has no gate. Glovebox cannot see, hold or record what a command sends over the network.",
    for_model: "Nothing holds back what a command sends over the network. Ask the user before you change anything outside.",
    is_warning: true,
};
const NO_PROGRAMS: Caveat = Caveat {
    for_user: "The shell is simulated. It has the common text tools and jq, but no programs such as git or Python, and no network.",
    for_model: "The shell is simulated. It has the common text tools, awk and jq, and runs no other program.",
    is_warning: false,
};
const NOT_DURABLE: Caveat = Caveat {
    for_user: "Files are in the server's memory. A restart keeps only those under /workspace.",
    for_model: "Files are in memory, so keep them small.",
    is_warning: false,
};
const FEW_CHECKPOINTS: Caveat = Caveat {
    for_user: "Only file edits and commands that look destructive can be undone, and steps do not list their changes.",
    for_model: "Only file edits and commands that look destructive are checkpointed. Call `checkpoint` before other risky steps.",
    is_warning: false,
};

impl Project {
    pub fn caveats(&self) -> Vec<Caveat> {
        let can = self.capabilities();
        let all = [
            (!can.isolated, NOT_ISOLATED),
            (self.lacks_a_gate(), NO_GATE),
            (!can.programs, NO_PROGRAMS),
            (!can.durable, NOT_DURABLE),
            (can.checkpoints && !can.step_checkpoints, FEW_CHECKPOINTS),
        ];
        all.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat)).collect()
    }

    fn lacks_a_gate(&self) -> bool {
        !self.capabilities().gate
            && (self.open_network(&self.config).is_some() || !self.network(&self.config).is_empty())
    }

    /// For the operator, at start.
    pub fn gate_warning(&self) -> Option<&'static str> {
        self.lacks_a_gate().then_some(NO_GATE.for_user)
    }

    /// What commands can reach that no list filters.
    pub fn open_network(&self, config: &config::Project) -> Option<String> {
        match self.capabilities().reach {
            NetworkAccess::Anything => Some("all that this machine can reach".into()),
            _ => config.docker_network.as_ref().map(|name| format!("all that the network {name} reaches")),
        }
    }
}
