//! A shared, atomic log whose nodes run no log code: writers, readers and the cleaner work on plain
//! regions of [`yonder`]. It follows LITE-Log (Tsai and Zhang, SOSP 2017).
//!
//! ```no_run
//! use yonder_log::Log;
//!
//! let log = Log::create(&yonder::attach()?, "orders", 64 << 20)?;
//! log.commit(["debit 7", "credit 7"])?;
//!
//! let mut reader = log.read();
//! while let Some(entry) = reader.next_entry()? {
//!     println!("{}: {:?}", entry.position, entry.bytes);
//! }
//! log.trim(reader.position())?;
//! # Ok::<(), yonder::Error>(())
//! ```

/// Follows each step of a protocol in the program's log, at the level `trace`.
macro_rules! step {
    ($name:expr) => {
        tracing::trace!(target: "yonder_log::step", step = $name)
    };
}

mod chunk;
mod cleaner;
mod control;
#[cfg(test)]
mod fuzz;
mod holes;
mod life;
mod log;
mod mark;
mod reader;
mod record;
mod ring;
#[cfg(test)]
mod samples;
mod search;
mod writer;

pub use log::{Log, LogOptions};
pub use reader::{Entry, Reader};
