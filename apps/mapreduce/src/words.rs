//! Words, and counting them.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use yonder::Result;

use crate::{Emitter, MapReduce, Split};

/// Counts the runs of bytes between ASCII white space. Results go by falling count.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct WordCount;

impl MapReduce for WordCount {
    const KIND: &'static str = "wordcount.1";
    type Value = u64;
    type Output = u64;

    #[inline]
    fn ends_record(&self, byte: u8) -> bool {
        is_space(byte)
    }

    fn map(&self, split: &Split<'_>, out: &mut Emitter<'_, Self>) -> Result<()> {
        for_each_word(split.bytes, |word| out.emit(word, 1));
        Ok(())
    }

    #[inline]
    fn combine(&self, into: &mut u64, other: u64) {
        *into = into.wrapping_add(other);
    }

    #[inline]
    fn reduce(&self, _: &[u8], count: u64) -> Result<Option<u64>> {
        Ok(Some(count))
    }

    #[inline]
    fn order(&self, a: &u64, b: &u64) -> Ordering {
        b.cmp(a)
    }
}

/// Whether it is one of the bytes 9 to 13 and 32.
#[inline(always)]
fn is_space(byte: u8) -> bool {
    (byte == b' ') | (byte.wrapping_sub(9) < 5)
}

/// Calls `each` with every run of bytes between [white space](is_space), in order.
#[inline]
fn for_each_word<'a>(text: &'a [u8], mut each: impl FnMut(&'a [u8])) {
    // Edges are found a batch at a time, so that the loop over words has no branch on their lengths.
    const BATCH: usize = 512;
    let (mut edges, mut count, mut was_in_word) = ([0; BATCH + 2 * 64], 0, 0);
    let (blocks, tail) = text.as_chunks();
    let mut last = [b' '; 64];
    last[..tail.len()].copy_from_slice(tail);
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        let in_word = word_bits(block);
        count += list_bits(in_word ^ (in_word << 1 | was_in_word), 64 * index, &mut edges[count..]);
        was_in_word = in_word >> 63;
        if count >= BATCH || index == blocks.len() {
            edges[..count].as_chunks().0.iter().for_each(|&[start, end]| each(&text[start..end]));
            // A word that is still open keeps its start.
            (edges[0], count) = (edges[count.saturating_sub(1)], count % 2);
        }
    }
}

/// A bit for each byte that is no space. The compiler makes vector instructions of the first loop.
#[inline(always)]
fn word_bits(block: &[u8; 64]) -> u64 {
    let (mut flags, mut bits) = ([0; 64], 0);
    for at in 0..64 {
        flags[at] = u8::from(!is_space(block[at]));
    }
    for (index, eight) in flags.as_chunks().0.iter().enumerate() {
        // The product's top byte has the low bit of each of the eight.
        bits |=
            (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * index);
    }
    bits
}

/// Writes the places of the bits that are set, and perhaps rubbish after them. Returns their count.
#[inline(always)]
fn list_bits(mut bits: u64, base: usize, places: &mut [usize]) -> usize {
    let count = bits.count_ones() as usize;
    for eight in &mut places.as_chunks_mut::<8>().0[..count.div_ceil(8)] {
        for place in eight {
            *place = base + bits.trailing_zeros() as usize;
            bits &= bits.wrapping_sub(1);
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_those_of_a_plain_split() {
        let mut rng = fastrand::Rng::with_seed(2);
        for len in (0..300).chain([4095, 4096, 20_000]) {
            for one_space_in in [1, 2, 6, 200] {
                let byte = |_| if rng.u8(..one_space_in) == 0 { b' ' } else { rng.u8(..) };
                let text: Vec<u8> = (0..len).map(byte).collect();
                let plain = text.split(|byte| matches!(byte, 9..=13 | 32));
                let mut words = Vec::new();
                for_each_word(&text, |word| words.push(word));
                assert_eq!(words, plain.filter(|word| !word.is_empty()).collect::<Vec<_>>());
            }
        }
    }
}
