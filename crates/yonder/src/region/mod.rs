//! Handles of regions, and the operations on them.

mod batch;
#[cfg(test)]
mod fuzz;
mod handle;
mod manage;
mod pending;
mod persist;
mod rebound;
mod series;
mod transfer;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use batch::{Batch, BufferBatch};
pub(crate) use manage::until_done;
pub use pending::{Failure, Pending};
use yonder_fabric::Result;
use yonder_fabric::link::{Local, Op};
use yonder_fabric::memory::Window;
use yonder_fabric::wait::Deadline;

use self::handle::Handle;
use self::transfer::{Operation, Transfer};
use crate::client::{Core, Opened};
use crate::lifecycle::Description;
use crate::{Atomics, Bytes, BytesMut, Placement};

/// A handle of a region: bytes on one or more nodes, reached by offset.
///
/// Clones are the same handle, and any thread may use one. Dropping the last closes the handle, and
/// frees a region that has no name.
///
/// A slice is the caller's again when a call returns, however it ended. After a failed read its
/// contents are unspecified, unless the error says that nothing happened. Reads and writes of the
/// same bytes at the same time may interleave.
#[derive(Clone)]
pub struct Region {
    /// The whole region, where it is one mapped extent. Having it here saves the fast path a cache miss.
    window: Option<Window>,
    atomics: Atomics,
    handle: Arc<Handle>,
    timeout: Duration,
}

impl Region {
    pub(crate) fn new(
        client: Arc<Core>,
        mut opened: (Opened, Description),
        timeout: Duration,
    ) -> Self {
        opened.0.set_patience(crate::client::patience(timeout));
        let atomics = opened.1.spec.atomics;
        Self { window: None, atomics, handle: Arc::new(Handle::new(client, opened)), timeout }
    }

    /// Makes the links that the handle needs, so that its first operation is as quick as the rest.
    pub(crate) fn connect(mut self, deadline: Deadline) -> Result<Self> {
        let layout = self.handle.layout().clone();
        self.handle.bind_all(&layout, deadline)?;
        self.handle.make_shortcut(&layout);
        self.window = layout.with_window(|window| Some(window.clone()));
        Ok(self)
    }

