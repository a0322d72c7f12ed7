//! Java's arrays and direct buffers as bytes, and pool memory as direct buffers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;
use yonder::ErrorKind::{InvalidInput, OutOfMemory};
use yonder::{Buffer, Client};

use crate::glue::{Objects, Result, fault};
use crate::handles::{Family, Held};
use crate::jvm::{Env, Local, Object};

/// The buffers whose `ByteBuffer` has not been collected, by address.
static POOLED: RwLock<BTreeMap<usize, (Arc<Buffer>, Family)>> = RwLock::new(BTreeMap::new());

/// A part of an array or of a direct buffer, as `yonder.Spans` packs it into a number. That class
/// vouches that the part lies inside, and is writable where it is to be written.
#[derive(Clone, Copy)]
pub struct Span(pub i64);

typed!(Span: i64 = "J");
arguments! { Span = |_, raw| Ok(Self(raw)); }

impl Span {
    pub fn is_direct(self) -> bool {
        self.0 < 0
    }

    pub fn start(self) -> usize {
        (self.0 >> 32) as usize & i32::MAX as usize
    }

    pub fn len(self) -> usize {
        self.0 as u32 as usize
    }

    pub fn range(self) -> Range<usize> {
        self.start()..self.start() + self.len()
    }
}

/// The bytes of an argument, which must not outlive the call.
pub enum Memory {
    Direct(*mut u8, usize),
    /// An array's stand-in: the collector may move an array, and must not be held up by a wait.
    Small([u8; 64], usize),
    Large(Vec<u8>),
}

impl Memory {
    /// Memory to be written, and then [given back](Self::give_back).
    #[inline]
    pub fn blank(env: &Env, object: &Local<Object>, span: Span) -> Result<Self> {
        Ok(match span.len() {
            0 => Self::Small([0; 64], 0),
            len if span.is_direct() => {
                Self::Direct(env.address(object)?.wrapping_add(span.start()), len)
            }
            len @ ..=64 => Self::Small([0; 64], len),
            len => {
                let mut bytes = vec![];
                let failure = |_| fault(OutOfMemory, format_args!("no memory to copy {len} bytes"));
                bytes.try_reserve_exact(len).map_err(failure)?;
                bytes.resize(len, 0);
                Self::Large(bytes)
            }
        })
    }

    /// Memory to be read.
    #[inline]
    pub fn filled(env: &Env, object: &Local<Object>, span: Span) -> Result<Self> {
        let mut memory = Self::blank(env, object, span)?;
        if !span.is_direct() {
            // SAFETY: as `Span` says.
            unsafe { env.copy_from(object.raw(), span.start(), memory.bytes_mut()) };
        }
        Ok(memory)
    }

    /// One for each object, made by [`Self::blank`] or [`Self::filled`].
    pub fn all(
        env: &Env,
        (objects, spans): (&Objects, &[i64]),
        make: fn(&Env, &Local<Object>, Span) -> Result<Self>,
    ) -> Result<Vec<Self>> {
        env.each(objects, |index, object| make(env, object, Span(spans[index])))
    }

    /// Copies the first `len` bytes of a stand-in to its array.
    #[inline]
    pub fn give_back(&self, env: &Env, object: &Local<Object>, span: Span, len: usize) {
        if !span.is_direct() {
            // SAFETY: as `Span` says, and the stand-in is no longer than the span.
            unsafe { env.copy_to(object.raw(), span.start(), &self.bytes()[..len]) };
        }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            // SAFETY: the call's arguments keep the buffer. As with a channel, the program must leave
            // it alone meanwhile, and if it does not, only the bytes suffer: they are just copied.
            Self::Direct(base, len) => unsafe { std::slice::from_raw_parts(*base, *len) },
            Self::Small(bytes, len) => &bytes[..*len],
            Self::Large(bytes) => bytes,
        }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            // SAFETY: as in `bytes`.
            Self::Direct(base, len) => unsafe { std::slice::from_raw_parts_mut(*base, *len) },
            Self::Small(bytes, len) => &mut bytes[..*len],
            Self::Large(bytes) => bytes,
        }
    }

    pub fn into_vec(self) -> Vec<u8> {
        match self {
            Self::Large(bytes) => bytes,
            other => other.bytes().to_vec(),
        }
    }

    /// Where it lies, if that is in a buffer of this client.
    pub fn pooled(&self, family: &Family) -> Option<(Arc<Buffer>, Range<usize>)> {
        let Self::Direct(address, len) = *self else { return None };
        let pooled = POOLED.read();
        let (base, (buffer, owner)) = pooled.range(..=address.addr()).next_back()?;
        let start = address.addr() - base;
        (owner == family && start + len <= buffer.len())
            .then(|| (buffer.clone(), start..start + len))
    }

    /// The same as a buffer that an operation can own.
    pub fn part(&self, family: &Family) -> Option<Buffer> {
        // SAFETY: the range is inside, and the program leaves it alone, as in `bytes`.
        self.pooled(family).map(|(buffer, range)| unsafe { buffer.part(range.start, range.len()) })
    }

    /// The buffer of this client that it is the whole of.
    pub fn whole(&self, family: &Family) -> Result<Buffer> {
        match self.pooled(family) {
            // SAFETY: the program leaves it alone, as in `bytes`.
            Some((buffer, range)) if range.len() == buffer.len() => Ok(unsafe { buffer.alias() }),
            _ => Err(fault(InvalidInput, "this takes the whole of a buffer that this client made")),
        }
    }
}

natives! {
    fn buffer(env, client: Held<Client>, len: u64) -> Local<Object> {
        let buffer = client.buffer(len as usize)?;
        // SAFETY: the memory stays listed until `freeBuffer`, which follows the view's collection.
        let view = unsafe { env.direct_buffer(buffer.base(), buffer.len()) }?;
        POOLED.write().insert(buffer.base().addr(), (Arc::new(buffer), client.family().clone()));
        Ok(view)
    }

    fn address(env, buffer: Local<Object>) -> u64 {
        Ok(env.address(&buffer)?.addr() as u64)
    }

    fn freeBuffer(env, address: i64) -> () {
        env.is_patient.set(true);
        // Giving it back waits for the node, so the lock is released first.
        let listed = POOLED.write().remove(&(address as usize));
        drop(listed);
        Ok(())
    }

    /// Zero for a direct buffer's bytes that are not in this client's pool memory.
    fn poolAddress(env, client: Held<Client>, buffer: Local<Object>, span: Span) -> u64 {
        let pooled = Memory::blank(env, &buffer, span)?.pooled(client.family());
        Ok(pooled.map_or(0, |(buffer, range)| (buffer.base().addr() + range.start) as u64))
    }
}
