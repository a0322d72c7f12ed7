//! An open device with its protection domain, and memory registered there.

use std::ffi::CStr;
use std::io;
use std::net::IpAddr;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use zerocopy::FromZeros;

use super::loopback::Loopback;
use super::port::{self, Choice, Opened, Port, VerbsOptions};
use super::sys;
use crate::engine::{Engine, Interest, Source, Ticket, Turn};
use crate::link::{Fault, Op};
use crate::memory::Mapping;
use crate::{Context, Error, Result, error};

/// A node's NIC.
pub struct Device {
    pub(super) domain: Arc<Domain>,
    loopback: Mutex<Option<Loopback>>,
    ticket: Ticket,
}

/// What queue pairs and registrations need to outlive them.
pub(super) struct Domain {
    pub number: u32,
    pub pd: NonNull<sys::Pd>,
    pub port: Port,
    pub opened: Opened,
    pub registrations: AtomicU64,
    pub work_requests: AtomicU64,
}

// SAFETY: libibverbs allows calls on one context and domain from any number of threads.
unsafe impl Send for Domain {}
// SAFETY: as above.
unsafe impl Sync for Domain {}

/// What a device has been asked to do.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    /// Registrations that stand now.
    pub registrations: u64,
    /// Work requests posted to send queues so far.
    pub work_requests: u64,
}

/// Who may use registered memory.
#[derive(Clone, Copy)]
pub(super) enum Access {
    Local,
    Remote,
}

impl Device {
    /// Opens the device that best fits `options` and the node's own address, with a protection domain of
    /// its own, which peers know by `number`.
    pub fn open(
        engine: &Engine,
        options: &VerbsOptions,
        local_ip: Option<IpAddr>,
        number: u32,
    ) -> Result<Arc<Self>> {
        let (opened, port) = port::choose(options, local_ip)?;
        // SAFETY: the context is open.
        let pd = NonNull::new(unsafe { (opened.library.alloc_pd)(opened.context.as_ptr()) });
        let pd =
            pd.ok_or_else(io::Error::last_os_error).context("cannot make a protection domain")?;
        let (registrations, work_requests) = Default::default();
        let domain = Arc::new(Domain { number, pd, port, opened, registrations, work_requests });
        rustix::io::ioctl_fionbio(domain.events(), true).context("cannot watch the device")?;
        let (device, port) = (&domain.opened.name, &domain.port);
        let (gid_index, mtu) = (port.gid_index, 128 << port.mtu);
        tracing::info!(device, port = port.number, gid_index, mtu, "opened an RDMA device");
        Ok(engine.add(|ticket| Self { domain, loopback: Mutex::new(None), ticket }))
    }

    /// The number of its protection domain.
    pub fn number(&self) -> u32 {
        self.domain.number
    }

    /// What was chosen when it was opened.
    pub fn choice(&self) -> Choice {
        Choice::of(&self.domain.opened, &self.domain.port)
    }

    /// The counts at this moment.
    pub fn counts(&self) -> Counts {
        let Domain { registrations, work_requests, .. } = &*self.domain;
        Counts {
            registrations: registrations.load(Relaxed),
            work_requests: work_requests.load(Relaxed),
        }
    }

    /// Checks, once, that the NIC's atomics exist and give the right answers.
    pub fn check_atomics(&self) -> Result<()> {
        let mut loopback = self.loopback.lock();
        if loopback.is_none() {
            *loopback = Some(Loopback::open(&self.domain)?);
        }
        Ok(())
    }

    /// Runs an atomic on this node's own memory through the NIC, for a peer that has none.
    pub(crate) fn loopback_atomic(
        &self,
        op: Op,
        address: u64,
        remote_key: u32,
    ) -> Result<u64, Fault> {
        self.check_atomics().map_err(|_| Fault::Broken)?;
        let mut loopback = self.loopback.lock();
        let result = loopback.as_mut().ok_or(Fault::Broken)?.execute(op, address, remote_key);
        result.map_err(|error| {
            tracing::warn!(%error, "the loopback queue pair failed");
            *loopback = None;
            Fault::Lost
        })
    }
}

/// Unacknowledged events would block the destruction of queue pairs. Those that they concern fail
/// through their own completions, so here the events are only reported.
impl Source for Device {
    fn drive(&self) -> Turn {
        let Opened { library, context, name, .. } = &self.domain.opened;
        let mut event = sys::AsyncEvent::new_zeroed();
        // SAFETY: the context is open, each event is acknowledged once, and its name is a static string.
        unsafe {
            while (library.get_async_event)(context.as_ptr(), &mut event) == 0 {
                let kind = event.event_type;
                (library.ack_async_event)(&mut event);
                if kind != sys::EVENT_COMM_EST {
                    let event = CStr::from_ptr((library.event_type_str)(kind)).to_string_lossy();
                    tracing::warn!(device = name, %event, "the RDMA device reports an event");
                }
            }
        }
        // Any other error means that the device is gone, and its descriptor always ready.
        if io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock {
            let _ = self.ticket.arm(self.domain.events(), Interest::Read);
        }
        Turn::Done
    }
}

impl Domain {
    fn events(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor stays open for as long as the context.
        unsafe { BorrowedFd::borrow_raw((*self.opened.context.as_ptr()).async_fd) }
    }

