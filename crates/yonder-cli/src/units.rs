//! Sizes, rates and times, to and from text.

use std::time::Duration;

/// Parses `4096`, `64k`, `64KiB` or `1.5G`. Units are powers of two; parts of a byte are dropped.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let malformed = || "expected a size such as 4096, 64k, 64KiB or 1.5G".to_owned();
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let unit = parse_unit(unit).ok_or_else(malformed)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    if whole.is_empty() || fraction.is_empty() || fraction.contains('.') {
        return Err(malformed());
    }
    if unit == 1 && fraction.bytes().any(|digit| digit != b'0') {
        return Err("a number of bytes must be whole".to_owned());
    }
    // Horner's rule from the last digit is exact, and stays under ten units.
    let part = fraction.bytes().rfold(0, |sum, digit| (sum + u64::from(digit - b'0') * unit) / 10);
    let size = whole.parse::<u64>().ok().and_then(|n| n.checked_mul(unit)?.checked_add(part));
    size.ok_or_else(|| "the size is too large: it must be under 16 EiB".to_owned())
}

fn parse_unit(unit: &str) -> Option<u64> {
    match unit.to_ascii_lowercase().as_bytes() {
        [] | [b'b'] => Some(1),
        [prefix] | [prefix, b'b'] | [prefix, b'i', b'b'] => {
            let index = b"kmgtpe".iter().position(|known| known == prefix)?;
            Some(1 << (10 * (index + 1)))
        }
        _ => None,
    }
}

/// Parses a positive number of seconds, up to a day.
pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| *seconds >= 1e-9 && *seconds <= 86_400.0);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "expected a number of seconds above 0 and at most 86400".to_owned())
}

/// `1.50 MiB`
pub fn size(bytes: u64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let (value, unit) = scale(bytes as f64, 1024.0, &units);
    if value.fract() == 0.0 { format!("{value} {unit}") } else { show((value, unit)) }
}

/// `2.50 GB/s`, in powers of ten as link speeds are.
pub fn bandwidth(bytes_per_s: f64) -> String {
    show(scale(bytes_per_s, 1000.0, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]))
}

/// `4.20 M/s`
pub fn rate(per_s: f64) -> String {
    show(scale(per_s, 1000.0, &["/s", "k/s", "M/s", "G/s"]))
}

/// `12.3 µs`
pub fn time(seconds: f64) -> String {
    show(scale(seconds * 1e9, 1000.0, &["ns", "µs", "ms", "s"]))
}

/// `1,000,000`
pub fn count(value: i64) -> String {
    match value {
        -999..=999 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), (value % 1000).abs()),
    }
}

/// A number with about three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 0.1].iter().take_while(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}

fn scale<'a>(mut value: f64, step: f64, units: &[&'a str]) -> (f64, &'a str) {
    let mut index = 0;
    while value >= step && index + 1 < units.len() {
        value /= step;
        index += 1;
    }
    (value, units[index])
}

fn show((value, unit): (f64, &str)) -> String {
    format!("{} {unit}", figure(value))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sizes_are_powers_of_two() {
        for (text, bytes) in [
            ("0", 0),
            ("4096", 4096),
            ("12B", 12),
            ("64k", 64 << 10),
            ("64KiB", 64 << 10),
            ("1.5G", 3 << 29),
            ("0.1k", 102),
            ("18446744073709551615", u64::MAX),
            ("15.999999999999999999999999E", u64::MAX),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
    }

    #[test]
    fn malformed_and_overflowing_sizes_are_refused() {
        for text in ["", "k", "-1", "+1", "1.5", "1.", ".5k", "1.2.3k", "1 k", "1x", "1e3", "1é"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
        for text in ["18446744073709551616", "16E", "99999999999T"] {
            assert!(parse_size(text).unwrap_err().contains("too large"), "{text}");
        }
    }

    #[test]
    fn seconds_are_positive_and_finite() {
        assert_eq!(parse_seconds("0.25"), Ok(Duration::from_millis(250)));
        for text in ["0", "-1", "nan", "inf", "1e30", "1e-30", "soon"] {
            assert!(parse_seconds(text).is_err(), "{text}");
        }
    }

    #[test]
    fn figures_get_a_fitting_unit() {
        assert_eq!([size(0), size(4096), size(3 << 19)], ["0 B", "4 KiB", "1.50 MiB"]);
        assert_eq!([time(12.34e-6), time(2e-9), time(1500.0)], ["12.3 µs", "2.00 ns", "1500 s"]);
        assert_eq!([bandwidth(2.5e9), rate(120e3)], ["2.50 GB/s", "120 k/s"]);
        assert_eq!([count(999), count(1_002_030), count(-1000)], ["999", "1,002,030", "-1,000"]);
    }

    proptest! {
        #[test]
        fn fractions_agree_with_wide_arithmetic(whole: u32, thousandths in 0..1000u32) {
            let exact = ((u128::from(whole) * 1000 + u128::from(thousandths)) << 30) / 1000;
            let parsed = parse_size(&format!("{whole}.{thousandths:03}G"));
            prop_assert_eq!(parsed.map(u128::from), Ok(exact));
        }
    }
}
