//! Barriers, as their parties see them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use yonder_fabric::interrupt::with_grace;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, ErrorKind, Result, error};

use super::pleas::{Verdict, Wish};
use super::seat::{PATIENCE, Seat, Venue, is_passing};
use crate::Client;

/// One party of a named barrier of this tenant, which exists while it has one.
pub struct Barrier {
    venue: Arc<Venue<Arc<Seat>>>,
    parties: u32,
    /// The number of its latest wait. It is held during one.
    attempt: Arc<Mutex<u64>>,
    /// Held while taking the seat out of the venue, where it otherwise always is.
    seating: Arc<Mutex<()>>,
    timeout: Duration,
}

impl Client {
    /// Joins a barrier as one of its `parties`, which all must give the same count.
    pub fn barrier(&self, name: &str, parties: u32) -> Result<Barrier> {
        let (venue, (attempt, seating)) = (Venue::new(self, "barrier", name)?, Default::default());
        if parties == 0 {
            return Err(error!(InvalidInput, "barrier {name:?} needs at least one party"));
        }
        let barrier = Barrier { venue, parties, attempt, seating, timeout: self.timeout };
        barrier.seat(self.deadline()).context(format_args!("cannot join {barrier}"))?;
        Ok(barrier)
    }
}

impl Barrier {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.venue.name
    }

    /// How many must wait before all go on.
    pub fn parties(&self) -> u32 {
        self.parties
    }

    /// The same party with another limit on the time of each wait.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let (venue, attempt, seating) =
            (self.venue.clone(), self.attempt.clone(), self.seating.clone());
        Self { venue, parties: self.parties, attempt, seating, timeout }
    }

    /// Waits until all parties do, and returns the number of the round, from 0.
    ///
    /// If a party dies or drops its handle, each other's present or next wait fails once with
    /// [`MemberLost`](ErrorKind::MemberLost), and a new party can take its place. A wait that times
    /// out no longer counts.
    pub fn wait(&self) -> Result<u64> {
        let concurrent = || {
            error!(
                InvalidInput,
                "{self}: this party is waiting already; each thread needs a handle of its own"
            )
        };
        let (mut attempt, deadline) =
            (self.attempt.try_lock().ok_or_else(concurrent)?, Deadline::after(self.timeout));
        *attempt += 1;
        match self.arrive(*attempt, deadline).context(self)? {
            Verdict::Round(round) => Ok(round),
            _ => Err(error!(
                TimedOut,
                "{self}: not all of its {} parties came within {:?}", self.parties, self.timeout
            )),
        }
    }

    /// How many parties wait at this moment.
    pub fn waiting(&self) -> Result<usize> {
        let verdict = self
            .seat(Deadline::after(self.timeout))
            .and_then(|seat| seat.ask(Wish::Waiting, self.timeout));
        Ok(if let Verdict::Count(count) = verdict.context(self)? { count as usize } else { 0 })
    }

    fn arrive(&self, attempt: u64, deadline: Deadline) -> Result<Verdict> {
        let seat = self.seat(deadline)?;
        match seat.ask(Wish::Arrive { attempt }, deadline.left()) {
            Err(cause) if cause.kind() == ErrorKind::TimedOut || is_passing(&cause) => {
                match with_grace(|| seat.ask(Wish::Withdraw { attempt }, 4 * PATIENCE)) {
                    Ok(Verdict::Done) if cause.kind() != ErrorKind::TimedOut => {
                        Err(cause.uncertain(false))
                    }
                    Err(silence) if silence.kind() != ErrorKind::MemberLost => Err(cause),
                    outcome => outcome,
                }
            }
            outcome => outcome,
        }
    }

    /// This party's seat, which after the home's death is a new one.
    fn seat(&self, deadline: Deadline) -> Result<Arc<Seat>> {
        let seating = deadline.lock(&self.seating);
        let _seating = seating.ok_or_else(|| error!(TimedOut, "its node does not answer"))?;
        let join = || Ok(Arc::new(self.venue.join(Some(self.parties), deadline)?.0));
        let seat = self.venue.take_idle().map_or_else(|| self.venue.persist(deadline, join), Ok)?;
        self.venue.put_back(Arc::as_ptr(&seat.stay), seat.clone());
        Ok(seat)
    }
}

impl fmt::Display for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "barrier {:?}", self.name())
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier")
            .field("name", &self.name())
            .field("parties", &self.parties)
            .finish()
    }
}
