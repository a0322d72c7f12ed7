//! Arguments that take more checking than their Rust types give.

use std::str::FromStr;
use std::time::Duration;

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;

use crate::errors::{from_core, raise};

/// An offset, a size or a count.
#[derive(Clone, Copy)]
pub struct Size(pub u64);

impl FromPyObject<'_, '_> for Size {
    type Error = PyErr;

    #[inline]
    fn extract(number: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        number.extract().map(Self).map_err(|cause: PyErr| {
            if !cause.is_instance_of::<PyOverflowError>(number.py()) {
                return cause;
            }
            let fault = if number.lt(0).unwrap_or(false) { "negative" } else { "2**64 or more" };
            raise("OutOfRange", format!("an offset, size or count cannot be {fault}"))
        })
    }
}

/// The operand of an atomic. A negative one is taken in two's complement.
#[derive(Clone, Copy)]
pub struct Word(pub u64);

impl FromPyObject<'_, '_> for Word {
    type Error = PyErr;

    #[inline]
    fn extract(number: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        number.extract().map(i64::cast_unsigned).or_else(|_: PyErr| number.extract()).map(Self)
    }
}

/// A time in seconds, which may be infinite.
#[derive(Clone, Copy)]
pub struct Seconds(pub Duration);

impl FromPyObject<'_, '_> for Seconds {
    type Error = PyErr;

    fn extract(number: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match number.extract::<f64>()? {
            seconds if seconds >= 0.0 => {
                Ok(Self(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)))
            }
            seconds => Err(raise("InvalidInput", format!("a time cannot be {seconds} seconds"))),
        }
    }
}

/// `handle`, or with a `timeout` what `limit` makes of it.
pub fn within<T, R>(
    handle: &T,
    timeout: Option<Seconds>,
    limit: fn(&T, Duration) -> T,
    act: impl FnOnce(&T) -> R,
) -> R {
    act(timeout.map(|timeout| limit(handle, timeout.0)).as_ref().unwrap_or(handle))
}

/// One of the core's words, such as `"tcp"`, or an identity.
pub fn parse<T: FromStr<Err = yonder::Error>>(text: &str) -> PyResult<T> {
    text.parse().map_err(from_core)
}
