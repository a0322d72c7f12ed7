//! Extending chains: write, persist, and compare-and-swap, for many keys at once.

use yonder::{Batch, BufferBatch, Result, error};

use super::Sep;
use super::chain::{Links, encode_shortcut, shortcut_of};
use super::walk::Tail;
use crate::change::{Attempt, Change, Outcome};
use crate::chunks::{Write, run};
use crate::cursors::Cursor;
use crate::moment::Moment;
use crate::place::room_for;
use crate::record::{HEADER_LEN, Kind, LINK, word};
use crate::wire::{Size, Version};

/// One try at one change.
struct Try {
    index: usize,
    hash: u64,
    /// The version to follow, if there is one.
    base: Option<Cursor>,
    /// Whether that is only remembered, and has yet to be seen as the tail of this key.
    is_guess: bool,
    replaces: bool,
    new: Cursor,
    record: Vec<u8>,
    has_won: bool,
}

impl Sep {
    pub(super) fn commit_all(&self, changes: &mut [Change]) -> Result<()> {
        let (mut may_guess, mut deadline) = (true, None);
        loop {
            let mut tries = self.plan(changes, std::mem::take(&mut may_guess))?;
            self.draft(changes, &mut tries)?;
            self.write(changes, &mut tries)?;
            self.link(changes, &mut tries)?;
            self.conclude(changes, &tries);
            if !changes.iter().any(Change::is_open) {
                return Ok(());
            }
            if deadline.get_or_insert(Moment::after(self.ground.options.timeout)).has_passed() {
                return Err(error!(TimedOut, "other writers of the key keep winning"));
            }
        }
    }

    /// Finds what each open change is to follow.
    fn plan(&self, changes: &mut [Change], may_guess: bool) -> Result<Vec<Try>> {
        let (mut tries, mut unknown) = (Vec::with_capacity(changes.len()), vec![]);
        let start = |index, hash, base: Option<Cursor>, number| {
            let (new, record) = (Cursor { number, ..Cursor::default() }, vec![]);
            Try { index, hash, base, is_guess: false, replaces: false, new, record, has_won: false }
        };
        for (index, change) in changes.iter().enumerate().filter(|it| it.1.is_open()) {
            let hash = self.ground.chunks.salt.hash(change.key);
            match self.ground.cursors.get(hash).filter(|_| may_guess && change.is_blind()) {
                Some(base) => tries.push(Try {
                    is_guess: true,
                    ..start(index, hash, Some(base), base.number + 1)
                }),
                None => unknown.push((index, hash)),
            }
        }
        if unknown.is_empty() {
            return self.ground.board.check().map(|()| tries);
        }
        let keys: Vec<_> = unknown.iter().map(|it| changes[it.0].key).collect();
        self.find_tails(&keys, false, &mut |found, tail, _| {
            let (index, hash) = unknown[found];
            let (base, newest, number) = match tail {
                Tail::At(base, newest) => (Some(base), Some(newest), base.number + 1),
                Tail::Absent(floor) => (None, None, floor),
            };
            let change = &mut changes[index];
            change.consider(newest, self.links.0);
            let replaces = newest.is_some_and(|newest| !newest.is_deleted());
            tries.extend(
                change.is_open().then(|| Try { replaces, ..start(index, hash, base, number) }),
            );
        })?;
        Ok(tries)
    }

    fn draft(&self, changes: &[Change], tries: &mut [Try]) -> Result<()> {
        let size = |change: &Change| Size {
            len: room_for(change.len()),
            is_for_deletion: change.progress.kind == Kind::Delete,
        };
        let places = self.supply.take(tries.iter().map(|it| size(&changes[it.index])))?;
        for (it, place) in tries.iter_mut().zip(places) {
            let draft = changes[it.index].draft((self.links.0, it.new.number));
            (it.new.place, it.new.id) = (place, draft.id);
            self.ground.chunks.salt.encode(&mut it.record, (place, self.links.open(it.new)), draft);
        }
        Ok(())
    }

