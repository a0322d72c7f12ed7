//! A client's way to one name or address, which outlasts restarts of what is there.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Error, ErrorKind, Result, error};

use super::group::Group;
use super::leg::Leg;
use crate::Address;
use crate::client::{Core, DEFAULT_TIMEOUT};
use crate::protocol::{Errand, FullName, Kind, Listing, random_id};
use crate::workers::background;

/// How long to wait for one member or try, while another could answer instead.
pub const PATIENCE: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_millis(2);
const LONGEST_RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Goal {
    Name(FullName),
    Address(Address),
}

/// A client's handles of one goal share a line, so that its messages keep one order.
#[derive(Default)]
pub struct Lines(Mutex<HashMap<Goal, Weak<Line>>>);

pub struct Line {
    pub goal: Goal,
    leg: ArcSwap<Leg>,
    /// Held while replacing the leg, with what became of messages on earlier ones.
    loss: Mutex<Option<Error>>,
    pub is_group: AtomicBool,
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
                goal: goal.clone(),
                leg: leg.into(),
                loss,
                is_group,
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
            match self.dial(&leg, deadline) {
                Err(cause)
                    if cause.kind() == ErrorKind::Busy && deadline.left() > LONGEST_RETRY =>
                {
                    std::thread::sleep(FIRST_RETRY)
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

    /// The leg that keeps this client's order. A new one connects in the background.
    #[inline]
    pub fn leg(self: &Arc<Self>) -> Arc<Leg> {
        let leg = self.leg.load_full();
        if !leg.has_ended() {
            return leg;
        }
        let member = self.group.lock().pick();
        self.replace_leg(|| {
            member.unwrap_or_else(|| {
                let leg = Leg::new(&self.core.switchboard);
                let (line, for_dialler) = (Arc::downgrade(self), leg.clone());
                background(move || keep_dialling(&line, &for_dialler));
                leg
            })
        })
    }

    #[cold]
    fn replace_leg(&self, make: impl FnOnce() -> Arc<Leg>) -> Arc<Leg> {
        let mut loss = self.loss.lock();
        if self.leg.load().has_ended() {
            let ended = self.leg.swap(make());
            *loss = loss.take().or(ended.take_loss());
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

    pub fn look_up(&self, name: &FullName, deadline: Deadline) -> Result<Listing> {
        let listing: Option<Listing> = self.core.run(Errand::Find(name.clone()), deadline)?;
        let listing = listing.ok_or_else(|| {
            error!(NotFound, "nothing serves that name; `yonder service ls` lists the services")
        })?;
        self.is_group.store(listing.kind == Kind::Group, Relaxed);
        Ok(listing)
    }

    fn dial(&self, leg: &Arc<Leg>, deadline: Deadline) -> Result<()> {
        let mut addresses = match &self.goal {
            Goal::Address(address) => vec![*address],
            Goal::Name(name) => {
                self.look_up(name, deadline)?.entries.iter().map(|entry| entry.address).collect()
            }
        };
        let first = random_id() as usize % addresses.len().max(1);
        addresses.rotate_left(first);
        let mut failure = error!(NotFound, "nothing serves that name");
        while let Some(address) = addresses.pop() {
            let deadline = if addresses.is_empty() { deadline } else { deadline.within(PATIENCE) };
            match self.core.backend.dial(address, deadline) {
                Ok((pipe, reached)) => {
                    leg.connect(pipe, address, reached);
                    return Ok(());
                }
                Err(cause) => failure = cause.uncertain(false),
            }
        }
        Err(failure)
    }

    /// The name as its client would write it.
    pub fn name(&self) -> Option<&str> {
        let Goal::Name(name) = &self.goal else { return None };
        let own =
            name.split_once('/').filter(|(owner, _)| **owner == *self.core.backend.party().tenant);
        Some(own.map_or(name, |(_, name)| name))
    }
}

/// Dials for as long as requests wait and waiting could help.
fn keep_dialling(line: &Weak<Line>, leg: &Arc<Leg>) {
    let mut pause = FIRST_RETRY;
    while let Some(line) = line.upgrade() {
        let Err(cause) = line.dial(leg, Deadline::after(DEFAULT_TIMEOUT / 2)) else { return };
        let cause = cause.uncertain(false);
        let may_pass = match cause.kind() {
            ErrorKind::NotFound | ErrorKind::Stale => matches!(line.goal, Goal::Name(_)),
            kind => matches!(kind, ErrorKind::Unreachable | ErrorKind::TimedOut | ErrorKind::Busy),
        };
        drop(line);
        if !may_pass {
            return leg.fail(&cause);
        }
        if !leg.is_wanted_despite(cause) {
            return;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_RETRY);
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let mut lines = self.core.commons.lines.0.lock();
        if lines.get(&self.goal).is_some_and(|line| line.strong_count() == 0) {
            lines.remove(&self.goal);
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
        match (&self.goal, self.name()) {
            (Goal::Address(address), _) if *address == Address::of_warden(address.node) => {
                f.write_str("its node")
            }
            (Goal::Address(_), _) => f.write_str("the service"),
            (_, name) => write!(f, "service {:?}", name.unwrap_or_default()),
        }
    }
}
