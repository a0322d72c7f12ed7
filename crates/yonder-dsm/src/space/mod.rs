//! A space as one process has it open.

mod acquire;
mod cache;
mod hold;
mod holds;
mod homes;
mod memory;
mod pager;
mod pull;
mod refresh;
mod release;
mod scans;
mod table;

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

pub use hold::Hold;
use yonder::{Barrier, Client, ErrorKind, Result};
use yonder_fabric::fork::lock;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, error};
use yonder_segment::paging::Faults;

use self::cache::Cache;
use self::homes::Homes;
use self::memory::Memory;
use self::pager::Pager;
use crate::layout::{HEAD, Layout};
use crate::wire::Description;
use crate::{OpenOptions, Plain, peer, plain};

const LEAST_CACHE_PAGES: usize = 256;

/// A space, mapped into this process.
///
/// Its bytes are read with plain loads, which pull and cache their pages, and written with plain stores
/// under a [`Hold`]. Another process's release shows here after the next [`acquire`](Self::acquire),
/// [`barrier`](Self::barrier) or [`refresh`](Self::refresh) at the latest.
///
/// A store to a page that has no acquired byte, or a touch of a page whose home is gone, writes the cause
/// to standard error and raises `SIGSEGV`.
///
/// Clones are the same mapping, and any thread may use one. It ends with the last clone and hold.
#[derive(Clone)]
pub struct Space {
    open: Arc<Open>,
    timeout: Duration,
}

struct Open {
    // First, so that its thread has ended when the memory goes.
    _pager: Option<Pager>,
    shared: Arc<Shared>,
}

/// What a process's threads and its pager share.
struct Shared {
    name: String,
    layout: Layout,
    base: usize,
    /// The cache's, in pages.
    capacity: usize,
    homes: Arc<Homes>,
    cache: Mutex<Cache>,
    /// Tells that a hold has ended.
    closed: Condvar,
    spares: pull::Spares,
    /// Starts anywhere, since a client can open a space many times.
    next_number: AtomicU64,
    faults: AtomicU64,
}

impl Shared {
    fn cache(&self) -> MutexGuard<'_, Cache> {
        lock(&self.cache)
    }
}

/// What a [`Space`] has done in this process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Touches that had to wait for a page.
    pub faults: u64,
    /// The bytes that were read for the cache.
    pub pulled_bytes: u64,
    /// The bytes that are cached now, acquired ones included.
    pub cached_bytes: u64,
    /// Calls to homes, each of which is a round trip. Reads are one-sided, and not among them.
    pub calls: u64,
}

impl Space {
    /// Maps a space at the address that it has in every process. It waits for homes that have yet to
    /// join, up to the client's timeout.
    pub fn open(client: &Client, name: &str) -> Result<Self> {
        Self::open_with(client, name, &OpenOptions::new())
    }

    /// The same with options. Where `userfaultfd` is forbidden, it fails with
    /// [`Unsupported`](ErrorKind::Unsupported) unless they ask for [explicit pulls](OpenOptions::explicit_pull).
    pub fn open_with(client: &Client, name: &str, options: &OpenOptions) -> Result<Self> {
        let open = Open::new(client, name, options)
            .context(format_args!("cannot open space {name:.255?}"))?;
        Ok(Self { open: Arc::new(open), timeout: client.timeout() })
    }

