//! Records in the directory, with their leases and watches.

use std::sync::{Arc, Mutex, TryLockError};
use std::time::Duration;

use pyo3::prelude::*;
use yonder::{ErrorKind, RecordOptions};

use crate::arguments::{Seconds, Size};
use crate::errors::raise;
use crate::handle::{Family, Handle, Held, Resource, lock};
use crate::info::{self, Info};
use crate::operation::{Coroutine, helper};
use crate::view::View;

/// A tenant's small, durable records. Reads and writes of one record are linearizable.
#[pyclass(frozen, module = "yonder")]
pub struct Records {
    pub client: Arc<Held<yonder::Client>>,
    pub family: Arc<Family>,
}

impl Records {
    fn wait<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(yonder::Records) -> yonder::Result<T> + Send,
    ) -> PyResult<T> {
        self.client.wait(py, |client| work(client.records()))
    }
}

fn terms(if_absent: bool, version: Option<Size>, lease: Option<&Lease>) -> PyResult<RecordOptions> {
    let options = match (if_absent, version) {
        (true, Some(_)) => {
            return Err(raise("InvalidInput", "give if_absent or if_version, not both"));
        }
        (true, None) => RecordOptions::new().if_absent(),
        (false, Some(version)) => RecordOptions::new().if_version(version.0),
        (false, None) => RecordOptions::new(),
    };
    match lease {
        Some(lease) => lease.0.with(|lease| options.lease(lease)),
        None => Ok(options),
    }
}

#[pymethods]
impl Records {
    /// The record, or None.
    fn get<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        let record = self.wait(py, |records| records.get(name))?;
        record.map(|record| info::record(py, record)).transpose()
    }

    /// Writes a record, and returns its new version. A condition that fails raises ConflictError.
    ///
    /// With a `lease`, the record is deleted when that ends.
    #[pyo3(signature = (name, value, *, if_absent = false, if_version = None, lease = None))]
    fn put(
        &self,
        name: &str,
        value: &Bound<'_, PyAny>,
        if_absent: bool,
        if_version: Option<Size>,
        lease: Option<&Lease>,
    ) -> PyResult<u64> {
        let (options, view) = (terms(if_absent, if_version, lease)?, View::readable(value)?);
        self.wait(value.py(), |records| records.put_with(name, view.bytes(), &options))
    }

    /// Deletes a record, and says whether there was one. With a `lease`, it fails if that has ended.
    #[pyo3(signature = (name, *, if_version = None, lease = None))]
    fn delete(
        &self,
        py: Python<'_>,
        name: &str,
        if_version: Option<Size>,
        lease: Option<&Lease>,
    ) -> PyResult<bool> {
        let options = terms(false, if_version, lease)?;
        self.wait(py, |records| records.delete_with(name, &options))
    }

    /// The records whose names start with `prefix`, by name.
    #[pyo3(signature = (prefix = ""))]
    fn list<'py>(&self, py: Python<'py>, prefix: &str) -> PyResult<Vec<Bound<'py, PyAny>>> {
        info::each(py, self.wait(py, |records| records.list(prefix))?, info::record)
    }

    /// Follows the records whose names start with `prefix`, beginning with those that there are.
    #[pyo3(signature = (prefix = ""))]
    fn watch(&self, py: Python<'_>, prefix: &str) -> PyResult<Py<Watch>> {
        let watch = Mutex::new(self.wait(py, |records| records.watch(prefix))?);
        self.family.object(py, watch, |held| Watch { held, unread: Mutex::default() })
    }

    /// Takes a lease that is renewed until it is closed, and ends `seconds` after its last renewal.
    fn lease(&self, py: Python<'_>, seconds: Seconds) -> PyResult<Py<Lease>> {
        self.family.object(py, self.wait(py, |records| records.lease(seconds.0))?, Lease)
    }
}

impl Resource for yonder::Lease {
    const NAME: &str = "lease";
}

/// Keeps records in the directory while this process runs and is in touch. Closing it revokes it.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Lease(Arc<Held<yonder::Lease>>);

#[pymethods]
impl Lease {
    /// For how many seconds its records are sure to stay.
    #[getter]
    fn remaining(&self) -> PyResult<f64> {
        self.0.with(|lease| lease.remaining().as_secs_f64())
    }

    /// Whether any time remains.
    #[getter]
    fn is_live(&self) -> PyResult<bool> {
        self.0.with(|lease| lease.is_live())
    }

    /// Whether it is known that it will never be live again.
    #[getter]
    fn has_ended(&self) -> PyResult<bool> {
        self.0.with(|lease| lease.has_ended())
    }

    /// Ends the lease and deletes its records together. Unlike `close`, it reports a failure.
    fn revoke(&self, py: Python<'_>) -> PyResult<()> {
        self.0.wait(py, yonder::Lease::revoke)
    }
}

/// Its mutex is locked without the GIL, but only in the process that made it.
impl Resource for Mutex<yonder::Watch> {
    const NAME: &str = "watch";
    const CLOSE_INTERRUPTS: bool = true;
}

/// Follows the records under a prefix. `for` and `async for` give its changes until it is closed.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Watch {
    held: Arc<Held<Mutex<yonder::Watch>>>,
    /// What came for a task that had been cancelled.
    unread: Mutex<Vec<Py<PyAny>>>,
}

#[pymethods]
impl Watch {
    /// The next change, or None if none comes in time. There is no timeout by default.
    #[pyo3(signature = (timeout = None))]
    fn wait<'py>(&self, py: Python<'py>, timeout: Option<Seconds>) -> Info<'py> {
        let timeout = timeout.map_or(Duration::MAX, |timeout| timeout.0);
        if let Some(change) = self.held.with(|_| lock(&self.unread).pop())? {
            return Ok(change.into_bound(py));
        }
        let change = self.held.wait(py, |watch| match watch.try_lock() {
            Ok(mut watch) => watch.wait(timeout),
            Err(TryLockError::Poisoned(watch)) => watch.into_inner().wait(timeout),
            Err(TryLockError::WouldBlock) => {
                Err(yonder::Error::new(ErrorKind::Busy, "another thread is waiting on this watch"))
            }
        })?;
        match change {
            Some(change) => info::change(py, change),
            // To the core, a wait that closing cut short is one that ran out.
            None => self.held.check().map(|()| py.None().into_bound(py)),
        }
    }

    /// `wait` as a coroutine. Cancelling it loses no change.
    #[pyo3(signature = (timeout = None))]
    fn wait_async<'py>(this: &Bound<'py, Self>, timeout: Option<f64>) -> Coroutine<'py> {
        helper(this.py(), "undoable", (this.getattr("wait")?, timeout, this.getattr("_put_back")?))
    }

    fn _put_back(&self, change: Option<Py<PyAny>>) {
        lock(&self.unread).extend(change);
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> Coroutine<'py> {
        helper(this.py(), "until_closed", (this, this.getattr("wait")?))
    }

    fn __aiter__<'py>(this: &Bound<'py, Self>) -> Coroutine<'py> {
        helper(this.py(), "UntilClosed", (this, this.getattr("wait_async")?))
    }
}
