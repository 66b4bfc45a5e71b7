//! What a user can read back: full outputs, and the agent's notes.

use super::{Result, SessionError, Sessions};
use crate::auth::{Owned, User};
use crate::store::LONGEST_NOTES;

impl Sessions {
    pub async fn output(&self, owned: &Owned, id: &str) -> Result<Option<String>> {
        Ok(self.live(owned.session()).outputs().text_of(id).await?)
    }

    pub async fn notes(&self, user: &User, project: &str) -> Result<String> {
        Ok(self.services.store.notes(user.id(), project).await?)
    }

    pub async fn set_notes(&self, user: &User, project: &str, notes: &str) -> Result<()> {
        if !self.services.fleet.projects.contains_key(project) {
            return Err(SessionError::Invalid(format!(
                "the project must be one of: {}",
                self.project_names().join(", ")
            )));
        }
        let fitted = self.services.store.write_notes(user.id(), project, notes, true).await?;
        fitted
            .then_some(())
            .ok_or_else(|| SessionError::Invalid(format!("notes have fewer than {LONGEST_NOTES} characters")))
    }
}
