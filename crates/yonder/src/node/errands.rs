//! What a node does for a client's services, locks, watches and lent buffers.

use std::ops::Range;
use std::sync::Arc;

use yonder_fabric::memory::Block;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Result, error};

use super::Account;
use super::life::Held;
use super::opening::Opening;
use super::pipes::End;
use super::tenancy::{Line, Quota};
use crate::lifecycle::{Holding, Place, Record, Spec};
use crate::protocol::{
    Connection, DirectoryRequest, Errand, FullName, Kind, Listing, NodeId, Parcel, Reached,
    RecordRequest, RegionId, Reply, Request, ServiceSpec, Token,
};
use crate::{Address, Atomics, Error, ErrorKind, Plot, names, records};

impl Account {
    pub fn run(&self, errand: Errand, deadline: Deadline) -> Result<Reply> {
        if let Errand::Release(token) = errand {
            return Ok(self.release(token, deadline).into());
        }
        self.life.check()?;
        let service = match &errand {
            Errand::Find(name) => Some(name.clone()),
            Errand::Serve(_, ServiceSpec { name: Some(name), .. }) => Some(name.as_str().into()),
            _ => None,
        };
        let service = service.filter(|name| name.len() <= 2 * crate::MAX_NAME_LEN + 1);
        self.note(self.run_quietly(errand, deadline), |line| Line { service, ..line })
    }

    pub fn dial(&self, address: Address, deadline: Deadline) -> Result<(End, Reached)> {
        self.life.check()?;
        self.note(self.shared.dial_service(&self.life.party, address, deadline), |line| line)
    }

    fn run_quietly(&self, errand: Errand, deadline: Deadline) -> Result<Reply> {
        let (shared, tenant) = (&self.shared, self.tenant.clone());
        Ok(match errand {
            Errand::Serve(token, spec) => self.serve(token, spec, deadline)?.into(),
            Errand::Join(token, name) => self.join(token, &name, deadline)?.into(),
            Errand::Stake(token, name, plot) => self.stake(token, &name, plot, deadline)?.into(),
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
            Errand::Fence(client) => {
                shared.fence_client(client, Some(tenant), deadline)?;
                self.log(Line { to: Some(client.to_string().into()), ..self.line("fence") });
                Reply::Done(())
            }
            Errand::Tenants => self.tenants(deadline).into(),
            Errand::Limits(other) if *other == *tenant => shared.limits_of(&other).into(),
            Errand::Limits(other) => {
                self.check_operator().map(|()| shared.limits_of(&other))?.into()
            }
            Errand::SetLimits(other, limits) => self.set_limits(&other, &limits, deadline)?.into(),
            Errand::Drain(node) => self.drain(&node, deadline)?.into(),
            Errand::Records(request) => {
                let (directory, request) = self.address_records(request)?;
                directory.exchange(request, vec![], deadline).map_err(blame_directory)?.0
            }
            Errand::Reports => self.reports(deadline)?.into(),
            Errand::Diagnose(node) => self.diagnose(&node, deadline)?.into(),
            Errand::Release(_) => unreachable!("handled above"),
        })
    }

    /// Checks a request about records, and says where it goes and in what words.
    pub(super) fn address_records(
        &self,
        request: RecordRequest,
    ) -> Result<(Arc<Connection>, Request)> {
        self.life.check().and(records::check(&request))?;
        Ok((
            self.shared.directory()?,
            DirectoryRequest::Records(self.tenant.clone(), request).into(),
        ))
    }

    pub(super) fn consult<T>(&self, request: DirectoryRequest, deadline: Deadline) -> Result<T>
    where
        T: TryFrom<Reply, Error = Error>,
    {
        match self.shared.directory()?.ask(request, deadline) {
            Err(cause) if cause.may_have_happened() => {
                Err(cause.uncertain(false)).context("the directory")
            }
            answer => answer,
        }
    }

