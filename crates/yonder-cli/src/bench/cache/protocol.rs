//! Gets and sets in memcached's text protocol and in Redis's RESP.

use anyhow::{Result, bail};

use super::items::{Item, KEY_LEN, Request};

// The RESP below spells it out.
const _: () = assert!(KEY_LEN == 12);
/// How much of an unexpected reply to wait for, and to show.
const MAX_LINE: usize = 200;

#[derive(Clone, Copy)]
pub enum Protocol {
    Text,
    Resp,
}

#[derive(Debug, PartialEq)]
pub enum Reply {
    Done,
    /// A get missed, or a set found no room.
    Failed,
}

impl Protocol {
    pub fn append_request(self, request: &Request, out: &mut Vec<u8>) {
        match (self, request) {
            (Self::Text, Request::Get(item)) => append(out, [b"get ", &item.key, b"\r\n"]),
            (Self::Text, Request::Set(item)) => {
                append(out, [b"set ", &item.key, b" 0 0 "]);
                append_sized_value(item, out);
            }
            (Self::Resp, Request::Get(item)) => {
                append(out, [b"*2\r\n$3\r\nGET\r\n$12\r\n", &item.key, b"\r\n"]);
            }
            (Self::Resp, Request::Set(item)) => {
                append(out, [b"*3\r\n$3\r\nSET\r\n$12\r\n", &item.key, b"\r\n$"]);
                append_sized_value(item, out);
            }
        }
    }

    /// Takes the reply to `request` off `input` if all of it is there, and checks every byte.
    pub fn take_reply(
        self,
        request: &Request,
        input: &mut &[u8],
        scratch: &mut Vec<u8>,
    ) -> Result<Option<Reply>> {
        scratch.clear();
        self.append_success(request, scratch);
        if let Some(rest) = input.strip_prefix(&scratch[..]) {
            *input = rest;
            return Ok(Some(Reply::Done));
        }
        if scratch.starts_with(input) {
            return Ok(None);
        }
        match input.iter().position(|byte| *byte == b'\n') {
            None if input.len() < MAX_LINE => Ok(None),
            Some(end) if input.starts_with(self.failure(request)) => {
                *input = &input[end + 1..];
                Ok(Some(Reply::Failed))
            }
            _ => {
                let (Request::Get(item) | Request::Set(item)) = request;
                let shown = input[..input.len().min(MAX_LINE)].escape_ascii();
                bail!("the reply for {} is wrong: \"{shown}\"", item.name())
            }
        }
    }

    fn append_success(self, request: &Request, out: &mut Vec<u8>) {
        match (self, request) {
            (Self::Text, Request::Get(item)) => {
                append(out, [b"VALUE ", &item.key, b" 0 "]);
                append_sized_value(item, out);
                out.extend_from_slice(b"END\r\n");
            }
            (Self::Text, Request::Set(_)) => out.extend_from_slice(b"STORED\r\n"),
            (Self::Resp, Request::Get(item)) => {
                out.push(b'$');
                append_sized_value(item, out);
            }
            (Self::Resp, Request::Set(_)) => out.extend_from_slice(b"+OK\r\n"),
        }
    }

    /// How the one line of a [`Reply::Failed`] starts.
    fn failure(self, request: &Request) -> &'static [u8] {
        match (self, request) {
            (Self::Text, Request::Get(_)) => b"END\r\n",
            (Self::Text, Request::Set(_)) => b"SERVER_ERROR out of memory",
            (Self::Resp, Request::Get(_)) => b"$-1\r\n",
            (Self::Resp, Request::Set(_)) => b"-OOM",
        }
    }
}

fn append(out: &mut Vec<u8>, parts: [&[u8]; 3]) {
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// Both protocols put a value's length on one line and the value on the next.
fn append_sized_value(item: &Item, out: &mut Vec<u8>) {
    append_decimal(item.len, out);
    out.extend_from_slice(b"\r\n");
    item.append_value(out);
    out.extend_from_slice(b"\r\n");
}

/// `write!` would cost more than the rest of a request.
fn append_decimal(number: u16, out: &mut Vec<u8>) {
    if number >= 10 {
        append_decimal(number / 10, out);
    }
    out.push(b'0' + (number % 10) as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(protocol: Protocol, mut input: &[u8]) -> Result<Option<Reply>> {
        protocol.take_reply(&Request::Get(Item::new(1234, 3)), &mut input, &mut Vec::new())
    }

    #[test]
    fn a_reply_counts_only_once_it_is_whole() {
        let replies: [(_, &[u8], _); 4] = [
            (Protocol::Text, b"VALUE key:00001234 0 3\r\n234\r\nEND\r\n", Reply::Done),
            (Protocol::Text, b"END\r\n", Reply::Failed),
            (Protocol::Resp, b"$3\r\n234\r\n", Reply::Done),
            (Protocol::Resp, b"$-1\r\n", Reply::Failed),
        ];
        for (protocol, bytes, reply) in replies {
            assert!((0..bytes.len()).all(|len| take(protocol, &bytes[..len]).unwrap().is_none()));
            assert_eq!(take(protocol, bytes).unwrap(), Some(reply));
        }
    }

    #[test]
    fn a_wrong_reply_is_an_error() {
        assert!(take(Protocol::Text, b"VALUE key:00001234 0 3\r\n235\r\nEND\r\n").is_err());
        assert!(take(Protocol::Text, b"SERVER_ERROR no owner\r\n").is_err());
        assert!(take(Protocol::Resp, b"$2\r\n34\r\n").is_err());
    }
}
