//! All of a daemon's locks and barriers, and their users, as a state machine that does no I/O.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use yonder_fabric::{Result, error};

use super::barrier_state::BarrierState;
use super::lock_state::{COUNT_SHIFT, LockState};
use super::pleas::{Plea, Verdict, Wish};
use crate::ClientId;
use crate::protocol::{Parcel, Party};

const MOST_SEATS: usize = 1 << 16;
const MOST_BEREAVED: usize = 4096;

/// A tenant, a name, and for a barrier the stamp of that name's entry in the directory.
///
/// A lock's entry goes when its last user dies, which is before that user is fenced. Whoever makes
/// the next entry must therefore find the same lock here.
type Key = (Arc<str>, String, Option<u64>);

/// The memory of a lock's word, which its users reach until this is dropped.
pub trait Word {
    fn get(&self) -> &AtomicU64;
    fn parcel(&self) -> Parcel;
}

/// `R` is whatever stands for a call that awaits its answer.
pub struct WardenState<R, W> {
    kept: HashMap<Key, Kept<R, W>>,
    users: HashMap<ClientId, User>,
    /// For each tenant, the highest fencing number of the locks that have gone from here.
    highest: HashMap<Arc<str>, u64>,
    /// The latest locks to go from here whose next holders are still to be told of a dead one.
    bereaved: VecDeque<(Key, ClientId)>,
    pub answers: Vec<(R, Result<Verdict>)>,
}

enum Kept<R, W> {
    Lock(Lock<R, W>),
    Barrier(BarrierState<R>),
}

struct Lock<R, W> {
    state: LockState<R>,
    word: W,
    /// A fencing number is this and the word's count together.
    base: u64,
}

#[derive(Default)]
struct User {
    /// By the client's number for each: where it is, and its number there.
    seats: BTreeMap<u64, (Key, u64)>,
    has_died: bool,
}

impl<R, W> Default for WardenState<R, W> {
    fn default() -> Self {
        let (kept, users, highest, bereaved, answers) = Default::default();
        Self { kept, users, highest, bereaved, answers }
    }
}

impl<R, W: Word> WardenState<R, W> {
    /// `new_word` is called if the plea makes a lock.
    pub fn hear(
        &mut self,
        from: &Party,
        Plea { seat, wish }: Plea,
        request: R,
        new_word: impl FnOnce() -> Result<W>,
    ) {
        let verdict = match wish {
            Wish::Join { name, stamp, parties } => {
                let key = (from.tenant.clone(), name, parties.and(Some(stamp)));
                self.join((from.id, seat), key, stamp, parties, new_word)
            }
            Wish::Leave => {
                self.leave(from.id, seat, false);
                Ok(Verdict::Done)
            }
            wish => return self.grant((from.id, seat), &wish, request),
        };
        self.answers.push((request, verdict));
    }

    /// A dead client stops waiting at once, but what it holds passes on only once it is fenced.
    pub fn died(&mut self, client: ClientId) {
        let Some(user) = self.users.get_mut(&client) else { return };
        user.has_died = true;
        for (seat, (key, number)) in user.seats.clone() {
            match self.kept.get_mut(&key) {
                Some(Kept::Lock(lock)) => {
                    lock.state.dequeue(number as u16);
                    self.answers.append(&mut lock.state.answers);
                }
                _ => self.leave(client, seat, true),
            }
        }
    }

    pub fn fenced(&mut self, client: ClientId) {
        let seats: Vec<_> =
            self.users.get(&client).iter().flat_map(|user| user.seats.keys().copied()).collect();
        seats.into_iter().for_each(|seat| self.leave(client, seat, true));
    }

    /// Whether the client has a seat, so that its death matters here.
    pub fn knows(&self, client: ClientId) -> bool {
        self.users.contains_key(&client)
    }

    /// How many locks and barriers there are.
    pub fn count(&self) -> usize {
        self.kept.len()
    }

    fn join(
        &mut self,
        (client, seat): (ClientId, u64),
        key: Key,
        stamp: u64,
        parties: Option<u32>,
        new_word: impl FnOnce() -> Result<W>,
    ) -> Result<Verdict> {
        if self.users.get(&client).is_some_and(|user| {
            user.has_died || user.seats.len() >= MOST_SEATS || user.seats.contains_key(&seat)
        }) {
            return Err(error!(Busy, "a client can use {MOST_SEATS} locks and barriers on a node"));
        }
        let mut kept = match (self.kept.remove(&key), parties) {
            (Some(kept), _) => kept,
            (None, Some(parties)) => Kept::Barrier(BarrierState::new(parties)),
            (None, None) => Kept::Lock(self.new_lock(&key, new_word()?)),
        };
        let joined = match (&mut kept, parties) {
            (Kept::Lock(lock), None) => {
                // While its dead users were being fenced here, it may have lived on another daemon.
                lock.base = lock.base.max(stamp);
                lock.state.join().map(|number| (number.into(), lock.seated(number)))
            }
            (Kept::Barrier(barrier), Some(parties)) => {
                barrier.join(parties).map(|number| (number, Verdict::Done))
            }
            _ => Err(error!(InvalidInput, "a lock and a barrier cannot share a name")),
        };
        self.kept.extend((!kept.is_unused()).then(|| (key.clone(), kept)));
        let (number, verdict) = joined?;
        self.users.entry(client).or_default().seats.insert(seat, (key, number));
        Ok(verdict)
    }

