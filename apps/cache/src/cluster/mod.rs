//! How servers make one cache: who owns what, forwarding, and moving partitions.
//!
//! No partition is ever served in two places, by three rules:
//! - A server serves only while its lease is live, and its record goes only after that.
//! - An empty partition is made only by the server that the map names as its sole owner. Another changes
//!   that entry only once the owner's record has gone.
//! - A source names its target in the map before it lets go. So while either lives, nobody else gets it.

mod arrivals;
mod departures;
mod desk;
pub mod directory;
mod life;
pub mod map;
mod member;
mod process;
mod steering;
mod view;
pub mod wire;

pub use member::{Member, Settings};
pub use view::{Peer, View};

/// Random, and never used again.
pub type ServerId = u64;

/// How long a server waits for another, or for the directory.
const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);
