//! A connection to a peer, and the links and mappings that live and die with it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use yonder_fabric::link::{Lanes, Link};
use yonder_fabric::memory::Key;
use yonder_fabric::net::Stream;
use yonder_fabric::pipe::{Pipe, Trunk};
use yonder_fabric::verbs::{Device, Dialling, Endpoint, Loans, TrunkEnd};
use yonder_fabric::wait::{Deadline, waker_from};
use yonder_fabric::{Context, Error, ErrorKind, Result, error, tcp};

use super::control::Event;
use super::dial::Dialled;
use super::shared::Shared;
use crate::mapper::Mapper;
use crate::protocol::{
    Connection, Hello, Incoming, LinkRequest, Member, Notice, Reply, Request, SessionId, random_id,
};
use crate::{LinkKind, Transport};

/// Long enough for a NIC to use up its retries.
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Session {
    pub id: SessionId,
    pub peer: Member,
    /// Whether it runs over a Unix socket, so that the peer's pools can be mapped.
    pub is_local: bool,
    pub connection: Arc<Connection>,
    state: Arc<State>,
    /// Held while making links.
    making: Mutex<()>,
    making_trunk: Mutex<()>,
    /// Held while asking for a pool on an attached client's behalf.
    pub mapping: Mutex<()>,
    /// Why `auto` last took TCP.
    pub verbs_refusal: Mutex<Option<Error>>,
}

/// What the connection's handler needs too.
#[derive(Default)]
struct State {
    mapper: Mapper,
    loans: Arc<Loans>,
    links: Mutex<Links>,
    connection: OnceLock<Weak<Connection>>,
}

#[derive(Default)]
struct Links {
    /// For TCP, and for each pair of protection domains, ours and theirs.
    made: BTreeMap<Option<(u32, u32)>, Connected>,
    /// A lasting failure is kept, so that `auto` doesn't try again for every extent.
    no_verbs: Option<Error>,
    /// With its kind, and whether it is encrypted.
    trunk: Option<(Arc<Trunk>, LinkKind, bool)>,
    last_pipe: u32,
    closed: bool,
}

#[derive(Clone)]
pub struct Connected {
    pub id: u64,
    pub lanes: Lanes,
    pub kind: LinkKind,
    pub encrypted: bool,
}

impl Session {
    pub fn open(shared: &Shared, peer: Member, deadline: Deadline) -> Result<Self> {
        let is_local = peer.node.id == shared.id() || shared.why_not_shm(&peer).is_none();
        let dialled = if is_local {
            Dialled::local(&peer.local_socket)
        } else {
            Dialled::tcp(&peer.address, deadline)
        };
        let (id, state) = (SessionId(random_id()), Arc::<State>::default());
        let (for_handler, events) = (state.clone(), shared.events.clone());
        let (roster, node) = (shared.roster.clone(), peer.node.id);
        let connection = dialled?.start(shared, move |_, incoming| match incoming {
            Incoming::Notice(Notice::Load(load)) => roster.write().set_loads(&[(node, load)]),
            incoming => for_handler.handle(id, incoming, &events),
        })?;
        state.connection.get_or_init(|| Arc::downgrade(&connection));
        connection
            .ask::<()>(Hello::Session { from: shared.id(), to: peer.node.id, id }, deadline)?;
        Ok(Self {
            id,
            peer,
            is_local,
            connection,
            state,
            making: Mutex::new(()),
            making_trunk: Mutex::new(()),
            mapping: Mutex::new(()),
            verbs_refusal: Mutex::new(None),
        })
    }

    pub fn ask<T: TryFrom<Reply, Error = Error>>(
        &self,
        request: impl Into<Request>,
        deadline: Deadline,
    ) -> Result<T> {
        match self.connection.ask(request, deadline) {
            Err(cause) if cause.may_have_happened() => {
                Err(cause).context(format_args!("node {}", self.peer.node.name))
            }
            answer => answer,
        }
    }

    pub fn mapper(&self) -> &Mapper {
        &self.state.mapper
    }

    pub fn is_live(&self) -> bool {
        let is_open = self.connection.is_open();
        let links = self.state.links.lock();
        is_open
            && links.all().all(Lanes::is_live)
            && links.trunk.as_ref().is_none_or(|trunk| !trunk.0.is_broken())
    }

    pub fn connections(&self) -> usize {
        let trunks = usize::from(self.state.links.lock().trunk.is_some());
        self.links().len() + trunks
    }

    pub fn links(&self) -> Vec<Arc<Link>> {
        self.state.links.lock().all().flat_map(Lanes::all).cloned().collect()
    }

    pub fn pipes(&self) -> usize {
        self.state.links.lock().trunk.as_ref().map_or(0, |trunk| trunk.0.pipes())
    }

