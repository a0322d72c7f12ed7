//! Ranges that one holder may write.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use yonder::Result;
use yonder_fabric::{Context, error};

use super::Space;
use super::holds::Claim;
use crate::{MAX_RANGES, Plain, layout, plain};

/// The right to write some ranges of a [`Space`], which no other hold in the cluster has.
///
/// Any thread of the process may write them, through this or through pointers. Nobody else sees that
/// until the [release](Self::release). **Dropping it undoes the writes**, as its process's death does.
#[must_use = "dropping it undoes the writes; call release"]
pub struct Hold {
    space: Space,
    claim: Claim,
    /// As it was asked for, before ranges that touch were joined.
    first: Range<usize>,
    is_open: bool,
}

impl Hold {
    pub(super) fn acquire(space: &Space, ranges: &[Range<usize>], is_blank: bool) -> Result<Self> {
        if ranges.len() > MAX_RANGES {
            return Err(error!(TooLarge, "at most {MAX_RANGES} ranges are acquired together"));
        }
        ranges.iter().try_for_each(|range| space.check(range))?;
        let (shared, timeout) = (space.shared(), space.timeout);
        let number = shared.next_number.fetch_add(1, Relaxed);
        let claim = Claim { number, ranges: layout::joined(ranges.iter().cloned()) };
        shared.acquire(&claim, timeout)?;
        let first = ranges.first().cloned().unwrap_or_default();
        let mut hold = Self { space: space.clone(), claim, first, is_open: true };
        let (pages, mut cache) = (hold.claim.pages(&shared.layout), shared.cache());
        let opened = cache.open(&hold.claim, is_blank);
        // More than the cache holds is left to faults, since the program may touch only a little of it.
        let is_eager = !cache.memory.is_lazy()
            || is_blank
            || pages.iter().map(Range::len).sum::<usize>() <= shared.capacity;
        let missing = pages.into_iter().filter(|_| is_eager).flat_map(|pages| cache.missing(pages));
        let missing = shared.gather(missing);
        drop(cache);
        opened.and_then(|()| shared.bring(missing.into_iter(), timeout))?;
        if is_blank {
            hold.as_mut_slice::<u8>().fill(0);
        }
        step!("acquired");
        Ok(hold)
    }

    /// Its ranges, in order and joined where they touch.
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.claim.ranges
    }

    /// The values in the range that was acquired, or in the first of several.
    ///
    /// # Panics
    /// If the range does not start and end where a `T` would.
    #[track_caller]
    pub fn as_mut_slice<T: Plain>(&mut self) -> &mut [T] {
        match self.slice_mut(self.first.clone()) {
            Ok(values) => values,
            Err(cause) => panic!("{cause}"),
        }
    }

    /// The values in a range of the space's bytes, which must be among those acquired.
    pub fn slice_mut<T: Plain>(&mut self, range: Range<usize>) -> Result<&mut [T]> {
        if range.start == range.end {
            return Ok(&mut []);
        }
        let ranges = &self.claim.ranges;
        let held = ranges.get(ranges.partition_point(|held| held.end <= range.start));
        if range.is_empty()
            || held.is_none_or(|held| range.start < held.start || held.end < range.end)
        {
            return Err(error!(NotHolder, "the bytes {range:?} are not among those acquired"));
        }
        let (start, count) =
            (self.space.base().wrapping_add(range.start), plain::count::<T>(&range)?);
        // SAFETY: the bytes are this hold's alone, and the library changes none while it lives.
        Ok(unsafe { std::slice::from_raw_parts_mut(start.cast(), count) })
    }

    /// Sends what has changed to its homes, and gives the ranges up. Once this returns, whoever
    /// acquires anything or [refreshes](Space::refresh) sees the changes.
    ///
    /// All of them take effect or none, however this ends, and an error says whether they
    /// [may have](yonder::Error::may_have_happened). It is [`NotHolder`](yonder::ErrorKind::NotHolder)
    /// if a byte was written that lies on one of the ranges' pages and was not acquired.
    pub fn release(mut self) -> Result<()> {
        self.is_open = false;
        let shared = self.space.shared();
        // A short wait for the ranges must not cost the writes.
        let released =
            shared.release(&self.claim, self.space.timeout.max(shared.homes.client().timeout()));
        released.context(format_args!(
            "cannot release {:?} of space {:?}",
            self.first,
            self.space.name()
        ))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.is_open {
            self.space.shared().abandon(&self.claim);
        }
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold")
            .field("space", &self.space.name())
            .field("ranges", &self.ranges())
            .finish()
    }
}
