//! The attached pictures that go to a model that can see.

use super::Agent;
use crate::event::{Body, Entry, LogUnavailable};
use crate::model::Picture;

const MOST_PICTURES: usize = 4;
/// In base64 this is 5 MB, the least that a provider takes.
const LARGEST_PICTURE: i64 = 3_700_000;

impl Agent<'_> {
    /// Loads the latest few among `entries`, and lets go of older ones.
    pub(super) async fn load_pictures(&mut self, entries: &[Entry]) -> Result<(), LogUnavailable> {
        if !self.sees {
            return Ok(());
        }
        let mut wanted: Vec<(i64, &str, &str)> = Vec::new();
        for entry in entries {
            let Body::AttachmentAdded { name, size, image } = &entry.event.body else { continue };
            wanted.retain(|(_, earlier, _)| earlier != name);
            let shown = image.as_deref().filter(|image| *image != "image/svg+xml" && *size <= LARGEST_PICTURE);
            wanted.extend(shown.map(|image| (entry.seq(), name.as_str(), image)));
        }
        for (seq, name, media_type) in wanted.into_iter().rev().take(MOST_PICTURES) {
            let Some(bytes) = self.turn.journal.attachment(name, LARGEST_PICTURE).await? else { continue };
            let base64 = data_encoding::BASE64.encode(&bytes).into();
            self.history.pictures.insert(seq, Picture { media_type: media_type.to_owned(), base64 });
        }
        while self.history.pictures.len() > MOST_PICTURES {
            self.history.pictures.pop_first();
        }
        Ok(())
    }

    /// A picture that the provider cannot read must not fail every later request. Returns whether there were any.
    pub(super) fn stop_seeing(&mut self) -> bool {
        self.sees = false;
        !std::mem::take(&mut self.history.pictures).is_empty()
    }
}
