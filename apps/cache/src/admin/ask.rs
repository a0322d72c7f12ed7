//! Giving servers orders.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use yonder::{Address, Result, error};

use super::Cache;
use crate::cluster::directory::{Roster, ServerRecord};
use crate::cluster::wire::{self, Order, Report};

/// Longer than a source waits for its target's pulls.
const LONGEST_MOVE: Duration = Duration::from_secs(700);
const QUICK_TIMEOUT: Duration = Duration::from_secs(3);

impl Cache {
    pub(super) fn report(&self, server: &ServerRecord) -> Result<Report> {
        self.ask_within(server, &Order::Report, QUICK_TIMEOUT)
    }

    /// Each server's answer, in the roster's order.
    pub(super) fn ask_all<T: DeserializeOwned + Send>(
        &self,
        roster: &Roster,
        order: &Order,
    ) -> Vec<Option<T>> {
        std::thread::scope(|scope| {
            let ask = |server| move || self.ask_within(server, order, QUICK_TIMEOUT).ok();
            let start = |server| std::thread::Builder::new().spawn_scoped(scope, ask(server));
            let threads: Vec<_> = roster.servers.iter().map(start).collect();
            threads.into_iter().map(|thread| thread.ok()?.join().ok()?).collect()
        })
    }

    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        server: &ServerRecord,
        order: &Order,
    ) -> Result<T> {
        self.ask_within(server, order, LONGEST_MOVE)
    }

    /// It waits only while the server has its lease.
    fn ask_within<T: DeserializeOwned>(
        &self,
        server: &ServerRecord,
        order: &Order,
        timeout: Duration,
    ) -> Result<T> {
        let client = self.client.with_timeout(QUICK_TIMEOUT);
        let target = client.connect_to(Address::from_bytes(server.service))?.with_timeout(timeout);
        let mut call = target.call_async(&wire::encode(order));
        let (waker, mut looked) =
            (Waker::from(Arc::new(Unpark(std::thread::current()))), Instant::now());
        loop {
            if let Poll::Ready(reply) = Pin::new(&mut call).poll(&mut Context::from_waker(&waker)) {
                return wire::decode_outcome(&reply?);
            }
            std::thread::park_timeout(QUICK_TIMEOUT);
            if looked.elapsed() >= QUICK_TIMEOUT && timeout > QUICK_TIMEOUT {
                let gone =
                    || error!(Unreachable, "the server on {:?} has lost its lease", server.node);
                self.directory.read()?.server(server.id).ok_or_else(gone)?;
                looked = Instant::now();
            }
        }
    }
}

struct Unpark(std::thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
