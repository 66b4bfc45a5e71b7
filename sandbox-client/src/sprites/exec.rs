//! One conversation on an exec socket.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;

use super::connection::Socket;
use crate::wire::{ExecMessage, frame};
use crate::{ByteStream, Error, Notice, OutputSink};

const PING_EVERY: Duration = Duration::from_secs(15);
const SILENCE_MEANS_LOST: Duration = Duration::from_secs(45);
/// Output can follow the text form of the exit message.
const WAIT_FOR_BINARY_EXIT: Duration = Duration::from_secs(2);
const LARGEST_FRAME: usize = 32 << 10;
const MOST_STDERR: usize = 16 << 10;
const MOST_NOTICES: usize = 32;

/// All that arrived besides standard output.
#[derive(Default)]
pub struct Transcript {
    pub session_id: Option<String>,
    pub stdout_bytes: u64,
    pub stderr: Vec<u8>,
    pub notices: Vec<Notice>,
}

/// Feeds the command and collects its output until it exits.
pub async fn converse(
    socket: Socket,
    input: ByteStream,
    output: OutputSink<'_>,
    transcript: &mut Transcript,
) -> Result<u8, Error> {
    let (sender, receiver) = socket.split();
    tokio::select! {
        code = receive(receiver, output, transcript) => code.ok_or(Error::OutcomeUnknown),
        Err(error) = feed(sender, input) => Err(error),
    }
}

/// A failed send is not an error here: the exit code may still be waiting to be read.
async fn feed(mut sender: SplitSink<Socket, Message>, mut input: ByteStream) -> Result<Infallible, Error> {
    'input: while let Some(chunk) = input.next().await {
        let chunk = chunk.map_err(|error| Error::Failed(format!("the command's input failed: {error}")))?;
        for piece in chunk.chunks(LARGEST_FRAME) {
            if sender.send(Message::binary([&[frame::STDIN], piece].concat())).await.is_err() {
                break 'input;
            }
        }
    }
    sender.send(Message::binary(vec![frame::STDIN_EOF])).await.ok();
    loop {
        tokio::time::sleep(PING_EVERY).await;
        sender.send(Message::Ping(Default::default())).await.ok();
    }
}

async fn receive(mut receiver: SplitStream<Socket>, output: OutputSink<'_>, transcript: &mut Transcript) -> Option<u8> {
    let mut announced = None;
    loop {
        let patience = if announced.is_some() { WAIT_FOR_BINARY_EXIT } else { SILENCE_MEANS_LOST };
        let Ok(Some(Ok(message))) = timeout(patience, receiver.next()).await else {
            return announced;
        };
        match message {
            Message::Binary(bytes) => match &bytes[..] {
                [frame::STDOUT, data @ ..] => {
                    transcript.stdout_bytes += data.len() as u64;
                    output(data);
                }
                [frame::STDERR, data @ ..] if transcript.stderr.len() < MOST_STDERR => {
                    transcript.stderr.extend_from_slice(data);
                }
                [frame::EXIT, code] => return Some(*code),
                _ => {}
            },
            Message::Text(text) => match serde_json::from_str(&text) {
                Ok(ExecMessage::SessionInfo { session_id, .. }) => transcript.session_id = Some(session_id),
                Ok(ExecMessage::Exit { exit_code }) => announced = Some(u8::try_from(exit_code).unwrap_or(u8::MAX)),
                Ok(ExecMessage::Notice { notice }) if transcript.notices.len() < MOST_NOTICES => {
                    transcript.notices.push(notice);
                }
                _ => {}
            },
            Message::Close(_) => return announced,
            _ => {}
        }
    }
}
