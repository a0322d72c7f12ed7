//! The client of a key-value store.

use std::sync::Arc;
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyKeyError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMapping, PyString};
use yonder_store::{MAX_KEY_LEN, MAX_VALUE_LEN, Pending};

use crate::handle::{Family, Handle, Held, Resource};
use crate::operation::{Coroutine, coroutine, nothing};
use crate::view::copy_of;

type Object<'a, 'py> = &'a Bound<'py, PyAny>;

fn key_of(object: Object) -> PyResult<Vec<u8>> {
    copy_of(object, "key", MAX_KEY_LEN)
}

fn pair_of(key: Object, value: Object) -> PyResult<(Vec<u8>, Vec<u8>)> {
    Ok((key_of(key)?, copy_of(value, "value", MAX_VALUE_LEN)?))
}

fn keys_of(keys: Object) -> PyResult<Vec<Vec<u8>>> {
    // Each of its characters would pass for a key.
    if keys.is_instance_of::<PyString>() {
        return Err(PyTypeError::new_err("an iterable of keys is required, not one str"));
    }
    keys.try_iter()?.map(|key| key_of(&key?)).collect()
}

fn bytes_or_none(py: Python<'_>, value: Option<Vec<u8>>) -> Option<Py<PyBytes>> {
    value.map(|value| PyBytes::new(py, &value).unbind())
}

fn missing(key: Object) -> PyErr {
    PyKeyError::new_err((key.clone().unbind(),))
}

/// It is `None` only while it is dropped.
struct Opened(Option<yonder_store::Store>);

impl Opened {
    fn store(&self) -> &yonder_store::Store {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl Resource for Opened {
    const NAME: &str = "store";

    fn describe(&self) -> String {
        format!("{:?}", self.store().name())
    }
}

impl Drop for Opened {
    /// A store waits for the operations of cancelled tasks, and is deaf to Ctrl-C meanwhile. So that
    /// happens on another thread, or here if none can be started.
    fn drop(&mut self) {
        let store = self.0.take();
        let closing = std::thread::Builder::new().name("store-close".into()).spawn(|| drop(store));
        while closing.as_ref().is_ok_and(|thread| !thread.is_finished())
            && yonder::sleep(Duration::from_millis(1)).is_ok()
        {}
    }
}

/// A replicated key-value store. Keys and values are contiguous buffers, or str, which is sent as UTF-8.
///
/// A change is atomic, and is on every replica, and in a durable store on their disks, before anyone
/// can read it. `store[key]`, `del` and `in` work as for a dict, but keys cannot be listed.
#[pyclass(frozen, mapping, extends = Handle, module = "yonder")]
pub struct Store(Arc<Held<Opened>>);

impl Store {
    pub fn new(py: Python<'_>, family: &Family, store: yonder_store::Store) -> PyResult<Py<Self>> {
        family.object(py, Opened(Some(store)), Self)
    }

    fn wait<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&yonder_store::Store) -> yonder::Result<T> + Send,
    ) -> PyResult<T> {
        self.0.wait(py, |opened| work(opened.store()))
    }

    /// As with any coroutine, nothing happens until it is awaited.
    fn start<'py, T: Send + 'static>(
        &self,
        py: Python<'py>,
        start: impl FnOnce(&yonder_store::Store) -> Pending<T> + Send + 'static,
        convert: fn(Python<'_>, T) -> PyResult<Py<PyAny>>,
    ) -> Coroutine<'py> {
        let opened = self.0.get()?;
        coroutine(py, async move { start(opened.store()).await }, convert)
    }
}

#[pymethods]
impl Store {
    /// Its name.
    #[getter]
    fn name(&self) -> PyResult<String> {
        self.0.with(|opened| opened.store().name().into())
    }

    /// The value of a key, or None.
    fn get(&self, py: Python<'_>, key: &Bound<'_, PyAny>) -> PyResult<Option<Py<PyBytes>>> {
        let key = key_of(key)?;
        Ok(bytes_or_none(py, self.wait(py, |store| store.get(key))?))
    }

