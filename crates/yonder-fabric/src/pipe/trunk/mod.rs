//! A connection that carries pipes, driven by whichever thread waits for one of them.
//!
//! While a program's thread polls, the progress thread only looks in now and then. It takes over
//! when that thread stops, and unless that is busy whenever someone holds a [`Watch`].

mod turns;

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, fence};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use parking_lot::Mutex;

pub use self::turns::Watch;
use super::{Glimpse, Haste, Medium, Peephole, Pipe, Sink, frame};
use crate::alarm::Alarm;
use crate::engine::{Engine, Interest, Ticket};
use crate::net::Thrift;
use crate::traffic::{Gauge, Toll};
use crate::vigil::Vigil;

/// Records that share one system call, and their bytes.
const GATHER_RECORDS: usize = 128;
const GATHER_BYTES: usize = 32 << 10;
/// A relay reads nothing more from its client while this much waits for the peer.
const RELAY_BACKLOG: usize = 1 << 20;
/// One connection and the pipes on it.
pub struct Trunk {
    /// What has been received and not delivered. It is held while delivering, to keep the order.
    input: Mutex<Vec<u8>>,
    io: Mutex<Io>,
    pipes: Mutex<Pipes>,
    peephole: Option<Arc<Peephole>>,
    /// Whether records are gathered, which the next poll must send.
    has_gathered: AtomicBool,
    /// Set where the trunk exists for one pipe, and ends with it.
    only: Option<OnceLock<Weak<dyn Sink>>>,
    /// The trunk to which this one's records are relayed, and what that costs.
    pub(super) outlet: OnceLock<(Arc<Trunk>, Arc<Toll>)>,
    /// Relays have no thread of their own, so the progress thread polls for them.
    pub(super) relays: AtomicUsize,
    /// What is sent is counted under `io`, and what has come under `input`.
    gauge: OnceLock<Arc<Gauge>>,
    watchers: AtomicUsize,
    /// Whether records that have come wait for their sender's rate.
    is_held: AtomicBool,
    polled: AtomicBool,
    /// The polls that have found something since the last sweep.
    harvests: AtomicU32,
    broken: AtomicBool,
    ticket: Ticket,
}

#[derive(Default)]
struct Io {
    medium: Option<Box<dyn Medium>>,
    /// Sending has failed. What has come is still delivered.
    mute: bool,
    /// It ends as soon as its backlog has left.
    is_closing: bool,
    gathered: usize,
    queued: u64,
    armed: Option<Interest>,
    sweeping: bool,
    /// The progress thread's turns since a moment, with no new watch between.
    turns: Option<(u32, Instant)>,
    tidying: Option<Alarm>,
    /// For the input.
    thrift: Thrift,
}

/// The open pipes, each with its sink once it has one.
type Pipes = BTreeMap<u32, Option<Weak<dyn Sink>>>;

impl Trunk {
    pub(crate) fn new(engine: &Engine, medium: impl Medium + 'static) -> Arc<Self> {
        Self::start(engine, Box::new(medium), None)
    }

    pub(super) fn of_one(engine: &Engine, medium: impl Medium + 'static) -> Pipe {
        let trunk = Self::start(engine, Box::new(medium), Some(OnceLock::new()));
        trunk.pipes.lock().insert(0, None);
        Pipe { trunk, id: 0, closed: false.into() }
    }

    fn start(
        engine: &Engine,
        medium: Box<dyn Medium>,
        only: Option<OnceLock<Weak<dyn Sink>>>,
    ) -> Arc<Self> {
        engine.add(|ticket| Self {
            input: Mutex::default(),
            peephole: medium.peephole(),
            has_gathered: AtomicBool::new(false),
            io: Mutex::new(Io { medium: Some(medium), ..Io::default() }),
            pipes: Mutex::default(),
            only,
            outlet: OnceLock::new(),
            relays: AtomicUsize::new(0),
            gauge: OnceLock::new(),
            watchers: AtomicUsize::new(0),
            is_held: AtomicBool::new(false),
            polled: AtomicBool::new(false),
            harvests: AtomicU32::new(0),
            broken: AtomicBool::new(false),
            ticket,
        })
    }

    /// This end of a pipe, unless the number is in use or the trunk has ended.
    pub fn open(self: &Arc<Self>, id: u32) -> Option<Pipe> {
        let mut pipes = self.pipes.lock();
        let is_free = !self.is_broken() && !pipes.contains_key(&id);
        is_free.then(|| pipes.insert(id, None)).map(|_| Pipe {
            trunk: self.clone(),
            id,
            closed: false.into(),
        })
    }

    /// Has it count its records from now on, in a gauge that nothing else writes.
    pub fn count_in(&self, gauge: Arc<Gauge>) {
        self.gauge.get_or_init(|| gauge);
    }

    /// Whether a poll that finds nothing takes only a few loads.
    #[inline]
    pub fn is_cheap_to_poll(&self) -> bool {
        self.peephole.is_some()
    }

    /// How many pipes are open.
    pub fn pipes(&self) -> usize {
        self.pipes.lock().len()
    }

