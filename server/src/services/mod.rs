//! Services: what a kind implies for a command, and the calls that the server makes to a service itself.

pub mod aws;
mod check;
mod command;
mod kinds;
pub mod mcp;
mod sign_in;

use std::sync::OnceLock;
use std::time::Duration;

pub use self::check::{check_url, judge_status};
pub use self::command::{add_to_command, kubernetes_context, name_the_service};
pub use self::kinds::{Kind, prompt_line};
pub use self::sign_in::user_and_password;
use crate::config::Outbound;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Each follows a service's name in a sentence, which the user and the model both read.
#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    /// Nothing was sent.
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("refused the credential: {0}")]
    Unauthorized(String),
    #[error("refused the request: {0}")]
    Refused(String),
    /// It may have done what was asked.
    #[error("gave no usable answer: {0}")]
    NoAnswer(String),
}

type Result<T, E = ServiceError> = std::result::Result<T, E>;

impl From<reqwest::Error> for ServiceError {
    fn from(error: reqwest::Error) -> Self {
        let variant = if error.is_connect() || error.is_builder() { Self::Unreachable } else { Self::NoAnswer };
        variant(format!("{:#}", anyhow::Error::from(error.without_url())))
    }
}

/// What the server needs to call one project's services.
pub struct Clients {
    outbound: Outbound,
    /// Reading the machine's certificates is slow, and most projects never need them.
    http: OnceLock<Result<reqwest::Client, String>>,
    aws_sessions: aws::Sessions,
    mcp_tools: mcp::Listings,
}

impl Clients {
    pub fn new(outbound: &Outbound) -> Self {
        Self {
            outbound: outbound.clone(),
            http: OnceLock::new(),
            aws_sessions: aws::sessions(),
            mcp_tools: mcp::listings(),
        }
    }

    fn http(&self) -> Result<&reqwest::Client> {
        let build = || anyhow::Ok(self.outbound.http_that_sends_once()?.connect_timeout(CONNECT_TIMEOUT).build()?);
        let client = self.http.get_or_init(|| build().map_err(|error| format!("{error:#}")));
        client.as_ref().map_err(|cause| ServiceError::Unreachable(cause.clone()))
    }
}

async fn body_of(mut response: reqwest::Response, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            return Err(too_large(limit));
        }
    }
    Ok(body)
}

fn too_large(limit: usize) -> ServiceError {
    ServiceError::NoAnswer(format!("it is over the limit of {}", bytesize::ByteSize(limit as u64)))
}
