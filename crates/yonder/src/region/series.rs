//! Running a blocking batch: straight through mappings, or as a series of transfers.
//!
//! One transfer for a long batch would plan all of it before the first byte moves, in memory that
//! outgrows the cache.

use std::collections::VecDeque;
use std::ptr;
use std::time::Duration;

use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error, interrupt};

use super::transfer::{Operation, Transfer};

/// The operations of one transfer, and how many transfers are under way together.
const PART: usize = 512;
const PARTS_IN_FLIGHT: usize = 4;

/// # Safety
/// The operations' local memory, which must have no anchor, must be valid until this returns.
pub unsafe fn run(operations: &[Operation], ordered: bool) -> Result<()> {
    let is_mapped = |it: &Operation| it.region.can_run_mapped(it.op, it.offset, it.local.len);
    let done = if operations.iter().all(is_mapped) {
        // SAFETY: the caller vouches for the memory, and the windows have just been asked.
        unsafe { run_mapped(operations, ordered) }
    } else {
        0
    };
    // SAFETY: the caller vouches for the memory.
    let outcome = unsafe {
        match &operations[done..] {
            [] => Ok(()),
            rest if rest.len() <= PART => Transfer::run(rest, ordered).map(drop),
            rest => run_in_parts(rest, if ordered { 1 } else { PARTS_IN_FLIGHT }, ordered),
        }
    };
    outcome.map_err(|cause| cause.after(done > 0))
}

/// Returns how many have run, which is fewer if a mapping has gone.
///
/// # Safety
/// As for [`run`]. Each region's window must take its operations.
unsafe fn run_mapped(operations: &[Operation], ordered: bool) -> usize {
    let (mut done, shares_region) = (0, |a: &Operation, b: &Operation| ptr::eq(a.region, b.region));
    for run in operations.chunk_by(|one, next| !ordered && shares_region(one, next)) {
        let Some(window) = &run[0].region.window else { break };
        // SAFETY: the caller vouches for the memory, and a batch has a word for each atomic's result.
        let ran = unsafe { window.execute_all(run.iter().map(|it| (it.op, it.offset, it.local))) };
        done += ran;
        if ran < run.len() {
            break;
        }
    }
    done
}

/// # Safety
/// As for [`run`].
unsafe fn run_in_parts(operations: &[Operation], in_flight: usize, ordered: bool) -> Result<()> {
    let timeout = operations.iter().map(|it| it.region.timeout).min().unwrap_or(Duration::MAX);
    let deadline = Deadline::after(timeout);
    Transfer::rehearse(operations, timeout, deadline)?;
    let (mut parts, mut started) = (operations.chunks(PART), VecDeque::new());
    let (mut outcome, mut has_begun) = (Ok(()), false);
    loop {
        if outcome.is_ok()
            && started.len() < in_flight
            && let Some(part) = parts.next()
        {
            interrupt::look();
            if has_begun && deadline.passed() {
                outcome = Err(error!(TimedOut, "the batch did not end within {timeout:?}"));
                continue;
            }
            // SAFETY: each transfer is finished below, which takes the memory back from the links.
            outcome = unsafe { Transfer::start_part(part, ordered, deadline) }
                .map(|transfer| started.push_back(transfer));
            continue;
        }
        let Some(mut oldest) = started.pop_front() else { break };
        oldest.wait();
        let ended = oldest.finish().map(drop);
        oldest.recycle();
        has_begun |= ended.as_ref().map_or_else(|cause| cause.may_have_happened(), |()| true);
        outcome = outcome.and(ended);
    }
    outcome.map_err(|cause| cause.uncertain(has_begun))
}