    fn serve(&self, token: Token, spec: ServiceSpec, deadline: Deadline) -> Result<Address> {
        spec.admits.check()?;
        let name = spec.name.map(|name| names::full_name(&self.tenant, &name)).transpose()?;
        let number = self.life.is_own.then(|| Address::of_warden(self.shared.id()).number);
        let address = self.shared.open_office(&self.life, token, Some(spec.admits), number)?;
        if let Some(name) = &name {
            let kind = || Ok(if spec.group { Kind::Group } else { Kind::Sole });
            let listed = self.shared.enlist(address.number, name, kind, deadline);
            listed.inspect_err(|_| _ = self.release(token, deadline))?;
        }
        if !self.life.is_own {
            self.log(Line { service: name, ..self.line("serve") });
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
        let fenced = listed.and_then(|kind| match &kind {
            Kind::Kept(home) => home
                .unfenced
                .iter()
                .try_for_each(|&node| self.shared.shut_out_once(node, deadline))
                .map(|()| kind),
            _ => Ok(kind),
        });
        fenced.inspect_err(|_| _ = self.release(token, deadline))
    }

    fn stake(&self, token: Token, name: &str, plot: Plot, deadline: Deadline) -> Result<Kind> {
        names::check_name(name)?;
        let full_name = format!("{}/segment/{name}/", self.tenant).into();
        let number = self.shared.open_office(&self.life, token, None, None)?.number;
        let listed =
            self.shared.enlist(number, &full_name, || Ok(Kind::Plot(plot.clone())), deadline);
        listed.inspect_err(|_| _ = self.release(token, deadline))
    }

    fn release(&self, token: Token, deadline: Deadline) -> bool {
        match self.life.take(token) {
            Some(Held::Office(number) | Held::Seat(number)) => {
                self.shared.close_office(number, Some(deadline))
            }
            Some(Held::Watch(client)) => {
                self.shared.obituaries.cancel(client, self.life.party.id, token)
            }
            Some(Held::Parcel(key)) => {
                self.life.state.lock().loans.pop();
                return self.shared.take_back(&[key]);
            }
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
        let counted = self.note(self.entry.take(Quota::Loans), |line| line)?;
        let parcel = self.shared.lend(block, range, writable)?;
        let held = self.life.hold(token, Held::Parcel(parcel.key));
        held.inspect_err(|_| _ = self.shared.take_back(&[parcel.key]))?;
        self.life.state.lock().loans.push(counted);
        Ok(parcel)
    }

    /// Describes a parcel as a region, so that a handle can reach it.
    pub fn borrow(&self, node: NodeId, parcel: Parcel, deadline: Deadline) -> Result<Opening> {
        self.life.check()?;
        // Any other key is a region's, which the word of a client doesn't open.
        if !parcel.key.is_parcel() {
            return self
                .note(Err(error!(PermissionDenied, "that memory has not been lent")), |line| line);
        }
        let holder = self.shared.standing(node, deadline)?;
        let holder = holder.ok_or_else(|| error!(Unreachable, "its node is down"))?;
        let (id, tenant, size) = (RegionId([0; 16]), self.tenant.clone(), parcel.len);
        let spec = Arc::new(Spec {
            id,
            tenant,
            name: None,
            size,
            atomics: Atomics::Cpu,
            tied_to: None,
            durable: false,
        });
        let place = Place { key: parcel.key, len: size, location: parcel.location };
        let holdings =
            vec![Holding { start: 0, len: spec.span(), epoch: 0, holder, place, offset: 0 }];
        Ok(Opening::new(Arc::new(Record { spec, holdings, rights: Default::default() }), false))
    }
}

/// A silence doesn't say whose it is.
pub(super) fn blame_directory(cause: Error) -> Error {
    match cause.kind() {
        kind @ (ErrorKind::Unreachable | ErrorKind::TimedOut) => {
            let uncertain = cause.may_have_happened();
            Error::new(kind, format!("the directory: {}", cause.uncertain(false)))
                .uncertain(uncertain)
        }
        _ => cause,
    }
}
