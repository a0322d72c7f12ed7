//! Splits text into rows of fields.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2};

use super::error::{Error, Result};
use super::ids::Texts;
use super::spelling::starts_with_spreadsheet_error;

/// As a separator, any run of spaces and tabs.
pub(super) const BLANKS: u8 = b' ';

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub separator: u8,
    pub has_quotes: bool,
}

impl Dialect {
    pub const WORDS: Self = Self { separator: BLANKS, has_quotes: false };

    pub fn is_blanks(self) -> bool {
        self.separator == BLANKS
    }

    /// The first position from `at` on that is not padding.
    fn skip_padding(self, text: &[u8], at: usize) -> usize {
        at + text[at..].iter().take_while(|byte| self.is_padding(**byte)).count()
    }

    #[inline]
    pub fn is_padding(self, byte: u8) -> bool {
        byte == b' ' || (byte == b'\t' && self.separator != b'\t')
    }

    #[inline]
    pub fn is_separator(self, byte: u8) -> bool {
        byte == self.separator || (self.is_blanks() && byte == b'\t')
    }

    #[inline]
    pub fn ends_field(self, byte: u8) -> bool {
        self.is_separator(byte) || byte == b'\n'
    }
}

/// Fields, without their padding and quotes.
#[derive(Clone, Debug, Default)]
pub(super) struct Row {
    pub line: u64,
    fields: Texts,
    are_quoted: Vec<bool>,
}

impl Row {
    /// The fields of one line, if its quotes are in order.
    pub fn of(line: &[u8], number: u64, dialect: Dialect) -> Option<Self> {
        let mut row = Self::default();
        row.split(line, number, dialect).ok()?.map(|_| row)
    }

    pub fn len(&self) -> usize {
        self.fields.len()
    }

    /// The number of fields, without empty ones at the end.
    pub fn width(&self) -> usize {
        (0..self.len()).rfind(|column| !self.get(*column).is_empty()).map_or(0, |last| last + 1)
    }

    /// The number of fields that are not empty.
    pub fn filled(&self) -> usize {
        self.iter().filter(|field| !field.is_empty()).count()
    }

    /// A field that is not there is empty.
    pub fn get(&self, column: usize) -> &[u8] {
        if column < self.len() { self.fields.get(column) } else { b"" }
    }

    pub fn is_quoted(&self, column: usize) -> bool {
        self.are_quoted.get(column) == Some(&true)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.fields.iter()
    }

    /// Whether it holds nothing, or only the rule that is drawn under a header.
    pub fn is_blank(&self) -> bool {
        let is_rule = |it: &[u8]| it.len() >= 3 && it.iter().all(|byte| b"-=+:".contains(byte));
        self.iter().all(|field| field.is_empty() || is_rule(field))
    }

    /// Puts an empty field in front.
    pub fn shift(&mut self) {
        let old = std::mem::take(&mut self.fields);
        [&b""[..]].into_iter().chain(old.iter()).for_each(|field| self.fields.push(field));
        self.are_quoted.insert(0, false);
    }

    pub fn stray_quote() -> Error {
        Error::broken("a quote opens a field here, and none closes it")
            .settled_by("pass --no-quotes if quotes are ordinary characters")
    }

    /// Becomes the first row of `text`, which ends in `\n`. Returns the bytes and lines that the
    /// row takes, or nothing if `text` ends within quotes.
    pub fn split(&mut self, text: &[u8], line: u64, how: Dialect) -> Result<Option<(usize, u64)>> {
        self.line = line;
        self.fields.clear();
        self.are_quoted.clear();
        let (mut at, mut lines) = (0, 1);
        loop {
            at = how.skip_padding(text, at);
            if how.is_blanks() && self.is_over(&text[at..]) {
                return Ok(memchr(b'\n', &text[at..]).map(|len| (at + len + 1, lines)));
            }
            let mut end = None;
            if text[at] == b'"' && how.has_quotes {
                let Some(close) = closing_quote(text, at + 1) else { return Ok(None) };
                let breaks = memchr_iter(b'\n', &text[at..close]).count() as u64;
                end = self.push_quoted(text, at + 1..close, how);
                if end.is_none() && breaks > 0 {
                    return Err(Self::stray_quote().at(line));
                }
                lines += breaks;
            }
            at = end.unwrap_or_else(|| self.push_plain(text, at, how));
            if text[at] == b'\n' {
                return Ok(Some((at + 1, lines)));
            }
            at += 1;
        }
    }

    /// Whether only the line end or a comment is left.
    fn is_over(&self, rest: &[u8]) -> bool {
        rest[0] == b'\n' || (self.len() >= 2 && matches!(rest, [b'#', b' ', ..]))
    }

    /// Returns where the field ends, or nothing if it goes on, as `"Weird Al" Yankovic` does.
    fn push_quoted(&mut self, text: &[u8], inside: Range<usize>, how: Dialect) -> Option<usize> {
        let after = inside.end + 1;
        let end = if how.is_blanks() { after } else { how.skip_padding(text, after) };
        if !how.ends_field(text[end]) {
            return None;
        }
        let inside = &text[inside];
        if inside.contains(&b'"') {
            let mut is_second = true;
            let keeps = |byte: &u8| {
                is_second ^= *byte == b'"';
                is_second
            };
            self.fields.push(&inside.iter().copied().filter(keeps).collect::<Vec<u8>>());
        } else {
            self.fields.push(inside);
        }
        self.are_quoted.push(true);
        Some(end)
    }

    /// Returns where the field ends.
    fn push_plain(&mut self, text: &[u8], at: usize, how: Dialect) -> usize {
        let rest = &text[at..];
        // NetworkX ends a line with a dictionary of the edge's attributes.
        let is_dictionary = self.len() == 2 && matches!(rest, [b'{', b'\'', ..]);
        let len = if is_dictionary {
            memchr(b'\n', rest)
        } else if how.is_blanks() {
            rest.iter().position(|byte| how.ends_field(*byte))
        } else {
            memchr2(how.separator, b'\n', rest)
        };
        let len = len.expect("the text ends in a line end");
        self.fields.push(rest[..len].trim_ascii_end());
        self.are_quoted.push(false);
        at + len
    }
}

/// Two quotes in a row stand for one, and close nothing.
fn closing_quote(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr(b'"', &text[at..])?;
        if text[at + 1] != b'"' {
            return Some(at);
        }
        at += 2;
    }
}

/// How much a line looks like a comment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Remark {
    No,
    /// It starts with `#` or `%`, but so does a hashtag.
    Perhaps,
    Surely,
}

impl Remark {
    pub fn of(line: &[u8]) -> Self {
        let line = line.trim_ascii_start();
        let is_set_apart = || matches!(Self::text(line), [] | [b' ' | b'\n', ..]);
        match line {
            [b'#' | b'%', ..] | [b'/', b'/', ..] if is_set_apart() => Self::Surely,
            [b'#' | b'%', ..] if !starts_with_spreadsheet_error(line) => Self::Perhaps,
            // Markdown's fence, around text that was copied from a page.
            [b'`', b'`', b'`', ..] => Self::Surely,
            _ => Self::No,
        }
    }

    /// A comment without its marks.
    pub fn text(line: &[u8]) -> &[u8] {
        let line = line.trim_ascii_start();
        &line[line.iter().take_while(|byte| b"#%/".contains(byte)).count()..]
    }
}
