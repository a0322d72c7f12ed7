//! A home's thread, which takes requests to its ledger and carries out what that decides.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::Context;
use std::time::Instant;

use serde::Serialize;
use yonder::{Client, ClientId, Death, ErrorKind, Region, Result, Service};
use yonder_fabric::error;
use yonder_fabric::fork::lock;
use yonder_fabric::wait::waker_from;

use super::ledger::{Case, Ledger};
use super::pages::RegionPages;
use super::verdict::Envoy;
use crate::wire::{self, Description, Member, Request, Ticket};

pub type SharedLedger = Mutex<Ledger<RegionPages, yonder::Request>>;

pub struct Desk {
    client: Client,
    /// Others hold it weakly, so that no waker keeps the client alive.
    service: Arc<Service>,
    index: usize,
    description: Description,
    ledger: Arc<SharedLedger>,
    /// Of every client that has asked for a range.
    deaths: HashMap<ClientId, Death>,
    /// Carries the clients whose deaths have come.
    news: (mpsc::Sender<ClientId>, mpsc::Receiver<ClientId>),
    /// To a thread that runs errands one after the other.
    courier: mpsc::Sender<(Envoy, Errand)>,
    is_stopped: bool,
}

type Errand = fn(&Envoy);

impl Desk {
    pub fn new(
        client: &Client,
        service: &Service,
        region: &Region,
        index: usize,
        description: Description,
    ) -> Result<Self> {
        let (layout, (courier, errands)) = (description.layout, mpsc::channel::<(Envoy, Errand)>());
        crate::spawn("dsm-courier", || {
            errands.into_iter().for_each(|(envoy, errand)| errand(&envoy))
        })?;
        Ok(Self {
            client: client.clone(),
            service: Arc::new(service.clone()),
            index,
            description,
            ledger: Arc::new(Mutex::new(Ledger::new(
                RegionPages::new(region.clone(), layout),
                layout,
            ))),
            deaths: HashMap::new(),
            news: mpsc::channel(),
            courier,
            is_stopped: false,
        })
    }

