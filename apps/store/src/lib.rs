//! A replicated, durable key-value store whose memory nodes run no store code. It has the three
//! [designs](Design) of Tsai's stores on passive memory (dissertation, Purdue, 2019) on [`yonder`].
//!
//! A [`Server`] creates a store and looks after it. Programs open it as a [`Store`], whatever its design.
//!
//! ```no_run
//! use yonder_store::{Server, ServerOptions, Store};
//!
//! let client = yonder::attach()?;
//! let server = Server::start(&client, &ServerOptions::new("/var/lib/store", ["n2", "n3"]))?;
//!
//! let store = Store::open(&client, yonder_store::DEFAULT_NAME)?;
//! store.put("greeting", "hello")?;
//! assert_eq!(store.get("greeting")?.as_deref(), Some(&b"hello"[..]));
//! # Ok::<(), yonder::Error>(())
//! ```

macro_rules! error {
    ($kind:ident, $($text:tt)*) => {
        yonder::Error::new(yonder::ErrorKind::$kind, format!($($text)*))
    };
}

/// Follows each round trip of a protocol in the log, at the level `trace`.
macro_rules! step {
    ($name:expr) => {
        tracing::trace!(target: "yonder_store::step", step = $name)
    };
}

mod admin;
mod board;
mod central;
mod change;
mod chunks;
mod client;
mod cursors;
mod direct;
#[cfg(test)]
mod fuzz;
mod manifest;
mod place;
mod record;
mod recovery;
mod registry;
mod sep;
mod server;
mod wire;

pub use admin::{NodeStatus, Status, add_node, drain_node, status};
pub use client::{Pending, Store, StoreOptions};
pub use manifest::Design;
pub use server::{Server, ServerOptions};
use yonder::{Error, Result};

/// The store that is meant unless another is named.
pub const DEFAULT_NAME: &str = "default";
/// The longest key, in bytes. A key is any bytes, and is not empty.
pub const MAX_KEY_LEN: usize = 1024;
/// The longest value, in bytes.
pub const MAX_VALUE_LEN: usize = 64 << 20;

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>> {
    let thread = std::thread::Builder::new().name(format!("store-{name}"));
    thread.spawn(work).map_err(|cause| error!(Io, "cannot start a thread: {cause}"))
}

/// Runs work that mostly waits for all `items` at once, on a bounded number of threads.
fn at_once<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    const MOST_THREADS: usize = 16;
    let run = |group: &[I]| group.iter().map(&work).collect::<Vec<_>>();
    std::thread::scope(|scope| {
        let mut groups = items.chunks(items.len().div_ceil(MOST_THREADS).max(1));
        let own = groups.next().unwrap_or_default();
        let start = |group| std::thread::Builder::new().spawn_scoped(scope, move || run(group));
        let threads: Vec<_> = groups.map(|group| (group, start(group))).collect();
        let mut all = run(own);
        for (group, thread) in threads {
            all.extend(thread.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| run(group)));
        }
        all
    })
}

/// Never 0, and from the system's randomness.
fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0).max(1)
}

/// `cause`, after what was being tried.
fn explain(attempt: impl std::fmt::Display, cause: Error) -> Error {
    Error::new(cause.kind(), format!("{attempt}: {}", cause.uncertain(false)))
}

/// A moment on a clock that is cheap enough to read for every get, and may lag by 10 ms.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Moment(u64);

impl Moment {
    #[inline]
    fn now() -> Self {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
        Self(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
    }

    #[inline]
    fn after(time: std::time::Duration) -> Self {
        Self(Self::now().0.saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX)))
    }

    #[inline]
    fn has_passed(self) -> bool {
        Self::now() >= self
    }
}

/// The pauses of a loop that waits for another party: none at first, and then up to 20 ms.
#[derive(Default)]
struct Backoff(u32);

impl Backoff {
    fn pause(&mut self) -> Result<()> {
        self.0 += 1;
        match self.0.checked_sub(8) {
            None => std::thread::yield_now(),
            Some(count) => yonder::sleep(std::time::Duration::from_micros(20 << count.min(10)))?,
        }
        Ok(())
    }
}
