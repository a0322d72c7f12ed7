//! Deadlines, and the policy for waiting: spin briefly, yield, then sleep.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::interrupt;

/// The moment at which a wait gives up. On an [interrupted](interrupt) thread every one has passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Instant);

/// A moment, to within a few milliseconds. Reading it costs a fraction of what the exact time does,
/// which suits calls that seldom need a deadline.
#[derive(Debug, Clone, Copy)]
pub struct Start(Duration);

impl Start {
    /// This moment.
    #[inline]
    pub fn now() -> Self {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
        Self(now.try_into().unwrap_or_default())
    }

    /// The time since.
    #[inline]
    pub fn elapsed(self) -> Duration {
        Self::now().0.saturating_sub(self.0)
    }

    /// `timeout` after it, and never less.
    pub fn deadline(self, timeout: Duration) -> Deadline {
        /// Twice the longest tick of any kernel.
        const ERROR: Duration = Duration::from_millis(20);
        let spent = self.elapsed().saturating_sub(ERROR);
        Deadline::after(timeout.saturating_sub(spent))
    }
}

impl Deadline {
    /// `timeout` from now. `Duration::MAX` is allowed, and means a century.
    pub fn after(timeout: Duration) -> Self {
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
        Self(Instant::now() + timeout.min(CENTURY))
    }

    /// That moment.
    pub fn at(moment: Instant) -> Self {
        Self(moment)
    }

    /// The earlier of this deadline and `timeout` from now.
    pub fn within(self, timeout: Duration) -> Self {
        self.min(Self::after(timeout))
    }

    /// The time that remains.
    pub fn left(self) -> Duration {
        interrupt::limit(self.0).saturating_duration_since(Instant::now())
    }

    /// Whether no time remains.
    pub fn passed(self) -> bool {
        Instant::now() >= interrupt::limit(self.0)
    }

    /// Sleeps until the thread is unparked, or for some of the time that remains.
    pub fn park(self) {
        thread::park_timeout(interrupt::slice(self.left()));
        interrupt::look();
    }

    /// Repeats `attempt`, which may block for as long as it is told, until it gives a value or no
    /// time remains.
    pub fn wait_for<T>(self, mut attempt: impl FnMut(Duration) -> Option<T>) -> Option<T> {
        loop {
            if let Some(value) = attempt(interrupt::slice(self.left())) {
                return Some(value);
            }
            interrupt::look();
            if self.passed() {
                return None;
            }
        }
    }

    /// Takes a lock, unless that takes too long.
    pub fn lock<T>(self, mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
        self.wait_for(|time| mutex.try_lock_for(time))
    }

    /// The moment itself.
    pub fn instant(self) -> Instant {
        self.0
    }
}

/// A deadline that counts from when it is first asked for, which spares a quick call the clock.
#[inline]
pub fn lazy_deadline(timeout: Duration) -> impl FnMut() -> Deadline {
    let mut deadline = None;
    move || *deadline.get_or_insert_with(|| Deadline::after(timeout))
}

/// Sleeps between two tries of something that has a deadline.
pub fn nap(time: Duration) {
    Deadline::after(time).wait_for(|time| {
        thread::sleep(time);
        None::<()>
    });
}

/// Covers a round trip on a slow network. A sleep and a wake cost about 30 µs each.
const LONGEST_SPIN: Duration = Duration::from_micros(200);
const SHORTEST_SPIN: Duration = Duration::from_micros(2);
/// Beside threads that hog the cores.
const BRIEF_SPIN: Duration = Duration::from_micros(10);
const YIELD_INTERVAL: Duration = Duration::from_micros(15);
/// A yield that takes this long ran another thread, perhaps the one that is awaited.
const CROWDED_YIELD: Duration = Duration::from_micros(2);
/// A yield that takes this long gave a whole time slice to a thread that doesn't yield back.
const COSTLY_YIELD: Duration = Duration::from_millis(1);
const YIELD_BAN: Duration = Duration::from_millis(50);

/// What a thread has learnt from its recent waits.
#[derive(Clone, Copy)]
struct Habit {
    spin: Duration,
    crowded: bool,
    costly_yields: u8,
    no_yield_until: Option<Instant>,
}

thread_local! {
    static HABIT: Cell<Habit> = const {
        Cell::new(Habit { spin: LONGEST_SPIN, crowded: false, costly_yields: 0, no_yield_until: None })
    };
    static WAKER: Waker = Unpark::waker();
}

