//! Attachments, `/workspace/out`, and the sandbox's files.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use futures_util::StreamExt;
use sandbox_client::FileKind;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::download::download;
use super::paging::{cut, page_size};
use crate::auth::{OwnSession, ReadableSession, WritableSession};
use crate::event::Event;
use crate::http::app::{AppState, Routes};
use crate::http::extract::{Query, Segments, declared_size};
use crate::http::problem::{Created, Result};

const UPLOAD_STALL: Duration = Duration::from_secs(60);
const ENTRIES_PER_PAGE: i64 = 500;
const CHANGES_FILE: &str = "changes.tar.gz";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_files))
        .routes(routes!(get_attachment, attach))
        .routes(routes!(get_saved_file))
        .routes(routes!(get_changes))
        .routes(routes!(list_folder))
        .routes(routes!(get_sandbox_file))
}

fn image(media_type: &str) -> Option<&str> {
    Some(media_type).filter(|media_type| !media_type.is_empty())
}

#[derive(Serialize, ToSchema)]
struct StoredFile {
    /// An attachment's is its name.
    id: String,
    name: String,
    size: i64,
    /// The media type, if it is a picture.
    image: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct StoredFiles {
    attachments: Vec<StoredFile>,
    out: Vec<StoredFile>,
    /// The kept changes under /workspace, for the owner alone.
    changes: Vec<StoredFile>,
}

/// List the files that outlive the sandbox
#[utoipa::path(get, path = "/sessions/{id}/files", responses((status = 200, body = StoredFiles)))]
async fn list_files(app: AppState, readable: ReadableSession) -> Result<Json<StoredFiles>> {
    let files = &app.sessions.files;
    let describe = |id: &str, name: &str, size, media_type: &str| StoredFile {
        id: id.to_owned(),
        name: name.to_owned(),
        size,
        image: image(media_type).map(str::to_owned),
    };
    let attachments = files.attachments(&readable).await?;
    let out = files.saved_files(&readable).await?.into_iter().filter(|file| file.is_current);
    let changes = match readable.into_own() {
        Some(own) => files.kept_changes(&own).await?,
        None => Vec::new(),
    };
    Ok(Json(StoredFiles {
        changes: changes.iter().map(|kept| describe(&kept.id, CHANGES_FILE, kept.size, "")).collect(),
        attachments: attachments.iter().map(|file| describe(&file.name, &file.name, file.size, &file.image)).collect(),
        out: out.map(|file| describe(&file.id, &file.path, file.size, &file.image)).collect(),
    }))
}

/// Attach a file, which appears in /workspace/attachments
#[utoipa::path(put, path = "/sessions/{id}/attachments/{name}", request_body(content_type = "application/octet-stream"),
    responses((status = 201, body = Event)))]
async fn attach(
    app: AppState,
    writable: WritableSession,
    path: Segments,
    headers: HeaderMap,
    body: Body,
) -> Created<Event> {
    let content = futures_util::stream::try_unfold(body.into_data_stream(), |mut chunks| async {
        let chunk =
            tokio::time::timeout(UPLOAD_STALL, chunks.next()).await?.transpose().map_err(std::io::Error::other)?;
        Ok(chunk.map(|chunk| (chunk, chunks)))
    });
    let name = path.get("name").to_owned().try_into()?;
    let added = app.sessions.files.attach(&writable, name, declared_size(&headers), content.boxed()).await?;
    Ok((StatusCode::CREATED, Json(added)))
}

/// Download an attachment
#[utoipa::path(get, path = "/sessions/{id}/attachments/{name}", responses((status = 200, content_type = "*/*")))]
async fn get_attachment(app: AppState, readable: ReadableSession, path: Segments) -> Result<Response> {
    let (file, content) = app.sessions.files.attachment(&readable, path.get("name")).await?;
    Ok(download(&file.name, image(&file.image), Some(file.size), content))
}

/// Download a file of /workspace/out, as it was stored
#[utoipa::path(get, path = "/sessions/{id}/out/{file_id}", responses((status = 200, content_type = "*/*")))]
async fn get_saved_file(app: AppState, readable: ReadableSession, path: Segments) -> Result<Response> {
    let (file, content) = app.sessions.files.saved_file(&readable, &path.id("file_id")).await?;
    Ok(download(&file.path, image(&file.image), readable.is_own().then_some(file.size), content))
}

/// Download the kept changes under /workspace
#[utoipa::path(get, path = "/sessions/{id}/changes/{changes_id}", responses((status = 200, content_type = "application/gzip")))]
async fn get_changes(app: AppState, own: OwnSession, path: Segments) -> Result<Response> {
    let (kept, content) = app.sessions.files.read_kept_changes(&own, &path.id("changes_id")).await?;
    Ok(download(CHANGES_FILE, Some("application/gzip"), Some(kept.size), content))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FolderParams {
    /// Absolute, or from /workspace.
    path: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
    limit: Option<i64>,
}

fn absolute(path: Option<&str>) -> String {
    let path = std::path::Path::new("/workspace").join(path.unwrap_or_default());
    path.components().collect::<std::path::PathBuf>().display().to_string()
}

#[derive(Serialize, ToSchema)]
struct FolderEntry {
    name: String,
    /// `file`, `folder` or `link`.
    kind: &'static str,
    size: u64,
    modified_at: String,
}

#[derive(Serialize, ToSchema)]
struct Folder {
    path: String,
    entries: Vec<FolderEntry>,
    next: Option<String>,
}

/// List a folder of the sandbox, by name
#[utoipa::path(get, path = "/sessions/{id}/sandbox/folder", params(FolderParams), responses((status = 200, body = Folder)))]
async fn list_folder(
    app: AppState,
    writable: WritableSession,
    Query(params): Query<FolderParams>,
) -> Result<Json<Folder>> {
    let path = absolute(params.path.as_deref());
    let mut files = app.sessions.files.list_in_sandbox(&writable, &path).await?;
    files.retain(|file| Some(&file.name) > params.after.as_ref());
    files.sort_by(|a, b| a.name.cmp(&b.name));
    let next = cut(&mut files, page_size(params.limit, ENTRIES_PER_PAGE)).map(|last| last.name.clone());
    let entries = files.into_iter().map(|file| FolderEntry {
        kind: match file.kind {
            FileKind::File => "file",
            FileKind::Folder => "folder",
            FileKind::Link => "link",
        },
        name: file.name,
        size: file.size,
        modified_at: file.modified_at,
    });
    Ok(Json(Folder { path, entries: entries.collect(), next }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FileParams {
    /// Absolute, or from /workspace.
    path: String,
}

/// Download a file of the sandbox
#[utoipa::path(get, path = "/sessions/{id}/sandbox/file", params(FileParams), responses((status = 200, content_type = "*/*")))]
async fn get_sandbox_file(
    app: AppState,
    writable: WritableSession,
    Query(params): Query<FileParams>,
) -> Result<Response> {
    let path = absolute(Some(&params.path));
    Ok(download(&path, None, None, app.sessions.files.read_in_sandbox(&writable, &path).await?))
}
