//! A link's work, from posting to completion. Every carrier completes work in the order posted.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Failure, Fault, Job, Op, Work};
use crate::traffic::{Gauge, Sampler, Stamp};

pub(crate) struct Entry {
    pub work: Work,
    job: Arc<Job>,
    /// The number of the work that it is a piece of, and where in that it starts.
    origin: (usize, usize),
    /// When it was posted, if it is the last piece of work that is being timed.
    posted: Option<Stamp>,
}

impl Entry {
    /// Whether the caller has taken its memory back, so that a result must be thrown away.
    pub fn is_detached(&self) -> bool {
        self.work.local.base.is_null()
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    /// The entries that were sent, and then those that were not.
    entries: VecDeque<Entry>,
    sent: usize,
    /// How many entries, from the front, include all that some sleeper waits for.
    pub(super) watched: usize,
    /// Jobs to announce once the link's lock is released.
    pub(super) finished: Vec<Arc<Job>>,
    pub(super) gauge: Option<Arc<Gauge>>,
    sampler: Sampler,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn in_flight(&self) -> usize {
        self.sent
    }

    pub fn unsent(&self) -> usize {
        self.entries.len() - self.sent
    }

    pub fn next_unsent(&self) -> Option<Work> {
        self.entries.get(self.sent).map(|entry| entry.work)
    }

    pub fn mark_sent(&mut self) {
        self.sent += 1;
    }

    pub fn oldest_sent(&self) -> Option<&Entry> {
        self.entries.front().filter(|_| self.sent > 0)
    }

    /// Ends the oldest entry, which must have been sent. The value counts only for an atomic.
    pub fn complete(&mut self, outcome: Result<u64, Fault>) {
        let entry = self.entries.pop_front().expect("carriers complete only what they sent");
        self.sent -= 1;
        self.watched = self.watched.saturating_sub(1);
        self.finish(entry, outcome);
    }

    /// Ends the oldest entry as interrupted. The bytes that it has written must not be written again,
    /// since others may have built on them.
    pub fn interrupt(&mut self, written: u64) {
        if let Some(Entry { work, origin, .. }) =
            self.entries.front_mut().filter(|entry| entry.work.op == Op::Write)
        {
            let written = written.min(work.local.len as u64) as usize;
            (work.local, origin.1) = (work.local.skip(written), origin.1 + written);
        }
        self.complete(Err(Fault::Interrupted));
    }

    fn finish(&mut self, Entry { work, job, origin, posted }: Entry, outcome: Result<u64, Fault>) {
        if posted.is_some() || outcome.is_err() {
            self.note_end(&work, posted, outcome);
        }
        if let Err(fault) = outcome {
            job.note_failure(Failure {
                work: origin.0,
                start: origin.1,
                len: work.local.len,
                fault,
            });
        }
        // SAFETY: the poster vouches for the local memory until it is detached, and then it is null.
        unsafe { job.record(outcome, work.op.is_atomic().then_some(work.local.base)) };
        if job.count_down() {
            self.finished.push(job);
        }
    }

    #[cold]
    fn note_end(&self, work: &Work, posted: Option<Stamp>, outcome: Result<u64, Fault>) {
        let Some(gauge) = self.gauge.as_ref().filter(|_| work.local.len > 0) else { return };
        match (outcome, posted) {
            (Ok(_), Some(posted)) => gauge.latency.record(posted.elapsed()),
            (Err(Fault::Lost | Fault::Broken | Fault::Cancelled), _) => gauge.failures.add(1),
            _ => {}
        }
    }

    /// Counts work, and gives the time if it is to be timed. Empty work only marks a place.
    #[inline]
    fn note_start(&mut self, work: &Work) -> Option<Stamp> {
        let gauge = self.gauge.as_ref().filter(|_| work.local.len > 0)?;
        let bytes = if work.op == Op::Read { &gauge.bytes_read } else { &gauge.bytes_written };
        bytes.add(work.local.len as u64);
        gauge.operations.add(1);
        self.sampler.is_due().then(Stamp::now)
    }

    /// Adds `work`, in pieces of at most `limit` bytes, and returns their number.
    pub(super) fn push(&mut self, work: &Work, limit: usize, job: &Arc<Job>) -> usize {
        let (len, number) = (work.local.len, job.number(1));
        let pieces = if len <= limit { 1 } else { len.div_ceil(limit) };
        let stamp = self.note_start(work);
        for start in (0..pieces).map(|piece| piece * limit) {
            let local = work.local.part(start, limit.min(len - start));
            let work = Work { offset: work.offset + start as u64, local, ..*work };
            let (origin, posted) = ((number, start), stamp.filter(|_| start + local.len == len));
            self.entries.push_back(Entry { work, job: job.clone(), origin, posted });
        }
        pieces
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.entries.iter().map(|entry| &entry.job)
    }

    pub(super) fn newest_sent_is_of(&self, job: &Arc<Job>) -> bool {
        self.sent > 0 && Arc::ptr_eq(&self.entries[self.sent - 1].job, job)
    }

    /// Cancels what `job` has not sent, and forgets the local memory of what it has.
    pub(super) fn detach(&mut self, job: &Arc<Job>) {
        for entry in self.entries.split_off(self.sent) {
            match Arc::ptr_eq(&entry.job, job) {
                true => self.finish(entry, Err(Fault::Cancelled)),
                false => self.entries.push_back(entry),
            }
        }
        self.watched = self.watched.min(self.entries.len());
        for entry in self.entries.iter_mut().filter(|entry| Arc::ptr_eq(&entry.job, job)) {
            entry.work.local.base = std::ptr::null_mut();
        }
    }

    pub(super) fn fail_all(&mut self) {
        while self.sent > 0 {
            self.complete(Err(Fault::Lost));
        }
        for entry in std::mem::take(&mut self.entries) {
            self.finish(entry, Err(Fault::Broken));
        }
        self.watched = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::Local;

    #[test]
    fn only_the_unwritten_part_of_an_interrupted_write_is_left_to_do() {
        let (mut queue, job, mut bytes) = (Queue::default(), Arc::<Job>::default(), [0; 250]);
        let local = Local::plain(bytes.as_mut_ptr(), bytes.len());
        let work =
            Work { op: Op::Write, key: Default::default(), offset: 0, local, follows: false };
        job.expect(queue.push(&work, 100, &job));
        (0..3).for_each(|_| queue.mark_sent());
        queue.complete(Ok(0));
        queue.interrupt(30);
        queue.complete(Err(Fault::Stale));
        let failures = job.take_failures();
        let left: Vec<_> = failures.iter().map(|failure| (failure.start, failure.len)).collect();
        assert_eq!(left, [(130, 70), (200, 50)]);
        assert_eq!(Failure::of_work(&failures, 0), Some((Fault::Interrupted, 130)));
    }
}
