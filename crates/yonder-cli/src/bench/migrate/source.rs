//! The server's part: it holds segments, and transfers one when it is told to.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use yonder::{Client, Request, Service};
use yonder_segment::{Arena, Inbox, InboxOptions, Paging, Segment};

use crate::bench::rig::TIMEOUT;

/// Each is answered with the server's clock, or for a transfer with that of its last access.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Opens the inbox that [`inbox_name`] gives.
    Open,
    Receive,
    Transfer {
        segment: String,
        inbox: String,
    },
    Free(String),
}

pub fn service_name(echo: &str) -> String {
    format!("{echo}:segments")
}

pub fn inbox_name(service: &str) -> String {
    format!("{service}:inbox")
}

pub fn clock() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

#[derive(Default)]
struct Store {
    inbox: Option<Inbox>,
    segments: HashMap<String, Segment>,
}

pub fn serve(client: &Client, service: &Service) -> yonder::Result<()> {
    let mut store = Store::default();
    loop {
        let request = service.receive()?;
        // A caller that has gone needs no answer.
        let _ = match store.obey(client, service, &request) {
            Ok(time) => request.reply(&(time.as_nanos() as u64).to_le_bytes()),
            Err(cause) => request.refuse(&format!("{cause:#}")),
        };
    }
}

impl Store {
    fn obey(&mut self, client: &Client, service: &Service, request: &Request) -> Result<Duration> {
        match serde_json::from_slice(request.bytes())? {
            Order::Open if self.inbox.is_some() => {}
            Order::Open => {
                let (name, options) =
                    (inbox_name(service.name().unwrap_or_default()), InboxOptions::new());
                let inbox =
                    Arena::open(client)?.inbox_with(&name, &options.paging(Paging::Copy))?;
                self.inbox = Some(inbox.with_timeout(TIMEOUT));
            }
            Order::Receive => {
                let segment = self.inbox.as_ref().context("no inbox is open")?.receive()?;
                // As an owner that has worked with it would have, it maps every page.
                for offset in (0..segment.heap()?.used()).step_by(4096) {
                    load(&segment, offset);
                }
                self.segments.insert(segment.name().into(), segment);
            }
            Order::Transfer { segment, inbox } => {
                let segment = self.segments.remove(&segment).context("no such segment is here")?;
                segment.connect(&inbox)?;
                load(&segment, 0);
                let last_access = clock();
                drop(segment.transfer().map_err(yonder::Error::from)?);
                return Ok(last_access);
            }
            Order::Free(segment) => drop(self.segments.remove(&segment)),
        }
        Ok(clock())
    }
}

/// One load, from a segment that no other thread uses.
pub fn load(segment: &Segment, offset: usize) -> u64 {
    assert!(offset + 8 <= segment.size() && offset.is_multiple_of(8));
    // SAFETY: the word is inside the segment.
    unsafe { segment.base().add(offset).cast::<u64>().read_volatile() }
}
