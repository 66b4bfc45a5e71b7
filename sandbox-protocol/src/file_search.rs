//! What a search of a sandbox's files for secrets has found.

use std::io;

use crate::Notice;

const MOST_REPORTED: usize = 20;

/// One file that cannot be searched must neither spare the rest, nor hide what was masked in them.
#[derive(Default)]
pub struct FileSearch {
    masked: Vec<String>,
    failure: Option<String>,
}

impl FileSearch {
    pub fn failed(cause: impl ToString) -> Self {
        Self { masked: Vec::new(), failure: Some(cause.to_string()) }
    }

    pub fn note_masked(&mut self, path: String) {
        if self.masked.len() < MOST_REPORTED {
            self.masked.push(path);
        }
    }

    pub fn note_failure(&mut self, cause: String) {
        self.failure = Some(cause);
    }

    /// Fails unless every file was searched.
    pub fn check_whole(&self) -> io::Result<()> {
        self.failure.clone().map_or(Ok(()), |cause| Err(io::Error::other(cause)))
    }

    pub fn into_notices(self) -> impl Iterator<Item = Notice> {
        let masked = (!self.masked.is_empty()).then_some(Notice::SecretsMasked { paths: self.masked });
        masked.into_iter().chain(self.failure.map(|cause| Notice::MaskingFailed { cause }))
    }
}
