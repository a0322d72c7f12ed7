//! Every control message, in version 1.
//!
//! They are encoded with postcard, so the order of fields and variants is the format. Changing it
//! takes a new version: see [`super::versions`].

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yonder_fabric::memory::Key;
use yonder_fabric::verbs::{Accepted, Endpoint, Loan, TrunkEndpoint};
use yonder_fabric::{Error, Result, error};

use super::{
    Changes, Commission, Deed, Entry, Errand, Kind, Listing, MoveId, Parcel, Party, Reached,
    RecordPage, RecordRequest, RegionRequest, Token,
};
use crate::lifecycle::{Description, Holding, Place, Record};
use crate::{
    About, Address, ClientId, Limits, LinkKind, RegionInfo, RegionOptions, Status, TenantStatus,
    Transport, Usage,
};

/// One life of one node. A restart or an expulsion makes a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u64);

/// Random, so that it says nothing of where the region is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RegionId(pub [u8; 16]);

/// One connection from one node to another, with the links and mappings that were made through it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionId(pub u64);

pub fn random_id() -> u64 {
    u64::from_ne_bytes(yonder_fabric::random())
}

/// A node's id, and its name for error messages.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRef {
    pub id: NodeId,
    #[serde(deserialize_with = "crate::names::shared")]
    pub name: Arc<str>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub node: NodeRef,
    pub address: String,
    pub pid: u32,
    pub guest: bool,
    pub transport: Transport,
    /// Equal for nodes that can reach each other's `local_socket`.
    pub host: Option<String>,
    /// The name of its socket in the abstract namespace.
    pub local_socket: String,
    pub memory_limit: u64,
    /// Whether it can hold durable regions.
    #[serde(default)]
    pub has_data: bool,
    pub load: Load,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    pub memory_used: u64,
    pub regions: u64,
    pub draining: bool,
    /// Rises with each report, since reports reach a node by more than one way.
    #[serde(default)]
    pub serial: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// Changes only when the directory starts with nothing saved.
    pub epoch: u64,
    pub up: Vec<Member>,
    pub down: Vec<Member>,
}

/// A name in the directory: `TENANT/NAME`.
pub type FullName = Arc<str>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Ask(u64, Request),
    Answer(u64, Result<Reply>),
    Notice(Notice),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Request {
    Hello(Hello),
    Directory(DirectoryRequest),
    Region(RegionRequest),
    Link(LinkRequest),
    /// With the time that the client will wait.
    Client(ClientRequest, Duration),
    /// To an attached client, with the descriptors of a pipe from a caller of its service.
    Arrive(Token, Party),
}