    /// Sends and delivers what it can without blocking. True if anything came.
    #[inline]
    pub fn poll_once(&self) -> bool {
        self.input.try_lock().is_some_and(|mut input| self.pump(&mut input))
    }

    /// The same for a thread that goes on polling, and [watches](Self::watch) before it sleeps.
    #[inline]
    pub fn poll(&self) -> bool {
        self.poll_for(|_| false)
    }

    /// The same, but a record that `keeps` says yes to is not delivered. It is for the thread that
    /// waits for just that record, and must [claim](Self::claim) it or poll again.
    #[inline]
    pub fn poll_for(&self, keeps: impl FnOnce(Glimpse) -> bool) -> bool {
        self.polled.store(true, Relaxed);
        let came = match self.peephole.as_ref().filter(|_| !self.has_gathered.load(Relaxed)) {
            Some(peephole) => peephole.look().is_some_and(|next| keeps(next) || self.poll_once()),
            None => self.poll_once(),
        };
        if came {
            self.harvests.store(self.harvests.load(Relaxed).saturating_add(1), Relaxed);
        }
        came
    }

    /// Takes a record that was glimpsed, so that the sink never gets it. If this succeeds, the sink
    /// has had all records before it.
    #[inline]
    pub fn claim(&self, glimpse: &Glimpse) -> bool {
        let mut io = self.io.lock();
        // Records leave the medium under `io`, and `input` is held from then until they are delivered.
        let is_in_turn = !self.input.is_locked() && !self.is_held.load(Relaxed);
        fence(Acquire);
        is_in_turn && io.medium.as_mut().is_some_and(|medium| medium.claim(glimpse))
    }

    /// Has the next arrival end a sleep on `vigil`. False if it is no use to sleep.
    pub fn alert(&self, vigil: &Vigil) -> bool {
        let mut io = self.io.lock();
        self.flush(&mut io);
        let wanted = io.medium.as_mut().and_then(|medium| medium.arm().ok()?);
        let is_quiet = wanted.is_some_and(|(fd, interest)| vigil.arm(fd, interest, 1).is_ok());
        if !is_quiet {
            // Arming may have used up the event that the progress thread was to get.
            self.ticket.kick();
        }
        is_quiet
    }

    /// A [`Self::poll`] that waits while another thread delivers.
    pub(super) fn poll_in_turn(&self) -> bool {
        self.pump(&mut self.input.lock())
    }

    /// The bytes that have been queued, ever, and about how many of them have left.
    pub fn progress(&self) -> (u64, u64) {
        let io = self.io.lock();
        (
            io.queued,
            io.queued
                .saturating_sub(io.medium.as_ref().map_or(0, |medium| medium.backlog()) as u64),
        )
    }

    /// Has the progress thread deliver without delay, for as long as the result is kept.
    pub fn watch(self: &Arc<Self>) -> Watch {
        self.watchers.fetch_add(1, SeqCst);
        let mut io = self.io.lock();
        self.flush(&mut io);
        io.turns = None;
        if io.armed.is_none() {
            self.arm(&mut io);
        }
        Watch(self.clone())
    }

    /// Destroys the connection. The sinks hear of it on the progress thread.
    pub fn close(&self) {
        self.shut(&mut self.io.lock());
    }

    /// Destroys the connection once all that is queued has left. The sinks hear of it then.
    pub(super) fn close_when_sent(&self) {
        self.io.lock().is_closing = true;
        self.ticket.kick();
    }

    /// Sends nothing more, and destroys the connection once all that has come is delivered.
    pub fn close_when_read(&self) {
        self.io.lock().mute = true;
        self.ticket.kick();
    }

    /// Destroys the connection, and tells the sinks at once. No sink may call this.
    pub fn close_now(&self) {
        self.close();
        self.pump(&mut self.input.lock());
    }

    /// Whether the connection has ended.
    pub fn is_broken(&self) -> bool {
        self.broken.load(SeqCst)
    }

    pub(super) fn listen(&self, id: u32, sink: Weak<dyn Sink>) {
        let open = self.pipes.lock().get_mut(&id).map(|slot| *slot = Some(sink.clone()));
        if let Some(only) = &self.only {
            only.get_or_init(|| sink.clone());
            self.ticket.kick();
        }
        if open.is_none() {
            sink.upgrade().inspect(|sink| sink.closed());
        }
    }

    #[inline]
    pub(super) fn send(&self, id: u32, parts: &[&[u8]], haste: Haste) {
        let mut guard = self.io.lock();
        let io = &mut *guard;
        let Some(medium) = io.medium.as_mut().filter(|_| !io.mute) else { return };
        if medium.queue(id, parts).is_err() {
            return self.shut(io);
        }
        io.gathered += 1;
        let len = frame::len_of(parts) as u64;
        if let Some(gauge) = self.gauge.get() {
            gauge.operations.add(1);
            gauge.bytes_written.add(len);
        }
        // No medium takes more than this for a record, so what has left is never understated.
        io.queued += len + 64;
        if haste == Haste::Soon && io.gathered < GATHER_RECORDS && medium.backlog() < GATHER_BYTES {
            self.has_gathered.store(true, Relaxed);
            self.start_sweeps(io);
        } else {
            self.flush(io);
        }
    }

