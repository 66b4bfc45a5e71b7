//! Files and terminal output as text.

mod file;
mod length;
mod terminal;

pub use self::file::{MIXED, NotText, TextFile, encoding_of, has_cr_lines, to_string};
pub use self::length::{cut, one_line};
pub use self::terminal::{clean, visible, without_controls, without_escapes};
