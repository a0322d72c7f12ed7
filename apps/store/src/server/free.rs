//! The free runs of a store's chunks.

use std::collections::{BTreeMap, BTreeSet};

use crate::place::{GRANULE, Place};

#[derive(Default)]
pub struct Free {
    by_address: BTreeMap<u64, Place>,
    /// By the node of the chunk's primary, and by length.
    by_node: BTreeMap<usize, BTreeSet<(u64, Place)>>,
    leaders: BTreeMap<usize, usize>,
    pub bytes: u64,
}

impl Free {
    /// Adds all of a chunk but the places that are `used`, which are in order.
    pub fn add_chunk(&mut self, (number, size): (usize, u64), leader: usize, used: &[Place]) {
        self.leaders.insert(number, leader);
        let mut from = 0;
        for range in used.iter().map(|place| place.range()).chain(std::iter::once(size..size)) {
            if range.start > from {
                self.give(Place::new(number, from, range.start - from));
            }
            from = from.max(range.end);
        }
    }

    /// Joins a place to the runs beside it.
    pub fn give(&mut self, mut place: Place) {
        let touches = |first: Place, second: Place| {
            first.address() + first.len() / GRANULE == second.address()
                && first.chunk() == second.chunk()
        };
        let before = self.by_address.range(..place.address()).next_back().map(|it| *it.1);
        if let Some(before) = before.filter(|&before| touches(before, place)) {
            self.remove(before);
            place = Place::at(before.address(), before.len() + place.len());
        }
        let after = self.by_address.get(&(place.address() + place.len() / GRANULE)).copied();
        if let Some(after) = after.filter(|&after| touches(place, after)) {
            self.remove(after);
            place = Place::at(place.address(), place.len() + after.len());
        }
        self.insert(place);
    }

    /// The best fit on the node for which `cost` is least, among those that have any.
    pub fn take(&mut self, len: u64, cost: impl Fn(usize) -> u64) -> Option<(Place, usize)> {
        let fit = |(&node, runs): (&usize, &BTreeSet<(u64, Place)>)| {
            Some((runs.range((len, Place::default())..).next()?.1, node))
        };
        let (run, node) = self.by_node.iter().filter_map(fit).min_by_key(|fit| cost(fit.1))?;
        let (taken, rest) = run.split(len);
        self.remove(run);
        if rest.len() > 0 {
            self.insert(rest);
        }
        Some((taken, node))
    }

    pub fn runs(&self) -> impl Iterator<Item = Place> {
        self.by_address.values().copied()
    }

    fn insert(&mut self, run: Place) {
        self.by_address.insert(run.address(), run);
        self.by_node.entry(self.leaders[&run.chunk()]).or_default().insert((run.len(), run));
        self.bytes += run.len();
    }

    fn remove(&mut self, run: Place) {
        self.by_address.remove(&run.address());
        self.by_node.entry(self.leaders[&run.chunk()]).or_default().remove(&(run.len(), run));
        self.bytes -= run.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::place::LARGEST_CHUNK;

    #[test]
    fn runs_join_but_never_across_chunks() {
        let (mut free, used) = (Free::default(), [Place::new(0, 64, 128), Place::new(0, 256, 64)]);
        free.add_chunk((0, LARGEST_CHUNK), 0, &used);
        free.add_chunk((1, 4096), 1, &[]);
        assert_eq!(free.take(64, |node| node as u64), Some((Place::new(0, 0, 64), 0)));
        assert_eq!(free.take(64, |node| 1 - node as u64), Some((Place::new(1, 0, 64), 1)));
        [used[1], Place::new(1, 0, 64), Place::new(0, 0, 64), used[0]]
            .into_iter()
            .for_each(|it| free.give(it));
        let whole = [Place::new(0, 0, LARGEST_CHUNK), Place::new(1, 0, 4096)];
        assert_eq!(
            (free.runs().collect::<Vec<_>>(), free.bytes),
            (whole.into(), LARGEST_CHUNK + 4096)
        );
    }
}
