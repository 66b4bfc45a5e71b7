//! A project's `deny_commands`. It keeps an honest agent off forbidden ground; it cannot hold a hostile one.

/// The first pattern whose words occur, in order, in one of the script's commands.
/// In a word, `*` stands for any characters.
pub fn denied_by<'a>(patterns: &'a [String], script: &str) -> Option<&'a str> {
    let plain = script.replace("\\\n", " ").replace(['"', '\'', '\\'], "");
    let commands: Vec<Vec<&str>> = plain
        .split(|c| ";|&\n()`".contains(c))
        .map(|command| command.split([' ', '\t', ',', '[', ']']).filter(|word| !word.is_empty()).collect())
        .collect();
    patterns.iter().map(String::as_str).find(|pattern| {
        commands.iter().any(|words| {
            let mut words = words.iter();
            pattern
                .split_whitespace()
                .filter(|wanted| *wanted != "*")
                .all(|wanted| words.any(|word| is_word(wanted, word)))
        })
    })
}

/// A program may be named by its path.
fn is_word(wanted: &str, word: &str) -> bool {
    let same = |word: &str| matches(wanted.as_bytes(), word.as_bytes());
    same(word) || word.rsplit_once('/').is_some_and(|(_, name)| same(name))
}

/// Goes back only to the latest wildcard, so no input makes it slow.
fn matches(pattern: &[u8], text: &[u8]) -> bool {
    let (mut wanted, mut at, mut fallback) = (0, 0, None);
    while at < text.len() {
        match (pattern.get(wanted), fallback) {
            (Some(b'*'), _) => (wanted, fallback) = (wanted + 1, Some((wanted + 1, at))),
            (Some(piece), _) if *piece == text[at] => (wanted, at) = (wanted + 1, at + 1),
            (_, Some((after_wild, from))) => {
                (wanted, at, fallback) = (after_wild, from + 1, Some((after_wild, from + 1)))
            }
            (_, None) => return false,
        }
    }
    pattern[wanted..].iter().all(|piece| *piece == b'*')
}
