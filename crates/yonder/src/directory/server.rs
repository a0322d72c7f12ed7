//! The directory as a state machine: it takes events and the time, and returns actions.
//!
//! A name lasts for as long as one of its region's holders is a member. Names are not saved:
//! after a restart the members announce theirs again, and requests wait until each has or is expelled.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use smallvec::SmallVec;
use yonder_fabric::{Result, error};

use super::listings::{Listings, Standing};
use super::records::Shelf;
use super::saved::{Head, SavedMember};
use super::{Change, LEASE, Saved, etcd};
use crate::protocol::{
    self, DirectoryRequest, FullName, Kind, Load, Member, NodeId, Notice, RecordRequest, RegionId,
    Reply, View,
};
use crate::{names, records};

/// How long a member whose connection has closed has to make another. A killed one never does.
const GRACE: Duration = Duration::from_secs(1);
const MOST_GONE: usize = 4096;
/// A longer gap between ticks means that the directory itself stood still.
const STALL: Duration = Duration::from_millis(750);
/// The most requests that wait for members to announce their names.
const HELD_LIMIT: usize = 1 << 16;

#[derive(Debug)]
pub enum Action {
    /// Comes before the answers that rely on it.
    Save(Change),
    Answer {
        connection: u64,
        number: u64,
        reply: Result<Reply>,
    },
    Tell(u64, Notice),
    Close(u64),
    /// Another daemon should have the chance to serve.
    Resign,
}

pub struct Server {
    epoch: u64,
    seats: BTreeMap<NodeId, Seat>,
    by_connection: HashMap<u64, NodeId>,
    down: BTreeMap<Arc<str>, Member>,
    /// The latest nodes to go, since `down` has no guests.
    gone: VecDeque<NodeId>,
    names: HashMap<FullName, Entry>,
    listings: Listings,
    shelves: BTreeMap<Arc<str>, Shelf>,
    /// Members that went before they had announced their locks, and when.
    lost: Vec<(NodeId, Instant)>,
    is_elected: bool,
    /// Keeps it from resigning until it has recovered.
    insists: bool,
    /// A moment, and the nanoseconds since 1970 at it.
    origin: (Instant, u64),
    stamp_ceiling: u64,
    held: Vec<(u64, u64, DirectoryRequest)>,
    last_tick: Instant,
    actions: Vec<Action>,
}

struct Seat {
    member: Member,
    connection: Option<u64>,
    expires: Instant,
    announced: bool,
    /// Spares the search through all names when one of the many guests that hold none leaves.
    has_names: bool,
}

struct Entry {
    region: RegionId,
    holders: SmallVec<[NodeId; 2]>,
}

impl Server {
    pub fn new(saved: Saved, now: Instant, date: SystemTime) -> Self {
        let since_1970 = date.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let seat = |member| Seat {
            member,
            connection: None,
            expires: now + LEASE,
            announced: false,
            has_names: false,
        };
        let (up, down): (Vec<_>, Vec<_>) = saved.members.into_values().partition(|saved| saved.up);
        let Head { epoch, stamp_ceiling } = saved.head;
        let mut server = Self {
            epoch,
            seats: up.into_iter().map(|up| (up.member.node.id, seat(up.member))).collect(),
            by_connection: HashMap::new(),
            down: down.into_iter().map(|it| (it.member.node.name.clone(), it.member)).collect(),
            gone: VecDeque::new(),
            names: HashMap::new(),
            listings: Listings::default(),
            shelves: BTreeMap::new(),
            lost: vec![],
            is_elected: false,
            insists: false,
            // No date is so late, and a ceiling that has been tampered with must leave room to count.
            origin: (now, stamp_ceiling.max(since_1970.as_nanos() as u64).min(u64::MAX / 2)),
            stamp_ceiling,
            held: vec![],
            last_tick: now,
            actions: vec![Action::Save(Change::Head(saved.head))],
        };
        // A deposed server may go on renewing for the rest of its term.
        for ((tenant, id), lease) in &saved.leases {
            server.shelf(tenant).restore_lease(*id, lease, now + etcd::TERM);
        }
        for (name, record) in saved.records {
            let (tenant, name) = name.split_once('/').unwrap_or_default();
            server.shelf(&tenant.into()).restore(name, record);
        }
        server
    }

    /// Says that a member is probably dead, so that it is not awaited for a whole lease.
    pub fn suspect(&mut self, id: NodeId, now: Instant) {
        self.seats.entry(id).and_modify(|seat| seat.expires = now + GRACE);
    }

