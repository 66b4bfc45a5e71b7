//! The one path by which a file is masked, on its way into a session or out of its sandbox.

use std::io::{self, Seek};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::BytesMut;
use futures_util::{StreamExt, TryStreamExt, stream};
use glovebox_redact::{FileError, Redactor, SNIFFED_BYTES, is_packed};
use sandbox_client::ByteStream;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::Result;

const CHUNK: usize = 256 << 10;
/// Of a packed file, which must rest on the server's disk to be searched.
const LARGEST_PACKED: u64 = 16 << 30;

pub struct MaskedFile {
    pub content: ByteStream,
    pub finding: SecretFound,
}

/// It is final once the content has been read.
#[derive(Clone, Default)]
pub struct SecretFound(Arc<AtomicBool>);

impl SecretFound {
    pub fn held_a_secret(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn note(&self, has_masked: bool) {
        self.0.fetch_or(has_masked, Ordering::Relaxed);
    }
}

/// A plain file streams through. A packed one is searched whole first.
pub async fn mask(mut content: ByteStream, redactor: Redactor, scratch: &Path) -> Result<MaskedFile> {
    let mut start = BytesMut::new();
    let finding = SecretFound::default();
    if redactor.is_empty() {
        return Ok(MaskedFile { content, finding });
    }
    content = content.fuse().boxed();
    while start.len() < SNIFFED_BYTES
        && let Some(chunk) = content.try_next().await?
    {
        start.extend_from_slice(&chunk);
    }
    let is_packed = is_packed(&start);
    let content = stream::iter([Ok(start.freeze())]).chain(content).boxed();
    if !is_packed {
        return Ok(MaskedFile { content: mask_plain(content, &redactor, finding.clone()), finding });
    }
    let mut file = spool(content, scratch).await?;
    let scratch = scratch.to_owned();
    let noted = finding.clone();
    let search = move || -> Result<_, FileError> {
        let Some(masked) = redactor.mask_file(&mut file, &scratch)? else { return Ok(file) };
        noted.note(true);
        Ok(masked.into_file()?)
    };
    let file = tokio::task::spawn_blocking(search).await.map_err(io::Error::from)??;
    Ok(MaskedFile { content: read_from_start(file)?, finding })
}

fn mask_plain(content: ByteStream, redactor: &Redactor, finding: SecretFound) -> ByteStream {
    let start = Some((content, redactor.stream_of_same_length(), finding));
    let pieces = stream::try_unfold(start, |state| async {
        let Some((mut content, mut redacting, finding)) = state else { return Ok(None) };
        let chunk = content.try_next().await?;
        let masked = chunk.as_ref().map(|chunk| redacting.push(chunk)).unwrap_or_else(|| redacting.finish());
        finding.note(redacting.has_masked());
        Ok(Some((masked.into(), chunk.map(|_| (content, redacting, finding)))))
    });
    pieces.boxed()
}

/// Into a nameless file, so that a crash leaves nothing behind.
pub async fn spool(mut content: ByteStream, scratch: &Path) -> Result<std::fs::File> {
    let mut file = tokio::fs::File::from_std(tempfile::tempfile_in(scratch)?);
    let mut size = 0;
    while let Some(chunk) = content.try_next().await? {
        size += chunk.len() as u64;
        if size > LARGEST_PACKED {
            return Err(FileError::TooLarge.into());
        }
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    let mut file = file.into_std().await;
    Ok(file.rewind().map(|()| file)?)
}

pub fn read_from_start(mut file: std::fs::File) -> io::Result<ByteStream> {
    file.rewind()?;
    Ok(ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK).boxed())
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use flate2::read::{GzDecoder, GzEncoder};

    use super::*;

    #[tokio::test]
    async fn a_file_is_masked_whether_plain_or_packed_and_however_it_arrives() {
        let redactor = Redactor::for_files([&"dummy-token-0123".into(), &"short".into()]).unwrap();
        let scratch = tempfile::tempdir().unwrap();
        let whole = |reader: &mut dyn Read| io::BufReader::new(reader).bytes().map(Result::unwrap).collect::<Vec<_>>();
        for (text, expected) in [
            ("key: dummy-token-0123\n", "key: ****************\n"),
            ("dummy-to\nken-0123", "********\n********"),
            ("a short word stays", "a short word stays"),
            ("", ""),
        ] {
            for (is_gzipped, chunk_size) in [(false, 1), (false, 1000), (true, 1), (true, 1000)] {
                let bytes = if is_gzipped {
                    whole(&mut GzEncoder::new(text.as_bytes(), Default::default()))
                } else {
                    text.into()
                };
                let chunks = Vec::from_iter(bytes.chunks(chunk_size).map(|chunk| Ok(chunk.to_vec().into())));
                let masked = mask(stream::iter(chunks).boxed(), redactor.clone(), scratch.path()).await.unwrap();
                let bytes = masked.content.map_ok(Vec::from).try_concat().await.unwrap();
                let found = if is_gzipped { whole(&mut GzDecoder::new(&bytes[..])) } else { bytes };
                assert_eq!(
                    (&*String::from_utf8_lossy(&found), masked.finding.held_a_secret()),
                    (expected, text != expected)
                );
            }
        }
    }
}
