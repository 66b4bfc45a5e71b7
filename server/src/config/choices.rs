//! A value that is one of a fixed list is read in any letter case, since people write `GitHub` and `Prometheus`.

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::alerts::SenderKind;
use super::cloud::Cloud;
use super::model::Api;
use super::pool::{BackendKind, SpritesService};
use super::schema::{ClientAuth, Lifetime, Mode, TokenKind, Wire, Writes};
use super::service::{ServiceKind, ToolEffect};

/// Each type has `#[serde(remote = "Self")]`, which derives plain functions in place of the traits.
macro_rules! choices {
    (read: $($read:ty),+; written: $($written:ty),+) => {
        $(impl<'de> Deserialize<'de> for $read {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::deserialize(String::deserialize(deserializer)?.trim().to_lowercase().into_deserializer())
            }
        })+
        $(impl Serialize for $written {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, serializer)
            }
        })+
    };
}

choices! {
    read: Api, BackendKind, ClientAuth, Cloud, Lifetime, Mode, SenderKind, ServiceKind, SpritesService, TokenKind, ToolEffect, Wire, Writes;
    written: Mode, ServiceKind, Writes
}
