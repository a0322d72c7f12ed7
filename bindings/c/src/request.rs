//! Requests and offers at their receiver.

use std::ffi::{c_char, c_void};

use yonder::Request;

use crate::arguments::{In, Out, Text, bytes, room};
use crate::buffer::range_in;
use crate::client::yonder_client_id_t;
use crate::error::{Result, guard, yonder_status_t};
use crate::handle::{Handle, yonder_buffer_t, yonder_offer_t, yonder_pending_t, yonder_request_t};
use crate::message::{list, yonder_bytes_t, yonder_message_t};
use crate::pending::{Work, start};

/// Room for one item. Windows must not overlap.
#[repr(C)]
pub struct yonder_window_t {
    pub data: *mut c_void,
    pub len: usize,
}

#[expect(clippy::mut_from_ref, reason = "the list only describes the memory")]
pub(crate) fn slices(windows: &[yonder_window_t]) -> Result<Vec<&mut [u8]>> {
    // SAFETY: only C makes windows, and it vouches for them while it lends the list.
    windows.iter().map(|window| unsafe { room(window.data, window.len, "data") }).collect()
}

impl yonder_request_t {
    pub(crate) const NULL: Self = Self { id: 0, data: std::ptr::null(), len: 0, is_call: false };

    #[inline]
    pub(crate) fn new(request: Request) -> Result<Self> {
        let (id, seen) = Self::issue_and_look(request, |request| Self {
            id: 0,
            data: request.bytes().as_ptr().cast(),
            len: request.bytes().len(),
            is_call: request.is_call(),
        })?;
        Ok(Self { id, ..seen })
    }
}

/// The client that sent a request, as that client's node vouches.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_request_sender(
    request: yonder_request_t,
    sender: Out<yonder_client_id_t>,
) -> yonder_status_t {
    guard(|| sender.fill("sender", || Ok(request.get()?.sender().into())))
}

/// That client's tenant. `YONDER_NAME_SIZE` is room enough.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_request_tenant(
    request: yonder_request_t,
    text: Out<c_char>,
    room: usize,
) -> yonder_status_t {
    // SAFETY: the room came with the pointer.
    guard(|| unsafe { text.set_text(room, request.get()?.tenant()) })
}

/// Sets `count` to the number of a request's items, and fills in as many as there is `room` for.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_request_items(
    request: yonder_request_t,
    items: Out<yonder_bytes_t>,
    room: usize,
    count: Out<usize>,
) -> yonder_status_t {
    guard(|| {
        let request = request.get()?;
        let mut at_hand = request.items();
        // SAFETY: the room came with the pointer.
        unsafe { list(request.lens().map(|len| (len, at_hand.next())), (items, room), count) }
    })
}

/// The size of the caller's return buffer, or 0 if it gave none.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_request_return_buffer_len(
    request: yonder_request_t,
    len: Out<usize>,
) -> yonder_status_t {
    guard(|| len.fill("len", || Ok(request.get()?.return_buffer_len().unwrap_or(0))))
}

/// Answers a call, once, from any thread. The request must still be closed.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_reply(
    request: yonder_request_t,
    data: *const c_void,
    len: usize,
) -> yonder_status_t {
    // SAFETY: the length came with the pointer.
    guard(|| Ok(request.get()?.reply(unsafe { bytes(data, len, "data") }?)?))
}

/// The same with any message.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_replyv(
    request: yonder_request_t,
    message: In<yonder_message_t>,
) -> yonder_status_t {
    guard(|| Ok(request.get()?.reply(message.read()?)?))
}

/// Starts a reply that ends when its buffers are free again.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_reply_async(
    request: yonder_request_t,
    message: In<yonder_message_t>,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    start(pending, || Ok(Work::Delivery(request.get()?.reply_async(message.read()?))))
}

/// Fails a call with `YONDER_REFUSED`, as one that did not happen. The request must still be closed.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_refuse(request: yonder_request_t, reason: Text) -> yonder_status_t {
    guard(|| Ok(request.get()?.refuse(reason.get("reason")?)?))
}

/// Closes a request, and frees its bytes. A call that has no answer yet fails at its caller.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_request_close(request: yonder_request_t) -> yonder_status_t {
    guard(|| request.close())
}

/// As `yonder_request_sender`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_offer_sender(
    offer: yonder_offer_t,
    sender: Out<yonder_client_id_t>,
) -> yonder_status_t {
    guard(|| sender.fill("sender", || Ok(offer.get()?.sender().into())))
}

/// As `yonder_request_tenant`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_offer_tenant(
    offer: yonder_offer_t,
    text: Out<c_char>,
    room: usize,
) -> yonder_status_t {
    // SAFETY: the room came with the pointer.
    guard(|| unsafe { text.set_text(room, offer.get()?.tenant()) })
}

/// As `yonder_request_items`. Only the items that came with the offer have `data`, as a header of up
/// to 4 KiB does unless the sender chose `YONDER_FORM_LONG`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_offer_items(
    offer: yonder_offer_t,
    items: Out<yonder_bytes_t>,
    room: usize,
    count: Out<usize>,
) -> yonder_status_t {
    guard(|| {
        let offer = offer.get()?;
        let found = offer.lens().enumerate().map(|(index, len)| (len, offer.peek(index)));
        // SAFETY: the room came with the pointer.
        unsafe { list(found, (items, room), count) }
    })
}

/// Closes an offer, and pulls its items into memory that the library allocates.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_pull(
    offer: yonder_offer_t,
    request: Out<yonder_request_t>,
) -> yonder_status_t {
    guard(|| request.fill("request", || yonder_request_t::new(offer.take()?.pull()?)))
}

/// Closes an offer, and pulls item i to the start of window i. `buffer` is NULL, or the buffer that
/// all windows lie in, which no link needs a copy to fill.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_pull_into(
    offer: yonder_offer_t,
    windows: In<yonder_window_t>,
    count: usize,
    buffer: In<yonder_buffer_t>,
    request: Out<yonder_request_t>,
) -> yonder_status_t {
    guard(|| {
        request.fill("request", || {
            let offer = offer.take()?;
            // SAFETY: the count came with the list.
            let windows = unsafe { windows.array(count, "windows") }?;
            let Some(buffer) = buffer.optional().map(|buffer| buffer.whole()).transpose()? else {
                return yonder_request_t::new(offer.pull_into(&mut slices(windows)?)?);
            };
            let ranges = windows.iter().map(|window| range_in(&buffer, window.data, window.len));
            let ranges = ranges.collect::<Result<Vec<_>>>()?;
            yonder_request_t::new(offer.pull_into_ranges(buffer, &ranges)?.0)
        })
    })
}

/// Closes an offer, which refuses its request.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_offer_close(offer: yonder_offer_t) -> yonder_status_t {
    guard(|| offer.close())
}
