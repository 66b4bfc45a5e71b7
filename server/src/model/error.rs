//! Why a request to a model failed, decided from statuses and codes and never from prose.

use std::time::Duration;

use serde_json::Value;

use crate::config;
use crate::event::Usage;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The request does not fit the model's window.
    Overflow,
    /// The account has no money or allowance left, so waiting does not help.
    QuotaEmpty,
    /// A rate limit, an overload or a fault of the provider's own.
    Busy,
    /// No whole reply arrived.
    Broken,
    /// The provider's policy forbids the request.
    Refused,
    UnknownModel,
    Unauthorized,
    /// The provider redirects to another host.
    Moved,
    /// The provider finds the request invalid, and gives no code that says why.
    Invalid,
    /// The reply is past Glovebox's own limit.
    TooLarge,
}

/// The values of `code`, `type` and the like that say more than the status.
const CODES: &[(Failure, &str)] = &[
    (Failure::Overflow, "context_length_exceeded exceed_context_size_error request_too_large"),
    (Failure::QuotaEmpty, "insufficient_quota billing_error billing_hard_limit_reached contract_spend_limit_reached"),
    (Failure::QuotaEmpty, "enforced_spend_limit_reached linked_organization_spend_limit_reached"),
    (Failure::Refused, "bio_policy content_filter content_policy_violation invalid_prompt"),
    (Failure::Refused, "misalignment_policy_violation"),
    (Failure::UnknownModel, "model_not_found not_found_error"),
    (Failure::Unauthorized, "API_KEY_INVALID authentication_error invalid_api_key permission_error"),
    (Failure::Busy, "overloaded_error rate_limit_error rate_limit_exceeded server_is_overloaded"),
    (Failure::Invalid, "data_residency_mismatch empty_image_file image_content_policy_violation image_file_too_large"),
    (Failure::Invalid, "image_parse_error image_too_large image_too_small invalid_base64_image invalid_image"),
    (Failure::Invalid, "invalid_image_format invalid_image_mode invalid_image_url unsupported_image_media_type"),
];

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub failure: Failure,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// Of a reply that has to be paid for although it is of no use.
    pub usage: Option<Box<Usage>>,
}

impl ModelError {
    pub(super) fn new(failure: Failure, message: impl Into<String>) -> Self {
        Self { failure, message: message.into(), retry_after: None, usage: None }
    }

    /// From an answer's body, or without a `status` from an event inside a 200.
    pub(super) fn reported(status: Option<reqwest::StatusCode>, body: &Value) -> Self {
        // Gemini puts its error in a list.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let codes = [&error["details"]["error_code"], &error["details"][0]["reason"], &error["code"], &error["type"]]
            .map(Value::as_str);
        let by_code = CODES.iter().find(|(_, known)| known.split(' ').any(|code| codes.contains(&Some(code))));
        let failed = status.filter(|status| !status.is_success()).map(|status| status.as_u16().into());
        let by_status = || match failed.or(error["code"].as_u64()) {
            Some(402) => Failure::QuotaEmpty,
            // OpenRouter names what its moderation flagged.
            Some(403) if error["metadata"]["reasons"].is_array() => Failure::Refused,
            Some(401 | 403) => Failure::Unauthorized,
            Some(404) => Failure::UnknownModel,
            Some(413) => Failure::Overflow,
            Some(408 | 409 | 429 | 500..) => Failure::Busy,
            Some(300..) => Failure::Invalid,
            _ if error["type"] == "invalid_request_error" => Failure::Invalid,
            _ => Failure::Busy,
        };
        let said = [&error["message"], error].into_iter().find_map(Value::as_str);
        let said = said.map_or_else(|| body.to_string(), str::to_owned);
        let message = match status {
            Some(status) => format!("the model's provider answered {status}: {said}"),
            None => format!("the model's provider failed in mid-reply: {said}"),
        };
        Self::new(by_code.map_or_else(by_status, |(failure, _)| *failure), message)
    }

    /// What the operator can do about it.
    pub(super) fn remedy(&self, model: &config::Model) -> Option<String> {
        let name = model.setting("name");
        let url = model.setting("base_url");
        Some(match self.failure {
            Failure::UnknownModel | Failure::Invalid if model.retirement().is_some() => model.retirement()?,
            Failure::UnknownModel => format!("check the model's name in {name}, and {url}, which usually ends in /v1"),
            Failure::Invalid if model.known().is_none() => format!("if the model's name is at fault, change {name}"),
            Failure::Unauthorized if model.cloud.is_some() && model.api_key.is_none() => format!(
                "check the server's credentials for {}, and that they may use this model; docs/models.md lists them",
                model.setting("cloud")
            ),
            Failure::Unauthorized => format!("check {}", model.setting("api_key")),
            Failure::QuotaEmpty => "the account's quota is used up, so raise it at the provider".to_owned(),
            Failure::Refused => {
                "the provider refused this request under its policy, so what was new in it is not sent again".to_owned()
            }
            Failure::Overflow => {
                format!("give the model a larger window, or state its real one as {}", model.setting("context_window"))
            }
            _ => return None,
        })
    }
}
