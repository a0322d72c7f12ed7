//! What a caller knows of a group's members.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use yonder_fabric::wait::Deadline;
use yonder_fabric::{ErrorKind, Result};

use super::leg::Leg;
use super::line::{Goal, Line, PATIENCE};
use crate::workers::background;

/// How long calls may go on without looking for new members.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// How many members a call compares, so that its cost does not grow with the group.
const CANDIDATES: usize = 8;

#[derive(Default)]
pub struct Group {
    members: Vec<Arc<Line>>,
    turn: usize,
    /// When the last refresh ended. Absent while one is under way.
    refreshed: Option<Instant>,
    has_begun: bool,
}

impl Group {
    /// Of the next few connected members, the one with the fewest calls under way.
    pub fn pick(&mut self) -> Option<Arc<Leg>> {
        self.turn = (self.turn + 1) % self.members.len().max(1);
        let (before, from) = self.members.split_at(self.turn);
        from.iter()
            .chain(before)
            .filter_map(|member| member.live_leg())
            .take(CANDIDATES)
            .min_by_key(|leg| leg.load.load(Relaxed))
    }

    fn start_refresh(&mut self) -> bool {
        !std::mem::replace(&mut self.has_begun, true)
            || self.refreshed.take_if(|at| at.elapsed() > REFRESH_INTERVAL).is_some()
    }
}

impl Line {
    /// The leg for a call, which in a group may be any member's.
    #[inline]
    pub fn any_leg(self: &Arc<Self>) -> Arc<Leg> {
        if !self.aim.is_group.load(Relaxed) {
            return self.leg();
        }
        let mut group = self.group.lock();
        if group.start_refresh() {
            let line = Arc::downgrade(self);
            background(move || {
                drop(line.upgrade().inspect(|line| line.refresh(Deadline::after(PATIENCE))))
            });
        }
        let member = group.pick();
        drop(group);
        member.unwrap_or_else(|| self.leg())
    }

    /// Connects to every member that answers in time.
    pub fn refresh(self: &Arc<Self>, deadline: Deadline) {
        let members = self.members(deadline).unwrap_or_default();
        crate::node::ask_each(&members, |member| drop(member.connect(deadline.within(PATIENCE))));
        let mut group = self.group.lock();
        (group.refreshed, group.has_begun) = (Some(Instant::now()), true);
    }

    /// A line to each present member; or while the directory is down, to each that was last known.
    pub fn members(self: &Arc<Self>, deadline: Deadline) -> Result<Vec<Arc<Line>>> {
        let Goal::Name(name) = &self.aim.goal else { return Ok(vec![self.clone()]) };
        let known = self.group.lock().members.clone();
        let listing = match self.aim.look_up(
            &self.core,
            name,
            if known.is_empty() { deadline } else { deadline.within(PATIENCE) },
        ) {
            Err(cause)
                if matches!(cause.kind(), ErrorKind::Unreachable | ErrorKind::TimedOut)
                    && !known.is_empty() =>
            {
                return Ok(known);
            }
            listing => listing?,
        };
        let own = self.live_leg();
        let line_to = |address| {
            let shared = own
                .clone()
                .filter(|leg| leg.connected.get().is_some_and(|to| to.address == address));
            Self::to(&self.core, Goal::Address(address), shared)
        };
        let members: Vec<_> = listing.entries.iter().map(|entry| line_to(entry.address)).collect();
        let earlier = std::mem::replace(&mut self.group.lock().members, members.clone());
        drop(earlier);
        Ok(members)
    }
}
