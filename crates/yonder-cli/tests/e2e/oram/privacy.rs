//! What the holder can see: the region's bytes between calls, and over TCP each read and write.

use std::collections::HashSet;

use serde_json::Value;

use super::*;

cases!(on [shm, tcp, verbs]: the_changed_paths_do_not_depend_on_the_blocks);

/// Ten for each cell of the tables of pairs.
const PATHS: usize = 640;

/// A chi-squared of 63 degrees of freedom is over this less than once in 10^13 times.
const MOST_CHI_SQUARED: f64 = 190.0;

type Workload = fn(&mut Oram, u64) -> yonder::Result<()>;

const WORKLOADS: [(&str, Workload); 3] = [
    ("reads of one block", |oram, _| get(oram, 7).map(drop)),
    ("writes of one block", |oram, _| put(oram, 7, 0)),
    ("a scan", |oram, step| get(oram, step % BLOCKS).map(drop)),
];

/// Whether leaves are uniform, and independent of those one call and one scan before.
///
/// Pairs do not overlap, so each table is a plain multinomial. Leaves are put in 8 classes, by their
/// high bits and by their low ones.
fn look_random(leaves: &[usize]) -> Result<(), String> {
    assert_eq!(leaves.len(), 2 * PATHS);
    for (lag, shift) in [(1, 0), (1, 1), (BLOCKS as usize, 0), (BLOCKS as usize, 1)] {
        let (mut counts, class) = ([0.0_f64; 64], |leaf: usize| (leaf >> shift) % 8);
        for run in leaves.chunks(2 * lag) {
            (0..lag).for_each(|at| counts[8 * class(run[at]) + class(run[at + lag])] += 1.0);
        }
        let expected = PATHS as f64 / 64.0;
        let sum: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
        if sum > MOST_CHI_SQUARED {
            return Err(format!("chi-squared is {sum:.0} for leaves {lag} apart"));
        }
    }
    Ok(())
}

/// Asserts that the buckets at `offsets` are one whole path, and returns its leaf.
#[track_caller]
fn leaf_of(offsets: impl Iterator<Item = usize>) -> usize {
    let mut buckets =
        Vec::from_iter(offsets.map(|at| (at - HEADER_LEN) / BUCKET_LEN % BUCKETS + 1));
    buckets.sort_unstable();
    let last = buckets[buckets.len() - 1];
    assert_eq!(buckets, Vec::from_iter((0..LEVELS).rev().map(|up| last >> up)));
    last - LEAVES
}

/// Compares snapshots of the region around calls of `work`, until enough have changed it. Returns
/// the leaves of the changed paths, and how many calls that took.
fn watch(region: &yonder::Region, mut work: impl FnMut(u64)) -> (Vec<usize>, u64) {
    let (mut before, mut leaves, mut calls) = (contents(region), vec![], 0);
    while leaves.len() < 2 * PATHS {
        work(calls);
        calls += 1;
        let after = contents(region);
        if after != before {
            let differs = |at: usize, len| before[at..at + len] != after[at..at + len];
            let buckets = (HEADER_LEN..after.len()).step_by(BUCKET_LEN);
            let changed = Vec::from_iter(buckets.filter(|&at| differs(at, BUCKET_LEN)));
            let is_all_new = |at: &usize| (0..4).all(|it| differs(at + it * SLOT_LEN, SIZE));
            assert!(changed.iter().all(is_all_new), "a slot kept its bytes");
            leaves.push(leaf_of(changed.into_iter()));
        }
        before = after;
    }
    (leaves, calls)
}

fn the_changed_paths_do_not_depend_on_the_blocks(setup: Setup) {
    let rig = setup.start();
    let mut oram = create(&rig.client, &state_path(&rig.cluster), &on_n2(), &share(0.25));
    let holder = rig.cluster.attach("n2").open("vault").unwrap();
    for (name, workload) in &WORKLOADS[..scaled(WORKLOADS.len(), 1)] {
        let (leaves, calls) = watch(&holder, |step| workload(&mut oram, step).unwrap());
        look_random(&leaves).unwrap_or_else(|finding| panic!("{name}: {finding}"));
        if name.contains("writes") || rig.link.kind() == yonder::LinkKind::Tcp {
            assert_eq!(calls, 2 * PATHS as u64, "{name}");
        } else {
            // A quarter go unseen. These bounds are over 8 standard deviations from 1,707.
            assert!((1500..1950).contains(&calls), "{name}: {calls} calls");
        }
    }
}

