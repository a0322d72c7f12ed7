//! A client of the host's daemon.

mod handle;

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use yonder_fabric::channel;
use yonder_fabric::engine::Engine;
use yonder_fabric::interrupt::with_grace;
use yonder_fabric::link::{Anchor, Lanes, Local};
use yonder_fabric::memory::{PoolView, Tether};
use yonder_fabric::net::Stream;
use yonder_fabric::pipe::Pipe;
use yonder_fabric::wait::{Deadline, nap};
use yonder_fabric::{Context, Error, ErrorKind, Result, error};

use self::handle::Handle;
use super::backend::{Backend, Opened, foreign_buffer};
use super::gate::{Gate, MOST_REQUESTS};
use super::hearer::{Hearer, Session, Sessions};
use super::switchboard::Switchboard;
use super::{Client, DEFAULT_TIMEOUT, RETRY_INTERVAL};
use crate::Address;
use crate::lifecycle::Description;
use crate::protocol::{Answer, ClientRequest, Connection, Hello, Location, NODE_FRAME_LIMIT};
use crate::protocol::{
    Errand, NodeId, NodeRef, Parcel, Party, Reached, RegionId, Reply, Request, SessionId, Token,
    two_fds,
};
use crate::{AttachOptions, Buffer, RegionInfo, RegionOptions, Status, folder, names};

/// How long a daemon has to answer while another could be tried instead.
const DAEMON_PATIENCE: Duration = Duration::from_secs(2);

pub struct Attached {
    /// How it was asked for, with the folder filled in.
    options: AttachOptions,
    party: Party,
    node_name: Arc<str>,
    connection: Arc<Connection>,
    hearer: Arc<Hearer>,
    gate: Gate,
    engine: Arc<Engine>,
    /// Made with the first buffer. Each buffer keeps this client, and so this, alive.
    tether: OnceLock<Tether>,
}

impl Attached {
    pub fn switchboard(&self) -> Arc<Switchboard> {
        self.hearer.switchboard.clone()
    }

    pub fn connect(options: &AttachOptions) -> Result<Arc<Self>> {
        let dir = options.dir.clone().unwrap_or_else(crate::default_dir);
        let deadline = Deadline::after(options.wait);
        // A socket is closed to other users for a moment after it is made.
        let may_pass = |kind| !matches!(kind, ErrorKind::InvalidInput | ErrorKind::Incompatible);
        loop {
            match Self::connect_in(&dir, options) {
                Err(cause) if may_pass(cause.kind()) && deadline.left() > RETRY_INTERVAL => {
                    nap(RETRY_INTERVAL)
                }
                outcome => return outcome,
            }
        }
    }

    fn connect_in(dir: &Path, options: &AttachOptions) -> Result<Arc<Self>> {
        folder::check_owner(dir)?;
        let names = match &options.via {
            Some(name) => names::check_node_name(name).map(|()| vec![name.clone()])?,
            None => folder::daemons(dir)?,
        };
        let mut failure = error!(
            Unreachable,
            "no node is running in {dir:?}; start one with `yonder up`, or set --dir or YONDER_DIR"
        );
        for (index, name) in names.iter().enumerate() {
            let timeout = if index + 1 < names.len() { DAEMON_PATIENCE } else { DEFAULT_TIMEOUT };
            match Self::connect_to(dir, name, options, Deadline::after(timeout)) {
                Ok(attached) => return Ok(Arc::new(attached)),
                Err(cause) => failure = cause.uncertain(false),
            }
        }
        Err(failure)
    }

    fn connect_to(
        dir: &Path,
        name: &str,
        options: &AttachOptions,
        deadline: Deadline,
    ) -> Result<Self> {
        use std::io::ErrorKind::{ConnectionRefused, NotFound};
        let attempt = format!("cannot attach to node {name} in {dir:?}");
        let socket = match folder::connect(dir, name) {
            Err(cause) if matches!(cause.kind(), NotFound | ConnectionRefused) => {
                return Err(error!(
                    Unreachable,
                    "{attempt}: it is not running; start it with `yonder up` or `yonder node`"
                ));
            }
            socket => socket.context(&attempt)?,
        };
        let engine = Arc::new(Engine::start()?);
        let hearer = Arc::new(Hearer {
            node_name: name.into(),
            sessions: Sessions::default(),
            moves: Default::default(),
            switchboard: Arc::default(),
            engine: Arc::downgrade(&engine),
            connection: OnceLock::new(),
        });
        let (stream, for_handler) = (Stream::new(socket, 4 * MOST_REQUESTS), hearer.clone());
        let connection =
            Connection::start(&engine, stream, NODE_FRAME_LIMIT, move |_, incoming| {
                for_handler.hear(incoming)
            });
        hearer.connection.get_or_init(|| Arc::downgrade(&connection));
        let (party, node_name) = connection.ask(Hello::Attach, deadline).context(attempt)?;
        let options = AttachOptions { dir: std::path::absolute(dir).ok(), ..options.clone() };
        let (gate, tether) = Default::default();
        Ok(Self { options, party, node_name, connection, hearer, gate, engine, tether })
    }

