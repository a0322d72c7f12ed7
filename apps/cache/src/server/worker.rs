//! A thread that serves many connections, and waits for nothing but `epoll`.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use yonder::{Result, error};

use super::Shared;
use super::connection::{Connection, Spares, Turn};

const BELL: u64 = u64::MAX;
/// How long a server that stops goes on with the requests that are under way.
const FAREWELL: Duration = Duration::from_secs(1);

/// How other threads reach a worker.
pub struct Mailbox {
    pub bell: OwnedFd,
    mail: Mutex<Vec<Mail>>,
}

enum Mail {
    Socket(OwnedFd),
    /// A call of the connection in this place may have ended.
    Woken(usize),
}

impl Mailbox {
    pub fn new() -> Result<Arc<Self>> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(failed)?;
        Ok(Arc::new(Self { bell, mail: Mutex::default() }))
    }

    pub fn ring(&self) {
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    pub fn give(&self, socket: OwnedFd) {
        self.post(Mail::Socket(socket));
    }

    fn post(&self, mail: Mail) {
        let mut all = self.mail.lock();
        all.push(mail);
        let is_first = all.len() == 1;
        drop(all);
        if is_first {
            self.ring();
        }
    }
}

struct Alarm(Arc<Mailbox>, usize);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.post(Mail::Woken(self.1));
    }
}

fn failed(cause: rustix::io::Errno) -> yonder::Error {
    error!(Io, "cannot set up a worker: {cause}")
}

pub fn start(shared: Arc<Shared>, number: usize) -> Result<JoinHandle<()>> {
    let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(failed)?;
    // Edge-triggered, so that the bell need never be read.
    let (bell, flags) = (&shared.workers[number].bell, EventFlags::IN | EventFlags::ET);
    epoll::add(&epoll, bell, EventData::new_u64(BELL), flags).map_err(failed)?;
    let (connections, vacant, later, spares) = Default::default();
    let worker = Worker { shared, number, epoll, connections, vacant, later, spares };
    crate::spawn("worker", move || worker.run())
}

struct Worker {
    shared: Arc<Shared>,
    number: usize,
    epoll: OwnedFd,
    connections: Vec<Option<Connection>>,
    vacant: Vec<usize>,
    /// The connections that want another turn, and when.
    later: Vec<(usize, Instant)>,
    spares: Spares,
}

impl Worker {
    fn run(mut self) {
        let (mut events, mut stop_by) = (Vec::with_capacity(256), None);
        loop {
            if self.shared.is_stopping.load(Relaxed) {
                let stop_by = *stop_by.get_or_insert_with(|| Instant::now() + FAREWELL);
                if Instant::now() >= stop_by
                    || self.connections.iter().flatten().all(Connection::is_idle)
                {
                    return;
                }
            }
            let next = self.later.iter().map(|&(_, at)| at).chain(stop_by).min();
            let wait = next.map(|at| at.saturating_duration_since(Instant::now()));
            let timeout = wait.and_then(|wait| Timespec::try_from(wait).ok());
            let _ = epoll::wait(&self.epoll, spare_capacity(&mut events), timeout.as_ref());
            let due: Vec<_> = self.later.extract_if(.., |(_, at)| *at <= Instant::now()).collect();
            for event in events.drain(..) {
                match event.data.u64() {
                    BELL => self.read_mail(),
                    place => self.drive(place as usize, event.flags),
                }
            }
            due.into_iter().for_each(|(place, _)| self.drive(place, EventFlags::empty()));
        }
    }

    fn read_mail(&mut self) {
        let mail = std::mem::take(&mut *self.shared.workers[self.number].mail.lock());
        for mail in mail {
            match mail {
                Mail::Socket(socket) => self.adopt(socket),
                Mail::Woken(place) => self.drive(place, EventFlags::empty()),
            }
        }
    }

    fn adopt(&mut self, socket: OwnedFd) {
        let place = self.vacant.pop().unwrap_or_else(|| {
            self.connections.push(None);
            self.connections.len() - 1
        });
        let flags = EventFlags::IN | EventFlags::OUT | EventFlags::RDHUP | EventFlags::ET;
        if epoll::add(&self.epoll, &socket, EventData::new_u64(place as u64), flags).is_err() {
            return self.close(place);
        }
        let waker = Waker::from(Arc::new(Alarm(self.shared.workers[self.number].clone(), place)));
        let largest_item = self.shared.member.settings.largest_item;
        self.connections[place] = Some(Connection::new(socket, waker, largest_item));
    }

    /// A turn that is not needed does no harm.
    fn drive(&mut self, place: usize, events: EventFlags) {
        let Some(Some(connection)) = self.connections.get_mut(place) else { return };
        match connection.take_turn(events, &self.shared, self.number, &mut self.spares) {
            Turn::Waiting => {}
            Turn::Again(at) => {
                self.later.retain(|&(other, _)| other != place);
                self.later.push((place, at));
            }
            Turn::Closed => self.close(place),
        }
    }

    fn close(&mut self, place: usize) {
        self.shared.stats.connections.fetch_sub(1, Relaxed);
        self.connections[place] = None;
        self.vacant.push(place);
    }
}
