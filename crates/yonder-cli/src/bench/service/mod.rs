//! The benchmarks of calls and messages, which need a server in another process.
//!
//! The server has four services, each with a thread, of which a benchmark keeps one busy. The echo
//! replies to a call with the call's bytes. The sink takes messages of one item into a window, and
//! answers a call of no items with a [`Tally`]. The third is that of [`Values`], and the fourth
//! transfers segments.

mod measure;
mod serve;
mod server;
mod values;

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

pub use self::measure::{CpuShares, cpu_shares, message, paced, rpc};
pub use self::serve::{ServeArgs, serve};
pub use self::server::Server;
pub use self::values::{MAX_KEY_LEN, MAX_VALUE_LEN, MIN_KEY_LEN, Values};

/// What the server has seen since its last tally.
#[derive(Serialize, Deserialize)]
struct Tally {
    messages: u64,
    /// Whether the window holds the pattern that messages carry.
    intact: bool,
    /// Since the start of its process.
    cpu_time: Duration,
}

/// The name of the echo that `bench serve` runs on or beside `node`.
fn echo_name(node: &str) -> String {
    format!("bench@{node}")
}

fn sink_name(echo: &str) -> String {
    format!("{echo}:sink")
}

fn values_name(echo: &str) -> String {
    format!("{echo}:values")
}

/// The processor time of all this process's threads.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
