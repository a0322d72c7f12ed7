//! A cluster inside the test program, for the fuzz targets whose inputs go to real nodes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tempfile::TempDir;
use yonder_fabric::wait::Deadline;

use super::{Node, Shared};
use crate::protocol::Parcel;
use crate::{Buffer, Client, NodeOptions, TenantOptions, Transport};

/// The tenant that sends the inputs. It has a socket of its own at each node.
pub const STRANGER: &str = "stranger";
/// What fills the memory that it must never see or change.
pub const SECRET: u8 = 0xee;
/// Only a hang takes this long.
pub const AGES: Duration = Duration::from_secs(30);
/// What is allowed for work that an input has made hopeless.
pub const BRIEFLY: Duration = Duration::from_millis(100);

/// The daemons `n1` and `n2`, joined by TCP on loopback.
pub struct Cluster {
    // The directory's node goes last.
    n2: Node,
    n1: Node,
    dir: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let start = |name, join| {
            let stranger =
                TenantOptions { socket_dir: Some(dir.path().join(STRANGER)), ..Default::default() };
            let options = NodeOptions {
                dir: dir.path().join("nodes"),
                join,
                transport: Transport::Tcp,
                memory: Some(16 << 20),
                tenants: [(STRANGER.into(), stranger)].into(),
                ..NodeOptions::daemon(name)
            };
            Node::start(options).unwrap()
        };
        let n1 = start("n1", vec![]);
        Self { n2: start("n2", vec![n1.address().into()]), n1, dir }
    }

    pub fn nodes(&self) -> [&Arc<Shared>; 2] {
        [&self.n1.0.shared, &self.n2.0.shared]
    }

    /// A client of `n1`, for the tenant of this process's user.
    pub fn operator(&self) -> Client {
        self.n1.client().with_timeout(AGES)
    }

    /// A client of `n1`, for [`STRANGER`].
    pub fn stranger(&self) -> Client {
        Client::embedded(self.nodes()[0], Some(self.n1.clone()), STRANGER.into()).with_timeout(AGES)
    }

    pub fn strangers_dir(&self) -> PathBuf {
        self.dir.path().join(STRANGER)
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).unwrap()
}

/// A buffer of secrets, in whose middle lie two parcels: one of ones to read, and one to write.
pub struct Lent {
    pub parcels: [Parcel; 2],
    buffer: Buffer,
}

impl Lent {
    pub fn by(client: &Client) -> Self {
        let mut buffer = client.buffer(1024).unwrap();
        buffer.fill(SECRET);
        buffer[256..768].fill(1);
        let parcels = [(256..512, false), (512..768, true)].map(|(range, writable)| {
            let token = client.core.switchboard.token();
            client
                .core
                .backend
                .lend(token, &buffer, range, writable, Deadline::after(AGES))
                .unwrap()
        });
        Self { parcels, buffer }
    }

    pub fn check(&self) {
        assert!(self.buffer[..256] == [SECRET; 256] && self.buffer[768..] == [SECRET; 256]);
        assert!(self.buffer[256..512] == [1; 256], "a parcel for reading has been written");
    }
}
