//! Vertex programs on regions or shared memory, and readers of graph files.
//!
//! A [`Program`] says what each vertex does. Workers [`register`] it, and a master [`run`]s it on
//! a graph that [`files`] has read. [`algorithms`] has the common programs.
//!
//! ```no_run
//! use std::ops::ControlFlow::Continue;
//! use yonder_graph::algorithms::PageRank;
//! use yonder_graph::{Options, files};
//! use yonder_workers::{Crew, CrewOptions, Worker};
//!
//! let client = yonder::attach()?;
//! if let Some(group) = yonder_workers::assigned_group() {
//!     let mut worker = Worker::new();
//!     yonder_graph::register::<PageRank>(&mut worker);
//!     return Ok(worker.serve(&client, &group)?);
//! }
//! let graph = files::read("wiki-Vote.txt", &files::Options::default(), |_| Continue(()))?;
//! let mut crew = Crew::gather(&client, CrewOptions::local(4))?;
//! let ranks = yonder_graph::run(&mut crew, &graph, &PageRank::default(), &Options::default())?;
//! for (id, rank) in graph.ids.iter().zip(ranks.states) {
//!     println!("{id}\t{rank}");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod algorithms;
mod board;
mod engine;
pub mod files;
#[cfg(test)]
mod fuzz;
mod job;
mod layout;
mod program;
mod room;
mod wire;
mod worker;

pub use job::{Engine, Job, Options, Outcome, run};
pub use program::{Direction, Next, Program, Step, TOTALS, Vertex};
pub use worker::register;
