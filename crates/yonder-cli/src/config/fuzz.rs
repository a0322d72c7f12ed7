//! The configuration file, and the sizes and times that it shares with the command line.

use yonder_fuzz::Fuzz;

use super::tests::{SAMPLE, parse};
use crate::units::{parse_seconds, parse_size, size};

/// An error names a line that exists, and a file reads the same with a mark and CRLF.
#[test]
fn files() {
    let inline =
        "qos = 'off'\ntenants = { a = { users = [0x10, 'b'], memory = 4096 }, 'b c'.weight = 2 }";
    Fuzz::from([SAMPLE, inline]).mutations(500).most_bytes(16 << 20).run(|input| {
        let Ok(text) = str::from_utf8(input) else { return false };
        let parsed = parse(text);
        if let Err(error) = &parsed {
            let error = error.to_string();
            let line = error
                .strip_prefix("/etc/yonder/a.toml, line ")
                .and_then(|rest| rest.split_once(':'));
            let line: usize = line.and_then(|line| line.0.parse().ok()).expect(&error);
            assert!((1..=text.split('\n').count()).contains(&line), "{error}");
        }
        // A string of several lines keeps its own line ends.
        if !["\r", "\u{feff}", "'''", "\"\"\""].iter().any(|special| text.contains(special)) {
            let windows = parse(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
            assert_eq!(format!("{:?}", windows.ok()), format!("{:?}", parsed.as_ref().ok()));
        }
        parsed.is_ok()
    });
}

#[test]
fn sizes_and_seconds() {
    Fuzz::from(["4096", "64KiB", "1.5G", "15.999E", "0.25", "1e-3"]).run(|input| {
        let text = String::from_utf8_lossy(input);
        let (bytes, time) = (parse_size(&text), parse_seconds(&text));
        if let Ok(bytes) = bytes {
            let (number, unit) =
                text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
            let power =
                unit.to_lowercase().chars().next().map_or(0, |it| "bkmgtpe".find(it).unwrap());
            let roughly = number.parse::<f64>().unwrap() * 1024_f64.powi(power as i32);
            assert!((roughly - bytes as f64).abs() <= 1.0 + roughly * 1e-12);
            let shown = parse_size(&size(bytes).replace(' ', ""));
            assert!(
                shown.is_ok_and(|shown| shown.abs_diff(bytes) <= bytes / 100) || bytes > 15 << 60
            );
        }
        if let Ok(time) = time {
            assert!(!time.is_zero() && time.as_secs() <= 86_400);
        }
        bytes.is_ok() || time.is_ok()
    });
}
