//! A user's tasks: the names under which sandboxes persist.

use super::{Result, SessionError};
use crate::config::{DEFAULT_NAME, Lifetime, is_file_name};

const LONGEST_NAME: usize = 64;

/// Which task a new session is on.
#[derive(Clone, Copy)]
pub enum Task<'a> {
    Named(&'a str),
    /// The one called `default`, if the project has tasks.
    Unnamed,
    None,
}

impl<'a> Task<'a> {
    /// Empty for none.
    pub(super) fn name_in(self, project: &str, lifetime: Lifetime) -> Result<&'a str> {
        match (self, lifetime) {
            (Self::None, _) | (Self::Unnamed, Lifetime::Session) => Ok(""),
            (Self::Unnamed, Lifetime::Persistent) => Ok(DEFAULT_NAME),
            (Self::Named(_), Lifetime::Session) => Err(SessionError::Invalid(format!(
                r#"`task` needs a project with lifetime = "persistent", and `{project}` is not one"#
            ))),
            (Self::Named(name), _) if is_file_name(name) && name.chars().count() <= LONGEST_NAME => Ok(name),
            _ => Err(SessionError::Invalid(format!(
                "`task` is a name of at most {LONGEST_NAME} characters, with no `/`"
            ))),
        }
    }
}
