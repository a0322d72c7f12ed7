//! Who owns a segment while it is handed over, as two state machines that do no I/O.
//!
//! The source gives up its access before it asks. The target alone decides, once, and the source gets
//! the segment back only on the target's word that it never will take it, or by force.

use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};
use yonder::ClientId;

/// The source's side.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Giver {
    /// It is the owner, and may transfer.
    #[default]
    Connected,
    /// It has no access, and doesn't know whether the target has.
    InDoubt,
    /// The target has taken the segment, and needs its pages.
    Given,
    /// The target needs nothing more.
    Finished,
    /// It is the owner, and the hand-over is off.
    Kept,
}

/// What the source can learn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum News {
    Verdict(Verdict),
    Finished,
    /// The target's client has ended. It may have taken the segment first, and may only be cut off.
    TargetEnded,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Taken,
    Declined,
    /// It was too long ago.
    Forgotten,
}

impl Giver {
    /// Whether the source may ask the target to take the segment, having given up its access.
    pub fn transfer(&mut self) -> bool {
        let may = *self == Self::Connected;
        if may {
            *self = Self::InDoubt;
        }
        may
    }

    pub fn hear(&mut self, news: News) {
        *self = match (*self, news) {
            (Self::Connected | Self::InDoubt, News::Verdict(Verdict::Declined)) => Self::Kept,
            (Self::Connected, News::TargetEnded) => Self::Kept,
            (Self::InDoubt, News::Verdict(Verdict::Taken)) => Self::Given,
            (Self::InDoubt | Self::Given, News::Finished) => Self::Finished,
            (state, _) => state,
        }
    }

    /// Whether the target may be reading pages, or may yet.
    pub fn is_needed(self) -> bool {
        matches!(self, Self::InDoubt | Self::Given)
    }
}

/// The epoch of a segment that is taken back by force. Other copies may have been passed on or forced
/// since, but the directory's clock runs faster than any of them counts.
pub fn forced_epoch(epoch: u64, clock: u64) -> u64 {
    clock.max(epoch.saturating_add(1))
}

/// One source's hand-over.
pub type Ticket = (ClientId, crate::wire::Id);

/// The target's side, for all that is offered to an inbox. `T` is what it keeps ready for each.
pub struct Taker<T> {
    open: HashMap<Ticket, T>,
    /// The latest first.
    verdicts: VecDeque<(Ticket, Verdict)>,
    memory: usize,
}

impl<T> Taker<T> {
    /// It remembers `memory` verdicts.
    pub fn new(memory: usize) -> Self {
        Self { open: HashMap::new(), verdicts: VecDeque::new(), memory }
    }

    pub fn offer(&mut self, ticket: Ticket, ready: T) {
        self.open.insert(ticket, ready);
    }

    pub fn get(&self, ticket: Ticket) -> Option<&T> {
        self.open.get(&ticket)
    }

    pub fn tickets(&self) -> Vec<Ticket> {
        self.open.keys().copied().collect()
    }

    /// Makes the target the owner, unless it has declined. Only the source's transfer may lead here.
    pub fn take(&mut self, ticket: Ticket) -> Option<T> {
        self.decide(ticket, Verdict::Taken)
    }

    /// Declines, unless it is too late for that.
    pub fn decline(&mut self, ticket: Ticket) -> Option<T> {
        self.decide(ticket, Verdict::Declined)
    }

    pub fn verdict(&self, ticket: Ticket) -> Verdict {
        let known = self.verdicts.iter().find(|(known, _)| *known == ticket);
        known.map_or(Verdict::Forgotten, |&(_, verdict)| verdict)
    }

    fn decide(&mut self, ticket: Ticket, verdict: Verdict) -> Option<T> {
        let ready = self.open.remove(&ticket)?;
        self.verdicts.push_front((ticket, verdict));
        self.verdicts.truncate(self.memory);
        Some(ready)
    }
}
