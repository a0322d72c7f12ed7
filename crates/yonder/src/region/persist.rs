//! Making a durable region's bytes outlast its nodes.

use std::ops::Range;

use yonder_fabric::link::Op;
use yonder_fabric::{Context, Result, error};

use crate::Region;
use crate::protocol::{Deed, MOST_PERSISTED};

impl Region {
    /// Whether it was created [durable](crate::RegionOptions::durable).
    pub fn is_durable(&self) -> bool {
        self.handle.spec.durable
    }

    /// Returns once a range of a durable region, with every write that had completed before the call,
    /// would survive a loss of power. It needs the write permission.
    ///
    /// The range is widened to whole words, and no word is ever torn. If the power fails during the
    /// call, any of the words may have been persisted. The timeout limits each step of 32 MiB.
    pub fn persist(&self, offset: u64, len: u64) -> Result<()> {
        self.handle.check(Op::Read, offset, len)?;
        self.persist_ranges(std::slice::from_ref(&(offset..offset + len)))
    }

    /// The same for many ranges, which wait for the disk together.
    pub fn persist_ranges(&self, ranges: &[Range<u64>]) -> Result<()> {
        if !self.is_durable() {
            return Err(error!(Unsupported, "{} was not created durable", self.handle));
        }
        let (most_ranges, most_bytes) = MOST_PERSISTED;
        let (mut steps, mut room) = (vec![vec![]], most_bytes);
        for range in ranges {
            let len = range.end.checked_sub(range.start);
            let len = len.ok_or_else(|| error!(OutOfRange, "{range:?} ends before it starts"))?;
            self.handle.check(Op::Read, range.start, len)?;
            let (mut start, end) = (range.start / 8 * 8, range.end.next_multiple_of(8));
            while start < end && len > 0 {
                match steps.last_mut().filter(|step| room > 0 && step.len() < most_ranges) {
                    Some(step) => {
                        let len = room.min(end - start);
                        step.push(start..start + len);
                        (start, room) = (start + len, room - len);
                    }
                    None => {
                        steps.push(vec![]);
                        room = most_bytes;
                    }
                }
            }
        }
        let mut steps = steps.into_iter().filter(|step| !step.is_empty());
        let outcome =
            steps.try_for_each(|it| self.handle.perform(Deed::Persist(it), self.deadline()));
        outcome.context(format_args!("cannot persist {}", self.handle))
    }
}
