//! Locks, as their users see them.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use yonder_fabric::interrupt::with_grace;
use yonder_fabric::wait::{Deadline, Start};
use yonder_fabric::{Context, ErrorKind, Result, error};

use super::lock_state::{COUNT_SHIFT, TAKEN, released, taking};
use super::pleas::{Verdict, Wish};
use super::seat::{PATIENCE, Seat, Venue, is_passing};
use crate::protocol::Party;
use crate::workers::background;
use crate::{Client, ClientId, Region, service};

/// A handle of a named lock of this tenant, which exists while some handle of it does.
///
/// Taking it when it is free is one remote atomic, and so is releasing it when nobody waits. Waiters
/// get it in the order of their coming. It is not reentrant. Clones are the same handle, and any
/// thread may use one.
#[derive(Clone)]
pub struct Lock {
    shared: Arc<Shared>,
    timeout: Duration,
}

struct Shared {
    /// By their fencing numbers.
    kept: Mutex<HashMap<u64, Grant>>,
    venue: Arc<Venue<Box<LockSeat>>>,
}

/// A seat serves one acquisition at a time, so the word says which of a client's threads holds it.
struct LockSeat {
    word: Region,
    number: u16,
    base: u64,
    seat: Seat,
}

struct Grant {
    seat: Box<LockSeat>,
    word: u64,
    dead_holder: Option<ClientId>,
}

impl Client {
    /// Opens a lock, without taking it.
    pub fn lock(&self, name: &str) -> Result<Lock> {
        let shared = Shared { kept: Mutex::default(), venue: Venue::new(self, "lock", name)? };
        let (lock, deadline) =
            (Lock { shared: Arc::new(shared), timeout: self.timeout }, self.deadline());
        let seat = lock.shared.venue.persist(deadline, || lock.new_seat(deadline));
        lock.put_back(seat.context(format_args!("cannot open {lock}"))?);
        Ok(lock)
    }
}

