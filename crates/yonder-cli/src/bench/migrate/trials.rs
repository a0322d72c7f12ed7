//! Single migrations to this process, and what each measures.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use yonder::{Call, Target};
use yonder_segment::{Arena, Inbox, InboxOptions, Paging};

use super::contents::{self, Map, key_of};
use super::source::{Order, clock, inbox_name, load, service_name};
use crate::bench::rig::{Rig, TIMEOUT};

/// A filled segment, which between trials is at the source.
pub struct Stage {
    arena: Arena,
    source: Target,
    /// What to take from the source's clock to get this one's, in nanoseconds.
    skew: i64,
    name: String,
    /// The word at the segment's start.
    first_word: u64,
    pub entries: u64,
    pub bytes: u64,
}

/// The latencies of gets in nanoseconds, and the end, mean and p95 of stretches of them in seconds.
pub struct Gets {
    pub all: Histogram<u64>,
    pub windows: Vec<(Duration, f64, f64)>,
}

impl Stage {
    /// `first` sees the map before it has ever migrated.
    pub fn start<T>(
        rig: &Rig,
        size: usize,
        first: impl FnOnce(&Map) -> Result<T>,
    ) -> Result<(Self, T)> {
        let (arena, source) =
            (Arena::open(&rig.client)?, rig.client.connect(&service_name(rig.server()?.name()?))?);
        let map = contents::fill(&arena, size)?;
        let (seen, name, first_word) =
            (first(&map)?, map.segment().name().into(), load(map.segment(), 0));
        let mut stage =
            Self { arena, source, skew: 0, name, first_word, entries: map.len() as u64, bytes: 0 };
        stage.skew = stage.skew()?;
        stage.give_back(map)?;
        // This also warms the memory that both sides will use.
        stage.bytes =
            stage.after(Paging::Copy, |map| Ok(map.progress().map_or(0, |it| it.pulled)))?;
        Ok((stage, seen))
    }

    pub fn has_demand_paging(&self) -> Result<bool> {
        Ok(self.inbox(Paging::Demand)?.1.paging() != Paging::Copy)
    }

    /// Seconds from the source's last access to the end of the first load here.
    pub fn gap(&self, paging: Paging) -> Result<f64> {
        let (start, (word, end)) =
            self.trial(paging, |map| Ok((load(map.segment(), 0), clock())))?;
        ensure!(word == self.first_word, "the first load read the wrong bytes");
        Ok(end.saturating_sub(start).as_secs_f64())
    }

    /// Seconds from the source's last access until prefetching has brought every page.
    pub fn completion(&self) -> Result<f64> {
        let (start, end) = self.trial(Paging::Prefetch, |map| {
            while map.progress().is_some_and(|it| !it.complete && it.failure.is_none()) {
                std::thread::sleep(Duration::from_micros(500));
            }
            Ok(clock())
        })?;
        Ok(end.saturating_sub(start).as_secs_f64())
    }

    /// Runs `work` once all has come, and every entry has been checked.
    pub fn after<T>(&self, paging: Paging, work: impl FnOnce(&Map) -> Result<T>) -> Result<T> {
        let checked = |map: &Map| {
            map.finish_migration()?;
            contents::check(map, self.entries).and_then(|()| work(map))
        };
        Ok(self.trial(paging, checked)?.1)
    }

    /// Of the touches of random pages that had to wait, once the paging is under way. NaN if none did.
    pub fn demand_p95(&self, paging: Paging, pause: Duration) -> Result<f64> {
        let most = 300u128.checked_div(pause.as_millis()).unwrap_or(3000);
        let touch = |map: &Map| {
            let (used, mut waits) = (map.heap().used(), vec![]);
            let progress = || map.progress().context("the map has not migrated");
            while progress()?.total.is_none() && progress()?.failure.is_none() {
                std::thread::sleep(Duration::from_millis(1));
            }
            for _ in 0..most {
                let (offset, before, start) =
                    (fastrand::usize(..used / 8) * 8, progress()?, Instant::now());
                load(map.segment(), offset);
                let wait = start.elapsed().as_secs_f64();
                if before.complete {
                    break;
                }
                if progress()?.faults > before.faults {
                    waits.push(wait);
                }
                std::thread::sleep(pause);
            }
            waits.sort_by(f64::total_cmp);
            Ok(waits.get(waits.len() * 95 / 100).copied().unwrap_or(f64::NAN))
        };
        Ok(self.trial(paging, touch)?.1)
    }

