//! Hand-overs among three processes under loss, reordering, pauses, crashes and expulsions.
//!
//! The state machines are the real ones. What is around them stands for `departure.rs`, `keeper.rs`
//! and `inbox.rs`, and for the directory's plots. A pause is a process that is not picked for a while.

use std::collections::BTreeMap;

use fastrand::Rng;
use yonder::ClientId;

use crate::handover::{Giver, News, Taker, Ticket, Verdict, forced_epoch};

const PROCESSES: usize = 3;
const STEPS: usize = 1500;
const USUAL_SEEDS: u64 = 5000;
const SITUATIONS: usize = 12;

/// A copy of the segment, with the secret of its plot.
#[derive(Debug, Clone, Copy)]
struct Copy {
    epoch: u64,
    secret: u64,
}

#[derive(Debug, Clone, Copy)]
enum Word {
    Offer(Copy),
    Accepted,
    Transfer,
    Cancel,
    Tell(News),
}

/// A hand-over at its source.
struct Handover {
    ticket: Ticket,
    source: usize,
    target: usize,
    target_client: ClientId,
    giver: Giver,
    is_accepted: bool,
    parked: Option<Copy>,
    /// False once its process has died.
    is_held: bool,
}

struct Process {
    client: ClientId,
    owned: Option<Copy>,
    /// The hand-over whose pages it has yet to pull.
    arriving: Option<usize>,
    connected: Option<usize>,
    taker: Taker<Copy>,
    transfers: Vec<usize>,
    /// Whether its client is the one that staked what it owns.
    is_staked: bool,
}

struct World {
    rng: Rng,
    processes: Vec<Process>,
    handovers: Vec<Handover>,
    mail: Vec<(usize, Word)>,
    clients: u128,
    /// The directory's.
    clock: u64,
    /// What excuses a lost segment, and what excuses two owners.
    has_lost_a_client: bool,
    has_forced: bool,
    traces: bool,
    seen: BTreeMap<&'static str, u64>,
}

type Checked = Result<(), &'static str>;

impl World {
    fn new(seed: u64, traces: bool) -> Self {
        let (processes, handovers, mail, seen) = Default::default();
        let rng = Rng::with_seed(seed);
        let mut world = Self {
            rng,
            processes,
            handovers,
            mail,
            clients: 0,
            clock: 0,
            has_lost_a_client: false,
            has_forced: false,
            traces,
            seen,
        };
        world.processes = (0..PROCESSES).map(|_| world.new_process()).collect();
        (world.processes[0].owned, world.processes[0].is_staked) =
            (Some(Copy { epoch: 0, secret: 0 }), true);
        world
    }

    fn new_process(&mut self) -> Process {
        self.clients += 1;
        let (client, taker) = (ClientId::from_bytes(self.clients.to_le_bytes()), Taker::new(1));
        Process {
            client,
            owned: None,
            arriving: None,
            connected: None,
            taker,
            transfers: vec![],
            is_staked: false,
        }
    }

    fn note(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
        if self.traces {
            println!(
                "{what}: owners {:?}",
                self.processes.iter().map(|it| it.owned).collect::<Vec<_>>()
            );
        }
    }

    fn is_alive(&self, client: ClientId) -> bool {
        self.processes.iter().any(|process| process.client == client)
    }

    /// The secrets under which live clients hold the plot, but for the source of `except`.
    fn stakes(&self, except: Option<usize>) -> Vec<u64> {
        let owners = self.processes.iter().filter(|it| it.is_staked).filter_map(|it| it.owned);
        let offered = self.processes.iter().flat_map(|it| {
            it.taker.tickets().into_iter().map(|ticket| *it.taker.get(ticket).unwrap())
        });
        let others = self
            .handovers
            .iter()
            .enumerate()
            .filter(|(index, it)| Some(*index) != except && self.is_alive(it.ticket.0));
        owners
            .chain(offered)
            .chain(others.filter_map(|(_, it)| it.parked))
            .map(|copy| copy.secret)
            .collect()
    }

