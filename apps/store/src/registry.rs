//! A store's records in the directory: its manifest, its servers, its users and the operator's wishes.

use std::time::Duration;

use yonder::{Client, ClientId, Lease, Record, RecordOptions, Records, Result, error};

use crate::manifest::Manifest;

pub const MANIFEST: &str = "manifest";
/// The server in charge, by its client.
pub const OWNER: &str = "owner";
pub const STANDBY: &str = "standby/";
const USER: &str = "user/";
const WISH: &str = "wish/";

#[derive(Clone)]
pub struct Registry {
    pub client: Client,
    records: Records,
    pub name: String,
}

/// A client that may touch the store's memory until it has been fenced.
#[derive(Clone, Copy, PartialEq)]
pub struct User {
    pub client: ClientId,
    /// What stands for it in a lock.
    pub number: u64,
}

/// That a node be added, or drained.
pub struct Wish {
    pub node: String,
    pub is_drained: bool,
    version: u64,
}

impl Registry {
    pub fn new(client: Client, name: &str) -> Self {
        Self { records: client.records(), client, name: name.into() }
    }

    /// The same through a new client, which can be fenced with no harm to others.
    pub fn anew(&self) -> Result<Self> {
        Ok(Self::new(self.client.reconnect()?, &self.name))
    }

    fn path(&self, rest: &str) -> String {
        format!("store/{}/{rest}", self.name)
    }

    pub fn get(&self, what: &str) -> Result<Option<Record>> {
        self.records.get(&self.path(what))
    }

    /// Writes a record that is at `version`, or with none is absent.
    pub fn replace(
        &self,
        what: &str,
        version: Option<u64>,
        value: &[u8],
        lease: Option<&Lease>,
    ) -> Result<u64> {
        let terms = lease.into_iter().fold(RecordOptions::new(), RecordOptions::lease);
        let terms = match version {
            Some(version) => terms.if_version(version),
            None => terms.if_absent(),
        };
        self.records.put_with(&self.path(what), value, &terms)
    }

    pub fn delete(&self, what: &str) -> Result<()> {
        self.records.delete(&self.path(what)).map(drop)
    }

    /// Each with the rest of its name.
    pub fn list(&self, kind: &str) -> Result<Vec<(String, Record)>> {
        let prefix = self.path(kind);
        let all = self.records.list(&prefix)?.into_iter();
        Ok(all.map(|record| (record.name[prefix.len()..].into(), record)).collect())
    }

    /// With the version of its record.
    pub fn manifest(&self) -> Result<Option<(Manifest, u64)>> {
        let decode = |record: Record| Ok((Manifest::decode(&record.value)?, record.version));
        let found = self.get(MANIFEST)?.map(decode).transpose();
        found.map_err(|cause: yonder::Error| {
            cause.uncertain(false).context("cannot use the store's manifest in the directory")
        })
    }

    pub fn existing_manifest(&self) -> Result<Manifest> {
        let missing =
            || error!(NotFound, "there is no store {:?}; run `yonder store serve`", self.name);
        Ok(self.manifest()?.ok_or_else(missing)?.0)
    }

    pub fn enrol(&self) -> Result<User> {
        let user = User { client: self.client.id(), number: (crate::random() >> 24).max(1) };
        let name = self.path(&format!("{USER}{}", user.client));
        self.records.put(&name, &user.number.to_le_bytes()).map(|_| user)
    }

    pub fn users(&self) -> Result<Vec<User>> {
        let read = |(client, record): (String, Record)| {
            let number = u64::from_le_bytes(*record.value.first_chunk()?);
            Some(User { client: client.parse().ok()?, number })
        };
        Ok(self.list(USER)?.into_iter().filter_map(read).collect())
    }

    /// For a user that can do nothing more.
    pub fn strike_off(&self, user: ClientId) -> Result<()> {
        self.delete(&format!("{USER}{user}"))
    }

    /// Returns once a user can do nothing more. It then joins again, if it lives.
    pub fn fence(&self, user: ClientId, patience: Duration) -> Result<()> {
        self.client.with_timeout(patience).fence(user)?;
        self.strike_off(user)
    }

    pub fn wish(&self, node: &str, is_drained: bool) -> Result<()> {
        self.records.put(&self.path(&format!("{WISH}{node}")), &[is_drained.into()]).map(drop)
    }

    pub fn wishes(&self) -> Result<Vec<Wish>> {
        let read = |(node, Record { value, version, .. })| Wish {
            node,
            is_drained: value == [1],
            version,
        };
        Ok(self.list(WISH)?.into_iter().map(read).collect())
    }

    /// One that has been changed meanwhile stays.
    pub fn forget(&self, wish: &Wish) {
        let terms = RecordOptions::new().if_version(wish.version);
        let _ = self.records.delete_with(&self.path(&format!("{WISH}{}", wish.node)), &terms);
    }
}
