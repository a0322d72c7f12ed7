//! A workload's requests, worked out before any clock starts.

use std::iter;

use fastrand::Rng;

use super::records::{Records, Version};
use super::workload::{Distribution, MAX_COUNT, Mix, Workload};
use crate::bench::zipf::zipf;

/// A prime above any count of records, so that multiplying by it permutes them.
const SCRAMBLER: u64 = 2_654_435_761;
const _: () = assert!(SCRAMBLER > MAX_COUNT as u64);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Read,
    Update,
    Insert,
    ReadModifyWrite,
}

impl Kind {
    fn draw(shares: &Mix<f64>, random: &mut Rng) -> Self {
        let mut left = random.f64();
        let writes = [
            (Self::Update, shares.update),
            (Self::Insert, shares.insert),
            (Self::ReadModifyWrite, shares.read_modify_write),
        ];
        let drawn = writes.into_iter().find(|(_, share)| {
            left -= share;
            left < 0.0
        });
        drawn.map_or(Self::Read, |(kind, _)| kind)
    }
}

/// The same for every server.
pub struct Stream {
    /// Each with its record, or if `counts_back` with how many records are newer.
    requests: Vec<(Kind, u32)>,
    counts_back: bool,
}

impl Stream {
    pub fn draw(workload: &Workload) -> Self {
        let (records, mut random) = (workload.records, Rng::with_seed(4));
        let scramble = move |rank| ((u64::from(rank) + 1) * SCRAMBLER % u64::from(records)) as u32;
        let picks: Box<dyn Iterator<Item = u32>> = match workload.distribution {
            Distribution::Zipfian => Box::new(zipf(records).map(scramble)),
            Distribution::Latest => Box::new(zipf(records)),
            Distribution::Uniform => {
                let mut random = random.fork();
                Box::new(iter::repeat_with(move || random.u32(..records)))
            }
        };
        let requests = picks.map(|pick| (Kind::draw(&workload.shares, &mut random), pick));
        Self {
            requests: requests.take(workload.operations as usize).collect(),
            counts_back: workload.distribution == Distribution::Latest,
        }
    }

    /// `count` requests from `start` on, wrapping round, for a server that holds `records`.
    pub fn plan(&self, records: &Records, start: usize, count: usize, depth: usize) -> Plan {
        let (before, after) = self.requests.split_at(start % self.requests.len());
        let requests: Vec<_> = after.iter().chain(before).take(count).copied().collect();
        let (mut plan, mut records) = (Plan::default(), records.clone());
        for group in requests.chunks(depth) {
            // As in YCSB, no request is for a record whose insert is still in flight.
            let newest = records.count() - 1;
            let record =
                |pick| if self.counts_back { newest - pick as usize } else { pick as usize };
            plan.add(group.iter().map(|&(kind, pick)| (kind, record(pick))), &mut records);
        }
        plan
    }
}

/// Groups of requests that are in flight together. A group's reads come before its writes.
#[derive(Default)]
pub struct Plan {
    reads: Vec<Version>,
    writes: Vec<Version>,
    groups: Vec<Mix<u16>>,
}

pub struct Group<'a> {
    pub reads: &'a [Version],
    pub writes: &'a [Version],
    /// Whether a write has to wait for the answer to a read.
    pub writes_wait: bool,
}

impl Plan {
    fn add(&mut self, group: impl Iterator<Item = (Kind, usize)> + Clone, records: &mut Records) {
        let reads = group.clone().filter(|it| matches!(it.0, Kind::Read | Kind::ReadModifyWrite));
        self.reads.extend(reads.map(|(_, record)| records.current(record)));
        let mut counts = Mix::default();
        for (kind, record) in group {
            let (count, written) = match kind {
                Kind::Read => (&mut counts.read, None),
                Kind::Update => (&mut counts.update, Some(record)),
                Kind::Insert => (&mut counts.insert, Some(records.count())),
                Kind::ReadModifyWrite => (&mut counts.read_modify_write, Some(record)),
            };
            *count += 1;
            self.writes.extend(written.map(|record| records.write(record)));
        }
        self.groups.push(counts);
    }

    pub fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        let (mut later_reads, mut later_writes) = (&self.reads[..], &self.writes[..]);
        self.groups.iter().map(move |it| {
            let (both, reads, writes) = (it.read_modify_write, it.read, it.update + it.insert);
            let group = Group {
                reads: &later_reads[..(reads + both).into()],
                writes: &later_writes[..(writes + both).into()],
                writes_wait: both > 0,
            };
            later_reads = &later_reads[group.reads.len()..];
            later_writes = &later_writes[group.writes.len()..];
            group
        })
    }

    /// Adds the operations of the first `groups` groups to `counts`.
    pub fn count(&self, groups: usize, counts: &mut Mix<u64>) {
        for group in &self.groups[..groups] {
            counts.read += u64::from(group.read);
            counts.update += u64::from(group.update);
            counts.insert += u64::from(group.insert);
            counts.read_modify_write += u64::from(group.read_modify_write);
        }
    }

    /// How many the first `groups` groups have.
    pub fn operations(&self, groups: usize) -> u64 {
        let all = |it: &Mix<u16>| u64::from(it.read + it.update + it.insert + it.read_modify_write);
        self.groups[..groups].iter().map(all).sum()
    }

    /// Brings `records` to where the first `groups` groups leave them.
    pub fn apply(&self, groups: usize, records: &mut Records) {
        for version in self.groups().take(groups).flat_map(|group| group.writes) {
            records.write(version.record());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::workload::{Overrides, Standard};
    use super::*;

    fn reads_of_each_record(distribution: Distribution) -> Vec<u32> {
        let sizes =
            Overrides { records: Some(100), operations: Some(20_000), ..Default::default() };
        let workload = Workload { distribution, ..Workload::standard(Standard::C, &sizes) };
        let mut counts = vec![0; 100];
        let plan = Stream::draw(&workload).plan(&Records::new(100), 7, 20_000, 16);
        plan.groups().flat_map(|group| group.reads).for_each(|it| counts[it.record()] += 1);
        counts
    }

    #[test]
    fn each_distribution_has_its_shape() {
        assert!(
            reads_of_each_record(Distribution::Uniform).iter().all(|it| (140..260).contains(it))
        );
        let [mut latest, mut zipfian] =
            [Distribution::Latest, Distribution::Zipfian].map(reads_of_each_record);
        assert!(latest[99] > latest[98] && latest[98] > 10 * latest[0], "{latest:?}");
        assert!(zipfian[0].max(zipfian[99]) < latest[99], "{zipfian:?}");
        latest.sort();
        zipfian.sort();
        assert_eq!(latest, zipfian, "scrambling moves popularity, and merges none");
    }
}
