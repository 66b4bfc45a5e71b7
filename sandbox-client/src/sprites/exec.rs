//! One conversation on an exec socket.

use std::time::Duration;

use futures_util::stream::{self, BoxStream, SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use sandbox_protocol::Notice;
use sandbox_protocol::gate::GatewayMessage;
use sandbox_protocol::secrets::Secrets;
use sandbox_protocol::wire::{ExecMessage, frame};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;

use crate::websocket::Socket;
use crate::{ByteStream, Error, GatewayEnd, OutputSink, Result};

const PING_EVERY: Duration = Duration::from_secs(15);
const SILENCE_MEANS_LOST: Duration = Duration::from_secs(45);
/// Output can follow the text form of the exit message.
const WAIT_FOR_BINARY_EXIT: Duration = Duration::from_secs(2);
const LARGEST_FRAME: usize = 32 << 10;
const MOST_STDERR: usize = 16 << 10;
const MOST_NOTICES: usize = 32;

/// All that arrived besides standard output.
#[derive(Default)]
pub struct ExecReport {
    pub session_id: Option<String>,
    pub stdout_bytes: u64,
    pub stderr: Vec<u8>,
    pub notices: Vec<Notice>,
}

pub struct CommandInput {
    pub secrets: Option<Secrets>,
    pub stdin: ByteStream,
    pub gate: Option<GatewayEnd>,
}

/// Feeds the command and collects its output until it exits.
pub async fn feed_and_collect(
    socket: Socket,
    input: CommandInput,
    output: OutputSink<'_>,
    report: &mut ExecReport,
) -> Result<u8> {
    let (sender, receiver) = socket.split();
    let (traffic, verdicts) = input.gate.map(|gate| (gate.traffic, gate.verdicts)).unzip();
    let secrets = stream::iter(input.secrets).map(|secrets| text(&ExecMessage::Secrets { secrets }));
    let stdin = input.stdin.flat_map(|chunk| {
        stream::iter(match chunk {
            Ok(chunk) => chunk
                .chunks(LARGEST_FRAME)
                .map(|piece| Ok(Message::binary([&[frame::STDIN], piece].concat())))
                .collect(),
            Err(error) => vec![Err(Error::Failed(format!("the command's input failed: {error}")))],
        })
    });
    let verdicts = stream::unfold(verdicts, async |mut verdicts| {
        let verdict = verdicts.as_mut()?.recv().await?;
        Some((text(&ExecMessage::Verdict { verdict }), verdicts))
    });
    let pings = stream::repeat(()).then(async |()| {
        tokio::time::sleep(PING_EVERY).await;
        Ok(Message::Ping(Default::default()))
    });
    let opening = secrets.chain(stdin).chain(stream::iter([Ok(Message::binary(vec![frame::STDIN_EOF]))]));
    tokio::select! {
        code = receive(receiver, output, traffic, report) => code.ok_or(Error::OutcomeUnknown),
        Err(error) = feed(sender, stream::select(opening, stream::select(verdicts, pings)).boxed()) => Err(error),
    }
}

fn text(message: &ExecMessage) -> Result<Message> {
    serde_json::to_string(message).map(Message::text).map_err(|error| Error::Protocol(error.to_string()))
}

/// A failed send is not an error here: the exit code may still be waiting to be read.
async fn feed(mut sender: SplitSink<Socket, Message>, mut messages: BoxStream<'_, Result<Message>>) -> Result<()> {
    while let Some(message) = messages.next().await
        && sender.send(message?).await.is_ok()
    {}
    Ok(())
}

async fn receive(
    mut receiver: SplitStream<Socket>,
    output: OutputSink<'_>,
    gate: Option<mpsc::Sender<GatewayMessage>>,
    report: &mut ExecReport,
) -> Option<u8> {
    let mut announced = None;
    loop {
        let patience = if announced.is_some() { WAIT_FOR_BINARY_EXIT } else { SILENCE_MEANS_LOST };
        let Ok(Some(Ok(message))) = timeout(patience, receiver.next()).await else {
            return announced;
        };
        match message {
            Message::Binary(bytes) => match &bytes[..] {
                [frame::STDOUT, data @ ..] => {
                    report.stdout_bytes += data.len() as u64;
                    output(data);
                }
                [frame::STDERR, data @ ..] if report.stderr.len() < MOST_STDERR => {
                    report.stderr.extend_from_slice(data);
                }
                [frame::EXIT, code] => return Some(*code),
                _ => {}
            },
            Message::Text(text) => match serde_json::from_str(&text) {
                Ok(ExecMessage::SessionInfo { session_id, .. }) => report.session_id = Some(session_id),
                Ok(ExecMessage::Exit { exit_code }) => announced = Some(u8::try_from(exit_code).unwrap_or(u8::MAX)),
                Ok(ExecMessage::Traffic { traffic }) => gate.as_ref()?.send(traffic).await.ok()?,
                Ok(ExecMessage::Notice { notice }) if report.notices.len() < MOST_NOTICES => {
                    report.notices.push(notice);
                }
                _ => {}
            },
            Message::Close(_) => return announced,
            _ => {}
        }
    }
}
