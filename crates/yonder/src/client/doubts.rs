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
    fn sweep(&mut self) {
        for doubt in self.open.extract_if(.., |doubt| doubt.job.is_done()) {
            if doubt.job.is_lost() {
                self.losses += 1;
                self.lost.retain(|(node, _)| *node != doubt.node);
                self.lost.push((doubt.node, self.losses));
            }
        }
        self.sweep_at = 2 * self.open.len() + 16;
    }
}