    fn step(&mut self, has_faults: bool, ends_clients: bool) -> Checked {
        self.clock += 1000;
        let who = self.rng.usize(..PROCESSES);
        let recent = self.handovers.len().checked_sub(self.rng.usize(1..6));
        match (self.rng.u32(..1000), recent) {
            (0..350, _) if !self.mail.is_empty() => {
                let (index, word) = self.mail.swap_remove(self.rng.usize(..self.mail.len()));
                if has_faults && self.rng.u8(..8) == 0 {
                    self.note("fault: a message is lost")
                } else {
                    self.deliver(index, word)?
                }
            }
            (350..550, _) => self.act_as_owner(who)?,
            (550..700, _) => self.receive(who)?,
            (700..710, _) => self.processes[who]
                .taker
                .tickets()
                .into_iter()
                .min()
                .into_iter()
                .for_each(|ticket| self.decline(who, ticket.1 as usize)),
            (710..994, Some(index)) => self.act_as_source(index, ends_clients)?,
            (994..997, _) if ends_clients => self.end_client(who, false),
            (997.., _) if ends_clients => self.end_client(who, true),
            _ => {}
        }
        self.check()
    }

    fn act_as_owner(&mut self, who: usize) -> Checked {
        let (stakes, process) = (self.stakes(None), &mut self.processes[who]);
        let Some(copy) = process.owned else { return Ok(()) };
        if let Some(index) = process.arriving {
            let handover = &self.handovers[index];
            if handover.parked.is_some()
                && self.processes.iter().any(|it| it.client == handover.ticket.0)
                && self.processes[who].is_staked
            {
                self.processes[who].arriving = None;
                self.mail.push((index, Word::Tell(News::Finished)));
            } else if !self.has_lost_a_client {
                return Err("pages were given up while their owner needed them");
            }
        } else if !process.is_staked {
            process.is_staked = stakes.iter().all(|&secret| secret == copy.secret);
            self.note("seen: an owner tries to rebind");
        } else if let Some(index) = process.connected {
            self.transfer(index, copy);
        } else {
            let (index, target) =
                (self.handovers.len(), (who + self.rng.usize(1..PROCESSES)) % PROCESSES);
            process.connected = Some(index);
            let (ticket, target_client) =
                ((process.client, index as u64), self.processes[target].client);
            let giver = Giver::default();
            self.handovers.push(Handover {
                ticket,
                source: who,
                target,
                target_client,
                giver,
                is_accepted: false,
                parked: None,
                is_held: true,
            });
            self.mail.push((index, Word::Offer(Copy { epoch: copy.epoch + 1, ..copy })));
        }
        Ok(())
    }

    fn transfer(&mut self, index: usize, copy: Copy) {
        let handover = &mut self.handovers[index];
        let process = &mut self.processes[handover.source];
        if handover.is_accepted && handover.giver.transfer() {
            (handover.parked, process.owned, process.connected) = (Some(copy), None, None);
            self.mail.push((index, Word::Transfer));
        } else if self.rng.u8(..6) == 0 {
            process.connected = None;
            self.mail.push((index, Word::Cancel));
            self.note("seen: a connection is given up");
        }
    }

    fn act_as_source(&mut self, index: usize, may_force: bool) -> Checked {
        let (is_alone, target_lives) = (
            self.stakes(Some(index)).is_empty(),
            self.is_alive(self.handovers[index].target_client),
        );
        let is_staked = self.is_alive(self.handovers[index].ticket.0);
        let handover = &mut self.handovers[index];
        if !target_lives {
            handover.giver.hear(News::TargetEnded);
        }
        let Some(mut copy) = handover.parked.filter(|_| handover.is_held) else { return Ok(()) };
        if handover.giver.is_needed() && may_force && is_alone && is_staked && self.rng.u8(..4) == 0
        {
            copy = Copy { epoch: forced_epoch(copy.epoch, self.clock), secret: self.rng.u64(1..) };
            (handover.giver, self.has_forced) = (Giver::Kept, true);
            self.note("seen: force");
        } else if handover.giver == Giver::Kept {
            self.note("seen: a declined segment comes back");
        } else {
            self.mail.extend(
                (handover.giver == Giver::InDoubt && self.rng.u8(..4) == 0)
                    .then_some((index, Word::Cancel)),
            );
            return Ok(());
        }
        self.handovers[index].parked = None;
        self.own(self.handovers[index].source, copy, is_staked)
    }

