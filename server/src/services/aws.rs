//! Signs a command's AWS requests. The keys are minted from the user's own sign-in, and never leave the server.

use std::sync::Arc;
use std::time::Duration;

use reqsign_aws_v4::{Credential, PercentEncodingMode, RequestSigner};
use reqsign_core::{Context, SignRequest};
use sandbox_protocol::gate::Request;
use sandbox_protocol::secrets::WireSecret;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::OnceCell;

use super::{Clients, Result, ServiceError, body_of};
use crate::cache::Cache;
use crate::config::Service;
use crate::credentials::GrantedCredential;
use crate::id;

/// Every role allows this long.
const SESSION_SECONDS: &str = "3600";
const KEPT_FOR: Duration = Duration::from_mins(30);
const MOST_SESSIONS: u64 = 10_000;
const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_ANSWER: usize = 64 << 10;
const LONGEST_SESSION_NAME: usize = 64;
const BODY_HASH: &str = "x-amz-content-sha256";
/// A signature sets these.
const SIGNED_ANEW: [&str; 4] = ["authorization", "x-amz-date", "x-amz-security-token", BODY_HASH];

/// By service, by a digest of the user's token, and by whether they can only read.
pub(super) type Sessions = Cache<Arc<OnceCell<Credential>>>;

pub(super) fn sessions() -> Sessions {
    Cache::new(MOST_SESSIONS, KEPT_FOR)
}

/// What a client's own signature says about its request. AWS checks the same of the real one.
pub struct Scope<'a> {
    pub key_id: &'a str,
    pub region: &'a str,
    /// Such as `ec2`.
    pub api: &'a str,
    signed_headers: &'a str,
}

impl<'a> Scope<'a> {
    pub fn of(request: &'a Request) -> Option<Self> {
        let (_, authorization) = request.headers.iter().find(|(name, _)| name == "authorization")?;
        let mut fields = authorization.strip_prefix("AWS4-HMAC-SHA256 ")?.split(',').map(str::trim);
        let [key_id, _, region, api, _] = Vec::from_iter(fields.next()?.strip_prefix("Credential=")?.split('/'))[..]
        else {
            return None;
        };
        Some(Self { key_id, region, api, signed_headers: fields.next()?.strip_prefix("SignedHeaders=")? })
    }

