//! The services that this node's clients run, the locks that they use, and the directory's entries
//! for both.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use yonder_fabric::wait::{Deadline, nap};
use yonder_fabric::{Context, ErrorKind, Result, error};

use super::account::RETRY_INTERVAL;
use super::life::{Held, Life};
use super::shared::Shared;
use super::tenancy::{Counted, Quota};
use super::way::agree;
use crate::Address;
use crate::protocol::{
    Admits, Connection, DirectoryRequest, Entry, FullName, Home, Kind, Member, Notice, PAGE_LEN,
    Token, random_id,
};

/// A process that was killed a moment ago can still hold its name.
const NAME_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Offices(Mutex<HashMap<u64, Office>>);

struct Office {
    life: Arc<Life>,
    /// Absent for the user of a lock, which takes no callers.
    service: Option<Token>,
    entry: Entry,
    /// Set once the directory has the entry.
    listed: Option<(FullName, Kind)>,
    _counted: (Counted, Option<Counted>),
}

impl Offices {
    /// Whom a caller of `tenant` reaches at this number.
    pub fn admit(&self, number: u64, tenant: &str) -> Result<(Arc<Life>, Token)> {
        let offices = self.0.lock();
        let found = offices.get(&number).and_then(|office| Some((office, office.service?)));
        let (office, token) = found.ok_or_else(|| error!(NotFound, "the service has ended"))?;
        if *office.life.party.tenant != *tenant && !office.entry.admits.includes(tenant) {
            return Err(error!(PermissionDenied, "the service does not admit tenant {tenant:?}"));
        }
        Ok((office.life.clone(), token))
    }

    pub fn services(&self) -> usize {
        self.0
            .lock()
            .iter()
            .filter(|(number, office)| **number != 0 && office.service.is_some())
            .count()
    }

    /// Tells a directory of the entries. None changes until `then` has put that directory in place.
    pub fn announce(&self, directory: &Connection, then: impl FnOnce()) {
        let offices = self.0.lock();
        let listed = |office: &Office| {
            office.listed.clone().map(|(name, kind)| (name, kind, office.entry.clone()))
        };
        let entries: Vec<_> = offices.values().filter_map(listed).collect();
        entries.chunks(PAGE_LEN).for_each(|page| directory.tell(Notice::Enlisted(page.to_vec())));
        then();
    }
}

impl Shared {
    /// Opens an office, at `number` or else at one that cannot be guessed. A `service` takes callers.
    pub fn open_office(
        &self,
        life: &Arc<Life>,
        token: Token,
        service: Option<Admits>,
        number: Option<u64>,
    ) -> Result<Address> {
        let address = Address {
            node: life.party.id.node,
            number: number.unwrap_or_else(|| random_id().max(1)),
        };
        let is_service = service.is_some();
        let counted = || -> Result<_> {
            Ok((
                life.tenant.take(Quota::Offices)?,
                (is_service && !life.is_own)
                    .then(|| life.tenant.take(Quota::Services))
                    .transpose()?,
            ))
        };
        let office = Office {
            _counted: counted()?,
            life: life.clone(),
            service: is_service.then_some(token),
            entry: Entry {
                address,
                client: life.party.id,
                node_name: self.node().name,
                admits: service.unwrap_or_default(),
            },
            listed: None,
        };
        self.offices.0.lock().insert(address.number, office);
        let held = life.hold(
            token,
            if is_service { Held::Office(address.number) } else { Held::Seat(address.number) },
        );
        held.inspect_err(|_| self.close_office(address.number, None)).map(|()| address)
    }

    /// With a deadline, waits until the name is free.
    pub fn close_office(&self, number: u64, deadline: Option<Deadline>) {
        let office = self.offices.0.lock().remove(&number);
        let Some(Office { entry, listed: Some((name, _)), .. }) = office else { return };
        // If the directory is out of touch, the next announcement leaves the entry out.
        let Ok(directory) = self.directory() else { return };
        let request = DirectoryRequest::Delist(name, entry.address);
        match deadline {
            Some(deadline) => drop(directory.ask::<()>(request, deadline)),
            None => drop(directory.ask_then(request.into(), vec![], drop)),
        }
    }

    /// Enters an office in the directory, and returns what the name stands for there.
    pub fn enlist(
        &self,
        number: u64,
        name: &FullName,
        kind: impl Fn() -> Result<Kind>,
        deadline: Deadline,
    ) -> Result<Kind> {
        let start = Instant::now();
        loop {
            let cause = match self.enlist_once(number, name, kind()?, deadline) {
                Ok(kind) => return Ok(kind),
                Err(cause) => cause.uncertain(false),
            };
            match cause.kind() {
                ErrorKind::Busy if deadline.left() <= RETRY_INTERVAL => {
                    return Err(error!(TimedOut, "{cause}"));
                }
                ErrorKind::Busy => {}
                ErrorKind::AlreadyExists
                    if start.elapsed() < NAME_PATIENCE && !deadline.passed() => {}
                _ => return Err(cause),
            }
            nap(RETRY_INTERVAL);
        }
    }

    fn enlist_once(
        &self,
        number: u64,
        name: &FullName,
        kind: Kind,
        deadline: Deadline,
    ) -> Result<Kind> {
        let entry =
            self.offices.0.lock().get(&number).ok_or_else(super::life::fenced)?.entry.clone();
        let (directory, address) = (self.directory()?, entry.address);
        let answer = directory
            .ask::<Kind>(DirectoryRequest::Enlist(Box::new((name.clone(), kind, entry))), deadline);
        let mut offices = self.offices.0.lock();
        // An entry holds only on the connection that made it.
        let is_current = self.directory().is_ok_and(|current| current.id() == directory.id());
        match (answer, offices.get_mut(&number).filter(|_| is_current)) {
            (Ok(kind), Some(office)) => Ok(office.listed.insert((name.clone(), kind)).1.clone()),
            (Err(refusal), _) if !refusal.may_have_happened() => Err(refusal),
            (answer, _) => {
                directory.ask_then(
                    DirectoryRequest::Delist(name.clone(), address).into(),
                    vec![],
                    drop,
                );
                answer.and(Err(error!(Unreachable, "touch was lost"))).context("the directory")
            }
        }
    }

    /// Where a new lock of this name would live. Hashing spreads the locks over the daemons.
    pub fn propose_home(&self, name: &str) -> Result<Kind> {
        let rank = |member: &&Member| {
            let mut hasher = DefaultHasher::new();
            (name, &member.node.name).hash(&mut hasher);
            (
                agree(self.options.transport, member.transport).is_some(),
                !member.load.draining,
                hasher.finish(),
            )
        };
        let roster = self.roster.read();
        let best =
            roster.up().filter(|member| !member.guest && member.memory_limit > 0).max_by_key(rank);
        let best = best.ok_or_else(|| {
            error!(OutOfMemory, "no daemon that is up has memory; start one with --memory")
        })?;
        Ok(Kind::Kept(Home { node: best.node.clone(), stamp: 0, unfenced: vec![] }))
    }
}
