//! The real state machine under seeded orders of its clients' atomics, pleas, resets and deaths.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use yonder_fabric::ErrorKind;

use super::*;
use crate::protocol::NodeId;

const USERS: usize = 4;

/// A client's next step can come any number of others' steps after its last.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    /// Its atomic has found the lock taken.
    MustAsk,
    Waiting,
    Holding(u64),
    /// Its atomic has failed to release the lock.
    MustRelease,
}

#[derive(Debug, Clone, Copy)]
enum Step {
    Advance {
        wait: bool,
    },
    Reset,
    Die,
    /// An atomic that its client gave up on arrives after all.
    LateAtomic,
}

#[derive(Default)]
struct World {
    lock: LockState<usize>,
    word: AtomicU64,
    users: Vec<(u16, Phase)>,
    /// The rest is what ought to be so.
    queue: VecDeque<usize>,
    count: u64,
    dead_holder: Option<ClientId>,
    given_up: Vec<u16>,
}

impl World {
    fn new() -> Self {
        let mut world = Self::default();
        world.users = (0..USERS).map(|_| (world.lock.join().unwrap(), Phase::Idle)).collect();
        world
    }

    fn holder(&self) -> Option<usize> {
        self.users.iter().position(|user| matches!(user.1, Phase::Holding(_) | Phase::MustRelease))
    }

    fn take(&self, seat: u16) -> Option<u64> {
        let add = |word| (word & TAKEN == 0).then_some(word + taking(seat));
        self.word.fetch_update(SeqCst, SeqCst, add).ok().map(|former| former + taking(seat))
    }

    fn step(&mut self, user: usize, step: Step) {
        match step {
            Step::Advance { wait } => self.advance(user, wait),
            Step::Reset | Step::Die => self.replace(user, matches!(step, Step::Die)),
            Step::LateAtomic => _ = self.given_up.pop().and_then(|seat| self.take(seat)),
        }
        for (user, verdict) in std::mem::take(&mut self.lock.answers) {
            self.hear(user, verdict.unwrap());
        }
        assert_eq!(self.lock.waiting(), self.queue.len());
        assert!(self.queue.is_empty() || self.holder().is_some(), "a wake-up was lost");
    }

    fn advance(&mut self, user: usize, wait: bool) {
        let (seat, phase) = self.users[user];
        match phase {
            Phase::Idle => match self.take(seat) {
                Some(word) => {
                    assert!(self.queue.is_empty(), "an atomic jumped the queue");
                    self.grant(user, word, None);
                }
                None => self.users[user].1 = Phase::MustAsk,
            },
            Phase::MustAsk => {
                self.users[user].1 = Phase::Waiting;
                self.queue.push_back(user);
                self.lock.acquire(&self.word, seat, wait, user);
            }
            Phase::Waiting => {
                let error = self.lock.release(&self.word, seat).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::NotHolder);
            }
            Phase::Holding(word) => {
                let swap = self.word.compare_exchange(word, released(word), SeqCst, SeqCst);
                self.users[user].1 = if swap.is_ok() { Phase::Idle } else { Phase::MustRelease };
            }
            Phase::MustRelease => {
                self.lock.release(&self.word, seat).unwrap();
                (self.users[user].1, self.dead_holder) = (Phase::Idle, None);
            }
        }
    }

    fn replace(&mut self, user: usize, dies: bool) {
        let (seat, phase) = self.users[user];
        let died = dies.then_some(ClientId { node: NodeId(1), number: seat.into() });
        if dies && self.holder() == Some(user) {
            self.dead_holder = died;
        }
        self.given_up.extend((!dies && phase == Phase::Idle).then_some(seat));
        self.lock.leave(&self.word, seat, died);
        if phase == Phase::Waiting {
            let (refused, verdict) = self.lock.answers.remove(0);
            assert_eq!((refused, verdict.unwrap_err().kind()), (user, ErrorKind::TimedOut));
            self.queue.retain(|&waiter| waiter != user);
        }
        self.users[user] = (self.lock.join().unwrap(), Phase::Idle);
    }

    fn hear(&mut self, user: usize, verdict: Verdict) {
        if let Verdict::Granted { word, dead_holder } = verdict {
            assert_eq!(self.queue.pop_front(), Some(user), "a waiter was passed over");
            return self.grant(user, word, dead_holder);
        }
        assert!(self.holder().is_some(), "a try failed though the lock was free");
        assert_eq!(self.queue.pop_back(), Some(user));
        self.users[user].1 = Phase::Idle;
    }

    fn grant(&mut self, user: usize, word: u64, dead_holder: Option<ClientId>) {
        assert_eq!(self.holder(), None, "two hold the lock");
        assert_eq!(dead_holder, self.dead_holder);
        assert!(word >> COUNT_SHIFT > self.count, "a fencing number did not grow");
        (self.count, self.users[user].1) = (word >> COUNT_SHIFT, Phase::Holding(word));
    }

    /// Lets every user run until it is idle.
    fn calm_down(&mut self) {
        for user in (0..USERS).cycle().take(4 * USERS * USERS) {
            if self.users[user].1 != Phase::Idle {
                self.step(user, Step::Advance { wait: true });
            }
        }
        assert!(self.users.iter().all(|user| user.1 == Phase::Idle), "{:?}", self.users);
    }
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        12 => prop::bool::weighted(0.8).prop_map(|wait| Step::Advance { wait }),
        1 => Just(Step::Reset),
        1 => Just(Step::Die),
        1 => Just(Step::LateAtomic),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(72), ..ProptestConfig::default() })]

    #[test]
    fn one_holds_at_a_time_in_the_order_of_coming(
        steps in prop::collection::vec((0..USERS, step()), 0..200),
    ) {
        let mut world = World::new();
        steps.into_iter().for_each(|(user, step)| world.step(user, step));
        world.calm_down();

        // One orderly turn leaves nothing in the way of the next atomic.
        world.step(0, Step::Advance { wait: true });
        world.calm_down();
        assert_eq!(world.word.load(SeqCst) & TAKEN, 0);
        world.users.iter().for_each(|user| world.lock.leave(&world.word, user.0, None));
        assert!(world.lock.is_unused() && world.lock.answers.is_empty());
    }
}

#[test]
fn the_last_fencing_number_is_not_followed_by_the_first() {
    let mut world = World::new();
    world.word.store(USED_UP - (1 << COUNT_SHIFT), SeqCst);
    world.step(0, Step::Advance { wait: true });
    world.calm_down();
    let seat = world.users[1].0;
    assert_eq!(world.take(seat), None);
    world.lock.acquire(&world.word, seat, true, 1);
    assert_eq!(world.lock.answers.remove(0).1.unwrap_err().kind(), ErrorKind::Busy);
}

#[test]
fn seats_run_out_and_come_back() {
    let (mut lock, word) = (LockState::<()>::default(), AtomicU64::new(0));
    (1..=u16::MAX).for_each(|seat| assert_eq!(lock.join().unwrap(), seat));
    assert_eq!(lock.join().unwrap_err().kind(), ErrorKind::Busy);
    lock.leave(&word, 7, None);
    assert_eq!(lock.join().unwrap(), 7);
}
