//! A service as the program that runs it sees it.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arguments::{Seconds, within};
use crate::handle::{Handle, Held, Resource};
use crate::operation::{Coroutine, coroutine, helper};
use crate::request::{Offer, Request};
use crate::view::Windows;

impl Resource for yonder::Service {
    const NAME: &str = "service";

    fn describe(&self) -> String {
        self.name().map(|name| format!("{name:?}")).unwrap_or_default()
    }

    fn close(&self) -> yonder::Result<()> {
        Self::close(self);
        Ok(())
    }
}

/// A name that receives calls and messages. Any number of threads and tasks may receive.
///
/// `for` and `async for` give its requests until it is closed. A receive has no timeout by default.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Service(pub Arc<Held<yonder::Service>>);

impl Service {
    fn wait<T: Send>(
        &self,
        py: Python<'_>,
        timeout: Option<Seconds>,
        work: impl FnOnce(&yonder::Service) -> yonder::Result<T> + Send,
    ) -> PyResult<T> {
        self.0.wait(py, |service| within(service, timeout, yonder::Service::with_timeout, work))
    }
}

#[pymethods]
impl Service {
    /// Its name, or None.
    #[getter]
    fn name(&self) -> PyResult<Option<String>> {
        self.0.with(|service| service.name().map(String::from))
    }

    /// What `Client.connect_to` takes to reach this very service.
    #[getter]
    fn address(&self) -> PyResult<String> {
        self.0.with(|service| service.address().to_string())
    }

    /// Waits for the next call or message.
    #[pyo3(signature = (timeout = None))]
    fn receive(&self, py: Python<'_>, timeout: Option<Seconds>) -> PyResult<Py<Request>> {
        Request::new(py, self.wait(py, timeout, yonder::Service::receive)?)
    }

    /// The next request, or None if none is there.
    fn try_receive(&self, py: Python<'_>) -> PyResult<Option<Py<Request>>> {
        let request = self.0.wait(py, yonder::Service::try_receive)?;
        request.map(|request| Request::new(py, request)).transpose()
    }

    /// `receive` as a coroutine. Cancelling it loses no request.
    #[pyo3(signature = (timeout = None))]
    fn receive_async<'py>(&self, py: Python<'py>, timeout: Option<Seconds>) -> Coroutine<'py> {
        let (service, held) = (self.0.get()?, self.0.clone());
        let receive = async move {
            let limit = yonder::Service::with_timeout;
            within(&*service, timeout, limit, yonder::Service::receive_async).await
        };
        coroutine(py, receive, move |py, request| {
            // Until here its client can close it, even if the program has dropped it.
            drop(held);
            Ok(Request::new(py, request)?.into_any())
        })
    }

    /// Receives each item at the start of the writable buffer with its index, with no other copy.
    #[pyo3(signature = (*windows, timeout = None))]
    fn receive_into(
        &self,
        windows: &Bound<'_, PyTuple>,
        timeout: Option<Seconds>,
    ) -> PyResult<Py<Request>> {
        let (py, mut windows) = (windows.py(), Windows::new(windows)?);
        Request::new(py, self.wait(py, timeout, |it| it.receive_into(&mut windows.slices()))?)
    }

    /// Waits for the next request, and leaves it to the program to say where its items go.
    #[pyo3(signature = (timeout = None))]
    fn receive_offer(&self, py: Python<'_>, timeout: Option<Seconds>) -> PyResult<Py<Offer>> {
        Offer::new(py, self.wait(py, timeout, yonder::Service::receive_offer)?)
    }

    /// Fails every receive that waits at this moment, or else the next, with WaitInterruptedError.
    fn interrupt(&self) -> PyResult<()> {
        self.0.with(|service| service.interrupt())
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> Coroutine<'py> {
        helper(this.py(), "until_closed", (this, this.getattr("receive")?))
    }

    fn __aiter__<'py>(this: &Bound<'py, Self>) -> Coroutine<'py> {
        helper(this.py(), "UntilClosed", (this, this.getattr("receive_async")?))
    }
}
