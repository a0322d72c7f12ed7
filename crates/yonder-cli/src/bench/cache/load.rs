//! The load generator: closed-loop clients on one thread, the same for every server.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use super::PATIENCE;
use super::items::Request;
use super::protocol::{Protocol, Reply};
use crate::interrupt;

const READ_LEN: usize = 16 << 10;

/// What the clients ask for, and what is made of the answers.
pub trait Script {
    /// Gives an idle client its next requests, and returns the index of the server to ask. A client
    /// that is given none stops.
    fn next(&mut self, now: Instant, batch: &mut Vec<Request>) -> usize;

    /// A whole batch has been answered.
    fn answered(&mut self, _server: usize, _sent: Instant, _now: Instant) {}

    fn failed(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Get(item) => bail!("{} was stored, but a get missed it", item.name()),
            Request::Set(item) => bail!("there was no room for {}", item.name()),
        }
    }
}

/// Makes each request once, as fast as may be, and none may fail.
pub struct Each<I>(pub I);

impl<I: Iterator<Item = Request>> Script for Each<I> {
    fn next(&mut self, _: Instant, batch: &mut Vec<Request>) -> usize {
        batch.extend(self.0.by_ref().take(256));
        0
    }
}

pub fn connect(server: SocketAddr) -> Result<TcpStream> {
    let socket = TcpStream::connect_timeout(&server, PATIENCE)
        .with_context(|| format!("cannot connect to {server}"))?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    Ok(socket)
}

pub struct Load {
    epoll: OwnedFd,
    clients: Vec<Client>,
    servers: usize,
}

impl Load {
    /// Connects each of `clients` to each of `servers`.
    pub fn connect(protocol: Protocol, servers: &[SocketAddr], clients: usize) -> Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        let clients: Vec<_> =
            (0..clients).map(|_| Client::connect(protocol, servers)).collect::<Result<_>>()?;
        for (index, socket) in (0..).zip(clients.iter().flat_map(|client| &client.sockets)) {
            epoll::add(&epoll, socket, EventData::new_u64(index), EventFlags::IN)?;
        }
        Ok(Self { epoll, clients, servers: servers.len() })
    }

    /// Runs until every client has stopped, and returns how many requests were answered.
    pub fn run(&mut self, script: &mut impl Script) -> Result<u64> {
        let (mut busy, mut requests) = (0, 0);
        let (mut events, mut scratch) = (Vec::with_capacity(self.clients.len()), Vec::new());
        for client in &mut self.clients {
            busy += usize::from(client.send(script, Instant::now(), &mut scratch)?);
        }
        while busy > 0 {
            self.wait(&mut events)?;
            for event in events.drain(..) {
                let socket = event.data.u64() as usize;
                let client = &mut self.clients[socket / self.servers];
                if client.receive(socket % self.servers, script, &mut scratch)? {
                    let now = Instant::now();
                    requests += client.batch.len() as u64;
                    script.answered(client.server, client.sent, now);
                    busy -= usize::from(!client.send(script, now, &mut scratch)?);
                }
            }
        }
        Ok(requests)
    }

    fn wait(&self, events: &mut Vec<Event>) -> Result<()> {
        interrupt::check()?;
        let timeout = Timespec::try_from(PATIENCE)?;
        match epoll::wait(&self.epoll, spare_capacity(events), Some(&timeout)) {
            Ok(0) => bail!("no reply came in {PATIENCE:?}"),
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// Has one batch in flight, to one server.
struct Client {
    protocol: Protocol,
    sockets: Vec<TcpStream>,
    server: usize,
    sent: Instant,
    batch: Vec<Request>,
    answered: usize,
    input: Vec<u8>,
}

impl Client {
    fn connect(protocol: Protocol, servers: &[SocketAddr]) -> Result<Self> {
        Ok(Self {
            protocol,
            sockets: servers.iter().copied().map(connect).collect::<Result<_>>()?,
            server: 0,
            sent: Instant::now(),
            batch: Vec::new(),
            answered: 0,
            input: Vec::new(),
        })
    }

    /// Returns whether the script had more to send.
    fn send(&mut self, script: &mut impl Script, now: Instant, out: &mut Vec<u8>) -> Result<bool> {
        self.batch.clear();
        out.clear();
        (self.server, self.sent, self.answered) = (script.next(now, &mut self.batch), now, 0);
        self.batch.iter().for_each(|request| self.protocol.append_request(request, out));
        // Batches fit in a socket's buffer, so this does not hold up the other clients.
        self.sockets[self.server].write_all(out).context("cannot send a request")?;
        Ok(!self.batch.is_empty())
    }

    /// Returns whether the whole batch is now answered.
    fn receive(
        &mut self,
        server: usize,
        script: &mut impl Script,
        scratch: &mut Vec<u8>,
    ) -> Result<bool> {
        self.input.reserve(READ_LEN);
        let room = spare_capacity(&mut self.input);
        let (len, _) = recv(&self.sockets[server], room, RecvFlags::empty())
            .context("cannot receive a reply")?;
        ensure!(len > 0, "the server closed a connection");
        ensure!(server == self.server, "a server answered a request that went to another");
        let mut rest = &self.input[..];
        for request in &self.batch[self.answered..] {
            match self.protocol.take_reply(request, &mut rest, scratch)? {
                None => break,
                Some(Reply::Done) => {}
                Some(Reply::Failed) => script.failed(*request)?,
            }
            self.answered += 1;
        }
        let whole = self.answered == self.batch.len();
        ensure!(!whole || rest.is_empty(), "the server sent more than it was asked for");
        self.input.drain(..self.input.len() - rest.len());
        Ok(whole)
    }
}
