//! What must hold at every moment. It sees all, and no node sees it.
//!
//! An expelled node runs on until it hears so. Its bytes count as lost and its clients as dead from
//! the moment that the expulsion is saved, and what it does to itself after that is not judged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::memory::{CELL, Meant, cells};
use super::world::{Pid, World};
use crate::ClientId;
use crate::lifecycle::{Record, Spec};
use crate::protocol::{NodeId, RegionId};

#[derive(Default)]
pub struct Oracle {
    pub regions: BTreeMap<RegionId, Region>,
    locks: BTreeMap<&'static str, Lock>,
    expelled: BTreeSet<NodeId>,
    /// What processes that have started over may still be giving back.
    relics: BTreeSet<(Pid, RegionId)>,
}

pub struct Region {
    pub spec: Arc<Spec>,
    /// What its creator was told.
    pub first_record: Option<Record>,
    /// The last value that was written to each.
    cells: Vec<u64>,
    /// A node has died or been expelled with a part of it.
    is_damaged: bool,
    is_wanted: bool,
    is_freed: bool,
    guest: Guest,
}

#[derive(Clone, Copy, PartialEq)]
enum Guest {
    Stranger,
    Undecided,
    Granted,
    Revoked,
}

#[derive(Default)]
struct Lock {
    holder: Option<ClientId>,
    highest: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Grant {
    pub lock: &'static str,
    pub holder: ClientId,
    pub number: u64,
}

fn number(id: RegionId) -> u128 {
    u128::from_be_bytes(id.0)
}

/// Members.
impl World {
    pub fn is_member(&self, pid: Pid) -> bool {
        !self.nodes[pid].is_dead && self.store.members.contains(&self.nodes[pid].me.id)
    }

    fn process(&self, id: NodeId) -> Option<Pid> {
        let pid = self.hosts[id.0 as usize / 100];
        (self.nodes[pid].me.id == id && !self.nodes[pid].is_dead).then_some(pid)
    }

    fn is_alive(&self, client: ClientId) -> bool {
        let pid = self.process(client.node).filter(|&pid| self.is_member(pid));
        let life = pid.and_then(|pid| self.nodes[pid].lives.get(&client));
        life.is_some_and(|life| !life.has_ended) && !self.oracle.expelled.contains(&client.node)
    }

    pub fn note_members(&mut self, members: BTreeSet<NodeId>) {
        let gone = &std::mem::replace(&mut self.store.members, members) - &self.store.members;
        for id in gone {
            self.oracle.expelled.insert(id);
            let Some(pid) = self.process(id) else { continue };
            self.log(pid, format_args!("is expelled"));
            self.count("seen: living node expelled");
            assert!(self.is_troubled(pid), "node {} was expelled for no reason", id.0);
            self.note_loss(pid);
        }
    }
}

/// Regions and their names.
impl World {
    pub fn note_region(&mut self, spec: Spec) -> Arc<Spec> {
        let region = Region {
            spec: Arc::new(spec),
            first_record: None,
            cells: vec![],
            is_damaged: false,
            is_wanted: true,
            is_freed: false,
            guest: Guest::Stranger,
        };
        self.oracle.regions.entry(region.spec.id).or_insert(region).spec.clone()
    }

    fn region(&mut self, id: RegionId) -> &mut Region {
        self.oracle.regions.get_mut(&id).expect("no client has made up an id")
    }

    /// Gives each cell of a new region a value of its own, so that a handle cannot mistake any two.
    pub fn fill_once(&mut self, record: &Record) {
        let Spec { id, size, .. } = *record.spec;
        assert_eq!(record.holdings.last().map(|last| last.end()), Some(size));
        for cell in self.region(id).cells.len() as u64..cells(size) {
            let (value, holding) = (self.fresh(), record.at(cell * CELL));
            self.region(id).cells.push(value);
            let mut holders = self.nodes.iter_mut().map(|node| &mut node.memory.extents);
            if let Some(extent) = holders.find_map(|all| all.get_mut(&holding.place.key.tag)) {
                extent.cells[((holding.offset + cell * CELL - holding.start) / CELL) as usize] =
                    value;
            }
        }
    }

    pub fn note_created(&mut self, record: &Record) {
        if record.holders().len() > 1 {
            self.count("seen: region created on several nodes");
        }
        self.region(record.spec.id).first_record = Some(record.clone());
    }

    pub fn note_unwanted(&mut self, id: RegionId) {
        self.region(id).is_wanted = false;
    }

    pub fn note_freed(&mut self, id: RegionId) {
        self.region(id).is_freed = true;
    }

    pub fn note_loss(&mut self, pid: Pid) {
        let node = &self.nodes[pid];
        for (&id, region) in &mut self.oracle.regions {
            region.is_damaged |=
                node.holder.record(id).is_ok() || node.memory.bytes(|spec| spec.id == id) > 0;
        }
    }

    pub fn note_new_life(&mut self, pid: Pid) {
        self.note_loss(pid);
        self.oracle.relics.extend(self.oracle.regions.keys().map(|&id| (pid, id)));
    }

