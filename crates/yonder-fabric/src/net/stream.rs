//! A buffered stream that never blocks, and that moves large payloads without a copy unless it encrypts.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use super::Thrift;
use super::socket::Socket;
use crate::link::Local;
use crate::memory::raw;

/// Input buffers start this small, so that idle connections cost little, and double when they fill.
const SMALLEST_INPUT: usize = 4 << 10;
const LARGEST_INPUT: usize = 256 << 10;
/// How far past a large payload to read: enough for the frames before the next, which is probably large too.
const LOOKAHEAD: usize = 256;
/// How much is encrypted between two system calls.
const SEAL_AT_ONCE: usize = 128 << 10;

/// One end of a connection.
pub struct Stream {
    socket: Socket,
    input: Input,
    output: Output,
    tls: Option<Box<Encrypted>>,
}

struct Encrypted {
    session: rustls::Connection,
    input: Input,
    output: Output,
}

#[derive(Default)]
struct Input {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    thrift: Thrift,
}

#[derive(Default)]
struct Output {
    bytes: Vec<u8>,
    start: usize,
    thrift: Thrift,
}

impl Stream {
    /// A plain stream. Up to `fd_limit` descriptors that come over it may wait to be taken.
    pub fn new(fd: OwnedFd, fd_limit: usize) -> Self {
        let socket = Socket {
            fd: fd.into(),
            fds_in: [].into(),
            fds_out: [].into(),
            fd_limit,
            takes_sockets: true,
        };
        Self { socket, input: Input::default(), output: Output::default(), tls: None }
    }

    /// Takes no sockets from the other side. Holding its own end would hide its death.
    pub fn refuse_sockets(mut self) -> Self {
        self.socket.takes_sockets = false;
        self
    }

    /// Passes everything from now on through `session`.
    pub fn encrypt(mut self, mut session: rustls::Connection) -> Self {
        session.set_buffer_limit(None);
        self.tls = Some(Box::new(Encrypted {
            session,
            input: Input::default(),
            output: Output::default(),
        }));
        self
    }

    /// Goes on in the clear. Both ends must do so at a moment when nothing is under way.
    pub fn stop_encrypting(&mut self) {
        self.tls = None;
    }

    /// Queues bytes for [`Self::flush`].
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) {
        self.output.bytes.extend_from_slice(bytes);
    }

    /// Queues descriptors, which arrive no later than the bytes written next.
    pub fn write_fds(&mut self, fds: Vec<OwnedFd>) {
        self.socket.fds_out.extend(fds);
    }

    /// Queues a copy of memory that others may be writing.
    ///
    /// # Safety
    /// `from` must be valid for reads.
    #[inline]
    pub(crate) unsafe fn write_raw(&mut self, from: Local) {
        let bytes = &mut self.output.bytes;
        bytes.reserve(from.len);
        // SAFETY: the room was just reserved, and is filled before it is counted.
        unsafe {
            raw::read(from.base, bytes.as_mut_ptr().add(bytes.len()), from.len);
            bytes.set_len(bytes.len() + from.len);
        }
    }

    /// How many bytes wait for the socket.
    #[inline]
    pub fn unsent(&self) -> usize {
        let encrypted = self.tls.as_ref().map_or(0, |tls| tls.output.pending().len());
        self.output.pending().len() + encrypted
    }

    /// How many descriptors wait for the socket.
    pub fn unsent_fds(&self) -> usize {
        self.socket.fds_out.len()
    }

    /// Sends what the socket takes. True if it took anything.
    pub fn flush(&mut self) -> io::Result<bool> {
        let Some(tls) = &mut self.tls else { return self.output.send(&mut self.socket) };
        let mut moved = false;
        loop {
            moved |= tls.output.send(&mut self.socket)?;
            let plain = self.output.pending();
            if !tls.output.pending().is_empty() || (plain.is_empty() && !tls.session.wants_write())
            {
                return Ok(moved);
            }
            let len = plain.len().min(SEAL_AT_ONCE);
            tls.session.writer().write_all(&plain[..len])?;
            self.output.advance(len);
            while tls.session.wants_write() {
                tls.session.write_tls(&mut tls.output.bytes)?;
            }
        }
    }

    /// Flushes, with `tail` after the queued bytes. Returns how much of `tail` is dealt with, or
    /// `None` if the socket took nothing at all.
    ///
    /// # Safety
    /// `tail` must be valid for reads.
    pub(crate) unsafe fn flush_with(&mut self, tail: Local) -> io::Result<Option<usize>> {
        if self.tls.is_some() {
            let room = SEAL_AT_ONCE.saturating_sub(self.unsent()).min(tail.len);
            // SAFETY: it is a part of `tail`.
            unsafe { self.write_raw(tail.part(0, room)) };
            return Ok((self.flush()? || room > 0).then_some(room));
        }
        let queued = self.output.pending().len();
        // SAFETY: the caller vouches for `tail`.
        let sent = unsafe { self.socket.send_both(self.output.pending(), tail)? };
        self.output.advance(sent.min(queued));
        Ok((sent > 0).then(|| sent.saturating_sub(queued)))
    }

    /// Reads once from the socket, into [`Self::input`]. True if anything came.
    pub fn fill(&mut self) -> io::Result<bool> {
        let Some(tls) = &mut self.tls else { return self.input.receive(&mut self.socket) };
        let came = tls.input.receive(&mut self.socket)?;
        self.input.trim();
        while !tls.input.pending().is_empty() {
            let len = tls.session.read_tls(&mut tls.input.pending())?;
            if len == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            tls.input.start += len;
            let state = tls.session.process_new_packets().map_err(|cause| {
                // The alert tells the other side that its key was refused, and not just its call.
                let _ = tls.session.write_tls(&mut tls.output.bytes);
                let _ = tls.output.send(&mut self.socket);
                io::Error::other(cause)
            })?;
            let len = state.plaintext_bytes_to_read();
            tls.session.reader().read_exact(&mut self.input.room(len)[..len])?;
            self.input.end += len;
        }
        if tls.session.is_handshaking() && !self.socket.fds_in.is_empty() {
            return Err(super::nonsense("descriptors before it proved the key"));
        }
        Ok(came)
    }

    /// Reads once from the socket, first into `payload` where it can, and then into [`Self::input`],
    /// which must be empty. Returns how much went into `payload`, or `None` if nothing came.
    ///
    /// # Safety
    /// `payload` must be valid for writes.
    pub(crate) unsafe fn fill_into(&mut self, payload: Local) -> io::Result<Option<usize>> {
        debug_assert!(self.input().is_empty());
        if self.tls.is_some() {
            return Ok(self.fill()?.then_some(0));
        }
        let after = &mut self.input.room(LOOKAHEAD)[..LOOKAHEAD];
        // SAFETY: the caller vouches for `payload`.
        let len = unsafe { self.socket.receive_both(payload, after)? };
        self.input.end += len.saturating_sub(payload.len);
        Ok((len > 0).then(|| len.min(payload.len)))
    }

    /// What has been received and not consumed.
    #[inline]
    pub fn input(&self) -> &[u8] {
        self.input.pending()
    }

    /// Drops the first `len` bytes of the input.
    #[inline]
    pub fn consume(&mut self, len: usize) {
        assert!(len <= self.input().len());
        self.input.start += len;
    }

    /// The next `count` descriptors that came, if that many did.
    pub fn take_fds(&mut self, count: usize) -> Option<Vec<OwnedFd>> {
        (count <= self.socket.fds_in.len()).then(|| self.socket.fds_in.drain(..count).collect())
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.fd.as_fd()
    }
}

