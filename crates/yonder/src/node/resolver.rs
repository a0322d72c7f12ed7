//! Name lookups with a deadline, which the C library's own do not have.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::mpsc::{self, RecvTimeoutError};

use yonder_fabric::fork::PerProcess;
use yonder_fabric::wait::Deadline;

use crate::workers::Workers;

/// The addresses of `HOST:PORT`.
pub fn resolve(address: &str, deadline: Deadline) -> io::Result<Vec<SocketAddr>> {
    // Threads of their own, since a lookup that was given up on keeps one until it ends.
    static RESOLVERS: PerProcess<Workers> = PerProcess::empty();
    if let Ok(address) = address.parse() {
        return Ok(vec![address]);
    }
    let (address, (sender, answer)) = (address.to_owned(), mpsc::channel());
    RESOLVERS.get_or_make(|| Workers::up_to(64)).run(move || {
        if !deadline.passed() {
            let _ = sender.send(address.to_socket_addrs().map(Iterator::collect));
        }
    });
    let wait = |time| match answer.recv_timeout(time) {
        Err(RecvTimeoutError::Timeout) => None,
        answer => Some(answer.ok()),
    };
    deadline.wait_for(wait).flatten().unwrap_or_else(|| {
        Err(io::Error::new(io::ErrorKind::TimedOut, "the name server did not answer in time"))
    })
}
