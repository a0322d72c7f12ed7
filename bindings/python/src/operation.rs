//! The core's futures as things that asyncio awaits. `yonder._aio` has the other half.

use std::os::fd::{AsRawFd, OwnedFd};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use rustix::event::{EventfdFlags, eventfd};

use crate::errors::{from_core, raise};
use crate::handle::{Closable, Held, Resource, lock};
use crate::wait::wait;

pub type Coroutine<'py> = PyResult<Bound<'py, PyAny>>;

/// Makes the Python form of a future's output.
type Finish = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

/// Its mutex is locked without the GIL, but only in the process that made it.
struct Task(Mutex<Option<Pin<Box<dyn Future<Output = Finish> + Send>>>>);

impl Resource for Task {
    const NAME: &str = "operation";
}

/// A coroutine that runs `future`, which is polled without the GIL.
pub fn coroutine<'py, T: Send + 'static>(
    py: Python<'py>,
    future: impl Future<Output = yonder::Result<T>> + Send + 'static,
    convert: impl FnOnce(Python<'_>, T) -> PyResult<Py<PyAny>> + Send + 'static,
) -> Coroutine<'py> {
    static DRIVE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let task = async move {
        let outcome = future.await;
        Box::new(move |py: Python<'_>| convert(py, outcome.map_err(from_core)?)) as Finish
    };
    let task = Held::new(Task(Mutex::new(Some(Box::pin(task)))));
    DRIVE.import(py, "yonder._aio", "drive")?.call1((Operation { task, waker: Mutex::default() },))
}

/// A coroutine that one of the functions of `yonder._aio` makes.
pub fn helper<'py>(py: Python<'py>, name: &str, arguments: impl PyCallArgs<'py>) -> Coroutine<'py> {
    py.import("yonder._aio")?.call_method1(name, arguments)
}

pub fn nothing<T>(py: Python<'_>, _: T) -> PyResult<Py<PyAny>> {
    Ok(py.None())
}

/// One of the core's futures. It starts at its first poll.
#[pyclass(frozen, module = "yonder._native")]
pub struct Operation {
    task: Arc<Held<Task>>,
    waker: Mutex<Option<Waker>>,
}

#[pymethods]
impl Operation {
    /// The result in a tuple, or else None, and `bell` gets `token` when it is time to poll again.
    fn poll(&self, py: Python<'_>, bell: &Bell, token: u64) -> PyResult<Option<(Py<PyAny>,)>> {
        let ring = || Arc::new(Ring(bell.0.clone(), token)).into();
        let (task, waker) = (self.task.get()?, lock(&self.waker).get_or_insert_with(ring).clone());
        // A first poll may wait for a node.
        let polled = wait(py, || {
            let (mut future, mut context) = (lock(&task.0), Context::from_waker(&waker));
            let polled = future.as_mut().map(|future| future.as_mut().poll(&mut context));
            future.take_if(|_| matches!(polled, Some(Poll::Ready(_))));
            Ok(polled)
        })?;
        match polled.ok_or_else(|| raise("Closed", "the operation has ended"))? {
            Poll::Ready(finish) => Ok(Some((finish(py)?,))),
            Poll::Pending => Ok(None),
        }
    }

    /// Gives it up, unless it has ended.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.task.close(py)
    }
}

/// Wakes one event loop from any thread, without the GIL.
#[pyclass(frozen, module = "yonder._native")]
pub struct Bell(Arc<Chime>);

struct Chime {
    fd: OwnedFd,
    tokens: Mutex<Vec<u64>>,
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> std::io::Result<Self> {
        let fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self(Arc::new(Chime { fd, tokens: Mutex::default() })))
    }

    /// A descriptor that is readable while there are tokens.
    fn fileno(&self) -> i32 {
        self.0.fd.as_raw_fd()
    }

    /// The tokens that have come.
    fn take(&self) -> Vec<u64> {
        let _ = rustix::io::read(&self.0.fd, &mut [0; 8]);
        std::mem::take(&mut lock(&self.0.tokens))
    }
}

struct Ring(Arc<Chime>, u64);

impl Wake for Ring {
    fn wake(self: Arc<Self>) {
        let mut tokens = lock(&self.0.tokens);
        tokens.push(self.1);
        if tokens.len() == 1 {
            drop(tokens);
            // It fails only if the counter is full, and then the loop wakes anyway.
            let _ = rustix::io::write(&self.0.fd, &1u64.to_ne_bytes());
        }
    }
}
