//! A trunk over TCP. Replies return on the socket that brought their calls, and so carry its
//! acknowledgements.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use crate::engine::{Engine, Interest};
use crate::net::Stream;
use crate::pipe::{Medium, Trunk, frame};

/// Makes a trunk of a stream whose other end is one too.
pub fn trunk(engine: &Engine, stream: Stream) -> Arc<Trunk> {
    Trunk::new(engine, stream)
}

impl Medium for Stream {
    fn queue(&mut self, pipe: u32, parts: &[&[u8]]) -> io::Result<()> {
        self.write(&frame::header(pipe, frame::len_of(parts)));
        parts.iter().for_each(|part| self.write(part));
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Stream::flush(self).map(drop)
    }

    fn backlog(&self) -> usize {
        self.unsent()
    }

    fn receive(&mut self, frames: &mut Vec<u8>) -> io::Result<()> {
        let filled = self.fill();
        frames.extend_from_slice(self.input());
        self.consume(self.input().len());
        filled.map(drop)
    }

    fn arm(&mut self) -> io::Result<Option<(BorrowedFd<'_>, Interest)>> {
        let interest = if self.unsent() > 0 { Interest::Both } else { Interest::Read };
        Ok(Some(((*self).as_fd(), interest)))
    }
}
