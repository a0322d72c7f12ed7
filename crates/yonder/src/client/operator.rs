//! Looking after a cluster's tenants and nodes.

use yonder_fabric::{Context, Result};

use crate::protocol::Errand;
use crate::region::until_done;
use crate::{Client, Limits, TenantStatus, names};

/// Where these say so, only the operator may: the tenant of the Unix user that runs this client's node.
impl Client {
    /// Each tenant at each node that answers, by tenant and node. Only the operator sees others.
    pub fn tenants(&self) -> Result<Vec<TenantStatus>> {
        self.core.run(Errand::Tenants, self.deadline()).context("cannot list tenants")
    }

    /// What binds a tenant at this client's node, or would if it came. Only the operator may ask of others.
    pub fn limits(&self, tenant: &str) -> Result<Limits> {
        names::check_name(tenant)?;
        self.core
            .run(Errand::Limits(tenant.into()), self.deadline())
            .context(format_args!("cannot get the limits of {tenant:?}"))
    }

    /// Replaces a tenant's limits at every daemon that is up, until that restarts or is reconfigured.
    /// What the tenant has already taken stays. Only the operator may.
    pub fn set_limits(&self, tenant: &str, limits: &Limits) -> Result<()> {
        names::check_name(tenant).and(limits.check())?;
        let errand = Errand::SetLimits(tenant.into(), limits.clone());
        self.core
            .run(errand, self.deadline())
            .context(format_args!("cannot set the limits of {tenant:?}"))
    }

    /// Moves every tenant's regions off a node while they are in use. Until it restarts, it then gets
    /// only those that are put there by name. Only the operator may.
    ///
    /// The timeout limits each stretch with no progress.
    pub fn drain(&self, node: &str) -> Result<()> {
        names::check_node_name(node)?;
        until_done(self.timeout, |deadline| self.core.run(Errand::Drain(node.into()), deadline))
            .context(format_args!("cannot drain node {node}"))
    }
}