    /// Its name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.handle.spec.name.as_deref()
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.handle.spec.size
    }

    /// What runs its atomics.
    pub fn atomics(&self) -> Atomics {
        self.atomics
    }

    /// Where its bytes are, from first to last, and how this client reaches them.
    pub fn placement(&self) -> Vec<Placement> {
        // A holder that is slow to answer leaves the handle with what it knew.
        let _ = self.with_timeout(self.timeout.min(Duration::from_secs(1))).info();
        self.known_placement()
    }

    /// The same as this handle last knew it, with no call to a holder whose link is up.
    pub fn known_placement(&self) -> Vec<Placement> {
        self.handle.placement(self.deadline())
    }

    /// Whether the whole region is mapped into this process at this moment, so that reads, writes
    /// and [`Atomics::Cpu`] need not wait.
    #[inline]
    pub fn is_mapped(&self) -> bool {
        let live = |window: &Window| window.is_live().then_some(());
        self.window.as_ref().is_some_and(|window| {
            window.is_live() || self.handle.layout().with_window(live).is_some()
        })
    }

    /// The same handle with another limit on the time of each operation.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Fills `into` with the bytes from `offset` on.
    #[inline(always)]
    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: the slice is borrowed for the whole call.
        unsafe { self.run(Op::Read, offset, Local::plain(into.as_mut_ptr(), into.len())) }.map(drop)
    }

    /// Writes `from` at `offset`. Once this returns, every later operation of any client sees it.
    #[inline(always)]
    pub fn write(&self, offset: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the slice is borrowed for the whole call, and a write only reads it.
        unsafe { self.run(Op::Write, offset, Local::plain(from.as_ptr().cast_mut(), from.len())) }
            .map(drop)
    }

    /// Adds to the word at `offset`, which must be a multiple of 8, and returns its former value.
    /// Words are little-endian, and sums wrap.
    #[inline]
    pub fn fetch_add(&self, offset: u64, add: u64) -> Result<u64> {
        // SAFETY: there is no local memory.
        unsafe { self.run(Op::FetchAdd(add), offset, Local::WORD) }
    }

    /// Sets the word at `offset` to `new` if it is `expected`, and returns its former value either way.
    #[inline]
    pub fn compare_swap(&self, offset: u64, expected: u64, new: u64) -> Result<u64> {
        // SAFETY: there is no local memory.
        unsafe { self.run(Op::CompareSwap(expected, new), offset, Local::WORD) }
    }

    /// Adds to the word at `offset` unless it has a bit of `mask`, and returns its former value.
    #[inline]
    pub(crate) fn add_if_clear(&self, offset: u64, mask: u64, add: u64) -> Result<u64> {
        // SAFETY: there is no local memory.
        unsafe { self.run(Op::AddIfClear(mask, add), offset, Local::WORD) }
    }

    pub(crate) fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// # Safety
    /// `from` must be valid for reads of `len` bytes until this returns.
    pub(crate) unsafe fn write_raw(&self, offset: u64, from: *mut u8, len: usize) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        unsafe { self.run(Op::Write, offset, Local::plain(from, len)) }.map(drop)
    }

    /// Whether the one extent that it has mapped, if any, has been taken away.
    pub(crate) fn has_lost_mapping(&self) -> bool {
        self.window.as_ref().is_some_and(|window| !window.is_live())
    }

    /// Starts a [`read`](Self::read) into bytes that it hands back.
    #[inline]
    pub fn read_async<B: BytesMut>(&self, offset: u64, mut into: B) -> Pending<B> {
        let local = into.destination(self.handle.domain);
        // SAFETY: these are the bytes of `into`, which nothing else can reach.
        unsafe { self.start_copy(Op::Read, offset, local, into) }
    }

    /// Starts a [`write`](Self::write) of bytes that it hands back.
    #[inline]
    pub fn write_async<B: Bytes>(&self, offset: u64, from: B) -> Pending<B> {
        let local = from.source(self.handle.domain);
        // SAFETY: these are the bytes of `from`, which nothing can change while it is held.
        unsafe { self.start_copy(Op::Write, offset, local, from) }
    }

    /// Starts a [`fetch_add`](Self::fetch_add).
    #[inline]
    pub fn fetch_add_async(&self, offset: u64, add: u64) -> Pending<u64> {
        self.start_atomic(Op::FetchAdd(add), offset)
    }

    /// Starts a [`compare_swap`](Self::compare_swap).
    #[inline]
    pub fn compare_swap_async(&self, offset: u64, expected: u64, new: u64) -> Pending<u64> {
        self.start_atomic(Op::CompareSwap(expected, new), offset)
    }

    /// Hints that this process won't use a range again soon. Mapped pages that it has touched count
    /// as its resident memory until then, so a program that streams through a large region calls
    /// this as it goes. No byte changes, and the range stays usable.
    pub fn done_with(&self, offset: u64, len: u64) {
        self.handle.evict(offset, len);
    }

    /// Frees the region. Once this returns, every handle of it is stale and its name is free. Only a
    /// master may.
    pub fn free(self) -> Result<()> {
        self.handle.free(Deadline::after(self.timeout))
    }

    /// Whether [`Self::try_window`] would succeed, as of a moment ago.
    #[inline]
    fn can_run_mapped(&self, op: Op, offset: u64, len: usize) -> bool {
        let takes = |window: &Window| window.is_live() && window.check(op, offset, len).is_ok();
        self.window_for(op).is_some_and(takes)
    }

    #[inline]
    fn window_for(&self, op: Op) -> Option<&Window> {
        self.window.as_ref().filter(|_| !op.is_atomic() || self.atomics == Atomics::Cpu)
    }

    /// The fast path. Whatever it cannot do, errors included, is left to a [`Transfer`]. It is always
    /// inlined, down to the copy, because a call with an unknown `op` costs more than the read does.
    ///
    /// # Safety
    /// `local` must be valid for the operation.
    #[inline(always)]
    unsafe fn try_window(&self, op: Op, offset: u64, local: Local) -> Option<u64> {
        let window = self.window_for(op)?;
        // SAFETY: the caller vouches for the memory.
        unsafe {
            window
                .execute(op, offset, local.base, local.len)
                .ok()
                .or_else(|| self.try_moved_window(op, offset, local))
        }
    }

    /// The same through the window of a region that has moved since this handle was made.
    ///
    /// # Safety
    /// `local` must be valid for the operation.
    #[cold]
    unsafe fn try_moved_window(&self, op: Op, offset: u64, local: Local) -> Option<u64> {
        // SAFETY: the caller vouches for the memory.
        self.handle
            .layout()
            .with_window(|window| unsafe { window.execute(op, offset, local.base, local.len).ok() })
    }

    /// # Safety
    /// `local` must be valid for the operation until this returns.
    #[inline(always)]
    unsafe fn run(&self, op: Op, offset: u64, local: Local) -> Result<u64> {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            match self.try_window(op, offset, local) {
                Some(former) => Ok(former),
                None => Transfer::run(&[Operation { region: self, op, offset, local }], false),
            }
        }
    }

    /// # Safety
    /// `local` must be valid for the operation for as long as `bytes` is kept.
    #[inline]
    unsafe fn start_copy<B: Bytes>(
        &self,
        op: Op,
        offset: u64,
        local: Local,
        bytes: B,
    ) -> Pending<B> {
        // SAFETY: the bytes don't move, and the pending operation owns them.
        unsafe {
            match self.try_window(op, offset, local) {
                Some(_) => Pending::done(bytes),
                None => Pending::of_bytes(
                    Transfer::start([Operation { region: self, op, offset, local }], false),
                    bytes,
                ),
            }
        }
    }

    #[inline]
    fn start_atomic(&self, op: Op, offset: u64) -> Pending<u64> {
        let local = Local::WORD;
        // SAFETY: there is no local memory.
        unsafe {
            match self.try_window(op, offset, local) {
                Some(former) => Pending::done(former),
                None => Pending::of_word(Transfer::start(
                    [Operation { region: self, op, offset, local }],
                    false,
                )),
            }
        }
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region").field("name", &self.name()).field("size", &self.size()).finish()
    }
}
