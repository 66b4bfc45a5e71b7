//! Times as the database holds them: milliseconds since 1970. Also deadlines and pauses.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub fn now() -> i64 {
    millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

pub fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

pub fn rfc3339(millis: i64) -> String {
    let since_1970 = Duration::from_millis(millis.try_into().unwrap_or(0));
    humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + since_1970).to_string()
}

/// The header has seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until_date)
}

/// A token that is cancelled with `stop`, or after `timeout` if the handle lives that long.
pub fn with_deadline(stop: &CancellationToken, timeout: Duration) -> (CancellationToken, AbortOnDropHandle<()>) {
    let token = stop.child_token();
    let timer = token.clone();
    let task = tokio::spawn(async move {
        tokio::time::sleep(timeout).await;
        timer.cancel();
    });
    (token, AbortOnDropHandle::new(task))
}
