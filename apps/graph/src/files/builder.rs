//! Collects edges, from a file or from memory, into an [`EdgeList`].

use super::error::{Error, ErrorKind, Result};
use super::ids::{Id, Ids};
use super::keys::{KeySet, Keys, SMALL};
use super::sort;

/// A graph, with its vertices numbered from 0 in the order of their ids.
///
/// As in LDBC Graphalytics, the edges are a set. An edge that was given more than once is here
/// once, with the least of its weights. In an undirected graph `a b` and `b a` are the same edge.
/// Self-loops are kept.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EdgeList {
    /// The id of each vertex. Its length is the number of vertices.
    pub ids: Ids,
    /// Each edge as `[source, target]`, in ascending order. An undirected edge is here once, with
    /// the lesser vertex first.
    pub edges: Vec<[u32; 2]>,
    /// The weight of each edge, if weights were asked for. They are finite and not negative.
    pub weights: Option<Vec<f64>>,
    /// Whether an edge leads only from its source to its target.
    pub is_directed: bool,
    /// What a user should be told about how the input was understood, a sentence each.
    pub notes: Vec<String>,
}

impl EdgeList {
    /// Puts the edges into the order and form that the fields promise.
    pub(super) fn tidy(&mut self) {
        if !self.is_directed {
            sort::map(&mut self.edges, |[one, other]| [one.min(other), one.max(other)]);
        }
        sort::merge(&mut self.edges, self.weights.as_mut());
    }
}

/// Builds an [`EdgeList`] from edges in memory.
///
/// ```
/// use yonder_graph::files::Builder;
///
/// let mut builder = Builder::directed();
/// builder.edge("Oslo", "Bergen")?;
/// builder.vertex("Tromsø")?;
/// let graph = builder.finish();
/// assert_eq!(graph.edges, [[1, 0]]);
/// assert_eq!(graph.ids.find("Tromsø"), Some(2));
/// # Ok::<(), yonder_graph::files::Error>(())
/// ```
#[derive(Debug)]
pub struct Builder {
    is_directed: bool,
    pub(super) keys: Keys,
    pub(super) small: KeySet,
    pub(super) edges: Vec<[u32; 2]>,
    pub(super) weights: Option<Vec<f64>>,
}

impl Builder {
    /// Starts a graph whose edges lead one way.
    pub fn directed() -> Self {
        let (keys, small) = Default::default();
        Self { is_directed: true, keys, small, edges: vec![], weights: None }
    }

    /// Starts a graph whose edges lead both ways.
    pub fn undirected() -> Self {
        Self { is_directed: false, ..Self::directed() }
    }

    /// Adds a vertex, which need have no edges.
    pub fn vertex<'a>(&mut self, id: impl Into<Id<'a>>) -> Result<()> {
        self.key(id.into()).map(drop)
    }

    /// Adds an edge, and its ends. If other edges have weights, this one weighs 1.
    pub fn edge<'a>(&mut self, source: impl Into<Id<'a>>, target: impl Into<Id<'a>>) -> Result<()> {
        let edge = [self.key(source.into())?, self.key(target.into())?];
        self.edges.push(edge);
        self.weights.iter_mut().for_each(|weights| weights.push(1.0));
        Ok(())
    }

    /// Adds an edge whose weight is finite and not negative, and its ends.
    pub fn weighted_edge<'a>(
        &mut self,
        source: impl Into<Id<'a>>,
        target: impl Into<Id<'a>>,
        weight: f64,
    ) -> Result<()> {
        let (source, target) = (source.into(), target.into());
        if !(weight.is_finite() && weight >= 0.0) {
            let fault = if weight < 0.0 { "negative" } else { "not finite" };
            let cause = format!("the weight {weight} from {source} to {target} is {fault}");
            return Err(Error::new(ErrorKind::Weight, cause));
        }
        let edge = [self.key(source)?, self.key(target)?];
        self.weights.get_or_insert_with(|| vec![1.0; self.edges.len()]).push(weight.abs());
        self.edges.push(edge);
        Ok(())
    }

    /// Numbers the vertices, and sorts and merges the edges.
    pub fn finish(self) -> EdgeList {
        let mut graph = self.number();
        graph.tidy();
        graph
    }

    /// Numbers the vertices, and leaves the edges as they came.
    pub(super) fn number(self) -> EdgeList {
        let Self { is_directed, keys, small, mut edges, weights } = self;
        let (ids, ranks) = keys.into_ranks(small);
        if !ranks.are_keys() {
            sort::map(&mut edges, |[source, target]| [ranks.of(source), ranks.of(target)]);
        }
        EdgeList { ids, edges, weights, is_directed, notes: vec![] }
    }

    fn key(&mut self, id: Id) -> Result<u32> {
        let id = if let Id::Name(name) = id { name.into() } else { id };
        let key = self.keys.of(id)?;
        if key < SMALL {
            self.small.insert(key);
        }
        Ok(key)
    }
}
