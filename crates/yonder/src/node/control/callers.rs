//! The connections that others have opened to this node, and where their requests go.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use yonder_fabric::net::Stream;
use yonder_fabric::{Result, error, tcp};

use super::{Control, Event, Origin};
use crate::directory::{Desk, Host, Word};
use crate::node::attachment::Attachment;
use crate::node::inbound::Inbound;
use crate::node::tenancy::Quota;
use crate::protocol::{
    Answer, Asker, Connection, Hello, Incoming, LinkRequest, Load, Member, Notice, Reply, Request,
    SessionId,
};

/// Beyond this many silent connections the oldest is dropped, so that they cannot keep a peer out.
const MOST_STRANGERS: usize = 512;
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Caller {
    pub connection: Arc<Connection>,
    role: Role,
    /// The serial of the last load that it was told.
    told: u64,
}

impl Caller {
    /// Lets a peer's next placement count this one. Word through the directory could come too late.
    pub fn tell_load(&mut self, load: Load) {
        if std::mem::replace(&mut self.told, load.serial) != load.serial {
            self.connection.tell(Notice::Load(load));
        }
    }
}

#[derive(Clone)]
enum Role {
    Stranger(Origin),
    /// A client whose tenant is being looked up.
    Applicant,
    Member(Desk),
    Peer(Arc<Inbound>),
    Client(Arc<Attachment>),
}

impl Control {
    pub(super) fn accept(&mut self, connection: Arc<Connection>, origin: Origin) {
        self.strangers.insert(connection.id(), Instant::now());
        let caller = Caller { connection, role: Role::Stranger(origin), told: 0 };
        self.callers.insert(caller.connection.id(), caller);
        if self.strangers.len() > MOST_STRANGERS
            && let Some((&oldest, _)) = self.strangers.first_key_value()
        {
            self.dismiss(oldest);
        }
    }

    pub(super) fn drop_silent_strangers(&mut self, now: Instant) {
        while let Some((&id, _)) =
            self.strangers.first_key_value().filter(|(_, came)| now - **came > HELLO_TIMEOUT)
        {
            self.dismiss(id);
        }
    }

    pub(super) fn close_callers(&mut self) {
        let ids: Vec<_> = self.callers.keys().copied().collect();
        ids.into_iter().for_each(|id| self.dismiss(id));
    }

    pub(super) fn tell_clients(&self, notice: &Notice, concerns: impl Fn(&Arc<str>) -> bool) {
        let clients = self.callers.values().filter(|caller| matches!(&caller.role, Role::Client(client) if concerns(&client.account.tenant)));
        clients.for_each(|caller| caller.connection.tell(notice.clone()));
    }

    pub(super) fn hear(&mut self, id: u64, incoming: Incoming) {
        let Some(Caller { connection, role, .. }) = self.callers.get(&id) else { return };
        match (incoming, role) {
            (Incoming::Ask { number, request, fds }, _) => {
                self.route(connection.clone(), role.clone(), number, request, fds)
            }
            (Incoming::Notice(notice), Role::Member(desk)) => {
                drop(desk.send(Word::Notice(id, notice)))
            }
            (Incoming::Notice(_), _) => self.dismiss(id),
            (Incoming::Closed(cause), _) => {
                if matches!(role, Role::Stranger(_)) {
                    tracing::debug!("a connection ended before its hello: {cause}");
                }
                self.dismiss(id);
            }
        }
    }

