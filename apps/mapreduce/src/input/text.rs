//! Byte-order marks, UTF-16 and gzip.

use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;

const STEP: u64 = 64 << 10;

type Stream = Box<dyn Read + Send>;

/// The text in `bytes`, and the length of its mark if the rest is unchanged.
pub fn decode(name: &str, bytes: Stream) -> io::Result<(Stream, Option<u64>)> {
    let (head, rest) = behead(bytes)?;
    if !head.starts_with(&[0x1f, 0x8b, 8]) {
        return unmark(name, head, rest);
    }
    let unpacked = Gzip(MultiGzDecoder::new(Cursor::new(head).chain(rest)));
    let (head, rest) = behead(Box::new(unpacked))?;
    Ok((unmark(name, head, rest)?.0, None))
}

fn behead(mut bytes: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    // After a short head, a terminal would wait for a second end of input.
    let has_ended = bytes.by_ref().take(4).read_to_end(&mut head)? < 4;
    Ok((head, if has_ended { Box::new(io::empty()) } else { bytes }))
}

fn unmark(name: &str, mut head: Vec<u8>, bytes: Stream) -> io::Result<(Stream, Option<u64>)> {
    let (mark, unit): (usize, Option<Unit>) = match head[..] {
        [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] => {
            return Err(invalid("it is UTF-32; convert it with `iconv -f UTF-32 -t UTF-8`".into()));
        }
        [0xef, 0xbb, 0xbf, ..] => (3, None),
        [0xff, 0xfe, ..] => (2, Some(u16::from_le_bytes)),
        [0xfe, 0xff, ..] => (2, Some(u16::from_be_bytes)),
        _ => {
            warn_if_no_text(name, &head);
            (0, None)
        }
    };
    let rest = Cursor::new(head.split_off(mark)).chain(bytes);
    Ok(match unit {
        Some(unit) => (Box::new(Utf16::new(rest, unit)), None),
        None => (Box::new(rest), Some(mark as u64)),
    })
}

fn warn_if_no_text(name: &str, head: &[u8]) {
    let likeness = match head {
        [0x28, 0xb5, 0x2f, 0xfd] | [0xfd, b'7', b'z', b'X'] | [b'P', b'K', 3, 4] => {
            "compressed data; only gzip is unpacked"
        }
        [1..128, 0, 1..128, 0] | [0, 1..128, 0, 1..128] => "UTF-16 that has no byte-order mark",
        _ => return,
    };
    tracing::warn!("{name:?} is read byte for byte, but looks like {likeness}");
}

struct Gzip<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Gzip<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof => {
                invalid(format!("its gzip data is damaged or cut short ({cause})"))
            }
            _ => cause,
        })
    }
}

type Unit = fn([u8; 2]) -> u16;

/// Reads UTF-16 as UTF-8.
struct Utf16<R> {
    bytes: R,
    unit: Unit,
    /// A first half of a pair, between two steps.
    raw: Vec<u8>,
    /// Where `raw` starts in the file.
    offset: u64,
    has_ended: bool,
    text: Cursor<String>,
}

impl<R: Read> Utf16<R> {
    fn new(bytes: R, unit: Unit) -> Self {
        Self { bytes, unit, raw: Vec::new(), offset: 2, has_ended: false, text: Cursor::default() }
    }

    fn step(&mut self) -> io::Result<()> {
        self.has_ended = self.bytes.by_ref().take(STEP).read_to_end(&mut self.raw)? < STEP as usize;
        let mut units: Vec<_> = self.raw.as_chunks().0.iter().copied().map(self.unit).collect();
        units.pop_if(|last| !self.has_ended && (0xd800..0xdc00).contains(last));
        let mut text = String::with_capacity(units.len());
        for decoded in char::decode_utf16(units.iter().copied()) {
            text.push(decoded.map_err(|_| self.broken(text.encode_utf16().count()))?);
        }
        if self.raw.len() % 2 == 1 {
            return Err(self.broken(units.len()));
        }
        self.raw.drain(..2 * units.len());
        (self.offset, self.text) = (self.offset + 2 * units.len() as u64, Cursor::new(text));
        Ok(())
    }

    fn broken(&self, good_units: usize) -> io::Error {
        let at = self.offset + 2 * good_units as u64;
        let advice = "`iconv -c -f UTF-16 -t UTF-8` drops such";
        invalid(format!("it is marked as UTF-16, but has half a character at byte {at}; {advice}"))
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.text.position() == self.text.get_ref().len() as u64 && !self.has_ended {
            self.step()?;
        }
        self.text.read(into)
    }
}

fn invalid(text: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, text)
}
