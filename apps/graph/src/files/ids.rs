//! The ids that a file gives its vertices.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::io::Write;

use unicode_normalization::UnicodeNormalization;

use super::error::Printable;

/// A vertex as its file calls it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Id<'a> {
    /// Decimal digits, with no sign and no leading zero.
    Number(u64),
    /// Any other bytes.
    Name(&'a [u8]),
}

impl Id<'_> {
    /// Appends the id as a field of tab-separated text: byte for byte, unless it holds a tab or a
    /// line break. Then it is quoted as in CSV.
    pub fn write_to(self, out: &mut Vec<u8>) {
        match self {
            Self::Number(number) => write!(out, "{number}").expect("a vector takes any bytes"),
            Self::Name(name) if memchr::memchr3(b'\t', b'\n', b'\r', name).is_none() => {
                out.extend_from_slice(name);
            }
            Self::Name(name) => {
                out.push(b'"');
                for &byte in name {
                    out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')));
                }
                out.push(b'"');
            }
        }
    }
}

/// For messages: control characters and bytes that are not UTF-8 are escaped.
impl Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => Printable(name).fmt(f),
        }
    }
}

impl From<u64> for Id<'_> {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl<'a> From<&'a [u8]> for Id<'a> {
    fn from(text: &'a [u8]) -> Self {
        plain_number(text).map_or(Self::Name(text), Self::Number)
    }
}

impl<'a> From<&'a str> for Id<'a> {
    fn from(text: &'a str) -> Self {
        text.as_bytes().into()
    }
}

/// The number that prints as exactly `text`.
pub(super) fn plain_number(text: &[u8]) -> Option<u64> {
    if text.is_empty() || (text[0] == b'0' && text.len() > 1) {
        return None;
    }
    text.iter().try_fold(0u64, |number, byte| {
        let digit = byte.checked_sub(b'0').filter(|digit| *digit < 10)?;
        number.checked_mul(10)?.checked_add(digit.into())
    })
}

/// The sign and significant digits of a whole number in any spelling, such as `+007` or `7.0`.
pub(super) fn whole_number(text: &[u8]) -> Option<(bool, &[u8])> {
    let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let (digits, rest) = split_digits(unsigned);
    let is_whole = match rest {
        [] | [b',', b'0'] | [b',', b'0', b'0'] => true,
        [b'.', zeros @ ..] => zeros.iter().all(|it| *it == b'0'),
        _ => false,
    };
    (is_whole && !digits.is_empty()).then(|| {
        let digits = without_zeros(digits);
        (text[0] == b'-' && digits != b"0", digits)
    })
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|it| it.is_ascii_digit()).count())
}

fn without_zeros(digits: &[u8]) -> &[u8] {
    &digits[digits[..digits.len() - 1].iter().take_while(|it| **it == b'0').count()..]
}

/// Orders by bytes, but runs of digits by value, with negative numbers first: `-2 -1 9 10 n9 n10`.
pub(super) fn natural_order(left: &[u8], right: &[u8]) -> Ordering {
    let is_negative = |text: &[u8]| matches!(text, [b'-', b'0'..=b'9', ..]);
    let order = match (is_negative(left), is_negative(right)) {
        (true, true) => by_runs(right, left),
        (false, false) => by_runs(left, right),
        (left, right) => right.cmp(&left),
    };
    order.then_with(|| left.cmp(right))
}

/// Where these differ for two texts, they are in [`natural_order`].
pub(super) fn rough_order(mut text: &[u8]) -> u128 {
    let mut key = [0; 16];
    let mut rest = &mut key[..];
    if matches!(text, [b'-', b'0'..=b'9', ..]) {
        return 0;
    }
    // Writing to a slice stops when it is full.
    while let (Some(first), false) = (text.first(), rest.is_empty()) {
        let (digits, after) = split_digits(text);
        if digits.is_empty() {
            let _ = rest.write(&[*first]);
            text = &text[1..];
            continue;
        }
        let digits = without_zeros(digits);
        let len = u8::try_from(digits.len()).unwrap_or(u8::MAX);
        let _ = rest.write(&[b'0', len]);
        if len == u8::MAX {
            break;
        }
        let _ = rest.write(digits);
        text = after;
    }
    u128::from_be_bytes(key)
}

