//! A ring of fixed-size records between one producer and one consumer that need not trust each other.
//!
//! Each record fills a cache line and starts with its sequence number, so passing one moves one
//! line. Positions are private to each side, and a record is copied out once. The ring has no flow
//! control of its own: its users never have more records outstanding than it holds.

use std::sync::atomic::{AtomicU64, Ordering};

const LINE_WORDS: usize = 8;
/// What one slot carries.
pub type Record = [u64; LINE_WORDS - 1];

/// An atomic word. The model check substitutes its own.
pub trait Word {
    fn get(&self, order: Ordering) -> u64;
    fn set(&self, value: u64, order: Ordering);
    fn fence();
}

impl Word for AtomicU64 {
    #[inline]
    fn get(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    #[inline]
    fn set(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }

    #[inline]
    fn fence() {
        std::sync::atomic::fence(Ordering::SeqCst);
    }
}

/// The words that a ring of `slots` records takes: one line says whether the consumer sleeps.
pub const fn words(slots: usize) -> usize {
    (slots + 1) * LINE_WORDS
}

#[inline]
fn slot<W>(ring: &[W], position: u64) -> &[W] {
    let slots = (ring.len() / LINE_WORDS - 1) as u64;
    &ring[(1 + position % slots) as usize * LINE_WORDS..][..LINE_WORDS]
}

/// The record at `position`, if it has come.
#[inline]
pub fn peek<W: Word>(ring: &[W], position: u64) -> Option<Record> {
    let slot = slot(ring, position);
    (slot[0].get(Ordering::Acquire) == position + 1)
        .then(|| std::array::from_fn(|index| slot[1 + index].get(Ordering::Relaxed)))
}

#[derive(Default)]
pub struct Producer {
    position: u64,
    /// The consumer's last nap that this side has ended.
    ended_nap: u64,
}

impl Producer {
    pub fn push<W: Word>(&mut self, ring: &[W], record: &Record) {
        let slot = slot(ring, self.position);
        for (word, &value) in slot[1..].iter().zip(record) {
            word.set(value, Ordering::Relaxed);
        }
        self.position += 1;
        slot[0].set(self.position, Ordering::Release);
    }

    /// Whether the consumer must be woken for what was pushed. True once for each of its naps.
    pub fn must_wake<W: Word>(&mut self, ring: &[W]) -> bool {
        W::fence();
        let nap = ring[0].get(Ordering::Relaxed);
        nap != std::mem::replace(&mut self.ended_nap, nap)
    }
}

#[derive(Default)]
pub struct Consumer {
    position: u64,
    naps: u64,
}

impl Consumer {
    pub fn pop<W: Word>(&mut self, ring: &[W]) -> Option<Record> {
        peek(ring, self.position).inspect(|_| self.skip())
    }

    /// How many records have been taken.
    #[inline]
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Passes over a record that was [peeked](peek) at.
    #[inline]
    pub fn skip(&mut self) {
        self.position += 1;
    }

    /// Asks to be woken by the next push. False if a record is already there.
    pub fn nap<W: Word>(&mut self, ring: &[W]) -> bool {
        self.naps += 1;
        ring[0].set(self.naps, Ordering::Relaxed);
        W::fence();
        slot(ring, self.position)[0].get(Ordering::Relaxed) != self.position + 1
    }
}

#[cfg(test)]
mod model {
    use loom::sync::atomic::{AtomicU64, Ordering, fence};
    use loom::sync::{Arc, Condvar, Mutex};

    use super::*;

    impl Word for AtomicU64 {
        fn get(&self, order: Ordering) -> u64 {
            self.load(order)
        }

        fn set(&self, value: u64, order: Ordering) {
            self.store(value, order);
        }

        fn fence() {
            fence(Ordering::SeqCst);
        }
    }

    /// A ring and the doorbell that a socket is in production.
    struct Way {
        ring: Vec<AtomicU64>,
        rung: Mutex<bool>,
        bell: Condvar,
    }

    impl Way {
        fn new(slots: usize) -> Arc<Self> {
            let ring = (0..words(slots)).map(|_| AtomicU64::new(0)).collect();
            Arc::new(Self { ring, rung: Mutex::new(false), bell: Condvar::new() })
        }

        fn send(&self, producer: &mut Producer, value: u64) {
            producer.push(&self.ring, &[value; 7]);
            if producer.must_wake(&self.ring) {
                *self.rung.lock().unwrap() = true;
                self.bell.notify_one();
            }
        }

        fn receive(&self, consumer: &mut Consumer) -> Record {
            loop {
                if let Some(record) = consumer.pop(&self.ring) {
                    return record;
                }
                if consumer.nap(&self.ring) {
                    let mut rung = self.rung.lock().unwrap();
                    while !std::mem::take(&mut *rung) {
                        rung = self.bell.wait(rung).unwrap();
                    }
                }
            }
        }
    }

    /// A lost wake-up shows as a deadlock, and a torn or overwritten record as a wrong value.
    fn check_echo(slots: usize, records: u64) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let (there, back) = (Way::new(slots), Way::new(slots));
            let (requests, replies) = (there.clone(), back.clone());
            let server = loom::thread::spawn(move || {
                let (mut producer, mut consumer) = Default::default();
                for value in 1..=records {
                    assert_eq!(requests.receive(&mut consumer), [value; 7]);
                    replies.send(&mut producer, value + 100);
                }
            });
            let (mut producer, mut consumer) = Default::default();
            let mut sent = 0;
            for received in 0..records {
                while sent < records.min(received + slots as u64) {
                    sent += 1;
                    there.send(&mut producer, sent);
                }
                assert_eq!(back.receive(&mut consumer), [received + 101; 7]);
            }
            server.join().unwrap();
        });
    }

    #[test]
    fn a_reused_slot_is_never_torn_and_no_wake_up_is_lost() {
        check_echo(1, 2);
    }

    #[test]
    fn records_in_flight_together_arrive_in_order_across_the_wrap() {
        check_echo(2, 3);
    }
}