    fn tether(&self) -> Result<&Tether> {
        match self.tether.get() {
            Some(tether) => Ok(tether),
            None => Tether::new().map(|tether| self.tether.get_or_init(|| tether)),
        }
    }

    fn ask<T: TryFrom<Reply, Error = Error>>(
        &self,
        request: ClientRequest,
        deadline: Deadline,
    ) -> Result<T> {
        self.exchange(request, vec![], deadline)?.0.try_into()
    }

    fn exchange(&self, request: ClientRequest, fds: Vec<OwnedFd>, deadline: Deadline) -> Answer {
        let admission = self.gate.admit(&request, deadline).ok_or_else(|| {
            error!(TimedOut, "node {} has not answered earlier requests", self.node_name)
        })?;
        let connection = Arc::downgrade(&self.connection);
        let token = match &request {
            ClientRequest::Errand(errand) => errand.token(),
            ClientRequest::Lend { token, .. } => Some(*token),
            _ => None,
        };
        let late = Box::new(move |answer| {
            drop(connection.upgrade().inspect(|connection| give_back(connection, token, answer)))
        });
        let answer = self.connection.exchange_or(
            Request::Client(request, deadline.left()),
            fds,
            deadline,
            Some(late),
        );
        drop(admission);
        match answer {
            Err(cause) if !self.connection.is_open() => {
                let stopped = || {
                    error!(
                        Unreachable,
                        "this client's node {} has stopped; attach again", self.node_name
                    )
                };
                let lost = self.hearer.switchboard.check().err().unwrap_or_else(stopped);
                Err(lost.uncertain(cause.may_have_happened()))
            }
            answer => answer,
        }
    }

    fn opened(
        self: Arc<Self>,
        request: ClientRequest,
        deadline: Deadline,
    ) -> Result<(Opened, Description)> {
        self.opened_with(request, vec![], deadline)
    }

    fn opened_with(
        self: Arc<Self>,
        request: ClientRequest,
        fds: Vec<OwnedFd>,
        deadline: Deadline,
    ) -> Result<(Opened, Description)> {
        let (number, description) = self.exchange(request, fds, deadline)?.0.try_into()?;
        Ok((Box::new(Handle { client: self, number, patience: DEFAULT_TIMEOUT }), description))
    }

    /// It exists before a request that concerns it, so it hears of any withdrawal after the answer.
    fn session(&self, id: SessionId) -> Arc<Session> {
        self.hearer.sessions.lock().entry(id).or_default().clone()
    }

    fn map(&self, session: SessionId, pool: u64, deadline: Deadline) -> Result<Arc<PoolView>> {
        let request = ClientRequest::MapPool { session, pool };
        self.session(session)
            .mapper
            .pool(pool, |presence| Ok(self.exchange(request, presence, deadline)?.1))
    }

    fn channel(&self, id: SessionId, number: u64, deadline: Deadline) -> Result<Lanes> {
        let session = self.session(id);
        let turn = deadline.lock(&session.opening);
        let _turn =
            turn.ok_or_else(|| error!(TimedOut, "node {} does not answer", self.node_name))?;
        if let Some(lanes) = session.channels.lock().get(&number).filter(|lanes| lanes.is_live()) {
            return Ok(lanes.clone());
        }
        let fds = self.exchange(ClientRequest::Channel(id, number), vec![], deadline)?.1;
        let lanes = Lanes::new(vec![channel::link(&self.engine, two_fds(fds)?)?]);
        session.channels.lock().insert(number, lanes.clone());
        Ok(lanes)
    }

    /// Gives something back. If that fails the daemon is gone, or will take it when the client ends.
    fn release(
        self: &Arc<Self>,
        request: impl Fn() -> ClientRequest + Send + 'static,
        patience: Duration,
    ) {
        let outcome = with_grace(|| self.ask::<()>(request(), Deadline::after(patience)));
        // It was never sent, because earlier requests are still unanswered.
        if outcome.is_err_and(|cause| {
            cause.kind() == crate::ErrorKind::TimedOut && !cause.may_have_happened()
        }) {
            let client = Arc::downgrade(self);
            crate::workers::background(move || {
                client.upgrade().inspect(|client| client.release(request, DEFAULT_TIMEOUT));
            });
        }
    }

    fn number_of(&self, buffer: &Buffer) -> Result<u32> {
        let owner = buffer.owner.downcast_ref::<DaemonBlock>().filter(|_| self.owns(buffer));
        Ok(owner.ok_or_else(foreign_buffer)?.number)
    }

