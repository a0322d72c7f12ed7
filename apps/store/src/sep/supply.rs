//! A client's dealings with the server, which a thread keeps off the path of its puts: places that are
//! fetched ahead of time, and word of commits that is sent in batches.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use yonder::{ErrorKind, Result, error};

use crate::chunks::Loads;
use crate::moment::Moment;
use crate::place::Place;
use crate::wire::{Exchange, Granted, Line, Request, Size, Version, nonsense};

/// The most places of one size, and bytes in them, that are fetched at once.
const MOST_FETCHED: (u32, u64) = (1024, 1 << 20);
const INTERVAL: Duration = Duration::from_millis(50);
/// Places of a size that is not used for this long go back.
const KEPT_FOR: Duration = Duration::from_secs(1);
/// One read in this many is counted.
const SAMPLE: u64 = 61;

pub struct Supply {
    pub line: Line,
    loads: Loads,
    state: Mutex<State>,
    is_due: Condvar,
    /// Held for an exchange, so that the server hears of an attempt that lost no later than of its sequel.
    turn: Mutex<()>,
}

#[derive(Default)]
struct State {
    stocks: BTreeMap<Size, Stock>,
    news: News,
    /// Set after a failure that leaves the server's knowledge in doubt, and at the end.
    ended: Option<yonder::Error>,
}

#[derive(Default)]
struct News {
    exchange: Exchange,
    keys: Vec<Box<[u8]>>,
    released: Vec<Box<[u8]>>,
}

struct Stock {
    /// Each with its primary's node.
    places: Vec<(Place, usize)>,
    /// How many to fetch next. It doubles with each fetch, so that one put takes one place.
    batch: u32,
    is_wanted: bool,
    kept_until: Moment,
}

impl Supply {
    pub fn start(line: Line) -> Result<Arc<Self>> {
        let (loads, state, is_due, turn) = Default::default();
        let supply = Arc::new(Self { line, loads, state, is_due, turn });
        let own = supply.clone();
        crate::threads::spawn("supply", move || own.keep_up()).map(|_| supply)
    }

    #[inline]
    pub fn count_now_and_then(&self, node: usize) {
        thread_local!(static COUNT: Cell<u64> = const { Cell::new(0) });
        if COUNT.replace((COUNT.get() + 1) % SAMPLE) == 0 {
            self.loads.add(node, SAMPLE);
        }
    }

    /// A place of each size, or else none.
    pub fn take(&self, sizes: impl Iterator<Item = Size> + Clone) -> Result<Vec<Place>> {
        let (mut taken, mut rest) = (vec![], sizes.clone());
        while let Some(size) = rest.next() {
            let place = loop {
                if let Some(place) = self.state.lock().pop(size, &self.loads, &self.is_due) {
                    break Ok(place);
                }
                let count = 1 + rest.clone().filter(|other| *other == size).count() as u32;
                if let Err(cause) = self.fetch(size, count) {
                    break Err(cause);
                }
            };
            let give_back = |_: &_| self.state.lock().news.exchange.unused.extend(&taken);
            let place = place.inspect_err(give_back)?;
            taken.push(place);
        }
        Ok(taken)
    }

    /// The store may seem full only because of the places of other sizes that lie in stock here.
    fn fetch(&self, size: Size, count: u32) -> Result<()> {
        let fetch = || self.exchange(Some((size, count)), vec![]).map(drop);
        fetch().or_else(|cause| {
            let may_help =
                cause.kind() == ErrorKind::OutOfMemory && self.state.lock().give_all_back();
            if may_help { fetch() } else { Err(cause) }
        })
    }

    pub fn spend(&self, place: Place) {
        self.state.lock().news.exchange.spent.push(place);
    }

    pub fn report(&self, (key, version): (&[u8], Version)) {
        let news = &mut self.state.lock().news;
        news.keys.push(key.into());
        news.exchange.versions.push(version);
    }

    /// Has the server commit keys' first versions, and says of each whether it was the first.
    pub fn start_chains<'a>(
        &self,
        versions: impl Iterator<Item = (&'a [u8], Version)>,
    ) -> Result<Vec<bool>> {
        self.exchange(None, versions.collect())
    }

    pub fn while_reserved(&self, key: &[u8], work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.line.call((&Request::Reserve, &[key]), |(), _| Ok(()))?;
        let outcome = work();
        // After another failure it stays reserved until the server has cleared up after this client.
        let is_clean = |cause: &yonder::Error| {
            matches!(cause.kind(), ErrorKind::Busy | ErrorKind::OutOfMemory)
                && !cause.may_have_happened()
        };
        if outcome.as_ref().err().is_none_or(is_clean) {
            self.state.lock().news.released.push(key.into());
            self.exchange(None, vec![]).map_err(crate::chunks::broken)?;
        }
        outcome
    }

    pub fn leave(&self) -> Result<()> {
        // This waits for an exchange that is under way, whose places must go back too.
        let turn = self.turn.lock();
        let has_news = self.state.lock().give_all_back();
        drop(turn);
        if has_news { self.exchange(None, vec![]).map(drop) } else { self.state.lock().check() }
    }

    pub fn stop(&self) {
        self.state.lock().ended = Some(error!(Stale, "the session has ended"));
        self.is_due.notify_one();
    }

