//! Regions: their life, their operations, and what masters do to them.

use std::ffi::c_void;

use yonder::{Access, Atomics, Region, RegionOptions};

use crate::arguments::{In, Out, Text, bytes, choose, flags, retimed, room, start, unknown};
use crate::error::{Result, guard, yonder_status_t};
use crate::handle::{Handle, yonder_buffer_t, yonder_client_t, yonder_region_t};

/// A flag of `yonder_region_options_t`: a named region is freed when the client that made it ends.
pub const YONDER_TIED_TO_CLIENT: u32 = 1;
/// A flag of `yonder_region_options_t`: a named region is backed by files on its nodes, which must have
/// a data folder. It comes back when they restart, with what `yonder_persist` has saved.
pub const YONDER_DURABLE: u32 = 2;

/// What runs a region's atomics. It is one or the other, because they don't exclude each other.
#[repr(u32)]
pub enum yonder_atomics_t {
    /// A CPU of the holder's host.
    YONDER_ATOMICS_CPU = 0,
    /// The holder's NIC.
    YONDER_ATOMICS_NIC = 1,
}

/// What a tenant may do with a region. Each level includes those before it.
#[repr(u32)]
pub enum yonder_access_t {
    /// Open and read.
    YONDER_ACCESS_READ = 1,
    /// Write, and run atomics.
    YONDER_ACCESS_WRITE = 2,
    /// Grant, revoke, move and free.
    YONDER_ACCESS_MASTER = 3,
}

/// How to create a region.
#[repr(C)]
pub struct yonder_region_options_t {
    pub struct_size: usize,
    /// The nodes to stripe it over. By default it goes to the daemon with the most free memory.
    pub nodes: In<Text>,
    pub node_count: usize,
    /// A `yonder_atomics_t`.
    pub atomics: u32,
    /// 0, `YONDER_TIED_TO_CLIENT` or `YONDER_DURABLE`.
    pub flags: u32,
}

fn read_options(name: &Text, options: &In<yonder_region_options_t>) -> Result<RegionOptions> {
    // SAFETY: it is an option struct.
    let given = unsafe { options.options(4 * size_of::<usize>()) }?;
    let mut options = name.optional("name")?.map_or_else(RegionOptions::new, RegionOptions::named);
    if given.node_count != 0 {
        // SAFETY: the count came with the list.
        options = options.on(unsafe { given.nodes.strings(given.node_count, "nodes") }?);
    }
    let [tied, durable] = flags(given.flags, [YONDER_TIED_TO_CLIENT, YONDER_DURABLE])?;
    let options = if tied { options.tied_to_client() } else { options };
    let options = if durable { options.durable() } else { options };
    Ok(options.atomics(choose(given.atomics, "atomics", &[Atomics::Cpu, Atomics::Nic])?))
}

fn open(region: Out<yonder_region_t>, make: impl FnOnce() -> Result<Region>) -> yonder_status_t {
    guard(|| region.fill("region", || Ok(yonder_region_t { id: yonder_region_t::issue(make()?)? })))
}

/// Creates a region of `size` zeros. One whose `name` is NULL is freed when its handle is closed.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_create(
    client: yonder_client_t,
    name: Text,
    size: u64,
    options: In<yonder_region_options_t>,
    region: Out<yonder_region_t>,
) -> yonder_status_t {
    open(region, || Ok(client.get()?.create_with(size, &read_options(&name, &options)?)?))
}

/// Opens this tenant's region `NAME`, or another's `TENANT/NAME` that it has been granted.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_open(
    client: yonder_client_t,
    name: Text,
    region: Out<yonder_region_t>,
) -> yonder_status_t {
    open(region, || Ok(client.get()?.open(name.get("name")?)?))
}

/// Opens a region, and creates it first if there is none. Clients that race all get the same one. A
/// region of another size gives `YONDER_ALREADY_EXISTS`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_open_or_create(
    client: yonder_client_t,
    name: Text,
    size: u64,
    options: In<yonder_region_options_t>,
    region: Out<yonder_region_t>,
) -> yonder_status_t {
    open(region, || Ok(client.get()?.open_or_create(size, &read_options(&name, &options)?)?))
}

/// Turns a buffer that no operation is using into a region on its node, without a copy.
///
/// This takes the buffer, and zeroes `*buffer`. After a failure that did not happen, `*buffer` is a
/// handle of the same bytes.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_publish(
    client: yonder_client_t,
    buffer: *mut yonder_buffer_t,
    name: Text,
    options: In<yonder_region_options_t>,
    region: Out<yonder_region_t>,
) -> yonder_status_t {
    open(region, || {
        let (client, options) = (client.get()?, read_options(&name, &options)?);
        // SAFETY: the C caller vouches for the place.
        let buffer = unsafe { yonder_buffer_t::at(buffer) }?;
        client.publish(buffer.take_sole()?, &options).or_else(|failure| {
            failure.value.map(|kept| buffer.put_back(kept.into())).transpose()?;
            Err(failure.error.into())
        })
    })
}

/// Makes a region of the program's own memory, aligned to 8 bytes. Only an embedded client can.
///
/// Peers may read and write the memory until every handle of the region has been closed here, and
/// their pending operations have settled.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_expose(
    client: yonder_client_t,
    memory: *mut c_void,
    len: usize,
    name: Text,
    options: In<yonder_region_options_t>,
    region: Out<yonder_region_t>,
) -> yonder_status_t {
    open(region, || {
        let (client, options) = (client.get()?, read_options(&name, &options)?);
        start(memory.cast::<u8>(), len, "memory")?;
        // SAFETY: the C caller vouches for the memory for that long.
        Ok(unsafe { client.expose(memory.cast(), len, &options) }?)
    })
}

