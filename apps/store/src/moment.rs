//! The clock of deadlines.

use std::time::Duration;

/// A moment, in nanoseconds, on a clock that is cheap enough to read for every get, and may lag by 10 ms.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Moment(pub u64);

impl Moment {
    #[inline]
    pub fn now() -> Self {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
        Self(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
    }

    #[inline]
    pub fn after(time: Duration) -> Self {
        Self(Self::now().0.saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX)))
    }

    #[inline]
    pub fn has_passed(self) -> bool {
        Self::now() >= self
    }
}