    /// Has it resign rather than expel most daemons, since it may be the one that is cut off. If it
    /// `insists`, that does not hold for those that never come back to it.
    pub fn allow_resigning(&mut self, insists: bool) {
        (self.is_elected, self.insists) = (true, insists);
    }

    /// The changes that lead from nothing to all that has been saved.
    pub fn everything(&self) -> impl Iterator<Item = Change> {
        let up = self.seats.values().map(|seat| member_change(&seat.member, true));
        let down = self.down.values().map(|member| member_change(member, false));
        let records = self.shelves.values().flat_map(Shelf::everything);
        [self.head()].into_iter().chain(up).chain(down).chain(records)
    }

    /// What the calls so far ask to be done, in order.
    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    pub fn join(
        &mut self,
        connection: u64,
        number: u64,
        member: Member,
        epoch: Option<u64>,
        now: Instant,
    ) {
        let reply = self.admit(connection, member, epoch, now).map(|()| Reply::Redirect(None));
        self.actions.push(Action::Answer { connection, number, reply });
        self.resume(now);
    }

    fn admit(
        &mut self,
        connection: u64,
        member: Member,
        epoch: Option<u64>,
        now: Instant,
    ) -> Result<()> {
        let (id, name) = (member.node.id, member.node.name.clone());
        // One that never heard the answer to its first join does not know that it was a member.
        let was_member = epoch == Some(self.epoch)
            || self.gone.contains(&id)
            || self.down.get(&name).is_some_and(|down| down.node.id == id);
        if was_member && !self.seats.contains_key(&id) {
            return Err(error!(Stale, "node {name} was expelled"));
        }
        if self.seats.get(&id).is_some_and(|seat| seat.member.node.name != name) {
            return Err(error!(
                AlreadyExists,
                "a member of another name has the id of node {name}"
            ));
        }
        let is_saved = self.seats.contains_key(&id);
        if let Some(namesake) = self.seats.values().find(|seat| seat.member.node.name == name) {
            let (earlier, address) = (namesake.member.node.id, &namesake.member.address);
            if earlier != id && namesake.connection.is_some() {
                return Err(error!(
                    AlreadyExists,
                    "a node named {name} is already a member, at {address}"
                ));
            }
            if earlier == id {
                self.unseat(id)
            } else {
                self.expel(earlier, now)
            };
        }
        self.down.remove(&name);
        let notice = Notice::Up(member.clone());
        if !is_saved {
            self.actions.push(Action::Save(member_change(&member, true)));
        }
        // A newcomer holds no names, so nobody need wait for it.
        let (expires, announced) = (now + LEASE, epoch.is_none());
        self.seats.insert(
            id,
            Seat { member, connection: Some(connection), expires, announced, has_names: false },
        );
        self.tell_all(&notice);
        self.by_connection.insert(connection, id);
        self.actions.push(Action::Tell(connection, Notice::View(self.view())));
        Ok(())
    }

    pub fn request(
        &mut self,
        connection: u64,
        number: u64,
        request: DirectoryRequest,
        now: Instant,
    ) {
        let Some(&id) = self.by_connection.get(&connection) else { return };
        let must_wait = !matches!(
            request,
            DirectoryRequest::Heartbeat
                | DirectoryRequest::IsMember(_)
                | DirectoryRequest::Leave
                | DirectoryRequest::Records(_, RecordRequest::Renew(_))
        );
        let reply = match request {
            _ if must_wait && self.held.len() >= HELD_LIMIT => {
                Err(error!(Busy, "the directory is recovering"))
            }
            _ if must_wait && self.is_recovering() => {
                return self.held.push((connection, number, request));
            }
            DirectoryRequest::Heartbeat => Ok(self.renew(id, now).into()),
            DirectoryRequest::IsMember(node) => Ok(self.seats.contains_key(&node).into()),
            DirectoryRequest::Claim(name, region) => self.claim(id, name, region).map(Reply::Done),
            DirectoryRequest::Release(name, region) => {
                self.release(id, &name, region);
                Ok(Reply::Done(()))
            }
            DirectoryRequest::Lookup(name) => {
                Ok(Reply::Found(self.names.get(&name).map(|entry| {
                    (
                        entry.region,
                        entry.holders.iter().map(|id| self.seats[id].member.node.clone()).collect(),
                    )
                })))
            }
            DirectoryRequest::Enlist(wanted) => self.enlist(id, *wanted, now).map(Reply::from),
            DirectoryRequest::Delist(name, address) => {
                self.listings.delist(&name, address);
                Ok(Reply::Done(()))
            }
            DirectoryRequest::Find { name, tenant } => {
                self.listings.find(&name, &tenant).map(Reply::from)
            }
            DirectoryRequest::Services { tenant, after } => {
                Ok(self.listings.page(&tenant, after).into())
            }
            DirectoryRequest::Records(tenant, request) => {
                let (clock, asker) = (self.read_clock(now), (connection, number));
                // What the member should have refused could not be read back once saved.
                let checked = names::check_name(&tenant).and(records::check(&request));
                let reply =
                    checked.and_then(|()| self.shelf(&tenant).serve(asker, request, (now, clock)));
                self.actions.extend(self.shelves.get_mut(&tenant).into_iter().flat_map(drain));
                let Some(reply) = reply.transpose() else { return };
                reply
            }
            DirectoryRequest::Leave => {
                // Its connection closes, which is answer enough.
                self.expel(id, now);
                return self.resume(now);
            }
        };
        self.actions.push(Action::Answer { connection, number, reply });
    }

