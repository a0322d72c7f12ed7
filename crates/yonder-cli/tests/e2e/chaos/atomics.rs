//! The load on atomic words, with and without the lock.

use std::collections::HashMap;
use std::thread;
use std::time::Duration;

use yonder::RecordOptions;

use super::journal::{Atomic, Event, Outcome, RECORD, Span, Work, now};
use super::linearizable::Op;
use super::tables::Table;
use super::worker::Life;

const FREE_WORD: u64 = 8;
const GUARDED_WORD: u64 = 16;
/// With this many changes in doubt a worker only reads, which keeps the checker's search small.
const MOST_DOUBTS: usize = 3;

/// All workers go for the same word at the same moment.
pub fn race(life: &Life) {
    let mut latest = HashMap::new();
    while let Some(tick) = life.tick(Duration::from_millis(100)) {
        let Some(table) = life.tables.get(tick) else { continue };
        let guess = latest.entry(table.number).or_insert(0);
        for _ in 0..3 {
            let op = match fastrand::u8(..3) {
                _ if life.doubts() >= MOST_DOUBTS => Op::Read,
                0 => Op::Read,
                1 => Op::Add(step()),
                _ => Op::Swap { expected: *guess, new: *guess + step() },
            };
            let Some(saw) = perform(life, &table, FREE_WORD, op, None) else { break };
            *guess = op.apply(saw);
        }
    }
}

/// Adds twice to a word while holding the lock. Two holders at once would interleave.
pub fn take_turns(life: &Life) {
    let mut lock = None;
    while let Some(tick) = life.tick(Duration::from_millis(400)) {
        let open = || life.attempt(Work::OpenLock, 0, || life.client.lock("turns")).ok();
        lock = lock.or_else(open);
        let (Some(lock), start) = (&lock, now()) else { continue };
        let Ok(guard) = life.attempt(Work::Lock, 0, || lock.acquire()) else { continue };
        let (client, number) = (life.client.id(), guard.fencing_number());
        life.journal.note(&Event::Granted { client, number, span: Span::since(start) });
        if let Some(table) = life.tables.get(tick / 32).filter(|_| life.doubts() < MOST_DOUBTS) {
            let add = || perform(life, &table, GUARDED_WORD, Op::Add(step()), Some(number));
            add();
            // Long enough that faults often strike a holder.
            thread::sleep(Duration::from_millis(fastrand::u64(..80)));
            add();
        }
        let _ = life.attempt(Work::Unlock, 0, || guard.release());
    }
    life.journal.close(lock);
}

/// No two are alike, and a sum of them shows how many it has.
fn step() -> u64 {
    (1 << 40) + fastrand::u64(..1 << 36)
}

fn perform(life: &Life, table: &Table, offset: u64, op: Op, grant: Option<u64>) -> Option<u64> {
    let (region, mut bytes) = (&table.region, [0; 8]);
    let call = || match op {
        Op::Read => region.read(offset, &mut bytes).map(|()| u64::from_le_bytes(bytes)),
        Op::Add(step) => region.fetch_add(offset, step),
        Op::Swap { expected, new } => region.compare_swap(offset, expected, new),
    };
    note(life, (Work::Atomic, table.number), (table.identity, offset), op, grant, call)
}

/// Treats one record as a word. Its value never recurs, so comparing versions compares values.
pub fn swap_record(life: &Life) {
    let records = life.client.records();
    while life.tick(Duration::from_millis(700)).is_some() {
        let mut terms = RecordOptions::new().if_absent();
        let read = || {
            let Some(record) = records.get("word")? else { return Ok(0) };
            terms = RecordOptions::new().if_version(record.version);
            Ok(u64::from_le_bytes(record.value.try_into().unwrap()))
        };
        if let Some(expected) = note(life, (Work::Record, 0), RECORD, Op::Read, None, read) {
            let new = expected + step();
            let swap = || records.put_with("word", &new.to_le_bytes(), &terms).map(|_| expected);
            note(life, (Work::Record, 1), RECORD, Op::Swap { expected, new }, None, swap);
        }
    }
}

/// Enters `op` in the history, around the `call` that does it and returns the word's former value.
fn note(
    life: &Life,
    (work, target): (Work, usize),
    word: (u64, u64),
    op: Op,
    grant: Option<u64>,
    call: impl FnOnce() -> yonder::Result<u64>,
) -> Option<u64> {
    let (ticket, mut at) = (fastrand::u64(..), 0);
    let atomic = Atomic { client: life.client.id(), word, op, start: now(), grant };
    life.journal.note(&Event::Began { ticket, atomic });
    let result = life.attempt(work, target, || {
        let result = call();
        at = now();
        result
    });
    life.journal.note(&Event::Ended { ticket, at, outcome: Outcome::of(result.as_ref().copied()) });
    result.ok()
}
