//! The requests that wait at a service, in a queue for each caller, and the threads that wait for them.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rustix::event::{EventfdFlags, eventfd};
use slab::Slab;
use yonder_fabric::pipe::{Pipe, Trunk};
use yonder_fabric::wait::wake;
use yonder_fabric::{Context, Error, Result, error};

use super::caller::{self, Caller};
use super::flow::WINDOW;
use super::flushes::Flushes;
use super::lookout::Lookout;
use super::request::{Arrived, Request};
use super::wire::{Body, Kind, Sighting};
use crate::client::{Core, Plug, Switchboard};
use crate::protocol::Party;
use crate::workers::Workers;

/// The most pipes of one client, and of one tenant.
const MOST_PIPES: [usize; 2] = [64, 1 << 14];
/// What a tenant's callers can leave behind when they go, in the window's units.
const MOST_LEFT: u32 = 64 * WINDOW;
const PULLERS: usize = 4;

pub struct Desk {
    pub core: Weak<Core>,
    switchboard: Arc<Switchboard>,
    pub max_len: u64,
    /// The limit on the time of a pull or push.
    pub timeout: Duration,
    pub state: Mutex<State>,
    /// Grows whenever a receiver has cause to look.
    events: AtomicU64,
    descriptor: OnceLock<OwnedFd>,
    /// They pull for the receivers that must not block.
    pub pullers: Workers,
}

#[derive(Default)]
pub struct State {
    queues: Slab<Queue>,
    /// The queues that have a request, which take turns.
    ready: VecDeque<usize>,
    pub lookout: Lookout,
    /// The queue that was served last.
    last_place: usize,
    /// The receivers that poll at this moment, and so need no waking.
    pub spinners: usize,
    pub sleepers: VecDeque<(u64, Waker)>,
    pub last_sleeper: u64,
    pub interrupts: u64,
    /// Whether no receive has reported the last of them.
    pub interrupts_next: bool,
    pub end: Option<Error>,
    /// Whether the descriptor is readable.
    signalled: bool,
}

struct Queue {
    caller: Arc<Caller>,
    requests: VecDeque<(Kind, u64, Body)>,
    /// The cost of `requests`.
    cost: u32,
    flushes: Flushes,
    /// A request that was pulled in the background, and comes first.
    whole: Option<Box<Request>>,
    /// Whether such a pull is under way, which the rest must not pass.
    pulling: bool,
    is_ready: bool,
    /// Its caller has gone, and it goes once it is empty.
    parted: bool,
    /// Whether it waits for what its client had sent by an earlier pipe.
    is_behind: bool,
    /// The queue that waits for this one, until the request with this id has left it.
    follower: Option<(usize, u64)>,
}

/// What a receiver takes from the desk.
pub enum Taken {
    Arrived(Arrived),
    Whole(Box<Request>),
}

impl Desk {
    pub fn new(core: &Arc<Core>, max_len: u64, timeout: Duration) -> Arc<Self> {
        let (state, events, descriptor) = Default::default();
        let switchboard = core.switchboard.clone();
        Arc::new(Self {
            core: Arc::downgrade(core),
            switchboard,
            max_len,
            timeout,
            state,
            events,
            descriptor,
            pullers: Workers::up_to(PULLERS),
        })
    }

    #[inline]
    pub fn events(&self) -> u64 {
        self.events.load(Acquire)
    }

    /// Queues a request. False if its caller has gone beyond its share.
    #[inline]
    pub fn push(&self, caller: &Caller, kind: Kind, id: u64, body: Body) -> bool {
        let mut state = self.state.lock();
        let Some(queue) = state.queue_of(caller) else {
            // A caller that was only just connecting may have missed the first.
            if !caller.was_reminded.swap(true, Relaxed) {
                caller.conduit.tell(Kind::Bye, 0);
            }
            return true;
        };
        queue.cost += kind.cost(body.bytes.len());
        if queue.cost > WINDOW {
            return false;
        }
        queue.requests.push_back((kind, id, body));
        caller.queued.store(queue.requests.len(), Relaxed);
        state.review(caller.place);
        self.unlock(state);
        true
    }

    /// Serves a caller again that was clogged.
    pub fn resume(&self, caller: &Caller) {
        self.change(caller, |_| {});
    }

    /// Ends a pull in the background, with its request if it succeeded.
    pub fn pulled(&self, caller: &Caller, mut whole: Option<Box<Request>>) {
        self.change(caller, |queue| (queue.whole, queue.pulling) = (whole.take(), false));
    }

    /// Notes that the program has got or refused a message.
    #[inline]
    pub fn decided(&self, caller: &Caller, id: u64) {
        if let Some(queue) = self.state.lock().queue_of(caller) {
            queue.flushes.decide(caller, id);
        }
    }

