//! A file's bytes as UTF-8 with plain line ends, however it was saved. All that reads users' files goes through this.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::LazyLock;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use regex::Regex;

use super::terminal::without_escapes;

const CHUNK: u64 = 64 << 10;
/// A chunk goes on to the end of its line, unless that is further than this.
const LONGEST_CHUNK: u64 = 4 << 20;
const SAMPLE: usize = 4096;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\n";

/// What a crash leaves in a log.
static PADDING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^\x00+|(\x00)\x00{3,}").expect("it is valid"));

/// UTF-16 among other text, as PowerShell's `>>` leaves it.
static WIDE_PART: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?:[ -~]\x00){4}").expect("it is valid"));
/// What two letters and a line end of other text become when they are read as UTF-16, or a byte that is left over.
static NARROW_PART: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\x{2020}-\x{7e7e}][\x{a00}-\x{a7e}\x{d00}-\x{d7e}]|\x{fffd}").expect("it is valid"));
pub const MIXED: &str = "is partly in UTF-16 and partly not, so use `bash` with tr -d '\\0' to see all of it";

type Bytes<'a> = Box<dyn Read + Send + 'a>;

#[derive(Debug, thiserror::Error)]
pub enum NotText {
    #[error("is a {0} archive, which `bash` can unpack")]
    Archive(&'static str),
    #[error("is a picture")]
    Picture,
    #[error("is a binary file, which `bash` can inspect with file, xxd or strings")]
    Binary,
    #[error("is in UTF-32, which `bash` can convert with iconv")]
    Utf32,
    #[error("is only a Git LFS pointer, whose content is not in the sandbox")]
    LfsPointer,
}

/// Yields the text. An error comes only after all that was readable before it.
pub struct TextFile<'a> {
    bytes: BufReader<Bytes<'a>>,
    text: Cursor<String>,
    error: Option<io::Error>,
    /// Decided by the first chunk.
    has_cr_lines: Option<bool>,
    /// What its lines that are not UTF-8 are taken for.
    pub guessed: Option<&'static Encoding>,
    pub had_padding: bool,
    is_wide: bool,
    /// See [`MIXED`].
    pub is_mixed: bool,
}

struct ErrorReader(Option<io::Error>);

impl Read for ErrorReader {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// Returns the first bytes, and all of them again.
fn peek(mut bytes: Bytes<'_>) -> (Vec<u8>, Bytes<'_>) {
    let mut start = Vec::new();
    if let Err(error) = bytes.by_ref().take(SAMPLE as u64).read_to_end(&mut start) {
        bytes = Box::new(ErrorReader(Some(error)));
    }
    (start.clone(), Box::new(Cursor::new(start).chain(bytes)))
}

/// UTF-16, by its byte order mark or the NULs in its ASCII, or else `None`.
fn wide_encoding(start: &[u8]) -> Result<Option<&'static Encoding>, NotText> {
    if start.starts_with(b"\xff\xfe\0\0") || start.starts_with(b"\0\0\xfe\xff") {
        return Err(NotText::Utf32);
    }
    let is_mostly = |high: usize| {
        let ascii = start.chunks_exact(2).filter(|unit| unit[high] == 0 && (b'\t'..=b'~').contains(&unit[1 - high]));
        start.len() >= 8 && ascii.count() > start.len() / 4 + 1
    };
    let unmarked = || [(UTF_16LE, 1), (UTF_16BE, 0)].into_iter().find(|(_, high)| is_mostly(*high));
    if let Some((encoding, _)) = Encoding::for_bom(start).or_else(unmarked) {
        return Ok(Some(encoding).filter(|encoding| *encoding != UTF_8));
    }
    // Bytes 1 to 3 and 28 to 31 part fields. Random bytes have one of the others in every sixteen.
    let odd = start.iter().filter(|byte| matches!(byte, 4..=6 | 14..=26)).count();
    // Text may begin with the letters of a signature.
    let is_plain = !start.contains(&0) && (odd == 0 || std::str::from_utf8(start).is_ok());
    match infer::get(start).filter(|kind| kind.matcher_type() != infer::MatcherType::Text && !is_plain) {
        Some(kind) if infer::is_archive(start) && kind.extension() != "sqlite" && kind.extension() != "pdf" => {
            Err(NotText::Archive(kind.extension()))
        }
        Some(kind) if ["png", "jpg", "gif", "webp"].contains(&kind.extension()) => Err(NotText::Picture),
        Some(_) => Err(NotText::Binary),
        None if odd > 8 && odd > start.len() / 32 => Err(NotText::Binary),
        None if start.starts_with(LFS_POINTER) => Err(NotText::LfsPointer),
        None => Ok(None),
    }
}

/// From the lines that are not UTF-8.
fn guess(bytes: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    for line in bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| std::str::from_utf8(line).is_err()).take(500)
    {
        detector.feed(&line[..line.len().min(CHUNK as usize)], false);
    }
    detector.guess(None, Utf8Detection::Deny)
}

