//! A cache's records: `cache/NAME/map`, and `cache/NAME/servers/ID` under each server's lease.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use yonder::{
    Change, Client, ErrorKind, Lease, Record, RecordOptions, Records, Result, Watch, error,
};

use super::ServerId;
use super::map::{Candidate, Entry, MOST_PARTITIONS, Role};
use super::process::Process;
use super::wire;

const LONGEST_NAME: usize = 100;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerRecord {
    pub id: ServerId,
    pub role: Role,
    pub limit: u64,
    pub node: String,
    /// Where memcached's clients reach it.
    pub address: String,
    pub client: [u8; 16],
    pub service: [u8; 16],
    pub inbox: String,
    pub process: Process,
}

impl ServerRecord {
    pub fn candidate(&self) -> Candidate {
        Candidate { id: self.id, role: self.role, limit: self.limit }
    }
}

/// The records as they were read. A server that the map names and the list lacks has gone for good.
#[derive(Debug, Default, Clone)]
pub struct Roster {
    /// Empty if there is none yet.
    pub map: Vec<Entry>,
    pub version: Option<u64>,
    pub servers: Vec<ServerRecord>,
}

impl Roster {
    pub fn server(&self, id: ServerId) -> Option<&ServerRecord> {
        self.servers.iter().find(|server| server.id == id)
    }

    pub fn candidates(&self) -> Vec<Candidate> {
        self.servers.iter().map(ServerRecord::candidate).collect()
    }
}

#[derive(Clone)]
pub struct Directory {
    records: Records,
    prefix: String,
}

impl Directory {
    pub fn new(client: &Client, name: &str) -> Result<Self> {
        let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        if name.is_empty() || name.len() > LONGEST_NAME || !name.chars().all(is_plain) {
            return Err(error!(
                InvalidInput,
                "a cache's name has 1 to {LONGEST_NAME} bytes of letters, digits, `-`, `_` and `.`, \
                 unlike {name:.200?}"
            ));
        }
        Ok(Self { records: client.records(), prefix: format!("cache/{name}/") })
    }

    pub fn watch(&self) -> Result<Watch> {
        self.records.watch(&self.prefix)
    }

    fn map_name(&self) -> String {
        format!("{}map", self.prefix)
    }

    fn server_name(&self, id: ServerId) -> String {
        format!("{}servers/{id:016x}", self.prefix)
    }

    pub fn read(&self) -> Result<Roster> {
        self.read_after(None)
    }

    /// The map is read first, since a server writes its record before any map names it. The servers of
    /// `last` are kept if the map names no other: one that has gone since is only noticed later.
    pub fn read_after(&self, last: Option<&Roster>) -> Result<Roster> {
        let record = self.records.get(&self.map_name())?;
        let map: Vec<Entry> = record.as_ref().map_or(Ok(vec![]), decode)?;
        if map.len() > MOST_PARTITIONS {
            return Err(error!(Incompatible, "the cache's map has {} partitions", map.len()));
        }
        let named = || map.iter().flat_map(|entry| [Some(entry.owner), entry.next]).flatten();
        let covers = |last: &&Roster| {
            last.map.len() == map.len() && named().all(|id| last.server(id).is_some())
        };
        let servers =
            last.filter(covers).map_or_else(|| self.servers(), |last| Ok(last.servers.clone()))?;
        Ok(Roster { map, version: record.map(|record| record.version), servers })
    }

    fn servers(&self) -> Result<Vec<ServerRecord>> {
        let records = self.records.list(&format!("{}servers/", self.prefix))?;
        let mut servers = records.iter().map(decode).collect::<Result<Vec<ServerRecord>>>()?;
        servers.sort_by(|a, b| (&a.node, &a.address).cmp(&(&b.node, &b.address)));
        Ok(servers)
    }

    /// The map's new version, if that is what has changed.
    pub fn map_version(&self, change: &Change) -> Option<u64> {
        change.record.as_ref().filter(|it| it.name == self.map_name()).map(|it| it.version)
    }

    /// `None` if the map has changed since `read`.
    pub fn replace_map(&self, read: &Roster, map: Vec<Entry>) -> Result<Option<Roster>> {
        let terms = match read.version {
            Some(version) => RecordOptions::new().if_version(version),
            None => RecordOptions::new().if_absent(),
        };
        match self.records.put_with(&self.map_name(), &wire::encode(&map), &terms) {
            Ok(version) => {
                Ok(Some(Roster { map, version: Some(version), servers: read.servers.clone() }))
            }
            Err(cause) if cause.kind() == ErrorKind::Conflict => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    pub fn enter(&self, server: &ServerRecord, lease: &Lease) -> Result<()> {
        self.write(server, RecordOptions::new().if_absent().lease(lease))
    }

    /// False if the server's record has gone. It must then never come back.
    pub fn renew(&self, server: &ServerRecord, lease: &Lease) -> Result<bool> {
        let Some(old) = self.records.get(&self.server_name(server.id))? else { return Ok(false) };
        self.write(server, RecordOptions::new().if_version(old.version).lease(lease)).map(|()| true)
    }

    fn write(&self, server: &ServerRecord, terms: RecordOptions) -> Result<()> {
        self.records.put_with(&self.server_name(server.id), &wire::encode(server), &terms).map(drop)
    }

    /// Only for a server whose process has ended.
    pub fn remove(&self, id: ServerId) -> Result<()> {
        self.records.delete(&self.server_name(id)).map(drop)
    }
}

fn decode<T: DeserializeOwned>(record: &Record) -> Result<T> {
    let name = &record.name;
    wire::decode(&record.value).map_err(|cause| error!(Incompatible, "record {name:?}: {cause}"))
}
