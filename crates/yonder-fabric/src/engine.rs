//! The progress thread. It polls the sources that were busy a moment ago, and sleeps on the rest.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::vigil::Vigil;
use crate::wait::Backoff;
use crate::{Context, Result};

/// How long work that was started and then left alone can go unattended.
const SWEEP_INTERVAL: Duration = Duration::from_millis(2);
/// How long an idle source is still polled while others keep the thread awake.
const COOLING_TIME: Duration = Duration::from_micros(300);
/// How long polling may keep the thread from looking at the resting sources.
const EVENT_INTERVAL: Duration = Duration::from_micros(50);
const ATTEMPT: &str = "cannot start the progress thread";

/// What a source did with its turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    /// It did something.
    Busy,
    /// It found nothing to do, and would like to be asked again.
    Idle,
    /// It has closed, or has armed itself, and needs no more turns for now.
    Done,
}

/// Something that the progress thread keeps going.
pub trait Source: Send + Sync {
    /// Does a bounded amount of work without blocking.
    fn drive(&self) -> Turn;

    /// Arms the source so that new work brings it another turn. False if work came meanwhile.
    fn rest(&self) -> bool {
        true
    }

    /// Called periodically after [`Ticket::start_sweeps`], until it returns false.
    fn sweep(&self) -> bool {
        false
    }
}

/// Owns the progress thread, which stops when this is dropped.
pub struct Engine {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    vigil: Vigil,
    sources: Mutex<HashMap<u64, Weak<dyn Source>>>,
    last_token: AtomicU64,
    requests: Mutex<Vec<(u64, Request)>>,
    has_requests: AtomicBool,
    asleep: AtomicBool,
    stopping: AtomicBool,
}

enum Request {
    Turn,
    Sweeps,
}

impl Engine {
    /// Starts the thread.
    pub fn start() -> Result<Self> {
        let mut engine = Self::unattended()?;
        let shared = engine.shared.clone();
        let thread = thread::Builder::new().name("yonder-progress".into());
        engine.thread = Some(thread.spawn(move || Worker::new(shared).run()).context(ATTEMPT)?);
        Ok(engine)
    }

    /// An engine with no thread, for tests that give each source its turns themselves.
    pub fn unattended() -> Result<Self> {
        let shared = Arc::new(Shared {
            vigil: Vigil::new().context(ATTEMPT)?,
            sources: Mutex::default(),
            last_token: AtomicU64::new(0),
            requests: Mutex::default(),
            has_requests: AtomicBool::new(false),
            asleep: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
        });
        Ok(Self { shared, thread: None })
    }

    /// Builds a source around its ticket and gives it a first turn. The engine does not keep it alive.
    pub fn add<S: Source + 'static>(&self, build: impl FnOnce(Ticket) -> S) -> Arc<S> {
        let token = self.shared.last_token.fetch_add(1, SeqCst) + 1;
        let source = Arc::new(build(Ticket { shared: self.shared.clone(), token }));
        self.shared.sources.lock().insert(token, Arc::downgrade(&source) as Weak<dyn Source>);
        self.shared.request(token, Request::Turn);
        source
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        self.shared.vigil.ring();
        let other = |thread: &JoinHandle<()>| thread.thread().id() != thread::current().id();
        if let Some(thread) = self.thread.take().filter(other) {
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn request(&self, token: u64, request: Request) {
        self.requests.lock().push((token, request));
        self.has_requests.store(true, SeqCst);
        if self.asleep.load(SeqCst) {
            self.vigil.ring();
        }
    }

    fn source(&self, token: u64) -> Option<Arc<dyn Source>> {
        self.sources.lock().get(&token)?.upgrade()
    }
}

/// A source's means of asking for turns.
pub struct Ticket {
    shared: Arc<Shared>,
    token: u64,
}

/// What a resting source waits for on its descriptor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    /// Input.
    Read,
    /// Room for output.
    Write,
    /// Either.
    Both,
}

impl Ticket {
    /// Asks for one turn when `fd` is ready or closed.
    pub fn arm(&self, fd: impl AsFd, interest: Interest) -> std::io::Result<()> {
        self.shared.vigil.arm(fd, interest, self.token)
    }