fn by_runs(mut left: &[u8], mut right: &[u8]) -> Ordering {
    while let (Some(a), Some(b)) = (left.first(), right.first()) {
        let order = if a.is_ascii_digit() && b.is_ascii_digit() {
            let (a, b);
            ((a, left), (b, right)) = (split_digits(left), split_digits(right));
            let (a, b) = (without_zeros(a), without_zeros(b));
            (a.len(), a).cmp(&(b.len(), b))
        } else {
            (left, right) = (&left[1..], &right[1..]);
            a.cmp(b)
        };
        if order.is_ne() {
            return order;
        }
    }
    left.len().cmp(&right.len())
}

/// Byte strings, end to end.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Texts {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Texts {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    pub fn push(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len());
    }
}

/// The ids of the vertices `0..len()`, which are in natural order: `9` comes before `10`, and `n9`
/// before `n10`.
#[derive(Clone, Debug)]
pub struct Ids(pub(super) Table);

#[derive(Clone, Debug)]
pub(super) enum Table {
    /// Takes no memory, however many vertices a file declares.
    Range {
        first: u64,
        count: u32,
    },
    Numbers(Vec<u64>),
    Names(Texts),
}

impl Ids {
    /// The number of vertices, which is less than `u32::MAX`.
    pub fn len(&self) -> usize {
        match &self.0 {
            Table::Range { count, .. } => *count as usize,
            Table::Numbers(numbers) => numbers.len(),
            Table::Names(names) => names.len(),
        }
    }

    /// Whether the graph has no vertices.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The id of `vertex`.
    ///
    /// # Panics
    /// If there is no such vertex.
    pub fn get(&self, vertex: u32) -> Id<'_> {
        match &self.0 {
            Table::Range { first, count } => {
                assert!(vertex < *count, "there is no vertex {vertex} among {count}");
                Id::Number(first + u64::from(vertex))
            }
            Table::Numbers(numbers) => Id::Number(numbers[vertex as usize]),
            Table::Names(names) => names.get(vertex as usize).into(),
        }
    }

    /// Every id, in the order of the vertices.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Id<'_>> {
        (0..self.len() as u32).map(|vertex| self.get(vertex))
    }

    /// The vertex that has this id. Where all ids are numbers, `007` and `7.0` find `7`.
    pub fn find<'a>(&self, id: impl Into<Id<'a>>) -> Option<u32> {
        let id = id.into();
        let number = || match id {
            Id::Number(number) => Some(number),
            Id::Name(name) => plain_number(whole_number(name).filter(|it| !it.0)?.1),
        };
        match (&self.0, id) {
            (Table::Range { first, count }, _) => {
                u32::try_from(number()?.checked_sub(*first)?).ok().filter(|it| it < count)
            }
            (Table::Numbers(all), _) => all.binary_search(&number()?).ok().map(|it| it as u32),
            (Table::Names(all), Id::Number(number)) => search(all, number.to_string().as_bytes()),
            (Table::Names(all), Id::Name(name)) => search(all, name).or_else(|| {
                // A terminal sends UTF-8, whatever the file's encoding and form.
                let text = str::from_utf8(name).ok()?;
                let latin_1: Option<Vec<u8>> = text.nfc().map(|it| it.try_into().ok()).collect();
                let forms = [text.nfc().collect(), text.nfd().collect()].map(String::into_bytes);
                forms.iter().chain(&latin_1).find_map(|form| search(all, form))
            }),
        }
    }
}

fn search(names: &Texts, name: &[u8]) -> Option<u32> {
    let (mut low, mut high) = (0, names.len());
    while low < high {
        let middle = low.midpoint(high);
        match natural_order(names.get(middle), name) {
            Ordering::Less => low = middle + 1,
            Ordering::Equal => return Some(middle as u32),
            Ordering::Greater => high = middle,
        }
    }
    None
}
