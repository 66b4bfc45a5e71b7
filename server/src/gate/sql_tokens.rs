//! Splits SQL into tokens by PostgreSQL's own rules. A general parser would disagree with it on where some strings and
//! comments end, and a statement could hide in the difference.

use std::ops::Range;

/// PostgreSQL cuts a longer name short.
const LONGEST_NAME: usize = 63;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// A keyword or a bare name, in lower case.
    Word(String),
    QuotedName(String),
    /// What stands between its quotes.
    Text(String),
    Number,
    Symbol(u8),
}

fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || byte >= 0x80
}

fn length_while(text: &str, holds: impl Fn(u8) -> bool) -> usize {
    text.bytes().position(|byte| !holds(byte)).unwrap_or(text.len())
}

fn cut(name: &str) -> &str {
    &name[..name.floor_char_boundary(LONGEST_NAME)]
}

/// Of what begins with a quote, up to and with the one that closes it.
fn quoted_length(text: &[u8], has_escapes: bool) -> Option<usize> {
    let mut at = 1;
    loop {
        at += match *text.get(at)? {
            b'\\' if has_escapes => 2,
            byte if byte != text[0] => 1,
            _ if text.get(at + 1) == Some(&text[0]) => 2,
            _ => return Some(at + 1),
        };
    }
}

/// These comments nest.
fn comment_length(text: &[u8]) -> Option<usize> {
    let mut at = 2;
    let mut depth = 1usize;
    while depth > 0 {
        (at, depth) = match text.get(at..at + 2)? {
            b"/*" => (at + 2, depth + 1),
            b"*/" => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

/// The token at the start of the text, unless that is a space or a comment, and its length.
fn next(text: &str) -> Option<(Option<Token>, usize)> {
    let bytes = text.as_bytes();
    let tag = || {
        let length = 1 + length_while(&text[1..], |byte| starts_name(byte) || byte.is_ascii_digit());
        text.get(..=length).filter(|tag| tag.ends_with('$') && !bytes[1].is_ascii_digit())
    };
    let (token, length) = match bytes {
        [b' ' | b'\t' | b'\n' | b'\r' | 0x0b | 0x0c, ..] => return Some((None, 1)),
        [b'-', b'-', ..] => return Some((None, length_while(text, |byte| byte != b'\n' && byte != b'\r'))),
        [b'/', b'*', ..] => return Some((None, comment_length(bytes)?)),
        // Its escapes could spell any name.
        [b'u' | b'U', b'&', b'"', ..] => return None,
        [b'e' | b'E', b'\'', ..] => {
            quoted_length(&bytes[1..], true).map(|length| (Token::Text(text[2..length].into()), 1 + length))?
        }
        [b'\'', ..] => quoted_length(bytes, false).map(|length| (Token::Text(text[1..length - 1].into()), length))?,
        [b'"', ..] => {
            let length = quoted_length(bytes, false)?;
            (Token::QuotedName(cut(Some(&text[1..length - 1]).filter(|name| !name.contains('"'))?).into()), length)
        }
        [b'$', ..] if let Some(tag) = tag() => {
            let (content, _) = text[tag.len()..].split_once(tag)?;
            (Token::Text(content.into()), content.len() + 2 * tag.len())
        }
        [b'0'..=b'9', ..] => {
            let mut length = length_while(text, |byte| byte.is_ascii_digit() || byte == b'.');
            if let [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] | [b'e' | b'E', b'0'..=b'9', ..] = bytes[length..] {
                length += 2 + length_while(&text[length + 2..], |byte| byte.is_ascii_digit());
            }
            // Versions differ on what a letter means here.
            (Some(Token::Number).filter(|_| !bytes.get(length).copied().is_some_and(starts_name))?, length)
        }
        [first, ..] if starts_name(*first) => {
            let length = length_while(text, |byte| starts_name(byte) || byte.is_ascii_digit() || byte == b'$');
            (Token::Word(cut(&text[..length]).to_ascii_lowercase()), length)
        }
        _ => (Token::Symbol(*bytes.first()?), 1),
    };
    Some((Some(token), length))
}

/// Each with its place in the text. `None` if PostgreSQL might read the text in another way, or not at all.
pub fn tokens(sql: &str) -> Option<Vec<(Token, Range<usize>)>> {
    let mut all = Vec::<(Token, Range<usize>)>::new();
    let mut at = 0;
    while at < sql.len() {
        let (token, length) = next(&sql[at..])?;
        // A string that continues one with escapes has them too.
        if let (Some(Token::Text(_)), Some((Token::Text(_), before))) = (&token, all.last())
            && sql[before.start..].starts_with(['e', 'E'])
        {
            return None;
        }
        all.extend(token.map(|token| (token, at..at + length)));
        at += length;
    }
    Some(all)
}
