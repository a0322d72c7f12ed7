//! Calls and messages at their receiver.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::arguments::Size;
use crate::errors::{from_core, raise};
use crate::handle::{Closable, Handle, Held, Resource, lock, object};
use crate::operation::{Coroutine, coroutine, nothing};
use crate::view::{Items, Windows};
use crate::wait::wait;

impl Resource for yonder::Request {
    const NAME: &str = "request";
    const END_WAITS: bool = false;

    fn describe(&self) -> String {
        format!("from {} of {} bytes", self.sender(), self.lens().sum::<usize>())
    }
}

/// A call or message that has arrived whole. Any thread may answer it, at any later time.
///
/// A call that is closed unanswered fails at its caller.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Request(Arc<Held<yonder::Request>>);

impl Request {
    pub fn new(py: Python<'_>, request: yonder::Request) -> PyResult<Py<Self>> {
        let held = Held::new(request);
        object(py, held.clone(), Self(held))
    }
}

#[pymethods]
impl Request {
    /// The id of the client that sent it.
    #[getter]
    fn sender(&self) -> PyResult<String> {
        self.0.with(|request| request.sender().to_string())
    }

    /// That client's tenant.
    #[getter]
    fn tenant(&self) -> PyResult<String> {
        self.0.with(|request| request.tenant().into())
    }

    /// Whether its sender waits for a reply.
    #[getter]
    fn is_call(&self) -> PyResult<bool> {
        self.0.with(|request| request.is_call())
    }

    /// A copy of all its items, end to end; or nothing if they went into windows.
    #[getter]
    fn data<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, self.0.get()?.bytes()))
    }

    /// A copy of each item; or none if they went into windows.
    #[getter]
    fn items<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        Ok(self.0.get()?.items().map(|item| PyBytes::new(py, item)).collect())
    }

    /// The size of each item, wherever it went.
    #[getter]
    fn lens(&self) -> PyResult<Vec<usize>> {
        self.0.with(|request| request.lens().collect())
    }

    /// The size of the caller's return buffer, or None.
    #[getter]
    fn return_buffer_len(&self) -> PyResult<Option<usize>> {
        self.0.with(|request| request.return_buffer_len())
    }

    /// Answers a call, once. The items are free again when this returns.
    #[pyo3(signature = (*items))]
    fn reply(&self, items: &Bound<'_, PyTuple>) -> PyResult<()> {
        let (py, items) = (items.py(), Items::copied(items)?);
        match items.len() {
            ..=yonder::MAX_SHORT_LEN => self.0.get()?.reply(items.message()).map_err(from_core),
            _ => self.0.wait(py, |request| request.reply(items.message())),
        }
    }

    /// `reply` as a coroutine, which ends once the caller has pulled a long reply.
    ///
    /// Items in pool buffers are pulled from where they are.
    #[pyo3(signature = (*items))]
    fn reply_async<'py>(&self, items: &Bound<'py, PyTuple>) -> Coroutine<'py> {
        let (py, items, request) = (items.py(), Items::lent(items)?, self.0.get()?);
        let reply = async move {
            let delivery = request.reply_async(items.message());
            delivery.await
        };
        coroutine(py, reply, nothing)
    }

    /// Fails a call with RefusedError, as one that did not happen.
    fn refuse(&self, reason: &str) -> PyResult<()> {
        self.0.get()?.refuse(reason).map_err(from_core)
    }
}

/// Empty from the start of a pull.
struct Unpulled(Mutex<Option<yonder::Offer>>);

impl Resource for Unpulled {
    const NAME: &str = "offer";
    const END_WAITS: bool = false;
}

/// A call or message before anything of it is pulled. Closing it refuses the request.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Offer(Arc<Held<Unpulled>>);

impl Offer {
    pub fn new(py: Python<'_>, offer: yonder::Offer) -> PyResult<Py<Self>> {
        let held = Held::new(Unpulled(Mutex::new(Some(offer))));
        object(py, held.clone(), Self(held))
    }

    fn with<T>(&self, act: impl FnOnce(&mut Option<yonder::Offer>) -> Option<T>) -> PyResult<T> {
        let outcome = self.0.with(|unpulled| act(&mut lock(&unpulled.0)))?;
        outcome.ok_or_else(|| raise("Closed", "the offer has been pulled"))
    }

    fn look<T>(&self, look: impl FnOnce(&yonder::Offer) -> T) -> PyResult<T> {
        self.with(|offer| offer.as_ref().map(look))
    }

    fn take(&self, py: Python<'_>) -> PyResult<yonder::Offer> {
        let offer = self.with(Option::take)?;
        self.0.close(py).map(|()| offer)
    }
}

#[pymethods]
impl Offer {
    /// The id of the client that sent it.
    #[getter]
    fn sender(&self) -> PyResult<String> {
        self.look(|offer| offer.sender().to_string())
    }

    /// That client's tenant.
    #[getter]
    fn tenant(&self) -> PyResult<String> {
        self.look(|offer| offer.tenant().into())
    }

    /// The size of each item.
    #[getter]
    fn lens(&self) -> PyResult<Vec<usize>> {
        self.look(|offer| offer.lens().collect())
    }

    /// An item that came with the offer, as a header of up to 4 KiB does; or else None.
    fn peek<'py>(&self, py: Python<'py>, index: Size) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let item = self.look(|offer| offer.peek(index.0 as usize).map(Vec::from))?;
        Ok(item.map(|item| PyBytes::new(py, &item)))
    }

    /// Pulls the items into fresh memory.
    fn pull(&self, py: Python<'_>) -> PyResult<Py<Request>> {
        let offer = self.take(py)?;
        Request::new(py, wait(py, || offer.pull())?)
    }

    /// Pulls each item to the start of the writable buffer with its index.
    #[pyo3(signature = (*windows))]
    fn pull_into(&self, windows: &Bound<'_, PyTuple>) -> PyResult<Py<Request>> {
        let (py, mut windows) = (windows.py(), Windows::new(windows)?);
        let offer = self.take(py)?;
        Request::new(py, wait(py, || offer.pull_into(&mut windows.slices()))?)
    }
}
