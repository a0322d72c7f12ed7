//! The thread that serves a segment's faults, and prefetches between them.
//!
//! One thread does both, so a fault never waits behind more than one step of prefetching, and while
//! faults keep coming the steps are small. A helper adds bandwidth only while none come.

use std::io::Write;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::task::{Context, Waker};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use yonder::Call;
use yonder_fabric::wait::{Backoff, waker_from};

use super::{Arrival, CHUNK, Paging, WORTH_A_HELPER, ring};
use crate::wire::ToKeeper;

/// For this long after a touch has had to wait, another is expected.
const LULL: Duration = Duration::from_millis(1);
/// A step of prefetching before then, which takes about as long as a fault does.
const SMALL_STEP: usize = 32 << 10;

struct Pager<'a> {
    arrival: &'a Arc<Arrival>,
    staging: Vec<u8>,
    /// Absent once the source has closed or gone.
    closing: Option<Call>,
    waker: Waker,
    has_helper: bool,
}

/// Runs until the segment needs nothing more. Calls `decline` if the source goes before the transfer.
pub fn attend(arrival: &Arc<Arrival>, decline: impl FnOnce()) {
    let bell = arrival.bell.clone();
    let (closing, waker) = (Some(arrival.source.await_close()), waker_from(move || ring(&bell)));
    let mut pager = Pager { arrival, staging: vec![0; CHUNK], closing, waker, has_helper: false };
    let mut decline = Some(decline);
    while !arrival.is_taken.load(Acquire) {
        if arrival.is_dropped.load(Acquire) && !arrival.is_taken.load(Acquire) {
            return arrival.say_farewell(&ToKeeper::Declined);
        }
        if pager.has_source_failed() {
            decline.take().into_iter().for_each(|decline| decline());
        }
        pager.sleep(None);
    }
    pager.run();
}

impl Pager<'_> {
    fn run(&mut self) {
        let arrival = self.arrival;
        // With no faults to serve, the thread that receives the segment pulls it.
        let Some(faults) = &arrival.faults else { return };
        let mut backoff = Backoff::default();
        while !arrival.is_dropped.load(Acquire) && !matches!(arrival.outcome.get(), Some(Ok(()))) {
            let fault = faults.next();
            if let Some(address) = fault {
                backoff.reset();
                self.serve((address - arrival.memory.base) as u64 / arrival.page * arrival.page);
            }
            if self.step(fault.is_some()) || fault.is_some() || backoff.spin() {
                continue;
            }
            self.has_source_failed();
            if !self.has_work() {
                self.sleep(None);
            } else if arrival.source.known().is_none() {
                self.sleep(Some(LULL));
            }
            backoff = Backoff::default();
        }
    }

    fn has_work(&self) -> bool {
        let arrival = self.arrival;
        let wants_all = arrival.paging == Paging::Prefetch || self.closing.is_none();
        arrival.outcome.get().is_none() && (wants_all || arrival.source.known().is_none())
    }

    /// Does a little of the work that no thread waits for. False if there is none to do now.
    fn step(&mut self, is_after_fault: bool) -> bool {
        let arrival = self.arrival;
        if is_after_fault {
            self.has_source_failed();
        }
        if !self.has_work() {
            return false;
        }
        if arrival.source.known().is_none() {
            return self.start_helper();
        }
        self.start_helper();
        let len = if arrival.since_demand() < LULL {
            SMALL_STEP.max(arrival.page as usize)
        } else {
            CHUNK
        };
        if let Ok(false) = arrival.prefetch(&mut self.staging[..len]) {
            // After a silence the next step tries again, and any other error is in the outcome.
            let _ = arrival.finish(&mut self.staging);
        }
        true
    }

    /// The helper first learns which pages are used, which takes the source a while. Returns whether
    /// this thread has had to do so.
    fn start_helper(&mut self) -> bool {
        let (arrival, prefetches) = (self.arrival.clone(), self.arrival.paging == Paging::Prefetch);
        if std::mem::replace(&mut self.has_helper, true) {
            return false;
        }
        let has_failed =
            crate::spawn("yonder-prefetch", move || help(&arrival, prefetches)).is_err();
        has_failed && self.arrival.judge(self.arrival.source.used()).is_ok()
    }

    fn serve(&mut self, offset: u64) {
        let (arrival, page) = (self.arrival, offset..offset + self.arrival.page);
        arrival.note_demand();
        arrival.fault_count.fetch_add(1, Relaxed);
        let supplied = match arrival.is_present(offset) {
            // It came meanwhile, and this only wakes the thread. Or the program has discarded it since.
            true => {
                let zeros = &mut self.staging[..arrival.page as usize];
                zeros.fill(0);
                arrival.install(offset, zeros).map(drop)
            }
            false => arrival.supply(page.clone(), &mut self.staging).map(drop),
        };
        arrival.note_demand();
        if let Err(cause) = supplied.or_else(|cause| arrival.fail(cause))
            && !arrival.is_present(offset)
        {
            self.raise(page, &cause);
        }
    }

    /// Makes the thread that waits for a lost page fault. That mostly ends the process, so the reason
    /// goes to standard error, and without the lock that the thread may hold.
    fn raise(&self, page: std::ops::Range<u64>, cause: &yonder::Error) {
        let (memory, len) = (&self.arrival.memory, self.arrival.page as usize);
        let address = memory.base + page.start as usize;
        let mut line = vec![];
        let _ = writeln!(line, "yonder: a segment was touched at {address:#x}, but {cause}");
        let _ = rustix::io::write(std::io::stderr().as_fd(), &line);
        if memory.spoil(page).is_err() {
            std::process::abort();
        }
        self.arrival.faults.iter().for_each(|faults| _ = faults.wake(address, len));
    }

    /// Also notices that the source wants the rest pulled.
    fn has_source_failed(&mut self) -> bool {
        let Some(call) = &mut self.closing else { return false };
        let std::task::Poll::Ready(outcome) =
            Pin::new(call).poll(&mut Context::from_waker(&self.waker))
        else {
            return false;
        };
        self.closing = None;
        outcome.is_err()
    }

    fn sleep(&self, timeout: Option<Duration>) {
        let bell = self.arrival.bell.as_fd();
        let faults = self.arrival.faults.as_ref().map_or(bell, AsFd::as_fd);
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        let _ = poll(
            &mut [bell, faults].each_ref().map(|fd| PollFd::new(fd, PollFlags::IN)),
            timeout.as_ref(),
        );
        let _ = rustix::io::read(bell, &mut [0; 8]);
    }
}

fn help(arrival: &Arrival, prefetches: bool) {
    // The first touches go first.
    std::thread::sleep(LULL);
    let used = loop {
        match arrival.judge(arrival.source.used()) {
            Err(_) if arrival.outcome.get().is_none() => {}
            used => break used.ok().flatten(),
        }
    };
    ring(&arrival.bell);
    if !prefetches || used.is_none_or(|used| used.bytes() <= WORTH_A_HELPER) {
        return;
    }
    let mut staging = vec![0; CHUNK];
    while arrival.outcome.get().is_none() {
        if arrival.since_demand() < LULL {
            std::thread::sleep(2 * LULL);
        } else if !arrival.prefetch(&mut staging).unwrap_or(false) {
            return;
        }
    }
}
