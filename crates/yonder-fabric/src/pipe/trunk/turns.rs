//! The progress thread's turns at a trunk: when it takes over from a program's thread, and when it leaves.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::{Io, Trunk};
use crate::alarm::Alarm;
use crate::engine::{Source, Turn};
use crate::wait::Deadline;

/// A trunk is busy with this many arrivals in that time. A thread that spins on a busy one serves its
/// watchers too, since waking the progress thread for each arrival would cost more than they could lose.
const BUSY: (u32, Duration) = (8, Duration::from_millis(2));
const TIDY_INTERVAL: Duration = Duration::from_secs(1);

impl Trunk {
    pub(super) fn arm(&self, io: &mut Io) {
        let Some(medium) = &mut io.medium else { return };
        if io.tidying.is_none() && medium.is_untidy() {
            io.tidying = Some(Alarm::set(Deadline::after(TIDY_INTERVAL), self.ticket.waker()));
        }
        let armed = medium.arm().and_then(|wanted| {
            wanted
                .map(|(fd, interest)| self.ticket.arm(fd, interest).map(|()| interest))
                .transpose()
        });
        match armed {
            Ok(Some(interest)) => io.armed = Some(interest),
            Ok(None) => self.ticket.kick(),
            Err(_) => self.shut(io),
        }
    }

    pub(super) fn start_sweeps(&self, io: &mut Io) {
        if !std::mem::replace(&mut io.sweeping, true) {
            self.ticket.start_sweeps();
        }
    }

    fn tidy(&self, input: &mut Vec<u8>) {
        let mut io = self.io.lock();
        if io.tidying.take_if(|alarm| alarm.is_due()).is_some() {
            input.shrink_to(4 << 10);
            io.medium.iter_mut().for_each(|medium| medium.tidy());
            // It may have an acknowledgement to send.
            io.gathered += 1;
        }
        io.armed = None;
    }
}

impl Source for Trunk {
    fn drive(&self) -> Turn {
        let mut input = self.input.lock();
        self.tidy(&mut input);
        let came = self.pump(&mut input);
        drop(input);
        match self.relays.load(Relaxed) > 0 && !self.is_broken() {
            true if came => Turn::Busy,
            true => Turn::Idle,
            false => {
                self.rest();
                Turn::Done
            }
        }
    }

    fn rest(&self) -> bool {
        if self.only.as_ref().is_some_and(|only| only.get().is_none()) {
            return true;
        }
        let takes_input = self.takes_input() && !self.is_held.load(Relaxed);
        let mut io = self.io.lock();
        let (now, recent) = (Instant::now(), io.turns.filter(|turns| turns.1.elapsed() < BUSY.1));
        let turns = io.turns.insert(recent.map_or((1, now), |(count, since)| (count + 1, since))).0;
        let awaited =
            (self.watchers.load(SeqCst) > 0 && turns < BUSY.0) || self.relays.load(Relaxed) > 0;
        if takes_input && (awaited || !self.polled.load(Relaxed)) {
            self.arm(&mut io);
        } else {
            self.start_sweeps(&mut io);
        }
        true
    }

    fn sweep(&self) -> bool {
        let Some(mut io) = self.io.try_lock() else { return true };
        let is_served = self.harvests.swap(0, Relaxed) >= BUSY.0 || self.watchers.load(SeqCst) == 0;
        io.sweeping = self.polled.swap(false, Relaxed) && is_served && io.medium.is_some();
        if !io.sweeping {
            io.turns = None;
            self.ticket.kick();
        }
        io.sweeping
    }
}

/// Keeps the progress thread watching a trunk.
pub struct Watch(pub(super) Arc<Trunk>);

impl Watch {
    /// Whether it is of this trunk.
    pub fn is_of(&self, trunk: &Arc<Trunk>) -> bool {
        Arc::ptr_eq(&self.0, trunk)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.watchers.fetch_sub(1, SeqCst);
    }
}
