//! Getting every bucket reduced, and the results into the master's keeping.

use std::collections::HashMap;
use std::ops::Range;

use yonder::{Client, Result};
use yonder_workers::Event;

use super::Team;
use super::map::Maps;
use crate::regions;
use crate::results::Run;
use crate::task::{self, Published, Task};

/// The maps' output that one task takes, if buckets are small enough. Its table then stays in cache.
const TASK_SIZE: u64 = 8 << 20;

pub struct Reduces {
    /// Outlasts the job.
    client: Client,
    waiting: Vec<Range<usize>>,
    done: Vec<Done>,
}

struct Done {
    run: Run,
    buckets: Range<usize>,
    /// Whether it lies on another node than the master's, which had no room.
    is_away: bool,
}

impl Reduces {
    pub fn plan(maps: &Maps, team: &mut Team, client: &Client) -> Self {
        let count = task::size(maps.published()).div_ceil(TASK_SIZE) as usize;
        let waiting: Vec<_> =
            task::shares(count.next_multiple_of(team.alive().len().max(1))).collect();
        team.job.stage("reduce", "tasks", Some(waiting.len() as u64));
        Self { client: client.with_timeout(team.job.client().timeout()), waiting, done: Vec::new() }
    }

    pub fn into_runs(self) -> Vec<Run> {
        self.done.into_iter().map(|done| done.run).collect()
    }

    /// Says whether all is done. If not, a worker has died, and the maps must be run again first.
    pub fn run(&mut self, team: &mut Team, maps: &mut Maps) -> Result<bool> {
        let (deaths, mut running) = (team.deaths, HashMap::new());
        // Each task that is handed out must see the output of all the maps.
        let mut is_whole = true;
        self.redo_those_away();
        loop {
            for worker in team.alive() {
                if !running.contains_key(&worker)
                    && let Some(buckets) = self.waiting.pop_if(|_| is_whole)
                {
                    let pieces = task::pieces(maps.published(), &buckets);
                    team.job.submit(worker, &Task::Reduce { pieces })?;
                    running.insert(worker, buckets);
                }
            }
            match team.wait()? {
                None if self.done.iter().any(|it| it.is_away)
                    && team.count_lost()? > team.deaths => {}
                None => return Ok(self.waiting.is_empty()),
                Some(Event::Lost { worker, .. }) => {
                    maps.forget(worker);
                    self.redo_those_away();
                    self.waiting.extend(running.remove(&worker));
                    is_whole = false;
                }
                Some(Event::Done { worker, answer }) => {
                    let Some(buckets) = running.remove(&worker) else { continue };
                    let adopt = |part| self.adopt(team, worker, &buckets, part);
                    match answer.and_then(|mut parts| parts.pop().map(adopt).transpose()) {
                        Ok(done) => {
                            self.done.extend(done);
                            team.job.advance(1);
                        }
                        Err(error) if team.count_lost()? == deaths => return Err(error),
                        Err(_) => {
                            self.waiting.push(buckets);
                            is_whole = false;
                        }
                    }
                }
                Some(_) => {}
            }
        }
    }

    /// After a death, they may have gone with the worker's node.
    fn redo_those_away(&mut self) {
        self.waiting.extend(self.done.extract_if(.., |done| done.is_away).map(|done| done.buckets));
    }

    /// Moves results to a region of the master's, so that they outlast the worker and the job.
    fn adopt(
        &self,
        team: &Team,
        worker: usize,
        buckets: &Range<usize>,
        part: Published,
    ) -> Result<Done> {
        let theirs = self.client.open(&team.job.region_name(&part.label))?;
        let (size, node) = (theirs.size(), Some(team.job.node_of(worker)));
        let ours = regions::create(&self.client, None, size, node, "the results")?;
        theirs.copy_to(0, size, &ours, 0)?;
        // If this fails, it goes with the job.
        let _ = theirs.free();
        let is_away = ours.known_placement().iter().any(|it| it.node != self.client.node_name());
        Ok(Done { run: Run::new(ours, part.lens), buckets: buckets.clone(), is_away })
    }
}
