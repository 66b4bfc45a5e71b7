//! The authorization code flow with PKCE, for OIDC issuers and for plain OAuth2 providers.

mod discovery;
mod profile;
mod resource;

use std::time::Duration;

use oauth2::basic::{
    BasicErrorResponse, BasicErrorResponseType, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, Scope, StandardRevocableToken,
    StandardTokenResponse, TokenResponse, TokenUrl,
};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use self::discovery::Endpoints;
pub use self::profile::Profile;
use crate::clock;
use crate::config::{ClientAuth, Login};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const LARGEST_ANSWER: usize = 1 << 20;
/// Without this scope, Entra and Auth0 give no refresh token, and Keycloak's dies after half an idle hour.
const OFFLINE_ACCESS: &str = "offline_access";

pub type Result<T, E = OAuthError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum OAuthError {
    #[error("the identity provider cannot be reached: {0}")]
    Unreachable(String),
    /// Holds the provider's error code alone, because its description may echo the request.
    #[error("the identity provider refused the request ({0})")]
    Refused(BasicErrorResponseType),
    #[error("the identity provider's answer is not acceptable: {0}")]
    Invalid(String),
    #[error("the identity provider's user info endpoint answered {status}")]
    UserInfo { status: reqwest::StatusCode, is_refusal: bool },
}

impl OAuthError {
    /// Whether a refresh token is dead for good. Not all say `invalid_grant`: Gitea has `unauthorized_client` for that.
    pub fn ends_the_grant(&self) -> bool {
        const CODES: [&str; 9] = [
            "invalid_grant",
            "invalid_request",
            "unauthorized_client",
            "unauthorized",
            "access_denied",
            "bad_refresh_token",
            "consent_required",
            "interaction_required",
            "login_required",
        ];
        matches!(self, Self::Refused(code) if CODES.contains(&code.as_ref()))
    }

    /// Whether the user info endpoint has turned an access token down, as opposed to failing.
    pub fn refuses_the_token(&self) -> bool {
        matches!(self, Self::UserInfo { is_refusal: true, .. })
    }
}

/// A sign-in that has begun, kept in the browser's session until the callback.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub state: String,
    verifier: String,
    nonce: String,
}

#[derive(Clone, Default)]
pub struct Tokens {
    pub access: SecretString,
    pub id: Option<SecretString>,
    pub refresh: Option<SecretString>,
    pub expires_at: Option<i64>,
    /// GitLab's ID token lasts two minutes, and its access token two hours.
    pub id_expires_at: Option<i64>,
    /// The user info endpoint does not take this access token, as Entra's takes only one for Microsoft Graph.
    pub without_user_info: bool,
    /// That endpoint tells all that rules go by, and the ID token adds nothing.
    pub user_info_suffices: bool,
}

#[derive(Clone, derive_more::Debug, Serialize, Deserialize)]
#[debug("[redacted]")]
struct IdTokenField {
    id_token: Option<String>,
}

impl oauth2::ExtraTokenFields for IdTokenField {}

type TokenReply = StandardTokenResponse<IdTokenField, BasicTokenType>;
type Client<Url = EndpointSet> = oauth2::Client<
    BasicErrorResponse,
    TokenReply,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    Url,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    Url,
>;

pub struct Provider {
    pub name: String,
    pub config: Login,
    callback: Url,
    http: reqwest::Client,
    discovered: discovery::Cache,
}

impl Provider {
    pub fn new(name: &str, config: Login, callback: Url, http: reqwest::ClientBuilder) -> reqwest::Result<Self> {
        let http = http.redirect(reqwest::redirect::Policy::none()).timeout(REQUEST_TIMEOUT).build()?;
        Ok(Self { name: name.to_owned(), config, callback, http, discovered: discovery::Cache::default() })
    }

    /// With the subject, this identifies a user. Plain OAuth2 has no issuer, so its token URL serves.
    pub fn issuer(&self) -> &str {
        self.config.issuer.as_ref().or(self.config.token_url.as_ref()).map_or("", |url| url.without_trailing_slash())
    }

    fn client(&self, endpoints: &Endpoints) -> Client {
        let client = Client::<EndpointNotSet>::new(ClientId::new(self.config.client_id.clone()))
            .set_auth_uri(AuthUrl::from_url(endpoints.authorize.clone()))
            .set_token_uri(TokenUrl::from_url(endpoints.token.clone()))
            .set_redirect_uri(RedirectUrl::from_url(self.callback.clone()))
            .set_auth_type(match self.config.client_auth {
                ClientAuth::Basic => AuthType::BasicAuth,
                ClientAuth::Body => AuthType::RequestBody,
            });
        self.client_secret().into_iter().fold(client, Client::set_client_secret)
    }

    fn client_secret(&self) -> Option<ClientSecret> {
        self.config.client_secret.as_ref().map(|secret| ClientSecret::new(secret.expose().to_owned()))
    }

    /// The parameter of RFC 8707, which binds a token to one service.
    fn resource(&self) -> Option<(&str, &str)> {
        self.config.resource.as_ref().map(|url| ("resource", url.0.as_str()))
    }

