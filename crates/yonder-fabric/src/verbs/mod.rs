//! The verbs link: one-sided operations over reliable connections, through the system's libibverbs.

mod device;
mod loans;
mod loopback;
mod port;
mod queue_pair;
mod requester;
mod responder;
mod sys;
mod trunk;

pub(crate) use device::Registration;
pub use device::{Counts, Device};
pub use loans::{Loan, Loans};
pub use port::{Choice, VerbsOptions, choice, load_library};
pub use queue_pair::Endpoint;
pub use requester::Dialling;
pub use responder::{Accepted, Responder};
pub use trunk::{TrunkEnd, TrunkEndpoint};

/// How many `cpu` atomics one queue pair may have outstanding. Each end keeps that many receives
/// posted, so neither is ever caught without one.
const ASKS: usize = 32;
/// The room for one request or reply.
const MESSAGE_BYTES: usize = 64;
