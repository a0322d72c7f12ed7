//! The holder's side of a release.
//!
//! The changed bytes go to their homes as messages. Then one call has each home prepare, and a second
//! commit. A sole home does both at the first.

use std::ops::Range;
use std::time::Duration;

use yonder::{Error, MAX_SHORT_LEN, Message, Result};
use yonder_fabric::error;
use yonder_fabric::wait::Deadline;

use super::Shared;
use super::holds::{Change, Claim, Released};
use crate::layout;
use crate::wire::{self, Attempt, Request};

const MOST_PIECES: usize = 128;
/// What is left of a short message beside the list of its pieces.
const MOST_BYTES: usize = MAX_SHORT_LEN - 16 * MOST_PIECES - 64;
/// An attempt is called off if readers have waited for it for too long.
const MOST_ATTEMPTS: Attempt = 8;

/// The notices that each home has given of a release.
type Notices = Vec<(usize, Range<u64>)>;

/// The next message for one home.
#[derive(Default)]
struct Parcel<'a> {
    pieces: Vec<Range<usize>>,
    items: Vec<&'a [u8]>,
    len: usize,
    /// The bytes of all its messages so far.
    staged: u64,
}

impl Shared {
    /// Sends a hold's changes home, all or none, and ends it either way.
    pub fn release(&self, claim: &Claim, timeout: Duration) -> Result<()> {
        let sealed = self.cache().seal(claim);
        let changes = sealed.as_deref().unwrap_or_default();
        let staged = sealed
            .as_ref()
            .map_err(Error::clone)
            .and_then(|_| self.stage(claim.number, changes, timeout));
        let staged = staged.map_err(|cause| cause.uncertain(false));
        let outcome = staged.and_then(|staged| self.commit(claim.number, &staged, timeout));
        let mut homes = self.homes_of(claim);
        // A commit has freed the ranges at its home.
        homes.retain(|home| outcome.iter().flatten().all(|(party, _)| party != home));
        let closed =
            self.close(claim, outcome.as_ref().ok().map(|notices| Released { changes, notices }));
        self.homes.give_up(
            &homes,
            claim.number,
            outcome.as_ref().is_err_and(Error::may_have_happened),
        );
        outcome.and_then(|_| closed.map_err(|cause| cause.uncertain(true)))
    }

    /// Ends a hold, and undoes its changes.
    pub fn abandon(&self, claim: &Claim) {
        if let Err(cause) = self.close(claim, None) {
            tracing::warn!(%cause, "cannot undo the writes of an abandoned range");
        }
        self.homes.give_up(&self.homes_of(claim), claim.number, false);
    }

    fn close(&self, claim: &Claim, released: Option<Released>) -> Result<()> {
        let closed = self.cache().close(claim, released);
        self.closed.notify_all();
        closed
    }

    /// Returns how many bytes each home was sent.
    fn stage(&self, number: u64, changes: &[Change], timeout: Duration) -> Result<Vec<u64>> {
        let layout = &self.layout;
        let mut parcels: Vec<_> = (0..layout.homes).map(|_| Parcel::default()).collect();
        let parts = changes.iter().flat_map(|change| {
            layout::cut(change.bytes.clone(), layout.stripe * layout.page)
                .map(move |part| (change, part))
        });
        for (change, mut part) in parts {
            let (home, slot) = layout.locate(part.start / layout.page);
            let (parcel, mut offset) =
                (&mut parcels[home], slot * layout.page + part.start % layout.page);
            while !part.is_empty() {
                let len = part.len().min(MOST_BYTES - parcel.len);
                parcel.items.push(&self.contents(change)[part.start - change.bytes.start..][..len]);
                layout::extend(&mut parcel.pieces, offset..offset + len);
                (part.start, offset, parcel.len) =
                    (part.start + len, offset + len, parcel.len + len);
                if parcel.len == MOST_BYTES || parcel.items.len() == MOST_PIECES {
                    self.send(home, number, parcel, timeout)?;
                }
            }
        }
        for (home, parcel) in parcels.iter_mut().enumerate().filter(|(_, parcel)| parcel.len > 0) {
            self.send(home, number, parcel, timeout)?;
        }
        Ok(parcels.iter().map(|parcel| parcel.staged).collect())
    }

    fn contents<'a>(&self, change: &'a Change) -> &'a [u8] {
        let start = std::ptr::with_exposed_provenance(self.base + change.bytes.start);
        // SAFETY: a sealed hold's whole pages stay, and are protected, until it is closed.
        change
            .copy
            .as_deref()
            .unwrap_or_else(|| unsafe { std::slice::from_raw_parts(start, change.bytes.len()) })
    }

    fn send(&self, home: usize, number: u64, parcel: &mut Parcel, timeout: Duration) -> Result<()> {
        self.homes.check(home)?;
        let header =
            wire::encode(&Request::Stage { number, pieces: std::mem::take(&mut parcel.pieces) });
        let send = |time| {
            let message =
                parcel.items.iter().copied().fold(Message::short().item(&header), Message::item);
            self.homes.target(home, time).send(message)
        };
        // A send fails once if any earlier message of the client's was lost. That need not concern this
        // release, whose bytes the home counts, and takes only once.
        let deadline = Deadline::after(timeout);
        let sent = send(timeout).or_else(|cause| match deadline.passed() {
            true => Err(cause),
            false => send(deadline.left()),
        });
        sent.map_err(|cause| self.homes.explain(home, cause))?;
        parcel.items.clear();
        parcel.staged += std::mem::take(&mut parcel.len) as u64;
        step!("staged");
        Ok(())
    }

    fn commit(&self, number: u64, staged: &[u64], timeout: Duration) -> Result<Notices> {
        let homes: Vec<_> = (0..staged.len()).filter(|&home| staged[home] > 0).collect();
        let parties: Vec<_> = homes.iter().map(|&home| self.homes.address(home)).collect();
        for attempt in 1..=MOST_ATTEMPTS {
            let prepare = |home| Request::Prepare {
                number,
                attempt,
                staged: staged[home],
                parties: parties.clone(),
            };
            let notices = self.homes.ask::<Option<Range<u64>>>(&homes, timeout, prepare);
            let notices = notices.into_iter().collect::<Result<Vec<_>>>().map_err(|cause| {
                let may_be_committed = cause.may_have_happened() && homes.len() == 1;
                cause.uncertain(may_be_committed)
            })?;
            let notices = homes.iter().zip(notices).map(|(&home, it)| Some((home, it?)));
            if let Some(notices) = notices.collect()
                && (homes.len() <= 1 || self.decide(&homes, number, attempt, timeout)?)
            {
                return Ok(notices);
            }
        }
        Err(error!(TimedOut, "it kept readers waiting, and was called off {MOST_ATTEMPTS} times"))
    }

    /// False if the homes have called the attempt off.
    fn decide(
        &self,
        homes: &[usize],
        number: u64,
        attempt: Attempt,
        timeout: Duration,
    ) -> Result<bool> {
        let commit = Request::Commit { number, attempt };
        let answers = self.homes.ask::<bool>(homes, timeout, |_| {
            step!("committing");
            commit.clone()
        });
        let answers =
            answers.into_iter().collect::<Result<Vec<_>>>().map_err(|it| it.uncertain(true))?;
        if answers.iter().all(|&is_committed| is_committed) {
            homes.iter().for_each(|&home| self.homes.finish(home, number));
            return Ok(true);
        }
        if answers.contains(&true) {
            return Err(
                error!(Unreachable, "a home ended while it was being committed").uncertain(true)
            );
        }
        Ok(false)
    }
}
