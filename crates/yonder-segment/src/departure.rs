//! The source's calls: connect, transfer, and what follows.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use yonder::{Client, Error, ErrorKind, Plot, Result, ServiceOptions, Stake, Target};
use yonder_fabric::interrupt::with_grace;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, error};

use crate::Segment;
use crate::handover::{Giver, News, Verdict, forced_epoch};
use crate::keeper::{Keeper, Offered, State, Windows};
use crate::memory::{Bay, Memory, Parked, gone};
use crate::segment::Identity;
use crate::wire::{self, Accepted, Id, Offer, ToInbox};

/// A target that runs answers a cancellation at once, whatever its program is doing.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Proposal {
    pub client: Client,
    pub identity: Identity,
    pub plot: Plot,
    pub memory: Arc<Memory>,
    pub inbox: String,
    /// The inbox's.
    pub tenant: String,
}

/// A transfer that has been prepared.
pub struct Connection {
    handover: Handover,
    bay: Bay,
}

/// Dropping it before the transfer calls that off.
struct Handover {
    id: Id,
    inbox: Target,
    keeper: Arc<Keeper>,
}

impl Connection {
    pub fn open(proposal: Proposal) -> Result<Self> {
        let Proposal { client, mut identity, plot, memory, inbox, tenant } = proposal;
        let (inbox, id) = (client.connect(&inbox)?, Id::from_ne_bytes(yonder_fabric::random()));
        let (bay, mut open) =
            (Bay::new(memory.shape)?, Windows::new(&client, id, &tenant, &memory));
        let touched = memory.touched()?;
        let offered = Offered { windows: touched.windows(), touched };
        open.open(&memory, &offered.windows, 0)?;
        let service = ServiceOptions::new().allow([tenant]).max_len(wire::LONGEST_REQUEST);
        let service = client.serve_with(&service)?;
        identity.epoch = identity.epoch.saturating_add(1);
        let offer = Offer {
            id,
            identity,
            plot,
            size: memory.shape.size as u64,
            page_size: rustix::param::page_size() as u64,
            keeper: service.address(),
            windows: offered.windows.clone(),
            touched: offered.touched.longest(256),
        };
        let accepted: Accepted = wire::ask(&inbox, &ToInbox::Offer(offer.into()))?;
        // By its address, since an inbox that has restarted knows nothing of this.
        let inbox = client.connect_to(accepted.inbox)?;
        let keeper = Keeper::start(service, client.watch(accepted.client)?, offered, open)?;
        Ok(Self { handover: Handover { id, inbox, keeper }, bay })
    }

    pub fn transfer<T>(
        self,
        segment: Segment,
        wrap: fn(Segment) -> T,
    ) -> Result<Departure<T>, TransferError<T>> {
        let Self { handover, bay } = self;
        let keeper = handover.keeper.clone();
        let mut state = keeper.state();
        let parked = match (state.giver, &state.failure) {
            // SAFETY: the segment is consumed, so nothing borrows from it.
            (Giver::Connected, None) => unsafe { segment.memory.park(bay) },
            (_, Some(failure)) if failure.kind() != ErrorKind::Stale => Err(failure.clone()),
            _ => Err(error!(Refused, "the target has declined it")),
        };
        let parked = match parked.context(segment.about("cannot transfer")) {
            Ok(parked) => parked,
            Err(error) => {
                drop(state);
                return Err(TransferError::Kept(Box::new(wrap(segment)), error));
            }
        };
        let (client, identity) = (segment.client.clone(), segment.identity.clone());
        let (_, stake, allowed) = segment.into_parts();
        state.giver.transfer();
        let plot = stake.plot.clone();
        (state.parked, state.stake) = (Some(parked), Some(stake));
        drop(state);
        Departure(Box::new(Leaving { handover, client, identity, plot, allowed }), wrap).ask()
    }
}

impl Handover {
    /// Asks the target to decline, and learns what it has decided.
    fn cancel(&self) -> Giver {
        let inbox = self.inbox.with_timeout(CANCEL_TIMEOUT);
        let verdict = with_grace(|| wire::ask(&inbox, &ToInbox::Cancel(self.id)));
        self.keeper.hear(News::Verdict(verdict.unwrap_or(Verdict::Forgotten)))
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        let giver = self.keeper.state().giver;
        if giver == Giver::Connected {
            // The target lets go of the name before it answers.
            self.cancel();
        }
        if !giver.is_needed() {
            self.keeper.stop(&mut self.keeper.state());
        }
    }
}

/// A segment that has been transferred, and whose pages the target may still need.
///
/// They stay on offer if this is dropped, but not if the process ends: [`wait`](Self::wait) first.
pub struct Departure<T = Segment>(Box<Leaving>, fn(Segment) -> T);

struct Leaving {
    handover: Handover,
    client: Client,
    identity: Identity,
    plot: Plot,
    allowed: Vec<String>,
}

