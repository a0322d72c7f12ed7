//! A server that takes memcached's place, and that scales in and out without losing a key. This is
//! rcached (Memon et al., HotCloud 2018) on [`yonder`].
//!
//! Keys hash into partitions. Each is a [segment](yonder_segment) that one [`Server`] owns, and that
//! moves to another while it is in use. Any server answers for any key. A [`Cache`] shows and moves
//! the partitions.
//!
//! ```no_run
//! use yonder_cache::{Cache, Server, ServerOptions};
//!
//! let client = yonder::attach()?;
//! let server = Server::start(&client, &ServerOptions::default())?;
//! println!("memcached's clients can connect to {}", server.address());
//!
//! Cache::open(&client, yonder_cache::DEFAULT_NAME)?.balance(|moved| println!("{moved}"))?;
//! server.leave()?;
//! # Ok::<(), yonder::Error>(())
//! ```

/// The memcached that it answers as. Clients choose their commands by this.
macro_rules! version {
    () => {
        "1.6.18"
    };
}

mod admin;
mod clock;
mod cluster;
mod commands;
mod counters;
#[cfg(test)]
mod fuzz;
mod protocol;
mod server;
mod shelf;
mod store;

pub use admin::{Cache, Moved, PartitionStatus, ServerState, ServerStatus, Status};
pub use server::{Server, ServerOptions};

/// The cache that servers join unless they are given another name.
pub const DEFAULT_NAME: &str = "default";

/// Which of `count` partitions has a key: its CRC-32, as zlib computes it, modulo `count`.
///
/// # Panics
/// If `count` is 0.
#[inline]
pub fn partition_of(key: &[u8], count: usize) -> usize {
    (crc32fast::hash(key) % count as u32) as usize
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> yonder::Result<std::thread::JoinHandle<T>> {
    let thread = std::thread::Builder::new().name(format!("cache-{name}"));
    thread.spawn(work).map_err(|cause| yonder::error!(Io, "cannot start a thread: {cause}"))
}

/// Never 0, and from the system's randomness, so that nobody can guess it.
fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0).max(1)
}
