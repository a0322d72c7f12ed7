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

// A file is read once. Its first rows (`sample`) decide its `layout`, and each later row must fit
// that. Rows of plain numbers take a short cut (`plain`), and all end up in the `collector`.
mod adjacency;
mod builder;
mod census;
mod collector;
mod columns;
mod declared;
mod edges;
mod error;
mod foreign;
#[cfg(test)]
mod fuzz;
mod graphalytics;
mod header;
mod ids;
mod keys;
mod layout;
mod lines;
mod market;
mod matrix;
mod options;
mod plain;
mod row;
mod sample;
mod sort;
mod source;
mod spelling;
mod table;
mod twins;
mod unnamed;
mod utf16;
mod vertices;
mod weight;

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::path::Path;

pub use builder::{Builder, EdgeList};
pub use error::{Error, ErrorKind};
pub use ids::{Id, Ids};
pub use options::{Column, Format, IdKind, Options, Progress, Weights};

use self::collector::Collector;
use self::declared::Declared;
use self::error::Result;
use self::lines::{Lines, Watch};
use self::sample::Sample;

/// Reads the graph in the file at `path`, or on standard input if that is `-`.
///
/// `progress` is called several times a second until the file ends, even while a pipe is silent.
/// It stops the reading if it returns `Break`.
pub fn read(
    path: impl AsRef<Path>,
    options: &Options,
    progress: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<EdgeList> {
    let progress = RefCell::new(progress);
    read_path(path.as_ref(), options, &|so_far| match progress.borrow_mut()(so_far) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(()) => Err(Error::interrupted()),
    })
}

fn read_path(path: &Path, options: &Options, watch: Watch) -> Result<EdgeList> {
    let mut collector = Collector::new(options);
    if let Some(list) = options.vertices.clone().or_else(|| graphalytics::sibling(path, "v")) {
        if list == Path::new("-") && path == list {
            return Err(Error::broken("standard input cannot hold both vertices and edges"));
        }
        let mut lines = Lines::open(&list, watch)?;
        vertices::read(&mut lines, &mut collector).map_err(|error| error.within(&lines.name))?;
    }
    let declared = graphalytics::declared(path, watch)?;
    let mut lines = Lines::open(path, watch)?;
    read_edges(&mut lines, declared, collector).map_err(|error| error.within(&lines.name))
}

fn read_edges(
    lines: &mut Lines,
    mut declared: Declared,
    mut collector: Collector,
) -> Result<EdgeList> {
    let options = collector.options;
    lines.skip_to(options.skip_lines.unwrap_or(0).saturating_add(1))?;
    declared.read(lines)?;
    if market::is_meant(lines, &declared, options)? {
        market::read(lines, &mut declared, &mut collector)?;
        return collector.finish(&declared);
    }
    let head = lines.head()?;
    if options.format.is_none() {
        foreign::refuse_other_format(&head.text).map_err(|error| error.at(head.line))?;
    }
    let sample = Sample::of_edges(&head, options.separator.or(declared.separator), options)?;
    let format = match options.format {
        Some(format) => format,
        None if declared.is_edge_list => Format::Edges,
        None if declared.is_adjacency_list => Format::Adjacency,
        None if matrix::is_meant(&sample)? => Format::Matrix,
        None if adjacency::is_meant(&sample, &lines.name) => Format::Adjacency,
        None => Format::Edges,
    };
    match format {
        Format::Adjacency => adjacency::read(lines, &sample, &mut collector)?,
        Format::Matrix => matrix::read(lines, &sample, &mut collector)?,
        _ => {
            let layout = table::open(lines, sample, &mut declared, &mut collector)?;
            edges::read(lines, layout, &declared, &mut collector)?;
        }
    }
    collector.finish(&declared)
}