    fn route(
        &mut self,
        connection: Arc<Connection>,
        role: Role,
        number: u64,
        request: Request,
        fds: Vec<OwnedFd>,
    ) {
        let id = connection.id();
        match (role, request) {
            (Role::Stranger(origin), Request::Hello(hello)) => {
                if let Err(refusal) = self.greet(&connection, origin, number, hello) {
                    connection.answer_with(number, Err(refusal));
                }
            }
            (Role::Member(desk), Request::Directory(request)) => {
                drop(desk.send(Word::Ask { connection: id, number, request }))
            }
            // What a fenced session had sent must not take effect after its successor's requests.
            (Role::Peer(_), _) if !connection.is_open() => {}
            (Role::Peer(_), Request::Region(request)) => {
                self.serve_region(Asker::Remote { connection: id, number }, request)
            }
            (Role::Peer(_), Request::Link(LinkRequest::AwaitEnd(client))) => {
                self.shared.lives.answer_at_end(client, &connection, number)
            }
            (Role::Peer(inbound), Request::Link(request)) => {
                self.serve_link(inbound, request, fds, move |answer| {
                    connection.answer_with(number, answer)
                });
            }
            (Role::Client(attachment), Request::Client(request, timeout)) => {
                attachment.take(number, request, fds, timeout)
            }
            _ => self.dismiss(id),
        }
    }

    fn serve_link(
        &self,
        inbound: Arc<Inbound>,
        request: LinkRequest,
        fds: Vec<OwnedFd>,
        answer: impl FnOnce(Answer) + Send + 'static,
    ) {
        let shared = self.shared.clone();
        match request {
            LinkRequest::Commission(commission) => {
                let tenant = shared.tenant_named(&commission.client.tenant);
                let counted = match tenant.take(Quota::Requests) {
                    Ok(counted) => counted,
                    Err(refusal) => return answer(Err(refusal)),
                };
                // It is engaged here, so that a fence which was asked after it finds it.
                let engagement = shared.engage(commission.client.id);
                tenant.commissions.run(move || {
                    shared.carry_out(*commission, |outcome| {
                        answer(outcome.map(|()| (Reply::Done(()), vec![])))
                    });
                    drop((engagement, counted));
                });
            }
            LinkRequest::Persist { region, tenant, runs } => {
                // A slow disk holds up only the tenants that wait for it.
                self.shared.tenant_named(&tenant).commissions.run(move || {
                    answer(shared.persist(region, &runs).map(|()| (Reply::Done(()), vec![])))
                });
            }
            LinkRequest::OpenPipe { service, caller, pipe } => {
                self.shared
                    .chores
                    .run(move || shared.receive_caller(&inbound, (service, caller, pipe), answer));
            }
            request => self.shared.chores.run(move || answer(inbound.serve(&shared, request, fds))),
        }
    }

    pub(super) fn attach(&mut self, id: u64, number: u64, tenant: Arc<str>) {
        let Some(connection) = self.callers.get(&id).map(|caller| caller.connection.clone()) else {
            return;
        };
        match Attachment::new(&self.shared, tenant, connection.clone()) {
            Ok(attachment) => {
                let party = attachment.account.life.party.clone();
                self.assign(&connection, Role::Client(attachment));
                self.shared.clients.fetch_add(1, Relaxed);
                connection.answer(number, Ok((party, self.shared.node().name)));
            }
            Err(refusal) => connection.answer_with(number, Err(refusal)),
        }
    }

