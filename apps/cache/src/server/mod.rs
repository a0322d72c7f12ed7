//! The memcached port: listening, connections, and the threads that serve them.

mod connection;
mod listener;
mod options;
mod round;
mod stats;
mod worker;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use yonder::{Client, Result, error};

use self::listener::Ports;
pub use self::options::ServerOptions;
use self::stats::Stats;
use self::worker::Mailbox;
use crate::cluster::Member;
use crate::cluster::directory::Roster;
use crate::cluster::map::Role;
use crate::{Cache, spawn};

/// How long a server that is to leave waits for its lease to be live again.
const LONGEST_OUTAGE: Duration = Duration::from_secs(10);

/// One of a cache's servers. Dropping it loses its partitions, so let it [`leave`](Self::leave).
pub struct Server {
    shared: Arc<Shared>,
    listener: Arc<Mailbox>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    member: Arc<Member>,
    options: ServerOptions,
    workers: Vec<Arc<Mailbox>>,
    stats: Stats,
    is_stopping: AtomicBool,
}

impl Server {
    /// Joins the cache, and returns once it serves. It then takes its share of the partitions.
    ///
    /// It needs a descriptor for each connection and each partition. If the client's daemon restarts,
    /// the server attaches again by itself.
    pub fn start(client: &Client, options: &ServerOptions) -> Result<Self> {
        let (mut settings, mut ports) = (options.settings()?, Ports::bind(options)?);
        settings.address = options.advertise.clone().map_or_else(|| ports.address(client), Ok)?;
        let workers = (0..options.threads).map(|_| Mailbox::new()).collect::<Result<_>>()?;
        let (stats, listener) = (Stats::new(options.threads, ports.port()), Mailbox::new()?);
        let (member, options) = (Member::join(client, settings)?, options.clone());
        let shared =
            Arc::new(Shared { member, options, workers, stats, is_stopping: false.into() });
        let mut server =
            Self { shared: shared.clone(), listener: listener.clone(), threads: vec![] };
        for number in 0..shared.workers.len() {
            server.threads.push(worker::start(shared.clone(), number)?);
        }
        ports.listen()?;
        let member = shared.member.clone();
        server.threads.push(spawn("listen", move || ports.accept(&shared, &listener))?);
        spawn("share", move || take_shares(&member))?;
        Ok(server)
    }

    /// Its address in the partition map.
    pub fn address(&self) -> &str {
        &self.shared.member.settings.address
    }

    /// Hands its partitions to the other servers, if there are any, and stops. It serves until then.
    pub fn leave(self) -> Result<()> {
        let (member, start) = (&self.shared.member, Instant::now());
        let me = member.view().me;
        let is_last = |roster: &Roster| {
            roster.servers.iter().all(|it| it.id == me || it.role == Role::Leaving)
        };
        // Its daemon or the directory may be restarting.
        while !member.may_serve() {
            if is_last(&member.view().roster) {
                return Ok(());
            } else if start.elapsed() > member.settings.lease.min(LONGEST_OUTAGE) {
                return Err(error!(Unreachable, "the directory or this server's daemon is away"));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        let view = member.view();
        let hand_over = || {
            member.take_role(Role::Leaving)?;
            let cache = Cache::open(&view.life.client, &member.settings.name)?;
            cache.empty(&[view.me], Role::Drained, &mut |moved| tracing::debug!("{moved}"))
        };
        // When a whole cache is being stopped, servers end under each other's moves, and that is no failure.
        let is_last =
            || is_last(&view.life.directory.read().unwrap_or(member.view().roster.clone()));
        hand_over().map(drop).or_else(|cause| if is_last() { Ok(()) } else { Err(cause) })
    }
}

/// Takes a share now, and again whenever the server has had to join anew.
fn take_shares(member: &Member) {
    let (mut served, mut pause) = (None, Duration::from_secs(1));
    while !member.is_stopped() {
        let view = member.view();
        if served != Some(view.me) {
            let cache = Cache::open(&view.life.client, &member.settings.name);
            let mut count = 0;
            match cache.and_then(|cache| cache.take_share(view.me, &mut |_| count += 1)) {
                Ok(()) => (served, pause) = (Some(view.me), Duration::from_secs(1)),
                Err(_) if member.is_stopped() => return,
                Err(cause) => {
                    tracing::warn!("cannot take a share of the partitions yet: {cause}");
                    pause = (pause * 2).min(Duration::from_secs(60));
                }
            }
            if count > 0 {
                tracing::info!("took {count} partitions from the other servers");
            }
        }
        drop(view);
        std::thread::sleep(pause);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.is_stopping.store(true, SeqCst);
        self.shared.workers.iter().chain([&self.listener]).for_each(|mailbox| mailbox.ring());
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
        self.shared.member.stop();
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address()).finish()
    }
}
