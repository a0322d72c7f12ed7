//! A shared, atomic log.

use std::sync::{Arc, Mutex, TryLockError};
use std::time::Duration;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use yonder::ErrorKind;
use yonder_log::Reader;

use crate::arguments::{Seconds, Size, within};
use crate::handle::{Family, Handle, Held, Resource, lock};
use crate::operation::{Coroutine, helper};
use crate::view::copy_of;

type Object<'a, 'py> = &'a Bound<'py, PyAny>;

impl Resource for yonder_log::Log {
    const NAME: &str = "log";

    fn describe(&self) -> String {
        format!("{:?}", self.name())
    }
}

impl Resource for Mutex<Reader> {
    const NAME: &str = "log reader";
    const CLOSE_INTERRUPTS: bool = true;
}

/// A log that many processes commit to and read in one order. Entries are contiguous buffers, or
/// str, which is sent as UTF-8. A `timeout` limits the wait for room in a full log.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Log {
    held: Arc<Held<yonder_log::Log>>,
    family: Arc<Family>,
}

impl Log {
    pub fn new(py: Python<'_>, family: &Arc<Family>, log: yonder_log::Log) -> PyResult<Py<Self>> {
        family.object(py, log, |held| Self { held, family: family.clone() })
    }

    fn entry_of(&self, entry: Object) -> PyResult<Vec<u8>> {
        copy_of(entry, "log entry", self.held.with(|log| log.max_entry_len())?)
    }

    fn entries_of(&self, entries: Object) -> PyResult<Vec<Vec<u8>>> {
        // Each character would pass for an entry.
        if entries.is_instance_of::<PyString>() || entries.is_instance_of::<PyBytes>() {
            return Err(PyTypeError::new_err(
                "a transaction is an iterable of entries, not one entry",
            ));
        }
        entries.try_iter()?.map(|entry| self.entry_of(&entry?)).collect()
    }

    fn wait<T: Send>(
        &self,
        py: Python<'_>,
        timeout: Option<Seconds>,
        work: impl FnOnce(&yonder_log::Log) -> yonder::Result<T> + Send,
    ) -> PyResult<T> {
        self.held.wait(py, |log| within(log, timeout, yonder_log::Log::with_timeout, work))
    }
}

#[pymethods]
impl Log {
    /// Its name.
    #[getter]
    fn name(&self) -> PyResult<String> {
        self.held.with(|log| log.name().into())
    }

    /// The bytes that it has for entries and their framing.
    #[getter]
    fn size(&self) -> PyResult<u64> {
        self.held.with(|log| log.size())
    }

    /// The longest entry. It also limits a transaction, in which each further entry counts 4 bytes more.
    #[getter]
    fn max_entry_len(&self) -> PyResult<usize> {
        self.held.with(|log| log.max_entry_len())
    }

    /// The position up to which it has been trimmed.
    fn head(&self, py: Python<'_>) -> PyResult<u64> {
        self.held.wait(py, yonder_log::Log::head)
    }

    /// The position after the last entry.
    fn tail(&self, py: Python<'_>) -> PyResult<u64> {
        self.held.wait(py, yonder_log::Log::tail)
    }

    /// Commits one entry, and returns its position.
    #[pyo3(signature = (entry, *, timeout = None))]
    fn append(&self, entry: &Bound<'_, PyAny>, timeout: Option<Seconds>) -> PyResult<u64> {
        let (py, entry) = (entry.py(), self.entry_of(entry)?);
        self.wait(py, timeout, |log| log.append(entry))
    }

    /// Commits entries that appear together, and returns the position of the first.
    #[pyo3(signature = (entries, *, timeout = None))]
    fn commit(&self, entries: &Bound<'_, PyAny>, timeout: Option<Seconds>) -> PyResult<u64> {
        let (py, entries) = (entries.py(), self.entries_of(entries)?);
        self.wait(py, timeout, |log| log.commit(entries))
    }

    /// Commits transactions in their order, in shared round trips, and returns their positions.
    ///
    /// If it fails after it has begun, the exception's `positions` are those that are committed.
    #[pyo3(signature = (transactions, *, timeout = None))]
    fn commit_many(
        &self,
        transactions: &Bound<'_, PyAny>,
        timeout: Option<Seconds>,
    ) -> PyResult<Vec<u64>> {
        let all = transactions.try_iter()?.map(|entries| self.entries_of(&entries?));
        let (py, all, mut positions) =
            (transactions.py(), all.collect::<PyResult<Vec<_>>>()?, vec![]);
        match self.wait(py, timeout, |log| log.commit_many(all, &mut positions)) {
            Ok(()) => Ok(positions),
            Err(cause) => cause.value(py).setattr("positions", positions).and(Err(cause)),
        }
    }

