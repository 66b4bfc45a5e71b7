//! Text cut to a number of characters, with an ellipsis where some is left out.

pub fn cut(text: &str, longest: usize) -> String {
    text.char_indices().nth(longest).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// With one space between its words.
pub fn one_line(text: &str, longest: usize) -> String {
    cut(&Vec::from_iter(text.split_whitespace()).join(" "), longest)
}
