//! The experiments beyond the core rows: costs at scale, curves, and those of the LITE paper.

mod batch;
mod footprint;
mod idle;
mod lifecycle;
mod mixed;
mod plan;
mod regions;
mod sizes;
mod threads;

use std::fmt;

use anyhow::Result;

use self::plan::{Link, Plan, Scale};
use super::Args;
use crate::bench::findings::Findings;
use crate::bench::work::Operation::{Read, Rpc, Write};
use crate::units;

/// One kind of experiment, which is made once over each of its links.
struct Design {
    name: &'static str,
    links: &'static [Link],
    steps: Option<Steps>,
    run: fn(&Plan) -> Result<Findings>,
}

/// The values that a curve is measured at, and the name of each.
struct Steps {
    values: fn(Scale) -> Vec<u64>,
    name: fn(u64) -> String,
}

const PLAIN: &[Link] = &[Link::Shm, Link::Tcp];
const EVERY: &[Link] = &[Link::Shm, Link::Tcp, Link::Encrypted];

const REGIONS: Option<Steps> = Some(Steps {
    values: |scale| plan::ladder(1, 10, scale.count(1_000_000)),
    name: |count| format!("{count} open"),
});
const CROWDS: Option<Steps> = Some(Steps {
    values: |scale| plan::ladder(1, 2, scale.count(64)),
    name: |count| format!("{count} at once"),
});
const SIZES: Option<Steps> =
    Some(Steps { values: |scale| plan::ladder(8, 4, scale.bytes(64 << 20)), name: units::size });
const SPANS: Option<Steps> =
    Some(Steps { values: |scale| plan::ladder(4096, 8, scale.bytes(1 << 30)), name: units::size });
const FACTORS: Option<Steps> = Some(Steps {
    values: |scale| plan::ladder(1, 2, scale.count(64)),
    name: |factor| format!("gaps of {factor}x"),
});

const DESIGNS: &[Design] = &[
    design("cost: regions", PLAIN, REGIONS, regions::run),
    design("cost: creation", &[Link::Shm], None, lifecycle::creation),
    design("cost: batch read", PLAIN, None, |plan| batch::run(plan, Read)),
    design("cost: batch write", PLAIN, None, |plan| batch::run(plan, Write)),
    design("cost: idle clients", &[Link::Tcp], None, idle::clients),
    design("cost: many nodes", &[Link::Tcp], None, idle::nodes),
    design("cost: idle node", &[Link::Tcp], None, idle::node),
    design("curve: sizes of read", EVERY, SIZES, |plan| sizes::run(plan, Read)),
    design("curve: sizes of write", EVERY, SIZES, |plan| sizes::run(plan, Write)),
    design("curve: sizes of rpc", EVERY, SIZES, |plan| sizes::run(plan, Rpc)),
    design("curve: threads that read", PLAIN, CROWDS, threads::reads),
    design("curve: threads that call", PLAIN, CROWDS, threads::calls),
    design("curve: callers", PLAIN, CROWDS, threads::callers),
    design("lite: footprint", PLAIN, SPANS, footprint::run),
    design("lite: lifecycle", PLAIN, SPANS, lifecycle::curve),
    design("lite: memory of mixed calls", PLAIN, None, mixed::memory),
    design("lite: CPU of mixed calls", PLAIN, FACTORS, mixed::cpu),
];

const fn design(
    name: &'static str,
    links: &'static [Link],
    steps: Option<Steps>,
    run: fn(&Plan) -> Result<Findings>,
) -> Design {
    Design { name, links, steps, run }
}

pub struct Experiment {
    design: &'static Design,
    plan: Plan,
}

/// Those that the `--transport` of `args` allows.
pub fn all(args: &Args) -> Vec<Experiment> {
    let over_each_link = |design: &'static Design| {
        design.links.iter().filter(|link| args.allows(link.transport())).map(move |&link| {
            let mut plan = Plan::new(args, link);
            plan.steps.extend(design.steps.iter().flat_map(|steps| (steps.values)(plan.scale)));
            Experiment { design, plan }
        })
    };
    DESIGNS.iter().flat_map(over_each_link).collect()
}

impl Experiment {
    /// Keeps the steps whose names are `wanted`, and says whether anything is left to measure.
    pub fn narrow(&mut self, wanted: impl Fn(&str) -> bool) -> bool {
        let name = self.to_string();
        let Some(steps) = &self.design.steps else { return wanted(&name) };
        self.plan.steps.retain(|&step| wanted(&format!("{name}, {}", (steps.name)(step))));
        !self.plan.steps.is_empty()
    }

    pub fn run(&self) -> Result<Findings> {
        (self.design.run)(&self.plan)
    }
}

impl fmt::Display for Experiment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} over {}", self.design.name, self.plan.link)
    }
}
