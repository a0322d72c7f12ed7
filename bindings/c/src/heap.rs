//! A segment's allocator. C holds it by its address, which is the same in every owner.

use std::alloc::Layout;
use std::ffi::c_void;
use std::ptr::{self, NonNull};

use yonder_segment::Heap;

use crate::arguments::{Out, null};
use crate::error::{Error, Result, error, guard, yonder_status_t};
use crate::handle::yonder_segment_t;

/// What `malloc` gives.
const USUAL_ALIGN: usize = 16;
/// No segment starts inside a page, and no page is smaller.
const PAGE: usize = 4096;

/// The allocator whose state is in a segment's first bytes. Its address is the segment's base, and may
/// be stored in the segment. Any thread may use it while this process owns the segment. It is no
/// handle: after a transfer or a close, the pointer dangles.
pub struct yonder_heap_t {}

/// # Safety
/// The C caller must have given the pointer, and the reference must not outlast its call.
#[inline(always)]
unsafe fn heap_at<'a>(heap: *mut yonder_heap_t) -> Result<&'a Heap> {
    if heap.is_null() || !heap.addr().is_multiple_of(PAGE) {
        return Err(no_heap(heap));
    }
    // SAFETY: the C caller vouches that `yonder_segment_heap` gave it, for a segment that is here.
    Ok(unsafe { &*heap.cast() })
}

#[cold]
fn no_heap(heap: *mut yonder_heap_t) -> Error {
    match heap.is_null() {
        true => null("heap"),
        false => error!(YONDER_INVALID_INPUT, "`heap` is {heap:p}, where no segment starts"),
    }
}

/// A segment's heap. The first call puts it there, and fails if the first bytes are in other use.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_heap(
    segment: yonder_segment_t,
    heap: Out<*mut yonder_heap_t>,
) -> yonder_status_t {
    let find = || segment.with(|it| Ok(it.heap().map(|_| it.base().cast())?));
    guard(|| heap.fill("heap", find))
}

/// Takes `size` bytes with any contents, or returns `YONDER_OUT_OF_MEMORY` if the segment is full.
/// `align` is a power of two, or 0 for 16.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_heap_allocate(
    heap: *mut yonder_heap_t,
    size: usize,
    align: usize,
    memory: Out<*mut c_void>,
) -> yonder_status_t {
    guard(|| {
        memory.fill("memory", || {
            // SAFETY: the C caller gave the pointer.
            let heap = unsafe { heap_at(heap) }?;
            let layout =
                Layout::from_size_align(size, if align == 0 { USUAL_ALIGN } else { align });
            Ok(heap.allocate(layout.map_err(|_| no_layout(size, align))?)?.as_ptr().cast())
        })
    })
}

#[cold]
fn no_layout(size: usize, align: usize) -> Error {
    match align == 0 || align.is_power_of_two() {
        true => error!(YONDER_OUT_OF_MEMORY, "no segment has room for {size} bytes"),
        false => error!(YONDER_INVALID_INPUT, "`align` is {align}, which is no power of two"),
    }
}

/// Gives back what this heap has allocated. NULL is ignored. Memory from elsewhere is refused, and
/// so, as far as the heap can tell, is memory that has been freed.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_heap_free(
    heap: *mut yonder_heap_t,
    memory: *mut c_void,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the C caller gave the pointer.
        let heap = unsafe { heap_at(heap) }?;
        // SAFETY: the C caller vouches that the memory is this heap's, and of no further use.
        match NonNull::new(memory.cast()).is_none_or(|memory| unsafe { heap.free(memory) }) {
            true => Ok(()),
            false => Err(error!(YONDER_INVALID_INPUT, "{memory:p} is not in use in this heap")),
        }
    })
}

/// The pointer by which each owner finds the data. At first it is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_heap_root(
    heap: *mut yonder_heap_t,
    root: Out<*mut c_void>,
) -> yonder_status_t {
    // SAFETY: the C caller gave the pointer.
    guard(|| root.fill("root", || Ok(unsafe { heap_at(heap) }?.root().cast())))
}

/// Sets that pointer, to NULL or to a place in the segment.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_heap_set_root(
    heap: *mut yonder_heap_t,
    root: *mut c_void,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the C caller gave the pointer.
        let heap = unsafe { heap_at(heap) }?;
        let offset = root.addr().wrapping_sub(ptr::from_ref(heap).addr());
        if !root.is_null() && offset >= size_of::<Heap>() + heap.capacity() {
            return Err(error!(YONDER_OUT_OF_RANGE, "the root {root:p} is outside the segment"));
        }
        // SAFETY: the C caller vouches that the root is what the segment's layout says.
        unsafe { heap.set_root(root.cast()) };
        Ok(())
    })
}

/// The bytes in use, with 8 for each allocation and its rounding to 16.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_heap_used(heap: *mut yonder_heap_t, used: Out<usize>) -> yonder_status_t {
    // SAFETY: the C caller gave the pointer.
    guard(|| used.fill("used", || Ok(unsafe { heap_at(heap) }?.used())))
}

/// The bytes that a heap has to give in all.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_heap_capacity(
    heap: *mut yonder_heap_t,
    capacity: Out<usize>,
) -> yonder_status_t {
    // SAFETY: the C caller gave the pointer.
    guard(|| capacity.fill("capacity", || Ok(unsafe { heap_at(heap) }?.capacity())))
}
