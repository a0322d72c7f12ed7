//! The public API, on every link and for both kinds of client.

mod atomics;
mod bad_input;
mod batches;
mod buffers;
mod concurrency;
mod costs;
mod deadlines;
mod futures;
mod interrupts;
mod lifetimes;
mod model;
mod names;
mod placement;
mod services;
mod stale;
mod sync;
mod transfers;
