//! Buffers. An operation keeps the memory that it uses, so closing the handle is always safe.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use yonder::Buffer;

use crate::arguments::{Out, null};
use crate::error::{Result, error, guard, yonder_status_t};
use crate::handle::{Handle, yonder_buffer_t, yonder_client_t};

impl yonder_buffer_t {
    pub(crate) const NULL: Self = Self { id: 0, data: std::ptr::null_mut(), len: 0 };

    pub(crate) fn new(buffer: Arc<Buffer>) -> Result<Self> {
        let (data, len) = (buffer.base().cast(), buffer.len());
        Ok(Self { id: Self::issue(buffer)?, data, len })
    }

    /// # Safety
    /// `place` must be null, or the C caller's variable, and the reference must not outlast its call.
    pub(crate) unsafe fn at<'a>(place: *mut Self) -> Result<&'a mut Self> {
        // SAFETY: as the caller says.
        unsafe { place.as_mut() }.ok_or_else(|| null("buffer"))
    }

    /// Closes the handle and gives the buffer, if no operation is using it.
    pub(crate) fn take_sole(&mut self) -> Result<Buffer> {
        let busy = || error!(YONDER_BUSY, "an operation is still using the buffer");
        if Arc::strong_count(&*self.get()?) > 1 {
            return Err(busy());
        }
        let shared = self.take()?;
        *self = Self::NULL;
        // Another thread may have started one meanwhile.
        Arc::try_unwrap(shared).or_else(|shared| self.put_back(shared).and(Err(busy())))
    }

    pub(crate) fn put_back(&mut self, buffer: Arc<Buffer>) -> Result {
        *self = Self::new(buffer)?;
        Ok(())
    }

    /// `len` bytes from `data` on, for an operation to own.
    pub(crate) fn part(self, data: *const c_void, len: usize) -> Result<Buffer> {
        let buffer = self.get()?;
        let range = range_in(&buffer, data, len)?;
        // SAFETY: the range is inside, and the header tells C to leave it alone meanwhile.
        Ok(unsafe { buffer.part(range.start, len) })
    }

    pub(crate) fn whole(self) -> Result<Buffer> {
        let buffer = self.get()?;
        // SAFETY: the header tells C to leave the ranges of its operation alone meanwhile.
        Ok(unsafe { buffer.part(0, buffer.len()) })
    }
}

/// Where `len` bytes from `data` on lie in a buffer.
pub(crate) fn range_in(buffer: &Buffer, data: *const c_void, len: usize) -> Result<Range<usize>> {
    let (start, size) = (data.addr().wrapping_sub(buffer.base().addr()), buffer.len());
    match start.checked_add(len) {
        Some(end) if end <= size => Ok(start..end),
        _ if len == 0 => Ok(0..0),
        _ => Err(error!(
            YONDER_OUT_OF_RANGE,
            "{len} bytes at {data:p} are not inside the buffer, which is {size} bytes at {:p}",
            buffer.base()
        )),
    }
}

/// Takes `len` zeros from the pools of a client's node, against whose limit they count.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_buffer_new(
    client: yonder_client_t,
    len: usize,
    buffer: Out<yonder_buffer_t>,
) -> yonder_status_t {
    guard(|| buffer.fill("buffer", || yonder_buffer_t::new(client.get()?.buffer(len)?.into())))
}

/// Closes a handle. The memory goes back to the pool once no operation is using it.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_buffer_close(buffer: yonder_buffer_t) -> yonder_status_t {
    guard(|| buffer.close())
}
