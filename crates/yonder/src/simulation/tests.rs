//! Running seeds. `scripts/simulate` sets the variables.

use super::simulate;
use super::world::Counts;

/// How many kinds of fault, operation and situation are counted.
const KINDS: [(&str, usize); 3] = [("fault", 12), ("operation", 8), ("seen", 30)];
const USUAL_SEEDS: u64 = 600;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name}={text}?")))
}

#[test]
fn a_cluster_survives_its_faults() {
    let first = setting("YONDER_TEST_FIRST_SEED").unwrap_or(0);
    let seeds = setting("YONDER_TEST_SEEDS").unwrap_or(USUAL_SEEDS);
    let mut counts = Counts::new();
    for seed in first..first + seeds {
        let outcome = simulate(seed, seeds == 1);
        print!("{}", outcome.trace.unwrap_or_default());
        if let Some(failure) = outcome.failure {
            panic!("seed {seed} fails: {failure}\nFor its trace, run: scripts/simulate 1 {seed}");
        }
        outcome.counts.into_iter().for_each(|(what, n)| *counts.entry(what).or_default() += n);
    }
    counts.iter().for_each(|(what, count)| println!("{count:>12} {what}"));
    for (class, kinds) in KINDS {
        let counts: Vec<u64> =
            counts.iter().filter(|(what, _)| what.starts_with(class)).map(|(_, &n)| n).collect();
        println!("{:>12} {class}: all, in {seeds} seeds", counts.iter().sum::<u64>());
        assert!(seeds < USUAL_SEEDS || counts.len() == kinds, "not every {class} has occurred");
    }
}

/// Every hash map has an order of its own, also within one process.
#[test]
fn a_seed_replays_exactly() {
    let traces: Vec<_> = (0..20).map(|seed| simulate(seed, true).trace.unwrap()).collect();
    for (seed, trace) in (0..).zip(&traces) {
        let again = simulate(seed, true);
        assert!(again.trace.as_ref() == Some(trace), "seed {seed} took another course");
        assert_eq!(again.counts, simulate(seed, false).counts, "tracing changed seed {seed}");
    }
    assert!(traces.windows(2).all(|pair| pair[0] != pair[1]));
}
