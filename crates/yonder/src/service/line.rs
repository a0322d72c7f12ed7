//! A client's way to one name or address, which outlasts restarts of what is there.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use yonder_fabric::wait::{Deadline, nap};
use yonder_fabric::{Error, ErrorKind, Result, error};

use super::dial::{Aim, FIRST_RETRY, LONGEST_RETRY};
use super::group::Group;
use super::leg::Leg;
use crate::Address;
use crate::client::Core;
use crate::protocol::FullName;

/// How long to wait for one member or try, while another could answer instead.
pub const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Goal {
    Name(FullName),
    Address(Address),
}

/// A client's handles of one goal share a line, so that its messages keep one order.
#[derive(Default)]
pub struct Lines(Mutex<HashMap<Goal, Weak<Line>>>);

pub struct Line {
    pub aim: Arc<Aim>,
    leg: ArcSwap<Leg>,
    /// Held while replacing the leg, with what became of messages on earlier ones.
    loss: Mutex<Option<Error>>,
    pub group: Mutex<Group>,
    // Declared last, so that the client outlasts its pipes.
    pub core: Arc<Core>,
}

impl Line {
    /// The line to `goal`. A new one takes `leg`, or else connects on first use.
    pub fn to(core: &Arc<Core>, goal: Goal, leg: Option<Arc<Leg>>) -> Arc<Self> {
        let mut lines = core.commons.lines.0.lock();
        lines.get(&goal).and_then(Weak::upgrade).unwrap_or_else(|| {
            let leg = leg.unwrap_or_else(|| {
                let unused = Leg::new(&core.switchboard);
                unused.fail(&error!(Unreachable, "it has not been connected"));
                unused
            });
            let (loss, is_group, group) = Default::default();
            let line = Arc::new(Self {
                aim: Arc::new(Aim { goal: goal.clone(), is_group }),
                leg: leg.into(),
                loss,
                group,
                core: core.clone(),
            });
            lines.insert(goal, Arc::downgrade(&line));
            line
        })
    }

    /// Connects on this thread, unless the line is connected.
    pub fn connect(&self, deadline: Deadline) -> Result<()> {
        if self.live_leg().is_some() {
            return Ok(());
        }
        let leg = Leg::new(&self.core.switchboard);
        loop {
            match self.aim.dial(&self.core, &leg, deadline) {
                Err(cause)
                    if cause.kind() == ErrorKind::Busy && deadline.left() > LONGEST_RETRY =>
                {
                    nap(FIRST_RETRY)
                }
                outcome => break outcome?,
            }
        }
        self.replace_leg(|| leg);
        Ok(())
    }

    /// Whether its leg has ended, and no request has asked for another.
    pub fn has_ended(&self) -> bool {
        self.leg.load().has_ended()
    }

    pub fn live_leg(&self) -> Option<Arc<Leg>> {
        Some(self.leg.load_full()).filter(|leg| leg.connected.get().is_some() && !leg.has_ended())
    }

    /// The leg that calls take, unless they go to a group. It may have ended.
    #[inline]
    pub fn only_leg(&self) -> Option<Guard<Arc<Leg>>> {
        (!self.aim.is_group.load(Relaxed)).then(|| self.leg.load())
    }

    /// The leg that keeps this client's order. A new one connects in the background.
    #[inline]
    pub fn leg(self: &Arc<Self>) -> Arc<Leg> {
        let leg = self.leg.load_full();
        if !leg.has_ended() {
            return leg;
        }
        let member = self.group.lock().pick();
        self.replace_leg(|| member.unwrap_or_else(|| self.aim.start_dialling(&self.core)))
    }

    #[cold]
    fn replace_leg(&self, make: impl FnOnce() -> Arc<Leg>) -> Arc<Leg> {
        let mut loss = self.loss.lock();
        if self.leg.load().has_ended() {
            let ended = self.leg.swap(make());
            *loss = loss.take().or(ended.take_last_loss());
        }
        self.leg.load_full()
    }

    /// Fails once for messages that were lost or refused after their `send` had returned.
    #[inline]
    pub fn report_loss(&self) -> Result<()> {
        let loss = self.loss.lock().take().or_else(|| self.leg.load().take_loss());
        loss.map_or(Ok(()), |cause| {
            let fate = if cause.may_have_happened() { "may have been" } else { "were" };
            let text = format!(
                "this was not sent, because earlier messages {fate} lost: {}",
                cause.clone().uncertain(false)
            );
            Err(Error::new(cause.kind(), text))
        })
    }

    /// The name as its client would write it.
    pub fn name(&self) -> Option<&str> {
        let Goal::Name(name) = &self.aim.goal else { return None };
        let own =
            name.split_once('/').filter(|(owner, _)| **owner == *self.core.backend.party().tenant);
        Some(own.map_or(name, |(_, name)| name))
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let mut lines = self.core.commons.lines.0.lock();
        if lines.get(&self.aim.goal).is_some_and(|line| line.strong_count() == 0) {
            lines.remove(&self.aim.goal);
        }
        drop(lines);
        let leg = self.leg.load();
        if let Some(kind) = leg.farewell()
            && let Ok(Ok(Some(id))) = leg.start(kind, false, &[], false)
        {
            let deadline = Deadline::after(PATIENCE);
            let _ = leg.wait(id, || deadline);
        }
    }
}

/// How error messages name the service.
impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.aim.goal, self.name()) {
            (Goal::Address(address), _) if *address == Address::of_warden(address.node) => {
                f.write_str("its node")
            }
            (Goal::Address(_), _) => f.write_str("the service"),
            (_, name) => write!(f, "service {:?}", name.unwrap_or_default()),
        }
    }
}
