//! Many operations at once, on scattered ranges of any regions.

use std::fmt;
use std::ops::Range;

use yonder_fabric::link::{Local, Op};
use yonder_fabric::{Result, error};

use super::transfer::{Operation, Transfer};
use crate::{BytesMut, Pending, Region};

/// Operations on borrowed slices, which share system calls and doorbells.
///
/// All are checked before any starts. If one fails later, as on a region that another client has
/// freed meanwhile, the error says whether others may have happened. The deadline is the shortest of
/// the regions'.
///
/// ```no_run
/// # let region = yonder::attach()?.open("log")?;
/// // A reader that sees the flag also sees the record.
/// yonder::Batch::ordered().write(&region, 64, b"record").write(&region, 0, &[1]).run()?;
/// # Ok::<(), yonder::Error>(())
/// ```
#[derive(Default)]
pub struct Batch<'a> {
    operations: Vec<Operation<'a>>,
    ordered: bool,
}

impl<'a> Batch<'a> {
    /// A batch whose operations take effect in any order.
    pub fn new() -> Self {
        Self::default()
    }

    /// A batch in which each operation takes effect after the one before, and none after one that failed.
    pub fn ordered() -> Self {
        Self { ordered: true, ..Self::default() }
    }

    /// Adds a [`Region::read`].
    pub fn read(&mut self, region: &'a Region, offset: u64, into: &'a mut [u8]) -> &mut Self {
        self.add(region, Op::Read, offset, into.as_mut_ptr(), into.len())
    }

    /// Adds a [`Region::write`].
    pub fn write(&mut self, region: &'a Region, offset: u64, from: &'a [u8]) -> &mut Self {
        self.add(region, Op::Write, offset, from.as_ptr().cast_mut(), from.len())
    }

    /// Adds a [`Region::fetch_add`], whose result goes to `former`.
    pub fn fetch_add(
        &mut self,
        region: &'a Region,
        offset: u64,
        add: u64,
        former: &'a mut u64,
    ) -> &mut Self {
        self.add(region, Op::FetchAdd(add), offset, std::ptr::from_mut(former).cast(), 8)
    }

    /// Adds a [`Region::compare_swap`], whose result goes to `former`.
    pub fn compare_swap(
        &mut self,
        region: &'a Region,
        offset: u64,
        expected: u64,
        new: u64,
        former: &'a mut u64,
    ) -> &mut Self {
        self.add(
            region,
            Op::CompareSwap(expected, new),
            offset,
            std::ptr::from_mut(former).cast(),
            8,
        )
    }

    /// Runs the operations and waits for them.
    pub fn run(&mut self) -> Result<()> {
        // SAFETY: the batch borrows every slice for its whole life, mutably where it is written.
        unsafe { super::series::run(&self.operations, self.ordered) }
    }

    /// Starts the operations. It is for bindings; a [`BufferBatch`] does the same safely.
    ///
    /// # Safety
    /// The slices must stay valid, and otherwise unused, until the result has been waited for, polled
    /// to its end or [cancelled](Pending::cancel). Dropping it is not enough.
    pub unsafe fn start(&mut self) -> Pending<()> {
        // SAFETY: the caller vouches for the memory, which has no anchor, so the end takes it back.
        let started = unsafe { Transfer::start(self.operations.iter().copied(), self.ordered) };
        Pending::of_bytes(started, ())
    }

    fn add(
        &mut self,
        region: &'a Region,
        op: Op,
        offset: u64,
        base: *mut u8,
        len: usize,
    ) -> &mut Self {
        self.operations.push(Operation { region, op, offset, local: Local::plain(base, len) });
        self
    }
}

/// A [`Batch`] on ranges of one buffer, which runs as a future and can be started many times.
///
/// The result of an operation must not overlap the range of another. An ordered one that spans
/// several nodes moves on to the next node only when it is polled or waited for.
#[derive(Default)]
pub struct BufferBatch<'a> {
    operations: Vec<(&'a Region, Op, u64, Range<usize>)>,
    ordered: bool,
}

impl<'a> BufferBatch<'a> {
    /// As [`Batch::new`].
    pub fn new() -> Self {
        Self::default()
    }

    /// As [`Batch::ordered`].
    pub fn ordered() -> Self {
        Self { ordered: true, ..Self::default() }
    }

    /// Adds a [`Region::read`] into a range of the buffer.
    pub fn read(&mut self, region: &'a Region, offset: u64, into: Range<usize>) -> &mut Self {
        self.add(region, Op::Read, offset, into)
    }

    /// Adds a [`Region::write`] of a range of the buffer.
    pub fn write(&mut self, region: &'a Region, offset: u64, from: Range<usize>) -> &mut Self {
        self.add(region, Op::Write, offset, from)
    }

    /// Adds a [`Region::fetch_add`], whose result goes to the 8 bytes from `at` on.
    pub fn fetch_add(&mut self, region: &'a Region, offset: u64, add: u64, at: usize) -> &mut Self {
        self.add(region, Op::FetchAdd(add), offset, at..at.saturating_add(8))
    }

    /// Adds a [`Region::compare_swap`], whose result goes to the 8 bytes from `at` on.
    pub fn compare_swap(
        &mut self,
        region: &'a Region,
        offset: u64,
        expected: u64,
        new: u64,
        at: usize,
    ) -> &mut Self {
        self.add(region, Op::CompareSwap(expected, new), offset, at..at.saturating_add(8))
    }

    /// Starts the operations on `buffer`, which is handed back.
    pub fn start<B: BytesMut>(&self, mut buffer: B) -> Pending<B> {
        let len = buffer.len();
        if let Some((.., range)) =
            self.operations.iter().find(|(.., range)| range.start > range.end || range.end > len)
        {
            let refusal = error!(
                OutOfRange,
                "the range {range:?} is out of range: the buffer has {len} bytes"
            );
            return Pending::of_bytes(Err(refusal), buffer);
        }
        let operations = self.operations.iter().map(|&(region, op, offset, ref range)| {
            let local = buffer.destination(region.handle.domain).part(range.start, range.len());
            Operation { region, op, offset, local }
        });
        // SAFETY: the ranges are inside the buffer, which doesn't move and which the pending operation owns.
        let started = unsafe { Transfer::start(operations, self.ordered) };
        Pending::of_bytes(started, buffer)
    }

    fn add(&mut self, region: &'a Region, op: Op, offset: u64, range: Range<usize>) -> &mut Self {
        self.operations.push((region, op, offset, range));
        self
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("len", &self.operations.len())
            .field("ordered", &self.ordered)
            .finish()
    }
}

impl fmt::Debug for BufferBatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufferBatch")
            .field("len", &self.operations.len())
            .field("ordered", &self.ordered)
            .finish()
    }
}
