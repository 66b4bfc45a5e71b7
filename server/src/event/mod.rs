//! What happens in a session. The page, the API and the model's history are all views of these.
//! Their JSON is both the public contract and the stored format, so fields are only ever added.

mod alert;
mod approval;
mod model_state;
mod report;
mod turn_summary;
mod views;

use async_trait::async_trait;
use sandbox_protocol::Changes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

pub use self::alert::{AlertChange, AlertItem, AlertUpdate, EarlierEpisode};
pub use self::approval::{ApprovalSubject, Explanation};
pub use self::model_state::{ModelState, Prompt, Replay, ReplyState, Section, ToolSchema};
pub use self::report::{CauseKind, Evidence, Mark, Report};
pub use self::turn_summary::TurnSummary;
use crate::id::{ApprovalId, BlobId, CallId, ItemId, JobId, RequestId, SessionId, ShareId, TurnId, UserId};
use crate::principal::Actor;

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Absent on events that are live only.
    pub seq: Option<i64>,
    pub at: String,
    #[serde(flatten)]
    pub kind: EventKind,
    pub turn_id: Option<TurnId>,
    pub actor: Option<String>,
    /// The `delegate` call that this happened inside.
    pub parent_call_id: Option<CallId>,
    /// Of a `user_message` that came by neither the page nor the API.
    pub via: Option<Via>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    Alert,
    Slack,
    Mcp,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schema(as = Body)]
pub enum EventKind {
    UserMessage {
        text: String,
    },
    AssistantMessage {
        text: String,
        item_id: ItemId,
    },
    /// What the model thought before its reply, as far as its provider tells. Only the session's owner gets the text.
    Thinking {
        text: String,
    },
    ToolStarted {
        call_id: CallId,
        tool: String,
        input: Value,
    },
    ToolFinished {
        call_id: CallId,
        #[serde(flatten)]
        outcome: Outcome,
        duration_ms: Option<i64>,
    },
    /// The text streamed under `item_id` is void.
    ModelRetry {
        item_id: ItemId,
        cause: String,
        wait_ms: i64,
    },
    TurnFinished {
        reason: Reason,
        detail: Option<String>,
        usage: Option<Usage>,
    },
    /// For the model, `summary` stands for the log up to `through_seq`.
    Compacted {
        summary: String,
        through_seq: i64,
    },
    JobStarted {
        job_id: JobId,
        call_id: CallId,
        command: String,
        credentials: bool,
    },
    JobFinished {
        job_id: JobId,
        #[serde(flatten)]
        outcome: Outcome,
    },
    Todo {
        items: Vec<TodoItem>,
    },
    Report(Box<Report>),
    ReportMarked(Mark),
    SandboxCreated {
        sources: Vec<Revision>,
        warnings: Vec<String>,
        /// What the sandbox lacks of its sources. The model is told too.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        left_out: Vec<String>,
        task: Option<String>,
        restored: Option<Restored>,
    },
    /// The session has taken up its task's sandbox. Its earlier steps can no longer be undone.
    SandboxResumed {
        task: String,
    },
    SandboxRemoved {
        cause: Removal,
        /// How many changes under `/workspace` the next sandbox will get back.
        kept_changes: Option<i64>,
    },
    SandboxRolledBack,
    /// The files are as they were before `call_id`. Undoing `undo_id` reverses that.
    Undone {
        call_id: CallId,
        undo_id: Option<CallId>,
        /// What it took back, in the form of a step's `changes`. Absent if that is not known.
        #[schema(value_type = Option<Object>)]
        reverted: Option<Changes>,
    },
    AttachmentAdded {
        name: String,
        size: i64,
        /// The media type, if it is a picture.
        image: Option<String>,
        /// It held a secret, which is masked in what was stored.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        masked: bool,
    },
    /// A file in `/workspace/out` is new or has changed, and is now stored.
    FileSaved {
        file_id: BlobId,
        path: String,
        size: i64,
        image: Option<String>,
    },
    FileNotSaved {
        path: String,
        cause: String,
    },
    Shared(Share),
    Unshared(Share),
    /// All before this happened in the session that this one was copied from.
    CopiedFrom {
        session_id: SessionId,
        title: String,
        owner: String,
        /// How many changes under `/workspace` came along.
        kept_changes: Option<i64>,
    },
    CopiedTo {
        session_id: SessionId,
    },
    AttachmentFailed {
        name: String,
        cause: String,
    },
    ApprovalRequested {
        approval_id: ApprovalId,
        call_id: CallId,
        #[serde(flatten)]
        subject: ApprovalSubject,
        #[serde(flatten)]
        explanation: Box<Explanation>,
    },
    ApprovalResolved {
        approval_id: ApprovalId,
        call_id: CallId,
        allow: bool,
        /// Why it was decided without a person's word.
        cause: Option<String>,
        /// What the person said with their no.
        reason: Option<String>,
        /// The yes covers the approval's `scope` for the rest of the turn.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        for_turn: bool,
    },
    /// It is logged before it leaves. An ordinary read is logged only if it carries a credential.
    Request {
        request_id: RequestId,
        call_id: CallId,
        method: String,
        url: String,
        identity: String,
        write: bool,
        sent: bool,
        /// It is a read that hands out secrets.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        sensitive: bool,
        /// It is a connection that the gate cannot read. It counts as a write, and gets no answer.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        opaque: bool,
        /// It was refused because the session is unattended, and stands as a proposal.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        proposed: bool,
        service: Option<String>,
        /// As in an approval. An ordinary read over HTTP has none.
        summary: Option<String>,
        /// Of a query or an MCP call that is no ordinary read: its text or its arguments.
        body: Option<String>,
    },
    /// Only for writes. Without a status or an outcome, it may or may not have arrived.
    RequestAnswered {
        request_id: RequestId,
        status: Option<u16>,
        /// What a database or an MCP server said, such as `UPDATE 3`.
        outcome: Option<String>,
    },
    Alert(Box<AlertUpdate>),
    /// Its investigation has to wait.
    AlertQueued {
        cause: String,
    },
    /// The actor now owns the session, which was an alert source's.
    Claimed,
    /// The owner has chosen to send that report or answer to the session's chat.
    Posted {
        posted_seq: i64,
    },
    Archived,
    Revived,
    /// Stands for a stored event that is damaged, or of a type that this release does not know.
    Unreadable,

