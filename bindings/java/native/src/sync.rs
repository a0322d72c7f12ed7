//! Locks and barriers.

use yonder::{Barrier, Client, Lock, LockGuard};

use crate::fields::{Fields, fields};
use crate::glue::Result;
use crate::handles::{Held, timed_objects};

timed_objects!(Lock = "lock", Barrier = "barrier");

/// Java's guard is only a number, so that its collection releases nothing.
/// A handle that was closed during the wait releases the lock as this call returns.
fn keep(lock: &Held<Lock>, guard: LockGuard) -> Result<Fields> {
    lock.check_open()?;
    Ok(fields![guard.dead_holder(), guard.keep()])
}

natives! {
    fn openLock(_, client: Held<Client>, name: String) -> i64 {
        client.family().issue(client.lock(&name)?)
    }

    fn acquire(env, lock: Held<Lock>) -> Fields {
        keep(&lock, lock.awaited(env).acquire()?)
    }

    fn tryAcquire(_, lock: Held<Lock>) -> Option<Fields> {
        lock.try_acquire()?.map(|guard| keep(&lock, guard)).transpose()
    }

    fn unlock(env, lock: Held<Lock>, fencing_number: i64) -> () {
        env.is_patient.set(true);
        Ok(lock.release(fencing_number as u64)?)
    }

    fn lockWaiting(_, lock: Held<Lock>) -> u64 {
        Ok(lock.waiting()? as u64)
    }

    fn lockHome(_, lock: Held<Lock>) -> Fields {
        Ok(fields![lock.home()])
    }

    fn joinBarrier(_, client: Held<Client>, name: String, parties: u64) -> i64 {
        client.family().issue(client.barrier(&name, parties as u32)?)
    }

    fn awaitBarrier(env, barrier: Held<Barrier>) -> u64 {
        Ok(barrier.awaited(env).wait()?)
    }

    fn barrierWaiting(_, barrier: Held<Barrier>) -> u64 {
        Ok(barrier.waiting()? as u64)
    }
}
