//! Opens a WebSocket through an HTTP client, so that it follows that client's proxy and certificate settings.

use reqwest::{RequestBuilder, Response, Upgraded, header};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

pub type Socket = WebSocketStream<Upgraded>;

/// The request's client must be limited to HTTP/1. `send` turns a refusal into the caller's own error.
pub async fn open<E: From<reqwest::Error>, F: Future<Output = Result<Response, E>>>(
    request: RequestBuilder,
    largest_message: usize,
    send: fn(RequestBuilder) -> F,
) -> Result<Socket, E> {
    let request = request
        .header(header::CONNECTION, "upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, generate_key());
    let config = WebSocketConfig::default().read_buffer_size(16 << 10).max_message_size(Some(largest_message));
    Ok(WebSocketStream::from_raw_socket(send(request).await?.upgrade().await?, Role::Client, Some(config)).await)
}
