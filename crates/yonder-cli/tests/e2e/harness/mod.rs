//! What all the tests share. Nothing that it starts or makes outlives the test process.

#[macro_use]
mod matrix;

mod actor;
mod check;
mod cluster;
mod counts;
mod data;
mod door;
mod echo;
mod etcd;
mod machine;
mod network;
mod process;
mod proxy;
mod rig;
mod router;
mod scratch;
pub mod steps;

pub use actor::{Actor, Parent, Script};
pub use check::{
    PATIENCE, assert_mentions, assert_same, eventually, fails, refused, until, within_patience,
};
pub use cluster::Cluster;
pub use counts::{allocations, system_calls};
pub use data::{KIB, MIB, book, contents, noise, rng, word};
pub use door::{Door, Kind, Link};
pub use echo::{Echo, echo, who};
pub use etcd::Etcd;
pub use machine::{
    NOBODY, become_user, forbid_userfaultfd, in_guest, notice, scaled, skip, verbs_device,
};
pub use network::Network;
pub use process::{Outcome, Process, is_running};
pub use proxy::Proxy;
pub use rig::{Rig, Setup, await_zero, memory_used, names, usage};
pub use router::Router;
pub use scratch::{Cleanup, Scratch, SmallDisk, binary};
