//! A shared space as one process has it open, and the ranges that it holds.

use std::ffi::c_void;
use std::ops::Range;

use yonder_dsm::{Hold, OpenOptions, Space};

use crate::arguments::{In, Out, Text, flags, retimed, room, timeout};
use crate::durable::yonder_range_t;
use crate::error::{Result, error, guard, yonder_status_t};
use crate::handle::{Handle, yonder_barrier_t, yonder_client_t, yonder_hold_t, yonder_space_t};

/// Does without `userfaultfd`. Only pages that have been pulled or acquired can then be touched. They
/// stay, and are kept up to date, until they are evicted.
pub const YONDER_EXPLICIT_PULL: u32 = 1;
/// Maps a space wherever there is room, and not where the other processes have it.
pub const YONDER_ANY_ADDRESS: u32 = 2;

/// How one process uses a shared space.
#[repr(C)]
pub struct yonder_space_options_t {
    pub struct_size: usize,
    /// The most bytes to cache, from 256 pages on. The default is 1 GiB. Acquired pages stay until
    /// their release, even beyond this.
    pub cache: usize,
    /// `YONDER_EXPLICIT_PULL` and `YONDER_ANY_ADDRESS`.
    pub flags: u32,
    /// Must be 0.
    pub reserved: u32,
}

fn read_options(options: &In<yonder_space_options_t>) -> Result<OpenOptions> {
    // SAFETY: it is an option struct.
    let given = unsafe { options.options(3 * size_of::<usize>()) }?;
    let [is_explicit, is_anywhere] =
        flags(given.flags, [YONDER_EXPLICIT_PULL, YONDER_ANY_ADDRESS])?;
    if given.reserved != 0 {
        return Err(error!(YONDER_INVALID_INPUT, "`reserved` is not 0"));
    }
    let mut options = OpenOptions::new();
    if given.cache != 0 {
        options = options.cache(given.cache);
    }
    if is_explicit {
        options = options.explicit_pull();
    }
    Ok(if is_anywhere { options.any_address() } else { options })
}

/// One that would end past the last address is out of any space's range.
fn range(offset: usize, len: usize) -> Range<usize> {
    offset..offset.saturating_add(len)
}

/// `first` is the range that the hold shows.
fn acquire(
    space: yonder_space_t,
    first: Range<usize>,
    timeout_us: i64,
    take: impl FnOnce(&Space) -> yonder::Result<Hold>,
) -> Result<yonder_hold_t> {
    let space = retimed(&*space.get()?, timeout_us, Space::with_timeout)?;
    let id = yonder_hold_t::issue(take(&space)?)?;
    Ok(yonder_hold_t { id, data: space.base().wrapping_add(first.start).cast(), len: first.len() })
}

/// Maps a shared space at the address that it has in every process. Plain loads pull and cache its
/// pages. A store to a page that has no acquired byte, or a touch of one whose home is gone, raises
/// `SIGSEGV`. Where `userfaultfd` is forbidden it returns `YONDER_UNSUPPORTED`, unless the options ask
/// for explicit pulls.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_space_open(
    client: yonder_client_t,
    name: Text,
    options: In<yonder_space_options_t>,
    space: Out<yonder_space_t>,
) -> yonder_status_t {
    guard(|| {
        space.fill("space", || {
            let space =
                Space::open_with(&*client.get()?, name.get("name")?, &read_options(&options)?)?;
            let (base, size) = (space.base().cast(), space.size());
            Ok(yonder_space_t { id: yonder_space_t::issue(space)?, base, size })
        })
    })
}

/// Waits until nobody else has any of a range of bytes, takes it, and refreshes. Any thread may then
/// write it, until the hold is released or abandoned.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_space_acquire(
    space: yonder_space_t,
    offset: usize,
    len: usize,
    timeout_us: i64,
    hold: Out<yonder_hold_t>,
) -> yonder_status_t {
    let take = |space: &Space| space.acquire(range(offset, len));
    guard(|| hold.fill("hold", || acquire(space, range(offset, len), timeout_us, take)))
}

/// The same for up to 1,024 ranges, in any order, which are then released together.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_space_acquire_all(
    space: yonder_space_t,
    ranges: In<yonder_range_t>,
    count: usize,
    timeout_us: i64,
    hold: Out<yonder_hold_t>,
) -> yonder_status_t {
    guard(|| {
        hold.fill("hold", || {
            // SAFETY: the count came with the list.
            let ranges = unsafe { ranges.array(count, "ranges") }?.iter();
            let ranges: Vec<_> =
                ranges.map(|it| range(it.offset as usize, it.len as usize)).collect();
            let first = ranges.first().cloned().unwrap_or_default();
            acquire(space, first, timeout_us, |space| space.acquire_all(&ranges))
        })
    })
}

/// Acquires a range that is to be written anew. It starts as zeros, and is not pulled.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_space_overwrite(
    space: yonder_space_t,
    offset: usize,
    len: usize,
    timeout_us: i64,
    hold: Out<yonder_hold_t>,
) -> yonder_status_t {
    let take = |space: &Space| space.overwrite(range(offset, len));
    guard(|| hold.fill("hold", || acquire(space, range(offset, len), timeout_us, take)))
}

/// Sends all that has changed to its homes, or nothing, and closes the hold either way. It returns
/// `YONDER_NOT_HOLDER` if a byte was written that lies on one of its pages and was not acquired.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_hold_release(hold: yonder_hold_t) -> yonder_status_t {
    guard(|| Ok(hold.take()?.release()?))
}

/// Undoes a hold's writes, and closes it.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_hold_abandon(hold: yonder_hold_t) -> yonder_status_t {
    guard(|| hold.close())
}

/// Makes every release that has returned by now, in any process, show in this one.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_space_refresh(space: yonder_space_t) -> yonder_status_t {
    guard(|| Ok(space.get()?.refresh()?))
}

/// Does `yonder_barrier_wait`, and then refreshes. It releases nothing. If only the refresh fails, the
/// error may have happened: then repeat the refresh, and not the wait.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_space_barrier(
    space: yonder_space_t,
    barrier: yonder_barrier_t,
    timeout_us: i64,
    round: Out<u64>,
) -> yonder_status_t {
    guard(|| {
        let barrier = barrier.get()?;
        let retimed = timeout(timeout_us)?.map(|limit| barrier.with_timeout(limit));
        round.set(space.get()?.barrier(retimed.as_ref().unwrap_or(&barrier))?);
        Ok(())
    })
}

/// Caches a range now. Unlike a touch, it can return an error.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_space_pull(
    space: yonder_space_t,
    offset: usize,
    len: usize,
) -> yonder_status_t {
    guard(|| Ok(space.get()?.pull(range(offset, len))?))
}

/// Drops the pages that a range lies on from the cache, except those that are acquired.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_space_evict(
    space: yonder_space_t,
    offset: usize,
    len: usize,
) -> yonder_status_t {
    guard(|| Ok(space.get()?.evict(range(offset, len))?))
}

/// Copies bytes as they were last released, straight from their homes and past the cache.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_space_read(
    space: yonder_space_t,
    offset: usize,
    data: *mut c_void,
    len: usize,
) -> yonder_status_t {
    // SAFETY: the length came with the pointer.
    guard(|| Ok(space.get()?.read(offset, unsafe { room(data, len, "data") }?)?))
}

/// Closes a handle. The space stays mapped until its holds have ended too.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_space_close(space: yonder_space_t) -> yonder_status_t {
    guard(|| space.close())
}
