//! A worker's own states, and its mirror of every signal: apply.

use std::mem;

use bytemuck::{Zeroable, bytes_of};

use crate::layout::Part;
use crate::{Program, Step, Vertex};

pub struct Vertices<'a, P: Program> {
    program: &'a P,
    degrees: &'a [u32],
    /// The number of the first own vertex.
    pub first: u32,
    pub states: Vec<P::State>,
    /// Of all the graph's vertices.
    pub signals: Vec<P::Signal>,
}

impl<'a, P: Program> Vertices<'a, P> {
    pub fn init(program: &'a P, part: &'a Part, step: &mut Step) -> Self {
        let mut signals = vec![P::Signal::zeroed(); part.vertices as usize];
        let states = part.share.own.clone().zip(&part.degrees).map(|(index, &degree)| {
            let vertex = Vertex { index, degree };
            let state = program.init(vertex, step);
            signals[index as usize] = program.signal(vertex, &state);
            state
        });
        let states = states.collect();
        Self { program, degrees: &part.degrees, first: part.share.own.start, states, signals }
    }

    /// Applies an own vertex, and gives its old and new signal if they differ.
    #[inline]
    pub fn apply(&mut self, own: u32, sum: P::Sum, step: &mut Step) -> Option<[P::Signal; 2]> {
        let vertex = Vertex { index: self.first + own, degree: self.degrees[own as usize] };
        let state = &mut self.states[own as usize];
        self.program.apply(vertex, state, sum, step);
        let new = self.program.signal(vertex, state);
        let old = mem::replace(&mut self.signals[vertex.index as usize], new);
        (bytes_of(&old) != bytes_of(&new)).then_some([old, new])
    }

    pub fn own_signals(&self) -> &[P::Signal] {
        &self.signals[self.first as usize..][..self.states.len()]
    }
}
