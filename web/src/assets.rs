//! Scripts, styles and the icon, embedded in the binary.

use std::borrow::Cow;

#[derive(rust_embed::Embed)]
#[folder = "assets"]
struct Folder;

pub struct Asset {
    pub content: Cow<'static, [u8]>,
    pub content_type: &'static str,
    pub etag: String,
}

pub fn asset(name: &str) -> Option<Asset> {
    let content_type = match name.rsplit_once('.')?.1 {
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    let file = Folder::get(name)?;
    let digest = u64::from_be_bytes(*file.metadata.sha256_hash().first_chunk()?);
    Some(Asset { etag: format!("\"{digest:016x}\""), content: file.data, content_type })
}
