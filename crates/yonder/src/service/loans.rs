//! The memory that a sender has lent for one message, and its spare buffers for copies.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use yonder_fabric::Result;
use yonder_fabric::alarm::Alarm;
use yonder_fabric::wait::{Deadline, waker_from};

use super::message::len_of;
use crate::Buffer;
use crate::client::{Claim, Core, DEFAULT_TIMEOUT};
use crate::protocol::Parcel;
use crate::workers::background;

const SPARE_BYTES: usize = 256 << 20;
const SPARE_LIFETIME: Duration = Duration::from_secs(1);

/// Dropping it ends the loans in the background, so any thread may.
#[derive(Default)]
pub struct Loans {
    claims: Vec<Claim>,
    buffers: Vec<Arc<Buffer>>,
    copy: Option<(Buffer, Weak<Core>)>,
    return_buffer: Option<Buffer>,
}

impl Loans {
    pub fn lend(
        &mut self,
        core: &Arc<Core>,
        buffer: &Arc<Buffer>,
        range: Range<usize>,
        deadline: Deadline,
    ) -> Result<Parcel> {
        self.buffers.push(buffer.clone());
        self.open(core, buffer, range, false, deadline)
    }

    /// Lends a copy of `items`, end to end.
    pub fn lend_copy(
        &mut self,
        core: &Arc<Core>,
        items: &[&[u8]],
        deadline: Deadline,
    ) -> Result<Parcel> {
        let (mut copy, mut end) = (core.commons.spares.take(core, len_of(items), deadline)?, 0);
        for item in items {
            copy[end..][..item.len()].copy_from_slice(item);
            end += item.len();
        }
        let parcel = self.open(core, &copy, 0..end, false, deadline);
        self.copy = Some((copy, Arc::downgrade(core)));
        parcel
    }

    /// No reference to the buffer's bytes is formed until [`Self::end`] hands it back.
    pub fn lend_for_return(
        &mut self,
        core: &Arc<Core>,
        buffer: Buffer,
        deadline: Deadline,
    ) -> Result<Parcel> {
        let parcel = self.open(core, &buffer, 0..buffer.size(), true, deadline);
        self.return_buffer = Some(buffer);
        parcel
    }

    pub fn absorb(&mut self, mut other: Self) {
        self.claims.append(&mut other.claims);
        self.buffers.append(&mut other.buffers);
        self.copy = self.copy.take().or(other.copy.take());
    }

    fn open(
        &mut self,
        core: &Arc<Core>,
        buffer: &Buffer,
        range: Range<usize>,
        writable: bool,
        deadline: Deadline,
    ) -> Result<Parcel> {
        let claim = Claim::new(core);
        let parcel = core.backend.lend(
            claim.token,
            buffer,
            range.start as u64..range.end as u64,
            writable,
            deadline,
        );
        self.claims.push(claim);
        parcel.map_err(|cause| cause.uncertain(false))
    }

    /// Waits until no peer can reach the memory. Gives the return buffer back, unless a paused
    /// thread may yet write it.
    pub fn end(&mut self) -> Option<Buffer> {
        let deadline = Deadline::after(DEFAULT_TIMEOUT);
        let is_clean =
            self.claims.drain(..).fold(true, |clean, claim| claim.release(deadline) & clean);
        self.buffers.clear();
        if let Some((copy, core)) = self.copy.take().filter(|_| is_clean) {
            core.upgrade().inspect(|core| core.commons.spares.put(core, copy));
        }
        self.return_buffer.take().filter(|_| is_clean)
    }
}

impl Drop for Loans {
    fn drop(&mut self) {
        if !self.claims.is_empty() || self.copy.is_some() {
            let mut loans = std::mem::take(self);
            background(move || drop(loans.end()));
        }
    }
}

/// Buffers that copies went through a moment ago. A fresh one costs a page fault for each page.
#[derive(Default)]
pub struct Spares(Mutex<(Vec<Buffer>, Option<Alarm>)>);

impl Spares {
    fn take(&self, core: &Core, len: usize, deadline: Deadline) -> Result<Buffer> {
        let mut spares = self.0.lock();
        if let Some(index) = spares
            .0
            .iter()
            .rposition(|spare| (len..=len.saturating_mul(2).max(128 << 10)).contains(&spare.size()))
        {
            return Ok(spares.0.remove(index));
        }
        drop(spares);
        let fresh = |len| core.backend.clone().buffer(len, deadline);
        fresh(len.next_multiple_of(64 << 10)).or_else(|_| {
            self.clear();
            fresh(len)
        })
    }

    fn put(&self, core: &Arc<Core>, buffer: Buffer) {
        let mut spares = self.0.lock();
        if spares.0.iter().map(Buffer::size).sum::<usize>() + buffer.size() > SPARE_BYTES {
            return drop(spares);
        }
        spares.0.push(buffer);
        let core = Arc::downgrade(core);
        let clear = move || {
            let core = core.clone();
            background(move || drop(core.upgrade().inspect(|core| core.commons.spares.clear())));
        };
        spares.1 = Some(Alarm::set(Deadline::after(SPARE_LIFETIME), waker_from(clear)));
    }

    fn clear(&self) {
        let spares = std::mem::take(&mut *self.0.lock());
        drop(spares);
    }
}
