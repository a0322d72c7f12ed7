//! One daemon's time as the server of a directory in etcd.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, ErrorKind, Result, error};

use super::{Etcd, Incumbent, PATIENCE, wire};
use crate::directory::{Change, HEARTBEAT_INTERVAL, Saved, Server, Store};

/// How long a term lasts after each renewal. It outlasts an election in etcd with default settings.
pub const TERM: Duration = Duration::from_secs(4);
/// By default etcd takes 128 operations and 1.5 MiB in a request.
const MOST_CHANGES: usize = 127;
const MOST_BYTES: usize = 1 << 20;

/// Dropping it frees the seat.
pub struct Term {
    seat: Arc<Seat>,
    /// The revision of the last save.
    turn: i64,
    _renewing: mpsc::Sender<()>,
}

struct Seat {
    etcd: Etcd,
    lease: i64,
    /// The revision at which the term began.
    term: i64,
    /// Once this has passed it stays.
    ends: Mutex<Instant>,
}

impl Term {
    /// Takes the seat if it is as `candidate.term` says, where 0 is empty, and reads the directory.
    pub fn win(
        etcd: &Etcd,
        candidate: &Incumbent,
        fingerprints: impl Fn() -> Vec<String> + Send + 'static,
    ) -> Result<Option<(Self, Saved)>> {
        let (start, deadline) = (Instant::now(), Deadline::after(PATIENCE));
        let grant = json!({ "TTL": TERM.as_secs() });
        let lease = etcd.gateway.call::<wire::Lease>("lease/grant", &grant, deadline)?.id;
        let (server, keys) = (etcd.key("server"), fingerprints());
        let request = json!({
            "compare": [wire::is_at(&server, candidate.term)],
            "success": [
                wire::put(&server, &json!(candidate), lease),
                wire::put(&etcd.key("turn"), &Value::Null, 0),
                wire::put(&etcd.key("keys"), &json!(keys), 0),
            ],
        });
        let outcome: wire::Transaction = etcd.gateway.call("kv/txn", &request, deadline)?;
        if !outcome.succeeded {
            return Ok(None);
        }
        let (term, ends) = (outcome.header.revision, Mutex::new(start + TERM));
        let (seat, (_renewing, stop)) =
            (Arc::new(Seat { etcd: etcd.clone(), lease, term, ends }), mpsc::channel());
        let won = Self { seat: seat.clone(), turn: term, _renewing };
        let thread = std::thread::Builder::new().name("yonder-etcd".into());
        thread
            .spawn(move || seat.keep(&stop, keys, fingerprints))
            .context("cannot start a thread")?;
        Ok(Some((won, etcd.load()?)))
    }

    /// Saves in one transaction, or in halves if etcd's limits are lower than its defaults.
    fn save_some(&mut self, entries: &[(String, Value)]) -> Result<()> {
        match self.transact(entries) {
            Err(cause) if cause.kind() == ErrorKind::TooLarge && entries.len() > 1 => {
                let (first, second) = entries.split_at(entries.len() / 2);
                self.save_some(first).and_then(|()| self.save_some(second))
            }
            outcome => outcome,
        }
    }

    /// Depending on `turn` keeps a try that arrives late from undoing a later save.
    fn transact(&mut self, entries: &[(String, Value)]) -> Result<()> {
        let Seat { etcd, term, .. } = &*self.seat;
        let (server, turn) = (etcd.key("server"), etcd.key("turn"));
        // A transaction may name a key only once.
        let last: BTreeMap<_, _> = entries.iter().map(|(key, value)| (key, value)).collect();
        let writes = last.into_iter().map(|(key, value)| {
            let key = etcd.key(&format!("saved/{key}"));
            if value.is_null() { wire::delete(&key) } else { wire::put(&key, value, 0) }
        });
        let request = json!({
            "compare": [wire::is_at(&server, *term), wire::is_at(&turn, self.turn)],
            "success": writes.chain([wire::put(&turn, &Value::Null, 0)]).collect::<Value>(),
            "failure": [wire::get(&server), wire::get(&turn)],
        });
        let outcome: wire::Transaction =
            etcd.gateway.call("kv/txn", &request, Deadline::after(TERM))?;
        self.turn = match (outcome.revision_read(0), outcome.revision_read(1)) {
            _ if outcome.succeeded => outcome.header.revision,
            // An earlier try went through.
            (Some(now), Some(turn)) if now == *term => turn,
            _ => return Err(deposed()),
        };
        Ok(())
    }
}

