//! The pages that are cached, their versions, and which have been there for longest.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::layout::Layout;

/// So many pages in a row are kept track of, and evicted, together.
const GROUP: usize = 64;

pub struct Table {
    layout: Layout,
    groups: BTreeMap<usize, Box<Group>>,
    /// Groups by the time of their last arrival.
    ages: BTreeMap<u64, usize>,
    clock: u64,
    by_home: Vec<usize>,
    len: usize,
}

struct Group {
    present: u64,
    age: u64,
    versions: [u64; GROUP],
}

impl Table {
    pub fn new(layout: Layout) -> Self {
        let (groups, ages) = Default::default();
        Self { layout, groups, ages, clock: 0, by_home: vec![0; layout.homes], len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn has_any_of(&self, home: usize) -> bool {
        self.by_home[home] > 0
    }

    pub fn version(&self, page: usize) -> Option<u64> {
        let group = self.groups.get(&(page / GROUP))?;
        (group.present >> (page % GROUP) & 1 == 1).then(|| group.versions[page % GROUP])
    }

    /// Those of these pages that are there, with their versions.
    pub fn within(&self, pages: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
        let groups = self.groups.range(pages.start / GROUP..pages.end.div_ceil(GROUP));
        groups.flat_map(move |(&index, group)| {
            let own = crate::layout::overlap(&pages, &(index * GROUP..(index + 1) * GROUP));
            own.filter(|page| group.present >> (page % GROUP) & 1 == 1)
                .map(|page| (page, group.versions[page % GROUP]))
        })
    }

    pub fn insert(&mut self, page: usize, version: u64) {
        let fresh = || Box::new(Group { present: 0, age: 0, versions: [0; GROUP] });
        let group = self.groups.entry(page / GROUP).or_insert_with(fresh);
        if group.present >> (page % GROUP) & 1 == 0 {
            self.by_home[self.layout.locate(page).0] += 1;
            self.len += 1;
        }
        group.present |= 1 << (page % GROUP);
        group.versions[page % GROUP] = version;
    }

    /// The page must be there.
    pub fn remove(&mut self, page: usize) {
        let Some(group) = self.groups.get_mut(&(page / GROUP)) else { return };
        group.present &= !(1 << (page % GROUP));
        self.by_home[self.layout.locate(page).0] -= 1;
        self.len -= 1;
        if group.present == 0 {
            self.ages.remove(&group.age);
            self.groups.remove(&(page / GROUP));
        }
    }

    /// Makes these pages the last to be evicted.
    pub fn renew(&mut self, pages: &Range<usize>) {
        for (&index, group) in self.groups.range_mut(pages.start / GROUP..pages.end.div_ceil(GROUP))
        {
            self.ages.remove(&group.age);
            self.clock += 1;
            group.age = self.clock;
            self.ages.insert(self.clock, index);
        }
    }

    /// The next pages to evict. Those that stay are not offered again until they are renewed.
    pub fn pop_oldest(&mut self) -> Option<Range<usize>> {
        self.ages.pop_first().map(|(_, index)| index * GROUP..(index + 1) * GROUP)
    }
}
