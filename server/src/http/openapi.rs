//! The OpenAPI document: what the handlers say of themselves, and what holds for all of them.

use std::sync::Arc;

use axum::{Extension, Json};
use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::OpenApi;
use utoipa_axum::routes;

use super::app::{Routes, Site};
use super::problem;

#[derive(Clone)]
pub struct Document(Arc<Value>);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(document))
}

/// This document
#[utoipa::path(get, path = "/openapi.json", security(), responses((status = 200, body = Object)))]
async fn document(Extension(Document(document)): Extension<Document>) -> Json<Value> {
    Json(Value::clone(&document))
}

impl Document {
    pub fn new(routes: OpenApi, site: &Site) -> Self {
        let mut document = json!(routes);
        document["info"] = json!({ "title": "Glovebox", "version": env!("CARGO_PKG_VERSION") });
        document["servers"] = json!([{ "url": site.url("") }]);
        document["security"] = json!([{ "token": [] }]);
        document["components"]["securitySchemes"] = json!({ "token": { "type": "http", "scheme": "bearer" } });
        document["components"]["schemas"]["Problem"] = json!(problem::Document::schema());
        for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
            item.as_object_mut().into_iter().flatten().for_each(|(_, operation)| complete(path, operation));
        }
        Self(Arc::new(document))
    }
}

fn complete(path: &str, operation: &mut Value) {
    let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path =
        names.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
    let others = operation["parameters"].as_array().cloned().unwrap_or_default();
    operation["parameters"] = in_path.chain(others).collect();
    let resource = path.strip_prefix("/api/v1/").and_then(|rest| rest.split(['/', '.']).next());
    operation["tags"] = json!([resource.unwrap_or("site")]);
    let summary = operation["summary"].clone();
    for (_, response) in operation["responses"].as_object_mut().into_iter().flatten() {
        response["description"] = summary.clone();
    }
    if resource.is_some() {
        let content = json!({ "application/problem+json": { "schema": { "$ref": "#/components/schemas/Problem" } } });
        operation["responses"]["default"] = json!({ "description": "An error", "content": content });
    }
}