impl Lock {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.shared.venue.name
    }

    /// The daemon that it lives on. It is empty from that one's death until the lock is next used.
    pub fn home(&self) -> String {
        self.shared.venue.home().as_deref().unwrap_or_default().into()
    }

    /// The same handle with another limit on the time of each wait.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { shared: self.shared.clone(), timeout }
    }

    /// Takes the lock, waiting up to the timeout. A wait that fails leaves no trace.
    ///
    /// If the lock's home is slow to answer, the call can take up to 1.5 s longer.
    pub fn acquire(&self) -> Result<LockGuard> {
        let refusal = || error!(Incompatible, "{self}: its node's answer makes no sense");
        self.take(true)?.ok_or_else(refusal)
    }

    /// Takes the lock if it is free.
    pub fn try_acquire(&self) -> Result<Option<LockGuard>> {
        self.take(false)
    }

    /// Releases a lock whose guard was [kept](LockGuard::keep) through this handle.
    pub fn release(&self, fencing_number: u64) -> Result<()> {
        let grant = self.shared.kept.lock().remove(&fencing_number);
        self.give_back(grant.ok_or_else(|| {
            error!(NotHolder, "this handle does not hold {self} under the number {fencing_number}")
        })?)
    }

    /// How many wait for it at this moment.
    pub fn waiting(&self) -> Result<usize> {
        let seat = self
            .shared
            .venue
            .take_idle()
            .map_or_else(|| self.new_seat(Deadline::after(self.timeout)), Ok)
            .context(self)?;
        let verdict = seat.seat.ask(Wish::Waiting, self.timeout);
        self.put_back(seat);
        Ok(if let Verdict::Count(count) = verdict.context(self)? { count as usize } else { 0 })
    }

    fn take(&self, wait: bool) -> Result<Option<LockGuard>> {
        let start = Start::now();
        let grant = match self.attempt(wait, start, self.timeout) {
            Err(cause) if is_passing(&cause) => {
                let deadline = start.deadline(self.timeout);
                let again = || self.attempt(wait, start, deadline.left());
                if deadline.passed() {
                    Err(cause)
                } else {
                    self.shared.venue.persist(deadline, again)
                }
            }
            outcome => outcome,
        };
        let grant = grant
            .map_err(|cause| cause.uncertain(false))
            .context(format_args!("cannot take {self}"))?;
        Ok(grant.map(|grant| LockGuard { lock: self.clone(), grant: Some(grant) }))
    }

    /// `left` is what remains of the timeout since `start`.
    fn attempt(&self, wait: bool, start: Start, mut left: Duration) -> Result<Option<Grant>> {
        let left_now = || start.deadline(self.timeout).left();
        // However short the wait for the lock may be, its node gets time to answer.
        let mut seat = match self.shared.venue.take_idle() {
            Some(seat) => seat,
            None => {
                self.new_seat(Deadline::after(left.max(PATIENCE))).inspect(|_| left = left_now())?
            }
        };
        seat.word.set_timeout(left.max(PATIENCE));
        let verdict = seat.word.add_if_clear(0, TAKEN, taking(seat.number)).and_then(|former| {
            match former & TAKEN {
                0 => Ok(Verdict::Granted { word: former + taking(seat.number), dead_holder: None }),
                _ if wait => seat.seat.ask(Wish::Acquire { wait }, left_now()),
                _ => seat.seat.ask(Wish::Acquire { wait }, left_now().max(PATIENCE)),
            }
        });
        match verdict {
            Ok(Verdict::Granted { word, dead_holder }) => {
                return Ok(Some(Grant { seat, word, dead_holder }));
            }
            Ok(_) => self.put_back(seat),
            Err(cause) => {
                let is_in_touch = self.reset(seat);
                return Err(match cause.kind() {
                    ErrorKind::TimedOut if is_in_touch => {
                        error!(TimedOut, "it was not free within {:?}", self.timeout)
                    }
                    _ => cause,
                });
            }
        }
        Ok(None)
    }

    fn give_back(&self, Grant { mut seat, word, .. }: Grant) -> Result<()> {
        let patience = self.timeout.max(PATIENCE);
        seat.word.set_timeout(patience);
        let outcome =
            seat.word.compare_swap(0, word, released(word)).and_then(|former| {
                match former == word {
                    true => Ok(()),
                    false => seat.seat.ask(Wish::Release, patience).map(drop),
                }
            });
        let Err(cause) = outcome else {
            self.put_back(seat);
            return Ok(());
        };
        self.reset(seat);
        // The reset releases it, or else it has gone with its home.
        let ended = self.shared.venue.client.core.switchboard.check();
        ended
            .and(if is_passing(&cause) { Ok(()) } else { Err(cause) })
            .context(format_args!("cannot release {self}"))
    }

    fn new_seat(&self, deadline: Deadline) -> Result<Box<LockSeat>> {
        let (client, (seat, verdict)) =
            (&self.shared.venue.client, self.shared.venue.join(None, deadline)?);
        let Verdict::Seated { number, base, word } = verdict else {
            return Err(error!(Incompatible, "its node's answer makes no sense"));
        };
        // The word lies in this tenant's pool at the home.
        let owner =
            Party { id: ClientId::of_node(seat.stay.home.node.id), tenant: client.tenant().into() };
        Ok(Box::new(LockSeat {
            word: service::borrow(&client.core, &owner, word, deadline.left())?,
            number,
            base,
            seat,
        }))
    }

    fn put_back(&self, seat: Box<LockSeat>) {
        put_back(&self.shared.venue, seat);
    }

    /// Undoes whatever a seat may have done. False if that goes on in the background.
    fn reset(&self, mut seat: Box<LockSeat>) -> bool {
        if let Ok(Verdict::Seated { number, .. }) =
            with_grace(|| seat.seat.ask(Wish::Reset, PATIENCE))
        {
            seat.number = number;
            self.put_back(seat);
            return true;
        }
        let venue = Arc::downgrade(&self.shared.venue);
        background(move || {
            if let (Ok(Verdict::Seated { number, .. }), Some(venue)) =
                (seat.seat.insist(&Wish::Reset), venue.upgrade())
            {
                seat.number = number;
                put_back(&venue, seat);
            }
        });
        false
    }
}

fn put_back(venue: &Venue<Box<LockSeat>>, seat: Box<LockSeat>) {
    venue.put_back(Arc::as_ptr(&seat.seat.stay), seat);
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "lock {:?}", self.name())
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lock").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// A lock that is held, until this is dropped.
#[must_use = "dropping it releases the lock"]
pub struct LockGuard {
    grant: Option<Grant>,
    lock: Lock,
}

impl LockGuard {
    /// A number that is higher than that of every earlier grant of this lock.
    ///
    /// A client whose node has been expelled, and does not know yet, may still be granted a lower
    /// one. A store that checks the numbers refuses it.
    pub fn fencing_number(&self) -> u64 {
        self.grant
            .as_ref()
            .map_or(0, |grant| grant.seat.base.saturating_add(grant.word >> COUNT_SHIFT))
    }

    /// The last holder, if it died with the lock, and so may have left its work half done. It has
    /// been fenced.
    pub fn dead_holder(&self) -> Option<ClientId> {
        self.grant.as_ref()?.dead_holder
    }

    /// Releases the lock. If this times out, the release goes on in the background.
    pub fn release(mut self) -> Result<()> {
        self.grant.take().map_or(Ok(()), |grant| self.lock.give_back(grant))
    }

    /// Keeps the lock until [`Lock::release`] is given the fencing number that this returns, or the
    /// last clone of the handle is dropped.
    pub fn keep(mut self) -> u64 {
        let number = self.fencing_number();
        self.lock.shared.kept.lock().extend(self.grant.take().map(|grant| (number, grant)));
        number
    }
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        // A release that fails goes on in the background, or has lost its point.
        let _ = self.grant.take().map(|grant| self.lock.give_back(grant));
    }
}

impl fmt::Debug for LockGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LockGuard")
            .field("lock", &self.lock.name())
            .field("fencing_number", &self.fencing_number())
            .finish()
    }
}
