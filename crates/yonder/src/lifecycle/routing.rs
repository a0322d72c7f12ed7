//! Which of a node's two machines takes a request.

use yonder_fabric::Result;

use super::{Action, Coordinator, Holder};
use crate::Access;
use crate::protocol::{Asker, NodeRef, RegionRequest, Reply};

/// Starts on a request. With no reply, a machine answers later. `Admit` gives the extent's own key,
/// for which the node must put one of that tenant's.
pub fn serve(
    (holder, coordinator): (&mut Holder, &mut Coordinator),
    me: &NodeRef,
    asker: Asker,
    request: RegionRequest,
) -> Result<Option<Reply>> {
    match request {
        RegionRequest::Create(spec, plan) => coordinator.create(asker, spec, plan, me.id),
        RegionRequest::Reserve { spec, share, coordinator } => {
            // The client's node may have given up on a coordinator that still goes on.
            let tied_to = spec.tied_to.filter(|_| coordinator != me.id);
            holder.actions.extend(tied_to.map(Action::Mourn));
            holder.reserve(asker, spec, share, coordinator)
        }
        RegionRequest::Commit(record) if record.spec.durable => {
            let id = record.spec.id;
            holder.commit(record).and_then(|()| holder.save(asker, id))?
        }
        RegionRequest::Commit(record) => return Ok(Some(holder.commit(record)?.into())),
        RegionRequest::Save(id) => holder.save(asker, id)?,
        RegionRequest::Free { region, by } => {
            let record = holder.record(region)?;
            record.check(&by, Access::Master)?;
            let mut nodes = record.holders();
            nodes.extend(Some(me.clone()).filter(|own| !nodes.contains(own)));
            coordinator.spread(asker, nodes, RegionRequest::Drop(region));
        }
        RegionRequest::Drop(id) => holder.drop_part(id, Some(asker)),
        RegionRequest::Describe(id) => {
            return Ok(Some(holder.known(id).map_or_else(|| holder.record(id), Ok)?.into()));
        }
        RegionRequest::List { tenant, after } => {
            return Ok(Some(holder.list(&tenant, after).into()));
        }
        RegionRequest::ClientGone(client) => {
            coordinator.client_gone(client);
            holder.client_gone(client);
            return Ok(Some(().into()));
        }
        RegionRequest::Admit { region, key, tenant } => {
            return holder.admit(region, key, &tenant).map(|_| Some(key.into()));
        }
        RegionRequest::Permit { region, by, right } => {
            let record = holder.permit(region, &by, right, me.id)?;
            let merge = RegionRequest::Merge { record, concludes: None };
            coordinator.spread(asker, vec![me.clone()], merge);
        }
        RegionRequest::Merge { record, concludes } => holder.merge(asker, &record, concludes),
        RegionRequest::Shift { region, by, range, to } => {
            by.map(|by| holder.record(region)?.check(&by, Access::Master)).transpose()?;
            holder.shift(asker, region, range, to, me.id);
        }
        RegionRequest::Receive { intake, record, len } => {
            holder.receive(asker, intake, record, len)
        }
        RegionRequest::Evacuate(after) => {
            return Ok(Some((holder.count() as u64, holder.first_after(after)).into()));
        }
    }
    Ok(None)
}
