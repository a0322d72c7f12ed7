//! A connection from a NIC to itself, for atomics that must not run on the CPU.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use zerocopy::FromZeros;

use super::device::{Access, Domain, Scratch};
use super::queue_pair::{QueuePair, Remote};
use super::sys::Wc;
use crate::link::Op;
use crate::wait::Deadline;
use crate::{Context, Result, error};

const RESULT: usize = 0;
const TEST_WORD: usize = 64;

pub(super) struct Loopback {
    near: QueuePair,
    _far: QueuePair,
    scratch: Scratch,
}

impl Loopback {
    /// Connects, and tries a known sum: some NICs have no atomics, and some swap their bytes.
    pub fn open(domain: &Arc<Domain>) -> Result<Self> {
        let device = &domain.opened.name;
        if !domain.has_atomics() {
            return Err(error!(Unsupported, "{device} has no atomics; use `cpu` atomics"));
        }
        let (mut near, mut far) = (QueuePair::new(domain, 2, 1)?, QueuePair::new(domain, 2, 1)?);
        near.connect(&far.endpoint())?;
        far.connect(&near.endpoint())?;
        let scratch = Scratch::new(domain, 4096, Access::Remote)?;
        let (address, key) = (scratch.range(TEST_WORD, 8).addr, scratch.registration.remote_key());
        scratch.write(TEST_WORD, 0x01ff_u64);
        let mut loopback = Self { near, _far: far, scratch };
        let former = loopback
            .execute(Op::FetchAdd(1), address, key)
            .context("cannot test the NIC's atomics")?;
        if (former, loopback.scratch.read::<u64>(TEST_WORD)) != (0x01ff, 0x0200) {
            return Err(error!(
                Unsupported,
                "{device}'s atomics use another byte order; use `cpu` atomics"
            ));
        }
        Ok(loopback)
    }

    /// Runs an atomic and waits for it. After an error the loopback must be dropped.
    pub fn execute(&mut self, op: Op, address: u64, key: u32) -> io::Result<u64> {
        self.near.prepare(op, self.scratch.range(RESULT, 8), Remote { address, key }, 0);
        // SAFETY: the scratch memory outlives the queue pair, and this is its only request.
        unsafe { self.near.post(0)? };
        let deadline = Deadline::after(Duration::from_secs(5));
        while self.near.poll(&mut [Wc::new_zeroed()])?.is_empty() {
            if deadline.passed() {
                return Err(io::ErrorKind::TimedOut.into());
            }
            std::thread::yield_now();
        }
        Ok(self.scratch.read(RESULT))
    }
}
