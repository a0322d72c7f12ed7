//! The text protocol's lines.

use memchr::{memchr, memchr2};

use super::numbers::{client_flags, signed, unsigned, value_len};
use super::{
    Command, LONGEST_KEY, Mode, Op, Parsed, Parser, Refusal, Request, Step, Verb, Voice,
    nominal_size,
};

/// Only a line of keys may be longer than this while it has no end.
const LONGEST_COMMAND: usize = 2048;
const LONGEST_LINE: usize = 4 << 20;
/// More than any command but a get can have.
const MOST_WORDS: usize = 8;

pub const ERROR: &[u8] = b"ERROR\r\n";
pub const BAD_FORMAT: &[u8] = b"CLIENT_ERROR bad command line format\r\n";
pub const BAD_CHUNK: &[u8] = b"CLIENT_ERROR bad data chunk\r\n";
pub const TOO_LARGE: &[u8] = b"SERVER_ERROR object too large for cache\r\n";
const BAD_EXPTIME: &[u8] = b"CLIENT_ERROR invalid exptime argument\r\n";
const BAD_DELTA: &[u8] = b"CLIENT_ERROR invalid numeric delta argument\r\n";
const BAD_DELETE: &[u8] =
    b"CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]\r\n";

/// The first word, and what follows it. Only spaces part words.
#[inline]
pub fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = &text[text.iter().take_while(|&&byte| byte == b' ').count()..];
    text.split_at(text.iter().position(|&byte| byte == b' ').unwrap_or(text.len()))
}

pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    text.split(|&byte| byte == b' ').filter(|word| !word.is_empty())
}

/// A whole line.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    /// What follows its command.
    pub rest: &'a [u8],
    /// Where that ends in the input.
    end: usize,
    /// With its line feed.
    pub len: usize,
    /// The input from there on.
    pub following: &'a [u8],
}

impl Parser {
    #[inline]
    pub(super) fn next_line<'a>(&'a mut self, input: &'a [u8]) -> Parsed<'a> {
        let Some((end, len)) = self.measure(input) else {
            let is_get = matches!(first_word(input).0, b"get" | b"gets" | b"gat" | b"gats");
            let longest = || if is_get { LONGEST_LINE } else { LONGEST_COMMAND };
            return (0, if input.len() > longest() { Step::Close(b"") } else { Step::Wait });
        };
        if len > LONGEST_LINE {
            return (0, Step::Close(b""));
        }
        let (command, rest) = first_word(&input[..end]);
        let line = Line { rest, end, len, following: &input[len..] };
        match command {
            b"get" => self.get(line, false, false),
            b"gets" => self.get(line, true, false),
            b"gat" => self.get(line, false, true),
            b"gats" => self.get(line, true, true),
            b"mg" => self.meta(Verb::Get, line),
            b"ms" => self.meta(Verb::Set, line),
            b"md" => self.meta(Verb::Delete, line),
            b"ma" => self.meta(Verb::Count, line),
            b"me" => self.meta(Verb::Debug, line),
            _ => self.classic(command, line),
        }
    }

    /// Where the line's text ends, and the line. As in memcached, a NUL ends the text.
    #[inline]
    fn measure(&mut self, input: &[u8]) -> Option<(usize, usize)> {
        let from = std::mem::replace(&mut self.searched, input.len());
        let first = from + memchr2(b'\n', 0, &input[from..])?;
        let (feed, nul) = if from == 0 && input[first] == b'\n' {
            (first, None)
        } else {
            let feed = first + memchr(b'\n', &input[first..])?;
            (feed, memchr(0, &input[..feed]))
        };
        self.searched = 0;
        let end = feed - usize::from(feed > 1 && input[feed - 1] == b'\r');
        Some((nul.unwrap_or(end), feed + 1))
    }

    #[inline]
    fn get<'a>(&mut self, line: Line<'a>, with_cas: bool, touches: bool) -> Parsed<'a> {
        let (first, after) = first_word(line.rest);
        let (exptime, keys) = match (first, touches) {
            (b"", _) => return (line.len, Step::Say(ERROR)),
            (_, false) if after.is_empty() && first.len() <= LONGEST_KEY => {
                let op = Op::Get { with_cas, exptime: None, is_last: true };
                return (line.len, Step::Keyed(Request::new(first, op)));
            }
            (_, false) => (None, line.rest),
            (_, true) if signed(first).is_none() => return (line.len, Step::Say(BAD_EXPTIME)),
            (_, true) => (signed(first), after),
        };
        if words(keys).any(|key| key.len() > LONGEST_KEY) {
            return (line.len, Step::Say(BAD_FORMAT));
        }
        self.keys = Some((Op::Get { with_cas, exptime, is_last: false }, keys.len()));
        self.skip = line.len - line.end;
        (line.end - keys.len(), Step::Say(b""))
    }

    /// The keys come one by one, so that their replies need not all be in memory at once.
    pub(super) fn next_key<'a>(&mut self, input: &'a [u8]) -> Parsed<'a> {
        let Some((op, left)) = self.keys.take() else { return (0, Step::Wait) };
        let (key, rest) = first_word(&input[..left]);
        if key.is_empty() {
            return (left, Step::Say(b"END\r\n"));
        }
        self.keys = Some((op, rest.len()));
        (left - rest.len(), Step::Keyed(Request::new(key, op)))
    }

    fn classic<'a>(&mut self, command: &[u8], line: Line<'a>) -> Parsed<'a> {
        let mut all: [&[u8]; MOST_WORDS] = [b""; MOST_WORDS];
        let count = all.iter_mut().zip(words(line.rest)).map(|(slot, word)| *slot = word).count();
        let words = &all[..count];
        let is_silent = words.last() == Some(&&b"noreply"[..]);
        let mode = match (command, count) {
            (b"set", 4 | 5) => Mode::Set,
            (b"add", 4 | 5) => Mode::Add,
            (b"replace", 4 | 5) => Mode::Replace,
            (b"append", 4 | 5) => Mode::Append,
            (b"prepend", 4 | 5) => Mode::Prepend,
            (b"cas", 5 | 6) => Mode::Cas,
            _ => return (line.len, valueless(command, words, is_silent)),
        };
        let Some((op, flags, len)) = store(mode, words) else {
            return (line.len, Step::Say(if is_silent { b"" } else { BAD_FORMAT }));
        };
        let request = Request { is_silent, ..Request::new(words[0], op) };
        with_value(
            request,
            line,
            (flags, len, mode == Mode::Set),
            self.largest_item,
            &mut self.skip,
        )
    }
}

