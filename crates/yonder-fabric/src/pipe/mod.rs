//! Pipes: ordered records in both directions between two clients, for calls and messages.
//!
//! On one host a pipe is a pair of rings that only its two ends map. Between hosts, all pipes from
//! one node to another share a [`Trunk`], and a daemon [relays](Relay) for its attached clients.
//! Sending never waits: the ends keep to a window of their own, and one that doesn't is cut off.

pub(crate) mod frame;
#[cfg(test)]
mod fuzz;
mod peephole;
mod relay;
mod rings;
mod trunk;

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

pub use peephole::Glimpse;
use peephole::Peephole;
pub use relay::Relay;
pub use rings::pair;
pub use trunk::{Trunk, Watch};

use crate::Result;
use crate::engine::{Engine, Interest};

/// The largest record.
pub const RECORD_LIMIT: usize = 80 << 10;

/// Takes what arrives on a pipe, on whichever thread drives it. It must not block.
pub trait Sink: Send + Sync {
    /// Takes the next record. `more` says that another follows at once.
    fn deliver(&self, record: &[u8], more: bool);

    /// The other end has closed or is cut off. Nothing comes after this.
    fn closed(&self);
}

/// Carries frames over one connection. An error ends the connection.
pub(crate) trait Medium: Send {
    /// Queues the record that `parts` make up. One of no bytes closes its pipe.
    fn queue(&mut self, pipe: u32, parts: &[&[u8]]) -> io::Result<()>;

    /// Sends what there is room for.
    fn flush(&mut self) -> io::Result<()>;

    /// The bytes that are queued and not sent.
    fn backlog(&self) -> usize;

    /// Appends a bounded amount of the frames that have come, of which the last may be cut short.
    fn receive(&mut self, frames: &mut Vec<u8>) -> io::Result<()>;

    /// A way to see what has come with no lock, if there is one.
    fn peephole(&self) -> Option<Arc<Peephole>> {
        None
    }

    /// Takes the record that was glimpsed, unless another thread has, or a receive has more to do.
    fn claim(&mut self, _glimpse: &Glimpse) -> bool {
        false
    }

    /// What to sleep on until there is more to do, or `None` if there is already.
    fn arm(&mut self) -> io::Result<Option<(BorrowedFd<'_>, Interest)>>;

    /// Whether it holds memory that a burst made it touch.
    fn is_untidy(&self) -> bool {
        false
    }

    /// Gives such memory back, if it is out of use.
    fn tidy(&mut self) {}
}

/// When a record leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Haste {
    /// At once.
    Now,
    /// With those that follow it: at the next poll, or within a few milliseconds.
    Soon,
}

/// One end of a pipe. Dropping it closes the pipe.
pub struct Pipe {
    trunk: Arc<Trunk>,
    id: u32,
    closed: AtomicBool,
}

impl Pipe {
    /// The end that two descriptors from [`pair`] stand for.
    pub fn of_rings(engine: &Engine, fds: [OwnedFd; 2], dialled: bool) -> Result<Self> {
        Ok(Trunk::of_one(engine, rings::Rings::open(fds, dialled)?))
    }

    /// Has `sink` take what arrives. The end that was dialled must not send before it has received.
    pub fn listen(&self, sink: Weak<dyn Sink>) {
        self.trunk.listen(self.id, sink);
    }

    /// Sends the record that `parts` make up, which has 1 to [`RECORD_LIMIT`] bytes. If the pipe is
    /// closed, its sink has heard so or soon will.
    #[inline]
    pub fn send(&self, parts: &[&[u8]], haste: Haste) {
        self.trunk.send(self.id, parts, haste);
    }

    /// What a thread polls, or has watched, while it waits for this pipe.
    #[inline]
    pub fn trunk(&self) -> &Arc<Trunk> {
        &self.trunk
    }

    /// Closes the pipe. This end's sink hears nothing more.
    pub fn close(&self) {
        if !self.closed.swap(true, Relaxed) {
            self.trunk.close_pipe(self.id);
        }
    }

    /// Its number on its trunk.
    pub fn id(&self) -> u32 {
        self.id
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.close();
    }
}
