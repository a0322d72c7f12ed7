//! Byte streams over sockets, with or without TLS.

#[cfg(test)]
mod fuzz;
mod socket;
mod stream;
mod thrift;
mod tls;

use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

pub use stream::Stream;
pub(crate) use thrift::Thrift;
pub use tls::{Tls, is_wrong_key};

use crate::engine::Interest;

/// Waits up to `timeout` for `fd` to be ready or closed.
pub fn is_ready(fd: impl AsFd, interest: Interest, timeout: Duration) -> bool {
    let flags = match interest {
        Interest::Read => PollFlags::IN,
        Interest::Write => PollFlags::OUT,
        Interest::Both => PollFlags::IN | PollFlags::OUT,
    };
    let timeout = Timespec::try_from(timeout).ok();
    rustix::event::poll(&mut [PollFd::new(&fd, flags)], timeout.as_ref())
        .is_ok_and(|ready| ready > 0)
}

/// The error for a peer that breaks a protocol.
#[cold]
pub fn nonsense(what: &str) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidData, format!("the peer sent {what}"))
}