    fn new_lock(&mut self, key: &Key, word: W) -> Lock<R, W> {
        let base = self.highest.get(&key.0).copied().unwrap_or(0);
        let place = self.bereaved.iter().position(|(other, _)| other == key);
        let dead_holder =
            place.and_then(|place| self.bereaved.remove(place)).map(|(_, client)| client);
        Lock { state: LockState::after(word.get(), dead_holder), word, base }
    }

    fn grant(&mut self, (client, seat): (ClientId, u64), wish: &Wish, request: R) {
        let user = self.users.get_mut(&client).filter(|user| !user.has_died);
        let found = user.and_then(|user| user.seats.get_mut(&seat));
        let Some((kept, number)) =
            found.and_then(|(key, number)| Some((self.kept.get_mut(key)?, number)))
        else {
            let refusal = error!(Fenced, "its node takes this client for dead");
            return self.answers.push((request, Err(refusal)));
        };
        match (&mut *kept, wish) {
            (Kept::Lock(lock), &Wish::Acquire { wait }) => {
                lock.state.acquire(lock.word.get(), *number as u16, wait, request)
            }
            (Kept::Lock(lock), Wish::Release) => {
                let verdict = lock.state.release(lock.word.get(), *number as u16);
                lock.state.answers.push((request, verdict));
            }
            (Kept::Lock(lock), Wish::Reset) => {
                lock.state.leave(lock.word.get(), *number as u16, None);
                let joined = lock.state.join().inspect(|&fresh| *number = fresh.into());
                let verdict = joined.map(|fresh| lock.seated(fresh));
                lock.state.answers.push((request, verdict));
            }
            (Kept::Lock(lock), Wish::Waiting) => {
                self.answers.push((request, Ok(Verdict::Count(lock.state.waiting() as u64))))
            }
            (Kept::Barrier(barrier), &Wish::Arrive { attempt }) => {
                barrier.arrive(*number, attempt, request)
            }
            (Kept::Barrier(barrier), &Wish::Withdraw { attempt }) => {
                self.answers.push((request, barrier.withdraw(*number, attempt)))
            }
            (Kept::Barrier(barrier), Wish::Waiting) => {
                self.answers.push((request, Ok(Verdict::Count(barrier.waiting() as u64))))
            }
            _ => {}
        }
        self.answers.append(kept.answers());
    }

    fn leave(&mut self, client: ClientId, seat: u64, died: bool) {
        // What a dead client sent last must not free its locks before it is fenced.
        let user = self.users.get_mut(&client).filter(|user| died || !user.has_died);
        let Some((key, number)) = user.and_then(|user| user.seats.remove(&seat)) else { return };
        if self.users[&client].seats.is_empty() {
            self.users.remove(&client);
        }
        let Some(kept) = self.kept.get_mut(&key) else { return };
        match kept {
            Kept::Lock(lock) => {
                lock.state.leave(lock.word.get(), number as u16, died.then_some(client))
            }
            Kept::Barrier(barrier) => barrier.leave(number, client, died),
        }
        self.answers.append(kept.answers());
        if kept.is_unused()
            && let Some(Kept::Lock(Lock { state, word, base })) = self.kept.remove(&key)
        {
            self.bereaved.truncate(MOST_BEREAVED - 1);
            state.dead_holder().inspect(|&client| self.bereaved.push_front((key.clone(), client)));
            let highest = self.highest.entry(key.0).or_default();
            *highest = base.saturating_add(word.get().load(Relaxed) >> COUNT_SHIFT).max(*highest);
        }
    }
}

impl<R, W> Kept<R, W> {
    fn is_unused(&self) -> bool {
        match self {
            Self::Lock(lock) => lock.state.is_unused(),
            Self::Barrier(barrier) => barrier.is_unused(),
        }
    }

    fn answers(&mut self) -> &mut Vec<(R, Result<Verdict>)> {
        match self {
            Self::Lock(lock) => &mut lock.state.answers,
            Self::Barrier(barrier) => &mut barrier.answers,
        }
    }
}

impl<R, W: Word> Lock<R, W> {
    fn seated(&self, number: u16) -> Verdict {
        Verdict::Seated { number, base: self.base, word: self.word.parcel() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::NodeId;

    impl Word for AtomicU64 {
        fn get(&self) -> &AtomicU64 {
            self
        }

        fn parcel(&self) -> Parcel {
            Parcel { key: Default::default(), len: 8, location: None }
        }
    }

    /// The lock may have lived on another daemon between the two stamps.
    #[test]
    fn a_lock_that_waits_for_a_fence_counts_on_from_its_newest_stamp() {
        let mut warden = WardenState::<(), AtomicU64>::default();
        for (number, stamp, expected) in [(1, 1000, 1000), (2, 5000, 5000), (3, 1000, 5000)] {
            let from = Party { id: ClientId { node: NodeId(1), number }, tenant: "t".into() };
            let wish = Wish::Join { name: "x".into(), stamp, parties: None };
            warden.hear(&from, Plea { seat: 0, wish }, (), || Ok(AtomicU64::new(0)));
            let (_, verdict) = warden.answers.remove(0);
            assert!(matches!(verdict, Ok(Verdict::Seated { base, .. }) if base == expected));
            warden.died(from.id);
        }
    }
}
