//! Records in the directory, with their leases and watches.

use std::ffi::{c_char, c_void};
use std::sync::{Mutex, TryLockError};
use std::time::Duration;

use yonder::{Record, RecordOptions};

use crate::arguments::{In, Out, Strings, Text, bytes, flags, timeout};
use crate::error::{Error, Result, error, guard, yonder_status_t};
use crate::handle::{Handle, yonder_client_t, yonder_lease_t, yonder_record_watch_t};
use crate::listing::show;

/// The most bytes in the value of a record.
pub const YONDER_MAX_RECORD_LEN: usize = 65536;
const _: () = assert!(YONDER_MAX_RECORD_LEN == yonder::MAX_RECORD_LEN);
/// A flag of `yonder_record_options_t`: it fails with `YONDER_CONFLICT` if the record exists.
pub const YONDER_IF_ABSENT: u32 = 1;
/// A flag of `yonder_record_options_t`: it fails with `YONDER_CONFLICT` unless the record is at `version`.
pub const YONDER_IF_VERSION: u32 = 2;
/// A flag of `yonder_record_options_t`: the record is deleted when `lease` ends.
pub const YONDER_LEASED: u32 = 4;

/// A name and its value.
#[repr(C)]
pub struct yonder_record_t {
    pub name: *const c_char,
    pub data: *const c_void,
    pub len: usize,
    /// Higher than that of any earlier write of the tenant. In a watch it is 0 for a record that is gone.
    pub version: u64,
}

/// The terms of a write. By default it replaces whatever is there, and lasts.
#[repr(C)]
pub struct yonder_record_options_t {
    pub struct_size: usize,
    pub version: u64,
    pub lease: yonder_lease_t,
    /// `YONDER_IF_ABSENT` or `YONDER_IF_VERSION`, and `YONDER_LEASED`. A version or lease needs its flag.
    pub flags: u32,
    /// It must be 0.
    pub reserved: u32,
}

/// Sees one record.
pub type yonder_record_visitor_t =
    Option<unsafe extern "C" fn(context: *mut c_void, record: *const yonder_record_t)>;

fn read_options(options: &In<yonder_record_options_t>) -> Result<RecordOptions> {
    // SAFETY: it is an option struct.
    let given = unsafe { options.options(4 * size_of::<usize>()) }?;
    let [if_absent, if_version, leased] =
        flags(given.flags, [YONDER_IF_ABSENT, YONDER_IF_VERSION, YONDER_LEASED])?;
    let refuse = |cause| Err(error!(YONDER_INVALID_INPUT, "{cause}"));
    // A term that was dropped in silence would make a compare-and-set an overwrite.
    let options = match (if_absent, if_version) {
        _ if given.reserved != 0 => return refuse("`reserved` is not 0"),
        _ if given.lease.id != 0 && !leased => return refuse("`lease` needs YONDER_LEASED"),
        (_, false) if given.version != 0 => return refuse("`version` needs YONDER_IF_VERSION"),
        (true, true) => return refuse("a record cannot be both absent and at a version"),
        (true, false) => RecordOptions::new().if_absent(),
        (false, true) => RecordOptions::new().if_version(given.version),
        (false, false) => RecordOptions::new(),
    };
    Ok(if leased { options.lease(&*given.lease.get()?) } else { options })
}

fn describe(name: &str, record: Option<&Record>, strings: &mut Strings) -> yonder_record_t {
    let (value, version) = record.map_or((&[][..], 0), |record| (&record.value, record.version));
    yonder_record_t {
        name: strings.keep(name),
        data: value.as_ptr().cast(),
        len: value.len(),
        version,
    }
}

/// Shows one of this tenant's records, or returns `YONDER_NOT_FOUND`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_record_get(
    client: yonder_client_t,
    name: Text,
    visit: yonder_record_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    show(visit, context, |show, strings| {
        let name = name.get("name")?;
        let record = client.get()?.records().get(name)?;
        let record =
            record.ok_or_else(|| error!(YONDER_NOT_FOUND, "no record is named {name:?}"))?;
        show(describe(name, Some(&record), strings));
        Ok(())
    })
}

