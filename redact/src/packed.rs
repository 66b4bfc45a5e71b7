//! Secrets in whole files, also inside archives, compressed files and git's objects. A file that holds one is
//! packed anew with the secret masked, so that the rest of it is not lost.

use std::cell::Cell;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use tempfile::SpooledTempFile;
use zip::{ZipArchive, ZipWriter};

use crate::decoders::{compression_of, needs_too_much_memory, unpack, unzip};
use crate::{RedactingStream, Redactor, git_pack};

/// How much of a file's start tells whether it is packed.
pub const SNIFFED_BYTES: usize = 512;
const DEEPEST: usize = 8;
/// A file may unpack to this much, and to so many times its size besides.
const LEAST_ROOM: u64 = 1 << 30;
const MOST_GROWTH: u64 = 100;
/// Of one entry, with its long name and its attributes.
const LARGEST_TAR_HEADERS: u64 = 4 << 20;
const KEPT_IN_MEMORY: usize = 1 << 20;
const CHUNK: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it unpacks to too much, or is packed too many times over, to be searched for secrets")]
    TooLarge,
    #[error("it holds a secret, and is too damaged or too large to be packed again without it")]
    Damaged,
    #[error("it cannot be searched for secrets: {0}")]
    Io(#[from] io::Error),
}

#[derive(PartialEq)]
enum Format {
    Plain,
    /// gzip, bzip2, xz or zstd.
    Compressed(niffler::Format),
    /// As a loose object of git's is.
    Zlib,
    Tar,
    Zip,
    GitPack,
}

fn format_of(start: &[u8]) -> Format {
    match start {
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Format::Zlib,
        [b'P', b'K', 3, 4, ..] => Format::Zip,
        _ if git_pack::is_pack(start) => Format::GitPack,
        _ if start.get(257..262) == Some(b"ustar") => Format::Tar,
        _ => match compression_of(start) {
            niffler::Format::No => Format::Plain,
            compression => Format::Compressed(compression),
        },
    }
}

pub fn is_packed(start: &[u8]) -> bool {
    format_of(start) != Format::Plain
}

fn sniff<'a>(content: &'a mut dyn Read) -> io::Result<(Format, impl Read + 'a)> {
    let mut start = Vec::new();
    content.take(SNIFFED_BYTES as u64).read_to_end(&mut start)?;
    Ok((format_of(&start), Cursor::new(start).chain(content)))
}

impl Redactor {
    /// A masked copy, if the file holds a secret. Large parts rest in nameless files in `scratch` meanwhile.
    pub fn mask_file(
        &self,
        file: &mut (impl Read + Seek),
        scratch: &Path,
    ) -> Result<Option<SpooledTempFile>, FileError> {
        if self.is_empty() {
            return Ok(None);
        }
        let room = LEAST_ROOM.saturating_add(file.seek(SeekFrom::End(0))?.saturating_mul(MOST_GROWTH));
        let search = |file: &mut dyn Read| {
            let work =
                ScanContext { redactor: self.clone(), scratch, room: &Cell::new(room), failure: &Cell::new(None) };
            match (work.holds(file, 0), work.failure.take()) {
                (true, Some(FileError::TooLarge)) => Err(FileError::Damaged),
                (holds, failure) => failure.map_or(Ok(holds), Err),
            }
        };
        file.rewind()?;
        if !search(file)? {
            return Ok(None);
        }
        let work = ScanContext {
            redactor: self.clone(),
            scratch,
            room: &Cell::new(room.saturating_mul(DEEPEST as u64)),
            failure: &Cell::new(None),
        };
        // It may only begin as a packed file does, and masking it as a plain one then suffices.
        for depth in [0, DEEPEST] {
            let mut copy = work.new_file();
            file.rewind()?;
            let is_whole = work.rewrite(file, &mut copy, depth).is_ok();
            copy.rewind()?;
            match is_whole.then(|| search(&mut copy)) {
                Some(Ok(false)) => return Ok(copy.rewind().map(|()| Some(copy))?),
                Some(Err(error @ FileError::Io(_))) => return Err(error),
                _ => {}
            }
        }
        Err(FileError::Damaged)
    }
}

struct ScanContext<'a> {
    redactor: Redactor,
    scratch: &'a Path,
    /// How many more bytes may be searched.
    room: &'a Cell<u64>,
    /// Why the search is not whole. A damaged file is no such case: no program could read more of it.
    failure: &'a Cell<Option<FileError>>,
}

/// Searches all that is read through it.
struct ScanningReader<'a> {
    content: &'a mut dyn Read,
    stream: RedactingStream,
    work: &'a ScanContext<'a>,
}

