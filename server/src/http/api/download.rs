//! The one way in which a file leaves. Whatever it holds, it cannot run as script on this origin.

use axum::http::header;
use axum::response::{AppendHeaders, IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sandbox_client::ByteStream;

/// Should a browser show it after all, it gets an origin of its own and no script. An SVG keeps its styles.
const POLICY: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// `media_type` is one that the server has chosen, and never that of a script or a page.
pub fn download(path: &str, media_type: Option<&str>, size: Option<i64>, content: ByteStream) -> Response {
    let name = utf8_percent_encode(path.rsplit('/').next().unwrap_or(path), NON_ALPHANUMERIC);
    let headers = [
        (header::CONTENT_TYPE, media_type.unwrap_or("application/octet-stream").to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
        (header::CONTENT_SECURITY_POLICY, POLICY.to_owned()),
    ];
    (headers, AppendHeaders(size.map(|size| (header::CONTENT_LENGTH, size))), axum::body::Body::from_stream(content))
        .into_response()
}
