//! The objects of a git pack or bundle, each of which is compressed by itself.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use flate2::bufread::ZlibDecoder;

const OFFSET_DELTA: u8 = 6;
const ID_DELTA: u8 = 7;
const ZLIB_START: u8 = 0x78;

pub fn is_pack(start: &[u8]) -> bool {
    [&b"PACK\0\0\0"[..], b"# v2 git bundle\n", b"# v3 git bundle\n"].iter().any(|magic| start.starts_with(magic))
}

struct Pack<R> {
    bytes: BufReader<R>,
    position: u64,
}

impl<R: Read> Pack<R> {
    fn take<const COUNT: usize>(&mut self) -> io::Result<[u8; COUNT]> {
        let mut taken = [0; COUNT];
        self.bytes.read_exact(&mut taken)?;
        self.position += COUNT as u64;
        Ok(taken)
    }

    /// Returns its first byte.
    fn number(&mut self) -> io::Result<u8> {
        let [first] = self.take()?;
        let mut byte = first;
        while byte >= 0x80 {
            [byte] = self.take()?;
        }
        Ok(first)
    }

    fn skip_object_header(&mut self) -> io::Result<()> {
        match self.number()? >> 4 & 7 {
            OFFSET_DELTA => drop(self.number()?),
            ID_DELTA => {
                self.take::<20>()?;
                // The pack does not say which hash it uses.
                if self.bytes.fill_buf()?.first() != Some(&ZLIB_START) {
                    self.take::<12>()?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Adds to `found` the compressed bytes of each object that `is_wanted`.
pub fn find_objects(
    pack: impl Read,
    mut is_wanted: impl FnMut(&mut dyn Read) -> bool,
    found: &mut Vec<Range<u64>>,
) -> io::Result<()> {
    let mut pack = Pack { bytes: BufReader::new(pack), position: 0 };
    // A bundle's header ends with an empty line.
    if pack.bytes.fill_buf()?.starts_with(b"#") {
        while pack.take()? != *b"\n" || pack.bytes.fill_buf()?.first() != Some(&b'\n') {}
        pack.take::<1>()?;
    }
    pack.take::<8>()?;
    for _ in 0..u32::from_be_bytes(pack.take()?) {
        pack.skip_object_header()?;
        let mut object = ZlibDecoder::new(&mut pack.bytes);
        let is_wanted = is_wanted(&mut object);
        let is_whole = object.read(&mut [0]).is_ok_and(|length| length == 0) && object.total_in() > 0;
        let range = pack.position..pack.position + object.total_in();
        pack.position = range.end;
        found.extend(is_wanted.then_some(range));
        if !is_whole {
            return Err(io::ErrorKind::InvalidData.into());
        }
    }
    Ok(())
}
