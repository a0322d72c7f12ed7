//! The control messages that concern services, parcels and the ends of clients, in version 1.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use yonder_fabric::memory::Key;

use super::{FullName, Location, NodeId, NodeRef, RecordRequest};
use crate::{Address, ClientId, Limits, LinkKind, Plot};

/// A client's own number for something that its node keeps for it, until [`Errand::Release`].
pub type Token = u64;

/// What a client asks of its node in the same words, whether it is embedded or attached.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Errand {
    /// Gives `Address`.
    Serve(Token, ServiceSpec),
    /// Enters the client among the users of a lock or barrier. Gives `Kind`.
    Join(Token, String),
    /// Leads to [`super::Notice::Ended`].
    Watch(Token, ClientId),
    /// Gives `Flag`, which is false for a parcel that a paused thread may yet touch.
    Release(Token),
    /// Gives `Listing`.
    Find(FullName),
    /// Gives a page of `Listings`.
    Services(Option<FullName>),
    Fence(ClientId),
    /// Gives `Tenants`.
    Tenants,
    /// Gives `Limits`.
    Limits(String),
    SetLimits(String, Limits),
    /// Gives `Bytes`, which falls with progress and is 0 at the end.
    Drain(String),
    Records(RecordRequest),
    /// Gives `Reports`.
    Reports,
    /// Gives `Findings`, from the node of that name.
    Diagnose(String),
    /// Enters the client among the holders of a segment's addresses. Gives `Kind`.
    Stake(Token, String, Plot),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ServiceSpec {
    pub name: Option<String>,
    pub group: bool,
    pub admits: Admits,
}

/// The tenants that may reach a service besides its own, or `None` for all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Admits(pub Option<Vec<String>>);

impl Default for Admits {
    fn default() -> Self {
        Self(Some(vec![]))
    }
}

impl Admits {
    /// A client checks this too, as a request that is too long would cost it its connection.
    pub fn check(&self) -> crate::Result<()> {
        const MOST_TENANTS: usize = 256;
        const MOST_TENANT_BYTES: usize = 4 << 10;
        let tenants = self.0.as_deref().unwrap_or_default();
        if tenants.len() > MOST_TENANTS
            || tenants.iter().map(String::len).sum::<usize>() > MOST_TENANT_BYTES
        {
            return Err(yonder_fabric::error!(
                InvalidInput,
                "a service can admit {MOST_TENANTS} tenants by name, in {MOST_TENANT_BYTES} bytes"
            ));
        }
        tenants.iter().try_for_each(|tenant| crate::names::check_name(tenant))
    }

    pub fn includes(&self, tenant: &str) -> bool {
        self.0.as_ref().is_none_or(|tenants| tenants.iter().any(|other| other == tenant))
    }
}

/// What stands under a name in the directory, for as long as it has entries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub kind: Kind,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Sole,
    Group,
    /// A lock or barrier, whose entries are its users. The first one's proposal holds.
    Kept(Home),
    /// A segment, whose entries are its owner and those who are handing it over or taking it.
    Plot(Plot),
}

impl Kind {
    pub fn is_service(&self) -> bool {
        matches!(self, Self::Sole | Self::Group)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Home {
    pub node: NodeRef,
    /// From the directory's clock, in nanoseconds. Fencing numbers start above it.
    pub stamp: u64,
    /// The nodes that went with users of an earlier lock of this name, and are to be fenced first.
    pub unfenced: Vec<NodeId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub address: Address,
    pub client: ClientId,
    pub node_name: Arc<str>,
    pub admits: Admits,
}

/// A client as its node vouches for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Party {
    pub id: ClientId,
    pub tenant: Arc<str>,
}

/// What a caller learns of a pipe that it has opened.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reached {
    pub server: Party,
    pub link: LinkKind,
    pub encrypted: bool,
    /// The session to the server's node, if the pipe is rings and so does not end with that by itself.
    pub tied_to: Option<super::SessionId>,
}

/// Memory that a client has lent to whoever it gives this to.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    pub key: Key,
    pub len: u64,
    /// Of use only to the same tenant.
    pub location: Option<Location>,
}

impl Errand {
    /// The token under which it leaves something at the node.
    pub fn token(&self) -> Option<Token> {
        match *self {
            Self::Serve(token, _)
            | Self::Join(token, _)
            | Self::Watch(token, _)
            | Self::Stake(token, ..) => Some(token),
            _ => None,
        }
    }
}
