//! The shell code around every command.
//!
//! The API takes a command's arguments and environment in the URL, which gets logged. So the URL
//! holds only fixed scripts, and the real script and its variables follow on standard input.

use secrecy::ExposeSecret;

use crate::{Command, Error, Notice};

/// Reads `NAME=value` records, an empty record, the prelude and the script. Cut-off input runs nothing.
/// It is one line, because bash counts the script's lines from that of the `eval`.
const READER: &str = concat!(
    r#"take() { IFS= read -r -d '' "$1" || exit 125; }; "#,
    r#"while take __record; [ -n "$__record" ]; do export "$__record"; done; "#,
    r#"take __prelude; take __script; unset -f take; exec 2>&1; eval "$__prelude"; eval "$__script""#,
);

/// Kills every process that inherited the mark `$1`, and so may hold the command's variables.
const SWEEP: &str = r#"sweep() {
  ended=0
  for _ in 1 2 3 4 5; do
    found=$(grep -lzx "GLOVEBOX_COMMAND=$1" /proc/[0-9]*/environ 2>/dev/null)
    [ -n "$found" ] || break
    for path in $found; do path=${path#/proc/}; kill -KILL "${path%/environ}" 2>/dev/null && ended=$((ended + 1)); done
  done
}"#;

/// For a service that lets processes outlive their command and can drop output silently.
/// It reports on standard error, which the command's own output never uses.
const SUPERVISOR: &str = r#"exec 3>&1
tally=$({ GLOVEBOX_COMMAND=$1 bash -c "$2" bash 3>&-; code=$?; sweep "$1"; echo "$1 ended $ended" >&2; exit $code; } |
  LC_ALL=C dd bs=65536 2>&1 >&3; exit "${PIPESTATUS[0]}")
code=$?
tally=${tally##*$'\n'}
echo "$1 sent ${tally%% *}" >&2
exit $code"#;

pub fn contained_argv() -> Vec<String> {
    ["bash", "-c", READER].map(str::to_owned).into()
}

pub fn supervised_argv(mark: &str) -> Vec<String> {
    ["bash", "-c", &format!("{SWEEP}\n{SUPERVISOR}"), "bash", mark, READER].map(str::to_owned).into()
}

pub fn sweep_script(mark: &str) -> String {
    format!("{SWEEP}\nsweep {mark}")
}

/// What goes on standard input ahead of the command's own input.
pub fn preamble(command: &Command) -> Result<Vec<u8>, Error> {
    let close_stdin = if command.stdin.is_some() { "" } else { "exec </dev/null; " };
    let variables = command.env.iter().map(|(name, value)| format!("{name}={}", value.expose_secret()));
    let mut preamble = Vec::new();
    for record in variables.chain([String::new(), format!("{close_stdin}{}", command.prelude), command.script.clone()])
    {
        if record.contains('\0') {
            return Err(Error::NulInCommand);
        }
        preamble.extend_from_slice(record.as_bytes());
        preamble.push(0);
    }
    Ok(preamble)
}

/// Splits standard error into the supervisor's findings and the shell's own complaints.
pub fn read_report(stderr: &[u8], mark: &str, received: u64) -> (Vec<Notice>, String) {
    let mut notices = Vec::new();
    let mut rest = String::new();
    for line in String::from_utf8_lossy(stderr).split_inclusive('\n') {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [from, "ended", count] if from == mark => {
                let count = count.parse().ok().filter(|count| *count > 0);
                notices.extend(count.map(|count| Notice::LeftoversEnded { count }));
            }
            [from, "sent", sent] if from == mark => {
                let missing = sent.parse::<u64>().ok().map(|sent| sent.saturating_sub(received));
                notices.extend(missing.filter(|bytes| *bytes > 0).map(|bytes| Notice::OutputLost { bytes }));
            }
            _ => rest.push_str(line),
        }
    }
    (notices, rest)
}