    /// Returns where to send the browser.
    pub async fn begin(&self) -> Result<(Url, Attempt)> {
        let oidc = self.config.issuer.is_some();
        let endpoints = self.endpoints().await?;
        let usual = [("profile", oidc), ("email", oidc), (OFFLINE_ACCESS, endpoints.offers_offline_access())];
        let usual = usual.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(scope, _)| scope.to_owned());
        let mut scopes = self.config.scopes.clone().unwrap_or_else(|| usual.chain(endpoints.scopes.clone()).collect());
        if oidc && !scopes.iter().any(|scope| scope == "openid") {
            scopes.insert(0, "openid".into());
        }
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let nonce = CsrfToken::new_random().into_secret();
        let client = self.client(&endpoints);
        let mut request = client.authorize_url(CsrfToken::new_random).set_pkce_challenge(challenge);
        request = request.add_scopes(scopes.into_iter().map(Scope::new));
        let own = self.config.authorize_params.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in own.chain(self.resource()) {
            request = request.add_extra_param(name, value);
        }
        let (url, state) = if oidc { request.add_extra_param("nonce", &nonce) } else { request }.url();
        Ok((url, Attempt { state: state.into_secret(), verifier: verifier.into_secret(), nonce }))
    }

    pub async fn finish(&self, attempt: Attempt, code: String) -> Result<(Profile, Tokens)> {
        let endpoints = self.endpoints().await?;
        let client = self.client(&endpoints);
        let request = client.exchange_code(AuthorizationCode::new(code));
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier));
        let request =
            self.resource().into_iter().fold(request, |request, (name, value)| request.add_extra_param(name, value));
        let mut tokens = tokens(request.request_async(&self.transport()).await)?;
        let claims = match (&self.config.issuer, &tokens.id) {
            (None, _) => Map::new(),
            (Some(_), Some(id)) => self.verify(id, Some(&attempt.nonce)).await?,
            (Some(_), None) => return Err(OAuthError::Invalid("it has no ID token".into())),
        };
        let profile = match self.profile(&endpoints, claims.clone(), &mut tokens).await {
            // Only a sign-in decides this. Later, such an answer may mean that the person is gone.
            Err(error) if error.refuses_the_token() && !claims.is_empty() => {
                tokens.without_user_info = true;
                self.profile(&endpoints, claims, &mut tokens).await?
            }
            other => other?,
        };
        Ok((profile, tokens))
    }

    /// Whether `scopes` leaves out the one without which tokens soon end.
    pub async fn lacks_offline_access(&self) -> Result<bool> {
        let is_left_out =
            self.config.scopes.as_ref().is_some_and(|scopes| scopes.iter().all(|scope| scope != OFFLINE_ACCESS));
        Ok(is_left_out && self.endpoints().await?.offers_offline_access())
    }

    /// Offers the token endpoint a code that is none. Only a provider that knows this client gets as far as saying so.
    pub async fn probe(&self) -> Result<()> {
        let client = self.client(&*self.endpoints().await?);
        let request = client.exchange_code(AuthorizationCode::new(crate::id::random()));
        let request = request.set_pkce_verifier(PkceCodeChallenge::new_random_sha256().1);
        match tokens(request.request_async(&self.transport()).await) {
            Err(OAuthError::Refused(code))
                if !matches!(code.as_ref(), "invalid_client" | "incorrect_client_credentials") =>
            {
                Ok(())
            }
            other => other.map(drop),
        }
    }

    pub async fn refresh(&self, refresh_token: &SecretString) -> Result<Tokens> {
        let client = self.client(&*self.endpoints().await?);
        let token = RefreshToken::new(refresh_token.expose_secret().to_owned());
        let request = client.exchange_refresh_token(&token);
        let request =
            self.resource().into_iter().fold(request, |request, (name, value)| request.add_extra_param(name, value));
        let mut tokens = tokens(request.request_async(&self.transport()).await)?;
        tokens.refresh.get_or_insert_with(|| refresh_token.clone());
        Ok(tokens)
    }

    /// What the provider now says of the holder of refreshed tokens.
    pub async fn current_profile(&self, tokens: &mut Tokens) -> Result<Profile> {
        let claims = match tokens.id.as_ref().filter(|_| self.config.issuer.is_some()) {
            Some(id) => self.verify(id, None).await?,
            None => Map::new(),
        };
        self.profile(&*self.endpoints().await?, claims, tokens).await
    }

    /// What the user info endpoint alone says of a token's holder. `None` if there is none, or it names no subject.
    pub async fn account_of(&self, access: &SecretString) -> Result<Option<Profile>> {
        let Some(url) = self.endpoints().await?.userinfo.clone() else { return Ok(None) };
        Ok(Profile::from_claims(&self.userinfo(&url, access).await?.into(), &self.config.fields).ok())
    }

    /// The ID token's `claims` win over those from the user info endpoint.
    async fn profile(&self, endpoints: &Endpoints, claims: Map<String, Value>, tokens: &mut Tokens) -> Result<Profile> {
        // The provider of a resource need not say who the user is. It signs nobody in.
        if self.config.issuer.is_none() && endpoints.userinfo.is_none() {
            return Ok(Profile::default());
        }
        tokens.id_expires_at = claims.get("exp").and_then(Value::as_i64).map(|seconds| seconds.saturating_mul(1000));
        tokens.expires_at = tokens.expires_at.or(tokens.id_expires_at);
        let mut merged = match endpoints.userinfo.as_ref().filter(|_| !tokens.without_user_info) {
            Some(url) => self.userinfo(url, &tokens.access).await?,
            None => Map::new(),
        };
        if merged.get("sub").zip(claims.get("sub")).is_some_and(|(told, signed)| told != signed) {
            return Err(OAuthError::Invalid("the user info is about someone else".into()));
        }
        let told = Profile::from_claims(&merged.clone().into(), &self.config.fields);
        // One source's word that an address is verified says nothing about the other's address.
        if claims.get("email").is_some_and(|signed| Some(signed) != merged.get("email")) {
            merged.retain(|claim, _| !profile::VERIFIED.contains(&claim.as_str()));
        }
        merged.extend(claims);
        let profile = Profile::from_claims(&merged.into(), &self.config.fields)?;
        tokens.user_info_suffices = told.is_ok_and(|told| told.matches_the_same_rules_as(&profile));
        Ok(profile)
    }

    async fn userinfo(&self, url: &Url, access: &SecretString) -> Result<Map<String, Value>> {
        let request =
            self.http.get(url.clone()).bearer_auth(access.expose_secret()).header("accept", "application/json");
        let answer = send(&self.http, request.build().map_err(unreachable)?).await?;
        if !answer.status().is_success() {
            return Err(OAuthError::UserInfo { status: answer.status(), is_refusal: is_refusal(&answer) });
        }
        serde_json::from_slice(answer.body())
            .map_err(|_| OAuthError::Invalid("the user info is not a JSON object".into()))
    }

    fn transport(&self) -> impl Fn(oauth2::HttpRequest) -> Sending + Send + Sync + use<> {
        let http = self.http.clone();
        move |request| {
            let http = http.clone();
            Box::pin(async move { send(&http, request.try_into().map_err(unreachable)?).await })
        }
    }
}

