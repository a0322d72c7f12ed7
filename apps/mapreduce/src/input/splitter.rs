//! Cutting inputs into splits of whole records.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use yonder::Result;

use super::spool::Spool;
use super::{Input, Mark, cannot_read};
use crate::MAX_RECORD_LEN;

/// Where a split lies in the text of an input.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Place {
    pub input: usize,
    pub offset: u64,
    pub len: usize,
}

/// A split's bytes, in memory that is used again.
#[derive(Default)]
pub struct Chunk {
    memory: Vec<u8>,
    len: usize,
}

impl Chunk {
    pub fn bytes(&self) -> &[u8] {
        &self.memory[..self.len]
    }

    fn room(&mut self, len: usize) -> &mut [u8] {
        self.memory.resize(len.max(self.memory.len()), 0);
        &mut self.memory[..len]
    }

    /// Reads until it has `goal` bytes, and says whether the text has ended before that.
    fn fill(&mut self, text: &mut dyn Read, goal: usize) -> io::Result<bool> {
        self.room(goal);
        while self.len < goal {
            match text.read(&mut self.memory[self.len..goal]) {
                Ok(0) => return Ok(true),
                Ok(count) => self.len += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(false)
    }
}

/// Where an input's text can be had again.
enum Copy {
    File(Mark),
    Spool(u64),
}

pub struct Splitter {
    inputs: Vec<Input>,
    /// One for each input that has been opened.
    copies: Vec<Copy>,
    /// The last of those, until it ends.
    text: Option<Box<dyn Read + Send>>,
    offset: u64,
    /// The start of a record, which was read with the last split.
    carry: Vec<u8>,
    split_size: usize,
    spool: Spool,
    progress: Arc<AtomicU64>,
}

impl Splitter {
    pub fn new(inputs: Vec<Input>, split_size: usize, spool_size: Option<u64>) -> Self {
        let (copies, carry, spool) = (Vec::new(), Vec::new(), Spool::new(spool_size));
        Self {
            inputs,
            copies,
            text: None,
            offset: 0,
            carry,
            split_size,
            spool,
            progress: Arc::default(),
        }
    }

    pub fn name(&self, input: usize) -> &str {
        self.inputs[input].name()
    }

    /// The bytes read since the last call, before any unpacking.
    pub fn take_progress(&self) -> u64 {
        self.progress.swap(0, Relaxed)
    }

    /// Reads the next split into `chunk`, unless all inputs have ended. No split is empty.
    pub fn next(
        &mut self,
        chunk: &mut Chunk,
        ends_record: impl Fn(u8) -> bool,
    ) -> Result<Option<Place>> {
        while self.text.is_some() || self.copies.len() < self.inputs.len() {
            let input = self.copies.len() - usize::from(self.text.is_some());
            self.cut(chunk, &ends_record).map_err(|cause| cannot_read(self.name(input), &cause))?;
            if chunk.len > 0 {
                if matches!(self.copies[input], Copy::Spool(_)) {
                    self.spool.append(chunk.bytes());
                }
                let place = Place { input, offset: self.offset, len: chunk.len };
                self.offset += chunk.len as u64;
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    /// Reads an earlier split into `chunk`.
    pub fn again(&self, Place { input, offset, len }: Place, chunk: &mut Chunk) -> Result<()> {
        chunk.len = len;
        let outcome = match &self.copies[input] {
            Copy::File(mark) => self.inputs[input].read_again(mark, offset, chunk.room(len)),
            Copy::Spool(start) => self.spool.read(start + offset, chunk.room(len)),
        };
        outcome.map_err(|cause| cannot_read(self.name(input), &cause))
    }

    fn open_next(&mut self) -> io::Result<Box<dyn Read + Send>> {
        let (text, mark) = self.inputs[self.copies.len()].open(&self.progress)?;
        self.copies.push(mark.map_or(Copy::Spool(self.spool.end()), Copy::File));
        self.offset = 0;
        Ok(text)
    }

    fn cut(&mut self, chunk: &mut Chunk, ends_record: impl Fn(u8) -> bool) -> io::Result<()> {
        let mut text = self.text.take().map_or_else(|| self.open_next(), Ok)?;
        chunk.len = self.carry.len();
        chunk.room(self.carry.len()).copy_from_slice(&self.carry);
        self.carry.clear();
        loop {
            let searched = chunk.len;
            let goal = (searched / self.split_size + 1) * self.split_size;
            if chunk.fill(&mut text, goal.min(MAX_RECORD_LEN + 1))? {
                return Ok(());
            }
            if let Some(last) = chunk.bytes()[searched..].iter().rposition(|it| ends_record(*it)) {
                self.carry.extend_from_slice(&chunk.bytes()[searched + last + 1..]);
                (chunk.len, self.text) = (searched + last + 1, Some(text));
                return Ok(());
            }
            if chunk.len > MAX_RECORD_LEN {
                let text = format!("the word or record at byte {} is over 1 GiB", self.offset);
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, text));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives a byte at a time, as a slow pipe may.
    struct Trickle(io::Cursor<Vec<u8>>);

    impl Read for Trickle {
        fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
            self.0.by_ref().take(1).read(into)
        }
    }

    #[test]
    fn splits_are_whole_records_and_can_be_read_again() {
        let text = "a\n\nthe 🐳 of a long line\nbc\nno end";
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("marked"), format!("\u{feff}{text}")).unwrap();
        let forms: [Vec<u8>; 3] = [text.into(), Vec::new(), utf16];
        for size in 1..40 {
            let stream =
                |bytes: &Vec<u8>| Input::reader("", Trickle(io::Cursor::new(bytes.clone())));
            let mut inputs: Vec<_> = forms.iter().map(stream).collect();
            inputs.push(Input::file(dir.path().join("marked")).unwrap());
            let (mut splitter, mut chunk) = (Splitter::new(inputs, size, None), Chunk::default());
            let (mut places, mut texts) = (Vec::new(), [const { Vec::new() }; 4]);
            while let Some(place) = splitter.next(&mut chunk, |byte| byte == b'\n').unwrap() {
                assert!(chunk.bytes().ends_with(b"\n") || chunk.bytes().ends_with(b"no end"));
                assert_eq!(place.offset, texts[place.input].len() as u64);
                texts[place.input].extend_from_slice(chunk.bytes());
                places.push((place, chunk.bytes().to_vec()));
            }
            assert_eq!(texts, [text, "", text, text].map(str::as_bytes));
            assert_eq!(splitter.take_progress(), (forms.concat().len() + 3 + text.len()) as u64);
            for (place, bytes) in places {
                splitter.again(place, &mut chunk).unwrap();
                assert_eq!(chunk.bytes(), bytes);
            }
        }
    }

    #[test]
    fn a_record_that_never_ends_is_refused() {
        let inputs = vec![Input::reader("endless", io::repeat(b'x'))];
        let error = Splitter::new(inputs, 1 << 20, None).next(&mut Chunk::default(), |_| false);
        assert_eq!(error.unwrap_err().kind(), yonder::ErrorKind::TooLarge);
    }
}
