//! What an alert source has said of a group of alerts. All of its text is untrusted.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use crate::id::SessionId;

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AlertUpdate {
    pub change: AlertChange,
    pub title: String,
    pub severity: Option<String>,
    /// Those that have changed.
    pub alerts: Vec<AlertItem>,
    /// How many more have changed.
    pub left_out: usize,
    pub earlier: Option<EarlierEpisode>,
    /// A person owned the session by then, so the model is told none of the text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub claimed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertChange {
    Fired,
    /// More alerts fire, or the severity has risen.
    News,
    PartlyResolved,
    Resolved,
    /// The very alerts that had resolved.
    FiredAgain,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AlertItem {
    pub firing: bool,
    /// Its labels, annotations and times, each as text.
    #[schema(value_type = Object)]
    pub fields: serde_json::Map<String, serde_json::Value>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EarlierEpisode {
    pub session_id: SessionId,
    pub began_at: String,
    /// As a person confirmed it.
    pub cause: Option<String>,
    /// The cause was found with a person's credentials. The model is not told, since its words go to the chat.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
}

impl AlertChange {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Fired => "An alert has fired",
            Self::News => "There is news in the alert's group",
            Self::PartlyResolved => "Some of the group's alerts have resolved",
            Self::Resolved => "The alert has resolved",
            Self::FiredAgain => "The alert is firing again",
        }
    }
}
