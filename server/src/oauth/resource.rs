//! Finds the provider of a protected resource, such as an MCP server, by RFC 9728 and RFC 8414.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::{OAuthError, Provider, Result, send, unreachable};

#[derive(Deserialize)]
struct Resource {
    resource: Url,
    authorization_servers: Vec<Url>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

#[derive(Deserialize)]
pub struct AuthorizationServer {
    issuer: Url,
    pub authorization_endpoint: Url,
    pub token_endpoint: Url,
}

/// With the path after the well-known name, and then without it.
fn well_known(of: &Url, name: &str) -> [String; 2] {
    let start = format!("{}/.well-known/{name}", of.origin().ascii_serialization());
    [format!("{start}{}", of.path().trim_end_matches('/')), start]
}

fn trimmed(url: &Url) -> &str {
    url.as_str().trim_end_matches('/')
}

impl Provider {
    /// Also returns the scopes that the resource offers.
    pub(super) async fn authorization_server_of(&self, resource: &Url) -> Result<(AuthorizationServer, Vec<String>)> {
        let invalid = |text: &str| OAuthError::Invalid(format!("{resource} {text}"));
        let challenge =
            self.http.post(resource.clone()).json(&serde_json::json!({})).send().await.map_err(unreachable)?;
        let header = challenge.headers().get("www-authenticate").and_then(|value| value.to_str().ok());
        let named = header.and_then(|header| header.split("resource_metadata=\"").nth(1)?.split('"').next());
        let named = named.filter(|named| Url::parse(named).is_ok_and(|named| named.origin() == resource.origin()));
        let places = named.map(str::to_owned).into_iter().chain(well_known(resource, "oauth-protected-resource"));
        let found: Resource = self.first_of(places.collect()).await?.ok_or_else(|| invalid("names no provider"))?;
        // Otherwise it could collect tokens that are meant for another.
        if found.resource.origin() != resource.origin() || !trimmed(resource).starts_with(trimmed(&found.resource)) {
            return Err(invalid("describes another resource than itself"));
        }
        let issuer = found.authorization_servers.first().ok_or_else(|| invalid("names no provider"))?;
        let [oauth, _] = well_known(issuer, "oauth-authorization-server");
        let [openid, _] = well_known(issuer, "openid-configuration");
        let places = vec![oauth, openid, format!("{}/.well-known/openid-configuration", trimmed(issuer))];
        let server: Option<AuthorizationServer> = self.first_of(places).await?;
        let is_sound = |server: &AuthorizationServer| {
            let is_secure = |url: &Url| url.scheme() == "https" || url.scheme() == resource.scheme();
            trimmed(&server.issuer) == trimmed(issuer)
                && is_secure(&server.authorization_endpoint)
                && is_secure(&server.token_endpoint)
        };
        let server = server
            .filter(is_sound)
            .ok_or_else(|| invalid("names a provider whose metadata is missing or is another's"))?;
        Ok((server, found.scopes_supported))
    }

    async fn first_of<T: DeserializeOwned>(&self, places: Vec<String>) -> Result<Option<T>> {
        for place in places {
            let answer = send(&self.http, self.http.get(place).build().map_err(unreachable)?).await?;
            if let (true, Ok(found)) = (answer.status().is_success(), serde_json::from_slice(answer.body())) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}