    /// Runs until the service is closed or the space is removed.
    pub fn run(mut self) -> Result<()> {
        while !self.is_stopped {
            match self.service.receive() {
                Ok(request) => self.serve(request),
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) if cause.kind() == ErrorKind::Stale => break,
                Err(cause) => return Err(cause),
            }
            while let Ok(client) = self.news.1.try_recv() {
                if self.deaths.remove(&client).is_some_and(|death| death.has_happened()) {
                    lock(&self.ledger).bury(client);
                }
            }
            self.empty_outbox()?;
        }
        Ok(())
    }

    fn serve(&mut self, call: yonder::Request) {
        let (request, bytes) = match wire::decode(call.bytes()) {
            Ok(decoded) => decoded,
            Err(cause) => return drop(reply::<()>(&call, Err(cause))),
        };
        let client = call.sender();
        let ticket = |number| Ticket { client, number };
        let _ = match request {
            Request::Describe => reply(&call, Ok(&self.description)),
            Request::Join { index, home } => reply(&call, self.admit(index, home)),
            Request::Stop => {
                self.is_stopped = true;
                reply(&call, Ok(()))
            }
            Request::Acquire { number, ranges, waits } => {
                return self.acquire(call, ticket(number), ranges, waits);
            }
            Request::Forget { numbers } => {
                return numbers.into_iter().for_each(|it| lock(&self.ledger).forget(ticket(it)));
            }
            // If this fails, so does the preparation, which counts the bytes.
            Request::Stage { number, pieces } => {
                lock(&self.ledger).stage(ticket(number), self.index, pieces, bytes)
            }
            Request::Prepare { number, attempt, staged, parties } => {
                let case = Case { ticket: ticket(number), attempt, parties };
                reply(&call, lock(&self.ledger).prepare(case, staged, Instant::now()))
            }
            Request::Commit { number, attempt } => {
                return lock(&self.ledger).commit(ticket(number), attempt, call);
            }
            Request::Yield { number, may_be_committed } => {
                lock(&self.ledger).give_up(ticket(number), may_be_committed);
                reply(&call, Ok(()))
            }
            Request::Hurry => return lock(&self.ledger).hurry(Instant::now()),
            Request::Inquire { ticket, attempt, gone } => {
                reply(&call, Ok(lock(&self.ledger).inquire(ticket, attempt, &gone)))
            }
            Request::Tell { ticket, attempt, from } => {
                lock(&self.ledger).hear(ticket, attempt, from);
                reply(&call, Ok(()))
            }
        };
    }

    fn admit(&mut self, index: Option<usize>, home: Member) -> Result<usize> {
        let (homes, count) = (&mut self.description.homes, self.description.layout.homes);
        let full = || {
            error!(AlreadyExists, "all of its {count} homes have joined, and none can be replaced")
        };
        let index = index.or_else(|| homes.iter().position(Option::is_none)).ok_or_else(full)?;
        match homes.get_mut(index) {
            None => Err(error!(InvalidInput, "it has {count} homes, and so none of index {index}")),
            Some(Some(_)) => {
                Err(error!(AlreadyExists, "its home {index} has joined, and cannot be replaced"))
            }
            Some(place) => {
                *place = Some(home);
                Ok(index)
            }
        }
    }

    fn acquire(
        &mut self,
        call: yonder::Request,
        ticket: Ticket,
        ranges: Vec<std::ops::Range<usize>>,
        waits: bool,
    ) {
        let (mut wait, now) = if waits { (Some(call), None) } else { (None, Some(call)) };
        let rival = self
            .watch(ticket.client)
            .and_then(|()| lock(&self.ledger).acquire(ticket, ranges, &mut wait));
        let Some(call) = wait.or(now) else { return };
        match rival {
            Ok(None) => self.grant(ticket, &call),
            refusal => drop(reply(&call, refusal)),
        }
    }

    fn grant(&self, ticket: Ticket, call: &yonder::Request) {
        step!("home: granted");
        if reply(call, Ok(None::<ClientId>)).is_err() {
            lock(&self.ledger).give_up(ticket, false);
        }
    }

    fn watch(&mut self, client: ClientId) -> Result<()> {
        if !self.deaths.contains_key(&client) {
            let mut death = self.client.watch(client)?;
            let (news, service) = (self.news.0.clone(), Arc::downgrade(&self.service));
            let waker = waker_from(move || {
                let _ = news.send(client);
                service.upgrade().inspect(|service| service.interrupt());
            });
            if Pin::new(&mut death).poll(&mut Context::from_waker(&waker)).is_ready() {
                return Err(error!(Fenced, "this client has ended"));
            }
            self.deaths.insert(client, death);
        }
        Ok(())
    }

    fn empty_outbox(&self) -> Result<()> {
        loop {
            let outbox = std::mem::take(&mut lock(&self.ledger).outbox);
            outbox.failure.map_or(Ok(()), Err)?;
            outbox
                .decided
                .iter()
                .for_each(|(call, is_committed)| _ = reply(call, Ok(is_committed)));
            outbox.granted.iter().for_each(|(ticket, call)| self.grant(*ticket, call));
            outbox.inquiries.into_iter().for_each(|case| self.inquire(case));
            outbox.tidings.into_iter().for_each(|case| self.queue(case, Envoy::tell));
            if outbox.granted.is_empty() {
                return Ok(());
            }
        }
    }

    /// Readers wait for the outcome, so it gets a thread of its own if there is one to be had.
    fn inquire(&self, case: Case) {
        let envoy = self.envoy(case.clone());
        if crate::spawn("dsm-envoy", move || envoy.inquire()).is_err() {
            self.queue(case, Envoy::inquire);
        }
    }

    fn queue(&self, case: Case, errand: Errand) {
        let _ = self.courier.send((self.envoy(case), errand));
    }

    /// Other homes may be slow, or be waiting for this one, so this thread never talks to them.
    fn envoy(&self, case: Case) -> Envoy {
        Envoy {
            client: self.client.clone(),
            home: self.service.address(),
            service: Arc::downgrade(&self.service),
            ledger: Arc::downgrade(&self.ledger),
            case,
        }
    }
}

fn reply<T: Serialize>(call: &yonder::Request, answer: Result<T>) -> Result<()> {
    call.reply(&wire::encode(&answer))
}
