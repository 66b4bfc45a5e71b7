//! What a sandbox reports about a command, in words for the user and the model.

use bytesize::ByteSize;
use sandbox_protocol::{Limit, Notice};

pub fn explain(notice: &Notice) -> String {
    match notice {
        Notice::LeftoversEnded { count } => {
            format!("{count} leftover process(es) were ended with the shell. Use `background` for what must go on.")
        }
        Notice::LimitReached { limit: Limit::Memory, value } => {
            format!("A process was killed at the sandbox's memory limit of {} (setting `memory`).", ByteSize(*value))
        }
        Notice::LimitReached { limit: Limit::Processes, value } => {
            format!("The command ran into the sandbox's limit of {value} processes (setting `processes`).")
        }
        Notice::LimitReached { limit: Limit::Disk, value } => format!(
            "The command ran into the sandbox's disk limit of {} (setting `disk`). Delete files, or undo this step. \
             A file that is changed counts twice until the next step.",
            ByteSize(*value)
        ),
        Notice::NetworkRefused { destination } => {
            format!("{destination} was refused: the project's `network` setting does not allow it.")
        }
        Notice::LimitReached { limit: Limit::Depth, value } => {
            format!(
                "The command nested folders more than {value} deep, which is the limit. Remove them, or undo this step."
            )
        }
        Notice::CheckpointsExpired { count } => {
            format!("{count} earlier step(s) can no longer be undone: this one needed their disk space.")
        }
        Notice::ConnectionFailed => {
            "A connection failed. The sandbox reaches only what the project's `network` setting lists.".into()
        }
        Notice::DialFailed { destination, cause } => {
            format!("{destination} is allowed, but cannot be reached: {cause}.")
        }
        Notice::ServiceFailed { service, cause } => format!("The service `{service}` {cause}."),
        Notice::GatewayNotTrusted { destination } => format!(
            "A program would not take the gate's certificate for {destination}. Have it trust $SSL_CERT_FILE, or put that \
             host in the project's `pass_through` setting."
        ),
        Notice::SecretsMasked { paths } => {
            format!("The command wrote a token to disk. It is now masked in: {}.", paths.join(", "))
        }
        Notice::MaskingFailed { cause } => {
            format!("Some files could not be searched for tokens ({cause}). Undo this step if it may have saved one.")
        }
        Notice::OutputLost { bytes } => {
            format!("The sandbox service lost {bytes} bytes of this output. Redirect it to a file, and read that.")
        }
        Notice::SandboxDestroyed => "The sandbox was destroyed while this ran. The next call gets a new one.".into(),
        Notice::HostStopped => "The command was ended because its sandbox host was stopped.".into(),
        Notice::SandboxRestored => "The command was ended because the sandbox was restored to a checkpoint.".into(),
    }
}
