//! The binary protocol's packets: a header of 24 bytes, extras, a key and a value.

use super::{
    Command, LONGEST_KEY, Mode, Op, Parsed, Parser, Refusal, Request, Step, Voice, nominal_size,
};

pub const REQUEST: u8 = 0x80;
const RESPONSE: u8 = 0x81;
const HEADER_LEN: usize = 24;

/// What an opcode asks for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Get { with_key: bool, touches: bool },
    Touch,
    Store(Mode),
    Delete,
    Count { is_up: bool },
    Quit,
    Flush,
    Noop,
    Version,
    Stats,
}

/// With whether it is the quiet form.
pub fn kind_of(opcode: u8) -> Option<(Kind, bool)> {
    let kind = match opcode {
        0x00 | 0x09 => Kind::Get { with_key: false, touches: false },
        0x0c | 0x0d => Kind::Get { with_key: true, touches: false },
        0x1d | 0x1e => Kind::Get { with_key: false, touches: true },
        0x23 | 0x24 => Kind::Get { with_key: true, touches: true },
        0x1c => Kind::Touch,
        0x01 | 0x11 => Kind::Store(Mode::Set),
        0x02 | 0x12 => Kind::Store(Mode::Add),
        0x03 | 0x13 => Kind::Store(Mode::Replace),
        0x0e | 0x19 => Kind::Store(Mode::Append),
        0x0f | 0x1a => Kind::Store(Mode::Prepend),
        0x04 | 0x14 => Kind::Delete,
        0x05 | 0x15 => Kind::Count { is_up: true },
        0x06 | 0x16 => Kind::Count { is_up: false },
        0x07 | 0x17 => Kind::Quit,
        0x08 | 0x18 => Kind::Flush,
        0x0a => Kind::Noop,
        0x0b => Kind::Version,
        0x10 => Kind::Stats,
        _ => return None,
    };
    Some((kind, matches!(opcode, 0x09 | 0x0d | 0x11..=0x1a | 0x1e | 0x24)))
}

