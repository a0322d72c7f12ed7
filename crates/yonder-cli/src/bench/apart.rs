//! Pinning, for the two sides of a measurement.

use anyhow::Result;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// Keeps this thread and a peer on different CPUs until dropped. The scheduler can leave two
/// spinners on one, where a round trip takes two time slices and would flatter Yonder.
pub struct Apart {
    allowed: CpuSet,
}

impl Apart {
    pub fn keep(peer: Pid) -> Result<Self> {
        Ok(Self::split(Some(peer), || Ok(()))?.0)
    }

    /// The peers are the processes that `start` starts, with all their threads.
    pub fn from_children<T>(start: impl FnOnce() -> Result<T>) -> Result<(Self, T)> {
        // Children inherit the CPUs of this thread.
        Self::split(None, start)
    }

    /// Gives `peer` the other CPUs, runs `between`, and then gives this thread its own.
    fn split<T>(peer: Option<Pid>, between: impl FnOnce() -> Result<T>) -> Result<(Self, T)> {
        let apart = Self { allowed: sched_getaffinity(None)? };
        let (mut ours, mut theirs) = (CpuSet::new(), apart.allowed);
        let cpu = sched_getcpu();
        ours.set(cpu);
        theirs.unset(cpu);
        if theirs.count() == 0 {
            return Ok((apart, between()?));
        }
        sched_setaffinity(peer, &theirs)?;
        let value = between()?;
        sched_setaffinity(None, &ours)?;
        Ok((apart, value))
    }
}

impl Drop for Apart {
    fn drop(&mut self) {
        let _ = sched_setaffinity(None, &self.allowed);
    }
}
