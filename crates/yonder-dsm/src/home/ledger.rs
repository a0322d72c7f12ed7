//! Who has which ranges at one home, and how far each one's release has come. It does no I/O but
//! through [`Pages`], and leaves answers and work for other homes in its [`Outbox`].
//!
//! A release is a two-phase commit that its holder leads. If the holder dies or dawdles, each party
//! *freezes* the attempt at all the others, and commits it if any of them has.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use yonder::{Address, ClientId, Error, Result};
use yonder_fabric::error;

use super::pages::Pages;
use crate::layout::{self, Layout};
use crate::wire::{Attempt, Ticket};
use crate::{MAX_HOMES, MAX_RANGES};

/// How long a release may keep readers waiting.
pub const LONGEST_RELEASE: Duration = Duration::from_secs(1);
const MOST_GRANTS: usize = 16_384;
const MOST_COMMITTED: usize = 65_536;
/// Fresh memory costs more than the copy into it does, so this many staging buffers are kept.
const MOST_SPARES: usize = 1024;

/// `R` is a request that waits for its answer.
pub struct Ledger<P, R> {
    pages: P,
    layout: Layout,
    /// Grants and waits, in the order in which they were asked for.
    grants: Vec<Grant<R>>,
    /// Releases that another party may yet ask about.
    committed: HashMap<Ticket, Case>,
    spares: Vec<Vec<u8>>,
    pub outbox: Outbox<R>,
}

pub struct Outbox<R> {
    /// Waits that have ended in a grant.
    pub granted: Vec<(Ticket, R)>,
    /// Requests to commit, with the outcome.
    pub decided: Vec<(R, bool)>,
    /// Frozen attempts, whose outcome is to be found.
    pub inquiries: Vec<Case>,
    /// Committed attempts, which the other parties are to be told of and are then forgotten.
    pub tidings: Vec<Case>,
    /// A failure of the pages.
    pub failure: Option<Error>,
}

#[derive(Debug, Clone)]
pub struct Case {
    pub ticket: Ticket,
    pub attempt: Attempt,
    pub parties: Vec<Address>,
}

struct Grant<R> {
    ticket: Ticket,
    ranges: Vec<Range<usize>>,
    /// Present until it is granted.
    wait: Option<R>,
    staged: Vec<(Vec<Range<usize>>, Vec<u8>)>,
    staged_len: u64,
    /// Where the staged bytes end. They come in order, so none comes twice.
    staged_end: usize,
    prepared: Option<Prepared<R>>,
    /// Attempts up to this one can no longer be prepared.
    barred: Attempt,
    /// Whether it ends as soon as its release is settled.
    is_given_up: bool,
}

struct Prepared<R> {
    case: Case,
    slots: Vec<Range<usize>>,
    since: Instant,
    is_frozen: bool,
    /// Parties that another has taken for gone, and whose word therefore no longer counts.
    distrusted: Vec<Address>,
    commit: Option<R>,
}

impl<R> Default for Outbox<R> {
    fn default() -> Self {
        Self { granted: vec![], decided: vec![], inquiries: vec![], tidings: vec![], failure: None }
    }
}

impl<P: Pages, R> Ledger<P, R> {
    pub fn new(pages: P, layout: Layout) -> Self {
        let (grants, committed, spares, outbox) = Default::default();
        Self { pages, layout, grants, committed, spares, outbox }
    }

    /// Grants ranges, or names who is in the way. If so and there is a `wait`, it takes that and queues.
    pub fn acquire(
        &mut self,
        ticket: Ticket,
        ranges: Vec<Range<usize>>,
        wait: &mut Option<R>,
    ) -> Result<Option<ClientId>> {
        let is_sound = ranges.len() <= MAX_RANGES
            && ranges.iter().all(|range| !range.is_empty() && range.end <= self.layout.size)
            && ranges.windows(2).all(|pair| pair[0].end < pair[1].start);
        if !is_sound || self.find(ticket).is_ok() {
            return Err(error!(InvalidInput, "a malformed request for ranges"));
        }
        if self.grants.len() >= MOST_GRANTS || self.committed.len() >= MOST_COMMITTED {
            return Err(error!(Busy, "a home takes {MOST_GRANTS} holders and waiters at once"));
        }
        let rival = rival(&self.grants, &ranges);
        if rival.is_none() || wait.is_some() {
            self.grants.push(Grant {
                ticket,
                ranges,
                wait: wait.take_if(|_| rival.is_some()),
                staged: vec![],
                staged_len: 0,
                staged_end: 0,
                prepared: None,
                barred: 0,
                is_given_up: false,
            });
        }
        Ok(rival)
    }

