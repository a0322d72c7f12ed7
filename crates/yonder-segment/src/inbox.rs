//! The target's calls: a name to which segments are transferred.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use yonder::{Client, Request, Result, Service, ServiceOptions, Stake};
use yonder_fabric::fork::lock;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, error};

use crate::arrival::{self, Arrival, Tenure};
use crate::handover::{Taker, Ticket};
use crate::segment::Identity;
use crate::wire::{self, Accepted, Offer, ToInbox};
use crate::{Arena, Paging, Segment};

/// Each has a thread and three descriptors.
const MOST_OFFERS: usize = 256;
const REMEMBERED_VERDICTS: usize = 4096;

/// The terms of an [`Inbox`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct InboxOptions {
    paging: Paging,
    senders: Vec<String>,
}

impl InboxOptions {
    /// Takes segments of its own tenant, and prefetches their pages.
    pub fn new() -> Self {
        Self::default()
    }

    /// How pages come.
    pub fn paging(self, paging: Paging) -> Self {
        Self { paging, ..self }
    }

    /// Takes segments of these tenants too. A segment holds pointers that this process will follow, so
    /// allow only those whom you would trust with its memory.
    pub fn allow<S: Into<String>>(mut self, tenants: impl IntoIterator<Item = S>) -> Self {
        self.senders.extend(tenants.into_iter().map(Into::into));
        self
    }
}

/// A service to which segments are transferred. Any thread may receive from it.
///
/// Dropping its last clone closes it. Segments that were received go on pulling their pages.
#[derive(Clone)]
pub struct Inbox {
    open: Arc<Open>,
    timeout: Duration,
}

struct Open(Arc<Desk>);

struct Desk {
    client: Client,
    service: Service,
    paging: Paging,
    state: Mutex<State>,
    came: Condvar,
}

struct State {
    taker: Taker<Ready>,
    /// The offers that are being prepared, or have been and are not decided.
    offers: usize,
    transfers: VecDeque<(Ticket, Request)>,
    end: Option<yonder::Error>,
}

/// A segment that is mapped, and waits for its transfer.
struct Ready {
    tenure: Tenure,
    identity: Identity,
    stake: Stake,
}

impl Arena {
    /// Opens an inbox. Its name is a service's.
    pub fn inbox(&self, name: &str) -> Result<Inbox> {
        self.inbox_with(name, &InboxOptions::new())
    }

    /// The same on terms.
    pub fn inbox_with(&self, name: &str, options: &InboxOptions) -> Result<Inbox> {
        let service =
            ServiceOptions::named(name).allow(&options.senders).max_len(wire::LONGEST_REQUEST);
        let (client, service) = (self.client.clone(), self.client.serve_with(&service)?);
        let taker = Taker::new(REMEMBERED_VERDICTS);
        let state = Mutex::new(State { taker, offers: 0, transfers: VecDeque::new(), end: None });
        let paging = arrival::feasible(options.paging);
        let desk = Arc::new(Desk { client, service, paging, state, came: Condvar::new() });
        let inbox = Inbox { open: Arc::new(Open(desk.clone())), timeout: Duration::MAX };
        crate::threads::spawn("yonder-inbox", move || desk.run())?;
        Ok(inbox)
    }
}

impl Inbox {
    /// How pages come. Where `userfaultfd` is forbidden it is [`Paging::Copy`], whatever was asked for.
    pub fn paging(&self) -> Paging {
        self.open.0.paging
    }

    /// The same inbox with a limit on each wait for a segment. By default there is none.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { open: self.open.clone(), timeout }
    }

    /// Waits for a transfer, and makes this process the segment's owner.
    pub fn receive(&self) -> Result<Segment> {
        self.open.0.receive(None, Deadline::after(self.timeout))
    }

    /// The same, but a segment of another [layout](Segment::layout) stays with its source, and both
    /// sides get [`Incompatible`](yonder::ErrorKind::Incompatible).
    pub fn receive_layout(&self, layout: &str) -> Result<Segment> {
        self.open.0.receive(Some(layout), Deadline::after(self.timeout))
    }

    /// Frees the name, ends every receive, and declines what has not been received.
    pub fn close(&self) {
        self.open.0.close(error!(Stale, "the inbox has been closed"));
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.close(error!(Stale, "the inbox has been closed"));
    }
}

impl Desk {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn run(self: Arc<Self>) {
        loop {
            match self.service.receive() {
                Ok(request) => self.serve(request),
                Err(cause) => return self.close(cause),
            }
        }
    }

    fn serve(self: &Arc<Self>, request: Request) {
        let source = request.sender();
        match wire::decode(request.bytes()) {
            Ok(ToInbox::Offer(offer)) => self.admit(offer, request),
            Ok(ToInbox::Transfer(id)) => {
                let mut state = self.state();
                let is_new = state.transfers.iter().all(|(ticket, _)| *ticket != (source, id));
                if !is_new || state.taker.get((source, id)).is_none() {
                    return wire::answer::<()>(&request, Err(declined()));
                }
                state.transfers.push_back(((source, id), request));
                drop(state);
                self.came.notify_one();
            }
            Ok(ToInbox::Cancel(id)) => {
                self.decline((source, id));
                let verdict = self.state().taker.verdict((source, id));
                wire::answer(&request, Ok(verdict));
            }
            Err(cause) => wire::answer::<()>(&request, Err(cause)),
        }
    }

