//! Finding what serves a name, and connecting to it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use yonder_fabric::fork::PerProcess;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{ErrorKind, Result, error};

use super::leg::Leg;
use super::line::{Goal, PATIENCE};
use crate::client::{Core, DEFAULT_TIMEOUT};
use crate::protocol::{Errand, FullName, Kind, Listing, random_id};
use crate::workers::Workers;

pub const FIRST_RETRY: Duration = Duration::from_millis(2);
pub const LONGEST_RETRY: Duration = Duration::from_millis(100);

/// What a line leads to.
pub struct Aim {
    pub goal: Goal,
    pub is_group: AtomicBool,
}

impl Aim {
    pub fn look_up(&self, core: &Core, name: &FullName, deadline: Deadline) -> Result<Listing> {
        let listing: Option<Listing> = core.run(Errand::Find(name.clone()), deadline)?;
        let listing = listing.ok_or_else(|| {
            error!(NotFound, "nothing serves that name; `yonder service ls` lists the services")
        })?;
        self.is_group.store(listing.kind == Kind::Group, Relaxed);
        Ok(listing)
    }

    pub fn dial(&self, core: &Core, leg: &Arc<Leg>, deadline: Deadline) -> Result<()> {
        let mut addresses = match &self.goal {
            Goal::Address(address) => vec![*address],
            Goal::Name(name) => self
                .look_up(core, name, deadline)?
                .entries
                .iter()
                .map(|entry| entry.address)
                .collect(),
        };
        let first = random_id() as usize % addresses.len().max(1);
        addresses.rotate_left(first);
        let mut failure = error!(NotFound, "nothing serves that name");
        while let Some(address) = addresses.pop() {
            let deadline = if addresses.is_empty() { deadline } else { deadline.within(PATIENCE) };
            match core.backend.dial(address, deadline) {
                Ok((pipe, reached)) => {
                    leg.connect(pipe, address, reached);
                    return Ok(());
                }
                Err(cause) => failure = cause.uncertain(false),
            }
        }
        Err(failure)
    }

    /// A leg that connects in the background.
    pub fn start_dialling(self: &Arc<Self>, core: &Arc<Core>) -> Arc<Leg> {
        // Threads of their own, since they can wait for long.
        static DIALLERS: PerProcess<Workers> = PerProcess::empty();
        let leg = Leg::new(&core.switchboard);
        let (aim, core, for_dialler) = (self.clone(), Arc::downgrade(core), leg.clone());
        DIALLERS
            .get_or_make(Workers::default)
            .run(move || keep_dialling(&aim, &core, &for_dialler));
        leg
    }
}

/// Dials for as long as requests wait and waiting could help.
fn keep_dialling(aim: &Aim, core: &Weak<Core>, leg: &Arc<Leg>) {
    let mut pause = FIRST_RETRY;
    while let Some(core) = core.upgrade() {
        let Err(cause) = aim.dial(&core, leg, Deadline::after(DEFAULT_TIMEOUT / 2)) else { return };
        let cause = cause.uncertain(false);
        let may_pass = match cause.kind() {
            ErrorKind::NotFound | ErrorKind::Stale => matches!(aim.goal, Goal::Name(_)),
            kind => matches!(kind, ErrorKind::Unreachable | ErrorKind::TimedOut | ErrorKind::Busy),
        };
        drop(core);
        if !may_pass {
            return leg.fail(&cause);
        }
        if !leg.is_wanted_despite(cause, pause < LONGEST_RETRY) {
            return;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_RETRY);
    }
}
