//! A client of Redis that sends a group as one pipeline, and checks replies where they arrive.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use super::driver::Connection;
use super::records::{Check, KEY_LEN, Values, Version};
use crate::bench::cache::{PATIENCE, connect};
use crate::interrupt;

// The requests below spell it out.
const _: () = assert!(KEY_LEN == 8);
const GET: &[u8] = b"*2\r\n$3\r\nGET\r\n$8\r\n";
const SET: &[u8] = b"*3\r\n$3\r\nSET\r\n$8\r\n";
const STORED: &[u8] = b"+OK\r\n";
const MISSING: &[u8] = b"$-1\r\n";
const END: &[u8] = b"\r\n";
const POLL_TIME: Duration = Duration::from_micros(200);

pub struct RedisConnection<'a> {
    wire: Wire,
    values: &'a Values,
    /// The line before each value, in a request or a reply.
    length_line: Vec<u8>,
    output: Vec<u8>,
}

impl<'a> RedisConnection<'a> {
    pub fn new(server: SocketAddr, values: &'a Values) -> Result<Self> {
        let length_line = format!("${}\r\n", values.len).into_bytes();
        let wire = Wire { socket: connect(server)?, input: Vec::new() };
        Ok(Self { wire, values, length_line, output: Vec::new() })
    }

    fn send(&mut self, reads: &[Version], writes: &[Version]) -> Result<()> {
        let out = &mut self.output;
        out.clear();
        for read in reads {
            [GET, &read.key, END].iter().for_each(|part| out.extend_from_slice(part));
        }
        for write in writes {
            let head = [SET, &write.key, END, &self.length_line];
            head.iter().for_each(|part| out.extend_from_slice(part));
            self.values.append(write, out);
            out.extend_from_slice(END);
        }
        // Redis reads on while its replies wait, so this cannot deadlock.
        self.wire.socket.write_all(out).context("cannot send a request")
    }
}

impl Connection for RedisConnection<'_> {
    const NAME: &'static str = "Redis";

    fn exchange(&mut self, reads: &[Version], writes: &[Version], check: Check) -> Result<()> {
        self.send(reads, writes)?;
        let reply_len = self.length_line.len() + self.values.len + END.len();
        let total = reads.len() * reply_len + writes.len() * STORED.len();
        self.wire.input.clear();
        self.wire.input.reserve(total);
        for (index, read) in reads.iter().enumerate() {
            let reply = self.wire.expect(index * reply_len, &self.length_line, reply_len)?;
            let value = &reply[self.length_line.len()..][..self.values.len];
            self.values.check(read, Some(value), check)?;
        }
        for index in 0..writes.len() {
            self.wire.expect(
                reads.len() * reply_len + index * STORED.len(),
                STORED,
                STORED.len(),
            )?;
        }
        ensure!(self.wire.input.len() == total, "it sent more than it was asked for");
        Ok(())
    }
}

struct Wire {
    socket: TcpStream,
    /// The replies to one pipeline so far, with room for the rest.
    input: Vec<u8>,
}

impl Wire {
    /// Waits for the `len` bytes from `at` on, unless they don't begin with `head`.
    fn expect(&mut self, at: usize, head: &[u8], len: usize) -> Result<&[u8]> {
        loop {
            let reply = &self.input[at..];
            if !reply.starts_with(head) && !head.starts_with(reply) {
                ensure!(!reply.starts_with(MISSING), "a record was written, but is missing");
                bail!("its reply is \"{}\"", reply[..reply.len().min(200)].escape_ascii());
            }
            if reply.len() >= len {
                return Ok(&self.input[at..][..len]);
            }
            self.receive()?;
        }
    }

    /// Polls first, as Yonder's clients do, so that Redis is not charged for waking this thread. It
    /// never yields, which on a busy machine would cost Redis a time slice for each reply.
    fn receive(&mut self) -> Result<()> {
        let (start, mut flags) = (Instant::now(), RecvFlags::DONTWAIT);
        loop {
            match recv(&self.socket, spare_capacity(&mut self.input), flags) {
                Ok((0, _)) => bail!("it closed the connection"),
                Ok(_) => return Ok(()),
                Err(Errno::AGAIN) if flags.is_empty() => bail!("no reply came in {PATIENCE:?}"),
                Err(Errno::AGAIN | Errno::INTR) => interrupt::check()?,
                Err(error) => return Err(error).context("cannot receive a reply"),
            }
            if start.elapsed() > POLL_TIME {
                flags = RecvFlags::empty();
            }
        }
    }
}
