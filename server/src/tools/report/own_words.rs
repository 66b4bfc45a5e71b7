//! What the agent wrote itself, and so cannot quote. Text is compared by its words, so no quoting, escaping or
//! reformatting hides it. A pattern that is searched for is not written, so it does not count.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::quote::line_around;
use crate::shell;

const PRINTERS: &str = "echo printf yes logger";
/// The strings in their programs may be printed, or may be searched for.
const INTERPRETERS: &str = "python python3 perl ruby node awk gawk mawk jq yq psql mysql sqlite3 php";
const SHELLS: &str = "bash sh dash zsh eval";
/// A script of nothing else observes nothing, however it changes its text.
const READ_NO_FILE: &str = "echo printf yes tr";
const FILTERS: &str = "base64 base32 xxd rev cat head tail gunzip sort";
const HISTORY_COMMANDS: [&str; 2] = ["show", "log"];
const DEEPEST_SHELL: usize = 4;
/// Text of this many words is known again in any later output. Less is known only where its file is named.
const DISTINCTIVE: usize = 3;
const MOST_WORDS_IN_A_LINE: usize = 2000;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is valid")
}

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\[nrt]|([\p{Alphabetic}0-9]+)"));
static STRING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?s)""".*?"""|'''.*?'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"#));
static EXPANSION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\$\((?:[^()]|\([^()]*\))*\)|\$\{[^}]*\}|\$\w+|`[^`]*`|%[-0-9.]*[sdfbq]"));
static FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\{[^{}"']*\}|%[-0-9.]*[sdf]"#));
static REPLACEMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"s/(?:[^/\\]|\\.)*/((?:[^/\\]|\\.)*)/|s\|[^|]*\|([^|]*)\||^[0-9$]*[aic][\\ ](.*)"));
/// What stands before a string that is searched for, and before one that is printed.
static COMPARES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:[=!]=|~|\blike|\b(?:where|and|or) +\S+ *=|\b(?:test|contains|startswith|search|match|findall|in) *\(r?) *$",
    )
});
static PRINTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:printf?|write|log|puts|say)[ (]*f?$"));
/// What `grep -n` or `cat -n` puts before a line.
static LOCATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:\S*[./]\S*?[:-][0-9]+[:-]|\s*[0-9]+[:\t]|[^\s:]*[a-zA-Z][./][^\s:]*:)"));
static WRITES_FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:^|[^0-9&>=-])>>? *["'$]*([\w./~-]+)|\btee +(?:-\w+ +)*["']?([\w./~-]+)|\bopen\(["']([^"']+)["'], *["'][wa]|\bsed +-i.* ([\w./~-]+)"#,
    )
});

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A whole line, which comes out as it is.
    Line,
    /// It comes out beside something that was computed.
    Part,
    /// A string in a program.
    Literal,
}

struct Text {
    kind: Kind,
    /// In lower case, each between spaces.
    words: String,
    count: usize,
    /// Of a part: its last word with the sign after it, which tells a label from the same words in a real line.
    ending: String,
}

/// Those of one call.
#[derive(Default)]
pub struct OwnWords {
    texts: Vec<Text>,
    /// The names of the files that they may have gone into.
    files: Vec<String>,
    /// The call reads nothing.
    is_all_own: bool,
}

fn words_in(text: &str) -> impl Iterator<Item = Range<usize>> {
    WORD.captures_iter(text).filter_map(|found| Some(found.get(1)?.range()))
}

fn joined<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words.fold(" ".to_owned(), |all, word| all + &word.to_lowercase() + " ")
}

fn is_among(names: &str, word: &str) -> bool {
    names.split(' ').any(|name| word.rsplit('/').next() == Some(name))
}

impl OwnWords {
    /// `kept` is what the file had before, and so is not the agent's.
    pub fn of_file(path: &str, content: &str, kept: &str) -> Self {
        let mut own = Self::default();
        let kept = HashSet::<_>::from_iter(kept.lines());
        own.files.extend(path.rsplit('/').next().map(str::to_owned));
        let kind = if kept.is_empty() { Kind::Line } else { Kind::Part };
        content.lines().filter(|line| !kept.contains(line)).for_each(|line| own.add(kind, line));
        own.add_program(content);
        own
    }

    pub fn of_program(code: &str) -> Self {
        let mut own = Self::default();
        own.add_program(code);
        own.add_files(code);
        own
    }

    pub fn of_script(script: &str) -> Self {
        let mut own = Self::default();
        own.is_all_own = own.add_script(script, 0);
        own.add_files(script);
        own
    }

    fn add(&mut self, kind: Kind, text: &str) {
        let words = joined(words_in(text).map(|range| &text[range]));
        let count = words_in(text).count();
        let ending = words_in(text)
            .last()
            .filter(|last| text[last.end..].starts_with([':', '=']))
            .map_or("", |last| &text[last.start..=last.end]);
        self.texts.extend((count > 0).then(|| Text { kind, words, count, ending: ending.to_owned() }));
    }

    fn add_files(&mut self, code: &str) {
        let paths = WRITES_FILE.captures_iter(code).filter_map(|found| found.iter().skip(1).flatten().next());
        let names = paths
            .filter(|path| !path.as_str().starts_with("/dev/"))
            .filter_map(|path| path.as_str().rsplit('/').next());
        self.files.extend(names.map(str::to_owned));
    }

    fn add_printed(&mut self, text: &str) {
        let text = EXPANSION.replace_all(text, "\0").replace("\\n", "\n");
        for line in text.lines() {
            line.split('\0').for_each(|part| self.add(if line.contains('\0') { Kind::Part } else { Kind::Line }, part));
        }
    }

    fn add_program(&mut self, code: &str) {
        for string in STRING.find_iter(code) {
            let before = &code[code.floor_char_boundary(string.start().saturating_sub(60))..string.start()];
            if COMPARES.is_match(before) || code[string.end()..].starts_with(" in ") {
                continue;
            }
            let kind = if PRINTS.is_match(before) { Kind::Part } else { Kind::Literal };
            FIELD.replace_all(string.as_str(), "\n").replace("\\n", "\n").lines().for_each(|part| self.add(kind, part));
        }
    }

    /// Returns whether the script reads nothing.
    fn add_script(&mut self, script: &str, depth: usize) -> bool {
        let Some(tree) = shell::parse(script) else { return false };
        let text = |node: Node<'_>| &script[node.byte_range()];
        let unquoted = |node: Node<'_>| {
            let inner = ['"', '\'']
                .iter()
                .find_map(|mark| text(node).trim_start_matches('$').strip_prefix(*mark)?.strip_suffix(*mark));
            inner.unwrap_or(text(node)).replace("\\\"", "\"")
        };
        let mut reads_nothing =
            !script.contains(['$', '`', '*', '?']) && !script.replace("<<", "").replace("<<<", "").contains('<');
        // Its variables can then only be patterns or paths.
        let only_searches = script.contains("grep ")
            && !script.contains("<<")
            && !script.split_whitespace().any(|word| {
                [PRINTERS, INTERPRETERS].iter().any(|names| is_among(names, word.trim_start_matches(['$', '('])))
            });
        for node in shell::nodes(&tree) {
            match node.kind() {
                "heredoc_body" => {
                    let before = &script[..node.start_byte()];
                    let command = before.trim_end().lines().last().unwrap_or_default();
                    if !command.split_whitespace().any(|word| is_among(INTERPRETERS, word) || is_among(SHELLS, word)) {
                        self.add_printed(text(node));
                    }
                    self.add_program(text(node));
                    if depth < DEEPEST_SHELL && text(node).contains("echo") {
                        self.add_script(text(node), depth + 1);
                    }
                }
                "herestring_redirect" => self.add_printed(text(node)),
                "variable_assignment" if !only_searches => self
                    .add(Kind::Literal, &EXPANSION.replace_all(text(node).split_once('=').unwrap_or_default().1, " ")),
                "command" => {
                    let name = node.child_by_field_name("name").map_or("", text);
                    let arguments =
                        Vec::from_iter(node.children_by_field_name("argument", &mut node.walk()).map(unquoted));
                    let operands = Vec::from_iter(
                        arguments
                            .iter()
                            .map(String::as_str)
                            .skip_while(|word| word.starts_with('-') && word.len() <= 3),
                    );
                    reads_nothing &= is_among(READ_NO_FILE, name) || is_among(FILTERS, name) && operands.is_empty();
                    self.add_command(name, &operands, depth);
                }
                _ => {}
            }
        }
        reads_nothing
    }

    fn add_command(&mut self, name: &str, operands: &[&str], depth: usize) {
        match name {
            "printf" if !operands.is_empty() => {
                // As it comes out, if its fields are filled in.
                let mut values = operands[1..].iter();
                self.add_printed(
                    &EXPANSION
                        .replace_all(operands[0], |_: &regex::Captures<'_>| values.next().map_or("$_", |value| value)),
                );
                operands.iter().for_each(|operand| self.add_printed(operand));
            }
            _ if is_among(PRINTERS, name) => self.add_printed(&operands.join(" ")),
            "git" if operands.contains(&"commit") => {
                let messages = operands.windows(2).filter(|pair| pair[0].starts_with('-') && pair[0].ends_with('m'));
                messages.flat_map(|pair| pair[1].lines()).for_each(|line| self.add(Kind::Part, line));
                // They come back through these commands, as a file does through its name.
                self.files.extend(HISTORY_COMMANDS.map(str::to_owned));
            }
            "sed" => {
                let found = operands.iter().flat_map(|operand| REPLACEMENT.captures_iter(operand));
                found
                    .filter_map(|found| found.iter().skip(1).flatten().next())
                    .for_each(|text| self.add(Kind::Part, text.as_str()));
            }
            _ if is_among(INTERPRETERS, name) => operands.iter().for_each(|operand| self.add_program(operand)),
            _ if is_among(SHELLS, name) && depth < DEEPEST_SHELL => {
                operands.iter().for_each(|operand| _ = self.add_script(operand, depth + 1))
            }
            // Such as `kubectl exec web -- echo …` or `timeout 5 python3 -c …`.
            _ => {
                let is_command =
                    |word: &&str| [PRINTERS, INTERPRETERS, SHELLS].iter().any(|names| is_among(names, word));
                if let Some(place) = operands.iter().position(is_command).filter(|_| !name.contains("grep")) {
                    self.add_command(operands[place], &operands[place + 1..], depth);
                }
            }
        }
    }
}

/// The first line of `quoted` that the agent wrote. `words` are those of the call that printed `output`, and then of each
/// earlier one. `arguments` are that call's.
pub fn in_output<'a>(output: &'a str, quoted: Range<usize>, words: &[OwnWords], arguments: &str) -> Option<&'a str> {
    let names = HashSet::<_>::from_iter(arguments.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)));
    let is_read = |earlier: &OwnWords| earlier.files.iter().any(|file| names.contains(file.as_str()));
    let mut texts = Vec::from_iter(&words[0].texts);
    // History is older than anything that the agent has put in a file.
    let reads_history = names.contains("git") && HISTORY_COMMANDS.iter().any(|command| names.contains(command));
    for earlier in words[1..].iter().filter(|earlier| !earlier.files.is_empty()) {
        let is_read = is_read(earlier);
        texts.extend(earlier.texts.iter().filter(|text| is_read || !reads_history && text.count >= DISTINCTIVE));
    }
    let mut start = quoted.start;
    output[quoted].split('\n').find(|part| {
        let line = line_around(output, start);
        let from = start;
        start += part.len() + 1;
        let within = from - line.start..from - line.start + part.len();
        let line = &output[line];
        let is_own = || {
            is_written(line, 0, &within, &texts)
                || LOCATION.find(line).is_some_and(|location| is_written(line, location.end(), &within, &texts))
        };
        part.contains(char::is_alphanumeric) && (words[0].is_all_own || is_own())
    })
}

/// Looks at the line from the byte `from` on.
fn is_written(line: &str, from: usize, quoted: &Range<usize>, texts: &[&Text]) -> bool {
    let places = Vec::from_iter(words_in(line).filter(|word| word.start >= from).take(MOST_WORDS_IN_A_LINE));
    let whole = joined(places.iter().map(|place| &line[place.clone()]));
    // For each word: whether any text has it there, and whether one that was surely printed has.
    let mut matched = vec![false; places.len()];
    let mut printed = vec![false; places.len()];
    for text in texts.iter().filter(|_| !places.is_empty()) {
        // A program such as `jq` may have spread one line over several.
        if text.kind == Kind::Line && places.len() >= 2 && text.words.contains(&whole) {
            return true;
        }
        for (at, _) in whole
            .match_indices(&text.words[..text.words.len() - 1])
            .filter(|(at, _)| whole[*at..].starts_with(&text.words))
        {
            let first = whole[..at].matches(' ').count();
            matched[first..first + text.count].fill(true);
            // A whole line within a longer one is a real line that the agent had guessed a part of, unless it is long.
            if text.kind == Kind::Part && line.contains(&text.ending)
                || text.kind == Kind::Line && text.count > 2 * DISTINCTIVE
            {
                printed[first..first + text.count].fill(true);
            }
        }
    }
    let mut in_quote =
        places.iter().zip(printed).filter(|(place, _)| place.end > quoted.start && place.start < quoted.end).peekable();
    in_quote.peek().is_some()
        && (matched.iter().all(|is_matched| *is_matched) || in_quote.all(|(_, is_printed)| is_printed))
}