    /// The paper's experiment. The windows double in length, from the first millisecond on.
    pub fn gets(&self, paging: Paging, duration: Duration) -> Result<Gets> {
        let new = || Histogram::<u64>::new_with_max(TIMEOUT.as_nanos() as u64, 2);
        let (mut all, mut window, mut windows) = (new()?, new()?, vec![]);
        let (map, transfer) = self.receive(paging)?;
        let start = self.time_of(transfer)?;
        let (mut last, mut end, mut rng) =
            (start, Duration::from_millis(1), fastrand::Rng::with_seed(1));
        while end < 2 * duration || all.is_empty() {
            let key = rng.u64(..self.entries);
            ensure!(
                map.get(&key).and_then(|value| key_of(value)) == Some(key),
                "key {key} is wrong"
            );
            let now = clock();
            while now > start + end {
                if !window.is_empty() {
                    windows.push((
                        end,
                        window.mean() / 1e9,
                        window.value_at_quantile(0.95) as f64 / 1e9,
                    ));
                    all.add(&window)?;
                    window.reset();
                }
                end *= 2;
            }
            window.saturating_record(
                now.saturating_sub(std::mem::replace(&mut last, now)).as_nanos() as u64,
            );
        }
        map.finish_migration()?;
        contents::check(&map, self.entries)?;
        self.give_back(map).map(|()| Gets { all, windows })
    }

    /// Also returns the time of the source's last access.
    fn trial<T>(
        &self,
        paging: Paging,
        work: impl FnOnce(&Map) -> Result<T>,
    ) -> Result<(Duration, T)> {
        let (map, transfer) = self.receive(paging)?;
        let seen = work(&map)?;
        let start = self.time_of(transfer)?;
        self.give_back(map).map(|()| (start, seen))
    }

    fn inbox(&self, paging: Paging) -> Result<(String, Inbox)> {
        let name = format!("{}-{}", self.name, fastrand::u64(..));
        let inbox = self.arena.inbox_with(&name, &InboxOptions::new().paging(paging))?;
        Ok((name, inbox.with_timeout(TIMEOUT)))
    }

    fn receive(&self, paging: Paging) -> Result<(Map, Transfer)> {
        crate::interrupt::check()?;
        let (name, inbox) = self.inbox(paging)?;
        let call = self.order(&Order::Transfer { segment: self.name.clone(), inbox: name });
        match inbox.receive_as() {
            Ok(map) => Ok((map, Transfer { call, _inbox: inbox })),
            Err(cause) => Err(call.wait().err().unwrap_or(cause).into()),
        }
    }

    fn give_back(&self, map: Map) -> Result<()> {
        map.connect(&inbox_name(self.source.name().unwrap_or_default()))?;
        let received = self.order(&Order::Receive);
        map.transfer().map_err(yonder::Error::from)?.wait()?;
        received.wait()?;
        // Both sides are still freeing the memory that the segment has left.
        std::thread::sleep(Duration::from_nanos(self.bytes / 2));
        Ok(())
    }

    fn order(&self, order: &Order) -> Call {
        self.source.call_async(&serde_json::to_vec(order).unwrap_or_default())
    }

    fn time_of(&self, transfer: Transfer) -> Result<Duration> {
        Ok(
            Duration::from_nanos(
                nanoseconds(transfer.call)?.saturating_sub(self.skew).max(0) as u64
            ),
        )
    }

    /// Zero if the clocks agree as far as a round trip can tell, as on one host. Otherwise it is right
    /// to within half of the quickest one.
    fn skew(&self) -> Result<i64> {
        let ask = |_| {
            let before = clock().as_nanos() as i64;
            let theirs = nanoseconds(self.order(&Order::Open))?;
            let trip = clock().as_nanos() as i64 - before;
            Ok((trip, theirs - before - trip / 2))
        };
        let (trip, skew) =
            (0..50).map(ask).collect::<Result<Vec<_>>>()?.into_iter().min().unwrap_or_default();
        Ok(if skew.abs() <= trip / 2 { 0 } else { skew })
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let _ = self.order(&Order::Free(self.name.clone())).wait();
    }
}

/// The inbox is kept, so that closing it is no part of the gap.
struct Transfer {
    call: Call,
    _inbox: Inbox,
}

fn nanoseconds(call: Call) -> Result<i64> {
    Ok(i64::from_le_bytes(
        call.wait()?
            .bytes()
            .try_into()
            .context("the server is not this version's `bench serve`")?,
    ))
}
