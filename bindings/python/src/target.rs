//! A service or group as its callers see it.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use yonder::{Address, Message, Reply};

use crate::arguments::{Seconds, within};
use crate::buffer::Buffer;
use crate::errors::value_or_exception;
use crate::handle::{Family, Handle, Held, Resource};
use crate::operation::{Coroutine, coroutine, helper, nothing};
use crate::view::Items;
use crate::wait::wait;

type Answer = PyResult<Py<PyAny>>;

impl Resource for yonder::Target {
    const NAME: &str = "target";

    fn describe(&self) -> String {
        self.name().map(|name| format!("{name:?}")).unwrap_or_default()
    }
}

/// A handle for calling and messaging a service or group. Each item is a contiguous buffer.
///
/// Closing it waits up to 2 seconds for messages that are still on their way.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Target {
    held: Arc<Held<yonder::Target>>,
    family: Arc<Family>,
}

impl Target {
    pub fn new(py: Python<'_>, family: &Arc<Family>, target: yonder::Target) -> PyResult<Py<Self>> {
        family.object(py, target, |held| Self { held, family: family.clone() })
    }

    fn run<T: Send>(
        &self,
        items: &Bound<'_, PyTuple>,
        timeout: Option<Seconds>,
        work: impl FnOnce(&yonder::Target, Message) -> yonder::Result<T> + Send,
    ) -> PyResult<T> {
        let (py, items) = (items.py(), Items::lent(items)?);
        self.held.wait(py, |target| {
            within(target, timeout, yonder::Target::with_timeout, |it| work(it, items.message()))
        })
    }

    fn start<'py, T: Send + 'static, F: Future<Output = yonder::Result<T>> + Send + 'static>(
        &self,
        items: &Bound<'py, PyTuple>,
        timeout: Option<Seconds>,
        start: impl FnOnce(&yonder::Target, Message) -> F + Send + 'static,
        convert: fn(Python<'_>, T) -> Answer,
    ) -> Coroutine<'py> {
        let (py, items, target) = (items.py(), Items::lent(items)?, self.held.get()?);
        let run = async move {
            let limit = yonder::Target::with_timeout;
            let started = within(&*target, timeout, limit, |it| start(it, items.message()));
            // They go back as a result, to be released under the GIL that it is converted with.
            Ok((started.await?, items))
        };
        coroutine(py, run, move |py, (value, _items)| convert(py, value))
    }
}

fn joined(py: Python<'_>, reply: Reply) -> Answer {
    PyBytes::new(py, &reply).into_py_any(py)
}

fn listed(py: Python<'_>, reply: Reply) -> Answer {
    reply.items().map(|item| PyBytes::new(py, item)).collect::<Vec<_>>().into_py_any(py)
}

fn size(py: Python<'_>, reply: Reply) -> Answer {
    reply.len().into_py_any(py)
}

fn by_address<'py, T>(
    py: Python<'py>,
    outcomes: Vec<(Address, yonder::Result<T>)>,
    convert: impl Fn(T) -> Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyDict>> {
    let all = PyDict::new(py);
    for (address, outcome) in outcomes {
        all.set_item(address.to_string(), value_or_exception(py, outcome, &convert))?;
    }
    Ok(all)
}

#[pymethods]
impl Target {
    /// The name that it follows, or None if it is bound to one address.
    #[getter]
    fn name(&self) -> PyResult<Option<String>> {
        self.held.with(|target| target.name().map(String::from))
    }

    /// The address that it is bound to, or None if it follows a name.
    #[getter]
    fn address(&self) -> PyResult<Option<String>> {
        self.held.with(|target| target.address().map(|address| address.to_string()))
    }

    /// The link of its connection, or None if it has none at this moment.
    #[getter]
    fn link(&self) -> PyResult<Option<String>> {
        self.held.with(|target| target.link().map(|link| link.to_string()))
    }

    /// Whether that link is encrypted.
    #[getter]
    fn is_encrypted(&self) -> PyResult<bool> {
        self.held.with(|target| target.is_encrypted())
    }

    /// Calls the service, or any member of the group, and returns the reply. A call runs at most once.
    #[pyo3(signature = (*items, timeout = None))]
    fn call(&self, items: &Bound<'_, PyTuple>, timeout: Option<Seconds>) -> Answer {
        joined(items.py(), self.run(items, timeout, |it, message| it.call(message))?)
    }

    /// A `call` that returns the reply's items one by one.
    #[pyo3(signature = (*items, timeout = None))]
    fn call_items(&self, items: &Bound<'_, PyTuple>, timeout: Option<Seconds>) -> Answer {
        listed(items.py(), self.run(items, timeout, |it, message| it.call(message))?)
    }

