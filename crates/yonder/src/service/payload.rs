//! What a program receives, and how it is fetched from the sender's memory.

use std::alloc::Layout;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rustix::mm::{Advice, madvise};
use smallvec::SmallVec;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Error, ErrorKind, Result, error};

use super::MAX_PAYLOAD_LEN;
use super::wire::{Contents, Item, Place, SmallBytes, Unpacked};
use crate::client::Core;
use crate::protocol::{Parcel, Party};
use crate::{Batch, Buffer, BufferBatch, BytesMut, Failure, Region};

/// Items, end to end.
pub struct Payload {
    pub lens: SmallVec<[usize; 2]>,
    pub store: Store,
}

pub enum Store {
    Own(SmallBytes),
    Returned(Box<Buffer>),
    Windows,
}

impl Payload {
    #[inline]
    pub fn of_one(bytes: SmallBytes) -> Self {
        Self { lens: SmallVec::from_buf_and_len([bytes.len(), 0], 1), store: Store::Own(bytes) }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.store {
            Store::Own(bytes) => bytes,
            Store::Returned(buffer) => &buffer[..self.lens.iter().sum()],
            Store::Windows => &[],
        }
    }

    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        let (mut rest, count) =
            (self.bytes(), if matches!(self.store, Store::Windows) { 0 } else { self.lens.len() });
        self.lens[..count].iter().filter_map(move |&len| rest.split_off(..len))
    }
}

/// The time that a peer's memory is given to arrive: `timeout`, and more for a slow link.
pub fn transfer_time(timeout: Duration, len: u64) -> Duration {
    const SLOWEST_BYTES_A_MILLISECOND: u64 = 50_000;
    timeout.saturating_add(Duration::from_millis(len / SLOWEST_BYTES_A_MILLISECOND))
}

/// A handle of memory that `owner` has lent.
pub fn borrow(
    core: &Arc<Core>,
    owner: &Party,
    mut parcel: Parcel,
    timeout: Duration,
) -> Result<Region> {
    // Where it lies is only the owner's word, which must not lead into a third tenant's pool.
    parcel.location = parcel.location.filter(|_| owner.tenant == core.backend.party().tenant);
    let deadline = Deadline::after(timeout);
    let opened = core.backend.clone().borrow(owner.id.node, parcel, deadline)?;
    Region::new(core.clone(), opened, timeout).connect(deadline)
}

/// Says why memory that was lent could not be used.
pub fn out_of_reach(cause: &Error) -> Error {
    match cause.kind() {
        ErrorKind::Stale => {
            error!(Unreachable, "the other side has given up or died, and taken its memory back")
        }
        _ => cause.clone().uncertain(false),
    }
}

/// The items of one body, wherever they are.
pub struct Fetch<'a> {
    pub core: &'a Arc<Core>,
    pub from: &'a Party,
    pub timeout: Duration,
    pub unpacked: &'a Unpacked,
}

impl Unpacked {
    pub fn lens(&self) -> impl ExactSizeIterator<Item = usize> {
        self.contents.items.iter().map(|item| item.len as usize)
    }

    /// Each item, with its bytes if they came in the body.
    pub fn items(&self) -> impl Iterator<Item = (Item, Option<&[u8]>)> {
        let mut rest = &self.inline[..];
        let inline = move |item: Item| {
            (item.place == Place::Inline).then(|| rest.split_off(..item.len as usize)).flatten()
        };
        self.contents.items.iter().copied().zip(self.contents.items.iter().copied().map(inline))
    }

    pub fn is_pushed(&self) -> bool {
        self.contents.items.iter().any(|item| item.place == Place::Pushed)
    }

    /// Where the items lie when they are end to end.
    pub fn ranges(&self) -> Vec<Range<usize>> {
        let after = |end: &mut usize, len| Some(std::mem::replace(end, *end + len)..*end);
        self.lens().scan(0, after).collect()
    }

    pub fn payload(&self, store: Store) -> Payload {
        Payload { lens: self.lens().collect(), store }
    }

    fn check_windows(&self, windows: impl ExactSizeIterator<Item = usize>) -> Result<()> {
        let (items, count) = (self.contents.items.len(), windows.len());
        if items > count {
            return Err(error!(
                TooLarge,
                "the message has {items} items, and the receiver only {count} windows"
            ));
        }
        match self.lens().zip(windows).enumerate().find(|(_, (len, room))| len > room) {
            Some((index, (len, room))) => {
                Err(error!(TooLarge, "item {index} has {len} bytes, and its window only {room}"))
            }
            None => Ok(()),
        }
    }
}

