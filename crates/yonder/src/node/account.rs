//! One client at its node, embedded or attached: what it may ask, and what ends with it.

use std::cmp::Reverse;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use yonder_fabric::memory::{Block, Key};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Error, ErrorKind, Result, error};

use super::control::Event;
use super::life::{Contact, Life};
use super::opening::{Opening, PATIENCE};
use super::session::Session;
use super::shared::Shared;
use super::tenancy::{Line, Quota, Tenant};
use super::way::agree;
use crate::lifecycle::{Plan, Record, Spec};
use crate::protocol::{DirectoryRequest, LinkRequest, Member, NodeRef, RegionId, RegionRequest};
use crate::{Access, RegionOptions, names};

pub const RETRY_INTERVAL: Duration = Duration::from_millis(50);

pub struct Account {
    pub shared: Arc<Shared>,
    pub tenant: Arc<str>,
    /// The node's state for that tenant.
    pub entry: Arc<Tenant>,
    pub life: Arc<Life>,
}

impl Account {
    /// `is_own` marks a client that the node runs itself.
    pub fn new(
        shared: Arc<Shared>,
        tenant: Arc<str>,
        contact: Arc<dyn Contact>,
        is_own: bool,
    ) -> Self {
        let entry = shared.tenant_named(&tenant);
        Self { life: shared.start_life(entry.clone(), contact, is_own), shared, tenant, entry }
    }

    pub fn line(&self, event: &'static str) -> Line {
        self.entry.line(event, Some(self.life.party.id))
    }

    pub fn log(&self, line: Line) {
        self.entry.audit.log(line);
    }

    /// Counts and logs an outcome, if it is a refusal.
    pub fn note<T>(&self, outcome: Result<T>, about: impl FnOnce(Line) -> Line) -> Result<T> {
        self.entry.note(Some(self.life.party.id), outcome, about)
    }

    /// The pass under which this client maps the pools of a session's node.
    pub fn pass(&self, session: &Session, deadline: Deadline) -> Result<Key> {
        let holder = &session.peer.node;
        if let Some(pass) = self.life.note_agent(holder)? {
            return Ok(pass);
        }
        let pass = session.ask(LinkRequest::Pass(self.life.party.clone()), deadline)?;
        self.life.set_pass(holder, pass).map(|()| pass).inspect_err(|_| {
            // The client's end may have been to the holder before this request was.
            session.connection.ask_then(LinkRequest::Bar(self.life.party.id).into(), vec![], drop);
        })
    }

    pub fn buffer(&self, len: u64) -> Result<Arc<Block>> {
        self.life.check()?;
        self.note(self.shared.allocate_buffer(&self.tenant, len), |line| line)
    }

