//! What a node has done since it started, for monitoring.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use yonder_fabric::traffic::Histogram;

use crate::{LinkKind, TenantStatus, Traffic, Usage};

/// One node's counts at one moment. Sums only grow while its process lives.
///
/// Traffic is counted where it starts. What goes through shared memory passes no node, and is not counted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// Its name.
    pub node: String,
    /// Whether it is embedded in a program as a guest.
    pub guest: bool,
    /// How long it has run, by its own clock.
    pub uptime: Duration,
    /// The processor time of its whole process.
    pub cpu_time: Duration,
    /// Whether it is in touch with the directory.
    pub directory_up: bool,
    /// How many daemons are up, as far as it has heard.
    pub daemons_up: u64,
    /// The daemons that are down, by name.
    pub daemons_down: Vec<String>,
    /// What it holds.
    pub usage: Usage,
    /// Its traffic to each peer.
    pub links: Vec<LinkReport>,
    /// Its tenants, without their traffic by region.
    pub tenants: Vec<TenantStatus>,
}

/// The sums of all the connections of one kind that a node has made to one peer.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LinkReport {
    /// The peer's name, or `None` for all guests together.
    pub peer: Option<String>,
    /// TCP or verbs.
    pub kind: LinkKind,
    /// Whether they carry calls and messages, and not operations on memory. Each record that is sent
    /// then counts as an operation, and none is timed.
    pub calls: bool,
    /// What was posted.
    pub traffic: Traffic,
    /// The operations, or pieces of large ones, that were cancelled unsent or lost with a connection.
    pub failures: u64,
    /// From an operation's posting on the link until the node saw it succeed.
    pub latency: Latencies,
}

/// The durations of one operation in 31.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Latencies {
    /// Their sum.
    pub sum: Duration,
    /// `(above, up_to, count)` for each range that holds any, in order.
    pub buckets: Vec<(Duration, Duration, u64)>,
}

impl Latencies {
    pub(crate) fn of(histogram: &Histogram) -> Self {
        Self { sum: histogram.sum(), buckets: histogram.buckets().collect() }
    }
}
