//! Locks, barriers and deaths.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arguments::{Seconds, within};
use crate::errors::raise;
use crate::handle::{Closable, Family, Handle, Held, Resource, closed, lock, object};
use crate::operation::{Coroutine, coroutine, helper};

impl Resource for yonder::Lock {
    const NAME: &str = "lock";
    const CLOSE_INTERRUPTS: bool = true;

    fn describe(&self) -> String {
        format!("{:?}", self.name())
    }
}

/// A named lock, which passes on when its holder dies. It is not reentrant.
///
/// `with` and `async with` take and release it. Waiters get it in the order of their coming.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Lock {
    held: Arc<Held<yonder::Lock>>,
    grants: Arc<Grants>,
    family: Arc<Family>,
}

/// What was taken through a handle, oldest first. Without this, a guard that the program doesn't
/// keep would release the lock at once.
struct Grants {
    lock: Arc<Held<yonder::Lock>>,
    taken: Mutex<VecDeque<Arc<Held<Grant>>>>,
}

impl Grants {
    fn oldest(&self) -> Option<Arc<Held<Grant>>> {
        let mut taken = lock(&self.taken);
        taken.retain(|grant| !grant.is_closed());
        taken.pop_front()
    }
}

impl Closable for Grants {
    /// The handle goes first, so that none of its own waiters keeps what is released here.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let closed = self.lock.close(py);
        let grants = std::iter::from_fn(|| self.oldest());
        grants.map(|grant| grant.close(py)).fold(closed, PyResult::and)
    }

    fn is_closed(&self) -> bool {
        self.lock.is_closed()
    }

    fn describe(&self) -> Option<String> {
        self.lock.describe()
    }
}

impl Lock {
    pub fn new(py: Python<'_>, family: &Arc<Family>, lock: yonder::Lock) -> PyResult<Py<Self>> {
        let held = family.adopt(py, lock)?;
        let grants = Arc::new(Grants { lock: held.clone(), taken: Mutex::default() });
        object(py, grants.clone(), Self { held, grants, family: family.clone() })
    }

    fn guard(&self, py: Python<'_>, guard: yonder::LockGuard) -> PyResult<Py<LockGuard>> {
        let fencing_number = guard.fencing_number();
        let dead_holder = guard.dead_holder().map(|client| client.to_string());
        let held = self.family.adopt(py, Grant(Mutex::new(Some(guard))))?;
        if self.held.is_closed() || held.is_closed() {
            return held.close(py).and_then(|()| Err(closed::<yonder::Lock>()));
        }
        let mut taken = lock(&self.grants.taken);
        taken.retain(|grant| !grant.is_closed());
        taken.push_back(held.clone());
        drop(taken);
        object(py, held.clone(), LockGuard { held, fencing_number, dead_holder })
    }
}

#[pymethods]
impl Lock {
    /// Its name.
    #[getter]
    fn name(&self) -> PyResult<String> {
        self.held.with(|lock| lock.name().into())
    }

    /// The daemon that it lives on.
    #[getter]
    fn home(&self) -> PyResult<String> {
        self.held.with(|lock| lock.home())
    }

    /// Takes the lock, or raises TimedOutError. A wait that fails leaves no trace.
    #[pyo3(signature = (timeout = None))]
    fn acquire(&self, py: Python<'_>, timeout: Option<Seconds>) -> PyResult<Py<LockGuard>> {
        let acquire =
            |it: &_| within(it, timeout, yonder::Lock::with_timeout, yonder::Lock::acquire);
        self.guard(py, self.held.wait(py, acquire)?)
    }

    /// Takes the lock if it is free, and otherwise returns None.
    fn try_acquire(&self, py: Python<'_>) -> PyResult<Option<Py<LockGuard>>> {
        let guard = self.held.wait(py, yonder::Lock::try_acquire)?;
        guard.map(|guard| self.guard(py, guard)).transpose()
    }

