//! Weakly connected components.

use serde::{Deserialize, Serialize};

use crate::{Direction, Program, Step, Vertex};

/// For each vertex, the first vertex of its component, whichever way the edges point.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Wcc;

/// A vertex's place in a shuffled order, with the vertex itself in the low half.
///
/// If the least vertex won, those along a path that is numbered in order would each change leader
/// once for every vertex before them. Shuffled, they do so a logarithmic number of times.
#[inline]
fn ticket(vertex: u32) -> u64 {
    let mixed = (u64::from(vertex) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    mixed >> 32 << 32 | u64::from(vertex)
}

impl Program for Wcc {
    const NAME: &'static str = "wcc 1";
    const DIRECTION: Direction = Direction::Both;
    const IS_EAGER: bool = true;
    type State = u32;
    type Signal = u32;
    type Sum = u64;
    const ZERO: u64 = u64::MAX;

    fn init(&self, vertex: Vertex, _: &mut Step) -> u32 {
        vertex.index
    }

    #[inline]
    fn signal(&self, _: Vertex, leader: &u32) -> u32 {
        *leader
    }

    #[inline]
    fn gather(&self, leader: u32, _: f64) -> u64 {
        ticket(leader)
    }

    #[inline]
    fn sum(&self, a: u64, b: u64) -> u64 {
        a.min(b)
    }

    #[inline]
    fn apply(&self, _: Vertex, leader: &mut u32, least: u64, _: &mut Step) {
        *leader = ticket(*leader).min(least) as u32;
    }

    #[inline]
    fn scatter(&self, _: u32, leader: u32, _: f64) -> Option<u64> {
        Some(ticket(leader))
    }

    #[inline]
    fn priority(&self, ticket: u64) -> u64 {
        ticket
    }

    fn finish(&self, leaders: &mut [u32]) {
        let mut firsts = vec![u32::MAX; leaders.len()];
        for (leader, vertex) in leaders.iter_mut().zip(0..) {
            if let Some(first) = firsts.get_mut(*leader as usize) {
                *first = vertex.min(*first);
                *leader = *first;
            }
        }
    }
}