/// Frees a region by name. Once this returns, every handle of it is stale. Only a master may.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_free(client: yonder_client_t, name: Text) -> yonder_status_t {
    guard(|| Ok(client.get()?.free(name.get("name")?)?))
}

/// Frees a region, as `yonder_free` does, and closes this handle even if that fails.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_region_free(region: yonder_region_t) -> yonder_status_t {
    guard(|| Ok(region.retire()?.free()?))
}

/// Closes a handle, and waits for the calls that other threads are making through it.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_region_close(region: yonder_region_t) -> yonder_status_t {
    guard(|| region.retire().map(drop))
}

/// Another handle of the same region, with another limit on the time of each operation.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_region_with_timeout(
    region: yonder_region_t,
    timeout_us: i64,
    other: Out<yonder_region_t>,
) -> yonder_status_t {
    open(other, || retimed(&*region.get()?, timeout_us, Region::with_timeout))
}

/// A region's size in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_region_size(region: yonder_region_t, size: Out<u64>) -> yonder_status_t {
    guard(|| size.fill("size", || Ok(region.get()?.size())))
}

/// Reads `len` bytes from `offset` on. The memory is the caller's again however this ends.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_read(
    region: yonder_region_t,
    offset: u64,
    into: *mut c_void,
    len: usize,
) -> yonder_status_t {
    region.run(
        (offset, into, len),
        #[inline(always)]
        |region, offset, into, len| {
            // SAFETY: the length came with the pointer.
            Ok(region.read(offset, unsafe { room(into, len, "into") }?)?)
        },
    )
}

/// Writes `len` bytes at `offset`. Once this returns, every later operation of any client sees them.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_write(
    region: yonder_region_t,
    offset: u64,
    from: *const c_void,
    len: usize,
) -> yonder_status_t {
    region.run(
        (offset, from, len),
        #[inline(always)]
        |region, offset, from, len| {
            // SAFETY: the length came with the pointer.
            Ok(region.write(offset, unsafe { bytes(from, len, "from") }?)?)
        },
    )
}

/// Adds to the little-endian word at `offset`, which must be a multiple of 8. `former` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_fetch_add(
    region: yonder_region_t,
    offset: u64,
    add: u64,
    former: Out<u64>,
) -> yonder_status_t {
    region.run(
        (offset, add, former),
        #[inline(always)]
        |region, offset, add, former| {
            Ok(region.fetch_add(offset, add).map(|word| former.set(word))?)
        },
    )
}

/// Sets the word at `offset` to `desired` if it is `expected`. `former` gets what it was either way,
/// and may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_compare_swap(
    region: yonder_region_t,
    offset: u64,
    expected: u64,
    desired: u64,
    former: Out<u64>,
) -> yonder_status_t {
    region.run(
        (offset, (expected, desired), former),
        #[inline(always)]
        |region, offset, (expected, desired), former| {
            Ok(region.compare_swap(offset, expected, desired).map(|word| former.set(word))?)
        },
    )
}

/// Hints that this process won't use a range again soon, so that it no longer counts as resident.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_done_with(
    region: yonder_region_t,
    offset: u64,
    len: u64,
) -> yonder_status_t {
    guard(|| region.get().map(|region| region.done_with(offset, len)))
}

/// Sets a range to one byte. The holders do that, so no payload passes through this process.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_fill(
    region: yonder_region_t,
    offset: u64,
    len: u64,
    byte: u8,
) -> yonder_status_t {
    guard(|| Ok(region.get()?.fill(offset, len, byte)?))
}

/// Copies a range at its holders. The ranges may overlap, and both handles must be of one client.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_copy_to(
    from: yonder_region_t,
    offset: u64,
    len: u64,
    to: yonder_region_t,
    to_offset: u64,
) -> yonder_status_t {
    guard(|| Ok(from.get()?.copy_to(offset, len, &*to.get()?, to_offset)?))
}

/// Gives another tenant exactly this `yonder_access_t`. Only a master may.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_grant(
    region: yonder_region_t,
    tenant: Text,
    access: u32,
) -> yonder_status_t {
    guard(|| {
        let levels = [None, Some(Access::Read), Some(Access::Write), Some(Access::Master)];
        let level = choose(access, "access", &levels)?.ok_or_else(|| unknown("access", access))?;
        Ok(region.get()?.grant(tenant.get("tenant")?, level)?)
    })
}

/// Takes a tenant's access away. Once this returns, none of its operations touches the region.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_revoke(region: yonder_region_t, tenant: Text) -> yonder_status_t {
    guard(|| Ok(region.get()?.revoke(tenant.get("tenant")?)?))
}

/// Moves a region to a node while it is in use, and returns once its old nodes are not needed.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_move_to(region: yonder_region_t, node: Text) -> yonder_status_t {
    guard(|| Ok(region.get()?.move_to(node.get("node")?)?))
}

/// The same for a range, which is widened to multiples of 64 bytes.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_move_range_to(
    region: yonder_region_t,
    offset: u64,
    len: u64,
    node: Text,
) -> yonder_status_t {
    guard(|| Ok(region.get()?.move_range_to(offset, len, node.get("node")?)?))
}