    /// Gives a key a value, whether or not it has one.
    fn put(
        &self,
        py: Python<'_>,
        key: &Bound<'_, PyAny>,
        value: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (key, value) = pair_of(key, value)?;
        self.wait(py, |store| store.put(key, value))
    }

    /// The same, but it raises AlreadyExistsError if the key has a value.
    fn create(
        &self,
        py: Python<'_>,
        key: &Bound<'_, PyAny>,
        value: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (key, value) = pair_of(key, value)?;
        self.wait(py, |store| store.create(key, value))
    }

    /// Takes a key's value away, and says whether it had one.
    fn delete(&self, py: Python<'_>, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let key = key_of(key)?;
        self.wait(py, |store| store.delete(key))
    }

    /// The value or None for each key, in shared round trips. They are not those of one moment.
    fn get_many(&self, keys: &Bound<'_, PyAny>) -> PyResult<Vec<Option<Py<PyBytes>>>> {
        let (py, keys) = (keys.py(), keys_of(keys)?);
        let values = self.wait(py, |store| store.get_many(&keys))?;
        Ok(values.into_iter().map(|value| bytes_or_none(py, value)).collect())
    }

    /// Puts the items of a mapping, or tuples of a key and a value, in shared round trips.
    ///
    /// Each is atomic by itself, and of two for one key the later wins. Nothing happens if a key or
    /// value is too long.
    fn put_many(&self, items: &Bound<'_, PyAny>) -> PyResult<()> {
        let tuples = match items.cast::<PyMapping>() {
            Ok(mapping) => mapping.items()?.try_iter()?,
            Err(_) => items.try_iter()?,
        };
        let pairs = tuples.map(|tuple| {
            let (key, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = tuple?.extract()?;
            pair_of(&key, &value)
        });
        let pairs = pairs.collect::<PyResult<Vec<_>>>()?;
        self.wait(items.py(), |store| store.put_many(&pairs))
    }

    /// Deletes keys in shared round trips, and says how many had a value.
    fn delete_many(&self, py: Python<'_>, keys: &Bound<'_, PyAny>) -> PyResult<usize> {
        let keys = keys_of(keys)?;
        self.wait(py, |store| store.delete_many(&keys))
    }

    /// `get` as a coroutine. Coroutines that wait together share round trips.
    fn get_async<'py>(&self, key: &Bound<'py, PyAny>) -> Coroutine<'py> {
        let (py, key) = (key.py(), key_of(key)?);
        self.start(py, |store| store.get_async(key), |py, it| bytes_or_none(py, it).into_py_any(py))
    }

    /// `put` as a coroutine.
    fn put_async<'py>(&self, key: &Bound<'py, PyAny>, value: &Bound<'py, PyAny>) -> Coroutine<'py> {
        let (py, (key, value)) = (key.py(), pair_of(key, value)?);
        self.start(py, |store| store.put_async(key, value), nothing)
    }

    /// `create` as a coroutine.
    fn create_async<'py>(
        &self,
        key: &Bound<'py, PyAny>,
        value: &Bound<'py, PyAny>,
    ) -> Coroutine<'py> {
        let (py, (key, value)) = (key.py(), pair_of(key, value)?);
        self.start(py, |store| store.create_async(key, value), nothing)
    }

    /// `delete` as a coroutine.
    fn delete_async<'py>(&self, key: &Bound<'py, PyAny>) -> Coroutine<'py> {
        let (py, key) = (key.py(), key_of(key)?);
        self.start(py, |store| store.delete_async(key), |py, existed| existed.into_py_any(py))
    }

    fn __getitem__(&self, key: &Bound<'_, PyAny>) -> PyResult<Py<PyBytes>> {
        self.get(key.py(), key)?.ok_or_else(|| missing(key))
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.put(key.py(), key, value)
    }

    fn __delitem__(&self, key: &Bound<'_, PyAny>) -> PyResult<()> {
        self.delete(key.py(), key)?.then_some(()).ok_or_else(|| missing(key))
    }

    fn __contains__(&self, py: Python<'_>, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let key = key_of(key)?;
        self.wait(py, |store| Ok(store.get(key)?.is_some()))
    }
}