impl Input {
    #[inline]
    fn pending(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    /// The free space, which is at least `least` bytes.
    fn room(&mut self, least: usize) -> &mut [u8] {
        if self.start == self.end || self.bytes.len() - self.end < least {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.bytes.len() - self.end < least {
            self.bytes.resize((self.end + least).next_power_of_two().max(SMALLEST_INPUT), 0);
        }
        &mut self.bytes[self.end..]
    }

    fn trim(&mut self) {
        self.thrift.trim(&mut self.bytes, self.end);
        if self.start == self.end {
            (self.start, self.end) = (0, 0);
        }
    }

    fn receive(&mut self, socket: &mut Socket) -> io::Result<bool> {
        self.trim();
        let least = self.bytes.len().clamp(SMALLEST_INPUT, LARGEST_INPUT) / 2;
        let len = socket.receive(self.room(least))?;
        self.end += len;
        if self.end == self.bytes.len() && self.end < LARGEST_INPUT {
            self.bytes.resize(self.end * 2, 0);
        }
        Ok(len > 0)
    }
}

impl Output {
    #[inline]
    fn pending(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    fn advance(&mut self, len: usize) {
        let used = self.bytes.len();
        self.thrift.trim(&mut self.bytes, used);
        self.start += len;
        if self.start * 2 >= self.bytes.len() {
            self.bytes.drain(..std::mem::take(&mut self.start));
        }
    }

    fn send(&mut self, socket: &mut Socket) -> io::Result<bool> {
        let mut moved = false;
        while !self.pending().is_empty() {
            match socket.send(self.pending())? {
                0 => break,
                len => self.advance(len),
            }
            moved = true;
        }
        Ok(moved)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;
    use std::time::Duration;

    use super::*;

    fn pass(from: &mut Stream, to: &mut Stream, mut len: usize) {
        from.write(&vec![7; len]);
        while len > 0 {
            from.flush().and(to.fill()).unwrap();
            assert!(to.input().iter().all(|&byte| byte == 7));
            len -= to.input().len();
            to.consume(to.input().len());
        }
    }

    #[test]
    fn buffers_shrink_after_a_large_transfer() {
        let [mut from, mut to] = <[_; 2]>::from(UnixStream::pair().unwrap()).map(|socket| {
            socket.set_nonblocking(true).unwrap();
            Stream::new(socket.into(), 0)
        });
        let held =
            |from: &Stream, to: &Stream| [from.output.bytes.capacity(), to.input.bytes.capacity()];
        pass(&mut from, &mut to, 4 << 20);
        assert!(held(&from, &to).iter().all(|&len| len >= 64 << 10));
        for _ in 0..4 {
            pass(&mut from, &mut to, 100);
            std::thread::sleep(Duration::from_millis(120));
        }
        assert!(
            held(&from, &to).iter().all(|&len| len <= SMALLEST_INPUT),
            "{:?}",
            held(&from, &to)
        );
    }
}
