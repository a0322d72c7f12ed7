//! One caller's flushes at a service, each of which waits for the messages before it.
//!
//! No receive is needed to answer one: a program that has had its last message may never make another.

use std::collections::VecDeque;

use smallvec::SmallVec;
use yonder_fabric::{Error, error};

use super::caller::Caller;
use super::flow::WINDOW;
use super::wire::{Header, Kind};

/// A caller's ids grow, so they give the order.
#[derive(Default)]
pub struct Flushes {
    /// The messages that have left the queue, and that the program has neither got nor refused.
    undecided: SmallVec<[u64; 2]>,
    waiting: VecDeque<u64>,
}

impl Flushes {
    /// Notes that a message has left the queue.
    #[inline]
    pub fn hold_for(&mut self, message: u64) {
        self.undecided.push(message);
    }

    /// Notes that the message's sender has been told all that it will be.
    #[inline]
    pub fn decide(&mut self, caller: &Caller, message: u64) {
        self.undecided.retain(|id| *id != message);
        self.answer_due(caller);
    }

    /// Takes a flush that has reached the head of the queue.
    pub fn add(&mut self, caller: &Caller, flush: u64) {
        if self.waiting.len() >= WINDOW as usize {
            let _ = caller.fail(Kind::Flush, flush, &error!(Busy, "{WINDOW} flushes are waiting"));
            return;
        }
        self.waiting.push_back(flush);
        self.answer_due(caller);
    }

    pub fn fail(self, caller: &Caller, cause: &Error) {
        self.waiting.into_iter().for_each(|id| drop(caller.fail(Kind::Flush, id, cause)));
    }

    #[inline]
    fn answer_due(&mut self, caller: &Caller) {
        let is_due = |flush: &mut u64| self.undecided.iter().all(|message| message > flush);
        while let Some(id) = self.waiting.pop_front_if(is_due) {
            let _ = caller.answer(Header::new(Kind::Reply, id, false), &[]);
        }
    }
}
