//! Secrets that nobody has named, known by their shape.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::bytes::{Captures, Regex};

use crate::{MASK, filled};

/// In each, the first group is kept and the rest is masked.
const SHAPES: [&str; 6] = [
    // A private key from its first line on, also inside a JSON string or on numbered lines.
    r"(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----)(?:(?:\n(?:[^\n:]+:)? *[0-9]+[:\t]|\s|\\[nr]|[+#>-])*(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*|[A-Za-z0-9+/=]{16,}))+(?:(?:\s|\\[nr])*[A-Za-z0-9+/=]+)?",
    // The end of one whose start was cut off.
    r"(?m)^()(?:[A-Za-z0-9+/=]+\r?\n)+-----END [A-Z ]*PRIVATE KEY-----",
    // Google, GitHub, GitLab, Slack, Stripe, Fly.io, Glovebox and model providers.
    r"(?-u:\b)()(?:AIza[A-Za-z0-9_-]{35}|ya29\.[A-Za-z0-9_.-]{30,}|gh[pousr]_[A-Za-z0-9]{36,}|github_pat_[A-Za-z0-9_]{40,}|glpat-[A-Za-z0-9_.-]{20,}|xox[abeprs]-[A-Za-z0-9-]{20,}|[sr]k_live_[A-Za-z0-9]{20,}|f[mo][12]_[A-Za-z0-9+/=_-]{40,}|gbx_[0-9a-f]{64}|sk-(?:ant|proj)-[A-Za-z0-9_-]{30,})",
    r#"((?i-u:(?:aws_?)?secret_?access_?key|aws_session_token|AccountKey)["']?[ \t]*[=:][ \t]*["']?)[A-Za-z0-9+/=]{40,}"#,
    r#"((?:client-key-data|tls\.key)["']?:[ \t]*["']?)[A-Za-z0-9+/=]{40,}"#,
    // The id of an AWS key. It comes last, because files keep it: it opens nothing, and an audit log is read by it.
    r"(?-u:\b)()(?:AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)",
];

/// Each shape has one of these before the part that is masked, in some letter case.
#[rustfmt::skip]
const KEYWORDS: [&str; 29] = [
    "-----BEGIN ", "-----END ", "AKIA", "ASIA", "AIza", "ya29.", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_",
    "glpat-", "xox", "sk_live_", "rk_live_", "fm1_", "fm2_", "fo1_", "fo2_", "gbx_", "sk-ant-", "sk-proj-",
    "secret_access", "secretaccess", "aws_session_token", "AccountKey", "client-key-data", "tls.key",
];
/// More than a private key of 16,384 bits takes.
const LONGEST_SHAPE: usize = 16 << 10;

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| SHAPES.into_iter().flat_map(Regex::new).collect());
static KEYWORD: LazyLock<AhoCorasick> =
    LazyLock::new(|| AhoCorasick::builder().ascii_case_insensitive(true).build(KEYWORDS).expect("they are few"));

/// Returns whether there was any.
pub fn mask(text: &mut Vec<u8>, same_length: bool) -> bool {
    if !KEYWORD.is_match(&*text) {
        return false;
    }
    let mut has_masked = false;
    for shape in &PATTERNS[..SHAPES.len() - usize::from(same_length)] {
        let masked = shape.replace_all(text, |found: &Captures<'_>| {
            has_masked = true;
            let (kept, secret) = found[0].split_at(found[1].len());
            [kept, &if same_length { secret.iter().map(filled).collect() } else { Vec::from(MASK) }].concat()
        });
        *text = masked.into_owned();
    }
    has_masked
}

/// Where the ending begins that more input could turn into a shape, or into a longer one.
pub fn open_from(text: &[u8]) -> usize {
    let end = text.len();
    let first = text.len().saturating_sub(LONGEST_SHAPE);
    let lines_after = |position: usize| text[position..].iter().filter(|byte| **byte == b'\n').take(2).count();
    let is_open = |start: &usize| {
        // A private key goes on until a whole line has followed that is no part of it.
        let key = text[*start..].starts_with(KEYWORDS[0].as_bytes()).then(|| PATTERNS[0].find_at(text, *start));
        key.map_or(lines_after(*start) == 0, |key| lines_after(key.map_or(*start, |key| key.end())) < 2)
    };
    let begins_keyword = |start: &usize| {
        let ending = &text[*start..];
        let begins_word = *start == 0 || !text[*start - 1].is_ascii_alphanumeric();
        let begins =
            |word: &&str| word.as_bytes().get(..ending.len()).is_some_and(|own| own.eq_ignore_ascii_case(ending));
        begins_word && KEYWORDS.iter().any(begins)
    };
    let keyword = KEYWORD.find_iter(&text[first..]).map(|hit| first + hit.start()).find(is_open);
    let open = keyword.or_else(|| (end.saturating_sub(32)..end).find(begins_keyword)).unwrap_or(end);
    // A keyword can also occur inside a secret, which must not be cut there.
    let around = |shape: &Regex| shape.find_iter(&text[first..]).find(|found| found.range().contains(&(open - first)));
    let around = PATTERNS.iter().filter(|_| open < end).filter_map(around);
    around.map(|found| first + found.start()).min().unwrap_or(open)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_shapes_are_masked_and_their_neighbours_kept() {
        assert_eq!(PATTERNS.len(), SHAPES.len());
        // Assembled here, so that no scanner takes this file for a leak.
        let x = |count| "X".repeat(count);
        let key = |edge| format!("-----{edge} RSA PRIVATE {}-----", "KEY");
        let begin = key("BEGIN");
        let end = key("END");
        let body = x(64);
        for (text, expected) in [
            (format!("a\n{begin}\n{body}\n{body}\nXX==\n{end}\nb"), format!("a\n{begin}{MASK}\n{end}\nb")),
            (format!(r#"{{"k": "{begin}\n{body}\n{end}\n"}}"#), format!(r#"{{"k": "{begin}{MASK}\n{end}\n"}}"#)),
            (format!("[cut]\n{body}\nXX==\n{end}\n"), format!("[cut]\n{MASK}\n")),
            (format!("k:1:{begin}\nk:2:{body}\nk:3:{body}\n"), format!("k:1:{begin}{MASK}\n")),
            (format!("id=AKIA{} ok", x(16)), format!("id={MASK} ok")),
            (format!("aws_secret_access_key = {}", x(40)), format!("aws_secret_access_key = {MASK}")),
            (format!("https://ghp_{}@host", x(36)), format!("https://{MASK}@host")),
            (format!("  client-key-data: {body}\n"), format!("  client-key-data: {MASK}\n")),
            (format!("commit {} task-proj-x", "a1".repeat(20)), format!("commit {} task-proj-x", "a1".repeat(20))),
        ] {
            let mut text = text.into_bytes();
            mask(&mut text, false);
            assert_eq!(String::from_utf8_lossy(&text), expected);
        }
    }
}
