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
    pub is_deleted: bool,
}

impl From<crate::record::Header> for Newest {
    fn from(header: crate::record::Header) -> Self {
        Self { id: header.id, stamp: header.stamp, is_deleted: header.kind == Kind::Delete }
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

    /// Ends the change if the key's newest record leaves nothing to do. A recovery may have
    /// committed an earlier attempt.
    pub fn consider(&mut self, newest: Option<Newest>) {
        let Progress { kind, id, attempt, .. } = self.progress;
        let exists = newest.is_some_and(|newest| !newest.is_deleted);
        let is_overtaken = |attempt: &Attempt| match newest {
            Some(newest) if attempt.has_lost => newest.stamp.0 > attempt.stamp.0,
            Some(newest) => newest.stamp > attempt.stamp,
            None => attempt.replaces && !attempt.has_lost,
        };
        self.progress.outcome = match (kind, attempt.filter(is_overtaken)) {
            _ if newest.is_some_and(|newest| newest.id == id) => Some(Outcome::Done),
            // Whether or not anyone saw it, it has its place just before the change that overtook it.
            (Kind::Put, Some(attempt)) if attempt.was_newest => Some(Outcome::Done),
            (Kind::Delete, Some(_)) if !exists => Some(Outcome::Done),
            (_, Some(_)) => Some(Outcome::Unknown),
            (Kind::Create, None) if exists => Some(Outcome::Needless),
            (Kind::Delete, None) if !exists => Some(Outcome::Needless),
            _ => None,
        };
    }
}
