//! A store's server: it stands by until it is in charge, and then recovers and serves, epoch after epoch.

mod copies;
mod election;
mod epoch;
mod free;
mod heap;
mod keeper;
mod opening;
mod options;
mod watch;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use yonder::{Client, ErrorKind, Result, error};

use self::copies::Folder;
use self::election::Candidate;
pub use self::epoch::{Epoch, Role};
pub use self::free::Free;
pub use self::heap::Heap;
pub use self::keeper::{Keeper, SMALLEST_CHUNK};
pub use self::options::ServerOptions;
use crate::DEFAULT_NAME;
use crate::moment::Moment;
use crate::recovery::{self, Terms};
use crate::registry::Registry;

/// How long a server that starts waits for nodes which it cannot do without.
const START_PATIENCE: Duration = Duration::from_secs(30);
/// And for those that it could replace.
const GRACE: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// A sep store's metadata server, a central one's coordinator, or what repairs a direct one.
///
/// A store can have several, each with its own folder. One is in charge, and the others stand by.
/// It logs through the `tracing` crate, and stops when it is dropped.
pub struct Server {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    name: String,
    options: ServerOptions,
    is_in_charge: AtomicBool,
    is_stopping: Mutex<bool>,
    stopped: Condvar,
}

/// What lasts from one epoch to the next.
struct Term {
    shared: Arc<Shared>,
    base: Registry,
    folder: Arc<Folder>,
    candidate: Option<Candidate>,
    /// Until when to wait for absent nodes. It is set until the first epoch has opened.
    grace: Option<Moment>,
    wanted: u64,
    last_trouble: String,
}

impl Server {
    /// Creates a store or opens it, and returns once it serves or stands by.
    pub fn start(client: &Client, options: &ServerOptions) -> Result<Self> {
        options.check()?;
        let folder = Arc::new(Folder::open(&options.data)?);
        let name = match (folder.read()?.map(|saved| saved.name), &options.name) {
            (Some(saved), Some(name)) if saved != *name => {
                return Err(error!(
                    InvalidInput,
                    "{:?} is the folder of store {saved:?}", options.data
                ));
            }
            (saved, name) => saved.or(name.clone()).unwrap_or(DEFAULT_NAME.into()),
        };
        let base = Registry::new(client.with_timeout(Duration::from_secs(10)), &name);
        let (is_in_charge, is_stopping, stopped) = Default::default();
        let shared =
            Arc::new(Shared { name, options: options.clone(), is_in_charge, is_stopping, stopped });
        let (candidate, wanted, last_trouble) = Default::default();
        let grace = Some(Moment::after(GRACE));
        let mut term =
            Term { shared: shared.clone(), base, folder, candidate, grace, wanted, last_trouble };
        let first = term.first_turn().map_err(|it| {
            it.uncertain(false).context(format_args!("cannot serve store {:?}", shared.name))
        })?;
        Ok(Self { shared, thread: Some(crate::threads::spawn("server", move || term.run(first))?) })
    }

    /// The store's name.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// Whether it has opened the store, and has not found itself replaced since.
    pub fn is_in_charge(&self) -> bool {
        self.shared.is_in_charge.load(SeqCst)
    }
}

impl Shared {
    /// False if the server is stopping.
    fn rest(&self, time: Duration) -> bool {
        let mut is_stopping = self.is_stopping.lock();
        self.stopped.wait_while_for(&mut is_stopping, |it| !*it, time);
        !*is_stopping
    }

    fn is_stopping(&self) -> bool {
        *self.is_stopping.lock()
    }
}

impl Term {
    fn first_turn(&mut self) -> Result<Option<Epoch>> {
        use ErrorKind::*;
        let deadline = Moment::after(START_PATIENCE);
        loop {
            match self.turn() {
                Err(cause)
                    if matches!(
                        cause.kind(),
                        Unreachable | TimedOut | Busy | Stale | Fenced | Conflict
                    ) && !deadline.has_passed() =>
                {
                    self.log(&cause);
                    yonder::sleep(RETRY_INTERVAL)?;
                }
                outcome => return outcome,
            }
        }
    }

    fn run(mut self, mut epoch: Option<Epoch>) {
        let mut pause = RETRY_INTERVAL;
        loop {
            if let Some(epoch) = epoch.take() {
                self.wanted = watch::serve(&epoch, &self.shared);
                pause = Duration::ZERO;
            }
            if !self.shared.rest(pause) {
                return;
            }
            (epoch, pause) = match self.turn() {
                Ok(epoch) => (epoch, RETRY_INTERVAL),
                Err(cause) => {
                    self.log(&cause);
                    (None, (2 * pause).clamp(RETRY_INTERVAL, 10 * RETRY_INTERVAL))
                }
            };
        }
    }

    fn log(&mut self, cause: &yonder::Error) {
        let trouble = cause.message().to_owned();
        if std::mem::replace(&mut self.last_trouble, trouble) != self.last_trouble {
            tracing::warn!("{}; still trying", self.last_trouble);
        }
    }

    /// Opens an epoch, unless another server is in charge.
    fn turn(&mut self) -> Result<Option<Epoch>> {
        let options = &self.shared.options;
        let mut candidate = match self.candidate.take().filter(Candidate::is_sound) {
            Some(candidate) => candidate,
            None => Candidate::new(self.base.anew()?, options.lease)?,
        };
        let leads = candidate.try_to_lead()?;
        let registry = &self.candidate.insert(candidate).registry;
        if !leads {
            self.shared.is_in_charge.store(false, SeqCst);
            return opening::follow(registry, &self.folder, options).map(|()| None);
        }
        let keeper = opening::take_over(registry.anew()?, &self.folder, options, self.grace)?;
        let accept_loss = options.accept_loss && self.grace.is_some();
        let terms = Terms { accept_loss, wanted: self.wanted, cache: options.cache };
        let epoch = recovery::recover(keeper, terms)?;
        (self.grace, self.last_trouble) = (None, String::new());
        self.shared.is_in_charge.store(true, SeqCst);
        Ok(Some(epoch))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        *self.shared.is_stopping.lock() = true;
        self.shared.stopped.notify_all();
        self.thread.take().map(JoinHandle::join);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("name", &self.name()).finish()
    }
}
