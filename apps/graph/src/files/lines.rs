//! A file as numbered lines and rows.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::error::{Error, ErrorKind, Result};
use super::options::Progress;
use super::row::{Dialect, Remark, Row};
use super::source::{self, BLOCK, Block, LONGEST_ROW};

/// The longest time between two calls of a [`Watch`] while something is awaited.
const PATIENCE: Duration = Duration::from_millis(100);

/// Reports progress, and fails if the caller wants to stop.
pub(super) type Watch<'a> = &'a dyn Fn(Progress) -> Result<()>;

/// The text that a table starts with.
pub(super) struct Head {
    pub text: Vec<u8>,
    pub line: u64,
    /// Whether the file ends there.
    pub is_all: bool,
}

/// What a line such as `#rust,go` is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Comments {
    Skipped,
    Rows,
    /// Either, if it has this many fields, or any number for 0.
    Doubted(usize),
}

pub(super) struct Lines<'a> {
    pub name: String,
    blocks: Receiver<Result<Block>>,
    bytes: Arc<AtomicU64>,
    total_bytes: Option<u64>,
    watch: Watch<'a>,
    /// Whole lines, of which those before `at` are done with.
    text: Vec<u8>,
    at: usize,
    number: u64,
    has_ended: bool,
}

impl<'a> Lines<'a> {
    pub fn open(path: &Path, watch: Watch<'a>) -> Result<Self> {
        if path == Path::new("-") {
            return Self::of("standard input", || Ok(io::stdin()), watch);
        }
        let size = fs::metadata(path).ok().filter(|it| it.is_file()).map(|it| it.len());
        let (name, path) = (path.to_string_lossy(), path.to_owned());
        Ok(Self { total_bytes: size, ..Self::of(&name, || File::open(path), watch)? })
    }

    pub fn of<R: Read + 'static>(
        name: &str,
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
        watch: Watch<'a>,
    ) -> Result<Self> {
        let (blocks, bytes) = source::start(open).map_err(|error| error.within(name))?;
        let (name, text) = (name.to_owned(), vec![]);
        Ok(Self {
            name,
            blocks,
            bytes,
            total_bytes: None,
            watch,
            text,
            at: 0,
            number: 1,
            has_ended: false,
        })
    }

    /// The number of the next line.
    pub fn number(&self) -> u64 {
        self.number
    }

    fn report(&self) -> Result<()> {
        (self.watch)(Progress { bytes: self.bytes.load(Relaxed), total_bytes: self.total_bytes })
    }

    /// Some of the lines to come. It is empty only at the end.
    pub fn rest(&mut self) -> Result<&[u8]> {
        self.fill(1)?;
        Ok(&self.text[self.at..])
    }

    /// Enough of what is to come to tell its layout.
    pub fn head(&mut self) -> Result<Head> {
        self.fill(BLOCK)?;
        let rest = &self.text[self.at..];
        let head = &rest[..rest.len().min(BLOCK)];
        let text = match memchr::memrchr(b'\n', head) {
            Some(last) => head[..=last].to_vec(),
            None => [head, b"\n"].concat(),
        };
        Ok(Head { text, line: self.number, is_all: rest.len() < BLOCK })
    }

    pub fn advance(&mut self, bytes: usize, lines: u64) {
        self.at += bytes;
        self.number += lines;
    }

    /// The next line, with its line end.
    pub fn peek(&mut self) -> Result<Option<&[u8]>> {
        let marks = marks_len(self.rest()?);
        self.at += marks;
        Ok(first_line(&self.text[self.at..]))
    }

    /// Moves on to line `number`, or to the end.
    pub fn skip_to(&mut self, number: u64) -> Result<()> {
        while self.number < number
            && let Some(len) = self.peek()?.map(<[u8]>::len)
        {
            self.advance(len, 1);
        }
        Ok(())
    }

    pub fn skip(&mut self) -> Result<()> {
        self.skip_to(self.number + 1)
    }

    /// Takes the next row that is neither blank nor a comment. Returns whether there was one.
    pub fn next(&mut self, dialect: Dialect, comments: Comments, row: &mut Row) -> Result<bool> {
        loop {
            let number = self.number;
            let Some(line) = self.peek()? else { return Ok(false) };
            match (Remark::of(line), comments) {
                (Remark::No, _) | (Remark::Perhaps, Comments::Rows) => {
                    self.split(dialect, row)?;
                    if !row.is_blank() {
                        return Ok(true);
                    }
                }
                (Remark::Perhaps, Comments::Doubted(width))
                    if Row::of(line, number, dialect).is_some_and(|it| {
                        width == 0 || (it.width()..=it.len()).contains(&width)
                    }) =>
                {
                    let cause = "this may be a comment, or start with an id such as a hashtag";
                    return Err(
                        Error::ambiguous(cause, "pass --comments or --no-comments").at(number)
                    );
                }
                _ => self.skip()?,
            }
        }
    }

    /// Takes the row that starts at the next line, whatever it holds.
    pub fn take(&mut self, dialect: Dialect, row: &mut Row) -> Result<()> {
        if self.peek()?.is_some() { self.split(dialect, row) } else { Ok(()) }
    }

    fn split(&mut self, dialect: Dialect, row: &mut Row) -> Result<()> {
        loop {
            let rest = &self.text[self.at..];
            if let Some((bytes, lines)) = row.split(rest, self.number, dialect)? {
                self.advance(bytes, lines);
                return Ok(());
            }
            if self.has_ended || rest.len() > LONGEST_ROW {
                return Err(Row::stray_quote().at(self.number));
            }
            self.fill(2 * rest.len())?;
        }
    }

    fn fill(&mut self, len: usize) -> Result<()> {
        while self.text.len() - self.at < len && !self.has_ended {
            match self.blocks.recv_timeout(PATIENCE) {
                Ok(Ok(Block::Lines(block))) if self.at == self.text.len() => {
                    (self.text, self.at) = (block, 0);
                }
                Ok(Ok(Block::Lines(block))) => {
                    self.text.drain(..std::mem::take(&mut self.at));
                    self.text.extend(block);
                }
                Ok(Ok(Block::End)) => self.has_ended = true,
                Ok(Err(error)) if self.text.is_empty() => return Err(error.within(&self.name)),
                Ok(Err(error)) => {
                    let ahead = memchr::memchr_iter(b'\n', &self.text[self.at..]).count();
                    return Err(error.at(self.number + ahead as u64).within(&self.name));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::new(ErrorKind::Io, "the reader failed"));
                }
            }
            self.report()?;
        }
        Ok(())
    }
}

pub(super) fn first_line(text: &[u8]) -> Option<&[u8]> {
    memchr::memchr(b'\n', text).map(|end| &text[..=end])
}

/// The length of the byte-order marks that `text` starts with. Files that were joined have them
/// in the middle.
pub(super) fn marks_len(text: &[u8]) -> usize {
    3 * text.chunks(3).take_while(|it| *it == "\u{feff}".as_bytes()).count()
}
