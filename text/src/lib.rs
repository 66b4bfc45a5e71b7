//! Files and terminal output as text.

mod file;
mod terminal;

pub use self::file::{MIXED, NotText, TextFile, encoding_of, has_cr_lines, to_string};
pub use self::terminal::{clean, visible, without_controls, without_escapes};
