//! Calling and messaging services and groups.

use std::ffi::{c_char, c_void};

use yonder::{Address, Reply, Target};

use crate::arguments::{In, Out, Strings, Text, bytes, null, retimed};
use crate::client::yonder_link_t;
use crate::error::{Result, YONDER_OK, guard, status_of, yonder_status_t};
use crate::handle::{
    Handle, yonder_buffer_t, yonder_client_t, yonder_pending_t, yonder_reply_t, yonder_target_t,
};
use crate::message::yonder_message_t;
use crate::pending::{Work, start};

/// One running service. It can be sent to other processes, and cannot be guessed.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct yonder_address_t {
    pub bytes: [u8; 16],
}

/// How a call or message to one of several services ended.
#[repr(C)]
pub struct yonder_outcome_t {
    /// The service; or zeros for a target that follows a name.
    pub address: yonder_address_t,
    pub status: yonder_status_t,
    pub may_have_happened: bool,
    /// Why it failed, or NULL.
    pub message: *const c_char,
    /// The reply to a call that succeeded, which the program must close.
    pub reply: yonder_reply_t,
}

/// Sees one outcome.
pub type yonder_outcome_visitor_t =
    Option<unsafe extern "C" fn(context: *mut c_void, outcome: *const yonder_outcome_t)>;

/// Gets a target, which the program must close.
pub type yonder_member_visitor_t =
    Option<unsafe extern "C" fn(context: *mut c_void, member: *const yonder_target_t)>;

impl From<Address> for yonder_address_t {
    fn from(address: Address) -> Self {
        Self { bytes: address.to_bytes() }
    }
}

type Outcome = (Option<Address>, yonder::Result<Option<Reply>>);

/// The body of an exported function that reaches many services.
fn to_many<I: Iterator<Item = Outcome>>(
    (visit, context): (yonder_outcome_visitor_t, *mut c_void),
    run: impl FnOnce() -> Result<I>,
) -> yonder_status_t {
    guard(|| {
        let visit = visit.ok_or_else(|| null("visit"))?;
        for (address, result) in run()? {
            let (mut strings, failure) = (Strings::default(), result.as_ref().err());
            let outcome = yonder_outcome_t {
                address: address.map(Into::into).unwrap_or_default(),
                status: failure.map_or(YONDER_OK, status_of),
                may_have_happened: failure.is_none_or(yonder::Error::may_have_happened),
                message: failure.map_or(std::ptr::null(), |error| strings.keep(&error.to_string())),
                reply: result
                    .ok()
                    .flatten()
                    .map_or(Ok(yonder_reply_t::NULL), yonder_reply_t::new)?,
            };
            // SAFETY: the C caller vouches for its function.
            unsafe { visit(context, &raw const outcome) };
        }
        Ok(())
    })
}

fn open(target: Out<yonder_target_t>, make: impl FnOnce() -> Result<Target>) -> yonder_status_t {
    guard(|| target.fill("target", || Ok(yonder_target_t { id: yonder_target_t::issue(make()?)? })))
}

/// Connects to this tenant's service or group `NAME`, or to another's `TENANT/NAME`. The target
/// finds the service again when that restarts or moves.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_connect(
    client: yonder_client_t,
    name: Text,
    target: Out<yonder_target_t>,
) -> yonder_status_t {
    open(target, || Ok(client.get()?.connect(name.get("name")?)?))
}

/// Connects to one running service, member or callback.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_connect_to(
    client: yonder_client_t,
    address: yonder_address_t,
    target: Out<yonder_target_t>,
) -> yonder_status_t {
    open(target, || Ok(client.get()?.connect_to(Address::from_bytes(address.bytes))?))
}

/// Another handle of the same target, with another limit on the time of each request.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_target_with_timeout(
    target: yonder_target_t,
    timeout_us: i64,
    other: Out<yonder_target_t>,
) -> yonder_status_t {
    open(other, || retimed(&*target.get()?, timeout_us, Target::with_timeout))
}

/// The link of a target's connection, if it has one at this moment.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_target_link(
    target: yonder_target_t,
    link: Out<yonder_link_t>,
) -> yonder_status_t {
    guard(|| link.fill("link", || Ok(target.get()?.link().into())))
}

/// Closes a handle. The last one waits up to 2 s for messages that are still on their way.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_target_close(target: yonder_target_t) -> yonder_status_t {
    guard(|| target.close())
}