/// The first request on a connection, which says what it is for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Hello {
    /// `epoch` is set by a member that has been in before. Gives `Redirect`.
    Join { member: Box<Member>, epoch: Option<u64> },
    /// Ends any earlier session from the same node, which fences it.
    Session { from: NodeId, to: NodeId, id: SessionId },
    /// Turns the connection into a TCP link. Gives `Flag`: whether that is encrypted.
    Lane { session: SessionId, encrypt: bool },
    /// Gives `Attached`.
    Attach,
    /// As `Lane`, for the session's trunk.
    Trunk { session: SessionId, encrypt: bool },
    /// Gives `Redirect`, as `Join` would.
    Locate,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum DirectoryRequest {
    /// Renews the lease. Gives `Loads`, after all earlier changes of the view.
    Heartbeat,
    /// Adds the sender to a name's holders, unless the name is another region's.
    Claim(FullName, RegionId),
    Release(FullName, RegionId),
    /// Gives `Found`.
    Lookup(FullName),
    Leave,
    /// Gives `Kind`.
    Enlist(Box<(FullName, Kind, Entry)>),
    Delist(FullName, Address),
    /// Gives `Listing`.
    Find {
        name: FullName,
        tenant: Arc<str>,
    },
    /// Gives a page of `Listings`.
    Services {
        tenant: Arc<str>,
        after: Option<FullName>,
    },
    /// For this tenant.
    Records(Arc<str>, RecordRequest),
    /// Gives `Flag`, after all earlier changes of the view. Unlike a heartbeat's, a no is never stale.
    IsMember(NodeId),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum LinkRequest {
    /// Brings a presence, and gives the descriptors of the table and the pool. No tenant means a node.
    MapPool {
        pool: u64,
        tenant: Option<Arc<str>>,
    },
    /// To the protection domain of that number. Gives `Accepted`.
    QueuePair(Endpoint, u32),
    /// Answered after the `Loan` notice.
    Lend(Key),
    /// From the holder. Answered when no work on these extents remains.
    Recall(Vec<Key>),
    /// Gives `Usage`.
    Usage,
    /// Gives `Trunk`.
    Trunk(TrunkEndpoint),
    /// With no `pipe` on the trunk, the answer brings the descriptors of rings. Gives `Party`.
    OpenPipe {
        service: u64,
        caller: Party,
        pipe: Option<u32>,
    },
    /// Gives `Key`: the client's pass for this node's pools.
    Pass(Party),
    /// Answered when the client, or the node that it stands for, can no longer touch this node's memory.
    Bar(ClientId),
    /// To the client's own node. Answered when none of its work can take effect.
    EndClient {
        client: ClientId,
        tenant: Option<Arc<str>>,
    },
    /// To the client's own node. Answered when it has ended.
    AwaitEnd(ClientId),
    Commission(Box<Commission>),
    /// Answered when the client's commissions here can have no more effect.
    AwaitCommissions(ClientId),
    SetLimits(Arc<str>, Limits),
    /// Gives `Tenants`: all, or only this one.
    Tenants(Option<Arc<str>>),
    /// From the source of a move. Answered when no work by an older route will be sent.
    Moved(Arc<Record>),
    /// Gives `Reports`, with the node's own.
    Report,
    /// Gives `Findings`, within about this time.
    Diagnose(Duration),
    /// Gives `Parcel`: memory to test the link on.
    Probe,
    /// Gives `About`.
    About,
    /// The sender has given up on the queue pair that it offered with this end.
    DropQueuePair(Endpoint),
    /// Answered when these runs of a durable region are on the disk.
    Persist {
        region: RegionId,
        tenant: Arc<str>,
        runs: Vec<Holding>,
    },
}

/// From an attached client, which is not trusted.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum ClientRequest {
    /// Gives `Opened`. With `buffer`, that becomes the region.
    Create {
        size: u64,
        options: RegionOptions,
        buffer: Option<u32>,
    },
    /// Gives `Opened`.
    Open(String),
    Close(u64),
    FreeNamed(String),
    /// `other` is the destination of a copy.
    Deed {
        handle: u64,
        deed: Deed,
        other: Option<u64>,
    },
    /// Gives a page of `Regions`.
    List(Option<RegionId>),
    /// Gives `Status`.
    Status,
    /// Gives `Addresses`.
    JoinAddresses,
    /// Gives `Binding`.
    Bind {
        handle: u64,
        /// With the version of the description that numbers it.
        extent: (u64, u32),
        nic_atomics: bool,
    },
    /// As [`LinkRequest::MapPool`].
    MapPool {
        session: SessionId,
        pool: u64,
    },
    /// Gives a channel's descriptors.
    Channel(SessionId, u64),
    /// Gives `Buffer`.
    Buffer(u64),
    DropBuffer(u32),
    /// Answered when work that was lost on the way to the node can no longer happen.
    Fence(NodeRef),
    Errand(Errand),
    /// Gives `Reached`, and the descriptors of a pipe.
    Dial(Address),
    /// Gives `Parcel`.
    Lend {
        token: Token,
        buffer: u32,
        range: std::ops::Range<u64>,
        writable: bool,
    },
    /// Gives `Opened`.
    Borrow(NodeId, Parcel),
    /// Gives `Opened`, for pages of the memory file that comes with it.
    Share(std::ops::Range<u64>, RegionOptions),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// From the directory, first; then `Up` and `Down`.
    View(View),
    Up(Member),
    Down(NodeId),
    /// To the directory whenever it changes, and to a peer before an answer about a region.
    Load(Load),
    /// To the directory, after joining: the names that the member holds.
    Announce {
        names: Vec<(FullName, RegionId)>,
        last: bool,
    },
    Loan(Loan),
    /// To attached clients: the mappings and channels made through a session are gone.
    Withdrawn(SessionId),
    /// To the directory, before the last `Announce`: the member's services, and its users of locks.
    Enlisted(Vec<(FullName, Kind, Entry)>),
    /// To an attached client: one that it watches has ended.
    Ended(Token),
    /// To an attached client, as the last word.
    Fenced,
    /// To attached clients: this region's extents must be bound again.
    Moved(RegionId),
}

