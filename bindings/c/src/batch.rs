//! Operations on regions that run many at once, or while the caller does other things.

use std::ffi::c_void;

use yonder::{Batch, Buffer, BufferBatch, Region};

use crate::arguments::{self, In, Out, bytes, choose, room};
use crate::buffer::range_in;
use crate::error::{Result, error, guard, yonder_status_t};
use crate::handle::{Handle, Held, yonder_buffer_t, yonder_pending_t, yonder_region_t};
use crate::pending::{Borrowing, Work, start};

/// A flag of a batch: each operation takes effect after the one before, and none after one that failed.
pub const YONDER_ORDERED: u32 = 1;

/// What one operation of a batch does.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum yonder_op_kind_t {
    YONDER_OP_READ = 0,
    YONDER_OP_WRITE = 1,
    YONDER_OP_FETCH_ADD = 2,
    YONDER_OP_COMPARE_SWAP = 3,
}

/// One operation of a batch. Memory that one of them fills must not overlap that of another.
#[repr(C)]
pub struct yonder_op_t {
    /// A `yonder_op_kind_t`.
    pub kind: u32,
    pub region: yonder_region_t,
    pub offset: u64,
    /// The bytes to fill or to write, or the `uint64_t` that gets an atomic's former value.
    pub data: *mut c_void,
    /// Their number. An atomic ignores it.
    pub len: usize,
    /// What an atomic adds, or swaps in.
    pub operand: u64,
    /// What a compare-and-swap must find.
    pub expected: u64,
}

use yonder_op_kind_t::{
    YONDER_OP_COMPARE_SWAP, YONDER_OP_FETCH_ADD, YONDER_OP_READ, YONDER_OP_WRITE,
};

impl yonder_op_t {
    fn copy(
        kind: yonder_op_kind_t,
        region: yonder_region_t,
        offset: u64,
        data: *const c_void,
        len: usize,
    ) -> Self {
        Self {
            kind: kind as u32,
            region,
            offset,
            data: data.cast_mut(),
            len,
            operand: 0,
            expected: 0,
        }
    }

    fn kind(&self) -> Result<yonder_op_kind_t> {
        let kinds = [YONDER_OP_READ, YONDER_OP_WRITE, YONDER_OP_FETCH_ADD, YONDER_OP_COMPARE_SWAP];
        choose(self.kind, "kind", &kinds)
    }

    /// # Safety
    /// The reference must not outlast the operation.
    unsafe fn former<'a>(&self) -> Result<&'a mut u64> {
        let word = self.data.cast::<u64>();
        // SAFETY: the C caller vouches for the place, and it is aligned.
        (if word.is_aligned() { unsafe { word.as_mut() } } else { None }).ok_or_else(|| {
            error!(
                YONDER_INVALID_INPUT,
                "an atomic's `data` must point to a uint64_t, not {word:p}"
            )
        })
    }
}

/// The operations in runs of one region, each of which is held once.
fn runs(ops: &[yonder_op_t]) -> Result<Vec<(Held<Region>, &[yonder_op_t])>> {
    let runs = ops.chunk_by(|one, next| one.region.id == next.region.id);
    runs.map(|run| Ok((run[0].region.get()?, run))).collect()
}

fn each<'a>(
    runs: &'a [(Held<Region>, &[yonder_op_t])],
) -> impl Iterator<Item = (&'a Region, &'a yonder_op_t)> {
    runs.iter().flat_map(|(region, run)| run.iter().map(move |op| (&**region, op)))
}

/// # Safety
/// The batch must have ended before the C caller has its memory back.
unsafe fn borrow<'a>(runs: &'a [(Held<Region>, &[yonder_op_t])], flags: u32) -> Result<Batch<'a>> {
    let mut batch = if is_ordered(flags)? { Batch::ordered() } else { Batch::new() };
    for (region, op) in each(runs) {
        let &yonder_op_t { offset, data, len, operand, expected, .. } = op;
        // SAFETY: each length came with its pointer, and the caller vouches for the time.
        unsafe {
            match op.kind()? {
                YONDER_OP_READ => batch.read(region, offset, room(data, len, "data")?),
                YONDER_OP_WRITE => batch.write(region, offset, bytes(data, len, "data")?),
                YONDER_OP_FETCH_ADD => batch.fetch_add(region, offset, operand, op.former()?),
                YONDER_OP_COMPARE_SWAP => {
                    batch.compare_swap(region, offset, expected, operand, op.former()?)
                }
            };
        }
    }
    Ok(batch)
}

