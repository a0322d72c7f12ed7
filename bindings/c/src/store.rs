//! The client of a key-value store.

use std::ffi::c_void;

use yonder_store::{Store, StoreOptions};

use crate::arguments::{In, Out, Text, bytes, start, timeout};
use crate::error::{Result, error, guard, yonder_status_t};
use crate::handle::{Handle, yonder_client_t, yonder_pending_t, yonder_reply_t, yonder_store_t};
use crate::message::{Answer, yonder_bytes_t};
use crate::pending::{self, Work};

/// The most bytes in a key of a store. A key is any bytes, and is not empty.
pub const YONDER_MAX_KEY_LEN: usize = 1024;
/// The most bytes in a value of a store.
pub const YONDER_MAX_VALUE_LEN: usize = 67108864;
const _: () = assert!(YONDER_MAX_KEY_LEN == yonder_store::MAX_KEY_LEN);
const _: () = assert!(YONDER_MAX_VALUE_LEN == yonder_store::MAX_VALUE_LEN);

/// How to open a store.
#[repr(C)]
pub struct yonder_store_options_t {
    pub struct_size: usize,
    /// How long a call keeps trying while the store recovers, and the limit on each wait in it. The
    /// default is 10 s, whatever the client's limit is.
    pub timeout_us: i64,
    /// How many keys' places to remember, at 32 bytes each. The default is 262,144.
    pub cursors: usize,
}

fn read_options(options: &In<yonder_store_options_t>) -> Result<StoreOptions> {
    // SAFETY: it is an option struct.
    let given = unsafe { options.options(3 * size_of::<usize>()) }?;
    let mut options = StoreOptions::default();
    let limit = timeout(given.timeout_us)?.filter(|limit| !limit.is_zero());
    options.timeout = limit.unwrap_or(options.timeout);
    options.cursors = Some(given.cursors).filter(|&count| count != 0).unwrap_or(options.cursors);
    Ok(options)
}

/// Refuses a length that is too great before anything is copied.
///
/// # Safety
/// As for [`bytes`].
unsafe fn at_most<'a>(
    most: usize,
    data: *const c_void,
    len: usize,
    what: &str,
) -> Result<&'a [u8]> {
    if len > most {
        return Err(error!(
            YONDER_TOO_LARGE,
            "a {what} of {len} bytes is over the limit of {most}"
        ));
    }
    // SAFETY: as the caller says.
    unsafe { bytes(data, len, what) }
}

/// # Safety
/// As for [`bytes`].
unsafe fn key_at<'a>(data: *const c_void, len: usize) -> Result<&'a [u8]> {
    // SAFETY: as the caller says.
    unsafe { at_most(YONDER_MAX_KEY_LEN, data, len, "key") }
}

/// # Safety
/// As for [`bytes`].
unsafe fn value_at<'a>(data: *const c_void, len: usize) -> Result<&'a [u8]> {
    // SAFETY: as the caller says.
    unsafe { at_most(YONDER_MAX_VALUE_LEN, data, len, "value") }
}

impl In<yonder_bytes_t> {
    /// # Safety
    /// As for [`Self::array`].
    pub(crate) unsafe fn slices(&self, count: usize, what: &str) -> Result<Vec<&[u8]>> {
        // SAFETY: as the caller says, and each length came with its pointer.
        unsafe {
            self.array(count, what)?.iter().map(|it| bytes(it.data, it.len, "data")).collect()
        }
    }
}

/// What a get of one key gives.
pub(crate) fn found(value: Option<Vec<u8>>) -> Result<Answer> {
    value.map(Answer::Value).ok_or_else(|| error!(YONDER_NOT_FOUND, "the key has no value"))
}

/// A handle for each value, or none at all.
fn replies(values: Vec<Option<Vec<u8>>>) -> Result<Vec<yonder_reply_t>> {
    let mut replies = Vec::with_capacity(values.len());
    let issued = values.into_iter().try_for_each(|value| {
        let reply = value.map(Answer::Value).map_or(Ok(yonder_reply_t::NULL), yonder_reply_t::new);
        reply.map(|reply| replies.push(reply))
    });
    issued.inspect_err(|_| replies.iter().for_each(|reply| _ = reply.close()))?;
    Ok(replies)
}

/// Opens one of this tenant's stores, which `yonder store serve` has created. A `name` of NULL is
/// "default". The handle makes clients of its own, of the same kind as `client`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_open(
    client: yonder_client_t,
    name: Text,
    options: In<yonder_store_options_t>,
    store: Out<yonder_store_t>,
) -> yonder_status_t {
    guard(|| {
        store.fill("store", || {
            let name = name.optional("name")?.unwrap_or(yonder_store::DEFAULT_NAME);
            let store = Store::open_with(&*client.get()?, name, &read_options(&options)?)?;
            Ok(yonder_store_t { id: yonder_store_t::issue(store)? })
        })
    })
}

/// Gives a key's value as a reply of one item, or returns `YONDER_NOT_FOUND`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_get(
    store: yonder_store_t,
    key: *const c_void,
    key_len: usize,
    value: Out<yonder_reply_t>,
) -> yonder_status_t {
    guard(|| {
        value.fill("value", || {
            // SAFETY: the length came with the pointer.
            let key = unsafe { key_at(key, key_len) }?;
            yonder_reply_t::new(found(store.get()?.get(key)?)?)
        })
    })
}

