//! A command under a supervisor, for backends that only start processes. The supervisor ends whatever the
//! command leaves behind, and ends the command too once its own input closes, as it does when the server dies.
//! It uses nothing but bash.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use sandbox_protocol::Notice;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use crate::shell::{self, READER};
use crate::{Command, Error, Exit, OutputSink, Result};

const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_REPORT: usize = 4096;

/// `$1` is the command's mark, and `$2` the reader. `sweep` kills what is the command's and counts it in
/// `ended`; it must spare `$$`, `$BASHPID` and `$watcher`.
const SUPERVISOR: &str = r#"mark=$1 records=()
read -r count || exit 125
while ((count--)); do IFS= read -r -d '' record || exit 125; records+=("$record"); done
trap : HUP INT QUIT TERM
exec 3<&0 4>&2 2>/dev/null
set -m
{ read -r <&3; while sweep; kill -0 $$; do :; done; } >/dev/null 4>&- &
watcher=$!
set +m
printf '%s\0' "${records[@]}" | GLOVEBOX_COMMAND=$mark bash -c "$2" bash 3<&- 4>&-
code=$?
sweep
kill -KILL $watcher
echo "$mark $code $ended" >&4"#;

pub enum Piece {
    Output(Bytes),
    /// From the supervisor's standard error, which the command's own output never uses.
    Report(Bytes),
}

pub struct Supervised {
    mark: String,
    input: Vec<u8>,
}

impl Supervised {
    pub fn new(command: &Command) -> Result<Self> {
        if !command.secrets.sealed.is_empty() {
            return Err(Error::Unsupported("sealed credentials"));
        }
        let preamble = shell::preamble(command, false)?;
        let count = preamble.iter().filter(|byte| **byte == 0).count();
        Ok(Self { mark: shell::unique_mark(), input: [format!("{count}\n").into_bytes(), preamble].concat() })
    }

    /// `sweep` is shell code that defines the function of that name.
    pub fn argv(&self, sweep: &str) -> [String; 6] {
        ["bash", "-c", &format!("{sweep}\n{SUPERVISOR}"), "bash", &self.mark, READER].map(str::to_owned)
    }

    /// `None` if the supervisor did not see the command out, so that its processes may still be running.
    pub async fn run_supervised(
        self,
        mut input: impl AsyncWrite + Unpin,
        mut pieces: impl Stream<Item = Piece> + Unpin,
        output: OutputSink<'_>,
        stop: &CancellationToken,
    ) -> Option<Exit> {
        let lifeline = async {
            if stop.run_until_cancelled(input.write_all(&self.input)).await.is_some_and(|sent| sent.is_ok()) {
                input.flush().await.ok();
                stop.cancelled().await;
            }
            input.shutdown().await.ok();
            drop(input);
            tokio::time::sleep(STOP_TIMEOUT).await;
        };
        let mut report = Vec::new();
        let listen = async {
            while let Some(piece) = pieces.next().await {
                match piece {
                    Piece::Output(bytes) => output(&bytes),
                    Piece::Report(bytes) => report.extend(bytes.iter().take(LONGEST_REPORT - report.len())),
                }
            }
        };
        tokio::select! {
            () = lifeline => {}
            () = listen => {}
        }
        let report = String::from_utf8_lossy(&report);
        let (code, count) = report.split_once(&self.mark)?.1.trim().split_once(' ')?;
        let code = code.parse().ok()?;
        let count = count.parse().ok()?;
        let was_killed = stop.is_cancelled() && code == 128 + 9;
        let notices = Vec::from_iter((count > 0 && !was_killed).then_some(Notice::LeftoversEnded { count }));
        Some(Exit { code: (!was_killed).then_some(code), notices })
    }
}
