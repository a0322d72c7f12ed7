//! The source's thread, which keeps a segment's pages on offer for as long as the target needs them.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use yonder::{
    Access, Client, ClientId, Death, Error, ErrorKind, Region, Request, Result, Service, Stake,
};
use yonder_fabric::error;
use yonder_fabric::fork::lock;
use yonder_fabric::wait::Deadline;

use crate::handover::{Giver, News, Verdict};
use crate::memory::{Memory, Parked};
use crate::runs::Runs;
use crate::space::Pin;
use crate::wire::{self, Chart, Id, ToKeeper, window_name};

/// How often it looks whether the target has ended.
const TICK: Duration = Duration::from_millis(100);

/// The regions through which a target reads a segment. Dropping it frees them.
pub struct Windows {
    client: Client,
    id: Id,
    reader: String,
    regions: Vec<Region>,
    _pin: Pin,
}

impl Windows {
    pub fn new(client: &Client, id: Id, reader: &str, memory: &Memory) -> Self {
        Self {
            client: client.clone(),
            id,
            reader: reader.into(),
            regions: vec![],
            _pin: memory.pin(),
        }
    }

    /// Opens windows from the number `first` on. After an error, another call goes on from there.
    pub fn open(&mut self, memory: &Memory, windows: &Runs, first: usize) -> Result<()> {
        for (number, window) in (first..).zip(windows.iter()) {
            if number == self.regions.len() {
                let name = window_name(self.id, number);
                let shared = self.client.share(memory.file(), window, &name);
                // An earlier try may have made it after all.
                let is_made = |cause: &Error| cause.kind() == ErrorKind::AlreadyExists;
                self.regions.push(shared.or_else(|cause| {
                    if is_made(&cause) { self.client.open(&name) } else { Err(cause) }
                })?);
            }
            if self.reader != self.client.tenant() {
                self.regions[number].grant(&self.reader, Access::Read)?;
            }
        }
        Ok(())
    }
}

impl Drop for Windows {
    fn drop(&mut self) {
        // What cannot be freed goes when the client ends.
        let mut regions = std::mem::take(&mut self.regions);
        crate::threads::insist(move || {
            while let Some(region) = regions.last() {
                region.clone().free().or_else(|cause| {
                    if cause.kind() == ErrorKind::Stale { Ok(()) } else { Err(cause) }
                })?;
                regions.pop();
            }
            Ok(())
        });
    }
}

/// What was touched when the offer was made, and the windows that cover it.
pub struct Offered {
    pub touched: Runs,
    pub windows: Runs,
}

pub struct Keeper {
    service: Service,
    target: ClientId,
    offered: Offered,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub struct State {
    pub giver: Giver,
    windows: Option<Windows>,
    /// From the transfer on.
    pub parked: Option<Parked>,
    pub stake: Option<Stake>,
    /// Why the target will pull no more.
    pub failure: Option<Error>,
    chart: Option<Chart>,
    /// The target's call that is answered to make it pull the rest.
    waiting: Option<Request>,
    is_closing: bool,
}

impl Keeper {
    pub fn start(
        service: Service,
        death: Death,
        offered: Offered,
        windows: Windows,
    ) -> Result<Arc<Self>> {
        let state = Mutex::new(State { windows: Some(windows), ..State::default() });
        let (service, target) = (service.with_timeout(TICK), death.client());
        let keeper = Arc::new(Self { service, target, offered, state, changed: Condvar::new() });
        let running = keeper.clone();
        crate::threads::spawn("yonder-keeper", move || running.run(&death))?;
        Ok(keeper)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn hear(&self, news: News) -> Giver {
        let mut state = self.state();
        state.giver.hear(news);
        self.changed.notify_all();
        state.giver
    }

    /// Ends the target's access, and the thread.
    pub fn stop(&self, state: &mut State) {
        self.service.close();
        (state.windows, state.waiting) = (None, None);
        self.changed.notify_all();
    }

    /// Has the target pull the rest, and waits until it has, or never will.
    pub fn close(&self, deadline: Deadline) -> MutexGuard<'_, State> {
        let mut state = self.state();
        state.is_closing = true;
        state.waiting.take().inspect(|request| wire::answer(request, Ok(())));
        drop(state);
        let ended = deadline.wait_for(|time| {
            let waited = self
                .changed
                .wait_timeout_while(self.state(), time, |state| state.windows.is_some());
            Some(waited.unwrap_or_else(PoisonError::into_inner).0)
                .filter(|state| state.windows.is_none())
        });
        ended.unwrap_or_else(|| self.state())
    }

    fn run(&self, death: &Death) {
        loop {
            let request = self.service.receive();
            let mut state = self.state();
            let mut remains = None;
            match request {
                Ok(request) if request.sender() == self.target => {
                    remains = self.serve(request, &mut state)
                }
                Ok(_) => {}
                Err(cause) if cause.kind() != ErrorKind::TimedOut => state.failure = Some(cause),
                Err(_) if death.has_happened() => {
                    state.giver.hear(News::TargetEnded);
                    state.failure = Some(error!(Unreachable, "the target has ended"));
                }
                Err(_) => {}
            }
            if state.failure.is_some() || matches!(state.giver, Giver::Kept | Giver::Finished) {
                self.stop(&mut state);
                drop(state);
                return drop(remains);
            }
        }
    }

    /// Returns what is left of a segment that the target needs no more.
    fn serve(&self, request: Request, state: &mut State) -> Option<Parked> {
        let (mut remains, mut outcome) = (None, Ok(()));
        match wire::decode(request.bytes()) {
            Ok(ToKeeper::AwaitClose) if state.is_closing => {}
            Ok(ToKeeper::AwaitClose) => {
                state.waiting = Some(request);
                return None;
            }
            Ok(ToKeeper::Chart) => {
                state.giver.hear(News::Verdict(Verdict::Taken));
                let chart = state.chart.clone().map_or_else(|| self.chart(state), Ok);
                state.chart = chart.clone().ok();
                wire::answer(&request, chart);
                return None;
            }
            Ok(ToKeeper::Declined) => state.giver.hear(News::Verdict(Verdict::Declined)),
            Ok(ToKeeper::Finished) => {
                state.giver.hear(News::Finished);
                // The name and the addresses go before the answer, so that the segment can come back.
                if state.giver == Giver::Finished {
                    remains = state.parked.take().inspect(|parked| parked.memory.vacate());
                    state.stake = None;
                }
            }
            Ok(ToKeeper::Failed(why)) => {
                state.giver.hear(News::Verdict(Verdict::Taken));
                state.failure = Some(error!(Unreachable, "the target has lost pages: {why:.300?}"));
            }
            Err(cause) => outcome = Err(cause),
        }
        wire::answer(&request, outcome);
        remains
    }

    fn chart(&self, state: &mut State) -> Result<Chart> {
        let (Some(parked), Some(open)) = (&state.parked, &mut state.windows) else {
            return Err(error!(Stale, "the segment is not on offer"));
        };
        let used = parked.used(&self.offered.touched)?;
        let windows = used.without(&self.offered.windows).windows();
        open.open(&parked.memory, &windows, self.offered.windows.iter().len())?;
        Ok(Chart { used, windows })
    }
}
