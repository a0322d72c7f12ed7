//! A worker's side of a job.

use yonder::{Error, ErrorKind, Result};
use yonder_workers::{Context, Handler, Worker};

use crate::board::{Board, Exchange, Regions, Spaces};
use crate::layout::Part;
use crate::wire::{self, Plan, Shape, Tally, Task, malformed};
use crate::{Engine, Program, engine, room};

/// Lets a worker run the program `P`.
pub fn register<P: Program>(worker: &mut Worker) {
    worker.register(&wire::kind::<P>(), |program: P, _| Ok(Runner { program, loaded: None }));
}

struct Runner<P> {
    program: P,
    loaded: Option<(Part, Exchange)>,
}

impl<P: Program> Handler for Runner<P> {
    type Task = Task;
    type Answer = Tally;

    fn run(&mut self, task: Task, context: &Context) -> Result<Tally> {
        match (task, &mut self.loaded) {
            (Task::Load(plan), _) if plan.shape != Shape::of::<P>() => {
                let cause = format!("a worker's program {:?} is not the master's", P::NAME);
                Err(Error::new(ErrorKind::Incompatible, cause))
            }
            (Task::Load(plan), None) => {
                self.loaded = Some(load(&plan, context)?);
                Ok(Tally::default())
            }
            (Task::Fit { bytes, workers }, _) => {
                room::check(bytes, workers, context.client().node_name()).map(|()| Tally::default())
            }
            (Task::Run, Some((part, exchange))) => {
                engine::run(&self.program, part, exchange, context)
            }
            _ => Err(malformed("order of tasks")),
        }
    }
}

fn load(plan: &Plan, context: &Context) -> Result<(Part, Exchange)> {
    let (index, vertices) = (context.index(), plan.vertices(context.workers())?);
    let share = plan.shares.get(index).ok_or_else(|| malformed("plan"))?;
    let region = context.client().open(&context.region_name(&wire::part_label(index)))?;
    let part = Part::open(region, share.clone(), vertices, plan.shape.is_weighted)?;
    let board: Option<Box<dyn Board>> = match (plan.slot_len(index), plan.engine) {
        (None, _) => None,
        (Some(_), Engine::Regions) => Some(Box::new(Regions::open(context)?)),
        (Some(slot_len), Engine::Dsm) => Some(Box::new(Spaces::open(context, slot_len)?)),
    };
    Ok((part, Exchange::new(board, index, plan.shares.iter().map(|share| &share.own))))
}