/// Gives a key a value, whether or not it has one. The change is atomic, and is on every replica, and
/// in a durable store on their disks, before anyone can read it.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_put(
    store: yonder_store_t,
    key: *const c_void,
    key_len: usize,
    value: *const c_void,
    value_len: usize,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the lengths came with the pointers.
        let (key, value) = unsafe { (key_at(key, key_len)?, value_at(value, value_len)?) };
        Ok(store.get()?.put(key, value)?)
    })
}

/// The same, but it returns `YONDER_ALREADY_EXISTS` if the key has a value.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_create(
    store: yonder_store_t,
    key: *const c_void,
    key_len: usize,
    value: *const c_void,
    value_len: usize,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the lengths came with the pointers.
        let (key, value) = unsafe { (key_at(key, key_len)?, value_at(value, value_len)?) };
        Ok(store.get()?.create(key, value)?)
    })
}

/// Takes a key's value away. `existed` gets whether it had one, and may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_delete(
    store: yonder_store_t,
    key: *const c_void,
    key_len: usize,
    existed: Out<bool>,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the length came with the pointer.
        let key = unsafe { key_at(key, key_len) }?;
        existed.set(store.get()?.delete(key)?);
        Ok(())
    })
}

/// Gets `count` keys in shared round trips. Each of `values` becomes a reply, or the null handle if its
/// key has no value. The values are not those of one moment.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_get_many(
    store: yonder_store_t,
    keys: In<yonder_bytes_t>,
    count: usize,
    values: *mut yonder_reply_t,
) -> yonder_status_t {
    guard(|| {
        let first = start(values, count, "values")?;
        // SAFETY: the C caller vouches for `count` places, and all zeros is the null handle.
        let (values, keys) = unsafe {
            first.write_bytes(0, count);
            (std::slice::from_raw_parts_mut(first, count), keys.slices(count, "keys")?)
        };
        values.copy_from_slice(&replies(store.get()?.get_many(&keys)?)?);
        Ok(())
    })
}

/// Gives each of `count` keys the value at its index, in shared round trips. Each put is atomic by
/// itself, and of two for one key the later wins. Nothing happens if a key or value is too long.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_put_many(
    store: yonder_store_t,
    keys: In<yonder_bytes_t>,
    values: In<yonder_bytes_t>,
    count: usize,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the count came with both lists.
        let (keys, values) =
            unsafe { (keys.slices(count, "keys")?, values.slices(count, "values")?) };
        Ok(store.get()?.put_many(&keys.into_iter().zip(values).collect::<Vec<_>>())?)
    })
}

/// The same for deletions. `existed` gets how many keys had a value, and may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_delete_many(
    store: yonder_store_t,
    keys: In<yonder_bytes_t>,
    count: usize,
    existed: Out<usize>,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the count came with the list.
        let keys = unsafe { keys.slices(count, "keys") }?;
        existed.set(store.get()?.delete_many(&keys)?);
        Ok(())
    })
}

/// Starts a get, which ends with the value in its result's `reply`, or with `YONDER_NOT_FOUND`.
///
/// An operation on a store copies its key and value, and goes on whether or not it is tested or kept.
/// Those of one handle take effect in their order for each key, and those that wait together share
/// round trips. Blocking calls do not wait for them. One that finds 16,384 queued ends with `YONDER_BUSY`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_get_async(
    store: yonder_store_t,
    key: *const c_void,
    key_len: usize,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    pending::start(pending, || {
        // SAFETY: the length came with the pointer.
        let key = unsafe { key_at(key, key_len) }?;
        Ok(Work::Get(store.get()?.get_async(key)))
    })
}

/// Starts a put.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_put_async(
    store: yonder_store_t,
    key: *const c_void,
    key_len: usize,
    value: *const c_void,
    value_len: usize,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    pending::start(pending, || {
        // SAFETY: the lengths came with the pointers.
        let (key, value) = unsafe { (key_at(key, key_len)?, value_at(value, value_len)?) };
        Ok(Work::Put(store.get()?.put_async(key, value)))
    })
}

/// Starts a create.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_create_async(
    store: yonder_store_t,
    key: *const c_void,
    key_len: usize,
    value: *const c_void,
    value_len: usize,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    pending::start(pending, || {
        // SAFETY: the lengths came with the pointers.
        let (key, value) = unsafe { (key_at(key, key_len)?, value_at(value, value_len)?) };
        Ok(Work::Put(store.get()?.create_async(key, value)))
    })
}

/// Starts a delete. Its result's `former` is 1 if the key had a value, and otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_delete_async(
    store: yonder_store_t,
    key: *const c_void,
    key_len: usize,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    pending::start(pending, || {
        // SAFETY: the length came with the pointer.
        let key = unsafe { key_at(key, key_len) }?;
        Ok(Work::Delete(store.get()?.delete_async(key)))
    })
}

/// Closes a handle, and waits for the operations that it has started. If another thread is in a call
/// on it, that call waits for them instead.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_store_close(store: yonder_store_t) -> yonder_status_t {
    guard(|| store.close())
}
