//! The common programs, as LDBC Graphalytics defines them.

mod bfs;
mod pagerank;
mod sssp;
mod wcc;

pub use bfs::Bfs;
pub use pagerank::PageRank;
pub use sssp::Sssp;
pub use wcc::Wcc;
use yonder::{Error, ErrorKind, Result};
use yonder_workers::Worker;

use crate::files::EdgeList;

/// Lets a worker run all of them.
pub fn register(worker: &mut Worker) {
    crate::register::<PageRank>(worker);
    crate::register::<Bfs>(worker);
    crate::register::<Wcc>(worker);
    crate::register::<Sssp>(worker);
}

fn check_source(source: u32, graph: &EdgeList) -> Result<()> {
    let vertices = graph.ids.len();
    if (source as usize) < vertices {
        return Ok(());
    }
    let cause = format!("the source is vertex number {source}, in a graph of {vertices}");
    Err(Error::new(ErrorKind::NotFound, cause))
}
