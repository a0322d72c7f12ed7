//! What all handles share: closing, being inherited across `fork`, and ending without the GIL.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use pyo3::PyClass;
use pyo3::exceptions::PyInterruptedError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use yonder::Origin;

use crate::errors::raise;
use crate::wait::{wait, wait_unless};

/// Something of the core that a Python object holds.
pub trait Resource: Send + Sync + 'static {
    /// What errors call it.
    const NAME: &str;
    /// Whether closing or dropping it may wait for a node.
    const END_WAITS: bool = true;
    /// Whether closing it ends other threads' waits on it, which otherwise run to their end.
    const CLOSE_INTERRUPTS: bool = false;

    /// What `repr` shows after its class.
    fn describe(&self) -> String {
        String::new()
    }

    /// What `close` does at once. It is dropped when the last operation on it has ended.
    fn close(&self) -> yonder::Result<()> {
        Ok(())
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The exception for a use after `close`.
#[cold]
pub fn closed<T: Resource>() -> PyErr {
    raise("Closed", format!("the {} is closed", T::NAME))
}

#[cold]
fn inherited(name: &str) -> PyErr {
    let advice = "make a new client in the child";
    raise("Forked", format!("the {name} was inherited across fork, and is the parent's; {advice}"))
}

/// A share in a resource. The last drops it without the GIL, and a child of `fork` never does.
pub struct Share<T: Resource>(ManuallyDrop<Arc<T>>, Origin);

impl<T: Resource> Share<T> {
    pub fn new(resource: T) -> Self {
        Self(ManuallyDrop::new(Arc::new(resource)), Origin::here())
    }

    fn into_arc(self) -> Arc<T> {
        // SAFETY: `self` is neither used nor dropped again.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }
}

impl<T: Resource> Clone for Share<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1)
    }
}

impl<T: Resource> Deref for Share<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Resource> Drop for Share<T> {
    fn drop(&mut self) {
        if !self.1.is_here() {
            return;
        }
        // SAFETY: this is its last use.
        let last = Arc::into_inner(unsafe { ManuallyDrop::take(&mut self.0) });
        if let Some(last) = last.filter(|_| T::END_WAITS) {
            Python::try_attach(|py| py.detach(|| drop(last)));
        }
    }
}

/// A resource, until it is closed.
pub struct Held<T: Resource> {
    origin: Origin,
    is_closed: AtomicBool,
    share: Mutex<Option<Share<T>>>,
}

impl<T: Resource> Held<T> {
    pub fn new(resource: T) -> Arc<Self> {
        let share = Mutex::new(Some(Share::new(resource)));
        Arc::new(Self { origin: Origin::here(), is_closed: false.into(), share })
    }

    /// A share that outlasts a `close` by another thread.
    pub fn get(&self) -> PyResult<Share<T>> {
        self.with(Share::clone)
    }

    /// `look` must neither give up the GIL nor run Python code.
    #[inline]
    pub fn with<R>(&self, look: impl FnOnce(&Share<T>) -> R) -> PyResult<R> {
        if !self.origin.is_here() {
            return Err(inherited(T::NAME));
        }
        let seen = lock(&self.share).as_ref().map(look);
        seen.ok_or_else(closed::<T>)
    }

    /// Whether this process has closed it.
    pub fn is_closed_here(&self) -> bool {
        self.origin.is_here() && self.is_closed.load(Relaxed)
    }

    /// Fails if it has been closed or inherited.
    pub fn check(&self) -> PyResult<()> {
        self.with(|_| ())
    }

    /// Runs `work` on it, as [`wait`] does.
    pub fn wait<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&T) -> yonder::Result<R> + Send,
    ) -> PyResult<R> {
        let share = self.get()?;
        let outcome =
            wait_unless(py, T::CLOSE_INTERRUPTS.then_some(&self.is_closed), || work(&share));
        match outcome {
            Err(cause) if T::CLOSE_INTERRUPTS && cause.is_instance_of::<PyInterruptedError>(py) => {
                self.check().and(Err(cause))
            }
            outcome => outcome,
        }
    }
}

