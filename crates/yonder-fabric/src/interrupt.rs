//! Cutting one thread's waits short. An interruption makes every deadline pass on that thread, so
//! each wait ends by the way that it has for a timeout.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::time::{Duration, Instant};

/// How long a wait goes on between two questions.
const INTERVAL: Duration = Duration::from_millis(50);
/// How long an interrupted thread may still wait to undo what it began.
const GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
enum State {
    Unwatched,
    /// With what to ask and when next, which is absent until something waits.
    Watched(NonNull<dyn FnMut() -> bool>, Option<Instant>),
    /// No deadline is later than this.
    Interrupted(Instant),
}

thread_local! {
    static STATE: Cell<State> = const { Cell::new(State::Unwatched) };
}

/// Puts an earlier state back, also after a panic.
struct Restore(Cell<State>);

impl Restore {
    /// Whether an enclosing [`watch`] must stop, which it then does too.
    fn ask_outer(&self) -> bool {
        let State::Watched(mut must_stop, _) = self.0.get() else { return false };
        // SAFETY: that `watch` outlasts this one, and nothing else can reach its closure meanwhile.
        let stops = unsafe { must_stop.as_mut()() };
        if stops {
            self.0.set(State::Interrupted(Instant::now()));
        }
        stops
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        STATE.set(self.0.get());
    }
}

/// Runs `work`, whose waits ask `must_stop` now and then. Also says whether that ever was true.
///
/// A panic of `must_stop` interrupts, and goes on once `work` has returned. It must not unwind through
/// a call whose slice a link holds.
#[inline]
pub fn watch<T>(mut must_stop: impl FnMut() -> bool, work: impl FnOnce() -> T) -> (T, bool) {
    if has_come() {
        return (work(), true);
    }
    let (mut panic, restore) = (None, Restore(STATE.get().into()));
    let mut ask = || {
        catch_unwind(AssertUnwindSafe(&mut must_stop)).map_err(|it| panic = Some(it)) != Ok(false)
            || restore.ask_outer()
    };
    let must_stop: NonNull<dyn FnMut() -> bool + '_> = NonNull::from(&mut ask);
    // SAFETY: only the lifetime changes, and `restore` removes the pointer before that ends.
    let must_stop: NonNull<dyn FnMut() -> bool> = unsafe { std::mem::transmute(must_stop) };
    STATE.set(State::Watched(must_stop, None));
    let outcome = (work(), has_come());
    drop(restore);
    panic.map_or(outcome, |panic| resume_unwind(panic))
}

/// Whether this thread is inside [`watch`].
pub fn is_possible() -> bool {
    !matches!(STATE.get(), State::Unwatched)
}

/// Whether this thread has been interrupted.
#[inline]
pub fn has_come() -> bool {
    matches!(STATE.get(), State::Interrupted(_))
}

/// Asks whether to stop, if that is due. It runs the program's code, so hold no lock that has no deadline.
#[inline]
pub fn look() {
    if let State::Watched(mut must_stop, next) = STATE.get() {
        let now = Instant::now();
        if next.is_some_and(|next| now < next) {
            return;
        }
        // The program may make calls of its own meanwhile.
        STATE.set(State::Unwatched);
        // SAFETY: `watch` is still running, and nothing else can reach the closure while the state is unset.
        let stops = next.is_some() && unsafe { must_stop.as_mut()() };
        // The answer may have taken long.
        let now = Instant::now();
        let go_on = State::Watched(must_stop, Some(now + INTERVAL));
        STATE.set(if stops { State::Interrupted(now) } else { go_on });
    }
}

/// Runs `undo`, whose waits get a little time even on an interrupted thread.
pub fn with_grace<T>(undo: impl FnOnce() -> T) -> T {
    let _restore = match STATE.get() {
        State::Interrupted(at) if at <= Instant::now() => {
            Some(Restore(STATE.replace(State::Interrupted(at + GRACE)).into()))
        }
        _ => None,
    };
    undo()
}

/// `deadline`, or what an interruption has made of it.
#[inline]
pub(crate) fn limit(deadline: Instant) -> Instant {
    match STATE.get() {
        State::Interrupted(at) => at.min(deadline),
        _ => deadline,
    }
}

/// How much of `time` may be slept before the next [`look`].
pub(crate) fn slice(time: Duration) -> Duration {
    let State::Watched(must_stop, next) = STATE.get() else { return time };
    let now = Instant::now();
    let next = next.unwrap_or(now + INTERVAL);
    STATE.set(State::Watched(must_stop, Some(next)));
    time.min(next.saturating_duration_since(now))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_of_the_question_waits_for_the_end_of_the_work() {
        let mut has_ended = false;
        let wait = || {
            while !has_come() {
                look();
                std::thread::sleep(slice(INTERVAL));
            }
            has_ended = true;
        };
        assert!(catch_unwind(AssertUnwindSafe(|| watch(|| panic!("planted"), wait))).is_err());
        assert!(has_ended && !is_possible());
    }

    #[test]
    fn a_slow_question_leaves_the_whole_grace() {
        let answered = Cell::new(Instant::now());
        let must_stop = || {
            std::thread::sleep(Duration::from_millis(1));
            answered.set(Instant::now());
            true
        };
        let wait = || {
            while !has_come() {
                look();
                std::thread::sleep(slice(INTERVAL));
            }
            with_grace(|| limit(Instant::now() + 2 * GRACE))
        };
        assert!(watch(must_stop, wait).0 >= answered.get() + GRACE);
    }
}
