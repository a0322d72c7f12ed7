//! Raising the classes of `yonder._errors`.

use pyo3::prelude::*;

use crate::python::call;

/// The exception whose class is named after `kind`, for an operation that did not happen.
#[cold]
pub fn raise(kind: &str, message: impl Into<String>) -> PyErr {
    make(kind, message.into(), false)
}

/// The exception for one of the core's errors.
#[cold]
pub fn from_core(error: yonder::Error) -> PyErr {
    make(&format!("{:?}", error.kind()), error.to_string(), error.may_have_happened())
}

/// An outcome in a collection, where an exception stands in place of a value.
pub fn value_or_exception<'py, T>(
    py: Python<'py>,
    outcome: yonder::Result<T>,
    convert: impl FnOnce(T) -> Bound<'py, PyAny>,
) -> Bound<'py, PyAny> {
    outcome.map_or_else(|error| from_core(error).value(py).clone().into_any(), convert)
}

fn make(kind: &str, message: String, may_have_happened: bool) -> PyErr {
    Python::attach(|py| {
        let made = call(py, ("yonder._errors", "make"), (kind, message, may_have_happened), None);
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}
