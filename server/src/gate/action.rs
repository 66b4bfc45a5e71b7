//! What a command asks to do, and how that is shown to the person who is asked.

use glovebox_redact::Redactor;
use sandbox_protocol::secrets::{Obstacle, Request};

use super::classify::{Class, Classification};
use crate::event::ApprovalSubject;

const LONGEST_PATH: usize = 8192;
/// These say nothing about what a request does, or hold its credential.
const UNREMARKABLE_HEADERS: [&str; 6] =
    ["accept", "accept-encoding", "authorization", "connection", "content-length", "user-agent"];

/// A new protocol is a new variant. It needs an arm in each match below and in `classify`, and a way to be shown.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    Http(&'a Request),
    /// Its content cannot be read.
    Connection {
        destination: &'a str,
        obstacle: &'a Obstacle,
    },
    /// This and the next two happen on the machine itself, where the backend isolates nothing.
    LocalShell(&'a str),
    LocalPython,
    LocalWrite(WriteTarget),
}

#[derive(Clone, Copy)]
pub enum WriteTarget {
    InProject,
    /// It is inside the project by its path, but a link may lead elsewhere.
    ThroughLink,
    Outside,
}

/// An action in one line, whatever its protocol. The log has these as `method` and `url`.
#[derive(Default)]
pub struct Summary {
    pub operation: String,
    pub target: String,
}

impl Action<'_> {
    /// An action on the machine itself has none, because it is in the log as a call already.
    pub(super) fn summary(self) -> Option<Summary> {
        let (operation, target) = match self {
            Self::Http(request) => (request.method.as_str(), format!("{}{}", request.origin, request.target)),
            Self::Connection { destination, .. } => ("CONNECT", format!("tcp://{destination}")),
            Self::LocalShell(_) | Self::LocalPython | Self::LocalWrite(_) => return None,
        };
        Some(Summary { operation: operation.to_owned(), target })
    }

    pub(super) fn is_too_long_to_log(self) -> bool {
        matches!(self, Self::Http(request) if request.target.len() > LONGEST_PATH)
    }

    /// All that the owner needs for a decision.
    pub(super) fn detail(
        self,
        classification: &Classification<'_>,
        command: &str,
        redactor: &Redactor,
        expires_at: String,
    ) -> ApprovalSubject {
        let show = |text: &str| sanitize(text, redactor);
        let reason = show(&classification.reason);
        let Summary { operation, target } = self.summary().unwrap_or_default();
        match self {
            Self::Http(request) => {
                let remarkable = request.headers.iter().filter(|(name, value)| match name.as_str() {
                    "host" => !request.origin.ends_with(&format!("//{value}")),
                    name => !UNREMARKABLE_HEADERS.contains(&name),
                });
                ApprovalSubject::Request {
                    method: show(&operation),
                    url: show(&target),
                    headers: remarkable.map(|(name, value)| show(&format!("{name}: {value}"))).collect(),
                    body: show(&String::from_utf8_lossy(&request.body_start)),
                    body_size: request.body_size,
                    body_is_cut: request.body_start.len() < request.body_size,
                    identity: classification.identity_in_words(),
                    command: redactor.text(command),
                    expires_at,
                    sensitive: classification.class == Class::Sensitive,
                }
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
