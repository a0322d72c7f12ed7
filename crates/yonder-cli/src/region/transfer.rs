//! What `put` and `get` share: moving a range of a region a chunk at a time.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use yonder::{Placement, Region};

use crate::{interrupt, units};

/// Large enough to hide a round trip, and small enough to stay in the processor's cache.
pub const CHUNK: usize = 1 << 20;

/// A range that lies within its region.
pub struct Transfer<'a> {
    region: &'a Region,
    range: Range<u64>,
}

impl<'a> Transfer<'a> {
    /// Checks that the range exists and, as far as is known, can be reached.
    pub fn new(region: &'a Region, offset: u64, len: u64) -> Result<Self> {
        let (name, size) = (region.name().unwrap_or_default(), region.size());
        let end = offset.checked_add(len).filter(|end| *end <= size).with_context(|| {
            format!(
                "{len} bytes at offset {offset} are out of range: they do not fit in \
                 region {name:?}, whose size is {size} bytes"
            )
        })?;
        let transfer = Self { region, range: offset..end };
        for extent in transfer.extents().filter(|extent| extent.link.is_none()) {
            // A read says why, or finds that the node is back.
            region.read(extent.offset, &mut [0])?;
        }
        Ok(transfer)
    }

    /// Calls `step` with each chunk's offset and a buffer of its length, showing progress.
    pub fn run(&self, mut step: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<Duration> {
        let style = "{wide_bar} {bytes} of {total_bytes}, {decimal_bytes_per_sec}, {eta} left";
        let bar = ProgressBar::new(self.len())
            .with_style(ProgressStyle::with_template(style)?)
            .with_finish(ProgressFinish::AndClear);
        let mut buffer = vec![0; CHUNK];
        let start = Instant::now();
        for offset in self.range.clone().step_by(CHUNK) {
            let len = (self.range.end - offset).min(CHUNK as u64);
            step(offset, &mut buffer[..len as usize])?;
            self.region.done_with(offset, len);
            bar.inc(len);
            interrupt::check()?;
        }
        Ok(start.elapsed())
    }

    /// `4096 bytes on n2,n3 over tcp at 1.20 GB/s`
    pub fn summary(&self, preposition: &str, elapsed: Duration) -> String {
        let len = self.len();
        if len == 0 {
            return "0 bytes, which took no link".to_owned();
        }
        let nodes = distinct(self.extents().map(|extent| extent.node)).join(",");
        let links = distinct(self.extents().filter_map(|extent| link_name(&extent))).join(" and ");
        let speed = units::bandwidth(len as f64 / elapsed.as_secs_f64());
        format!("{len} bytes {preposition} {nodes} over {links} at {speed}")
    }

    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The extents that hold some of the range.
    fn extents(&self) -> impl Iterator<Item = Placement> {
        self.region.placement().into_iter().filter(|extent| {
            extent.offset.max(self.range.start) < (extent.offset + extent.len).min(self.range.end)
        })
    }
}

fn link_name(extent: &Placement) -> Option<String> {
    Some(format!("{}{}", extent.link?, if extent.encrypted { " (encrypted)" } else { "" }))
}

/// The items in order of first appearance.
pub fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    items.fold(Vec::new(), |mut seen, item| {
        if !seen.contains(&item) {
            seen.push(item);
        }
        seen
    })
}
