//! A client that speaks the daemon's protocol itself, and so can say what the library never would.
//!
//! Postcard makes every message a row of variable-length numbers. Each test also makes an honest
//! request of the kind that it forges, so that a change of format fails it.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;

use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags};
use yonder::ErrorKind;

use super::Site;
use crate::harness::*;

// The variants of a client's request, then one of a deed and one of an errand.
pub const OPEN: u64 = 1;
pub const CLOSE: u64 = 2;
pub const DEED: u64 = 4;
pub const BIND: u64 = 8;
pub const MAP_POOL: u64 = 9;
pub const CHANNEL: u64 = 10;
pub const BUFFER: u64 = 11;
pub const DROP_BUFFER: u64 = 12;
pub const ERRAND: u64 = 14;
pub const DIAL: u64 = 15;
pub const LEND: u64 = 16;
pub const BORROW: u64 = 17;
pub const FREE: u64 = 2;
pub const RELEASE: u64 = 3;

/// A reply's numbers after its variant, and its descriptors.
#[derive(Debug)]
pub struct Granted(pub Vec<u64>, pub Vec<OwnedFd>);

/// An error's kind as a number, and the text of the whole answer.
pub type Answer = Result<Granted, (u64, String)>;

#[track_caller]
pub fn assert_denied(answer: Answer, kinds: &[ErrorKind]) {
    let (kind, text) = answer.unwrap_err();
    assert!(kinds.iter().any(|&expected| expected as u64 == kind), "{kind}: {text}");
}

/// The two numbers of a client's id or a service's address. The first is its node.
pub fn identity(bytes: [u8; 16]) -> [u64; 2] {
    [word(&bytes, 0), word(&bytes, 8)]
}

pub struct Forger(UnixStream);

impl Forger {
    /// Attaches as Mallory.
    pub fn attach(site: &Site, via: &str) -> Self {
        const PREFACE: &[u8] = b"YONDER\x01\0\x01\0";
        let mut socket = UnixStream::connect(site.socket("mallory", via)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(PREFACE).unwrap();
        socket.read_exact(&mut [0; PREFACE.len()]).unwrap();
        let mut forger = Self(socket);
        forger.send(&[0, 1, 0, 3], &[]);
        forger.receive().unwrap();
        forger
    }

    pub fn ask(&mut self, request: &[u64]) -> Answer {
        self.ask_with(request, &[])
    }

    pub fn ask_with(&mut self, request: &[u64], fds: &[OwnedFd]) -> Answer {
        self.send(&[&[0, 1, 4], request, &[PATIENCE.as_secs(), 0]].concat(), fds);
        self.receive()
    }

    /// The number of a new handle.
    pub fn open(&mut self, name: &str) -> u64 {
        let letters = name.bytes().map(u64::from);
        let request: Vec<_> = [OPEN, name.len() as u64].into_iter().chain(letters).collect();
        self.ask(&request).unwrap().0[0]
    }

    /// Asks how to reach a handle's first extent.
    pub fn bind(&mut self, handle: u64) -> Answer {
        self.ask(&[BIND, handle, 0, 0, 0])
    }

    /// The slot and tag by which a channel reaches a handle's first extent, and the request for
    /// that channel.
    pub fn grant(&mut self, handle: u64) -> ([u64; 2], [u64; 3]) {
        match self.bind(handle).unwrap().0[..] {
            [1, session, lanes, _, _, slot, tag] => ([slot, tag], [CHANNEL, session, lanes]),
            ref other => panic!("not a channel's binding: {other:?}"),
        }
    }

    fn send(&mut self, numbers: &[u64], fds: &[OwnedFd]) {
        let mut body = vec![];
        for mut number in numbers.iter().copied() {
            while number >= 0x80 {
                body.push(number as u8 | 0x80);
                number >>= 7;
            }
            body.push(number as u8);
        }
        let frame = [&(body.len() as u32).to_le_bytes()[..], &[fds.len() as u8], &body].concat();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = net::SendAncillaryBuffer::new(&mut space);
        let fds: Vec<_> = fds.iter().map(AsFd::as_fd).collect();
        assert!(control.push(net::SendAncillaryMessage::ScmRights(&fds)));
        net::sendmsg(&self.0, &[IoSlice::new(&frame)], &mut control, SendFlags::NOSIGNAL).unwrap();
    }

    fn receive(&mut self) -> Answer {
        let mut fds = vec![];
        loop {
            let header = self.take(5, &mut fds);
            let body = self.take(u32::from_le_bytes(header[..4].try_into().unwrap()), &mut fds);
            let number =
                |bytes: &[u8]| bytes.iter().rfold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7F));
            let numbers: Vec<_> = body.split_inclusive(|&byte| byte < 0x80).map(number).collect();
            match numbers[..] {
                [1, _, 0, _, ref reply @ ..] => return Ok(Granted(reply.into(), fds)),
                [1, _, 1, kind, ..] => return Err((kind, String::from_utf8_lossy(&body).into())),
                _ => {}
            }
        }
    }

    fn take(&mut self, len: u32, fds: &mut Vec<OwnedFd>) -> Vec<u8> {
        let mut bytes = vec![0; len as usize];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let into = &mut [IoSliceMut::new(&mut bytes)];
        let receive = || net::recvmsg(&self.0, into, &mut control, RecvFlags::CMSG_CLOEXEC);
        let got = rustix::io::retry_on_intr(receive).unwrap().bytes;
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(new) = message {
                fds.extend(new);
            }
        }
        self.0.read_exact(&mut bytes[got..]).expect("the daemon hung up");
        bytes
    }
}

