//! The directory in etcd: who serves it, and all that it saves.
//!
//! | key, after the prefix | value |
//! |---|---|
//! | `server` | The daemon that serves, under an etcd lease. The key's revision names its term. |
//! | `turn` | Nothing. Every save writes it, and depends on its revision. |
//! | `keys` | The public halves of the cluster keys. |
//! | `saved/…` | The entries of [`super::saved`]. |

mod credentials;
#[cfg(test)]
mod fuzz;
mod gateway;
mod term;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Result, error};

use self::gateway::Gateway;
pub use self::term::{TERM, Term};
use self::wire::KeyValue;
pub use self::wire::base64_text;
use super::{Change, Saved};
use crate::EtcdOptions;
use crate::protocol::{NodeRef, random_id};

/// How long one request may take, over all members.
const PATIENCE: Duration = Duration::from_secs(3);
const PAGE_KEYS: usize = 128;
const MAX_PREFIX_LEN: usize = 255;

#[derive(Clone)]
pub struct Etcd {
    gateway: Arc<Gateway>,
    prefix: Arc<str>,
}

/// The daemon that serves the directory.
#[derive(Serialize, Deserialize)]
pub struct Incumbent {
    pub node: NodeRef,
    pub address: String,
    #[serde(skip)]
    pub term: i64,
}

impl Etcd {
    /// Checks the options and reads their files. It sends nothing yet.
    pub fn new(options: &EtcdOptions) -> Result<Self> {
        if options.prefix.len() > MAX_PREFIX_LEN {
            return Err(error!(InvalidInput, "a prefix in etcd can have {MAX_PREFIX_LEN} bytes"));
        }
        let prefix = format!("{}/", options.prefix.trim_end_matches('/')).into();
        Ok(Self { gateway: Arc::new(Gateway::new(options)?), prefix })
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn incumbent(&self) -> Result<Option<Incumbent>> {
        let Some(entry) = self.get("server", Deadline::after(PATIENCE))? else { return Ok(None) };
        Ok(Some(Incumbent { term: entry.mod_revision, ..entry.parse()? }))
    }

    /// The keys that the cluster last accepted, in hexadecimal. A new cluster has none.
    pub fn fingerprints(&self, deadline: Deadline) -> Result<Vec<String>> {
        self.get("keys", deadline)?.map_or(Ok(vec![]), |entry| entry.parse())
    }

    /// Only the holder of a term writes, so its pages agree without being read at one revision, which
    /// a compaction could take away.
    fn load(&self) -> Result<Saved> {
        let (mut saved, folder) = (Saved::new(random_id()), self.key("saved/"));
        // `0` follows `/`.
        let (mut from, end) = (folder.clone(), self.key("saved0"));
        loop {
            let request = wire::range(&from, &end, PAGE_KEYS);
            let page: wire::Range =
                self.gateway.call("kv/range", &request, Deadline::after(PATIENCE))?;
            for entry in &page.kvs {
                let key =
                    String::from_utf8_lossy(entry.key.get(folder.len()..).unwrap_or_default());
                let change = entry.parse().and_then(|value| Change::decode(&key, value));
                saved.apply(change.context(format_args!("cannot use {:?} in etcd", self.prefix))?);
            }
            match page.kvs.last() {
                Some(last) if page.more && last.key >= from => {
                    from = [&last.key[..], b"\0"].concat()
                }
                _ => return Ok(saved),
            }
        }
    }

    fn get(&self, name: &str, deadline: Deadline) -> Result<Option<KeyValue>> {
        let request = wire::range(&self.key(name), b"", 1);
        Ok(self.gateway.call::<wire::Range>("kv/range", &request, deadline)?.kvs.pop())
    }

    fn key(&self, name: &str) -> Vec<u8> {
        format!("{}{name}", self.prefix).into_bytes()
    }
}
