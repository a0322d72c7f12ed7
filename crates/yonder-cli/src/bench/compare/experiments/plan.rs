//! How large an experiment is, where it runs, and how often it is repeated.

use std::time::{Duration, Instant};
use std::{fmt, iter};

use anyhow::Result;
use yonder::{Encryption, Transport};

use crate::bench::compare::Args;
use crate::bench::findings::Point;
use crate::bench::rig::Rig;
use crate::bench::summary::Spread;
use crate::interrupt;
use crate::options::{AddressArgs, NodeArgs};

/// A curve has many points, so each gets fewer runs than a row with a target.
const MAX_ROUNDS: u16 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Shm,
    Tcp,
    Encrypted,
}

impl Link {
    pub fn transport(self) -> Transport {
        if self == Self::Shm { Transport::Shm } else { Transport::Tcp }
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let encrypted = if *self == Self::Encrypted { "encrypted " } else { "" };
        write!(f, "{encrypted}{}", self.transport())
    }
}

/// The share of each full count and size that is taken.
#[derive(Clone, Copy)]
pub struct Scale(f64);

impl Scale {
    /// At least two.
    pub fn count(self, full: u64) -> u64 {
        ((full as f64 * self.0).round() as u64).max(2)
    }

    /// A power of two, and at least a page.
    pub fn bytes(self, full: u64) -> u64 {
        1 << self.count(full).max(4096).ilog2()
    }
}

/// From `first` up by `factor` at a time, and ending on `last`.
pub fn ladder(first: u64, factor: u64, last: u64) -> Vec<u64> {
    let rungs = iter::successors(Some(first), |rung| rung.checked_mul(factor));
    rungs.take_while(|&rung| rung < last).chain([last]).collect()
}

pub struct Plan {
    pub link: Link,
    pub node: NodeArgs,
    pub scale: Scale,
    pub pairs: u16,
    pub seconds: Duration,
    /// Where to measure a curve, in rising order.
    pub steps: Vec<u64>,
}

impl Plan {
    pub fn new(args: &Args, link: Link) -> Self {
        let mut node = args.node.clone();
        node.transport = link.transport();
        node.encryption =
            if link == Link::Encrypted { Encryption::Always } else { Encryption::Never };
        let scale = Scale(args.percent / 100.0);
        Self { link, node, scale, pairs: args.pairs, seconds: args.seconds, steps: Vec::new() }
    }

    pub fn embedded(&self) -> Result<Rig> {
        Rig::start(false, &self.node, &AddressArgs::default())
    }

    pub fn attached(&self) -> Result<Rig> {
        Rig::start(true, &self.node, &AddressArgs::default())
    }

    pub fn rounds(&self) -> u16 {
        self.pairs.min(MAX_ROUNDS)
    }

    /// The time of one run at a point of a curve.
    pub fn briefly(&self) -> Duration {
        self.seconds / MAX_ROUNDS.into()
    }

    pub fn last_step(&self) -> u64 {
        self.steps.last().copied().unwrap_or_default()
    }

    /// Goes through all steps in each round, so that a drift in the machine's speed bends no curve.
    pub fn sweep<const N: usize>(
        &self,
        mut measure: impl FnMut(u64) -> Result<[f64; N]>,
    ) -> Result<Vec<Point>> {
        let mut runs = vec![Vec::new(); self.steps.len()];
        for _ in 0..self.rounds() {
            for (&step, runs) in self.steps.iter().zip(&mut runs) {
                runs.push(measure(step)?);
            }
        }
        Ok(self.steps.iter().zip(runs).map(|(&step, runs)| Point::new(step, &runs)).collect())
    }
}

/// Repeats slow work that times its own parts, at least once. Gives each part's median in seconds.
pub fn median_times<const N: usize>(
    duration: Duration,
    mut work: impl FnMut() -> Result<[Duration; N]>,
) -> Result<[f64; N]> {
    let (start, mut runs) = (Instant::now(), Vec::new());
    while runs.is_empty() || start.elapsed() < duration {
        interrupt::check()?;
        runs.push(work()?.map(|time| time.as_secs_f64()));
    }
    Ok(Spread::of_columns(&runs).map(|times| times.median))
}

pub fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<(T, Duration), E> {
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ladder_ends_on_its_last_rung_once() {
        assert_eq!(ladder(1, 10, 100), [1, 10, 100]);
        assert_eq!(ladder(8, 4, 64), [8, 32, 64]);
        assert_eq!(ladder(8, 4, 2), [2]);
    }
}
