//! A pipeline's status is that of its last stage, so one whose first stage died would pass for an empty success.
//! The shell is made to watch for that. The script itself only gains a line at its end.

use sandbox_client::Command;
use tree_sitter::Node;

const WATCHER: &str = include_str!("pipelines.sh");
const TRAPS: &str =
    r#"trap '{ __report; } 2>/dev/null' EXIT; trap '{ __watch "$LINENO" "${PIPESTATUS[@]}" "$_"; } 2>/dev/null' DEBUG"#;
const FINISH: &str = "\n\n{ __finish \"$?\" \"${PIPESTATUS[@]}\"; } 2>/dev/null";
/// The shell announces a stage only if it is a simple command.
const COMPOUND: [&str; 9] = [
    "subshell",
    "compound_statement",
    "test_command",
    "if_statement",
    "case_statement",
    "while_statement",
    "for_statement",
    "c_style_for_statement",
    "function_definition",
];
/// The grammar puts these around a stage, and sometimes around the rest of the line too.
const WRAPPERS: [&str; 3] = ["redirected_statement", "negated_command", "list"];

/// `has_traps` says that the shell is a real bash.
pub fn name_failed_stages(command: &mut Command, has_traps: bool) {
    let script = &command.script;
    let Some(tree) = script.contains('|').then(|| crate::shell::parse(script)).flatten() else { return };
    let mut nodes = vec![(tree.root_node(), false)];
    let mut has_pipeline = tree.root_node().has_error();
    let mut has_names = has_traps;
    let mut is_open = false;
    while let Some((node, is_stage)) = nodes.pop() {
        let kind = node.kind();
        let children = Vec::from_iter(node.children(&mut node.walk()));
        // After `exec > file`, the report would go into that file.
        if kind == "command_name" && script.get(node.byte_range()) == Some("exec") {
            return;
        }
        has_pipeline |= kind == "pipeline";
        has_names &= !(is_stage && COMPOUND.contains(&kind));
        is_open |= kind == "heredoc_start" && never_ends(node, script);
        // The rest of a pipeline lies inside the redirection of its first stage's here-document.
        let has_stages = kind == "pipeline"
            || (is_stage && WRAPPERS.contains(&kind))
            || children.iter().any(|child| child.kind() == "heredoc_redirect");
        nodes.extend(children.into_iter().map(|child| (child, has_stages)));
    }
    if !has_pipeline {
        return;
    }
    has_names &= !tree.root_node().has_error();
    // The added line must not become part of a here-document, or of a command that lacks its end.
    is_open |= script.trim_end().ends_with(['|', '&', '\\']);
    command.prelude.push_str(&format!("\n__has_names={}\n{WATCHER}", if has_names { "1" } else { "" }));
    command.prelude.push_str(if has_traps { TRAPS } else { "" });
    command.script.push_str(if is_open { "" } else { FINISH });
}

fn never_ends(start: Node<'_>, script: &str) -> bool {
    let word = script.get(start.byte_range()).unwrap_or_default().replace(['\'', '"', '\\'], "");
    let word = word.split([';', '|', '&', '>', ')']).next().unwrap_or_default();
    !script.get(start.end_byte()..).unwrap_or_default().lines().any(|line| line.trim_start_matches('\t') == word)
}
