//! A segment in the hands of its owner.

use std::ffi::c_char;
use std::sync::{PoisonError, RwLock};

use yonder_segment::Segment;

use crate::arguments::{Out, Text};
use crate::error::{Error, Result, error, guard, yonder_status_t};
use crate::handle::{Handle, yonder_arena_t, yonder_segment_t};

/// Room for any segment's layout, with its NUL.
#[expect(dead_code, reason = "it is for C, whose tests check it")]
pub const YONDER_LAYOUT_SIZE: usize = 4097;
/// How the layouts of Rust's containers start. Safe Rust code relies on those being true.
const RUST_LAYOUT: &str = "rust-";

/// A transfer takes the segment out, and one that fails puts it back under the same handle.
pub(crate) type Owned = RwLock<Option<Segment>>;

impl yonder_segment_t {
    pub(crate) const NULL: Self = Self { id: 0, base: std::ptr::null_mut(), size: 0, epoch: 0 };

    pub(crate) fn new(segment: Segment) -> Result<Self> {
        let (base, size, epoch) = (segment.base().cast(), segment.size(), segment.epoch());
        Ok(Self { id: Self::issue(RwLock::new(Some(segment)))?, base, size, epoch })
    }

    pub(crate) fn with<T>(self, work: impl FnOnce(&Segment) -> Result<T>) -> Result<T> {
        let held = self.get()?;
        let segment = held.read().unwrap_or_else(PoisonError::into_inner);
        work(segment.as_ref().ok_or_else(transferred)?)
    }

    /// Waits for the calls of other threads.
    fn alone(self, work: impl FnOnce(&mut Segment) -> Result) -> Result {
        let held = self.get()?;
        let mut segment = held.write().unwrap_or_else(PoisonError::into_inner);
        work(segment.as_mut().ok_or_else(transferred)?)
    }
}

#[cold]
pub(crate) fn transferred() -> Error {
    error!(YONDER_BAD_HANDLE, "another thread has transferred this segment")
}

/// Makes a segment of at least `size` zeros, at addresses that no other in the cluster has. Its pages
/// take memory from their first touch on.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_allocate(
    arena: yonder_arena_t,
    name: Text,
    size: usize,
    segment: Out<yonder_segment_t>,
) -> yonder_status_t {
    let allocate = || yonder_segment_t::new(arena.get()?.allocate(name.get("name")?, size)?);
    guard(|| segment.fill("segment", allocate))
}

/// A segment's name, which no other of its owner's tenant has. `YONDER_NAME_SIZE` is room enough.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_name(
    segment: yonder_segment_t,
    text: Out<c_char>,
    room: usize,
) -> yonder_status_t {
    // SAFETY: the room came with the pointer.
    guard(|| segment.with(|segment| unsafe { text.set_text(room, segment.name()) }))
}

/// The words for what a segment holds, which are empty at first. `YONDER_LAYOUT_SIZE` is room enough.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_layout(
    segment: yonder_segment_t,
    text: Out<c_char>,
    room: usize,
) -> yonder_status_t {
    // SAFETY: the room came with the pointer.
    guard(|| segment.with(|segment| unsafe { text.set_text(room, segment.layout()) }))
}

/// Says what a segment holds, which a receiver can insist on. This ends a connection. Layouts that
/// start with "rust-" are kept for Rust's containers.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_set_layout(
    segment: yonder_segment_t,
    layout: Text,
) -> yonder_status_t {
    guard(|| {
        let layout = layout.get("layout")?;
        if layout.starts_with(RUST_LAYOUT) {
            return Err(error!(
                YONDER_INVALID_INPUT,
                "layouts that start with {RUST_LAYOUT:?} are kept for Rust's containers"
            ));
        }
        // SAFETY: the words are not those of a `Migratable`.
        segment.alone(|segment| Ok(unsafe { segment.set_layout(layout) }?))
    })
}

/// Puts a segment under the client of `arena`, after its own was fenced or lost its daemon. This fails
/// if another segment has got its name or addresses since.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_rebind(
    segment: yonder_segment_t,
    arena: yonder_arena_t,
) -> yonder_status_t {
    guard(|| segment.alone(|segment| Ok(segment.rebind(&*arena.get()?)?)))
}

/// Closes the handle and frees the segment, whose bytes then fault.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_close(segment: yonder_segment_t) -> yonder_status_t {
    guard(|| segment.close())
}
