//! A ring each way in a file that two processes map, with a socket pair that wakes a sleeper and
//! shows death.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType};

use crate::fork::Uninherited;
use crate::memory::Mapping;
use crate::ring::{self, Consumer, Producer, Record};
use crate::{Context, Result};

/// Which of the rings an end writes.
#[derive(Clone, Copy)]
pub enum Side {
    Dialler = 0,
    Answerer = 1,
}

pub fn doorbells() -> Result<[OwnedFd; 2]> {
    let pair = rustix::net::socketpair(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    );
    let pair: [OwnedFd; 2] = pair.context("cannot make a socket pair")?.into();
    pair.iter().for_each(refuse_descriptors);
    Ok(pair)
}

/// Discarding a descriptor can block, so none is let in where the kernel can see to that (Linux 6.16).
fn refuse_descriptors(socket: &OwnedFd) {
    const SO_PASSRIGHTS: libc::c_int = 83;
    let off: libc::c_int = 0;
    // SAFETY: the option's value is an `int`, which outlives the call.
    unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            SO_PASSRIGHTS,
            (&raw const off).cast(),
            4,
        )
    };
}

/// One end. The rings are at the start of the file.
pub struct RingPair<const SLOTS: usize> {
    pub memory: Arc<Mapping>,
    pub doorbell: Uninherited,
    side: Side,
    producer: Producer,
    pub consumer: Consumer,
}

impl<const SLOTS: usize> RingPair<SLOTS> {
    pub fn new(memory: Mapping, doorbell: OwnedFd, side: Side) -> Self {
        let (producer, consumer) = Default::default();
        Self { memory: memory.into(), doorbell: doorbell.into(), side, producer, consumer }
    }

    #[inline]
    fn ring(memory: &Mapping, index: usize) -> &[AtomicU64] {
        &memory.words()[index * ring::words(SLOTS)..][..ring::words(SLOTS)]
    }

    #[inline]
    pub fn push(&mut self, record: &Record) {
        self.producer.push(Self::ring(&self.memory, self.side as usize), record);
    }

    /// The word at which the ring that this end reads starts.
    pub fn incoming_start(&self) -> usize {
        (1 - self.side as usize) * ring::words(SLOTS)
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Record> {
        self.consumer.pop(Self::ring(&self.memory, 1 - self.side as usize))
    }

    #[inline]
    pub fn wake_other(&mut self) -> io::Result<()> {
        if !self.producer.must_wake(Self::ring(&self.memory, self.side as usize)) {
            return Ok(());
        }
        match rustix::net::send(&self.doorbell, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(_) | Err(Errno::AGAIN) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Asks to be woken through the doorbell. False if a record is already there.
    pub fn nap(&mut self) -> io::Result<bool> {
        match rustix::net::recv(&self.doorbell, &mut [0; 64], RecvFlags::DONTWAIT) {
            Ok((0, _)) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) | Err(Errno::AGAIN) => {
                Ok(self.consumer.nap(Self::ring(&self.memory, 1 - self.side as usize)))
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl<const SLOTS: usize> Drop for RingPair<SLOTS> {
    /// Closing alone would go unnoticed while another process has a copy of the socket.
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.doorbell, Shutdown::Both);
    }
}
