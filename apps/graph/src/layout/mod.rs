//! How a graph lies in regions.
//!
//! An *arc* is an edge in one of the directions that signals travel. Each worker owns a run of
//! vertices, and its part of the graph is the arcs that reach them. A part is cut into tiles, each
//! of the arcs from one run of sources to one run of targets. A pass over a tile thus stays in the
//! caches whatever the graph's size, and an arc fits in 32 bits.
//!
//! | a part's region holds, in order | as |
//! |---|---|
//! | where each tile's arcs end | `u64` |
//! | each own vertex's degree | `u32` |
//! | each arc's target and source, within its tile | `u32` |
//! | each arc's weight, if the program has weights | `f64` |
//! | each own vertex's state, once the job has run | the program's type |

mod cut;
mod index;
mod part;

use std::ops::Range;

use bytemuck::Pod;
pub use cut::{Arcs, Cut};
pub use index::Index;
pub use part::{Order, Part, Run};
use serde::{Deserialize, Serialize};
use yonder::{Region, Result};

const SOURCE_BITS: u32 = 13;
const TILE_SOURCES: usize = 1 << SOURCE_BITS;
const TILE_TARGETS: usize = 1 << (32 - SOURCE_BITS);

/// The most bytes of one read or write, which must end within its deadline.
const PIECE: usize = 4 << 20;

/// One worker's share of a graph.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Share {
    pub own: Range<u32>,
    pub arcs: u64,
}

/// Where things are in a part's region.
#[derive(Debug, Clone, Copy)]
pub struct Offsets {
    tiles: usize,
    degrees: u64,
    words: u64,
    weights: u64,
    pub states: u64,
}

impl Share {
    pub fn offsets(&self, vertices: u32, is_weighted: bool) -> Offsets {
        let tiles = self.own.len().div_ceil(TILE_TARGETS) * columns(vertices);
        let degrees = 8 * tiles as u64;
        let words = degrees + 4 * self.own.len() as u64;
        let weights = words + 4 * self.arcs;
        let states = weights + if is_weighted { 8 * self.arcs } else { 0 };
        Offsets { tiles, degrees, words, weights, states }
    }
}

/// How many tiles have the same targets. They lie next to each other.
fn columns(vertices: u32) -> usize {
    (vertices as usize).div_ceil(TILE_SOURCES)
}

pub fn write_all<T: Pod>(region: &Region, offset: u64, items: &[T]) -> Result<()> {
    let mut pieces =
        bytemuck::cast_slice::<T, u8>(items).chunks(PIECE).zip((offset..).step_by(PIECE));
    pieces.try_for_each(|(piece, at)| region.write(at, piece))
}

pub fn read_all<T: Pod>(region: &Region, offset: u64, items: &mut [T]) -> Result<()> {
    let pieces = bytemuck::cast_slice_mut::<T, u8>(items).chunks_mut(PIECE);
    pieces.zip((offset..).step_by(PIECE)).try_for_each(|(piece, at)| region.read(at, piece))
}
