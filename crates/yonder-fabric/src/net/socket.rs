//! System calls on a socket that never block, and that take raw memory.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use super::nonsense;
use crate::fork::Uninherited;
use crate::link::Local;

const FDS_AT_ONCE: usize = 16;
const FD_SPACE: usize = rustix::cmsg_space!(ScmRights(FDS_AT_ONCE));
const SEND_FLAGS: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);

/// Calls return 0 where the system would block, and fail at the end of input.
pub(super) struct Socket {
    pub fd: Uninherited,
    pub fds_in: VecDeque<OwnedFd>,
    pub fds_out: VecDeque<OwnedFd>,
    /// How many received descriptors may wait to be claimed. With 0 the kernel discards them.
    pub fd_limit: usize,
    pub takes_sockets: bool,
}

impl Socket {
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.fds_out.is_empty() {
            return sent(rustix::net::send(&self.fd, bytes, SEND_FLAGS));
        }
        // Descriptors must not arrive later than the bytes that claim them.
        let bytes = if self.fds_out.len() > FDS_AT_ONCE { &bytes[..1] } else { bytes };
        let fds: Vec<_> = self.fds_out.iter().take(FDS_AT_ONCE).map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); FD_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&fds));
        let len =
            sent(rustix::net::sendmsg(&self.fd, &[IoSlice::new(bytes)], &mut control, SEND_FLAGS))?;
        let passed = if len > 0 { fds.len() } else { 0 };
        self.fds_out.drain(..passed);
        Ok(len)
    }

    /// Sends `head` and then `tail` in one call.
    ///
    /// # Safety
    /// `tail` must be valid for reads.
    pub unsafe fn send_both(&mut self, head: &[u8], tail: Local) -> io::Result<usize> {
        let mut parts = [part(head.as_ptr().cast_mut(), head.len()), part(tail.base, tail.len)];
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        // SAFETY: the message describes two ranges that are valid for reads.
        sent(checked(unsafe {
            libc::sendmsg(self.fd.as_fd().as_raw_fd(), &message(&mut parts), flags)
        }))
    }

    pub fn receive(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.fd_limit == 0 {
            return received(
                rustix::net::recv(&self.fd, into, RecvFlags::DONTWAIT).map(|(len, _)| len),
            );
        }
        let mut space = [MaybeUninit::uninit(); FD_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let result =
            rustix::net::recvmsg(&self.fd, &mut [IoSliceMut::new(into)], &mut control, flags);
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(fds) = message {
                // Closing a socket that lingers would hold up the thread that serves everyone.
                self.fds_in.extend(
                    fds.inspect(|fd| _ = rustix::net::sockopt::set_socket_linger(fd, None)),
                );
            }
        }
        let truncated =
            result.as_ref().is_ok_and(|message| message.flags.contains(ReturnFlags::CTRUNC));
        let is_socket = |fd: &OwnedFd| rustix::net::sockopt::socket_type(fd).is_ok();
        if truncated
            || self.fds_in.len() > self.fd_limit
            || (!self.takes_sockets && self.fds_in.iter().any(is_socket))
        {
            return Err(nonsense("descriptors that cannot be taken"));
        }
        received(result.map(|message| message.bytes))
    }

    /// Fills `head` and then `tail` in one call.
    ///
    /// # Safety
    /// `head` must be valid for writes.
    pub unsafe fn receive_both(&mut self, head: Local, tail: &mut [u8]) -> io::Result<usize> {
        let mut parts = [part(head.base, head.len), part(tail.as_mut_ptr(), tail.len())];
        let mut message = message(&mut parts);
        // SAFETY: the message describes two ranges that are valid for writes.
        received(checked(unsafe {
            libc::recvmsg(self.fd.as_fd().as_raw_fd(), &mut message, libc::MSG_DONTWAIT)
        }))
    }
}

fn part(base: *mut u8, len: usize) -> libc::iovec {
    libc::iovec { iov_base: base.cast(), iov_len: len }
}

fn message(parts: &mut [libc::iovec; 2]) -> libc::msghdr {
    // SAFETY: all zeros is a valid, empty message header.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr(), 2);
    message
}

fn checked(result: isize) -> rustix::io::Result<usize> {
    let last = || Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO);
    usize::try_from(result).map_err(|_| last())
}

fn sent(result: rustix::io::Result<usize>) -> io::Result<usize> {
    match result {
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        result => Ok(result?),
    }
}

fn received(result: rustix::io::Result<usize>) -> io::Result<usize> {
    match result {
        Ok(0) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
        result => sent(result),
    }
}
