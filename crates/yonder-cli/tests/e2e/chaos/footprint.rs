//! What the processes hold after each storm, which must not grow.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;

use super::world::{Member, World};

/// Each measure, and by how much it may differ without a leak.
const MEASURES: [(&str, u64); 5] = [
    ("private KiB", 1024),
    ("shared KiB", 4096),
    ("descriptors", 10),
    ("mappings", 30),
    ("threads", 8),
];

/// With fewer, warming up cannot be told from growth.
const FEWEST_SAMPLES: usize = 9;

type Sample = [u64; MEASURES.len()];

/// By member and process id.
#[derive(Default)]
pub struct Footprints(BTreeMap<(Member, u32), Vec<Sample>>);

impl Footprints {
    pub fn sample(&mut self, world: &World) {
        for member in world.members() {
            let pid = world.process(member).id();
            self.0.entry((member, pid)).or_default().push(measure(pid));
        }
    }

    /// Compares the middle and last thirds of each long life, as the first warms up. A leak raises
    /// the least sample, while threads that start on demand and end again raise only the others.
    /// Returns a report, and what grew.
    pub fn judge(&self) -> (String, Vec<String>) {
        let (mut report, mut growth) = (String::new(), vec![]);
        for ((member, _), samples) in &self.0 {
            if samples.len() < FEWEST_SAMPLES {
                continue;
            }
            writeln!(report, "{member:?}, by thirds of {} storms:", samples.len()).unwrap();
            for (index, (what, slack)) in MEASURES.into_iter().enumerate() {
                let series: Vec<_> = samples.iter().map(|sample| sample[index]).collect();
                let thirds @ [_, middle, last] = least_of_thirds(&series);
                writeln!(report, "  {what:12} {thirds:?}").unwrap();
                if last > middle + slack {
                    growth.push(format!("the {what} of {member:?} grew: {series:?}"));
                }
            }
        }
        (report, growth)
    }
}

fn least_of_thirds(series: &[u64]) -> [u64; 3] {
    [0, 1, 2].map(|third| {
        *series[third * series.len() / 3..(third + 1) * series.len() / 3].iter().min().unwrap()
    })
}

fn measure(pid: u32) -> Sample {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let status = read("status");
    let field = |name| {
        let rest = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        rest.split_whitespace().next().unwrap().parse().unwrap()
    };
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as u64;
    let mappings = read("maps").lines().count() as u64;
    [field("RssAnon:"), field("RssShmem:"), descriptors, mappings, field("Threads:")]
}

#[test]
fn a_steady_leak_is_growth_and_warming_up_or_a_surge_is_not() {
    let growth = |descriptors: fn(u64) -> u64| {
        let samples = (0..36).map(|storm| [0, 0, descriptors(storm), 0, 0]).collect();
        Footprints([((Member::Daemon(0), 1), samples)].into()).judge().1
    };
    assert_eq!(growth(|storm| 50 + storm).len(), 1);
    assert_eq!(growth(|storm| 10 * storm.min(10) + storm % 5).len(), 0);
    assert_eq!(growth(|storm| if (24..33).contains(&storm) { 90 } else { 50 }).len(), 0);
}
