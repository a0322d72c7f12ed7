//! MapReduce over regions, with word count.
//!
//! A job is a type that implements [`MapReduce`]. Its workers [`register`] it, and its master calls
//! [`run`] with a [`Crew`] of them:
//!
//! ```no_run
//! use yonder_mapreduce::{Crew, CrewOptions, Input, Options, WordCount, Worker};
//!
//! let client = yonder::attach()?;
//! if let Some(group) = yonder_mapreduce::assigned_group() {
//!     let mut worker = Worker::new();
//!     yonder_mapreduce::register::<WordCount>(&mut worker);
//!     return worker.serve(&client, &group);
//! }
//! let mut crew = Crew::gather(&client, CrewOptions::local(4))?;
//! let inputs = vec![Input::file("book.txt")?];
//! let mut results = yonder_mapreduce::run(&mut crew, WordCount, inputs, &Options::default())?;
//! while let Some((word, count)) = results.next_row()? {
//!     println!("{}\t{count}", String::from_utf8_lossy(word));
//! }
//! # Ok::<(), yonder::Error>(())
//! ```
//!
//! The master cuts the input into splits, which workers read from regions. Each worker combines what
//! its maps emit, and publishes that as a region. Reducers pull their share of those with one-sided
//! reads, and the master merges their sorted output. A dead worker's tasks run again.

#[cfg(test)]
mod fuzz;
mod input;
mod job;
mod master;
mod options;
mod record;
mod regions;
mod results;
mod table;
mod task;
mod threads;
mod words;
mod worker;

pub use input::Input;
pub use job::{Emitter, MapReduce, Split};
pub use master::run;
pub use options::Options;
pub use results::Results;
#[doc(hidden)]
pub use threads::run_in_threads;
pub use words::WordCount;
pub use worker::register;
pub use yonder_workers::{Crew, CrewOptions, Worker, assigned_group};

/// The most bytes of one record of the input, such as a line or a word, and of one key.
pub const MAX_RECORD_LEN: usize = 1 << 30;
