//! An open log: its control words, and the regions that serve its chunks.

use std::ops::Range;

use parking_lot::Mutex;
use yonder::{Client, Error, ErrorKind, Region, RegionOptions, Result, error};

use crate::chunk::{Chunk, Found, WINDOW, Window, unless_freed};
use crate::control::{HEAD, OPEN, SEATS, SWEPT, Seat, Shape, TAIL, checked};
use crate::mark::{self, CELL, Mark, OLDEST};
use crate::record;

pub struct Ring {
    pub client: Client,
    pub name: String,
    pub shape: Shape,
    pub control: Region,
    /// For each place, the last region that was opened there, with its birth.
    regions: Mutex<Vec<Option<(u64, Region)>>>,
}

impl Ring {
    pub fn new(client: &Client, name: &str, shape: Shape, control: Region) -> Self {
        let regions = Mutex::new(vec![None; shape.places as usize]);
        Self { client: client.clone(), name: name.into(), shape, control, regions }
    }

    pub fn is_durable(&self) -> bool {
        self.control.is_durable()
    }

    /// `cause`, with the log's name.
    #[cold]
    pub fn explain(&self, cause: Error) -> Error {
        let (name, kind, is_uncertain) = (&self.name, cause.kind(), cause.may_have_happened());
        let text = match kind {
            ErrorKind::Stale => "it was removed, or its node has restarted; open it again",
            _ => cause.message(),
        };
        Error::new(kind, format!("log {name:?}: {text}")).uncertain(is_uncertain)
    }

    pub fn word(&self, at: u64) -> Result<u64> {
        let mut word = [0; 8];
        self.control.read(at, &mut word)?;
        Ok(u64::from_le_bytes(word))
    }

    pub fn head(&self) -> Result<u64> {
        self.word(HEAD)
    }

    pub fn tail(&self) -> Result<u64> {
        checked(self.word(TAIL)? & !OPEN)
    }

    pub fn swept(&self) -> Result<u64> {
        checked(self.word(SWEPT)?)
    }

    /// Makes a control word at least `value`, and returns what it then is.
    pub fn raise(&self, at: u64, value: u64) -> Result<u64> {
        let mut seen = self.word(at)?;
        while seen < value {
            let former = self.control.compare_swap(at, seen, value)?;
            seen = if former == seen { value } else { former };
        }
        Ok(seen)
    }

    /// Persists the head and the seats, if the log is durable.
    pub fn save(&self) -> Result<()> {
        match self.is_durable() {
            true => self.control.persist(HEAD, self.shape.control_len() - HEAD),
            false => Ok(()),
        }
    }

    pub fn lap(&self, number: u64) -> u64 {
        number / self.shape.places
    }

    /// The seat of a chunk's place, on whichever lap that is.
    pub fn seat(&self, number: u64) -> Result<Seat> {
        self.word(SEATS + 8 * (number % self.shape.places)).map(Seat::from_word)
    }

    /// Does nothing if another has changed the seat first.
    fn change_seat(&self, number: u64, from: Seat, to: Seat) -> Result<()> {
        let at = SEATS + 8 * (number % self.shape.places);
        self.control.compare_swap(at, from.word(), to.word()).map(drop)
    }

    /// Gives a swept chunk's place to the next lap. A writer may still write to a `tainted` one, so
    /// its region is to be replaced.
    pub fn retire(&self, number: u64, is_tainted: bool) -> Result<()> {
        let seat = self.seat(number)?;
        if seat.lap == self.lap(number) && seat.is_ready {
            // A disk would mix the marks of several laps.
            let is_ready = !is_tainted && !self.is_durable() && seat.age < OLDEST;
            let next = Seat { lap: seat.lap + 1, is_ready, age: seat.age.saturating_add(1) };
            self.change_seat(number, seat, next)?;
            step!("retired");
        }
        Ok(())
    }

    /// Replaces the region at a chunk's place, if that is due. Any number may do so at once.
    pub fn renew(&self, number: u64, may_spill: bool) -> Result<()> {
        let seat = self.seat(number)?;
        if seat.is_ready {
            return Ok(());
        }
        if seat.age > 0 {
            self.save()?;
            step!("saved");
            free(&self.client, &self.region_name(number, seat.birth()))?;
            step!("freed");
        }
        let name = self.region_name(number, seat.lap);
        self.create(&name, may_spill)?;
        step!("created");
        let ended = self.change_seat(number, seat, Seat { is_ready: true, age: 0, ..seat });
        step!("renewed");
        // One that was paused may have made a region that is long past.
        let is_past = match unless_freed(ended.and_then(|()| self.seat(number)))? {
            Some(now) if now.lap > seat.lap && !now.is_ready => self.save().map(|()| true)?,
            Some(now) => now.birth() > seat.lap,
            // After a restart, the region may hold commits.
            None => !self.is_durable(),
        };
        if is_past { free(&self.client, &name) } else { Ok(()) }
    }

    /// Makes a chunk's region beside the control region, wherever that has been moved to.
    fn create(&self, name: &str, may_spill: bool) -> Result<()> {
        let mut options = RegionOptions::named(name).atomics(self.control.atomics());
        if self.is_durable() {
            options = options.durable();
        }
        let attempt =
            |options| self.client.open_or_create(self.shape.chunk_len, &options).map(drop);
        let home = self.control.placement().into_iter().map(|it| it.node).take(1);
        match attempt(options.clone().on(home)) {
            // A durable log's regions must all restart together.
            Err(cause) if cause.kind() == ErrorKind::OutOfMemory && may_spill => {
                if self.is_durable() { Err(cause) } else { attempt(options) }
            }
            other => other,
        }
    }

