//! The last owner, as the target reads from it.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use yonder::{Batch, Call, Client, Death, ErrorKind, Region, Request, Result, Target};
use yonder_fabric::error;
use yonder_fabric::fork::lock;
use yonder_fabric::wait::{Deadline, nap};

use crate::runs::Runs;
use crate::wire::{self, Chart, Id, Offer, ToKeeper, window_name};

/// Enough for the largest segment.
const MOST_WINDOWS: usize = 1040;
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Source {
    client: Client,
    id: Id,
    tenant: String,
    size: u64,
    keeper: Target,
    death: Death,
    /// With their starts. They are closed at the end, since they may map the source's memory.
    windows: Mutex<Vec<(u64, Arc<Region>)>>,
    offered_windows: usize,
    used: OnceLock<Runs>,
    charting: Mutex<()>,
}

impl Source {
    pub fn open(client: &Client, offer: &Offer, request: &Request) -> Result<Self> {
        let source = Self {
            client: client.clone(),
            id: offer.id,
            tenant: request.tenant().into(),
            size: offer.size,
            keeper: client.connect_to(offer.keeper)?,
            death: client.watch(request.sender())?,
            windows: Mutex::default(),
            offered_windows: offer.windows.iter().len(),
            used: OnceLock::new(),
            charting: Mutex::default(),
        };
        source.open_windows(&offer.windows, 0).map(|()| source)
    }

    /// Ends once the source wants the rest pulled, or is out of reach.
    pub fn await_close(&self) -> Call {
        self.keeper.with_timeout(Duration::MAX).call_async(&wire::encode(&ToKeeper::AwaitClose))
    }

    /// The pages that are not zeros, if they are known yet.
    pub fn known(&self) -> Option<&Runs> {
        self.used.get()
    }

    /// The same, asking for them the first time.
    pub fn used(&self) -> Result<&Runs> {
        if let Some(used) = self.known() {
            return Ok(used);
        }
        let deadline = Deadline::after(self.client.timeout());
        let _turn = loop {
            match self.charting.try_lock() {
                Ok(turn) => break Some(turn),
                Err(_) if self.known().is_some() => break None,
                Err(_) if deadline.passed() => {
                    return Err(error!(TimedOut, "its last owner does not answer"));
                }
                Err(_) => nap(Duration::from_micros(100)),
            }
        };
        if self.known().is_none() {
            let chart: Chart = self.persist(|| wire::ask(&self.keeper, &ToKeeper::Chart))?;
            self.check(&chart.used)?;
            self.persist(|| self.open_windows(&chart.windows, self.offered_windows))?;
            self.used.get_or_init(|| chart.used);
        }
        Ok(self.used.get().expect("it has just been set"))
    }

    pub fn has_window_on(&self, offset: u64) -> bool {
        self.window_on(offset).is_some()
    }

    /// Reads as much of `range` as one window has, and returns that.
    pub fn read<'a>(&self, range: Range<u64>, into: &'a mut [u8]) -> Result<&'a [u8]> {
        let (region, offset, into) = self.plan(range, into)?;
        self.persist(|| region.read(offset, into))?;
        Ok(into)
    }

    /// Two such reads in one round trip.
    pub fn read_both<'a>(
        &self,
        ranges: [Range<u64>; 2],
        into: [&'a mut [u8]; 2],
    ) -> Result<[&'a [u8]; 2]> {
        let ([first, second], [one, other]) = (ranges, into);
        let (a, b) = (self.plan(first, one)?, self.plan(second, other)?);
        self.persist(|| Batch::new().read(&a.0, a.1, a.2).read(&b.0, b.1, b.2).run())?;
        Ok([a.2, b.2])
    }

    /// Where to read the start of `range`, and into what.
    fn plan<'a>(
        &self,
        range: Range<u64>,
        into: &'a mut [u8],
    ) -> Result<(Arc<Region>, u64, &'a mut [u8])> {
        let missing = || error!(Stale, "the source no longer offers byte {}", range.start);
        let (start, region) = self.window_on(range.start).ok_or_else(missing)?;
        let len = (range.end.min(start + region.size()) - range.start).min(into.len() as u64);
        Ok((region, range.start - start, &mut into[..len as usize]))
    }

    /// Says a last word. A source that misses it learns of this client's end at the latest.
    pub fn leave(&self, word: ToKeeper) {
        let windows = std::mem::take(&mut *lock(&self.windows));
        if !self.death.has_happened() {
            let keeper = self.keeper.with_timeout(FAREWELL_TIMEOUT);
            crate::threads::insist(move || wire::ask(&keeper, &word));
        }
        drop(windows);
    }

    fn window_on(&self, offset: u64) -> Option<(u64, Arc<Region>)> {
        let covers = |(start, region): &&(u64, Arc<Region>)| {
            (*start..start + region.size()).contains(&offset)
        };
        lock(&self.windows).iter().find(covers).cloned()
    }

    fn open_windows(&self, windows: &Runs, first: usize) -> Result<()> {
        self.check(windows)?;
        if windows.iter().len() > MOST_WINDOWS {
            return Err(error!(TooLarge, "a segment is offered in at most {MOST_WINDOWS} regions"));
        }
        let open = |(number, window): (usize, Range<u64>)| {
            let region =
                self.client.open(&format!("{}/{}", self.tenant, window_name(self.id, number)))?;
            match region.size() == window.end - window.start {
                true => Ok((window.start, Arc::new(region))),
                false => Err(error!(InvalidInput, "the source's region is not as it said")),
            }
        };
        let opened: Vec<_> = (first..).zip(windows.iter()).map(open).collect::<Result<_>>()?;
        lock(&self.windows).extend(opened);
        Ok(())
    }

    fn check(&self, runs: &Runs) -> Result<()> {
        match runs.is_sound(self.size, rustix::param::page_size() as u64) {
            true => Ok(()),
            false => Err(error!(InvalidInput, "the source names pages that the segment lacks")),
        }
    }

    /// Outlasts a broken link, up to the client's timeout. Nothing here has any effect to repeat.
    fn persist<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut deadline = None;
        loop {
            let cause = match attempt() {
                Ok(value) => return Ok(value),
                Err(cause) => cause.uncertain(false),
            };
            let deadline = deadline.get_or_insert_with(|| Deadline::after(self.client.timeout()));
            match (self.death.wait_within(RETRY_INTERVAL), cause.kind()) {
                (Ok(()), _) => return Err(error!(Unreachable, "its last owner has ended")),
                (Err(own), _) if own.kind() != ErrorKind::TimedOut => return Err(own),
                (_, ErrorKind::Unreachable | ErrorKind::Busy) if deadline.passed() => {
                    return Err(error!(TimedOut, "{cause}"));
                }
                (_, ErrorKind::Unreachable | ErrorKind::Busy) => {}
                _ => return Err(cause),
            }
        }
    }
}
