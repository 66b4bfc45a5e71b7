//! An identity provider that can misbehave, which a real one will not do on request.
//! It approves every sign-in at once, as whoever the test has named.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use data_encoding::BASE64URL_NOPAD;
use hmac::{Hmac, Mac};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::client::Client;
use crate::server::Server;
use crate::{Listening, listen};

pub const CLIENT_SECRET: &str = "dummy-client-secret-0123456789abcdef";

type Fields = HashMap<String, String>;
type Shared = State<Arc<Mutex<Behaviour>>>;

/// Whose habits it has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Maker {
    #[default]
    Plain,
    /// Auth0's "Get Refresh Tokens": none without `offline_access`.
    Auth0,
    /// GitLab's "OAuth 2.0 identity provider API": a refresh ends the old access token. It refuses a scope that it lacks.
    GitLab,
    /// Microsoft's "Scopes and permissions": no refresh token without `offline_access`. Its "UserInfo endpoint" is in
    /// Microsoft Graph, which takes no token for another resource.
    Entra,
    /// Keycloak's "Offline access": without that scope a refresh token ends with the idle session, here at once.
    Keycloak,
}

#[derive(Default)]
pub struct Behaviour {
    pub maker: Maker,
    /// In seconds; an hour if absent.
    pub id_lifetime: Option<u64>,
    /// Who signs in next.
    pub claims: Value,
    /// Overrides in the ID token alone.
    pub tampering: Value,
    pub wrong_key: bool,
    /// In seconds; an hour if absent.
    pub lifetime: Option<u64>,
    pub refuse_refresh: bool,
    pub refuse_user_info: bool,
    /// The user info endpoint answers 403, with this many requests left and this body.
    pub forbids: Option<(&'static str, &'static str)>,
    /// The token endpoint answers 503.
    pub down: bool,
    /// No endpoint answers until this is cleared.
    pub hangs: bool,
    /// How many requests have met with that.
    pub hung: usize,
    /// The token endpoint acts on a refresh, and never answers.
    pub loses_answers: bool,
    pub gives_no_refresh_token: bool,
    pub tokens_never_expire: bool,
    /// Access tokens look like JWTs, and the user info endpoint takes them without looking their holder up.
    pub self_contained: bool,
    pub refreshes: usize,
    pub user_infos: usize,
    /// Every access token that it has issued, oldest first.
    pub issued: Vec<String>,
    /// The claims behind each access token and unused refresh token.
    pub holders: HashMap<String, Value>,
    codes: HashMap<String, (Fields, Value)>,
    pub url: String,
}

pub struct Issuer {
    pub server: Listening,
    behaviour: Arc<Mutex<Behaviour>>,
}

impl Issuer {
    pub async fn start() -> Self {
        let behaviour = Arc::<Mutex<Behaviour>>::default();
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(metadata))
            .route("/keys", get(|| async { Json(json!({ "keys": [] })) }))
            .route("/authorize", get(authorize))
            .route("/token", post(token))
            .route("/user", get(user))
            .layer(middleware::from_fn_with_state(behaviour.clone(), hang));
        let server = listen(router.with_state(behaviour.clone())).await;
        behaviour.lock().unwrap().url = server.url.clone();
        Self { server, behaviour }
    }

    pub fn behaviour(&self) -> MutexGuard<'_, Behaviour> {
        self.behaviour.lock().unwrap()
    }

    pub fn latest_token(&self) -> String {
        self.behaviour().issued.last().unwrap().clone()
    }

    /// Deletes a person, and with them their tokens.
    pub fn remove(&self, name: &str) {
        let mut behaviour = self.behaviour();
        let spares_access = behaviour.self_contained;
        behaviour.holders.retain(|token, claims| claims["sub"] != name || (spares_access && token.starts_with("eyJ")));
    }

    /// A `[login.NAME]` table that more keys can follow.
    pub fn login(&self, name: &str) -> String {
        format!(
            "[login.{name}]\nissuer = '{}'\nclient_id = 'glovebox'\nclient_secret = '{CLIENT_SECRET}'\n",
            self.server.url
        )
    }

    /// Admits everyone, and gives commands `$TOKEN`. `project` holds more keys of the project.
    pub fn config(&self, project: &str) -> String {
        let credential = "[[projects.default.credentials]]\nenv = 'TOKEN'\nlogin = 'idp'\n";
        format!("{}allow = ['*']\n[projects.default]\n{project}\n{credential}", self.login("idp"))
    }

    /// Returns the client with the status and text of the page that it ended on.
    pub async fn try_sign_in(&self, server: &Server, claims: Value) -> (Client, u16, String) {
        self.behaviour().claims = claims;
        let client = server.stranger();
        let page = client.visit("/login/idp").await;
        (client, page.status().as_u16(), page.text().await.unwrap())
    }

    pub async fn sign_in(&self, server: &Server, name: &str) -> Client {
        let (client, status, page) = self.try_sign_in(server, json!({ "sub": name })).await;
        assert_eq!(status, 200, "{page}");
        client
    }
}

