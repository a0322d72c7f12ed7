//! Results for standard output and notes for standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Error, Result};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// Starts the line that says why the program failed.
pub const ERROR_PREFIX: &str = "error: ";

/// Whoever read standard output has seen enough, which is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct ClosedPipe;

/// Prints a line of results.
pub fn print(line: impl Display) -> Result<()> {
    writeln!(io::stdout(), "{line}").map_err(stdout_error)
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

pub fn stdout_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => Error::new(error).context("cannot write to standard output"),
    }
}

/// Prints a line to standard error, in one write so that processes don't mix their lines.
pub fn note(line: impl Display) {
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Whether a character would break a line, reorder it or command a terminal.
pub fn is_dangerous(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out such characters.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_dangerous(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Text in aligned columns.
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<const N: usize>(
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        Self::of_any_width(headings.map(str::to_owned).into(), rows.into_iter().map(Vec::from))
    }

    /// Each row must be as long as `headings`.
    pub fn of_any_width(headings: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> Self {
        let rows = rows.map(|row| row.iter().map(|cell| escape(cell)).collect());
        Self { rows: [headings].into_iter().chain(rows).collect() }
    }

    pub fn plain(&self) -> String {
        let lines = self.padded().map(|cells| cells.join("  ").trim_end().to_owned());
        lines.collect::<Vec<_>>().join("\n")
    }

    pub fn markdown(&self) -> String {
        let mut rows: Vec<_> = self.padded().collect();
        rows.insert(1, self.widths().into_iter().map(|width| "-".repeat(width)).collect());
        let lines = rows.iter().map(|cells| format!("| {} |", cells.join(" | ")));
        lines.collect::<Vec<_>>().join("\n")
    }

    fn widths(&self) -> Vec<usize> {
        let width = |i: usize| self.rows.iter().map(|row| row[i].width()).fold(0, usize::max);
        (0..self.rows[0].len()).map(width).collect()
    }

    fn padded(&self) -> impl Iterator<Item = Vec<String>> {
        let widths = self.widths();
        self.rows.iter().map(move |row| {
            let cells = row.iter().zip(&widths);
            cells.map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width())).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_dangerous_characters_are_escaped() {
        assert_eq!(escape("a\n\x1b[2J\u{202e}"), r"a\n\u{1b}[2J\u{202e}");
        assert_eq!(escape("naïve \"名前\" 🐳"), "naïve \"名前\" 🐳");
    }

    #[test]
    fn columns_align_by_display_width() {
        let rows = [["名前", "1"], ["a\tb", "22"]].map(|row| row.map(str::to_owned));
        let table = Table::new(["N", "S"], rows);
        assert_eq!(table.plain(), "N     S\n名前  1\na\\tb  22");
        assert_eq!(table.markdown(), "| N    | S  |\n| ---- | -- |\n| 名前 | 1  |\n| a\\tb | 22 |");
    }
}
