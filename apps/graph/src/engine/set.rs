//! Sets of a worker's vertices, which cost time only for their members.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;

pub struct Set {
    has: Vec<bool>,
    members: Vec<u32>,
}

impl Set {
    pub fn new(vertices: usize) -> Self {
        Self { has: vec![false; vertices], members: vec![] }
    }

    #[inline]
    pub fn insert(&mut self, vertex: u32) {
        if !mem::replace(&mut self.has[vertex as usize], true) {
            self.members.push(vertex);
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<u32> {
        self.members.pop().inspect(|&vertex| self.has[vertex as usize] = false)
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }
}

/// A set that gives up its members by priority. One that is inserted again is not looked for, so
/// its earlier entry stays behind until it comes up.
pub struct Queue {
    has: Vec<bool>,
    len: usize,
    entries: BinaryHeap<Reverse<(u64, u32)>>,
}

impl Queue {
    pub fn new(vertices: usize) -> Self {
        Self { has: vec![false; vertices], len: 0, entries: BinaryHeap::new() }
    }

    #[inline]
    pub fn insert(&mut self, vertex: u32, priority: u64) {
        self.len += usize::from(!mem::replace(&mut self.has[vertex as usize], true));
        self.entries.push(Reverse((priority, vertex)));
        if self.entries.len() > 2 * self.has.len() {
            self.compact();
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<u32> {
        while self.len > 0 {
            let Reverse((_, vertex)) = self.entries.pop()?;
            if mem::take(&mut self.has[vertex as usize]) {
                self.len -= 1;
                return Some(vertex);
            }
        }
        self.entries.clear();
        None
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Keeps only each member's first entry.
    #[cold]
    fn compact(&mut self) {
        let mut entries = mem::take(&mut self.entries).into_vec();
        entries.retain(|Reverse((_, vertex))| self.has[*vertex as usize]);
        entries.sort_unstable_by_key(|&Reverse((priority, vertex))| (vertex, priority));
        entries.dedup_by_key(|Reverse((_, vertex))| *vertex);
        self.entries = entries.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_stays_small_and_gives_each_member_once() {
        let mut queue = Queue::new(3);
        for priority in (0..100).rev() {
            queue.insert(2, priority);
            queue.insert(0, priority + 50);
            assert!(queue.entries.len() <= 6);
        }
        assert_eq!([queue.pop(), queue.pop(), queue.pop()], [Some(2), Some(0), None]);
    }
}
