//! Turns a client's bytes into requests, in memcached's three protocols. It does no I/O.

pub mod binary;
pub mod flags;
mod meta;
pub mod numbers;
mod request;
mod text;

pub use self::request::{Command, Mode, Op, Refusal, Request, Verb, Voice, at_once};

pub const LONGEST_KEY: usize = 250;

/// What comes next from a client.
#[derive(Debug)]
pub enum Step<'a> {
    /// Nothing until more bytes have come.
    Wait,
    /// A request for a key's owner.
    Keyed(Request<'a>),
    /// A reply that needs no item. It may be empty.
    Say(&'a [u8]),
    /// A request for this server.
    Command(Command),
    /// The last reply.
    Close(&'a [u8]),
}

/// A step, and how many bytes it has used up.
type Parsed<'a> = (usize, Step<'a>);

/// One connection's place in its stream.
pub struct Parser {
    largest_item: usize,
    /// The first byte decides.
    is_binary: Option<bool>,
    /// Bytes to pass over: the value of a refused request, or the end of a line.
    skip: usize,
    /// How much of an unfinished line is known to hold no end.
    searched: usize,
    /// The operation of a line with several keys, and the length of those that are left.
    keys: Option<(Op<'static>, usize)>,
    /// For a decoded key, or a reply.
    scratch: Vec<u8>,
}

impl Parser {
    pub fn new(largest_item: usize) -> Self {
        Self { largest_item, is_binary: None, skip: 0, searched: 0, keys: None, scratch: vec![] }
    }

    /// `input` starts at the first byte that no step has used up.
    #[inline]
    pub fn next<'a>(&'a mut self, input: &'a [u8]) -> Parsed<'a> {
        if self.keys.is_some() {
            return self.next_key(input);
        }
        let Some(&first) = input.first() else { return (0, Step::Wait) };
        if self.skip > 0 {
            let skipped = self.skip.min(input.len());
            self.skip -= skipped;
            return (skipped, Step::Say(b""));
        }
        match *self.is_binary.get_or_insert(first == binary::REQUEST) {
            true => self.next_packet(input),
            false => self.next_line(input),
        }
    }
}

/// The size by which memcached judges an item, so that the same values are too large.
pub fn nominal_size(key_len: usize, flags: u32, value_len: usize) -> usize {
    59 + key_len + value_len + if flags == 0 { 0 } else { 4 }
}
