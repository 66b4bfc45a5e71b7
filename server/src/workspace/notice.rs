//! What a sandbox reports about a command, in words for the user and the model.

use bytesize::ByteSize;
use sandbox_client::{Limit, Notice};

pub fn explain(notice: &Notice) -> String {
    match notice {
        Notice::LeftoversEnded { count } => format!("{count} leftover process(es) were ended with the shell."),
        Notice::LimitReached { limit: Limit::Memory, value } => {
            format!("A process was killed at the sandbox's memory limit of {} (setting `memory`).", ByteSize(*value))
        }
        Notice::LimitReached { limit: Limit::Processes, value } => {
            format!("The command ran into the sandbox's limit of {value} processes (setting `processes`).")
        }
        Notice::LimitReached { limit: Limit::Disk, value } => format!(
            "The command ran into the sandbox's disk limit of {} (setting `disk`). Delete files, or undo this step.",
            ByteSize(*value)
        ),
        Notice::NetworkRefused { destination } => {
            format!("{destination} was refused: the project's `network` setting does not allow it.")
        }
        Notice::OutputLost { bytes } => {
            format!("The sandbox service lost {bytes} bytes of this output. Redirect it to a file, and read that.")
        }
        Notice::SandboxDestroyed => "The sandbox was destroyed while this ran. The next call gets a new one.".into(),
        Notice::SandboxRestored => "The command was ended because the sandbox was restored to a checkpoint.".into(),
    }
}
