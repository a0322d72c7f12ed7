//! A client's place at a lock or barrier, and finding a new home when the old one has died.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use yonder_fabric::wait::{Deadline, nap, waker_from};
use yonder_fabric::{Error, ErrorKind, Result, error};

use super::Death;
use super::pleas::{Plea, Verdict, Wish};
use crate::client::{Claim, DEFAULT_TIMEOUT};
use crate::protocol::{Errand, Home, Kind};
use crate::workers::background;
use crate::{Address, Client, ClientId, Target, names};

pub const RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// How long giving something up waits for the home, before it goes on in the background.
pub const PATIENCE: Duration = Duration::from_millis(500);

/// One handle of a name, with the seats `S` that it isn't using at this moment.
pub struct Venue<S> {
    pub client: Client,
    pub name: String,
    kind: &'static str,
    state: Mutex<(Option<Arc<Stay>>, Vec<S>)>,
}

/// A handle's entry in the directory under one home. No other home is chosen while it lasts.
pub struct Stay {
    pub home: Home,
    warden: Target,
    death: Death,
    claim: Option<Claim>,
    patience: Duration,
}

/// Dropping it tells the home, until that has heard or is gone.
pub struct Seat {
    pub stay: Arc<Stay>,
    token: u64,
}

/// Whether an error could come from the loss of a home, or of the connection to it. A home that
/// stops or is expelled drops the calls that wait there, which refuses them.
pub fn is_passing(cause: &Error) -> bool {
    matches!(
        cause.kind(),
        ErrorKind::Unreachable | ErrorKind::NotFound | ErrorKind::Stale | ErrorKind::Refused
    )
}

impl<S: Send + 'static> Venue<S> {
    pub fn new(client: &Client, kind: &'static str, name: &str) -> Result<Arc<Self>> {
        let name = names::own_name(client.tenant(), name)?.into();
        Ok(Arc::new(Self { client: client.clone(), name, kind, state: Mutex::new((None, vec![])) }))
    }

    #[inline]
    pub fn take_idle(&self) -> Option<S> {
        self.state.lock().1.pop()
    }

    /// Keeps a seat for later, unless its home has died.
    #[inline]
    pub fn put_back(&self, stay: *const Stay, seat: S) {
        let mut state = self.state.lock();
        if state.0.as_ref().is_some_and(|current| std::ptr::eq(&**current, stay)) {
            return state.1.push(seat);
        }
        drop(state);
    }

    pub fn home(&self) -> Option<Arc<str>> {
        Some(self.state.lock().0.as_ref()?.home.node.name.clone())
    }

    /// Repeats `attempt` while it fails as it would if the home had died.
    pub fn persist<T>(
        &self,
        deadline: Deadline,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        loop {
            match attempt() {
                Err(cause) if is_passing(&cause) && deadline.left() > RETRY_INTERVAL => {
                    self.client.core.switchboard.check()?
                }
                outcome => return outcome,
            }
            nap(RETRY_INTERVAL);
        }
    }

    /// Takes a new seat, at a barrier of `parties` or else at a lock.
    pub fn join(
        self: &Arc<Self>,
        parties: Option<u32>,
        deadline: Deadline,
    ) -> Result<(Seat, Verdict)> {
        let seat = Seat { stay: self.stay(deadline)?, token: self.client.core.switchboard.token() };
        let wish = Wish::Join {
            name: format!("{}/{}", self.kind, self.name),
            stamp: seat.stay.home.stamp,
            parties,
        };
        let verdict = seat.ask(wish, deadline.left()).map_err(|cause| cause.uncertain(false))?;
        Ok((seat, verdict))
    }

    fn stay(self: &Arc<Self>, deadline: Deadline) -> Result<Arc<Stay>> {
        if let Some(stay) = self.state.lock().0.clone() {
            return Ok(stay);
        }
        let client = || self.client.with_timeout(deadline.left());
        let claim = Claim::new(&self.client.core);
        let errand = Errand::Join(claim.token, format!("{}/{}", self.kind, self.name));
        let Kind::Kept(home) = self.client.core.run(errand, deadline)? else {
            return Err(error!(Incompatible, "the name is a service's"));
        };
        let warden = client().connect_to(Address::of_warden(home.node.id))?;
        let death = client().watch(ClientId::of_node(home.node.id))?;
        let patience = crate::client::patience(self.client.timeout);
        let fresh = Arc::new(Stay { home, warden, death, claim: Some(claim), patience });
        let stay = self.state.lock().0.get_or_insert(fresh.clone()).clone();
        let (venue, left) = (Arc::downgrade(self), Arc::downgrade(&fresh));
        fresh.death.on_news(waker_from(move || {
            let (venue, left) = (venue.clone(), left.clone());
            background(move || drop(venue.upgrade().inspect(|venue| venue.move_out(&left))));
        }));
        Ok(stay)
    }

    /// The directory's entry goes once the seats that are in use have gone too.
    fn move_out(&self, stay: &Weak<Stay>) {
        let mut state = self.state.lock();
        let is_current =
            state.0.as_ref().is_some_and(|current| std::ptr::eq(&**current, stay.as_ptr()));
        let left = is_current.then(|| std::mem::take(&mut *state));
        drop((state, left));
    }
}

impl Stay {
    fn ask(&self, seat: u64, wish: Wish, timeout: Duration) -> Result<Verdict> {
        if self.death.has_happened() {
            return Err(error!(Stale, "its node {} is down", self.home.node.name));
        }
        let plea = postcard::to_stdvec(&Plea { seat, wish }).expect("pleas always encode");
        let reply = self.warden.with_timeout(timeout).call(&plea)?;
        postcard::from_bytes(&reply)
            .map_err(|_| error!(Incompatible, "its node's answer makes no sense"))?
    }

    /// Asks until the home answers, or it or this client has ended.
    pub fn insist(&self, seat: u64, wish: &Wish) -> Result<Verdict> {
        loop {
            match self.ask(seat, wish.clone(), DEFAULT_TIMEOUT) {
                Err(_) if !self.death.has_news() => std::thread::sleep(5 * RETRY_INTERVAL),
                outcome => return outcome,
            }
        }
    }
}

impl Seat {
    pub fn ask(&self, wish: Wish, timeout: Duration) -> Result<Verdict> {
        self.stay.ask(self.token, wish, timeout)
    }

    pub fn insist(&self, wish: &Wish) -> Result<Verdict> {
        self.stay.insist(self.token, wish)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if self.ask(Wish::Leave, PATIENCE).is_err() && !self.stay.death.has_news() {
            let (stay, token) = (self.stay.clone(), self.token);
            background(move || drop(stay.insist(token, &Wish::Leave)));
        }
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        self.claim.take().map(|claim| claim.release(Deadline::after(self.patience)));
    }
}
