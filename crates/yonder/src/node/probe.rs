//! Memory that peers write and read back to test their link. It counts against no limit, so a node that
//! holds no regions has it too.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use yonder_fabric::memory::{Pool, Pools};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use super::shared::Shared;
use crate::lifecycle::{Holding, Place, Record, Spec};
use crate::protocol::{LinkRequest, Location, NodeRef, Parcel, RegionId};
use crate::{Access, Atomics, Placement};

/// More than one packet at any MTU.
pub const PROBE_BYTES: usize = 8 << 10;
/// Peers get these in turn, so that those which test at once don't overwrite each other.
const PLACES: usize = 16;

/// Made on first use, and kept for good.
#[derive(Default)]
pub struct ProbeMemory(Mutex<Option<Places>>);

struct Places {
    pool: Arc<Pool>,
    parcels: Vec<Parcel>,
}

impl ProbeMemory {
    pub fn pool(&self, id: u64) -> Option<Arc<Pool>> {
        self.0.lock().as_ref().map(|places| places.pool.clone()).filter(|pool| pool.id() == id)
    }
}

impl Shared {
    pub fn offer_probe(&self) -> Result<Parcel> {
        let mut places = self.probe.0.lock();
        let Places { parcels, .. } = match &mut *places {
            Some(places) => places,
            none => none.insert(self.make_places()?),
        };
        parcels.rotate_left(1);
        Ok(parcels[0])
    }

    fn make_places(&self) -> Result<Places> {
        let (len, size) = (PROBE_BYTES as u64, (PLACES * PROBE_BYTES) as u64);
        let block = Arc::new(Pools::new(size, self.tenant.clone()).allocate(&self.tenant, size)?);
        let parcel = |start| {
            let key =
                self.storage.extents.install_parcel(block.clone(), start..start + len, true)?;
            let location = Location { pool: block.pool().id(), offset: block.offset() + start };
            Ok(Parcel { key, len, location: Some(location) })
        };
        let parcels = (0..size).step_by(PROBE_BYTES).map(parcel).collect::<Result<_>>()?;
        Ok(Places { pool: block.pool().clone(), parcels })
    }

    /// Writes to a peer and reads that back, as any client would. Says by which link, and how long
    /// the read took.
    pub fn probe(
        self: &Arc<Self>,
        peer: &NodeRef,
        deadline: Deadline,
    ) -> Result<(Placement, Duration)> {
        let Parcel { key, len, location } = self.ask(peer, LinkRequest::Probe, deadline)?;
        let (id, tenant) = (RegionId([0; 16]), self.tenant.clone());
        let spec = Spec {
            id,
            tenant,
            name: None,
            size: len,
            atomics: Atomics::Cpu,
            tied_to: None,
            durable: false,
        };
        let (holder, place) = (peer.clone(), Place { key, len, location });
        let holdings = vec![Holding { start: 0, len, epoch: 0, holder, place, offset: 0 }];
        let record = Record { spec: Arc::new(spec), holdings, rights: Default::default() };
        let agent = self.agent(&self.tenant).with_timeout(deadline.left());
        let region = agent.open_record(Arc::new(record), Access::Write)?;

        let sent = yonder_fabric::random::<256>().repeat(PROBE_BYTES / 256);
        region.write(0, &sent)?;
        let (mut back, start) = (vec![0; PROBE_BYTES], Instant::now());
        region.with_timeout(deadline.left()).read(0, &mut back)?;
        let took = start.elapsed();
        if back != sent {
            return Err(error!(Io, "the bytes that came back are not those that were written"));
        }
        Ok((region.known_placement().remove(0), took))
    }
}
