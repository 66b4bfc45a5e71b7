//! The agent's notes on a user's projects.

use super::{Result, SessionError, Sessions};
use crate::auth::User;
use crate::store::LONGEST_NOTES;

impl Sessions {
    pub async fn notes(&self, user: &User, project: &str) -> Result<String> {
        Ok(self.services.store.notes(user.id(), project).await?)
    }

    pub async fn set_notes(&self, user: &User, project: &str, notes: &str) -> Result<()> {
        if !user.may_use(project) {
            return Err(SessionError::Invalid(format!("the project must be one of: {}", user.projects().join(", "))));
        }
        let notes = self.services.redactor(user.id(), project).await?.text(notes);
        let fitted = self.services.store.write_notes(user.id(), project, &notes, true).await?;
        fitted
            .then_some(())
            .ok_or_else(|| SessionError::Invalid(format!("notes have fewer than {LONGEST_NOTES} characters")))
    }
}
