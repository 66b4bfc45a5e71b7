//! The kinds of value that the configuration holds.

use std::path::PathBuf;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use secrecy::{ExposeSecret, SecretString};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::Url;

/// A string, `{ env = … }` or `{ file = … }`. It cannot be printed.
#[derive(Clone, Debug)]
pub struct Secret {
    pub(super) origin: SecretSource,
    pub(super) value: SecretString,
}

#[derive(Clone, Debug)]
pub(super) enum SecretSource {
    Literal,
    Variable(String),
    File(PathBuf),
}

impl Secret {
    pub(super) fn literal(value: String) -> Self {
        Self { origin: SecretSource::Literal, value: value.into() }
    }

    pub fn expose(&self) -> &str {
        self.value.expose_secret()
    }

    pub fn value(&self) -> SecretString {
        self.value.clone()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl JsonSchema for Secret {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "object"],
            "properties": { "env": { "type": "string" }, "file": { "type": "string" } },
            "additionalProperties": false,
            "minProperties": 1,
            "maxProperties": 1,
        })
    }
}

/// Stands for a size in the JSON Schema.
#[derive(JsonSchema)]
#[schemars(extend("type" = ["string", "integer"]))]
pub struct SizeSchema;

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let origin = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(value) => return Ok(Self::literal(value)),
            toml::Value::Table(table) if table.len() == 1 => {
                let field = |name| table.get(name).and_then(toml::Value::as_str);
                field("env")
                    .map(|name| SecretSource::Variable(name.into()))
                    .or(field("file").map(|path| SecretSource::File(path.into())))
            }
            _ => None,
        };
        let origin =
            origin.ok_or_else(|| D::Error::custom(r#"a secret is a string, { env = "NAME" } or { file = "PATH" }"#))?;
        Ok(Self { origin, value: SecretString::default() })
    }
}

/// An `http` or `https` URL with no password in it.
#[derive(Clone, Debug, Deserialize, PartialEq, JsonSchema)]
#[serde(try_from = "String")]
pub struct HttpUrl(#[schemars(with = "String")] pub Url);

impl TryFrom<String> for HttpUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Url::parse(text.trim()) {
            Ok(url) if url.password().is_some() => Err("this URL must not hold a password"),
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self(url)),
            _ => Err("expected a URL that starts with https:// or http://"),
        }
    }
}

impl HttpUrl {
    pub fn without_trailing_slash(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }
}

/// Who an `allow` entry admits.
#[derive(Clone, Debug, Deserialize, PartialEq, JsonSchema)]
#[serde(try_from = "String")]
pub enum Rule {
    Everyone,
    Group(String),
    Domain(String),
    Email(String),
    Subject(String),
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parts = text.split_once(':').map(|(kind, value)| (kind.trim(), value.trim().to_owned()));
        match parts.filter(|(_, value)| !value.is_empty()) {
            None if text.trim() == "*" => Ok(Self::Everyone),
            Some(("group", group)) => Ok(Self::Group(group)),
            Some(("domain", domain)) => Ok(Self::Domain(domain.trim_start_matches('@').to_owned())),
            Some(("email", email)) => Ok(Self::Email(email)),
            Some(("subject", subject)) => Ok(Self::Subject(subject)),
            _ => Err(format!("`{text}` is not a rule; write group:NAME, domain:NAME, email:ADDRESS, subject:ID or *")),
        }
    }
}

/// `LOGIN/RULE`: the people who sign in with that provider, and whom the rule admits.
#[derive(Clone, Debug, Deserialize, PartialEq, JsonSchema)]
#[serde(try_from = "String")]
pub struct Membership {
    pub login: String,
    pub rule: Rule,
}

impl TryFrom<String> for Membership {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parts = text.split_once('/').filter(|(login, _)| !login.contains(':'));
        let (login, rule) = parts.ok_or_else(|| format!("`{text}` names no provider; write it as LOGIN/{text}"))?;
        Ok(Self { login: login.trim().to_owned(), rule: rule.to_owned().try_into()? })
    }
}

/// `POST /path`, a request that only reads. A `*` stands for one segment of the path.
#[derive(Clone, Debug, Deserialize, PartialEq, JsonSchema)]
#[serde(try_from = "String")]
pub struct ReadPattern(pub String);

impl TryFrom<String> for ReadPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let path = text
            .trim()
            .strip_prefix("POST ")
            .map(str::trim)
            .filter(|path| path.starts_with('/') && !path.contains('?'));
        let whole_segments = |path: &&str| path.split('/').all(|segment| segment == "*" || !segment.contains('*'));
        let path = path
            .filter(whole_segments)
            .ok_or(r#"expected POST and a path, such as "POST /*/_search"; a * is one whole segment"#)?;
        Ok(Self(path.to_owned()))
    }
}

pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    let value = toml::Value::deserialize(deserializer)?;
    let parsed = value.as_str().and_then(|text| humantime::parse_duration(text.trim()).ok());
    parsed.filter(|duration| !duration.is_zero() && *duration <= LONGEST).ok_or_else(|| {
        D::Error::custom(r#"expected a duration above zero with its unit, in quotes, such as "90s", "30m" or "2h""#)
    })
}

pub fn optional_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration(deserializer).map(Some)
}