    fn region_name(&self, number: u64, birth: u64) -> String {
        format!("log:{}:{:016x}:{}:{birth}", self.name, self.shape.id, number % self.shape.places)
    }

    pub fn find(&self, number: u64) -> Result<Found<Chunk>> {
        let (lap, seat) = (self.lap(number), self.seat(number)?);
        if seat.lap > lap {
            return Ok(Found::Gone);
        } else if seat.lap < lap || !seat.is_ready {
            return Ok(Found::Early);
        }
        let chunk =
            |region| Chunk { number, range: self.shape.range(number), age: seat.age, region };
        let place = (number % self.shape.places) as usize;
        let known = self.regions.lock()[place].clone().filter(|it| it.0 == seat.birth());
        if let Some((_, region)) = known {
            return Ok(Found::Ready(chunk(region)));
        }
        let opened = self.client.open(&self.region_name(number, seat.birth()));
        // This also fails after a restart, so no reservation from before one reaches a new handle.
        if self.seat(number)? != seat {
            return Ok(Found::Gone);
        }
        let region = opened.map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => self.lost(number),
            _ => cause,
        })?;
        let former = self.regions.lock()[place].replace((seat.birth(), region.clone()));
        drop(former);
        Ok(Found::Ready(chunk(region)))
    }

    /// For a chunk whose region is stale: fails unless the cleaner is the cause.
    pub fn check_gone(&self, number: u64) -> Result<()> {
        if self.seat(number)?.lap > self.lap(number) { Ok(()) } else { Err(self.lost(number)) }
    }

    fn lost(&self, number: u64) -> Error {
        let Range { start, end } = self.shape.range(number);
        error!(
            Unreachable,
            "the region for positions {start} to {end} was freed, or its node is lost"
        )
    }

    /// Copies the first cells of `range`, which is not empty, that lie in one chunk.
    pub fn window<'a>(
        &self,
        range: Range<u64>,
        into: &'a mut Vec<u8>,
    ) -> Result<Found<Window<'a>>> {
        into.clear();
        let start = range.start;
        Ok(match self.copy(start..range.end.min(start + WINDOW), into)? {
            Found::Ready(chunk) => Found::Ready(Window { chunk, start, bytes: into }),
            Found::Early => Found::Early,
            Found::Gone => Found::Gone,
        })
    }

    /// Appends as much of `range` as lies in its first chunk.
    fn copy(&self, range: Range<u64>, into: &mut Vec<u8>) -> Result<Found<Chunk>> {
        let found = self.find(self.shape.chunk_at(range.start))?;
        let Found::Ready(chunk) = &found else { return Ok(found) };
        let before = into.len();
        into.resize(before + (range.end.min(chunk.range.end) - range.start) as usize, 0);
        match unless_freed(chunk.region.read(chunk.offset(range.start), &mut into[before..]))? {
            Some(()) => Ok(found),
            None => self.check_gone(chunk.number).map(|()| Found::Gone),
        }
    }

    /// The space that the record at `position` says it takes, after its mark has been seen.
    /// None if it has been cleaned away.
    pub fn span_at(&self, position: u64) -> Result<Option<u64>> {
        let mut cell = vec![];
        let Found::Ready(chunk) = self.copy(position..position + CELL, &mut cell)? else {
            return Ok(None);
        };
        // The last cell vouches for the length. Without that, reading the record fails its checksum.
        let back = record::span(record::stated_len(&cell).min(self.most_entries())) / CELL - 1;
        let is_last = |(word, mark)| mark == Mark::Inner && mark::back(word) == back;
        let is_long = back > 0 && self.mark_at(position + back * CELL)?.is_some_and(is_last);
        let is_current = self.seat(chunk.number)?.lap == self.lap(chunk.number);
        Ok(is_current.then_some(if is_long { (back + 1) * CELL } else { CELL }))
    }

    /// The word at `position`, in one piece, and what it means. None unless its chunk is ready.
    pub fn mark_at(&self, position: u64) -> Result<Option<(u64, Mark)>> {
        let Found::Ready(chunk) = self.find(self.shape.chunk_at(position))? else {
            return Ok(None);
        };
        Ok(chunk.word(position)?.map(|word| (word, Mark::of(word, chunk.age))))
    }

    /// The most bytes of entries in a record, with their lengths.
    pub fn most_entries(&self) -> usize {
        self.shape.max_entry_len() + record::ENTRY_OVERHEAD
    }

    /// Copies the cells of the record at `position`, after its mark has been seen. False if it has
    /// been cleaned away.
    pub fn load(&self, position: u64, cells: &mut Vec<u8>) -> Result<bool> {
        cells.clear();
        let Some(span) = self.span_at(position)? else { return Ok(false) };
        while (cells.len() as u64) < span {
            match self.copy(position + cells.len() as u64..position + span, cells)? {
                Found::Ready(_) => {}
                Found::Early => break,
                Found::Gone => return Ok(false),
            }
        }
        Ok(true)
    }
}

/// Frees a region unless another has.
pub fn free(client: &Client, name: &str) -> Result<()> {
    match client.free(name) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::Stale) => Ok(()),
        other => other,
    }
}
