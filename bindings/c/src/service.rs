//! Running a service, and receiving at it.

use std::borrow::Cow;
use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;

use yonder::{ErrorKind, Service, ServiceOptions};

use crate::arguments::{In, Out, Text, YONDER_FOREVER, bytes, flags, null, timeout};
use crate::error::{Error, Result, error, guard, yonder_status_t};
use crate::handle::{
    Handle, yonder_callback_t, yonder_client_t, yonder_offer_t, yonder_request_t, yonder_service_t,
};
use crate::request::{slices, yonder_window_t};
use crate::target::yonder_address_t;

/// A flag of `yonder_service_options_t`: it is one of any number of members of a group.
pub const YONDER_GROUP: u32 = 1;
/// A flag of `yonder_service_options_t`: it admits every tenant.
pub const YONDER_ALLOW_ALL: u32 = 2;

/// How to start a service. By default only its own tenant can reach it.
#[repr(C)]
pub struct yonder_service_options_t {
    pub struct_size: usize,
    /// The other tenants to admit.
    pub allow: In<Text>,
    pub allow_count: usize,
    /// Requests of more bytes are refused before they are pulled. By default there is no limit.
    pub max_len: u64,
    /// Any of `YONDER_GROUP` and `YONDER_ALLOW_ALL`.
    pub flags: u32,
    /// It must be 0.
    pub reserved: u32,
}

/// Gets a request, which the program must close, on any thread and at any later time.
pub type yonder_handler_t =
    Option<unsafe extern "C" fn(context: *mut c_void, request: *const yonder_request_t)>;

fn read_options(name: &Text, options: &In<yonder_service_options_t>) -> Result<ServiceOptions> {
    // SAFETY: it is an option struct.
    let given = unsafe { options.options(5 * size_of::<usize>()) }?;
    let [group, allow_all] = flags(given.flags, [YONDER_GROUP, YONDER_ALLOW_ALL])?;
    let mut options = match (name.optional("name")?, group) {
        _ if given.reserved != 0 => {
            return Err(error!(YONDER_INVALID_INPUT, "`reserved` is not 0"));
        }
        (Some(name), true) => ServiceOptions::group(name),
        (Some(name), false) => ServiceOptions::named(name),
        (None, true) => return Err(error!(YONDER_INVALID_INPUT, "a group needs a name")),
        (None, false) => ServiceOptions::new(),
    };
    // SAFETY: the count came with the list.
    options = options.allow(unsafe { given.allow.strings(given.allow_count, "allow") }?);
    if given.max_len != 0 {
        options = options.max_len(given.max_len);
    }
    Ok(if allow_all { options.allow_all() } else { options })
}

/// A service's own limit is for ever, and cloning it would cost every call two more atomics.
#[inline]
fn within(service: &Service, timeout_us: i64) -> Result<Cow<'_, Service>> {
    Ok(match timeout(timeout_us)?.filter(|_| timeout_us != YONDER_FOREVER) {
        Some(limit) => Cow::Owned(service.with_timeout(limit)),
        None => Cow::Borrowed(service),
    })
}

/// Registers a service, or joins a group. One whose `name` is NULL is reached by its address.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_serve(
    client: yonder_client_t,
    name: Text,
    options: In<yonder_service_options_t>,
    service: Out<yonder_service_t>,
) -> yonder_status_t {
    guard(|| {
        service.fill("service", || {
            let service = client.get()?.serve_with(&read_options(&name, &options)?)?;
            Ok(yonder_service_t { id: yonder_service_t::issue(service)? })
        })
    })
}

/// What `yonder_connect_to` takes to reach this very service.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_service_address(
    service: yonder_service_t,
    address: Out<yonder_address_t>,
) -> yonder_status_t {
    guard(|| address.fill("address", || Ok(service.get()?.address().into())))
}

/// A descriptor that is readable while `yonder_try_receive` may have something to report. It belongs
/// to the service, and must not be read or closed.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_service_fd(service: yonder_service_t, fd: Out<c_int>) -> yonder_status_t {
    guard(|| fd.fill("fd", || Ok(service.get()?.fd()?.as_raw_fd())))
}

/// Fails every receive that waits at this moment, or else the next, with `YONDER_INTERRUPTED`. A
/// signal handler must not call this.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_interrupt(service: yonder_service_t) -> yonder_status_t {
    guard(|| service.get().map(|service| service.interrupt()))
}

