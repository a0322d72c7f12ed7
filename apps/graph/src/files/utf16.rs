//! Converts UTF-16, which Excel and PowerShell write, to UTF-8.

use std::io::{self, BufReader, Cursor, Read};

use super::source::damaged;

type ByteOrder = fn([u8; 2]) -> u16;

pub(super) struct Utf16 {
    file: BufReader<Box<dyn Read>>,
    unit: ByteOrder,
    text: Cursor<String>,
    /// Held back until the text before it has been read, so that it gets the right line.
    error: Option<io::Error>,
}

impl Utf16 {
    /// By the byte-order mark, or else by the zeros that ASCII has in every other byte.
    pub fn byte_order(start: &[u8]) -> Option<ByteOrder> {
        match start {
            [0xff, 0xfe, ..] | [1..=127, 0, 1..=127, 0, ..] => Some(u16::from_le_bytes),
            [0xfe, 0xff, ..] | [0, 1..=127, 0, 1..=127, ..] => Some(u16::from_be_bytes),
            _ => None,
        }
    }

    pub fn new(file: Box<dyn Read>, unit: ByteOrder) -> Self {
        Self { file: BufReader::new(file), unit, text: Cursor::default(), error: None }
    }

    fn convert(&mut self, text: &mut String) -> io::Result<()> {
        let mut bytes = self.file.by_ref().bytes();
        let mut error = None;
        let units = std::iter::from_fn(|| {
            let first = bytes.next()?;
            let second = bytes.next().unwrap_or_else(|| Err(damaged("the UTF-16 is cut short")));
            let unit = first.and_then(|first| Ok((self.unit)([first, second?])));
            unit.map_err(|it| error = Some(it)).ok()
        });
        for letter in char::decode_utf16(units).take(4096) {
            text.push(letter.map_err(|_| damaged("the UTF-16 has half of a surrogate pair"))?);
        }
        error.map_or(Ok(()), Err)
    }
}

impl Read for Utf16 {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.text.position() == self.text.get_ref().len() as u64 && self.error.is_none() {
            let mut text = String::new();
            self.error = self.convert(&mut text).err();
            self.text = Cursor::new(text);
        }
        match self.text.read(buffer)? {
            0 => self.error.take().map_or(Ok(0), Err),
            len => Ok(len),
        }
    }
}
