//! The meta commands. Their flags act in the order given, so `t T30` returns the old time to live.

use std::io::Write;

use super::items::{Access, Count, Counted, Outcome, Store};
use super::{text, write_number};
use crate::clock::Now;
use crate::protocol::flags::{Flags, encode_key, words};
use crate::protocol::{Mode, Request, Verb};
use crate::store::{ENCODED, FETCHED, Header, Lost, STALE, WON};

struct Meta<'a> {
    key: &'a [u8],
    text: &'a [u8],
    flags: Flags,
}

impl<'a> Meta<'a> {
    /// The parser has checked the flags.
    fn new(verb: Verb, key: &'a [u8], text: &'a [u8]) -> Self {
        Self { key, text, flags: Flags::parse(verb, text, || true).unwrap_or_default() }
    }
}

pub fn run(
    access: &mut Access,
    request: &Request,
    verb: Verb,
    text: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Lost> {
    let meta = Meta::new(verb, request.key, text);
    match verb {
        Verb::Get => meta.get(access, out),
        Verb::Set => meta.set(access, request.value, out),
        Verb::Delete => meta.delete(access, out),
        Verb::Count => meta.count(access, out),
        Verb::Debug => meta.debug(access, out),
    }
}

pub fn only_reads(verb: Verb, text: &[u8]) -> bool {
    verb == Verb::Get && Meta::new(verb, b"", text).flags.vivify.is_none()
}

pub fn miss(key: &[u8], text: &[u8], out: &mut Vec<u8>) {
    Meta::new(Verb::Get, key, text).miss(out);
}

impl Meta<'_> {
    fn get(&self, access: &mut Access, out: &mut Vec<u8>) -> Result<(), Lost> {
        let (flags, now) = (&self.flags, access.now);
        let mut found = access.find(self.key)?;
        let is_new = found.is_none() && flags.vivify.is_some();
        if is_new && let Outcome::Done(item) = access.put(self.key, b"", self.header(0, 0))? {
            found = Some(item);
        }
        access.count_fetch(found.is_some() && flags.exptime.is_some(), found.is_some());
        let Some(mut item) = found else {
            self.miss(out);
            return Ok(());
        };
        let (header, mut wins) = (&mut item.header, is_new);
        self.open(header.value_len(), out);
        for word in words(self.text) {
            match word[0] {
                b'R' if !header.has(WON) => {
                    wins |= (1..now.expiry(flags.recache.into())).contains(&header.expires);
                }
                b's' => write_number(out, b" s", header.value_len()),
                b'f' => write_number(out, b" f", header.flags),
                b'l' => write_number(out, b" l", now.seconds.saturating_sub(header.accessed)),
                b'h' => write_number(out, b" h", u8::from(header.has(FETCHED))),
                b'k' => self.write_key(self.is_encoded(header), out),
                _ => self.apply(word, header, is_new, now, out),
            }
        }
        wins |= header.has(STALE) && !header.has(WON);
        for (applies, mark) in [(header.has(WON), b" Z"), (header.has(STALE), b" X"), (wins, b" W")]
        {
            out.extend_from_slice(if applies { mark } else { b"" });
        }
        header.marks |= if wins { WON } else { 0 };
        if !flags.has(b'u') {
            header.note_fetch(now);
        }
        access.partition.update(&item)?;
        self.close(if flags.has(b'v') { access.partition.value(&item)? } else { b"" }, out);
        Ok(())
    }

    fn miss(&self, out: &mut Vec<u8>) {
        if !self.flags.has(b'q') {
            self.answer(b"EN", out, |_, _| {});
        }
    }

    fn set(&self, access: &mut Access, value: &[u8], out: &mut Vec<u8>) -> Result<(), Lost> {
        let (flags, now) = (&self.flags, access.now);
        let expiry = |exptime: i32| now.expiry(exptime.into());
        let mut header = self.header(flags.client_flags, flags.exptime.map_or(0, expiry));
        header.marks = if flags.has(b'b') { ENCODED } else { 0 };
        let store = Store {
            allows_stale: flags.has(b'I'),
            vivify: flags.vivify.map(expiry),
            ..Store::new(flags.store_mode().unwrap_or(Mode::Set), header, flags.cas.unwrap_or(0))
        };
        let outcome = access.store(self.key, value, &store)?;
        let stored = if let Outcome::Done(item) = &outcome { Some(item.header) } else { None };
        self.report(&outcome, out, |letter, out| match (letter, stored) {
            (b'c', _) => write_number(out, b" c", stored.map_or(0, |header| header.cas)),
            (b's', Some(header)) => write_number(out, b" s", header.value_len()),
            _ => {}
        });
        Ok(())
    }

    fn delete(&self, access: &mut Access, out: &mut Vec<u8>) -> Result<(), Lost> {
        let keeps = self.flags.has(b'I') || self.flags.has(b'x');
        let kept = if keeps { access.find(self.key)? } else { None };
        let outcome = match kept.filter(|it| self.flags.cas.is_none_or(|cas| cas == it.header.cas))
        {
            None => access.delete(self.key, self.flags.cas)?,
            Some(mut item) => {
                let header = &mut item.header;
                header.cas = access.new_cas(self.flags.new_cas.unwrap_or(0));
                if self.flags.has(b'I') {
                    let expires = self.flags.exptime.map(|it| access.now.expiry(it.into()));
                    header.expires = expires.unwrap_or(header.expires);
                    header.marks = (header.marks | STALE) & !WON;
                }
                match self.flags.has(b'x') {
                    true => _ = access.put(self.key, b"", item.header)?,
                    false => access.partition.update(&item)?,
                }
                Outcome::Done(())
            }
        };
        access.seen.delete_misses += u64::from(matches!(outcome, Outcome::Exists));
        self.report(&outcome, out, |_, _| {});
        Ok(())
    }

    fn count(&self, access: &mut Access, out: &mut Vec<u8>) -> Result<(), Lost> {
        let flags = &self.flags;
        let count = Count {
            is_up: flags.counts_up().unwrap_or(true),
            delta: flags.delta.unwrap_or(1),
            cas: flags.cas.unwrap_or(0),
            new_cas: flags.new_cas.unwrap_or(0),
            vivify: flags.vivify.map(|_| (flags.initial, 0)),
        };
        let outcome = access.count(self.key, &count)?;
        let Outcome::Done(Counted { mut item, number, is_new }) = outcome else {
            self.report(&outcome, out, |_, _| {});
            return Ok(());
        };
        let (start, number) = (out.len(), number.to_string());
        self.open(number.len(), out);
        words(self.text)
            .for_each(|word| self.apply(word, &mut item.header, is_new, access.now, out));
        self.close(number.as_bytes(), out);
        if flags.has(b'q') && !is_new {
            out.truncate(start);
        }
        access.partition.update(&item)
    }

    fn debug(&self, access: &mut Access, out: &mut Vec<u8>) -> Result<(), Lost> {
        access.seen.cmd_meta += 1;
        let Some(header) = access.find(self.key)?.map(|item| item.header) else {
            out.extend_from_slice(b"EN\r\n");
            return Ok(());
        };
        out.extend_from_slice(b"ME ");
        match self.is_encoded(&header) {
            true => out.extend_from_slice(encode_key(self.key).as_bytes()),
            false => out.extend_from_slice(self.key),
        }
        let (exp, la) =
            (header.ttl(access.now), access.now.seconds.saturating_sub(header.accessed));
        let (cas, fetch) = (header.cas, if header.has(FETCHED) { "yes" } else { "no" });
        let size = header.size();
        let _ = write!(out, " exp={exp} la={la} cas={cas} fetch={fetch} cls=1 size={size}\r\n");
        Ok(())
    }

    fn header(&self, client_flags: u32, expires: u32) -> Header {
        let mut header = Header::new(client_flags, expires);
        header.cas = self.flags.new_cas.unwrap_or(0);
        header
    }

    /// An item's key is returned as it was stored, unless it would then break the line.
    fn is_encoded(&self, header: &Header) -> bool {
        header.has(ENCODED) || self.flags.has(b'b') && self.key.iter().any(|&byte| byte <= b' ')
    }

    /// A flag that `mg` and `ma` have in common.
    fn apply(&self, word: &[u8], header: &mut Header, is_new: bool, now: Now, out: &mut Vec<u8>) {
        let expiry = |exptime: Option<i32>| now.expiry(exptime.unwrap_or(0).into());
        match word[0] {
            b'T' => header.expires = expiry(self.flags.exptime),
            b'N' if is_new => header.expires = expiry(self.flags.vivify),
            b't' => write_number(out, b" t", header.ttl(now)),
            b'c' => write_number(out, b" c", header.cas),
            _ => self.echo(word, out),
        }
    }

    /// A flag that every reply returns.
    fn echo(&self, word: &[u8], out: &mut Vec<u8>) {
        match word[0] {
            b'k' => self.write_key(self.flags.has(b'b'), out),
            b'O' => {
                out.push(b' ');
                out.extend_from_slice(word);
            }
            _ => {}
        }
    }

    fn write_key(&self, is_encoded: bool, out: &mut Vec<u8>) {
        out.extend_from_slice(b" k");
        match is_encoded {
            true => drop(write!(out, "{} b", encode_key(self.key))),
            false => out.extend_from_slice(self.key),
        }
    }

    /// Starts the reply to a hit.
    fn open(&self, value_len: usize, out: &mut Vec<u8>) {
        match self.flags.has(b'v') {
            true => write_number(out, b"VA ", value_len),
            false => out.extend_from_slice(b"HD"),
        }
    }

    fn close(&self, value: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(b"\r\n");
        if self.flags.has(b'v') {
            out.extend_from_slice(value);
            out.extend_from_slice(b"\r\n");
        }
    }

    fn report<T>(&self, outcome: &Outcome<T>, out: &mut Vec<u8>, more: impl Fn(u8, &mut Vec<u8>)) {
        match outcome {
            Outcome::Done(_) if self.flags.has(b'q') => {}
            Outcome::Done(_) => self.answer(b"HD", out, more),
            Outcome::NotStored => self.answer(b"NS", out, more),
            Outcome::Exists => self.answer(b"EX", out, more),
            Outcome::NotFound => self.answer(b"NF", out, more),
            Outcome::NotANumber | Outcome::NoMemory => {
                out.extend_from_slice(text::word(outcome, b""))
            }
        }
    }

    /// A reply with no value. `more` writes the flags that only this command returns.
    fn answer(&self, code: &[u8], out: &mut Vec<u8>, more: impl Fn(u8, &mut Vec<u8>)) {
        out.extend_from_slice(code);
        for word in words(self.text) {
            self.echo(word, out);
            more(word[0], out);
        }
        out.extend_from_slice(b"\r\n");
    }
}
