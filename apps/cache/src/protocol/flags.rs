//! The flags of a meta command.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

use super::numbers::{client_flags, signed, unsigned};
pub use super::text::words;
use super::{Mode, Verb};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);
const BAD_TOKEN: &[u8] = b"CLIENT_ERROR bad token in command line format\r\n";

/// What they ask to be done. What they ask to be returned is read from the text, as its order counts.
#[derive(Debug, Default)]
pub struct Flags {
    letters: u128,
    pub exptime: Option<i32>,
    /// The expiry of an item that a miss creates.
    pub vivify: Option<i32>,
    pub recache: i32,
    pub client_flags: u32,
    pub cas: Option<u64>,
    pub new_cas: Option<u64>,
    pub delta: Option<u64>,
    pub initial: u64,
    pub opaque_len: usize,
    mode: Option<u8>,
}

impl Flags {
    /// Fails with memcached's reply, which is about the last bad value unless a flag itself is bad.
    pub fn parse(
        verb: Verb,
        text: &[u8],
        is_base64: impl Fn() -> bool,
    ) -> Result<Self, &'static [u8]> {
        let (mut flags, mut complaint) = (Self::default(), None);
        for word in words(text) {
            let (letter, token) = (word[0], &word[1..]);
            if letter >= 127 || flags.has(letter) {
                return Err(b"CLIENT_ERROR duplicate flag\r\n");
            }
            flags.letters |= 1 << letter;
            let (read, otherwise): (_, &[u8]) = match letter {
                b'b' => (is_base64().then_some(()), b"CLIENT_ERROR error decoding key\r\n"),
                b'N' => (signed(token).map(|it| flags.vivify = Some(it)), BAD_TOKEN),
                b'T' => (signed(token).map(|it| flags.exptime = Some(it)), BAD_TOKEN),
                b'R' => (signed(token).map(|it| flags.recache = it), BAD_TOKEN),
                b'C' => (unsigned(token).map(|it| flags.cas = Some(it)), BAD_TOKEN),
                b'E' => (unsigned(token).map(|it| flags.new_cas = Some(it)), BAD_TOKEN),
                b'F' => (
                    client_flags(token).map(|it| flags.client_flags = it),
                    complaint.unwrap_or(super::text::BAD_FORMAT),
                ),
                b'M' => (
                    (token.len() == 1).then(|| flags.mode = Some(token[0])),
                    b"CLIENT_ERROR incorrect length for M token\r\n",
                ),
                b'J' => (
                    unsigned(token).map(|it| flags.initial = it),
                    b"CLIENT_ERROR invalid numeric initial value\r\n",
                ),
                b'D' => (
                    unsigned(token).map(|it| flags.delta = Some(it)),
                    b"CLIENT_ERROR invalid numeric delta value\r\n",
                ),
                b'O' => {
                    flags.opaque_len = word.len();
                    continue;
                }
                b'x' if verb == Verb::Delete => continue,
                b'c' | b'f' | b'h' | b'k' | b'l' | b'q' | b's' | b't' | b'u' | b'v' => continue,
                b'I' | b'L' | b'P' => continue,
                _ => return Err(b"CLIENT_ERROR invalid flag\r\n"),
            };
            complaint = read.map_or(Some(otherwise), |()| complaint);
        }
        complaint.map_or(Ok(flags), Err)
    }

    pub fn has(&self, letter: u8) -> bool {
        self.letters >> letter & 1 != 0
    }

    pub fn store_mode(&self) -> Option<Mode> {
        match self.mode.unwrap_or(b'S') {
            b'S' | b'R' if self.cas.is_some() => Some(Mode::Cas),
            b'S' => Some(Mode::Set),
            b'R' => Some(Mode::Replace),
            b'E' => Some(Mode::Add),
            b'A' => Some(Mode::Append),
            b'P' => Some(Mode::Prepend),
            _ => None,
        }
    }

    pub fn counts_up(&self) -> Option<bool> {
        match self.mode.unwrap_or(b'I') {
            b'I' | b'+' => Some(true),
            b'D' | b'-' => Some(false),
            _ => None,
        }
    }
}

pub fn decode_key(text: &[u8]) -> Option<Vec<u8>> {
    BASE64.decode(text).ok().filter(|key| !key.is_empty())
}

pub fn encode_key(key: &[u8]) -> String {
    BASE64.encode(key)
}
