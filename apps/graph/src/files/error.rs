//! Why a graph was refused.

use std::fmt::{self, Display, Write};
use std::io;

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file could not be opened or read.
    Io,
    /// The file is damaged, or is not what it declares.
    Broken,
    /// The file can be read in more than one way.
    Ambiguous,
    /// A weight is needed, and is missing, negative or not a finite number.
    Weight,
    /// There are more vertices than 32 bits can number, or more edges than memory holds.
    TooLarge,
    /// The progress callback asked to stop.
    Interrupted,
}

/// A refusal: where, why, and what settles it. It prints as `FILE, line N: CAUSE; REMEDY`.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    file: Option<String>,
    line: Option<u64>,
    cause: String,
    remedy: Option<String>,
}

pub(super) type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// What kind of refusal this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file's name, unless the graph came from memory.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The line, counted from 1, if one is to blame.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }

    /// What settles it. A flag in it, such as `--no-header`, stands for a field of
    /// [`Options`](super::Options).
    pub fn remedy(&self) -> Option<&str> {
        self.0.remedy.as_deref()
    }

    pub(super) fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, file: None, line: None, cause: cause.into(), remedy: None }))
    }

    pub(super) fn broken(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Broken, cause)
    }

    pub(super) fn ambiguous(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(ErrorKind::Ambiguous, cause).settled_by(remedy)
    }

    pub(super) fn io(error: &io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string())
    }

    pub(super) fn settled_by(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy = Some(remedy.into());
        self
    }

    pub(super) fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// Adds a flag to the remedy.
    pub(super) fn or_by(self, flag: &str) -> Self {
        let remedy = self.remedy().map_or(format!("pass {flag}"), |it| format!("{it}, or {flag}"));
        self.settled_by(remedy)
    }

    pub(super) fn at_any(self, line: Option<u64>) -> Self {
        line.into_iter().fold(self, Self::at)
    }

    /// Blames `line`, unless the error has its place already.
    pub(super) fn at(mut self, line: u64) -> Self {
        if self.0.file.is_none() {
            self.0.line.get_or_insert(line);
        }
        self
    }

    /// Blames `file`, unless the error has one already.
    pub(super) fn within(mut self, file: &str) -> Self {
        self.0.file.get_or_insert_with(|| file.to_owned());
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = self.file() {
            write!(f, "{}", Printable(file.as_bytes()))?;
            self.line().map_or(Ok(()), |line| write!(f, ", line {line}"))?;
            f.write_str(": ")?;
        }
        f.write_str(&self.0.cause)?;
        self.remedy().map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

impl std::error::Error for Error {}

/// Prints a user's bytes with nothing in them that a terminal would act on.
pub(super) struct Printable<'a>(pub &'a [u8]);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for letter in chunk.valid().chars() {
                match letter {
                    '"' | '\'' | '\\' => f.write_char(letter)?,
                    _ => write!(f, "{}", letter.escape_debug())?,
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// The start of a user's text, in quotes, for a message.
pub(super) fn quote(text: &[u8]) -> String {
    const MOST: usize = 60;
    let dots = if text.len() > MOST { "..." } else { "" };
    format!("`{}{dots}`", Printable(&text[..text.len().min(MOST)]))
}
