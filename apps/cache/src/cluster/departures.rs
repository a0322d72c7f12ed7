//! The source's part in a move.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use yonder::{ErrorKind, Result, Target, error};
use yonder_segment::{Departure, Segment, TransferError};

use super::arrivals::label_of;
use super::map::{self, Entry};
use super::wire::{self, Order, Reason};
use super::{Member, ServerId, View};
use crate::clock::Now;
use crate::commands::Access;
use crate::store::{Memory, Partition};

/// How long a target may take to pull a whole partition.
pub const LONGEST_PULL: Duration = Duration::from_secs(600);

/// Counts as one while it lives.
pub struct Tally<'a>(&'a AtomicUsize);

impl<'a> Tally<'a> {
    pub fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Member {
    /// Returns once the target needs nothing more of this server. It fails with `Refused` only if the
    /// partition may be lost.
    pub(super) fn give(&self, number: usize, to: ServerId, reason: Reason) -> Result<()> {
        let (_open, token) = (Tally::new(&self.open_moves), crate::random());
        let view = self.announce(number, to, reason).map_err(|cause| error!(Busy, "{cause}"))?;
        let target = view.peer(to).and_then(|peer| peer.target.as_ref());
        let target = target.ok_or_else(|| error!(Unreachable, "the target cannot be reached"));
        let is_forced = reason == Reason::Forced;
        let expect = Order::Expect { partition: number, from: view.me, token, is_forced };
        let departure = target.clone().and_then(|target| {
            tell(target, &expect)?;
            // The target would otherwise wait for it, if it is left without the partition.
            let forget = |_: &_| drop(tell(target, &Order::Forget { token }));
            self.connect(&view, number, to, token)
                .and_then(|()| self.transfer(&view, number))
                .inspect_err(forget)
        });
        let is_kept = self.end_departure(&view, number);
        match departure.and_then(|departure| self.close(&departure, target?, to, token)) {
            Err(cause) if !is_kept => Err(error!(Refused, "it may be lost: {cause}")),
            Err(cause) if cause.kind() != ErrorKind::Busy => Err(error!(Unreachable, "{cause}")),
            outcome => outcome,
        }
    }

    /// Settles the map's entry, and says whether the partition is still here.
    fn end_departure(&self, view: &View, number: usize) -> bool {
        let mut moves = self.moves.lock();
        let is_kept =
            moves.me == view.me && moves.leaving.remove(&number) && self.shelf.holds(number);
        drop(moves);
        self.steer().unwrap_or_else(|_| self.ring());
        is_kept
    }

    fn close(
        &self,
        departure: &Departure,
        target: &Target,
        to: ServerId,
        token: u64,
    ) -> Result<()> {
        let start = Instant::now();
        while let Err(cause) = departure.wait() {
            let is_pulling = cause.kind() == ErrorKind::TimedOut && self.view().peer(to).is_some();
            if !is_pulling || start.elapsed() > LONGEST_PULL {
                return Err(cause);
            }
        }
        // A target that drops the segment closes it too. One that has left since cannot say.
        match tell(target, &Order::Confirm { token }) {
            Err(cause) if cause.kind() == ErrorKind::Refused => Err(cause),
            _ => Ok(()),
        }
    }

    /// Names the target in the map.
    fn announce(&self, number: usize, to: ServerId, reason: Reason) -> Result<Arc<View>> {
        let _steering = self.steering.lock();
        self.servers_have_changed.fetch_or(self.view().peer(to).is_none(), SeqCst);
        loop {
            let view = self.refresh()?;
            let mut map = view.roster.map.clone();
            let is_mine = map.get(number) == Some(&Entry { owner: view.me, next: None });
            let is_free = |it: &mut Partition| !it.memory.is_arriving;
            let look = || self.shelf.with(number, Now::read(), |it| Ok(is_free(it.partition)));
            if !is_mine || look() != Some(true) || self.moves.lock().leaving.contains(&number) {
                return Err(error!(Busy, "partition {number} is on the move already"));
            }
            if view.peer(to).is_none() {
                return Err(error!(Busy, "the target is no longer in the cache"));
            }
            if reason == Reason::Share
                && !map::givers(&map, &view.roster.candidates(), to).contains(&view.me)
            {
                return Err(error!(Busy, "the shares have changed"));
            }
            map[number].next = Some(to);
            if let Some(view) = self.replace_map(&view, map)? {
                self.moves.lock().leaving.insert(number);
                return Ok(view);
            }
        }
    }

    /// The partition stays in use meanwhile.
    fn connect(&self, view: &View, number: usize, to: ServerId, token: u64) -> Result<()> {
        let inbox = view.roster.server(to).map_or("", |target| &target.inbox);
        let label = |it: &mut Access| Ok(it.partition.memory.label(&label_of(token)));
        self.shelf.with(number, Now::read(), label).ok_or_else(|| lost(number))??.connect(inbox)
    }

    /// Requests for the partition wait from here until the target has it.
    fn transfer(&self, view: &View, number: usize) -> Result<Departure> {
        let moves = self.moves.lock();
        let taken = (moves.me == view.me).then(|| self.shelf.swap(number, None)).flatten();
        drop(moves);
        let mut partition = taken.ok_or_else(|| lost(number))?;
        partition.save().map_err(|lost| *lost.0)?;
        match partition.memory.take_segment().ok_or_else(|| lost(number))?.transfer() {
            Ok(departure) => Ok(departure),
            Err(TransferError::Kept(segment, cause)) => {
                self.put_back(view, number, *segment);
                Err(cause)
            }
            // The target may be serving it, so it never comes back.
            Err(doubt) => Err(doubt.into()),
        }
    }

    fn put_back(&self, view: &View, number: usize, segment: Segment) {
        let partition = Partition::restore(Memory::new(segment, view.life.client.id())).ok();
        let moves = self.moves.lock();
        if moves.me == view.me {
            self.shelf.swap(number, partition);
        }
    }
}

fn tell(target: &Target, order: &Order) -> Result<()> {
    wire::decode_outcome(&target.call(&wire::encode(order))?)
}

fn lost(number: usize) -> yonder::Error {
    error!(Stale, "partition {number} has been lost")
}
