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

    #[inline]
    pub fn pop(&mut self) -> Option<u32> {
        self.members.pop().inspect(|&vertex| self.has[vertex as usize] = false)
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }
}
