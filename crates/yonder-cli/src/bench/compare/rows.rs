//! What is compared with what, and the targets.

use std::fmt;

use yonder::{Atomics, Transport};

use super::floors::Floor;
use super::sockets::Waiting;
use crate::bench::work::{Operation, Work};
use crate::units;

const MIB: usize = 1 << 20;

/// Something that Yonder is measured beside.
#[derive(Debug, Clone, Copy)]
pub enum Rival {
    Floor(Floor),
    /// The test of `ucx_perftest` that does the same work.
    Ucx,
    /// The perftest program that does the same work.
    Perftest,
    /// The same work from an embedded node.
    Embedded,
    /// The same work from an attached client of the tenant that owns the region or service.
    Owner,
    /// The same work with encryption.
    Encrypted,
    /// Another operation of Yonder's, of the same size and over the same link.
    Other(Operation),
}

/// Who does the work.
#[derive(Clone, Copy, PartialEq)]
pub enum User {
    Embedded,
    Attached,
    /// Attached, as another tenant than the owner.
    Visitor,
}

pub struct Row {
    pub transport: Transport,
    pub user: User,
    pub work: Work,
    /// Each with the speed-up over it that Yonder aims for, if any.
    pub rivals: Vec<(Rival, Option<f64>)>,
    pub max_work_requests: Option<u32>,
    pub pace: Option<Pace>,
}

/// Calls at a steady rate, and the share of a core that each side should stay under.
#[derive(Clone, Copy)]
pub struct Pace {
    pub calls_per_s: u32,
    pub max_cpu_share: f64,
}

pub fn all() -> Vec<Row> {
    regions().into_iter().chain(calls()).chain(visits()).collect()
}

fn visits() -> impl Iterator<Item = Row> {
    let works = [(Operation::Read, 8), (Operation::Read, MIB), (Operation::Rpc, 8)];
    [Transport::Shm, Transport::Tcp].into_iter().flat_map(move |transport| {
        works.map(|(operation, size)| {
            row(transport, operation, size).visiting().beside(Rival::Owner)
        })
    })
}

fn regions() -> Vec<Row> {
    use Operation::{FetchAdd, Read, Write};
    use Rival::{Embedded, Encrypted, Perftest, Ucx};
    use Transport::{Shm, Tcp, Verbs};

    let [load, memcpy, locked_add, spinning, blocking, stream] = [
        Floor::Load,
        Floor::Memcpy,
        Floor::LockedAdd,
        Floor::RoundTrip(Waiting::Spinning),
        Floor::RoundTrip(Waiting::Blocking),
        Floor::Stream,
    ]
    .map(Rival::Floor);
    vec![
        row(Shm, Read, 8).beside(load).target(10.0, Ucx),
        row(Shm, Read, 4096).beside(memcpy).target(10.0, Ucx),
        row(Shm, FetchAdd, 8).beside(locked_add).target(2.0, Ucx),
        row(Shm, Read, MIB).target(0.9, memcpy).beside(Ucx),
        row(Shm, Write, MIB).target(0.9, memcpy).beside(Ucx),
        row(Tcp, Read, 8).target(0.9, spinning).target(1.0, Ucx).beside(Encrypted),
        row(Tcp, FetchAdd, 8).target(0.9, spinning).target(1.0, Ucx).beside(Encrypted),
        row(Tcp, Write, 8).depth(256).target(30.0, Ucx).beside(Encrypted),
        row(Tcp, Read, MIB).depth(8).target(0.9, stream).target(2.0, Ucx).beside(Encrypted),
        row(Tcp, Write, MIB).depth(8).target(0.9, stream).target(1.0, Ucx).beside(Encrypted),
        row(Shm, Read, 8).attached().target(0.9, Embedded),
        row(Tcp, Read, 8).attached().target(1.0, blocking).target(0.5, spinning),
        row(Verbs, Read, 8).work_requests(1).beside(Perftest),
        // The second request is the read that proves a write visible.
        row(Verbs, Write, 8).work_requests(2).beside(Perftest),
        row(Verbs, FetchAdd, 8).atomics(Atomics::Nic).work_requests(1).beside(Perftest),
    ]
}

fn calls() -> Vec<Row> {
    use Operation::{FetchAdd, Lock, Message, Read, Rpc};
    use Rival::{Embedded, Encrypted, Other, Perftest, Ucx};
    use Transport::{Shm, Tcp, Verbs};

    let [cache_lines, spinning] =
        [Floor::CacheLines, Floor::RoundTrip(Waiting::Spinning)].map(Rival::Floor);
    let light_load = Pace { calls_per_s: 1000, max_cpu_share: 0.1 };
    vec![
        row(Shm, Rpc, 8).target(0.8, cache_lines).target(1.0, Ucx),
        row(Tcp, Rpc, 8).target(0.9, spinning).target(1.0, Ucx).beside(Encrypted),
        row(Tcp, Rpc, 8).depth(256).target(15.0, Ucx).beside(Encrypted),
        row(Shm, Rpc, 8).attached().target(0.9, Embedded),
        row(Shm, Rpc, 8).paced(light_load),
        row(Tcp, Rpc, 8).paced(light_load),
        // At most 2.2 times as long.
        row(Tcp, Lock, 8).target(0.455, Other(FetchAdd)),
        row(Tcp, Message, 16 * MIB).target(0.9, Other(Read)),
        // One from each side.
        row(Verbs, Rpc, 8).work_requests(2).beside(Perftest),
    ]
}

fn row(transport: Transport, operation: Operation, size: usize) -> Row {
    let work = Work { operation, size, depth: 1, atomics: Atomics::Cpu };
    Row {
        transport,
        user: User::Embedded,
        work,
        rivals: Vec::new(),
        max_work_requests: None,
        pace: None,
    }
}

impl Row {
    fn depth(mut self, depth: u32) -> Self {
        self.work.depth = depth;
        self
    }

    fn atomics(mut self, atomics: Atomics) -> Self {
        self.work.atomics = atomics;
        self
    }

    fn attached(self) -> Self {
        Self { user: User::Attached, ..self }
    }

    fn visiting(self) -> Self {
        Self { user: User::Visitor, ..self }
    }

    fn work_requests(self, at_most: u32) -> Self {
        Self { max_work_requests: Some(at_most), ..self }
    }

    fn paced(self, pace: Pace) -> Self {
        Self { pace: Some(pace), ..self }
    }

    fn beside(mut self, rival: Rival) -> Self {
        self.rivals.push((rival, None));
        self
    }

    fn target(mut self, speed_up: f64, rival: Rival) -> Self {
        self.rivals.push((rival, Some(speed_up)));
        self
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Work { operation, size, depth, atomics } = self.work;
        let user = match self.user {
            User::Embedded => "",
            User::Attached => "attached ",
            User::Visitor => "another tenant's ",
        };
        let nic = if atomics == Atomics::Nic { " (nic)" } else { "" };
        let link = match (self.user, self.transport) {
            (User::Visitor, Transport::Shm) => "same-node".to_owned(),
            (_, transport) => transport.to_string(),
        };
        write!(f, "{user}{link} {operation}{nic}, {}", units::size(size as u64))?;
        if let Some(pace) = self.pace {
            write!(f, ", {} a second", pace.calls_per_s)?;
        }
        if depth > 1 { write!(f, ", {depth} in flight") } else { Ok(()) }
    }
}
