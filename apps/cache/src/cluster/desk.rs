//! Answers the calls of other servers and of the operator's commands.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use yonder::{ErrorKind, Request, Result, error};

use super::Member;
use super::departures::Tally;
use super::life::Life;
use super::wire::{self, Answer, Holding, Order, Report};
use crate::clock::Now;

/// No more jobs of a call are carried out once its reply has so many bytes. So it stays a short
/// message, which needs no memory of the node, unless a value is large.
const FULL_REPLY: usize = 48 << 10;
const MOST_ORDERS: usize = 64;

impl Member {
    pub(super) fn answer_calls(self: &Arc<Self>, life: &Arc<Life>) {
        // With a timeout, a long request is pulled in the background, so its sender holds nobody up.
        let service = life.service.with_timeout(Duration::from_secs(3600));
        loop {
            match service.receive() {
                Ok(call) => self.answer(life, call),
                Err(cause) if cause.kind() == ErrorKind::TimedOut => {}
                Err(_) => return life.cut_off(),
            }
        }
    }

    fn answer(self: &Arc<Self>, life: &Life, call: Request) {
        let mut bytes = call.bytes();
        // If the reply fails, the caller has gone or is told why.
        let _ = match wire::take_first(&mut bytes) {
            Ok(Order::Run) => call.reply(&self.run(life, bytes)),
            Ok(_) if self.orders.load(SeqCst) >= MOST_ORDERS => {
                call.reply(&wire::encode_outcome(Err::<(), _>(error!(Busy, "the server is busy"))))
            }
            // These wait for the directory or for other servers.
            Ok(order) => {
                let member = self.clone();
                crate::spawn("order", move || call.reply(&member.obey(order))).map(drop)
            }
            Err(cause) => call.refuse(&cause.to_string()),
        };
    }

    fn run(&self, life: &Life, mut jobs: &[u8]) -> Vec<u8> {
        let (mut answers, mut reply, mut elsewhere) = (vec![], vec![], vec![]);
        let (may_serve, now) = (life.may_serve(), Now::read());
        if !may_serve {
            wire::append(&mut answers, &Answer::Unavailable);
            return answers;
        }
        while !jobs.is_empty()
            && answers.len() < FULL_REPLY
            && let Ok(job) = wire::take_job(&mut jobs, self.shelf.count())
        {
            reply.clear();
            let answer = if !elsewhere.contains(&job.partition)
                && self.shelf.run(job.partition, &job.request, now, &mut reply).is_some()
            {
                Answer::Done(&reply)
            } else {
                elsewhere.push(job.partition);
                Answer::Elsewhere(self.view().lead(job.partition))
            };
            wire::append(&mut answers, &answer);
        }
        answers
    }

    fn obey(&self, order: Order) -> Vec<u8> {
        let _running = Tally::new(&self.orders);
        let done: Result<()> = match order {
            Order::Run => Ok(()),
            Order::Report => return wire::encode_outcome(Ok(self.report())),
            Order::Sync(version) if version <= self.view().roster.version => Ok(()),
            Order::Sync(_) => self.steer(),
            Order::Become(role) => self.take_role(role),
            Order::Move { partition, to, reason } => self.give(partition, to, reason),
            Order::Expect { partition, from, token, is_forced } => {
                self.expect(partition, from, token, is_forced)
            }
            Order::Confirm { token } => self.confirm(token),
            Order::Forget { token } => {
                self.forget(token);
                Ok(())
            }
        };
        wire::encode_outcome(done)
    }

    fn report(&self) -> Report {
        let moves = self.moves.lock().expected.len() + self.open_moves.load(SeqCst);
        let partitions = self.shelf.survey(|partition, held| Holding {
            partition,
            items: held.items() as u64,
            bytes: held.live_bytes() as u64,
            load: *held.load(),
        });
        Report { partitions, used: self.shelf.used() as u64, moves }
    }
}
