//! Waiting without the GIL, in a way that a signal or a cancelled task can end.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pyo3::prelude::*;
use yonder::Origin;

use crate::errors::from_core;

thread_local! {
    static STOP: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
    /// A fork makes its thread the main one.
    static IS_MAIN: Cell<Option<(Origin, bool)>> = const { Cell::new(None) };
}

/// Runs `work` without the GIL. If a signal's handler raises meanwhile, the work is cut short and
/// that is raised here. After a handler that doesn't, the same wait goes on.
pub fn wait<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> yonder::Result<T> + Send,
) -> PyResult<T> {
    wait_unless(py, None, work)
}

/// The same for work that is also cut short once `is_closed` is set.
pub fn wait_unless<T: Send>(
    py: Python<'_>,
    is_closed: Option<&AtomicBool>,
    work: impl FnOnce() -> yonder::Result<T> + Send,
) -> PyResult<T> {
    let stop = STOP.try_with(|stop| stop.borrow().clone()).ok().flatten();
    let hears_signals = is_main_thread();
    if stop.is_none() && is_closed.is_none() && !hears_signals {
        return py.detach(work).map_err(from_core);
    }
    let outcome = py.detach(|| {
        let mut raised = None;
        let must_stop = || {
            if hears_signals {
                raised = Python::try_attach(|py| py.check_signals().err()).flatten();
            }
            raised.is_some()
                || stop.as_deref().into_iter().chain(is_closed).any(|flag| flag.load(Relaxed))
        };
        let outcome = yonder::interruptible(must_stop, work);
        raised.map_or(Ok(outcome), Err)
    });
    outcome?.map_err(from_core)
}

/// Python runs signal handlers on that one alone.
fn is_main_thread() -> bool {
    let known = IS_MAIN.get().filter(|(origin, _)| origin.is_here());
    let ask = || (Origin::here(), rustix::thread::gettid() == rustix::process::getpid());
    let known = known.unwrap_or_else(ask);
    IS_MAIN.set(Some(known));
    known.1
}

/// Interrupts the waits of the thread that heeds it.
#[pyclass(frozen, module = "yonder._native")]
#[derive(Default)]
pub struct Stop(Arc<AtomicBool>);

#[pymethods]
impl Stop {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Makes this thread the one.
    fn heed(&self) {
        STOP.set(Some(self.0.clone()));
    }

    /// Interrupts its present wait, and all later ones.
    fn set(&self) {
        self.0.store(true, Relaxed);
    }
}