    /// Whether to grant or to revoke next, if either.
    pub fn start_permit(&mut self, id: RegionId) -> Option<bool> {
        let guest = &mut self.region(id).guest;
        matches!(guest, Guest::Stranger | Guest::Granted)
            .then(|| std::mem::replace(guest, Guest::Undecided) == Guest::Stranger)
    }

    pub fn note_permit(&mut self, id: RegionId, grants: bool, is_certain: bool) {
        self.region(id).guest = match (grants, is_certain) {
            (true, true) => Guest::Granted,
            (true, false) => Guest::Undecided,
            (false, _) => Guest::Revoked,
        };
    }

    /// Whether every byte of it must be within reach.
    pub fn must_exist(&self, region: &Region) -> bool {
        region.first_record.is_some()
            && region.is_wanted
            && !region.is_damaged
            && region.spec.tied_to.is_none_or(|client| self.is_alive(client))
    }

    pub fn region_named(&self, name: &str) -> Option<RegionId> {
        let mut regions = self.oracle.regions.values().filter(|region| self.must_exist(region));
        let found = regions.find(|region| region.spec.full_name().as_deref() == Some(name));
        found.map(|region| region.spec.id)
    }

    /// `expected` is the region that had the name when the client asked.
    pub fn check_lookup(&self, by: ClientId, expected: Option<RegionId>, found: Option<RegionId>) {
        let asked_deposed = self.hosts.iter().any(|&pid| self.is_deposed(pid));
        if let Some(id) = expected.filter(|id| self.must_exist(&self.oracle.regions[id])) {
            let is_judged = self.is_alive(by) && !asked_deposed;
            assert!(found == expected || !is_judged, "region {} lost its name", number(id));
        }
    }

    /// A node takes memory only under a name that it has claimed, and gives it back first.
    pub fn check_name(&mut self, pid: Pid, spec: &Spec) {
        if !self.is_member(pid) {
            return self.region(spec.id).is_damaged = true;
        }
        let counts = |pid, id| self.is_member(pid) && !self.oracle.relics.contains(&(pid, id));
        let has_rival = counts(pid, spec.id)
            && self.hosts.iter().any(|&other| {
                let is_rival =
                    |it: &Spec| it.name == spec.name && it.id != spec.id && counts(other, it.id);
                self.nodes[other].memory.bytes(is_rival) > 0
            });
        assert!(spec.name.is_none() || !has_rival, "name {:?} was granted twice", spec.name);
    }

    pub fn check_reclaim(&self, pid: Pid, id: RegionId) {
        let is_lost = self.is_member(pid) && self.must_exist(&self.oracle.regions[&id]);
        assert!(!is_lost, "region {} was dropped though nobody freed it", number(id));
    }

    pub fn check_swap(&mut self, pid: Pid, meant: Meant, found: u64, written: u64) {
        let (is_member, id) = (self.is_member(pid), number(meant.region));
        let region = self.region(meant.region);
        let expected = std::mem::replace(&mut region.cells[meant.cell as usize], written);
        assert!(found == expected, "a handle of region {id} reached the wrong bytes");
        if is_member && !region.is_damaged {
            assert!(!region.is_freed, "a handle reached region {id} after it was freed");
            let may = matches!(region.guest, Guest::Undecided | Guest::Granted);
            assert!(may || !meant.is_guest, "a tenant reached region {id} without the right");
        }
        self.count(if meant.is_guest { "seen: guest's access done" } else { "seen: access done" });
    }
}

/// Locks.
impl World {
    pub fn check_grant(&mut self, pid: Pid, grant: Grant) {
        self.log(pid, format_args!("{grant:?}"));
        if !self.is_alive(grant.holder) {
            return self.count("seen: lock granted to a dead client");
        }
        let (name, rival) = (grant.lock, self.rival(grant));
        assert!(rival.is_none(), "lock {name} has two holders: {} and {rival:?}", grant.holder);
        let lock = self.oracle.locks.entry(name).or_default();
        assert!(grant.number > lock.highest, "a fencing number of lock {name} did not rise");
        (lock.holder, lock.highest) = (Some(grant.holder), grant.number);
        self.count("seen: lock granted");
    }

    pub fn note_release(&mut self, grant: Grant) {
        let lock = self.oracle.locks.entry(grant.lock).or_default();
        lock.holder.take_if(|holder| *holder == grant.holder);
    }

    pub fn check_guarded_write(&mut self, pid: Pid, grant: Grant) {
        let highest = self.oracle.locks.get(grant.lock).map_or(0, |lock| lock.highest);
        let is_late = grant.number < highest || self.rival(grant).is_some();
        let (name, holder) = (grant.lock, grant.holder);
        assert!(!is_late || !self.is_member(pid), "{holder} wrote after lock {name} had passed on");
        if !self.is_alive(holder) {
            self.count("seen: dead holder's write arrives in time");
        }
    }

    fn rival(&self, grant: Grant) -> Option<ClientId> {
        let holder = self.oracle.locks.get(grant.lock)?.holder;
        holder.filter(|&holder| holder != grant.holder && self.is_alive(holder))
    }
}
