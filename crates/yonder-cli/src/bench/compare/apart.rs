//! Pinning for the floors that spin.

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
        let allowed = sched_getaffinity(None)?;
        let (mut ours, mut theirs) = (CpuSet::new(), allowed);
        let cpu = sched_getcpu();
        ours.set(cpu);
        theirs.unset(cpu);
        if theirs.count() > 0 {
            sched_setaffinity(Some(peer), &theirs)?;
            sched_setaffinity(None, &ours)?;
        }
        Ok(Self { allowed })
    }
}

impl Drop for Apart {
    fn drop(&mut self) {
        let _ = sched_setaffinity(None, &self.allowed);
    }
}
