//! Deaths, fences, locks and barriers.
//!
//! A lock or barrier lives on one daemon, whose warden keeps its queue. Clients reach the warden by
//! ordinary calls, and a lock's word by atomics.

mod barrier;
mod barrier_state;
mod death;
#[cfg(test)]
mod fuzz;
mod lock;
pub(crate) mod lock_state;
pub(crate) mod pleas;
mod seat;
mod warden;
pub(crate) mod warden_state;

pub use barrier::Barrier;
pub use death::Death;
pub use lock::{Lock, LockGuard};
pub(crate) use warden::start_warden;
