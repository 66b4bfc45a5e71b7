//! How a service's credential is sent.

use data_encoding::BASE64;

use super::Kind;
use crate::config::{Service, ServiceKind};

/// A header that holds the credential, or one of its parts.
pub struct Header<'a> {
    pub name: &'static str,
    pub secret: &'a str,
    form: Form,
}

enum Form {
    Bare,
    Scheme(&'static str),
    /// With what stands before the secret in `USER:PASSWORD`.
    Basic(String),
}

impl Header<'_> {
    /// `secret` is its own, or a stand-in for that.
    pub fn value(&self, secret: &str) -> String {
        match &self.form {
            Form::Bare => secret.to_owned(),
            Form::Scheme(scheme) => format!("{scheme} {secret}"),
            Form::Basic(start) => format!("Basic {}", BASE64.encode(format!("{start}{secret}").as_bytes())),
        }
    }
}

/// The user is in the service's URL, or else a pasted token may be `USER:PASSWORD`.
pub fn user_and_password<'a>(service: &Service, token: &'a str) -> Option<(String, &'a str)> {
    // These take only tokens, which may hold a colon.
    let takes_a_password = !matches!(service.kind, ServiceKind::Kubernetes | ServiceKind::Github | ServiceKind::Gitlab);
    let pasted = token.split_once(':').filter(|_| service.personal.is_some() && takes_a_password);
    service.user().map(|user| (user, token)).or(pasted.map(|(user, password)| (user.to_owned(), password)))
}

pub fn headers<'a>(service: &Service, token: &'a str) -> Vec<Header<'a>> {
    let authorization = |secret, form| vec![Header { name: "authorization", secret, form }];
    match (service.kind, token.split_once(':'), user_and_password(service, token)) {
        (ServiceKind::Datadog, Some((api, application)), _) => {
            [("dd-api-key", api), ("dd-application-key", application)]
                .map(|(name, secret)| Header { name, secret, form: Form::Bare })
                .into()
        }
        (.., Some((user, password))) => authorization(password, Form::Basic(user + ":")),
        _ => authorization(token, Form::Scheme(Kind::of(service).scheme.as_deref().unwrap_or("Bearer"))),
    }
}
