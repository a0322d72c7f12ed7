//! Checks the history of one atomic word for linearizability.
//!
//! Every change raises the word, so the values that operations saw give their only possible order,
//! and the check takes one pass. Only a gap between two values needs a search, among the operations
//! whose outcome is unknown. A history passes only if a whole legal order was built, so the check
//! is sound. It could reject a good history only if two sets of steps had the same sum, and the
//! load draws its steps at random.

mod tests;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::journal::{Span, Time};

/// How many values the search of one gap may try.
const MOST_TRIES: usize = 1 << 20;

/// An operation, which never lowers its word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    Read,
    Add(u64),
    Swap { expected: u64, new: u64 },
}

impl Op {
    pub fn apply(self, value: u64) -> u64 {
        match self {
            Self::Add(step) => value.saturating_add(step),
            Self::Swap { expected, new } if expected == value => new,
            Self::Read | Self::Swap { .. } => value,
        }
    }
}

/// One operation of a history. Those that are said not to have happened are left out, so a history
/// in which one shows is rejected.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub op: Op,
    /// When it can have taken effect.
    pub span: Span,
    /// The word's former value. With none, it took effect once or never.
    pub saw: Option<u64>,
}

/// Returns how many operations of unknown outcome took effect. The word starts at 0.
pub fn check(history: &[Entry]) -> Result<usize, String> {
    let mut known: Vec<_> = history.iter().filter_map(|entry| Some((entry.saw?, entry))).collect();
    known.sort_by_key(|&(saw, entry)| (saw, entry.op.apply(saw), entry.span.start));
    // Whatever goes before an operation must have begun before it, and every later one, ended.
    let mut latest = vec![Time::MAX; known.len() + 1];
    for (index, (_, entry)) in known.iter().enumerate().rev() {
        latest[index] = latest[index + 1].min(entry.span.end);
    }
    let unknown: Vec<_> = history.iter().filter(|entry| entry.saw.is_none()).copied().collect();
    let (doubts, mut word) = (unknown.len(), Word { value: 0, now: 0, unknown });
    for (index, &(saw, entry)) in known.iter().enumerate() {
        let cause = if !word.reach(saw, latest[index], &mut HashSet::new()) {
            format!("nothing explains the change from {} to {saw}", word.value)
        } else if entry.span.end < word.now {
            format!("{saw} was seen before an operation began that comes earlier by its value")
        } else {
            (word.value, word.now) = (entry.op.apply(saw), word.now.max(entry.span.start));
            continue;
        };
        let near = &known[index.saturating_sub(3)..known.len().min(index + 3)];
        let lines = near.iter().map(|(_, entry)| *entry).chain(&word.unknown);
        return Err(lines.fold(cause, |text, entry| format!("{text}\n  {entry:?}")));
    }
    Ok(doubts - word.unknown.len())
}

/// The end of the order that has been built so far.
struct Word {
    value: u64,
    now: Time,
    /// Those that are not in the order yet.
    unknown: Vec<Entry>,
}

impl Word {
    /// Appends operations of unknown outcome that bring the word to `target` by the time `latest`.
    fn reach(&mut self, target: u64, latest: Time, tried: &mut HashSet<u64>) -> bool {
        let (value, now) = (self.value, self.now);
        if value >= target || tried.len() == MOST_TRIES || !tried.insert(value) {
            return value == target;
        }
        for index in 0..self.unknown.len() {
            let Entry { op, span, .. } = self.unknown[index];
            if op.apply(value) > value && span.start <= latest && span.end >= now {
                let entry = self.unknown.remove(index);
                (self.value, self.now) = (op.apply(value), now.max(span.start));
                if self.reach(target, latest, tried) {
                    return true;
                }
                (self.value, self.now) = (value, now);
                self.unknown.insert(index, entry);
            }
        }
        false
    }
}