    /// This end of a new pipe on the trunk, which is made on first use.
    pub fn open_pipe(
        &self,
        shared: &Shared,
        transport: Transport,
        deadline: Deadline,
    ) -> Result<(Pipe, LinkKind, bool)> {
        let name = &self.peer.node.name;
        let turn = deadline.lock(&self.making_trunk);
        let _turn = turn.ok_or_else(|| error!(TimedOut, "node {name} does not answer"))?;
        let known = self.state.links.lock().trunk.clone();
        let make = || {
            let verbs = || self.verbs_trunk(shared, deadline);
            let made = self.best_of(shared, transport, verbs, || self.tcp_trunk(shared, deadline));
            made.inspect(|(trunk, kind, _)| {
                trunk.count_in(shared.gauges.add(&self.peer, *kind, true))
            })
        };
        let (trunk, kind, encrypted) =
            known.map_or_else(make, Ok).context(format_args!("cannot reach node {name}"))?;
        let mut links = self.state.links.lock();
        links.last_pipe = links.last_pipe.wrapping_add(1);
        let pipe = trunk.open(links.last_pipe).filter(|_| !links.closed);
        let pipe =
            pipe.ok_or_else(|| error!(Unreachable, "the connection to node {name} was lost"))?;
        links.trunk = Some((trunk, kind, encrypted));
        Ok((pipe, kind, encrypted))
    }

    fn tcp_trunk(
        &self,
        shared: &Shared,
        deadline: Deadline,
    ) -> Result<(Arc<Trunk>, LinkKind, bool)> {
        let (stream, encrypted) =
            self.stream(shared, |session, encrypt| Hello::Trunk { session, encrypt }, deadline)?;
        Ok((tcp::trunk(&shared.engine, stream), LinkKind::Tcp, encrypted))
    }

    fn verbs_trunk(
        &self,
        shared: &Shared,
        deadline: Deadline,
    ) -> Result<(Arc<Trunk>, LinkKind, bool)> {
        // Making the links proves the path.
        self.connect(shared, Some((shared.device()?, 0)), deadline)?;
        let end = TrunkEnd::new(shared.device()?)?;
        let peer = self.ask(LinkRequest::Trunk(end.endpoint()), deadline)?;
        Ok((end.connect(&shared.engine, &peer)?, LinkKind::Verbs, false))
    }

    pub fn close(&self) {
        self.connection.close();
        self.state.close();
    }

    pub fn by_number(&self, id: u64) -> Option<Connected> {
        self.state.links.lock().made.values().find(|connected| connected.id == id).cloned()
    }

    /// The links over TCP, or from a device to one of the peer's protection domains, made on first use.
    pub fn connect(
        &self,
        shared: &Shared,
        verbs: Option<(&Device, u32)>,
        deadline: Deadline,
    ) -> Result<Connected> {
        let (domains, name) =
            (verbs.map(|(device, theirs)| (device.number(), theirs)), &self.peer.node.name);
        let known = || {
            let links = self.state.links.lock();
            links
                .made
                .get(&domains)
                .cloned()
                .map(Ok)
                .or_else(|| verbs.and(links.no_verbs.clone()).map(Err))
        };
        if let Some(connected) = known() {
            return connected;
        }
        let turn = deadline.lock(&self.making);
        let _turn = turn.ok_or_else(|| error!(TimedOut, "node {name} does not answer"))?;
        if let Some(connected) = known() {
            return connected;
        }
        let mut offered = vec![];
        let make = |_| match verbs {
            Some(verbs) => {
                self.queue_pair(shared, verbs, &mut offered, deadline).map(|link| (link, false))
            }
            None => self.socket(shared, deadline),
        };
        let kind = if verbs.is_some() { LinkKind::Verbs } else { LinkKind::Tcp };
        let made: Result<(Vec<Arc<Link>>, Vec<bool>)> =
            (0..shared.options.connections).map(make).collect();
        if made.is_err() {
            offered.into_iter().for_each(|end| take_back(&self.connection, end));
        }
        let made = made.map(|(links, encrypted)| Connected {
            id: random_id(),
            lanes: Lanes::new(links),
            kind,
            encrypted: encrypted[0],
        });
        let made = made.context(format_args!("cannot reach node {name} over {kind}"));
        let mut links = self.state.links.lock();
        match &made {
            _ if links.closed => {
                return Err(error!(Unreachable, "the connection to node {name} was lost"));
            }
            Ok(connected) => {
                for link in connected.lanes.all() {
                    link.count_in(shared.gauges.add(&self.peer, kind, false));
                }
                let encrypted = connected.encrypted;
                tracing::info!(peer = &**name, link = %kind, encrypted, "made a link");
                links.made.insert(domains, connected.clone());
            }
            Err(cause)
                if verbs.is_some()
                    && matches!(cause.kind(), ErrorKind::Unsupported | ErrorKind::LockedMemory) =>
            {
                links.no_verbs = Some(cause.clone())
            }
            Err(_) => {}
        }
        made
    }

