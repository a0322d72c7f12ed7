//! Something that a client's node keeps for it.

use std::sync::Arc;

use yonder_fabric::wait::Deadline;
use yonder_fabric::{ErrorKind, Result};

use super::{Core, DEFAULT_TIMEOUT};
use crate::protocol::{Errand, Token};
use crate::workers::background;

/// Dropping it gives the thing back in the background, so any thread may.
pub struct Claim {
    core: Option<Arc<Core>>,
    pub token: Token,
}

impl Claim {
    pub fn new(core: &Arc<Core>) -> Self {
        Self { token: core.switchboard.token(), core: Some(core.clone()) }
    }

    /// Gives it back and waits. False if it is lent memory that a peer may yet touch.
    pub fn release(mut self, deadline: Deadline) -> bool {
        self.core.take().is_some_and(|core| release(&core, self.token, deadline).unwrap_or(false))
    }
}

fn release(core: &Arc<Core>, token: Token, deadline: Deadline) -> Result<bool> {
    core.switchboard.unplug(token);
    let released = core.run(Errand::Release(token), deadline);
    // Otherwise a name would stay taken until the client's end.
    if released
        .as_ref()
        .is_err_and(|cause| matches!(cause.kind(), ErrorKind::TimedOut | ErrorKind::Busy))
    {
        let core = Arc::downgrade(core);
        background(move || {
            std::thread::sleep(DEFAULT_TIMEOUT / 100);
            core.upgrade().map(|core| release(&core, token, Deadline::after(DEFAULT_TIMEOUT)));
        });
    }
    released
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(core) = self.core.take() {
            let token = self.token;
            background(move || drop(release(&core, token, Deadline::after(DEFAULT_TIMEOUT))));
        }
    }
}