/// Frees the name, and fails the receives that wait with `YONDER_STALE`. Requests that have been
/// received can still be answered.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_service_close(service: yonder_service_t) -> yonder_status_t {
    guard(|| {
        let held = service.get()?;
        held.close()?;
        Service::close(&held);
        Ok(())
    })
}

/// Waits for the next call or message, by default for ever. Any number of threads may.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_receive(
    service: yonder_service_t,
    timeout_us: i64,
    request: Out<yonder_request_t>,
) -> yonder_status_t {
    let receive = || yonder_request_t::new(within(&*service.get()?, timeout_us)?.receive()?);
    guard(|| request.fill("request", receive))
}

/// Gives the next request, or returns `YONDER_NOT_READY`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_try_receive(
    service: yonder_service_t,
    request: Out<yonder_request_t>,
) -> yonder_status_t {
    let receive = || yonder_request_t::new(service.get()?.try_receive()?.ok_or(Error::NotReady)?);
    guard(|| request.fill("request", receive))
}

/// Replies to `*request`, closes it, and receives the next in its place. That the caller has gone is
/// no error here. After a failure `*request` is zero, unless an argument was refused.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_reply_and_receive(
    service: yonder_service_t,
    request: *mut yonder_request_t,
    data: *const c_void,
    len: usize,
    timeout_us: i64,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the C caller vouches for the place, and the length came with its pointer.
        let (request, data) = unsafe { (request.as_mut(), bytes(data, len, "data")?) };
        let (request, service) = (request.ok_or_else(|| null("request"))?, service.get()?);
        let (service, call) = (within(&service, timeout_us)?, request.get()?);
        // The bytes may be the request's own, so it stays in its slot until they have gone.
        let replied = call.reply(data);
        let _ = call.close();
        drop(call);
        *request = yonder_request_t::NULL;
        replied.or_else(|cause| match cause.kind() {
            ErrorKind::Unreachable | ErrorKind::TimedOut => Ok(()),
            _ => Err(cause),
        })?;
        *request = yonder_request_t::new(service.receive()?)?;
        Ok(())
    })
}

/// Receives item i at the start of window i. A request that doesn't fit is an error here and at its
/// sender, and no window is written.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_receive_into(
    service: yonder_service_t,
    windows: In<yonder_window_t>,
    count: usize,
    timeout_us: i64,
    request: Out<yonder_request_t>,
) -> yonder_status_t {
    guard(|| {
        request.fill("request", || {
            // SAFETY: the count came with the list.
            let mut windows = slices(unsafe { windows.array(count, "windows") }?)?;
            yonder_request_t::new(within(&*service.get()?, timeout_us)?.receive_into(&mut windows)?)
        })
    })
}

/// Waits for the next request, and leaves it to the program to say where its items go.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_receive_offer(
    service: yonder_service_t,
    timeout_us: i64,
    offer: Out<yonder_offer_t>,
) -> yonder_status_t {
    guard(|| {
        offer.fill("offer", || {
            let offer = within(&*service.get()?, timeout_us)?.receive_offer()?;
            Ok(yonder_offer_t { id: yonder_offer_t::issue(offer)? })
        })
    })
}

/// Runs `handler` on a new thread for each call or message, one at a time. Any client that is given
/// the callback's address can send those.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_callback_new(
    client: yonder_client_t,
    handler: yonder_handler_t,
    context: *mut c_void,
    callback: Out<yonder_callback_t>,
) -> yonder_status_t {
    guard(|| {
        callback.fill("callback", || {
            let (handler, context) = (handler.ok_or_else(|| null("handler"))?, context as usize);
            let callback = client.get()?.callback(move |request| {
                if let Ok(request) = yonder_request_t::new(request) {
                    // SAFETY: the C caller vouches for both until it has closed the callback.
                    unsafe { handler(context as *mut c_void, &raw const request) };
                }
            })?;
            Ok(yonder_callback_t { id: yonder_callback_t::issue(callback)? })
        })
    })
}

/// What `yonder_connect_to` takes to reach a callback.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_callback_address(
    callback: yonder_callback_t,
    address: Out<yonder_address_t>,
) -> yonder_status_t {
    guard(|| address.fill("address", || Ok(callback.get()?.address().into())))
}

/// Ends a callback, and waits for its handler to return, unless that is the caller.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_callback_close(callback: yonder_callback_t) -> yonder_status_t {
    guard(|| callback.close_and_wait().map(drop))
}
