//! The cached sums of a worker's vertices: gather and scatter.

use yonder::Result;

use crate::Program;
use crate::layout::{Index, Order, Part, Run};
use crate::room::table;

use super::set::Set;

pub struct Sums<'a, P: Program> {
    program: &'a P,
    part: &'a Part,
    pub sums: Vec<P::Sum>,
    /// Those for which a scatter gave no delta.
    stale: Set,
    // A program that only ever gathers everything needs neither.
    by_source: Option<Index>,
    by_target: Option<Index>,
    /// How many arcs have been gathered or scattered over.
    pub visits: u64,
}

impl<'a, P: Program> Sums<'a, P> {
    pub fn new(program: &'a P, part: &'a Part) -> Self {
        let own = part.share.own.len();
        let (sums, stale) = (table(P::ZERO, own), Set::new(own));
        Self { program, part, sums, stale, by_source: None, by_target: None, visits: 0 }
    }

    /// Makes every sum anew.
    pub fn gather_all(&mut self, signals: &[P::Signal]) -> Result<()> {
        self.sums.fill(P::ZERO);
        self.visits += self.part.share.arcs;
        self.part.each_run(Order::Targets, |run| {
            let sums = &mut self.sums[run.first_target..];
            gather(self.program, run, &signals[run.first_source..], sums);
        })
    }

    /// Passes on the change of one signal, and tells `wake` of each sum that it changes.
    /// [`Self::mend`] must follow before any sum is used, except through [`Self::mended`].
    #[inline]
    pub fn scatter(
        &mut self,
        source: u32,
        [old, new]: [P::Signal; 2],
        mut wake: impl FnMut(u32, P::Sum),
    ) -> Result<()> {
        let arcs = made(&mut self.by_source, || Index::by_source(self.part))?.arcs(source);
        self.visits += arcs.len() as u64;
        for (target, weight) in arcs {
            let Some(delta) = self.program.scatter(old, new, weight) else {
                self.stale.insert(target);
                continue;
            };
            let cached = &mut self.sums[target as usize];
            let sum = self.program.sum(*cached, delta);
            if sum != *cached {
                *cached = sum;
                wake(target, sum);
            }
        }
        Ok(())
    }

    /// Gathers the sums that no delta could keep up to date.
    #[inline]
    pub fn mend(&mut self, signals: &[P::Signal], mut wake: impl FnMut(u32, P::Sum)) -> Result<()> {
        while let Some(target) = self.stale.pop() {
            let cached = self.sums[target as usize];
            self.gather_one(target, signals)?;
            if self.sums[target as usize] != cached {
                wake(target, self.sums[target as usize]);
            }
        }
        Ok(())
    }

    /// One sum, which is gathered first if need be.
    #[inline]
    pub fn mended(&mut self, target: u32, signals: &[P::Signal]) -> Result<P::Sum> {
        if self.stale.remove(target) {
            self.gather_one(target, signals)?;
        }
        Ok(self.sums[target as usize])
    }

    fn gather_one(&mut self, target: u32, signals: &[P::Signal]) -> Result<()> {
        let arcs = made(&mut self.by_target, || Index::by_target(self.part))?.arcs(target);
        self.visits += arcs.len() as u64;
        self.sums[target as usize] = arcs.fold(P::ZERO, |sum, (source, weight)| {
            self.program.sum(sum, self.program.gather(signals[source as usize], weight))
        });
        Ok(())
    }
}

/// The loop where dense steps spend their time. As a function it knows that its slices are apart.
#[inline(never)]
fn gather<P: Program>(program: &P, run: &Run, signals: &[P::Signal], sums: &mut [P::Sum]) {
    for (source, target, weight) in run.arcs() {
        sums[target] = program.sum(sums[target], program.gather(signals[source], weight));
    }
}

#[inline]
fn made(index: &mut Option<Index>, make: impl FnOnce() -> Result<Index>) -> Result<&Index> {
    Ok(match index {
        Some(index) => index,
        None => index.insert(make()?),
    })
}
