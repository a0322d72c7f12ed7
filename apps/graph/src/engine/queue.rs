//! A set of a worker's vertices, which gives them up by priority.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;

/// A member that is inserted again is not looked for, so its earlier entry stays until it comes up.
pub struct Queue {
    has: Vec<bool>,
    members: usize,
    entries: usize,
    /// Entries of a few low priorities. A search in breadth has no others, and is spared the heap.
    levels: [Level; 4],
    heap: BinaryHeap<Reverse<(u64, u32)>>,
}

#[derive(Default)]
struct Level {
    priority: u64,
    vertices: Vec<u32>,
}

impl Level {
    /// Orders levels by priority, with empty ones last.
    fn rank(&self) -> (bool, u64) {
        (self.vertices.is_empty(), self.priority)
    }

    fn spill(&mut self, heap: &mut BinaryHeap<Reverse<(u64, u32)>>) {
        self.vertices.drain(..).for_each(|vertex| heap.push(Reverse((self.priority, vertex))));
    }
}

impl Queue {
    pub fn new(vertices: usize) -> Self {
        let (levels, heap) = Default::default();
        Self { has: vec![false; vertices], members: 0, entries: 0, levels, heap }
    }

    pub fn is_empty(&self) -> bool {
        self.members == 0
    }

    pub fn insert(&mut self, vertex: u32, priority: u64) {
        if self.entries >= 2 * self.has.len() {
            self.compact();
        }
        self.members += usize::from(!mem::replace(&mut self.has[vertex as usize], true));
        self.entries += 1;
        if let Some(level) = self.levels.iter_mut().find(|level| level.priority == priority) {
            return level.vertices.push(vertex);
        }
        match self.levels.iter_mut().max_by_key(|level| level.rank()) {
            Some(last) if last.rank() > (false, priority) => {
                last.spill(&mut self.heap);
                last.priority = priority;
                last.vertices.push(vertex);
            }
            _ => self.heap.push(Reverse((priority, vertex))),
        }
    }

    pub fn pop(&mut self) -> Option<u32> {
        while self.members > 0 {
            let first = self.levels.iter_mut().min_by_key(|level| level.rank())?;
            let vertex = match self.heap.peek() {
                Some(Reverse((top, _))) if (false, *top) < first.rank() => self.heap.pop()?.0.1,
                _ => first.vertices.pop()?,
            };
            self.entries -= 1;
            if mem::take(&mut self.has[vertex as usize]) {
                self.members -= 1;
                return Some(vertex);
            }
        }
        self.levels.iter_mut().for_each(|level| level.vertices.clear());
        self.heap.clear();
        self.entries = 0;
        None
    }

    /// Keeps only each member's first entry.
    #[cold]
    fn compact(&mut self) {
        self.levels.iter_mut().for_each(|level| level.spill(&mut self.heap));
        let mut entries = mem::take(&mut self.heap).into_vec();
        entries.retain(|Reverse((_, vertex))| self.has[*vertex as usize]);
        entries.sort_unstable_by_key(|&Reverse((priority, vertex))| (vertex, priority));
        entries.dedup_by_key(|Reverse((_, vertex))| *vertex);
        self.entries = entries.len();
        self.heap = entries.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_come_once_by_their_lowest_priority_and_entries_are_bounded() {
        let (mut rng, mut queue) = (fastrand::Rng::with_seed(1), Queue::new(20));
        for _ in 0..200 {
            let (mut lowest, spread) = ([None; 20], rng.u64(1..50));
            for _ in 0..rng.usize(..150) {
                let (vertex, priority) = (rng.usize(..20), rng.u64(..spread));
                queue.insert(vertex as u32, priority);
                lowest[vertex] = Some(priority.min(lowest[vertex].unwrap_or(u64::MAX)));
                let in_levels: usize = queue.levels.iter().map(|it| it.vertices.len()).sum();
                assert!(in_levels + queue.heap.len() <= 40);
            }
            while let Some(vertex) = queue.pop() {
                let least = lowest.into_iter().flatten().min();
                assert_eq!(Some(lowest[vertex as usize].take().unwrap()), least);
            }
            assert!(queue.is_empty() && lowest == [None; 20]);
        }
    }
}
