//! Moving partitions by their measured load.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use yonder::{ErrorKind, Result};

use super::plan::{Piece, plan};
use super::{Cache, Moved, ServerState};
use crate::cluster::map::Role;
use crate::cluster::wire::Reason;
use crate::shelf::LOAD_SECONDS;

/// With fewer recent requests than this, their spread says nothing.
const FEWEST_REQUESTS: f64 = 200.0;
const INTERVAL: Duration = Duration::from_secs(2);
/// How long a partition that has been moved stays where it is.
const REST: Duration = Duration::from_secs(60);

impl Cache {
    /// Moves hot partitions off the servers that have had clearly more requests than the others in the
    /// last ten seconds or so. An idle cache has its partitions shared out by memory instead.
    pub fn balance(&self, mut on_move: impl FnMut(&Moved)) -> Result<()> {
        if !self.balance_by_load(&|_| true, &mut on_move)? {
            for server in self.roster()?.servers.iter().filter(|it| it.role == Role::Active) {
                self.take_share(server.id, &mut on_move)?;
            }
        }
        self.sync()
    }

    /// Balances by load every two seconds, and moves no partition twice in a minute. It logs failures
    /// and goes on, until `must_stop` is true.
    pub fn keep_balanced(
        &self,
        mut on_move: impl FnMut(&Moved),
        mut must_stop: impl FnMut() -> bool,
    ) {
        let mut cache = self.clone();
        let (mut resting, mut next) = (HashMap::<usize, Instant>::new(), Instant::now());
        while !must_stop() {
            if Instant::now() < next {
                std::thread::sleep(Duration::from_millis(100));
                continue;
            }
            let mut moved = vec![];
            let may_move = |number| resting.get(&number).is_none_or(|since| since.elapsed() > REST);
            let outcome = cache.balance_by_load(&may_move, &mut |it| {
                moved.push((it.partition, Instant::now()));
                on_move(it);
            });
            if let Err(cause) = outcome {
                tracing::warn!("cannot balance: {cause}");
                // Its daemon may have restarted.
                let fresh = cache.client.reconnect().and_then(|it| Self::open(&it, &self.name));
                cache = fresh.unwrap_or(cache);
            }
            resting.extend(moved);
            next = Instant::now() + INTERVAL;
        }
    }

    /// False if there is no load to go by.
    fn balance_by_load(
        &self,
        may_move: &dyn Fn(usize) -> bool,
        on_move: &mut dyn FnMut(&Moved),
    ) -> Result<bool> {
        let roster = self.roster()?;
        let status = self.status_of(&roster);
        let is_up = |index: &usize| status.servers[*index].state == ServerState::Up;
        let up: Vec<_> = (0..status.servers.len()).filter(is_up).collect();
        let pieces = status.partitions.iter().enumerate().filter_map(|(number, partition)| {
            let server = up.iter().position(|&index| Some(index) == partition.server)?;
            let load = partition.load * LOAD_SECONDS as f64;
            Some(Piece { number, server, load, may_move: may_move(number) })
        });
        let pieces: Vec<_> = pieces.collect();
        if pieces.iter().map(|piece| piece.load).sum::<f64>() < FEWEST_REQUESTS {
            return Ok(false);
        }
        for (partition, to) in plan(pieces, up.len()) {
            match self.try_move(&roster, partition, roster.servers[up[to]].id, Reason::Asked) {
                // Something else is moving it, so it is left to that.
                Err(cause) if cause.kind() == ErrorKind::Busy => {}
                moved => on_move(&moved?),
            }
        }
        Ok(true)
    }
}
