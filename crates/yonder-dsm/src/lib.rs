//! Memory that processes on several nodes share at one address, with release consistency. This is
//! LITE-DSM (Tsai and Zhang, SOSP 2017) on [`yonder`].
//!
//! A space's pages are dealt out to its [`Home`]s, which any process can run, and it lasts as long as
//! they do. Programs open it as a [`Space`], and read it with plain loads. To write, they acquire a
//! range and release it.
//!
//! ```no_run
//! use yonder_dsm::{Home, Space, SpaceOptions};
//!
//! let client = yonder::attach()?;
//! let home = Home::create(&client, "counts", &SpaceOptions::new(1 << 20))?;
//!
//! // In any number of processes:
//! let space = Space::open(&client, "counts")?;
//! let barrier = client.barrier("counted", 4)?;
//! let mut hold = space.acquire(0..8)?;
//! hold.as_mut_slice::<u64>()[0] += 1;
//! hold.release()?;
//!
//! space.barrier(&barrier)?;
//! // SAFETY: nobody writes the word any more.
//! assert_eq!(unsafe { space.slice::<u64>(0..8) }?[0], 4);
//! # Ok::<(), yonder::Error>(())
//! ```

/// Follows each step of a protocol in the log, at the level `trace`.
macro_rules! step {
    ($name:expr) => {
        tracing::trace!(target: "yonder_dsm::step", step = $name)
    };
}

mod admin;
#[cfg(test)]
mod fuzz;
mod home;
mod layout;
mod options;
mod peer;
mod plain;
mod space;
mod wire;

pub use admin::{HomeInfo, SpaceInfo};
pub use home::Home;
pub use options::{OpenOptions, SpaceOptions};
pub use plain::Plain;
pub use space::{Hold, Space, Stats};
use yonder::Result;
use yonder_fabric::Context;

/// The most bytes in a space.
pub const MAX_SPACE_SIZE: usize = 1 << 40;
/// The most homes of a space.
pub const MAX_HOMES: usize = 256;
/// The most ranges that are acquired together.
pub const MAX_RANGES: usize = 1024;

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>> {
    std::thread::Builder::new().name(name.into()).spawn(work).context("cannot start a thread")
}
