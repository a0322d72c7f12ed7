//! What programs choose about a service, and what the directory reports of one.

use serde::{Deserialize, Serialize};

use crate::ClientId;
use crate::protocol::{Admits, Entry, Kind, Listing, ServiceSpec};

/// How to start a [`Service`](crate::Service). By default only its own tenant can reach it.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ServiceOptions {
    pub(super) spec: ServiceSpec,
    pub(super) max_len: Option<u64>,
}

impl ServiceOptions {
    /// A service with no name, which is reached by its address.
    pub fn new() -> Self {
        Self::default()
    }

    /// The only service of its name.
    pub fn named(name: &str) -> Self {
        Self {
            spec: ServiceSpec { name: Some(name.into()), ..ServiceSpec::default() },
            max_len: None,
        }
    }

    /// One of any number of members of a group, which exists while it has one.
    pub fn group(name: &str) -> Self {
        let mut options = Self::named(name);
        options.spec.group = true;
        options
    }

    /// Admits these tenants too, up to 256 in all.
    pub fn allow<S: Into<String>>(mut self, tenants: impl IntoIterator<Item = S>) -> Self {
        if let Some(admitted) = &mut self.spec.admits.0 {
            admitted.extend(tenants.into_iter().map(Into::into));
        }
        self
    }

    /// Admits every tenant.
    pub fn allow_all(mut self) -> Self {
        self.spec.admits = Admits(None);
        self
    }

    /// Refuses requests of more than this many bytes, before anything of them is pulled.
    pub fn max_len(self, bytes: u64) -> Self {
        Self { max_len: Some(bytes), ..self }
    }
}

/// One entry of [`Client::services`](crate::Client::services).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServiceInfo {
    /// Its name.
    pub name: String,
    /// Its owner.
    pub tenant: String,
    /// Whether it is a group.
    pub group: bool,
    /// The service, or the group's members in the order of their joining.
    pub members: Vec<MemberInfo>,
}

/// One running service.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemberInfo {
    /// The node of its client.
    pub node: String,
    /// The client that runs it.
    pub client: ClientId,
    /// The tenants that it admits besides its own, or `None` for all. Another tenant sees only itself.
    pub allowed: Option<Vec<String>>,
}

impl ServiceInfo {
    pub(super) fn new(full_name: &str, listing: Listing, reader: &str) -> Self {
        let (tenant, name) = full_name.split_once('/').unwrap_or((reader, full_name));
        let member = |entry: Entry| MemberInfo {
            node: entry.node_name.to_string(),
            client: entry.client,
            allowed: entry.admits.0,
        };
        let members = listing.entries.into_iter().map(member).collect();
        Self {
            name: name.into(),
            tenant: tenant.into(),
            group: listing.kind == Kind::Group,
            members,
        }
    }
}
