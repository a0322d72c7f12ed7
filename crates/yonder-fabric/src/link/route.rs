//! The one interface to an extent, whichever link reaches it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Failure, Job, Link, Work};
use crate::memory::{Key, Window};

/// The way to one extent.
#[derive(Clone)]
pub enum Route {
    /// It is mapped, so operations finish at once on the caller's thread.
    Mapped(Window),
    /// It is known by a key at the far end of these connections.
    Linked(Lanes, Key),
}

impl Route {
    /// Whether work on this route could succeed, as far as is known here.
    #[inline]
    pub fn is_live(&self) -> bool {
        match self {
            Self::Mapped(window) => window.is_live(),
            Self::Linked(lanes, _) => lanes.is_live(),
        }
    }

    /// Runs `works` at once, as a part of `job`, if the extent is mapped. Their keys are ignored.
    ///
    /// # Safety
    /// Their local memory must be valid.
    pub unsafe fn run_mapped(&self, works: &[Work], job: &Job) {
        let Self::Mapped(window) = self else { return };
        // Once an extent has gone it stays gone, so nothing takes effect after a failure.
        for &Work { op, offset, local, .. } in works {
            // SAFETY: the caller vouches for the local memory.
            unsafe {
                let (work, outcome) =
                    (job.number(1), window.execute(op, offset, local.base, local.len));
                if let Err(fault) = outcome {
                    job.note_failure(Failure { work, start: 0, len: local.len, fault });
                }
                job.record(outcome, op.is_atomic().then_some(local.base));
            }
        }
    }
}

/// The parallel connections to one peer, which all of a node's threads share.
#[derive(Clone)]
pub struct Lanes(Arc<[Arc<Link>]>);

impl Lanes {
    /// Groups one or more links.
    pub fn new(links: Vec<Arc<Link>>) -> Self {
        assert!(!links.is_empty());
        Self(links.into())
    }

    /// The calling thread's link.
    #[inline]
    pub fn mine(&self) -> &Arc<Link> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        match &*self.0 {
            [only] => only,
            links => &links[THREAD.with(|&thread| thread % links.len())],
        }
    }

    /// All of the links.
    pub fn all(&self) -> &[Arc<Link>] {
        &self.0
    }

    /// Whether none has broken.
    #[inline]
    pub fn is_live(&self) -> bool {
        self.0.iter().all(|link| !link.is_broken())
    }
}