    /// A `call` whose reply lands at the start of a pool buffer. Returns the reply's size.
    #[pyo3(signature = (buffer, *items, timeout = None))]
    fn call_into(
        &self,
        buffer: &Buffer,
        items: &Bound<'_, PyTuple>,
        timeout: Option<Seconds>,
    ) -> Answer {
        let buffer = buffer.alias()?;
        let reply = self.run(items, timeout, |it, message| it.call_into(message, buffer).wait());
        size(items.py(), reply?)
    }

    /// Sends a message. A short one returns once it is on its way, and a long one once it is pulled.
    #[pyo3(signature = (*items, timeout = None))]
    fn send(&self, items: &Bound<'_, PyTuple>, timeout: Option<Seconds>) -> PyResult<()> {
        self.run(items, timeout, |it, message| it.send(message))
    }

    /// Waits until the receiver has taken all earlier messages, and fails if some were lost or refused.
    #[pyo3(signature = (timeout = None))]
    fn flush(&self, py: Python<'_>, timeout: Option<Seconds>) -> PyResult<()> {
        self.run(&PyTuple::empty(py), timeout, |it, _| it.flush())
    }

    /// `call` as a coroutine. If that is cancelled the call may still run, and its reply is dropped.
    #[pyo3(signature = (*items, timeout = None))]
    fn call_async<'py>(
        &self,
        items: &Bound<'py, PyTuple>,
        timeout: Option<Seconds>,
    ) -> Coroutine<'py> {
        self.start(items, timeout, |it, message| it.call_async(message), joined)
    }

    /// `call_items` as a coroutine.
    #[pyo3(signature = (*items, timeout = None))]
    fn call_items_async<'py>(
        &self,
        items: &Bound<'py, PyTuple>,
        timeout: Option<Seconds>,
    ) -> Coroutine<'py> {
        self.start(items, timeout, |it, message| it.call_async(message), listed)
    }

    /// `call_into` as a coroutine.
    #[pyo3(signature = (buffer, *items, timeout = None))]
    fn call_into_async<'py>(
        &self,
        buffer: &Buffer,
        items: &Bound<'py, PyTuple>,
        timeout: Option<Seconds>,
    ) -> Coroutine<'py> {
        let buffer = buffer.alias()?;
        self.start(items, timeout, |it, message| it.call_into(message, buffer), size)
    }

    /// `send` as a coroutine, which ends when the receiving program has the message.
    #[pyo3(signature = (*items, timeout = None))]
    fn send_async<'py>(
        &self,
        items: &Bound<'py, PyTuple>,
        timeout: Option<Seconds>,
    ) -> Coroutine<'py> {
        self.start(items, timeout, |it, message| it.send_async(message), nothing)
    }

    /// `flush` as a coroutine.
    #[pyo3(signature = (timeout = None))]
    fn flush_async<'py>(this: &Bound<'py, Self>, timeout: Option<f64>) -> Coroutine<'py> {
        helper(this.py(), "to_thread", (this.getattr("flush")?, timeout))
    }

    /// A target for each present member, bound to its address.
    fn members(&self, py: Python<'_>) -> PyResult<Vec<Py<Self>>> {
        let members = self.held.wait(py, yonder::Target::members)?;
        members.into_iter().map(|member| Self::new(py, &self.family, member)).collect()
    }

    /// Calls all members at once, and returns each one's reply or exception by its address.
    #[pyo3(signature = (*items, timeout = None))]
    fn call_all<'py>(
        &self,
        items: &Bound<'py, PyTuple>,
        timeout: Option<Seconds>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, all) = (items.py(), self.run(items, timeout, |it, message| it.call_all(message))?);
        by_address(py, all, |reply| PyBytes::new(py, &reply).into_any())
    }

    /// Sends a message to all members, and returns None or an exception for each by its address.
    #[pyo3(signature = (*items, timeout = None))]
    fn send_all<'py>(
        &self,
        items: &Bound<'py, PyTuple>,
        timeout: Option<Seconds>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, all) = (items.py(), self.run(items, timeout, |it, message| it.send_all(message))?);
        by_address(py, all, |()| py.None().into_bound(py))
    }
}

/// Calls all `targets` at once, and returns each one's reply or exception, in their order.
#[pyfunction]
#[pyo3(signature = (targets, *items))]
pub fn multicast<'py>(
    targets: Vec<Bound<'py, Target>>,
    items: &Bound<'py, PyTuple>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let (py, items) = (items.py(), Items::lent(items)?);
    let targets: Vec<_> = targets.iter().map(|it| it.get().held.get()).collect::<PyResult<_>>()?;
    let all = wait(py, || Ok(yonder::multicast(targets.iter().map(|it| &**it), items.message())))?;
    let convert = |reply: Reply| PyBytes::new(py, &reply).into_any();
    Ok(all.into_iter().map(|outcome| value_or_exception(py, outcome, convert)).collect())
}
