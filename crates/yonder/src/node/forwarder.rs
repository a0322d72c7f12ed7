//! A daemon's unasked traffic to one attached client: callers, deaths and its own end.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use yonder_fabric::channel;
use yonder_fabric::pipe::{self, Pipe, Relay};
use yonder_fabric::traffic::Toll;
use yonder_fabric::{Error, Result, error};

use super::life::{Contact, fenced};
use super::pipes::{Arrival, End};
use super::shared::Shared;
use super::tenancy::{Counted, Quota, Tenant};
use crate::protocol::{Connection, Notice, Party, Request, Token};

/// Each brings descriptors, of which a paused client must not be sent too many.
const MOST_ARRIVALS: usize = 16;

pub struct Forwarder {
    shared: Weak<Shared>,
    tenant: Arc<Tenant>,
    pub connection: Arc<Connection>,
    /// Absent once the client has ended.
    traffic: Mutex<Option<Traffic>>,
    /// Each arrival under way holds a clone.
    arrivals: Arc<()>,
}

#[derive(Default)]
struct Traffic {
    channels: HashMap<u64, (Arc<channel::Responder>, Counted)>,
    relays: Vec<(Relay, Counted)>,
}

impl Forwarder {
    pub fn new(
        shared: &Arc<Shared>,
        tenant: Arc<Tenant>,
        connection: Arc<Connection>,
    ) -> Arc<Self> {
        let traffic = Mutex::new(Some(Traffic::default()));
        Arc::new(Self {
            shared: Arc::downgrade(shared),
            tenant,
            connection,
            traffic,
            arrivals: Arc::default(),
        })
    }

    /// Starts a channel in place of any earlier one to those links.
    pub fn open_channel(
        &self,
        key: u64,
        start: impl FnOnce() -> Result<(Arc<channel::Responder>, [OwnedFd; 2])>,
    ) -> Result<[OwnedFd; 2]> {
        let mut traffic = self.traffic.lock();
        let channels = &mut traffic.as_mut().ok_or_else(fenced)?.channels;
        channels.retain(|_, channel| !channel.0.is_closed());
        let counted = self.tenant.take(Quota::Descriptors)?;
        let (channel, fds) = start()?;
        channels.insert(key, (channel, counted)).inspect(|earlier| earlier.0.close());
        Ok(fds)
    }

    /// The descriptors by which the client uses an end of a pipe. They count against the tenant of the
    /// `caller`, which is this client unless one is given.
    pub fn pass_on(&self, end: End, caller: Option<&Party>) -> Result<[OwnedFd; 2]> {
        let peer = match end {
            End::Rings(fds) => return Ok(fds),
            End::Trunk(pipe) => pipe,
        };
        let shared = self.shared.upgrade().ok_or_else(fenced)?;
        let [theirs, ours] = pipe::pair()?;
        let rings = Pipe::of_rings(&shared.engine, ours, caller.is_some())?;
        let mut traffic = self.traffic.lock();
        let relays = &mut traffic.as_mut().ok_or_else(fenced)?.relays;
        relays.retain(|relay| relay.0.is_open());
        let payer = caller
            .map_or_else(|| self.tenant.clone(), |caller| shared.tenant_named(&caller.tenant));
        let counted = payer.take(Quota::Descriptors)?;
        relays.push((
            Relay::start(
                rings,
                peer,
                Toll {
                    meter: self.tenant.meter.clone(),
                    governor: shared.governor(),
                    is_caller: caller.is_none(),
                },
            ),
            counted,
        ));
        Ok(theirs)
    }
}

impl Contact for Forwarder {
    fn arrive(&self, service: Token, Arrival { caller, end, done }: Arrival) {
        let counted = self.arrivals.clone();
        if Arc::strong_count(&counted) > MOST_ARRIVALS + 1 {
            return done(Err(error!(Busy, "the service has yet to take earlier callers")));
        }
        match self.pass_on(end, Some(&caller)) {
            Err(cause) => done(Err(cause)),
            Ok(fds) => drop(self.connection.ask_then(
                Request::Arrive(service, caller),
                fds.into(),
                move |answer| {
                    drop(counted);
                    // The client's own words are not passed on to a caller that trusts this node.
                    done(answer.map(drop).map_err(|cause| match cause.kind() {
                        crate::ErrorKind::Busy => error!(
                            Busy,
                            "the service has too many callers, or too few descriptors (`ulimit -n`)"
                        ),
                        _ => error!(NotFound, "the service has ended"),
                    }));
                },
            )),
        }
    }

    fn ended(&self, watch: Token) {
        self.connection.tell(Notice::Ended(watch));
    }

    fn end(&self, _: &Error) {
        // The lock is held throughout, so that a second caller doesn't return before the first has done.
        let mut traffic = self.traffic.lock();
        if let Some(Traffic { channels, relays }) = traffic.take() {
            channels.values().for_each(|channel| channel.0.close());
            self.connection.tell(Notice::Fenced);
            self.connection.close();
            relays.iter().for_each(|relay| relay.0.drain());
        }
    }
}
