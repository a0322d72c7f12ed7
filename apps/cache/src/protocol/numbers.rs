//! Numbers as memcached reads them, which is by C's `strtol` and a cast: white space may surround one,
//! and one that fits 64 bits but not its field is cut.

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Whether it has a minus, and its magnitude.
fn magnitude(text: &[u8]) -> Option<(bool, u64)> {
    let text = &text[text.iter().position(|&byte| !is_space(byte))?..];
    let digits = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let (digits, rest) =
        digits.split_at(digits.iter().take_while(|it| it.is_ascii_digit()).count());
    let ends = rest.first().is_none_or(|&byte| byte == 0 || is_space(byte));
    let add = |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
    let sum = digits.iter().try_fold(0, add).filter(|_| ends && !digits.is_empty())?;
    Some((text[0] == b'-', sum))
}

pub fn unsigned(text: &[u8]) -> Option<u64> {
    magnitude(text).filter(|&(has_minus, sum)| !has_minus || sum == 0).map(|(_, sum)| sum)
}

pub fn client_flags(text: &[u8]) -> Option<u32> {
    unsigned(text).map(|number| number as u32)
}

pub fn signed(text: &[u8]) -> Option<i32> {
    let (has_minus, sum) = magnitude(text)?;
    let number = if has_minus { 0i64.checked_sub_unsigned(sum)? } else { sum.try_into().ok()? };
    Some(number as i32)
}

pub fn value_len(text: &[u8]) -> Option<usize> {
    signed(text).filter(|&len| len <= i32::MAX - 2)?.try_into().ok()
}
