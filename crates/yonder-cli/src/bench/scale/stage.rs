//! The daemons that a job runs on, and the clocks that time its steps.

use std::mem;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::getpid;
use serde::Serialize;
use yonder::{Client, RegionOptions};

use crate::bench::rig::TIMEOUT;
use crate::bench::usage;
use crate::cluster::{Cluster, Folder};
use crate::interrupt;
use crate::options::{self, NodeArgs};

/// Holds the memory and serves the directory.
pub const FAR: &str = "n1";
/// The client's daemon.
pub const NEAR: &str = "n2";
/// How often a quick step is repeated.
pub const ROUNDS: usize = 5;

/// Of one item, in a job of `size`.
#[derive(Serialize)]
pub struct Cost {
    pub size: usize,
    pub cpu_us: f64,
    pub wall_us: f64,
}

pub struct Stage {
    pub client: Client,
    pub node: NodeArgs,
    size: usize,
    costs: Vec<(&'static str, Cost)>,
    /// Last, so that it stops after the client has left.
    cluster: Cluster,
}

impl Stage {
    pub fn start(node: &NodeArgs) -> Result<Self> {
        let cluster = Cluster::start(Folder::temporary()?, 2, node)?;
        let client = attach(&cluster, NEAR)?;
        Ok(Self { client, node: node.clone(), size: 0, costs: vec![], cluster })
    }

    /// Returns the cost of each step.
    pub fn run(
        &mut self,
        job: fn(&mut Self, usize) -> Result<()>,
        size: usize,
    ) -> Result<Vec<(&'static str, Cost)>> {
        self.size = size;
        job(self, size)?;
        Ok(mem::take(&mut self.costs))
    }

    pub fn attach(&self, via: &str) -> Result<Client> {
        attach(&self.cluster, via)
    }

    /// Starts more daemons, and returns their names.
    pub fn grow(&mut self, count: usize) -> Result<Vec<String>> {
        let flags: Vec<_> = self.node.to_flags().collect();
        self.cluster.grow(count.try_into()?, &flags)
    }

    /// Times a step that handles `items` at once.
    pub fn whole<T>(
        &mut self,
        step: &'static str,
        items: usize,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        interrupt::check()?;
        let (cpu, start) = (self.cpu_time()?, Instant::now());
        let value = work(self).with_context(|| format!("the step {step:?}"))?;
        let (wall, cpu) = (start.elapsed(), self.cpu_time()? - cpu);
        let [cpu_us, wall_us] = [cpu, wall].map(|time| time.as_secs_f64() * 1e6 / items as f64);
        self.costs.push((step, Cost { size: self.size, cpu_us, wall_us }));
        Ok(value)
    }

    /// Times a step that handles its items one by one.
    pub fn each<I, T>(
        &mut self,
        step: &'static str,
        items: impl IntoIterator<Item = I, IntoIter: ExactSizeIterator>,
        mut work: impl FnMut(&Self, I) -> Result<T>,
    ) -> Result<Vec<T>> {
        let items = items.into_iter();
        self.whole(step, items.len(), |stage| {
            items
                .map(|item| {
                    work(stage, item).and_then(|value| Ok(interrupt::check().map(|()| value)?))
                })
                .collect()
        })
    }

    /// Times the dropping of handles.
    pub fn close<T>(&mut self, handles: Vec<T>) -> Result<()> {
        let close = |_: &Self, handle| {
            drop(handle);
            Ok(())
        };
        self.each("close", handles, close).map(drop)
    }

    /// Times a step that is too short to time once, and that returns how many items it handled.
    pub fn repeated(
        &mut self,
        step: &'static str,
        mut work: impl FnMut(&Self) -> Result<usize>,
    ) -> Result<()> {
        self.whole(step, ROUNDS * self.size, |stage| {
            (0..ROUNDS).try_for_each(|_| {
                let count = work(stage)?;
                ensure!(count >= stage.size, "it found {count} of {} items", stage.size);
                Ok(())
            })
        })
    }

    fn cpu_time(&self) -> Result<Duration> {
        usage::cpu_time(self.cluster.pids().chain([getpid()]))
    }
}

/// A region at [`FAR`].
pub fn far(options: RegionOptions) -> RegionOptions {
    options.on([FAR])
}

fn attach(cluster: &Cluster, via: &str) -> Result<Client> {
    Ok(options::attach(cluster.dir().to_owned(), Some(via.into()))?.with_timeout(TIMEOUT))
}
