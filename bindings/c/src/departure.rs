//! The source's calls: connect, transfer, and what follows.

use std::sync::PoisonError;

use yonder_segment::{Departure, Segment, TransferError};

use crate::arguments::{Out, Text, null};
use crate::error::{Result, error, guard, yonder_status_t};
use crate::handle::{Handle, yonder_departure_t, yonder_segment_t};
use crate::segment::transferred;

/// Lets another tenant receive a segment. The next owner starts with no such list.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_allow(segment: yonder_segment_t, tenant: Text) -> yonder_status_t {
    guard(|| segment.with(|segment| tenant.get("tenant").map(|tenant| segment.allow(tenant))))
}

/// Prepares a transfer to this tenant's inbox "NAME", or to another's "TENANT/NAME". The segment stays
/// in use. This first pulls the pages that are still at the last owner, and ends an earlier connection.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_connect(
    segment: yonder_segment_t,
    inbox: Text,
) -> yonder_status_t {
    guard(|| segment.with(|segment| Ok(segment.connect(inbox.get("inbox")?)?)))
}

/// The same on a thread of its own. `yonder_segment_transfer` waits for that, and reports its failure.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_start_connecting(
    segment: yonder_segment_t,
    inbox: Text,
) -> yonder_status_t {
    guard(|| segment.with(|segment| Ok(segment.start_connecting(inbox.get("inbox")?)?)))
}

/// Whether a transfer would have to wait for `yonder_segment_start_connecting`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_is_connecting(
    segment: yonder_segment_t,
    is_connecting: Out<bool>,
) -> yonder_status_t {
    guard(|| is_connecting.fill("is_connecting", || segment.with(|it| Ok(it.is_connecting()))))
}

/// Calls off a transfer that has been prepared, if there is one.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_disconnect(segment: yonder_segment_t) -> yonder_status_t {
    let disconnect = |segment: &Segment| {
        segment.disconnect();
        Ok(())
    };
    guard(|| segment.with(disconnect))
}

/// Hands `*segment` to its connected inbox, and returns once a program there has received it. No
/// thread may touch its bytes meanwhile. Success closes the handle, zeroes `*segment`, and gives a
/// departure. After a failure the caller has one of the two:
///
/// - `*segment`, as it was but no longer connected. `*departure` is null.
/// - `*departure`, if the target did not answer and may be the owner. `*segment` is null, and
///   `yonder_error_may_have_happened` is true. `yonder_departure_wait` succeeds if the target has the
///   segment, and `yonder_departure_take_back` if it has not.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_segment_transfer(
    segment: *mut yonder_segment_t,
    departure: Out<yonder_departure_t>,
) -> yonder_status_t {
    guard(|| {
        let departure = departure.cleared();
        // SAFETY: the C caller vouches for the place.
        let segment = unsafe { segment.as_mut() }.ok_or_else(|| null("segment"))?;
        if !departure.is_wanted() {
            return Err(null("departure"));
        }
        let (left, outcome) = transfer(*segment)?;
        *segment = yonder_segment_t::NULL;
        departure.set(yonder_departure_t { id: yonder_departure_t::issue(left)? });
        outcome
    })
}

/// Fails if the segment stays. Otherwise it closes the handle, and says whether the target has answered.
fn transfer(segment: yonder_segment_t) -> Result<(Departure, Result)> {
    let held = segment.get()?;
    let mut place = held.write().unwrap_or_else(PoisonError::into_inner);
    let left = match place.take().ok_or_else(transferred)?.transfer() {
        Ok(departure) => (departure, Ok(())),
        Err(TransferError::InDoubt(departure, cause)) => {
            (departure, Err(cause.uncertain(true).into()))
        }
        Err(TransferError::Kept(kept, cause)) => {
            *place = Some(*kept);
            return Err(cause.uncertain(false).into());
        }
        Err(other) => return Err(error!(YONDER_INTERNAL, "a bug in Yonder has lost it: {other}")),
    };
    // Another thread may have closed it meanwhile, which is as well.
    let _ = held.close();
    Ok(left)
}

/// Has the target pull the pages that it lacks, and waits for that up to the client's timeout. After
/// `YONDER_TIMED_OUT` the pulling goes on, and this can be called again.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_departure_wait(departure: yonder_departure_t) -> yonder_status_t {
    guard(|| Ok(Departure::wait(&*departure.get()?)?))
}

/// Whether the target needs nothing more of this process.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_departure_is_finished(
    departure: yonder_departure_t,
    is_finished: Out<bool>,
) -> yonder_status_t {
    guard(|| is_finished.fill("is_finished", || Ok(departure.get()?.is_finished())))
}

/// Gets the segment back, at its addresses and with its bytes as they were at the transfer. Unless the
/// target has declined it, this is force, for when the target's process is known to be dead: it fails
/// with `YONDER_BUSY` while another client holds the segment, and raises the epoch. The departure must
/// still be closed.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_departure_take_back(
    departure: yonder_departure_t,
    segment: Out<yonder_segment_t>,
) -> yonder_status_t {
    guard(|| segment.fill("segment", || yonder_segment_t::new(departure.get()?.take_back()?)))
}

/// Closes a handle, without waiting. The pages stay on offer until the target has them or this process
/// ends, so call `yonder_departure_wait` before it does.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_departure_close(departure: yonder_departure_t) -> yonder_status_t {
    guard(|| departure.close())
}
