//! How many requests an attached client has under way, so that it waits and is not refused.

use parking_lot::{Condvar, Mutex};
use yonder_fabric::wait::Deadline;

use crate::protocol::{ClientRequest, Errand, RecordRequest};

/// Half of what the daemon allows, which leaves room for requests that were given up on.
pub const MOST_REQUESTS: usize = 32;
const MOST_WAITING_WATCHES: usize = 96;

/// Watches wait long and renewals must not, so each have a lane of their own.
#[derive(Default)]
pub struct Gate([Lane; 3]);

#[derive(Default)]
struct Lane {
    taken: Mutex<usize>,
    freed: Condvar,
}

pub struct Admission<'a>(&'a Lane);

impl Gate {
    pub fn admit(&self, request: &ClientRequest, deadline: Deadline) -> Option<Admission<'_>> {
        let (lane, most) = match request {
            ClientRequest::Errand(Errand::Records(RecordRequest::Await { .. })) => {
                (&self.0[1], MOST_WAITING_WATCHES)
            }
            ClientRequest::Errand(Errand::Records(RecordRequest::Renew(_))) => {
                (&self.0[2], MOST_REQUESTS)
            }
            _ => (&self.0[0], MOST_REQUESTS),
        };
        deadline.wait_for(|time| {
            let mut taken = lane.taken.lock();
            lane.freed.wait_while_for(&mut taken, |count| *count == most, time);
            (*taken < most).then(|| *taken += 1).map(|()| Admission(lane))
        })
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        *self.0.taken.lock() -= 1;
        self.0.freed.notify_one();
    }
}