/// Calls a service, or any member of a group, and waits for the reply. A call runs at most once.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_call(
    target: yonder_target_t,
    data: *const c_void,
    len: usize,
    reply: Out<yonder_reply_t>,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the length came with the pointer.
        let data = || unsafe { bytes(data, len, "data") };
        reply.fill("reply", || yonder_reply_t::new(target.get()?.call(data()?)?))
    })
}

/// The same with any message.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_callv(
    target: yonder_target_t,
    message: In<yonder_message_t>,
    reply: Out<yonder_reply_t>,
) -> yonder_status_t {
    guard(|| reply.fill("reply", || yonder_reply_t::new(target.get()?.call(message.read()?)?)))
}

/// Starts a call. Items that lie in no buffer are free again when this returns.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_call_async(
    target: yonder_target_t,
    message: In<yonder_message_t>,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    start(pending, || Ok(Work::Call(target.get()?.call_async(message.read()?))))
}

/// Starts a call whose reply lands in a buffer that no operation is using.
///
/// This takes the buffer, and zeroes `*buffer`. `yonder_reply_into_buffer` hands it back. If the
/// call fails, the buffer goes back to the pool.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_call_into(
    target: yonder_target_t,
    message: In<yonder_message_t>,
    buffer: *mut yonder_buffer_t,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    start(pending, || {
        let (target, message) = (target.get()?, message.read()?);
        // SAFETY: the C caller vouches for the place.
        let buffer = unsafe { yonder_buffer_t::at(buffer) }?.take_sole()?;
        Ok(Work::Call(target.call_into(message, buffer)))
    })
}

/// Sends a message. A short one returns once it is on its way, and a long one once it has been
/// pulled. If earlier messages were lost or refused, this fails once to say so, and sends nothing.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_send(
    target: yonder_target_t,
    data: *const c_void,
    len: usize,
) -> yonder_status_t {
    // SAFETY: the length came with the pointer.
    guard(|| Ok(target.get()?.send(unsafe { bytes(data, len, "data") }?)?))
}

/// The same with any message.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_sendv(
    target: yonder_target_t,
    message: In<yonder_message_t>,
) -> yonder_status_t {
    guard(|| Ok(target.get()?.send(message.read()?)?))
}

/// Starts a send that ends when the receiving program has the message.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_send_async(
    target: yonder_target_t,
    message: In<yonder_message_t>,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    start(pending, || Ok(Work::Delivery(target.get()?.send_async(message.read()?))))
}

/// Waits until the receiving program has all earlier messages, and fails if some were lost.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_flush(target: yonder_target_t) -> yonder_status_t {
    guard(|| Ok(target.get()?.flush()?))
}

/// Gives a target for each present member of a group, bound to its address.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_members(
    group: yonder_target_t,
    visit: yonder_member_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    guard(|| {
        let (visit, members) = (visit.ok_or_else(|| null("visit"))?, group.get()?.members()?);
        for member in members {
            let member = yonder_target_t { id: yonder_target_t::issue(member)? };
            // SAFETY: the C caller vouches for its function.
            unsafe { visit(context, &raw const member) };
        }
        Ok(())
    })
}

/// Calls all members of a group at once, and shows each one's reply or error.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_call_all(
    group: yonder_target_t,
    message: In<yonder_message_t>,
    visit: yonder_outcome_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    to_many((visit, context), || {
        let replies = group.get()?.call_all(message.read()?)?;
        Ok(replies.into_iter().map(|(address, reply)| (Some(address), reply.map(Some))))
    })
}

/// Sends a message to all members of a group, waits, and shows whether each has it.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_send_all(
    group: yonder_target_t,
    message: In<yonder_message_t>,
    visit: yonder_outcome_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    to_many((visit, context), || {
        let sent = group.get()?.send_all(message.read()?)?;
        Ok(sent.into_iter().map(|(address, sent)| (Some(address), sent.map(|()| None))))
    })
}

/// Calls any targets at once, and shows each one's reply or error, in their order.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_multicast(
    targets: In<yonder_target_t>,
    count: usize,
    message: In<yonder_message_t>,
    visit: yonder_outcome_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    to_many((visit, context), || {
        // SAFETY: the count came with the list.
        let targets = unsafe { targets.array(count, "targets") }?;
        let held = targets.iter().map(|target| target.get()).collect::<Result<Vec<_>>>()?;
        let replies = yonder::multicast(held.iter().map(|target| &**target), message.read()?);
        Ok(held.into_iter().zip(replies).map(|(target, reply)| (target.address(), reply.map(Some))))
    })
}
