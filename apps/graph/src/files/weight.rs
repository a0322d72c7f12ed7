//! Reads weights, with a decimal point or a decimal comma.

use std::borrow::Cow;

use super::error::{Error, ErrorKind, Result, quote};
use super::options::Options;
use super::row::Dialect;

/// How a file writes its numbers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Notation {
    /// Unless no number has shown it.
    has_comma: Option<bool>,
    /// Spreadsheets separate fields with semicolons where the comma is the decimal mark.
    has_semicolons: bool,
}

impl Notation {
    pub const POINT: Self = Self { has_comma: Some(false), has_semicolons: false };

    /// Goes by the first of `fields` that can be read in only one way.
    pub fn of<'a>(
        mut fields: impl Iterator<Item = &'a [u8]>,
        dialect: Dialect,
        options: &Options,
    ) -> Self {
        let shown = fields.find_map(|field| match (parse(field, false), parse(field, true)) {
            (Some(_), None) => Some(false),
            (None, Some(_)) => Some(true),
            _ => None,
        });
        Self {
            has_comma: options.has_decimal_comma.or(shown),
            has_semicolons: dialect.separator == b';',
        }
    }

    /// Whether a point is sure to be a decimal point.
    pub fn has_points(self) -> bool {
        self.has_comma == Some(false)
    }

    /// The first number with a decimal mark settles it for those after it.
    pub fn number(&mut self, field: &[u8]) -> Result<f64> {
        const REMEDY: &str = "pass --decimal point or --decimal comma";
        if let Some(value) = self.has_comma.and_then(|has_comma| parse(field, has_comma)) {
            return Ok(value);
        }
        let (value, has_comma) = match (parse(field, false), parse(field, true)) {
            (None, None) => {
                return Err(refuse(format!("the weight {} is not a number", quote(field))));
            }
            _ if self.has_comma.is_some() => {
                let cause = format!("{} has another decimal mark than the file", quote(field));
                return Err(Error::ambiguous(cause, format!("correct it, or {REMEDY}")));
            }
            (Some(point), None) => (point, false),
            (None, Some(comma)) => (comma, true),
            (Some(point), Some(comma)) => match (self.has_semicolons, field.contains(&b',')) {
                _ if point.to_bits() == comma.to_bits() => return Ok(point),
                (false, false) => (point, false),
                (true, true) => (comma, true),
                _ => {
                    let cause = format!("{} may be {point} or {comma}", quote(field));
                    return Err(Error::ambiguous(cause, REMEDY));
                }
            },
        };
        self.has_comma = Some(has_comma);
        Ok(value)
    }

    pub fn weight(&mut self, field: &[u8]) -> Result<f64> {
        let field = if field.starts_with(b"{") { attribute(field) } else { field };
        if field.is_empty() {
            return Err(missing("the edge has no weight"));
        }
        let fault = match self.number(field)? {
            value if value < 0.0 => "is negative",
            value if value.is_nan() => "is not a number",
            value if value.is_infinite() => "is infinite",
            value => return Ok(value.abs()),
        };
        Err(refuse(format!("the weight {} {fault}", quote(field))))
    }
}

fn refuse(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Weight, cause)
        .settled_by("correct it, or pass --unit-weights to let every edge weigh 1")
}

pub(super) fn missing(cause: impl Into<String>) -> Error {
    refuse(cause).settled_by("pass --unit-weights to let every edge weigh 1")
}

/// Whether it is a number with either decimal mark.
pub(super) fn is_number(field: &[u8]) -> bool {
    field.iter().any(u8::is_ascii_digit) && parse(field, false).or(parse(field, true)).is_some()
}

/// The weight in a dictionary of NetworkX's, such as `{'weight': 2.5}`.
fn attribute(dictionary: &[u8]) -> &[u8] {
    const KEY: &[u8] = b"'weight':";
    let Some(at) = memchr::memmem::find(dictionary, KEY) else { return b"" };
    let mut values = dictionary[at + KEY.len()..].split(|byte| b",}".contains(byte));
    let value = values.next().unwrap_or_default().trim_ascii();
    let inside = value.strip_prefix(b"np.float64(").or(value.strip_prefix(b"np.int64("));
    inside.and_then(|it| it.strip_suffix(b")")).unwrap_or(value)
}

/// Thousands may be set apart, by the other mark, a space or an apostrophe.
fn parse(field: &[u8], has_comma: bool) -> Option<f64> {
    // In Windows' code pages, the space between thousands is a byte that UTF-8 does not have.
    let latin_1 = |_| field.iter().map(|byte| char::from(*byte)).collect();
    let text = &*str::from_utf8(field).map_or_else(latin_1, Cow::Borrowed);
    let (mark, other) = if has_comma { (',', '.') } else { ('.', ',') };
    if !has_comma && let Ok(value) = text.parse() {
        return Some(value);
    }
    let (sign, text) = text.strip_prefix(['-', '\u{2212}']).map_or(("", text), |it| ("-", it));
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<&str> =
        whole.split([other, ' ', '\'', '’', '\u{92}', '\u{a0}', '\u{202f}']).collect();
    if let [first, rest @ ..] = &groups[..]
        && !rest.is_empty()
    {
        let is_group = |it: &&str| it.len() == 3 && it.bytes().all(|it| it.is_ascii_digit());
        if !(1..=3).contains(&first.len()) || first.starts_with('0') || !rest.iter().all(is_group) {
            return None;
        }
    }
    let point = if text.contains(mark) { "." } else { "" };
    format!("{sign}{}{point}{fraction}", groups.concat()).parse().ok()
}
