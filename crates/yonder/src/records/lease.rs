//! Leases, under which records last only while their writer is heard from.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use yonder_fabric::{Context, Error, ErrorKind, Result, error};

use super::Records;
use crate::protocol::{RecordRequest, random_id};

const DURATIONS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(3600);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

/// Keeps records in the directory while this process runs and is in touch. Dropping it revokes it.
///
/// The directory counts from when a renewal arrives, and the lease from when it was sent. So
/// [`is_live`](Self::is_live) turns false before anyone can see the records go.
pub struct Lease {
    state: Arc<State>,
    _renewing: mpsc::Sender<()>,
}

struct State {
    records: Records,
    id: u64,
    duration: Duration,
    /// Absent once it has ended for good.
    until: Mutex<Option<Instant>>,
}

impl Lease {
    pub(super) fn take(records: &Records, duration: Duration) -> Result<Self> {
        let (id, sent) = (random_id(), Instant::now());
        records.ask::<Option<u64>>(RecordRequest::Grant(id, duration))?;
        let (records, until) = (records.clone(), Mutex::new(Some(safe_end(sent, duration))));
        let (state, (_renewing, stop)) =
            (Arc::new(State { records, id, duration, until }), mpsc::channel());
        let lease = Self { state: state.clone(), _renewing };
        let thread = std::thread::Builder::new().name("yonder-renew".into());
        thread.spawn(move || state.keep(&stop)).context("cannot start a thread")?;
        Ok(lease)
    }

    /// How long its records are sure to stay. This asks nobody.
    pub fn remaining(&self) -> Duration {
        let until = *self.state.until.lock();
        until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }

    /// Whether any time remains. After a restart of the directory this can turn true again, and the
    /// records have then been there all along.
    pub fn is_live(&self) -> bool {
        !self.remaining().is_zero()
    }

    /// Whether it is known that it will never be live again.
    pub fn has_ended(&self) -> bool {
        self.state.until.lock().is_none()
    }

    /// Ends the lease, and deletes its records together. After an error they go when it runs out.
    pub fn revoke(&self) -> Result<()> {
        self.state.revoke(&self.state.records).context("cannot revoke the lease")
    }

    pub(super) fn id(&self) -> u64 {
        self.state.id
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.has_ended() {
            let _ = self.state.revoke(&self.state.records.within(FAREWELL_TIMEOUT));
        }
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("remaining", &self.remaining()).finish()
    }
}

impl State {
    fn keep(&self, stop: &mpsc::Receiver<()>) {
        let (records, mut pause) = (self.records.within(self.duration / 2), self.duration / 4);
        while stop.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout) {
            let sent = Instant::now();
            let renewed = records.ask::<()>(RecordRequest::Renew(self.id));
            let mut until = self.until.lock();
            (*until, pause) = match renewed.map_err(|cause| cause.kind()) {
                _ if until.is_none() => return,
                Ok(()) => (Some(safe_end(sent, self.duration)), self.duration / 4),
                Err(ErrorKind::Stale | ErrorKind::Fenced) => return *until = None,
                Err(_) => (*until, RETRY_INTERVAL),
            };
        }
    }

    fn revoke(&self, records: &Records) -> Result<()> {
        *self.until.lock() = None;
        records.ask::<Option<u64>>(RecordRequest::Revoke(self.id)).map(drop)
    }
}

/// Allows for two hosts' clocks running 1% apart.
fn safe_end(sent: Instant, duration: Duration) -> Instant {
    sent + duration - duration / 100
}

pub(super) fn check_duration(duration: Duration) -> Result<()> {
    match DURATIONS.contains(&duration) {
        true => Ok(()),
        false => {
            Err(error!(InvalidInput, "a lease lasts from a second to an hour, not {duration:?}"))
        }
    }
}

pub(crate) fn lease_ended() -> Error {
    error!(Stale, "the lease has ended")
}