    fn keep_up(&self) {
        let mut state = self.state.lock();
        while state.ended.is_none() {
            if !state.stocks.values().any(|stock| stock.is_wanted) {
                self.is_due.wait_for(&mut state, INTERVAL);
            }
            state.give_back(|stock| stock.kept_until.has_passed());
            if state.has_news() || self.loads.any() {
                let exchange =
                    || self.exchange(None, vec![]).map_err(|_| std::thread::sleep(INTERVAL));
                let _ = parking_lot::MutexGuard::unlocked(&mut state, exchange);
            }
        }
    }

    /// Tells the server all that is new. It fails if it gets no place of the size that is `needed`.
    fn exchange(
        &self,
        needed: Option<(Size, u32)>,
        firsts: Vec<(&[u8], Version)>,
    ) -> Result<Vec<bool>> {
        let _turn = self.turn.lock();
        let Some(mut news) = self.state.lock().take_news(needed)? else { return Ok(vec![]) };
        let known = news.exchange.versions.len();
        news.exchange.versions.extend(firsts.iter().map(|first| first.1));
        news.exchange.loads = self.loads.take();
        let keys = news.keys.iter().map(AsRef::as_ref).chain(firsts.iter().map(|first| first.0));
        let keys: Vec<_> = keys.chain(news.released.iter().map(AsRef::as_ref)).collect();
        let answer =
            self.line.call((&Request::Exchange(news.exchange.clone()), &keys), |it: Granted, _| {
                let fits =
                    (it.firsts.len(), it.places.len()) == (firsts.len(), news.exchange.wants.len());
                fits.then_some(it).ok_or_else(nonsense)
            });
        let mut state = self.state.lock();
        let granted = match answer {
            Ok(granted) => granted,
            Err(cause) if cause.kind() == ErrorKind::Busy && !cause.may_have_happened() => {
                news.exchange.versions.truncate(known);
                state.put_back(news);
                return Err(cause);
            }
            Err(cause) => return Err(state.ended.insert(cause).clone()),
        };
        let mut outcome = Ok(granted.firsts);
        for (&(size, _), places) in news.exchange.wants.iter().zip(granted.places) {
            match places {
                Ok(places) => state.stock(size).places.extend(places),
                Err(cause) if needed.is_some_and(|needed| needed.0 == size) => outcome = Err(cause),
                Err(_) => state.stock(size).batch = 1,
            }
        }
        outcome
    }
}

impl State {
    fn stock(&mut self, size: Size) -> &mut Stock {
        let kept_until = Moment::after(KEPT_FOR);
        let new = || Stock { places: vec![], batch: 1, is_wanted: false, kept_until };
        let stock = self.stocks.entry(size).or_insert_with(new);
        stock.kept_until = kept_until;
        stock
    }

    /// Of the last few places, that on the node which this client has lately used least.
    fn pop(&mut self, size: Size, loads: &Loads, is_due: &Condvar) -> Option<Place> {
        let stock = self.stock(size);
        let last_few = stock.places.len().saturating_sub(4)..stock.places.len();
        let best = last_few.min_by_key(|&index| loads.of(stock.places[index].1))?;
        let (place, node) = stock.places.swap_remove(best);
        loads.count(node);
        if stock.batch > 2 && stock.places.len() <= stock.batch as usize / 4 && !stock.is_wanted {
            stock.is_wanted = true;
            is_due.notify_one();
        }
        Some(place)
    }

    fn give_back(&mut self, is_idle: impl Fn(&Stock) -> bool) {
        let idle = self.stocks.extract_if(.., |_, stock| is_idle(stock));
        self.news.exchange.unused.extend(idle.flat_map(|it| it.1.places).map(|place| place.0));
    }

    /// Says whether there is then any news.
    fn give_all_back(&mut self) -> bool {
        self.give_back(|_| true);
        self.has_news()
    }

    fn check(&self) -> Result<()> {
        self.ended.clone().map_or(Ok(()), |cause| Err(crate::chunks::broken(cause)))
    }

    fn has_news(&self) -> bool {
        let Exchange { versions, spent, unused, .. } = &self.news.exchange;
        versions.len() + spent.len() + unused.len() + self.news.released.len() > 0
            || self.stocks.values().any(|stock| stock.is_wanted)
    }

    /// `None` if what is needed has come meanwhile.
    fn take_news(&mut self, needed: Option<(Size, u32)>) -> Result<Option<News>> {
        self.check()?;
        if let Some((size, count)) = needed {
            let stock = self.stock(size);
            if !stock.places.is_empty() {
                return Ok(None);
            }
            (stock.is_wanted, stock.batch) = (true, stock.batch.max(count));
        }
        let mut news = std::mem::take(&mut self.news);
        for (&size, stock) in self.stocks.iter_mut().filter(|it| it.1.is_wanted) {
            news.exchange.wants.push((size, stock.batch));
            let most = MOST_FETCHED.0.min((MOST_FETCHED.1 / size.len).max(1) as u32);
            (stock.is_wanted, stock.batch) = (false, most.min(2 * stock.batch));
        }
        Ok(Some(news))
    }

    fn put_back(&mut self, mut news: News) {
        let (ours, theirs) = (&mut self.news.exchange, &mut news.exchange);
        ours.versions.append(&mut theirs.versions);
        ours.spent.append(&mut theirs.spent);
        ours.unused.append(&mut theirs.unused);
        self.news.keys.append(&mut news.keys);
        self.news.released.append(&mut news.released);
    }
}
