//! The control protocol, between nodes and between a client and its daemon.

mod connection;
mod framing;
#[cfg(test)]
mod fuzz;
mod messages;
mod records;
mod regions;
mod services;
mod versions;

use std::os::fd::OwnedFd;

pub use crate::ClientId;
pub use connection::{Answer, Connection, Incoming};
pub use framing::{CLIENT_FRAME_LIMIT, NODE_FRAME_LIMIT};
pub use messages::*;
pub use records::*;
pub use regions::*;
pub use services::*;
pub use versions::spoken as spoken_versions;
use yonder_fabric::{Result, error};

/// Checks that a message brought the two descriptors that it should.
pub fn two_fds(fds: Vec<OwnedFd>) -> Result<[OwnedFd; 2]> {
    fds.try_into().map_err(|_| error!(InvalidInput, "a message lacks its descriptors"))
}