/// Paces one polling loop.
#[derive(Default)]
pub struct Backoff {
    /// When the wait began, and when it last yielded.
    since: Option<(Instant, Instant)>,
}

impl Backoff {
    /// Passes a little time after a poll that found nothing. False means that it is time to sleep.
    pub fn spin(&mut self) -> bool {
        let now = Instant::now();
        let (start, yielded) = self.since.get_or_insert((now, now));
        let mut habit = HABIT.get();
        if habit.no_yield_until.is_some_and(|until| now < until) {
            // The scheduler favours a sleeper over the threads that hog the cores.
            return now - *start < BRIEF_SPIN;
        }
        if now - *start >= habit.spin {
            return false;
        }
        if habit.crowded || now - *yielded >= YIELD_INTERVAL {
            thread::yield_now();
            *yielded = Instant::now();
            habit.learn_from_yield(now, *yielded - now);
            HABIT.set(habit);
        }
        std::hint::spin_loop();
        true
    }

    /// Starts over, because something arrived. Spinning is kept up only while it would have paid.
    pub fn reset(&mut self) {
        let Some((start, _)) = self.since.take() else { return };
        let mut habit = HABIT.get();
        let paid = start.elapsed() <= LONGEST_SPIN;
        habit.spin = if paid { LONGEST_SPIN } else { (habit.spin / 2).max(SHORTEST_SPIN) };
        HABIT.set(habit);
    }
}

/// Paces a wait that may be over in less time than reading the clock takes.
pub struct Pacer {
    backoff: Backoff,
    /// Polls between two looks at the clock, a power of two.
    burst: u32,
    polls: u32,
    has_slept: bool,
}

impl Pacer {
    /// With `is_cheap`, a poll is a few loads, and otherwise perhaps a system call.
    #[inline]
    pub fn new(is_cheap: bool) -> Self {
        let burst = if is_cheap { 512 } else { 4 };
        Self { backoff: Backoff::default(), burst, polls: 0, has_slept: false }
    }

    /// Polls until `has_news`, or for a while. False means that it is time to sleep.
    #[inline]
    pub fn spin_until(
        &mut self,
        has_news: impl Fn() -> bool,
        mut poll: impl FnMut() -> bool,
    ) -> bool {
        loop {
            let came = poll() || has_news();
            self.polls += 1;
            // Where threads outnumber cores, the awaited one may need this core at once. A wait
            // that keeps finding what it doesn't want must come to its deadline too.
            let is_due = self.polls & (self.burst - 1) == 0 || (!came && HABIT.get().crowded);
            if is_due && !self.backoff.spin() {
                self.has_slept = true;
                return came || has_news();
            }
            if came {
                return true;
            }
        }
    }

    /// Whether the wait has gone on for long enough to look at its deadline.
    #[inline]
    pub fn is_slow(&self) -> bool {
        self.backoff.since.is_some()
    }

    /// Learns from a wait that has ended.
    #[inline]
    pub fn finish(&mut self) {
        // A wait that ends within the longest spin has nothing to teach a thread that has that habit.
        if self.has_slept || HABIT.get().spin < LONGEST_SPIN {
            self.backoff.reset();
        }
    }
}

impl Habit {
    fn learn_from_yield(&mut self, now: Instant, took: Duration) {
        self.crowded = took >= CROWDED_YIELD;
        // One slow yield can be any passing task; several close together are a hog.
        self.costly_yields = match took >= COSTLY_YIELD {
            true => self.costly_yields.saturating_add(8).min(24),
            false => self.costly_yields.saturating_sub(1),
        };
        self.no_yield_until = (self.costly_yields > 16).then(|| now + took + YIELD_BAN);
    }
}

/// A waker that unparks the calling thread.
pub fn thread_waker() -> Waker {
    WAKER.try_with(Waker::clone).unwrap_or_else(|_| Unpark::waker())
}

struct Unpark(Thread);

impl Unpark {
    fn waker() -> Waker {
        Arc::new(Self(thread::current())).into()
    }
}

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A waker is another caller's code. Its panic must not unwind through a call whose slice a link holds.
pub fn wake(waker: Waker) {
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| waker.wake()));
}

/// A waker that calls `action`.
pub fn waker_from(action: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Call<F>(F);
    impl<F: Fn()> Wake for Call<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }
    Arc::new(Call(action)).into()
}
