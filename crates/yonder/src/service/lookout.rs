//! Who watches a service's trunks: its own spinning thread for the few that were busy a moment ago,
//! and the progress thread for the rest. A thousand idle callers thus cost a receive nothing.

use std::collections::HashMap;
use std::sync::Arc;

use yonder_fabric::pipe::{Trunk, Watch};
use yonder_fabric::vigil::Vigil;

const MOST_HOT: usize = 8;

pub type Hot = Arc<[Arc<Trunk>]>;

#[derive(Default)]
pub struct Lookout {
    /// By address.
    trunks: HashMap<usize, Entry>,
    /// Oldest first. A spinning thread holds a clone.
    hot: Hot,
    /// Whether some hot trunk is still watched.
    has_watches: bool,
    /// What the only receiver sleeps on. It is made when first needed.
    vigil: Option<Arc<Vigil>>,
}

struct Entry {
    callers: usize,
    watch: Option<Watch>,
}

fn key(trunk: &Arc<Trunk>) -> usize {
    Arc::as_ptr(trunk).addr()
}

impl Lookout {
    pub fn add(&mut self, trunk: &Arc<Trunk>) {
        self.trunks
            .entry(key(trunk))
            .or_insert_with(|| Entry { callers: 0, watch: Some(trunk.watch()) })
            .callers += 1;
    }

    pub fn remove(&mut self, trunk: &Arc<Trunk>) {
        let Some(entry) = self.trunks.get_mut(&key(trunk)) else { return };
        entry.callers -= 1;
        if entry.callers == 0 {
            self.trunks.remove(&key(trunk));
            self.hot = self.hot.iter().filter(|hot| !Arc::ptr_eq(hot, trunk)).cloned().collect();
        }
    }

    /// Notes that a request came by this trunk.
    #[inline]
    pub fn heat(&mut self, trunk: &Arc<Trunk>) {
        if !self.hot.iter().any(|hot| Arc::ptr_eq(hot, trunk))
            && self.trunks.contains_key(&key(trunk))
        {
            let (cooled, kept) = self.hot.split_at((self.hot.len() + 1).saturating_sub(MOST_HOT));
            watch(&mut self.trunks, cooled);
            self.hot = kept.iter().chain([trunk]).cloned().collect();
            self.has_watches = true;
        }
    }

    /// The trunks for a thread to poll. If it is `alone`, the progress thread leaves them to it.
    #[inline]
    pub fn take_over(&mut self, alone: bool) -> Hot {
        if alone && std::mem::take(&mut self.has_watches) {
            for trunk in &*self.hot {
                self.trunks.entry(key(trunk)).and_modify(|entry| entry.watch = None);
            }
        }
        self.hot.clone()
    }

    /// What a lone receiver can sleep on to watch the hot trunks itself, if there are any.
    pub fn vigil(&mut self) -> Option<Arc<Vigil>> {
        if self.vigil.is_none() && !self.hot.is_empty() {
            self.vigil = Vigil::new().ok().map(Arc::new);
        }
        // An earlier receiver that has been woken may have yet to get up.
        self.vigil.as_ref().filter(|it| !self.hot.is_empty() && Arc::strong_count(it) == 1).cloned()
    }

    /// Whether polling the hot trunks makes no system call.
    #[inline]
    pub fn is_cheap(&self) -> bool {
        self.hot.iter().all(|trunk| trunk.is_cheap_to_poll())
    }

    /// Leaves every trunk to the progress thread.
    pub fn hand_back(&mut self) {
        watch(&mut self.trunks, &std::mem::take(&mut self.hot));
    }
}

fn watch(trunks: &mut HashMap<usize, Entry>, which: &[Arc<Trunk>]) {
    for trunk in which {
        // Watching anew also sends what has been gathered.
        trunks.entry(key(trunk)).and_modify(|entry| entry.watch = Some(trunk.watch()));
    }
}
