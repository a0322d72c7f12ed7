//! Services, and the calls and messages between them and their callers.
//!
//! A caller's [`Target`] has a line to a name, and the line a leg to whatever serves it now: one end
//! of a pipe. At the other end the service's desk keeps a queue for each caller.

mod call;
mod callback;
mod caller;
mod desk;
mod dial;
mod exchange;
mod flow;
mod flushes;
#[cfg(test)]
mod fuzz;
mod group;
mod leg;
mod line;
mod loans;
mod lookout;
mod message;
mod offer;
mod options;
mod payload;
mod promise;
mod receiver;
mod request;
mod requests;
mod server;
mod target;
mod wire;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use call::{Call, Delivery, Reply};
pub use callback::Callback;
pub use message::Message;
pub use offer::Offer;
pub use options::{MemberInfo, ServiceInfo, ServiceOptions};
pub(crate) use payload::borrow;
pub use request::Request;
pub use server::{Receiving, Service};
pub use target::{Target, multicast};
use yonder_fabric::{Context, Result};

use self::desk::Desk;
use self::line::{Goal, Line};
use crate::client::Claim;
use crate::protocol::{Errand, FullName, Listing};
use crate::{Address, Client, names};

/// The most bytes that all items of a short message have together.
pub const MAX_SHORT_LEN: usize = 60 << 10;

/// The most items of a message.
pub const MAX_ITEMS: usize = 256;

/// The most bytes of a message that is received into fresh memory. Windows and return buffers take
/// any size.
pub const MAX_PAYLOAD_LEN: u64 = 2 << 30;

/// What all of a client's services and targets share.
#[derive(Default)]
pub(crate) struct Commons {
    lines: line::Lines,
    spares: loans::Spares,
}

impl Client {
    /// Registers a service that this tenant's clients can reach by `name`.
    pub fn serve(&self, name: &str) -> Result<Service> {
        self.serve_with(&ServiceOptions::named(name))
    }

    /// Registers a service, or joins a group. It ends with this client at the latest.
    pub fn serve_with(&self, options: &ServiceOptions) -> Result<Service> {
        options.spec.admits.check()?;
        let own = |name| names::own_name(self.tenant(), name).map(String::from);
        let name = options.spec.name.as_deref().map(own).transpose()?;
        let (desk, claim) = (
            Desk::new(&self.core, options.max_len.unwrap_or(u64::MAX), self.timeout),
            Claim::new(&self.core),
        );
        let registered = self.core.switchboard.plug(claim.token, desk.clone(), false);
        let registered = registered.and_then(|()| {
            self.core.run(Errand::Serve(claim.token, options.spec.clone()), self.deadline())
        });
        let address = registered.map_err(|cause| {
            desk.close(&cause);
            cause.uncertain(false)
        });
        let address = address
            .context(format_args!("cannot serve {:?}", name.as_deref().unwrap_or_default()))?;
        let (claim, last_callers) = (Some(claim).into(), Default::default());
        let open =
            server::Open { desk, name, address, claim, last_callers, _core: self.core.clone() };
        Ok(Service { open: Arc::new(open), timeout: Duration::MAX })
    }

    /// Connects to this tenant's service or group `NAME`, or to another's `TENANT/NAME`.
    pub fn connect(&self, name: &str) -> Result<Target> {
        self.reach(Goal::Name(names::any_full_name(self.tenant(), name)?))
    }

    /// Connects to one running service, member or callback.
    pub fn connect_to(&self, address: Address) -> Result<Target> {
        self.reach(Goal::Address(address))
    }

    /// This tenant's services and groups, and those of others that admit it, by tenant and name.
    pub fn services(&self) -> Result<Vec<ServiceInfo>> {
        let (mut services, mut after) = (vec![], None);
        loop {
            let page: Vec<(FullName, Listing)> = self
                .core
                .run(Errand::Services(after), self.deadline())
                .context("cannot list services")?;
            after = page.last().map(|last| last.0.clone());
            services.extend(
                page.into_iter()
                    .map(|(name, listing)| ServiceInfo::new(&name, listing, self.tenant())),
            );
            if after.is_none() {
                services.sort_by(|a, b| (&a.tenant, &a.name).cmp(&(&b.tenant, &b.name)));
                return Ok(services);
            }
        }
    }

    fn reach(&self, goal: Goal) -> Result<Target> {
        let (line, deadline) = (Line::to(&self.core, goal, None), self.deadline());
        line.connect(deadline)
            .map_err(|cause| cause.uncertain(false))
            .context(format_args!("cannot reach {line}"))?;
        if line.aim.is_group.load(Relaxed) {
            line.refresh(deadline);
        }
        Ok(Target { line, timeout: self.timeout })
    }
}
