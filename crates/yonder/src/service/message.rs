//! What a program sends, and how it becomes a record.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use yonder_fabric::memory::paged::touched;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Result, error};

use super::loans::Loans;
use super::wire::{Contents, Item, Place};
use super::{MAX_ITEMS, MAX_SHORT_LEN};
use crate::Buffer;
use crate::client::Core;
use crate::protocol::Parcel;

/// In a message that is long by its size, items up to this size still travel with it.
const SMALL_ITEM: usize = 4 << 10;

/// The items of a call, a reply or a message. A reference to any bytes converts to one of one item.
///
/// A short message travels whole, with no handshake. For a long one the sender lends its memory, and
/// the receiver pulls from there with one-sided reads.
#[derive(Clone, Default)]
#[must_use]
pub struct Message<'a> {
    /// Apart from the rest, so that a message of one item allocates nothing.
    first: Option<Source<'a>>,
    rest: Vec<Source<'a>>,
    form: Form,
}

#[derive(Clone)]
enum Source<'a> {
    Slice(&'a [u8]),
    Buffer(Arc<Buffer>, Range<usize>),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Form {
    #[default]
    Any,
    Short,
    Long,
}

/// A message as it goes into a record.
pub(super) struct Packed<'m> {
    contents: Vec<u8>,
    inline: SmallVec<[&'m [u8]; 4]>,
    pub loans: Option<Box<Loans>>,
}

impl<'a> Message<'a> {
    /// A message that is short if it has at most [`MAX_SHORT_LEN`] bytes, and otherwise long.
    pub fn new() -> Self {
        Self::default()
    }

    /// A message that is refused if it cannot be short.
    pub fn short() -> Self {
        Self { form: Form::Short, ..Self::default() }
    }

    /// A message whose receiver pulls every item. As a reply it is never pushed.
    pub fn long() -> Self {
        Self { form: Form::Long, ..Self::default() }
    }

    /// Adds an item. To be pulled, it is first copied into pool memory of the sender's node.
    pub fn item(self, bytes: &'a [u8]) -> Self {
        self.with(Source::Slice(bytes))
    }

    /// Adds an item that is pulled from where it is. The message's clone of the `Arc` has been
    /// dropped when the operation reports success.
    pub fn buffer(self, buffer: &Arc<Buffer>) -> Self {
        self.buffer_range(buffer, 0..buffer.len())
    }

    /// The same for a part of a buffer. The receiver cannot reach the rest.
    pub fn buffer_range(self, buffer: &Arc<Buffer>, range: Range<usize>) -> Self {
        self.with(Source::Buffer(buffer.clone(), range))
    }

    fn with(mut self, source: Source<'a>) -> Self {
        match self.first {
            None => self.first = Some(source),
            Some(_) => self.rest.push(source),
        }
        self
    }

    fn sources(&self) -> impl Iterator<Item = &Source<'a>> {
        self.first.iter().chain(&self.rest)
    }

    /// Its bytes, if it is one short item, which needs no packing.
    #[inline]
    pub(super) fn as_plain(&self) -> Option<&[u8]> {
        let only = match self.first.as_ref()? {
            _ if self.form == Form::Long || !self.rest.is_empty() => return None,
            Source::Slice(only) => only,
            Source::Buffer(buffer, range) => buffer.get(range.clone())?,
        };
        (only.len() <= MAX_SHORT_LEN).then(|| touched(only))
    }

    /// Its items, if it is within the limits.
    pub(super) fn items(&self) -> Result<SmallVec<[&[u8]; 4]>> {
        if self.sources().count() > MAX_ITEMS {
            return Err(error!(
                TooLarge,
                "a message of {} items is over the limit of {MAX_ITEMS}",
                self.sources().count()
            ));
        }
        let items: SmallVec<[_; 4]> = self.sources().map(Source::bytes).collect::<Result<_>>()?;
        match len_of(&items) {
            len if len > MAX_SHORT_LEN && self.form == Form::Short => Err(error!(
                TooLarge,
                "a short message of {len} bytes is over the limit of {MAX_SHORT_LEN}"
            )),
            _ => Ok(items),
        }
    }

    /// Whether as a reply it goes into a return buffer by one-sided writes.
    pub(super) fn is_pushed(&self, len: usize) -> bool {
        self.form == Form::Any && len > MAX_SHORT_LEN
    }

    pub(super) fn pack(
        &self,
        core: &Arc<Core>,
        return_buffer: Option<Parcel>,
        deadline: Deadline,
    ) -> Result<Packed<'_>> {
        let items = self.items()?;
        let largest_inline = match self.form {
            Form::Long => 0,
            _ if len_of(&items) <= MAX_SHORT_LEN => MAX_SHORT_LEN,
            _ => SMALL_ITEM,
        };
        let mut contents = Contents { return_buffer, ..Contents::default() };
        let (mut inline, mut copied, mut loans) =
            (SmallVec::<[_; 4]>::new(), vec![], Loans::default());
        let (mut room, mut copied_len) = (MAX_SHORT_LEN, 0);
        for (source, &bytes) in self.sources().zip(&items) {
            let place = match source {
                _ if bytes.len() <= largest_inline.min(room) => {
                    inline.push(bytes);
                    room -= bytes.len();
                    Place::Inline
                }
                Source::Buffer(buffer, range) if core.backend.owns(buffer) => {
                    contents.parcels.push(loans.lend(core, buffer, range.clone(), deadline)?);
                    Place::Lent { parcel: contents.parcels.len() as u16 - 1, offset: 0 }
                }
                _ => {
                    copied.push((contents.items.len(), bytes));
                    copied_len += bytes.len() as u64;
                    Place::Lent { parcel: 0, offset: copied_len - bytes.len() as u64 }
                }
            };
            contents.items.push(Item { len: bytes.len() as u64, place });
        }
        if !copied.is_empty() {
            for (index, _) in &copied {
                if let Place::Lent { parcel, .. } = &mut contents.items[*index].place {
                    *parcel = contents.parcels.len() as u16;
                }
            }
            let copies: Vec<_> = copied.into_iter().map(|(_, bytes)| bytes).collect();
            contents.parcels.push(
                loans.lend_copy(core, &copies, deadline).context("cannot stage a long message")?,
            );
        }
        Ok(Packed::new(&contents, inline, (!contents.parcels.is_empty()).then(|| Box::new(loans))))
    }
}

