//! The experiments beyond the core rows: costs at scale, curves, and those of the LITE paper.

mod batch;
mod plan;
mod regions;
mod threads;

use std::fmt;

use anyhow::Result;

use self::plan::{Link, Plan, Scale};
use super::Args;
use super::findings::Findings;
use crate::bench::work::Operation::{Read, Write};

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

const REGIONS: Option<Steps> = Some(Steps {
    values: |scale| plan::ladder(1, 10, scale.count(1_000_000)),
    name: |count| format!("{count} open"),
});
const CROWDS: Option<Steps> = Some(Steps {
    values: |scale| plan::ladder(1, 2, scale.count(64)),
    name: |count| format!("{count} at once"),
});

const DESIGNS: &[Design] = &[
    Design { name: "cost: regions", links: PLAIN, steps: REGIONS, run: regions::run },
    Design { name: "cost: batch read", links: PLAIN, steps: None, run: |it| batch::run(it, Read) },
    Design {
        name: "cost: batch write",
        links: PLAIN,
        steps: None,
        run: |it| batch::run(it, Write),
    },
    Design { name: "curve: threads that read", links: PLAIN, steps: CROWDS, run: threads::reads },
    Design { name: "curve: threads that call", links: PLAIN, steps: CROWDS, run: threads::calls },
    Design { name: "curve: callers", links: PLAIN, steps: CROWDS, run: threads::callers },
];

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
