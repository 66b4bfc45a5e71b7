//! A path that is wrong in a way that cannot be seen, such as the narrow space in the name of a Mac's screenshot.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use sandbox_client::Error;
use unicode_normalization::UnicodeNormalization;

use super::{SandboxError, SandboxHandle};

const TIMEOUT: Duration = Duration::from_secs(5);

/// Its letters and digits, without accents or case.
fn normalized(name: &str) -> String {
    name.nfkd().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl SandboxHandle<'_> {
    /// The error's words, and for a missing file the path that was probably meant.
    pub async fn with_near_name(&self, error: SandboxError) -> String {
        let SandboxError::Backend(Error::NoSuchFile { path }) = &error else { return error.to_string() };
        match tokio::time::timeout(TIMEOUT, self.near_path(Path::new(path))).await {
            Ok(Some(near)) if near != Path::new(path) => {
                let near = near.to_string_lossy();
                // Written as JSON, in which the model will give it back.
                let escaped = near.encode_utf16().map(|unit| match u8::try_from(unit) {
                    Ok(byte @ b' '..=b'~') if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
                    _ => format!("\\u{unit:04x}"),
                });
                let escaped: String = escaped.collect();
                let spelling =
                    if escaped == near { String::new() } else { format!(", which in JSON is \"{escaped}\"") };
                format!("{error}. There is a near name: {near}{spelling}")
            }
            _ => error.to_string(),
        }
    }

    async fn near_path(&self, path: &Path) -> Option<PathBuf> {
        let mut found = PathBuf::new();
        for part in path.components() {
            found.push(part);
            let Component::Normal(name) = part else { continue };
            if matches!(self.sandbox().ok()?.list(found.to_str()?).await, Err(Error::NoSuchFile { .. })) {
                found.pop();
                let wanted = normalized(name.to_str()?);
                let siblings = self.sandbox().ok()?.list(found.to_str()?).await.ok()?;
                found.push(
                    siblings.into_iter().find(|file| !wanted.is_empty() && normalized(&file.name) == wanted)?.name,
                );
            }
        }
        Some(found)
    }
}
