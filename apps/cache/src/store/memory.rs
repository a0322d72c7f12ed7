//! A partition's bytes, reached by offset. This is all of the cache's unsafe code.
//!
//! A touch of a page that a dead source never sent would end the process. So while a segment arrives,
//! each access pulls its range first, and fails if it cannot.

use std::ops::Range;
use std::sync::Arc;

use yonder::{ClientId, ErrorKind, error};
use yonder_segment::{Arena, Segment};

use super::item::Header;

/// The partition's pages cannot be had or make no sense, so it must be dropped.
#[derive(Debug)]
pub struct Lost(pub Box<yonder::Error>);

impl Lost {
    #[cold]
    pub fn damaged() -> Self {
        Self(Box::new(yonder::Error::new(ErrorKind::Incompatible, "its bytes are damaged")))
    }
}

/// # Safety
/// Any bytes must be a valid value, with no padding.
pub unsafe trait AnyBytes: Copy {}
// SAFETY: it is an integer.
unsafe impl AnyBytes for u64 {}
// SAFETY: its fields are integers, whose sizes add up to its own.
unsafe impl AnyBytes for Header {}

pub struct Memory {
    base: *mut u8,
    size: usize,
    /// Others hold it only to connect and close it, and never touch its bytes.
    segment: Option<Arc<Segment>>,
    /// The client that holds the segment's name and addresses.
    pub client: Option<ClientId>,
    pub is_arriving: bool,
    /// Whether some pages of no use could not be given back.
    pub is_littered: bool,
    #[cfg(test)]
    _plain: Vec<u64>,
}

// SAFETY: the bytes are this value's alone, and belong to no thread.
unsafe impl Send for Memory {}

impl Memory {
    pub fn new(segment: Segment, client: ClientId) -> Self {
        Self {
            client: Some(client),
            base: segment.base(),
            size: segment.size(),
            is_arriving: segment.progress().is_some_and(|progress| !progress.complete),
            is_littered: true,
            segment: Some(Arc::new(segment)),
            #[cfg(test)]
            _plain: vec![],
        }
    }

    #[cfg(test)]
    pub fn plain(size: usize) -> Self {
        let mut words = vec![0; size / 8];
        let base = words.as_mut_ptr().cast();
        let (segment, client, is_arriving, is_littered) = Default::default();
        Self { base, size, segment, client, is_arriving, is_littered, _plain: words }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn segment(&self) -> Option<&Arc<Segment>> {
        self.segment.as_ref()
    }

    /// Says what the segment holds and for which move, so that its receiver knows before any page has come.
    pub fn label(&mut self, words: &str) -> yonder::Result<Arc<Segment>> {
        let segment = self.segment.as_mut().ok_or_else(busy)?;
        // SAFETY: the words are not a `Migratable`'s.
        unsafe { Arc::get_mut(segment).ok_or_else(busy)?.set_layout(words) }?;
        Ok(segment.clone())
    }

    /// Gives the segment up, unless another thread holds it. No byte can be reached afterwards.
    pub fn take_segment(&mut self) -> Option<Segment> {
        let taken = Arc::try_unwrap(self.segment.take()?);
        let segment = taken.map_err(|held| self.segment = Some(held)).ok()?;
        self.size = 0;
        Some(segment)
    }

    /// Puts the segment under the arena's client.
    pub fn rebind(&mut self, arena: &Arena, client: ClientId) -> yonder::Result<()> {
        self.segment.as_mut().and_then(Arc::get_mut).ok_or_else(busy)?.rebind(arena)?;
        self.client = Some(client);
        Ok(())
    }

    #[inline]
    fn reach(&self, at: usize, len: usize) -> Result<*mut u8, Lost> {
        if at >= self.size || len > self.size - at {
            return Err(Lost::damaged());
        }
        if self.is_arriving {
            self.pull(at..at + len)?;
        }
        Ok(self.base.wrapping_add(at))
    }

    #[cold]
    fn pull(&self, range: Range<usize>) -> Result<(), Lost> {
        let pulled = self.segment.as_ref().map_or(Ok(()), |segment| segment.pull(range));
        pulled.map_err(|cause| Lost(Box::new(cause)))
    }

    #[inline]
    pub fn bytes(&self, at: usize, len: usize) -> Result<&[u8], Lost> {
        // SAFETY: the range is inside and present, and only `&mut self` can change it.
        self.reach(at, len).map(|start| unsafe { std::slice::from_raw_parts(start, len) })
    }

    #[inline]
    pub fn bytes_mut(&mut self, at: usize, len: usize) -> Result<&mut [u8], Lost> {
        // SAFETY: the range is inside and present, and nothing else is borrowed.
        self.reach(at, len).map(|start| unsafe { std::slice::from_raw_parts_mut(start, len) })
    }

    #[inline]
    pub fn read<T: AnyBytes>(&self, at: usize) -> Result<T, Lost> {
        // SAFETY: the range is inside and present, and any bytes are a `T`.
        self.reach(at, size_of::<T>()).map(|start| unsafe { start.cast::<T>().read_unaligned() })
    }

    #[inline]
    pub fn write<T: AnyBytes>(&mut self, at: usize, value: T) -> Result<(), Lost> {
        let start = self.reach(at, size_of::<T>())?;
        // SAFETY: the range is inside and present, and a `T` leaves no byte undefined.
        unsafe { start.cast::<T>().write_unaligned(value) };
        Ok(())
    }

    pub fn copy(&mut self, from: usize, to: usize, len: usize) -> Result<(), Lost> {
        let (from, to) = (self.reach(from, len)?, self.reach(to, len)?);
        // SAFETY: both ranges are inside and present, and they may overlap.
        unsafe { std::ptr::copy(from, to, len) };
        Ok(())
    }

    /// Gives the whole pages of a range back to the system if it can. They then hold anything.
    pub fn discard(&mut self, range: Range<usize>) {
        let range = range.start..range.end.min(self.size);
        match &self.segment {
            // SAFETY: nothing is borrowed, and the segment holds only plain bytes.
            Some(segment) => self.is_littered |= !unsafe { segment.discard(range) },
            // So that a test notices the use of what was discarded.
            None => drop(self.bytes_mut(range.start, range.len()).map(|bytes| bytes.fill(0xdd))),
        }
    }
}

fn busy() -> yonder::Error {
    error!(Busy, "a partition is still on the move")
}
