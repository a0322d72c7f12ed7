//! Reports. A visitor is shown each entry, so C frees nothing and the structs can grow.

use std::ffi::{c_char, c_void};

use yonder::{Access, Atomics, NodeState, RegionInfo};

use crate::arguments::{Strings, null};
use crate::client::{yonder_client_id_t, yonder_link_t};
use crate::error::{Result, guard, yonder_status_t};
use crate::handle::{Handle, yonder_client_t, yonder_region_t};
use crate::region::{yonder_access_t, yonder_atomics_t};

/// Another tenant's access to a region.
#[repr(C)]
pub struct yonder_grant_t {
    pub tenant: *const c_char,
    pub access: yonder_access_t,
}

/// A region, as a holder describes it.
#[repr(C)]
pub struct yonder_region_info_t {
    /// NULL if it has none.
    pub name: *const c_char,
    /// Its owner.
    pub tenant: *const c_char,
    pub size: u64,
    /// The nodes that hold its bytes.
    pub nodes: *const *const c_char,
    pub node_count: usize,
    /// The other tenants that may use it. One that is no master sees only itself.
    pub grants: *const yonder_grant_t,
    pub grant_count: usize,
    /// What the asking tenant may do with it.
    pub access: yonder_access_t,
    pub atomics: yonder_atomics_t,
    pub tied_to_client: bool,
    pub durable: bool,
}

/// Where a run of a region's bytes is, and how one client reaches it.
#[repr(C)]
pub struct yonder_placement_t {
    pub offset: u64,
    pub len: u64,
    pub node: *const c_char,
    pub link: yonder_link_t,
    pub encrypted: bool,
}

/// One running service. A group has an entry for each member.
#[repr(C)]
pub struct yonder_service_info_t {
    pub name: *const c_char,
    pub tenant: *const c_char,
    pub node: *const c_char,
    pub client: yonder_client_id_t,
    pub group: bool,
}

/// One member of a cluster.
#[repr(C)]
pub struct yonder_node_info_t {
    pub name: *const c_char,
    pub address: *const c_char,
    /// In bytes. Both are 0 if it did not answer.
    pub memory_limit: u64,
    pub memory_used: u64,
    /// Its process on its own host.
    pub pid: u32,
    pub up: bool,
    pub guest: bool,
    pub draining: bool,
}

/// Sees one region.
pub type yonder_region_visitor_t =
    Option<unsafe extern "C" fn(context: *mut c_void, region: *const yonder_region_info_t)>;

/// Sees one run of bytes.
pub type yonder_placement_visitor_t =
    Option<unsafe extern "C" fn(context: *mut c_void, run: *const yonder_placement_t)>;

/// Sees one service.
pub type yonder_service_visitor_t =
    Option<unsafe extern "C" fn(context: *mut c_void, service: *const yonder_service_info_t)>;

/// Sees one node.
pub type yonder_node_visitor_t =
    Option<unsafe extern "C" fn(context: *mut c_void, node: *const yonder_node_info_t)>;

/// The body of an exported function that reports. `report` gets the way to show an entry, and holds
/// no handle while it does that, since a visitor may close it.
pub(crate) fn show<T>(
    visit: Option<unsafe extern "C" fn(*mut c_void, *const T)>,
    context: *mut c_void,
    report: impl FnOnce(&dyn Fn(T), &mut Strings) -> Result,
) -> yonder_status_t {
    guard(|| {
        let visit = visit.ok_or_else(|| null("visit"))?;
        // SAFETY: the C caller vouches for its function.
        report(&|entry| unsafe { visit(context, &raw const entry) }, &mut Strings::default())
    })
}

fn level(access: Access) -> yonder_access_t {
    match access {
        Access::Master => yonder_access_t::YONDER_ACCESS_MASTER,
        Access::Write => yonder_access_t::YONDER_ACCESS_WRITE,
        _ => yonder_access_t::YONDER_ACCESS_READ,
    }
}

fn show_region(region: &RegionInfo, show: &dyn Fn(yonder_region_info_t), strings: &mut Strings) {
    let nodes: Vec<_> = region.nodes.iter().map(|node| strings.keep(node)).collect();
    let grant = |(tenant, access): &(String, _)| yonder_grant_t {
        tenant: strings.keep(tenant),
        access: level(*access),
    };
    let grants: Vec<_> = region.grants.iter().map(grant).collect();
    show(yonder_region_info_t {
        name: region.name.as_ref().map_or(std::ptr::null(), |name| strings.keep(name)),
        tenant: strings.keep(&region.tenant),
        size: region.size,
        nodes: nodes.as_ptr(),
        node_count: nodes.len(),
        grants: grants.as_ptr(),
        grant_count: grants.len(),
        access: level(region.access),
        atomics: match region.atomics {
            Atomics::Nic => yonder_atomics_t::YONDER_ATOMICS_NIC,
            _ => yonder_atomics_t::YONDER_ATOMICS_CPU,
        },
        tied_to_client: region.tied_to_client,
        durable: region.durable,
    });
}

/// Shows this tenant's regions and those granted to it, by name.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_list_regions(
    client: yonder_client_t,
    visit: yonder_region_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    show(visit, context, |show, strings| {
        let regions = client.get()?.regions()?;
        regions.iter().for_each(|region| show_region(region, show, strings));
        Ok(())
    })
}

/// Shows one region, as a holder describes it now.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_region_info(
    region: yonder_region_t,
    visit: yonder_region_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    show(visit, context, |show, strings| {
        let info = region.get()?.info()?;
        show_region(&info, show, strings);
        Ok(())
    })
}

/// Shows where a region's bytes are, from first to last.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_region_placement(
    region: yonder_region_t,
    visit: yonder_placement_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    show(visit, context, |show, strings| {
        let runs = region.get()?.placement();
        for yonder::Placement { offset, len, node, link, encrypted, .. } in runs {
            let node = strings.keep(&node);
            show(yonder_placement_t { offset, len, node, link: link.into(), encrypted });
        }
        Ok(())
    })
}

/// Shows this tenant's services, and those of others that admit it.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_list_services(
    client: yonder_client_t,
    visit: yonder_service_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    show(visit, context, |show, strings| {
        let services = client.get()?.services()?;
        for service in services {
            let (name, tenant) = (strings.keep(&service.name), strings.keep(&service.tenant));
            for member in service.members {
                let (node, client) = (strings.keep(&member.node), member.client.into());
                show(yonder_service_info_t { name, tenant, node, client, group: service.group });
            }
        }
        Ok(())
    })
}

/// Shows the cluster's members, by name.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_list_nodes(
    client: yonder_client_t,
    visit: yonder_node_visitor_t,
    context: *mut c_void,
) -> yonder_status_t {
    show(visit, context, |show, strings| {
        let status = client.get()?.status()?;
        for node in status.nodes {
            let usage = node.usage.unwrap_or_default();
            show(yonder_node_info_t {
                name: strings.keep(&node.name),
                address: strings.keep(&node.address),
                memory_limit: usage.memory_limit,
                memory_used: usage.memory_used,
                pid: node.pid,
                up: node.state == NodeState::Up,
                guest: node.guest,
                draining: node.draining,
            });
        }
        Ok(())
    })
}
