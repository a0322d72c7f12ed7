//! The classic text commands.

use super::items::{Access, Count, Outcome, Store};
use super::write_number;
use crate::protocol::{Op, Request};
use crate::store::{Header, Lost};

#[inline]
pub fn run(access: &mut Access, request: &Request, out: &mut Vec<u8>) -> Result<(), Lost> {
    let Request { key, value, .. } = *request;
    let reply = match request.op {
        Op::Get { with_cas, exptime, is_last } => {
            get(access, key, with_cas, exptime, out)?;
            end(is_last, out);
            return Ok(());
        }
        Op::Store { mode, flags, exptime, cas } => {
            let header = Header::new(flags, access.now.expiry(exptime.into()));
            word(&access.store(key, value, &Store::new(mode, header, cas))?, b"STORED\r\n")
        }
        Op::Delete => word(&access.delete(key, None)?, b"DELETED\r\n"),
        Op::Touch { exptime } => {
            let touched = access.fetch(key, Some(exptime.into()))?;
            word(&touched.map_or(Outcome::NotFound, Outcome::Done), b"TOUCHED\r\n")
        }
        Op::Count { is_up, delta } => {
            let count = Count { is_up, delta, cas: 0, new_cas: 0, vivify: None };
            let outcome = access.count(key, &count)?;
            if let Outcome::Done(counted) = &outcome {
                write_number(out, b"", counted.number);
            }
            word(&outcome, b"\r\n")
        }
        _ => b"ERROR\r\n",
    };
    out.extend_from_slice(reply);
    Ok(())
}

#[inline]
fn get(
    access: &mut Access,
    key: &[u8],
    with_cas: bool,
    exptime: Option<i32>,
    out: &mut Vec<u8>,
) -> Result<(), Lost> {
    let Some(item) = access.fetch(key, exptime.map(i64::from))? else { return Ok(()) };
    let value = access.partition.value(&item)?;
    out.extend_from_slice(b"VALUE ");
    out.extend_from_slice(key);
    match item.header.flags {
        0 => out.extend_from_slice(b" 0"),
        flags => write_number(out, b" ", flags),
    }
    write_number(out, b" ", value.len() as u32);
    if with_cas {
        write_number(out, b" ", item.header.cas);
    }
    out.extend_from_slice(b"\r\n");
    out.extend_from_slice(value);
    out.extend_from_slice(b"\r\n");
    Ok(())
}

#[inline]
pub fn end(is_last: bool, out: &mut Vec<u8>) {
    if is_last {
        out.extend_from_slice(b"END\r\n");
    }
}

pub fn word<T>(outcome: &Outcome<T>, done: &'static [u8]) -> &'static [u8] {
    match outcome {
        Outcome::Done(_) => done,
        Outcome::NotStored => b"NOT_STORED\r\n",
        Outcome::Exists => b"EXISTS\r\n",
        Outcome::NotFound => b"NOT_FOUND\r\n",
        Outcome::NotANumber => b"CLIENT_ERROR cannot increment or decrement non-numeric value\r\n",
        Outcome::NoMemory => b"SERVER_ERROR out of memory storing object\r\n",
    }
}