    /// Releases the lock, which must have been taken through this handle.
    fn release(&self, py: Python<'_>) -> PyResult<()> {
        let name = self.name()?;
        let not_held = || raise("NotHolder", format!("this handle does not hold lock {name:?}"));
        self.grants.oldest().ok_or_else(not_held)?.close(py)
    }

    /// `acquire` as a coroutine. Cancelling it leaves no trace.
    #[pyo3(signature = (timeout = None))]
    fn acquire_async<'py>(this: &Bound<'py, Self>, timeout: Option<f64>) -> Coroutine<'py> {
        let undo = this.py().get_type::<LockGuard>().getattr("release")?;
        helper(this.py(), "undoable", (this.getattr("acquire")?, timeout, undo))
    }

    /// `release` as a coroutine.
    fn release_async<'py>(this: &Bound<'py, Self>) -> Coroutine<'py> {
        helper(this.py(), "to_thread", (this.getattr("release")?,))
    }

    /// How many wait for it at this moment.
    fn waiting(&self, py: Python<'_>) -> PyResult<usize> {
        self.held.wait(py, yonder::Lock::waiting)
    }

    fn __enter__(&self, py: Python<'_>) -> PyResult<Py<LockGuard>> {
        self.acquire(py, None)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        if self.held.is_closed() { Ok(()) } else { self.release(py) }
    }

    fn __aenter__<'py>(this: &Bound<'py, Self>) -> Coroutine<'py> {
        Self::acquire_async(this, None)
    }

    #[pyo3(signature = (*_exception))]
    fn __aexit__<'py>(this: &Bound<'py, Self>, _exception: &Bound<'_, PyTuple>) -> Coroutine<'py> {
        helper(this.py(), "to_thread", (this.getattr("__exit__")?,))
    }
}

struct Grant(Mutex<Option<yonder::LockGuard>>);

impl Resource for Grant {
    const NAME: &str = "guard";

    fn close(&self) -> yonder::Result<()> {
        let guard = lock(&self.0).take();
        guard.map_or(Ok(()), yonder::LockGuard::release)
    }
}

/// One holding of a lock. Closing it releases the lock.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct LockGuard {
    held: Arc<Held<Grant>>,
    /// A number that is higher than that of every earlier grant of this lock.
    #[pyo3(get)]
    fencing_number: u64,
    /// The id of the last holder if it died with the lock, and otherwise None. It has been fenced.
    #[pyo3(get)]
    dead_holder: Option<String>,
}

#[pymethods]
impl LockGuard {
    /// Releases the lock. Unlike `close`, it fails if that has been done.
    fn release(&self, py: Python<'_>) -> PyResult<()> {
        self.held.check()?;
        self.held.close(py)
    }
}

impl Resource for yonder::Barrier {
    const NAME: &str = "barrier";
    const CLOSE_INTERRUPTS: bool = true;

    fn describe(&self) -> String {
        format!("{:?} of {} parties", self.name(), self.parties())
    }
}

/// One party of a named barrier. If it closes, the others' present or next wait fails once.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Barrier(pub Arc<Held<yonder::Barrier>>);

#[pymethods]
impl Barrier {
    /// Its name.
    #[getter]
    fn name(&self) -> PyResult<String> {
        self.0.with(|barrier| barrier.name().into())
    }

    /// How many must wait before all go on.
    #[getter]
    fn parties(&self) -> PyResult<u32> {
        self.0.with(|barrier| barrier.parties())
    }

    /// Waits until all parties do, and returns the number of the round, from 0.
    #[pyo3(signature = (timeout = None))]
    fn wait(&self, py: Python<'_>, timeout: Option<Seconds>) -> PyResult<u64> {
        let limit = yonder::Barrier::with_timeout;
        self.0.wait(py, |barrier| within(barrier, timeout, limit, yonder::Barrier::wait))
    }

