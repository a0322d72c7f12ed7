//! What a cache's servers say of themselves.

use std::fmt;

use yonder::Result;

use super::Cache;
use crate::cluster::directory::{Roster, ServerRecord};
use crate::cluster::map::Role;
use crate::cluster::wire::{Holding, Order, Report};
use crate::shelf::LOAD_SECONDS;

/// A cache at about one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Status {
    /// By node.
    pub servers: Vec<ServerStatus>,
    /// By number.
    pub partitions: Vec<PartitionStatus>,
}

/// One server.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServerStatus {
    /// The node that it is attached to.
    pub node: String,
    /// Where memcached's clients reach it.
    pub address: String,
    /// Its process on its own host.
    pub pid: u32,
    /// What it is doing.
    pub state: ServerState,
    /// The bytes that count against its limit.
    pub used: u64,
    /// Its memory limit.
    pub limit: u64,
}

/// What a server is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServerState {
    /// It serves, and takes partitions.
    Up,
    /// It gets no partitions, and forwards.
    Drained,
    /// It hands its partitions over, and then stops.
    Leaving,
    /// It has its lease, but did not answer.
    Silent,
}

/// One partition. Its figures are 0 if its server did not answer.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// Its owner's place in [`Status::servers`], unless that has died.
    pub server: Option<usize>,
    /// Its items, with expired ones that have not been noticed.
    pub items: u64,
    /// Their bytes, with keys and headers.
    pub bytes: u64,
    /// Requests a second, over about the last ten.
    pub load: f64,
}

impl fmt::Display for ServerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Up => "up",
            Self::Drained => "drained",
            Self::Leaving => "leaving",
            Self::Silent => "silent",
        })
    }
}

impl Cache {
    /// Asks every server. It fails with [`NotFound`](yonder::ErrorKind::NotFound) if there is none.
    pub fn status(&self) -> Result<Status> {
        Ok(self.status_of(&self.roster()?))
    }

    pub(super) fn status_of(&self, roster: &Roster) -> Status {
        let reports = self.ask_all::<Report>(roster, &Order::Report);
        let owner = |id| roster.servers.iter().position(|server| server.id == id);
        let unknown = |server| PartitionStatus { server, items: 0, bytes: 0, load: 0.0 };
        let mut partitions: Vec<_> = roster.map.iter().map(|it| unknown(owner(it.owner))).collect();
        for report in reports.iter().flatten() {
            for &Holding { partition, items, bytes, load } in &report.partitions {
                if let Some(known) = partitions.get_mut(partition) {
                    let load = load as f64 / LOAD_SECONDS as f64;
                    *known = PartitionStatus { items, bytes, load, ..*known };
                }
            }
        }
        let servers = roster.servers.iter().zip(&reports);
        Status {
            servers: servers.map(|(it, said)| server(it, said.as_ref())).collect(),
            partitions,
        }
    }
}

fn server(record: &ServerRecord, report: Option<&Report>) -> ServerStatus {
    ServerStatus {
        node: record.node.clone(),
        address: record.address.clone(),
        pid: record.process.pid,
        state: match record.role {
            _ if report.is_none() => ServerState::Silent,
            Role::Active => ServerState::Up,
            Role::Drained => ServerState::Drained,
            Role::Leaving => ServerState::Leaving,
        },
        used: report.map_or(0, |report| report.used),
        limit: record.limit,
    }
}