fn is_ordered(flags: u32) -> Result<bool> {
    Ok(arguments::flags(flags, [YONDER_ORDERED])? == [true])
}

fn start_borrowing(ops: &[yonder_op_t], flags: u32) -> Result<Work> {
    // SAFETY: the header asks C to keep the memory until the handle is closed, which takes it back.
    Ok(Work::Borrowing(Borrowing(Some(unsafe { borrow(&runs(ops)?, flags)?.start() }))))
}

fn start_in_buffer(ops: &[yonder_op_t], flags: u32, buffer: Buffer) -> Result<Work> {
    let runs = runs(ops)?;
    let mut batch = if is_ordered(flags)? { BufferBatch::ordered() } else { BufferBatch::new() };
    for (region, op) in each(&runs) {
        let range = |len| range_in(&buffer, op.data, len);
        match op.kind()? {
            YONDER_OP_READ => batch.read(region, op.offset, range(op.len)?),
            YONDER_OP_WRITE => batch.write(region, op.offset, range(op.len)?),
            YONDER_OP_FETCH_ADD => batch.fetch_add(region, op.offset, op.operand, range(8)?.start),
            YONDER_OP_COMPARE_SWAP => {
                batch.compare_swap(region, op.offset, op.expected, op.operand, range(8)?.start)
            }
        };
    }
    Ok(Work::Copy(batch.start(buffer)))
}

/// Runs operations on any regions, sharing system calls and doorbells, and waits for them. All are
/// checked before any starts. `flags` is 0 or `YONDER_ORDERED`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_batch(ops: In<yonder_op_t>, count: usize, flags: u32) -> yonder_status_t {
    guard(|| {
        // SAFETY: the count came with the list.
        let runs = runs(unsafe { ops.array(count, "ops") }?)?;
        // SAFETY: the batch ends within this call.
        Ok(unsafe { borrow(&runs, flags) }?.run()?)
    })
}

/// Starts a batch. `buffer` is as for `yonder_read_async`, and the array is free when this returns.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_batch_async(
    ops: In<yonder_op_t>,
    count: usize,
    flags: u32,
    buffer: In<yonder_buffer_t>,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    start(pending, || {
        // SAFETY: the count came with the list.
        let ops = unsafe { ops.array(count, "ops") }?;
        match buffer.optional() {
            Some(buffer) => start_in_buffer(ops, flags, buffer.whole()?),
            None => start_borrowing(ops, flags),
        }
    })
}

/// Starts a read. Leave the memory alone until the pending operation's handle is closed.
///
/// `buffer` is NULL, or the buffer that the memory lies in, which no link needs to copy. Any number
/// of operations may use other parts of it. Work on a buffer goes on if it fails or is closed early,
/// so then wait for `yonder_settle` before using those bytes again.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_read_async(
    region: yonder_region_t,
    offset: u64,
    into: *mut c_void,
    len: usize,
    buffer: In<yonder_buffer_t>,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    start(pending, || match buffer.optional() {
        Some(buffer) => Ok(Work::Copy(region.get()?.read_async(offset, buffer.part(into, len)?))),
        None => start_borrowing(&[yonder_op_t::copy(YONDER_OP_READ, region, offset, into, len)], 0),
    })
}

/// Starts a write, of memory that must not change meanwhile. `buffer` is as for `yonder_read_async`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_write_async(
    region: yonder_region_t,
    offset: u64,
    from: *const c_void,
    len: usize,
    buffer: In<yonder_buffer_t>,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    start(pending, || match buffer.optional() {
        Some(buffer) => Ok(Work::Copy(region.get()?.write_async(offset, buffer.part(from, len)?))),
        None => {
            start_borrowing(&[yonder_op_t::copy(YONDER_OP_WRITE, region, offset, from, len)], 0)
        }
    })
}

/// Starts a `yonder_fetch_add`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_fetch_add_async(
    region: yonder_region_t,
    offset: u64,
    add: u64,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    start(pending, || Ok(Work::Atomic(region.get()?.fetch_add_async(offset, add))))
}

/// Starts a `yonder_compare_swap`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_compare_swap_async(
    region: yonder_region_t,
    offset: u64,
    expected: u64,
    desired: u64,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    start(pending, || Ok(Work::Atomic(region.get()?.compare_swap_async(offset, expected, desired))))
}
