//! HTTP out of a sandbox. The gate decides on each. One that carries a stand-in gets the token, which is then taken out
//! of its answer.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures_util::{StreamExt, TryStreamExt, stream};
use glovebox_redact::Redactor;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use sandbox_network::relay::Stream;
use sandbox_protocol::HostPattern;
use sandbox_protocol::gate::{self, CurrentResource, GatewayMessage, Instruction, LARGEST_HASHED_BODY};
use sandbox_protocol::secrets::{Sealed, WireSecret};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tokio_util::io::{ReaderStream, StreamReader};

use super::connection::Connection;
use super::forward::{Forwarder, Identity, MOST_HEADERS, Refusal, bad_gateway};
use super::gated_command::{Answer, GatedCommand};
use super::seal::{add_default_headers, carries, masked, swap};
use super::{ranges, request_line};

/// So much of a body waits in memory for the verdict, and the rest is not read until then.
const HELD_BYTES: usize = 256 << 10;
const SHOWN_BYTES: usize = 64 << 10;
const LARGEST_CURRENT: usize = 2 << 20;
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(10);

struct Interceptor {
    connection: Connection,
    forwarder: Forwarder,
    request_line: request_line::ExpectsRequestLine,
}

pub(super) async fn serve(
    connection: Connection,
    inner: Box<dyn Stream>,
    outer: Option<Box<dyn Stream>>,
) -> io::Result<()> {
    let (inner, request_line) = request_line::encoding(inner);
    let forwarder = Forwarder::new(connection.clone(), outer).await;
    let interceptor = Arc::new(Interceptor { connection, forwarder, request_line });
    let service = hyper::service::service_fn(move |request| {
        let interceptor = interceptor.clone();
        async move { Ok::<_, Infallible>(interceptor.handle(request).await.unwrap_or_else(Refusal::into_response)) }
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.preserve_header_case(true).auto_date_header(false).max_headers(MOST_HEADERS);
    server.serve_connection(TokioIo::new(inner), service).with_upgrades().await.map_err(io::Error::other)
}

impl Interceptor {
    fn is_secure(&self) -> bool {
        self.connection.tls_name.is_some()
    }

    async fn handle(&self, mut request: Request<Incoming>) -> Result<Response<Body>, Refusal> {
        let Connection { relay, route, command, .. } = &self.connection;
        let with_token = self.connection.with_token();
        let host = self.named_host(&request);
        if self.connection.is_owner_known && host.is_some() {
            let path = request.uri().path().to_owned();
            let own = command.credentials_for(route, self.is_secure());
            add_default_headers(request.headers_mut(), &path, route, own);
        }
        let carried = |command: &GatedCommand, over_tls| {
            command.credentials_for(route, over_tls).any(|own| carries(request.headers(), own))
        };
        let lender = with_token.iter().find(|command| carried(command, true));
        if lender.is_some_and(|lender| !carried(lender, self.is_secure())) {
            return Err(Refusal(StatusCode::FORBIDDEN, "this host gets the token only over https".into()));
        } else if lender.is_some() && host.is_none() {
            return Err(Refusal(StatusCode::MISDIRECTED_REQUEST, format!("its Host must be {}", route.authority())));
        }
        let upgrade = hyper::upgrade::on(&mut request);
        let method = request.method().clone();
        let (mut parts, body) = request.into_parts();
        parts.headers.remove(header::EXPECT);
        // Java offers HTTP/2 with each plain request, and an upgrade would make a read wait for approval.
        if parts.headers.get(header::UPGRADE).is_some_and(|protocol| protocol == "h2c") {
            ["upgrade", "connection", "http2-settings"].into_iter().for_each(|name| drop(parts.headers.remove(name)));
        }
        if !with_token.is_empty() {
            // Compressed, an echoed token would not be recognised.
            parts.headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
            parts.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        let command = lender.unwrap_or(command);
        let (mut response, signature) = self.send_if_allowed(command, host, parts, body).await?;

        let mut redactors: Vec<_> = with_token.iter().map(|command| command.redactor.clone()).collect();
        // AWS repeats a request's headers in some errors. They cannot sign another, so downloads are not searched for them.
        if !signature.is_empty() && response.status().as_u16() >= 400 {
            let is_secret = |(name, _): &&(String, _)| name == "authorization" || name == "x-amz-security-token";
            redactors.push(
                Redactor::new(signature.iter().filter(is_secret).map(|(_, value)| &value.0)).map_err(bad_gateway)?,
            );
        }
        let ended = lender.map_or_else(|| relay.closed.clone(), |lender| lender.revoked.clone());
        let status = response.status();
        if status == StatusCode::SWITCHING_PROTOCOLS || method == Method::CONNECT && status.is_success() {
            self.request_line.set(false);
            let splice = splice(upgrade, hyper::upgrade::on(&mut response), redactors.clone());
            let ended = ended.clone();
            relay.spawn(async move { drop(ended.run_until_cancelled(splice).await) });
        }
        if redactors.is_empty() {
            return Ok(response.map(Body::new));
        }
        let has_body = method != Method::HEAD && status != StatusCode::NOT_MODIFIED;
        if has_body
            && response.headers().get_all(header::CONTENT_ENCODING).iter().any(|encoding| encoding != "identity")
        {
            return Err(bad_gateway("the answer is compressed, so it cannot be checked for the token"));
        }
        let (upstream, body) = response.into_parts();
        let body = Body::new(body).into_data_stream().map_err(io::Error::other).take_until(ended.cancelled_owned());
        let mut response = Response::new(Body::from_stream(redactors.iter().fold(body.boxed(), masked)));
        *response.status_mut() = status;
        // A cookie that the token earned would act as the token does.
        for (name, value) in upstream.headers.iter().filter(|(name, _)| lender.is_none() || *name != header::SET_COOKIE)
        {
            let value = redactors
                .iter()
                .fold(value.as_bytes().to_vec(), |value, redactor| redactor.bytes_of_same_length(&value));
            response.headers_mut().append(name, HeaderValue::try_from(value).map_err(bad_gateway)?);
        }
        Ok(response)
    }

    /// The request's `Host`, if both that and its TLS name the host that was dialled. One address often serves many sites.
    fn named_host(&self, request: &Request<Incoming>) -> Option<Authority> {
        let Connection { route, tls_name, .. } = &self.connection;
        let is_dialled = |name: &str| name.parse().is_ok_and(|host: HostPattern| host.is_same_as(&route.host));
        let mut hosts = request.headers().get_all(header::HOST).iter();
        let named = Authority::try_from(hosts.next()?.as_bytes()).ok()?;
        let is_plain = hosts.next().is_none() && request.uri().authority().is_none() && !named.as_str().contains('@');
        let port = named.port_u16().unwrap_or(if self.is_secure() { 443 } else { 80 });
        (is_plain && port == route.port && is_dialled(named.host()) && tls_name.as_deref().is_none_or(is_dialled))
            .then_some(named)
    }

    /// Also returns the headers with which the gate has signed it.
    async fn send_if_allowed(
        &self,
        command: &GatedCommand,
        host: Option<Authority>,
        mut parts: Parts,
        body: Incoming,
    ) -> Result<(Response<Incoming>, Vec<(String, WireSecret)>), Refusal> {
        let stated_size = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let is_for_aws =
            parts.headers.get(header::AUTHORIZATION).is_some_and(|value| value.as_bytes().starts_with(b"AWS4-"));
        let (start, rest) = read_start(body, if is_for_aws { LARGEST_HASHED_BODY } else { HELD_BYTES }).await?;
        let after_body = request_line::AfterBody(self.request_line.clone());
        let rest = rest.map(move |rest| rest.into_data_stream().inspect(move |_| _ = &after_body));
        let own = command.credentials_for(&self.connection.route, self.is_secure());
        let used: Vec<&Sealed> = own.filter(|own| carries(&parts.headers, own)).collect();
        let headers = parts
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
        let authority = host.as_ref().map_or_else(|| self.connection.route.authority(), Authority::to_string);
        let mut question = gate::Request {
            id: 0,
            credentials: used.iter().map(|credential| credential.name.clone()).collect(),
            method: parts.method.to_string(),
            origin: format!("{}://{authority}", if self.is_secure() { "https" } else { "http" }),
            target: parts.uri.to_string(),
            headers: headers.collect(),
            body_start: start[..start.len().min(SHOWN_BYTES)].to_vec(),
            is_misdirected: host.is_none(),
            body_size: stated_size.max(start.len()),
            body_sha256: (is_for_aws && rest.is_none()).then(|| format!("{:x}", Sha256::digest(&start))),
            current: None,
        };
        for (name, value) in &mut parts.headers {
            *value =
                used.iter().fold(value.clone(), |value, credential| swap(name, &value, credential).unwrap_or(value));
        }
        let (id, signature) = loop {
            let answer = tokio::select! {
                answer = command.ask(|id| GatewayMessage::Asked(gate::Request { id, ..question.clone() })) => answer,
                () = self.connection.until_abandoned(), if rest.is_some() => Answer::Refuse("nobody waits for it".into()),
            };
            match answer {
                Answer::Pass(id, Some(Instruction::Sign(headers))) => break (id, headers),
                Answer::Pass(id, _) => break (id, Vec::new()),
                Answer::LookUp if question.current.is_none() => question.current = Some(self.look_up(&parts).await),
                Answer::LookUp => return Err(bad_gateway("the gate gave no verdict")),
                Answer::Refuse(refusal) => return Err(Refusal(StatusCode::FORBIDDEN, refusal)),
            }
        };
        for (name, value) in &signature {
            let value = value.0.expose_secret().try_into().map_err(bad_gateway)?;
            parts.headers.insert(HeaderName::try_from(name).map_err(bad_gateway)?, value);
        }
        if rest.is_none() && parts.headers.remove(header::TRANSFER_ENCODING).is_some() {
            parts.headers.insert(header::CONTENT_LENGTH, start.len().into());
        }
        let body = match rest {
            None => start.into(),
            Some(rest) => Body::from_stream(stream::iter([Ok(start.into())]).chain(rest)),
        };
        let sent = parts.clone();
        let has_token = !used.is_empty();
        let identity = match (has_token, signature.is_empty()) {
            (false, true) => Identity::Nobody,
            (true, true) => Identity::Sealed(command.process_id, question.credentials),
            (_, false) => Identity::Other,
        };
        let response = self.forwarder.send(Request::from_parts(parts, body), identity).await;
        command.report(GatewayMessage::Answered {
            id,
            status: response.as_ref().ok().map(|response| response.status().as_u16()),
        });
        let response = response?;
        if has_token
            && response.status() == StatusCode::PARTIAL_CONTENT
            && ranges::is_of_bytes(response.headers())
            && sent.method != Method::HEAD
        {
            self.check_range(command, sent, response.headers()).await?;
        }
        Ok((response, signature))
    }

    /// Reads what a request would change, as the same identity. Only the gate sees the answer.
    async fn look_up(&self, change: &Parts) -> CurrentResource {
        let read = async {
            let mut request = Request::get(change.uri.path()).header(header::ACCEPT, "application/json");
            for name in [header::HOST, header::AUTHORIZATION] {
                request =
                    change.headers.get_all(&name).iter().fold(request, |request, value| request.header(&name, value));
            }
            let answer = self.forwarder.send(request.body(Body::empty()).ok()?, Identity::Other).await.ok()?;
            if answer.status() != StatusCode::OK {
                return (answer.status() == StatusCode::NOT_FOUND).then_some(CurrentResource::Absent);
            }
            let body = axum::body::to_bytes(Body::new(answer.into_body()), LARGEST_CURRENT).await.ok()?;
            String::from_utf8(body.into()).ok().map(CurrentResource::Found)
        };
        tokio::time::timeout(LOOK_UP_TIMEOUT, read).await.ok().flatten().unwrap_or(CurrentResource::Unknown)
    }

    /// A token that a range cuts in two would not be recognised, so the bytes around each cut are fetched and looked at.
    async fn check_range(&self, command: &GatedCommand, mut parts: Parts, answer: &HeaderMap) -> Result<(), Refusal> {
        let cuts = ranges::cuts(answer).filter(|_| parts.method == Method::GET);
        let cuts = cuts.ok_or_else(|| bad_gateway("with a token, only a GET of one range can be checked for it"))?;
        parts.headers.remove(header::CONTENT_LENGTH);
        // At Azure, this wins over `Range`.
        parts.headers.remove("x-ms-range");
        for cut in cuts {
            let around = ranges::BoundaryRange::new(cut, command.longest_token());
            parts.headers.insert(header::RANGE, around.header().try_into().map_err(bad_gateway)?);
            let (answer, body) = self
                .forwarder
                .send(Request::from_parts(parts.clone(), Body::empty()), Identity::Other)
                .await?
                .into_parts();
            let is_safe = match answer.status {
                // The range is signed, as at S3, which stores files and echoes nothing.
                StatusCode::FORBIDDEN if ranges::is_signed(&parts.headers) => true,
                StatusCode::PARTIAL_CONTENT if around.is_answered_by(&answer.headers) => {
                    let bytes = axum::body::to_bytes(Body::new(body), around.size()).await.map_err(bad_gateway)?;
                    !around.cuts_a_secret(&bytes, &command.redactor)
                }
                other => return Err(bad_gateway(format!("the range cannot be checked for the token: {other}"))),
            };
            if !is_safe {
                return Err(Refusal(StatusCode::FORBIDDEN, "the range begins or ends inside the token".into()));
            }
        }
        Ok(())
    }
}

/// Returns the rest too, unless that was all.
async fn read_start(body: Incoming, limit: usize) -> Result<(Vec<u8>, Option<Body>), Refusal> {
    let mut chunks = Body::new(body).into_data_stream();
    let mut start = Vec::new();
    while start.len() <= limit {
        match chunks.try_next().await.map_err(|error| Refusal(StatusCode::BAD_REQUEST, error.to_string()))? {
            Some(chunk) => start.extend_from_slice(&chunk),
            None => return Ok((start, None)),
        }
    }
    Ok((start, Some(Body::from_stream(chunks))))
}

async fn splice(inner: OnUpgrade, outer: OnUpgrade, redactors: Vec<Redactor>) -> io::Result<()> {
    let (inner, outer) = tokio::try_join!(inner, outer).map_err(io::Error::other)?;
    let (from_outer, to_outer) = tokio::io::split(TokioIo::new(outer));
    let from_outer = redactors.iter().fold(ReaderStream::new(from_outer).boxed(), masked);
    let mut outer = tokio::io::join(StreamReader::new(from_outer), to_outer);
    tokio::io::copy_bidirectional(&mut TokioIo::new(inner), &mut outer).await.map(drop)
}
