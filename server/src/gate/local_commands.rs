//! Whether a shell command is sure to destroy nothing. It goes by the parsed command and by lists of what is
//! known to be harmless, so that anything else is a reason to ask.

use tree_sitter::Node;

use crate::shell;

const LONGEST_SCRIPT: usize = 32 << 10;

/// Whatever their arguments.
const HARMLESS_PROGRAMS: &str = ": basename cat cd cmp column comm cut df diff dirname du echo egrep exit false fgrep \
    free grep head id jq ls md5sum mkdir nl od printenv ps pwd readlink realpath rev seq sha1sum sha256sum sleep stat \
    strings tac tail touch tr true type uname uptime wc which whoami";

/// Syntax that does nothing but through its parts.
const INERT_SYNTAX: &str = "program list pipeline subshell redirected_statement negated_command \
    if_statement elif_clause else_clause while_statement do_group command_name concatenation string raw_string number \
    simple_expansion variable_name special_variable_name variable_assignments file_descriptor process_substitution \
    unary_expression binary_expression parenthesized_expression brace_expression";

const READING_GIT: &str = "blame describe diff grep log ls-files ls-tree rev-list rev-parse shortlog show status";
const READING_KUBECTL: &str = "api-resources describe events explain get logs top version";

fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Why the user should be asked, or `None`.
pub fn reason_to_ask(script: &str) -> Option<String> {
    // Here the parser and bash disagree on where a word ends.
    let splits_a_word = script.match_indices("\\\n").any(|(at, _)| !script[..at].ends_with(' '));
    let is_odd = splits_a_word || script.contains(|c: char| c.is_control() && c != '\n' && c != '\t');
    let tree = (script.len() <= LONGEST_SCRIPT && !is_odd).then(|| shell::parse(script)).flatten();
    let Some(tree) = tree.filter(|tree| !tree.root_node().has_error()) else {
        return Some("it cannot be read with certainty".into());
    };
    shell::nodes(&tree).filter(Node::is_named).find_map(|node| reason_to_ask_about(node, script))
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

fn text<'s>(node: Node<'_>, script: &'s str) -> &'s str {
    script.get(node.byte_range()).unwrap_or_default()
}

/// Upper-case variables steer programs: `PATH`, `LD_PRELOAD`, `GIT_EXTERNAL_DIFF`.
fn is_own_variable(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
        || among("LANG LC_ALL TZ", name)
}

/// The node alone, without its children.
fn reason_to_ask_about(node: Node<'_>, script: &str) -> Option<String> {
    let own = text(node, script);
    let field = |name| node.child_by_field_name(name).map_or("", |child| text(child, script));
    let is_known = match node.kind() {
        "command" => return concern_about_command(node, script),
        "file_redirect" => return concern_about_redirect(node, script),
        "variable_assignment" => is_own_variable(field("name")),
        "for_statement" => is_own_variable(field("variable")),
        // The parser misses some substitutions, and bash runs those in a value that it takes for arithmetic.
        "word" | "string_content" | "extglob_pattern" => {
            !["`", "$(", "$[", "<(", ">(", "\n"].iter().any(|start| own.contains(start))
        }
        "expansion" => own
            .trim_start_matches("${")
            .trim_start_matches('#')
            .trim_end_matches('}')
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_'),
        "arithmetic_expansion" => {
            !own.trim_start_matches('$').contains(|c: char| c.is_alphabetic() || "$_`".contains(c))
        }
        // To bash, `[` is a command that ends at the first operator.
        "test_command" => {
            own.starts_with("[ ")
                && !own.contains(['>', '<', '|', '&', ';', '(', '\n'])
                && has_plain_operands(node, script)
        }
        "test_operator" => own != "-v",
        "command_substitution" => own.starts_with("$("),
        "compound_statement" => own.starts_with('{'),
        "comment" => script[..node.start_byte()].rsplit('\n').next().is_some_and(|before| before.trim().is_empty()),
        kind => among(INERT_SYNTAX, kind),
    };
    (!is_known).then(|| {
        format!(
            "what `{}` does is not certain",
            own.lines().next().unwrap_or_default().chars().take(60).collect::<String>()
        )
    })
}

/// `[ -v 'a[$(…)]' ]` runs code. So each operand must be one word, and none may stand where it could be an operator.
fn has_plain_operands(test: Node<'_>, script: &str) -> bool {
    let mut unseen = vec![test];
    let mut follows_operand = false;
    while let Some(node) = unseen.pop() {
        if among("test_command unary_expression binary_expression", node.kind()) {
            unseen.extend(node.children(&mut node.walk()).collect::<Vec<_>>().into_iter().rev());
            continue;
        }
        let is_operand = node.is_named() && node.kind() != "test_operator";
        let own = text(node, script);
        let is_one_word = own == "$?" || node.kind() == "string" && !own.contains('@');
        if is_operand && (follows_operand || !is_one_word && literal(node, script).is_none()) {
            return false;
        }
        // What the parser takes for multiplication is a pattern to bash.
        if !node.is_named() && !among("[ ] ! = == !=", node.kind()) {
            return false;
        }
        follows_operand = is_operand;
    }
    true
}

/// What bash will make of a word, if that does not depend on variables or files.
fn literal(node: Node<'_>, script: &str) -> Option<String> {
    let own = text(node, script);
    match node.kind() {
        "word" | "number" => (!own.contains(['\\', '*', '?', '[', '{', '$'])).then(|| own.to_owned()),
        "raw_string" | "string" if own.starts_with('\'') || !own.contains(['$', '`', '\\']) => {
            own.get(1..own.len() - 1).map(str::to_owned)
        }
        "command_name" | "concatenation" => children(node).into_iter().map(|part| literal(part, script)).collect(),
        _ => None,
    }
}

fn concern_about_redirect(node: Node<'_>, script: &str) -> Option<String> {
    // The parser takes any arguments that follow for further destinations.
    let targets: Vec<_> = node.children_by_field_name("destination", &mut node.walk()).collect();
    let operator = node.children(&mut node.walk()).find(|child| !child.is_named()).map(|child| child.kind());
    let is_harmless = match (operator, &targets[..]) {
        // A file that is open as standard output can be written through /dev/stdout.
        (Some("<"), [_]) => node.child_by_field_name("descriptor").is_none(),
        (Some(">&"), [target]) if among("1 2", text(*target, script)) => true,
        (_, [target]) => literal(*target, script).is_some_and(|path| among("/dev/null /dev/stdout /dev/stderr", &path)),
        _ => false,
    };
    (!is_harmless).then(|| "it may overwrite a file".into())
}

fn concern_about_command(node: Node<'_>, script: &str) -> Option<String> {
    let Some(program) = node.child_by_field_name("name").and_then(|name| literal(name, script)) else {
        return Some("which program it runs is not known beforehand".into());
    };
    let arguments: Vec<_> =
        node.children_by_field_name("argument", &mut node.walk()).map(|word| literal(word, script)).collect();
    let is_harmless = match program.as_str() {
        program if among(HARMLESS_PROGRAMS, program) => true,
        "triage"
            if arguments
                .first()
                .is_some_and(|verb| among("timeline metrics patterns", verb.as_deref().unwrap_or_default())) =>
        {
            true
        }
        "printf" => {
            arguments.first().is_some_and(|format| format.as_ref().is_some_and(|format| !format.starts_with('-')))
        }
        program => {
            let known: Option<Vec<_>> = arguments.iter().map(Option::as_deref).collect();
            known.is_some_and(|arguments| only_reads(program, &arguments))
        }
    };
    (!is_harmless).then(|| format!("`{}` may change or delete something", program.chars().take(60).collect::<String>()))
}

fn only_reads(program: &str, arguments: &[&str]) -> bool {
    let lacks =
        |starts: &[&str]| !arguments.iter().any(|argument| starts.iter().any(|start| argument.starts_with(start)));
    let lacks_flag =
        |flag| !arguments.iter().any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains(flag));
    match (program, arguments) {
        ("env" | "hostname", []) => true,
        ("date", _) => arguments.iter().all(|argument| argument.starts_with('+') || *argument == "-u"),
        ("uniq", _) => {
            arguments.iter().all(|argument| argument.len() == 2 && argument.starts_with('-') && *argument != "--")
        }
        ("read", _) => arguments.iter().all(|argument| *argument == "-r" || is_own_variable(argument)),
        ("test", _) => lacks(&["-v"]),
        ("find", _) => lacks(&["-delete", "-exec", "-ok", "-fprint", "-fls"]),
        ("rg", _) => lacks(&["--pre", "--hostname-bin"]),
        ("sort" | "triage", _) => lacks(&["--o", "--co"]) && lacks_flag('o'),
        ("sed", ["-n", lines, files @ ..]) => {
            let is_range = lines
                .strip_suffix('p')
                .is_some_and(|range| range.chars().all(|c| c.is_ascii_digit() || ",$".contains(c)));
            is_range && !files.iter().any(|file| file.starts_with('-'))
        }
        ("git", ["-C", _, rest @ ..] | ["--no-pager", rest @ ..]) => only_reads(program, rest),
        (
            "git",
            ["branch" | "tag" | "remote"]
            | ["branch" | "remote", "-v" | "-a" | "--show-current"]
            | ["stash", "list"]
            | ["version" | "--version"],
        ) => true,
        ("git", [verb, ..]) => among(READING_GIT, verb) && lacks(&["--ou", "--op"]) && lacks_flag('O'),
        ("kubectl", [verb, ..]) => {
            let names_secrets = arguments.iter().any(|argument| argument.to_lowercase().contains("secret"));
            among(READING_KUBECTL, verb) && !names_secrets && lacks(&["--raw", "-f", "--filename", "-k", "--kustomize"])
                || *verb == "logs"
        }
        _ => false,
    }
}
