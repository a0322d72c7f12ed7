//! Writing through the redo copy, for many keys at once.

use yonder::{Batch, Result, error};

use super::Direct;
use super::board::{CHECK, COMMITTED, LONGEST_PROBE, REDO};
use super::locks::Held;
use crate::change::{Attempt, Change, Newest, Outcome};
use crate::chunks::{Write, run};
use crate::moment::Moment;
use crate::place::{Place, room_for};
use crate::record::{Draft, HEADER_LEN, ID, Kind, SEAL};

/// A record on its way into an entry's two spaces.
struct Job<'a> {
    held: &'a Held,
    draft: Draft<'a>,
    committed: Place,
    redo: Place,
}

impl Direct {
    pub(super) fn change_all(&self, changes: &mut [Change]) -> Result<()> {
        let (deadline, mut may_guess) = (Moment::after(self.ground.options.timeout), true);
        while changes.iter().any(Change::is_open) {
            self.ground.board.check()?;
            let (mut open, mut wanted) = (vec![], vec![]);
            for change in changes.iter_mut().filter(|change| change.is_open()) {
                if let Some(index) = self.index_of(change, may_guess)? {
                    wanted.push((index, 0));
                    open.push(change);
                }
            }
            may_guess = false;
            // It waits with no lock held, so there is no deadlock.
            if let Some(taken) = self.change_unlocked(open, &wanted)? {
                self.outwait(taken, deadline)?;
            }
        }
        Ok(())
    }

    /// `None` if the change has ended for want of an entry.
    fn index_of(&self, change: &mut Change, may_guess: bool) -> Result<Option<u64>> {
        let hash = self.hashes(change.key).0;
        let guess = self.ground.cursors.get(hash).map(|cursor| cursor.number);
        if let Some(index) =
            guess.filter(|&it| may_guess && it < self.layout.entries + LONGEST_PROBE)
        {
            return Ok(Some(index));
        }
        let may_add = change.progress.kind != Kind::Delete;
        match self.probe(hash, may_add)? {
            None if may_add => Err(self.want_room(change, 1)),
            None => {
                change.consider(None, self.ground.chunks.epoch);
                Ok(None)
            }
            found => Ok(found),
        }
    }

    fn want_room(&self, change: &mut Change, len: u64) -> yonder::Error {
        let epoch = self.ground.chunks.epoch;
        self.ask_for_room(len, *change.asked_in.get_or_insert(epoch) != epoch)
    }

    /// Makes the changes whose locks are free. Returns an entry that was not, with its holder.
    fn change_unlocked(
        &self,
        open: Vec<&mut Change>,
        wanted: &[(u64, u64)],
    ) -> Result<Option<(u64, u64)>> {
        if open.is_empty() {
            return Ok(None);
        }
        let locks = self.try_locks(wanted)?;
        let taken =
            wanted.iter().zip(&locks).find_map(|(it, lock)| Some((it.0, *lock.as_ref().err()?)));
        let (mut ready, mut jobs, mut refusal) = (vec![], vec![], Ok(()));
        for (change, held) in
            open.into_iter().zip(&locks).filter_map(|it| Some((it.0, it.1.as_ref().ok()?)))
        {
            match self.prepare(change, held)? {
                Some(Ok(job)) => {
                    jobs.push(job);
                    ready.push(change);
                }
                Some(Err(cause)) => refusal = Err(cause),
                None => {}
            }
        }
        for (change, job) in ready.iter_mut().zip(&jobs) {
            let (stamp, replaces) = (job.draft.stamp, job.draft.kind == Kind::Delete);
            change.progress.attempt =
                Some(Attempt { stamp, was_newest: true, replaces, has_lost: false });
        }
        self.publish(&jobs)?;
        ready.iter_mut().for_each(|change| change.progress.outcome = Some(Outcome::Done));
        if locks.iter().any(Result::is_ok) {
            self.unlock(locks.iter().flatten().map(|held| held.index))?;
        }
        refusal.map(|()| taken)
    }