#[derive(Debug, Clone, Copy)]
pub struct Status(pub u16, pub &'static str);

pub const NOT_FOUND: Status = Status(0x01, "Not found");
pub const EXISTS: Status = Status(0x02, "Data exists for key.");
const TOO_LARGE: Status = Status(0x03, "Too large.");
const INVALID: Status = Status(0x04, "Invalid arguments");
pub const NOT_STORED: Status = Status(0x05, "Not stored.");
pub const NOT_A_NUMBER: Status = Status(0x06, "Non-numeric server-side value for incr or decr");
const UNKNOWN: Status = Status(0x81, "Unknown command");
pub const NO_MEMORY: Status = Status(0x82, "Out of memory");
pub const UNAVAILABLE: Status = Status(0x86, "Temporary failure");

/// Writes the responses to one request.
#[derive(Debug, Clone, Copy)]
pub struct Responder {
    pub opcode: u8,
    pub opaque: u32,
}

impl Responder {
    /// The body is the extras, the key and the value.
    pub fn write(self, out: &mut Vec<u8>, status: u16, cas: u64, body: [&[u8]; 3]) {
        let mut header = [0; HEADER_LEN];
        (header[0], header[1], header[4]) = (RESPONSE, self.opcode, body[0].len() as u8);
        header[2..4].copy_from_slice(&(body[1].len() as u16).to_be_bytes());
        header[6..8].copy_from_slice(&status.to_be_bytes());
        let len: usize = body.iter().map(|part| part.len()).sum();
        header[8..12].copy_from_slice(&(len as u32).to_be_bytes());
        header[12..16].copy_from_slice(&self.opaque.to_be_bytes());
        header[16..].copy_from_slice(&cas.to_be_bytes());
        out.extend_from_slice(&header);
        body.iter().for_each(|part| out.extend_from_slice(part));
    }

    pub fn is_quiet(self) -> bool {
        kind_of(self.opcode).is_some_and(|(_, is_quiet)| is_quiet)
    }

    /// A quiet form says nothing of that.
    pub fn succeed(self, out: &mut Vec<u8>, cas: u64, value: &[u8]) {
        if !self.is_quiet() {
            self.write(out, 0, cas, [b"", b"", value]);
        }
    }

    pub fn fail(self, out: &mut Vec<u8>, Status(code, text): Status) {
        self.write(out, code, 0, [b"", b"", text.as_bytes()]);
    }
}

/// The number in `len` bytes from `at` on, or 0 if they are not there.
pub fn field(bytes: &[u8], at: usize, len: usize) -> u64 {
    let bytes = bytes.get(at..at + len).unwrap_or_default();
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn has_its_parts(kind: Kind, [extras, key, value]: [usize; 3]) -> bool {
    match kind {
        Kind::Get { touches: false, .. } | Kind::Delete => extras == 0 && key > 0 && value == 0,
        Kind::Get { touches: true, .. } | Kind::Touch => extras == 4 && key > 0,
        Kind::Store(Mode::Append | Mode::Prepend) => extras == 0 && key > 0,
        Kind::Store(_) => extras == 8 && key > 0,
        Kind::Count { .. } => extras == 20 && key > 0 && value == 0,
        Kind::Flush => matches!(extras, 0 | 4) && key + value == 0,
        Kind::Quit | Kind::Noop | Kind::Version => extras + key + value == 0,
        Kind::Stats => extras == 0,
    }
}

impl Parser {
    pub(super) fn next_packet<'a>(&'a mut self, input: &'a [u8]) -> Parsed<'a> {
        let Some(header) = input.first_chunk::<HEADER_LEN>() else { return (0, Step::Wait) };
        if header[0] != REQUEST {
            return (0, Step::Close(b""));
        }
        let [key_len, extras_len, body_len] =
            [(2, 2), (4, 1), (8, 4)].map(|(at, len)| field(header, at, len) as usize);
        let head_len = HEADER_LEN + extras_len + key_len;
        let Some(head) = input.get(HEADER_LEN..head_len) else { return (0, Step::Wait) };
        let (extras, key) = head.split_at(extras_len);
        let (opcode, opaque, cas) = (header[1], field(header, 12, 4) as u32, field(header, 16, 8));
        let responder = Responder { opcode, opaque };
        let Some(value_len) = body_len.checked_sub(head.len()) else {
            return (0, Step::Close(self.failure(responder, UNKNOWN)));
        };
        let kind = kind_of(opcode).map(|(kind, _)| kind);
        let is_whole =
            kind.is_none_or(|kind| has_its_parts(kind, [extras_len, key_len, value_len]));
        if key_len > LONGEST_KEY || !is_whole {
            return (0, Step::Close(self.failure(responder, INVALID)));
        }
        let request = Request::new(key, Op::Binary { opcode, opaque, cas, extras });
        let size = nominal_size(key_len, field(extras, 0, 4) as u32, value_len);
        if matches!(kind, Some(Kind::Store(_))) && size <= self.largest_item {
            let len = head_len + value_len;
            let whole = |value| (len, Step::Keyed(Request { value, ..request }));
            return input.get(head_len..len).map_or((0, Step::Wait), whole);
        }
        self.skip = value_len;
        (head_len, self.valueless(kind, request, extras, responder))
    }

    fn valueless<'a>(
        &'a mut self,
        kind: Option<Kind>,
        request: Request<'a>,
        extras: &[u8],
        responder: Responder,
    ) -> Step<'a> {
        let voice = Voice::Binary { opcode: responder.opcode, opaque: responder.opaque };
        match kind {
            None => Step::Say(self.failure(responder, UNKNOWN)),
            Some(Kind::Store(mode)) => {
                let refusal = Refusal::TooLarge { removes: mode == Mode::Set };
                let reply = self.failure(responder, TOO_LARGE);
                Step::Keyed(Request::refused(request.key, refusal, reply))
            }
            Some(Kind::Quit) => Step::Close(self.success(responder, b"")),
            Some(Kind::Noop) => Step::Say(self.success(responder, b"")),
            Some(Kind::Version) => Step::Say(self.success(responder, version!().as_bytes())),
            Some(Kind::Flush) => {
                Step::Command(Command::Flush { exptime: field(extras, 0, 4) as i64, voice })
            }
            Some(Kind::Stats) => Step::Command(Command::Stats { group: request.key.into(), voice }),
            Some(_) => Step::Keyed(request),
        }
    }

    fn success(&mut self, responder: Responder, value: &[u8]) -> &[u8] {
        self.scratch.clear();
        responder.succeed(&mut self.scratch, 0, value);
        &self.scratch
    }

    fn failure(&mut self, responder: Responder, status: Status) -> &[u8] {
        self.scratch.clear();
        responder.fail(&mut self.scratch, status);
        &self.scratch
    }
}