/// The entries of one page of a listing, unless it is the last.
pub const PAGE_LEN: usize = 1024;

/// Where a mappable block is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub pool: u64,
    pub offset: u64,
}

/// How an attached client reaches an extent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Binding {
    Mapped { session: SessionId, location: Location, key: Key, pass: Key },
    Channel { session: SessionId, lanes: u64, kind: LinkKind, encrypted: bool, grant: Key },
}

macro_rules! replies {
    ($($(#[$doc:meta])* $variant:ident($type:ty),)*) => {
        #[derive(Debug, Clone, Serialize, Deserialize)]
        pub enum Reply {
            $($(#[$doc])* $variant($type),)*
        }

        $(
            impl From<$type> for Reply {
                fn from(value: $type) -> Self {
                    Self::$variant(value)
                }
            }

            impl TryFrom<Reply> for $type {
                type Error = Error;

                fn try_from(reply: Reply) -> Result<Self> {
                    match reply {
                        Reply::$variant(value) => Ok(value),
                        _ => Err(error!(Incompatible, "the answer is not {}", stringify!($variant))),
                    }
                }
            }
        )*
    };
}

replies! {
    Done(()),
    /// The directory's address, from a member that doesn't serve it.
    Redirect(Option<String>),
    Flag(bool),
    /// With the node's name.
    Attached((Party, Arc<str>)),
    Loads(Vec<(NodeId, Load)>),
    Found(Option<(RegionId, Vec<NodeRef>)>),
    Record(Arc<Record>),
    Places(Vec<Place>),
    Regions(Vec<(RegionId, RegionInfo)>),
    Accepted(Accepted),
    Usage(Usage),
    /// A handle's number and what it is a handle of.
    Opened((u64, Description)),
    Status(Status),
    Addresses(Vec<String>),
    Binding(Binding),
    /// The buffer's number, and how to map it.
    Buffer((u32, SessionId, Location)),
    Kind(Kind),
    Listing(Option<Listing>),
    Listings(Vec<(FullName, Listing)>),
    Trunk(TrunkEndpoint),
    Party(Party),
    Key(Key),
    Address(Address),
    Reached(Reached),
    Parcel(Parcel),
    /// Whether the node had a part, and the nodes that it knows to have one or to be getting one.
    Holders((bool, Vec<NodeRef>)),
    Bytes(u64),
    /// How many parts the node has, and one of them.
    Remaining((u64, Option<Arc<Record>>)),
    Description(Description),
    Info((Option<RegionInfo>, Description)),
    Tenants(Vec<TenantStatus>),
    Limits(Limits),
    Records(RecordPage),
    /// The version that was written or deleted.
    Written(Option<u64>),
    Changes(Changes),
    Reports(Vec<crate::Report>),
    Findings(Vec<crate::Finding>),
    About(About),
}

macro_rules! requests {
    ($($variant:ident($type:ty)),*) => {$(
        impl From<$type> for Request {
            fn from(request: $type) -> Self {
                Self::$variant(request)
            }
        }
    )*};
}

requests!(Hello(Hello), Directory(DirectoryRequest), Region(RegionRequest), Link(LinkRequest));

/// Who is owed an answer. State machines pass it through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asker {
    Remote {
        connection: u64,
        number: u64,
    },
    /// A task of this node's own coordinator.
    Task(u64),
    /// A move of which this node is the source.
    Mover(RegionId, MoveId),
}