    pub fn notice(&mut self, connection: u64, notice: Notice, now: Instant) {
        let Some(&id) = self.by_connection.get(&connection) else { return };
        let Some(seat) = self.seats.get_mut(&id) else { return };
        match notice {
            Notice::Load(load) => seat.member.load = load,
            Notice::Enlisted(entries) => {
                seat.has_names = true;
                // The node may still be settling clients of its earlier life, whose names have lapsed.
                let own = entries.into_iter().filter(|(_, _, entry)| entry.address.node == id);
                own.for_each(|entry| self.listings.restore(entry));
            }
            Notice::Announce { names, last } => {
                seat.announced |= last;
                for (name, region) in names {
                    // Two regions can claim one name only after the file was lost. The first keeps it.
                    let _ = self.claim(id, name, region);
                }
                self.resume(now);
            }
            _ => {}
        }
    }

    pub fn closed(&mut self, connection: u64, now: Instant) {
        if let Some(seat) =
            self.by_connection.remove(&connection).and_then(|id| self.seats.get_mut(&id))
        {
            (seat.connection, seat.expires) = (None, seat.expires.min(now + GRACE));
        }
    }

    /// To be called a few times a second.
    pub fn tick(&mut self, now: Instant) {
        let gap = now - std::mem::replace(&mut self.last_tick, now);
        if gap > STALL {
            // What members sent meanwhile has not been read yet. A little time still counts, or a
            // run of slow saves would keep the dead alive.
            let gap = gap - STALL / 3;
            self.seats
                .values_mut()
                .for_each(|seat| seat.expires = (seat.expires + gap).min(now + LEASE));
            self.shelves.values_mut().for_each(|shelf| shelf.extend_leases(gap));
        }
        if self.listings.has_stamped() || !self.shelves.is_empty() {
            let clock = self.read_clock(now);
            self.shelves.values_mut().for_each(|shelf| shelf.tick(now, clock));
            self.actions.extend(self.shelves.values_mut().flat_map(drain));
        }
        self.lost.retain(|&(_, since)| now - since < 2 * LEASE);
        self.insists &= self.is_recovering();
        if self.is_elected && !self.insists && self.most_daemons(|seat| seat.is_quiet(now)) {
            let has_waited = self.most_daemons(|seat| seat.expires <= now);
            return self.actions.extend(has_waited.then_some(Action::Resign));
        }
        let expired: Vec<_> =
            self.seats.iter().filter(|(_, seat)| seat.expires <= now).map(|(&id, _)| id).collect();
        expired.into_iter().for_each(|id| self.expel(id, now));
        self.resume(now);
    }

    fn most_daemons(&self, holds: impl Fn(&Seat) -> bool) -> bool {
        let daemons = || self.seats.values().filter(|seat| !seat.member.guest);
        2 * daemons().filter(|seat| holds(seat)).count() > daemons().count()
    }

    fn shelf(&mut self, tenant: &Arc<str>) -> &mut Shelf {
        let new = || Shelf::new(tenant.clone(), self.origin.1);
        self.shelves.entry(tenant.clone()).or_insert_with(new)
    }

    fn head(&self) -> Change {
        Change::Head(Head { epoch: self.epoch, stamp_ceiling: self.stamp_ceiling })
    }

    fn renew(&mut self, id: NodeId, now: Instant) -> Vec<(NodeId, Load)> {
        self.seats.entry(id).and_modify(|seat| seat.expires = now + LEASE);
        let loads = self.seats.iter().map(|(&id, seat)| (id, seat.member.load));
        loads.filter(|(_, load)| *load != Load::default()).collect()
    }

