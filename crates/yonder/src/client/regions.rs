//! A client's calls that make, find and free regions.

use std::sync::Arc;

use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, ErrorKind, Result, error};

use super::backend::Backend;
use super::{Buffer, Client, Opened, embedded};
use crate::lifecycle::{Description, Record};
use crate::node::Opening;
use crate::protocol::PAGE_LEN;
use crate::{Access, Backoff, Failure, Region, RegionInfo, RegionOptions, names};

impl Client {
    /// Creates a named region of `size` zeros, wherever there is most room.
    pub fn create(&self, name: &str, size: u64) -> Result<Region> {
        self.create_with(size, &RegionOptions::named(name))
    }

    /// Creates a region of `size` zeros. The memory counts against its nodes' limits from now on.
    pub fn create_with(&self, size: u64, options: &RegionOptions) -> Result<Region> {
        self.make(options, |backend, deadline| backend.create(size, options, deadline))
    }

    /// Opens this tenant's region `NAME`, or another's `TENANT/NAME` that it has been granted.
    pub fn open(&self, name: &str) -> Result<Region> {
        names::any_full_name(self.tenant(), name)?;
        let deadline = self.deadline();
        let region = self.backend().open(name, deadline).map(|opened| self.handle(opened));
        let region = region.and_then(|region| region.connect(deadline));
        region.context(format_args!("cannot open region {name:?}"))
    }

    /// Opens the region that `options` name, and creates it first if there is none. Clients that race
    /// all get the same one. A region of another size gives [`AlreadyExists`](ErrorKind::AlreadyExists),
    /// and the other options count only for a new one.
    pub fn open_or_create(&self, size: u64, options: &RegionOptions) -> Result<Region> {
        let Some(name) = &options.name else {
            return Err(error!(InvalidInput, "cannot open a region that has no name"));
        };
        let mut backoff = Backoff::new(self.timeout);
        loop {
            match self.create_with(size, options) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                created => return created,
            }
            match self.open(name) {
                // Another's creation takes the name first, and can still fail.
                Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::Stale) => {}
                Ok(region) if region.size() != size => {
                    let found = region.size();
                    return Err(error!(
                        AlreadyExists,
                        "region {name:?} has {found} bytes, not {size}"
                    ));
                }
                opened => return opened,
            }
            if !backoff.pause()? {
                return Err(error!(TimedOut, "another's creation of {name:?} has not finished"));
            }
        }
    }

    /// Frees a region. Once this returns, every handle of it is stale and its name is free. Only a
    /// master may.
    pub fn free(&self, name: &str) -> Result<()> {
        names::any_full_name(self.tenant(), name)?;
        self.core
            .backend
            .free(name, self.deadline())
            .context(format_args!("cannot free region {name:?}"))
    }

    /// This tenant's regions and those granted to it, by name, with those that have none first.
    pub fn regions(&self) -> Result<Vec<RegionInfo>> {
        let (mut regions, mut after) = (vec![], None);
        loop {
            let page =
                self.core.backend.list(after, self.deadline()).context("cannot list regions")?;
            after = page.get(PAGE_LEN - 1).map(|last| last.0);
            regions.extend(page.into_iter().map(|(_, region)| region));
            if after.is_none() {
                regions.sort_by(|a, b| (&a.name, &a.tenant).cmp(&(&b.name, &b.tenant)));
                return Ok(regions);
            }
        }
    }

    /// Takes `len` zeros from the pools of this client's node, against whose limit they count.
    pub fn buffer(&self, len: usize) -> Result<Buffer> {
        self.backend().buffer(len, self.deadline()).context("cannot make a buffer")
    }

    /// Turns one of this client's buffers into a region on its node, without a copy.
    pub fn publish(
        &self,
        buffer: Buffer,
        options: &RegionOptions,
    ) -> Result<Region, Failure<Buffer>> {
        match self.make(options, |backend, deadline| backend.publish(&buffer, options, deadline)) {
            Ok(region) => Ok(region),
            Err(error) => {
                Err(Failure { value: (!error.may_have_happened()).then_some(buffer), error })
            }
        }
    }

    /// Makes a region of memory that this program owns. Only an embedded client can.
    ///
    /// The region is freed when the last clone of the returned handle is dropped, which waits until
    /// no peer can touch the memory any more. Such memory cannot be mapped, so peers on this host
    /// reach it by verbs or TCP. On verbs it costs a registration of its own.
    ///
    /// # Safety
    /// `memory` must be valid for reads and writes of `len` bytes until this call has failed, or
    /// the handle and all its pending operations are dropped and settled. Meanwhile peers may read
    /// and write it at any time, so the program must hold no Rust reference to it.
    pub unsafe fn expose(
        &self,
        memory: *mut u8,
        len: usize,
        options: &RegionOptions,
    ) -> Result<Region> {
        if memory.is_null() {
            return Err(error!(InvalidInput, "a null pointer cannot be exposed"));
        }
        if !memory.addr().is_multiple_of(8) {
            return Err(error!(
                Misaligned,
                "exposed memory must be aligned to 8 bytes, and {memory:p} is not"
            ));
        }
        let options = options.clone().tied_to_client();
        // SAFETY: the caller vouches for the memory.
        self.make(&options, |backend, deadline| unsafe {
            backend.expose(memory, len, &options, deadline)
        })
    }

    /// A handle for one of the node's own clients, on a node's word.
    pub(crate) fn open_record(&self, record: Arc<Record>, needed: Access) -> Result<Region> {
        let embedded = (self.backend() as Arc<dyn std::any::Any + Send + Sync>)
            .downcast::<embedded::Embedded>();
        let embedded =
            embedded.map_err(|_| error!(Unsupported, "only a node's own client takes records"))?;
        let (is_granted, opening) =
            (record.access_of(self.tenant()) >= Some(needed), Opening::new(record, false));
        if !is_granted {
            // The tenant may have been granted it again since.
            embedded.account.locate(&opening, 0, self.deadline())?.check(self.tenant(), needed)?;
        }
        embedded.opened(opening, None).map(|opened| self.handle(opened))
    }

    pub(super) fn handle(&self, opened: (Opened, Description)) -> Region {
        Region::new(self.core.clone(), opened, self.timeout)
    }

    /// Creates a region, and takes it back if this client could never reach it.
    pub(super) fn make(
        &self,
        options: &RegionOptions,
        create: impl FnOnce(Arc<dyn Backend>, Deadline) -> Result<(Opened, Description)>,
    ) -> Result<Region> {
        options.check()?;
        let deadline = self.deadline();
        let made = create(self.backend(), deadline).and_then(|opened| {
            let region = self.handle(opened);
            region.clone().connect(deadline).map_err(|cause| {
                let remains = region.free().is_err_and(|cause| cause.kind() != ErrorKind::Stale);
                cause.uncertain(remains)
            })
        });
        match &options.name {
            Some(name) => made.context(format_args!("cannot create region {name:?}")),
            None => made.context("cannot create a region"),
        }
    }
}
