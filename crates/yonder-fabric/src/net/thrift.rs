//! Giving back the memory of buffers that one large transfer has grown.

use std::time::Duration;

use crate::wait::Start;

/// A buffer may keep this much for good.
const KEPT: usize = 16 << 10;
/// Long enough that growing again costs a busy connection nothing to speak of.
const PATIENCE: Duration = Duration::from_millis(100);

/// Remembers when a buffer last needed its size.
#[derive(Default)]
pub(crate) struct Thrift(Option<Start>);

impl Thrift {
    /// Shrinks a buffer of which the first `used` bytes count, if it has had few for a while.
    #[inline]
    pub fn trim(&mut self, bytes: &mut Vec<u8>, used: usize) {
        if bytes.capacity() <= KEPT {
            return;
        }
        if used > KEPT / 2 {
            self.0 = None;
        } else if self.0.get_or_insert_with(Start::now).elapsed() > PATIENCE {
            // A new allocation, as one that shrinks in place would split the freed memory.
            (*bytes, self.0) = (bytes[..used].to_vec(), None);
        }
    }
}