    /// A reader that starts at `position`, or at the oldest entry that is kept. With `follow`, a loop
    /// over it waits for new entries until it is closed, and otherwise ends at the tail.
    #[pyo3(signature = (position = None, *, follow = false))]
    fn read(
        &self,
        py: Python<'_>,
        position: Option<Size>,
        follow: bool,
    ) -> PyResult<Py<LogReader>> {
        let start =
            |log: &yonder_log::Log| position.map_or(Ok(log.read()), |it| log.read_from(it.0));
        let reader = Mutex::new(self.held.wait(py, start)?);
        self.family.object(py, reader, |held| LogReader { held, follow, unread: Mutex::default() })
    }

    /// Drops the transactions that lie wholly before `position`, and returns the new head.
    fn trim(&self, py: Python<'_>, position: Size) -> PyResult<u64> {
        self.held.wait(py, |log| log.trim(position.0))
    }
}

/// An entry of a log.
#[pyclass(frozen, get_all, module = "yonder")]
pub struct Entry {
    /// What was committed.
    data: Py<PyBytes>,
    /// Its place in the log. Positions rise, with gaps.
    position: u64,
    /// The position of the first entry of its transaction.
    transaction: u64,
    /// Whether it is the last of its transaction.
    ends_transaction: bool,
}

#[pymethods]
impl Entry {
    fn __repr__(&self, py: Python<'_>) -> String {
        format!("<yonder.Entry of {} bytes at {}>", self.data.as_bytes(py).len(), self.position)
    }
}

/// Gives a log's entries, to `for` and `async for`. It raises OutOfRangeError once the cleaner has
/// passed it.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct LogReader {
    held: Arc<Held<Mutex<Reader>>>,
    follow: bool,
    /// What came for a task that had been cancelled, or with a signal.
    unread: Mutex<Vec<Py<Entry>>>,
}

fn exclusively<T>(
    reader: &Mutex<Reader>,
    act: impl FnOnce(&mut Reader) -> yonder::Result<T>,
) -> yonder::Result<T> {
    match reader.try_lock() {
        Ok(mut reader) => act(&mut reader),
        Err(TryLockError::Poisoned(reader)) => act(&mut reader.into_inner()),
        Err(_) => Err(yonder::Error::new(ErrorKind::Busy, "another thread is using this reader")),
    }
}

impl LogReader {
    /// With no `patience` it stops at the tail.
    fn take(&self, py: Python<'_>, patience: Option<Duration>) -> PyResult<Option<Py<Entry>>> {
        if let Some(entry) = self.held.with(|_| lock(&self.unread).pop())? {
            return Ok(Some(entry));
        }
        let mut found = None;
        let outcome = self.held.wait(py, |reader| {
            exclusively(reader, |reader| {
                let entry = match patience {
                    Some(patience) => reader.wait(patience)?,
                    None => reader.next_entry()?,
                };
                found = entry.map(|it| {
                    (it.bytes.to_vec(), it.position, it.transaction, it.ends_transaction)
                });
                Ok(())
            })
        });
        let entry = found.map(|(bytes, position, transaction, ends_transaction)| {
            let data = PyBytes::new(py, &bytes).unbind();
            Py::new(py, Entry { data, position, transaction, ends_transaction })
        });
        let mut entry = entry.transpose()?;
        outcome.inspect_err(|_| self._put_back(entry.take())).map(|()| entry)
    }
}

#[pymethods]
impl LogReader {
    /// Where it stands: after the last entry that it gave. Another reader can go on from there, and
    /// the log can be trimmed up to there.
    #[getter]
    fn position(&self, py: Python<'_>) -> PyResult<u64> {
        if let Some(entry) = lock(&self.unread).last() {
            return Ok(entry.get().position);
        }
        self.held.wait(py, |reader| exclusively(reader, |reader| Ok(reader.position())))
    }

    /// The next entry, or None if none comes in time. There is no timeout by default.
    #[pyo3(signature = (timeout = None))]
    fn wait(&self, py: Python<'_>, timeout: Option<Seconds>) -> PyResult<Option<Py<Entry>>> {
        self.take(py, Some(timeout.map_or(Duration::MAX, |timeout| timeout.0)))
    }

    /// `wait` as a coroutine. Cancelling it loses no entry.
    #[pyo3(signature = (timeout = None))]
    fn wait_async<'py>(this: &Bound<'py, Self>, timeout: Option<f64>) -> Coroutine<'py> {
        helper(this.py(), "undoable", (this.getattr("wait")?, timeout, this.getattr("_put_back")?))
    }

    fn _put_back(&self, entry: Option<Py<Entry>>) {
        lock(&self.unread).extend(entry);
    }

    /// The next entry of a loop, or None at its end.
    fn _step(&self, py: Python<'_>, _timeout: Option<f64>) -> PyResult<Option<Py<Entry>>> {
        let entry = self.take(py, self.follow.then_some(Duration::MAX));
        if entry.is_err() && self.follow && self.held.is_closed_here() { Ok(None) } else { entry }
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Py<Entry>>> {
        self._step(py, None)
    }

    fn __aiter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __anext__<'py>(this: &Bound<'py, Self>) -> Coroutine<'py> {
        helper(this.py(), "next_or_stop", (this.getattr("_step")?, this.getattr("_put_back")?))
    }
}
