//! Which extent each thread of a process is inside.
//!
//! A mapping cannot be taken back. So a thread publishes an extent's tag here and then checks the
//! generation, while the holder clears the generation and then looks here. One of them sees the
//! other, and memory is reused only when no thread is inside it.

use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::sync::atomic::{
    AtomicU64,
    Ordering::{Relaxed, Release, SeqCst},
    fence,
};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::fs::OFlags;
use rustix::pipe::{PipeFlags, pipe_with};

use super::Mapping;
use crate::engine::{Engine, Interest, Source, Ticket, Turn};
use crate::fork::{PerProcess, Uninherited};
use crate::{Context, Result};

// The page has a cache line for each thread, after a line of two counters.
pub(super) const LINE_WORDS: usize = 8;
pub(super) const LINES: usize = 1024;
pub(super) const PAGE_BYTES: usize = LINES * LINE_WORDS * 8;
/// The word that holds the highest line ever used.
const LAST_LINE: usize = 0;
/// The word that counts threads which found no line and are inside some extent.
const UNLISTED: usize = 1;

/// For each tenant. Each takes a descriptor of the node's.
const MOST_VISITORS: usize = 2048;

/// This process's page.
pub struct Presence {
    page: Mapping,
    file: OwnedFd,
    /// Reads as closed once this process has ended.
    lifeline: OwnedFd,
    _lifeline_writer: Uninherited,
    spare_lines: Mutex<Vec<usize>>,
}

static PRESENCE: PerProcess<Presence> = PerProcess::empty();

thread_local! {
    // Apart from `LINE`, because a value with no destructor is quicker to reach.
    static SLOT: Cell<Option<&'static Slot>> = const { Cell::new(None) };
    static LINE: Cell<Option<Line>> = const { Cell::new(None) };
}

/// The tag of the extent that a thread is inside, or 0, and that of the pass under which it entered.
type Slot = [AtomicU64; 2];

struct Line(&'static Presence, usize);

impl Drop for Line {
    fn drop(&mut self) {
        SLOT.set(None);
        self.0.spare_lines.lock().push(self.1);
    }
}

/// In a child of `fork`, the thread's line is still one of its parent's page.
pub(crate) fn forget_line() {
    if SLOT.take().is_some() {
        std::mem::forget(LINE.try_with(Cell::take));
    }
}

impl Presence {
    /// The page and the lifeline, which a holder must have before this process maps its pools.
    pub fn share() -> Result<[OwnedFd; 2]> {
        let presence = Self::get()?;
        let share = |fd: &OwnedFd| fd.try_clone().context("cannot share the presence page");
        Ok([share(&presence.file)?, share(&presence.lifeline)?])
    }

    pub(super) fn get() -> Result<&'static Self> {
        if let Some(presence) = PRESENCE.get() {
            return Ok(presence);
        }
        let (page, file) = Mapping::create("yonder-presence", PAGE_BYTES)?;
        let (lifeline, writer) = pipe_with(PipeFlags::CLOEXEC).context("cannot make a pipe")?;
        let spare_lines = Mutex::default();
        Ok(PRESENCE.get_or_make(|| Self {
            page,
            file,
            lifeline,
            _lifeline_writer: writer.into(),
            spare_lines,
        }))
    }

    fn take_line(&'static self) -> Option<Line> {
        let fresh = || {
            let next = |last| (last + 1 < LINES as u64).then_some(last + 1);
            let last = self.page.words()[LAST_LINE].fetch_update(SeqCst, SeqCst, next).ok()?;
            Some(last as usize + 1)
        };
        Some(Line(self, self.spare_lines.lock().pop().or_else(fresh)?))
    }

    /// Runs `access` with the calling thread marked as inside the extent `tag`, under `pass`.
    #[inline(always)]
    pub(super) fn inside<T>(&'static self, tag: u64, pass: u64, access: impl FnOnce() -> T) -> T {
        let slot = SLOT.get().or_else(Self::find_slot);
        let unlisted = || &self.page.words()[UNLISTED];
        match slot {
            Some([extent, under]) => {
                under.store(pass, Release);
                extent.swap(tag, SeqCst);
            }
            None => drop(unlisted().fetch_add(1, SeqCst)),
        }
        // On x86 the locked instruction above is a full fence already.
        if cfg!(target_arch = "x86_64") {
            std::sync::atomic::compiler_fence(SeqCst);
        } else {
            fence(SeqCst);
        }
        let result = access();
        match slot {
            Some([extent, _]) => extent.store(0, Release),
            None => drop(unlisted().fetch_sub(1, Release)),
        }
        result
    }

    #[cold]
    fn find_slot() -> Option<&'static Slot> {
        let line = PRESENCE.get()?.take_line()?;
        let slot = line.0.page.words()[line.1 * LINE_WORDS..].first_chunk();
        LINE.try_with(|kept| kept.set(Some(line))).ok()?;
        SLOT.set(slot);
        SLOT.get()
    }
}

/// The pages of the processes that map a node's pools.
#[derive(Default)]
pub struct Visitors(Arc<List>);

