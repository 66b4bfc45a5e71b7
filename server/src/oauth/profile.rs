//! What a provider says about a person, and whether a rule admits them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{OAuthError, Result};
use crate::config::{Rule, UserFields};

/// The second is Entra's: the address is in a domain that the tenant has verified.
pub(super) const VERIFIED: [&str; 2] = ["email_verified", "xms_edov"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    pub subject: String,
    pub name: String,
    /// Only an address that the provider has verified.
    pub email: Option<String>,
    pub groups: Vec<String>,
    /// The provider has left the groups out, as Entra does past 200.
    #[serde(skip)]
    pub has_too_many_groups: bool,
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

impl Profile {
    pub(super) fn from_claims(claims: &Value, fields: &UserFields) -> Result<Self> {
        let at = |path: &str| {
            let nested = || path.split('.').try_fold(claims, |value, key| value.get(key));
            claims.get(path).or_else(nested).filter(|value| !value.is_null())
        };
        let field = |chosen: &Option<String>, usual: &[&str]| match chosen {
            Some(path) => at(path),
            None => usual.iter().find_map(|path| at(path)),
        };
        let subject = field(&fields.subject, &["sub", "id"]).and_then(text);
        let subject =
            subject.ok_or_else(|| OAuthError::Invalid("it has no id for the user; set `fields.subject`".into()))?;
        let name = field(&fields.name, &["preferred_username", "login", "username", "name", "email"]).and_then(text);
        let verified =
            field(&fields.email_verified, &VERIFIED).is_some_and(|flag| *flag == true || flag == "true" || flag == "1");
        let groups = field(&fields.groups, &["groups"]).into_iter();
        Ok(Self {
            name: name.unwrap_or_else(|| subject.clone()),
            email: field(&fields.email, &["email"]).and_then(text).filter(|_| verified),
            groups: groups
                .flat_map(|one| one.as_array().map_or(std::slice::from_ref(one), Vec::as_slice))
                .filter_map(text)
                .collect(),
            has_too_many_groups: fields.groups.is_none()
                && at("_claim_names.groups").or_else(|| at("hasgroups")).is_some(),
            subject,
        })
    }

    pub(super) fn matches_the_same_rules_as(&self, other: &Self) -> bool {
        self.subject == other.subject
            && self.email == other.email
            && BTreeSet::from_iter(&self.groups) == BTreeSet::from_iter(&other.groups)
    }

    pub fn matches_any(&self, rules: &[Rule]) -> bool {
        let domain = self.email.as_deref().and_then(|email| email.rsplit_once('@')).map(|(_, domain)| domain);
        rules.iter().any(|rule| match rule {
            Rule::Everyone => true,
            Rule::Group(group) => self.groups.contains(group),
            Rule::Domain(wanted) => domain.is_some_and(|domain| domain.eq_ignore_ascii_case(wanted)),
            Rule::Email(wanted) => self.email.as_ref().is_some_and(|email| email.eq_ignore_ascii_case(wanted)),
            Rule::Subject(subject) => self.subject == *subject,
        })
    }
}
