//! Sprites, their network policies, and shared layers.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use sandbox_protocol::Status;
use sandbox_protocol::wire::{CreateSprite, LayerList, NetworkPolicy, PublishLayer, Sprite, SpriteList};
use serde::Deserialize;

use super::{Target, parse_body, timestamp};
use crate::error::Result;
use crate::host::{Host, Name};
use crate::sandbox::Sandbox;

const ORGANIZATION: &str = "glovebox";

fn describe(sandbox: &Sandbox) -> Sprite {
    let identity = &sandbox.identity;
    Sprite {
        id: identity.id.clone(),
        name: sandbox.name.clone(),
        organization: ORGANIZATION.into(),
        url: String::new(),
        status: sandbox.status(),
        created_at: timestamp(identity.created_at),
        updated_at: timestamp(identity.created_at),
        rolled_back_at: sandbox.rolled_back_at.map(timestamp),
        labels: Some(identity.labels.clone()).filter(|labels| !labels.is_empty()),
    }
}

pub async fn create(State(host): State<Arc<Host>>, body: Bytes) -> Result<(StatusCode, Json<Sprite>)> {
    let CreateSprite { name, labels, layer } = parse_body(&body)?;
    let layer = layer.map(Name::try_from).transpose()?;
    let sandbox = host.create(name.try_into()?, labels.unwrap_or_default(), layer).await?;
    Ok((StatusCode::CREATED, Json(describe(&sandbox))))
}

pub async fn get(target: Target) -> Json<Sprite> {
    Json(describe(&target.sandbox))
}

#[derive(Deserialize)]
pub struct Page {
    #[serde(default)]
    prefix: String,
    max_results: Option<usize>,
    continuation_token: Option<String>,
}

pub async fn list(State(host): State<Arc<Host>>, Query(page): Query<Page>) -> Json<SpriteList> {
    let after = page.continuation_token.unwrap_or_default();
    let mut rest =
        host.all().into_iter().filter(|sandbox| sandbox.name.starts_with(&page.prefix) && sandbox.name > after);
    let size = page.max_results.unwrap_or(50).clamp(1, 500);
    let sprites: Vec<_> = rest.by_ref().take(size).map(|sandbox| describe(&sandbox)).collect();
    let has_more = rest.next().is_some();
    let count = |status| sprites.iter().filter(|sprite| sprite.status == status).count();
    Json(SpriteList {
        has_more,
        next_continuation_token: sprites.last().filter(|_| has_more).map(|last| last.name.clone()),
        name: ORGANIZATION.into(),
        running: count(Status::Running),
        warm: count(Status::Warm),
        cold: count(Status::Cold),
        sprites: Some(sprites),
    })
}

pub async fn destroy(State(host): State<Arc<Host>>, target: Target) -> Result<StatusCode> {
    host.destroy(target.sandbox, None).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn policy(target: Target) -> Result<Json<NetworkPolicy>> {
    target.sandbox.policy().await.map(Json)
}

pub async fn set_policy(target: Target, body: Bytes) -> Result<StatusCode> {
    target.sandbox.set_policy(parse_body(&body)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn layers(State(host): State<Arc<Host>>) -> Result<Json<LayerList>> {
    Ok(Json(LayerList { layers: host.layers()? }))
}

pub async fn publish_layer(
    State(host): State<Arc<Host>>,
    Path(layer): Path<String>,
    body: Bytes,
) -> Result<StatusCode> {
    let PublishLayer { sprite } = parse_body(&body)?;
    host.destroy(host.get(&sprite)?, Some(layer.try_into()?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn remove_layer(State(host): State<Arc<Host>>, Path(layer): Path<String>) -> Result<StatusCode> {
    host.remove_layer(layer.try_into()?).await?;
    Ok(StatusCode::NO_CONTENT)
}
