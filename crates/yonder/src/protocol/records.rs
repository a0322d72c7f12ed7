//! The control messages that concern programs' records in the directory, in version 1.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Change, Record};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum RecordRequest {
    /// Gives `Records`, with one or none.
    Get(String),
    /// Gives `Written`. No value deletes the record.
    Write {
        name: String,
        value: Option<Vec<u8>>,
        expected: Expected,
        lease: Option<u64>,
    },
    /// Gives `Records`.
    List {
        prefix: String,
        after: Option<String>,
    },
    /// Gives `Changes`, as soon as there are any or else after `wait`.
    Await {
        prefix: String,
        after: u64,
        wait: Duration,
    },
    /// Gives `Written`, as does `Revoke`.
    Grant(u64, Duration),
    Renew(u64),
    Revoke(u64),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Expected {
    #[default]
    Anything,
    Absent,
    Version(u64),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RecordPage {
    pub records: Vec<Record>,
    pub more: bool,
    /// Every later change has a higher version.
    pub version: u64,
}

/// The records that have changed up to a version, or `None` if that is no longer known.
pub type Changes = Option<(u64, Vec<Change>)>;

impl RecordRequest {
    /// The size of the value that it writes.
    pub fn bytes(&self) -> usize {
        if let Self::Write { value: Some(value), .. } = self { value.len() } else { 0 }
    }

    pub fn changes_something(&self) -> bool {
        matches!(self, Self::Write { .. } | Self::Grant(..) | Self::Revoke(_))
    }
}
