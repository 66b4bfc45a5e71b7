use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use glovebox_text::{self as text, NotText};
use schemars::JsonSchema;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use super::report::OwnWords;
use super::write::{TIMEOUT, changed_meanwhile};
use super::{ToolCall, ToolSpec};
use crate::event::Outcome;
use crate::sandbox::{Result, SandboxHandle, with_timeout};

#[derive(Deserialize, JsonSchema)]
struct Input {
    path: String,
    old_text: String,
    new_text: String,
}

#[derive(Debug, thiserror::Error)]
enum Mismatch {
    #[error("`old_text` is empty; use `write` to create a file")]
    Empty,
    #[error("`old_text` is not in the file; read it, and copy the text exactly")]
    Absent,
    #[error("`old_text` is in the file more than once; include more of the lines around it")]
    Ambiguous,
    #[error("`old_text` holds a mask, not the secret that is in the file; edit only the text around it")]
    Masked,
    #[error("it {0}")]
    NotText(#[from] NotText),
    #[error("it is in {0}, which lacks a character of `new_text`; convert it with iconv first")]
    Unencodable(&'static str),
    #[error("it is not valid {0}, so saving it would change other bytes; use `bash`")]
    Malformed(&'static str),
    #[error("its lines differ in their encoding, so only text in ASCII can be edited; use `bash`")]
    Mixed,
    #[error("that text has colour codes in it, which `read` does not show; use `bash`")]
    Coloured,
}

pub fn spec() -> ToolSpec {
    let description = "Replace text that occurs exactly once in a file.";
    let spec = ToolSpec::in_sandbox("edit", description, |input, sandbox, call| Box::pin(run(input, sandbox, call)));
    let own_words = |input: &serde_json::Value| {
        let text = |name: &str| input[name].as_str().unwrap_or_default();
        OwnWords::of_file(text("path"), text("new_text"), text("old_text"))
    };
    ToolSpec { own_words, ..spec }
}

async fn run(input: Input, sandbox: &SandboxHandle<'_>, call: &ToolCall<'_>) -> Result<Outcome> {
    let read = || with_timeout(TIMEOUT, &call.turn.stop, sandbox.read_whole(&input.path));
    let content = read().await?;
    let edited = match edit(&content, &input.old_text, &input.new_text) {
        // A Mac may write an accent as a character of its own, which looks the same.
        Err(Mismatch::Absent) => edit(&content, &input.old_text.nfd().collect::<String>(), &input.new_text),
        other => other,
    };
    match edited {
        Ok(edited) => {
            let change = format!("Replace\n{}\nwith\n{}", input.old_text, input.new_text);
            sandbox.permit_write(&input.path, call.for_gate(&change), &call.turn.stop).await?;
            // The user can save the file while this waits for their approval.
            if !sandbox.is_isolated() && read().await? != content {
                return Ok(changed_meanwhile(&input.path));
            }
            sandbox.write(&input.path, edited).await.map(|()| Outcome::success(format!("Edited {}.", input.path)))
        }
        Err(mismatch) => Ok(Outcome::failure(format!("{} is unchanged: {mismatch}.", input.path))),
    }
}

/// The file keeps its encoding.
fn edit(content: &[u8], old: &str, new: &str) -> Result<Vec<u8>, Mismatch> {
    let encoding = match text::encoding_of(content)? {
        None if !old.is_ascii() || !new.is_ascii() => return Err(Mismatch::Mixed),
        Some(encoding) if encoding != UTF_8 => encoding,
        _ => return replace(content, old, new),
    };
    // A byte order mark stays, as the text's first character.
    let text = encoding.decode_without_bom_handling(content).0;
    if encode(&text, encoding).as_deref() != Some(content) {
        return Err(Mismatch::Malformed(encoding.name()));
    }
    let edited = replace(text.as_bytes(), old, new)?;
    encode(&String::from_utf8_lossy(&edited), encoding).ok_or(Mismatch::Unencodable(encoding.name()))
}

fn encode(text: &str, encoding: &'static Encoding) -> Option<Vec<u8>> {
    // The library writes no UTF-16.
    if encoding == UTF_16LE || encoding == UTF_16BE {
        let bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Some(text.encode_utf16().flat_map(bytes).collect());
    }
    let (bytes, _, has_lost) = encoding.encode(text);
    (!has_lost).then(|| bytes.into_owned())
}

/// Matches whatever the line endings, and changes no byte outside the match.
fn replace(content: &[u8], old: &str, new: &str) -> Result<Vec<u8>, Mismatch> {
    let line_break = if text::has_cr_lines(content) { "\r" } else { "\n" };
    let [old, new] = [old, new].map(|text| text.replace("\r\n", "\n").replace('\n', line_break));
    let finder = (!old.is_empty()).then(|| memchr::memmem::Finder::new(&old)).ok_or(Mismatch::Empty)?;
    let kept = || (0..content.len()).filter(|index| !content[*index..].starts_with(b"\r\n"));
    let unix: Vec<u8> = kept().map(|index| content[index]).collect();
    let hit = finder.find(&unix).ok_or_else(|| match () {
        () if old.contains(glovebox_redact::MASK) => Mismatch::Masked,
        () if text::without_escapes(&String::from_utf8_lossy(&unix)).contains(&old) => Mismatch::Coloured,
        () => Mismatch::Absent,
    })?;
    if finder.find(&unix[hit + 1..]).is_some() {
        return Err(Mismatch::Ambiguous);
    }
    // Just past the kept byte before `position`, so that a CR stays with its LF.
    let original =
        |position: usize| position.checked_sub(1).and_then(|before| kept().nth(before)).map_or(0, |index| index + 1);
    let start = original(hit);
    let end = original(hit + old.len());
    let line_end = (start..content.len()).chain((0..start).rev()).find(|index| content[*index] == b'\n');
    let uses_crlf = line_end.is_some_and(|index| content[..index].ends_with(b"\r"));
    let new = if uses_crlf { new.replace('\n', "\r\n") } else { new };
    Ok([&content[..start], new.as_bytes(), &content[end..]].concat())
}
