//! The thread that serves a segment's faults, and the threads that prefetch.
//!
//! While faults keep coming, the pager alone prefetches: a small step with each fault's own read, and
//! more of those in the pauses. So a fault waits behind one step at most. In a lull the prefetchers
//! take over at full speed.

use std::io::Write;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use yonder::Call;
use yonder_fabric::wait::{Backoff, waker_from};

use super::{Arrival, Paging, ring};
use crate::wire::ToKeeper;

/// For this long after a touch has had to wait, another is expected.
const LULL: Duration = Duration::from_millis(10);
/// A step of prefetching before then, which takes less time than a fault does.
const SMALL_STEP: usize = 16 << 10;
/// A thread that is about to fault again does so within this time of its last.
const PAUSE: Duration = Duration::from_micros(50);
/// The first touches go before all else: the source takes a while to find the pages in use.
const HEAD_START: Duration = Duration::from_micros(500);

struct Pager<'a> {
    arrival: &'a Arc<Arrival>,
    staging: Vec<u8>,
    /// Absent once the source has closed or gone.
    closing: Option<Call>,
    waker: Waker,
    helpers: Helpers,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Helpers {
    None,
    Charting,
    Prefetching,
    /// No thread could be started.
    Failed,
}

/// Runs until the segment needs nothing more. Calls `decline` if the source goes before the transfer.
pub fn attend(arrival: &Arc<Arrival>, decline: impl FnOnce()) {
    let bell = arrival.bell.clone();
    let (closing, waker) = (Some(arrival.source.await_close()), waker_from(move || ring(&bell)));
    // Filled, so that the first fault does not wait for the buffer's own page.
    let staging = vec![1; arrival.page as usize + SMALL_STEP.max(arrival.page as usize)];
    let mut pager = Pager { arrival, staging, closing, waker, helpers: Helpers::None };
    let mut decline = Some(decline);
    while !arrival.is_taken.load(Acquire) {
        if arrival.is_dropped.load(Acquire) && !arrival.is_taken.load(Acquire) {
            return arrival.say_farewell(ToKeeper::Declined);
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
        let (mut backoff, start) = (Backoff::default(), Instant::now());
        while !arrival.is_dropped.load(Acquire) && !matches!(arrival.outcome.get(), Some(Ok(()))) {
            let fault = faults.next();
            if let Some(address) = fault {
                backoff.reset();
                self.serve((address - arrival.memory.base) as u64 / arrival.page * arrival.page);
            }
            let head_start = HEAD_START.checked_sub(start.elapsed());
            let has_stepped = head_start.is_none() && self.step();
            if fault.is_none() && !has_stepped && !backoff.spin() {
                self.sleep(head_start);
                backoff = Backoff::default();
            }
        }
    }

    /// Does a little of the work that no thread waits for. False if there is none to do now.
    fn step(&mut self) -> bool {
        let arrival = self.arrival;
        self.has_source_failed();
        let wants_all = arrival.paging == Paging::Prefetch || self.closing.is_none();
        let needed = if wants_all { Helpers::Prefetching } else { Helpers::Charting };
        if self.helpers < needed {
            let arrival = arrival.clone();
            let started =
                crate::threads::spawn("yonder-prefetch", move || help(&arrival, wants_all));
            self.helpers = if started.is_ok() { needed } else { Helpers::Failed };
        }
        let since_demand = arrival
            .since_demand()
            .filter(|_| !is_lull(arrival) && arrival.source.known().is_some());
        if !wants_all
            || arrival.outcome.get().is_some()
            || (since_demand.is_none() && self.helpers != Helpers::Failed)
        {
            return false;
        }
        // The thread that was woken last may be waiting for this core.
        std::thread::yield_now();
        if since_demand.is_none_or(|time| time > PAUSE) {
            advance(arrival, &mut self.staging);
        }
        true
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
            false if self.helpers >= Helpers::Prefetching => {
                arrival.supply_and_prefetch(page.clone(), &mut self.staging)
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
        if self.arrival.while_mapped(|| memory.spoil(page)).is_some_and(|done| done.is_err()) {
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

fn is_lull(arrival: &Arrival) -> bool {
    arrival.since_demand().is_none_or(|time| time > LULL)
}

/// After a silence the next call tries again, and any other error is in the outcome.
fn advance(arrival: &Arrival, staging: &mut [u8]) {
    if let Ok(false) = arrival.prefetch(staging) {
        let _ = arrival.finish(staging);
    }
}

fn help(arrival: &Arrival, prefetches: bool) {
    while arrival.judge(arrival.source.used()).is_err() && arrival.outcome.get().is_none() {}
    ring(&arrival.bell);
    if prefetches {
        arrival.in_parallel(|staging| {
            while arrival.outcome.get().is_none() {
                if is_lull(arrival) {
                    advance(arrival, staging)
                } else {
                    std::thread::sleep(LULL / 4)
                }
            }
        });
    }
}
