//! The shell code around a command on a service that does not contain it.

use sandbox_protocol::Notice;

use crate::shell::READER;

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
/// It reports on standard error, which the command's own output never uses. The traps see it through a `kill 0`.
/// `dd` inherits its trap, because a signal could come before it had set one.
const SUPERVISOR: &str = r#"exec 3>&1; signals='HUP INT QUIT TERM'; trap : $signals
tally=$(trap '' $signals
  { trap : $signals; { GLOVEBOX_COMMAND=$1 bash -c "$2" bash 2>&4 3>&- 4>&-; } 4>&2 2>/dev/null
    code=$?; sweep "$1"; echo "$1 ended $ended" >&2; exit $code; } |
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

/// On Fly the user is not root, has sudo, and has no /workspace.
pub const UNPACK: &str = r#"set -e
as_root=; [ "$(id -u)" = 0 ] || as_root='sudo -n'
$as_root mkdir -p /workspace /opt/glovebox
$as_root tar -x -f - -C / --no-same-owner --warning=no-timestamp
[ -z "$as_root" ] || $as_root chown -hR "$(id -u):$(id -g)" /workspace /opt/glovebox"#;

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
