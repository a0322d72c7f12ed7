//! Blind mutations, for runs with no coverage to guide them.

use fastrand::Rng;

/// Numbers at the edges of their types, as words and as postcard writes them.
pub const EDGES: [&[u8]; 8] = [
    &[0; 8],
    &[0xff; 8],
    &[0xf8, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff],
    &[0, 0, 0, 0, 0, 0, 0, 0x80],
    &[0xff, 0xff, 0xff, 0xff, 0x0f],
    &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1],
    &[0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 1],
    &crate::input::MARK,
];

/// One of the seeds, with a few changes.
pub fn of(seeds: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut input = seeds[random.usize(..seeds.len())].clone();
    for _ in 0..random.usize(1..5) {
        let (edge, other) =
            (EDGES[random.usize(..EDGES.len())], &seeds[random.usize(..seeds.len())]);
        let (at, from) = (random.usize(..=input.len()), random.usize(..=other.len()));
        let near = input.get(at).map_or(0, |byte| byte.wrapping_add_signed(random.i8(-2..=2)));
        let (dropped, added) = match random.u8(..8) {
            0 => (1, vec![random.u8(..)]),
            1 => (1, vec![random.u8(..8)]),
            2 => (1, vec![near]),
            3 => (1, edge.to_vec()),
            4 | 5 => (edge.len(), edge.to_vec()),
            6 => (random.usize(..16), vec![]),
            _ => (0, other[from..random.usize(from..=other.len())].to_vec()),
        };
        input.splice(at..input.len().min(at + dropped), added);
    }
    input
}
