//! Ids that differ in their bytes, and may yet mean one vertex.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::HashMap;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::builder::EdgeList;
use super::error::{Error, Result, quote};
use super::ids::{Id, Table, whole_number};
use super::keys::Keys;
use super::options::IdKind;

#[derive(Default)]
pub(super) struct Twins {
    /// Whether the caller has said that only bytes count.
    is_literal: bool,
    /// The keys of names with accents, by their composed form.
    composed: HashMap<Box<str>, u32>,
    /// Names such as `007`, and the line where each was first met.
    numerals: Vec<(Box<[u8]>, u64)>,
}

impl Twins {
    pub fn new(kind: Option<IdKind>) -> Self {
        Self { is_literal: kind == Some(IdKind::Names), ..Self::default() }
    }

    /// An accent may be part of its letter or follow it, as on macOS. The first spelling is kept.
    #[inline]
    pub fn key(&mut self, keys: &mut Keys, id: Id, line: u64) -> Result<u32> {
        let (Id::Name(name), false) = (id, self.is_literal) else { return keys.of(id) };
        if !name.is_ascii()
            && let Ok(text) = str::from_utf8(name)
        {
            let form = if is_nfc(text) { Cow::Borrowed(text) } else { text.nfc().collect() };
            if let Some(key) = self.composed.get(&*form) {
                return Ok(*key);
            }
            return Ok(*self.composed.entry(form.into()).or_insert(keys.of(id)?));
        }
        let (new, key) = (keys.next_key()?, keys.of(id)?);
        if key == new && canonical(name).is_some_and(|it| it != name) {
            self.numerals.push((name.into(), line));
        }
        Ok(key)
    }

    /// The ids so far were listed one by one, so they are meant to differ.
    pub fn forgive(&mut self) {
        self.numerals.clear();
    }

    /// Refuses two spellings of a number, and points out names that look alike.
    pub fn check(self, graph: &mut EdgeList) -> Result<()> {
        let mut seen = HashMap::<Vec<u8>, &[u8]>::default();
        for (name, line) in &self.numerals {
            let Some(number) = canonical(name) else { continue };
            let plain = graph.ids.find(&number[..]).map(|_| &number[..]);
            if let Some(other) = seen.insert(number.clone(), name).or(plain) {
                let cause =
                    format!("{} and {} may be one vertex or two", quote(name), quote(other));
                return Err(Error::ambiguous(cause, "pass --ids numbers or --ids names").at(*line));
            }
        }
        if let (Table::Names(names), false) = (&graph.ids.0, self.is_literal) {
            let hasher = foldhash::fast::RandomState::default();
            // Single letters in either case are common, and meant.
            let words = names.iter().filter(|it| it.len() > 1);
            let mut looks: Vec<_> =
                words.filter_map(|it| Some((hasher.hash_one(look(it)?), it))).collect();
            looks.sort_unstable();
            let pairs =
                looks.windows(2).filter(|it| it[0].0 == it[1].0).map(|it| [it[0].1, it[1].1]);
            let pair = pairs.filter(|[one, other]| look(one) == look(other)).min();
            graph.notes.extend(pair.map(|pair| pair.map(quote)).map(|[one, other]| {
                format!("{one} and {other} look alike, but are different vertices")
            }));
        }
        Ok(())
    }
}

/// A whole number as Rust prints it.
fn canonical(name: &[u8]) -> Option<Vec<u8>> {
    let (is_negative, digits) = whole_number(name)?;
    Some([if is_negative { &b"-"[..] } else { b"" }, digits].concat())
}

/// A name without its case, its letters' width, and stray spaces and full stops.
fn look(name: &[u8]) -> Option<String> {
    let text = str::from_utf8(name).ok()?;
    let text = if text.is_ascii() { Cow::Borrowed(text) } else { text.nfkc().collect() };
    Some(text.trim_matches([' ', '.', '\u{200b}', '\u{feff}']).to_lowercase())
}