impl Read for ScanningReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.content.read(buffer).inspect_err(|error| self.work.note(error))?;
        let Some(room) = self.work.room.get().checked_sub(length as u64) else {
            self.work.failure.set(Some(FileError::TooLarge));
            return Err(io::ErrorKind::FileTooLarge.into());
        };
        self.work.room.set(room);
        self.stream.push(&buffer[..length]);
        Ok(length)
    }
}

/// Fails the search once it is read past `end`.
struct BoundedReader<'a> {
    content: &'a mut dyn Read,
    position: u64,
    end: &'a Cell<u64>,
    work: &'a ScanContext<'a>,
}

impl Read for BoundedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position > self.end.get() {
            self.work.failure.set(Some(FileError::TooLarge));
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.content.read(buffer).inspect(|length| self.position += *length as u64)
    }
}

impl ScanContext<'_> {
    /// Masking breaks an object for git, so there a mere shape, as a test's sample key has, is not reason enough.
    fn in_git(&self) -> Self {
        Self { redactor: Redactor { masks_shapes: false, ..self.redactor.clone() }, ..*self }
    }

    fn note(&self, error: &io::Error) {
        if needs_too_much_memory(error) {
            self.failure.set(Some(FileError::TooLarge));
        }
    }

    fn holds_if_readable(&self, content: io::Result<impl Read>, depth: usize) -> bool {
        content.inspect_err(|error| self.note(error)).is_ok_and(|mut content| self.holds(&mut content, depth))
    }

    fn new_file(&self) -> SpooledTempFile {
        SpooledTempFile::new_in(KEPT_IN_MEMORY, self.scratch)
    }

    fn spool(&self, content: &mut dyn Read) -> io::Result<SpooledTempFile> {
        let mut file = self.new_file();
        let mut chunk = vec![0; CHUNK];
        while let length @ 1.. = content.read(&mut chunk)? {
            file.write_all(&chunk[..length])
                .inspect_err(|error| self.failure.set(Some(io::Error::from(error.kind()).into())))?;
        }
        file.rewind().map(|()| file)
    }

    /// In its own bytes, or in what `inside` finds as it reads some of them.
    fn search(&self, content: &mut dyn Read, inside: impl FnOnce(&mut dyn Read) -> bool) -> bool {
        let mut searching = ScanningReader { content, stream: self.redactor.stream_of_same_length(), work: self };
        let is_inside = inside(&mut searching);
        io::copy(&mut io::BufReader::with_capacity(CHUNK, &mut searching), &mut io::sink()).ok();
        searching.stream.finish();
        is_inside || searching.stream.has_masked()
    }

    fn holds(&self, content: &mut dyn Read, depth: usize) -> bool {
        self.search(content, |content| self.holds_packed(content, depth).unwrap_or(false))
    }

    fn holds_packed(&self, content: &mut dyn Read, depth: usize) -> io::Result<bool> {
        let (format, mut content) = sniff(content)?;
        let deeper = depth + 1;
        Ok(match format {
            Format::Plain => false,
            _ if depth == DEEPEST => {
                self.failure.set(Some(FileError::TooLarge));
                false
            }
            Format::Compressed(compression) => self.holds_if_readable(unpack(content, compression), deeper),
            Format::Zlib => self.in_git().holds(&mut ZlibDecoder::new(content), deeper),
            Format::Tar => self.holds_in_tar(&mut content, deeper)?,
            Format::Zip => {
                let mut zip = ZipArchive::new(self.spool(&mut content)?)?;
                (0..zip.len()).any(|index| self.holds_if_readable(unzip(&mut zip, index), deeper))
            }
            Format::GitPack => !self.in_git().objects_with_secrets(content).is_empty(),
        })
    }

    /// The library holds a long name whole, so it may read only a little past the end of each entry.
    fn holds_in_tar(&self, content: &mut dyn Read, depth: usize) -> io::Result<bool> {
        let end = Cell::new(LARGEST_TAR_HEADERS);
        let mut archive = tar::Archive::new(BoundedReader { content, position: 0, end: &end, work: self });
        Ok(archive.entries()?.map_while(Result::ok).any(|mut entry| {
            let header = entry.header();
            let stored =
                if header.entry_type().is_gnu_sparse() { header.entry_size().unwrap_or(0) } else { entry.size() };
            end.set(entry.raw_file_position().saturating_add(stored).saturating_add(LARGEST_TAR_HEADERS));
            self.holds_packed(&mut entry, depth).unwrap_or(false)
        }))
    }

    fn objects_with_secrets(&self, pack: impl Read) -> Vec<std::ops::Range<u64>> {
        let mut found = Vec::new();
        git_pack::find_objects(pack, |object| self.search(object, |_| false), &mut found).ok();
        found
    }

    fn mask_plain(&self, content: &mut dyn Read, output: &mut dyn Write) -> io::Result<()> {
        let mut stream = self.redactor.stream_of_same_length();
        let mut chunk = vec![0; CHUNK];
        while let length @ 1.. = content.read(&mut chunk)? {
            output.write_all(&stream.push(&chunk[..length]))?;
        }
        output.write_all(&stream.finish())
    }

    fn rewrite(&self, content: &mut dyn Read, output: &mut dyn Write, depth: usize) -> io::Result<()> {
        let (format, mut content) = sniff(content)?;
        match format {
            _ if depth == DEEPEST => self.mask_plain(&mut content, output),
            Format::Plain => self.mask_plain(&mut content, output),
            Format::Compressed(compression) => {
                let mut unpacked = unpack(content, compression)?;
                let packer = niffler::get_writer(Box::new(output), compression, niffler::Level::Three);
                self.rewrite(&mut unpacked, &mut packer.map_err(io::Error::other)?, depth + 1)
            }
            Format::Zlib => {
                let mut packer = ZlibEncoder::new(output, Compression::default());
                self.in_git().rewrite(&mut ZlibDecoder::new(content), &mut packer, depth + 1)?;
                packer.finish().map(drop)
            }
            Format::Tar => self.rewrite_tar(&mut content, output, depth + 1),
            Format::Zip => io::copy(&mut self.rewrite_zip(self.spool(&mut content)?, depth + 1)?, output).map(drop),
            Format::GitPack => io::copy(&mut self.in_git().rewrite_pack(self.spool(&mut content)?)?, output).map(drop),
        }
    }

    /// The same bytes, unless they hold a secret.
    fn without_secrets(&self, content: &mut dyn Read, depth: usize) -> io::Result<SpooledTempFile> {
        let mut file = self.spool(content)?;
        if self.holds(&mut file, depth) {
            let mut original = std::mem::replace(&mut file, self.new_file());
            original.rewind()?;
            self.rewrite(&mut original, &mut file, depth)?;
        }
        file.rewind().map(|()| file)
    }

    fn rewrite_tar(&self, content: &mut dyn Read, output: &mut dyn Write, depth: usize) -> io::Result<()> {
        let mut archive = tar::Archive::new(content);
        let mut builder = tar::Builder::new(output);
        // Raw entries include those that hold long names, which are so masked like any content.
        for entry in archive.entries()?.raw(true) {
            let mut entry = entry?;
            let mut header = entry.header().clone();
            let mut content = self.without_secrets(&mut entry, depth)?;
            let masked = self.redactor.bytes_of_same_length(header.as_bytes());
            header.as_mut_bytes().copy_from_slice(&masked);
            header.set_size(content.seek(SeekFrom::End(0))?);
            header.set_cksum();
            content.rewind()?;
            builder.append(&header, content)?;
        }
        builder.finish()
    }

    fn rewrite_zip(&self, original: SpooledTempFile, depth: usize) -> io::Result<SpooledTempFile> {
        let mut zip = ZipArchive::new(original)?;
        let mut writer = ZipWriter::new(self.new_file());
        for index in 0..zip.len() {
            if !self.holds_if_readable(unzip(&mut zip, index), depth) {
                writer.raw_copy_file(zip.by_index_raw(index)?)?;
                continue;
            }
            let entry = zip.by_index_raw(index)?;
            let options = entry.options().compression_method(zip::CompressionMethod::Deflated);
            writer.start_file(String::from_utf8_lossy(entry.name_raw()), options)?;
            drop(entry);
            self.rewrite(&mut unzip(&mut zip, index)?, &mut writer, depth)?;
        }
        let mut file = writer.finish()?;
        file.rewind().map(|()| file)
    }

    /// Git finds each object by its offset, so a masked one takes the place of the old, or else zeros do.
    fn rewrite_pack(&self, mut pack: SpooledTempFile) -> io::Result<SpooledTempFile> {
        for object in self.objects_with_secrets(&mut pack) {
            let size = object.end - object.start;
            let mut packer = ZlibEncoder::new(self.new_file(), Compression::best());
            pack.seek(SeekFrom::Start(object.start))?;
            self.mask_plain(&mut ZlibDecoder::new((&mut pack).take(size)), &mut packer)?;
            let mut masked = packer.finish()?;
            if masked.stream_position()? <= size {
                masked.rewind()?;
            }
            pack.seek(SeekFrom::Start(object.start))?;
            io::copy(&mut masked.chain(io::repeat(0)).take(size), &mut pack)?;
        }
        pack.rewind().map(|()| pack)
    }
}
