//! What a client does with regions. A handle is its copy of the record. It models
//! `node/account.rs`, `node/opening.rs` and `node/deeds.rs`.

use std::sync::Arc;
use std::time::Duration;

use yonder_fabric::{Error, ErrorKind, Result, error};

use super::clients::{Client, GUEST, TENANT};
use super::lives::{add_new, is_silence};
use super::memory::{CELL, Meant, Work, cells};
use super::network::Ask;
use crate::lifecycle::{Plan, Record, Spec};
use crate::protocol::{DirectoryRequest, FullName, NodeRef, RegionId, RegionRequest, Reply};
use crate::{Access, Atomics};

const PATIENCE: Duration = Duration::from_secs(1);

impl Client<'_> {
    pub fn daemons(&self) -> Vec<NodeRef> {
        self.thread.world().known_members(self.thread.pid, |member| !member.guest)
    }

    async fn ask<T>(&self, node: &NodeRef, request: RegionRequest, deadline: Duration) -> Result<T>
    where
        T: TryFrom<Reply, Error = Error>,
    {
        self.thread.ask(node, Ask::Region(request), deadline).await
    }

    pub async fn create(&self, name: &str) -> Result<Record> {
        self.count("operation: create");
        let (pid, deadline) = (self.thread.pid, self.deadline());
        self.thread.refresh_roster(deadline).await;
        let (size, plan) = self.plan()?;
        let (name, nodes) = ((self.draw(4) > 0).then(|| name.into()), plan.nodes());
        let tied_to = (name.is_none() || self.draw(4) == 0).then_some(self.id);
        let spec = self.thread.with(|world| {
            let ties = &mut world.life(pid, self.id)?.tied_at;
            nodes.iter().filter(|_| tied_to.is_some()).for_each(|node| add_new(ties, node));
            let id = RegionId((world.oracle.regions.len() as u128 + 1).to_be_bytes());
            let (tenant, atomics) = (TENANT.into(), Atomics::Cpu);
            Ok::<_, Error>(world.note_region(Spec {
                id,
                tenant,
                name,
                size,
                atomics,
                tied_to,
                durable: false,
            }))
        })?;
        let create = RegionRequest::Create(spec.clone(), plan);
        let record = self.ask::<Arc<Record>>(&nodes[0], create, deadline).await;
        let is_unknown =
            spec.name.is_none() && record.as_ref().is_err_and(Error::may_have_happened);
        if is_unknown || (tied_to.is_some() && self.check().is_err()) {
            self.thread.node().coordinator.clean_up(RegionRequest::Drop(spec.id), nodes);
        }
        if record.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::AlreadyExists) {
            self.count("seen: name taken");
        }
        record.map(Arc::unwrap_or_clone).inspect(|record| self.thread.world().note_created(record))
    }

    fn plan(&self) -> Result<(u64, Plan)> {
        let mut nodes = self.daemons();
        self.pick(&nodes).ok_or_else(|| error!(OutOfMemory, "no daemon is up"))?;
        self.thread.world().rng.shuffle(&mut nodes);
        let size = CELL * (1 + self.draw(16)) - 24 * self.draw(2);
        if self.draw(4) == 0 {
            // A stripe is at least a page.
            return Ok((4096 + size, Plan::Stripe(nodes)));
        }
        let limit = |node: &NodeRef| self.thread.node().roster.get(node.id).unwrap().memory_limit;
        Ok((size, Plan::Fill(nodes.iter().map(|node| (node.clone(), limit(node))).collect())))
    }

    pub async fn look_up(&self, name: FullName) -> Result<Option<(RegionId, Vec<NodeRef>)>> {
        let expected = self.thread.world().region_named(&name);
        let lookup = DirectoryRequest::Lookup(name);
        let found: Option<(RegionId, _)> =
            self.thread.consult(lookup, self.thread.now() + PATIENCE).await?;
        self.thread.world().check_lookup(self.id, expected, found.as_ref().map(|found| found.0));
        Ok(found)
    }

    pub async fn open(&self, name: &str) -> Result<Record> {
        self.count("operation: open");
        let found = self.look_up(format!("{TENANT}/{name}").into()).await?;
        let (id, holders) = found.ok_or_else(|| error!(NotFound, "no region has that name"))?;
        self.describe_at_any(id, &holders).await
    }

    async fn describe_at_any(&self, id: RegionId, holders: &[NodeRef]) -> Result<Record> {
        let mut outcome = Err(error!(NotFound, "it has no holder"));
        for holder in holders {
            let deadline = self.thread.now() + PATIENCE;
            outcome = self.ask(holder, RegionRequest::Describe(id), deadline).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome.map(Arc::unwrap_or_clone)
    }

    /// Follows the byte at `offset` from holder to holder, or else asks the directory for the others.
    async fn locate(&self, handle: &mut Record, offset: u64) -> Result<()> {
        loop {
            self.check()?;
            let (id, holder) = (handle.spec.id, handle.at(offset).holder.clone());
            let mut theirs = self.describe_at_any(id, std::slice::from_ref(&holder)).await;
            if theirs.is_err()
                && let Some((listed, mut others)) = self.look_up(handle.spec.label()).await?
                && listed == id
            {
                others.retain(|other| *other != holder);
                theirs = self.describe_at_any(id, &others).await;
            }
            *handle = handle.merged(&theirs?);
            if handle.at(offset).holder == holder {
                return Ok(());
            }
            self.count("seen: handle follows a move");
        }
    }

    pub async fn swap_some(&self, handle: &mut Record, is_guest: bool) -> Result<()> {
        for _ in 0..=self.draw(4) {
            self.swap(handle, self.draw(cells(handle.spec.size)), is_guest).await?;
        }
        Ok(())
    }

    pub async fn swap(&self, handle: &mut Record, cell: u64, is_guest: bool) -> Result<()> {
        self.count("operation: access");
        let meant = Meant { region: handle.spec.id, cell, is_guest };
        let mut outcome = self.swap_once(handle, meant).await;
        for _ in 0..2 {
            if outcome.as_ref().is_err_and(|cause| is_silence(cause.kind())) {
                self.count("seen: access finds its place gone");
                self.locate(handle, cell * CELL).await?;
                outcome = self.swap_once(handle, meant).await;
            }
        }
        outcome
    }

    async fn swap_once(&self, handle: &Record, meant: Meant) -> Result<()> {
        let (holding, deadline) = (handle.at(meant.cell * CELL), self.thread.now() + PATIENCE);
        let (key, offset) = (holding.place.key, holding.offset + meant.cell * CELL - holding.start);
        // A guest that skips this stands for one that was admitted earlier.
        if meant.is_guest && self.draw(2) == 0 {
            let admit = RegionRequest::Admit { region: meant.region, key, tenant: GUEST.into() };
            self.ask::<yonder_fabric::memory::Key>(&holding.holder, admit, deadline).await?;
        }
        let swap = Work::Swap { key, offset, meant };
        self.thread.post(self.id, &holding.holder, swap, deadline).await.map(drop)
    }

    /// Moves up to 16 cells to some daemon.
    pub async fn shift(&self, handle: &mut Record) -> Result<()> {
        self.count("operation: move");
        let Some(to) = self.pick(&self.daemons()) else { return Ok(()) };
        let (region, size) = (handle.spec.id, handle.spec.size);
        let start = if self.draw(2) == 0 { 0 } else { self.draw(cells(size)) * CELL };
        let len = if self.draw(2) == 0 { 16 } else { 1 + self.draw(16) };
        let range = start..size.min(start + len * CELL);
        for _ in 0..3 {
            self.locate(handle, start).await?;
            let mut holdings = handle.holdings.iter().filter_map(|it| it.within(&range));
            let Some(source) = holdings.find(|holding| holding.holder != to) else { break };
            let (by, range, to) = (Some(TENANT.into()), range.clone(), to.clone());
            let shift = RegionRequest::Shift { region, by, range, to };
            self.ask::<u64>(&source.holder, shift, self.deadline()).await?;
        }
        Ok(())
    }

    /// Each region is granted once and then revoked once, so that the oracle knows what must hold.
    pub async fn grant_or_revoke(&self, handle: &mut Record) -> Result<()> {
        let region = handle.spec.id;
        let Some(grants) = self.thread.world().start_permit(region) else { return Ok(()) };
        self.count(if grants { "operation: grant" } else { "operation: revoke" });
        let right = (GUEST.into(), grants.then_some(Access::Write));
        let permit = RegionRequest::Permit { region, by: TENANT.into(), right };
        let is_certain = self.at_any_holder(handle, permit).await?;
        self.thread.world().note_permit(region, grants, is_certain);
        Ok(())
    }

    pub async fn free(&self, handle: &mut Record) -> Result<()> {
        self.count("operation: free");
        let region = handle.spec.id;
        self.thread.world().note_unwanted(region);
        self.at_any_holder(handle, RegionRequest::Free { region, by: TENANT.into() }).await?;
        self.thread.world().note_freed(region);
        Ok(())
    }

    /// False if an earlier holder may yet act on the request too.
    async fn at_any_holder(&self, handle: &mut Record, request: RegionRequest) -> Result<bool> {
        let (mut asked, mut is_certain) = (vec![], true);
        loop {
            self.check()?;
            let next = handle.holdings.iter().find(|holding| !asked.contains(&holding.holder));
            let next = next.ok_or_else(|| error!(Stale, "no holder is left"))?.clone();
            match self.ask::<()>(&next.holder, request.clone(), self.deadline()).await {
                Err(cause) if is_silence(cause.kind()) => is_certain &= !cause.may_have_happened(),
                outcome => return outcome.map(|()| is_certain),
            }
            let _ = self.locate(handle, next.start).await;
            asked.push(next.holder);
        }
    }
}
