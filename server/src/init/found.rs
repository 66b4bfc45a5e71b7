//! What `init` has found so far.

use std::fs::File;
use std::path::Path;

use anyhow::ensure;
use serde_norway::Value;

use crate::config::ServiceUrl;

const LARGEST_FILE: u64 = 8 << 20;

pub struct FoundService {
    pub name: String,
    pub kind: &'static str,
    pub url: String,
    /// What each person must paste, if it surely needs a credential.
    pub personal: Option<&'static str>,
    pub origin: &'static str,
}

#[derive(Default)]
pub struct Found {
    pub services: Vec<FoundService>,
    /// Sentences on what was passed over.
    pub notes: Vec<String>,
    /// In PEM.
    pub cluster_ca: Option<String>,
}

impl Found {
    pub fn add(&mut self, mut service: FoundService) {
        service.name = glovebox_text::one_line(&service.name, 60);
        if ServiceUrl::try_from(service.url.clone()).is_err() {
            self.notes.push(format!("The address of {} in {} cannot be used.", service.name, service.origin));
        } else if self.services.iter().all(|known| known.url != service.url) {
            self.services.push(service);
        }
    }

    /// The parser's message may quote the file, so a note has only the line.
    pub fn read_yaml(&mut self, file: &Path) -> Option<Value> {
        let read = || {
            let text = read_text(file)?;
            let line = |error: serde_norway::Error| error.location().map_or(1, |place| place.line());
            let parsed =
                serde_norway::from_str::<Value>(&text).and_then(|mut value| value.apply_merge().map(|()| value));
            parsed.map_err(|error| anyhow::anyhow!("line {} is not valid YAML", line(error)))
        };
        read().map_err(|error| self.notes.push(format!("{} is passed over: {error}.", file.display()))).ok()
    }
}

pub fn read_text(file: &Path) -> anyhow::Result<String> {
    ensure!(file.is_file(), "it is not a file");
    let text = glovebox_text::to_string(File::open(file)?, LARGEST_FILE + 1)?;
    ensure!(text.len() as u64 <= LARGEST_FILE, "it is larger than {}", bytesize::ByteSize(LARGEST_FILE));
    Ok(text)
}