    /// `None` if there is nothing to write under this lock. The inner error leaves the session sound.
    fn prepare<'a, 'c: 'a>(
        &self,
        change: &mut Change<'c>,
        held: &'a Held,
    ) -> Result<Option<Result<Job<'a>>>> {
        let (hash, check) = self.hashes(change.key);
        if held.entry.hash != hash {
            return Ok(None);
        } else if ![0, check].contains(&held.entry.check) {
            // The next epoch has other hashes.
            return Ok(Some(Err(self.want_room(change, 1))));
        } else if !change.is_blind() {
            change
                .consider(self.newest(held.entry.committed, change.key)?, self.ground.chunks.epoch);
        }
        if !change.is_open() {
            return Ok(None);
        }
        let draft = change.draft((self.ground.chunks.epoch, held.number));
        let job = self.job(held, draft)?;
        Ok(Some(job.ok_or_else(|| self.want_room(change, 2 * room_for(draft.len())))))
    }

    fn newest(&self, committed: Place, key: &[u8]) -> Result<Option<Newest>> {
        if committed.len() == 0 {
            return Ok(None);
        }
        let bytes = self.ground.chunks.read(committed, (HEADER_LEN + key.len()) as u64)?;
        let header = self.ground.chunks.salt.header(committed, &bytes);
        Ok(Some(header.ok_or_else(|| error!(Io, "a record has been damaged in memory"))?.0.into()))
    }

    /// `None` if there is no room.
    fn job<'a>(&self, held: &'a Held, draft: Draft<'a>) -> Result<Option<Job<'a>>> {
        let len = room_for(draft.len());
        let fitting =
            |now: Place| if now.len() >= len { Ok(Some(now)) } else { self.take_space(len) };
        let Some(redo) = fitting(held.entry.redo)? else { return Ok(None) };
        Ok(fitting(held.entry.committed)?.map(|committed| Job { held, draft, committed, redo }))
    }

    /// Finishes the work of a holder that has been fenced. If its redo copy is not whole, it has not
    /// touched the committed space.
    pub(super) fn replay(&self, held: &Held) -> Result<()> {
        let (salt, place) = (self.ground.chunks.salt, held.entry.redo);
        let bytes = self.read_space(place)?;
        let Some((header, key)) = salt.header(place, &bytes) else { return Ok(()) };
        let Some(value) = salt.value(&header, &bytes) else { return Ok(()) };
        let draft = Draft { id: header.id, stamp: header.stamp, kind: header.kind, key, value };
        // The lock then stays held, so that nothing is lost.
        let full = || crate::chunks::broken(self.ask_for_room(room_for(draft.len()), false));
        self.publish(&[self.job(held, draft)?.ok_or_else(full)?])
    }

    fn publish(&self, jobs: &[Job]) -> Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        self.fill(jobs, REDO, "redo")?;
        // Or a reader that remembers the old space would see the old value after another has seen the new.
        let outgrown = jobs
            .iter()
            .filter(|job| ![job.committed, Place::default()].contains(&job.held.entry.committed));
        let erased: Vec<Write> =
            outgrown.map(|job| (job.held.entry.committed, ID, &[0; 8][..])).collect();
        self.ground.chunks.store(&erased, "erase")?;
        self.fill(jobs, COMMITTED, "commit")?;
        for job in jobs {
            self.remember(
                job.held.index,
                &super::Entry { committed: job.committed, ..job.held.entry },
            );
        }
        Ok(())
    }

    /// Writes and persists each job's record in one of its spaces, and points the entry there.
    fn fill(&self, jobs: &[Job], space: u64, step: &'static str) -> Result<()> {
        let (chunks, board) = (&self.ground.chunks, &self.ground.board.region);
        let encode = |job: &Job| {
            let (place, mut record) =
                (if space == REDO { job.redo } else { job.committed }, vec![]);
            chunks.salt.encode(&mut record, (place, 0), job.draft);
            if space == COMMITTED {
                let seal = chunks.salt.seal(place, job.draft.id).to_le_bytes();
                record[SEAL as usize..][..8].copy_from_slice(&seal);
            }
            (place, record, [place.0, self.hashes(job.draft.key).1].map(u64::to_le_bytes))
        };
        let records: Vec<_> = jobs.iter().map(encode).collect();
        let writes: Vec<Write> = records.iter().map(|it| (it.0, 0, &it.1[..])).collect();
        let mut batch = Batch::new();
        chunks.write(&mut batch, &writes)?;
        for (Job { held, .. }, (place, _, [pointer, check])) in jobs.iter().zip(&records) {
            let at = self.layout.entry(held.index);
            if *place != if space == REDO { held.entry.redo } else { held.entry.committed } {
                batch.write(board, at + space, pointer).write(board, at + CHECK, check);
            }
        }
        run(&mut batch, step)?;
        chunks.persist(&writes)
    }
}