/// Shows the records whose names start with `prefix`, by name.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_list_records(
    client: yonder_client_t,
    prefix: Text,
    visit: yonder_record_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    show(visit, context, |show, strings| {
        let records = client.get()?.records().list(prefix.get("prefix")?)?;
        records.iter().for_each(|record| show(describe(&record.name, Some(record), strings)));
        Ok(())
    })
}

/// Writes a record, which is on disk or in etcd when this returns. `version` gets its new version,
/// and may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_record_put(
    client: yonder_client_t,
    name: Text,
    data: *const c_void,
    len: usize,
    options: In<yonder_record_options_t>,
    version: Out<u64>,
) -> yonder_status_t {
    guard(|| {
        // SAFETY: the length came with the pointer.
        let (value, options) = (unsafe { bytes(data, len, "data") }?, read_options(&options)?);
        version.set(client.get()?.records().put_with(name.get("name")?, value, &options)?);
        Ok(())
    })
}

/// Deletes a record. `existed` gets whether there was one, and may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_record_delete(
    client: yonder_client_t,
    name: Text,
    options: In<yonder_record_options_t>,
    existed: Out<bool>,
) -> yonder_status_t {
    guard(|| {
        existed
            .set(client.get()?.records().delete_with(name.get("name")?, &read_options(&options)?)?);
        Ok(())
    })
}

/// Follows the records whose names start with `prefix`, beginning with those that there are.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_record_watch(
    client: yonder_client_t,
    prefix: Text,
    watch: Out<yonder_record_watch_t>,
) -> yonder_status_t {
    guard(|| {
        watch.fill("watch", || {
            let watch = client.get()?.records().watch(prefix.get("prefix")?)?;
            Ok(yonder_record_watch_t { id: yonder_record_watch_t::issue(Mutex::new(watch))? })
        })
    })
}

/// Shows the next change, or returns `YONDER_NOT_READY` if none comes in time. By default it waits
/// for ever. One thread at a time may.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_record_watch_wait(
    watch: yonder_record_watch_t,
    timeout_us: i64,
    visit: yonder_record_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    show(visit, context, |show, strings| {
        let limit = timeout(timeout_us)?.unwrap_or(Duration::MAX);
        let change = match watch.get()?.try_lock() {
            Ok(mut watch) => watch.wait(limit)?.ok_or(Error::NotReady)?,
            Err(TryLockError::WouldBlock) => {
                return Err(error!(YONDER_BUSY, "another thread is waiting at this watch"));
            }
            Err(_) => return Err(error!(YONDER_INTERNAL, "an earlier bug has broken this watch")),
        };
        show(describe(&change.name, change.record.as_ref(), strings));
        Ok(())
    })
}

/// Closes a watch. Another thread's wait goes on until its change or its timeout.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_record_watch_close(watch: yonder_record_watch_t) -> yonder_status_t {
    guard(|| watch.close())
}

/// Takes a lease, which a thread renews until it is closed. It ends `duration_us` after its last
/// renewal, which is from a second to an hour.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_lease_new(
    client: yonder_client_t,
    duration_us: i64,
    lease: Out<yonder_lease_t>,
) -> yonder_status_t {
    guard(|| {
        lease.fill("lease", || {
            let lease = client.get()?.records().lease(timeout(duration_us)?.unwrap_or_default())?;
            Ok(yonder_lease_t { id: yonder_lease_t::issue(lease)? })
        })
    })
}

/// How long a lease's records are sure to stay: 0 while it is not live, and -1 once it never will be
/// again. This asks nobody.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_lease_remaining(
    lease: yonder_lease_t,
    remaining_us: Out<i64>,
) -> yonder_status_t {
    guard(|| {
        remaining_us.fill("remaining_us", || {
            let lease = lease.get()?;
            Ok(if lease.has_ended() { -1 } else { lease.remaining().as_micros() as i64 })
        })
    })
}

/// Ends a lease, deletes its records together, and reports whether that worked. The handle must still
/// be closed.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_lease_revoke(lease: yonder_lease_t) -> yonder_status_t {
    guard(|| Ok(lease.get()?.revoke()?))
}

/// Closes a handle, and revokes the lease. If that takes over a second, the lease runs out instead.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_lease_close(lease: yonder_lease_t) -> yonder_status_t {
    guard(|| lease.close())
}
