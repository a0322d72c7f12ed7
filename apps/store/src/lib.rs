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
mod moment;
mod place;
mod record;
mod recovery;
mod registry;
mod sep;
mod server;
mod threads;
mod wire;

pub use admin::{NodeStatus, Status};
pub use client::{Pending, Store, StoreOptions};
pub use manifest::Design;
pub use server::{Server, ServerOptions};

/// The store that is meant unless another is named.
pub const DEFAULT_NAME: &str = "default";
/// The longest key, in bytes. A key is any bytes, and is not empty.
pub const MAX_KEY_LEN: usize = 1024;
/// The longest value, in bytes.
pub const MAX_VALUE_LEN: usize = 64 << 20;

/// Never 0, and from the system's randomness.
fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0).max(1)
}
