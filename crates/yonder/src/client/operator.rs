//! Looking after a cluster's tenants and nodes.

use yonder_fabric::{Context, Result};

use crate::protocol::Errand;
use crate::region::until_done;
use crate::{Client, Finding, Limits, Report, TenantStatus, names};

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

    /// The report of each node that answers within two seconds, by name. Only the operator may.
    pub fn reports(&self) -> Result<Vec<Report>> {
        let reports = self.core.run(Errand::Reports, self.deadline());
        reports.map_err(|cause| cause.uncertain(false)).context("cannot get the nodes' reports")
    }

    /// Has a node check its own host and limits, as [`diagnose`](crate::diagnose) does, and the
    /// directory. It then writes to every other daemon and reads that back, and says which link that
    /// took and why. Only the operator may.
    pub fn diagnose(&self, node: &str) -> Result<Vec<Finding>> {
        names::check_node_name(node)?;
        self.core
            .run(Errand::Diagnose(node.into()), self.deadline())
            .map_err(|cause| cause.uncertain(false))
            .context(format_args!("cannot examine node {node}"))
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
