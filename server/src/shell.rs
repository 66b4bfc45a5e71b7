//! Reading a shell script, with tree-sitter's grammar for bash.

use tree_sitter::{Node, Parser, Tree};

pub fn parse(script: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    parser.parse(script, None)
}

/// Every node, each before those inside it.
pub fn nodes(tree: &Tree) -> impl Iterator<Item = Node<'_>> {
    let mut unseen = vec![tree.root_node()];
    std::iter::from_fn(move || {
        let node = unseen.pop()?;
        unseen.extend(Vec::from_iter(node.children(&mut node.walk())).into_iter().rev());
        Some(node)
    })
}

/// The words of each command. No text is left out, and quoted text counts as words too, since it may be a script for
/// `bash -c`. So this also serves for a script with mistakes, or one in another language.
pub fn commands(script: &str) -> Vec<Vec<String>> {
    let mut lines = script.replace("\\\n", "  ").into_bytes();
    for leaf in parse(script).iter().flat_map(nodes).filter(|node| node.child_count() == 0) {
        let text = &mut lines[leaf.byte_range()];
        // It is an operator, or text of several words.
        if !leaf.is_named() || text.contains(&b' ') {
            text.iter_mut().filter(|byte| b";|&()`".contains(byte)).for_each(|byte| *byte = b'\n');
        }
    }
    let lines = String::from_utf8_lossy(&lines).replace(['"', '\'', '\\'], "");
    let words = |line: &str| {
        line.split(|c| " \t\r,[];|&()`".contains(c)).filter(|word| !word.is_empty()).map(str::to_owned).collect()
    };
    lines.lines().map(words).collect()
}
