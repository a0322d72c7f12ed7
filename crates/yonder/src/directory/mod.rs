//! The directory of members, names and programs' records. It is never on the data path.
//!
//! One daemon runs the [`Server`]. It is the first, which saves to a [`Journal`], or else the one
//! that has been elected in etcd, which saves there.

pub mod etcd;
#[cfg(test)]
mod fuzz;
mod host;
mod journal;
mod listings;
mod plots;
mod records;
mod roster;
mod saved;
mod server;

use std::time::Duration;

pub use host::{Desk, Host, Store, Word};
pub use journal::Journal;
pub use roster::Roster;
pub use saved::{Change, Saved};
pub use server::{Action, Server};

/// A member that is silent for this long is expelled.
pub const LEASE: Duration = Duration::from_secs(5);
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
