//! A worker's own states, and its mirror of every signal: apply.

use std::mem;

use bytemuck::{Zeroable, bytes_of};

use crate::layout::Part;
use crate::room::table;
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
        let mut signals = table(P::Signal::zeroed(), part.vertices as usize);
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

    /// Applies all own vertices from this one on, and does not look for changes.
    pub fn apply_from(&mut self, own: usize, sums: &[P::Sum], step: &mut Step) {
        let (first, degrees) = (self.first + own as u32, &self.degrees[own..]);
        let vertices = degrees.iter().zip(first..).map(|(&degree, index)| Vertex { index, degree });
        let (states, signals) = (&mut self.states[own..], &mut self.signals[first as usize..]);
        apply_each(self.program, vertices, sums, states, signals, step);
    }

    pub fn own_signals(&self) -> &[P::Signal] {
        &self.signals[self.first as usize..][..self.states.len()]
    }
}

/// As a function it knows that its arguments are apart, and keeps the totals in registers.
#[inline(never)]
fn apply_each<P: Program>(
    program: &P,
    vertices: impl Iterator<Item = Vertex>,
    sums: &[P::Sum],
    states: &mut [P::State],
    signals: &mut [P::Signal],
    step: &mut Step,
) {
    for (((&sum, state), signal), vertex) in sums.iter().zip(states).zip(signals).zip(vertices) {
        program.apply(vertex, state, sum, step);
        *signal = program.signal(vertex, state);
    }
}
