//! Settling a release among its homes, without its holder.

use std::sync::Weak;
use std::time::Duration;

use serde::de::DeserializeOwned;
use yonder::{Address, Client, Service};
use yonder_fabric::fork::lock;

use super::desk::SharedLedger;
use super::ledger::{Case, Ledger};
use super::pages::RegionPages;
use crate::peer;
use crate::wire::Request;

/// Between two tries to reach a party that is neither there nor gone.
const PAUSE: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(2);

/// Works for as long as its home runs.
pub struct Envoy {
    pub client: Client,
    pub home: Address,
    pub service: Weak<Service>,
    pub ledger: Weak<SharedLedger>,
    pub case: Case,
}

impl Envoy {
    /// Commits a frozen attempt if any party has, and otherwise dismisses it.
    ///
    /// A party that is gone may have told some that it committed. So the attempt is dismissed only
    /// after a round in which all the others have heard to disregard that, and still had not committed.
    pub fn inquire(&self) {
        let (Case { ticket, attempt, .. }, mut gone) = (&self.case, vec![]);
        let (ticket, attempt) = (*ticket, *attempt);
        while let Some(Some(distrusted)) = self.with_ledger(|it| it.open_case(ticket, attempt)) {
            gone.retain(|party| !distrusted.contains(party));
            gone.extend(distrusted);
            let request = Request::Inquire { ticket, attempt, gone: gone.clone() };
            let mut is_dismissed = true;
            for party in self.others().filter(|party| !gone.contains(party)).collect::<Vec<_>>() {
                let answer = self.ask(party, &request);
                step!("home: inquired");
                match answer {
                    Some(false) => continue,
                    Some(true) => _ = self.with_ledger(|it| it.hear(ticket, attempt, party)),
                    None => gone.push(party),
                }
                is_dismissed = false;
                break;
            }
            if is_dismissed {
                self.with_ledger(|it| it.dismiss(ticket, attempt));
            }
        }
        // Its thread sends the answers that are now due.
        self.service.upgrade().inspect(|service| service.interrupt());
    }

    /// Makes sure that no party will ask about a committed attempt, and forgets it.
    pub fn tell(&self) {
        let Case { ticket, attempt, .. } = self.case;
        for party in self.others() {
            self.ask::<()>(party, &Request::Tell { ticket, attempt, from: self.home });
        }
        self.with_ledger(|it| it.forget(ticket));
    }

    fn others(&self) -> impl Iterator<Item = Address> {
        self.case.parties.iter().copied().filter(|&party| party != self.home)
    }

    /// Nothing if the party is gone, or this home is.
    fn ask<T: DeserializeOwned>(&self, party: Address, request: &Request) -> Option<T> {
        let client = self.client.with_timeout(PATIENCE);
        while self.ledger.strong_count() > 0 {
            match client.connect_to(party).and_then(|party| peer::ask(&party, request)) {
                Ok(answer) => return Some(answer),
                Err(_) if peer::is_gone(&client, party) => break,
                Err(_) => std::thread::sleep(PAUSE),
            }
        }
        None
    }

    fn with_ledger<T>(
        &self,
        work: impl FnOnce(&mut Ledger<RegionPages, yonder::Request>) -> T,
    ) -> Option<T> {
        self.ledger.upgrade().map(|ledger| work(&mut lock(&ledger)))
    }
}
