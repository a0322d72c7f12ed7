//! Turns a file into blocks of whole lines, on a thread of its own.
//!
//! The thread overlaps reading and decompression with parsing, and lets the caller be interrupted
//! while a pipe is silent.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use flate2::read::MultiGzDecoder;

use super::error::{Error, Result};
use super::foreign;
use super::utf16::Utf16;

pub(super) const BLOCK: usize = 256 << 10;
pub(super) const LONGEST_ROW: usize = 64 << 20;

pub(super) enum Block {
    /// Whole lines, each of which ends in `\n`.
    Lines(Vec<u8>),
    End,
}

/// Returns the blocks, and the count of the bytes that have been read.
pub(super) fn start<R: Read + 'static>(
    open: impl FnOnce() -> io::Result<R> + Send + 'static,
) -> Result<(Receiver<Result<Block>>, Arc<AtomicU64>)> {
    let ((sender, blocks), bytes) = (sync_channel(4), Arc::<AtomicU64>::default());
    let count = bytes.clone();
    let work = move || {
        let file = open().map_err(|error| Error::io(&error));
        let text = file.and_then(|file| decode(Box::new(Counted(file, count))));
        let _ = sender.send(text.and_then(|text| send_lines(text, &sender)));
    };
    let thread = std::thread::Builder::new().name("yonder-read".into());
    thread.spawn(work).map_err(|error| Error::io(&error))?;
    Ok((blocks, bytes))
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        self.1.fetch_add(len as u64, Relaxed);
        Ok(len)
    }
}

struct Gzip(MultiGzDecoder<Box<dyn Read>>);

impl Read for Gzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => damaged("the gzip data is cut short"),
            io::ErrorKind::InvalidInput => damaged(&format!("the gzip data is damaged: {error}")),
            _ => error,
        })
    }
}

pub(super) fn damaged(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

/// Undoes gzip and UTF-16. Any other encoding stays as it is, since ids are only bytes.
fn decode(file: Box<dyn Read>) -> Result<Box<dyn Read>> {
    let (mut start, mut file) = peek(file)?;
    if start.starts_with(b"\x1f\x8b") {
        (start, file) = peek(Box::new(Gzip(MultiGzDecoder::new(file))))?;
    }
    foreign::refuse_container(&start)?;
    if let Some(unit) = Utf16::byte_order(&start) {
        (start, file) = peek(Box::new(Utf16::new(file, unit)))?;
    }
    foreign::refuse_binary(&start)?;
    Ok(file)
}

fn peek(mut file: Box<dyn Read>) -> Result<(Vec<u8>, Box<dyn Read>)> {
    const LEN: usize = 512;
    let mut start = vec![];
    file.by_ref().take(LEN as u64).read_to_end(&mut start).map_err(|error| Error::io(&error))?;
    // A terminal reports its end only once.
    let rest = if start.len() < LEN { Box::new(io::empty()) } else { file };
    Ok((start.clone(), Box::new(Cursor::new(start).chain(rest))))
}

/// Returns the last block.
fn send_lines(mut text: Box<dyn Read>, sender: &SyncSender<Result<Block>>) -> Result<Block> {
    let (mut block, mut follows_return) = (vec![], false);
    loop {
        let old = block.len();
        block.reserve(BLOCK);
        let outcome = text.by_ref().take(BLOCK as u64).read_to_end(&mut block);
        unify_line_ends(&mut block, old, &mut follows_return);
        if let Some(last) = memchr::memrchr(b'\n', &block[old..]) {
            let rest = block.split_off(old + last + 1);
            if sender.send(Ok(Block::Lines(std::mem::replace(&mut block, rest)))).is_err() {
                return Err(Error::interrupted());
            }
        }
        if outcome.map_err(|error| Error::io(&error))? < BLOCK {
            break;
        }
        if block.len() > LONGEST_ROW {
            return Err(Error::broken(format!("the line is over {} MiB long", LONGEST_ROW >> 20)));
        }
    }
    // DOS marked the end of a file with Ctrl-Z.
    block.pop_if(|last| *last == 0x1a);
    if !block.is_empty() {
        block.push(b'\n');
        let _ = sender.send(Ok(Block::Lines(block)));
    }
    Ok(Block::End)
}

/// Turns `\r\n` and `\r` into `\n`, from `start` on.
fn unify_line_ends(block: &mut Vec<u8>, start: usize, follows_return: &mut bool) {
    if !*follows_return && memchr::memchr(b'\r', &block[start..]).is_none() {
        return;
    }
    let (text, mut len, mut after) = (&mut block[start..], 0, *follows_return);
    for at in 0..text.len() {
        let byte = text[at];
        text[len] = if byte == b'\r' { b'\n' } else { byte };
        len += usize::from(!(after & (byte == b'\n')));
        after = byte == b'\r';
    }
    *follows_return = after;
    block.truncate(start + len);
}
