//! The tenants of a node: who they are, what they may take, and what they have done.

mod audit;
mod flags;
mod tenant;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use audit::{Audit, Line};
use parking_lot::{Mutex, RwLock};
pub use tenant::{Counted, Quota, Tenant};
use yonder_fabric::traffic::Governor;
use yonder_fabric::{Context, Result, error};

use super::shared::Shared;
use crate::{Limits, NodeOptions, Qos, TenantStatus, names};

/// How long a user's name is remembered. Looking it up can ask a server.
const NAME_LIFETIME: Duration = Duration::from_secs(60);

pub struct Tenancy {
    policy: RwLock<Policy>,
    tenants: Mutex<BTreeMap<Arc<str>, Arc<Tenant>>>,
    user_names: Mutex<HashMap<u32, (Arc<str>, Instant)>>,
    pub audit: Arc<Audit>,
    governor: Arc<Governor>,
}

#[derive(Default)]
struct Policy {
    /// The tenant of each user's name or number that is mapped.
    users: HashMap<String, Arc<str>>,
    limits: HashMap<Arc<str>, Limits>,
    default_limits: Limits,
}

impl Policy {
    fn new(options: &NodeOptions) -> Result<Self> {
        options.default_limits.check().context("the default limits")?;
        let mut policy = Self { default_limits: options.default_limits.clone(), ..Self::default() };
        for (name, tenant) in &options.tenants {
            names::check_name(name)
                .and(tenant.limits.check())
                .context(format_args!("tenant {name:?}"))?;
            policy.limits.insert(name.as_str().into(), tenant.limits.clone());
            for user in &tenant.users {
                if let Some(other) = policy
                    .users
                    .insert(user.clone(), name.as_str().into())
                    .filter(|other| **other != **name)
                {
                    return Err(error!(
                        InvalidInput,
                        "the user {user:?} is mapped to both {other:?} and {name:?}"
                    ));
                }
            }
        }
        Ok(policy)
    }
}

impl Tenancy {
    pub fn new(options: &NodeOptions) -> Result<Self> {
        if options.defences.noise > Duration::from_millis(10) {
            return Err(error!(
                InvalidInput,
                "noise is at most 10 ms, not {:?}", options.defences.noise
            ));
        }
        let (policy, (tenants, user_names, governor)) =
            (Policy::new(options)?.into(), Default::default());
        Ok(Self { policy, tenants, user_names, audit: Audit::start(options)?, governor })
    }

    /// The tenant that a Unix user acts for. May block.
    pub fn of_user(&self, uid: u32) -> Arc<str> {
        let known = self
            .user_names
            .lock()
            .get(&uid)
            .filter(|known| known.1.elapsed() < NAME_LIFETIME)
            .cloned();
        let (name, since) = known.unwrap_or_else(|| (names::tenant_of(uid), Instant::now()));
        self.user_names.lock().insert(uid, (name.clone(), since));
        let users = &self.policy.read().users;
        users.get(&uid.to_string()).or_else(|| users.get(&*name)).cloned().unwrap_or(name)
    }

    pub fn all(&self) -> Vec<Arc<Tenant>> {
        self.tenants.lock().values().cloned().collect()
    }
}

impl Shared {
    /// This node's state for a tenant, made on first use.
    pub fn tenant_named(&self, name: &Arc<str>) -> Arc<Tenant> {
        let mut tenants = self.tenancy.tenants.lock();
        let make = || {
            let tenant = Arc::new(Tenant::new(name.clone(), self.tenancy.audit.clone()));
            self.apply_limits(&tenant);
            tenant
        };
        tenants.entry(name.clone()).or_insert_with(make).clone()
    }

    /// The state of software priority, if that is in force.
    pub fn governor(&self) -> Option<Arc<Governor>> {
        (self.options.qos == Qos::Software).then(|| self.tenancy.governor.clone())
    }

    /// What binds a tenant here, or would if it came.
    pub fn limits_of(&self, tenant: &str) -> Limits {
        let policy = self.tenancy.policy.read();
        let default = || {
            if *tenant == *self.tenant { Limits::default() } else { policy.default_limits.clone() }
        };
        policy.limits.get(tenant).cloned().unwrap_or_else(default)
    }

    pub fn set_limits(&self, tenant: &Arc<str>, limits: Limits) {
        tracing::info!(tenant = &**tenant, ?limits, "set a tenant's limits");
        self.tenancy.policy.write().limits.insert(tenant.clone(), limits);
        self.apply_limits(&self.tenant_named(tenant));
    }

    pub fn reconfigure(&self, options: &NodeOptions) -> Result<()> {
        let policy = Policy::new(options)?;
        self.tenancy.audit.reopen()?;
        *self.tenancy.policy.write() = policy;
        options.tenants.keys().for_each(|name| drop(self.tenant_named(&name.as_str().into())));
        self.tenancy.all().iter().for_each(|tenant| self.apply_limits(tenant));
        Ok(())
    }

    /// All tenants, or `only` one.
    pub fn tenant_statuses(&self, only: Option<&str>) -> Vec<TenantStatus> {
        let wanted = self
            .tenancy
            .all()
            .into_iter()
            .filter(|tenant| only.is_none_or(|only| *tenant.name == *only));
        wanted
            .map(|tenant| {
                let memory = self.storage.pools.used_by(&tenant.name);
                let status = tenant.status(&self.options.name, memory);
                // Its own exact times would tell a tenant what the noise of its defences hides.
                match only {
                    Some(_) => TenantStatus { latency: Default::default(), ..status },
                    None => status,
                }
            })
            .collect()
    }

    fn apply_limits(&self, tenant: &Tenant) {
        let limits = self.limits_of(&tenant.name);
        self.storage.pools.set_quota(&tenant.name, limits.memory);
        tenant.set_limits(limits);
    }
}
