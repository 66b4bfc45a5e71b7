//! The Sprites API's messages, shared by the client and the host.
//! A field or type marked "extension" is unknown to Fly's service.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::gate::{GatewayMessage, Verdict};
use crate::secrets::{Secrets, WireSecret};

/// The first byte of a binary message on an exec socket.
pub mod frame {
    pub const STDIN: u8 = 0;
    pub const STDOUT: u8 = 1;
    pub const STDERR: u8 = 2;
    pub const EXIT: u8 = 3;
    pub const STDIN_EOF: u8 = 4;
}

/// The names that `GET /v1/extensions` can list.
pub mod extension {
    pub const LAYERS: &str = "layers";
    pub const PORT_RULES: &str = "port-rules";
    pub const STEP_CHECKPOINTS: &str = "step-checkpoints";
    pub const CONTAINED_COMMANDS: &str = "contained-commands";
    pub const FILE_MASKING: &str = "secret-wiping";
    pub const GATE: &str = "gate";
    pub const SERVICES: &str = "services";
    pub const ALL: [&str; 7] = [LAYERS, PORT_RULES, STEP_CHECKPOINTS, CONTAINED_COMMANDS, FILE_MASKING, GATE, SERVICES];
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Extensions {
    pub extensions: Vec<String>,
    /// It stays the same for as long as the host keeps its data folder.
    #[serde(default)]
    pub host_id: String,
}

#[skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CreateSprite {
    pub name: String,
    pub labels: Option<Vec<String>>,
    /// Extension.
    pub layer: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Warm,
    #[default]
    #[serde(other)]
    Cold,
}

#[skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sprite {
    pub id: String,
    pub name: String,
    pub organization: String,
    pub url: String,
    pub status: Status,
    pub created_at: String,
    pub updated_at: String,
    /// Extension: when a crash of the machine last cost the sandbox its most recent changes.
    pub rolled_back_at: Option<String>,
    pub labels: Option<Vec<String>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SpriteList {
    pub sprites: Option<Vec<Sprite>>,
    pub has_more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_continuation_token: Option<String>,
    pub name: String,
    pub running: usize,
    pub warm: usize,
    pub cold: usize,
}

/// The service has no single error shape; this is the union of those seen.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ErrorBody {
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errors: Option<Vec<String>>,
    /// On a 404, tells a missing file from a missing sprite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u64>,
}

pub const SPRITE_LIMIT_EXCEEDED: &str = "concurrent_sprite_limit_exceeded";

/// An empty list of rules leaves the network open.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetworkPolicy {
    pub rules: Vec<Rule>,
    /// Extension: nothing leaves without a verdict, but for what goes to these destinations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gated_except: Option<Vec<String>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub domain: Option<String>,
    pub action: Option<Action>,
    pub include: Option<String>,
    /// Extension.
    pub port: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Allow,
    Deny,
}

/// A text message on an exec socket.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ExecMessage {
    SessionInfo {
        session_id: String,
        #[serde(default)]
        command: String,
        #[serde(default)]
        created: u64,
        #[serde(default)]
        tty: bool,
    },
    Exit {
        exit_code: i32,
    },
    Signal {
        signal: String,
    },
    /// Extension.
    Notice {
        notice: Notice,
    },
    /// Extension. It comes before any input, and holds until the socket closes.
    Secrets {
        secrets: Secrets,
    },
    /// Extension.
    Traffic {
        traffic: GatewayMessage,
    },
    /// Extension.
    Verdict {
        verdict: Verdict,
    },
    #[serde(other)]
    Other,
}

/// Something that happened to a command and that its output would not explain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Notice {
    LeftoversEnded {
        count: u32,
    },
    LimitReached {
        limit: Limit,
        value: u64,
    },
    NetworkRefused {
        destination: String,
    },
    /// A connection failed, and where it was going is not known.
    ConnectionFailed,
    DialFailed {
        destination: String,
        cause: String,
    },
    /// The cause follows the service's name in a sentence.
    ServiceFailed {
        service: String,
        cause: String,
    },
    /// A program would not take the gateway's certificate for this destination.
    GatewayNotTrusted {
        destination: String,
    },
    #[serde(rename = "secrets_wiped")]
    SecretsMasked {
        paths: Vec<String>,
    },
    #[serde(rename = "wipe_failed")]
    MaskingFailed {
        cause: String,
    },
    OutputLost {
        bytes: u64,
    },
    CheckpointsExpired {
        count: usize,
    },
    SandboxDestroyed,
    SandboxRestored,
    HostStopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Memory,
    Processes,
    Disk,
    Depth,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FileList {
    pub path: String,
    pub count: usize,
    pub entries: Option<Vec<FileEntry>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FileEntry {
    pub name: String,
    pub path: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub size: u64,
    pub mode: String,
    pub mod_time: String,
    pub is_dir: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CreateCheckpoint {
    pub comment: Option<String>,
    /// Extension: what the checkpoint must not keep, if it is still in the files that a command wrote.
    #[serde(rename = "wipe", default, skip_serializing_if = "Vec::is_empty")]
    pub to_mask: Vec<WireSecret>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub id: String,
    #[serde(default)]
    pub create_time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

/// A line of a checkpoint's or a restore's answer. Failure arrives here, inside a 200.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Progress {
    Complete {
        #[serde(default)]
        data: String,
        #[serde(default)]
        time: String,
        /// Extension.
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<String>,
    },
    Error {
        error: String,
        #[serde(default)]
        time: String,
    },
    #[serde(other)]
    Other,
}

/// Extension.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    pub files: Vec<Change>,
    /// More changed than is listed.
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// A folder's path ends in `/`.
    pub path: String,
    pub kind: ChangeKind,
    /// Unified, and only for small text files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Changed,
    Deleted,
}

/// Extension.
#[derive(Debug, Serialize, Deserialize)]
pub struct LayerList {
    pub layers: Vec<String>,
}

/// Extension.
#[derive(Debug, Serialize, Deserialize)]
pub struct PublishLayer {
    pub sprite: String,
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::ExecMessage;

    /// A server and its hosts may run different releases. Every other test builds both ends together, and so cannot notice a new name.
    #[test]
    fn the_messages_of_an_exec_socket_keep_their_names() -> serde_json::Result<()> {
        let lines = include_str!("exec_messages.jsonl").lines();
        assert!(lines.clone().count() > 10);
        for line in lines {
            let message: ExecMessage = serde_json::from_str(line)?;
            assert_eq!(serde_json::to_value(message)?, line.parse::<Value>()?);
        }
        Ok(())
    }
}
