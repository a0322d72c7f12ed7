//! What a node does for a client's services, locks, watches and lent buffers.

use std::ops::Range;
use std::sync::Arc;

use yonder_fabric::memory::Block;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Result, error};

use super::Account;
use super::life::Held;
use crate::lifecycle::{Description, Place, Record, Spec};
use crate::protocol::{
    DirectoryRequest, Errand, FullName, Kind, Listing, NodeId, Parcel, RegionId, Reply,
    ServiceSpec, Token,
};
use crate::{Address, Atomics, names};

impl Account {
    pub fn run(&self, errand: Errand, deadline: Deadline) -> Result<Reply> {
        let (shared, tenant) = (&self.shared, self.tenant.clone());
        if let Errand::Release(token) = errand {
            return Ok(self.release(token, deadline).into());
        }
        self.life.check()?;
        Ok(match errand {
            Errand::Serve(token, spec) => self.serve(token, spec, deadline)?.into(),
            Errand::Join(token, name) => self.join(token, &name, deadline)?.into(),
            Errand::Watch(token, client) => {
                shared.watch(&self.life, token, client, deadline)?.into()
            }
            Errand::Find(name) => self
                .consult::<Option<Listing>>(DirectoryRequest::Find { name, tenant }, deadline)?
                .into(),
            Errand::Services(after) => self
                .consult::<Vec<(FullName, Listing)>>(
                    DirectoryRequest::Services { tenant, after },
                    deadline,
                )?
                .into(),
            Errand::Fence(client) => shared.fence_client(client, Some(tenant), deadline)?.into(),
            Errand::Release(_) => unreachable!("handled above"),
        })
    }

    pub(super) fn consult<T>(&self, request: DirectoryRequest, deadline: Deadline) -> Result<T>
    where
        T: TryFrom<Reply, Error = crate::Error>,
    {
        match self.shared.directory()?.ask(request, deadline) {
            Err(cause) if cause.may_have_happened() => {
                Err(cause.uncertain(false)).context("the directory")
            }
            answer => answer,
        }
    }

    fn serve(&self, token: Token, spec: ServiceSpec, deadline: Deadline) -> Result<Address> {
        const MOST_TENANTS: usize = 256;
        let tenants = spec.admits.0.as_deref().unwrap_or_default();
        if tenants.len() > MOST_TENANTS {
            return Err(error!(InvalidInput, "a service can admit {MOST_TENANTS} tenants by name"));
        }
        tenants.iter().try_for_each(|tenant| names::check_name(tenant))?;
        let name = spec.name.map(|name| names::full_name(&self.tenant, &name)).transpose()?;
        let number = self.is_warden.then(|| Address::of_warden(self.shared.id()).number);
        let address = self.shared.open_office(&self.life, token, Some(spec.admits), number)?;
        if let Some(name) = name {
            let kind = || Ok(if spec.group { Kind::Group } else { Kind::Sole });
            let listed = self.shared.enlist(address.number, &name, kind, deadline);
            listed.inspect_err(|_| _ = self.release(token, deadline))?;
        }
        Ok(address)
    }

    /// No service's name holds a second `/`, so locks and barriers have names of their own.
    fn join(&self, token: Token, name: &str, deadline: Deadline) -> Result<Kind> {
        name.splitn(2, '/').try_for_each(names::check_name)?;
        let full_name = format!("{}/{name}/", self.tenant).into();
        let number = self.shared.open_office(&self.life, token, None, None)?.number;
        let listed =
            self.shared.enlist(number, &full_name, || self.shared.propose_home(name), deadline);
        listed.inspect_err(|_| _ = self.release(token, deadline))
    }

    fn release(&self, token: Token, deadline: Deadline) -> bool {
        match self.life.take(token) {
            Some(Held::Office(number)) => self.shared.close_office(number, Some(deadline)),
            Some(Held::Watch(client)) => {
                self.shared.obituaries.cancel(client, self.life.party.id, token)
            }
            Some(Held::Parcel(key)) => return self.shared.take_back(&[key]),
            // The client's end takes its parcels back in its own time.
            None => return self.life.check().is_ok(),
        }
        true
    }

    pub fn lend(
        &self,
        token: Token,
        block: Arc<Block>,
        range: Range<u64>,
        writable: bool,
    ) -> Result<Parcel> {
        let parcel = self.shared.lend(block, range, writable)?;
        let held = self.life.hold(token, Held::Parcel(parcel.key));
        held.inspect_err(|_| _ = self.shared.take_back(&[parcel.key])).map(|()| parcel)
    }

    /// Describes a parcel as a region, so that a handle can reach it.
    pub fn borrow(&self, node: NodeId, parcel: Parcel, deadline: Deadline) -> Result<Arc<Record>> {
        self.life.check()?;
        // Any other key is a region's, which the word of a client doesn't open.
        if !parcel.key.is_parcel() {
            return Err(error!(PermissionDenied, "that memory has not been lent"));
        }
        let holder = self.shared.standing(node, deadline)?;
        let holder = holder.ok_or_else(|| error!(Unreachable, "its node is down"))?;
        let (id, tenant, size) = (RegionId([0; 16]), self.tenant.clone(), parcel.len);
        let spec =
            Arc::new(Spec { id, tenant, name: None, size, atomics: Atomics::Cpu, tied_to: None });
        let description =
            Description { spec, holders: vec![holder], extents: vec![(0, size)], stripe: 0 };
        Ok(Arc::new(Record {
            description,
            places: vec![Place { key: parcel.key, location: parcel.location }],
        }))
    }
}