    /// Makes sure that this node's NIC may reach an extent, and returns its protection domain.
    pub fn borrow(&self, key: Key, deadline: Deadline) -> Result<u32> {
        if self.state.loans.domain_of(key).is_none() {
            self.state.links.lock().no_verbs.clone().map_or(Ok(()), Err)?;
            self.ask::<()>(LinkRequest::Lend(key), deadline)?;
        }
        self.state.loans.domain_of(key).ok_or_else(|| error!(Stale, "the region has been freed"))
    }

    fn socket(&self, shared: &Shared, deadline: Deadline) -> Result<(Arc<Link>, bool)> {
        let (stream, encrypted) =
            self.stream(shared, |session, encrypt| Hello::Lane { session, encrypt }, deadline)?;
        Ok((tcp::link(&shared.engine, stream), encrypted))
    }

    fn stream(
        &self,
        shared: &Shared,
        hello: fn(SessionId, bool) -> Hello,
        deadline: Deadline,
    ) -> Result<(Stream, bool)> {
        let dialled = Dialled::tcp(&self.peer.address, deadline)?;
        let hello = hello(self.id, shared.wants_encryption(dialled.on_loopback));
        let connection = dialled.start(shared, |_, _| {})?;
        let encrypted: bool = connection.ask(hello, deadline)?;
        let mut stream = connection.take_stream(None)?;
        if !encrypted {
            stream.stop_encrypting();
        }
        Ok((stream, encrypted))
    }

    /// Adds to `offered` if the peer has made its end.
    fn queue_pair(
        &self,
        shared: &Shared,
        (device, theirs): (&Device, u32),
        offered: &mut Vec<Endpoint>,
        deadline: Deadline,
    ) -> Result<Arc<Link>> {
        let dialling = Dialling::new(device)?;
        let (end, connection) = (dialling.endpoint(), Arc::downgrade(&self.connection));
        let late = Box::new(move |_| drop(connection.upgrade().inspect(|to| take_back(to, end))));
        let request = LinkRequest::QueuePair(end, theirs).into();
        let answer = self.connection.exchange_or(request, vec![], deadline, Some(late))?;
        let accepted = answer.0.try_into()?;
        offered.push(end);
        match dialling.connect(
            &shared.engine,
            &accepted,
            self.state.loans.clone(),
            deadline.within(PROBE_TIMEOUT),
        ) {
            Err(_) if deadline.passed() => {
                Err(error!(TimedOut, "a test write did not arrive before the deadline"))
            }
            link => link,
        }
    }
}

/// A queue pair's other end never learns by itself that this one has gone.
fn take_back(connection: &Connection, end: Endpoint) {
    connection.ask_then(LinkRequest::DropQueuePair(end).into(), vec![], drop);
}

impl Drop for Session {
    fn drop(&mut self) {
        self.state.close();
    }
}

impl Links {
    fn all(&self) -> impl Iterator<Item = &Lanes> {
        self.made.values().map(|connected| &connected.lanes)
    }
}

impl State {
    fn handle(&self, id: SessionId, incoming: Incoming, events: &mpsc::Sender<Event>) {
        match incoming {
            // Taken here rather than by the asker, so that a recall cannot overtake its loan.
            Incoming::Notice(Notice::Loan(loan)) => self.loans.accept(loan),
            Incoming::Ask { number, request: Request::Link(LinkRequest::Recall(keys)), .. } => {
                self.recall(number, &keys)
            }
            Incoming::Ask {
                number, request: Request::Link(LinkRequest::Moved(record)), ..
            } => {
                let _ = events.send(Event::Moved(
                    record,
                    self.connection.get().cloned().unwrap_or_default(),
                    number,
                ));
            }
            Incoming::Closed(_) => {
                self.close();
                let _ = events.send(Event::Withdrawn(id));
            }
            _ => {}
        }
    }

    fn recall(&self, number: u64, keys: &[Key]) {
        let connection = self.connection.get().cloned().unwrap_or_default();
        let links: Vec<_> = self
            .links
            .lock()
            .made
            .range(Some((0, 0))..)
            .flat_map(|(_, verbs)| verbs.lanes.all())
            .cloned()
            .collect();
        let job = self.loans.recall(keys, &links);
        // Work that was lost with its queue pair can still arrive; without an answer the holder fences it.
        let answer = waker_from(move || {
            let sound = !links.iter().any(|link| link.is_broken());
            let outcome =
                if sound { Ok(()) } else { Err(error!(Unreachable, "the queue pair failed")) };
            connection.upgrade().inspect(|connection| connection.answer(number, outcome));
        });
        job.wake_when_done(&answer, None);
        if job.is_done() {
            answer.wake();
        }
    }

    fn close(&self) {
        let links =
            std::mem::replace(&mut *self.links.lock(), Links { closed: true, ..Links::default() });
        links.all().flat_map(Lanes::all).for_each(|link| link.close());
        links.trunk.inspect(|trunk| trunk.0.close());
        self.mapper.withdraw();
    }
}
