//! The thread that serves a space's faults, and reads ahead of scans.
//!
//! It waits only briefly for any page. One that is slow to come gets a thread of its own, so that a
//! home's trouble stays with those who touch its pages.

use std::collections::BTreeSet;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, Scope};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use yonder::Result;
use yonder_fabric::Context;
use yonder_fabric::fork::lock;
use yonder_fabric::wait::Backoff;
use yonder_segment::paging::{Faults, Touch};

use super::Shared;
use super::fetch::Flight;

const QUICK: Duration = Duration::from_millis(100);
const TOUCHES_AT_ONCE: usize = 16;
/// So many scans are followed at once.
const SCANS: usize = 8;
const FIRST_WINDOW: usize = 64 << 10;
const LARGEST_WINDOW: usize = 1 << 20;

/// Dropping it stops the thread.
pub struct Pager {
    stop: Arc<(AtomicBool, OwnedFd)>,
    thread: Option<JoinHandle<()>>,
}

impl Pager {
    pub fn start(shared: Arc<Shared>, faults: Arc<Faults>, timeout: Duration) -> Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC).context("cannot make an eventfd")?;
        let stop = Arc::new((AtomicBool::new(false), bell));
        let told = stop.clone();
        let thread = crate::spawn("dsm-pager", move || {
            let post = Post { shared: &shared, faults: &faults, timeout, slow: Mutex::default() };
            thread::scope(|scope| post.run(scope, &told.0, &told.1));
        })?;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Pager {
    fn drop(&mut self) {
        self.stop.0.store(true, Relaxed);
        let _ = rustix::io::write(&self.stop.1, &1u64.to_ne_bytes());
        self.thread.take().map(JoinHandle::join);
    }
}

struct Post<'a> {
    shared: &'a Shared,
    faults: &'a Faults,
    timeout: Duration,
    /// The pages that have a thread of their own.
    slow: Mutex<BTreeSet<usize>>,
}

/// A touch, or several that have followed each other upwards.
struct Scan<'a> {
    /// The pages that were last brought in for it.
    window: Range<usize>,
    /// Reads of the window after that.
    ahead: Vec<Flight<'a>>,
}

impl<'a> Post<'a> {
    fn run<'s>(&'s self, scope: &'s Scope<'s, '_>, is_stopped: &AtomicBool, bell: &OwnedFd) {
        let (mut backoff, mut scans, mut waiting) = (Backoff::default(), vec![], vec![]);
        while !is_stopped.load(Relaxed) {
            let touches = self.faults.touches::<TOUCHES_AT_ONCE>();
            // All their reads start before any is waited for.
            waiting.extend(touches.filter_map(|touch| self.begin(touch, &mut scans)));
            if !waiting.is_empty() {
                waiting.drain(..).for_each(|(page, flights)| self.end(scope, page, flights));
                backoff.reset();
            } else if !backoff.spin() {
                let _ = poll(
                    &mut [bell.as_fd(), self.faults.as_fd()]
                        .each_ref()
                        .map(|fd| PollFd::new(fd, PollFlags::IN)),
                    None,
                );
            }
        }
    }

    fn begin(&self, touch: Touch, scans: &mut Vec<Scan<'a>>) -> Option<(usize, Vec<Flight<'a>>)> {
        let page = (touch.address - self.shared.base) / self.shared.layout.page;
        if touch.is_forbidden {
            self.raise(page, touch.address, None);
            return None;
        }
        self.shared.faults.fetch_add(1, Relaxed);
        let continues =
            |scan: &Scan| (scan.window.end..scan.window.end + scan.window.len()).contains(&page);
        let (scan, flights) = match scans.iter().position(continues).map(|at| scans.remove(at)) {
            Some(Scan { window, ahead }) if !ahead.is_empty() => {
                (self.look_ahead(self.after(&window)), ahead)
            }
            Some(Scan { window, .. }) => {
                let window = self.after(&window);
                let flights = self.take_off(window.clone());
                (self.look_ahead(window), flights)
            }
            None => (Scan { window: page..page + 1, ahead: vec![] }, self.take_off(page..page + 1)),
        };
        if scans.len() == SCANS {
            // Single touches make way for each other first, unless the scans have most of the room.
            let singles = scans.iter().filter(|scan| scan.window.len() == 1).count();
            scans.remove(
                scans
                    .iter()
                    .position(|scan| (scan.window.len() == 1) == (singles > SCANS / 4))
                    .unwrap_or(0),
            );
        }
        scans.push(scan);
        Some((page, flights))
    }

    fn end<'s>(&'s self, scope: &'s Scope<'s, '_>, page: usize, flights: Vec<Flight>) {
        // After one failure the rest are likely to take as long.
        let _ = flights.into_iter().try_for_each(|flight| flight.land().map(drop));
        if self.shared.cache().has(page) {
            return self.wake(page);
        }
        let insist = move || {
            let fetched = self.shared.fetch(page..page + 1, self.timeout);
            lock(&self.slow).remove(&page);
            match fetched {
                Ok(()) => self.wake(page),
                Err(cause) => self.raise(page, self.address(page), Some(cause)),
            }
        };
        if lock(&self.slow).insert(page)
            && thread::Builder::new().spawn_scoped(scope, insist).is_err()
        {
            insist();
        }
    }

    /// The window that follows, which is larger.
    fn after(&self, window: &Range<usize>) -> Range<usize> {
        let layout = &self.shared.layout;
        let most = (LARGEST_WINDOW / layout.page).min(self.shared.capacity / SCANS);
        let len = (window.len() * 4).max(FIRST_WINDOW / layout.page).max(2).min(most);
        window.end..layout.pages().min(window.end + len)
    }

    /// Two touches in a row may be chance, so only a third has the next window read as well.
    fn look_ahead(&self, window: Range<usize>) -> Scan<'a> {
        let is_sure = window.len() * self.shared.layout.page > FIRST_WINDOW;
        Scan { ahead: if is_sure { self.take_off(self.after(&window)) } else { vec![] }, window }
    }

    fn take_off(&self, pages: Range<usize>) -> Vec<Flight<'a>> {
        let shared = self.shared;
        let mut runs = shared.gather(shared.cache().missing(pages));
        let slow = lock(&self.slow);
        runs.retain(|run| slow.iter().all(|&page| shared.layout.locate(page).0 != run.home));
        drop(slow);
        runs.into_iter().map(|run| shared.take_off(run, QUICK)).collect()
    }

    /// Makes a thread fault that has written a protected page, or has touched one that is lost for this
    /// `cause`. That mostly ends the process, so the reason goes to standard error, and without the lock
    /// that the thread may hold.
    fn raise(&self, page: usize, address: usize, cause: Option<yonder::Error>) {
        let mut cache = self.shared.cache();
        let is_moot = if cause.is_some() { cache.has(page) } else { cache.is_writable(page) };
        if !is_moot {
            let (name, offset) = (&self.shared.name, address - self.shared.base);
            let place = format!("at {address:#x}, on the page at offset {offset}");
            let line = match &cause {
                Some(cause) => format!("yonder: space {name:?} was touched {place}, but {cause}\n"),
                None => format!(
                    "yonder: space {name:?} was written {place}, outside any acquired range\n"
                ),
            };
            let _ = rustix::io::write(std::io::stderr().as_fd(), line.as_bytes());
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
