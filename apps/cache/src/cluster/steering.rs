//! Bringing the map, the view and the shelf into agreement.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use yonder::{ErrorKind, Result, error};

use super::directory::Roster;
use super::map::{self, Entry, Progress};
use super::{Member, ServerId, View};
use crate::clock::Now;
use crate::commands::Access;
use crate::random;
use crate::store::{Memory, Partition};

/// A segment cannot grow, so each takes many addresses. These are a half of what a tenant may have.
const ALL_SEGMENTS: usize = 2 << 40;
const LARGEST_SEGMENT: usize = 8 << 30;

impl Member {
    /// Reads the directory. The caller holds `steering`.
    pub(super) fn refresh(&self) -> Result<Arc<View>> {
        let last = self.view();
        let known = (!self.servers_have_changed.swap(false, SeqCst)).then_some(&last.roster);
        let view = last.life.directory.read_after(known).and_then(|roster| self.publish(roster));
        view.inspect_err(|_| self.servers_have_changed.store(true, SeqCst))
    }

    /// Writes the map, unless it has changed since `view`. The caller holds `steering`.
    pub(super) fn replace_map(&self, view: &View, map: Vec<Entry>) -> Result<Option<Arc<View>>> {
        let written =
            view.life.directory.replace_map(&view.roster, map).inspect_err(|_| self.ring())?;
        written.map(|roster| self.publish(roster)).transpose()
    }

    fn publish(&self, roster: Roster) -> Result<Arc<View>> {
        let last = self.view();
        if roster.server(last.me).is_none() {
            last.life.end();
            return Err(error!(Stale, "this server's lease has ended"));
        }
        let view = Arc::new(View::new(last.me, last.life.clone(), roster, Some(&last)));
        check_count(&view, self.shelf.count())?;
        *self.view.write() = view.clone();
        Ok(view)
    }

    /// Mends the map, and then the shelf by the map.
    pub(super) fn steer(&self) -> Result<()> {
        let _steering = self.steering.lock();
        let view = loop {
            let view = self.refresh()?;
            let mut map = view.roster.map.clone();
            if map.len() != self.shelf.count() {
                map = vec![Entry::default(); self.shelf.count()];
            }
            map::mend(&mut map, &view.roster.candidates(), view.me, |number| self.progress(number));
            if map == view.roster.map {
                break view;
            } else if let Some(view) = self.replace_map(&view, map)? {
                break view;
            }
        };
        self.review_expectations(&view);
        let mut all = 0..self.shelf.count();
        all.clone().try_for_each(|number| self.rebind(&view, number))?;
        let mine = Entry { owner: view.me, next: None };
        all.try_for_each(
            |it| if view.roster.map[it] == mine { self.fill(&view, it) } else { Ok(()) },
        )
    }

    fn progress(&self, number: usize) -> Progress {
        let moves = self.moves.lock();
        match (moves.leaving.contains(&number), self.shelf.holds(number)) {
            (true, _) => Progress::UnderWay,
            (false, true) => Progress::Kept,
            (false, false) => Progress::Gone,
        }
    }

    /// Starts a partition of its own empty, unless it is here or on its way.
    fn fill(&self, view: &View, number: usize) -> Result<()> {
        let moves = self.moves.lock();
        let is_moving = moves.expected.iter().any(|it| it.partition == number)
            || moves.leaving.contains(&number);
        if is_moving || self.shelf.holds(number) {
            return Ok(());
        }
        drop(moves);
        let name = format!("cache-{}-{number}-{:x}", self.settings.name, random());
        let size = LARGEST_SEGMENT.min(ALL_SEGMENTS / self.shelf.count().next_power_of_two());
        let memory = Memory::new(view.life.arena.allocate(&name, size)?, view.life.client.id());
        let mut partition = Partition::new(memory).map_err(|lost| *lost.0)?;
        partition.flush_at(self.shelf.pending_flush(), Now::read()).map_err(|lost| *lost.0)?;
        self.shelf.swap(number, Some(partition));
        Ok(())
    }

    /// Puts a segment of an earlier life under this one's client. That asks the directory, so the
    /// partition is off the shelf meanwhile.
    fn rebind(&self, view: &View, number: usize) -> Result<()> {
        let (client, moves) = (view.life.client.id(), self.moves.lock());
        let state =
            |it: &mut Access| Ok((it.partition.memory.client, it.partition.memory.is_arriving));
        match self.shelf.with(number, Now::read(), state) {
            Some((holder, _)) if holder == Some(client) => return Ok(()),
            Some((_, false)) if !moves.leaving.contains(&number) => drop(moves),
            // The end of its move brings another try.
            _ => return Ok(()),
        }
        let Some(mut partition) = self.shelf.swap(number, None) else { return Ok(()) };
        match partition.memory.rebind(&view.life.arena, client) {
            Err(cause) if cause.kind() == ErrorKind::Conflict => {
                tracing::warn!("partition {number} is lost, and restarts empty: {cause}");
                Ok(())
            }
            outcome => {
                self.shelf.swap(number, Some(partition));
                outcome
            }
        }
    }
}

pub fn has_other_servers(roster: &Roster, me: ServerId) -> bool {
    roster.servers.iter().any(|server| server.id != me)
}

/// Only a server that is alone can change the number of partitions.
pub fn check_count(view: &View, count: usize) -> Result<()> {
    let current = view.roster.map.len();
    if current != 0 && current != count && has_other_servers(&view.roster, view.me) {
        return Err(error!(Conflict, "the cache has {current} partitions, and not {count}"));
    }
    Ok(())
}
