//! Masking, of streams and of files.

use std::io::{Cursor, Read, Write};
use std::sync::LazyLock;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use glovebox_redact::{RedactingStream, Redactor};

const SECRET: &str = "Zq8vLm3KpXw7Rt2NcYb6HsJd9FgA4eUi";

/// As the gateway has it, for a secret that commands have, and for one that they lack.
static REDACTORS: LazyLock<[Redactor; 3]> = LazyLock::new(|| {
    let secrets = [SECRET.into()];
    [Redactor::new(&secrets), Redactor::for_text(&secrets, &[]), Redactor::for_text(&[], &secrets)].map(Result::unwrap)
});

fn shows_secret(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(&Vec::from_iter(bytes.iter().copied().filter(|byte| *byte > b' '))).contains(SECRET)
}

fn in_chunks(mut stream: RedactingStream, input: &[u8], size: usize) -> Vec<u8> {
    let mut output = Vec::from_iter(input.chunks(size).flat_map(|chunk| stream.push(chunk)));
    output.extend(stream.finish());
    output
}

/// The first byte is the size of the chunks. In the rest, `<` stands for the secret's first half and `>` for its second.
pub fn stream(input: &[u8]) {
    let Some((size, rest)) = input.split_first() else { return };
    let expand = |byte| match byte {
        &b'<' => &SECRET.as_bytes()[..16],
        &b'>' => &SECRET.as_bytes()[16..],
        other => std::slice::from_ref(other),
    };
    let (input, size) = (Vec::from_iter(rest.iter().flat_map(expand).copied()), usize::from(*size) + 1);
    for redactor in &*REDACTORS {
        let filled = in_chunks(redactor.stream_of_same_length(), &input, size);
        assert_eq!(filled.len(), input.len());
        let whole = redactor.text(&String::from_utf8_lossy(&input)).into();
        for output in [filled, whole, in_chunks(redactor.stream(), &input, size)] {
            assert!(!shows_secret(&output), "{}", output.escape_ascii());
        }
    }
}

pub fn file(input: &[u8]) {
    let redactor = &REDACTORS[0];
    let mask = |bytes: &[u8]| redactor.mask_file(&mut Cursor::new(bytes), &std::env::temp_dir());
    match mask(input) {
        Ok(Some(mut masked)) => {
            let mut copy = Vec::new();
            masked.read_to_end(&mut copy).unwrap();
            assert!(!shows_secret(&copy) && matches!(mask(&copy), Ok(None)), "the copy holds the secret");
        }
        Ok(None) => assert!(!shows_secret(input), "the secret is not found"),
        Err(_) => {}
    }
}

/// They are not compressed, so that a change of one byte leaves the rest readable.
pub fn archives() -> [Vec<u8>; 5] {
    let text = format!("token={SECRET}\n");
    let [mut gzip, mut zlib] = [Vec::new(), Vec::new()];
    GzEncoder::new(&mut gzip, Compression::none()).write_all(text.as_bytes()).unwrap();
    ZlibEncoder::new(&mut zlib, Compression::none()).write_all(text.as_bytes()).unwrap();
    let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(gzip.len() as u64);
    tar.append_data(&mut header, "long/".repeat(30) + "a.gz", &gzip[..]).unwrap();
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("a.gz", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(&gzip).unwrap();
    let pack = [b"PACK\0\0\0\x02\0\0\0\x01\x37", &zlib[..]].concat();
    [tar.into_inner().unwrap(), zip.finish().unwrap().into_inner(), pack, gzip, zlib]
}
