//! The real state machine under seeded orders of arrivals, withdrawals, losses and newcomers.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use yonder_fabric::ErrorKind::{self, InvalidInput, MemberLost, TimedOut};

use super::*;
use crate::protocol::NodeId;

const PARTIES: usize = 3;

type Outcome = std::result::Result<Verdict, ErrorKind>;

#[derive(Debug, Clone, Copy)]
enum Step {
    /// Joins if the place is empty, withdraws if it is waiting, and else arrives.
    Advance,
    /// Withdraws whether or not the answer is on its way.
    TimeOut,
    Leave,
}

/// What ought to be so of a member.
#[derive(Default)]
struct Party {
    seat: u64,
    attempt: u64,
    is_waiting: bool,
    is_owed_a_loss: bool,
    outcome: Option<Outcome>,
}

struct World {
    barrier: BarrierState<usize>,
    places: [Option<Party>; PARTIES],
    round: u64,
    due: Vec<(usize, Outcome)>,
}

impl World {
    fn step(&mut self, place: usize, step: Step) {
        match (&self.places[place], step) {
            (None, _) => {
                let seat = self.barrier.join(PARTIES as u32).unwrap();
                self.places[place] = Some(Party { seat, ..Party::default() });
            }
            (Some(party), Step::Advance) if !party.is_waiting => self.arrive(place),
            (Some(_), Step::Advance | Step::TimeOut) => self.withdraw(place),
            (Some(_), Step::Leave) => self.leave(place),
        }
        let answers = self.barrier.answers.drain(..);
        let mut answers: Vec<_> =
            answers.map(|(place, verdict)| (place, verdict.map_err(|e| e.kind()))).collect();
        answers.sort_by_key(|answer| answer.0);
        self.due.sort_by_key(|answer| answer.0);
        assert_eq!(answers, std::mem::take(&mut self.due));
        assert_eq!(self.barrier.waiting(), self.waiting());
        assert_eq!(self.barrier.is_unused(), self.places.iter().all(Option::is_none));
    }

    fn waiting(&self) -> usize {
        self.places.iter().flatten().filter(|party| party.is_waiting).count()
    }

    fn arrive(&mut self, place: usize) {
        let party = self.places[place].as_mut().unwrap();
        (party.attempt, party.is_waiting, party.outcome) = (party.attempt + 1, true, None);
        self.barrier.arrive(party.seat, party.attempt, place);
        if std::mem::take(&mut party.is_owed_a_loss) {
            self.end_wait(place, Err(MemberLost));
        } else if self.waiting() == PARTIES {
            (0..PARTIES).for_each(|place| self.end_wait(place, Ok(Verdict::Round(self.round))));
            self.round += 1;
            assert_eq!(self.barrier.join(PARTIES as u32).unwrap_err().kind(), InvalidInput);
        }
    }

    /// A wait that has ended for the others must end the same way for one that timed out just then.
    fn withdraw(&mut self, place: usize) {
        let party = self.places[place].as_mut().unwrap();
        let outcome = self.barrier.withdraw(party.seat, party.attempt).map_err(|e| e.kind());
        assert_eq!(outcome, party.outcome.clone().unwrap_or(Ok(Verdict::Done)));
        self.due.extend(std::mem::take(&mut party.is_waiting).then_some((place, Err(TimedOut))));
    }

    fn leave(&mut self, place: usize) {
        let party = self.places[place].take().unwrap();
        self.barrier.leave(party.seat, ClientId { node: NodeId(1), number: party.seat }, true);
        self.due.extend(party.is_waiting.then_some((place, Err(TimedOut))));
        for place in 0..PARTIES {
            match &mut self.places[place] {
                Some(other) if other.is_waiting => self.end_wait(place, Err(MemberLost)),
                Some(other) => other.is_owed_a_loss = true,
                None => {}
            }
        }
    }

    fn end_wait(&mut self, place: usize, outcome: Outcome) {
        let party = self.places[place].as_mut().unwrap();
        (party.is_waiting, party.outcome) = (false, Some(outcome.clone()));
        self.due.push((place, outcome));
    }
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![10 => Just(Step::Advance), 2 => Just(Step::TimeOut), 1 => Just(Step::Leave)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(72), ..ProptestConfig::default() })]

    #[test]
    fn all_pass_together_and_each_wait_has_one_answer(
        steps in prop::collection::vec((0..PARTIES, step()), 0..200),
    ) {
        let barrier = BarrierState::new(PARTIES as u32);
        let mut world = World { barrier, places: Default::default(), round: 0, due: vec![] };
        steps.into_iter().for_each(|(place, step)| world.step(place, step));
    }
}
