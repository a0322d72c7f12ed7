//! The master cuts a graph into parts and tiles.

use std::ops::Range;

use yonder::{Region, Result};

use super::{SOURCE_BITS, Share, TILE_SOURCES, TILE_TARGETS, columns, write_all};
use crate::Direction;
use crate::files::EdgeList;
use crate::room::table;

/// Parts start at multiples of a grain of vertices. With so few grains their tables stay in the
/// caches, and with any fewer one could be larger than a tile.
const GRAINS: usize = (1 << 32) / TILE_TARGETS;
/// Many workers get more grains, so that their shares can still be even.
const GRAINS_A_WORKER: usize = 256;
/// A vertex costs a step as much as this many arcs do.
const VERTEX_COST: u64 = 4;
/// How many edges pass between two reports of progress.
const STRIDE: usize = 1 << 20;

/// Is told of each so many edges that have been passed over, and may end the work.
type Advance<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

/// A graph's edges, as a program's signals travel them.
#[derive(Clone, Copy)]
pub struct Arcs<'a> {
    pub graph: &'a EdgeList,
    pub direction: Direction,
    pub weights: Option<&'a [f64]>,
}

impl Arcs<'_> {
    /// How often loading passes over the edges.
    pub const PASSES: u64 = 3;

    pub fn vertices(&self) -> u32 {
        self.graph.ids.len() as u32
    }

    /// Visits each arc's source and target, and the number of its edge.
    #[inline]
    fn each(&self, advance: Advance, mut visit: impl FnMut(u32, u32, usize)) -> Result<()> {
        let direction = if self.graph.is_directed { self.direction } else { Direction::Both };
        for (edges, first) in self.graph.edges.chunks(STRIDE).zip((0..).step_by(STRIDE)) {
            for (&[from, to], edge) in edges.iter().zip(first..) {
                if direction != Direction::Backward {
                    visit(from, to, edge);
                }
                if direction == Direction::Backward || (direction == Direction::Both && from != to)
                {
                    visit(to, from, edge);
                }
            }
            advance(edges.len() as u64)?;
        }
        Ok(())
    }
}

/// A division of the vertices into runs of about equal work.
pub struct Cut<'a> {
    arcs: Arcs<'a>,
    /// A grain has 2 to the power of this many vertices.
    shift: u32,
    pub shares: Vec<Share>,
}

/// The tiles that a grain's arcs go to.
#[derive(Clone, Copy)]
struct Row {
    first_tile: usize,
    first_target: u32,
}

/// All arcs, tile after tile.
struct Tiled {
    /// Where each tile starts, and then where the last one ends.
    starts: Vec<usize>,
    degrees: Vec<u32>,
    words: Vec<u32>,
    weights: Vec<f64>,
}

impl<'a> Cut<'a> {
    pub fn new(arcs: Arcs<'a>, workers: usize, advance: Advance) -> Result<Self> {
        let vertices = arcs.vertices() as usize;
        let grains = GRAINS.max(GRAINS_A_WORKER * workers);
        let shift = vertices.div_ceil(grains).next_power_of_two().ilog2();
        let mut counts = vec![0u64; vertices.div_ceil(1 << shift)];
        arcs.each(advance, |_, target, _| counts[(target >> shift) as usize] += 1)?;

        let cost = |count: &u64| count + (VERTEX_COST << shift);
        let (mut left, mut grain): (u64, usize) = (counts.iter().map(cost).sum(), 0);
        let vertex = |grain: usize| (grain << shift).min(vertices) as u32;
        let mut shares = Vec::with_capacity(workers);
        for takers in (1..=workers as u64).rev() {
            let (first, floor) = (grain, left - left.div_ceil(takers));
            while left > floor {
                left -= cost(&counts[grain]);
                grain += 1;
            }
            let arcs = counts[first..grain].iter().sum();
            shares.push(Share { own: vertex(first)..vertex(grain), arcs });
        }
        Ok(Self { arcs, shift, shares })
    }

    /// Writes each share to its region.
    pub fn write(&self, regions: &[Region], advance: Advance) -> Result<()> {
        let (tiled, mut tile) = (self.tile(advance)?, 0);
        for (share, region) in self.shares.iter().zip(regions) {
            let at = share.offsets(self.arcs.vertices(), self.arcs.weights.is_some());
            let starts = &tiled.starts[tile..=tile + at.tiles];
            let arcs = starts[0]..starts[at.tiles];
            let ends: Vec<_> = starts[1..].iter().map(|end| (end - arcs.start) as u64).collect();
            write_all(region, 0, &ends)?;
            write_all(region, at.degrees, &tiled.degrees[wide(&share.own)])?;
            write_all(region, at.words, &tiled.words[arcs.clone()])?;
            write_all(region, at.weights, tiled.weights.get(arcs).unwrap_or_default())?;
            region.done_with(0, region.size());
            tile += at.tiles;
            advance(0)?;
        }
        Ok(())
    }

    /// A counting sort. It is stable, so sums are added up in the same order on any number of workers.
    fn tile(&self, advance: Advance) -> Result<Tiled> {
        let (Self { arcs, shift, .. }, (rows, tiles)) = (self, self.rows());
        let row_of = |target: u32| rows[(target >> shift) as usize];
        let column_of = |source: u32| (source >> SOURCE_BITS) as usize;

        let (mut starts, mut degrees) = (vec![0; tiles + 1], table(0u32, arcs.vertices() as usize));
        arcs.each(advance, |source, target, _| {
            starts[row_of(target).first_tile + column_of(source) + 1] += 1;
            degrees[source as usize] = degrees[source as usize].saturating_add(1);
        })?;
        (0..tiles).for_each(|tile| starts[tile + 1] += starts[tile]);

        let (mut next, mut words) = (starts.clone(), table(0, starts[tiles]));
        let mut weights = table(0.0, arcs.weights.map_or(0, |_| words.len()));
        arcs.each(advance, |source, target, edge| {
            let row = row_of(target);
            let place = &mut next[row.first_tile + column_of(source)];
            words[*place] =
                ((target - row.first_target) << SOURCE_BITS) | (source % TILE_SOURCES as u32);
            if let Some(given) = arcs.weights {
                weights[*place] = given[edge];
            }
            *place += 1;
        })?;
        Ok(Tiled { starts, degrees, words, weights })
    }

    /// Each grain's row, and the number of tiles.
    fn rows(&self) -> (Vec<Row>, usize) {
        let (mut rows, mut tiles) = (vec![], 0);
        for share in &self.shares {
            for first_target in share.own.clone().step_by(TILE_TARGETS) {
                let end = (first_target as usize + TILE_TARGETS).min(share.own.end as usize);
                rows.resize(end.div_ceil(1 << self.shift), Row { first_tile: tiles, first_target });
                tiles += columns(self.arcs.vertices());
            }
        }
        (rows, tiles)
    }
}

fn wide(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
