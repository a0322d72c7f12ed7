//! The extents that a peer has lent to this node's NIC.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::queue_pair::Remote;
use crate::link::{Fault, Job, Link, Op, Work};
use crate::memory::Key;

/// What a NIC needs to reach one extent. The holder reuses the memory only after recalling it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loan {
    pub(crate) key: Key,
    pub(crate) address: u64,
    pub(crate) len: u64,
    pub(crate) remote_key: u32,
    pub(crate) domain: u32,
    pub(crate) nic_atomics: bool,
}

/// One peer's loans. Work is checked against them just before it is posted, because a single bad
/// request would end a queue pair that all clients share.
#[derive(Default)]
pub struct Loans(RwLock<HashMap<Key, Loan>>);

impl Loans {
    /// Lets work on the loan's extent be posted.
    pub fn accept(&self, loan: Loan) {
        self.0.write().insert(loan.key, loan);
    }

    /// If the extent is lent, the protection domain that a queue pair to it must end in.
    pub fn domain_of(&self, key: Key) -> Option<u32> {
        self.0.read().get(&key).map(|loan| loan.domain)
    }

    /// Ends loans. The job is done when no work on them remains in `links`.
    pub fn recall(&self, keys: &[Key], links: &[Arc<Link>]) -> Arc<Job> {
        for key in keys {
            self.0.write().remove(key);
        }

        let job = Arc::default();
        links.iter().for_each(|link| link.mark(&job));
        job
    }

    /// Where `work` acts, and whether the NIC runs atomics there.
    pub(super) fn locate(&self, work: &Work) -> Result<(Remote, bool), Fault> {
        let loan = *self.0.read().get(&work.key).ok_or(Fault::Stale)?;
        work.op.check(work.offset, work.local.len as u64, loan.len)?;
        if work.op != Op::Read && !work.key.is_writable() {
            return Err(Fault::Denied);
        }
        let remote =
            Remote { address: loan.address.wrapping_add(work.offset), key: loan.remote_key };
        Ok((remote, loan.nic_atomics))
    }
}