    /// What a signature must say about the body, or why there can be none.
    pub fn body_hash(&self, request: &'a Request) -> Result<&'a str, &'static str> {
        let stated = request.headers.iter().find(|(name, _)| name == BODY_HASH).map(|(_, value)| value.as_str());
        match stated.filter(|_| self.api.starts_with("s3") || request.body_sha256.is_none()) {
            Some(hash) if hash.starts_with("STREAMING-AWS4") => {
                Err("each piece of its body is signed; turn payload signing off")
            }
            Some(hash) => Ok(hash),
            None => {
                request.body_sha256.as_deref().ok_or("an AWS request may have a body of 1 MiB, unless it goes to S3")
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct StsAnswer {
    assume_role_with_web_identity_result: StsResult,
    error: StsError,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct StsResult {
    credentials: Option<StsKeys>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StsKeys {
    access_key_id: String,
    secret_access_key: String,
    session_token: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct StsError {
    code: String,
    message: String,
}

/// CloudTrail shows it beside each call.
fn session_name(user: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || "_+=,.@-".contains(c) { c } else { '-' };
    format!("{:-<2}", String::from_iter(user.chars().take(LONGEST_SESSION_NAME).map(allowed)))
}

impl Clients {
    /// With `only_reads`, AWS itself refuses any change.
    pub async fn aws_session(
        &self,
        service: &Service,
        granted: &GrantedCredential<'_>,
        only_reads: bool,
    ) -> Result<Credential> {
        let token = granted.token.expose_secret();
        let key = format!("{} {} {only_reads}", service.name, id::sha256(token));
        let session = self.aws_sessions.get_or_make(key, 1, || Result::<_>::Ok(Arc::default()))?;
        let user = granted.account.as_deref().unwrap_or_default();
        session.get_or_try_init(|| self.assume_role(service, token, user, only_reads)).await.cloned()
    }

    pub(super) async fn assume_role(
        &self,
        service: &Service,
        token: &str,
        user: &str,
        only_reads: bool,
    ) -> Result<Credential> {
        let name = session_name(user);
        let domain = service.aws_domain();
        let mut form = vec![
            ("Action", "AssumeRoleWithWebIdentity"),
            ("Version", "2011-06-15"),
            ("RoleArn", service.role.as_deref().unwrap_or_default()),
            ("RoleSessionName", &name),
            ("DurationSeconds", SESSION_SECONDS),
            ("WebIdentityToken", token),
        ];
        let read_only = format!("arn:{}:iam::aws:policy/ReadOnlyAccess", service.aws_partition());
        // That policy lacks the right to read an encrypted object or table.
        let through =
            json!({ "StringLike": { "kms:ViaService": [format!("s3.*.{domain}"), format!("dynamodb.*.{domain}")] } });
        let decrypt = json!({ "Effect": "Allow", "Action": "kms:Decrypt", "Resource": "*", "Condition": through });
        let decrypt = json!({ "Version": "2012-10-17", "Statement": [decrypt] }).to_string();
        if only_reads {
            form.extend([("PolicyArns.member.1.arn", read_only.as_str()), ("Policy", &decrypt)]);
        }
        let own = service.url.as_ref().map(|url| url.0.to_string());
        let url =
            own.unwrap_or_else(|| format!("https://sts.{}.{domain}/", service.region.as_deref().unwrap_or_default()));
        let response = self.http()?.post(url).form(&form).timeout(TIMEOUT).send().await?;
        let status = response.status();
        let answer: StsAnswer =
            quick_xml::de::from_reader(&body_of(response, LARGEST_ANSWER).await?[..]).unwrap_or_default();
        let StsError { code, message } = answer.error;
        match answer.assume_role_with_web_identity_result.credentials {
            Some(StsKeys { access_key_id, secret_access_key, session_token }) => Ok(Credential {
                access_key_id,
                secret_access_key,
                session_token: Some(session_token),
                expires_in: None,
            }),
            None if status.is_client_error() && !code.is_empty() => {
                Err(ServiceError::Unauthorized(format!("{code}: {}", message.replace(token, "the token"))))
            }
            None => Err(ServiceError::NoAnswer(format!("STS answered {status}"))),
        }
    }
}

/// The headers that replace the client's signature. It covers the same headers as theirs, and the same body.
pub async fn sign(
    request: &Request,
    scope: &Scope<'_>,
    session: &Credential,
) -> anyhow::Result<Vec<(String, WireSecret)>> {
    let mut signed = axum::http::Request::builder()
        .method(request.method.as_str())
        .uri(format!("{}{}", request.origin, request.target));
    for name in scope.signed_headers.split(';').filter(|name| !SIGNED_ANEW.contains(name)) {
        let values =
            Vec::from_iter(request.headers.iter().filter(|(own, _)| own == name).map(|(_, value)| value.as_str()));
        // The gateway sets the first three itself.
        if !["accept-encoding", "expect", "transfer-encoding"].contains(&name) && !values.is_empty() {
            signed = signed.header(name, values.join(","));
        }
    }
    let (mut parts, ()) =
        signed.header(BODY_HASH, scope.body_hash(request).map_err(anyhow::Error::msg)?).body(())?.into_parts();
    let mode = if scope.api.starts_with("s3") { PercentEncodingMode::Single } else { PercentEncodingMode::Double };
    let signer =
        RequestSigner::new(scope.api, scope.region).with_standard_session_token().with_percent_encoding_mode(mode);
    let context = Context::new().with_crypto(reqsign_crypto_rustcrypto::RustCryptoProvider);
    signer.sign_request(&context, &mut parts, Some(session), None).await?;
    let header = |name: &&str| Some(((*name).to_owned(), parts.headers.get(*name)?.to_str().ok()?.to_owned().into()));
    Ok(SIGNED_ANEW.iter().filter_map(header).collect())
}
