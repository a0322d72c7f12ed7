//! The addresses that every process sets aside for segments.

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;

use yonder_segment::{Arena, ArenaOptions};

use crate::arguments::{In, Out};
use crate::error::{Result, guard, yonder_status_t};
use crate::handle::{Handle, yonder_arena_t, yonder_client_t};

/// Where the arena is. By default `YONDER_ARENA` says, or else it is 16 TiB from 0x200000000000 on.
#[repr(C)]
pub struct yonder_arena_options_t {
    pub struct_size: usize,
    /// Its first address, a multiple of 2 MiB.
    pub base: usize,
    /// A multiple of 2 MiB. It takes addresses, and no memory.
    pub size: usize,
}

fn read_options(options: &In<yonder_arena_options_t>) -> Result<ArenaOptions> {
    // SAFETY: it is an option struct.
    let given = unsafe { options.options(3 * size_of::<usize>()) }?;
    let mut options = ArenaOptions::new();
    if given.base != 0 {
        options = options.base(given.base);
    }
    Ok(if given.size != 0 { options.size(given.size) } else { options })
}

/// Sets addresses aside for segments. A process has one such range, however often it opens that, and
/// can receive only the segments that lie there. Calls have the client's timeout.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_arena_open(
    client: yonder_client_t,
    options: In<yonder_arena_options_t>,
    arena: Out<yonder_arena_t>,
) -> yonder_status_t {
    guard(|| {
        arena.fill("arena", || {
            let arena = Arena::open_with(&*client.get()?, &read_options(&options)?)?;
            let range = arena.range();
            let base = with_exposed_provenance_mut::<c_void>(range.start);
            Ok(yonder_arena_t { id: yonder_arena_t::issue(arena)?, base, size: range.len() })
        })
    })
}

/// Closes a handle. Its segments and inboxes work on, and the addresses stay set aside.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_arena_close(arena: yonder_arena_t) -> yonder_status_t {
    guard(|| arena.close())
}