fn store(mode: Mode, words: &[&[u8]]) -> Option<(Op<'static>, u32, usize)> {
    let (flags, exptime, len) = (client_flags(words[1])?, signed(words[2])?, value_len(words[3])?);
    let cas = if mode == Mode::Cas { unsigned(words[4])? } else { 0 };
    (words[0].len() <= LONGEST_KEY).then_some((Op::Store { mode, flags, exptime, cas }, flags, len))
}

/// Completes a request with the value that follows its line.
pub(super) fn with_value<'a>(
    request: Request<'a>,
    line: Line<'a>,
    (flags, len, removes): (u32, usize, bool),
    largest_item: usize,
    skip: &mut usize,
) -> Parsed<'a> {
    let refuse = |refusal, reply| {
        let is_silent = request.is_silent;
        Step::Keyed(Request { is_silent, ..Request::refused(request.key, refusal, reply) })
    };
    if nominal_size(request.key.len(), flags, len) > largest_item {
        *skip = len + 2;
        return (line.len, refuse(Refusal::TooLarge { removes }, TOO_LARGE));
    }
    match line.following.get(..len + 2).map(|chunk| chunk.strip_suffix(b"\r\n")) {
        None => (0, Step::Wait),
        Some(None) => (line.len + len + 2, refuse(Refusal::BadChunk, BAD_CHUNK)),
        Some(Some(value)) => (line.len + len + 2, Step::Keyed(Request { value, ..request })),
    }
}

fn valueless<'a>(command: &[u8], words: &[&'a [u8]], is_silent: bool) -> Step<'a> {
    let complain = |reply| Step::Say(if is_silent { b"" } else { reply });
    let keyed = |op: Option<Op<'a>>, complaint| match op {
        _ if words[0].len() > LONGEST_KEY => complain(BAD_FORMAT),
        Some(op) => Step::Keyed(Request { is_silent, ..Request::new(words[0], op) }),
        None => complain(complaint),
    };
    let voice = Voice::Text { is_silent };
    match (command, words) {
        (b"incr" | b"decr", [_, delta] | [_, delta, _]) => {
            let is_up = command == b"incr";
            keyed(unsigned(delta).map(|delta| Op::Count { is_up, delta }), BAD_DELTA)
        }
        (b"touch", [_, exptime] | [_, exptime, _]) => {
            keyed(signed(exptime).map(|exptime| Op::Touch { exptime }), BAD_EXPTIME)
        }
        // A lone word is the key, whatever it is.
        (b"delete", [key @ b"noreply"]) => Step::Keyed(Request::new(key, Op::Delete)),
        (b"delete", [_] | [_, b"0" | b"noreply"] | [_, b"0", b"noreply"]) => {
            keyed(Some(Op::Delete), b"")
        }
        (b"delete", [_, _] | [_, _, _]) => complain(BAD_DELETE),
        (b"flush_all", [] | [b"noreply"]) => Step::Command(Command::Flush { exptime: 0, voice }),
        (b"flush_all", [delay] | [delay, _]) => signed(delay).map_or(complain(BAD_EXPTIME), |it| {
            Step::Command(Command::Flush { exptime: it.into(), voice })
        }),
        (b"verbosity", [level] | [level, _]) => client_flags(level)
            .map_or(complain(BAD_FORMAT), |level| {
                Step::Command(Command::Verbosity { level, voice })
            }),
        (b"stats", _) => {
            let group = words.first().map_or(vec![], |group| group.to_vec());
            Step::Command(Command::Stats { group, voice: Voice::Text { is_silent: false } })
        }
        (b"mn", _) => Step::Say(b"MN\r\n"),
        (b"version", _) => Step::Say(concat!("VERSION ", version!(), "\r\n").as_bytes()),
        (b"quit", _) => Step::Close(b""),
        // A web page must not be able to have a browser's request run as commands.
        (_, [.., last]) if last.starts_with(b"HTTP/") => Step::Close(b""),
        _ => Step::Say(ERROR),
    }
}
