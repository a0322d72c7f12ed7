//! The lines of the meta commands. Errors come in memcached's order, and `q` hides none.

use super::flags::{Flags, decode_key};
use super::numbers::value_len;
use super::text::{BAD_FORMAT, ERROR, Line, first_word, with_value, words};
use super::{LONGEST_KEY, Op, Parsed, Parser, Request, Step, Verb};

/// After the key.
const MOST_WORDS: usize = 17;
/// With its letter.
const LONGEST_OPAQUE: usize = 32;

impl Parser {
    pub(super) fn meta<'a>(&'a mut self, verb: Verb, line: Line<'a>) -> Parsed<'a> {
        let (key, rest) = first_word(line.rest);
        let (len, text) = match frame(verb, key, rest) {
            Ok(framed) => framed,
            Err(reply) => return (line.len, Step::Say(reply)),
        };
        let flags = match check(verb, key, text) {
            Ok(flags) => flags,
            Err(reply) => {
                self.skip = len.map_or(0, |len| len + 2);
                return (line.len, Step::Say(reply));
            }
        };
        let decoded = flags.has(b'b').then(|| decode_key(key)).flatten();
        let key = decoded.map_or(key, |decoded| {
            self.scratch = decoded;
            &self.scratch
        });
        let request = Request::new(key, Op::Meta { verb, flags: text });
        let Some(len) = len else { return (line.len, Step::Keyed(request)) };
        with_value(
            request,
            line,
            (flags.client_flags, len, true),
            self.largest_item,
            &mut self.skip,
        )
    }
}

/// The length of the value, if the command has one, and the flags.
fn frame<'a>(
    verb: Verb,
    key: &[u8],
    rest: &'a [u8],
) -> Result<(Option<usize>, &'a [u8]), &'static [u8]> {
    let (second, after) = first_word(rest);
    let is_crowded = rest.len() > 2 * MOST_WORDS && words(rest).count() > MOST_WORDS;
    match verb {
        Verb::Debug if key.is_empty() => Err(BAD_FORMAT),
        _ if key.is_empty() => Err(ERROR),
        _ if key.len() > LONGEST_KEY => Err(BAD_FORMAT),
        Verb::Debug => Ok((None, if second == b"b" { second } else { b"" })),
        Verb::Get if is_crowded => Err(b"CLIENT_ERROR options flags are too long\r\n"),
        _ if is_crowded => Err(b"CLIENT_ERROR options flags too long\r\n"),
        Verb::Set => Ok((Some(value_len(second).ok_or(BAD_FORMAT)?), after)),
        _ => Ok((None, rest)),
    }
}

fn check(verb: Verb, key: &[u8], text: &[u8]) -> Result<Flags, &'static [u8]> {
    let flags = Flags::parse(verb, text, || decode_key(key).is_some());
    let flags = flags.map_err(|reply| match verb {
        Verb::Get | Verb::Set => reply,
        Verb::Delete | Verb::Count => b"CLIENT_ERROR invalid or duplicate flag\r\n",
        Verb::Debug => BAD_FORMAT,
    })?;
    match verb {
        Verb::Set if flags.store_mode().is_none() => {
            Err(b"CLIENT_ERROR invalid mode for ms M token\r\n")
        }
        Verb::Count if flags.counts_up().is_none() => {
            Err(b"CLIENT_ERROR invalid mode for ma M token\r\n")
        }
        _ if flags.opaque_len > LONGEST_OPAQUE => Err(b"CLIENT_ERROR opaque token too long\r\n"),
        _ => Ok(flags),
    }
}
