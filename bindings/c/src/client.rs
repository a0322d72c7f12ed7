//! Making clients, and what they know of themselves.

use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use yonder::{AttachOptions, Client, ClientId, Encryption, Node, NodeOptions, Transport};

use crate::arguments::{In, Out, Text, choose, retimed, timeout, unknown};
use crate::error::{Result, guard, yonder_status_t};
use crate::handle::{self, Handle, yonder_client_t};

/// A kind of link.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum yonder_link_t {
    /// In options, the best that works. In a report, none.
    YONDER_LINK_AUTO = 0,
    YONDER_LINK_SHM = 1,
    YONDER_LINK_TCP = 2,
    YONDER_LINK_VERBS = 3,
}

/// When data that travels over TCP is encrypted.
#[repr(u32)]
#[expect(dead_code, reason = "C passes these as numbers")]
pub enum yonder_encryption_t {
    /// Everywhere but on loopback.
    YONDER_ENCRYPT_AUTO = 0,
    YONDER_ENCRYPT_ALWAYS = 1,
    YONDER_ENCRYPT_NEVER = 2,
}

/// One client of one cluster. It can be compared with `memcmp`, and sent to other processes.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct yonder_client_id_t {
    pub bytes: [u8; 16],
}

/// Which daemon to attach to.
#[repr(C)]
pub struct yonder_attach_options_t {
    pub struct_size: usize,
    /// The cluster's local folder, by default `$YONDER_DIR` or the user's own.
    pub dir: Text,
    /// The daemon's name, by default the first that is live.
    pub via: Text,
    /// How long to keep trying while no daemon is there, or one is still starting. By default it
    /// tries once.
    pub wait_us: i64,
}

/// How to start a guest node.
#[repr(C)]
pub struct yonder_embed_options_t {
    pub struct_size: usize,
    /// The cluster's local folder, by default `$YONDER_DIR` or the user's own.
    pub dir: Text,
    /// The node's name, by default a random one.
    pub name: Text,
    /// The `HOST:PORT` to listen on, by default a free port on loopback.
    pub listen: Text,
    /// The `HOST` or `HOST:PORT` that peers dial, where that differs.
    pub advertise: Text,
    /// The addresses of any members. With none, it asks a daemon in `dir`.
    pub join: In<Text>,
    pub join_count: usize,
    /// The cluster key, by default `key` in `dir`.
    pub key_file: Text,
    /// The most bytes of regions and buffers to hold, by default a quarter of the host's memory.
    pub memory: u64,
    /// The RDMA device, by default the one with the best GID on an active port.
    pub device: Text,
    /// A `yonder_link_t`. A named one fails where it can't be had.
    pub transport: u32,
    /// A `yonder_encryption_t`.
    pub encryption: u32,
    /// The sockets or queue pairs to each peer, from 1 (the default) to 4.
    pub connections: u32,
    /// The device's port, counted from 1.
    pub port: u32,
    /// The largest RDMA packet, from 256 to 4096.
    pub mtu: u32,
    /// The traffic class that a lossless RoCE fabric expects.
    pub traffic_class: u8,
    /// Not 0 if `gid_index` is to be used.
    pub has_gid_index: u8,
    pub gid_index: u16,
    /// Lets it hold durable regions, whose files it keeps in the folder of its `name` under this one.
    pub data: Text,
}

impl From<ClientId> for yonder_client_id_t {
    fn from(id: ClientId) -> Self {
        Self { bytes: id.to_bytes() }
    }
}

impl From<Option<yonder::LinkKind>> for yonder_link_t {
    fn from(link: Option<yonder::LinkKind>) -> Self {
        match link {
            Some(yonder::LinkKind::Shm) => Self::YONDER_LINK_SHM,
            Some(yonder::LinkKind::Tcp) => Self::YONDER_LINK_TCP,
            Some(yonder::LinkKind::Verbs) => Self::YONDER_LINK_VERBS,
            _ => Self::YONDER_LINK_AUTO,
        }
    }
}

impl yonder_embed_options_t {
    fn read(&self) -> Result<NodeOptions> {
        let byte = |value: u32, what| u8::try_from(value).map_err(|_| unknown(what, value));
        let transports = [Transport::Auto, Transport::Shm, Transport::Tcp, Transport::Verbs];
        let encryptions = [Encryption::Auto, Encryption::Always, Encryption::Never];
        let mut node = NodeOptions::guest();
        node.dir = self.dir.path().unwrap_or(node.dir);
        node.name = self.name.owned("name")?.unwrap_or(node.name);
        node.listen = self.listen.owned("listen")?.unwrap_or(node.listen);
        node.advertise = self.advertise.owned("advertise")?;
        // SAFETY: the count came with the list.
        node.join = unsafe { self.join.strings(self.join_count, "join") }?;
        node.key_file = self.key_file.path();
        node.memory = Some(self.memory).filter(|&bytes| bytes != 0);
        node.data = self.data.path();
        node.transport = choose(self.transport, "transport", &transports)?;
        node.encryption = choose(self.encryption, "encryption", &encryptions)?;
        node.connections = self.connections.max(1) as usize;
        node.verbs.device = self.device.owned("device")?;
        node.verbs.port = Some(byte(self.port, "port")?).filter(|&port| port != 0);
        node.verbs.mtu = Some(self.mtu).filter(|&mtu| mtu != 0);
        node.verbs.traffic_class = self.traffic_class;
        if self.has_gid_index != 0 {
            node.verbs.gid_index = Some(byte(self.gid_index.into(), "gid_index")?);
        }
        Ok(node)
    }
}

