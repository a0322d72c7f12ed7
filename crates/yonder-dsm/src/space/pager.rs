//! The thread that serves a space's faults, and reads ahead of scans.
//!
//! It waits only briefly for any page. One that is slow to come gets a thread of its own, so that a
//! home's trouble stays with those who touch its pages.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, Scope};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use yonder::{ErrorKind, Result};
use yonder_fabric::Context;
use yonder_fabric::fork::{Uninherited, lock};
use yonder_fabric::wait::Backoff;
use yonder_segment::paging::{Faults, Touch};

use super::Shared;
use super::pull::{Flight, READS_IN_FLIGHT};
use super::scans::Scans;
use crate::home::ledger::LONGEST_RELEASE;
use crate::layout::Run;

pub const QUICK: Duration = Duration::from_millis(100);
const TOUCHES_AT_ONCE: usize = 16;
/// After so many seconds in one step, each of which should be [`QUICK`], the pager is stuck for good.
const STUCK: u32 = 10;

/// Dropping it stops its threads.
pub struct Pager {
    state: Arc<State>,
    threads: Vec<JoinHandle<()>>,
}

struct State {
    is_stopped: AtomicBool,
    bell: Uninherited,
    /// Counts the pager's steps, and is 0 while it sleeps.
    pulse: AtomicU64,
    /// The pages that have a thread of their own, each with the watchdog's ticks since it got that.
    slow: Mutex<BTreeMap<usize, u64>>,
}

impl Pager {
    pub fn start(shared: Arc<Shared>, faults: Arc<Faults>, timeout: Duration) -> Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC).context("cannot make an eventfd")?.into();
        let (is_stopped, pulse, slow) = Default::default();
        let state = Arc::new(State { is_stopped, bell, pulse, slow });
        let mut pager = Self { state: state.clone(), threads: vec![] };
        let watched = (shared.clone(), state.clone());
        pager
            .threads
            .push(crate::spawn("dsm-watchdog", move || watch(&watched.0, &watched.1, timeout))?);
        pager.threads.push(crate::spawn("dsm-pager", move || {
            let post = Post { shared: &shared, faults: &faults, timeout, slow: &state.slow };
            thread::scope(|scope| post.run(scope, &state));
        })?);
        Ok(pager)
    }
}

impl Drop for Pager {
    fn drop(&mut self) {
        self.state.is_stopped.store(true, Relaxed);
        let _ = rustix::io::write(&self.state.bell, &1u64.to_ne_bytes());
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

/// Ends the process if the pager waits for a link whose lock a touching thread has, since no deadline
/// would. It counts its own ticks, so a pause of the whole process is not mistaken for that.
fn watch(shared: &Shared, state: &State, timeout: Duration) {
    // A page's own thread tries twice, and can be stuck in the same way.
    let longest = timeout.as_secs().saturating_mul(2).saturating_add(STUCK.into());
    let (mut last, mut ticks) = (0, 0);
    while !state.is_stopped.load(Relaxed) {
        let second = Timespec { tv_sec: 1, tv_nsec: 0 };
        if poll(&mut [PollFd::new(&state.bell, PollFlags::IN)], Some(&second)) != Ok(0) {
            continue;
        }
        let pulse = state.pulse.load(Relaxed);
        // A large acquire keeps the cache for long, and the pager with it.
        let is_free = shared.cache.try_lock().is_ok();
        let is_stuck = pulse != 0 && pulse == last && is_free;
        lock(&state.slow).values_mut().for_each(|ticks| *ticks += u64::from(is_free));
        (last, ticks) = (pulse, if is_stuck { ticks + 1 } else { 0 });
        if ticks == STUCK || lock(&state.slow).values().any(|&ticks| ticks > longest) {
            complain(&format!(
                "space {:?} cannot pull a page, because a call that was given its bytes waits for \
                 that page and has the link; acquire or copy such bytes first",
                shared.name
            ));
            std::process::abort();
        }
    }
}

/// Writes to standard error without its lock, which a touching thread may hold.
fn complain(text: &str) {
    let _ = rustix::io::write(std::io::stderr().as_fd(), format!("yonder: {text}\n").as_bytes());
}

struct Post<'a> {
    shared: &'a Shared,
    faults: &'a Faults,
    timeout: Duration,
    slow: &'a Mutex<BTreeMap<usize, u64>>,
}

/// What the pager has in hand.
struct Work<'a> {
    scans: Scans,
    /// Reads ahead that have yet to start.
    planned: VecDeque<Run>,
    flights: VecDeque<Flight<'a>>,
    /// The pages that threads wait for.
    touched: Vec<usize>,
}

impl Work<'_> {
    fn brings(&self, (home, slot): (usize, usize)) -> bool {
        let mut runs = self.flights.iter().map(|flight| &flight.run).chain(&self.planned);
        runs.any(|run| run.home == home && run.slots.contains(&slot))
    }
}

