//! A process's ways to a space's homes.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::de::DeserializeOwned;
use yonder::{Address, Client, Error, ErrorKind, Region, Result, Target};
use yonder_fabric::fork::lock;
use yonder_fabric::{Context, error};

use crate::layout::Layout;
use crate::peer;
use crate::wire::{self, Member, Request};

/// How long a home gets to answer where there is another way to go on.
pub const PATIENCE: Duration = Duration::from_secs(1);
/// Homes are told of so many finished releases at once.
const FORGET_EVERY: usize = 16;
const MOST_DEBTS: usize = 4096;

pub struct Homes {
    client: Client,
    homes: Vec<Way>,
    /// Requests to give up ranges, which a thread repeats until they arrive. It runs while there are any.
    debts: Mutex<VecDeque<(usize, Request)>>,
    pub calls: AtomicU64,
}

struct Way {
    member: Member,
    target: Target,
    region: Region,
    is_gone: AtomicBool,
    finished: Mutex<Vec<u64>>,
}

impl Homes {
    pub fn connect(client: &Client, layout: &Layout, members: Vec<Member>) -> Result<Self> {
        let connect = |(index, member): (usize, Member)| {
            let region = client.open(&wire::region_name(member.address));
            let ways = region.and_then(|region| Ok((region, client.connect_to(member.address)?)));
            let (region, target) = ways.map_err(|cause| match cause.kind() {
                ErrorKind::NotFound => gone(index, &member),
                _ => cause,
            })?;
            if region.size() != layout.region_size() {
                return Err(error!(Incompatible, "its home {index} has another size"));
            }
            Ok(Way { member, target, region, is_gone: false.into(), finished: Mutex::default() })
        };
        let homes = members.into_iter().enumerate().map(connect).collect::<Result<_>>()?;
        Ok(Self { client: client.clone(), homes, debts: Mutex::default(), calls: 0.into() })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn address(&self, home: usize) -> Address {
        self.homes[home].member.address
    }

    pub fn region(&self, home: usize) -> &Region {
        &self.homes[home].region
    }

    pub fn target(&self, home: usize, timeout: Duration) -> Target {
        self.homes[home].target.with_timeout(timeout)
    }

    /// Calls homes at once, which is one round trip.
    pub fn ask<T: DeserializeOwned>(
        &self,
        homes: &[usize],
        timeout: Duration,
        request: impl Fn(usize) -> Request,
    ) -> Vec<Result<T>> {
        let start = |&home: &usize| {
            self.check(home)
                .map(|()| self.target(home, timeout).call_async(&wire::encode(&request(home))))
        };
        self.calls.fetch_add(homes.len() as u64, Relaxed);
        let calls: Vec<_> = homes.iter().map(start).collect();
        let finish = |(&home, call): (&usize, Result<yonder::Call>)| {
            let reply = call?.wait().map_err(|cause| self.explain(home, cause));
            step!("answered");
            wire::answer(reply)
        };
        homes.iter().zip(calls).map(finish).collect()
    }

    /// Fails if a home is known to be gone.
    pub fn check(&self, home: usize) -> Result<()> {
        let way = &self.homes[home];
        if way.is_gone.load(Relaxed) { Err(gone(home, &way.member)) } else { Ok(()) }
    }

    /// Says which home has failed, and whether for good.
    pub fn explain(&self, home: usize, cause: Error) -> Error {
        let way = &self.homes[home];
        let is_gone = match cause.kind() {
            ErrorKind::Stale | ErrorKind::NotFound => true,
            ErrorKind::Unreachable | ErrorKind::TimedOut => {
                peer::is_gone(&self.client.with_timeout(PATIENCE), way.member.address)
            }
            _ => false,
        };
        way.is_gone.fetch_or(is_gone, Relaxed);
        let explained = self.check(home).map_err(|gone| gone.uncertain(cause.may_have_happened()));
        let named = || Err(cause).context(format_args!("its home {home} on {}", way.member.node));
        explained.and_then(|()| named()).unwrap_or_else(|cause| cause)
    }

    /// Ends a grant or a wait at these homes: now, or else as soon as they answer.
    pub fn give_up(self: &Arc<Self>, homes: &[usize], number: u64, may_be_committed: bool) {
        let request = Request::Yield { number, may_be_committed };
        let answers = self.ask::<()>(homes, PATIENCE, |_| request.clone());
        let unpaid = homes
            .iter()
            .zip(answers)
            .filter(|(home, answer)| answer.is_err() && self.check(**home).is_ok());
        let mut debts = lock(&self.debts);
        let was_idle = debts.is_empty();
        debts.extend(unpaid.map(|(&home, _)| (home, request.clone())));
        if was_idle && !debts.is_empty() {
            let homes = self.clone();
            if let Err(cause) = crate::spawn("dsm-yield", move || homes.pay_debts()) {
                tracing::warn!(%cause, "some ranges stay acquired until this client ends");
                debts.clear();
            }
        }
    }

    pub fn check_debts(&self) -> Result<()> {
        match lock(&self.debts).len() < MOST_DEBTS {
            true => Ok(()),
            false => {
                Err(error!(Busy, "{MOST_DEBTS} earlier requests still wait for a silent home"))
            }
        }
    }

    /// Lets a home forget a release that all its parties have.
    pub fn finish(&self, home: usize, number: u64) {
        let mut finished = lock(&self.homes[home].finished);
        finished.push(number);
        if finished.len() >= FORGET_EVERY {
            self.tell(home, &Request::Forget { numbers: std::mem::take(&mut finished) });
        }
    }

    /// Sends a message whose loss does no harm.
    pub fn tell(&self, home: usize, request: &Request) {
        drop(self.target(home, PATIENCE).send_async(&wire::encode(request)));
    }

    fn pay_debts(&self) {
        loop {
            let Some((home, request)) = lock(&self.debts).front().cloned() else { return };
            let is_paid = self.ask::<()>(&[home], PATIENCE, |_| request.clone())[0].is_ok()
                || self.check(home).is_err()
                || peer::has_ended(&self.client);
            let mut debts = lock(&self.debts);
            let debt = debts.pop_front();
            debts.extend(debt.filter(|_| !is_paid));
            if debts.is_empty() {
                return;
            }
            drop(debts);
            std::thread::sleep(peer::PAUSE * u32::from(!is_paid));
        }
    }
}

impl Drop for Homes {
    fn drop(&mut self) {
        for home in (0..self.homes.len()).filter(|&home| self.check(home).is_ok()) {
            let numbers = std::mem::take(&mut *lock(&self.homes[home].finished));
            if !numbers.is_empty() {
                self.tell(home, &Request::Forget { numbers });
            }
        }
    }
}

fn gone(index: usize, member: &Member) -> Error {
    error!(Stale, "its home {index} on {} is gone, and its pages with it", member.node)
}