    // Live only.
    TextDelta(Delta),
    OutputDelta(Delta),
    SandboxState {
        state: SandboxState,
        /// The latest of what start-up has to say.
        progress: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// Cached ones included.
    pub input_tokens: i64,
    pub cached_tokens: i64,
    /// Those of the input that were written to the provider's cache.
    #[serde(default)]
    pub cache_write_tokens: i64,
    pub output_tokens: i64,
    /// Absent if the model has no price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, JsonSchema)]
pub struct TodoItem {
    pub text: String,
    #[schemars(extend("enum" = ["pending", "doing", "done"]))]
    pub status: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Share {
    pub share_id: ShareId,
    /// `user:ID` or `group:NAME`.
    pub audience: String,
    /// Of the person or the group.
    pub name: String,
}

/// What has become of the kept changes in a new sandbox.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Restored {
    pub changes_id: BlobId,
    pub count: i64,
    /// Sentences on sources that have moved on since.
    pub remarks: Vec<String>,
    /// Why they are not all back. They can then still be downloaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// The result of a tool call.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    /// What the model sees.
    pub output: String,
    pub is_error: bool,
    pub exit_code: Option<u8>,
    /// Present for a call that could change files.
    pub undoable: Option<bool>,
    /// `{files: [{path, kind, diff}], truncated}`
    #[schema(value_type = Option<Object>)]
    pub changes: Option<Changes>,
    /// `output` is cut, and more of it is stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_full_output: bool,
    /// `output` with its colour codes, if it had any.
    pub display: Option<String>,
    /// It draws on the owner's other sessions, so nobody else sees `output`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
    /// Of a `!` command: how many bytes its live output had.
    pub printed_bytes: Option<usize>,
    /// Of a `!` command: this many bytes at the start of its stored output are all that it printed. Absent if a part is lost.
    pub stored_bytes: Option<usize>,
    /// It goes to the model after `output`.
    pub picture: Option<StoredPicture>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StoredPicture {
    pub file_id: BlobId,
    pub media_type: String,
    pub size: i64,
}

impl Outcome {
    pub fn success(output: impl Into<String>) -> Self {
        Self { output: output.into(), ..Self::default() }
    }

    pub fn failure(output: impl ToString) -> Self {
        Self { output: output.to_string(), is_error: true, ..Self::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Delta {
    pub item_id: ItemId,
    /// In bytes of UTF-8. It jumps ahead where a flood was skipped.
    pub offset: usize,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Done,
    Stopped,
    Budget,
    Loop,
    Error,
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Removal {
    Archived,
    Reaped,
    Lost,
    /// An alert's sandbox lasts for one investigation.
    Unattended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SandboxState {
    None,
    Starting,
    Running,
    Warm,
    Cold,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Revision {
    pub name: String,
    pub revision: String,
}

/// An event of the log, with what is stored beside it.
#[derive(Clone, Debug)]
pub struct StoredEvent {
    pub event: Event,
    pub model_state: ModelState,
    /// For the audit trail. Like `tool`, it is set only while the event is being stored.
    pub actor_id: Option<UserId>,
    pub tool: ToolFacts,
}

/// What the store must know about the tool of a call that starts.
#[derive(Clone, Debug, Default)]
pub struct ToolFacts {
    /// No search may find the call's arguments.
    pub is_private: bool,
    /// The argument that holds the code which the call runs. The audit trail keeps it.
    pub code_argument: Option<String>,
}

impl EventKind {
    /// The id and the outcome of the call or the job that this ends.
    pub fn into_outcome(self) -> Option<(ItemId, Outcome)> {
        match self {
            Self::ToolFinished { call_id, outcome, .. } => Some((ItemId::from(&call_id), outcome)),
            Self::JobFinished { job_id, outcome } => Some((ItemId::from(&job_id), outcome)),
            _ => None,
        }
    }

    /// The unfinished item that this is the whole of, or that it voids.
    pub fn ends_item(&self) -> Option<ItemId> {
        match self {
            Self::AssistantMessage { item_id, .. } | Self::ModelRetry { item_id, .. } => Some(item_id.clone()),
            Self::JobFinished { job_id, .. } => Some(job_id.into()),
            Self::ToolFinished { call_id, .. } => Some(call_id.into()),
            _ => None,
        }
    }
}

impl Event {
    /// The last event that a summary covers, and its text. In a copy of a session, summaries are emptied.
    pub fn summary(&self) -> Option<(i64, &str)> {
        match &self.kind {
            EventKind::Compacted { summary, through_seq } if !summary.is_empty() => Some((*through_seq, summary)),
            _ => None,
        }
    }

    pub fn new(kind: EventKind) -> Self {
        let at = crate::clock::rfc3339(crate::clock::now());
        Self { seq: None, at, kind, turn_id: None, actor: None, parent_call_id: None, via: None }
    }
}

impl StoredEvent {
    pub fn new(kind: EventKind) -> Self {
        Self { event: Event::new(kind), model_state: ModelState::default(), actor_id: None, tool: ToolFacts::default() }
    }

    pub fn in_turn(mut self, turn_id: &TurnId) -> Self {
        self.event.turn_id = Some(turn_id.to_owned());
        self
    }

    pub fn by(mut self, actor: &Actor) -> Self {
        self.event.actor = Some(actor.name.clone());
        self.actor_id.clone_from(&actor.user_id);
        self
    }

    pub fn seq(&self) -> i64 {
        self.event.seq.unwrap_or(0)
    }
}

/// The command of a message that starts with `!`.
pub fn direct_command(text: &str) -> Option<&str> {
    text.strip_prefix('!').map(str::trim)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    Text,
    Output,
    /// Output that goes on after its turn.
    Job,
}

#[derive(Debug, thiserror::Error)]
#[error("the session's log cannot be reached")]
pub struct LogUnavailable;

/// Where the parts of a session report.
#[async_trait]
pub trait EventSink: Send + Sync {
    /// Stores the event, then shows it.
    async fn record(&self, stored: StoredEvent) -> Result<(), LogUnavailable>;

    /// Adds to an unfinished item. It never waits for a client.
    fn stream(&self, channel: Channel, item_id: &ItemId, text: &str);

    fn sandbox_state(&self, state: SandboxState, progress: Option<String>);
}
