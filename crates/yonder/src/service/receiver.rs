//! One wait for a request at a desk, by a thread or a future.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::MutexGuard;
use yonder_fabric::vigil::Vigil;
use yonder_fabric::wait::{Deadline, Pacer, thread_waker};
use yonder_fabric::{Result, error};

use super::desk::{Desk, State, Taken};
use super::lookout::Hot;
use super::wire::{Kind, Sighting};

/// What the desk knows of a receive that has begun to wait. It must be [ended](Self::end).
#[derive(Default)]
pub struct Receiver {
    /// The count of interrupts when it began to wait.
    began: Option<u64>,
    sleeper: Option<u64>,
}

impl Receiver {
    /// Blocks until there is a request, or a reason why there will be none. For `defers`, see
    /// [`State::pop`].
    #[inline]
    pub fn wait(
        desk: &Desk,
        defers: bool,
        mut deadline: impl FnMut() -> Deadline,
    ) -> Result<Taken> {
        let (mut receiver, mut state) = (Self::default(), desk.state.lock());
        let mut pacer = Pacer::new(state.lookout.is_cheap());
        let (mut may_spin, mut may_sight, mut may_watch) = (true, true, true);
        let mut sighted: Option<(Hot, Sighting)> = None;
        let outcome = loop {
            if let Some(outcome) = receiver.look(&mut state, defers) {
                break outcome;
            }
            if let Some((hot, sighting)) = sighted.take() {
                if let Some(taken) = state.take_sighted(&hot[0], &sighting) {
                    break Ok(taken);
                }
                may_sight = false;
            }
            if pacer.is_slow() && deadline().passed() {
                break Err(timed_out());
            }
            if may_spin {
                state.spinners += 1;
                let (seen, alone) = (desk.events(), desk.is_unwatched(&state));
                let hot = state.lookout.take_over(alone);
                desk.unlock(state);
                let mut sighting = None;
                // Among several callers, turns are taken at the desk.
                let mut keep = |glimpse| {
                    sighting = Sighting::of(Kind::Call, glimpse);
                    sighting.is_some()
                };
                let poll = || match &*hot {
                    [only] if may_sight => only.poll_for(&mut keep),
                    all => all.iter().fold(false, |came, trunk| trunk.poll() | came),
                };
                may_spin = pacer.spin_until(|| desk.events() != seen, poll);
                sighted = sighting.map(|sighting| (hot, sighting));
                state = desk.state.lock();
                state.spinners -= 1;
                continue;
            }
            // Once only, or every service on a shared trunk would wake for the others' requests.
            let is_alone = std::mem::take(&mut may_watch) && desk.is_unwatched(&state);
            match is_alone.then(|| state.lookout.vigil()).flatten() {
                Some(vigil) => {
                    receiver.keep_vigil(desk, state, &vigil, deadline());
                    may_spin = true;
                }
                None => {
                    receiver.sleep(desk, state, thread_waker());
                    deadline().park();
                }
            }
            state = desk.state.lock();
        };
        receiver.end(desk, state);
        pacer.finish();
        outcome
    }

    #[inline]
    pub fn look(&mut self, state: &mut State, defers: bool) -> Option<Result<Taken>> {
        self.get_up(state);
        if let Some(end) = &state.end {
            return Some(Err(end.clone()));
        }
        if std::mem::take(&mut state.interrupts_next)
            || self.began.is_some_and(|then| then != state.interrupts)
        {
            return Some(Err(error!(Interrupted, "the receive was interrupted")));
        }
        let taken = state.pop(defers);
        self.began.get_or_insert(state.interrupts);
        taken.map(Ok)
    }

    /// Has `waker` woken when it is this receiver's turn to look.
    pub fn sleep(&mut self, desk: &Desk, mut state: MutexGuard<'_, State>, waker: Waker) {
        self.lie_down(&mut state, waker);
        state.lookout.hand_back();
        desk.unlock(state);
    }

    /// Sleeps until that turn comes, or something arrives on a hot trunk.
    #[cold]
    fn keep_vigil(
        &mut self,
        desk: &Desk,
        mut state: MutexGuard<'_, State>,
        vigil: &Arc<Vigil>,
        deadline: Deadline,
    ) {
        self.lie_down(&mut state, vigil.waker());
        let hot = state.lookout.take_over(true);
        desk.unlock(state);
        let is_quiet = hot.iter().all(|trunk| trunk.alert(vigil));
        drop(hot);
        if is_quiet {
            // A vigil counts in milliseconds, so the last one is left to parking.
            let early = Deadline::after(deadline.left().saturating_sub(Duration::from_millis(1)));
            early.wait_for(|time| vigil.sleep(Some(time), drop).then_some(()));
        }
    }

    fn lie_down(&mut self, state: &mut State, waker: Waker) {
        state.last_sleeper += 1;
        let number = *self.sleeper.insert(state.last_sleeper);
        state.sleepers.push_back((number, waker));
    }

    /// A wake-up that was meant for this receiver goes to another.
    #[inline]
    pub fn end(&mut self, desk: &Desk, mut state: MutexGuard<'_, State>) {
        self.get_up(&mut state);
        self.began = None;
        desk.unlock(state);
    }

    #[inline]
    fn get_up(&mut self, state: &mut State) {
        if let Some(number) = self.sleeper.take() {
            state.sleepers.retain(|sleeper| sleeper.0 != number);
        }
    }
}

pub fn timed_out() -> crate::Error {
    error!(TimedOut, "no request came before the deadline")
}
