//! The central design: a coordinator does all reading and writing, and its clients call it.

mod cache;
mod coordinator;

use yonder::Result;

pub use self::coordinator::Coordinator;
use crate::change::{Attempt, Change};
use crate::client::{Engine, Found};
use crate::wire::{Changed, Counts, Line, Request, nonsense};

/// A client's side.
pub struct Caller(Line);

impl Caller {
    /// The first call is harmless, so that no change is left in doubt by a coordinator that was silent already.
    pub fn new(line: Line) -> Result<Self> {
        line.call((&Request::Counts, &[]), |_: Counts, _| Ok(())).map(|()| Self(line))
    }
}

impl Engine for Caller {
    fn get(&self, keys: &[&[u8]], found: Found) -> Result<()> {
        let mut done = 0;
        while done < keys.len() {
            done += self.0.call((&Request::Get, &keys[done..]), |exist: Vec<bool>, values| {
                if exist.len() != values.len() || !(1..=keys.len() - done).contains(&exist.len()) {
                    return Err(nonsense());
                }
                for (index, (&exists, value)) in exist.iter().zip(values).enumerate() {
                    found(done + index, exists.then_some(value));
                }
                Ok(exist.len())
            })?;
        }
        Ok(())
    }

    fn change(&self, changes: &mut [Change]) -> Result<()> {
        let mut open: Vec<_> = changes.iter_mut().filter(|change| change.is_open()).collect();
        let request = Request::Change(open.iter().map(|change| change.progress).collect());
        let parts: Vec<_> = open.iter().flat_map(|change| [change.key, change.value]).collect();
        match self.0.call((&request, &parts), |changed: Changed, _| Ok(changed)) {
            Ok((progress, outcome)) if progress.len() == open.len() => {
                open.iter_mut().zip(progress).for_each(|(change, it)| change.progress = it);
                outcome
            }
            Ok(_) => Err(nonsense()),
            Err(cause) if cause.may_have_happened() => {
                // With the lowest stamp, only finding its own record settles it.
                let unheard =
                    Attempt { stamp: (0, 0), was_newest: false, replaces: true, has_lost: false };
                open.iter_mut().for_each(|change| change.progress.attempt = Some(unheard));
                Err(cause)
            }
            Err(cause) => Err(cause),
        }
    }
}
