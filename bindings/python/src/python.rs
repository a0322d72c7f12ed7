//! Calling the package's Python code.

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

type Call = unsafe extern "C" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;
type UnwindingCall =
    unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;

struct Hang;

impl Drop for Hang {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// Calls a function or class of a module.
///
/// Before 3.14, an interpreter that exits ends its daemon threads with `pthread_exit`, at any line of
/// Python. That would abort the process on reaching Rust, so the thread hangs here, as in later versions.
pub fn call<'py>(
    py: Python<'py>,
    (module, name): (&str, &str),
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error: Into<PyErr>>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let function = py.import(module)?.getattr(name)?;
    let arguments = arguments.into_pyobject(py).map_err(Into::into)?;
    let keywords = keywords.map_or(std::ptr::null_mut(), Bound::as_ptr);
    // SAFETY: the two differ only in that the second may unwind, which this function does.
    let call = unsafe { std::mem::transmute::<Call, UnwindingCall>(ffi::PyObject_Call) };
    // If the compiler knew the function, it would trust the declaration by which that cannot.
    let (call, hang) = (std::hint::black_box(call), Hang);
    // SAFETY: the GIL is held, and these are a live object, a tuple, and a dict or null.
    let result = unsafe { call(function.as_ptr(), arguments.as_ptr(), keywords) };
    std::mem::forget(hang);
    // SAFETY: a call gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(py, result) }
}
