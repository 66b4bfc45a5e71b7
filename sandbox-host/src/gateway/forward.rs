//! Sends an allowed request on to its server.

use axum::body::Body;
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use sandbox_network::relay::Stream;

use super::connection::Connection;

pub const MOST_HEADERS: usize = 500;

pub struct Refusal(pub StatusCode, pub String);

pub fn bad_gateway(cause: impl ToString) -> Refusal {
    Refusal(StatusCode::BAD_GATEWAY, cause.to_string())
}

impl Refusal {
    /// In the form of a Kubernetes status, which kubectl prints and others can read.
    pub fn into_response(self) -> Response<Body> {
        let message = format!("Glovebox's gateway did not complete this request: {}", self.1);
        let status = serde_json::json!({ "kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "code": self.0.as_u16() });
        axum::response::IntoResponse::into_response((self.0, axum::Json(status)))
    }
}

/// Whom a request speaks for.
#[derive(PartialEq)]
pub enum Identity {
    Nobody,
    /// A command's process, and the names of the credentials of it that are used.
    Sealed(u32, Vec<String>),
    /// It is taken to differ from all others.
    Other,
}

pub struct Forwarder {
    connection: Connection,
    /// A connection to the server, with the only identity that has been on it.
    idle: Mutex<Option<(SendRequest<Body>, Identity)>>,
}

impl Forwarder {
    /// `outer` is a connection to the server that is open already.
    pub async fn new(connection: Connection, outer: Option<Box<dyn Stream>>) -> Self {
        let forwarder = Self { connection, idle: Mutex::default() };
        if let Some(outer) = outer {
            let sender = forwarder.begin(outer).await.ok();
            *forwarder.idle.lock() = sender.map(|sender| (sender, Identity::Nobody));
        }
        forwarder
    }

    async fn begin(&self, stream: Box<dyn Stream>) -> Result<SendRequest<Body>, Refusal> {
        let (sender, connection) = hyper::client::conn::http1::Builder::new()
            .preserve_header_case(true)
            .max_headers(MOST_HEADERS)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(bad_gateway)?;
        self.connection.relay.spawn(async { drop(connection.with_upgrades().await) });
        Ok(sender)
    }

    async fn connect(&self) -> Result<SendRequest<Body>, Refusal> {
        let Connection { relay, route, .. } = &self.connection;
        let host = self.connection.route.authority();
        let stream = relay.dial(route).await.ok_or_else(|| bad_gateway(format!("{host} cannot be reached")))?;
        let advice =
            |error| bad_gateway(format!("TLS to {host} failed ({error}); a private CA goes in `outbound.ca_file`"));
        self.begin(self.connection.start_tls(stream).await.map_err(advice)?).await
    }

    /// After a token, a connection serves only the same identity, so that nothing of it carries over to another.
    pub async fn send(&self, request: Request<Body>, identity: Identity) -> Result<Response<Incoming>, Refusal> {
        let idle = self.idle.lock().take().filter(|(_, last)| *last == Identity::Nobody || *last == identity);
        let mut idle = idle.map(|(sender, _)| sender);
        if let Some(sender) = &mut idle
            && sender.ready().await.is_err()
        {
            idle = None;
        }
        let mut sender = match idle {
            Some(sender) => sender,
            None => self.connect().await?,
        };
        let response = match sender.try_send_request(request).await {
            Ok(response) => response,
            // The server closed the connection before any of the request was sent.
            Err(mut failure) => {
                let request = failure.take_message().ok_or_else(|| bad_gateway(failure.into_error()))?;
                sender = self.connect().await?;
                sender.send_request(request).await.map_err(bad_gateway)?
            }
        };
        *self.idle.lock() = Some((sender, identity)).filter(|(_, identity)| *identity != Identity::Other);
        Ok(response)
    }
}
