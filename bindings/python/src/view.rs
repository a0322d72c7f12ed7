//! The memory of a Python object, borrowed through the buffer protocol.

use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;
use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use yonder::Message;

use crate::buffer;
use crate::errors::raise;

/// Up to this size a copy costs less than using pool memory in place.
const MOST_COPIED: usize = 4 << 10;

/// Contiguous bytes, which their exporter neither moves nor frees while this lives.
///
/// Python code may change them at any time, so slices of them go only to the core, which copies.
pub struct View(Box<ffi::Py_buffer>);

// SAFETY: any thread may use the memory, and releasing takes the GIL.
unsafe impl Send for View {}
// SAFETY: as above.
unsafe impl Sync for View {}

/// A part of a pool buffer.
pub type Pooled = (Arc<yonder::Buffer>, Range<usize>);

impl View {
    #[inline]
    pub fn readable(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::get(object, ffi::PyBUF_STRIDES)
    }

    #[inline]
    pub fn writable(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (view, holds_objects) = match Self::get(object, ffi::PyBUF_RECORDS_RO) {
            Ok(view) => {
                let holds_objects = view.holds_objects();
                (view, holds_objects)
            }
            // Some of numpy's types, such as dates, have no format.
            Err(_) => {
                (Self::readable(object)?, object.getattr("dtype")?.getattr("hasobject")?.extract()?)
            }
        };
        let fault = match (view.0.readonly != 0, holds_objects) {
            (true, _) => "is read-only",
            (_, true) => "holds Python objects",
            _ => return Ok(view),
        };
        let class = object.get_type().name()?;
        Err(PyTypeError::new_err(format!(
            "a writable buffer is required, and this {class} {fault}"
        )))
    }

    #[inline]
    fn get(object: &Bound<'_, PyAny>, flags: c_int) -> PyResult<Self> {
        let mut raw = Box::new(ffi::Py_buffer::new());
        // SAFETY: both pointers are valid, and the GIL is held.
        if unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut *raw, flags) } != 0 {
            return Err(PyErr::fetch(object.py()));
        }
        let view = Self(raw);
        // SAFETY: the exporter has just filled it in.
        match unsafe { ffi::PyBuffer_IsContiguous(&*view.0, b'A' as c_char) } {
            0 => Err(raise(
                "NotContiguous",
                "the buffer is not contiguous; numpy.ascontiguousarray makes a copy that is",
            )),
            _ => Ok(view),
        }
    }

    /// The names of a structure's fields stand between colons.
    fn holds_objects(&self) -> bool {
        !self.0.format.is_null() && {
            // SAFETY: a format is a C string that lives as long as the view.
            let format = unsafe { CStr::from_ptr(self.0.format) }.to_bytes();
            format.split(|&byte| byte == b':').step_by(2).any(|codes| codes.contains(&b'O'))
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len as usize
    }

    /// An empty buffer may have no address.
    #[inline]
    pub fn base(&self) -> *mut u8 {
        if self.0.buf.is_null() {
            std::ptr::dangling_mut::<u64>().cast()
        } else {
            self.0.buf.cast()
        }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the exporter keeps the memory until this is dropped.
        unsafe { std::slice::from_raw_parts(self.base(), self.len()) }
    }

    /// # Safety
    /// The view must have been made by [`Self::writable`].
    #[inline]
    #[expect(clippy::mut_from_ref, reason = "Python's buffers are shared and mutable")]
    pub unsafe fn bytes_mut(&self) -> &mut [u8] {
        // SAFETY: the exporter keeps the memory until this is dropped, and lets it be written.
        unsafe { std::slice::from_raw_parts_mut(self.base(), self.len()) }
    }

    /// Where it lies in a pool buffer, if it does and is worth using in place.
    pub fn pooled(&self, py: Python<'_>) -> Option<Pooled> {
        (self.len() > MOST_COPIED).then(|| buffer::find(py, self.base().addr(), self.len()))?
    }
}

impl Drop for View {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it was filled by `PyObject_GetBuffer`, and is released once, with the GIL.
        Python::try_attach(|_| unsafe { ffi::PyBuffer_Release(&mut *self.0) });
    }
}

/// The items of a call, a reply or a message.
pub struct Items(Vec<(Option<Pooled>, View)>);

impl Items {
    /// Items of which those in pool buffers are pulled from where they are.
    pub fn lent(items: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let item = |item| View::readable(&item).map(|view| (view.pooled(items.py()), view));
        items.iter().map(item).collect::<PyResult<_>>().map(Self)
    }

    /// Items that are all free again once the message has been started.
    pub fn copied(items: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let item = |item| View::readable(&item).map(|view| (None, view));
        items.iter().map(item).collect::<PyResult<_>>().map(Self)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|(_, view)| view.len()).sum()
    }

    pub fn message(&self) -> Message<'_> {
        let is_long = self.len() > yonder::MAX_SHORT_LEN;
        self.0.iter().fold(Message::new(), |message, (pooled, view)| match pooled {
            Some((buffer, range)) if is_long => message.buffer_range(buffer, range.clone()),
            _ => message.item(view.bytes()),
        })
    }
}

/// Where the items of a request are to land.
pub struct Windows(Vec<View>);

impl Windows {
    pub fn new(windows: &Bound<'_, PyTuple>) -> PyResult<Self> {
        windows.iter().map(|window| View::writable(&window)).collect::<PyResult<_>>().map(Self)
    }

    pub fn slices(&mut self) -> Vec<&mut [u8]> {
        // SAFETY: they are writable.
        self.0.iter().map(|view| unsafe { view.bytes_mut() }).collect()
    }
}

/// A copy of a buffer or a str, since a checksum would not match bytes that another thread changed.
pub fn copy_of(object: &Bound<'_, PyAny>, what: &str, most: usize) -> PyResult<Vec<u8>> {
    let copy = |bytes: &[u8]| match bytes.len() {
        len if len <= most => Ok(bytes.to_vec()),
        len => {
            Err(raise("TooLarge", format!("a {what} of {len} bytes is over the limit of {most}")))
        }
    };
    match object.cast::<PyString>() {
        Ok(text) => copy(text.to_str()?.as_bytes()),
        Err(_) => copy(View::readable(object)?.bytes()),
    }
}