    /// Writes the records and persists them. A guess is checked in the same round trip, and if it is
    /// wrong its record goes no further.
    fn write(&self, changes: &mut [Change], tries: &mut Vec<Try>) -> Result<()> {
        let chunks = &self.ground.chunks;
        let guessed = |it: &Try| it.base.filter(|_| it.is_guess);
        let len = |it: &Try| {
            guessed(it).map_or(0, |base| {
                (HEADER_LEN + changes[it.index].key.len()).min(base.place.len() as usize)
            })
        };
        let mut bases: Vec<_> = tries.iter().map(|it| vec![0; len(it)]).collect();
        let mut batch = Batch::new();
        chunks.write(&mut batch, &records(tries))?;
        for (it, bytes) in tries.iter().zip(&mut bases) {
            if let Some(base) = guessed(it) {
                batch.read(chunks.of(base.place)?.primary(), base.place.offset(), bytes);
            }
        }
        let outcome = if tries.is_empty() { Ok(()) } else { run(&mut batch, "write") };
        if outcome.as_ref().err().is_none_or(yonder::Error::may_have_happened) {
            tries.iter().for_each(|it| self.note_attempt(&mut changes[it.index], it));
        }
        outcome?;
        let mut bases = bases.into_iter();
        tries.retain_mut(|it| {
            let (change, bytes) = (&mut changes[it.index], bases.next().unwrap_or_default());
            let is_sound = !it.is_guess || self.confirm(it, change.key, &bytes);
            self.note_attempt(change, it);
            if !is_sound {
                self.give_up(change, it);
            }
            is_sound
        });
        chunks.persist(&records(tries))?;
        // So any later recovery finds the records, whatever becomes of the links.
        self.ground.board.check()
    }

    /// Whether a guess is the tail of the key's chain.
    fn confirm(&self, it: &mut Try, key: &[u8], bytes: &[u8]) -> bool {
        let Some(base) = it.base else { return false };
        let found = self.ground.chunks.salt.header(base.place, bytes).filter(|(header, found)| {
            (header.id, header.stamp.1, *found) == (base.id, base.number, key)
                && word(bytes, LINK) == self.links.open(base)
        });
        found
            .inspect(|(header, _)| {
                (it.is_guess, it.replaces) = (false, header.kind != Kind::Delete)
            })
            .is_some()
    }

    fn note_attempt(&self, change: &mut Change, it: &Try) {
        let (stamp, was_newest) = ((self.links.0, it.new.number), !it.is_guess);
        change.progress.attempt =
            Some(Attempt { stamp, was_newest, replaces: it.replaces, has_lost: false });
    }

    /// A place is written once: a recovery may have adopted what is in it.
    fn give_up(&self, change: &mut Change, it: &Try) {
        change.progress.attempt.iter_mut().for_each(|attempt| attempt.has_lost = true);
        self.supply.spend(it.new.place);
    }

    fn link(&self, changes: &[Change], tries: &mut [Try]) -> Result<()> {
        let (mut formers, mut batch) = (vec![0; tries.len()], Batch::new());
        for (it, former) in tries.iter().zip(&mut formers) {
            if let Some(base) = it.base {
                let (region, offset) =
                    (self.ground.chunks.of(base.place)?.primary(), base.place.offset());
                batch.compare_swap(
                    region,
                    offset + LINK,
                    self.links.open(base),
                    Links::to(it.new),
                    former,
                );
            }
        }
        if tries.iter().any(|it| it.base.is_some()) {
            run(&mut batch, "link")?;
        }
        for (it, former) in tries.iter_mut().zip(formers) {
            it.has_won = it.base.is_some_and(|base| former == self.links.open(base));
        }
        let mut firsts: Vec<_> = tries.iter_mut().filter(|it| it.base.is_none()).collect();
        if !firsts.is_empty() {
            let versions = firsts.iter().map(|it| version(&changes[it.index], it));
            // The other tries have not been concluded, so the session cannot go on.
            let started = self.supply.start_chains(versions).map_err(crate::chunks::broken)?;
            firsts.iter_mut().zip(started).for_each(|(it, has_won)| it.has_won = has_won);
        }
        Ok(())
    }

    fn conclude(&self, changes: &mut [Change], tries: &[Try]) {
        let (mut shortcuts, mut batch) = (vec![], BufferBatch::new());
        for it in tries {
            let change = &mut changes[it.index];
            if !it.has_won {
                self.give_up(change, it);
                continue;
            }
            change.progress.outcome = Some(Outcome::Done);
            self.ground.cursors.set(it.hash, it.new);
            if it.base.is_some() {
                self.supply.report(version(change, it));
            }
            let range = encode_shortcut(&mut shortcuts, it.hash, it.new);
            batch.write(&self.ground.board.region, shortcut_of(it.hash), range);
        }
        if !shortcuts.is_empty() {
            // Nothing relies on shortcuts, so nobody waits for them.
            drop(batch.start(shortcuts));
        }
    }
}

fn records(tries: &[Try]) -> Vec<Write<'_>> {
    tries.iter().map(|it| (it.new.place, 0, &it.record[..])).collect()
}

fn version<'a>(change: &Change<'a>, it: &Try) -> (&'a [u8], Version) {
    let is_deleted = change.progress.kind == Kind::Delete;
    (change.key, Version { cursor: it.new, is_deleted, is_first: it.base.is_none() })
}
