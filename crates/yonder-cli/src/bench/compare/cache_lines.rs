//! The floor of a call within one host: a cache line that goes each way between two cores.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::bench::apart::Apart;
use crate::bench::timing::Timing;

const STOP: u64 = u64::MAX;

/// Aligned to two lines, as processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Line(AtomicU64);

impl Line {
    fn set(&self, value: u64) {
        self.0.store(value, Ordering::Release);
    }

    /// Spins until the line holds something other than `old`.
    fn next_after(&self, old: u64) -> u64 {
        const LOADS_PER_YIELD: usize = 1 << 16;
        loop {
            let mut loads = (0..LOADS_PER_YIELD).map(|_| self.0.load(Ordering::Acquire));
            match loads.find(|&value| value != old) {
                Some(value) => return value,
                // On a machine with one CPU, the peer needs it.
                None => thread::yield_now(),
            }
        }
    }
}

/// Returns round trips per second.
pub fn measure(duration: Duration) -> Result<f64> {
    let (there, back) = (&Line::default(), &Line::default());
    let (announce, peer) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            let _ = announce.send(rustix::thread::gettid());
            let mut count = 0;
            while count != STOP {
                count = there.next_after(count);
                back.set(count);
            }
        });
        let speed = peer.recv().map_err(Into::into).and_then(|peer| {
            let _apart = Apart::keep(peer)?;
            let mut count = 0;
            let timing = Timing::of(duration, || {
                there.set(count + 1);
                count = back.next_after(count);
                Ok::<_, Infallible>(())
            })?;
            Ok(timing.calls_per_s())
        });
        there.set(STOP);
        speed
    })
}