    /// Keeps bytes for a release, if they lie in the grant's ranges at the home of this `index`.
    pub fn stage(
        &mut self,
        ticket: Ticket,
        index: usize,
        pieces: Vec<Range<usize>>,
        bytes: &[u8],
    ) -> Result<()> {
        let (at, layout) = (self.find(ticket)?, self.layout);
        let grant = &mut self.grants[at];
        let (mut end, mut len) = (grant.staged_end, 0);
        for piece in &pieces {
            let is_sound =
                end <= piece.start && piece.len() <= bytes.len() - len && !piece.is_empty();
            if !is_sound
                || piece.end > layout.slots() * layout.page
                || !grant.covers(&layout, index, piece)
            {
                return Err(error!(InvalidInput, "the bytes of a release lie outside its ranges"));
            }
            (end, len) = (piece.end, len + piece.len());
        }
        if len != bytes.len() || len == 0 || grant.wait.is_some() || grant.prepared.is_some() {
            return Err(error!(InvalidInput, "the bytes of a release came out of turn"));
        }
        let mut copy = self.spares.pop().unwrap_or_default();
        copy.extend_from_slice(bytes);
        grant.staged.push((pieces, copy));
        (grant.staged_end, grant.staged_len) = (end, grant.staged_len + len as u64);
        step!("home: staged");
        Ok(())
    }

    /// Returns the notices' numbers, or nothing if the attempt is barred.
    pub fn prepare(&mut self, case: Case, staged: u64, now: Instant) -> Result<Option<Range<u64>>> {
        let at = self.find(case.ticket)?;
        let grant = &self.grants[at];
        if grant.staged_len != staged || staged == 0 || case.parties.len() > MAX_HOMES {
            return Err(error!(Unreachable, "a part of the release was lost on its way"));
        }
        if case.attempt <= grant.barred || grant.is_given_up {
            return Ok(None);
        }
        // A holder tries again only once its last attempt cannot be committed.
        self.abort(at);
        let (grant, is_alone) = (&mut self.grants[at], case.parties.len() <= 1);
        let pieces = grant.staged.iter().flat_map(|staged| &staged.0);
        let slots = layout::joined(pieces.map(|piece| self.layout.pages_of(piece)));
        let notices =
            self.pages.announce(&slots).inspect_err(|it| self.outbox.failure = Some(it.clone()))?;
        grant.barred = case.attempt;
        grant.prepared = Some(Prepared {
            case,
            slots,
            since: now,
            is_frozen: false,
            distrusted: vec![],
            commit: None,
        });
        step!("home: prepared");
        if is_alone {
            self.apply(at);
        }
        self.outbox.failure.clone().map_or(Ok(Some(notices)), |cause| Err(cause.uncertain(true)))
    }

    /// The holder's word, which no longer counts once the attempt is frozen.
    pub fn commit(&mut self, ticket: Ticket, attempt: Attempt, request: R) {
        let is_committed = self.has_committed(ticket, attempt);
        let Some((at, prepared)) = self.prepared(ticket, attempt) else {
            return self.outbox.decided.push((request, is_committed));
        };
        prepared.commit = Some(request);
        if !prepared.is_frozen {
            self.apply(at);
        }
    }

    pub fn give_up(&mut self, ticket: Ticket, may_be_committed: bool) {
        self.outbox.tidings.extend(self.committed.get(&ticket).cloned());
        let Ok(at) = self.find(ticket) else { return };
        self.grants[at].is_given_up = true;
        match may_be_committed && self.grants[at].prepared.is_some() {
            true => self.freeze(at),
            false => self.reject(at),
        }
    }

    /// A client has ended.
    pub fn bury(&mut self, client: ClientId) {
        let grants = self.grants.iter().rev().map(|grant| grant.ticket);
        let tickets = self.committed.keys().copied().chain(grants);
        let tickets: Vec<_> = tickets.filter(|ticket| ticket.client == client).collect();
        tickets.into_iter().for_each(|ticket| self.give_up(ticket, true));
    }

    /// All parties have this release.
    pub fn forget(&mut self, ticket: Ticket) {
        self.committed.remove(&ticket);
    }

    pub fn hurry(&mut self, now: Instant) {
        for at in 0..self.grants.len() {
            if self.grants[at].prepared.as_ref().is_some_and(|it| now - it.since >= LONGEST_RELEASE)
            {
                self.freeze(at);
            }
        }
    }

    /// Answers another party, which takes these for `gone`.
    pub fn inquire(&mut self, ticket: Ticket, attempt: Attempt, gone: &[Address]) -> bool {
        if let Some((at, prepared)) = self.prepared(ticket, attempt) {
            let is_distrusted =
                |it: &&Address| gone.contains(it) || prepared.distrusted.contains(it);
            prepared.distrusted =
                prepared.case.parties.iter().filter(is_distrusted).copied().collect();
            self.freeze(at);
        } else if let Ok(at) = self.find(ticket) {
            self.grants[at].barred = self.grants[at].barred.max(attempt);
        }
        self.has_committed(ticket, attempt)
    }

    /// Takes the word of a party that has committed, unless it is distrusted.
    pub fn hear(&mut self, ticket: Ticket, attempt: Attempt, from: Address) {
        if let Some((at, prepared)) = self.prepared(ticket, attempt)
            && !prepared.distrusted.contains(&from)
        {
            self.apply(at);
        }
    }

