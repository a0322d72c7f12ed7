//! What a daemon tells an attached client unasked, and the mappings and channels that this can end.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use yonder_fabric::engine::Engine;
use yonder_fabric::link::Lanes;
use yonder_fabric::pipe::Pipe;
use yonder_fabric::{Result, error};

use super::switchboard::{Switchboard, no_service};
use crate::mapper::Mapper;
use crate::protocol::{Connection, Incoming, Notice, RegionId, Request, SessionId, two_fds};

pub type Sessions = Mutex<HashMap<SessionId, Arc<Session>>>;

/// What this client has made through one of the daemon's sessions.
#[derive(Default)]
pub struct Session {
    pub mapper: Mapper,
    pub channels: Mutex<HashMap<u64, Lanes>>,
    /// Held while opening a channel: the daemon keeps only the newest to each set of links.
    pub opening: Mutex<()>,
}

impl Session {
    fn withdraw(&self) {
        self.mapper.withdraw();
        let channels = std::mem::take(&mut *self.channels.lock());
        channels.values().flat_map(Lanes::all).for_each(|link| link.close());
    }
}

/// Takes what the daemon says unasked.
pub struct Hearer {
    pub node_name: String,
    pub sessions: Sessions,
    /// Counts of moves, each shared by the regions whose ids start alike.
    pub moves: [Arc<AtomicU64>; 32],
    pub switchboard: Arc<Switchboard>,
    pub engine: Weak<Engine>,
    pub connection: OnceLock<Weak<Connection>>,
}

impl Hearer {
    pub fn moves_of(&self, region: RegionId) -> &Arc<AtomicU64> {
        &self.moves[usize::from(region.0[0]) % self.moves.len()]
    }

    pub fn hear(&self, incoming: Incoming) {
        match incoming {
            Incoming::Notice(Notice::Withdrawn(session)) => {
                let session = self.sessions.lock().remove(&session);
                session.inspect(|session| session.withdraw());
            }
            Incoming::Notice(Notice::Moved(region)) => {
                _ = self.moves_of(region).fetch_add(1, SeqCst)
            }
            Incoming::Notice(Notice::Ended(watch)) => self.switchboard.watched_ended(watch),
            Incoming::Notice(Notice::Fenced) => self.switchboard.end(&crate::node::fenced()),
            Incoming::Ask { number, request: Request::Arrive(service, caller), fds } => {
                let taken = self
                    .take_pipe(fds)
                    .and_then(|pipe| self.switchboard.accept(service, caller, pipe));
                let connection = self.connection.get().and_then(Weak::upgrade);
                connection.inspect(|connection| connection.answer(number, taken));
            }
            Incoming::Closed(_) => {
                let name = &self.node_name;
                self.switchboard.end(&error!(
                    Unreachable,
                    "this client's node {name} has stopped; attach again"
                ));
                let sessions = std::mem::take(&mut *self.sessions.lock());
                sessions.values().for_each(|session| session.withdraw());
            }
            _ => {}
        }
    }

    /// Descriptors that cannot be received would end the connection, so callers never get the last.
    fn take_pipe(&self, fds: Vec<OwnedFd>) -> Result<Pipe> {
        const SPARE_FDS: u64 = 64;
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        if fds.iter().any(|fd| limit.is_some_and(|limit| fd.as_raw_fd() as u64 + SPARE_FDS > limit))
        {
            return Err(error!(Busy, "too few descriptors are left"));
        }
        Pipe::of_rings(&*self.engine.upgrade().ok_or_else(no_service)?, two_fds(fds)?, false)
    }
}
