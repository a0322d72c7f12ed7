//! What a benchmark does, and what it reports.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use yonder::{Atomics, LinkKind};

use super::rig::Rig;
use super::timing::Timing;
use super::{lock, memory, service};
use crate::units;

const LARGE: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Read,
    Write,
    FetchAdd,
    Rpc,
    Message,
    Lock,
}

impl Operation {
    pub fn needs_server(self) -> bool {
        matches!(self, Self::Rpc | Self::Message)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::FetchAdd => "fetch-add",
            Self::Rpc => "rpc",
            Self::Message => "message",
            Self::Lock => "lock",
        })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Work {
    pub operation: Operation,
    pub size: usize,
    pub depth: u32,
    pub atomics: Atomics,
}

/// What an operation's benchmark found.
pub struct Outcome {
    pub link: LinkKind,
    pub encrypted: bool,
    /// Each timed call is one lap: `in_flight` operations, and so also one operation's latency.
    pub laps: Timing,
    pub in_flight: u32,
    pub work_requests_per_op: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub operation: String,
    pub size: usize,
    pub depth: u32,
    pub attached: bool,
    pub link: String,
    pub encrypted: bool,
    pub mean_us: f64,
    pub p50_us: f64,
    pub p99_us: f64,
    pub ops_per_s: f64,
    pub bytes_per_s: f64,
    /// Above 1, the percentiles are those of the means of this many latencies.
    pub timed_in_groups_of: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_requests_per_op: Option<f64>,
}

impl Work {
    pub fn is_about_latency(&self) -> bool {
        self.size < LARGE && self.depth == 1
    }

    /// Bandwidth for large operations, a rate for overlapping ones, and otherwise latency.
    pub fn speed(&self, ops_per_s: f64) -> String {
        if self.size >= LARGE {
            units::bandwidth(ops_per_s * self.size as f64)
        } else if self.depth > 1 {
            units::rate(ops_per_s)
        } else {
            units::time(1.0 / ops_per_s)
        }
    }

    pub fn measure(&self, rig: &Rig, duration: Duration) -> Result<Report> {
        let Outcome { link, encrypted, laps, in_flight, work_requests_per_op } =
            match self.operation {
                Operation::Read => memory::read(self, rig, duration)?,
                Operation::Write => memory::write(self, rig, duration)?,
                Operation::FetchAdd => memory::fetch_add(self, rig, duration)?,
                Operation::Rpc => service::rpc(self, rig, duration)?,
                Operation::Message => service::message(self, rig, duration)?,
                Operation::Lock => lock::uncontended(rig, duration)?,
            };
        let ops_per_s = laps.calls_per_s() * f64::from(in_flight);
        Ok(Report {
            operation: self.operation.to_string(),
            size: self.size,
            depth: self.depth,
            attached: rig.attached,
            link: link.to_string(),
            encrypted,
            mean_us: 1e6 / laps.calls_per_s(),
            p50_us: laps.quantile_us(0.5),
            p99_us: laps.quantile_us(0.99),
            ops_per_s,
            bytes_per_s: ops_per_s * self.size as f64,
            timed_in_groups_of: laps.group,
            work_requests_per_op,
        })
    }
}
