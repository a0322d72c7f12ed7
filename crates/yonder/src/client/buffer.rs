//! Local memory that an operation can own while it runs.

use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut};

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
    pub(super) owner: Box<dyn Any + Send + Sync>,
}

impl Buffer {
    /// # Safety
    /// `local` must be initialized memory that nothing else uses for as long as `owner` lives.
    pub(super) unsafe fn new(local: Local, domain: usize, owner: impl Any + Send + Sync) -> Self {
        Self { local, domain, owner: Box::new(owner) }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the memory is this buffer's alone, and an operation that uses it owns the buffer.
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

/// Bytes that an asynchronous operation takes and hands back: a [`Buffer`] or a `Vec<u8>`.
pub trait Bytes: DerefMut<Target = [u8]> + Send + Unpin + 'static + sealed::Sealed {}

impl Bytes for Buffer {}
impl Bytes for Vec<u8> {}

pub(crate) mod sealed {
    use super::{Anchor, Buffer, Local};

    /// The bytes stay where they are when the value moves.
    pub trait Sealed {
        /// The bytes, as the links of the client `domain` may use them.
        fn local(&mut self, domain: usize) -> Local;
    }

    impl Sealed for Buffer {
        #[inline]
        fn local(&mut self, domain: usize) -> Local {
            Local {
                anchor: if domain == self.domain { self.local.anchor } else { Anchor::None },
                ..self.local
            }
        }
    }

    impl Sealed for Vec<u8> {
        #[inline]
        fn local(&mut self, _: usize) -> Local {
            Local::plain(self.as_mut_ptr(), self.len())
        }
    }
}