    pub fn has_atomics(&self) -> bool {
        self.opened.limits.atomic_cap != sys::ATOMIC_NONE
    }

    pub fn remote_access(&self) -> u32 {
        let atomic = if self.has_atomics() { sys::ACCESS_REMOTE_ATOMIC } else { 0 };
        sys::ACCESS_LOCAL_WRITE | sys::ACCESS_REMOTE_READ | sys::ACCESS_REMOTE_WRITE | atomic
    }

    /// Explains the last system error, which is mostly the limit on locked memory.
    pub fn refusal(&self, attempt: &str) -> Error {
        let (cause, device) = (io::Error::last_os_error(), &self.opened.name);
        match (cause.raw_os_error(), getrlimit(Resource::Memlock).current) {
            (Some(libc::ENOMEM | libc::EPERM), Some(limit)) => error!(
                LockedMemory,
                "cannot {attempt} on {device}: locked memory is limited to {limit} bytes; raise that \
                 with `ulimit -l` or systemd's LimitMEMLOCK"
            ),
            _ => error!(Io, "cannot {attempt} on {device}: {cause}"),
        }
    }
}

impl Drop for Domain {
    fn drop(&mut self) {
        // SAFETY: every queue pair and registration keeps the domain alive, and so is gone by now.
        unsafe { (self.opened.library.dealloc_pd)(self.pd.as_ptr()) };
    }
}

/// Memory that the NIC knows, until this is dropped.
pub(crate) struct Registration {
    mr: NonNull<sys::Mr>,
    domain: Arc<Domain>,
}

// SAFETY: the library's record is only read, and any thread may deregister it.
unsafe impl Send for Registration {}
// SAFETY: as above.
unsafe impl Sync for Registration {}

impl Registration {
    /// # Safety
    /// The memory must stay mapped until the registration is dropped, and the NIC may write it.
    pub(crate) unsafe fn new(device: &Device, base: *mut u8, len: usize) -> Result<Self> {
        // SAFETY: the caller vouches for the memory.
        unsafe { Self::with_access(&device.domain, base, len, Access::Remote) }
    }

    /// # Safety
    /// As for `new`.
    unsafe fn with_access(
        domain: &Arc<Domain>,
        base: *mut u8,
        len: usize,
        access: Access,
    ) -> Result<Self> {
        let Opened { library, name, limits, .. } = &domain.opened;
        if len as u64 > limits.max_mr_size {
            return Err(error!(
                Unsupported,
                "{name} registers at most {} bytes at once", limits.max_mr_size
            ));
        }
        let access = match access {
            Access::Local => sys::ACCESS_LOCAL_WRITE,
            Access::Remote => domain.remote_access(),
        };
        let attempt = format!("register {len} bytes");
        // SAFETY: the domain is alive, and the caller vouches for the memory.
        let mr =
            NonNull::new(unsafe { (library.reg_mr)(domain.pd.as_ptr(), base.cast(), len, access) });
        let mr = mr.ok_or_else(|| domain.refusal(&attempt))?;
        domain.registrations.fetch_add(1, Relaxed);
        Ok(Self { mr, domain: domain.clone() })
    }

    pub(crate) fn domain(&self) -> u32 {
        self.domain.number
    }

    pub(crate) fn local_key(&self) -> u32 {
        // SAFETY: the record is valid until it is deregistered.
        unsafe { self.mr.as_ref().lkey }
    }

    pub(crate) fn remote_key(&self) -> u32 {
        // SAFETY: the record is valid until it is deregistered.
        unsafe { self.mr.as_ref().rkey }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: this is the record's only owner.
        unsafe { (self.domain.opened.library.dereg_mr)(self.mr.as_ptr()) };
        self.domain.registrations.fetch_sub(1, Relaxed);
    }
}

/// Registered memory of a queue pair's own.
pub(super) struct Scratch {
    // Declared first, so that the NIC lets go before the memory is unmapped.
    pub registration: Registration,
    pub memory: Mapping,
}

impl Scratch {
    pub fn new(domain: &Arc<Domain>, len: usize, access: Access) -> Result<Self> {
        let (memory, _) = Mapping::create("yonder-staging", len)?;
        // SAFETY: the registration is dropped first, and the memory is only used through raw pointers.
        let registration =
            unsafe { Registration::with_access(domain, memory.base(), len, access)? };
        Ok(Self { registration, memory })
    }

    /// Names `len` bytes at `start` to the NIC.
    pub fn range(&self, start: usize, len: usize) -> sys::Sge {
        assert!(start + len <= self.memory.size());
        let addr = (self.memory.base().expose_provenance() + start) as u64;
        sys::Sge { addr, length: len as u32, lkey: self.registration.local_key() }
    }

    pub fn read<T: zerocopy::FromBytes>(&self, start: usize) -> T {
        assert!(start + size_of::<T>() <= self.memory.size());
        // SAFETY: the range is inside the mapping, and any bytes are a valid `T`.
        unsafe { self.memory.base().add(start).cast::<T>().read_unaligned() }
    }

    pub fn write<T: zerocopy::IntoBytes>(&self, start: usize, value: T) {
        assert!(start + size_of::<T>() <= self.memory.size());
        // SAFETY: the range is inside the mapping, to which no reference exists.
        unsafe { self.memory.base().add(start).cast::<T>().write_unaligned(value) }
    }
}