    fn claim(&mut self, id: NodeId, name: FullName, region: RegionId) -> Result<()> {
        let entry = self.names.entry(name).or_insert(Entry { region, holders: SmallVec::new() });
        if entry.region != region {
            return Err(error!(AlreadyExists, "the name is taken: such a region already exists"));
        }
        if !entry.holders.contains(&id) {
            entry.holders.push(id);
        }
        self.seats.entry(id).and_modify(|seat| seat.has_names = true);
        Ok(())
    }

    fn enlist(
        &mut self,
        id: NodeId,
        wanted: (FullName, Kind, protocol::Entry),
        now: Instant,
    ) -> Result<Kind> {
        if wanted.2.address.node != id {
            return Err(error!(Fenced, "this client's node was expelled; make another client"));
        }
        self.seats.entry(id).and_modify(|seat| seat.has_names = true);
        let clock = if wanted.1.is_service() { 0 } else { self.read_clock(now) };
        let standing = |node| match self.seats.get(&node) {
            Some(Seat { connection: Some(_), .. }) => Standing::Up,
            Some(_) => Standing::Silent,
            None => Standing::Gone,
        };
        let lost: Vec<_> = self.lost.iter().map(|&(id, _)| id).collect();
        self.listings.enlist(wanted, clock, &lost, standing)
    }

    /// The clock runs faster than any lock counts. A ceiling is saved ahead of it, so that it doesn't
    /// go back with the date across a restart.
    fn read_clock(&mut self, now: Instant) -> u64 {
        const LEAD: u64 = 600_000_000_000;
        let clock = self.origin.1 + (now - self.origin.0).as_nanos() as u64;
        if clock + LEAD > self.stamp_ceiling {
            self.stamp_ceiling = clock + 2 * LEAD;
            self.actions.push(Action::Save(self.head()));
        }
        clock
    }

    fn release(&mut self, id: NodeId, name: &FullName, region: RegionId) {
        if let Some(entry) = self.names.get_mut(name).filter(|entry| entry.region == region) {
            entry.holders.retain(|holder| *holder != id);
            if entry.holders.is_empty() {
                self.names.remove(name);
            }
        }
    }

    /// Forgets a member's seat, connection and names.
    fn unseat(&mut self, id: NodeId) {
        let Some(seat) = self.seats.remove(&id) else { return };
        if let Some(connection) = seat.connection {
            self.by_connection.remove(&connection);
            self.actions.push(Action::Close(connection));
        }
        if seat.has_names {
            self.listings.delist_node(id);
            self.names.retain(|_, entry| {
                entry.holders.retain(|holder| *holder != id);
                !entry.holders.is_empty()
            });
        }
        if !seat.member.guest {
            self.down.insert(seat.member.node.name.clone(), seat.member);
        }
    }

    fn expel(&mut self, id: NodeId, now: Instant) {
        let Some(seat) = self.seats.get(&id) else { return };
        self.lost.extend((!seat.announced).then_some((id, now)));
        self.actions.push(Action::Save(member_change(&seat.member, false)));
        // Loads travel with heartbeats, so word of a drain may not have reached everyone.
        let drained = seat.member.load.draining.then(|| Notice::Up(seat.member.clone()));
        self.unseat(id);
        self.gone.truncate(MOST_GONE - 1);
        self.gone.push_front(id);
        drained.inspect(|notice| self.tell_all(notice));
        self.tell_all(&Notice::Down(id));
    }

    fn is_recovering(&self) -> bool {
        self.seats.values().any(|seat| !seat.announced)
    }

    fn resume(&mut self, now: Instant) {
        if !self.held.is_empty() && !self.is_recovering() {
            for (connection, number, request) in std::mem::take(&mut self.held) {
                self.request(connection, number, request, now);
            }
        }
    }

    fn tell_all(&mut self, notice: &Notice) {
        let connections = self.seats.values().filter_map(|seat| seat.connection);
        let listeners =
            connections.filter(|connection| self.by_connection.contains_key(connection));
        self.actions.extend(listeners.map(|connection| Action::Tell(connection, notice.clone())));
    }

    fn view(&self) -> View {
        let up = self.seats.values().map(|seat| seat.member.clone()).collect();
        View { epoch: self.epoch, up, down: self.down.values().cloned().collect() }
    }
}

impl Seat {
    fn is_quiet(&self, now: Instant) -> bool {
        self.connection.is_none() || self.expires <= now + LEASE / 2
    }
}

/// A guest that is down is forgotten.
fn member_change(member: &Member, up: bool) -> Change {
    let saved = (up || !member.guest).then(|| SavedMember { up, member: member.clone() });
    Change::Member(member.node.name.clone(), saved)
}

fn drain(shelf: &mut Shelf) -> Vec<Action> {
    std::mem::take(&mut shelf.actions)
}

#[cfg(test)]
mod tests;