fn open(client: Out<yonder_client_t>, make: impl FnOnce() -> Result<Client>) -> yonder_status_t {
    guard(|| {
        handle::prepare();
        log_if_asked();
        client.fill("client", || Ok(yonder_client_t { id: yonder_client_t::issue(make()?)? }))
    })
}

/// A C program cannot subscribe to `tracing`, so the variable that the daemon heeds does that.
fn log_if_asked() {
    use tracing_subscriber::{filter::Targets, fmt, prelude::*};
    // It waits for no other thread, which a fork may have left behind.
    static ASKED: AtomicBool = AtomicBool::new(false);
    if ASKED.swap(true, Relaxed) {
        return;
    }
    let setting = std::env::var("YONDER_LOG").ok().filter(|setting| !setting.is_empty());
    if let Some(filter) = setting.and_then(|setting| setting.parse::<Targets>().ok()) {
        let layer = fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
        let _ = tracing_subscriber::registry().with(layer).with(filter).try_init();
    }
}

/// The version of the library that is running, as `YONDER_VERSION` is that of this header.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Attaches to a daemon of this host. The tenant is this process's Unix user.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_attach(
    options: In<yonder_attach_options_t>,
    client: Out<yonder_client_t>,
) -> yonder_status_t {
    open(client, || {
        // SAFETY: it is an option struct.
        let given = unsafe { options.options(3 * size_of::<usize>()) }?;
        let mut options = AttachOptions::default();
        (options.dir, options.via) = (given.dir.path(), given.via.owned("via")?);
        options.wait = timeout(given.wait_us)?.unwrap_or_default();
        Ok(Client::attach(&options)?)
    })
}

/// Starts a guest node in this process, and makes a client of it. That is faster across hosts, but
/// needs the cluster key. The node stops when the client and all that came of it are closed.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_embed(
    options: In<yonder_embed_options_t>,
    client: Out<yonder_client_t>,
) -> yonder_status_t {
    open(client, || {
        // SAFETY: it is an option struct.
        let given = unsafe { options.options(13 * size_of::<usize>()) }?;
        Ok(Node::start(given.read()?)?.client())
    })
}

/// Makes a new client in place of one that has been fenced, or whose daemon has stopped. It enters
/// the cluster as that one did and has the same timeout, up to which it waits for its node to be back.
///
/// It has a new identity, and none of the old one's handles. Those must still be closed, as must
/// `client`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_reconnect(
    client: yonder_client_t,
    fresh: Out<yonder_client_t>,
) -> yonder_status_t {
    open(fresh, || Ok(client.get()?.reconnect()?))
}

/// Another handle of the same client, with another limit on the time of each call. That is 10 s at
/// first. The handles that it makes inherit the limit.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_client_with_timeout(
    client: yonder_client_t,
    timeout_us: i64,
    other: Out<yonder_client_t>,
) -> yonder_status_t {
    open(other, || retimed(&*client.get()?, timeout_us, Client::with_timeout))
}

/// The identity by which services, watches and fences know a client.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_client_id(
    client: yonder_client_t,
    id: Out<yonder_client_id_t>,
) -> yonder_status_t {
    guard(|| id.fill("id", || Ok(client.get()?.id().into())))
}

/// The tenant that a client acts for. `YONDER_NAME_SIZE` is room enough.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_client_tenant(
    client: yonder_client_t,
    text: Out<c_char>,
    room: usize,
) -> yonder_status_t {
    // SAFETY: the room came with the pointer.
    guard(|| unsafe { text.set_text(room, client.get()?.tenant()) })
}

/// The name of a client's node. `YONDER_NAME_SIZE` is room enough.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_client_node_name(
    client: yonder_client_t,
    text: Out<c_char>,
    room: usize,
) -> yonder_status_t {
    // SAFETY: the room came with the pointer.
    guard(|| unsafe { text.set_text(room, client.get()?.node_name()) })
}

/// Waits until none of a client's earlier reads, writes and atomics can still take effect: those
/// that timed out or lost their link, and those that were closed while pending.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_settle(client: yonder_client_t) -> yonder_status_t {
    guard(|| Ok(client.get()?.settle()?))
}

/// Moves every region off a node while they are in use. Only the operator may.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_drain(client: yonder_client_t, node: Text) -> yonder_status_t {
    guard(|| Ok(client.get()?.drain(node.get("node")?)?))
}

/// Closes a handle. The client ends once all that came of it is closed too.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_client_close(client: yonder_client_t) -> yonder_status_t {
    guard(|| client.close())
}
