//! Code as HTML with a class for each kind of token.

use std::sync::LazyLock;

use syntect::html::{ClassStyle, ClassedHTMLGenerator};
use syntect::parsing::SyntaxSet;
use syntect::util::LinesWithEndings;

/// A grammar's patterns can be slow on long lines.
const LONGEST_LINE: usize = 1000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// `None` for a language that is not known.
pub fn highlight(language: &str, code: &str) -> Option<String> {
    let language = match language {
        "" | "text" | "txt" => return None,
        "shell" | "console" => "sh",
        other => other,
    };
    let style = ClassStyle::SpacedPrefixed { prefix: "hl-" };
    let mut html =
        ClassedHTMLGenerator::new_with_class_style(SYNTAXES.find_syntax_by_token(language)?, &SYNTAXES, style);
    for line in LinesWithEndings::from(code) {
        html.parse_html_for_line_which_includes_newline(Some(line).filter(|line| line.len() <= LONGEST_LINE)?).ok()?;
    }
    Some(html.finalize())
}