/// The dialling end of the two rings at the start of a channel's or a pipe's file.
pub struct Rings {
    pub file: File,
    doorbell: OwnedFd,
    slots: u64,
    pushed: u64,
    popped: u64,
}

pub type Record = [u64; 7];
const LINE: u64 = 64;

impl Rings {
    pub fn new(granted: Granted, slots: u64) -> Self {
        let [file, doorbell] = granted.1.try_into().unwrap();
        Self { file: file.into(), doorbell, slots, pushed: 0, popped: 0 }
    }

    /// Takes no heed of whether the ring is full.
    pub fn push(&mut self, record: Record) {
        let start = (1 + self.pushed % self.slots) * LINE;
        self.pushed += 1;
        self.file.write_all_at(record.map(u64::to_le_bytes).as_flattened(), start + 8).unwrap();
        self.file.write_all_at(&self.pushed.to_le_bytes(), start).unwrap();
        let _ = net::send(&self.doorbell, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }

    #[track_caller]
    pub fn pop(&mut self) -> Record {
        let start = (self.slots + 2 + self.popped % self.slots) * LINE;
        self.popped += 1;
        until("a reply", || word(&self.read(start, 8), 0), |&number| number == self.popped);
        let bytes = self.read(start + 8, 56);
        std::array::from_fn(|index| word(&bytes, index * 8))
    }

    pub fn read(&self, start: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.file.read_exact_at(&mut bytes, start).unwrap();
        bytes
    }

    pub fn is_closed(&self) -> bool {
        use rustix::io::Errno;
        let received = net::recv(&self.doorbell, &mut [0; 4096], RecvFlags::DONTWAIT);
        matches!(received, Ok((0, _)) | Err(Errno::CONNRESET))
    }
}

/// A number that is often at an edge.
pub fn awkward(rng: &mut fastrand::Rng) -> u64 {
    match rng.u8(..5) {
        0 => rng.u64(..4),
        1 => rng.u64(..1 << 22),
        2 => u64::MAX - rng.u64(..9),
        3 => (1_u64 << rng.u8(..64)).wrapping_sub(rng.u64(..2)),
        _ => rng.u64(..),
    }
}
