//! One wait for a request at a desk, by a thread or a future.

use std::task::Waker;

use parking_lot::MutexGuard;
use yonder_fabric::wait::{Deadline, Pacer, thread_waker};
use yonder_fabric::{Result, error};

use super::desk::{Desk, State, Taken};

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
        let (mut receiver, mut pacer, mut may_spin) = (Self::default(), Pacer::default(), true);
        let mut state = desk.state.lock();
        let outcome = loop {
            if let Some(outcome) = receiver.look(&mut state, defers) {
                break outcome;
            }
            if pacer.is_slow() && deadline().passed() {
                break Err(timed_out());
            }
            if may_spin {
                state.spinners += 1;
                let (seen, alone) = (desk.events(), desk.is_unwatched(&state));
                let hot = state.lookout.take_over(alone);
                desk.unlock(state);
                may_spin = pacer.spin_until(
                    || desk.events() != seen,
                    || hot.iter().fold(false, |came, trunk| trunk.poll() | came),
                );
                state = desk.state.lock();
                state.spinners -= 1;
            } else {
                receiver.sleep(desk, state, thread_waker());
                deadline().park();
                state = desk.state.lock();
            }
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
        state.last_sleeper += 1;
        let number = *self.sleeper.insert(state.last_sleeper);
        state.sleepers.push_back((number, waker));
        state.lookout.hand_back();
        desk.unlock(state);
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