type List = Mutex<Vec<Arc<Visitor>>>;

struct Visitor {
    page: Mapping,
    inode: u64,
    /// Its word counts only for this tenant's extents. A node's counts for all.
    tenant: Option<Arc<str>>,
    lifeline: OwnedFd,
    ticket: Ticket,
    list: Weak<List>,
}

impl Visitors {
    /// Heeds a process's page until that process ends.
    pub fn admit(
        &self,
        engine: &Engine,
        fds: [OwnedFd; 2],
        tenant: Option<Arc<str>>,
    ) -> Result<()> {
        let [file, lifeline] = fds;
        if !is_reading_end(&lifeline) {
            return Err(crate::error!(
                InvalidInput,
                "a lifeline must be the reading end of a pipe"
            ));
        }
        let page = Mapping::open_read_only(&file, PAGE_BYTES)?;
        let inode = rustix::fs::fstat(&file).context("cannot identify a presence page")?.st_ino;
        let mut visitors = self.0.lock();
        if !visitors.iter().any(|known| known.inode == inode && known.tenant == tenant) {
            if tenant.is_some()
                && visitors.iter().filter(|known| known.tenant == tenant).count() >= MOST_VISITORS
            {
                return Err(crate::error!(
                    OverQuota,
                    "{MOST_VISITORS} processes of a tenant can map a node's memory"
                ));
            }
            let list = Arc::downgrade(&self.0);
            let visitor =
                engine.add(|ticket| Visitor { page, inode, tenant, lifeline, ticket, list });
            visitor.ticket.arm(&visitor.lifeline, Interest::Read).context("not a lifeline")?;
            visitors.push(visitor);
        }
        Ok(())
    }

    /// Whether a thread may still be inside an extent, or under a pass, whose generation has been cleared.
    pub fn any_inside(&self, tag: u64, tenant: &str) -> bool {
        fence(SeqCst);
        let heeded =
            |visitor: &&Arc<Visitor>| visitor.tenant.as_deref().is_none_or(|t| t == tenant);
        let inside = self.0.lock().iter().filter(heeded).any(|visitor| visitor.is_inside(tag));
        fence(SeqCst);
        inside
    }
}

/// Anything else might never show that its process has ended.
pub(super) fn is_reading_end(fd: &OwnedFd) -> bool {
    rustix::pipe::fcntl_getpipe_size(fd).is_ok()
        && rustix::fs::fcntl_getfl(fd)
            .is_ok_and(|flags| !flags.intersects(OFlags::WRONLY | OFlags::RDWR))
}

impl Visitor {
    fn is_inside(&self, tag: u64) -> bool {
        let words = self.page.words();
        let last = words[LAST_LINE].load(Relaxed).min(LINES as u64 - 1) as usize;
        let shows = |line: usize| {
            let extent = words[line * LINE_WORDS].load(Relaxed);
            fence(std::sync::atomic::Ordering::Acquire);
            extent == tag || (extent != 0 && words[line * LINE_WORDS + 1].load(Relaxed) == tag)
        };
        words[UNLISTED].load(Relaxed) != 0 || (1..=last).any(shows)
    }
}

impl Source for Visitor {
    fn drive(&self) -> Turn {
        if crate::net::is_ready(&self.lifeline, Interest::Read, std::time::Duration::ZERO)
            && let Some(list) = self.list.upgrade()
        {
            list.lock().retain(|visitor| !std::ptr::eq(&**visitor, self));
        }
        Turn::Done
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn a_thread_is_seen_while_inside_even_when_the_lines_run_out() {
        let (engine, visitors) = (Engine::start().unwrap(), Visitors::default());
        visitors.admit(&engine, Presence::share().unwrap(), Some("a".into())).unwrap();
        let presence = Presence::get().unwrap();
        let seen = || [(7, "a"), (8, "a"), (7, "b")].map(|(tag, of)| visitors.any_inside(tag, of));
        assert_eq!(presence.inside(7, 1, seen), [true, false, false]);
        assert_eq!(presence.inside(1, 8, seen), [false, true, false]);
        assert_eq!(seen(), [false; 3]);

        let barrier = Barrier::new(LINES + 1);
        let stay = || presence.inside(9, 1, || [barrier.wait(), barrier.wait()]);
        let crowded = std::thread::scope(|scope| {
            for _ in 0..LINES {
                std::thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, stay).unwrap();
            }
            barrier.wait();
            let crowded = seen();
            barrier.wait();
            crowded
        });
        assert_eq!(crowded, [true, true, false], "an unlisted thread could be inside any extent");
        assert_eq!(seen(), [false; 3]);
    }

    #[test]
    fn a_lifeline_that_might_never_end_is_refused() {
        let [page, _] = Presence::share().unwrap();
        let (_reader, writer) = pipe_with(PipeFlags::CLOEXEC).unwrap();
        let admitted = Visitors::default().admit(&Engine::start().unwrap(), [page, writer], None);
        assert_eq!(admitted.unwrap_err().kind(), crate::ErrorKind::InvalidInput);
    }
}
