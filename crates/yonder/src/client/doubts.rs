//! The operations that a client has stopped waiting for, but that may still happen.

use std::sync::Arc;

use parking_lot::Mutex;
use yonder_fabric::link::{self, Job, Link};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use crate::protocol::NodeRef;

#[derive(Default)]
pub struct Doubts(Mutex<State>);

#[derive(Default)]
struct State {
    open: Vec<Doubt>,
    /// The length of `open` at which to sweep it next.
    sweep_at: usize,
    /// The nodes to which work was lost, each with the count of losses at its latest.
    lost: Vec<(NodeRef, u64)>,
    losses: u64,
}

#[derive(Clone)]
struct Doubt {
    job: Arc<Job>,
    link: Arc<Link>,
    node: NodeRef,
}

impl Doubts {
    pub fn add(&self, job: &Arc<Job>, link: &Arc<Link>, node: &NodeRef) {
        let mut state = self.0.lock();
        state.open.push(Doubt { job: job.clone(), link: link.clone(), node: node.clone() });
        if state.open.len() >= state.sweep_at {
            state.sweep();
        }
    }

    /// Notes a node that may still be doing something for this client.
    pub fn add_node(&self, node: &NodeRef) {
        self.0.lock().lose(node.clone());
    }

    pub fn settle(&self, deadline: Deadline, fence: impl Fn(&NodeRef) -> Result<()>) -> Result<()> {
        let open = self.0.lock().open.clone();
        for Doubt { job, link, node } in open {
            // Others may be waiting for the same job, and it has room for only one waker.
            if !link::wait_shared(&link, &job, deadline) {
                return Err(error!(TimedOut, "cannot settle: node {} has not answered", node.name)
                    .uncertain(true));
            }
        }
        let lost = {
            let mut state = self.0.lock();
            state.sweep();
            state.lost.clone()
        };
        for loss in lost {
            fence(&loss.0)?;
            self.0.lock().lost.retain(|other| *other != loss);
        }
        Ok(())
    }
}

impl State {
    fn lose(&mut self, node: NodeRef) {
        self.losses += 1;
        self.lost.retain(|(other, _)| *other != node);
        self.lost.push((node, self.losses));
    }

    fn sweep(&mut self) {
        let ended: Vec<_> = self.open.extract_if(.., |doubt| doubt.job.is_done()).collect();
        ended
            .into_iter()
            .filter(|doubt| doubt.job.is_lost())
            .for_each(|doubt| self.lose(doubt.node));
        self.sweep_at = 2 * self.open.len() + 16;
    }
}
