//! Getting every bucket reduced, and the results into the master's keeping.

use std::collections::HashMap;
use std::ops::Range;

use yonder::{Client, Result};
use yonder_workers::Event;

use super::Team;
use super::map::Maps;
use crate::regions;
use crate::results::Run;
use crate::task::{BUCKETS, Published, Task};

/// The maps' output that one task takes, if buckets are small enough. Its table then stays in cache.
const TASK_SIZE: u64 = 8 << 20;

pub struct Reduces {
    /// Outlasts the job.
    client: Client,
    waiting: Vec<Range<usize>>,
    runs: Vec<Run>,
}

impl Reduces {
    pub fn plan(maps: &Maps, team: &mut Team, client: Client) -> Self {
        let size = |part: &Published| part.piece(0..BUCKETS).range.end;
        let size = maps.published().map(size).fold(0, u64::saturating_add);
        let workers = team.alive().len().max(1);
        let count = (size.div_ceil(TASK_SIZE) as usize).next_multiple_of(workers).min(BUCKETS);
        team.job.stage("reduce", "tasks", Some(count as u64));
        let buckets = |task| task * BUCKETS / count..(task + 1) * BUCKETS / count;
        Self { client, waiting: (0..count).map(buckets).collect(), runs: Vec::new() }
    }

    pub fn into_runs(self) -> Vec<Run> {
        self.runs
    }

    /// Says whether all is done. If not, a worker has died, and the maps must be run again first.
    pub fn run(&mut self, team: &mut Team, maps: &mut Maps) -> Result<bool> {
        let (deaths, mut running) = (team.deaths, HashMap::new());
        // Each task that is handed out must see the output of all the maps.
        let mut is_whole = true;
        loop {
            for worker in team.alive() {
                if !running.contains_key(&worker)
                    && let Some(buckets) = self.waiting.pop_if(|_| is_whole)
                {
                    let pieces = maps.published().map(|part| part.piece(buckets.clone()));
                    let pieces = pieces.filter(|piece| !piece.range.is_empty()).collect();
                    team.job.submit(worker, &Task::Reduce { pieces })?;
                    running.insert(worker, buckets);
                }
            }
            let worker = match team.wait()? {
                None => return Ok(self.waiting.is_empty()),
                Some(Event::Lost { worker, .. }) => {
                    maps.forget(worker);
                    worker
                }
                Some(Event::Done { worker, answer }) => {
                    match answer.and_then(|it| it.map(|it| self.adopt(team, it)).transpose()) {
                        Ok(run) => {
                            self.runs.extend(run);
                            running.remove(&worker);
                            team.job.advance(1);
                            continue;
                        }
                        Err(error) if team.count_lost()? == deaths => return Err(error),
                        Err(_) => worker,
                    }
                }
            };
            is_whole = false;
            self.waiting.extend(running.remove(&worker));
        }
    }

    /// Moves results to a region of the master's, so that no death can matter once they are being read.
    fn adopt(&self, team: &Team, Published { label, lens }: Published) -> Result<Run> {
        let theirs = self.client.open(&team.job.region_name(&label))?;
        let ours = regions::create(&self.client, None, theirs.size(), "the results")?;
        theirs.copy_to(0, theirs.size(), &ours, 0)?;
        // If this fails, it goes with the job.
        let _ = theirs.free();
        Ok(Run::new(ours, lens))
    }
}