    /// Gives an offer a thread, which prepares for the segment and then serves its faults.
    fn admit(self: &Arc<Self>, offer: Box<Offer>, request: Request) {
        let mut state = self.state();
        if state.offers == MOST_OFFERS {
            let busy = error!(Busy, "{MOST_OFFERS} segments are connected to the inbox already");
            return wire::answer::<()>(&request, Err(busy));
        }
        let (desk, ticket) = (self.clone(), (request.sender(), offer.id));
        let work = move || {
            let prepared = desk.prepare(&offer, &request);
            let accepted = Accepted { inbox: desk.service.address(), client: desk.client.id() };
            desk.state().offers -= usize::from(prepared.is_err());
            wire::answer(&request, prepared.as_ref().map(|_| accepted).map_err(Clone::clone));
            let inbox = Arc::downgrade(&desk);
            drop((desk, request));
            if let Ok(arrival) = prepared {
                arrival::attend(&arrival, || {
                    drop(inbox.upgrade().inspect(|desk| desk.decline(ticket)))
                });
            }
        };
        // Without a thread the request is dropped, which refuses it.
        state.offers += usize::from(crate::threads::spawn("yonder-pager", work).is_ok());
    }

    fn prepare(&self, offer: &Offer, request: &Request) -> Result<Arc<Arrival>> {
        let ticket = (request.sender(), offer.id);
        let arrival = Arrival::prepare(&self.client, offer, request, self.paging)?;
        let stake = self.client.stake(&offer.identity.name, offer.plot.clone())?;
        let mut state = self.state();
        if state.end.is_some() || state.taker.get(ticket).is_some() {
            drop(state);
            return Err(declined());
        }
        let (tenure, identity) = (Tenure(arrival.clone()), offer.identity.clone());
        state.taker.offer(ticket, Ready { tenure, identity, stake });
        Ok(arrival)
    }

    fn decline(&self, ticket: Ticket) {
        let mut state = self.state();
        let Some(ready) = state.taker.decline(ticket) else { return };
        state.offers -= 1;
        let waiting = state.transfers.iter().position(|(known, _)| *known == ticket);
        let waiting = waiting.and_then(|index| state.transfers.remove(index));
        drop((state, ready));
        waiting.inspect(|(_, request)| wire::answer::<()>(request, Err(declined())));
    }

    fn close(&self, cause: yonder::Error) {
        self.state().end.get_or_insert(cause);
        self.came.notify_all();
        let tickets = self.state().taker.tickets();
        tickets.into_iter().for_each(|ticket| self.decline(ticket));
        self.service.close();
    }

    fn receive(&self, layout: Option<&str>, deadline: Deadline) -> Result<Segment> {
        let is_idle = |state: &mut State| state.end.is_none() && state.transfers.is_empty();
        let state = deadline.wait_for(|time| {
            let waited = self.came.wait_timeout_while(self.state(), time, is_idle);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
            (!is_idle(&mut state)).then_some(state)
        });
        let mut state = state.ok_or_else(|| error!(TimedOut, "no segment has been transferred"))?;
        state.end.clone().map_or(Ok(()), Err)?;
        let (ticket, request) = state.transfers.pop_front().expect("it has waited for one");
        let ready = state.taker.get(ticket).expect("declining takes the transfer away too");
        let checked = ready.check(layout).and_then(|()| ready.tenure.0.memory.open());
        let decided =
            if checked.is_ok() { state.taker.take(ticket) } else { state.taker.decline(ticket) };
        state.offers -= 1;
        drop(state);
        let ready = checked.map(|()| decided.expect("it was open"));
        let segment = ready.map(|ready| ready.into_segment(&self.client));
        wire::answer(&request, segment.as_ref().map(drop).map_err(Clone::clone));
        let segment = segment?;
        if let Some(arrival) = segment.arrival().filter(|_| self.paging == Paging::Copy) {
            // Dropping it would tell the source that its pages are not needed, when they are the only copy.
            let copied = arrival.close().or_else(|cause| arrival.fail(cause));
            copied.context(segment.about("cannot receive"))?;
        }
        Ok(segment)
    }
}

impl Ready {
    fn check(&self, layout: Option<&str>) -> Result<()> {
        let Identity { name, layout: found, .. } = &self.identity;
        match layout {
            Some(wanted) if wanted != found => Err(error!(
                Incompatible,
                "segment {name:?} has the layout {found:?}, and its receiver wants {wanted:.4096?}"
            )),
            _ => Ok(()),
        }
    }

    fn into_segment(self, client: &Client) -> Segment {
        self.tenure.0.take();
        let memory = self.tenure.0.memory.clone();
        Segment::new(client.clone(), self.identity, memory, self.stake, Some(self.tenure))
    }
}

fn declined() -> yonder::Error {
    error!(Refused, "the target has declined it")
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").field("name", &self.open.0.service.name()).finish()
    }
}
