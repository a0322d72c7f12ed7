//! Worker processes, and the master's hold on them: what MapReduce and graph jobs share.
//!
//! A [`Worker`] joins a service group and serves the kinds of job that its program has registered.
//! A master gathers a [`Crew`] of them, which it starts itself or finds in a group, and opens a
//! [`Job`] there. Each worker then has one [`Handler`], which runs the job's tasks in order.
//!
//! ```no_run
//! use yonder_workers::{Context, Crew, CrewOptions, Handler, Worker};
//!
//! struct Scale(u64);
//!
//! impl Handler for Scale {
//!     type Task = u64;
//!     type Answer = u64;
//!
//!     fn run(&mut self, task: u64, _: &Context) -> yonder::Result<u64> {
//!         Ok(self.0 * task)
//!     }
//! }
//!
//! let client = yonder::attach()?;
//! if let Some(group) = yonder_workers::assigned_group() {
//!     let mut worker = Worker::new();
//!     worker.register("scale", |factor: u64, _| Ok(Scale(factor)));
//!     return worker.serve(&client, &group);
//! }
//! let mut crew = Crew::gather(&client, CrewOptions::local(2))?;
//! let mut job = crew.open::<u64, u64>("scale", &10u64)?;
//! assert_eq!(job.call_all(|worker| worker as u64 + 1)?, [10, 20]);
//! # Ok::<(), yonder::Error>(())
//! ```
//!
//! - A task may take any time. A worker is lost when it dies, or when its process has been silent
//!   for [`CrewOptions::silence`].
//! - A job has a [client](Job::client) of its own in each process, which is fenced when the job ends
//!   or its master dies. So regions that are [tied](yonder::RegionOptions::tied_to_client) to it go
//!   with the job, however that ends. [`Job::region_name`] keeps jobs' names apart.
//!   Its timeout is the master's plus the silence.
//! - Every wait ends early under [`yonder::interruptible`].
//! - Tasks and answers are small values. Bulk data goes through regions.

mod crew;
#[cfg(test)]
mod fuzz;
mod job;
mod local;
mod member;
mod progress;
mod session;
mod wire;
mod worker;

pub use crew::{Crew, CrewOptions};
pub use job::{Event, Job};
pub use local::assigned_group;
pub use progress::Progress;
pub use session::{Context, Handler};
pub use worker::Worker;
