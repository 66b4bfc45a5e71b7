//! Readers of compressed data, each with a bound on its memory. A few bytes of header can ask for gigabytes.

use std::io::{self, BufReader, Read, Seek};

use liblzma::read::XzDecoder;
use liblzma::stream::{self as xz, CONCATENATED};
use lzma_rust2::LzmaReader;
use zip::{CompressionMethod, ZipArchive};
use zstd::stream::raw::{InBuffer, Operation, OutBuffer, WriteBuf};
use zstd::zstd_safe::DCtx;
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge;

/// A file from `xz -9` needs 65 MiB.
const MOST_XZ_MEMORY: u64 = 80 << 20;

pub fn needs_too_much_memory(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::OutOfMemory
        || matches!(error.get_ref().and_then(|cause| cause.downcast_ref()), Some(xz::Error::MemLimit))
}

/// It keeps what the decoder has unpacked just before an error. The next read then fails.
struct XzReader<R: Read>(XzDecoder<R>);

impl<R: Read> Read for XzReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let before = self.0.total_out();
        self.0.read(buffer).or_else(|error| match self.0.total_out() - before {
            0 => Err(error),
            length => Ok(length as usize),
        })
    }
}

/// niffler's own reader has no bound on its memory, and stops after the first of several streams.
fn read_xz<'a>(content: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let stream = xz::Stream::new_stream_decoder(MOST_XZ_MEMORY, CONCATENATED)?;
    Ok(Box::new(XzReader(XzDecoder::new_stream(content, stream))))
}