/// The encoding of a whole file that is not compressed, or `None` if some of its lines are in UTF-8 and some are not.
pub fn encoding_of(content: &[u8]) -> Result<Option<&'static Encoding>, NotText> {
    let is_utf8_beyond_ascii = |line: &[u8]| !line.is_ascii() && std::str::from_utf8(line).is_ok();
    Ok(match wide_encoding(&content[..content.len().min(SAMPLE)])? {
        Some(wide) => Some(wide),
        None if std::str::from_utf8(content).is_ok() => Some(UTF_8),
        None => (!content.split(|byte| *byte == b'\n').any(is_utf8_beyond_ascii)).then(|| guess(content)),
    })
}

/// Whether lines end in a carriage return alone, as on an old Mac and in some of Excel's exports.
pub fn has_cr_lines(start: &[u8]) -> bool {
    let lines = start.trim_ascii_end();
    !lines.contains(&b'\n') && lines.contains(&b'\r')
}

/// At most `limit` bytes of text.
pub fn to_string(content: impl Read + Send, limit: u64) -> io::Result<String> {
    let mut text = Vec::new();
    let file = TextFile::open(content).map_err(|reason| io::Error::other(format!("it {reason}")))?;
    file.take(limit).read_to_end(&mut text)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

impl<'a> TextFile<'a> {
    pub fn open(bytes: impl Read + Send + 'a) -> Result<Self, NotText> {
        let (mut start, mut bytes) = peek(Box::new(bytes));
        if infer::archive::is_gz(&start) {
            (start, bytes) = peek(Box::new(MultiGzDecoder::new(bytes)));
        }
        let mut decoder = DecodeReaderBytesBuilder::new();
        let wide = wide_encoding(&start)?;
        decoder.encoding(wide).utf8_passthru(true).strip_bom(true);
        Ok(Self {
            bytes: BufReader::new(Box::new(decoder.build(bytes))),
            text: Cursor::default(),
            error: None,
            has_cr_lines: None,
            guessed: None,
            had_padding: false,
            is_wide: wide.is_some(),
            is_mixed: false,
        })
    }

    /// Some whole lines, or `None` at the end.
    pub fn next_lines(&mut self) -> io::Result<Option<String>> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let mut chunk = Vec::new();
        self.error = self.read_chunk(&mut chunk).err();
        if chunk.is_empty() {
            return self.error.take().map_or(Ok(None), Err);
        }
        let mut text = String::from_utf8(chunk).unwrap_or_else(|error| self.decode(error.as_bytes()));
        self.is_mixed |=
            if self.is_wide { NARROW_PART.is_match(&text) } else { text.contains('\0') && WIDE_PART.is_match(&text) };
        if text.contains('\r') {
            text = text.replace("\r\n", "\n");
            if self.has_cr_lines == Some(true) {
                text = text.replace('\r', "\n");
            }
        }
        if text.contains("\0\0\0\0") {
            self.had_padding = true;
            text = PADDING.replace_all(&text, "$1").into_owned();
        }
        Ok(Some(if text.contains('\x1b') { without_escapes(&text).into_owned() } else { text }))
    }

    fn read_chunk(&mut self, chunk: &mut Vec<u8>) -> io::Result<()> {
        self.bytes.by_ref().take(CHUNK).read_to_end(chunk)?;
        let has_cr_lines = *self.has_cr_lines.get_or_insert_with(|| has_cr_lines(chunk));
        self.bytes.by_ref().take(LONGEST_CHUNK).read_until(if has_cr_lines { b'\r' } else { b'\n' }, chunk)?;
        // No character and no CRLF is cut in two.
        for _ in 0..3 {
            match (chunk.last(), self.bytes.fill_buf()?.first().copied()) {
                (Some(0x80..), Some(next @ 0x80..0xc0)) | (Some(b'\r'), Some(next @ b'\n')) => chunk.push(next),
                _ => break,
            }
            self.bytes.consume(1);
        }
        Ok(())
    }

    /// A log often has one such line among others in UTF-8.
    fn decode(&mut self, chunk: &[u8]) -> String {
        let encoding = *self.guessed.get_or_insert_with(|| guess(chunk));
        let legacy = |bytes| encoding.decode_without_bom_handling(bytes).0;
        if encoding.is_single_byte() {
            return chunk.utf8_chunks().flat_map(|part| [part.valid().into(), legacy(part.invalid())]).collect();
        }
        let lines = chunk.split_inclusive(|byte| *byte == b'\n');
        lines.map(|line| std::str::from_utf8(line).map_or_else(|_| legacy(line), Into::into)).collect()
    }
}

impl Read for TextFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.position() == self.text.get_ref().len() as u64
            && let Some(lines) = self.next_lines()?
        {
            self.text = Cursor::new(lines);
        }
        self.text.read(buffer)
    }
}
