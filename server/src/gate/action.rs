//! What a command asks to do, and how that is shown to the person who is asked.

use glovebox_redact::Redactor;
use sandbox_protocol::gate::{Request, WhyUnreadable};
use sandbox_protocol::postgres::Query;

use super::classify::{Class, Classification};
use crate::config::Service;
use crate::event::ApprovalSubject;
use crate::services::mcp;

const LONGEST_PATH: usize = 8192;
/// These say nothing about what a request does, or hold its credential.
const UNREMARKABLE_HEADERS: [&str; 6] =
    ["accept", "accept-encoding", "authorization", "connection", "content-length", "user-agent"];

/// A new protocol is a new variant. It needs an arm in each match below, in `classify` and in `describe`.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    Http(&'a Request),
    Sql(&'a Query),
    Tool(ToolUse<'a>),
    /// Its content cannot be read.
    Connection {
        destination: &'a str,
        obstacle: &'a WhyUnreadable,
    },
    /// This and the next two happen on the machine itself, where the backend isolates nothing.
    LocalShell(&'a str),
    LocalPython,
    LocalWrite(WriteTarget),
}

/// A call of an MCP server's tool.
#[derive(Clone, Copy)]
pub struct ToolUse<'a> {
    pub service: &'a Service,
    pub tool: &'a mcp::Tool,
    pub arguments: &'a serde_json::Value,
}

#[derive(Clone, Copy)]
pub enum WriteTarget {
    InProject,
    /// It is inside the project by its path, but a link may lead elsewhere.
    ThroughLink,
    Outside,
}

/// What is done and to what, whatever the protocol. The log has these as `method` and `url`.
#[derive(Default)]
pub struct Address {
    pub operation: String,
    pub target: String,
}

impl Action<'_> {
    /// An action on the machine itself has none, because it is in the log as a call already.
    pub(super) fn address(self) -> Option<Address> {
        let (operation, target) = match self {
            Self::Http(request) => (request.method.as_str(), format!("{}{}", request.origin, request.target)),
            Self::Sql(query) => ("SQL", format!("{}/{}", query.service, query.database)),
            Self::Tool(ToolUse { service, tool, .. }) => ("MCP", format!("{}/{}", service.name, tool.name)),
            Self::Connection { destination, .. } => ("CONNECT", format!("tcp://{destination}")),
            Self::LocalShell(_) | Self::LocalPython | Self::LocalWrite(_) => return None,
        };
        Some(Address { operation: operation.to_owned(), target })
    }

    /// What is asked, where its address does not say so.
    pub(super) fn body(self) -> Option<String> {
        match self {
            Self::Sql(query) => Some(query.sql.clone()),
            Self::Tool(ToolUse { arguments, .. }) => Some(format!("{arguments:#}")),
            _ => None,
        }
    }

    pub(super) fn is_too_long_to_log(self) -> bool {
        matches!(self, Self::Http(request) if request.target.len() > LONGEST_PATH)
    }

    /// All that the owner needs for a decision.
    pub(super) fn subject(
        self,
        classification: &Classification<'_>,
        command: &str,
        redactor: &Redactor,
        expires_at: String,
    ) -> ApprovalSubject {
        let show = |text: &str| sanitize(text, redactor);
        let reason = show(&classification.reason);
        let Address { operation, target } = self.address().unwrap_or_default();
        let request = |headers, body: &[u8], body_size| ApprovalSubject::Request {
            method: show(&operation),
            url: show(&target),
            headers,
            body: show(&String::from_utf8_lossy(body)),
            body_size,
            body_is_cut: body.len() < body_size,
            identity: show(&classification.identity_in_words()),
            command: redactor.text(command),
            expires_at: expires_at.clone(),
            sensitive: classification.class == Class::Sensitive,
        };
        match self {
            Self::Http(Request { headers, origin, body_start, body_size, .. }) => {
                let remarkable = headers.iter().filter(|(name, value)| match name.as_str() {
                    "host" => !origin.ends_with(&format!("//{value}")),
                    name => !UNREMARKABLE_HEADERS.contains(&name),
                });
                request(
                    remarkable.map(|(name, value)| show(&format!("{name}: {value}"))).collect(),
                    body_start,
                    *body_size,
                )
            }
            Self::Sql(_) | Self::Tool(_) => {
                let body = self.body().unwrap_or_default();
                request(Vec::new(), body.as_bytes(), body.len())
            }
            Self::Connection { destination, .. } => ApprovalSubject::Connection {
                destination: destination.to_owned(),
                reason,
                command: redactor.text(command),
                expires_at,
            },
            Self::LocalShell(_) | Self::LocalPython | Self::LocalWrite(_) => {
                ApprovalSubject::Command { command: show(command), reason, expires_at }
            }
        }
    }
}

/// Masked, and without the characters by which a text could hide or reorder parts of itself.
pub(super) fn sanitize(text: &str, redactor: &Redactor) -> String {
    let is_deceptive = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    redactor.text(text).replace("\r\n", "\n").replace(is_deceptive, "\u{fffd}")
}
