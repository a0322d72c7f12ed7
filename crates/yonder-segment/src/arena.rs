//! The addresses that every process sets aside for segments, and making segments there.

use std::ops::Range;

use yonder::{Client, Plot, Result};
use yonder_fabric::{Context, error};

use crate::memory::{Memory, Shape};
use crate::segment::{Identity, Segment};
use crate::space;

/// The most bytes in one segment.
pub const MAX_SEGMENT_SIZE: usize = 1 << 40;

/// Clear of what x86-64 and 48-bit arm64 give to programs, and of AddressSanitizer's ranges.
const USUAL_BASE: usize = 0x2000_0000_0000;
const USUAL_SIZE: usize = 16 << 40;
const VARIABLE: &str = "YONDER_ARENA";

/// Where the arena is. What is not set here comes from `YONDER_ARENA`, which is `BASE` or `BASE,SIZE`
/// in hexadecimal, or else is 16 TiB from `0x2000_0000_0000` on.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ArenaOptions {
    base: Option<usize>,
    size: Option<usize>,
}

impl ArenaOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Its first address, a multiple of 2 MiB.
    pub fn base(self, base: usize) -> Self {
        Self { base: Some(base), ..self }
    }

    /// Its size, a multiple of 2 MiB. It takes addresses, and no memory.
    pub fn size(self, size: usize) -> Self {
        Self { size: Some(size), ..self }
    }

    fn range(&self) -> Result<Range<usize>> {
        let setting = std::env::var_os(VARIABLE).unwrap_or_default();
        let (base, size) = parse(&setting.to_string_lossy())?;
        let (base, size) = (self.base.unwrap_or(base), self.size.unwrap_or(size));
        let is_whole = |bytes: usize| bytes > 0 && bytes.is_multiple_of(2 << 20);
        match base.checked_add(size) {
            Some(end) if is_whole(base) && is_whole(size) => Ok(base..end),
            _ => Err(error!(
                InvalidInput,
                "its base {base:#x} and size {size:#x} must be positive multiples of 2 MiB"
            )),
        }
    }
}

fn parse(setting: &str) -> Result<(usize, usize)> {
    let number = |text: &str| {
        let digits = text.trim().strip_prefix("0x")?.replace('_', "");
        usize::from_str_radix(&digits, 16).ok()
    };
    let parsed = match setting.split_once(',') {
        None if setting.is_empty() => Some((USUAL_BASE, USUAL_SIZE)),
        None => number(setting).zip(Some(USUAL_SIZE)),
        Some((base, size)) => number(base).zip(number(size)),
    };
    parsed.ok_or_else(|| {
        error!(
            InvalidInput,
            "{VARIABLE} is {setting:.64?}, and not like 0x200000000000,0x1000000000"
        )
    })
}

/// This process's arena, which is the usual one unless another has been opened.
pub fn addresses() -> Result<Range<usize>> {
    let usual = || ArenaOptions::new().range().and_then(|it| space::reserve(&it).map(|()| it));
    space::reserved().map_or_else(usual, Ok).context("cannot open the arena")
}

/// A client's way to segments. A process has one range of addresses for them, however many of these it
/// opens, and keeps it until it ends.
#[derive(Debug, Clone)]
pub struct Arena {
    pub(crate) client: Client,
    pub(crate) range: Range<usize>,
}

impl Arena {
    /// Sets the usual addresses aside. Calls have the client's timeout.
    pub fn open(client: &Client) -> Result<Self> {
        Self::open_with(client, &ArenaOptions::new())
    }

    /// Sets addresses aside. A process can receive only the segments that lie in its arena.
    pub fn open_with(client: &Client, options: &ArenaOptions) -> Result<Self> {
        let range = options.range().and_then(|range| space::reserve(&range).map(|()| range));
        Ok(Self { client: client.clone(), range: range.context("cannot open the arena")? })
    }

    /// Its addresses.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    /// Makes a segment of at least `size` zeros, at addresses that no other in the cluster has. Its
    /// pages take memory from their first touch on.
    pub fn allocate(&self, name: &str, size: usize) -> Result<Segment> {
        let allocate = || -> Result<_> {
            let shape = Shape::of(size as u64)?;
            let (id, within) =
                (yonder_fabric::random(), self.range.start as u64..self.range.end as u64);
            let wanted =
                Plot { id, stamp: 0, len: shape.span as u64, align: shape.align as u64, within };
            let stake = self.client.stake(name, wanted)?;
            let memory = Memory::map(stake.plot.start() as usize, shape)?;
            memory.open()?;
            let identity = Identity { name: name.into(), layout: String::new(), epoch: 0 };
            Ok(Segment::new(self.client.clone(), identity, memory, stake, None))
        };
        allocate().context(format_args!("cannot allocate segment {name:.255?}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_setting_is_hexadecimal() {
        assert_eq!(parse("").unwrap(), (USUAL_BASE, USUAL_SIZE));
        assert_eq!(parse("0x10_0000").unwrap(), (1 << 20, USUAL_SIZE));
        assert_eq!(parse("0x10, 0xfF").unwrap(), (16, 255));
        for bad in ["4096", "0x", "0x1,", "0x1,0x2,0x3", "0x10000000000000000"] {
            assert!(parse(bad).unwrap_err().to_string().contains(VARIABLE), "{bad}");
        }
    }
}
