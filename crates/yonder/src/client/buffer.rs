//! Local memory that an operation can own while it runs.

use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use yonder_fabric::link::{Anchor, Local};

/// Pool memory of a client's own node, which every link reads and writes without a copy.
///
/// It is this program's alone until it is [published](crate::Client::publish), and goes back to the
/// pool when dropped.
pub struct Buffer {
    local: Local,
    /// Identifies the client that made it. Its anchor means nothing to another's links.
    pub(super) domain: usize,
    /// Keeps the memory, and gives it back.
    pub(super) owner: Arc<dyn Any + Send + Sync>,
}

impl Buffer {
    /// # Safety
    /// `local` must be initialized memory that nothing else uses for as long as `owner` lives.
    pub(super) unsafe fn new(local: Local, domain: usize, owner: impl Any + Send + Sync) -> Self {
        Self { local, domain, owner: Arc::new(owner) }
    }

    /// Another handle of the same memory, which goes back to the pool with the last of them. It is
    /// for bindings, whose callers keep their memory while an operation has it.
    ///
    /// # Safety
    /// No reference to the bytes may be in use while they are written through another handle, or by
    /// an operation or region that was given one.
    pub unsafe fn alias(&self) -> Self {
        Self { local: self.local, domain: self.domain, owner: self.owner.clone() }
    }

    /// Its first byte, without a reference to its bytes.
    pub fn base(&self) -> *mut u8 {
        self.local.base
    }

    /// A second way to `len` of its bytes from `start` on, for languages that have no borrows. It
    /// keeps the memory, and can be read and written, but not lent or published.
    ///
    /// # Safety
    /// The range must be inside the buffer. While an operation writes it, nothing else may use it,
    /// and while one reads it, nothing may write it.
    #[doc(hidden)]
    pub unsafe fn part(self: &Arc<Self>, start: usize, len: usize) -> Self {
        // SAFETY: the clone keeps the memory, and the caller vouches for its use.
        unsafe { Self::new(self.local.part(start, len), self.domain, self.clone()) }
    }

    /// Its length, without a reference to its bytes.
    pub(crate) fn size(&self) -> usize {
        self.local.len
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the memory is this buffer's alone, and an operation that writes it owns the buffer.
        unsafe { std::slice::from_raw_parts(self.local.base, self.local.len) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.local.base, self.local.len) }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.local.len).finish()
    }
}

/// Bytes that an asynchronous write takes and hands back: a [`Buffer`], a `Vec<u8>`, or an `Arc` of
/// either, which lets several writes send the same bytes at once.
pub trait Bytes: Send + Unpin + 'static + sealed::Source {}

impl Bytes for Buffer {}
impl Bytes for Vec<u8> {}
impl<B: BytesMut + Sync> Bytes for Arc<B> {}

/// Bytes that an asynchronous read can fill: a [`Buffer`] or a `Vec<u8>`.
pub trait BytesMut: Bytes + DerefMut<Target = [u8]> + sealed::Destination {}

impl BytesMut for Buffer {}
impl BytesMut for Vec<u8> {}

/// Both traits give the bytes as the links of the client `domain` may use them. The bytes stay
/// where they are when the value moves.
pub(crate) mod sealed {
    use super::{Anchor, Arc, Buffer, Local};

    pub trait Source {
        fn source(&self, domain: usize) -> Local;
    }

    pub trait Destination {
        fn destination(&mut self, domain: usize) -> Local;
    }

    impl Source for Buffer {
        #[inline]
        fn source(&self, domain: usize) -> Local {
            let anchor = if domain == self.domain { self.local.anchor } else { Anchor::None };
            Local { anchor, ..self.local }
        }
    }

    impl Destination for Buffer {
        #[inline]
        fn destination(&mut self, domain: usize) -> Local {
            self.source(domain)
        }
    }

    impl Source for Vec<u8> {
        #[inline]
        fn source(&self, _: usize) -> Local {
            Local::plain(self.as_ptr().cast_mut(), self.len())
        }
    }

    impl Destination for Vec<u8> {
        #[inline]
        fn destination(&mut self, _: usize) -> Local {
            Local::plain(self.as_mut_ptr(), self.len())
        }
    }

    impl<B: Source> Source for Arc<B> {
        #[inline]
        fn source(&self, domain: usize) -> Local {
            B::source(self, domain)
        }
    }
}
