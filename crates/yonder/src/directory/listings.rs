//! The directory's names of services, groups, locks, barriers and segments.
//!
//! A lock's name lasts while it has users, even if its home has died. No second lock of that name
//! can therefore arise while a holder of the first has yet to let go.

use std::collections::BTreeMap;
use std::ops::Bound;

use yonder_fabric::{Result, error};

use super::plots::Plots;
use crate::Address;
use crate::protocol::{Entry, FullName, Home, Kind, Listing, NodeId, PAGE_LEN};

const MOST_MEMBERS: usize = 4096;
const MOST_ORPHANS: usize = 1 << 16;

#[derive(Default)]
pub struct Listings {
    by_name: BTreeMap<FullName, Listing>,
    /// For locks whose users went with their nodes, those nodes.
    orphans: BTreeMap<FullName, Vec<NodeId>>,
    last_stamp: u64,
    plots: Plots,
}

/// What the directory knows of a node.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Up,
    /// Its connection has closed, so it is probably dead.
    Silent,
    Gone,
}

impl Listings {
    /// Adds an entry. A lock that is new is stamped with `clock` or later, and any of the `lost` nodes
    /// may have held one of that name. `Busy` is worth a retry.
    pub fn enlist(
        &mut self,
        (name, mut kind, entry): (FullName, Kind, Entry),
        clock: u64,
        lost: &[NodeId],
        standing: impl Fn(NodeId) -> Standing,
    ) -> Result<Kind> {
        let Some(listing) = self.by_name.get_mut(&name) else {
            if let Kind::Kept(home) = &mut kind {
                self.last_stamp = clock.max(self.last_stamp.saturating_add(1));
                let mut unfenced = self.orphans.remove(&name).unwrap_or_default();
                // One that only lost touch for a moment is still a member, and cannot be shut out.
                unfenced.retain(|&node| standing(node) == Standing::Gone);
                unfenced.extend(lost);
                (home.stamp, home.unfenced) = (self.last_stamp, unfenced);
            }
            if let Kind::Plot(plot) = &mut kind {
                if plot.stamp == 0 {
                    self.last_stamp = clock.max(self.last_stamp.saturating_add(1));
                    plot.stamp = self.last_stamp;
                }
                *plot = self.plots.take(&name, plot)?;
            }
            self.by_name.insert(name, Listing { kind: kind.clone(), entries: vec![entry] });
            return Ok(kind);
        };
        let is_dying = |entry: &Entry| standing(entry.address.node) != Standing::Up;
        match (&listing.kind, kind) {
            (Kind::Kept(Home { node, .. }), _) if standing(node.id) == Standing::Gone => {
                return Err(error!(
                    Busy,
                    "its node {} is down, and an earlier user has yet to let go", node.name
                ));
            }
            (Kind::Group, Kind::Group) if listing.entries.len() >= MOST_MEMBERS => {
                return Err(error!(OverQuota, "a group can have {MOST_MEMBERS} members"));
            }
            (Kind::Kept(_), Kind::Kept(_)) | (Kind::Group, Kind::Group) => {
                listing.entries.push(entry)
            }
            (Kind::Plot(known), Kind::Plot(wanted)) if *known == wanted => {
                listing.entries.push(entry)
            }
            _ if listing.entries.iter().all(is_dying) => {
                return Err(error!(Busy, "the name is held by a node that doesn't answer"));
            }
            (Kind::Plot(_), _) => {
                return Err(error!(
                    AlreadyExists,
                    "the name is taken: such a segment already exists"
                ));
            }
            (Kind::Group, _) => return Err(error!(AlreadyExists, "the name is taken by a group")),
            _ => {
                return Err(error!(
                    AlreadyExists,
                    "the name is taken: such a service already exists"
                ));
            }
        }
        Ok(listing.kind.clone())
    }

    /// Takes back what a member had before it lost touch. In a clash the first keeps the name.
    pub fn restore(&mut self, (name, kind, entry): (FullName, Kind, Entry)) {
        if let Kind::Kept(home) = &kind {
            self.last_stamp = self.last_stamp.max(home.stamp);
        }
        if let Kind::Plot(plot) = &kind
            && !self.by_name.contains_key(&name)
            && !self.plots.restore(&name, plot)
        {
            return;
        }
        let listing =
            self.by_name.entry(name).or_insert(Listing { kind: kind.clone(), entries: vec![] });
        if listing.kind == kind && (kind != Kind::Sole || listing.entries.is_empty()) {
            listing.entries.push(entry);
        }
    }

    pub fn delist(&mut self, name: &FullName, address: Address) {
        let Some(listing) = self.by_name.get_mut(name) else { return };
        listing.entries.retain(|entry| entry.address != address);
        if !listing.lives_on(name, &mut self.plots) {
            self.by_name.remove(name);
        }
    }

    pub fn delist_node(&mut self, node: NodeId) {
        self.by_name.retain(|name, listing| {
            let users = listing.entries.len();
            listing.entries.retain(|entry| entry.address.node != node);
            if listing.entries.len() < users && matches!(listing.kind, Kind::Kept(_)) {
                let nodes = self.orphans.entry(name.clone()).or_default();
                // An older loss has long been fenced, by the warden or by the word of it.
                nodes.truncate(15);
                nodes.insert(0, node);
            }
            listing.lives_on(name, &mut self.plots)
        });
        while self.orphans.len() > MOST_ORPHANS {
            self.orphans.pop_first();
        }
    }

    pub fn has_stamped(&self) -> bool {
        self.last_stamp > 0
    }

    /// A service or group, with the members that admit `tenant`.
    pub fn find(&self, name: &FullName, tenant: &str) -> Result<Option<Listing>> {
        let refusal = || error!(PermissionDenied, "the service does not admit tenant {tenant:?}");
        let listing = self.by_name.get(name).filter(|listing| listing.kind.is_service());
        listing.map(|listing| visible(name, listing, tenant).ok_or_else(refusal)).transpose()
    }

    /// A page of the services and groups that `tenant` may reach.
    pub fn page(&self, tenant: &str, after: Option<FullName>) -> Vec<(FullName, Listing)> {
        let rest =
            self.by_name.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        let mut entries = 0;
        rest.filter(|(_, listing)| listing.kind.is_service())
            .filter_map(|(name, listing)| Some((name.clone(), visible(name, listing, tenant)?)))
            .take_while(|(_, listing)| {
                let had_room = entries < PAGE_LEN;
                entries += listing.entries.len();
                had_room
            })
            .collect()
    }
}

impl Listing {
    /// Whether it has entries left. If not, its plot is given up.
    fn lives_on(&self, name: &str, plots: &mut Plots) -> bool {
        if let (Kind::Plot(plot), []) = (&self.kind, &self.entries[..]) {
            plots.release(name, plot);
        }
        !self.entries.is_empty()
    }
}

fn visible(name: &str, listing: &Listing, tenant: &str) -> Option<Listing> {
    let is_own = name.split_once('/').is_some_and(|(owner, _)| owner == tenant);
    let entries = listing.entries.iter().filter(|entry| is_own || entry.admits.includes(tenant));
    let mut entries: Vec<_> = entries.cloned().collect();
    for admitted in
        entries.iter_mut().filter(|_| !is_own).filter_map(|entry| entry.admits.0.as_mut())
    {
        admitted.retain(|other| other == tenant);
    }
    (!entries.is_empty()).then(|| Listing { kind: listing.kind.clone(), entries })
}
