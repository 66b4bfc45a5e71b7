//! Errors become responses here, and nowhere else: the cause to the log, a useful sentence to the user.

use std::time::Duration;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::alerts::HookError;
use crate::auth::{SignInError, TokenError};
use crate::credentials::CredentialError;
use crate::oauth::OAuthError;
use crate::sessions::{Kind, SessionError};
use crate::store::StoreError;

pub type Result<T, E = Problem> = std::result::Result<T, E>;
pub type Created<T> = Result<(StatusCode, Json<T>)>;

#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: String,
    pub retry_after: Option<Duration>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self { status, detail: detail.to_string(), retry_after: None }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!("{cause}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed; its log has the cause")
    }

    pub fn try_again(detail: impl ToString) -> Self {
        Self { retry_after: Some(Duration::ZERO), ..Self::new(StatusCode::SERVICE_UNAVAILABLE, detail) }
    }

    pub fn title(&self) -> &'static str {
        self.status.canonical_reason().unwrap_or("Error")
    }
}

/// An error, as `application/problem+json`.
#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct Document {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    detail: String,
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let wait = self.retry_after.map(|wait| (header::RETRY_AFTER, (wait.as_secs() + 1).to_string()));
        let challenge =
            (self.status == StatusCode::UNAUTHORIZED).then(|| (header::WWW_AUTHENTICATE, "Bearer".to_owned()));
        let body =
            Document { r#type: "about:blank", title: self.title(), status: self.status.as_u16(), detail: self.detail };
        let headers = AppendHeaders(wait.into_iter().chain(challenge));
        (self.status, [(header::CONTENT_TYPE, "application/problem+json")], headers, Json(body)).into_response()
    }
}

impl From<TokenError> for Problem {
    fn from(error: TokenError) -> Self {
        let status = match error {
            TokenError::MadeByToken => StatusCode::FORBIDDEN,
            TokenError::Name | TokenError::Life | TokenError::TooMany => StatusCode::UNPROCESSABLE_ENTITY,
            TokenError::Store(_) => return Self::internal(error),
        };
        Self::new(status, error)
    }
}

/// Senders try again after a status of 500 or more. Alertmanager would not after 429.
impl From<HookError> for Problem {
    fn from(error: HookError) -> Self {
        match error {
            HookError::Unauthorized(_) => Self::new(StatusCode::UNAUTHORIZED, error),
            HookError::Malformed(_) => Self::bad_request(error),
            HookError::Backlog => Self::try_again(error),
            HookError::Store(ref cause) if cause.is_outage() => Self::try_again(error),
            HookError::Store(_) | HookError::Task(_) => Self::internal(error),
        }
    }
}

impl From<SessionError> for Problem {
    fn from(error: SessionError) -> Self {
        let status = match error.kind() {
            Kind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            Kind::Incomplete => StatusCode::BAD_REQUEST,
            Kind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Kind::NotFound => StatusCode::NOT_FOUND,
            Kind::Forbidden => StatusCode::FORBIDDEN,
            Kind::Conflict => StatusCode::CONFLICT,
            Kind::TooMany => StatusCode::TOO_MANY_REQUESTS,
            Kind::TryAgain => return Self::try_again(error),
            Kind::Backend => StatusCode::BAD_GATEWAY,
            Kind::Internal => return Self::internal(error),
        };
        Self::new(status, error)
    }
}

impl From<SignInError> for Problem {
    fn from(error: SignInError) -> Self {
        let status = match &error {
            SignInError::WrongLink
            | SignInError::Disabled
            | SignInError::NotAllowed(_)
            | SignInError::TooManyGroups(_) => StatusCode::FORBIDDEN,
            SignInError::Provider(OAuthError::Refused(_)) => StatusCode::BAD_REQUEST,
            SignInError::Provider(_) => StatusCode::BAD_GATEWAY,
            SignInError::Credentials(_) | SignInError::Store(_) => return Self::internal(error),
        };
        tracing::warn!("a sign-in failed: {error}");
        Self::new(status, error)
    }
}

impl From<CredentialError> for Problem {
    fn from(error: CredentialError) -> Self {
        Self::internal(error)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        SessionError::from(error).into()
    }
}

impl From<tower_sessions::session::Error> for Problem {
    fn from(error: tower_sessions::session::Error) -> Self {
        Self::internal(error)
    }
}
