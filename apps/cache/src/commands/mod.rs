//! Carries out a request on its key's partition, and words the reply. It does no I/O.

mod binary;
mod items;
mod meta;
mod text;

pub use self::items::{Access, Rules};
use crate::protocol::{Op, Refusal, Request};
use crate::store::Lost;

const UNAVAILABLE: &[u8] = b"SERVER_ERROR the key's server is unavailable\r\n";

/// Appends the reply to `out`. After an error, some of it may be there.
#[inline]
pub fn run(access: &mut Access, request: &Request, out: &mut Vec<u8>) -> Result<(), Lost> {
    access.partition.catch_up(access.now)?;
    *access.partition.load() += 1;
    let start = out.len();
    match request.op {
        Op::Meta { verb, flags } => meta::run(access, request, verb, flags, out)?,
        Op::Binary { .. } => binary::run(access, request, out)?,
        Op::Refused(refusal) => {
            refuse(access, request.key, refusal)?;
            out.extend_from_slice(request.value);
        }
        Op::Flush { date } => access.partition.flush_at(date, access.now)?,
        _ => text::run(access, request, out)?,
    }
    if request.is_silent {
        out.truncate(start);
    }
    Ok(())
}

fn refuse(access: &mut Access, key: &[u8], refusal: Refusal) -> Result<(), Lost> {
    match refusal {
        Refusal::BadChunk => access.seen.cmd_set += 1,
        Refusal::TooLarge { removes } => {
            access.seen.store_too_large += 1;
            if removes && let Some(item) = access.find(key)? {
                access.partition.remove(item)?;
            }
        }
    }
    Ok(())
}

/// Whether it changes nothing that a client relies on, so that it can be repeated, or answered as a miss.
pub fn only_reads(request: &Request) -> bool {
    match request.op {
        Op::Get { .. } => true,
        Op::Meta { verb, flags } => meta::only_reads(verb, flags),
        Op::Binary { opcode, .. } => binary::only_reads(opcode),
        _ => false,
    }
}

/// The reply when the key's owner cannot be asked: a miss for a read, and otherwise an error.
pub fn give_up(request: &Request, out: &mut Vec<u8>) {
    match request.op {
        _ if request.is_silent => {}
        Op::Get { is_last, .. } => text::end(is_last, out),
        Op::Meta { flags, .. } if only_reads(request) => meta::miss(request.key, flags, out),
        Op::Binary { .. } => binary::give_up(request, out),
        Op::Refused(_) => out.extend_from_slice(request.value),
        Op::Flush { .. } => {}
        _ => out.extend_from_slice(UNAVAILABLE),
    }
}

/// Appends `before` and a number.
#[inline]
fn write_number(out: &mut Vec<u8>, before: &[u8], number: impl itoa::Integer) {
    out.extend_from_slice(before);
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