type Sending = futures_util::future::BoxFuture<'static, Result<oauth2::HttpResponse>>;

/// A firewall's page is a 403 too, and says nothing about the user.
fn is_refusal(answer: &oauth2::HttpResponse) -> bool {
    let is_providers_own =
        answer.headers().contains_key("www-authenticate") || serde_json::from_slice::<Value>(answer.body()).is_ok();
    answer.status() == 401 || answer.status() == 403 && is_providers_own
}

fn unreachable(error: reqwest::Error) -> OAuthError {
    OAuthError::Unreachable(format!("{:#}", anyhow::Error::from(error)))
}

async fn send(http: &reqwest::Client, request: reqwest::Request) -> Result<oauth2::HttpResponse> {
    let mut response = http.execute(request).await.map_err(unreachable)?;
    let status = response.status();
    let headers = response.headers();
    // GitHub answers 403 to someone who has asked too often.
    let is_paced =
        headers.contains_key("retry-after") || headers.get("x-ratelimit-remaining").is_some_and(|left| left == "0");
    if status.is_server_error() || status.as_u16() == 429 || (status.as_u16() == 403 && is_paced) {
        return Err(OAuthError::Unreachable(format!("it answered {status}")));
    }
    let mut answer = oauth2::HttpResponse::default();
    *answer.status_mut() = response.status();
    *answer.headers_mut() = response.headers().clone();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        answer.body_mut().extend_from_slice(&chunk);
        if answer.body().len() > LARGEST_ANSWER {
            return Err(OAuthError::Invalid("it is too large".into()));
        }
    }
    Ok(answer)
}

fn tokens(answer: Result<TokenReply, RequestTokenError<OAuthError, BasicErrorResponse>>) -> Result<Tokens> {
    let refused = |answer: BasicErrorResponse| OAuthError::Refused(answer.error().clone());
    let answer = answer.map_err(|error| match error {
        RequestTokenError::ServerResponse(answer) => refused(answer),
        RequestTokenError::Request(error) => error,
        // GitHub reports errors inside a 200.
        RequestTokenError::Parse(error, body) => serde_json::from_slice(&body).map_or_else(
            |_| OAuthError::Invalid(format!("the token answer is malformed at `{}`", error.path())),
            refused,
        ),
        RequestTokenError::Other(message) => OAuthError::Invalid(message),
    })?;
    Ok(Tokens {
        access: answer.access_token().secret().as_str().into(),
        id: answer.extra_fields().id_token.as_deref().map(Into::into),
        refresh: answer.refresh_token().map(|token| token.secret().as_str().into()),
        expires_at: answer
            .expires_in()
            .filter(|life| !life.is_zero())
            .map(|life| clock::now().saturating_add(clock::millis(life))),
        ..Tokens::default()
    })
}
