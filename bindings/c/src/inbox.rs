//! The target's calls: receiving segments, and pulling their pages.

use std::ffi::{c_char, c_void};
use std::time::Duration;

use yonder_segment::{Inbox, InboxOptions, Paging};

use crate::arguments::{In, Out, Text, choose, timeout};
use crate::error::{Result, YONDER_OK, error, guard, status_of, yonder_status_t};
use crate::handle::{Handle, yonder_arena_t, yonder_inbox_t, yonder_segment_t};
use crate::listing::show;

/// How the pages of a received segment come.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum yonder_paging_t {
    /// In the background, while a touch or a pull overtakes that.
    YONDER_PAGING_PREFETCH = 0,
    /// At their first touch, or by a pull, until either side ends the migration.
    YONDER_PAGING_DEMAND = 1,
    /// All of them, before the receive returns.
    YONDER_PAGING_COPY = 2,
}

/// How to open an inbox. By default it takes segments of its own tenant, and prefetches their pages.
#[repr(C)]
pub struct yonder_inbox_options_t {
    pub struct_size: usize,
    /// The other tenants to admit. A segment holds pointers that this process will follow, so name only
    /// those whom you would trust with its memory.
    pub allow: In<Text>,
    pub allow_count: usize,
    /// A `yonder_paging_t`.
    pub paging: u32,
    /// It must be 0.
    pub reserved: u32,
}

/// How far the pages of a received segment have come.
#[repr(C)]
pub struct yonder_progress_t {
    /// In bytes.
    pub pulled: u64,
    /// The bytes that there are to pull in all, if `has_total`.
    pub total: u64,
    /// How many touches have had to wait.
    pub faults: u64,
    pub paging: yonder_paging_t,
    /// `YONDER_OK`, or why the rest will never come. A touch of one of those pages raises SIGSEGV.
    pub failure: yonder_status_t,
    /// NULL if there is no failure.
    pub failure_message: *const c_char,
    /// False until the last owner has said.
    pub has_total: bool,
    /// Whether all are here.
    pub complete: bool,
}

/// Sees a segment's progress.
pub type yonder_progress_visitor_t =
    Option<unsafe extern "C" fn(context: *mut c_void, progress: *const yonder_progress_t)>;

impl From<Paging> for yonder_paging_t {
    fn from(paging: Paging) -> Self {
        match paging {
            Paging::Demand => Self::YONDER_PAGING_DEMAND,
            Paging::Copy => Self::YONDER_PAGING_COPY,
            _ => Self::YONDER_PAGING_PREFETCH,
        }
    }
}

fn read_options(options: &In<yonder_inbox_options_t>) -> Result<InboxOptions> {
    // SAFETY: it is an option struct.
    let given = unsafe { options.options(4 * size_of::<usize>()) }?;
    if given.reserved != 0 {
        return Err(error!(YONDER_INVALID_INPUT, "`reserved` is not 0"));
    }
    let paging = choose(given.paging, "paging", &[Paging::Prefetch, Paging::Demand, Paging::Copy])?;
    // SAFETY: the count came with the list.
    let senders = unsafe { given.allow.strings(given.allow_count, "allow") }?;
    Ok(InboxOptions::new().paging(paging).allow(senders))
}

/// Opens an inbox. Its name is a service's.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_inbox_open(
    arena: yonder_arena_t,
    name: Text,
    options: In<yonder_inbox_options_t>,
    inbox: Out<yonder_inbox_t>,
) -> yonder_status_t {
    guard(|| {
        inbox.fill("inbox", || {
            let inbox = arena.get()?.inbox_with(name.get("name")?, &read_options(&options)?)?;
            Ok(yonder_inbox_t { id: yonder_inbox_t::issue(inbox)? })
        })
    })
}

/// How pages come. Where userfaultfd is forbidden they are copied, whatever was asked for.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_inbox_paging(
    inbox: yonder_inbox_t,
    paging: Out<yonder_paging_t>,
) -> yonder_status_t {
    guard(|| paging.fill("paging", || Ok(inbox.get()?.paging().into())))
}

/// Waits for a transfer, by default for ever, and makes this process the segment's owner. Unless
/// `layout` is NULL, a segment of another stays with its source, and both sides get
/// `YONDER_INCOMPATIBLE`. Any number of threads may wait.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_inbox_receive(
    inbox: yonder_inbox_t,
    layout: Text,
    timeout_us: i64,
    segment: Out<yonder_segment_t>,
) -> yonder_status_t {
    guard(|| {
        segment.fill("segment", || {
            let inbox = inbox.get()?.with_timeout(timeout(timeout_us)?.unwrap_or(Duration::MAX));
            yonder_segment_t::new(match layout.optional("layout")? {
                Some(layout) => inbox.receive_layout(layout)?,
                None => inbox.receive()?,
            })
        })
    })
}

/// Frees the name, fails the receives that wait with `YONDER_STALE`, and declines what has not been
/// received. Segments that have been go on pulling their pages.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_inbox_close(inbox: yonder_inbox_t) -> yonder_status_t {
    guard(|| {
        let held = inbox.get()?;
        held.close()?;
        Inbox::close(&held);
        Ok(())
    })
}

/// Pulls the pages of `len` bytes from `offset` on now. Touching them then costs nothing and cannot
/// fail, and system calls can use them.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_pull(
    segment: yonder_segment_t,
    offset: usize,
    len: usize,
) -> yonder_status_t {
    guard(|| segment.with(|segment| Ok(segment.pull(offset..offset.saturating_add(len))?)))
}

/// Pulls the pages that are missing, and lets the last owner go. The segment stays in use.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_finish_migration(segment: yonder_segment_t) -> yonder_status_t {
    guard(|| segment.with(|segment| Ok(segment.finish_migration()?)))
}

/// Shows how far a segment's pages have come, or returns `YONDER_NOT_FOUND` if it was not received.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_progress(
    segment: yonder_segment_t,
    visit: yonder_progress_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    show(visit, context, |show, strings| {
        let progress = segment.with(|segment| {
            let missing =
                || error!(YONDER_NOT_FOUND, "segment {:?} was not received", segment.name());
            segment.progress().ok_or_else(missing)
        })?;
        let failure = progress.failure.as_ref();
        show(yonder_progress_t {
            pulled: progress.pulled,
            total: progress.total.unwrap_or(0),
            faults: progress.faults,
            paging: progress.paging.into(),
            failure: failure.map_or(YONDER_OK, status_of),
            failure_message: failure.map_or(std::ptr::null(), |it| strings.keep(&it.to_string())),
            has_total: progress.total.is_some(),
            complete: progress.complete,
        });
        Ok(())
    })
}
