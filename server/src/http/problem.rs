//! Errors become responses here, and nowhere else: the cause to the log, a useful sentence to the user.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::auth::SignInError;
use crate::credentials::CredentialError;
use crate::oauth::OAuthError;
use crate::session::SessionError;
use crate::store::{BlobError, StoreError};
use crate::workspace::WorkspaceError;

#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self { status, detail: detail.to_string() }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!("{cause}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed; its log has the cause")
    }

    pub fn title(&self) -> &'static str {
        self.status.canonical_reason().unwrap_or("Error")
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body = json!({ "type": "about:blank", "title": self.title(), "status": self.status.as_u16(), "detail": self.detail });
        (self.status, [(header::CONTENT_TYPE, "application/problem+json")], Json(body)).into_response()
    }
}

impl From<SessionError> for Problem {
    fn from(error: SessionError) -> Self {
        use SessionError::*;
        let status = match &error {
            Invalid(_) | KeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            TooLarge(..) | Blob(BlobError::TooLarge(_)) => StatusCode::PAYLOAD_TOO_LARGE,
            Blob(BlobError::Incomplete(_)) => StatusCode::BAD_REQUEST,
            Deleted => StatusCode::NOT_FOUND,
            Archived | Working | NotAwaited | NoSuchJob | NotUndoable | Workspace(WorkspaceError::NoProject(_)) => {
                StatusCode::CONFLICT
            }
            InboxFull => StatusCode::TOO_MANY_REQUESTS,
            SlowToStop => StatusCode::SERVICE_UNAVAILABLE,
            Workspace(WorkspaceError::Sandbox(_)) => StatusCode::BAD_GATEWAY,
            Workspace(_) | Blob(_) | Store(_) | Output(_) | Task(_) => return Self::internal(error),
        };
        Self::new(status, error)
    }
}

impl From<SignInError> for Problem {
    fn from(error: SignInError) -> Self {
        let status = match &error {
            SignInError::WrongLink | SignInError::Disabled | SignInError::NotAllowed(_) => StatusCode::FORBIDDEN,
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
        Self::internal(error)
    }
}

impl From<tower_sessions::session::Error> for Problem {
    fn from(error: tower_sessions::session::Error) -> Self {
        Self::internal(error)
    }
}
