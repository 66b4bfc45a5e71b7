//! Whether a delivery comes from its source, by that sender's own scheme.

use axum::http::{HeaderMap, header};
use data_encoding::{BASE64, HEXLOWER_PERMISSIVE};
use subtle::ConstantTimeEq;

use crate::config::{AlertSource, SenderKind};
use crate::{clock, id};

const GRAFANA_SIGNATURE: &str = "x-grafana-alerting-signature";
const PAGERDUTY_SIGNATURE: &str = "x-pagerduty-signature";
/// In seconds, between Grafana's signed time and ours.
const LARGEST_SKEW: u64 = 300;

const NO_TOKEN: &str = "the source's `secret` must come as a bearer token, or as the password of basic authentication";
const BAD_SIGNATURE: &str = "the signature is missing, or was not made with the source's `secret`";
const TOO_OLD: &str = "the signature's time is more than five minutes off; check the clocks";

/// Without the body, a signature only has to be there.
pub fn check(source: &AlertSource, headers: &HeaderMap, body: Option<&[u8]>) -> Result<(), &'static str> {
    let secret = source.secret.expose().as_bytes();
    let value = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let is_signed = |signatures: &[&str], start: &str| {
        let Some(body) = body else { return !signatures.is_empty() };
        let expected = id::hmac_sha256(secret, &[start.as_bytes(), body]);
        let mut offered = signatures.iter().flat_map(|hex| HEXLOWER_PERMISSIVE.decode(hex.trim().as_bytes()));
        offered.any(|offered| offered.ct_eq(&expected).into())
    };
    match (source.kind, value(GRAFANA_SIGNATURE)) {
        (SenderKind::Pagerduty, _) => {
            // There are several while a secret is being replaced.
            let all = value(PAGERDUTY_SIGNATURE).unwrap_or_default().split(',');
            let all = Vec::from_iter(all.filter_map(|one| one.trim().strip_prefix("v1=")));
            is_signed(&all, "").then_some(()).ok_or(BAD_SIGNATURE)
        }
        _ if has_token(headers, secret) => Ok(()),
        (SenderKind::Grafana, Some(signature)) => {
            // Whoever sets Grafana up chooses this header's name.
            let name = headers
                .keys()
                .map(|name| name.as_str())
                .find(|name| name.starts_with("x-grafana-") && name.ends_with("timestamp"));
            let time = name.and_then(value);
            let is_recent =
                |time: &str| time.parse::<i64>().is_ok_and(|time| time.abs_diff(clock::now() / 1000) <= LARGEST_SKEW);
            time.is_none_or(is_recent).then_some(()).ok_or(TOO_OLD)?;
            is_signed(&[signature], &time.map(|time| format!("{time}:")).unwrap_or_default())
                .then_some(())
                .ok_or(BAD_SIGNATURE)
        }
        _ => Err(NO_TOKEN),
    }
}

fn has_token(headers: &HeaderMap, secret: &[u8]) -> bool {
    let offered = || {
        let (scheme, rest) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        match scheme.to_ascii_lowercase().as_str() {
            "bearer" => Some(rest.trim().to_owned()),
            "basic" => {
                Some(String::from_utf8(BASE64.decode(rest.trim().as_bytes()).ok()?).ok()?.split_once(':')?.1.to_owned())
            }
            _ => None,
        }
    };
    offered().is_some_and(|offered| offered.as_bytes().ct_eq(secret).into())
}