/// zstd refuses more than 128 MiB by itself, but the library's decoder reports that like any damage.
struct ZstdDecoder(DCtx<'static>);

impl Operation for ZstdDecoder {
    fn run<C: WriteBuf + ?Sized>(&mut self, input: &mut InBuffer, output: &mut OutBuffer<C>) -> io::Result<usize> {
        self.0.decompress_stream(output, input).map_err(|code| {
            let is_too_large = code.wrapping_neg() == ZSTD_error_frameParameter_windowTooLarge as usize;
            if is_too_large { io::ErrorKind::OutOfMemory } else { io::ErrorKind::InvalidData }.into()
        })
    }

    fn finish<C: WriteBuf + ?Sized>(&mut self, _: &mut OutBuffer<C>, is_whole: bool) -> io::Result<usize> {
        if is_whole { Ok(0) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

fn read_zstd<'a>(content: impl Read + 'a) -> Box<dyn Read + 'a> {
    Box::new(zstd::stream::zio::Reader::new(BufReader::new(content), ZstdDecoder(DCtx::create())))
}

pub fn compression_of(start: &[u8]) -> niffler::Format {
    match start {
        // pzstd begins with a frame that readers skip.
        [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => niffler::Format::Zstd,
        _ => niffler::sniff(Box::new(start)).map_or(niffler::Format::No, |(_, format)| format),
    }
}

pub fn unpack<'a>(content: impl Read + 'a, format: niffler::Format) -> io::Result<Box<dyn Read + 'a>> {
    match format {
        niffler::Format::Lzma => read_xz(content),
        niffler::Format::Zstd => Ok(read_zstd(content)),
        _ => Ok(niffler::get_reader(Box::new(content)).map_err(io::Error::other)?.0),
    }
}

/// The library's own readers would take any memory, or hide that they need too much.
pub fn unzip(zip: &mut ZipArchive<impl Read + Seek>, index: usize) -> io::Result<Box<dyn Read + '_>> {
    let method = zip.by_index_raw(index).map(|entry| (!entry.encrypted()).then(|| entry.compression()))?;
    match method {
        Some(CompressionMethod::XZ) => read_xz(zip.by_index_raw(index)?),
        Some(CompressionMethod::ZSTD) => Ok(read_zstd(zip.by_index_raw(index)?)),
        Some(CompressionMethod::LZMA) => {
            let mut entry = zip.by_index_raw(index)?;
            let mut header = [0; 9];
            entry.read_exact(&mut header)?;
            let [_, _, _, _, settings, dictionary @ ..] = header;
            let size = entry.size();
            let dictionary = u32::from_le_bytes(dictionary);
            let needed = u32::try_from(size).map_or(dictionary, |size| size.min(dictionary));
            if u64::from(needed) > MOST_XZ_MEMORY {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            Ok(Box::new(LzmaReader::new_with_props(BufReader::new(entry), size, settings, needed, None)?))
        }
        _ => Ok(Box::new(zip.by_index(index)?)),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use lzma_rust2::{LzmaOptions, LzmaWriter};

    use super::*;
    use crate::{FileError, Redactor};

    /// It repeats itself, so that no format stores it as it is.
    const SECRET: &str = "secret-secret-secret-secret-secret";
    const SKIPPED_FRAME: &[u8] = b"\x50\x2a\x4d\x18\x01\0\0\0a";
    const ZSTD_OF_256_MIB: &[u8] = b"\x28\xb5\x2f\xfd\0\x90\x09\0\0a";
    const XZ_OF_96_MIB: &[u8] = b"\xfd7zXZ\0\0\0\xff\x12\xd9\x41\x02\0\x21\x01\x1d\0\0\0\x75\xa8\xe4\x74";

    fn packed(format: niffler::Format, text: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        let packer = niffler::get_writer(Box::new(&mut bytes), format, niffler::Level::One);
        packer.unwrap().write_all(text.as_bytes()).unwrap();
        bytes
    }

    /// With a dictionary of 96 MiB, and a setting that only 7-Zip has.
    fn lzma(text: &str) -> Vec<u8> {
        let options = LzmaOptions { lc: 8, ..LzmaOptions::with_preset(1) };
        let mut packer = LzmaWriter::new_no_header(b"\x09\x04\x05\0\x62\0\0\0\x06".to_vec(), &options, false).unwrap();
        packer.write_all(text.as_bytes()).unwrap();
        packer.finish().unwrap()
    }

    /// An archive of one entry, which is said to unpack to `size` by the method with that number.
    fn zipped(method: u8, size: u32, packed: &[u8]) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        zip.start_file("a", options).unwrap();
        zip.write_all(packed).unwrap();
        let mut bytes = zip.finish().unwrap().into_inner();
        let listed = memchr::memmem::rfind(&bytes, b"PK\x01\x02").unwrap();
        for method_at in [8, listed + 10] {
            bytes[method_at] = method;
            bytes[method_at + 14..][..4].copy_from_slice(&size.to_le_bytes());
        }
        bytes
    }

    fn outcome(file: &[u8]) -> String {
        let redactor = Redactor::for_files([&SECRET.into()]).unwrap();
        match redactor.mask_file(&mut Cursor::new(file), &std::env::temp_dir()) {
            Ok(Some(mut masked)) if file.starts_with(b"PK") => {
                io::read_to_string(ZipArchive::new(&mut masked).unwrap().by_index(0).unwrap()).unwrap()
            }
            Ok(Some(masked)) => io::read_to_string(unpack(masked, compression_of(file)).unwrap()).unwrap(),
            Err(FileError::TooLarge) => "too large".into(),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn each_format_is_masked_unless_it_needs_too_much_memory() {
        let text = format!("before {SECRET} after");
        let masked = &*text.replace(SECRET, &"*".repeat(SECRET.len()));
        let size = text.len() as u32;
        let zstd = packed(niffler::Format::Zstd, &text);
        let after_skipped = [SKIPPED_FRAME, &zstd].concat();
        let large_later = [&packed(niffler::Format::Zstd, "a"), ZSTD_OF_256_MIB].concat();
        let cases = [
            ("zstd", zstd.clone(), masked),
            ("pzstd", after_skipped.clone(), masked),
            ("zstd with no end", [&zstd, &zstd[..8]].concat(), "Err(Damaged)"),
            ("zip of pzstd", zipped(93, size, &after_skipped), masked),
            ("zip of xz", zipped(95, size, &packed(niffler::Format::Lzma, &text)), masked),
            ("zip of small LZMA", zipped(14, size, &lzma(&text)), masked),
            ("large later frame", large_later.clone(), "too large"),
            ("zip of large zstd", zipped(93, 2, &large_later), "too large"),
            ("zip of large xz", zipped(95, 1, XZ_OF_96_MIB), "too large"),
            ("zip of large LZMA", zipped(14, (80 << 20) + 1, &lzma("a")), "too large"),
        ];
        let wrong = cases.iter().map(|(name, file, expected)| (name, outcome(file), expected));
        assert_eq!(Vec::from_iter(wrong.filter(|(_, outcome, expected)| outcome != *expected)), []);
    }
}