    /// `wait` as a coroutine. One that is cancelled no longer counts, unless its round has just ended.
    #[pyo3(signature = (timeout = None))]
    fn wait_async<'py>(this: &Bound<'py, Self>, timeout: Option<f64>) -> Coroutine<'py> {
        helper(this.py(), "to_thread", (this.getattr("wait")?, timeout))
    }

    /// How many parties wait at this moment.
    fn waiting(&self, py: Python<'_>) -> PyResult<usize> {
        self.0.wait(py, yonder::Barrier::waiting)
    }
}

pub struct Watched {
    death: yonder::Death,
    /// The client that watches, since each task that waits needs a future of its own.
    watcher: yonder::Client,
    /// Those tasks, until this is closed. It is locked without the GIL, but never once inherited.
    tasks: Mutex<Option<Vec<Weak<Waker>>>>,
}

impl Watched {
    pub fn new(watcher: &yonder::Client, other: yonder::ClientId) -> yonder::Result<Self> {
        let tasks = Mutex::new(Some(vec![]));
        Ok(Self { death: watcher.watch(other)?, watcher: watcher.clone(), tasks })
    }

    /// Has closing wake a task for as long as the result is kept. `None` if it is closed already.
    fn enlist(&self, waker: &Waker) -> Option<Arc<Waker>> {
        let (mut tasks, task) = (lock(&self.tasks), Arc::new(waker.clone()));
        let tasks = tasks.as_mut()?;
        tasks.retain(|task| task.strong_count() > 0);
        tasks.push(Arc::downgrade(&task));
        Some(task)
    }

    /// False if this was closed first.
    async fn happens(&self) -> yonder::Result<bool> {
        if self.death.has_happened() {
            return Ok(true);
        }
        let (mut death, mut enlisted) = (self.watcher.watch(self.death.client())?, None);
        poll_fn(|context| {
            enlisted = self.enlist(context.waker());
            match enlisted {
                Some(_) => Pin::new(&mut death).poll(context).map_ok(|()| true),
                None => Poll::Ready(Ok(false)),
            }
        })
        .await
    }
}

impl Resource for Watched {
    const NAME: &str = "watch";
    const CLOSE_INTERRUPTS: bool = true;

    fn describe(&self) -> String {
        format!("of {}", self.death.client())
    }

    fn close(&self) -> yonder::Result<()> {
        let tasks = lock(&self.tasks).take().unwrap_or_default();
        tasks.iter().filter_map(Weak::upgrade).for_each(|task| task.wake_by_ref());
        Ok(())
    }
}

/// The end of a client: it is closed, killed or fenced, or its node goes down.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Death(pub Arc<Held<Watched>>);

#[pymethods]
impl Death {
    /// The id of the client that is watched.
    #[getter]
    fn client(&self) -> PyResult<String> {
        self.0.with(|watched| watched.death.client().to_string())
    }

    /// Whether it is known to have ended.
    #[getter]
    fn has_happened(&self) -> PyResult<bool> {
        self.0.with(|watched| watched.death.has_happened())
    }

    /// Waits until it has ended. There is no timeout by default.
    #[pyo3(signature = (timeout = None))]
    fn wait(&self, py: Python<'_>, timeout: Option<Seconds>) -> PyResult<()> {
        let timeout = timeout.map_or(std::time::Duration::MAX, |timeout| timeout.0);
        self.0.wait(py, |watched| watched.death.wait_within(timeout))
    }

    /// `wait` as a coroutine, with no timeout.
    fn wait_async<'py>(&self, py: Python<'py>) -> Coroutine<'py> {
        let (watched, held) = (self.0.get()?, self.0.clone());
        coroutine(py, async move { watched.happens().await }, move |py, has_happened| {
            // Until here its client can close it, even if the program has dropped it.
            drop(held);
            has_happened.then(|| py.None()).ok_or_else(closed::<Watched>)
        })
    }
}
