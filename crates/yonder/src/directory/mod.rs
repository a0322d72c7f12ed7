//! The built-in directory of members and names. It is never on the data path.

mod file;
mod listings;
mod roster;
mod server;

use std::time::Duration;

pub use file::DirectoryFile;
pub use roster::Roster;
pub use server::{Action, Server};

/// A member that is silent for this long is expelled.
pub const LEASE: Duration = Duration::from_secs(5);
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
