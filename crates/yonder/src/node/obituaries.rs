//! Telling this node's clients of the ends of the clients that they watch.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Error, Result};

use super::control::Event;
use super::life::{Contact, Held, Life};
use super::pipes::Arrival;
use super::shared::Shared;
use crate::ClientId;
use crate::protocol::{LinkRequest, Token};

const PATIENCE: Duration = Duration::from_secs(1);

/// A watched client stays here until it ends, so that its node is asked only once.
#[derive(Default)]
pub struct Obituaries(Mutex<HashMap<ClientId, Watched>>);

#[derive(Default)]
struct Watched {
    watchers: BTreeMap<(ClientId, Token), Arc<dyn Contact>>,
    /// Whether its node has been asked, or is being.
    asked: bool,
}

impl Obituaries {
    pub fn cancel(&self, client: ClientId, watcher: ClientId, token: Token) {
        let mut all = self.0.lock();
        let contact =
            all.get_mut(&client).and_then(|watched| watched.watchers.remove(&(watcher, token)));
        drop((all, contact));
    }

    /// Tells of the end of the clients for which `has_ended` holds.
    pub fn publish(&self, has_ended: impl Fn(ClientId) -> bool) {
        let ended: Vec<_> = self.0.lock().extract_if(|&client, _| has_ended(client)).collect();
        for ((_, token), contact) in ended.into_iter().flat_map(|(_, watched)| watched.watchers) {
            contact.ended(token);
        }
    }

    /// The clients whose ends are awaited.
    pub fn awaited(&self) -> Vec<ClientId> {
        self.0.lock().keys().copied().collect()
    }

    fn ask_again(&self, client: ClientId) {
        self.0.lock().entry(client).and_modify(|watched| watched.asked = false);
    }
}

struct Mourner(mpsc::Sender<Event>, ClientId);

impl Contact for Mourner {
    fn arrive(&self, _: Token, _: Arrival) {}

    fn ended(&self, _: Token) {
        let _ = self.0.send(Event::ClientGone(self.1));
    }

    fn end(&self, _: &Error) {}
}

impl Shared {
    /// If the client has ended and its node answers, the watcher hears so before this returns.
    pub fn watch(
        self: &Arc<Self>,
        life: &Life,
        token: Token,
        client: ClientId,
        deadline: Deadline,
    ) -> Result<()> {
        let asked = {
            let mut all = self.obituaries.0.lock();
            let watched = all.entry(client).or_default();
            watched.watchers.insert((life.party.id, token), life.contact.clone());
            std::mem::replace(&mut watched.asked, true)
        };
        match asked {
            true => {}
            // The warden serves everyone, so it waits for no one.
            false if life.is_own => self.inquire_later(client),
            false => self.inquire(client, deadline.within(PATIENCE)),
        }
        life.hold(token, Held::Watch(client))
            .inspect_err(|_| self.obituaries.cancel(client, life.party.id, token))
    }

    /// Repeats the questions that were lost with a session.
    pub fn renew_inquiries(self: &Arc<Self>) {
        let mut due = vec![];
        self.obituaries.0.lock().retain(|&client, watched| {
            if !watched.asked && !watched.watchers.is_empty() {
                watched.asked = true;
                due.push(client);
            }
            watched.asked
        });
        due.into_iter().for_each(|client| self.inquire_later(client));
    }

    /// Has a client's end free the regions that are tied to it and have moved here.
    pub fn mourn(self: &Arc<Self>, client: ClientId) {
        let mut all = self.obituaries.0.lock();
        let watched = all.entry(client).or_default();
        watched.watchers.insert(
            (ClientId::of_node(self.id()), 0),
            Arc::new(Mourner(self.events.clone(), client)),
        );
        if !std::mem::replace(&mut watched.asked, true) {
            self.inquire_later(client);
        }
    }

    fn inquire_later(self: &Arc<Self>, client: ClientId) {
        let shared = self.clone();
        self.chores.run(move || shared.inquire(client, Deadline::after(PATIENCE)));
    }

    fn inquire(self: &Arc<Self>, client: ClientId, deadline: Deadline) {
        let session = match self.standing(client.node, deadline) {
            Ok(None) => return self.obituaries.publish(|other| other.node == client.node),
            // The end of a node is the directory's to tell.
            Ok(Some(_)) if client.number == 0 => return,
            Ok(Some(node)) => self.session(&node, deadline),
            Err(cause) => Err(cause),
        };
        let Ok(session) = session else { return self.obituaries.ask_again(client) };
        let obituaries = self.obituaries.clone();
        session.connection.ask_then(LinkRequest::AwaitEnd(client).into(), vec![], move |answer| {
            match answer {
                Ok(_) => obituaries.publish(|other| other == client),
                Err(_) => obituaries.ask_again(client),
            }
        });
        // No client has this id, so the answer comes at once, and after that of one that has ended.
        let _ = session.ask::<()>(LinkRequest::AwaitEnd(ClientId::of_node(client.node)), deadline);
    }
}
