//! The untrusted memory, and the right to write it.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use yonder::{Batch, Client, ErrorKind, LockGuard, Region, Result, error};

use crate::state::Id;

/// Everything that the holder is asked to do. Tests put a failing one in the region's place.
///
/// A failed write may have happened in part, but does not happen after a later call has succeeded.
pub trait Holder {
    /// Fills equal parts of `into` from `offsets`.
    fn read(&mut self, offsets: &[u64], into: &mut [u8]) -> Result<()>;
    /// Writes equal parts of `from` at `offsets`.
    fn write(&mut self, offsets: &[u64], from: &[u8]) -> Result<()>;
    /// Makes ranges survive a restart, where the memory can.
    fn persist(&mut self, ranges: &[Range<u64>]) -> Result<()>;
}

/// A region, and the lock that keeps other openers out and has a dead one fenced.
pub struct Remote {
    pub region: Region,
    client: Client,
    guard: Option<LockGuard>,
    /// Whether a write that failed may still land.
    is_in_doubt: bool,
}

impl Remote {
    pub fn claim(client: &Client, region: Region, id: Id) -> Result<Self> {
        let lock = client.lock(&format!("oram-{:032x}", u128::from_be_bytes(id)))?;
        let guard = lock.acquire().map_err(|cause| match cause.kind() {
            ErrorKind::TimedOut => error!(Busy, "another client seems to have it open: {cause}"),
            _ => cause,
        })?;
        Ok(Self { region, client: client.clone(), guard: Some(guard), is_in_doubt: false })
    }

    fn settle(&mut self) -> Result<()> {
        if self.is_in_doubt {
            self.client.settle()?;
            self.is_in_doubt = false;
        }
        Ok(())
    }
}

impl Holder for Remote {
    fn read(&mut self, offsets: &[u64], into: &mut [u8]) -> Result<()> {
        self.settle()?;
        if let [offset] = *offsets {
            return self.region.read(offset, into);
        }
        let mut batch = Batch::new();
        for (&offset, part) in offsets.iter().zip(into.chunks_mut(into.len() / offsets.len())) {
            batch.read(&self.region, offset, part);
        }
        batch.run()
    }

    fn write(&mut self, offsets: &[u64], from: &[u8]) -> Result<()> {
        self.settle()?;
        let mut batch = Batch::new();
        for (&offset, part) in offsets.iter().zip(from.chunks(from.len() / offsets.len())) {
            batch.write(&self.region, offset, part);
        }
        batch.run().inspect_err(|cause| self.is_in_doubt = cause.may_have_happened())
    }

    fn persist(&mut self, ranges: &[Range<u64>]) -> Result<()> {
        self.settle()?;
        if self.region.is_durable() { self.region.persist_ranges(ranges) } else { Ok(()) }
    }
}

impl Drop for Remote {
    /// A late write would land on the next opener's, so the lock is kept until none can.
    fn drop(&mut self) {
        if self.is_in_doubt {
            let (client, guard) = (self.client.clone(), self.guard.take());
            let _ = thread::Builder::new().name("oram-settle".into()).spawn(move || {
                outwait_writes(&client);
                drop(guard);
            });
        }
    }
}

/// A silent holder answers or is expelled well within these tries.
fn outwait_writes(client: &Client) {
    const TRIES: usize = 600;
    const PAUSE: Duration = Duration::from_millis(100);
    for _ in 0..TRIES {
        match client.with_timeout(10 * PAUSE).settle().map_err(|cause| cause.kind()) {
            Err(ErrorKind::TimedOut | ErrorKind::Unreachable) => thread::sleep(PAUSE),
            _ => return,
        }
    }
}
