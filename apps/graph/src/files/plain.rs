//! The short cut for lines whose ids are plain numbers.
//!
//! It refuses nothing. It stops at the first line that it is not sure of, and leaves that to the
//! general reader.

use super::row::Dialect;

/// How many edges are handed on at once. They stay in the first-level cache.
const BATCH: usize = 1024;

/// What a field must hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Source,
    Target,
    Weight,
    Other,
    Empty,
}

/// The edges of consecutive lines.
#[derive(Debug, Default)]
pub(super) struct Batch {
    pub ends: Vec<[u64; 2]>,
    /// Empty, unless a field has that role.
    pub weights: Vec<f64>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Scanner<'a> {
    pub dialect: Dialect,
    pub roles: &'a [Role],
    /// Whether a point in a weight is known to be the decimal mark.
    pub has_points: bool,
}

impl Scanner<'_> {
    /// Replaces `batch` with the first lines of `text`, and returns their length.
    pub fn scan(self, text: &[u8], batch: &mut Batch) -> usize {
        batch.ends.clear();
        batch.weights.clear();
        // The compiler makes a loop of its own for the commonest roles.
        const PAIR: &[Role] = &[Role::Source, Role::Target];
        match self.roles {
            PAIR => Scanner { roles: PAIR, ..self }.lines(text, batch),
            _ => self.lines(text, batch),
        }
    }

    #[inline(always)]
    fn lines(self, text: &[u8], batch: &mut Batch) -> usize {
        let mut at = 0;
        while batch.ends.len() < BATCH
            && let Some((ends, weight, next)) = self.line(text, at)
        {
            batch.ends.push(ends);
            if let Some(weight) = weight {
                batch.weights.push(weight);
            }
            at = next;
        }
        at
    }

    #[inline(always)]
    fn line(self, text: &[u8], mut at: usize) -> Option<([u64; 2], Option<f64>, usize)> {
        let (mut ends, mut weight) = ([0; 2], None);
        for (column, role) in self.roles.iter().enumerate() {
            while self.dialect.is_padding(*text.get(at)?) {
                at += 1;
            }
            match role {
                Role::Source => (ends[0], at) = number(text, at)?,
                Role::Target => (ends[1], at) = number(text, at)?,
                Role::Weight => (weight, at) = self.weight(text, at)?,
                Role::Other => at = self.other(text, at)?,
                Role::Empty => {}
            }
            if column + 1 < self.roles.len() {
                self.dialect.is_separator(*text.get(at)?).then_some(())?;
                at += 1;
            }
        }
        while *text.get(at)? != b'\n' {
            self.dialect.is_padding(text[at]).then_some(())?;
            at += 1;
        }
        Some((ends, weight, at + 1))
    }

    fn field(self, text: &[u8], at: usize) -> Option<&[u8]> {
        let len = text[at..].iter().position(|byte| self.dialect.ends_field(*byte))?;
        Some(&text[at..at + len])
    }

    fn weight(self, text: &[u8], at: usize) -> Option<(Option<f64>, usize)> {
        let field = self.field(text, at)?;
        let is_sure =
            field.first()?.is_ascii_digit() && (self.has_points || !field.contains(&b'.'));
        let weight: f64 = str::from_utf8(field).ok()?.parse().ok()?;
        (is_sure && weight.is_finite()).then_some((Some(weight), at + field.len()))
    }

    /// Passes over a field that can be neither quoted, a comment nor a dictionary.
    fn other(self, text: &[u8], at: usize) -> Option<usize> {
        let field = self.field(text, at)?;
        let is_sure = match field {
            [] => !self.dialect.is_blanks(),
            b"{}" => at > 0 && text[at - 1] != b'\n',
            [first, ..] => first.is_ascii_alphanumeric() || *first == b'-',
        };
        is_sure.then_some(at + field.len())
    }
}

/// The number at `at`, unless it has a leading zero, and where it ends.
#[inline(always)]
fn number(text: &[u8], at: usize) -> Option<(u64, usize)> {
    let (mut value, mut len) = digits(text, at)?;
    if len == 0 || ((text[at] == b'0') & (len > 1)) {
        return None;
    }
    let mut end = at + len;
    while len == 8 {
        let more;
        (more, len) = digits(text, end)?;
        value = value.checked_mul(10u64.pow(len as u32))?.checked_add(more)?;
        end += len;
    }
    Some((value, end))
}

/// The value and count of up to eight digits, with no branch on the count.
#[inline(always)]
fn digits(text: &[u8], at: usize) -> Option<(u64, usize)> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let word = u64::from_le_bytes(*text.get(at..)?.first_chunk()?) ^ (0x30 * EACH);
    // A carry can spoil only the bytes after one that is no digit.
    let others = (word.wrapping_add(0x76 * EACH) | word) & (0x80 * EACH);
    let len = others.trailing_zeros() / 8;
    let word = word.unbounded_shl(64 - 8 * len);
    // Each step joins neighbours: digits to pairs, pairs to fours, and fours to the number.
    let word = (word.wrapping_mul((10 << 8) + 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let word = (word.wrapping_mul((100 << 16) + 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some((word.wrapping_mul((10_000 << 32) + 1) >> 32, len as usize))
}
