//! Making a durable region's bytes outlast its nodes.

use std::ops::Range;

use crate::arguments::{In, Out};
use crate::error::{Result, error, guard, yonder_status_t};
use crate::handle::{Handle, yonder_region_t};

/// A run of a region's bytes.
#[repr(C)]
pub struct yonder_range_t {
    pub offset: u64,
    pub len: u64,
}

impl yonder_range_t {
    fn read(&self) -> Result<Range<u64>> {
        let Self { offset, len } = *self;
        let beyond = || error!(YONDER_OUT_OF_RANGE, "{len} bytes at {offset} are out of range");
        Ok(offset..offset.checked_add(len).ok_or_else(beyond)?)
    }
}

/// Whether a region was created with `YONDER_DURABLE`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_region_is_durable(
    region: yonder_region_t,
    is_durable: Out<bool>,
) -> yonder_status_t {
    guard(|| is_durable.fill("is_durable", || Ok(region.get()?.is_durable())))
}

/// Returns once a range of a durable region, with every write that had completed before the call,
/// would survive a loss of power. It needs `YONDER_ACCESS_WRITE`. The range is widened to whole words.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_persist(
    region: yonder_region_t,
    offset: u64,
    len: u64,
) -> yonder_status_t {
    guard(|| Ok(region.get()?.persist(offset, len)?))
}

/// The same for many ranges, which wait for the disk together.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_persist_ranges(
    region: yonder_region_t,
    ranges: In<yonder_range_t>,
    count: usize,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the count came with the list.
        let ranges = unsafe { ranges.array(count, "ranges") }?.iter().map(yonder_range_t::read);
        Ok(region.get()?.persist_ranges(&ranges.collect::<Result<Vec<_>>>()?)?)
    })
}
