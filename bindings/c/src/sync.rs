//! Deaths, fences, locks and barriers.

use yonder::{ClientId, LockGuard};

use crate::arguments::{Out, Text, timeout};
use crate::client::yonder_client_id_t;
use crate::error::{self, Error, Result, yonder_status_t};
use crate::handle::{
    Handle, yonder_barrier_t, yonder_client_t, yonder_guard_t, yonder_lock_t, yonder_pending_t,
};
use crate::pending::{Work, start};

impl yonder_guard_t {
    fn new(guard: LockGuard) -> Result<Self> {
        let (fencing_number, dead_holder) = (guard.fencing_number(), guard.dead_holder());
        Ok(Self {
            id: Self::issue(guard)?,
            fencing_number,
            holder_died: dead_holder.is_some(),
            dead_holder: dead_holder.map(Into::into).unwrap_or_default(),
        })
    }
}

/// Starts an operation that ends when another client does: it is closed, killed or fenced, or its
/// node goes down. `yonder_wait` has the watching client's timeout, and `yonder_test` none.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_watch(
    client: yonder_client_t,
    other: yonder_client_id_t,
    pending: Out<yonder_pending_t>,
) -> yonder_status_t {
    start(pending, || Ok(Work::Death(client.get()?.watch(ClientId::from_bytes(other.bytes))?)))
}

/// Ends a client of this tenant, and returns once none of its operations can take effect.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_fence(
    client: yonder_client_t,
    other: yonder_client_id_t,
) -> yonder_status_t {
    error::guard(|| Ok(client.get()?.fence(ClientId::from_bytes(other.bytes))?))
}

/// Opens a named lock of this tenant, without taking it.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_lock_open(
    client: yonder_client_t,
    name: Text,
    lock: Out<yonder_lock_t>,
) -> yonder_status_t {
    error::guard(|| {
        lock.fill("lock", || {
            Ok(yonder_lock_t { id: yonder_lock_t::issue(client.get()?.lock(name.get("name")?)?)? })
        })
    })
}

/// Takes a lock. Waiters get it in the order of their coming, and it is not reentrant.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_lock_acquire(
    lock: yonder_lock_t,
    timeout_us: i64,
    guard: Out<yonder_guard_t>,
) -> yonder_status_t {
    error::guard(|| {
        guard.fill("guard", || {
            let lock = lock.get()?;
            let retimed = timeout(timeout_us)?.map(|limit| lock.with_timeout(limit));
            yonder_guard_t::new(retimed.as_ref().unwrap_or(&lock).acquire()?)
        })
    })
}

/// Takes a lock if it is free, or returns `YONDER_NOT_READY`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_lock_try_acquire(
    lock: yonder_lock_t,
    guard: Out<yonder_guard_t>,
) -> yonder_status_t {
    let acquire = || yonder_guard_t::new(lock.get()?.try_acquire()?.ok_or(Error::NotReady)?);
    error::guard(|| guard.fill("guard", acquire))
}

/// Releases a lock and closes its guard. If this times out, the release goes on in the background.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_guard_release(guard: yonder_guard_t) -> yonder_status_t {
    error::guard(|| Ok(guard.take()?.release()?))
}

/// How many wait for a lock at this moment.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_lock_waiting(lock: yonder_lock_t, count: Out<usize>) -> yonder_status_t {
    error::guard(|| count.fill("count", || Ok(lock.get()?.waiting()?)))
}

/// Closes a handle. A guard that came of it still holds the lock.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_lock_close(lock: yonder_lock_t) -> yonder_status_t {
    error::guard(|| lock.close())
}

/// Joins a named barrier as one of its `parties`, which all must give the same count.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_barrier_open(
    client: yonder_client_t,
    name: Text,
    parties: u32,
    barrier: Out<yonder_barrier_t>,
) -> yonder_status_t {
    error::guard(|| {
        barrier.fill("barrier", || {
            let barrier = client.get()?.barrier(name.get("name")?, parties)?;
            Ok(yonder_barrier_t { id: yonder_barrier_t::issue(barrier)? })
        })
    })
}

/// Waits until all parties do. `round` gets the number of the round, from 0, and may be NULL. If a
/// party dies or leaves, each other's wait fails once with `YONDER_MEMBER_LOST`.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_barrier_wait(
    barrier: yonder_barrier_t,
    timeout_us: i64,
    round: Out<u64>,
) -> yonder_status_t {
    error::guard(|| {
        let barrier = barrier.get()?;
        let retimed = timeout(timeout_us)?.map(|limit| barrier.with_timeout(limit));
        round.set(retimed.as_ref().unwrap_or(&barrier).wait()?);
        Ok(())
    })
}

/// How many parties wait at this moment.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_barrier_waiting(
    barrier: yonder_barrier_t,
    count: Out<usize>,
) -> yonder_status_t {
    error::guard(|| count.fill("count", || Ok(barrier.get()?.waiting()?)))
}

/// Leaves a barrier, once no thread waits through this handle.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_barrier_close(barrier: yonder_barrier_t) -> yonder_status_t {
    error::guard(|| barrier.close())
}
