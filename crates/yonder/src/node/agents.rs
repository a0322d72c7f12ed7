//! The clients that a node runs itself: to fill and copy where the bytes are, and to move them.
//!
//! Each acts for one tenant, so it has that tenant's permissions and limits.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use yonder_fabric::memory::Key;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use super::opening::PATIENCE;
use super::shared::Shared;
use crate::directory::LEASE;
use crate::lifecycle::{Holding, Place, Record, Spec};
use crate::protocol::{Commission, NodeRef};
use crate::{Access, Client, ClientId, Region};

/// The most bytes that a fill or copy has in hand at once.
const CHUNK_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Agents {
    clients: Mutex<HashMap<Arc<str>, Client>>,
    /// For whom each commission under way is.
    principals: Mutex<Vec<ClientId>>,
    ended: Condvar,
}

/// A commission that has been taken on, and may have effects until this is dropped.
pub struct Engagement(Arc<Shared>, ClientId);

impl Drop for Engagement {
    fn drop(&mut self) {
        let mut principals = self.0.agents.principals.lock();
        principals
            .iter()
            .position(|client| *client == self.1)
            .map(|place| principals.swap_remove(place));
        self.0.agents.ended.notify_all();
    }
}

impl Agents {
    /// Waits briefly for the end of the commissions of a client, or of the node that it stands for.
    pub fn await_end(&self, client: ClientId) -> Result<()> {
        let is_theirs = |other: &ClientId| {
            other.node == client.node && [0, other.number].contains(&client.number)
        };
        let waited = self.ended.wait_while_for(
            &mut self.principals.lock(),
            |all| all.iter().any(is_theirs),
            PATIENCE / 5,
        );
        if waited.timed_out() {
            Err(error!(TimedOut, "a fill or copy of its is still under way"))
        } else {
            Ok(())
        }
    }

    /// They keep the node alive, so it lets them go when it stops or starts over.
    pub fn dismiss(&self) {
        let clients = std::mem::take(&mut *self.clients.lock());
        drop(clients);
    }
}

impl Shared {
    pub fn engage(self: &Arc<Self>, client: ClientId) -> Engagement {
        self.agents.principals.lock().push(client);
        Engagement(self.clone(), client)
    }

    pub(super) fn agent(self: &Arc<Self>, tenant: &Arc<str>) -> Client {
        let mut clients = self.agents.clients.lock();
        let known = clients.remove(tenant).filter(|client| client.core.switchboard.check().is_ok());
        let client = known.unwrap_or_else(|| Client::embedded(self, None, tenant.clone()));
        clients.extend(
            (!self.stopped.load(std::sync::atomic::Ordering::Relaxed))
                .then(|| (tenant.clone(), client.clone())),
        );
        client
    }

    /// Answers through `answer`, and then waits out whatever it had to give up on.
    pub fn carry_out(self: &Arc<Self>, commission: Commission, answer: impl FnOnce(Result<()>)) {
        let Commission { client, record, range, aim, timeout } = commission;
        if range.start > range.end {
            return answer(Err(error!(OutOfRange, "the range {range:?} ends before it starts")));
        }
        let agent = self.agent(&client.tenant).with_timeout(timeout.mul_f32(0.9));
        let deadline = agent.deadline();
        let outcome = agent
            .open_record(record, if aim.is_ok() { Access::Read } else { Access::Write })
            .and_then(|region| match aim {
                Err(byte) => fill(&region, range, byte, deadline),
                Ok((to, offset)) => {
                    copy(&region, range, &agent.open_record(to, Access::Write)?, offset, deadline)
                }
            });
        let is_open = outcome.as_ref().is_err_and(crate::Error::may_have_happened);
        answer(outcome);
        while is_open
            && agent
                .with_timeout(LEASE)
                .settle()
                .is_err_and(|cause| cause.kind() == crate::ErrorKind::TimedOut)
        {}
    }

    /// Writes all of one of this node's extents at an offset of another node's.
    pub fn copy_extent(
        self: &Arc<Self>,
        spec: &Spec,
        from: Key,
        holder: NodeRef,
        place: Place,
        offset: u64,
    ) -> Result<()> {
        let (block, range) = self
            .storage
            .extents
            .block(from)
            .ok_or_else(|| error!(Stale, "the region has been freed"))?;
        let holdings =
            vec![Holding { start: 0, len: place.len, epoch: 0, holder, place, offset: 0 }];
        // Like lent memory it has the id 0, so that a failure isn't taken for a move.
        let spec = Arc::new(Spec {
            id: crate::protocol::RegionId([0; 16]),
            name: None,
            size: place.len,
            ..spec.clone()
        });
        let room = self.agent(&spec.tenant).with_timeout(LEASE).open_record(
            Arc::new(Record { spec, holdings, rights: Default::default() }),
            Access::Write,
        )?;
        // SAFETY: the range is inside the block, which is kept until the write has returned.
        unsafe {
            room.write_raw(
                offset,
                block.base().add(range.start as usize),
                (range.end - range.start) as usize,
            )
        }
    }
}

/// Runs `step` on each chunk of a range, by its offset there and its length.
fn in_chunks(
    len: u64,
    backwards: bool,
    deadline: Deadline,
    mut step: impl FnMut(u64, usize) -> Result<()>,
) -> Result<()> {
    let count = len.div_ceil(CHUNK_BYTES);
    for done in 0..count {
        let start = if backwards { count - 1 - done } else { done } * CHUNK_BYTES;
        let outcome = if deadline.passed() {
            Err(error!(TimedOut, "the deadline passed"))
        } else {
            step(start, CHUNK_BYTES.min(len - start) as usize)
        };
        outcome.map_err(|cause| if done > 0 { cause.uncertain(true) } else { cause })?;
    }
    Ok(())
}

fn fill(region: &Region, range: std::ops::Range<u64>, byte: u8, deadline: Deadline) -> Result<()> {
    let (len, bytes) =
        (range.end - range.start, vec![byte; CHUNK_BYTES.min(range.end - range.start) as usize]);
    in_chunks(len, false, deadline, |start, len| region.write(range.start + start, &bytes[..len]))
}

fn copy(
    from: &Region,
    range: std::ops::Range<u64>,
    to: &Region,
    offset: u64,
    deadline: Deadline,
) -> Result<()> {
    let (len, mut bytes) =
        (range.end - range.start, vec![0; CHUNK_BYTES.min(range.end - range.start) as usize]);
    in_chunks(len, offset > range.start, deadline, |start, len| {
        from.read(range.start + start, &mut bytes[..len])
            .map_err(|cause| cause.uncertain(false))?;
        to.write(offset.saturating_add(start), &bytes[..len])
    })
}
