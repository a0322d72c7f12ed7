//! What a server has through one client. All of it is replaced when its daemon restarts or its lease ends.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use yonder::{Client, Lease, Result, Service, ServiceOptions};
use yonder_segment::{Arena, Inbox};

use super::directory::{Directory, ServerRecord};
use super::map::Role;
use super::process::Process;
use super::{ServerId, Settings, TIMEOUT};

pub struct Life {
    pub client: Client,
    pub directory: Directory,
    pub arena: Arena,
    pub service: Service,
    pub inbox: Inbox,
    inbox_name: String,
    pub lease: Lease,
    /// Whether its client is of no more use.
    is_cut_off: AtomicBool,
    is_over: AtomicBool,
}

impl Life {
    pub fn begin(client: &Client, settings: &Settings) -> Result<Self> {
        let client = client.with_timeout(TIMEOUT);
        let (directory, arena) = (Directory::new(&client, &settings.name)?, Arena::open(&client)?);
        let inbox_name = format!("cache-{}-{:x}", settings.name, crate::random());
        Ok(Self {
            service: client.serve_with(&ServiceOptions::new())?,
            inbox: arena.inbox(&inbox_name)?,
            lease: client.records().lease(settings.lease)?,
            is_cut_off: false.into(),
            is_over: false.into(),
            inbox_name,
            directory,
            arena,
            client,
        })
    }

    pub fn record(&self, id: ServerId, role: Role, settings: &Settings) -> ServerRecord {
        ServerRecord {
            id,
            role,
            limit: settings.limit as u64,
            node: self.client.node_name().into(),
            address: settings.address.clone(),
            client: self.client.id().to_bytes(),
            service: self.service.address().to_bytes(),
            inbox: self.inbox_name.clone(),
            process: Process::this(),
        }
    }

    /// Whether partitions may be served. It vouches only for requests that have come before it is asked.
    #[inline]
    pub fn may_serve(&self) -> bool {
        !self.is_over() && self.lease.is_live()
    }

    pub fn cut_off(&self) {
        self.is_cut_off.store(true, SeqCst);
    }

    pub fn needs_successor(&self) -> bool {
        self.is_cut_off.load(SeqCst) || self.is_over() || self.lease.has_ended()
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.is_over.load(SeqCst)
    }

    /// Stops all serving, and so its threads. The lease is left as it is.
    pub fn end(&self) {
        self.is_over.store(true, SeqCst);
        self.service.close();
        self.inbox.close();
    }
}
