//! A project's `deny_commands`. It keeps an honest agent from a mistake, and cannot stop a hostile one.

use globset::Glob;

use crate::shell;

/// The first pattern whose words occur, in order, in one of the script's commands.
pub fn denied_by<'a>(patterns: &'a [String], script: &str) -> Option<&'a String> {
    let commands = if patterns.is_empty() { return None } else { shell::commands(script) };
    patterns.iter().find(|pattern| {
        let wanted = Vec::from_iter(pattern.split_whitespace().filter(|word| *word != "*").map(matcher));
        commands.iter().any(|words| {
            let mut words = words.iter();
            wanted.iter().all(|matches| words.any(|word| matches(word)))
        })
    })
}

/// Only `*` is special, and stands for any characters. A program may be named by its path.
fn matcher(wanted: &str) -> impl Fn(&str) -> bool + use<> {
    let literal = Vec::from_iter(wanted.split('*').map(|part| globset::escape(&part.replace('\\', ""))));
    let glob = Glob::new(&literal.join("*")).map(|glob| glob.compile_matcher());
    move |word| {
        glob.as_ref()
            .map_or(true, |glob| glob.is_match(word) || word.rsplit('/').take(1).any(|name| glob.is_match(name)))
    }
}