    /// Forgets a caller whose pipe has closed. What it had sent is still received.
    pub fn part_with(&self, caller: &Caller) {
        self.state.lock().lookout.remove(caller.conduit.pipe.trunk());
        self.change(caller, |queue| queue.parted = true);
        self.switchboard.unplug(caller.token);
    }

    fn change(&self, caller: &Caller, change: impl FnOnce(&mut Queue)) {
        let mut state = self.state.lock();
        if state.queue_of(caller).map(change).is_some() {
            state.review(caller.place);
        }
        self.unlock(state);
    }

    pub fn interrupt(&self) {
        let mut state = self.state.lock();
        (state.interrupts, state.interrupts_next) = (state.interrupts + 1, true);
        self.wake_all(state);
    }

    /// Takes no more requests, and returns the callers, which have been told how far it got.
    pub fn close(&self, cause: &Error) -> Vec<Arc<Caller>> {
        let mut state = self.state.lock();
        state.end.get_or_insert(cause.clone());
        let (queues, _) = (std::mem::take(&mut state.queues), std::mem::take(&mut state.ready));
        state.lookout.hand_back();
        self.wake_all(state);
        let tell = |(_, queue): (usize, Queue)| {
            drop(queue.whole);
            queue.flushes.fail(&queue.caller, &error!(Unreachable, "it has closed"));
            queue.caller.queued.store(0, Relaxed);
            queue.caller.conduit.tell(Kind::Bye, 0);
            queue.caller
        };
        queues.into_iter().map(tell).collect()
    }

    pub fn descriptor(&self) -> Result<&OwnedFd> {
        let mut state = self.state.lock();
        if let Some(descriptor) = self.descriptor.get() {
            return Ok(descriptor);
        }
        let made = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .context("cannot make a descriptor")?;
        let descriptor = self.descriptor.get_or_init(|| made);
        state.lookout.hand_back();
        self.unlock(state);
        Ok(descriptor)
    }

    /// Whether nothing but a spinning thread waits for requests.
    #[inline]
    pub fn is_unwatched(&self, state: &State) -> bool {
        state.sleepers.is_empty() && self.descriptor.get().is_none()
    }

    fn wake_all(&self, mut state: MutexGuard<'_, State>) {
        let sleepers = std::mem::take(&mut state.sleepers);
        self.events.store(self.events.load(Relaxed) + 1, Release);
        self.unlock(state);
        sleepers.into_iter().for_each(|(_, waker)| wake(waker));
    }

    /// Releases the lock, and sees to it that someone comes for a request that waits.
    #[inline]
    pub fn unlock(&self, mut state: MutexGuard<'_, State>) {
        let has_news = !state.ready.is_empty() || state.interrupts_next || state.end.is_some();
        if let Some(descriptor) = self.descriptor.get()
            && std::mem::replace(&mut state.signalled, has_news) != has_news
        {
            // Neither can fail: the count only goes between 0 and 1.
            let _ = if has_news {
                rustix::io::write(descriptor, &1_u64.to_ne_bytes())
            } else {
                rustix::io::read(descriptor, &mut [0; 8])
            };
        }
        if has_news {
            self.events.store(self.events.load(Relaxed) + 1, Release);
            let sleeper = if state.spinners == 0 { state.sleepers.pop_back() } else { None };
            drop(state);
            sleeper.into_iter().for_each(|(_, waker)| wake(waker));
        }
    }
}

impl State {
    /// The next request, from the caller whose turn it is. With `defers`, one that must be pulled
    /// holds up its caller's queue until [`Desk::pulled`].
    #[inline]
    pub fn pop(&mut self, defers: bool) -> Option<Taken> {
        loop {
            let place = self.ready.pop_front()?;
            let queue = &mut self.queues[place];
            (queue.is_ready, self.last_place) = (false, place);
            let taken = queue.pop(defers);
            self.lookout.heat(queue.caller.conduit.pipe.trunk());
            self.review(place);
            if taken.is_some() {
                return taken;
            }
        }
    }

    /// Takes a call straight from the pipe that was served last, if nothing comes before it.
    #[inline]
    pub fn take_sighted(&mut self, trunk: &Arc<Trunk>, sighting: &Sighting) -> Option<Taken> {
        let queue = self.queues.get(self.last_place)?;
        let ((header, body), caller) = (sighting.open()?, &queue.caller);
        let is_next = Arc::ptr_eq(caller.conduit.pipe.trunk(), trunk)
            && !queue.is_pending()
            && !caller.clogged.load(Relaxed);
        (is_next && caller.claim(sighting, &header)).then(|| {
            caller.conduit.take(1);
            Taken::Arrived(Arrived::new(caller.clone(), Kind::Call, header.id.get(), body))
        })
    }

    #[inline]
    fn queue_of(&mut self, caller: &Caller) -> Option<&mut Queue> {
        self.queues.get_mut(caller.place).filter(|queue| std::ptr::eq(&*queue.caller, caller))
    }