    /// The same mapping with another limit on the time that a call waits for a range or a home. A touch
    /// always has that of the client which opened it, and a release at least that.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { open: self.open.clone(), timeout }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.shared().name
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.shared().layout.size
    }

    /// Its first byte, which is aligned to a page.
    pub fn base(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.shared().base)
    }

    /// The values in a range of its bytes, for plain loads.
    ///
    /// # Safety
    /// The bytes must not change while the slice is in use. So every release of them so far must show
    /// here already, as after a [refresh](Self::refresh); no other process may release changes to them
    /// meanwhile; and no hold of this process may write them, or undo its writes to them.
    pub unsafe fn slice<T: Plain>(&self, range: Range<usize>) -> Result<&[T]> {
        let count = self.check(&range).and_then(|()| plain::count::<T>(&range))?;
        // SAFETY: the bytes are mapped while `self` lives, and the caller vouches that they don't change.
        Ok(unsafe { std::slice::from_raw_parts(self.base().add(range.start).cast(), count) })
    }

    /// Copies the bytes from `offset` on as they were last released, straight from their homes. No page
    /// is torn, but a release that is under way may show on only some. The cache is neither used nor changed.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        let range = offset..offset.saturating_add(into.len());
        let read = self.check(&range).and_then(|()| self.shared().read(offset, into, self.timeout));
        self.explain("read", &range, read)
    }

    /// Waits until nobody else has any of a range of bytes, takes it, and [refreshes](Self::refresh).
    /// Its pages are pulled, unless they are more than the cache holds.
    ///
    /// Waiters take turns. Two that each wait for what the other has both time out, so acquire what
    /// belongs together with [`acquire_all`](Self::acquire_all).
    pub fn acquire(&self, range: Range<usize>) -> Result<Hold> {
        self.acquire_all(std::slice::from_ref(&range))
    }

    /// The same for several ranges, in any order, which are then released together.
    pub fn acquire_all(&self, ranges: &[Range<usize>]) -> Result<Hold> {
        let first = ranges.first().cloned().unwrap_or_default();
        self.explain("acquire", &first, Hold::acquire(self, ranges, false))
    }

    /// Acquires a range that is to be written anew. It starts as zeros and all of it is released, which
    /// saves pulling it and finding out what has changed.
    pub fn overwrite(&self, range: Range<usize>) -> Result<Hold> {
        self.explain("acquire", &range, Hold::acquire(self, std::slice::from_ref(&range), true))
    }

    /// Makes every release that has returned by now, in any process, show in this one. Call it after
    /// learning of one in some other way, such as a message or a lock.
    pub fn refresh(&self) -> Result<()> {
        let refreshed =
            self.shared().refresh(self.timeout).and_then(|trouble| trouble.map_or(Ok(()), Err));
        refreshed.context(format_args!("cannot refresh space {:?}", self.name()))
    }

    /// Waits at a barrier and [refreshes](Self::refresh), so that all that its parties released before
    /// shows. It returns the round's number, and releases nothing itself.
    ///
    /// If only the refresh fails, the error says so and [may have happened](yonder::Error::may_have_happened).
    /// Then repeat the refresh, and not the wait.
    pub fn barrier(&self, barrier: &Barrier) -> Result<u64> {
        let round = barrier.wait()?;
        let refreshed = self.refresh().map_err(|cause| cause.uncertain(true));
        refreshed.map(|()| round).context(format_args!("round {round} of the barrier has passed"))
    }

    /// Caches a range now, at the link's full speed. Unlike a touch, it can return an error.
    pub fn pull(&self, range: Range<usize>) -> Result<()> {
        let shared = self.shared();
        let pull = || {
            let pages = self.check(&range).map(|()| shared.layout.pages_of(&range))?;
            shared.cache().reserve(&pages)?;
            shared.pull(pages, self.timeout)
        };
        self.explain("pull", &range, pull())
    }

    /// Drops the pages that a range lies on from the cache, except those that are acquired.
    pub fn evict(&self, range: Range<usize>) -> Result<()> {
        let evict = |()| self.shared().cache().evict(self.shared().layout.pages_of(&range));
        self.explain("evict", &range, self.check(&range).and_then(evict))
    }

    /// What it has done since it was opened.
    pub fn stats(&self) -> Stats {
        let (shared, cache) = (self.shared(), self.shared().cache());
        let cached_bytes = (cache.table.len() * shared.layout.page) as u64;
        Stats {
            faults: shared.faults.load(Relaxed),
            pulled_bytes: cache.pulled,
            cached_bytes,
            calls: shared.homes.calls.load(Relaxed),
        }
    }

    fn shared(&self) -> &Shared {
        &self.open.shared
    }

    fn check(&self, range: &Range<usize>) -> Result<()> {
        match range.start <= range.end && range.end <= self.size() {
            true => Ok(()),
            false => Err(error!(
                OutOfRange,
                "{range:?} is out of range: the space has {} bytes",
                self.size()
            )),
        }
    }

    fn explain<T>(&self, verb: &str, range: &Range<usize>, outcome: Result<T>) -> Result<T> {
        outcome.context(format_args!("cannot {verb} {range:?} of space {:?}", self.name()))
    }
}

impl fmt::Debug for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Space")
            .field("name", &self.name())
            .field("base", &self.base())
            .field("size", &self.size())
            .finish()
    }
}

impl Open {
    fn new(client: &Client, name: &str, options: &OpenOptions) -> Result<Self> {
        let least = LEAST_CACHE_PAGES * rustix::param::page_size();
        if options.cache < least {
            return Err(error!(
                InvalidInput,
                "a cache has at least {least} bytes, not {}", options.cache
            ));
        }
        let faults = (!options.is_explicit).then(open_faults).transpose()?;
        let Description { layout, base, homes } = await_homes(client, name)?;
        let homes = Homes::connect(client, &layout, homes.into_iter().flatten().collect())?;
        let head = |home| {
            let mut word = [0; 8];
            homes.region(home).read(HEAD, &mut word).map(|()| u64::from_le_bytes(word))
        };
        let heads = (0..layout.homes).map(head).collect::<Result<_>>()?;
        let memory = Memory::map(layout, (!options.is_anywhere).then_some(base), faults.clone())?;
        let capacity = options.cache / layout.page;
        let shared = Arc::new(Shared {
            name: name.into(),
            layout,
            base: memory.base,
            capacity,
            homes: Arc::new(homes),
            cache: Mutex::new(Cache::new(layout, memory, capacity, heads)),
            closed: Condvar::new(),
            spares: Default::default(),
            next_number: u64::from_ne_bytes(yonder_fabric::random()).into(),
            faults: 0.into(),
        });
        let pager = faults.map(|faults| Pager::start(shared.clone(), faults, client.timeout()));
        Ok(Self { _pager: pager.transpose()?, shared })
    }
}

fn open_faults() -> Result<Arc<Faults>> {
    Faults::open().map(Arc::new).map_err(|cause| {
        let advice = "allow it, or open the space with explicit pulls and pull what is to be read";
        error!(
            Unsupported,
            "userfaultfd is forbidden here ({cause}), so a touch cannot bring in a page; {advice}"
        )
    })
}

fn await_homes(client: &Client, name: &str) -> Result<Description> {
    let deadline = Deadline::after(client.timeout());
    loop {
        let description = peer::describe(client, name)?.1;
        let (joined, all) = (description.homes.iter().flatten().count(), description.homes.len());
        if joined == all {
            return Ok(description);
        }
        if deadline.passed() {
            return Err(yonder::Error::new(
                ErrorKind::TimedOut,
                format!("only {joined} of its {all} homes have joined"),
            ));
        }
        yonder::sleep(peer::PAUSE)?;
    }
}
