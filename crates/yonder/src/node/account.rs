//! One client at its node, embedded or attached: what it may ask, and what ends with it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use yonder_fabric::memory::{Block, Key};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Error, ErrorKind, Result, error};

use super::control::Event;
use super::life::{Contact, Life};
use super::session::Session;
use super::shared::Shared;
use super::way::agree;
use crate::lifecycle::{Description, Plan, Record, Spec};
use crate::protocol::{DirectoryRequest, LinkRequest, NodeRef, RegionId, RegionRequest};
use crate::{RegionOptions, names};

pub const RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// How long to wait for one holder while another could answer instead.
const HOLDER_PATIENCE: Duration = Duration::from_secs(1);

pub struct Account {
    pub shared: Arc<Shared>,
    pub tenant: Arc<str>,
    pub life: Arc<Life>,
    /// Whether it is the node's own client, which keeps its locks.
    pub is_warden: bool,
}

impl Account {
    pub fn new(shared: Arc<Shared>, tenant: Arc<str>, contact: Arc<dyn Contact>) -> Self {
        Self { life: shared.start_life(tenant.clone(), contact), shared, tenant, is_warden: false }
    }

    /// The pass under which this client maps the pools of a session's node.
    pub fn pass(&self, session: &Session, deadline: Deadline) -> Result<Key> {
        let holder = &session.peer.node;
        let mut state = self.life.state.lock();
        self.life.check()?;
        let index = state.passes.iter().position(|known| known.0 == *holder).unwrap_or_else(|| {
            state.passes.push((holder.clone(), None));
            state.passes.len() - 1
        });
        if let Some(pass) = state.passes[index].1 {
            return Ok(pass);
        }
        drop(state);
        let pass = session.ask(LinkRequest::Pass(self.life.party.clone()), deadline)?;
        self.life.state.lock().passes[index].1 = Some(pass);
        // The client's end may have been to the holder before this request was.
        self.life.check().map(|()| pass)
    }

