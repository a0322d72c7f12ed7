//! Finding the ends of chains, for many keys at once.

use std::time::Duration;

use yonder::{Backoff, Batch, Result, error};

use super::Sep;
use super::chain::{Links, Next, SHORTCUT_LEN, decode_shortcut, shortcut_of};
use crate::change::Newest;
use crate::chunks::{Chunk, carve, run, with_buffer};
use crate::cursors::Cursor;
use crate::moment::Moment;
use crate::place::Place;
use crate::record::{HEADER_LEN, Header, Kind, LINK, word};
use crate::wire::{Head, Request, nonsense};

/// The most that is read in one round trip, unless one record is more.
const ROUND_BYTES: usize = 8 << 20;

/// The end of a chain, at some moment of the search.
#[derive(Clone, Copy)]
pub enum Tail {
    At(Cursor, Newest),
    /// With the lowest number that a first version may have.
    Absent(u64),
}

/// Takes the index of a key, its tail, and its value if it has one and that was asked for.
pub type Reached<'a> = &'a mut dyn FnMut(usize, Tail, Option<&[u8]>);

struct Walk<'a> {
    index: usize,
    key: &'a [u8],
    hash: u64,
    /// The cursor that it starts from, until its first step is taken.
    cached: Option<Cursor>,
    step: Step,
    /// Whether to read the shortcut beside the record.
    is_behind: bool,
}

#[derive(Clone, Copy)]
enum Step {
    Read(Cursor),
    /// With the version before it, whose length is a guess at this one's.
    Follow(Next, Cursor),
    Shortcut,
    Server,
    Done,
}

impl Sep {
    pub(super) fn find_tails(&self, keys: &[&[u8]], whole: bool, reached: Reached) -> Result<()> {
        self.ground.board.check()?;
        let start = |(index, &key)| {
            let hash = self.ground.chunks.salt.hash(key);
            let cached = self.ground.cursors.get(hash);
            let step = cached.map_or(Step::Shortcut, Step::Read);
            Walk { index, key, hash, cached, step, is_behind: cached.is_none() }
        };
        let mut walks: Vec<_> = keys.iter().enumerate().map(start).collect();
        let (mut backoff, mut deadline) = (Backoff::new(Duration::MAX), None);
        loop {
            with_buffer(|buffer| self.read_round(&mut walks, whole, buffer, reached))?;
            if self.ask_server(&mut walks, reached)? {
                backoff.pause()?;
            }
            walks.retain(|walk| !matches!(walk.step, Step::Done));
            if walks.is_empty() {
                return Ok(());
            }
            if deadline.get_or_insert(Moment::after(self.ground.options.timeout)).has_passed() {
                return Err(error!(TimedOut, "the end of a key's chain cannot be found"));
            }
            self.ground.board.check()?;
        }
    }

    /// Where a walk's next record is, and how much of it to read.
    fn aim(&self, walk: &Walk, whole: bool) -> Result<Option<(&Chunk, Place, usize)>> {
        let place = match walk.step {
            Step::Read(cursor) => cursor.place,
            Step::Follow(next, before) => Place::at(next.address, before.place.len()),
            _ => return Ok(None),
        };
        let len = if whole { place.len() } else { (HEADER_LEN + walk.key.len()) as u64 };
        let aim = |chunk: &'_ Chunk| len.min(chunk.size - place.offset()) as usize;
        Ok(self.ground.chunks.find(place)?.map(|chunk| (chunk, place, aim(chunk))))
    }

