//! Secrets that nobody has named, known by their shape.

use std::sync::LazyLock;

use regex::Regex;

use crate::MASK;

/// In each, the first group is kept and the rest is masked.
const SHAPES: [&str; 5] = [
    // A private key from its first line on, also inside a JSON string or on numbered lines.
    r"(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----)(?:(?:\n(?:[^\n:]+:)? *[0-9]+[:\t]|\s|\\[nr]|[+#>-])*(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*|[A-Za-z0-9+/=]{16,}))+(?:(?:\s|\\[nr])*[A-Za-z0-9+/=]+)?",
    // The end of one whose start was cut off.
    r"(?m)^()(?:[A-Za-z0-9+/=]+\r?\n)+-----END [A-Z ]*PRIVATE KEY-----",
    // AWS, Google, GitHub, GitLab, Slack, Stripe, Fly.io, Glovebox and model providers.
    r"(?-u:\b)()(?:(?:AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)|AIza[A-Za-z0-9_-]{35}|ya29\.[A-Za-z0-9_.-]{30,}|gh[pousr]_[A-Za-z0-9]{36,}|github_pat_[A-Za-z0-9_]{40,}|glpat-[A-Za-z0-9_.-]{20,}|xox[abeprs]-[A-Za-z0-9-]{20,}|[sr]k_live_[A-Za-z0-9]{20,}|f[mo][12]_[A-Za-z0-9+/=_-]{40,}|gbx_[0-9a-f]{64}|sk-(?:ant|proj)-[A-Za-z0-9_-]{30,})",
    r#"((?i-u:(?:aws_?)?secret_?access_?key|aws_session_token|AccountKey)["']?[ \t]*[=:][ \t]*["']?)[A-Za-z0-9+/=]{40,}"#,
    r#"((?:client-key-data|tls\.key)["']?:[ \t]*["']?)[A-Za-z0-9+/=]{40,}"#,
];

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| SHAPES.into_iter().flat_map(Regex::new).collect());

pub fn mask(text: &str) -> String {
    let replacement = format!("${{1}}{MASK}");
    PATTERNS.iter().fold(text.to_owned(), |text, shape| shape.replace_all(&text, &replacement).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_shapes_are_masked_and_their_neighbours_kept() {
        assert_eq!(PATTERNS.len(), SHAPES.len());
        // Assembled here, so that no scanner takes this file for a leak.
        let (x, key) = (|count| "X".repeat(count), |edge| format!("-----{edge} RSA PRIVATE {}-----", "KEY"));
        let (begin, end, body) = (key("BEGIN"), key("END"), x(64));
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
            assert_eq!(mask(&text), expected);
        }
    }
}
