//! Memory to measure with.

use std::ops::{Deref, DerefMut};

/// Warm, zeroed bytes that start on a page. The speed of a copy depends on alignment, so Yonder
/// and the floors all use these.
pub struct Pages {
    bytes: Vec<u8>,
    start: usize,
}

impl Pages {
    pub fn new(len: usize) -> Self {
        let page = rustix::param::page_size();
        // Fresh zeros would be left untouched, all mapped to one page.
        let mut bytes = std::hint::black_box(vec![1; len + page]);
        bytes.fill(0);
        let start = bytes.as_ptr().addr().wrapping_neg() % page;
        bytes.truncate(start + len);
        Self { bytes, start }
    }
}

impl Deref for Pages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }
}

/// Bytes with no zero among them, and a period that no page size shares.
pub fn pattern(len: usize) -> Pages {
    let mut pages = Pages::new(len);
    pages.iter_mut().zip(pattern_bytes()).for_each(|(byte, value)| *byte = value);
    pages
}

pub fn is_pattern(bytes: &[u8]) -> bool {
    bytes.iter().zip(pattern_bytes()).all(|(&byte, value)| byte == value)
}

fn pattern_bytes() -> impl Iterator<Item = u8> {
    (1..=251).cycle()
}