    /// Whether there is room for another pipe of this client. Reconnecting must not widen its share.
    fn has_room_for(&self, party: &Party) -> bool {
        let (mut pipes, mut left) = ([0; 2], 0);
        for (_, queue) in
            self.queues.iter().filter(|(_, queue)| queue.caller.party.tenant == party.tenant)
        {
            pipes = [pipes[0] + usize::from(queue.caller.party.id == party.id), pipes[1] + 1];
            left += if queue.parted { queue.cost } else { 0 };
        }
        pipes[0] < MOST_PIPES[0] && pipes[1] < MOST_PIPES[1] && left < MOST_LEFT
    }

    /// Keeps a client's order across pipes. True if the queue at `place` must wait for an earlier one.
    fn line_up(&mut self, party: &Party, place: usize) -> bool {
        let own = self
            .queues
            .iter_mut()
            .map(|(_, queue)| queue)
            .filter(|queue| queue.caller.party.id == party.id);
        let last = own
            .filter(|queue| queue.is_pending() && queue.follower.is_none())
            .max_by_key(|queue| queue.caller.token);
        last.map(|queue| {
            queue.follower = Some((place, queue.requests.back().map_or(0, |request| request.1)))
        })
        .is_some()
    }

    /// Lines a queue up if it has something to give, or removes it if it never will.
    #[inline]
    fn review(&mut self, place: usize) {
        let queue = &mut self.queues[place];
        // A clogged caller's flushes stay in its share, so that their answers cannot pile up.
        let is_clogged = queue.caller.clogged.load(Relaxed);
        while !is_clogged
            && !queue.is_behind
            && queue.requests.front().is_some_and(|next| next.0 == Kind::Flush)
        {
            queue.take().inspect(|flush| queue.flushes.add(&queue.caller, flush.1));
        }
        let is_empty = queue.whole.is_none() && queue.requests.is_empty();
        if queue.is_behind || queue.pulling {
            return;
        }
        let is_passed = |follower: &mut (usize, u64)| {
            queue.whole.is_none() && queue.requests.front().is_none_or(|next| next.1 > follower.1)
        };
        if let Some((follower, _)) = queue.follower.take_if(is_passed) {
            self.queues[follower].is_behind = false;
            self.review(place);
            return self.review(follower);
        }
        if queue.is_ready {
            return;
        }
        if is_empty && queue.parted {
            self.queues.remove(place);
        } else if !is_empty && !is_clogged {
            queue.is_ready = true;
            self.ready.push_back(place);
        }
    }
}

impl Queue {
    #[inline]
    fn is_pending(&self) -> bool {
        self.is_behind || self.pulling || self.whole.is_some() || !self.requests.is_empty()
    }

    #[inline]
    fn pop(&mut self, defers: bool) -> Option<Taken> {
        if let Some(whole) = self.whole.take() {
            return Some(Taken::Whole(whole));
        }
        let (kind, id, body) = self.take()?;
        if kind != Kind::Call {
            self.flushes.hold_for(id);
        }
        self.pulling = defers && body.lends();
        Some(Taken::Arrived(Arrived::new(self.caller.clone(), kind, id, body)))
    }

    /// Removes the first request, which frees its part of the caller's share.
    #[inline]
    fn take(&mut self) -> Option<(Kind, u64, Body)> {
        let (kind, id, body) = self.requests.pop_front()?;
        let cost = kind.cost(body.bytes.len());
        self.cost -= cost;
        self.caller.conduit.take(cost);
        self.caller.queued.store(self.requests.len(), Relaxed);
        Some((kind, id, body))
    }
}

impl Plug for Desk {
    fn accept(self: Arc<Self>, party: Party, pipe: Pipe) -> Result<()> {
        let mut state = self.state.lock();
        if state.end.is_some() {
            return Err(error!(NotFound, "the service has ended"));
        }
        if !state.has_room_for(&party) {
            return Err(error!(
                Busy,
                "a service takes {} connections of a client and {} of a tenant, and no more while \
                 closed ones have left it many messages",
                MOST_PIPES[0],
                MOST_PIPES[1]
            ));
        }
        let (token, place) = (self.switchboard.token(), state.queues.vacant_key());
        let caller = Arc::new(Caller::new(self.clone(), party, pipe, token, place));
        // Replies can outlast the service, so the client keeps the caller until its pipe closes.
        self.switchboard.plug(token, caller.clone(), true)?;
        state.lookout.add(caller.conduit.pipe.trunk());
        let (requests, cost, flushes, whole, pulling, is_ready, parted) = Default::default();
        let is_behind = state.line_up(&caller.party, place);
        state.queues.insert(Queue {
            is_behind,
            follower: None,
            caller: caller.clone(),
            requests,
            cost,
            flushes,
            whole,
            pulling,
            is_ready,
            parted,
        });
        drop(state);
        caller::listen(&caller);
        Ok(())
    }

    fn client_ended(&self, cause: &Error) {
        self.close(cause);
    }
}
