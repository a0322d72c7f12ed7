//! The regions under load, which every worker opens, moves, frees and makes anew under the same names.
//!
//! A table starts with its identity, which tells it from others that had its name. Then come its
//! atomic words, and a block for each worker.

use std::sync::Mutex;
use std::time::Duration;

use yonder::{ErrorKind, Region, RegionOptions};

use super::journal::Work;
use super::worker::Life;
use super::world::{HOSTS, WORKERS, daemon_name};
use crate::harness::KIB;

pub const TABLES: usize = 3;
/// More than a daemon sends at once.
pub const BLOCK: usize = 160 * KIB;
const SIZE: u64 = ((1 + WORKERS.len()) * BLOCK) as u64;

#[derive(Clone)]
pub struct Table {
    pub number: usize,
    pub identity: u64,
    pub region: Region,
}

/// A handle is kept until its name leads to another region, so stale ones get used.
#[derive(Default)]
pub struct Tables([Mutex<Option<Table>>; TABLES]);

impl Tables {
    /// The tables take turns.
    pub fn get(&self, turn: u64) -> Option<Table> {
        self.0[turn as usize % TABLES].lock().unwrap().clone()
    }
}

pub fn name(number: usize) -> String {
    format!("table-{number}")
}

/// Keeps a whole region under each name, and a handle of it.
pub fn tend(life: &Life) {
    while let Some(tick) = life.tick(Duration::from_millis(300)) {
        let number = (tick as usize + life.worker) % TABLES;
        match open(life, number) {
            Ok(table) => keep(life, table),
            Err(error) if error.kind() == ErrorKind::NotFound => create(life, number),
            // A part has gone with its node, or so it seems.
            Err(error) if error.kind() != ErrorKind::TimedOut && fastrand::u8(..4) == 0 => {
                free(life, number);
            }
            Err(_) => {}
        }
    }
}

fn open(life: &Life, number: usize) -> yonder::Result<Table> {
    let region = life.attempt(Work::Open, number, || life.client.open(&name(number)))?;
    let identify = || {
        let proposal = fastrand::u64(1..);
        let former = life.attempt(Work::Probe, 0, || region.compare_swap(0, 0, proposal))?;
        for block in (0..SIZE).step_by(BLOCK) {
            life.attempt(Work::Probe, 0, || region.read(block, &mut [0]))?;
        }
        Ok(if former == 0 { proposal } else { former })
    };
    match identify() {
        Ok(identity) => Ok(Table { number, identity, region }),
        Err(error) => {
            life.journal.close(region);
            Err(error)
        }
    }
}

fn keep(life: &Life, table: Table) {
    let mut kept = life.tables.0[table.number].lock().unwrap();
    let is_same = kept.as_ref().is_some_and(|kept| kept.identity == table.identity);
    let spare = if is_same { Some(table) } else { kept.replace(table) };
    drop(kept);
    life.journal.close(spare);
}

fn create(life: &Life, number: usize) {
    let hosts = fastrand::choose_multiple(0..HOSTS, fastrand::usize(1..=2));
    let options = RegionOptions::named(&name(number)).on(hosts.into_iter().map(daemon_name));
    let region = life.attempt(Work::Create, number, || life.client.create_with(SIZE, &options));
    life.journal.close(region);
}

fn free(life: &Life, number: usize) {
    let _ = life.attempt(Work::Free, number, || life.client.free(&name(number)));
}

/// Moves tables, whole or by blocks, and now and then frees one that is in use.
pub fn shuffle(life: &Life) {
    while let Some(tick) = life.tick(Duration::from_millis(400)) {
        let has_turn = tick as usize % WORKERS.len() == life.worker;
        let Some(Table { number, region, .. }) = life.tables.get(fastrand::u64(..)) else {
            continue;
        };
        let to = daemon_name(fastrand::usize(..HOSTS));
        let block = BLOCK as u64;
        let offset = fastrand::u64(..SIZE / block) * block;
        let _ = match fastrand::u8(..40) {
            _ if !has_turn => continue,
            0 => life.attempt(Work::Free, number, || region.free()),
            1..12 => life.attempt(Work::Move, 0, || region.move_range_to(offset, block, &to)),
            _ => life.attempt(Work::Move, 0, || region.move_to(&to)),
        };
    }
}
