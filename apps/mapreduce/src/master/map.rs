//! Getting every split mapped by a living worker, and its table published.

use std::collections::{BTreeMap, VecDeque};

use yonder::Result;
use yonder_workers::Event;

use super::Team;
use super::tray::{SLOTS, Tray};
use crate::input::{Chunk, Place, Splitter};
use crate::task::{Answer, Published, Task};

pub struct Maps {
    splitter: Splitter,
    split_size: usize,
    chunk: Chunk,
    mappers: BTreeMap<usize, Mapper>,
    /// The splits of workers that have died.
    orphans: VecDeque<Place>,
}

/// What one worker has been given. All of it is lost with the worker.
#[derive(Default)]
struct Mapper {
    splits: Vec<Place>,
    published: Vec<Published>,
    tray: Tray,
    /// How many of its splits there were at the last flush that it was asked for.
    flushed: usize,
    is_flushing: bool,
}

impl Maps {
    pub fn new(splitter: Splitter, split_size: usize) -> Self {
        let (mappers, orphans) = (BTreeMap::new(), VecDeque::new());
        Self { splitter, split_size, chunk: Chunk::default(), mappers, orphans }
    }

    pub fn published(&self) -> impl Iterator<Item = &Published> {
        self.mappers.values().flat_map(|mapper| &mapper.published)
    }

    /// Returns once [`Self::published`] covers the whole input.
    pub fn run(&mut self, team: &mut Team, ends_record: &impl Fn(u8) -> bool) -> Result<()> {
        loop {
            self.hand_out(team, ends_record)?;
            match team.wait()? {
                Some(Event::Done { worker, answer: Ok(answer) }) => self.done(worker, answer),
                Some(Event::Done { worker, answer: Err(error) }) => team.excuse(worker, error)?,
                Some(Event::Lost { worker, .. }) => self.forget(worker),
                Some(_) => {}
                None => break,
            }
        }
        self.mappers.values_mut().for_each(|mapper| mapper.tray.clear());
        Ok(())
    }

    /// Takes back the splits of a worker that is lost.
    pub fn forget(&mut self, worker: usize) {
        if let Some(mut mapper) = self.mappers.remove(&worker) {
            mapper.tray.clear();
            self.orphans.extend(mapper.splits);
        }
    }

    fn done(&mut self, worker: usize, answer: Answer) {
        let mapper = self.mappers.entry(worker).or_default();
        if !answer.is_empty() {
            mapper.published = answer;
        }
        // A flush is always a worker's last task.
        match mapper.tray.len() {
            0 => mapper.is_flushing = false,
            _ => mapper.tray.take(),
        }
    }

    /// Fills the trays evenly, and at the end of the input asks for flushes.
    fn hand_out(&mut self, team: &mut Team, ends_record: &impl Fn(u8) -> bool) -> Result<()> {
        team.alive().into_iter().for_each(|worker| _ = self.mappers.entry(worker).or_default());
        loop {
            let open = self.mappers.iter_mut().filter(|(worker, mapper)| {
                team.job.is_alive(**worker) && !mapper.is_flushing && mapper.tray.len() < SLOTS
            });
            let Some((&worker, mapper)) = open.min_by_key(|(_, it)| it.tray.len()) else {
                return Ok(());
            };
            let place = if let Some(place) = self.orphans.pop_front() {
                self.splitter.again(place, &mut self.chunk)?;
                place
            } else if let Some(place) = self.splitter.next(&mut self.chunk, ends_record)? {
                team.job.advance(self.splitter.take_progress());
                place
            } else {
                return self.flush(team);
            };
            mapper.splits.push(place);
            let (input, name) = (place.input, self.splitter.name(place.input).to_owned());
            match mapper.tray.put(team, worker, self.split_size, self.chunk.bytes()) {
                Ok(split) => team
                    .job
                    .submit(worker, &Task::Map { split, input, name, offset: place.offset })?,
                Err(error) => team.excuse(worker, error)?,
            }
        }
    }

    fn flush(&mut self, team: &mut Team) -> Result<()> {
        for (worker, mapper) in
            self.mappers.iter_mut().filter(|(_, it)| it.flushed < it.splits.len())
        {
            team.job.submit(*worker, &Task::Flush)?;
            (mapper.flushed, mapper.is_flushing) = (mapper.splits.len(), true);
        }
        Ok(())
    }
}
