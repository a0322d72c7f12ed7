//! Pool buffers, and the views that keep their memory.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use pyo3::ffi;
use pyo3::prelude::*;
use yonder::Origin;

use crate::handle::{Family, Handle, Held, Resource, Share, lock};
use crate::view::Pooled;

/// Every pool buffer by its address, so that an array or a slice of one is recognised.
static BUFFERS: Mutex<BTreeMap<usize, (Weak<yonder::Buffer>, Origin)>> =
    Mutex::new(BTreeMap::new());

/// The pool buffer that holds all of a range of addresses.
pub fn find(_: Python<'_>, start: usize, len: usize) -> Option<Pooled> {
    let buffers = lock(&BUFFERS);
    let (base, (buffer, origin)) = buffers.range(..=start).next_back()?;
    let buffer = origin.is_here().then(|| buffer.upgrade())??;
    let range = start - base..start - base + len;
    (range.end <= buffer.len()).then_some((buffer, range))
}

fn register(_: Python<'_>, buffer: &Arc<yonder::Buffer>) {
    let (mut buffers, base) = (lock(&BUFFERS), buffer.base().addr());
    // The buffers that were here before would hide a part of this one.
    buffers.extract_if(base..base + buffer.len(), |_, _| true).for_each(drop);
    buffers.insert(base, (Arc::downgrade(buffer), Origin::here()));
    if buffers.len().is_power_of_two() {
        buffers.retain(|_, (buffer, _)| buffer.strong_count() > 0);
    }
}

impl Resource for Arc<yonder::Buffer> {
    const NAME: &str = "buffer";

    fn describe(&self) -> String {
        format!("of {} bytes", self.len())
    }
}

/// Pool memory of a client's own node, which every link reads and writes without a copy.
///
/// `memoryview` and `numpy.frombuffer` view it. The memory goes back to the pool once the buffer is
/// closed and its last view is gone.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Buffer {
    pub held: Arc<Held<Arc<yonder::Buffer>>>,
    /// Keeps the memory for as long as this object, for views that hold nothing else.
    pin: OnceLock<Share<Arc<yonder::Buffer>>>,
}

/// The object behind a view of a pool buffer.
#[pyclass(frozen, module = "yonder._native")]
struct Memory {
    _share: Share<Arc<yonder::Buffer>>,
}

impl Buffer {
    pub fn new(py: Python<'_>, family: &Family, buffer: yonder::Buffer) -> PyResult<Py<Self>> {
        let buffer = Arc::new(buffer);
        register(py, &buffer);
        family.object(py, buffer, |held| Self { held, pin: OnceLock::new() })
    }

    /// A handle of the same memory, for an operation to own.
    pub fn alias(&self) -> PyResult<yonder::Buffer> {
        // SAFETY: this module reads a buffer's bytes only to copy them, as it does all of Python's.
        self.held.with(|buffer| unsafe { buffer.alias() })
    }
}

#[pymethods]
impl Buffer {
    fn __len__(&self) -> PyResult<usize> {
        self.held.with(|buffer| buffer.len())
    }

    /// # Safety
    /// `view` must be valid for writes, as it is when Python calls this.
    unsafe fn __getbuffer__(
        &self,
        py: Python<'_>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let share = self.held.get()?;
        // `numpy.ndarray(buffer=...)` asks in this way. It then releases the view and keeps the pointer.
        if flags & ffi::PyBUF_ANY_CONTIGUOUS == ffi::PyBUF_ANY_CONTIGUOUS {
            self.pin.get_or_init(|| share.clone());
        }
        let (base, len) = (share.base().cast(), share.len() as ffi::Py_ssize_t);
        let memory = Py::new(py, Memory { _share: share })?;
        // SAFETY: Python passes a view to fill, which takes a reference to what keeps the bytes.
        match unsafe { ffi::PyBuffer_FillInfo(view, memory.as_ptr(), base, len, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(py)),
        }
    }

    /// Having this makes `numpy.frombuffer` hold on to its view.
    unsafe fn __releasebuffer__(&self, _view: *mut ffi::Py_buffer) {}
}
