//! Every short run of a secret, plain, in hex and in base64.

use std::ops::Range;

use data_encoding::HEXLOWER;

use crate::{HARMLESS_START, base64_forms};

/// Long enough never to occur by chance, and short enough to fit on a line of a hex dump.
const LENGTH: usize = 12;
/// Shorter secrets are often words, whose pieces are ordinary text.
const SHORTEST_SECRET: usize = 24;
const SIEVE_BITS: u32 = 18;

/// Each run is packed into the high bytes of a number, so that their order is that of the text.
#[derive(Default)]
pub struct Fragments {
    sorted: Vec<u128>,
    /// Rules out nearly every run at one look.
    prefilter: Vec<u64>,
}

fn pack(bytes: &[u8]) -> u128 {
    let mut padded = [0; 16];
    padded[..bytes.len()].copy_from_slice(bytes);
    u128::from_be_bytes(padded)
}

fn sieve_position(run: u128) -> (usize, u64) {
    let mixed = ((run >> 64) as u64 ^ run as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SIEVE_BITS);
    (mixed as usize / 64, 1 << (mixed % 64))
}

impl Fragments {
    pub fn of(secrets: impl Iterator<Item = Vec<u8>>) -> Self {
        let mut sorted = Vec::new();
        for secret in secrets.filter(|secret| secret.len() >= SHORTEST_SECRET) {
            sorted.extend(secret.windows(LENGTH).map(pack));
            // `hexdump` and `od -x` swap each pair of bytes.
            let swapped = |skip: usize| secret[skip..].chunks_exact(2).flat_map(|pair| [pair[1], pair[0]]).collect();
            for bytes in [swapped(0), swapped(1), secret.clone()] {
                sorted.extend(HEXLOWER.encode(&bytes).as_bytes().windows(LENGTH).step_by(2).map(pack));
            }
            for form in base64_forms(&secret) {
                sorted.extend(form.as_bytes().windows(LENGTH).map(pack));
            }
        }
        sorted.sort_unstable();
        sorted.dedup();
        let mut prefilter = vec![0; if sorted.is_empty() { 0 } else { (1 << SIEVE_BITS) / 64 }];
        for (word, bit) in sorted.iter().copied().map(sieve_position) {
            prefilter[word] |= bit;
        }
        Self { sorted, prefilter }
    }

    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    pub fn find(&self, bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let searched = if self.is_empty() { &[] } else { bytes };
        searched.windows(LENGTH).map(pack).enumerate().filter_map(|(start, run)| {
            let (word, bit) = sieve_position(run);
            (self.prefilter[word] & bit != 0 && self.sorted.binary_search(&run).is_ok())
                .then_some(start..start + LENGTH)
        })
    }

    /// The length of the longest ending that could become a fragment. Almost any short one could, so
    /// those do not count.
    pub fn open_ending(&self, bytes: &[u8]) -> usize {
        let could_go_on = |length: &usize| {
            let ending = &bytes[bytes.len() - length..];
            let next = self.sorted.get(self.sorted.partition_point(|run| *run < pack(ending)));
            next.is_some_and(|run| run.to_be_bytes().starts_with(ending))
        };
        (HARMLESS_START + 1..LENGTH.min(bytes.len() + 1)).rev().find(could_go_on).unwrap_or(0)
    }
}
