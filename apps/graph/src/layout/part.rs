//! A worker's view of its part of the graph.

use bytemuck::Pod;
use yonder::{Region, Result};

use super::{
    Offsets, SOURCE_BITS, Share, TILE_SOURCES, TILE_TARGETS, columns, read_all, write_all,
};
use crate::wire::malformed;

/// How many arcs are copied out of the region at a time: few enough to stay in the nearest cache.
const RUN: usize = 1024;

pub struct Part {
    region: Region,
    /// The region's arcs, unless it is mapped and so as quick to read as a copy.
    copy: Option<Vec<u8>>,
    at: Offsets,
    ends: Vec<u64>,
    pub vertices: u32,
    pub share: Share,
    pub degrees: Vec<u32>,
    pub is_weighted: bool,
}

/// Which tiles follow each other in a pass, and so what stays in the caches.
#[derive(Clone, Copy)]
pub enum Order {
    /// Those with the same sources.
    Sources,
    /// Those with the same targets.
    Targets,
}

/// Some arcs of one tile.
pub struct Run<'a> {
    pub first_source: usize,
    /// Counted from the part's first vertex.
    pub first_target: usize,
    words: &'a [u32],
    weights: &'a [f64; RUN],
}

impl Run<'_> {
    /// Each arc's source and target, counted from the run's first, and its weight.
    #[inline]
    pub fn arcs(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        self.words.iter().zip(self.weights).map(|(&word, &weight)| {
            (word as usize % TILE_SOURCES, (word >> SOURCE_BITS) as usize, weight)
        })
    }
}

impl Part {
    pub fn open(region: Region, share: Share, vertices: u32, is_weighted: bool) -> Result<Self> {
        let at = share.offsets(vertices, is_weighted);
        if at.states > region.size() {
            return Err(malformed("part of the graph"));
        }
        let (mut ends, mut degrees) = (vec![0; at.tiles], vec![0; share.own.len()]);
        read_all(&region, 0, &mut ends)?;
        read_all(&region, at.degrees, &mut degrees)?;
        if !ends.is_sorted() || ends.last().copied().unwrap_or(0) != share.arcs {
            return Err(malformed("part of the graph"));
        }
        let mut copy = (!region.is_mapped()).then(|| vec![0u8; (at.states - at.words) as usize]);
        copy.iter_mut().try_for_each(|copy| read_all(&region, at.words, copy))?;
        let part = Self { region, copy, at, ends, vertices, share, degrees, is_weighted };
        part.check()?;
        Ok(part)
    }

    /// Refuses arcs whose ends are outside the graph or the part.
    fn check(&self) -> Result<()> {
        let mut is_sound = true;
        self.each_run(Order::Targets, |run| {
            let most = |(a, b): (usize, usize), (source, target, _)| (a.max(source), b.max(target));
            let (source, target) = run.arcs().fold((0, 0), most);
            is_sound &= run.first_source + source < self.vertices as usize
                && run.first_target + target < self.share.own.len();
        })?;
        if is_sound { Ok(()) } else { Err(malformed("part of the graph")) }
    }

    /// Passes over all arcs.
    #[inline]
    pub fn each_run(&self, order: Order, mut visit: impl FnMut(&Run)) -> Result<()> {
        let (mut words, mut weights) = ([0; RUN], [1.0; RUN]);
        let (rows, columns) = (self.share.own.len().div_ceil(TILE_TARGETS), columns(self.vertices));
        for turn in 0..self.ends.len() {
            let tile = match order {
                Order::Sources => turn % rows * columns + turn / rows,
                Order::Targets => turn,
            };
            let mut arc = tile.checked_sub(1).map_or(0, |before| self.ends[before]);
            let end = self.ends[tile];
            let first_source = tile % columns * TILE_SOURCES;
            let first_target = tile / columns * TILE_TARGETS;
            while arc < end {
                let len = RUN.min((end - arc) as usize);
                self.read(self.at.words + 4 * arc, &mut words[..len])?;
                if self.is_weighted {
                    self.read(self.at.weights + 8 * arc, &mut weights[..len])?;
                }
                visit(&Run { first_source, first_target, words: &words[..len], weights: &weights });
                arc += len as u64;
            }
        }
        Ok(())
    }

    fn read<T: Pod>(&self, offset: u64, into: &mut [T]) -> Result<()> {
        let into = bytemuck::cast_slice_mut(into);
        let Some(copy) = &self.copy else { return self.region.read(offset, into) };
        into.copy_from_slice(&copy[(offset - self.at.words) as usize..][..into.len()]);
        Ok(())
    }

    pub fn write_states<T: Pod>(&self, states: &[T]) -> Result<()> {
        write_all(&self.region, self.at.states, states)
    }
}
