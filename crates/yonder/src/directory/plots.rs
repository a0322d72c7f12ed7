//! The ranges of addresses that segments have, which overlap nowhere in the cluster.
//!
//! Like names they are not saved: their users announce them again after a restart.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use yonder_fabric::{Result, error};

use crate::Plot;

/// A tenant is charged for each block that it has a plot in, since a small one keeps large ones out.
const BLOCK: u64 = 1 << 30;
/// A quarter of the usual arena, so that no tenant can take it all.
const MOST_BLOCKS: usize = 4096;
const MOST_BYTES_A_TENANT: u64 = MOST_BLOCKS as u64 * BLOCK;

#[derive(Default)]
pub struct Plots {
    /// With the number of names that stand for each: one for every tenant that uses it.
    by_start: BTreeMap<u64, (Plot, u32)>,
    /// How many plots it has in each block.
    by_tenant: HashMap<String, HashMap<u64, u32>>,
    /// Searches go on from here, so that an address is used again as late as possible.
    cursor: u64,
}

impl Plots {
    /// Finds a place for what is wanted, or joins the plot that it describes.
    pub fn take(&mut self, name: &str, wanted: &Plot) -> Result<Plot> {
        let Plot { len, align, ref within, .. } = *wanted;
        if len == 0 || !align.is_power_of_two() {
            return Err(error!(InvalidInput, "no segment has {len} bytes, aligned to {align}"));
        }
        let over =
            || error!(OverQuota, "a tenant's segments can lie in {MOST_BLOCKS} GiB of the arena");
        if len > MOST_BYTES_A_TENANT {
            return Err(over());
        }
        let start = match self.by_start.get(&within.start) {
            Some((known, _)) if known == wanted => within.start,
            _ => self.search(wanted)?,
        };
        let plot = Plot { within: start..start + len, ..wanted.clone() };
        let taken = self.by_tenant.entry(tenant(name).into()).or_default();
        if taken.len() + blocks(&plot).filter(|block| !taken.contains_key(block)).count()
            > MOST_BLOCKS
        {
            return Err(over());
        }
        blocks(&plot).for_each(|block| *taken.entry(block).or_default() += 1);
        self.by_start.entry(start).or_insert((plot.clone(), 0)).1 += 1;
        Ok(plot)
    }

    /// Takes a plot that was granted earlier, and says whether it could.
    pub fn restore(&mut self, name: &str, plot: &Plot) -> bool {
        plot.within.end.checked_sub(plot.start()) == Some(plot.len) && self.take(name, plot).is_ok()
    }

    pub fn release(&mut self, name: &str, plot: &Plot) {
        if let Some(taken) = self.by_tenant.get_mut(tenant(name)) {
            for block in blocks(plot) {
                let left = taken.remove(&block).filter(|&count| count > 1);
                taken.extend(left.map(|count| (block, count - 1)));
            }
        }
        if let Some((_, names)) = self.by_start.get_mut(&plot.start()) {
            *names -= 1;
            if *names == 0 {
                self.by_start.remove(&plot.start());
            }
        }
    }

    fn search(&mut self, wanted: &Plot) -> Result<u64> {
        let Plot { len, within: Range { start, end }, .. } = *wanted;
        if end.checked_sub(start) == Some(len) {
            let taken = || error!(Conflict, "another segment has its addresses");
            return self.first_fit(start, wanted).ok_or_else(taken);
        }
        let found = [self.cursor.max(start), start]
            .into_iter()
            .find_map(|from| self.first_fit(from, wanted));
        let full = || error!(OutOfMemory, "the arena has no room for {len} bytes; free a segment");
        found.inspect(|found| self.cursor = found + len).ok_or_else(full)
    }

    fn first_fit(&self, from: u64, wanted: &Plot) -> Option<u64> {
        let before = self.by_start.range(..from).next_back();
        let mut start = from.checked_next_multiple_of(wanted.align)?;
        for (_, (other, _)) in before.into_iter().chain(self.by_start.range(from..)) {
            if other.start() >= start.checked_add(wanted.len)? || start >= wanted.within.end {
                break;
            }
            start = start.max(other.within.end.checked_next_multiple_of(wanted.align)?);
        }
        (start.checked_add(wanted.len)? <= wanted.within.end).then_some(start)
    }
}

fn blocks(plot: &Plot) -> Range<u64> {
    plot.start() / BLOCK..plot.within.end.div_ceil(BLOCK)
}

fn tenant(name: &str) -> &str {
    name.split_once('/').map_or(name, |(tenant, _)| tenant)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind::*;

    #[test]
    fn plots_never_overlap_and_a_refusal_means_no_room() {
        let (mut plots, mut rng) = (Plots::default(), fastrand::Rng::with_seed(1));
        let (mut live, mut refusals) = (Vec::<Plot>::new(), 0);
        for id in (0..5000).map(u128::to_le_bytes) {
            if rng.bool() && live.len() > 20 {
                plots.release("t/", &live.swap_remove(rng.usize(..live.len())));
                continue;
            }
            let (len, align) = (rng.u64(1..20), 1 << rng.u32(..4));
            let is_free = |start: &u64| {
                live.iter().all(|other| other.within.end <= *start || start + len <= other.start())
            };
            let places: Vec<_> =
                (3..=500 - len).filter(|at| at % align == 0).filter(is_free).collect();
            match plots.take("t/", &Plot { id, stamp: 1, len, align, within: 3..500 }) {
                Ok(plot) => {
                    assert!(places.contains(&plot.start()), "{plot:?}");
                    live.push(plot);
                }
                Err(refusal) => {
                    assert_eq!((refusal.kind(), places), (OutOfMemory, vec![]));
                    refusals += 1;
                }
            }
        }
        assert!(refusals > 0);
        live.iter().for_each(|plot| plots.release("t/", plot));
        assert!(plots.by_start.is_empty() && plots.by_tenant["t"].is_empty());
    }

    #[test]
    fn small_plots_cannot_be_strewn_over_the_whole_arena() {
        let mut plots = Plots::default();
        let mut take = |at| {
            plots
                .take("eve/", &Plot { id: [1; 16], stamp: 1, len: 1, align: 1, within: at..at + 1 })
        };
        (0..4096).for_each(|block| _ = take(block * BLOCK).unwrap());
        assert_eq!(take(4096 * BLOCK).unwrap_err().kind(), OverQuota);
        take(1).unwrap();
    }

    #[test]
    fn only_the_id_joins_a_plot_and_a_tenant_has_only_so_much() {
        let mut plots = Plots::default();
        let wanted =
            Plot { id: [1; 16], stamp: 1, len: MOST_BYTES_A_TENANT, align: 1, within: 0..u64::MAX };
        let plot = plots.take("ann/", &wanted).unwrap();
        assert_eq!(plots.take("ann/", &Plot { len: 1, ..wanted }).unwrap_err().kind(), OverQuota);
        let forged = Plot { id: [2; 16], ..plot.clone() };
        assert_eq!(plots.take("bob/", &forged).unwrap_err().kind(), Conflict);
        assert_eq!(plots.take("bob/", &plot).unwrap(), plot);
        plots.release("ann/", &plot);
        assert_eq!(plots.take("eve/", &forged).unwrap_err().kind(), Conflict);
        plots.release("bob/", &plot);
        assert_eq!(plots.take("eve/", &forged).unwrap(), forged);
    }
}