    fn greet(
        &mut self,
        connection: &Arc<Connection>,
        origin: Origin,
        number: u64,
        hello: Hello,
    ) -> Result<()> {
        let shared = self.shared.clone();
        match (origin, hello) {
            (Origin::Client { uid, tenant }, Hello::Attach) => {
                let id = connection.id();
                self.callers.entry(id).and_modify(|caller| caller.role = Role::Applicant);
                // Looking a user up can ask a server.
                self.shared.chores.run(move || {
                    shared.send(Event::Identified(
                        id,
                        number,
                        tenant.unwrap_or_else(|| shared.tenancy.of_user(uid)),
                    ))
                });
            }
            (Origin::Tcp { .. }, Hello::Locate) => connection.answer(number, self.redirect()),
            (Origin::Tcp { .. }, Hello::Join { member, epoch }) => {
                self.join(connection, number, member, epoch)?
            }
            (Origin::Tcp { .. } | Origin::Local, Hello::Session { from, to, id }) => {
                if to != shared.id() {
                    return Err(error!(
                        Unreachable,
                        "it has restarted, or another node has its address"
                    ));
                }
                let roster = shared.roster.read();
                let is_barred = roster.get(from).is_none()
                    && (roster.has_buried(from) || shared.passes.is_barred(from));
                drop(roster);
                if is_barred {
                    return Err(error!(Fenced, "this node has been expelled"));
                }
                self.assign(
                    connection,
                    Role::Peer(shared.inbounds.open(from, id, connection.clone())),
                );
                connection.answer(number, Ok(()));
            }
            (Origin::Tcp { on_loopback }, Hello::Lane { session, encrypt }) => {
                let (inbound, stream) = self.hand_over(
                    connection,
                    number,
                    session,
                    encrypt || shared.wants_encryption(on_loopback),
                )?;
                inbound.serve_socket(&shared, stream);
            }
            (Origin::Tcp { on_loopback }, Hello::Trunk { session, encrypt }) => {
                let (inbound, stream) = self.hand_over(
                    connection,
                    number,
                    session,
                    encrypt || shared.wants_encryption(on_loopback),
                )?;
                inbound.serve_trunk(tcp::trunk(&shared.engine, stream));
            }
            _ => return Err(error!(PermissionDenied, "that cannot be asked on this socket")),
        }
        Ok(())
    }

    fn join(
        &mut self,
        connection: &Arc<Connection>,
        number: u64,
        member: Box<Member>,
        epoch: Option<u64>,
    ) -> Result<()> {
        let desk = self.shared.directory_host.lock().as_ref().and_then(Host::desk);
        let word = Word::Join { connection: connection.clone(), number, member, epoch };
        if let Some(desk) = desk.filter(|desk| desk.send(word).is_ok()) {
            self.assign(connection, Role::Member(desk));
            return Ok(());
        }
        let address =
            self.redirect()?.ok_or_else(|| error!(Unreachable, "its directory is stopping"))?;
        connection.answer(number, Ok(Some(address)));
        Ok(())
    }

    /// The directory's address, or `None` if it is here.
    fn redirect(&self) -> Result<Option<String>> {
        if self.shared.directory_host.lock().as_ref().and_then(Host::desk).is_some() {
            return Ok(None);
        }
        self.shared.directory().map(|_| Some(self.shared.directory.lock().address.clone()))
    }

    /// Turns a connection into a stream for a session's data.
    fn hand_over(
        &self,
        connection: &Connection,
        number: u64,
        session: SessionId,
        encrypt: bool,
    ) -> Result<(Arc<Inbound>, Stream)> {
        let inbound = self.shared.inbounds.all().into_iter().find(|inbound| inbound.id == session);
        let inbound = inbound.ok_or_else(|| error!(Unreachable, "the session has ended"))?;
        let mut stream = connection.take_stream(Some((number, Reply::Flag(encrypt))))?;
        if !encrypt {
            stream.stop_encrypting();
        }
        Ok((inbound, stream))
    }

    fn assign(&mut self, connection: &Connection, role: Role) {
        self.strangers.remove(&connection.id());
        self.callers.entry(connection.id()).and_modify(|caller| caller.role = role);
    }

    fn dismiss(&mut self, id: u64) {
        self.strangers.remove(&id);
        let Some(caller) = self.callers.remove(&id) else { return };
        caller.connection.close();
        match caller.role {
            Role::Member(desk) => drop(desk.send(Word::Closed(id))),
            Role::Peer(inbound) => self.shared.inbounds.remove(&inbound),
            Role::Client(attachment) => {
                attachment.close();
                self.shared.clients.fetch_sub(1, Relaxed);
                // Clearing its buffers can take a while.
                attachment.account.entry.clone().chores.run(move || drop(attachment));
            }
            _ => {}
        }
    }
}
