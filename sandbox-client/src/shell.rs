//! The shell code that takes a command from standard input. Arguments and environments get logged and
//! inspected, so they hold only fixed scripts.

use secrecy::ExposeSecret;

use crate::{Command, Error, Result};

/// Reads `NAME=value` records, an empty record, the prelude and the script. Cut-off input runs nothing.
/// It is one line, because bash counts the script's lines from that of the `eval`.
pub const READER: &str = concat!(
    r#"take() { IFS= read -r -d '' "$1" || exit 125; }; "#,
    r#"while take __record; [ -n "$__record" ]; do export "$__record"; done; "#,
    r#"take __prelude; take __script; unset -f take; exec 2>&1; eval "$__prelude"; eval "$__script""#,
);

/// What [`READER`] reads. With `keeps_input`, the script gets whatever follows.
pub fn preamble(command: &Command, keeps_input: bool) -> Result<Vec<u8>> {
    let close_stdin = if keeps_input { "" } else { "exec </dev/null; " };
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

pub fn unique_mark() -> String {
    format!("{:032x}", rand::random::<u128>())
}

pub fn is_mark(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// `text` as one word of a shell command. A NUL in it is refused when the command runs.
pub fn quoted(text: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(text).unwrap_or_default().into_owned()
}

/// The same for a path of any bytes.
pub fn quoted_path(path: &std::path::Path) -> String {
    path.to_str().map_or_else(|| format!("$'{}'", path.as_os_str().as_encoded_bytes().escape_ascii()), quoted)
}
