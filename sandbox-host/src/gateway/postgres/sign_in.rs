//! The gateway's own connection to the database.

use std::io;

use bytes::{Buf, Bytes};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use sandbox_network::Route;
use sandbox_network::relay::Stream;
use sandbox_protocol::Notice;
use sandbox_protocol::postgres::{Database, TlsMode};
use secrecy::ExposeSecret;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::wire::{
    CANCEL_REQUEST, Failure, Message, PROTOCOL_3, Result, Side, TLS_REQUEST, ask, error_fields, malformed, reply,
};
use crate::gateway::Dialer;
use crate::gateway::tls::connector_without_check;

const LARGEST_MESSAGE: usize = 64 << 10;
/// The class of errors for a wrong user or password.
const INVALID_AUTHORIZATION: &str = "28";

/// What an authentication message asks for.
const SIGNED_IN: u32 = 0;
pub const PLAIN_PASSWORD: u32 = 3;
const MD5_PASSWORD: u32 = 5;
const SASL_BEGIN: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_END: u32 = 12;

async fn open(dialer: &Dialer, route: &Route, mode: TlsMode) -> Result<Side> {
    let stream = dialer.dial(route).await.map_err(|notice| match notice {
        Notice::DialFailed { cause, .. } => Failure::Service(format!("cannot be reached: {cause}")),
        _ => Failure::Service("has no address that may be reached".into()),
    })?;
    let stream = match mode {
        TlsMode::Disable => stream,
        _ => start_tls(dialer, route, mode, stream).await.map_err(|error| {
            Failure::Service(format!("failed to set up TLS ({error}); see `sslmode` and `outbound.ca_file`"))
        })?,
    };
    Ok(Side::new(stream, Failure::Service("closed the connection".into())))
}

async fn start_tls(
    dialer: &Dialer,
    route: &Route,
    mode: TlsMode,
    mut stream: Box<dyn Stream>,
) -> io::Result<Box<dyn Stream>> {
    stream.write_all(&[8, TLS_REQUEST].map(u32::to_be_bytes).concat()).await?;
    stream.flush().await?;
    if stream.read_u8().await? != b'S' {
        return Err(io::Error::other("it offers none"));
    }
    let connector = if mode == TlsMode::Require { connector_without_check()? } else { dialer.tls.connector()? };
    Ok(Box::new(connector.connect(route.host.to_string().try_into().map_err(io::Error::other)?, stream).await?))
}

/// `settings` are the names and values of the first message, each closed with a zero.
pub async fn sign_in(dialer: &Dialer, route: &Route, database: &Database, settings: &[u8]) -> Result<Side> {
    let mut side = open(dialer, route, database.tls).await?;
    side.to.push_untagged(&[&PROTOCOL_3.to_be_bytes(), settings, b"\0"]);
    let user = database.user.as_bytes();
    let password = database.password.0.expose_secret().as_bytes();
    let mut scram = None;
    let failed = |error: io::Error| Failure::Service(format!("failed the SCRAM exchange: {error}"));
    loop {
        let mut body = next(&mut side).await?.body;
        match (body.try_get_u32().map_err(|_| malformed())?, &mut scram) {
            // A server that has begun SCRAM must prove that it knows the password too.
            (SIGNED_IN, None) => return Ok(side),
            (PLAIN_PASSWORD, None) => side.to.push(ask::PASSWORD, &[password, b"\0"]),
            (MD5_PASSWORD, None) => {
                let hash = md5_hash(user, password, *body.first_chunk().ok_or_else(malformed)?);
                side.to.push(ask::PASSWORD, &[hash.as_bytes(), b"\0"]);
            }
            (SASL_BEGIN, None) => {
                let first = scram.insert(ScramSha256::new(password, ChannelBinding::unsupported())).message();
                side.to.push(
                    ask::PASSWORD,
                    &[SCRAM_SHA_256.as_bytes(), b"\0", &(first.len() as u32).to_be_bytes(), first],
                );
            }
            (SASL_CONTINUE, Some(scram)) => {
                scram.update(&body).map_err(failed)?;
                side.to.push(ask::PASSWORD, &[scram.message()]);
            }
            (SASL_END, Some(exchange)) => {
                exchange.finish(&body).map_err(failed)?;
                scram = None;
            }
            _ => return Err(Failure::Service("asks for a way to sign in other than a password".into())),
        }
    }
}

/// The next message while a connection is set up, when any error is final.
pub async fn next(side: &mut Side) -> Result<Message> {
    side.to.flush().await?;
    let message = side.from.message(LARGEST_MESSAGE).await?;
    if message.tag != reply::ERROR {
        return Ok(message);
    }
    let [code, text] = error_fields(&message.body);
    let what = if code.starts_with(INVALID_AUTHORIZATION) { "credential" } else { "connection" };
    Err(Failure::Service(format!("refused the {what}: {text}")))
}

/// Asks the database to stop what the connection with this key is running.
pub async fn cancel(dialer: &Dialer, route: &Route, mode: TlsMode, key: &Bytes) -> Result<()> {
    let mut side = open(dialer, route, mode).await?;
    side.to.push_untagged(&[&CANCEL_REQUEST.to_be_bytes(), key]);
    side.to.flush().await?;
    // It hangs up once it has acted.
    side.from.wait().await.ok();
    Ok(())
}
