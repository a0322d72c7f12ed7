//! One barrier at its home, as a state machine that does no I/O.
//!
//! When a member is lost, each of the others fails exactly once, whether it was waiting or comes
//! later. They are then in step again.

use std::collections::BTreeMap;

use yonder_fabric::{Error, Result, error};

use super::pleas::Verdict;
use crate::ClientId;

/// `W` is whatever stands for a call that awaits its answer.
pub struct BarrierState<W> {
    parties: u32,
    round: u64,
    members: BTreeMap<u64, Member<W>>,
    last_seat: u64,
    arrived: usize,
    pub answers: Vec<(W, Result<Verdict>)>,
}

struct Member<W> {
    waiter: Option<W>,
    /// Its latest wait, and how that ended.
    attempt: u64,
    outcome: Option<Result<Verdict>>,
    /// A loss that it has yet to be told of.
    owed: Option<Error>,
}

impl<W> BarrierState<W> {
    pub fn new(parties: u32) -> Self {
        Self {
            parties,
            round: 0,
            members: BTreeMap::new(),
            last_seat: 0,
            arrived: 0,
            answers: vec![],
        }
    }

    pub fn join(&mut self, parties: u32) -> Result<u64> {
        if parties != self.parties {
            return Err(error!(InvalidInput, "it has {} parties, not {parties}", self.parties));
        }
        if self.members.len() >= parties as usize {
            return Err(error!(InvalidInput, "all of its {parties} parties have joined already"));
        }
        self.last_seat += 1;
        self.members
            .insert(self.last_seat, Member { waiter: None, attempt: 0, outcome: None, owed: None });
        Ok(self.last_seat)
    }

    pub fn is_unused(&self) -> bool {
        self.members.is_empty()
    }

    pub fn waiting(&self) -> usize {
        self.arrived
    }

    pub fn arrive(&mut self, seat: u64, attempt: u64, waiter: W) {
        self.give_up(seat);
        let Some(member) = self.members.get_mut(&seat) else { return };
        (member.attempt, member.outcome) = (attempt, member.owed.take().map(Err));
        if let Some(outcome) = member.outcome.clone() {
            return self.answers.push((waiter, outcome));
        }
        member.waiter = Some(waiter);
        self.arrived += 1;
        if self.arrived == self.parties as usize {
            self.round += 1;
            self.answer_all(&Ok(Verdict::Round(self.round - 1)));
        }
    }

    /// Takes an arrival back, unless it has had its outcome.
    pub fn withdraw(&mut self, seat: u64, attempt: u64) -> Result<Verdict> {
        self.give_up(seat);
        let member = self.members.get(&seat).filter(|member| member.attempt == attempt);
        member.and_then(|member| member.outcome.clone()).unwrap_or(Ok(Verdict::Done))
    }

    /// Removes a member, which has died or else left.
    pub fn leave(&mut self, seat: u64, client: ClientId, died: bool) {
        self.give_up(seat);
        if self.members.remove(&seat).is_some() {
            let loss = error!(
                MemberLost,
                "its member {client} has {}",
                if died { "died" } else { "left" }
            );
            for member in self.members.values_mut().filter(|member| member.waiter.is_none()) {
                member.owed.get_or_insert(loss.clone());
            }
            self.answer_all(&Err(loss));
        }
    }

    fn give_up(&mut self, seat: u64) {
        if let Some(waiter) = self.members.get_mut(&seat).and_then(|member| member.waiter.take()) {
            self.arrived -= 1;
            self.answers.push((waiter, Err(error!(TimedOut, "the wait was given up"))));
        }
    }

    fn answer_all(&mut self, outcome: &Result<Verdict>) {
        self.arrived = 0;
        for member in self.members.values_mut() {
            if let Some(waiter) = member.waiter.take() {
                member.outcome = Some(outcome.clone());
                self.answers.push((waiter, outcome.clone()));
            }
        }
    }
}

#[cfg(test)]
mod tests;
