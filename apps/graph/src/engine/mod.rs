//! One worker's steps, which are the same on every kind of [board](crate::board).
//!
//! A step applies vertices, posts the signals that have changed, and meets the other workers. If
//! many have changed, all sums are then gathered anew in one pass. If few have, they are scattered,
//! and nothing in the step costs more than they and their arcs do.

mod queue;
mod set;
mod sums;
mod vertices;

use std::mem;

use yonder::Result;
use yonder_workers::Context;

use self::queue::Queue;
use self::set::Set;
use self::sums::Sums;
use self::vertices::Vertices;
use crate::board::{Exchange, News};
use crate::layout::Part;
use crate::wire::Tally;
use crate::{Next, Program, Step, TOTALS};

/// A pass is quicker than scattering once this fraction of the signals has changed.
const MANY: usize = 8;
/// How many arcs and vertices an eager worker gets through in a step. More would save barriers, but
/// waste work on values that another worker is about to better.
const EAGER_WORK: u64 = 1 << 17;

/// Runs a program to its end, and leaves the states in the part's region.
pub fn run<P: Program>(
    program: &P,
    part: &Part,
    exchange: &mut Exchange,
    context: &Context,
) -> Result<Tally> {
    let zeros = [0.0; TOTALS];
    let mut step = Step { number: 0, vertices: part.vertices, earlier: zeros, totals: zeros };
    let mut engine = Engine::new(program, part, exchange.workers(), &mut step);
    loop {
        context.check()?;
        let news = engine.post(exchange, &step)?;
        step = Step { number: step.number + 1, earlier: news.totals, totals: zeros, ..step };
        let wakes_all = match program.next(&step) {
            Next::Stop => break,
            Next::Awake if news.is_quiet => break,
            Next::Awake => news.is_dense,
            Next::All => true,
        };
        engine.absorb(exchange, &news)?;
        match P::IS_EAGER {
            true => engine.apply_eagerly(wakes_all, &mut step)?,
            false => engine.apply(wakes_all, &mut step),
        }
        context.advance((context.index() == 0).into());
    }
    part.write_states(&engine.vertices.states)?;
    Ok(Tally { steps: step.number - 1, visits: engine.sums.visits })
}

struct Engine<'a, P: Program> {
    vertices: Vertices<'a, P>,
    sums: Sums<'a, P>,
    agenda: Agenda<'a, P>,
    /// Own vertices whose signals are yet to be posted.
    changed: Set,
    /// Own changes that are yet to be scattered.
    unscattered: Vec<(u32, [P::Signal; 2])>,
    /// With more of those than this, the step is dense, and neither list is whole.
    most_changes: usize,
    is_dense: bool,
}

/// The own vertices that are awake. An eager program uses the queue, and any other the set.
struct Agenda<'a, P> {
    program: &'a P,
    set: Set,
    queue: Queue,
}

impl<P: Program> Agenda<'_, P> {
    #[inline]
    fn wake(&mut self) -> impl FnMut(u32, P::Sum) {
        |vertex, sum| match P::IS_EAGER {
            true => self.queue.insert(vertex, self.program.priority(sum)),
            false => self.set.insert(vertex),
        }
    }
}

impl<'a, P: Program> Engine<'a, P> {
    fn new(program: &'a P, part: &'a Part, workers: usize, step: &mut Step) -> Self {
        let own = part.share.own.len();
        Self {
            vertices: Vertices::init(program, part, step),
            sums: Sums::new(program, part),
            agenda: Agenda { program, set: Set::new(own), queue: Queue::new(own) },
            changed: Set::new(own),
            unscattered: vec![],
            most_changes: (part.vertices as usize).div_ceil(MANY * workers),
            is_dense: true,
        }
    }

    fn post(&mut self, exchange: &mut Exchange, step: &Step) -> Result<News> {
        let (signals, is_busy) = (self.vertices.own_signals(), !self.agenda.queue.is_empty());
        let changed = std::iter::from_fn(|| self.changed.pop());
        if mem::take(&mut self.is_dense) {
            changed.for_each(drop);
            exchange.post_all(step, signals)
        } else {
            exchange.post_some(step, is_busy, changed.map(|own| (own, signals[own as usize])))
        }
    }

    /// Brings the mirror and the sums up to date with every worker's changes.
    fn absorb(&mut self, exchange: &mut Exchange, news: &News) -> Result<()> {
        let Self { vertices, sums, agenda, unscattered, .. } = self;
        if news.is_dense {
            unscattered.clear();
            exchange.receive(&mut vertices.signals, |_, _| Ok(()))?;
            return sums.gather_all(&vertices.signals);
        }
        let mut scatter = |source, change| sums.scatter(source, change, agenda.wake());
        unscattered.drain(..).try_for_each(|(source, change)| scatter(source, change))?;
        exchange.receive(&mut vertices.signals, scatter)?;
        sums.mend(&vertices.signals, agenda.wake())
    }

    /// Applies vertices to sums that hold nothing of this step.
    fn apply(&mut self, wakes_all: bool, step: &mut Step) {
        while let Some(own) = self.agenda.set.pop() {
            if !wakes_all {
                self.apply_one(own, step);
            }
        }
        if wakes_all {
            let (mut own, end) = (0, self.sums.sums.len());
            while own < end && !self.is_dense {
                self.apply_one(own as u32, step);
                own += 1;
            }
            self.vertices.apply_from(own, &self.sums.sums[own..], step);
        }
    }

    #[inline]
    fn apply_one(&mut self, own: u32, step: &mut Step) {
        let change = self.vertices.apply(own, self.sums.sums[own as usize], step);
        if !self.is_dense
            && let Some(change) = change
        {
            self.changed.insert(own);
            self.unscattered.push((self.vertices.first + own, change));
            self.is_dense = self.unscattered.len() > self.most_changes;
        }
    }

    /// Applies vertices, and those that their changes wake, until a step's work is done.
    fn apply_eagerly(&mut self, wakes_all: bool, step: &mut Step) -> Result<()> {
        if wakes_all {
            (0..self.sums.sums.len() as u32)
                .try_for_each(|own| self.apply_and_scatter(own, step))?;
        }
        let (mut applied, limit) = (0, self.sums.visits + EAGER_WORK);
        loop {
            while self.sums.visits + applied < limit
                && let Some(own) = self.agenda.queue.pop()
            {
                self.apply_and_scatter(own, step)?;
                applied += 1;
            }
            // Not after each vertex, or a hub would be gathered anew for each of its neighbours.
            self.sums.mend(&self.vertices.signals, self.agenda.wake())?;
            if self.sums.visits + applied >= limit || self.agenda.queue.is_empty() {
                return Ok(());
            }
        }
    }

    #[inline]
    fn apply_and_scatter(&mut self, own: u32, step: &mut Step) -> Result<()> {
        let Self { vertices, sums, agenda, changed, .. } = self;
        let Some(change) = vertices.apply(own, sums.mended(own, &vertices.signals)?, step) else {
            return Ok(());
        };
        changed.insert(own);
        sums.scatter(vertices.first + own, change, agenda.wake())
    }
}