    fn domain(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// Returns what came after its caller had given up.
fn give_back(connection: &Connection, token: Option<Token>, answer: Answer) {
    let request = match (answer, token) {
        (Ok(_), Some(token)) => ClientRequest::Errand(Errand::Release(token)),
        (Ok((Reply::Opened((handle, _)), _)), _) => ClientRequest::Close(handle),
        (Ok((Reply::Buffer((buffer, ..)), _)), _) => ClientRequest::DropBuffer(buffer),
        _ => return,
    };
    connection.ask_then(Request::Client(request, DEFAULT_TIMEOUT), vec![], drop);
}

struct DaemonBlock {
    client: Arc<Attached>,
    number: u32,
    mapping: Option<Arc<PoolView>>,
    patience: Duration,
}

impl Drop for DaemonBlock {
    fn drop(&mut self) {
        let number = self.number;
        self.client.release(move || ClientRequest::DropBuffer(number), self.patience);
    }
}

impl Backend for Attached {
    fn party(&self) -> &Party {
        &self.party
    }

    fn node_name(&self) -> &str {
        &self.node_name
    }

    fn reconnect(&self, deadline: Deadline) -> Result<Client> {
        Client::attach(&AttachOptions { wait: deadline.left(), ..self.options.clone() })
    }

    fn create(
        self: Arc<Self>,
        size: u64,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<(Opened, Description)> {
        self.opened(
            ClientRequest::Create { size, options: options.clone(), buffer: None },
            deadline,
        )
    }

    fn open(self: Arc<Self>, name: &str, deadline: Deadline) -> Result<(Opened, Description)> {
        self.opened(ClientRequest::Open(name.into()), deadline)
            .map_err(|cause| cause.uncertain(false))
    }

    fn free(&self, name: &str, deadline: Deadline) -> Result<()> {
        self.ask(ClientRequest::FreeNamed(name.into()), deadline)
    }

    fn list(
        &self,
        after: Option<RegionId>,
        deadline: Deadline,
    ) -> Result<Vec<(RegionId, RegionInfo)>> {
        self.ask(ClientRequest::List(after), deadline)
    }

    fn buffer(self: Arc<Self>, len: usize, deadline: Deadline) -> Result<Buffer> {
        let patience = super::patience(deadline.left());
        let (request, tether) = (ClientRequest::Buffer(len as u64), self.tether()?.share()?);
        let (number, session, location): (_, _, Location) =
            self.exchange(request, vec![tether], deadline)?.0.try_into()?;
        let mut owner = DaemonBlock { client: self.clone(), number, mapping: None, patience };
        let base = owner
            .mapping
            .insert(self.map(session, location.pool, deadline)?)
            .locate(location.offset, len as u64)?;
        let local =
            Local { base, len, anchor: Anchor::Shared { buffer: number, base: base.addr() } };
        // SAFETY: the daemon has set the block aside until the tether is dropped, and the owner keeps
        // that and the mapping.
        Ok(unsafe { Buffer::new(local, self.domain(), owner) })
    }

    fn publish(
        self: Arc<Self>,
        buffer: &Buffer,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<(Opened, Description)> {
        let (size, buffer) = (buffer.len() as u64, Some(self.number_of(buffer)?));
        self.opened(ClientRequest::Create { size, options: options.clone(), buffer }, deadline)
    }

    unsafe fn expose(
        self: Arc<Self>,
        _: *mut u8,
        _: usize,
        _: &RegionOptions,
        _: Deadline,
    ) -> Result<(Opened, Description)> {
        Err(error!(
            Unsupported,
            "only an embedded node can expose its program's memory; fill a buffer and publish it"
        ))
    }

    fn share(
        self: Arc<Self>,
        file: OwnedFd,
        range: Range<u64>,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<(Opened, Description)> {
        self.opened_with(ClientRequest::Share(range, options.clone()), vec![file], deadline)
    }

    fn fence(&self, node: &NodeRef, deadline: Deadline) -> Result<()> {
        self.ask(ClientRequest::Fence(node.clone()), deadline)
            .map_err(|cause| cause.uncertain(true))
    }

    fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    fn run(&self, errand: Errand, deadline: Deadline) -> Result<Reply> {
        Ok(self.exchange(ClientRequest::Errand(errand), vec![], deadline)?.0)
    }

    fn dial(&self, address: Address, deadline: Deadline) -> Result<(Pipe, Reached)> {
        let (reply, fds) = self.exchange(ClientRequest::Dial(address), vec![], deadline)?;
        let pipe = Pipe::of_rings(&self.engine, two_fds(fds)?, true)?;
        let reached: Reached = reply.try_into()?;
        reached.tied_to.inspect(|&session| self.session(session).mapper.tie(&pipe));
        Ok((pipe, reached))
    }

    fn owns(&self, buffer: &Buffer) -> bool {
        buffer.domain == self.domain()
    }

    fn lend(
        &self,
        token: Token,
        buffer: &Buffer,
        range: Range<u64>,
        writable: bool,
        deadline: Deadline,
    ) -> Result<Parcel> {
        self.ask(
            ClientRequest::Lend { token, buffer: self.number_of(buffer)?, range, writable },
            deadline,
        )
    }

    fn borrow(
        self: Arc<Self>,
        node: NodeId,
        parcel: Parcel,
        deadline: Deadline,
    ) -> Result<(Opened, Description)> {
        self.opened(ClientRequest::Borrow(node, parcel), deadline)
    }

    fn status(&self, deadline: Deadline) -> Result<Status> {
        self.ask(ClientRequest::Status, deadline)
    }

    fn join_addresses(&self, deadline: Deadline) -> Result<Vec<String>> {
        self.ask(ClientRequest::JoinAddresses, deadline)
    }
}
