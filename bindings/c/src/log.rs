//! A shared, atomic log.

use std::ffi::c_void;
use std::sync::{Mutex, TryLockError};

use yonder::Atomics;
use yonder_log::{Log, LogOptions, Reader};

use crate::arguments::{In, Out, Text, bytes, choose, flags, retimed, timeout};

use crate::error::{Error, Result, error, guard, yonder_status_t};
use crate::handle::{Handle, yonder_client_t, yonder_log_reader_t, yonder_log_t};
use crate::message::yonder_bytes_t;
use crate::region::YONDER_DURABLE;

/// A flag of a log: when space runs out, the oldest entries are trimmed.
pub const YONDER_OVERWRITE: u32 = 4;
/// As a position to read from: the oldest entry that is kept.
pub const YONDER_OLDEST: u64 = 0x7fff_ffff_ffff_ffff;

/// How to create a log.
#[repr(C)]
pub struct yonder_log_options_t {
    pub struct_size: usize,
    /// The node that holds it. By default that is the daemon with the most free memory.
    pub node: Text,
    /// A `yonder_atomics_t`.
    pub atomics: u32,
    /// Any of `YONDER_DURABLE` and `YONDER_OVERWRITE`.
    pub flags: u32,
}

/// An entry of a log.
#[repr(C)]
pub struct yonder_log_entry_t {
    /// Its bytes, which stay there until the next call on its reader.
    pub data: *const c_void,
    pub len: usize,
    /// Its place in the log. Positions rise, with gaps.
    pub position: u64,
    /// The position of the first entry of its transaction.
    pub transaction: u64,
    pub ends_transaction: bool,
}

fn read_log_options(options: &In<yonder_log_options_t>) -> Result<LogOptions> {
    // SAFETY: it is an option struct.
    let given = unsafe { options.options(3 * size_of::<usize>()) }?;
    let [durable, overwrite] = flags(given.flags, [YONDER_DURABLE, YONDER_OVERWRITE])?;
    let atomics = choose(given.atomics, "atomics", &[Atomics::Cpu, Atomics::Nic])?;
    let options = LogOptions::new().atomics(atomics);
    let options = given.node.optional("node")?.into_iter().fold(options, LogOptions::on);
    let options = if durable { options.durable() } else { options };
    Ok(if overwrite { options.overwrite() } else { options })
}

fn give_log(log: Out<yonder_log_t>, make: impl FnOnce() -> Result<Log>) -> yonder_status_t {
    guard(|| log.fill("log", || Ok(yonder_log_t { id: yonder_log_t::issue(make()?)? })))
}

/// Creates a log that takes `size` bytes of memory, from 4 KiB up.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_create(
    client: yonder_client_t,
    name: Text,
    size: u64,
    options: In<yonder_log_options_t>,
    log: Out<yonder_log_t>,
) -> yonder_status_t {
    give_log(log, || {
        let options = read_log_options(&options)?;
        Ok(Log::create_with(&*client.get()?, name.get("name")?, size, &options)?)
    })
}

/// Opens one of this tenant's logs.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_open(
    client: yonder_client_t,
    name: Text,
    log: Out<yonder_log_t>,
) -> yonder_status_t {
    give_log(log, || Ok(Log::open(&*client.get()?, name.get("name")?)?))
}

/// Frees a log. Its handles then fail with `YONDER_STALE`, and must still be closed.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_free(client: yonder_client_t, name: Text) -> yonder_status_t {
    guard(|| Ok(Log::free(&*client.get()?, name.get("name")?)?))
}

/// Another handle of the same log, with another limit on the wait for room or for a slow writer.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_with_timeout(
    log: yonder_log_t,
    timeout_us: i64,
    other: Out<yonder_log_t>,
) -> yonder_status_t {
    give_log(other, || retimed(&*log.get()?, timeout_us, Log::with_timeout))
}

/// The longest entry. It also limits a transaction, in which each further entry counts 4 bytes more.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_max_entry_len(log: yonder_log_t, len: Out<usize>) -> yonder_status_t {
    guard(|| len.fill("len", || Ok(log.get()?.max_entry_len())))
}

/// The position up to which a log has been trimmed.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_head(log: yonder_log_t, position: Out<u64>) -> yonder_status_t {
    guard(|| position.fill("position", || Ok(log.get()?.head()?)))
}

/// The position after a log's last entry.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_tail(log: yonder_log_t, position: Out<u64>) -> yonder_status_t {
    guard(|| position.fill("position", || Ok(log.get()?.tail()?)))
}

/// Commits one entry. `position` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_append(
    log: yonder_log_t,
    data: *const c_void,
    len: usize,
    position: Out<u64>,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the length came with the pointer.
        position.set(log.get()?.append(unsafe { bytes(data, len, "data") }?)?);
        Ok(())
    })
}

