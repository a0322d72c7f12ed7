//! Following records as they change.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yonder_fabric::wait::{Deadline, nap};
use yonder_fabric::{Context, ErrorKind, Result};

use super::{Record, Records};
use crate::protocol::{Changes, RecordRequest};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// The directory keeps a wait until its next tick, so shorter ones would pile up there.
const SHORTEST_AWAIT: Duration = Duration::from_millis(50);
/// However short a wait is, the directory gets this long for its first answer.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

/// What has become of a record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// Its name.
    pub name: String,
    /// The record as it is now, or `None` if it is gone.
    pub record: Option<Record>,
}

/// Follows the records under a prefix, also across a restart of the directory.
///
/// It always arrives at each record's latest state. It may skip states that were replaced while
/// nobody was waiting.
#[derive(Debug)]
pub struct Watch {
    records: Records,
    prefix: String,
    /// Changes up to this version have been fetched.
    version: u64,
    known: BTreeMap<String, u64>,
    ready: VecDeque<Change>,
}

impl Watch {
    pub(super) fn start(records: Records, prefix: &str) -> Result<Self> {
        let (known, ready) = Default::default();
        let mut watch =
            Self { records: records.clone(), prefix: prefix.into(), version: 0, known, ready };
        watch.compare(&records).map(|()| watch)
    }

    /// The next change, or `None` if none comes within `timeout`. It fails if the directory is still
    /// out of reach by then, and can be used again afterwards.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Change>> {
        let (deadline, mut is_current) = (Deadline::after(timeout), false);
        while self.ready.is_empty() && !(is_current && deadline.passed()) {
            let left = deadline.left();
            let fetched = match is_current {
                true if left >= SHORTEST_AWAIT => self.fetch(left, left),
                true => {
                    nap(left);
                    self.fetch(Duration::ZERO, LEAST_PATIENCE)
                }
                false => self.fetch(Duration::ZERO, left.max(LEAST_PATIENCE)),
            };
            is_current = match fetched.map_err(|cause| (cause.kind(), cause)) {
                Ok(()) => true,
                Err((ErrorKind::TimedOut, _)) if is_current => true,
                Err((ErrorKind::Unreachable | ErrorKind::TimedOut | ErrorKind::Busy, _))
                    if !deadline.passed() && self.records.0.core.backend.is_open() =>
                {
                    nap(RETRY_INTERVAL.min(deadline.left()));
                    false
                }
                Err((_, cause)) => return Err(cause).context("cannot watch records"),
            };
        }
        Ok(self.ready.pop_front())
    }

    fn fetch(&mut self, wait: Duration, patience: Duration) -> Result<()> {
        let request =
            RecordRequest::Await { prefix: self.prefix.clone(), after: self.version, wait };
        let Some((version, changes)) = self.records.within(patience).ask::<Changes>(request)?
        else {
            return self.compare(&self.records.within(patience.max(LEAST_PATIENCE)));
        };
        self.version = version;
        changes.into_iter().for_each(|change| self.note(change));
        Ok(())
    }

    /// Finds the changes by listing everything.
    fn compare(&mut self, records: &Records) -> Result<()> {
        let all = records.read_all(&self.prefix)?;
        let is_gone =
            |name: &&String| all.records.binary_search_by(|it| it.name.cmp(name)).is_err();
        let gone: Vec<_> = self.known.keys().filter(is_gone).cloned().collect();
        gone.into_iter().for_each(|name| self.note(Change { name, record: None }));
        for record in all.records {
            self.note(Change { name: record.name.clone(), record: Some(record) });
        }
        self.version = all.version;
        Ok(())
    }

    fn note(&mut self, change: Change) {
        let is_news = match &change.record {
            Some(now) => self.known.insert(change.name.clone(), now.version) != Some(now.version),
            None => self.known.remove(&change.name).is_some(),
        };
        self.ready.extend(is_news.then_some(change));
    }
}
