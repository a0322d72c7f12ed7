//! Reads graph files as people have them, and builds graphs from edges in memory.
//!
//! ```no_run
//! use std::ops::ControlFlow::Continue;
//! use yonder_graph::files::{self, Options};
//!
//! let graph = files::read("wiki-Vote.txt.gz", &Options::default(), |_| Continue(()))?;
//! for [source, target] in &graph.edges {
//!     println!("{} -> {}", graph.ids.get(*source), graph.ids.get(*target));
//! }
//! # Ok::<(), files::Error>(())
//! ```
#![allow(dead_code)]

mod builder;
mod error;
mod ids;
mod keys;
mod options;
mod sort;

use std::ops::ControlFlow;
use std::path::Path;

pub use builder::{Builder, EdgeList};
pub use error::{Error, ErrorKind};
pub use ids::{Id, Ids};
pub use options::{Column, Format, IdKind, Options, Progress, Weights};

/// Reads the graph in the file at `path`, or on standard input if that is `-`.
///
/// `progress` is called several times a second, and stops the reading if it returns `Break`.
pub fn read(
    path: impl AsRef<Path>,
    options: &Options,
    mut progress: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<EdgeList, Error> {
    let is_directed = options.is_directed != Some(false);
    let mut builder = if is_directed { Builder::directed() } else { Builder::undirected() };
    if let Some(path) = &options.vertices {
        rows(path, &mut progress, |row| builder.vertex(row[0]))?;
    }
    rows(path.as_ref(), &mut progress, |row| match (row, options.weights) {
        ([source, target, ..], Weights::Ignored) => builder.edge(*source, *target),
        ([source, target, ..], Weights::Unit) => builder.weighted_edge(*source, *target, 1.0),
        ([source, target, weight, ..], _) => {
            builder.weighted_edge(*source, *target, weight.parse().unwrap_or(f64::NAN))
        }
        _ => Err(Error::broken("a field is missing")),
    })?;
    Ok(builder.finish())
}

fn rows(
    path: &Path,
    progress: &mut dyn FnMut(Progress) -> ControlFlow<()>,
    mut take: impl FnMut(&[&str]) -> Result<(), Error>,
) -> Result<(), Error> {
    let name = path.to_string_lossy();
    let text = std::fs::read_to_string(if name == "-" { "/dev/stdin".as_ref() } else { path });
    let text = text.map_err(|error| Error::io(&error).within(&name))?;
    if progress(Progress { bytes: text.len() as u64, total_bytes: None }).is_break() {
        return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
    }
    let mut row = vec![];
    for (line, number) in text.lines().zip(1..).filter(|it| !it.0.starts_with(['#', '%'])) {
        row.clear();
        row.extend(line.split_ascii_whitespace());
        if !row.is_empty() {
            take(&row).map_err(|error| error.at(number).within(&name))?;
        }
    }
    Ok(())
}