    /// Asks for a turn now.
    pub fn kick(&self) {
        self.shared.request(self.token, Request::Turn);
    }

    /// A waker that asks for a turn.
    pub fn waker(&self) -> std::task::Waker {
        let (shared, token) = (self.shared.clone(), self.token);
        crate::wait::waker_from(move || shared.request(token, Request::Turn))
    }

    /// Asks for calls of [`Source::sweep`].
    pub fn start_sweeps(&self) {
        self.shared.request(self.token, Request::Sweeps);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.shared.sources.lock().remove(&self.token);
    }
}

struct Hot {
    token: u64,
    source: Arc<dyn Source>,
    last_busy: Instant,
}

struct Worker {
    shared: Arc<Shared>,
    hot: Vec<Hot>,
    swept: Vec<u64>,
    next_events: Instant,
    next_sweep: Instant,
}

impl Worker {
    fn new(shared: Arc<Shared>) -> Self {
        let now = Instant::now();
        Self { shared, hot: vec![], swept: vec![], next_events: now, next_sweep: now }
    }

    fn run(mut self) {
        let mut backoff = Backoff::default();
        while !self.shared.stopping.load(SeqCst) {
            let now = Instant::now();
            self.take_requests(now);
            self.sweep(now);
            let busy = self.drive(now);
            if busy {
                backoff.reset();
            } else if self.hot.is_empty() || !backoff.spin() {
                self.hot.retain(|hot| !hot.source.rest());
                if self.hot.is_empty() {
                    self.sleep();
                    continue;
                }
            }
            // Just after a reply is the moment at which a system call is least likely to delay a request.
            if now + if busy { EVENT_INTERVAL / 2 } else { Duration::ZERO } >= self.next_events {
                self.take_events(Some(Duration::ZERO));
            }
        }
    }

    fn drive(&mut self, now: Instant) -> bool {
        let mut busy = false;
        self.hot.retain_mut(|hot| match hot.source.drive() {
            Turn::Busy => {
                (busy, hot.last_busy) = (true, now);
                true
            }
            Turn::Idle => now < hot.last_busy + COOLING_TIME || !hot.source.rest(),
            Turn::Done => false,
        });
        busy
    }

    fn sweep(&mut self, now: Instant) {
        if !self.swept.is_empty() && now >= self.next_sweep {
            self.next_sweep = now + SWEEP_INTERVAL;
            let shared = &self.shared;
            self.swept.retain(|&token| shared.source(token).is_some_and(|source| source.sweep()));
        }
    }

    fn sleep(&mut self) {
        self.shared.asleep.store(true, SeqCst);
        if !self.shared.has_requests.load(SeqCst) {
            self.take_events((!self.swept.is_empty()).then_some(SWEEP_INTERVAL));
        } else if Instant::now() >= self.next_events {
            // A source that keeps asking for turns must not starve those that wait on descriptors.
            self.take_events(Some(Duration::ZERO));
        }
        self.shared.asleep.store(false, SeqCst);
    }

    fn take_events(&mut self, timeout: Option<Duration>) {
        let Self { shared, hot, .. } = self;
        shared.vigil.sleep(timeout, |token| heat(hot, shared, token, Instant::now()));
        self.next_events = Instant::now() + EVENT_INTERVAL;
    }

    fn take_requests(&mut self, now: Instant) {
        if !self.shared.has_requests.load(SeqCst) {
            return;
        }
        self.shared.has_requests.store(false, SeqCst);
        let requests = std::mem::take(&mut *self.shared.requests.lock());
        for (token, request) in requests {
            match request {
                Request::Turn => heat(&mut self.hot, &self.shared, token, now),
                Request::Sweeps => self.swept.push(token),
            }
        }
    }
}

fn heat(hot: &mut Vec<Hot>, shared: &Shared, token: u64, now: Instant) {
    if hot.iter().all(|hot| hot.token != token) {
        hot.extend(shared.source(token).map(|source| Hot { token, source, last_busy: now }));
    }
}
