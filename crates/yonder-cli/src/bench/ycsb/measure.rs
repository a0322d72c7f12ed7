//! The rounds in which one store and Redis take turns.

use anyhow::Result;

use super::driver::{Driver, Runs, Turn};
use super::records::Values;
use super::redis::RedisConnection;
use super::report::Row;
use super::stage::Stage;
use super::store::StoreConnection;
use super::stream::Stream;
use super::workload::Workload;
use crate::bench::summary::turns;

/// A row for each workload and depth. The workloads all have the records of the first.
pub fn rows(
    stage: &Stage,
    workloads: &[Workload],
    depths: &[u16],
    rounds: u16,
) -> Result<Vec<Row>> {
    let (first, values) = (&workloads[0], Values::new(workloads[0].value_bytes));
    let load_redis = |address| Driver::load(RedisConnection::new(address, &values)?, first);
    let mut sides = Sides {
        store: Driver::load(StoreConnection::new(&stage.store, &values), first)?,
        redis: stage.redis().map(load_redis).transpose()?,
    };
    let mut rows = Vec::new();
    for workload in workloads {
        let stream = Stream::draw(workload);
        for &depth in depths {
            let (ours, theirs) = sides.alternate(workload, &stream, depth.into(), rounds)?;
            rows.push(Row::new(stage, workload, depth, &ours, theirs.as_ref()));
        }
        sides.store.verify()?;
        sides.redis.as_mut().map_or(Ok(()), Driver::verify)?;
    }
    Ok(rows)
}

struct Sides<'a> {
    store: Driver<StoreConnection<'a>>,
    redis: Option<Driver<RedisConnection<'a>>>,
}

impl Sides<'_> {
    fn alternate(
        &mut self,
        workload: &Workload,
        stream: &Stream,
        depth: usize,
        rounds: u16,
    ) -> Result<(Runs, Option<Runs>)> {
        let (mut ours, mut theirs) = (Runs::new()?, Runs::new()?);
        for (round, side) in turns(rounds, 1 + usize::from(self.redis.is_some())) {
            // Each round starts elsewhere, or a slow server would only ever see the first requests.
            let start = round * workload.operations as usize / usize::from(rounds);
            let turn = Turn { workload, stream, start, depth };
            match &mut self.redis {
                Some(redis) if side == 1 => redis.run(&turn, &mut theirs)?,
                _ => self.store.run(&turn, &mut ours)?,
            }
        }
        Ok((ours, self.redis.is_some().then_some(theirs)))
    }
}
