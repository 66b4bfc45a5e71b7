//! A command keeps the settings that it began with, but for what a reload of the configuration has since taken away.

use tokio_util::sync::CancellationToken;

use super::classify::{Class, Classification, Policy, classify};
use super::decide::Gate;
use crate::config::{Config, Credential, Project};
use crate::credentials::GrantedCredential;

pub(super) const REVOKED: &str = "the configuration has changed since this command began, and no longer allows that";

fn is_same_token(a: &Credential, b: &Credential) -> bool {
    (&a.env, &a.login, &a.personal, &a.secret, a.token) == (&b.env, &b.login, &b.personal, &b.secret, b.token)
        && a.hosts.iter().all(|host| b.hosts.contains(host))
}

/// Whether `now` has a stricter verdict, or lacks the service or the credential.
fn is_stricter(now: &Project, before: &Classification<'_>, policy: Policy<'_>) -> bool {
    let granted = Vec::from_iter(policy.granted.iter().filter_map(|granted| {
        let credential = now.credentials.iter().find(|own| is_same_token(granted.credential, own))?;
        Some(GrantedCredential { credential, ..granted.clone() })
    }));
    let after =
        classify(before.action, Policy { project: now, credentials: &now.credentials, granted: &granted, ..policy });
    let has_lost_service =
        before.service.is_some_and(|service| now.services.get(&service.name).is_none_or(|own| own.url != service.url));
    let needs_more = after.rule > before.rule || after.approvers.is_some() && after.approvers != before.approvers;
    has_lost_service
        || after.refused_because.is_some()
        || after.identity != before.identity
        || after.class > before.class
        || after.class != Class::Read && needs_more
}

impl Gate<'_> {
    fn is_revoked_by(&self, config: &Config, classification: &Classification<'_>) -> bool {
        self.session.as_ref().is_some_and(|session| {
            let now = config.projects.get(session.project_name);
            now.is_none_or(|now| now != self.policy.project && is_stricter(now, classification, self.policy))
        })
    }

    pub(super) fn is_revoked(&self, classification: &Classification<'_>) -> bool {
        self.session.as_ref().is_some_and(|session| self.is_revoked_by(&session.config.get(), classification))
    }

    /// For a connection of which the gate sees nothing more. Returns when the command has ended, or must.
    pub(super) async fn end_command_if_revoked(
        &self,
        classification: &Classification<'_>,
        destination: &str,
        command_ended: &CancellationToken,
    ) {
        if let Some(cause) = command_ended.run_until_cancelled(self.until_revoked(classification)).await {
            self.note(&format!("The command was ended for its connection to {destination}: {cause}."));
            self.must_end.cancel();
        }
    }

    pub(super) async fn until_revoked(&self, classification: &Classification<'_>) -> &'static str {
        let Some(session) = &self.session else { return std::future::pending().await };
        session.config.watch().wait_for(|config| self.is_revoked_by(config, classification)).await.map(drop).ok();
        REVOKED
    }
}