pub(super) fn len_of(items: &[&[u8]]) -> usize {
    items.iter().map(|item| item.len()).sum()
}

impl Source<'_> {
    fn bytes(&self) -> Result<&[u8]> {
        match self {
            Self::Slice(bytes) => Ok(touched(bytes)),
            Self::Buffer(buffer, range) => buffer.get(range.clone()).ok_or_else(|| {
                error!(
                    OutOfRange,
                    "the range {range:?} is out of range: the buffer has {} bytes",
                    buffer.len()
                )
            }),
        }
    }
}

impl<'m> Packed<'m> {
    pub fn new(
        contents: &Contents,
        inline: SmallVec<[&'m [u8]; 4]>,
        loans: Option<Box<Loans>>,
    ) -> Self {
        Self {
            contents: postcard::to_stdvec(contents).expect("contents always encode"),
            inline,
            loans,
        }
    }

    pub fn body(&self) -> SmallVec<[&[u8]; 8]> {
        [&self.contents[..]].into_iter().chain(self.inline.iter().copied()).collect()
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Message<'a> {
    #[inline]
    fn from(bytes: &'a T) -> Self {
        Self { first: Some(Source::Slice(bytes.as_ref())), rest: vec![], form: Form::Any }
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message").field("items", &self.sources().count()).finish_non_exhaustive()
    }
}
