//! Messages as C describes them, and replies as it gets them.

use std::ffi::c_void;

use yonder::{Message, Reply};

use crate::arguments::{In, Out, bytes, unknown};
use crate::buffer::range_in;
use crate::error::{Result, error, guard, yonder_status_t};
use crate::handle::{Handle, yonder_buffer_t, yonder_reply_t};

/// The most bytes that all items of a short message have together.
pub const YONDER_MAX_SHORT_LEN: usize = 61440;
/// The most items of a message.
pub const YONDER_MAX_ITEMS: usize = 256;
const _: () = assert!(YONDER_MAX_SHORT_LEN == yonder::MAX_SHORT_LEN);
const _: () = assert!(YONDER_MAX_ITEMS == yonder::MAX_ITEMS);

/// How a message travels.
#[repr(u32)]
#[expect(dead_code, reason = "C passes these as numbers")]
pub enum yonder_form_t {
    /// Short if it fits, and otherwise long.
    YONDER_FORM_ANY = 0,
    /// Whole, with no handshake. It is refused if it doesn't fit.
    YONDER_FORM_SHORT = 1,
    /// The receiver pulls every item with one-sided reads.
    YONDER_FORM_LONG = 2,
}

/// One item to send.
#[repr(C)]
pub struct yonder_item_t {
    pub data: *const c_void,
    pub len: usize,
    /// Zeros, or the buffer that the bytes lie in. A long message is then pulled from there with no
    /// copy, and they must not change until it has ended.
    pub buffer: yonder_buffer_t,
}

/// The items of a call, a reply or a message. The array is free again when a function returns.
#[repr(C)]
pub struct yonder_message_t {
    pub items: In<yonder_item_t>,
    pub count: usize,
    /// A `yonder_form_t`.
    pub form: u32,
}

/// One item that has been received, or a key or value for a store.
#[repr(C)]
pub struct yonder_bytes_t {
    /// NULL if it went into a window, or has yet to be pulled.
    pub data: *const c_void,
    pub len: usize,
}

impl In<yonder_message_t> {
    pub(crate) fn read(&self) -> Result<Message<'_>> {
        let given = self.get("message")?;
        let mut message = match given.form {
            0 => Message::new(),
            1 => Message::short(),
            2 => Message::long(),
            form => return Err(unknown("form", form)),
        };
        if given.count > YONDER_MAX_ITEMS {
            return Err(error!(
                YONDER_TOO_LARGE,
                "a message of {} items is over the limit of {YONDER_MAX_ITEMS}", given.count
            ));
        }
        // SAFETY: the count came with the list.
        let items = unsafe { given.items.array(given.count, "items") }?;
        for &yonder_item_t { data, len, buffer } in items {
            message = match (buffer.id != 0).then_some(buffer) {
                Some(buffer) => {
                    let buffer = buffer.get()?;
                    message.buffer_range(&buffer, range_in(&buffer, data, len)?)
                }
                // SAFETY: the length came with the pointer.
                None => message.item(unsafe { bytes(data, len, "data") }?),
            };
        }
        Ok(message)
    }
}

/// Tells C of items, each by its length and its bytes if those are at hand.
///
/// # Safety
/// `room` must be what the C caller gave with `items`.
pub(crate) unsafe fn list<'a>(
    found: impl Iterator<Item = (usize, Option<&'a [u8]>)>,
    (items, room): (Out<yonder_bytes_t>, usize),
    count: Out<usize>,
) -> Result {
    let found = found.map(|(len, bytes)| yonder_bytes_t {
        data: bytes.map_or(std::ptr::null(), |bytes| bytes.as_ptr().cast()),
        len,
    });
    // SAFETY: as the caller says.
    count.fill("count", || unsafe { items.set_each(room, "items", found) })
}

/// What a reply's handle stands for. A store's value is one too, so `yonder_result_t` can carry it.
pub(crate) enum Answer {
    Reply(Reply),
    Value(Vec<u8>),
}

impl From<Reply> for Answer {
    #[inline]
    fn from(reply: Reply) -> Self {
        Self::Reply(reply)
    }
}

impl Answer {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Reply(reply) => reply,
            Self::Value(value) => value,
        }
    }

    fn items(&self) -> impl Iterator<Item = &[u8]> {
        let (items, value) = match self {
            Self::Reply(reply) => (Some(reply.items()), None),
            Self::Value(value) => (None, Some(&value[..])),
        };
        items.into_iter().flatten().chain(value)
    }

    fn into_buffer(self) -> Option<yonder::Buffer> {
        match self {
            Self::Reply(reply) => reply.into_buffer(),
            Self::Value(_) => None,
        }
    }
}

impl yonder_reply_t {
    pub(crate) const NULL: Self = Self { id: 0, data: std::ptr::null(), len: 0 };

    #[inline]
    pub(crate) fn new(answer: impl Into<Answer>) -> Result<Self> {
        let place = |answer: &Answer| (answer.bytes().as_ptr(), answer.bytes().len());
        let (id, (data, len)) = Self::issue_and_look(answer.into(), place)?;
        Ok(Self { id, data: data.cast(), len })
    }
}

/// Sets `count` to the number of a reply's items, and fills in as many as there is `room` for.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_reply_items(
    reply: yonder_reply_t,
    items: Out<yonder_bytes_t>,
    room: usize,
    count: Out<usize>,
) -> yonder_status_t {
    guard(|| {
        let reply = reply.get()?;
        // SAFETY: the room came with the pointer.
        unsafe { list(reply.items().map(|item| (item.len(), Some(item))), (items, room), count) }
    })
}

/// Closes a reply, and hands back its call's return buffer, which starts with the reply's bytes.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_reply_into_buffer(
    reply: yonder_reply_t,
    buffer: Out<yonder_buffer_t>,
) -> yonder_status_t {
    guard(|| {
        buffer.fill("buffer", || match reply.take()?.into_buffer() {
            Some(buffer) => yonder_buffer_t::new(buffer.into()),
            None => Err(error!(YONDER_INVALID_INPUT, "the call had no return buffer")),
        })
    })
}

/// Closes a reply, and frees its bytes.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_reply_close(reply: yonder_reply_t) -> yonder_status_t {
    guard(|| reply.close())
}
