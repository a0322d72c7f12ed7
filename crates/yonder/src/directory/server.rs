//! The directory as a state machine: it takes events and the time, and returns actions.
//!
//! A name lasts for as long as one of its region's holders is a member. Only the members are saved;
//! after a restart they announce their names again, and requests wait until each has or is expelled.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use smallvec::SmallVec;
use yonder_fabric::{Result, error};

use super::LEASE;
use super::listings::{Listings, Standing};
use crate::protocol::{
    self, DirectoryRequest, FullName, Kind, Load, Member, NodeId, Notice, RegionId, Reply, View,
};

/// How long a member whose connection has closed has to make another. A killed one never does.
const GRACE: Duration = Duration::from_secs(1);
/// A longer gap between ticks means that the directory itself stood still.
const STALL: Duration = Duration::from_millis(750);
/// The most requests that wait for members to announce their names.
const HELD_LIMIT: usize = 1 << 16;

#[derive(Debug)]
pub enum Action {
    /// Comes before the answers that rely on it.
    Save(View),
    Answer {
        connection: u64,
        number: u64,
        reply: Result<Reply>,
    },
    Tell(u64, Notice),
    Close(u64),
}

pub struct Server {
    epoch: u64,
    seats: BTreeMap<NodeId, Seat>,
    by_connection: HashMap<u64, NodeId>,
    down: BTreeMap<Arc<str>, Member>,
    names: HashMap<FullName, Entry>,
    listings: Listings,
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
    pub fn new(saved: View, now: Instant, date: SystemTime) -> Self {
        let since_1970 = date.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let seat = |member| Seat {
            member,
            connection: None,
            expires: now + LEASE,
            announced: false,
            has_names: false,
        };
        Self {
            epoch: saved.epoch,
            seats: saved.up.into_iter().map(|member| (member.node.id, seat(member))).collect(),
            by_connection: HashMap::new(),
            down: saved.down.into_iter().map(|member| (member.node.name.clone(), member)).collect(),
            names: HashMap::new(),
            listings: Listings::default(),
            origin: (now, saved.stamp_ceiling.max(since_1970.as_nanos() as u64)),
            stamp_ceiling: saved.stamp_ceiling,
            held: vec![],
            last_tick: now,
            actions: vec![],
        }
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
        if epoch == Some(self.epoch) && !self.seats.contains_key(&id) {
            return Err(error!(Stale, "node {name} was expelled"));
        }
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
                self.expel(earlier)
            };
        }
        self.down.remove(&name);
        let notice = Notice::Up(member.clone());
        // A newcomer holds no names, so nobody need wait for it.
        let (expires, announced) = (now + LEASE, epoch.is_none());
        self.seats.insert(
            id,
            Seat { member, connection: Some(connection), expires, announced, has_names: false },
        );
        self.actions.push(Action::Save(self.view()));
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
        let about_names = !matches!(request, DirectoryRequest::Heartbeat | DirectoryRequest::Leave);
        let reply = match request {
            _ if about_names && self.held.len() >= HELD_LIMIT => {
                Err(error!(Busy, "the directory is recovering"))
            }
            _ if about_names && self.is_recovering() => {
                return self.held.push((connection, number, request));
            }
            DirectoryRequest::Heartbeat => Ok(self.renew(id, now).into()),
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
            DirectoryRequest::Leave => {
                // Its connection closes, which is answer enough.
                self.expel(id);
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
                entries.into_iter().for_each(|entry| self.listings.restore(entry));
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
            // What members sent meanwhile has not been read yet.
            self.seats
                .values_mut()
                .for_each(|seat| seat.expires = (seat.expires + gap).min(now + LEASE));
            return;
        }
        if self.listings.has_stamped() {
            self.read_clock(now);
        }
        let expired: Vec<_> =
            self.seats.iter().filter(|(_, seat)| seat.expires <= now).map(|(&id, _)| id).collect();
        expired.into_iter().for_each(|id| self.expel(id));
        self.resume(now);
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
        self.seats.entry(id).and_modify(|seat| seat.has_names = true);
        let clock = if matches!(wanted.1, Kind::Kept(_)) { self.read_clock(now) } else { 0 };
        let standing = |node| match self.seats.get(&node) {
            Some(Seat { connection: Some(_), .. }) => Standing::Up,
            Some(_) => Standing::Silent,
            None => Standing::Gone,
        };
        self.listings.enlist(wanted, clock, standing)
    }

    /// The clock runs faster than any lock counts. A ceiling is saved ahead of it, so that it doesn't
    /// go back with the date across a restart.
    fn read_clock(&mut self, now: Instant) -> u64 {
        const LEAD: u64 = 600_000_000_000;
        let clock = self.origin.1 + (now - self.origin.0).as_nanos() as u64;
        if clock + LEAD > self.stamp_ceiling {
            self.stamp_ceiling = clock + 2 * LEAD;
            self.actions.push(Action::Save(self.view()));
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

    fn expel(&mut self, id: NodeId) {
        self.unseat(id);
        self.actions.push(Action::Save(self.view()));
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
        View {
            epoch: self.epoch,
            up,
            down: self.down.values().cloned().collect(),
            stamp_ceiling: self.stamp_ceiling,
        }
    }
}

#[cfg(test)]
mod tests;
