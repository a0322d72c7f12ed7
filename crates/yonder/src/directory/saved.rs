//! What the directory remembers across a restart: keys with JSON values, in a file and in etcd alike.
//!
//! Changes are saved in order, and may be cut off after any one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use yonder_fabric::{Result, error};

use crate::protocol::{FullName, Member};

const VERSION: u64 = 1;

#[derive(Debug, Clone, PartialEq)]
pub struct Saved {
    pub head: Head,
    pub members: BTreeMap<Arc<str>, SavedMember>,
    pub records: BTreeMap<FullName, SavedRecord>,
    pub leases: BTreeMap<(Arc<str>, u64), SavedLease>,
}

/// No value deletes the entry.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    Head(Head),
    Member(Arc<str>, Option<SavedMember>),
    Record(FullName, Option<SavedRecord>),
    /// By tenant and number.
    Lease((Arc<str>, u64), Option<SavedLease>),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// Changes only when the directory starts with nothing saved.
    pub epoch: u64,
    /// No fencing number or version of a record has reached this.
    pub stamp_ceiling: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedMember {
    pub up: bool,
    pub member: Member,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedRecord {
    #[serde(with = "super::etcd::base64_text")]
    pub value: Vec<u8>,
    pub version: u64,
    /// A record whose lease is not saved counts as deleted.
    pub lease: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedLease {
    pub millis: u32,
}

impl Saved {
    pub fn new(epoch: u64) -> Self {
        let (members, records, leases) = Default::default();
        Self { head: Head { epoch, stamp_ceiling: 0 }, members, records, leases }
    }

    pub fn apply(&mut self, change: Change) {
        fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
            match value {
                Some(value) => map.insert(key, value),
                None => map.remove(&key),
            };
        }
        match change {
            Change::Head(head) => self.head = head,
            Change::Member(name, member) => set(&mut self.members, name, member),
            Change::Record(name, record) => set(&mut self.records, name, record),
            Change::Lease(id, lease) => set(&mut self.leases, id, lease),
        }
    }
}

impl Change {
    /// The key and the value, which is null for a deletion.
    pub fn encode(&self) -> (String, Value) {
        match self {
            Self::Head(head) => {
                let mut value = json!(head);
                value["version"] = VERSION.into();
                ("head".into(), value)
            }
            Self::Member(name, member) => (format!("members/{name}"), json!(member)),
            Self::Record(name, record) => (format!("records/{name}"), json!(record)),
            Self::Lease((tenant, id), lease) => (format!("leases/{tenant}/{id}"), json!(lease)),
        }
    }

    /// `head` sorts and is saved first, so a later format is refused by its number.
    pub fn decode(key: &str, value: Value) -> Result<Self> {
        let unknown = || error!(InvalidInput, "the key {key:?} is not one of Yonder's");
        Ok(match key.split_once('/') {
            None if key == "head" => match value["version"].as_u64() {
                Some(version) if version != VERSION => {
                    return Err(error!(
                        Incompatible,
                        "it has version {version}, and this build reads {VERSION}"
                    ));
                }
                _ => Self::Head(read(key, value)?),
            },
            Some(("members", name)) => Self::Member(name.into(), read(key, value)?),
            Some(("records", name)) if name.contains('/') => {
                Self::Record(name.into(), read(key, value)?)
            }
            Some(("leases", name)) => {
                let (tenant, id) = name.split_once('/').ok_or_else(unknown)?;
                Self::Lease((tenant.into(), id.parse().map_err(|_| unknown())?), read(key, value)?)
            }
            _ => return Err(unknown()),
        })
    }
}

fn read<T: DeserializeOwned>(key: &str, value: Value) -> Result<T> {
    serde_json::from_value(value)
        .map_err(|cause| error!(InvalidInput, "the value of {key:?} is damaged: {cause}"))
}
