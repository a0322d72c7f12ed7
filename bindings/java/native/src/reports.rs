//! Listings and the operator's calls. Fields come in the order of Java's records.

use yonder::{Client, Limits, NodeStatus, RegionInfo, ServiceInfo, TenantStatus, Traffic};

use crate::fields::{Fields, fields, list, text};
use crate::glue::{Settings, number};
use crate::handles::Held;
use crate::region::Region;

fn region(it: RegionInfo) -> Fields {
    let grants = list(it.grants, |(tenant, access)| fields![tenant, text(access)]);
    let (atomics, access) = (text(it.atomics), text(it.access));
    fields![
        it.name,
        it.tenant,
        it.size,
        it.nodes,
        atomics,
        it.tied_to_client,
        it.durable,
        access,
        grants
    ]
}

fn node(it: NodeStatus) -> Fields {
    // Through JSON, so that each counter that the core gains shows up.
    let usage = serde_json::to_value(it.usage).unwrap_or_default();
    let counters = usage.as_object().into_iter().flatten();
    let usage = list(counters, |(name, count)| fields![name, count.as_u64().unwrap_or(0)]);
    let is_up = it.state == yonder::NodeState::Up;
    fields![it.name, it.address, it.pid, is_up, it.guest, it.draining, text(it.transport), usage]
}

fn service(it: ServiceInfo) -> Fields {
    let members = list(it.members, |member| fields![member.node, member.client, member.allowed]);
    fields![it.name, it.tenant, it.group, members]
}

fn limits(it: Limits) -> Fields {
    let rates = fields![it.ops_per_second, it.bytes_per_second];
    fields![it.memory, it.regions, it.services, it.clients, rates, text(it.priority), it.weight]
}

fn traffic(it: Traffic) -> Fields {
    fields![it.operations, it.bytes_read, it.bytes_written]
}

fn tenant(it: TenantStatus) -> Fields {
    let counts = fields![it.memory, it.regions, it.services, it.clients, it.refusals];
    let by_region = list(it.by_region, |one| fields![one.region, traffic(one.traffic)]);
    fields![it.node, it.tenant, limits(it.limits), counts, traffic(it.traffic), by_region]
}

natives! {
    fn regions(_, client: Held<Client>) -> Fields {
        Ok(fields![list(client.regions()?, region)])
    }

    fn regionInfo(_, handle: Held<Region>) -> Fields {
        Ok(region(handle.info()?))
    }

    fn placement(_, region: Held<Region>) -> Fields {
        let runs = region.placement();
        Ok(fields![list(runs, |it| fields![it.offset, it.len, it.node, it.link.map(text), it.encrypted])])
    }

    fn services(_, client: Held<Client>) -> Fields {
        Ok(fields![list(client.services()?, service)])
    }

    fn status(_, client: Held<Client>) -> Fields {
        let status = client.status()?;
        Ok(fields![status.via, status.directory, status.directory_up, list(status.nodes, node)])
    }

    fn tenants(_, client: Held<Client>) -> Fields {
        Ok(fields![list(client.tenants()?, tenant)])
    }

    fn limits(_, client: Held<Client>, tenant: String) -> Fields {
        Ok(limits(client.limits(&tenant)?))
    }

    fn setLimits(_, client: Held<Client>, tenant: String, settings: Settings) -> () {
        let mut limits = Limits::default();
        for [name, value] in settings.0 {
            match &*name {
                "memory" => limits.memory = Some(number(&value)?),
                "regions" => limits.regions = Some(number(&value)?),
                "services" => limits.services = Some(number(&value)?),
                "clients" => limits.clients = Some(number(&value)?),
                "opsPerSecond" => limits.ops_per_second = Some(number(&value)?),
                "bytesPerSecond" => limits.bytes_per_second = Some(number(&value)?),
                "priority" => limits.priority = value.parse()?,
                "weight" => limits.weight = number(&value)?,
                _ => return Err(Settings::unknown(&name)),
            }
        }
        Ok(client.set_limits(&tenant, &limits)?)
    }
}