    pub fn create(
        &self,
        size: u64,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<Arc<Record>> {
        options.check()?;
        self.shared.refresh_roster(deadline);
        let plan = options
            .on
            .as_deref()
            .map_or_else(|| self.fill(size), |names| self.stripe(names, size))?;
        self.carry_out(RegionId(yonder_fabric::random()), size, options, plan, deadline)
    }

    /// Makes the region `id` of memory on this node.
    pub fn adopt(
        &self,
        id: RegionId,
        block: Arc<Block>,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<Arc<Record>> {
        options.check()?;
        if options.on.is_some() {
            return Err(error!(
                InvalidInput,
                "existing memory stays on its own node, so `on` cannot be set"
            ));
        }
        let (offers, size) = (&self.shared.storage.offers, block.size());
        offers.lock().insert(id, block);
        let record = self.carry_out(id, size, options, Plan::Adopt(self.shared.node()), deadline);
        offers.lock().remove(&id);
        record
    }

    /// Has this node drop its part of a region, whatever the state of the cluster.
    pub fn retract(&self, id: RegionId) {
        self.shared.send(Event::Retract(id));
    }

    fn carry_out(
        &self,
        id: RegionId,
        size: u64,
        options: &RegionOptions,
        plan: Plan,
        deadline: Deadline,
    ) -> Result<Arc<Record>> {
        let tied_to = (options.tied || options.name.is_none()).then_some(self.life.party.id);
        let nodes = plan.nodes();
        let mut state = self.life.state.lock();
        self.life.check()?;
        if tied_to.is_some() {
            let new: Vec<_> =
                nodes.iter().filter(|node| !state.tied_at.contains(node)).cloned().collect();
            state.tied_at.extend(new);
        }
        drop(state);
        let (tenant, name) = (self.tenant.clone(), options.name.as_deref().map(Into::into));
        let spec = Arc::new(Spec { id, tenant, name, size, atomics: options.atomics, tied_to });
        let record = self.shared.ask(&nodes[0], RegionRequest::Create(spec, plan), deadline);
        let is_unknown =
            options.name.is_none() && record.as_ref().is_err_and(Error::may_have_happened);
        if is_unknown || (tied_to.is_some() && self.life.check().is_err()) {
            // Nobody could ever open it, or its client's end came too early to free it.
            self.shared.send(Event::CleanUp(RegionRequest::Drop(id), nodes));
        }
        record
    }

    fn stripe(&self, names: &[String], size: u64) -> Result<Plan> {
        let roster = self.shared.roster.read();
        let members: Vec<_> = names.iter().map(|name| roster.named(name)).collect::<Result<_>>()?;
        let limit =
            members.iter().fold(0, |sum: u64, member| sum.saturating_add(member.memory_limit));
        if size > limit {
            let names = names.join(", ");
            return Err(error!(
                OutOfMemory,
                "not enough memory: {size} bytes are needed, and the limit on {names} is {limit}; raise --memory"
            ));
        }
        Ok(Plan::Stripe(members.into_iter().map(|member| member.node.clone()).collect()))
    }

    fn fill(&self, size: u64) -> Result<Plan> {
        let roster = self.shared.roster.read();
        let mut members: Vec<_> = roster
            .up()
            .filter(|member| !member.guest && (member.memory_limit > 0 || size == 0))
            .collect();
        if members.is_empty() {
            return Err(error!(
                OutOfMemory,
                "no node that is up has memory for regions; start one with --memory"
            ));
        }
        // With none that this node can use, the attempt goes on and fails with the reason.
        let usable = |member: &&crate::protocol::Member| {
            agree(self.shared.options.transport, member.transport).is_some()
        };
        if members.iter().any(usable) {
            members.retain(usable);
        }
        members.sort_by_key(|member| {
            (
                Reverse(member.memory_limit.saturating_sub(member.load.memory_used)),
                &member.node.name,
            )
        });
        Ok(Plan::Fill(
            members.into_iter().map(|member| (member.node.clone(), member.memory_limit)).collect(),
        ))
    }

    pub fn open(&self, name: &str, deadline: Deadline) -> Result<Arc<Record>> {
        let (id, holders) = self.look_up(name, deadline)?;
        let mut failure = missing();
        for (index, holder) in holders.iter().enumerate() {
            let deadline =
                if index + 1 < holders.len() { deadline.within(HOLDER_PATIENCE) } else { deadline };
            match self.shared.ask(holder, RegionRequest::Describe(id), deadline) {
                Ok(record) => return Ok(record),
                // It is being created or freed.
                Err(cause) if cause.kind() == ErrorKind::Stale => return Err(missing()),
                Err(cause) => failure = cause.uncertain(false),
            }
        }
        Err(failure)
    }

    pub fn free_named(&self, name: &str, deadline: Deadline) -> Result<()> {
        let (id, holders) = self.look_up(name, deadline)?;
        self.free_at(id, &holders, deadline)
            .map_err(|cause| if cause.kind() == ErrorKind::Stale { missing() } else { cause })
    }

    pub fn free(&self, region: &Description, deadline: Deadline) -> Result<()> {
        self.free_at(region.spec.id, &region.holders, deadline)
    }

    /// Ends a handle, and with it a region that has no name.
    pub fn close(&self, record: &Record, deadline: Deadline) {
        let (region, is_parcel) =
            (&record.description, record.places.iter().any(|place| place.key.is_parcel()));
        if region.spec.name.is_none() && !is_parcel {
            // What fails here is freed when the client ends.
            let _ = self.free(region, deadline);
        }
    }

    fn free_at(&self, id: RegionId, holders: &[NodeRef], deadline: Deadline) -> Result<()> {
        self.life.check()?;
        let (mut failure, mut uncertain) = (missing(), false);
        for holder in holders {
            match self.shared.ask(holder, RegionRequest::Free(id), deadline) {
                Err(cause) => {
                    (uncertain, failure) = (uncertain || cause.may_have_happened(), cause)
                }
                done => return done,
            }
        }
        Err(failure.uncertain(uncertain))
    }

    fn look_up(&self, name: &str, deadline: Deadline) -> Result<(RegionId, Vec<NodeRef>)> {
        self.life.check()?;
        let request = DirectoryRequest::Lookup(names::full_name(&self.tenant, name)?);
        self.consult::<Option<_>>(request, deadline)?.ok_or_else(missing)
    }
}

fn missing() -> Error {
    error!(NotFound, "no region has that name")
}

impl Drop for Account {
    fn drop(&mut self) {
        self.shared.end_life(&self.life);
    }
}