    /// No party that is left has committed a frozen attempt, so none will.
    pub fn dismiss(&mut self, ticket: Ticket, attempt: Attempt) {
        if let Some((at, _)) = self.prepared(ticket, attempt) {
            self.reject(at);
        }
    }

    /// The parties that are distrusted, while the attempt is still to be settled.
    pub fn open_case(&mut self, ticket: Ticket, attempt: Attempt) -> Option<Vec<Address>> {
        self.prepared(ticket, attempt).map(|(_, prepared)| prepared.distrusted.clone())
    }

    fn has_committed(&self, ticket: Ticket, attempt: Attempt) -> bool {
        self.committed.get(&ticket).is_some_and(|case| case.attempt == attempt)
    }

    fn find(&self, ticket: Ticket) -> Result<usize> {
        let at = self.grants.iter().position(|grant| grant.ticket == ticket);
        at.ok_or_else(|| error!(NotHolder, "the ranges are no longer this client's"))
    }

    fn prepared(&mut self, ticket: Ticket, attempt: Attempt) -> Option<(usize, &mut Prepared<R>)> {
        let at = self.grants.iter().position(|grant| grant.ticket == ticket)?;
        Some((at, self.grants[at].prepared.as_mut().filter(|it| it.case.attempt == attempt)?))
    }

    fn freeze(&mut self, at: usize) {
        if let Some(prepared) = self.grants[at].prepared.as_mut().filter(|it| !it.is_frozen) {
            prepared.is_frozen = true;
            self.outbox.inquiries.push(prepared.case.clone());
        }
    }

    fn apply(&mut self, at: usize) {
        let grant = &mut self.grants[at];
        let Some(Prepared { case, slots, commit, .. }) = grant.prepared.take() else { return };
        let written = grant.staged.iter().try_for_each(|(pieces, bytes)| {
            let write = |done, piece: &Range<usize>| {
                self.pages
                    .write(piece.start, &bytes[done..][..piece.len()])
                    .map(|()| done + piece.len())
            };
            pieces.iter().try_fold(0, write).map(drop)
        });
        if let Err(cause) = written.and_then(|()| self.pages.settle(&slots)) {
            self.outbox.failure = Some(cause);
            return;
        }
        step!("home: committed");
        self.outbox.decided.extend(commit.map(|request| (request, true)));
        if case.parties.len() > 1 {
            self.outbox.tidings.extend(grant.is_given_up.then(|| case.clone()));
            self.committed.insert(case.ticket, case);
        }
        self.remove(at);
    }

    fn abort(&mut self, at: usize) {
        let Some(Prepared { slots, commit, .. }) = self.grants[at].prepared.take() else { return };
        if let Err(cause) = self.pages.settle(&slots) {
            self.outbox.failure = Some(cause);
        }
        self.outbox.decided.extend(commit.map(|request| (request, false)));
    }

    fn reject(&mut self, at: usize) {
        self.abort(at);
        if self.grants[at].is_given_up {
            self.remove(at);
        }
    }

    fn remove(&mut self, at: usize) {
        let Grant { ranges, staged, .. } = self.grants.remove(at);
        for (_, mut bytes) in staged.into_iter().take(MOST_SPARES - self.spares.len()) {
            bytes.clear();
            self.spares.push(bytes);
        }
        for later in at..self.grants.len() {
            let (earlier, [grant, ..]) = self.grants.split_at_mut(later) else { break };
            let is_next = |_: &mut R| {
                intersect(&ranges, &grant.ranges) && rival(earlier, &grant.ranges).is_none()
            };
            self.outbox
                .granted
                .extend(grant.wait.take_if(is_next).map(|wait| (grant.ticket, wait)));
        }
    }
}

impl<R> Grant<R> {
    /// Whether its ranges hold these bytes of a home's pages.
    fn covers(&self, layout: &Layout, home: usize, piece: &Range<usize>) -> bool {
        layout::cut(piece.clone(), layout.stripe * layout.page).all(|part| {
            let start = layout.page_at(home, part.start / layout.page) * layout.page
                + part.start % layout.page;
            let range = self.ranges.get(self.ranges.partition_point(|range| range.end <= start));
            range.is_some_and(|range| range.start <= start && start + part.len() <= range.end)
        })
    }
}

/// The first that has or wants any of these bytes.
fn rival<R>(grants: &[Grant<R>], ranges: &[Range<usize>]) -> Option<ClientId> {
    grants.iter().find(|grant| intersect(&grant.ranges, ranges)).map(|grant| grant.ticket.client)
}

fn intersect(some: &[Range<usize>], others: &[Range<usize>]) -> bool {
    some.iter().any(|range| {
        let next = others.get(others.partition_point(|other| other.end <= range.start));
        next.is_some_and(|other| other.start < range.end)
    })
}
