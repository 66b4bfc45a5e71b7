//! PostgreSQL's protocol, for the fuzzer.

use bytes::{Buf, Bytes};
use sandbox_protocol::gate::{GatewayMessage, Instruction, Verdict};
use sandbox_protocol::postgres::Query;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::Notify;

use super::exchange::Exchange;
use super::session::Session;
use super::wire::{Failure, PROTOCOL_3, Side, ask, reply};
use super::{first_settings, parameters, sign_in};
use crate::gateway::GatedCommand;

/// Takes the bytes for a client's settings, and for a type with the parameters of a binding.
pub fn postgres_opening(input: &[u8]) {
    let mut client = Side::new(Box::new(tokio::io::duplex(1).0), Failure::ClientGone);
    let settings = first_settings(&mut client, PROTOCOL_3, Bytes::copy_from_slice(input)).unwrap_or_default();
    assert!(!settings.contains_key("options") && !settings.contains_key("replication"), "{settings:?}");
    input.split_at_checked(6).map(|(types, binding)| parameters::as_sql(types, binding));
}

/// Sends messages, each a tag and a body, through the gateway to a database on loopback that trusts the user `fuzz`.
/// `gate` says how a query runs, if it may. Returns all that the client was sent.
pub async fn postgres_session(
    port: u16,
    messages: &[(u8, Vec<u8>)],
    gate: fn(&Query) -> Option<Instruction>,
) -> Vec<u8> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await.expect("the database is running");
    stream.set_nodelay(true).ok();
    let mut database = Side::new(Box::new(stream), Failure::Service("has gone".into()));
    database.to.push_untagged(&[&PROTOCOL_3.to_be_bytes(), b"user\0fuzz\0database\0postgres\0\0"]);
    database.to.flush().await.expect("the database listens");
    let mut greeting = Vec::new();
    while let message = sign_in::next(&mut database).await.expect("the database admits the user")
        && message.tag != reply::READY
    {
        greeting.push(message);
    }

    let key = greeting.iter().find(|message| message.tag == reply::KEY).expect("there is a key");
    let process_id = key.body.clone().get_u32();

    let (mut near, far) = tokio::io::duplex(16 << 20);
    for (tag, body) in messages.iter().chain([&(ask::SYNC, Vec::new()), &(ask::TERMINATE, Vec::new())]) {
        let message = [&[*tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat();
        near.write_all(&message).await.expect("it has room");
    }
    let (sender, mut traffic) = GatedCommand::channel();
    let command = GatedCommand::new(0, Vec::new(), Vec::new(), sender, Default::default()).expect("it has no secret");
    let answer = async {
        while let Some(question) = traffic.recv().await {
            let GatewayMessage::Queried(query) = question else { continue };
            let instruction = gate(&query);
            command.decide(Verdict { id: query.id, refusal: instruction.is_none().then(|| "no".into()), instruction });
        }
    };
    let run = async {
        let mut client = Side::new(Box::new(far), Failure::ClientGone);
        let cancelled = Notify::new();
        let mut exchange = Exchange::new(&mut client, database);
        greeting.iter().filter(|one| one.tag == reply::SETTING).for_each(|one| exchange.pass_setting(&one.body));
        let mut session =
            Session::new(exchange, &command, &cancelled, Query { service: "postgres".into(), ..Query::default() });
        tokio::select! { _ = session.run(process_id) => {}, () = answer => {} }
    };
    let mut replies = Vec::new();
    tokio::join!(run, tokio::io::copy(&mut near, &mut replies)).1.ok();
    replies
}
