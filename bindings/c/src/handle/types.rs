//! The types by which C holds objects. Each is a struct of its own, so that C's compiler tells them apart.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex};

use super::{Handle, Table};
use crate::client::yonder_client_id_t;

/// A program's access to a cluster, on behalf of a tenant.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_client_t {
    pub id: u64,
}

/// Bytes on one or more nodes, reached by offset.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_region_t {
    pub id: u64,
}

/// Pool memory of a client's own node, which no link copies.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_buffer_t {
    pub id: u64,
    /// Its bytes, which stay there until the handle is closed.
    pub data: *mut c_void,
    pub len: usize,
}

/// An operation that has been started and not yet waited for.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_pending_t {
    pub id: u64,
}

/// Tells an event loop when to test its pending operations again.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_notifier_t {
    pub id: u64,
    /// For `poll` or `epoll`. It belongs to the notifier, and must not be read or closed.
    pub fd: c_int,
}

/// A name that receives calls and messages.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_service_t {
    pub id: u64,
}

/// A service whose handler runs on a thread of its own.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_callback_t {
    pub id: u64,
}

/// A call or message that has arrived whole.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_request_t {
    pub id: u64,
    /// All its items end to end, until the handle is closed; or nothing if they went into windows.
    pub data: *const c_void,
    pub len: usize,
    /// Whether its sender waits for a reply.
    pub is_call: bool,
}

/// A call or message before anything of it is pulled.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_offer_t {
    pub id: u64,
}

/// A service or group, as its callers see it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_target_t {
    pub id: u64,
}

/// What a service has answered, or a value from a store.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_reply_t {
    pub id: u64,
    /// All its items end to end, until the handle is closed.
    pub data: *const c_void,
    pub len: usize,
}

/// A named lock, whether or not it is held.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_lock_t {
    pub id: u64,
}

/// A lock that is held.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_guard_t {
    pub id: u64,
    /// Higher than that of every earlier grant of this lock.
    pub fencing_number: u64,
    /// Whether the last holder died with the lock, and so may have left its work half done.
    pub holder_died: bool,
    /// That holder, which has been fenced.
    pub dead_holder: yonder_client_id_t,
}

/// One party of a named barrier.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_barrier_t {
    pub id: u64,
}

/// Keeps records in the directory while this process runs and is in touch.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_lease_t {
    pub id: u64,
}

/// Follows the records under a prefix. It arrives at each one's latest state, and may skip others.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_record_watch_t {
    pub id: u64,
}

/// One of a tenant's key-value stores.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_store_t {
    pub id: u64,
}

/// One of a tenant's shared logs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_log_t {
    pub id: u64,
}

/// Reads a log from some position on.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_log_reader_t {
    pub id: u64,
}

/// A client's way to segments.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_arena_t {
    pub id: u64,
    pub base: *mut c_void,
    pub size: usize,
}

/// Memory at the same addresses in whichever process owns it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_segment_t {
    pub id: u64,
    /// Its bytes, which are there until it is transferred or closed, and then fault.
    pub base: *mut c_void,
    /// Whole pages.
    pub size: usize,
    /// Rises with each change of owner, so it serves as a fencing number.
    pub epoch: u64,
}

/// A segment that has been transferred, and whose pages its target may still need.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_departure_t {
    pub id: u64,
}

/// A name to which segments are transferred.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_inbox_t {
    pub id: u64,
}

/// Serves a share of a shared space's pages.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_home_t {
    pub id: u64,
    /// Its place among the homes.
    pub index: usize,
}

/// Memory that processes on several nodes share, mapped into this one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_space_t {
    pub id: u64,
    /// Its bytes, which are there until the handle and all its holds are closed.
    pub base: *mut c_void,
    pub size: usize,
}

/// The right to write some ranges of a shared space.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct yonder_hold_t {
    pub id: u64,
    /// The range that was acquired, or the first of several.
    pub data: *mut c_void,
    pub len: usize,
}

macro_rules! kinds {
    ($($kind:literal, $name:literal: $handle:ty => $object:ty;)*) => {
        /// By kind, for errors. No handle has the kind 0.
        pub(super) const NAMES: &[&str] = &["", $($name),*];

        $(impl Handle for $handle {
            type Object = $object;
            const KIND: usize = $kind;

            #[inline(always)]
            fn table() -> &'static Table<$object> {
                static TABLE: Table<$object> = Table::new();
                &TABLE
            }

            #[inline(always)]
            fn id(self) -> u64 {
                self.id
            }
        })*
    };
}

pub(super) const KINDS: usize = NAMES.len();

kinds! {
    1, "a client": yonder_client_t => yonder::Client;
    2, "a region": yonder_region_t => yonder::Region;
    3, "a buffer": yonder_buffer_t => Arc<yonder::Buffer>;
    4, "a pending operation": yonder_pending_t => crate::pending::Pending;
    5, "a notifier": yonder_notifier_t => crate::pending::Notifier;
    6, "a service": yonder_service_t => yonder::Service;
    7, "a callback": yonder_callback_t => yonder::Callback;
    8, "a request": yonder_request_t => yonder::Request;
    9, "an offer": yonder_offer_t => yonder::Offer;
    10, "a target": yonder_target_t => yonder::Target;
    11, "a reply": yonder_reply_t => crate::message::Answer;
    12, "a lock": yonder_lock_t => yonder::Lock;
    13, "a guard": yonder_guard_t => yonder::LockGuard;
    14, "a barrier": yonder_barrier_t => yonder::Barrier;
    15, "a lease": yonder_lease_t => yonder::Lease;
    16, "a watch": yonder_record_watch_t => Mutex<yonder::Watch>;
    17, "an arena": yonder_arena_t => yonder_segment::Arena;
    18, "a segment": yonder_segment_t => crate::segment::Owned;
    19, "a departure": yonder_departure_t => yonder_segment::Departure;
    20, "an inbox": yonder_inbox_t => yonder_segment::Inbox;
    21, "a store": yonder_store_t => yonder_store::Store;
    22, "a log": yonder_log_t => yonder_log::Log;
    23, "a log reader": yonder_log_reader_t => Mutex<yonder_log::Reader>;
    24, "a home": yonder_home_t => yonder_dsm::Home;
    25, "a space": yonder_space_t => yonder_dsm::Space;
    26, "a hold": yonder_hold_t => yonder_dsm::Hold;
}