impl Fetch<'_> {
    pub fn fill_fresh(&self) -> Result<Payload> {
        let Unpacked { contents, inline, len } = self.unpacked;
        if contents.parcels.is_empty() && *len == inline.len() as u64 {
            // Its `clone` copies byte by byte.
            return Ok(self.unpacked.payload(Store::Own(SmallBytes::from_slice(inline))));
        }
        if *len > MAX_PAYLOAD_LEN {
            return Err(error!(
                TooLarge,
                "{len} bytes are over the limit of {MAX_PAYLOAD_LEN} for a receiver with no windows"
            ));
        }
        let bytes = self.fill_ranges(zeros(*len as usize)?, &self.unpacked.ranges())?;
        Ok(self.unpacked.payload(Store::Own(SmallBytes::from_vec(bytes))))
    }

    pub fn fill_windows(&self, windows: &mut [&mut [u8]]) -> Result<()> {
        self.unpacked.check_windows(windows.iter().map(|window| window.len()))?;
        let (regions, mut batch) = (self.borrow_all()?, Batch::new());
        for ((item, inline), window) in self.unpacked.items().zip(windows) {
            let window = &mut window[..item.len as usize];
            match (item.place, inline) {
                (Place::Lent { parcel, offset }, _) => {
                    batch.read(&regions[usize::from(parcel)], offset, window);
                }
                (_, Some(bytes)) => window.copy_from_slice(bytes),
                _ => {}
            }
        }
        checked(batch.run(), &regions)
    }

    pub fn fill_ranges<B: BytesMut>(
        &self,
        mut buffer: B,
        windows: &[Range<usize>],
    ) -> Result<B, Failure<B>> {
        let regions =
            match self.check_ranges(buffer.len(), windows).and_then(|()| self.borrow_all()) {
                Ok(regions) => regions,
                Err(error) => return Err(Failure { error, value: Some(buffer) }),
            };
        let mut batch = BufferBatch::new();
        for ((item, inline), window) in self.unpacked.items().zip(windows) {
            let window = window.start..window.start + item.len as usize;
            match (item.place, inline) {
                (Place::Lent { parcel, offset }, _) => {
                    batch.read(&regions[usize::from(parcel)], offset, window);
                }
                (_, Some(bytes)) => buffer[window].copy_from_slice(bytes),
                _ => {}
            }
        }
        let (outcome, value) = match batch.start(buffer).wait() {
            Ok(buffer) => (Ok(()), Some(buffer)),
            Err(Failure { error, value }) => (Err(error), value),
        };
        match (checked(outcome, &regions), value) {
            (Ok(()), Some(buffer)) => Ok(buffer),
            (outcome, value) => Err(Failure {
                error: outcome.err().unwrap_or_else(|| error!(Io, "the buffer was lost")),
                value,
            }),
        }
    }

    pub fn borrow_item(&self, index: usize) -> Result<Region> {
        let Contents { items, parcels, .. } = &self.unpacked.contents;
        let parcel = items.get(index).and_then(|item| match item.place {
            Place::Lent { parcel, offset: 0 } => {
                parcels.get(usize::from(parcel)).filter(|parcel| parcel.len == item.len)
            }
            _ => None,
        });
        let parcel =
            parcel.ok_or_else(|| error!(InvalidInput, "item {index} is not lent by itself"))?;
        borrow(self.core, self.from, *parcel, transfer_time(self.timeout, parcel.len))
            .map_err(|cause| out_of_reach(&cause))
            .context(ATTEMPT)
    }

    fn check_ranges(&self, len: usize, windows: &[Range<usize>]) -> Result<()> {
        let mut sorted: Vec<_> = windows
            .iter()
            .filter(|window| window.start != window.end || window.end > len)
            .collect();
        sorted.sort_by_key(|window| window.start);
        let ends = sorted.iter().skip(1).map(|next| next.start.min(len)).chain([len]);
        if let Some((window, _)) = sorted
            .iter()
            .zip(ends)
            .find(|(window, end)| window.start > window.end || window.end > *end)
        {
            return Err(error!(
                OutOfRange,
                "the window {window:?} overlaps another, or lies outside its buffer of {len} bytes"
            ));
        }
        self.unpacked.check_windows(windows.iter().map(Range::len))
    }

    fn borrow_all(&self) -> Result<Vec<Region>> {
        let timeout = transfer_time(self.timeout, self.unpacked.len);
        let regions = self
            .unpacked
            .contents
            .parcels
            .iter()
            .map(|&parcel| borrow(self.core, self.from, parcel, timeout));
        regions.collect::<Result<_>>().map_err(|cause| out_of_reach(&cause)).context(ATTEMPT)
    }
}

const ATTEMPT: &str = "cannot pull a long message";

/// A sender that has given up may have changed its memory under a copy, so the mapping is checked again.
fn checked(outcome: Result<()>, regions: &[Region]) -> Result<()> {
    std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
    let intact =
        if regions.iter().any(Region::has_lost_mapping) { Err(error!(Stale, "")) } else { Ok(()) };
    outcome.and(intact).map_err(|cause| out_of_reach(&cause)).context(ATTEMPT)
}

/// The size is a peer's word, so a failure to allocate must not end the process.
fn zeros(len: usize) -> Result<Vec<u8>> {
    let Some(layout) = Layout::array::<u8>(len).ok().filter(|_| len > 0) else { return Ok(vec![]) };
    // SAFETY: the layout is not empty.
    let base = unsafe { std::alloc::alloc_zeroed(layout) };
    if base.is_null() {
        return Err(error!(OutOfMemory, "the receiver has no memory for {len} bytes"));
    }
    // SAFETY: the global allocator has just given `len` initialized bytes.
    let mut bytes = unsafe { Vec::from_raw_parts(base, len, len) };
    ask_for_huge_pages(&mut bytes);
    Ok(bytes)
}

/// The allocator maps a large block afresh each time, and its faults cost more than the copy.
fn ask_for_huge_pages(bytes: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = bytes.as_ptr().align_offset(HUGE_PAGE).min(bytes.len());
    let aligned = &mut bytes[skipped..];
    let len = aligned.len() / HUGE_PAGE * HUGE_PAGE;
    if len > HUGE_PAGE {
        // SAFETY: the range lies in `bytes`, and the advice changes no contents.
        let _ = unsafe { madvise(aligned.as_mut_ptr().cast(), len, Advice::LinuxHugepage) };
    }
}
