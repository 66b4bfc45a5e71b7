//! HTTP to a sealed credential's hosts: each request that carries a stand-in is judged, gets the
//! token, and has the token taken out of its answer.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use glovebox_redact::Redactor;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use sandbox_client::Notice;
use sandbox_client::secrets::{self, Sealed, Traffic};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, StreamReader};

use super::Relay;
use super::outside::Route;
use super::ranges;
use super::seal::{Seal, swap};

const TLS_HANDSHAKE: u8 = 0x16;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// A body waits in memory for its verdict. This is for all of a sandbox's requests together.
pub const ROOM_FOR_BODIES: usize = 64 << 20;
const SHOWN_BYTES: usize = 64 << 10;

trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

struct Refusal(StatusCode, String);

fn bad_gateway(cause: impl ToString) -> Refusal {
    Refusal(StatusCode::BAD_GATEWAY, cause.to_string())
}

#[derive(Clone)]
struct Interceptor {
    relay: Relay,
    route: Route,
    over_tls: bool,
}

pub(super) async fn serve(relay: Relay, route: Route, stream: TcpStream) -> io::Result<()> {
    let mut first = [0];
    timeout(HANDSHAKE_TIMEOUT, stream.peek(&mut first)).await??;
    let over_tls = first[0] == TLS_HANDSHAKE;
    let stream: Box<dyn Connection> = match over_tls {
        true => {
            // Inside, `localhost` and 127.0.0.1 are one listener.
            let names = if route.host.is_localhost() {
                vec!["localhost".into(), "127.0.0.1".into()]
            } else {
                vec![route.host.to_string()]
            };
            Box::new(timeout(HANDSHAKE_TIMEOUT, relay.shared.outside.tls.acceptor_for(names)?.accept(stream)).await??)
        }
        false => Box::new(stream),
    };
    let interceptor = Interceptor { relay, route, over_tls };
    let service = hyper::service::service_fn(move |request| {
        let interceptor = interceptor.clone();
        async move { Ok::<_, Infallible>(interceptor.handle(request).await.unwrap_or_else(Refusal::into_response)) }
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.timer(TokioTimer::new()).preserve_header_case(true);
    server.serve_connection(TokioIo::new(stream), service).with_upgrades().await.map_err(io::Error::other)
}

impl Refusal {
    /// In the form of a Kubernetes status, which kubectl prints and others can read.
    fn into_response(self) -> Response<Body> {
        let message = format!("Glovebox's gateway did not complete this request: {}", self.1);
        let status = serde_json::json!({ "kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "code": self.0.as_u16() });
        axum::response::IntoResponse::into_response((self.0, axum::Json(status)))
    }
}

fn carries(headers: &HeaderMap, credential: &Sealed) -> bool {
    headers.iter().any(|(name, value)| swap(name, value, credential).is_some())
}

impl Interceptor {
    async fn handle(&self, mut request: Request<Incoming>) -> Result<Response<Body>, Refusal> {
        let seals = self.relay.shared.seals_for(&self.route);
        let used_in = |seal: &Seal, over_tls| {
            seal.credentials_for(&self.route, over_tls).any(|own| carries(request.headers(), own))
        };
        let used = seals.iter().find(|seal| used_in(seal, true)).cloned();
        if used.as_ref().is_some_and(|seal| !used_in(seal, self.over_tls)) {
            return Err(Refusal(StatusCode::FORBIDDEN, "this host gets the token only over https".into()));
        }
        let host = self.checked_host(&request)?;
        let upgrade = hyper::upgrade::on(&mut request);
        let (mut parts, body) = request.into_parts();
        let is_head = parts.method == Method::HEAD;
        // Compressed, an echoed token would not be recognised.
        for name in [header::SEC_WEBSOCKET_EXTENSIONS, header::EXPECT] {
            parts.headers.remove(name);
        }
        parts.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));

        let mut response = match &used {
            Some(seal) => self.send_with_token(seal, &host, parts, body).await?,
            None => self.send(&host, Request::from_parts(parts, Body::new(body))).await?,
        };
        let has_body = !is_head && response.status() != StatusCode::NOT_MODIFIED;
        if has_body
            && response.headers().get_all(header::CONTENT_ENCODING).iter().any(|encoding| encoding != "identity")
        {
            return Err(bad_gateway("the answer is compressed, so it cannot be checked for the token"));
        }
        let redactors: Vec<_> = seals.iter().map(|seal| seal.redactor.clone()).collect();
        let ended = used.as_ref().map_or_else(|| self.relay.closed.clone(), |seal| seal.revoked.clone());
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let splice = splice(upgrade, hyper::upgrade::on(&mut response), redactors.clone());
            let ended = ended.clone();
            self.relay.spawn(async move { drop(ended.run_until_cancelled(splice).await) });
        }
        let (upstream, body) = response.into_parts();
        let body = Body::new(body).into_data_stream().map_err(io::Error::other).take_until(ended.cancelled_owned());
        let mut response = Response::new(Body::from_stream(masked(body, &redactors)));
        *response.status_mut() = upstream.status;
        // A cookie that the token earned would let later requests past the judge.
        for (name, value) in upstream.headers.iter().filter(|(name, _)| used.is_none() || *name != header::SET_COOKIE) {
            let value = redactors
                .iter()
                .fold(value.as_bytes().to_vec(), |value, redactor| redactor.bytes_of_same_length(&value));
            response.headers_mut().append(name, HeaderValue::try_from(value).map_err(bad_gateway)?);
        }
        Ok(response)
    }

    /// One address often serves many sites, so a request must name the host that was dialled.
    fn checked_host(&self, request: &Request<Incoming>) -> Result<Authority, Refusal> {
        let mut hosts = request.headers().get_all(header::HOST).iter();
        let named = hosts.next().and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let plain = hosts.next().is_none() && request.uri().authority().is_none();
        let matches = |named: &Authority| {
            let same = |host: sandbox_client::HostPattern| host.is_same_as(&self.route.host);
            let port = named.port_u16().unwrap_or(if self.over_tls { 443 } else { 80 });
            plain && !named.as_str().contains('@') && port == self.route.port && named.host().parse().is_ok_and(same)
        };
        let refusal =
            || Refusal(StatusCode::MISDIRECTED_REQUEST, format!("its Host must be {}", self.route.authority()));
        named.filter(matches).ok_or_else(refusal)
    }

    async fn send_with_token(
        &self,
        seal: &Arc<Seal>,
        host: &Authority,
        mut parts: Parts,
        body: Incoming,
    ) -> Result<Response<Incoming>, Refusal> {
        let (body, _room) = self.collect(body).await?;
        let used: Vec<_> =
            seal.credentials_for(&self.route, self.over_tls).filter(|own| carries(&parts.headers, own)).collect();
        let headers = parts
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
        let question = secrets::Request {
            id: 0,
            credentials: used.iter().map(|credential| credential.name.clone()).collect(),
            method: parts.method.to_string(),
            origin: format!("{}://{host}", if self.over_tls { "https" } else { "http" }),
            target: parts.uri.to_string(),
            headers: headers.collect(),
            body_start: body[..body.len().min(SHOWN_BYTES)].to_vec(),
            body_size: body.len(),
        };
        let id = seal.ask(question).await.map_err(|refusal| Refusal(StatusCode::FORBIDDEN, refusal))?;

        for (name, value) in &mut parts.headers {
            *value =
                used.iter().fold(value.clone(), |value, credential| swap(name, &value, credential).unwrap_or(value));
        }
        if parts.headers.remove(header::TRANSFER_ENCODING).is_some() {
            parts.headers.insert(header::CONTENT_LENGTH, body.len().into());
        }
        let sent = parts.clone();
        let response = self.send(host, Request::from_parts(parts, body.into())).await;
        seal.report(Traffic::Answered {
            id,
            status: response.as_ref().ok().map(|response| response.status().as_u16()),
        });
        let response = response?;
        if response.status() == StatusCode::PARTIAL_CONTENT
            && ranges::is_of_bytes(response.headers())
            && sent.method != Method::HEAD
        {
            self.check_range(seal, host, sent, response.headers()).await?;
        }
        Ok(response)
    }

    /// A token that a range cuts in two would not be recognised, so the bytes around each cut are fetched and looked at.
    async fn check_range(
        &self,
        seal: &Seal,
        host: &Authority,
        mut parts: Parts,
        answer: &HeaderMap,
    ) -> Result<(), Refusal> {
        let cuts = ranges::cuts(answer).filter(|_| parts.method == Method::GET);
        let cuts = cuts.ok_or_else(|| bad_gateway("with a token, only a GET of one range can be checked for it"))?;
        parts.headers.remove(header::CONTENT_LENGTH);
        // At Azure, this wins over `Range`.
        parts.headers.remove("x-ms-range");
        for cut in cuts {
            let around = ranges::Around::new(cut, seal.longest_token());
            parts.headers.insert(header::RANGE, around.header().try_into().map_err(bad_gateway)?);
            let (answer, body) = self.send(host, Request::from_parts(parts.clone(), Body::empty())).await?.into_parts();
            let is_safe = match answer.status {
                // The range is signed, as at S3, which stores files and echoes nothing.
                StatusCode::FORBIDDEN if ranges::is_signed(&parts.headers) => true,
                StatusCode::PARTIAL_CONTENT if around.is_answered_by(&answer.headers) => {
                    let bytes = axum::body::to_bytes(Body::new(body), around.size()).await.map_err(bad_gateway)?;
                    !around.cuts_a_secret(&bytes, &seal.redactor)
                }
                other => return Err(bad_gateway(format!("the range cannot be checked for the token: {other}"))),
            };
            if !is_safe {
                return Err(Refusal(StatusCode::FORBIDDEN, "the range begins or ends inside the token".into()));
            }
        }
        Ok(())
    }

    async fn collect(&self, body: Incoming) -> Result<(Vec<u8>, OwnedSemaphorePermit), Refusal> {
        let reserve = |bytes: usize| {
            self.relay.shared.room_for_bodies.clone().try_acquire_many_owned(bytes as u32).map_err(|_| {
                let limit = bytesize::ByteSize(ROOM_FOR_BODIES as u64);
                Refusal(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("requests with a sealed credential may have {limit} in all"),
                )
            })
        };
        let (mut chunks, mut whole, mut room) = (Body::new(body).into_data_stream(), Vec::new(), reserve(0)?);
        while let Some(chunk) =
            chunks.try_next().await.map_err(|error| Refusal(StatusCode::BAD_REQUEST, error.to_string()))?
        {
            room.merge(reserve(chunk.len())?);
            whole.extend_from_slice(&chunk);
        }
        Ok((whole, room))
    }

    /// A new connection each time, so that nothing of one request's identity carries over.
    async fn send(&self, host: &Authority, request: Request<Body>) -> Result<Response<Incoming>, Refusal> {
        let shared = &self.relay.shared;
        let unreachable = |notice: Notice| {
            shared.notices.send(notice).ok();
            bad_gateway(format!("{} cannot be reached", self.route.authority()))
        };
        let stream = shared.outside.dial(&self.route).await.map_err(unreachable)?;
        let stream: Box<dyn Connection> = match self.over_tls {
            false => Box::new(stream),
            true => {
                let name = host.host().trim_matches(['[', ']']).to_owned().try_into().map_err(bad_gateway)?;
                let handshake = timeout(
                    HANDSHAKE_TIMEOUT,
                    shared.outside.tls.connector().map_err(bad_gateway)?.connect(name, stream),
                );
                let advice = |error| {
                    bad_gateway(format!("TLS to {host} failed ({error}); a private CA goes in `outbound.ca_file`"))
                };
                Box::new(handshake.await.map_err(bad_gateway)?.map_err(advice)?)
            }
        };
        let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
            .preserve_header_case(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(bad_gateway)?;
        self.relay.spawn(async { drop(connection.with_upgrades().await) });
        sender.send_request(request).await.map_err(bad_gateway)
    }
}

fn masked(
    chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    redactors: &[Redactor],
) -> stream::BoxStream<'static, io::Result<Bytes>> {
    let filtered = redactors.iter().fold(chunks.boxed(), |chunks, redactor| {
        let filter =
            stream::try_unfold((chunks, Some(redactor.stream_of_same_length())), async |(mut chunks, filter)| {
                let Some(mut filter) = filter else { return Ok(None) };
                Ok(Some(match chunks.try_next().await? {
                    Some(chunk) => (filter.push(&chunk).into(), (chunks, Some(filter))),
                    None => (filter.finish().into(), (chunks, None)),
                }))
            });
        filter.boxed()
    });
    filtered.try_filter(|chunk| std::future::ready(!chunk.is_empty())).boxed()
}

async fn splice(
    inner: hyper::upgrade::OnUpgrade,
    outer: hyper::upgrade::OnUpgrade,
    redactors: Vec<Redactor>,
) -> io::Result<()> {
    let (inner, outer) = tokio::try_join!(inner, outer).map_err(io::Error::other)?;
    let (from_outer, to_outer) = tokio::io::split(TokioIo::new(outer));
    let mut outer = tokio::io::join(StreamReader::new(masked(ReaderStream::new(from_outer), &redactors)), to_outer);
    tokio::io::copy_bidirectional(&mut TokioIo::new(inner), &mut outer).await.map(drop)
}
