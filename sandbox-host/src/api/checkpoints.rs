//! Checkpoints. As on Fly, taking or restoring one reports failure inside a 200.

use std::time::SystemTime;

use axum::Json;
use axum::body::Bytes;
use axum::response::Response;
use sandbox_protocol::Changes;
use sandbox_protocol::wire::{self, CreateCheckpoint, Progress};

use super::{Target, ndjson, parse_body, timestamp};
use crate::error::{Error, Result};
use crate::sandbox::Checkpoint;

const LONGEST_COMMENT: usize = 1024;

fn describe(checkpoint: Checkpoint) -> wire::Checkpoint {
    wire::Checkpoint { id: checkpoint.id(), create_time: timestamp(checkpoint.created_at), comment: checkpoint.comment }
}

fn completion_response(outcome: Result<String>, verb: &str) -> Result<Response> {
    let time = timestamp(SystemTime::now());
    Ok(ndjson(&[match outcome {
        Ok(id) => Progress::Complete { data: format!("Checkpoint {id} {verb}"), time, id: Some(id) },
        Err(error @ Error::NoSuchSprite) => return Err(error),
        Err(error) => Progress::Error { error: error.to_string(), time },
    }]))
}

pub async fn create(target: Target, body: Bytes) -> Result<Response> {
    let CreateCheckpoint { comment, to_mask } = parse_body(&body)?;
    if comment.as_ref().is_some_and(|comment| comment.len() > LONGEST_COMMENT) {
        return Err(Error::Invalid(format!("a comment has at most {LONGEST_COMMENT} bytes")));
    }
    completion_response(target.sandbox.checkpoint(comment, to_mask).await.map(|checkpoint| checkpoint.id()), "created")
}

pub async fn restore(target: Target) -> Result<Response> {
    let restored = target.sandbox.restore(target.id.clone()).await;
    target.sandbox.prepare_next_step();
    completion_response(restored.map(|()| target.id), "restored")
}

pub async fn list(target: Target) -> Result<Json<Vec<wire::Checkpoint>>> {
    Ok(Json(target.sandbox.checkpoints().await?.into_iter().rev().map(describe).collect()))
}

pub async fn get(target: Target) -> Result<Json<wire::Checkpoint>> {
    let found = target.sandbox.checkpoints().await?.into_iter().find(|checkpoint| checkpoint.id() == target.id);
    found.map(describe).map(Json).ok_or(Error::NoSuchCheckpoint)
}

/// Each step ends with this.
pub async fn changes(target: Target) -> Result<Json<Changes>> {
    let changes = target.sandbox.changes_since(target.id).await?;
    target.sandbox.prepare_next_step();
    Ok(Json(changes))
}
