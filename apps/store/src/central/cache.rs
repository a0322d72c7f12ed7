//! The coordinator's cache of values. It goes by records' ids, so nothing in it is ever out of date.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// What an entry takes besides its value.
const OVERHEAD: u64 = 64;

/// Two generations of half the limit each. The older is dropped whole, but for what has been used again.
pub struct Cache {
    half: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    young: HashMap<u64, Arc<[u8]>>,
    young_bytes: u64,
    old: HashMap<u64, Arc<[u8]>>,
}

impl Cache {
    pub fn new(limit: u64) -> Self {
        Self { half: limit / 2, state: Mutex::default() }
    }

    pub fn get(&self, id: u64) -> Option<Arc<[u8]>> {
        let mut state = (self.half > 0).then(|| self.state.lock())?;
        if let Some(value) = state.young.get(&id) {
            return Some(value.clone());
        }
        let value = state.old.remove(&id)?;
        state.add(id, value.clone(), self.half);
        Some(value)
    }

    pub fn add(&self, id: u64, value: &[u8]) {
        if value.len() as u64 + OVERHEAD <= self.half {
            self.state.lock().add(id, value.into(), self.half);
        }
    }
}

impl State {
    fn add(&mut self, id: u64, value: Arc<[u8]>, half: u64) {
        let bytes = value.len() as u64 + OVERHEAD;
        if self.young_bytes + bytes > half {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += bytes;
        self.young.insert(id, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_is_used_within_its_limit() {
        let cache = Cache::new(10 * (OVERHEAD + 36));
        for id in 0..100 {
            cache.add(id, &[id as u8; 36]);
            assert_eq!(cache.get(0).as_deref(), Some(&[0; 36][..]));
        }
        let state = cache.state.lock();
        assert!((5..=10).contains(&(state.young.len() + state.old.len())));
    }
}