async fn hang(State(behaviour): Shared, request: Request, next: Next) -> Response {
    let hangs = || behaviour.lock().unwrap().hangs;
    if hangs() {
        behaviour.lock().unwrap().hung += 1;
    }
    while hangs() {
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    let is_lost = behaviour.lock().unwrap().loses_answers && request.uri().path() == "/token";
    let response = next.run(request).await;
    if is_lost { std::future::pending().await } else { response }
}

async fn metadata(State(behaviour): Shared) -> Json<Value> {
    let Behaviour { url, maker, .. } = &*behaviour.lock().unwrap();
    let offline = matches!(maker, Maker::Auth0 | Maker::Entra | Maker::Keycloak).then_some("offline_access");
    Json(json!({
        "scopes_supported": Vec::from_iter(["openid", "profile", "email"].into_iter().chain(offline)),
        "issuer": url, "jwks_uri": format!("{url}/keys"), "userinfo_endpoint": format!("{url}/user"),
        "authorization_endpoint": format!("{url}/authorize"), "token_endpoint": format!("{url}/token"),
        "response_types_supported": ["code"], "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["HS256"],
    }))
}

fn random(prefix: &str) -> String {
    format!("{prefix}{}", BASE64URL_NOPAD.encode(&rand::random::<[u8; 48]>()))
}

async fn authorize(State(behaviour): Shared, Query(query): Query<Fields>) -> Redirect {
    let (mut behaviour, code) = (behaviour.lock().unwrap(), random("code-"));
    let back =
        url::Url::parse_with_params(&query["redirect_uri"], [("code", &code), ("state", &query["state"])]).unwrap();
    let claims = behaviour.claims.clone();
    behaviour.codes.insert(code, (query, claims));
    Redirect::to(back.as_str())
}

async fn token(State(behaviour): Shared, Form(form): Form<Fields>) -> Response {
    let mut behaviour = behaviour.lock().unwrap();
    if behaviour.down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let granted = match form.get("code") {
        Some(code) => behaviour.codes.remove(code).filter(|(asked, _)| {
            asked["code_challenge"] == BASE64URL_NOPAD.encode(&Sha256::digest(&form["code_verifier"]))
        }),
        None => {
            behaviour.refreshes += 1;
            behaviour
                .holders
                .remove(&form["refresh_token"])
                .filter(|_| !behaviour.refuse_refresh)
                .map(|claims| (Fields::new(), claims))
        }
    };
    let Some((asked, claims)) = granted else {
        return (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" }))).into_response();
    };
    let scope = asked.get("scope").map(String::as_str);
    let is_offline = scope.is_none_or(|scope| scope.contains("offline_access"));
    match behaviour.maker {
        Maker::GitLab if is_offline && scope.is_some() => {
            return (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_scope" }))).into_response();
        }
        Maker::GitLab => behaviour.holders.retain(|_, holder| *holder != claims),
        Maker::Entra if scope.is_some() => {
            behaviour.refuse_user_info = scope.is_some_and(|scope| scope.contains("api://"))
        }
        Maker::Keycloak if scope.is_some() => behaviour.refuse_refresh = !is_offline,
        _ => {}
    }
    let gives_refresh_token =
        !behaviour.gives_no_refresh_token && (is_offline || !matches!(behaviour.maker, Maker::Auth0 | Maker::Entra));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let mut signed = json!({ "iss": behaviour.url, "aud": "glovebox", "iat": now, "exp": now + behaviour.id_lifetime.unwrap_or(3600), "nonce": asked.get("nonce") });
    for (name, value) in [&claims, &behaviour.tampering].into_iter().filter_map(Value::as_object).flatten() {
        signed[name] = value.clone();
    }
    let encode = |value: &Value| BASE64URL_NOPAD.encode(value.to_string().as_bytes());
    let message = format!("{}.{}", encode(&json!({ "alg": "HS256" })), encode(&signed));
    let key = if behaviour.wrong_key { "another key" } else { CLIENT_SECRET };
    let signature =
        Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(&message).finalize().into_bytes();
    let (access, refresh) = (random(if behaviour.self_contained { "eyJ" } else { "access+/" }), random("refresh-"));
    let lifetime = (!behaviour.tokens_never_expire).then(|| behaviour.lifetime.unwrap_or(3600));
    behaviour.issued.push(access.clone());
    behaviour.holders.extend([(access.clone(), claims.clone()), (refresh.clone(), claims)]);
    Json(json!({
        "access_token": access, "refresh_token": gives_refresh_token.then_some(refresh), "token_type": "bearer", "expires_in": lifetime,
        "id_token": format!("{message}.{}", BASE64URL_NOPAD.encode(&signature)),
    }))
    .into_response()
}

async fn user(State(behaviour): Shared, headers: HeaderMap) -> axum::response::Result<Json<Value>> {
    let token = headers.get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let mut behaviour = behaviour.lock().unwrap();
    behaviour.user_infos += 1;
    if let Some((left, body)) = behaviour.forbids {
        return Err((StatusCode::FORBIDDEN, [("x-ratelimit-remaining", left)], body).into());
    }
    token
        .filter(|_| !behaviour.refuse_user_info)
        .and_then(|token| behaviour.holders.get(token).cloned())
        .map(Json)
        .ok_or(StatusCode::UNAUTHORIZED.into())
}