impl<T> Departure<T> {
    fn ask(self) -> Result<Self, TransferError<T>> {
        let handover = &self.0.handover;
        let Err(error) = wire::ask::<()>(&handover.inbox, &ToInbox::Transfer(handover.id)) else {
            handover.keeper.hear(News::Verdict(Verdict::Taken));
            return Ok(self);
        };
        let giver = match error.may_have_happened() {
            true => handover.cancel(),
            false => handover.keeper.hear(News::Verdict(Verdict::Declined)),
        };
        let error = self.about::<()>("cannot transfer", Err(error)).unwrap_err();
        match giver {
            Giver::Given | Giver::Finished => Ok(self),
            Giver::Kept => match self.take_back() {
                Ok(segment) => Err(TransferError::Kept(Box::new(segment), error.uncertain(false))),
                Err(cause) => Err(TransferError::InDoubt(self, cause)),
            },
            _ => Err(TransferError::InDoubt(self, error.uncertain(true))),
        }
    }

    /// Whether the target needs nothing more of this process.
    pub fn is_finished(&self) -> bool {
        self.0.handover.keeper.state().giver == Giver::Finished
    }

    /// Has the target pull the pages that it lacks, and waits for that up to the client's timeout.
    /// After [`TimedOut`](ErrorKind::TimedOut) the pulling goes on, and this can be called again.
    pub fn wait(&self) -> Result<()> {
        let state = self.0.handover.keeper.close(Deadline::after(self.0.client.timeout()));
        let outcome = match (state.giver, &state.failure) {
            (Giver::Finished, _) => Ok(()),
            (Giver::Kept, _) => {
                Err(error!(Refused, "the target never took it; `take_back` gives it back"))
            }
            (_, Some(failure)) => Err(failure.clone()),
            (_, None) => Err(error!(TimedOut, "the target has yet to pull all its pages")),
        };
        self.about("cannot finish the migration of", outcome)
    }

    /// Gets the segment back, with its bytes as they were at the transfer.
    ///
    /// If the target has declined it, that is all. Otherwise this is force, for when you know that the
    /// target's process is dead. It fails with [`Busy`](ErrorKind::Busy) while any other client holds
    /// the segment, and raises the [epoch](Segment::epoch). A target that was only cut off or fenced
    /// keeps the pages that it has, under its lower epoch, and can neither pull more nor pass them
    /// on while this one is held.
    pub fn take_back(&self) -> Result<T> {
        let Leaving { handover, client, identity, plot, allowed } = &*self.0;
        if handover.keeper.state().giver == Giver::InDoubt {
            handover.cancel();
        }
        let restore = |state: &mut State| {
            state.parked.as_ref().ok_or_else(gone)?;
            if state.giver.is_needed() {
                self.oust(&mut state.stake)?;
                state.giver = Giver::Kept;
            }
            handover.keeper.stop(state);
            let stake = state
                .stake
                .take()
                .map_or_else(|| client.stake(&identity.name, plot.clone()), Ok)?;
            let memory = match Parked::restore(&mut state.parked) {
                Ok(memory) => memory,
                Err(cause) => {
                    state.stake = Some(stake);
                    return Err(cause);
                }
            };
            let epoch = if stake.plot == *plot {
                identity.epoch
            } else {
                forced_epoch(identity.epoch, stake.plot.stamp)
            };
            let segment = Segment::new(
                client.clone(),
                Identity { epoch, ..identity.clone() },
                memory,
                stake,
                None,
            );
            allowed.iter().for_each(|tenant| segment.allow(tenant));
            Ok(self.1(segment))
        };
        self.about("cannot take back", restore(&mut handover.keeper.state()))
    }

    /// Takes the addresses under a new secret, which the directory grants only if nobody holds them.
    fn oust(&self, stake: &mut Option<Stake>) -> Result<()> {
        let Leaving { client, identity, plot, .. } = &*self.0;
        *stake = None;
        let new = client
            .stake(&identity.name, Plot { id: yonder_fabric::random(), stamp: 0, ..plot.clone() });
        let Err(cause) = new.map(|new| *stake = Some(new)) else { return Ok(()) };
        *stake = with_grace(|| client.stake(&identity.name, plot.clone())).ok();
        Err(match cause.kind() {
            ErrorKind::AlreadyExists | ErrorKind::Conflict => {
                error!(Busy, "another client holds it")
            }
            _ => cause,
        })
    }

    fn about<U>(&self, attempt: &str, outcome: Result<U>) -> Result<U> {
        outcome.context(format_args!("{attempt} segment {:?}", self.0.identity.name))
    }
}

impl<T> fmt::Debug for Departure<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Departure").field("name", &self.0.identity.name).finish()
    }
}

/// A transfer that failed, with what is left of the segment. `?` turns it into an [`Error`], and drops that.
#[non_exhaustive]
pub enum TransferError<T = Segment> {
    /// This process is still the owner, with all its data. It is no longer connected.
    Kept(Box<T>, Error),
    /// The target did not answer, and may be the owner. [`Departure::wait`] succeeds if it is, and
    /// [`Departure::take_back`] if it is not.
    InDoubt(Departure<T>, Error),
}

impl<T> TransferError<T> {
    /// What went wrong.
    pub fn error(&self) -> &Error {
        let (Self::Kept(_, error) | Self::InDoubt(_, error)) = self;
        error
    }
}

impl<T> From<TransferError<T>> for Error {
    fn from(failure: TransferError<T>) -> Self {
        failure.error().clone()
    }
}

impl<T> fmt::Debug for TransferError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.error(), f)
    }
}

impl<T> fmt::Display for TransferError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.error(), f)
    }
}

impl<T> std::error::Error for TransferError<T> {}