    fn deliver(&mut self, index: usize, word: Word) -> Checked {
        let Handover { ticket, target, target_client, .. } = self.handovers[index];
        let is_current = self.processes[target].client == target_client;
        match word {
            Word::Accepted => self.handovers[index].is_accepted = true,
            Word::Tell(news) => {
                let handover = &mut self.handovers[index];
                handover.giver.hear(news);
                handover.parked.take_if(|_| handover.giver == Giver::Finished);
            }
            _ if !is_current => {}
            Word::Offer(copy) => {
                let process = &self.processes[target];
                let is_mapped = process.owned.is_some()
                    || !process.taker.tickets().is_empty()
                    || self
                        .handovers
                        .iter()
                        .any(|it| it.source == target && it.is_held && it.parked.is_some());
                if !is_mapped && self.stakes(None).iter().all(|&secret| secret == copy.secret) {
                    self.processes[target].taker.offer(ticket, copy);
                    self.mail.push((index, Word::Accepted));
                }
            }
            Word::Transfer if self.processes[target].taker.get(ticket).is_some() => {
                self.processes[target].transfers.push(index)
            }
            Word::Transfer => self.mail.push((index, Word::Tell(News::Verdict(Verdict::Declined)))),
            Word::Cancel => {
                self.decline(target, index);
                let verdict = self.processes[target].taker.verdict(ticket);
                self.note(match verdict {
                    Verdict::Taken => "seen: a cancellation comes too late",
                    Verdict::Declined => "seen: a cancellation holds",
                    Verdict::Forgotten => "seen: a verdict is forgotten",
                });
                self.mail.push((index, Word::Tell(News::Verdict(verdict))));
            }
        }
        Ok(())
    }

    fn decline(&mut self, who: usize, index: usize) {
        if self.processes[who].taker.decline(self.handovers[index].ticket).is_some() {
            self.mail.push((index, Word::Tell(News::Verdict(Verdict::Declined))));
        }
    }

    fn receive(&mut self, who: usize) -> Checked {
        let Some(index) = self.processes[who].transfers.pop() else { return Ok(()) };
        let Some(copy) = self.processes[who].taker.take(self.handovers[index].ticket) else {
            return Ok(());
        };
        self.mail.push((index, Word::Tell(News::Verdict(Verdict::Taken))));
        self.own(who, copy, true)?;
        self.processes[who].arriving = Some(index);
        self.note("operation: a transfer");
        Ok(())
    }

    fn own(&mut self, who: usize, copy: Copy, is_staked: bool) -> Checked {
        self.processes[who].is_staked = is_staked;
        self.processes[who].owned.replace(copy).map_or(Ok(()), |_| Err("a process owns it twice"))
    }

    /// One that is only expelled keeps its memory, and makes a new client.
    fn end_client(&mut self, who: usize, dies: bool) {
        let new = self.new_process();
        let old = std::mem::replace(&mut self.processes[who], new);
        if dies {
            self.handovers
                .iter_mut()
                .filter(|it| it.source == who)
                .for_each(|it| it.is_held = false);
        } else {
            (self.processes[who].owned, self.processes[who].arriving) = (old.owned, old.arriving);
        }
        self.has_lost_a_client = true;
        self.note(if dies { "fault: a process dies" } else { "fault: a client is expelled" });
    }

    fn check(&mut self) -> Checked {
        let owners: Vec<_> =
            self.processes.iter().filter_map(|it| Some((it.owned?, it.is_staked))).collect();
        match owners[..] {
            [_, _, ..] if !self.has_forced => return Err("there are two owners"),
            [(a, _), (b, _), ..] if a.epoch == b.epoch => return Err("two owners have one epoch"),
            _ if owners.iter().filter(|(_, is_staked)| *is_staked).count() > 1 => {
                return Err("two owners hold the plot");
            }
            [_, _, ..] => self.note("seen: an ousted owner lives on"),
            _ => {}
        }
        let is_kept =
            self.handovers.iter().any(|it| it.parked.is_some() && it.giver != Giver::Given);
        if owners.is_empty() && !is_kept && !self.has_lost_a_client {
            Err("the segment is lost")
        } else {
            Ok(())
        }
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name}={text}?")))
}

/// `scripts/simulate` sets the variables.
#[test]
fn a_segment_never_has_two_owners() {
    let first = setting("YONDER_TEST_FIRST_SEED").unwrap_or(0);
    let seeds = setting("YONDER_TEST_SEEDS").unwrap_or(USUAL_SEEDS);
    let mut seen = BTreeMap::new();
    for seed in first..first + seeds {
        let mut world = World::new(seed, seeds == 1);
        if let Err(failure) = (0..STEPS).try_for_each(|_| world.step(seed % 4 != 0, seed % 2 == 1))
        {
            panic!("seed {seed} fails: {failure}\nFor its trace, run: scripts/simulate 1 {seed}");
        }
        world.seen.into_iter().for_each(|(what, count)| *seen.entry(what).or_insert(0) += count);
    }
    seen.iter().for_each(|(what, count)| println!("{count:>12} hand-over {what}"));
    assert!(seeds < USUAL_SEEDS || seen.len() == SITUATIONS, "not every situation has occurred");
}
