//! A command and its outcome.

use std::fmt;

use sandbox_protocol::Notice;
use sandbox_protocol::gate::{GatewayMessage, Verdict};
use sandbox_protocol::secrets::Secrets;
use secrecy::SecretString;
use serde::Deserialize;
use tokio::sync::mpsc;

/// Receives standard output and standard error, merged in the order of writing.
pub type OutputSink<'a> = &'a mut (dyn FnMut(&[u8]) + Send);

/// A bash script, with no input. Neither it nor its environment ever appears in a URL or an argument list.
#[derive(Default)]
pub struct Command {
    /// Runs first, in the same shell, and leaves the script's line numbers and error messages alone.
    pub prelude: String,
    pub script: String,
    pub env: Vec<(EnvName, SecretString)>,
    pub secrets: Secrets,
    /// Without one, nothing of its own passes a gate.
    pub gate: Option<GatewayEnd>,
}

/// Carries the gateway's questions about a command to the gate, and the verdicts back. It closes when the command ends.
pub struct GatewayEnd {
    pub traffic: mpsc::Sender<GatewayMessage>,
    pub verdicts: mpsc::Receiver<Verdict>,
}

impl Command {
    pub fn new(script: impl Into<String>) -> Self {
        Self { script: script.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    /// `None` when the command was stopped.
    pub code: Option<u8>,
    pub notices: Vec<Notice>,
}

/// A name that bash will export. It prints an assignment that it rejects, value included.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub struct EnvName(String);

#[derive(Debug, thiserror::Error)]
pub enum InvalidEnvName {
    #[error("`{0}` is not a variable name; use letters, digits and `_`, and start with no digit")]
    Malformed(String),
    #[error("bash keeps `{0}` for itself; choose another name")]
    Reserved(String),
}

const READ_ONLY_IN_BASH: [&str; 6] = ["BASHOPTS", "BASH_VERSINFO", "EUID", "PPID", "SHELLOPTS", "UID"];

impl TryFrom<String> for EnvName {
    type Error = InvalidEnvName;

    fn try_from(name: String) -> Result<Self, InvalidEnvName> {
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        if !starts_well || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            // What follows an equals sign may be a secret.
            Err(InvalidEnvName::Malformed(name.split_once('=').map_or(name.clone(), |(start, _)| format!("{start}=…"))))
        } else if READ_ONLY_IN_BASH.contains(&name.as_str()) {
            Err(InvalidEnvName::Reserved(name))
        } else {
            Ok(Self(name))
        }
    }
}

impl fmt::Display for EnvName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
