//! The binary commands that have a key.

use super::items::{Access, Count, Outcome, Store};
use crate::protocol::binary::{
    EXISTS, Kind, NO_MEMORY, NOT_A_NUMBER, NOT_FOUND, NOT_STORED, Responder, Status, UNAVAILABLE,
    field, kind_of,
};
use crate::protocol::{Mode, Op, Request};
use crate::store::{Header, Lost};

/// As a counter's expiry, it says that a miss creates nothing.
const NO_INITIAL: u64 = 0xffff_ffff;

pub fn run(access: &mut Access, request: &Request, out: &mut Vec<u8>) -> Result<(), Lost> {
    let Op::Binary { opcode, opaque, cas, extras } = request.op else { return Ok(()) };
    let (responder, key, now) = (Responder { opcode, opaque }, request.key, access.now);
    let expiry = |at| now.expiry(field(extras, at, 4) as i64);
    let failure = match kind_of(opcode).map(|(kind, _)| kind) {
        Some(kind @ (Kind::Get { .. } | Kind::Touch)) => {
            let exptime = (!extras.is_empty()).then(|| field(extras, 0, 4) as i64);
            return get(access, (key, exptime), kind, responder, out);
        }
        Some(Kind::Store(mode)) => {
            let compares = cas != 0 && !matches!(mode, Mode::Append | Mode::Prepend);
            let mode = if compares { Mode::Cas } else { mode };
            let store = Store::new(mode, Header::new(field(extras, 0, 4) as u32, expiry(4)), cas);
            match (access.store(key, request.value, &store)?, mode) {
                (Outcome::NotStored, Mode::Add) => Err(EXISTS),
                (Outcome::NotStored, Mode::Replace) => Err(NOT_FOUND),
                (outcome, _) => judge(outcome).map(|it| responder.succeed(out, it.header.cas, b"")),
            }
        }
        Some(Kind::Delete) => judge(access.delete(key, (cas != 0).then_some(cas))?)
            .map(|()| responder.succeed(out, 0, b"")),
        Some(Kind::Count { is_up }) => {
            let creates = field(extras, 16, 4) != NO_INITIAL;
            let vivify = creates.then(|| (field(extras, 8, 8), expiry(16)));
            let count = Count { is_up, delta: field(extras, 0, 8), cas, new_cas: 0, vivify };
            judge(access.count(key, &count)?)
                .map(|it| responder.succeed(out, it.item.header.cas, &it.number.to_be_bytes()))
        }
        _ => Err(UNAVAILABLE),
    };
    failure.unwrap_or_else(|status| responder.fail(out, status));
    Ok(())
}

fn judge<T>(outcome: Outcome<T>) -> Result<T, Status> {
    match outcome {
        Outcome::Done(done) => Ok(done),
        Outcome::NotStored => Err(NOT_STORED),
        Outcome::Exists => Err(EXISTS),
        Outcome::NotFound => Err(NOT_FOUND),
        Outcome::NotANumber => Err(NOT_A_NUMBER),
        Outcome::NoMemory => Err(NO_MEMORY),
    }
}

fn get(
    access: &mut Access,
    (key, exptime): (&[u8], Option<i64>),
    kind: Kind,
    responder: Responder,
    out: &mut Vec<u8>,
) -> Result<(), Lost> {
    match access.fetch(key, exptime)? {
        Some(item) => {
            let value = if kind == Kind::Touch { b"" } else { access.partition.value(&item)? };
            let flags = item.header.flags.to_be_bytes();
            responder.write(out, 0, item.header.cas, [&flags, returned(kind, key), value]);
        }
        None => miss(returned(kind, key), responder, out),
    }
    Ok(())
}

fn returned(kind: Kind, key: &[u8]) -> &[u8] {
    if matches!(kind, Kind::Get { with_key: true, .. }) { key } else { b"" }
}

fn miss(key: &[u8], responder: Responder, out: &mut Vec<u8>) {
    match key {
        _ if responder.is_quiet() => {}
        b"" => responder.fail(out, NOT_FOUND),
        _ => responder.write(out, NOT_FOUND.0, 0, [b"", key, b""]),
    }
}

pub fn only_reads(opcode: u8) -> bool {
    matches!(kind_of(opcode), Some((Kind::Get { .. }, _)))
}

pub fn give_up(request: &Request, out: &mut Vec<u8>) {
    let Op::Binary { opcode, opaque, .. } = request.op else { return };
    let responder = Responder { opcode, opaque };
    match kind_of(opcode) {
        Some((kind @ Kind::Get { .. }, _)) => miss(returned(kind, request.key), responder, out),
        _ => responder.fail(out, UNAVAILABLE),
    }
}
