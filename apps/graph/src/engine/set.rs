//! A set of a worker's vertices, which costs time only for its members.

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

    /// Says whether it was a member. Its entry stays until it comes up.
    #[inline]
    pub fn remove(&mut self, vertex: u32) -> bool {
        !self.members.is_empty() && mem::take(&mut self.has[vertex as usize])
    }

    #[inline]
    pub fn pop(&mut self) -> Option<u32> {
        std::iter::from_fn(|| self.members.pop()).find(|&it| mem::take(&mut self.has[it as usize]))
    }
}