    pub fn create(
        &self,
        size: u64,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<Opening> {
        options.check()?;
        self.shared.refresh_roster(deadline);
        let plan = match &options.on {
            Some(names) => self.stripe(names, size, options.durable)?,
            None => self.fill(options.durable)?,
        };
        self.carry_out(RegionId(yonder_fabric::random()), size, options, plan, deadline)
    }

    /// Makes the region `id` of memory on this node.
    pub fn adopt(
        &self,
        id: RegionId,
        block: Arc<Block>,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<Opening> {
        options.check()?;
        if options.durable {
            return Err(error!(InvalidInput, "existing memory cannot become durable; copy it"));
        }
        if options.on.is_some() {
            return Err(error!(
                InvalidInput,
                "existing memory stays on its own node, so `on` cannot be set"
            ));
        }
        let (offers, size) = (&self.shared.storage.offers, block.size());
        offers.lock().insert(id, block);
        let opening = self.carry_out(id, size, options, Plan::Adopt(self.shared.node()), deadline);
        offers.lock().remove(&id);
        opening
    }

    /// Makes a region of pages of a client's own memory file.
    pub fn share(
        &self,
        file: OwnedFd,
        range: Range<u64>,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<Opening> {
        self.life.check()?;
        let pools = &self.shared.storage.pools;
        let block = self
            .entry
            .take(Quota::Descriptors)
            .and_then(|counted| pools.adopt(&self.tenant, file, range, counted));
        let (block, options) = (self.note(block, |line| line)?, options.clone().tied_to_client());
        self.adopt(RegionId(yonder_fabric::random()), Arc::new(block), &options, deadline)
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
    ) -> Result<Opening> {
        let (tied_to, nodes) =
            ((options.tied || options.name.is_none()).then_some(self.life.party.id), plan.nodes());
        self.life.note_ties(if tied_to.is_some() { &nodes } else { &[] })?;
        let (tenant, name) = (self.tenant.clone(), options.name.as_deref().map(Into::into));
        let RegionOptions { atomics, durable, .. } = *options;
        let spec = Arc::new(Spec { id, tenant, name, size, atomics, tied_to, durable });
        let record =
            self.shared.ask(&nodes[0], RegionRequest::Create(spec.clone(), plan), deadline);
        let is_unknown =
            options.name.is_none() && record.as_ref().is_err_and(Error::may_have_happened);
        if is_unknown || (tied_to.is_some() && self.life.check().is_err()) {
            // Nobody could ever open it, or its client's end came too early to free it.
            self.shared.send(Event::CleanUp(RegionRequest::Drop(id), nodes));
        }
        let about = |line| Line { region: Some(spec.label()), len: Some(size), ..line };
        let record = self.note(record, about)?;
        self.log(about(self.line("create")));
        Ok(Opening::new(record, options.name.is_none()))
    }

    fn stripe(&self, names: &[String], size: u64, durable: bool) -> Result<Plan> {
        let roster = self.shared.roster.read();
        let members: Vec<_> = names.iter().map(|name| roster.named(name)).collect::<Result<_>>()?;
        if let Some(member) = members.iter().find(|member| durable && !member.has_data) {
            return Err(super::durable::no_data(&member.node.name));
        }
        let limit =
            members.iter().fold(0, |sum: u64, member| sum.saturating_add(member.memory_limit));
        if size > limit {
            let names = names.join(", ");
            return Err(error!(
                OutOfMemory,
                "not enough memory: {size} bytes are needed, and the limit on {names} is {limit}; raise --memory"
            ));
        }
        members.iter().try_for_each(|member| self.check_host(member))?;
        Ok(Plan::Stripe(members.into_iter().map(|member| member.node.clone()).collect()))
    }

    /// A guest is some program's own process, and has no quotas to defend its memory with.
    pub(super) fn check_host(&self, member: &Member) -> Result<()> {
        let allowed = if member.guest { self.check_operator() } else { Ok(()) };
        self.note(
            yonder_fabric::Context::context(
                allowed,
                format_args!("node {} is a guest", member.node.name),
            ),
            |line| line,
        )
    }

    fn fill(&self, durable: bool) -> Result<Plan> {
        let roster = self.shared.roster.read();
        let mut members: Vec<_> = roster
            .up()
            .filter(|member| !member.guest && member.memory_limit > 0 && !member.load.draining)
            .collect();
        if members.is_empty() {
            return Err(error!(
                OutOfMemory,
                "no node that is up and not drained has memory for regions; start one with --memory"
            ));
        }
        members.retain(|member| member.has_data || !durable);
        if members.is_empty() {
            return Err(error!(
                Unsupported,
                "no node can hold durable regions; start one with --data"
            ));
        }
        // With none that this node can use, the attempt goes on and fails with the reason.
        let usable =
            |member: &&Member| agree(self.shared.options.transport, member.transport).is_some();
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

    pub fn open(&self, name: &str, deadline: Deadline) -> Result<Opening> {
        let record = self.find(name, Access::Read, deadline)?;
        self.log(Line { region: Some(record.spec.label()), ..self.line("open") });
        Ok(Opening::new(record, false))
    }

    pub fn free_named(&self, name: &str, deadline: Deadline) -> Result<()> {
        let record = self.find(name, Access::Master, deadline)?;
        let about = |line| Line { region: Some(record.spec.label()), ..line };
        let freed = self.note(self.free(&Opening::new(record.clone(), false), deadline), about);
        freed.map_err(|cause| if cause.kind() == ErrorKind::Stale { missing() } else { cause })
    }

    /// Ends a handle, and with it a region that has no name.
    pub fn close(&self, opening: &Opening, deadline: Deadline) {
        if opening.owns_region {
            // What fails here is freed when the client ends.
            let _ = self.free(opening, deadline);
        }
    }

    fn find(&self, name: &str, needed: Access, deadline: Deadline) -> Result<Arc<Record>> {
        self.life.check()?;
        let name = names::any_full_name(&self.tenant, name)?;
        let (id, holders) = self
            .consult::<Option<(RegionId, Vec<NodeRef>)>>(
                DirectoryRequest::Lookup(name.clone()),
                deadline,
            )?
            .ok_or_else(missing)?;
        let mut failure = missing();
        for (index, holder) in holders.iter().enumerate() {
            let deadline =
                if index + 1 < holders.len() { deadline.within(PATIENCE) } else { deadline };
            match self.shared.ask::<Arc<Record>>(holder, RegionRequest::Describe(id), deadline) {
                Ok(mut record) => {
                    if record.spec.durable && holders.len() > 1 {
                        record = self.gather(&record, &holders[index + 1..], deadline).0;
                    }
                    return self
                        .note(record.check(&self.tenant, needed), |line| Line {
                            region: Some(name),
                            ..line
                        })
                        .map(|_| record);
                }
                // It is being created, moved or freed.
                Err(cause) if cause.kind() == ErrorKind::Stale => {}
                Err(cause) => failure = cause.uncertain(false),
            }
        }
        Err(failure)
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
