//! Ollama cuts a prompt that does not fit its window, and says nothing. So it is asked what that window is.

use std::time::Duration;

use serde_json::Value;

use super::format::{array_items, text};
use super::provider::read_body;
use crate::config;

/// What it has on a machine with less than 24 GiB of video memory.
const SMALLEST_WINDOW: usize = 4096;
const TIMEOUT: Duration = Duration::from_secs(10);

pub fn has_sent(event: &Value) -> bool {
    event["system_fingerprint"] == "fp_ollama"
}

/// Only a model that is loaded is listed, as it is while it answers.
pub async fn window(http: &reqwest::Client, model: &config::Model) -> usize {
    let listed = async {
        let mut request = http.get(format!("{}/api/ps", model.url().trim_end_matches("/v1"))).timeout(TIMEOUT);
        if let Some(key) = &model.api_key {
            request = request.bearer_auth(key.expose());
        }
        let loaded = read_body(request.send().await.ok()?).await;
        let is_ours = |entry: &&Value| {
            let name = text(&entry["name"]);
            [name, name.trim_end_matches(":latest")].iter().any(|name| name.eq_ignore_ascii_case(&model.name))
        };
        usize::try_from(array_items(&loaded["models"]).find(is_ours)?["context_length"].as_u64()?).ok()
    };
    match listed.await.filter(|window| *window > 0) {
        Some(window) => window.min(model.context_window.unwrap_or(usize::MAX)),
        None => model.context_window.unwrap_or(SMALLEST_WINDOW),
    }
}