pub trait Closable: Send + Sync {
    fn close(&self, py: Python<'_>) -> PyResult<()>;
    fn is_closed(&self) -> bool;
    /// `None` once it is closed.
    fn describe(&self) -> Option<String>;
}

impl<T: Resource> Closable for Held<T> {
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.is_closed.store(true, Relaxed);
        let share = lock(&self.share).take_if(|_| self.origin.is_here());
        match share.map(Share::into_arc) {
            Some(resource) if T::END_WAITS => wait(py, move || resource.close()),
            _ => Ok(()),
        }
    }

    fn is_closed(&self) -> bool {
        !self.origin.is_here() || self.is_closed.load(Relaxed)
    }

    fn describe(&self) -> Option<String> {
        lock(&self.share).as_ref().filter(|_| self.origin.is_here()).map(|share| share.describe())
    }
}

/// A client and all that was made through it, which close together.
pub struct Family {
    origin: Origin,
    description: String,
    is_closed: AtomicBool,
    members: Mutex<Vec<Weak<dyn Closable>>>,
}

impl Family {
    pub fn new(description: String) -> Arc<Self> {
        let (is_closed, members) = Default::default();
        Arc::new(Self { origin: Origin::here(), description, is_closed, members })
    }

    /// What was being made while the client closed is closed at once.
    pub fn adopt<T: Resource>(&self, py: Python<'_>, resource: T) -> PyResult<Arc<Held<T>>> {
        let held = Held::new(resource);
        if self.is_closed() {
            return held.close(py).map(|()| held);
        }
        let mut members = lock(&self.members);
        if members.len() == members.capacity() {
            members.retain(|member| member.strong_count() > 0);
            let room = members.len();
            members.reserve(room);
        }
        members.push(Arc::downgrade(&held) as Weak<dyn Closable>);
        Ok(held)
    }

    /// Adopts a resource, and makes the Python object for it.
    pub fn object<T: Resource, C: PyClass<BaseType = Handle>>(
        &self,
        py: Python<'_>,
        resource: T,
        make: impl FnOnce(Arc<Held<T>>) -> C,
    ) -> PyResult<Py<C>> {
        let held = self.adopt(py, resource)?;
        object(py, held.clone(), make(held))
    }
}

impl Closable for Family {
    /// The newest goes first, so a lock is released while its client is still there.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.is_closed.store(true, Relaxed);
        let next = || lock(&self.members).pop();
        let members = std::iter::from_fn(next).filter_map(|member| member.upgrade());
        members.map(|member| member.close(py)).fold(Ok(()), PyResult::and)
    }

    fn is_closed(&self) -> bool {
        !self.origin.is_here() || self.is_closed.load(Relaxed)
    }

    fn describe(&self) -> Option<String> {
        (!self.is_closed()).then(|| self.description.clone())
    }
}

/// Something that stays open until it is closed, its `with` block ends, or it is collected.
#[pyclass(frozen, subclass, weakref, module = "yonder")]
pub struct Handle(Arc<dyn Closable>);

pub fn object<C: PyClass<BaseType = Handle>>(
    py: Python<'_>,
    closable: Arc<dyn Closable>,
    class: C,
) -> PyResult<Py<C>> {
    Py::new(py, PyClassInitializer::from(Handle(closable)).add_subclass(class))
}

#[pymethods]
impl Handle {
    /// Closes it. That does nothing the second time, or in a child that inherited it across fork.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.close(py)
    }

    /// Whether it has been closed, or inherited across fork.
    #[getter]
    fn closed(&self) -> bool {
        self.0.is_closed()
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.0.close(py)
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let class = this.get_type().name()?;
        Ok(match this.get().0.describe() {
            Some(text) if text.is_empty() => format!("<yonder.{class}>"),
            Some(text) => format!("<yonder.{class} {text}>"),
            None => format!("<closed yonder.{class}>"),
        })
    }
}
