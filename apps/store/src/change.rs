//! A put, creation or deletion on its way, which may outlast several sessions.

use serde::{Deserialize, Serialize};

use crate::record::{Draft, HEADER_LEN, Kind, Stamp};

pub struct Change<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub progress: Progress,
    /// The epoch in which it first asked a direct store's server for room.
    pub asked_in: Option<u32>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Progress {
    pub kind: Kind,
    /// That of each record which it writes.
    pub id: u64,
    /// The last record that it may have written.
    pub attempt: Option<Attempt>,
    pub outcome: Option<Outcome>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Attempt {
    pub stamp: Stamp,
    /// Whether every record with a higher stamp is known to have been committed after the call began.
    pub was_newest: bool,
    /// Whether the key is known to have had a value.
    pub replaces: bool,
    /// Whether it is known not to have been committed in its own epoch.
    pub has_lost: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    /// A creation has found a value, or a deletion none.
    Needless,
    /// A failure has hidden whether it happened, and doing it again could make it happen twice.
    Unknown,
}

/// A key's newest record.
#[derive(Debug, Clone, Copy)]
pub struct Newest {
    pub id: u64,
    pub stamp: Stamp,
    pub kind: Kind,
}

impl Newest {
    pub fn is_deleted(&self) -> bool {
        self.kind == Kind::Delete
    }
}

impl From<crate::record::Header> for Newest {
    fn from(header: crate::record::Header) -> Self {
        Self { id: header.id, stamp: header.stamp, kind: header.kind }
    }
}

impl<'a> Change<'a> {
    pub fn new(key: &'a [u8], value: &'a [u8], progress: Progress) -> Self {
        Self { key, value, progress, asked_in: None }
    }

    pub fn is_open(&self) -> bool {
        self.progress.outcome.is_none()
    }

    /// Whether it can be made without knowing the key's newest record.
    pub fn is_blind(&self) -> bool {
        self.progress.kind == Kind::Put && self.progress.attempt.is_none()
    }

    pub fn len(&self) -> usize {
        HEADER_LEN + self.key.len() + self.value.len()
    }

    pub fn draft(&self, stamp: Stamp) -> Draft<'a> {
        let Self { key, value, progress: Progress { id, kind, .. }, .. } = *self;
        Draft { id, stamp, kind, key, value }
    }

    /// Ends the change if the key's newest record in this epoch leaves nothing to do.
    pub fn consider(&mut self, newest: Option<Newest>, epoch: u32) {
        self.progress.outcome = self.progress.outcome_given(newest, epoch);
    }
}

impl Progress {
    /// A recovery may have committed an earlier attempt, even one that had lost.
    fn outcome_given(&self, newest: Option<Newest>, epoch: u32) -> Option<Outcome> {
        if newest.is_some_and(|newest| newest.id == self.id) {
            return Some(Outcome::Done);
        }
        let exists = newest.is_some_and(|newest| !newest.is_deleted());
        let may_have_been_seen = |attempt: &Attempt| match newest {
            _ if attempt.has_lost && attempt.stamp.0 == epoch => false,
            Some(newest) if attempt.has_lost => newest.stamp.0 > attempt.stamp.0,
            Some(newest) => newest.stamp >= attempt.stamp,
            None => attempt.replaces,
        };
        let Some(attempt) = self.attempt.filter(may_have_been_seen) else {
            let is_needless = self.kind == if exists { Kind::Create } else { Kind::Delete };
            return is_needless.then_some(Outcome::Needless);
        };
        // Seen or not, a put has its place just before a change that has overtaken it and would not have minded.
        let is_past =
            attempt.was_newest && newest.is_none_or(|newest| newest.stamp > attempt.stamp);
        let is_done = match self.kind {
            Kind::Put => {
                attempt.replaces || newest.is_none_or(|newest| newest.kind != Kind::Create)
            }
            Kind::Delete => !exists,
            Kind::Create => false,
        };
        Some(if is_past && is_done { Outcome::Done } else { Outcome::Unknown })
    }
}

#[cfg(test)]
mod tests {
    use super::Kind::*;
    use super::Outcome::*;
    use super::*;

    #[test]
    fn an_attempt_is_repeated_only_if_nobody_can_have_seen_it() {
        let sure = Attempt { stamp: (1, 5), was_newest: true, replaces: true, has_lost: false };
        let (lost, first) =
            (Attempt { has_lost: true, ..sure }, Attempt { replaces: false, ..sure });
        let guess = Attempt { was_newest: false, ..first };
        let cases = [
            (Put, sure, Some((Put, (1, 4))), 2, None),
            (Put, sure, Some((Put, (1, 5))), 2, Some(Unknown)),
            (Put, sure, Some((Put, (2, 5))), 2, Some(Done)),
            (Put, guess, Some((Put, (2, 5))), 2, Some(Unknown)),
            (Put, first, Some((Create, (2, 1))), 2, Some(Unknown)),
            (Put, first, None, 2, None),
            (Put, lost, Some((Put, (1, 9))), 1, None),
            (Put, lost, None, 1, None),
            (Delete, lost, None, 1, Some(Needless)),
            (Delete, lost, None, 2, Some(Done)),
            (Delete, sure, Some((Put, (2, 6))), 2, Some(Unknown)),
            (Create, first, Some((Put, (1, 5))), 2, Some(Unknown)),
            (Create, lost, Some((Put, (1, 5))), 1, Some(Needless)),
        ];
        for case @ (kind, attempt, newest, epoch, expected) in cases {
            let progress = Progress { kind, id: 1, attempt: Some(attempt), outcome: None };
            let newest = newest.map(|(kind, stamp)| Newest { id: 2, stamp, kind });
            assert_eq!(progress.outcome_given(newest, epoch), expected, "{case:?}");
        }
    }
}
