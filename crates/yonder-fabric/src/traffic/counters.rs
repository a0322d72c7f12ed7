//! Sums of traffic, which any thread may add to.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::Count;
use crate::link::Op;

/// The operations, the bytes read and the bytes written.
///
/// Usually one thread makes all of them. The first to come has sums of its own, which take no
/// locked instruction.
#[derive(Default)]
pub struct Counters {
    first_thread: AtomicUsize,
    of_first: [Count; 3],
    of_others: [AtomicU64; 3],
}

impl Counters {
    /// Counts one operation.
    #[inline]
    pub fn add(&self, op: Op, len: u64) {
        self.add_many(op, 1, len);
    }

    #[inline]
    pub(super) fn add_many(&self, op: Op, operations: u64, len: u64) {
        let bytes = if op == Op::Read { 1 } else { 2 };
        if self.is_first_thread() {
            self.of_first[0].add(operations);
            self.of_first[bytes].add(len);
        } else {
            self.of_others[0].fetch_add(operations, Relaxed);
            self.of_others[bytes].fetch_add(len, Relaxed);
        }
    }

    /// The three sums.
    pub fn get(&self) -> [u64; 3] {
        [0, 1, 2].map(|it| self.of_first[it].get().wrapping_add(self.of_others[it].load(Relaxed)))
    }

    /// A thread is known by an address that no other has while it lives.
    #[inline]
    fn is_first_thread(&self) -> bool {
        thread_local!(static MARK: u8 = const { 0 });
        let this = MARK.with(|mark| std::ptr::from_ref(mark).addr());
        match self.first_thread.load(Relaxed) {
            0 => self.first_thread.compare_exchange(0, this, Relaxed, Relaxed).is_ok(),
            first => first == this,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_lose_no_count() {
        let counters = Counters::default();
        std::thread::scope(|scope| {
            for op in [Op::Read, Op::Write, Op::Read, Op::FetchAdd(1)] {
                let counters = &counters;
                scope.spawn(move || (0..100_000).for_each(|_| counters.add(op, 8)));
            }
        });
        assert_eq!(counters.get(), [400_000, 1_600_000, 1_600_000]);
    }
}