/// Commits `count` entries as one transaction. `position` gets that of the first, and may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_commit(
    log: yonder_log_t,
    entries: In<yonder_bytes_t>,
    count: usize,
    position: Out<u64>,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the count came with the list.
        position.set(log.get()?.commit(unsafe { entries.slices(count, "entries") }?)?);
        Ok(())
    })
}

/// Commits `count` transactions in their order, in shared round trips. Each takes as many of
/// `entries` as its number in `sizes` says, or one if `sizes` is NULL. `committed` gets how many are
/// committed, also after a failure, and `positions` the position of each of those. Both may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_commit_many(
    log: yonder_log_t,
    entries: In<yonder_bytes_t>,
    sizes: In<usize>,
    count: usize,
    positions: Out<u64>,
    committed: Out<usize>,
) -> yonder_status_t {
    guard(|| {
        let (committed, mut done) = (committed.cleared(), vec![]);
        // SAFETY: the count came with the sizes.
        let sizes = sizes.is_given().then(|| unsafe { sizes.array(count, "sizes") }).transpose()?;
        let total = sizes.map_or(count, |it| it.iter().copied().fold(0, usize::saturating_add));
        // SAFETY: the caller vouches for as many entries as its sizes add up to.
        let entries = unsafe { entries.slices(total, "entries") }?;
        let mut rest = entries.as_slice();
        let transactions =
            (0..count).map_while(|at| rest.split_off(..sizes.map_or(1, |it| it[at])));
        let outcome = log.get()?.commit_many(transactions, &mut done);
        committed.set(done.len());
        if positions.is_wanted() {
            // SAFETY: the count came with the positions.
            unsafe { positions.set_each(count, "positions", done.into_iter()) }?;
        }
        Ok(outcome?)
    })
}

/// Drops the transactions that lie wholly before `position`. `head` gets the new head, and may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_trim(
    log: yonder_log_t,
    position: u64,
    head: Out<u64>,
) -> yonder_status_t {
    guard(|| Ok(log.get()?.trim(position).map(|position| head.set(position))?))
}

/// Closes a handle. The log stays, and so do the handle's readers.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_close(log: yonder_log_t) -> yonder_status_t {
    guard(|| log.close())
}

/// Makes a reader that starts at `position`: that of an entry, a reader, the head or the tail, or
/// `YONDER_OLDEST`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_read(
    log: yonder_log_t,
    position: u64,
    reader: Out<yonder_log_reader_t>,
) -> yonder_status_t {
    guard(|| {
        reader.fill("reader", || {
            let log = log.get()?;
            let reader =
                if position == YONDER_OLDEST { log.read() } else { log.read_from(position)? };
            Ok(yonder_log_reader_t { id: yonder_log_reader_t::issue(Mutex::new(reader))? })
        })
    })
}

fn with_reader<T>(
    reader: yonder_log_reader_t,
    act: impl FnOnce(&mut Reader) -> Result<T>,
) -> Result<T> {
    match reader.get()?.try_lock() {
        Ok(mut reader) => act(&mut reader),
        Err(TryLockError::WouldBlock) => Err(error!(YONDER_BUSY, "another thread has this reader")),
        Err(_) => Err(error!(YONDER_INTERNAL, "an earlier bug has broken this reader")),
    }
}

/// Gives the next entry, or returns `YONDER_NOT_READY` if none comes in time. With
/// `YONDER_DEFAULT_TIMEOUT` it returns that once it has given every commit that had returned before
/// the call. `YONDER_OUT_OF_RANGE` says that the cleaner has passed it. One thread at a time may.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_reader_next(
    reader: yonder_log_reader_t,
    timeout_us: i64,
    entry: Out<yonder_log_entry_t>,
) -> yonder_status_t {
    let next = |reader: &mut Reader| {
        let found = match timeout(timeout_us)? {
            None => reader.next_entry()?,
            Some(limit) => reader.wait(limit)?,
        };
        let yonder_log::Entry { bytes, position, transaction, ends_transaction, .. } =
            found.ok_or(Error::NotReady)?;
        let (data, len) = (bytes.as_ptr().cast(), bytes.len());
        Ok(yonder_log_entry_t { data, len, position, transaction, ends_transaction })
    };
    guard(|| entry.fill("entry", || with_reader(reader, next)))
}

/// Where a reader stands: after the last entry that it gave.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_reader_position(
    reader: yonder_log_reader_t,
    position: Out<u64>,
) -> yonder_status_t {
    guard(|| position.fill("position", || with_reader(reader, |reader| Ok(reader.position()))))
}

/// Closes a reader. Another thread's wait goes on until its entry or its timeout.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_log_reader_close(reader: yonder_log_reader_t) -> yonder_status_t {
    guard(|| reader.close())
}
