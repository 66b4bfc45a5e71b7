//! The pictures that go to a model that can see: those that were attached, and those that it has read.

use std::sync::Arc;

use super::Agent;
use crate::event::{EventKind, LogUnavailable, Outcome, StoredEvent};
use crate::id::BlobId;
use crate::model::Picture;

/// With more than this in a request, Anthropic takes only small pictures.
const MOST_PICTURES: usize = 20;
/// In base64 this is 5 MB, the least that a provider takes.
pub const LARGEST_PICTURE: i64 = 3_700_000;
/// In base64 this is 20 MB, the least that a provider takes in one request.
const MOST_BYTES: i64 = 14_800_000;

#[derive(PartialEq)]
enum Origin<'a> {
    Attachment(&'a str),
    Call(&'a BlobId),
}

struct ShownPicture<'a> {
    seq: i64,
    origin: Origin<'a>,
    media_type: &'a str,
    size: i64,
}

/// A picture that was shown stays, since dropping it changes the history. Past the limits, the older half goes at once.
fn to_show(events: &[Arc<StoredEvent>]) -> Vec<ShownPicture<'_>> {
    let mut shown: Vec<ShownPicture<'_>> = Vec::new();
    for stored in events {
        let refused = stored.model_state.reply.as_ref().map_or(&[][..], |reply| &reply.refused_pictures);
        shown.retain(|picture| !refused.contains(&picture.seq));
        let (origin, media_type, size) = match &stored.event.kind {
            EventKind::AttachmentAdded { name, size, image, .. } => (Origin::Attachment(name), image.as_deref(), *size),
            EventKind::ToolFinished { outcome: Outcome { picture: Some(read), .. }, .. } => {
                (Origin::Call(&read.file_id), Some(&*read.media_type), read.size)
            }
            _ => continue,
        };
        // The file that this one replaces is no longer stored.
        shown.retain(|picture| picture.origin != origin);
        let media_type = media_type.filter(|image| *image != "image/svg+xml" && size <= LARGEST_PICTURE);
        shown.extend(media_type.map(|media_type| ShownPicture { seq: stored.seq(), origin, media_type, size }));
        while shown.len() > MOST_PICTURES || shown.iter().map(|picture| picture.size).sum::<i64>() > MOST_BYTES {
            shown.drain(..shown.len() / 2);
        }
    }
    shown
}

impl Agent<'_> {
    pub(super) async fn load_pictures(&mut self) -> Result<(), LogUnavailable> {
        if !self.setup.model.can_see() {
            return Ok(());
        }
        let mut loaded = std::mem::take(&mut self.history.pictures);
        let mut pictures = std::collections::BTreeMap::new();
        for ShownPicture { seq, origin, media_type, .. } in to_show(&self.history.events) {
            if let Some(picture) = loaded.remove(&seq) {
                pictures.insert(seq, picture);
                continue;
            }
            let bytes = match origin {
                Origin::Attachment(name) => self.turn.log.attachment(name, LARGEST_PICTURE).await?,
                Origin::Call(id) => self.turn.log.picture(id).await,
            };
            if let Some(bytes) = bytes {
                let base64 = data_encoding::BASE64.encode(&bytes).into();
                pictures.insert(seq, Picture { media_type: media_type.to_owned(), base64 });
            }
        }
        self.history.pictures = pictures;
        Ok(())
    }

    /// The pictures that may be why a request was refused: those that this model has not taken before, or else all,
    /// unless a summary can take their place.
    pub(super) fn suspect_pictures(&self, can_shorten: bool) -> Vec<i64> {
        let from = |seq| Vec::from_iter(self.history.pictures.range(seq..).map(|(seq, _)| *seq));
        let new = from(self.history.taken_seq() + 1);
        if new.is_empty() && !can_shorten { from(0) } else { new }
    }
}