    fn read_round(
        &self,
        walks: &mut [Walk],
        whole: bool,
        buffer: &mut Vec<u8>,
        reached: Reached,
    ) -> Result<()> {
        let (mut aims, mut total) = (Vec::with_capacity(walks.len()), 0);
        for walk in walks.iter() {
            let aim = self.aim(walk, whole)?;
            let len = aim.map_or(0, |aim| aim.2);
            aims.push((aim, len + if walk.is_behind { SHORTCUT_LEN } else { 0 }));
            total += len;
            if total > ROUND_BYTES {
                break;
            }
        }
        let (mut parts, mut batch) = (carve(buffer, aims.iter().map(|aim| aim.1)), Batch::new());
        for ((walk, (aim, _)), part) in walks.iter().zip(&aims).zip(&mut parts) {
            let (record, shortcut) = part.split_at_mut(aim.map_or(0, |aim| aim.2));
            if let Some((chunk, place, _)) = aim {
                self.supply.count_now_and_then(chunk.replicas[0].0);
                batch.read(chunk.primary(), place.offset(), record);
            }
            if walk.is_behind {
                batch.read(&self.ground.board.region, shortcut_of(walk.hash), shortcut);
            }
        }
        run(&mut batch, "read")?;
        for ((walk, (aim, _)), part) in walks.iter_mut().zip(&aims).zip(&parts) {
            let (record, shortcut) = part.split_at(aim.map_or(0, |aim| aim.2));
            let next = aim.and_then(|aim| self.look_at(walk, (aim.1, record), whole, reached));
            let shortcut = walk.is_behind.then(|| decode_shortcut(shortcut, walk.hash));
            (walk.step, walk.is_behind) = choose(walk, next, shortcut);
            walk.cached = None;
        }
        Ok(())
    }

    /// The step after a record, or `None` if that is no longer there.
    fn look_at(
        &self,
        walk: &Walk,
        (place, bytes): (Place, &[u8]),
        whole: bool,
        reached: Reached,
    ) -> Option<Step> {
        let salt = self.ground.chunks.salt;
        let is_meant = |(header, key): &(Header, &[u8])| match walk.step {
            _ if *key != walk.key => false,
            Step::Read(cursor) => header.id == cursor.id,
            Step::Follow(next, before) => {
                next.may_be(header.id) && header.stamp.1 == before.number + 1
            }
            _ => false,
        };
        let (header, _) = salt.header(place, bytes).filter(is_meant)?;
        let cursor =
            Cursor { place: header.place(place.address()), id: header.id, number: header.stamp.1 };
        let link = word(bytes, LINK);
        if link != self.links.open(cursor) {
            return Some(Step::Follow(Links::next(link)?, cursor));
        }
        let value = match whole && header.kind != Kind::Delete {
            true if header.len() > bytes.len() && place != cursor.place => {
                return Some(Step::Read(cursor));
            }
            true => Some(salt.value(&header, bytes)?),
            false => None,
        };
        if walk.cached != Some(cursor) {
            self.ground.cursors.set(walk.hash, cursor);
        }
        reached(walk.index, Tail::At(cursor, header.into()), value);
        Some(Step::Done)
    }

    /// Says whether any walk had to ask.
    fn ask_server(&self, walks: &mut [Walk], reached: Reached) -> Result<bool> {
        let is_lost = |walk: &&mut Walk| matches!(walk.step, Step::Server);
        let mut lost: Vec<_> = walks.iter_mut().filter(is_lost).collect();
        if lost.is_empty() {
            return Ok(false);
        }
        let keys: Vec<_> = lost.iter().map(|walk| walk.key).collect();
        let heads = self.supply.line.call((&Request::Look, &keys), |heads: Vec<Head>, _| {
            (heads.len() == keys.len()).then_some(heads).ok_or_else(nonsense)
        })?;
        for (walk, &head) in lost.iter_mut().zip(&heads) {
            walk.step = match head {
                Head::At(cursor) => Step::Read(cursor),
                Head::Absent(floor) => {
                    reached(walk.index, Tail::Absent(floor), None);
                    Step::Done
                }
            };
        }
        Ok(heads.iter().any(|head| matches!(head, Head::At(_))))
    }
}

/// A walk's next step, and whether to read its shortcut with that. `shortcut` is set if it has been read.
fn choose(walk: &Walk, next: Option<Step>, shortcut: Option<Option<Cursor>>) -> (Step, bool) {
    let (last, is_first) = (walk.step, walk.cached.is_some());
    let passed = match (last, next) {
        (_, Some(Step::Follow(_, before))) | (Step::Follow(_, before), _) => before.number + 1,
        (Step::Read(cursor), _) => cursor.number,
        _ => 0,
    };
    match (next, shortcut.map(|it| it.filter(|cursor| cursor.number > passed))) {
        (Some(step @ (Step::Done | Step::Read(_))), _) => (step, false),
        (_, Some(Some(cursor))) => (Step::Read(cursor), false),
        (Some(follow), _) => (follow, true),
        (None, None) if is_first => (Step::Shortcut, true),
        (None, _) => (Step::Server, false),
    }
}
