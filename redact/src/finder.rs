//! Finds whole secrets by a rolling hash of their endings. The hash passes over invisible bytes, so most text is ruled out
//! where it lies, without a copy. A guess at a secret's start takes no more time for being right.

use std::ops::Range;

use crate::visible::{between_escapes, is_visible};

const FILTER_BITS: u32 = 13;

pub struct Finder {
    /// What each byte does to the hash: how far it shifts it, and what it adds. The shifts push older bytes out.
    steps: Box<[(u32, u64); 256]>,
    /// By the top bits of a hash, whether any form's has them.
    filter: Box<[bool; 1 << FILTER_BITS]>,
    /// In the order of their hashes.
    forms: Vec<(u64, Vec<u8>)>,
}

impl Finder {
    /// Each form has only visible bytes, and at least two.
    pub fn new(forms: Vec<Vec<u8>>) -> Self {
        let shift = u64::BITS.div_ceil(forms.iter().map(Vec::len).min().unwrap_or(2).min(64) as u32);
        let step = |byte: usize| {
            let mixed = (byte as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            if is_visible(byte as u8) { (shift, (mixed ^ mixed >> 29).wrapping_mul(mixed) | 1) } else { (0, 0) }
        };
        let mut finder =
            Self { steps: Box::new(std::array::from_fn(step)), filter: Box::new([false; _]), forms: Vec::new() };
        for form in forms {
            let hash = form.iter().fold(0, |hash, byte| finder.roll(hash, *byte));
            finder.filter[(hash >> (u64::BITS - FILTER_BITS)) as usize] = true;
            finder.forms.push((hash, form));
        }
        finder.forms.sort();
        finder
    }

    fn roll(&self, hash: u64, byte: u8) -> u64 {
        let (shift, added) = self.steps[usize::from(byte)];
        (hash << shift).wrapping_add(added)
    }

    /// Calls `found` with each form that ends as the bytes up to some end do, and with that end.
    fn scan(&self, mut hash: u64, bytes: &[u8], mut found: impl FnMut(&[u8], usize)) -> u64 {
        for (index, byte) in bytes.iter().enumerate() {
            hash = self.roll(hash, *byte);
            if self.filter[(hash >> (u64::BITS - FILTER_BITS)) as usize] {
                let later = &self.forms[self.forms.partition_point(|(own, _)| *own < hash)..];
                later.iter().take_while(|(own, _)| *own == hash).for_each(|(_, form)| found(form, index + 1));
            }
        }
        hash
    }

    pub fn find(&self, visible: &[u8]) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        self.scan(0, visible, |form, end| ranges.extend(visible[..end].ends_with(form).then(|| end - form.len()..end)));
        ranges
    }

    /// If no form can end in `raw`, where its last `kept` visible bytes begin. Otherwise 0.
    pub fn clear_length(&self, raw: &[u8], kept: usize) -> usize {
        let parts = between_escapes(raw);
        let mut may_hold = false;
        let mut from_the_end = parts.iter().cloned().flatten().rev().filter(|position| is_visible(raw[*position]));
        let Some(length) = from_the_end.nth(kept) else { return 0 };
        if parts[0].end < raw.len() {
            self.scan(0, raw, |_, _| may_hold = true);
        }
        parts.into_iter().fold(0, |hash, part| self.scan(hash, &raw[part], |_, _| may_hold = true));
        if may_hold { 0 } else { length }
    }
}