impl Store for Term {
    fn save(&mut self, changes: &[Change], _: &Server) -> Result<()> {
        let entries: Vec<_> = changes.iter().map(Change::encode).collect();
        let mut rest = &entries[..];
        while !rest.is_empty() {
            let mut bytes = 0;
            let fitting = rest.iter().take(MOST_CHANGES).take_while(|(key, value)| {
                bytes += key.len() + value.to_string().len();
                bytes <= MOST_BYTES
            });
            let (some, later) = rest.split_at(fitting.count().max(1));
            self.save_some(some).inspect_err(|_| self.seat.end())?;
            rest = later;
        }
        Ok(())
    }

    fn confirm(&mut self) {
        if self.seat.check(None, Deadline::after(TERM)).is_err() {
            self.seat.end();
        }
    }

    fn has_ended(&self) -> bool {
        *self.seat.ends.lock() <= Instant::now()
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        self.seat.end();
        // If this fails, the lease runs out.
        let (request, deadline) = (self.seat.lease_request(), Deadline::after(HEARTBEAT_INTERVAL));
        let _ = self.seat.etcd.gateway.call::<Value>("lease/revoke", &request, deadline);
    }
}

impl Seat {
    fn keep(
        &self,
        stop: &mpsc::Receiver<()>,
        mut keys: Vec<String>,
        fingerprints: impl Fn() -> Vec<String>,
    ) {
        while stop.recv_timeout(HEARTBEAT_INTERVAL / 2) == Err(mpsc::RecvTimeoutError::Timeout) {
            let now = fingerprints();
            if let Err(cause) = self.renew((now != keys).then_some(&now)) {
                tracing::warn!(%cause, "this node stops serving the directory");
                return self.end();
            }
            keys = now;
        }
    }

    fn renew(&self, new_keys: Option<&Vec<String>>) -> Result<()> {
        let (etcd, start, deadline) = (&self.etcd, Instant::now(), Deadline::at(*self.ends.lock()));
        let renewal: wire::Renewal =
            etcd.gateway.call("lease/keepalive", &self.lease_request(), deadline)?;
        // A successor takes the key and leaves the lease, and only a read asks etcd's majority.
        let keys = new_keys.map(|keys| wire::put(&etcd.key("keys"), &json!(keys), 0));
        self.check(keys, deadline)?;
        let mut ends = self.ends.lock();
        if renewal.result.seconds <= 0 || *ends <= Instant::now() {
            return Err(deposed());
        }
        *ends = start + TERM;
        Ok(())
    }

    /// Fails unless the term is still the current one, and in that case runs `operation`.
    fn check(&self, operation: Option<Value>, deadline: Deadline) -> Result<()> {
        let server = self.etcd.key("server");
        // Without the read in it, etcd could answer from one member's copy.
        let request = json!({
            "compare": [wire::is_at(&server, self.term)],
            "success": operation.into_iter().collect::<Value>(),
            "failure": [wire::get(&server)],
        });
        let outcome: wire::Transaction = self.etcd.gateway.call("kv/txn", &request, deadline)?;
        if outcome.succeeded { Ok(()) } else { Err(deposed()) }
    }

    fn end(&self) {
        *self.ends.lock() = Instant::now();
    }

    fn lease_request(&self) -> Value {
        json!({ "ID": self.lease.to_string() })
    }
}

fn deposed() -> yonder_fabric::Error {
    error!(Unreachable, "its term in etcd has ended")
}
