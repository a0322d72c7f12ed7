//! A node's memory, and the means by which other processes of its host map it.

mod allocator;
mod extents;
#[cfg(test)]
mod fuzz;
mod guest_file;
mod mapping;
pub mod paged;
mod pool;
mod pools;
mod presence;
pub(crate) mod raw;
mod table;
mod tether;
mod window;

pub(crate) use extents::Held;
pub use extents::{Extents, Key, Retired};
use guest_file::GuestFile;
pub use mapping::Mapping;
pub use pool::{Block, Pool};
pub use pools::{Pools, PoolsUsage};
pub(crate) use presence::forget_line;
pub use presence::{Presence, Visitors};
pub use table::TableView;
pub use tether::{FarEnd, Tether};
pub use window::{PoolView, Window};

/// Extents start and end at multiples of this, so that no atomic word or cache line spans two.
pub const ALIGNMENT: u64 = 64;
