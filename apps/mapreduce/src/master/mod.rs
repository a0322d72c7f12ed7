//! The master: it hands out tasks, and again those of a worker that dies.

mod map;
mod reduce;
mod tray;

use yonder::{Client, Error, ErrorKind, Result};
use yonder_workers::{Crew, Event, Job};

use self::map::Maps;
use self::reduce::Reduces;
use crate::input::Splitter;
use crate::task::{self, Answer, Setup, Task};
use crate::{Input, MAX_RECORD_LEN, MapReduce, Options, Results};

/// Runs a job on the crew's workers, which must have [registered](crate::register) its kind.
///
/// It ends early under [`yonder::interruptible`]. However it ends, only the results' regions remain.
pub fn run<M: MapReduce>(
    crew: &mut Crew,
    job: M,
    inputs: Vec<Input>,
    options: &Options,
) -> Result<Results<M>> {
    if !(1..=MAX_RECORD_LEN).contains(&options.split_size) {
        return Err(Error::new(ErrorKind::InvalidInput, "a split must have from 1 byte to 1 GiB"));
    }
    let client = crew.client().clone();
    let setup = Setup { job, limit: options.limit, table_size: options.table_size };
    let job = crew.open(&task::kind::<M>(), &setup)?;
    let max_deaths = options.max_deaths.unwrap_or(16 + job.workers());
    let mut team = Team { job, deaths: 0, max_deaths };

    let split_size = options.split_size.min(affordable_split(&client, team.job.workers()));
    team.job.stage("map", "bytes", inputs.iter().map(Input::size).sum());
    let mut maps = Maps::new(Splitter::new(inputs, split_size, options.spool_size), split_size);
    let ends_record = |byte| setup.job.ends_record(byte);
    maps.run(&mut team, &ends_record)?;

    let mut reduces = Reduces::plan(&maps, &mut team, &client);
    while !reduces.run(&mut team, &mut maps)? {
        maps.run(&mut team, &ends_record)?;
    }
    team.job.stage("", "", None);
    drop(team);
    Results::new(setup.job, reduces.into_runs(), options.limit)
}

/// Input on its way to the workers gets an eighth of the memory of the master's node.
fn affordable_split(client: &Client, workers: usize) -> usize {
    let nodes = client.status().map(|status| status.nodes).unwrap_or_default();
    let own = nodes.into_iter().find(|node| node.name == client.node_name());
    let memory = own.and_then(|node| node.usage).map(|it| it.memory_limit).filter(|it| *it > 0);
    memory.map_or(usize::MAX, |it| (it as usize / (8 * tray::SLOTS * workers)).max(16 << 10))
}

/// The job's workers.
struct Team<'crew> {
    job: Job<'crew, Task, Answer>,
    deaths: usize,
    max_deaths: usize,
}

impl Team<'_> {
    fn alive(&self) -> Vec<usize> {
        (0..self.job.workers()).filter(|worker| self.job.is_alive(*worker)).collect()
    }

    /// The next event. A worker that is lost has been replaced by then, if one can be had.
    fn wait(&mut self) -> Result<Option<Event<Answer>>> {
        let event = self.job.wait()?;
        if let Some(Event::Lost { cause, .. }) = &event {
            self.deaths += 1;
            if self.deaths > self.max_deaths {
                let text = format!("{} workers have died, so the job is given up", self.deaths);
                return Err(cause.clone().context(text));
            }
            tracing::warn!("{cause}; its tasks run again");
            match self.job.recruit() {
                Err(lack) if self.alive().is_empty() => {
                    return Err(Error::new(lack.kind(), format!("{cause}, and {lack}")));
                }
                Err(lack) => tracing::warn!("it is not replaced: {lack}"),
                Ok(()) => {}
            }
        }
        Ok(event)
    }

    /// Returns the error, unless the worker turns out to be lost, as with its node. That is then reported.
    fn excuse(&mut self, worker: usize, error: Error) -> Result<()> {
        self.job.roll_call()?;
        if self.job.is_alive(worker) { Err(error) } else { Ok(()) }
    }

    /// How many workers are lost, with any whose deaths are not yet known.
    fn count_lost(&mut self) -> Result<usize> {
        self.job.roll_call()?;
        Ok(self.job.workers() - self.alive().len())
    }
}
