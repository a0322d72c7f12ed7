//! Takes the vertices and edges of any format, and holds them to what their files declare.

use super::builder::{Builder, EdgeList};
use super::census;
use super::declared::{Count, Declared};
use super::error::{Error, ErrorKind, Result, quote};
use super::ids::Id;
use super::keys::SMALL;
use super::options::{Options, Weights};
use super::plain::Batch;
use super::row::Row;
use super::twins::Twins;
use super::unnamed;

pub(super) struct Collector<'a> {
    pub options: &'a Options,
    pub notes: Vec<String>,
    /// The highest source and target, where ids start at 1.
    pub last_ids: Option<[Count; 2]>,
    /// The first edge's row, if it might be a header after all.
    pub doubted: Option<Row>,
    /// Whether each edge leads both ways, if the file says that edge by edge.
    pub are_mutual: Vec<bool>,
    builder: Builder,
    twins: Twins,
    list: Option<List>,
    /// How many rows lacked an end, and the line of the first.
    skipped: Option<(u64, u64)>,
}

/// A file of vertices that has been read.
struct List {
    name: String,
    /// The first key that it did not use.
    next_key: u32,
    /// Its first id, if that might be a header.
    doubted: Option<Vec<u8>>,
}

impl<'a> Collector<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            notes: vec![],
            last_ids: None,
            doubted: None,
            are_mutual: vec![],
            builder: Builder::directed(),
            twins: Twins::new(options.ids),
            list: None,
            skipped: None,
        }
    }

    pub fn needs_weights(&self) -> bool {
        self.options.weights == Weights::Needed
    }

    /// From now on, the vertices so far are all that there are.
    pub fn close(&mut self, name: String, doubted: Option<Vec<u8>>) -> Result<()> {
        self.twins.forgive();
        self.list = Some(List { name, next_key: self.builder.keys.next_key()?, doubted });
        Ok(())
    }

    fn closed(&self) -> Option<&List> {
        self.list.as_ref().filter(|_| !self.options.adds_vertices)
    }

    /// The key of a source (side 0) or a target (side 1).
    pub fn key(&mut self, id: Id, side: usize, line: u64) -> Result<u32> {
        if let Some(last) = self.last_ids.as_ref().map(|it| &it[side])
            && !matches!(id, Id::Number(number) if (1..=last.value).contains(&number))
        {
            let cause =
                format!("{} declares ids from 1 to {}, but here is {id}", last.place, last.value);
            return Err(Error::broken(cause).settled_by(Count::REMEDY).at(line));
        }
        let key = self.twins.key(&mut self.builder.keys, id, line)?;
        if let Some(list) = self.closed()
            && !(if key < SMALL { self.builder.small.contains(key) } else { key < list.next_key })
        {
            let cause = format!("the vertex {id} is not listed in {}", list.name);
            return Err(Error::broken(cause).settled_by("add it, or pass --add-vertices").at(line));
        }
        if key < SMALL {
            self.builder.small.insert(key);
        }
        Ok(key)
    }

    /// Either all edges have a weight, or none.
    pub fn edge(&mut self, keys: [u32; 2], weight: Option<f64>) -> Result<()> {
        self.reserve(1, weight.as_slice())?;
        self.builder.edges.push(keys);
        Ok(())
    }

    /// Adds the edges of the lines from `line` on.
    pub fn extend(&mut self, batch: &Batch, line: u64) -> Result<()> {
        self.reserve(batch.ends.len(), &batch.weights)?;
        if !self.are_own_keys(&batch.ends) {
            for (&[source, target], line) in batch.ends.iter().zip(line..) {
                let keys = [self.key(source.into(), 0, line)?, self.key(target.into(), 1, line)?];
                self.builder.edges.push(keys);
            }
            return Ok(());
        }
        self.builder.edges.extend(batch.ends.iter().map(|ends| ends.map(|id| id as u32)));
        batch.ends.as_flattened().iter().for_each(|id| self.builder.small.insert(*id as u32));
        Ok(())
    }

    /// Whether [`Self::key`] would return each id as it is.
    fn are_own_keys(&self, ends: &[[u64; 2]]) -> bool {
        let ids = || ends.as_flattened().iter();
        let fit = |last: &[Count; 2]| {
            ends.iter().all(|it| (0..2).all(|side| it[side].wrapping_sub(1) < last[side].value))
        };
        ids().fold(0, |bits, id| bits | id) < SMALL.into()
            && self.last_ids.as_ref().is_none_or(fit)
            && (self.closed().is_none() || ids().all(|id| self.builder.small.contains(*id as u32)))
    }

    /// Makes room for edges, and takes their weights.
    fn reserve(&mut self, edges: usize, weights: &[f64]) -> Result<()> {
        let held = self.builder.edges.len();
        let full = |_| {
            let cause = format!("the graph is too large: memory ran out after {held} edges");
            Error::new(ErrorKind::TooLarge, cause)
        };
        self.builder.edges.try_reserve(edges).map_err(full)?;
        if !weights.is_empty() {
            let all = self.builder.weights.get_or_insert_default();
            all.try_reserve(edges).map_err(full)?;
            all.extend_from_slice(weights);
        }
        Ok(())
    }

    /// Refuses a row that lacks an id, unless the caller wants such rows left out.
    pub fn incomplete(&mut self, line: u64, error: impl FnOnce() -> Error) -> Result<()> {
        if !self.options.skips_incomplete_rows {
            return Err(error().at(line));
        }
        self.skipped.get_or_insert((0, line)).0 += 1;
        Ok(())
    }

    pub fn finish(mut self, declared: &Declared) -> Result<EdgeList> {
        let (options, is_listed) = (self.options, self.list.is_some());
        let mut graph = self.builder.number();
        graph.notes = self.notes;
        let skipped = self.skipped.map_or(0, |(count, line)| {
            graph
                .notes
                .push(format!("rows left out for lack of an id: {count}, from line {line} on"));
            count
        });
        let rows = graph.edges.len() as u64 + skipped;
        if graph.edges.is_empty() {
            graph.notes.push("the file has no edges".into());
        }
        if let Some(row) = self.doubted.filter(|_| !is_listed && skipped == 0) {
            unnamed::check_first_row(&mut graph, &row).map_err(|error| error.at(row.line))?;
        }
        if let Some(List { name, doubted: Some(id), .. }) = &self.list
            && graph.ids.find(&id[..]).is_some_and(|it| !graph.edges.as_flattened().contains(&it))
        {
            let id = quote(id);
            graph.notes.push(format!("{id}, the first vertex in {name}, has no edges; if it is a header, pass it to --id-column"));
        }
        self.twins.check(&mut graph)?;
        let is_bipartite = options.is_bipartite || declared.is_bipartite;
        if is_bipartite {
            census::part_sides(&mut graph, self.last_ids.take(), is_listed)?;
        }
        direct(&mut graph, options.is_directed, declared.is_directed, &self.are_mutual);
        let given = graph.edges.len();
        graph.tidy();
        if given > graph.edges.len() {
            let which = if graph.weights.is_some() { ", with their least weight" } else { "" };
            let repeats = given - graph.edges.len();
            graph.notes.push(format!("repeated edges count once{which}; repeats: {repeats}"));
        }
        if !options.ignores_counts {
            census::check_edges(&graph, declared, rows)?;
            match (&self.last_ids, &declared.vertices) {
                (Some([last, _]), _) => census::fill(&mut graph, last, 1)?,
                (_, Some(count)) if !is_bipartite => census::honour(&mut graph, count, is_listed)?,
                _ => {}
            }
        }
        if options.weights != Weights::Ignored && graph.weights.is_none() {
            if options.weights == Weights::Needed && rows > 0 {
                graph.notes.push("the file has no weights, so every edge weighs 1".into());
            }
            graph.weights = Some(vec![1.0; graph.edges.len()]);
        }
        Ok(graph)
    }
}

/// The caller's word counts first, then each edge's, then the file's.
fn direct(graph: &mut EdgeList, given: Option<bool>, declared: Option<bool>, are_mutual: &[bool]) {
    let by_edge = (!are_mutual.is_empty()).then(|| are_mutual.contains(&false));
    graph.is_directed = given.or(by_edge).or(declared).unwrap_or(true);
    if given == Some(true) && declared == Some(false) {
        graph.notes.push("--directed overrides the file, which is undirected".into());
    }
    for at in (0..are_mutual.len()).filter(|at| graph.is_directed && are_mutual[*at]) {
        let [source, target] = graph.edges[at];
        if source != target {
            graph.edges.push([target, source]);
            graph.weights.iter_mut().for_each(|weights| weights.push(weights[at]));
        }
    }
}
