//! The one path by which a stream from a sandbox is masked.

use encoding_rs::{Decoder, UTF_8};
use glovebox_redact::{RedactingStream, Redactor};

/// Decodes and masks a stream. A character or a secret may be split across chunks.
pub struct TextStream {
    decoder: Decoder,
    redacting: RedactingStream,
}

impl TextStream {
    pub fn new(redactor: &Redactor) -> Self {
        Self { decoder: UTF_8.new_decoder_without_bom_handling(), redacting: redactor.stream() }
    }

    fn decode(&mut self, bytes: &[u8], last: bool) -> Vec<u8> {
        let mut text = String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(bytes.len()));
        let _ = self.decoder.decode_to_string(bytes, &mut text, last);
        self.redacting.push(text.as_bytes())
    }

    pub fn push(&mut self, bytes: &[u8]) -> String {
        UTF_8.decode_without_bom_handling(&self.decode(bytes, false)).0.into_owned()
    }

    pub fn release_word(&mut self) -> String {
        UTF_8.decode_without_bom_handling(&self.redacting.release_word()).0.into_owned()
    }

    pub fn finish(mut self) -> String {
        let rest = [self.decode(&[], true), self.redacting.finish()].concat();
        UTF_8.decode_without_bom_handling(&rest).0.into_owned()
    }
}
