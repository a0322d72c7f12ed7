//! Decides which id a field spells.

use super::error::{Error, Result, quote};
use super::ids::{Id, plain_number, whole_number};
use super::options::IdKind;
use super::weight::is_number;

/// Floating point holds every whole number below this.
const EXACT: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Spelling {
    /// As the caller said.
    Given(IdKind),
    /// The first rows have numbers, so anything else is suspect. `7.0` is `7`, and `007` stays.
    Numbers {
        /// Whether they all end in `.000`, which might otherwise set thousands apart.
        have_thousandths: bool,
    },
    /// The first rows have names.
    Names,
}

impl Spelling {
    /// Numbers, if most of `fields` are.
    pub fn of<'a>(fields: impl Iterator<Item = &'a [u8]>, given: Option<IdKind>) -> Self {
        let (mut numbers, mut names, mut have_thousandths) = (0, 0, true);
        for field in fields.filter(|it| !is_missing(it)) {
            *(if is_whole(field) { &mut numbers } else { &mut names }) += 1;
            have_thousandths &= field.ends_with(b".000");
        }
        let guess = if numbers > names { Self::Numbers { have_thousandths } } else { Self::Names };
        given.map_or(guess, Self::Given)
    }

    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Numbers { .. } | Self::Given(IdKind::Numbers))
    }

    /// Whether `field` stands for no id at all.
    pub fn is_missing(self, field: &[u8], is_quoted: bool) -> bool {
        let is_literal = self == Self::Given(IdKind::Names) || (is_quoted && !self.is_numeric());
        field.is_empty() || (!is_literal && is_missing(field))
    }

    /// `spare` holds the id if it has to be spelled anew.
    pub fn id<'a>(self, field: &'a [u8], spare: &'a mut Vec<u8>) -> Result<Id<'a>> {
        if let Some(number) = plain_number(field) {
            return Ok(Id::Number(number));
        }
        if self == Self::Given(IdKind::Names) {
            return Ok(Id::Name(field));
        }
        if self != Self::Given(IdKind::Numbers) && is_rounded(field) {
            let cause = format!("the id {} was rounded, so ids may have merged", quote(field));
            return Err(Error::ambiguous(cause, "save ids as text, or pass --ids names"));
        }
        if self == Self::Names {
            return name(field);
        }
        if let Some(number) = scientific(field) {
            return Ok(Id::Number(number));
        }
        let is_given = self == Self::Given(IdKind::Numbers);
        if self == (Self::Numbers { have_thousandths: false }) && field.ends_with(b".000") {
            let cause = format!("in the id {}, the point may set thousands apart", quote(field));
            return Err(Error::ambiguous(
                cause,
                "pass --ids names, or --ids numbers if it does not",
            ));
        }
        match whole_number(field).filter(|_| is_given || field[0] != b'+') {
            Some(_) if !is_given && is_padded(field) => Ok(Id::Name(field)),
            Some((is_negative, digits)) => {
                spare.clear();
                spare.extend(is_negative.then_some(b'-').iter().chain(digits));
                Ok(spare.as_slice().into())
            }
            None => Err(Error::ambiguous(
                format!("the id {} is not a whole number, unlike the others", quote(field)),
                "correct it, or pass --ids names",
            )),
        }
    }
}

fn name(field: &[u8]) -> Result<Id<'_>> {
    if field.iter().any(|byte| *byte < b' ' && !b"\t\n".contains(byte)) {
        let cause = format!("the id {} holds a control character", quote(field));
        return Err(Error::ambiguous(cause, "correct it, or pass --ids names"));
    }
    Ok(Id::Name(field))
}

pub(super) fn is_whole(field: &[u8]) -> bool {
    (whole_number(field).is_some() && field[0] != b'+') || scientific(field).is_some()
}

pub(super) fn is_fraction(field: &[u8]) -> bool {
    is_number(field)
        && !is_whole(field)
        && field[0] != b'+'
        && field.iter().any(|it| b".,".contains(it))
}

/// Whether a whole number has leading zeros.
fn is_padded(field: &[u8]) -> bool {
    matches!(field, [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..])
}

/// The digits before the exponent and the value of a number such as `1.5e+07`. Without its plus
/// sign it could be a hexadecimal name.
fn exponential(field: &[u8]) -> Option<(usize, f64)> {
    let plus = field.iter().position(|byte| *byte == b'+')?;
    let [digits @ .., b'e' | b'E'] = &field[..plus] else { return None };
    let value = str::from_utf8(field).ok()?.replace(',', ".").parse().ok()?;
    Some((digits.iter().filter(|it| it.is_ascii_digit()).count(), value))
}

/// R writes 100000 as `1e+05`, and NumPy writes 1 as `1.000000000000000000e+00`.
fn scientific(field: &[u8]) -> Option<u64> {
    let (_, value) = exponential(field)?;
    (value.fract() == 0.0 && (0.0..EXACT as f64).contains(&value)).then_some(value as u64)
}

/// Excel keeps six digits of a number that has twelve or more, and pandas keeps 53 bits.
fn is_rounded(field: &[u8]) -> bool {
    if let Some((digits, value)) = exponential(field) {
        return value >= EXACT as f64 || (value >= 1e11 && digits < 12);
    }
    field.strip_suffix(b".0").and_then(plain_number).is_some_and(|it| it >= EXACT)
}

/// Whether it is what some program writes for a missing value.
pub(super) fn is_missing(field: &[u8]) -> bool {
    matches!(
        field,
        b"" | b"NA" | b"N/A" | b"n/a" | b"<NA>" | b"NaN" | b"nan" | b"NULL" | b"null" | b"\\N"
    ) || starts_with_spreadsheet_error(field)
}

/// `#N/A` or `#REF!`, in any language.
pub(super) fn starts_with_spreadsheet_error(text: &[u8]) -> bool {
    const NOT_AVAILABLE: [&str; 7] = ["N/A", "NV", "N/D", "N/B", "I/T", "YOK", "Н/Д"];
    let Some(rest) = text.strip_prefix(b"#") else { return false };
    let word = rest.split(|byte| b"\t\n ,;|".contains(byte)).next().unwrap_or_default();
    let is_shouted =
        matches!(word, [_, _, _, .., b'!' | b'?']) && !word.iter().any(u8::is_ascii_lowercase);
    is_shouted || NOT_AVAILABLE.iter().any(|it| it.as_bytes() == word)
}