/// The control: a tree that is rewritten as an ORAM's is, but whose blocks keep their leaves.
#[test]
fn the_watcher_catches_blocks_that_keep_their_leaves() {
    let cluster = Cluster::start(1, "");
    let size = HEADER_LEN + 2 * BUCKETS * BUCKET_LEN;
    let (region, mut random) = (cluster.attach("n1").create("tree", size as u64).unwrap(), rng(1));
    let map = Vec::from_iter((0..BLOCKS).map(|_| random.usize(..LEAVES)));
    for used in [1, BLOCKS] {
        let (leaves, _) = watch(&region, |step| {
            for up in 0..LEVELS {
                let bucket = ((LEAVES + map[(step % used) as usize]) >> up) - 1;
                let bytes = noise(random.u64(..), BUCKET_LEN);
                region.write((HEADER_LEN + bucket * BUCKET_LEN) as u64, &bytes).unwrap();
            }
        });
        assert!(look_random(&leaves).is_err(), "it missed the use of {used} blocks");
    }
}

/// The kind, offset and length of each operation that `work` sends to a holder over TCP.
fn audited(options: &OramOptions, work: impl FnOnce(&mut Oram)) -> Vec<(String, usize, usize)> {
    let folder = Scratch::new();
    let config = format!("audit.accesses = true\naudit.file = {:?}", folder.path("{node}.audit"));
    folder.write("yonder.toml", config.as_bytes());
    let flags = format!("--transport tcp --config {}", folder.path("yonder.toml").display());
    let cluster = Cluster::start(2, &flags);
    let mut oram = create(&cluster.attach("n1"), &state_path(&cluster), &on_n2(), options);
    // Reads of one byte mark the start and the end.
    oram.region().read(0, &mut [0]).unwrap();
    work(&mut oram);
    oram.region().read(1, &mut [0]).unwrap();

    let log = || String::from_utf8(folder.read("n1.audit")).unwrap();
    let is_whole = |log: &String| log.ends_with('\n') && log.contains("\"offset\":1,");
    let log = eventually("the last line", || Some(log()).filter(is_whole).ok_or(()));
    let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let operations = entries.filter_map(|entry| {
        let number = |key| Some(entry.get(key)?.as_u64()? as usize);
        let op = entry["op"].as_str().filter(|_| entry["region"].as_str().is_some_and(is_vault))?;
        Some((op.to_owned(), number("offset")?, number("len")?))
    });
    operations.skip_while(|it| it.2 != 1).skip(1).take_while(|it| it.2 != 1).collect()
}

fn is_vault(region: &str) -> bool {
    region.ends_with("/vault")
}

#[test]
fn over_tcp_every_call_reads_and_writes_one_random_path() {
    let operations = audited(&share(1.0), |oram| {
        (0..PATHS as u64).for_each(|step| {
            WORKLOADS[..2].iter().for_each(|(_, workload)| workload(oram, step).unwrap());
        });
    });
    let leaves = operations.chunks(2 * LEVELS).map(|call| {
        let (reads, writes) = call.split_at(LEVELS);
        let [read, written] = [(reads, "read"), (writes, "write")].map(|(operations, kind)| {
            assert!(operations.iter().all(|it| it.0 == kind && it.2 == BUCKET_LEN), "{call:?}");
            leaf_of(operations.iter().map(|it| it.1))
        });
        assert_eq!(read, written);
        read
    });
    look_random(&leaves.collect::<Vec<_>>()).unwrap();
}

/// The control, and the reason for the default.
#[test]
fn over_tcp_one_sided_reads_show_that_a_block_is_read_again() {
    let operations = audited(&share_even_over_tcp(1.0), |oram| {
        (0..2).for_each(|_| drop(values(oram)));
    });
    let (first, second) = operations.split_at(operations.len() / 2);
    assert_eq!(first, second);
    let slots: HashSet<_> = first.iter().filter(|it| it.0 == "read" && it.2 == SLOT_LEN).collect();
    // A new ORAM's stash has next to nothing.
    assert!(slots.len() == first.len() && slots.len() > 32, "{first:?}");
}