    /// Tells the other end that a pipe is closed. Repeating that does no harm.
    pub fn close_pipe(&self, id: u32) {
        self.pipes.lock().remove(&id);
        self.send(id, &[], Haste::Now);
        if self.only.is_some() {
            self.close();
        }
    }

    #[inline]
    fn flush(&self, io: &mut Io) {
        self.has_gathered.store(false, Relaxed);
        let Some(medium) = io.medium.as_mut().filter(|_| !io.mute) else { return };
        if std::mem::take(&mut io.gathered) == 0 && medium.backlog() == 0 {
            return;
        }
        if medium.flush().is_err() {
            io.mute = true;
            self.ticket.kick();
        } else if io.armed == Some(Interest::Read) && medium.backlog() > 0 {
            self.arm(io);
        }
    }

    /// A trunk of one pipe waits for its sink, and a relay's for room in its outlet and its rates.
    fn takes_input(&self) -> bool {
        let backlog =
            |outlet: &Arc<Self>| outlet.io.lock().medium.as_ref().map_or(0, |to| to.backlog());
        self.only.as_ref().is_none_or(|only| only.get().is_some())
            && self
                .outlet
                .get()
                .is_none_or(|(outlet, toll)| backlog(outlet) < RELAY_BACKLOG && toll.is_open())
    }

    #[inline]
    fn pump(&self, input: &mut Vec<u8>) -> bool {
        let (before, takes_input) = (input.len(), self.takes_input());
        if self.is_held.load(Relaxed) && !self.is_broken() {
            self.flush(&mut self.io.lock());
            return takes_input
                && self.deliver(input).map_or_else(|cause| self.end(Some(cause)), |()| true);
        }
        let mut io = self.io.lock();
        self.flush(&mut io);
        let received = match &mut io.medium {
            Some(medium) if takes_input => medium.receive(input),
            Some(_) => Ok(()),
            None => Err(io::ErrorKind::NotConnected.into()),
        };
        if io.is_closing && io.medium.as_ref().is_some_and(|medium| medium.backlog() == 0) {
            self.shut(&mut io);
        }
        let (came, mute, used) = (input.len() > before, io.mute, input.len());
        io.thrift.trim(input, used);
        drop(io);
        let delivered = if came { self.deliver(input) } else { Ok(()) };
        match received.and(delivered) {
            Ok(()) if came || !mute => came,
            ended => self.end(ended.err()) | came,
        }
    }

    fn deliver(&self, input: &mut Vec<u8>) -> io::Result<()> {
        let (mut next, mut left) = (frame::parse(input)?, input.len());
        let mut last: Option<(u32, Arc<dyn Sink>)> = None;
        let is_barred =
            || self.outlet.get().is_some_and(|(_, toll)| toll.meter.binds() && !toll.is_open());
        while let Some(frame) = next.take_if(|_| !is_barred()) {
            (next, left) = (frame::parse(frame.rest)?, frame.rest.len());
            if frame.record.is_empty() {
                let sink = self.pipes.lock().remove(&frame.pipe).flatten();
                sink.and_then(|sink| sink.upgrade()).inspect(|sink| sink.closed());
                last = None;
                continue;
            }
            self.gauge.get().inspect(|gauge| gauge.bytes_read.add(frame.record.len() as u64));
            if last.as_ref().is_none_or(|last| last.0 != frame.pipe) {
                last = self.sink(frame.pipe).map(|sink| (frame.pipe, sink));
            }
            let more = next
                .as_ref()
                .is_some_and(|next| next.pipe == frame.pipe && !next.record.is_empty());
            last.as_ref().inspect(|(_, sink)| sink.deliver(frame.record, more));
        }
        self.is_held.store(next.is_some(), Relaxed);
        input.drain(..input.len() - left);
        Ok(())
    }

    #[inline]
    fn sink(&self, id: u32) -> Option<Arc<dyn Sink>> {
        match &self.only {
            Some(only) => only.get()?.upgrade(),
            None => self.pipes.lock().get(&id)?.as_ref()?.upgrade(),
        }
    }

    /// Tells every sink. True if there was one.
    #[cold]
    fn end(&self, cause: Option<io::Error>) -> bool {
        if !self.is_broken() {
            tracing::debug!(?cause, "a trunk ended");
            self.close();
        }
        let pipes = std::mem::take(&mut *self.pipes.lock());
        let sinks = pipes.values().flatten().filter_map(Weak::upgrade);
        sinks.map(|sink| sink.closed()).count() > 0
    }

    fn shut(&self, io: &mut Io) {
        self.broken.store(true, SeqCst);
        if io.medium.take().is_some() {
            self.ticket.kick();
        }
    }
}

impl Drop for Trunk {
    fn drop(&mut self) {
        self.close_now();
    }
}