impl<'a> Post<'a> {
    fn run<'s>(&'s self, scope: &'s Scope<'s, '_>, state: &State) {
        let (planned, flights, touched) = Default::default();
        let scans = Scans::new(&self.shared.layout, self.shared.capacity);
        let (mut work, mut backoff) =
            (Work { scans, planned, flights, touched }, Backoff::default());
        for pulse in (1..).take_while(|_| !state.is_stopped.load(Relaxed)) {
            state.pulse.store(pulse, Relaxed);
            // All their reads start before any is waited for.
            self.faults.touches::<TOUCHES_AT_ONCE>().for_each(|touch| self.hear(touch, &mut work));
            if !(work.touched.is_empty() && work.flights.is_empty() && work.planned.is_empty()) {
                backoff.reset();
                self.advance(&mut work);
                self.answer(scope, &mut work);
            } else if !backoff.spin() {
                state.pulse.store(0, Relaxed);
                let fds = [state.bell.as_fd(), self.faults.as_fd()];
                let _ = poll(&mut fds.each_ref().map(|fd| PollFd::new(fd, PollFlags::IN)), None);
            }
        }
    }

    fn hear(&self, touch: Touch, work: &mut Work<'a>) {
        let (shared, layout) = (self.shared, &self.shared.layout);
        let page = (touch.address - shared.base) / layout.page;
        if touch.is_forbidden {
            return self.raise(page, touch.address, None);
        }
        shared.faults.fetch_add(1, Relaxed);
        let place @ (home, slot) = layout.locate(page);
        let is_there = shared.cache().has(page);
        let is_coming = is_there || work.brings(place);
        for pages in work.scans.follow(page, is_coming).into_iter().filter(|it| !it.is_empty()) {
            work.planned.extend(shared.gather(shared.cache().missing(pages)));
        }
        if !is_coming && !work.brings(place) {
            self.take_off(Run { home, slots: slot..slot + 1 }, work);
        }
        work.touched.push(page);
    }

    fn take_off(&self, run: Run, work: &mut Work<'a>) {
        let is_slow = |&page: &usize| self.shared.layout.locate(page).0 == run.home;
        if !lock(self.slow).keys().any(is_slow) {
            work.flights.push_back(self.shared.take_off(run, QUICK));
        }
    }

    /// Keeps the link busy, and takes in the oldest read.
    fn advance(&self, work: &mut Work<'a>) {
        // A read of mapped memory is a copy, best made just before its use.
        let depth = |run: &Run| {
            if self.shared.homes.region(run.home).is_mapped() { 1 } else { READS_IN_FLIGHT }
        };
        while let Some(run) = work.planned.pop_front_if(|run| work.flights.len() < depth(run)) {
            self.take_off(run, work);
        }
        let Some(flight) = work.flights.pop_front() else { return };
        let home = flight.run.home;
        if flight.land().is_err() {
            // The others are likely to take as long.
            work.flights.retain(|flight| flight.run.home != home);
            work.planned.retain(|run| run.home != home);
        }
    }

    /// Wakes the threads whose pages have come, and hands over the pages that will not.
    fn answer<'s>(&'s self, scope: &'s Scope<'s, '_>, work: &mut Work) {
        let mut touched = std::mem::take(&mut work.touched);
        touched.retain(|&page| {
            if self.shared.cache().has(page) {
                self.wake(page);
            } else if work.brings(self.shared.layout.locate(page)) {
                return true;
            } else if self.mark_slow(page)
                && let Err(cause) =
                    thread::Builder::new().spawn_scoped(scope, move || self.insist(page))
            {
                // The thread touches the page again, which is another try.
                tracing::warn!(%cause, "cannot start a thread for a page that is slow to come");
                lock(self.slow).remove(&page);
                thread::sleep(QUICK);
                self.wake(page);
            }
            false
        });
        work.touched = touched;
    }

    /// False if the page has a thread already.
    fn mark_slow(&self, page: usize) -> bool {
        let mut slow = lock(self.slow);
        !slow.contains_key(&page) && slow.insert(page, 0).is_none()
    }

    fn insist(&self, page: usize) {
        let pull = |timeout| self.shared.pull(page..page + 1, timeout);
        // The time may have passed while this process stood still, and giving up is fatal.
        let pulled = pull(self.timeout).or_else(|cause| match cause.kind() {
            ErrorKind::TimedOut => pull(self.timeout.min(2 * LONGEST_RELEASE)).map_err(|_| cause),
            _ => Err(cause),
        });
        lock(self.slow).remove(&page);
        match pulled {
            Ok(()) => self.wake(page),
            Err(cause) => self.raise(page, self.address(page), Some(cause)),
        }
    }

    /// Makes a thread fault that has written a protected page, or has touched one that is lost for this
    /// `cause`. That mostly ends the process, so the reason goes to standard error.
    fn raise(&self, page: usize, address: usize, cause: Option<yonder::Error>) {
        let mut cache = self.shared.cache();
        let is_moot = if cause.is_some() { cache.has(page) } else { cache.is_writable(page) };
        if !is_moot {
            let (name, offset) = (&self.shared.name, address - self.shared.base);
            let place = format!("at {address:#x}, on the page at offset {offset}");
            complain(&match &cause {
                Some(cause) => format!("space {name:?} was touched {place}, but {cause}"),
                None => format!("space {name:?} was written {place}, outside any acquired range"),
            });
            if cache.memory.spoil(page, cause.is_none()).is_err() {
                std::process::abort();
            }
        }
        drop(cache);
        self.wake(page);
    }

    fn wake(&self, page: usize) {
        let _ = self.faults.wake(self.address(page), self.shared.layout.page);
    }

    fn address(&self, page: usize) -> usize {
        self.shared.base + page * self.shared.layout.page
    }
}
