//! Counting and pacing what tenants send through a node.
//!
//! All of it happens at the sender, as in LITE: a holder's NIC can neither see nor slow a tenant.

mod arbiter;
mod counters;
mod gauge;
mod governor;
mod meter;
mod toll;
mod turnstile;

pub use arbiter::Arbiter;
pub use counters::Counters;
pub use gauge::{Count, Gauge, Histogram};
pub(crate) use gauge::{Sampler, Stamp};
pub use governor::Governor;
pub use meter::{Ledger, Meter, Rules, Tally, Witness};
pub use toll::Toll;
pub use turnstile::{Hold, Turnstile};

/// The largest request of an attached client, so that small ones can pass a large transfer.
pub const SLICE_BYTES: usize = 128 << 10;
