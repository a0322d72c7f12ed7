//! Channels: how an attached client uses a link of its daemon.
//!
//! A channel is a ring of requests, a ring of replies and staging, all in one file that both
//! processes map, with a socket pair that wakes a sleeper and shows death. A client has one channel
//! for each of the daemon's links that it uses, so a slow peer delays nothing else.

mod requester;
mod responder;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub use requester::link;
pub use responder::{Grant, Grants, Responder};

use crate::link::frame::RequestFrame;
use crate::memory::Mapping;
use crate::ring::{self, Consumer, Producer, Record};

const SLOTS: usize = 256;
const RING_WORDS: usize = ring::words(SLOTS);
const STAGING_START: usize = (2 * RING_WORDS * 8).next_multiple_of(4096);
const STAGING_BYTES: usize = 2 << 20;
const FILE_BYTES: usize = STAGING_START + STAGING_BYTES;

/// A request's record. Its key names a grant, and a reply's record holds only a fault's number.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Posting {
    request: RequestFrame,
    /// The buffer that holds the local bytes, or 0 for staging.
    buffer: u64,
    /// Where they start in it.
    start: u64,
}

#[derive(Clone, Copy)]
enum Side {
    Client = 0,
    Daemon = 1,
}

/// What both ends do alike.
struct End {
    memory: std::sync::Arc<Mapping>,
    doorbell: OwnedFd,
    side: Side,
    producer: Producer,
    consumer: Consumer,
}

fn ring_of(memory: &Mapping, index: usize) -> &[AtomicU64] {
    &memory.words()[index * RING_WORDS..][..RING_WORDS]
}

impl End {
    fn new(memory: Mapping, doorbell: OwnedFd, side: Side) -> Self {
        let (producer, consumer) = Default::default();
        Self { memory: memory.into(), doorbell, side, producer, consumer }
    }

    fn push(&mut self, record: &Record) {
        self.producer.push(ring_of(&self.memory, self.side as usize), record);
    }

    fn pop(&mut self) -> Option<Record> {
        self.consumer.pop(ring_of(&self.memory, 1 - self.side as usize))
    }

    fn wake_other(&mut self) -> io::Result<()> {
        if !self.producer.must_wake(ring_of(&self.memory, self.side as usize)) {
            return Ok(());
        }
        match rustix::net::send(&self.doorbell, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(_) | Err(Errno::AGAIN) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Asks to be woken through the doorbell. False if a record is already there.
    fn nap(&mut self) -> io::Result<bool> {
        match rustix::net::recv(&self.doorbell, &mut [0; 64], RecvFlags::DONTWAIT) {
            Ok((0, _)) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) | Err(Errno::AGAIN) => {
                Ok(self.consumer.nap(ring_of(&self.memory, 1 - self.side as usize)))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn staging(&self) -> *mut u8 {
        self.memory.base().wrapping_add(STAGING_START)
    }
}
