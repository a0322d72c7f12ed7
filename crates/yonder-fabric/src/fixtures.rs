//! What the fuzz targets share.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use crate::link::{Job, Link, Local, Op, Poster, Work};
use crate::memory::{Block, Key};
use crate::net::Stream;

/// What fresh [`Fenced`] memory holds.
pub const FRESH: u8 = 0xee;
const CANARY: [u8; 64] = [0xca; 64];

/// Memory that checks the canaries on both its sides when dropped. It is on the heap, where
/// AddressSanitizer and Miri watch it too.
pub struct Fenced {
    words: *mut [u64],
    len: usize,
}

// SAFETY: it owns its memory, and hands out only raw pointers and copies.
unsafe impl Send for Fenced {}
// SAFETY: as above.
unsafe impl Sync for Fenced {}

impl Fenced {
    pub fn new(len: usize) -> Arc<Self> {
        let words = Box::into_raw(vec![0; (len + 2 * CANARY.len()).div_ceil(8)].into());
        let fenced = Self { words, len };
        // SAFETY: the words have room for the bytes and both canaries.
        unsafe {
            fenced.base().sub(CANARY.len()).write_bytes(CANARY[0], len + 2 * CANARY.len());
            fenced.base().write_bytes(FRESH, len);
        }
        Arc::new(fenced)
    }

    pub fn base(&self) -> *mut u8 {
        self.words.cast::<u8>().wrapping_add(CANARY.len())
    }

    pub fn local(&self) -> Local {
        Local::plain(self.base(), self.len)
    }

    pub fn block(self: &Arc<Self>) -> Arc<Block> {
        // SAFETY: the guard keeps the memory.
        Arc::new(unsafe {
            Block::foreign("a".into(), self.base(), self.len, Box::new(self.clone()))
        })
    }

    pub fn to_vec(&self) -> Vec<u8> {
        // SAFETY: the targets have one thread, so nothing writes meanwhile.
        unsafe { std::slice::from_raw_parts(self.base(), self.len).to_vec() }
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        // SAFETY: the box is the one that `new` made, and its last user has gone.
        let words = unsafe { Box::from_raw(self.words) };
        let bytes = zerocopy::IntoBytes::as_bytes(&*words);
        let is_whole =
            bytes.starts_with(&CANARY) && bytes[CANARY.len() + self.len..].starts_with(&CANARY);
        assert!(is_whole || std::thread::panicking(), "a write went outside its range");
    }
}

/// The far end of a stream, which never blocks.
pub struct Far(UnixStream);

impl Far {
    pub fn pair() -> (Self, Stream) {
        let (far, near) = UnixStream::pair().unwrap();
        far.set_nonblocking(true).unwrap();
        (Self(far), Stream::new(near.into(), 0))
    }

    /// Returns how much the socket took.
    pub fn send(&self, bytes: &[u8]) -> usize {
        (&self.0).write(bytes).unwrap_or(0)
    }

    /// Appends all that has come.
    pub fn receive(&self, into: &mut Vec<u8>) {
        let _ = (&self.0).read_to_end(into);
    }
}

/// A link's caller, which checks that its memory is its own again once it has given up.
pub struct Caller {
    pub link: Arc<Link>,
    calls: Vec<Call>,
}

struct Call {
    op: Op,
    job: Arc<Job>,
    memory: Arc<Fenced>,
    /// What the memory held when the caller took it back.
    taken_back: Option<Vec<u8>>,
}

/// A read, write or atomic of `len` bytes, by the number `kind`.
pub fn operation(kind: u64, len: usize) -> (Op, usize) {
    [(Op::Read, len), (Op::Write, len), (Op::FetchAdd(1), 8)][(kind % 3) as usize]
}

impl Caller {
    pub fn new(link: Arc<Link>) -> Self {
        Self { link, calls: vec![] }
    }

    pub fn post(&mut self, [kind, len]: [u64; 2]) {
        let (op, len) = operation(kind, (len % (300 << 10)) as usize >> (self.calls.len() / 4));
        let (job, memory) = (Arc::default(), Fenced::new(len));
        if op == Op::Write {
            // Staging keeps these bytes, and a channel's far end can pass them off as a read's.
            // SAFETY: the memory is new, and has that length.
            unsafe { memory.base().write_bytes(!FRESH, len) };
        }
        let work =
            Work { op, key: Key::default(), offset: 0, local: memory.local(), follows: false };
        // SAFETY: `finish` closes the link before the memory goes.
        unsafe { self.link.post(&[work], &job, Poster::Waits) };
        self.calls.push(Call { op, job, memory, taken_back: None });
    }

    pub fn give_up(&mut self, [index]: [u64; 1]) {
        if let Some(call) = self.calls.get_mut(index as usize) {
            self.link.detach(&call.job);
            call.taken_back.get_or_insert_with(|| call.memory.to_vec());
        }
    }

    /// The other side must never have sent the byte [`FRESH`]. True if the link has held.
    pub fn finish(self) -> bool {
        let has_held = !self.link.is_broken();
        self.link.close();
        for Call { op, job, memory, taken_back } in self.calls {
            assert!(job.is_done(), "work has outlived its link");
            let bytes = memory.to_vec();
            match (op, taken_back) {
                (_, Some(before)) => {
                    assert!(before == bytes, "a late reply reached the caller's memory")
                }
                (Op::Read, _) if job.fault().is_none() => {
                    assert!(!bytes.contains(&FRESH), "a read succeeded without its bytes")
                }
                (Op::Write, _) => {
                    assert!(bytes == vec![!FRESH; bytes.len()], "a write changed its source")
                }
                _ => {}
            }
        }
        has_held
    }
}
