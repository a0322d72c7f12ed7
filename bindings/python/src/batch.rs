//! Batches, which also carry the asynchronous forms of a region's operations.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};
use pyo3::{IntoPyObjectExt, ffi};
use yonder::{BufferBatch, Pending};

use crate::arguments::{Size, Word};
use crate::handle::{Held, Share, lock};
use crate::operation::{Coroutine, coroutine};
use crate::region::{Opened, Region};
use crate::view::{Pooled, View};
use crate::wait::wait;

/// A `bytes` object that is still being filled, and that Python has not seen.
pub struct Fresh {
    bytes: Py<PyBytes>,
    base: *mut u8,
    len: usize,
}

// SAFETY: the pointer leads into `bytes`, which nothing else can reach.
unsafe impl Send for Fresh {}

impl Fresh {
    #[inline]
    pub fn new(py: Python<'_>, size: Size) -> PyResult<Self> {
        let len = size.0.min(isize::MAX as u64) as usize;
        // SAFETY: the GIL is held, and with no source this gives a new `bytes` or an error.
        unsafe {
            let made = ffi::PyBytes_FromStringAndSize(std::ptr::null(), len as isize);
            let bytes = Bound::from_owned_ptr_or_err(py, made)?.cast_into_unchecked().unbind();
            Ok(Self { bytes, base: ffi::PyBytes_AsString(made).cast(), len })
        }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the object has room for `len` bytes, and the core only writes them.
        unsafe { std::slice::from_raw_parts_mut(self.base, self.len) }
    }

    #[inline]
    pub fn finish(self) -> Py<PyBytes> {
        self.bytes
    }
}

#[derive(Clone)]
pub enum Action {
    Read(Size),
    /// The view is writable.
    ReadInto(Arc<View>),
    Write(Arc<View>),
    FetchAdd(Word),
    CompareSwap(Word, Word),
}

#[derive(Clone)]
pub struct Step<R = Share<Opened>> {
    pub opened: R,
    pub offset: u64,
    pub action: Action,
}

/// A step that has not begun, and so does not outlast the closing of its region.
pub type Planned = Step<Arc<Held<Opened>>>;

enum Output {
    Nothing,
    Bytes(Fresh),
    Former(u64),
}

/// One run of some steps, with the room for their results.
pub struct Run {
    /// The place of each step's bytes, if all are in one pool buffer.
    pooled: Option<Vec<Pooled>>,
    steps: Vec<Step>,
    outputs: Vec<Output>,
    ordered: bool,
}

impl Run {
    pub fn new(py: Python<'_>, steps: Vec<Planned>, ordered: bool) -> PyResult<Self> {
        let begin =
            |Planned { opened, offset, action }| Ok(Step { opened: opened.get()?, offset, action });
        let steps = steps.into_iter().map(begin).collect::<PyResult<Vec<_>>>()?;
        let output = |step: &Step| {
            Ok(match step.action {
                Action::Read(size) => Output::Bytes(Fresh::new(py, size)?),
                Action::ReadInto(_) | Action::Write(_) => Output::Nothing,
                Action::FetchAdd(_) | Action::CompareSwap(..) => Output::Former(0),
            })
        };
        let place = |step: &Step| match &step.action {
            Action::ReadInto(view) | Action::Write(view) if step.opened.may_linger() => {
                view.pooled(py)
            }
            _ => None,
        };
        let outputs = steps.iter().map(output).collect::<PyResult<_>>()?;
        let pooled = steps.iter().map(place).collect::<Option<Vec<_>>>().filter(|places| {
            !places.is_empty() && places.iter().all(|place| Arc::ptr_eq(&place.0, &places[0].0))
        });
        Ok(Self { pooled, steps, outputs, ordered })
    }

    /// A coroutine that gives the results, or with `is_single` the only one.
    pub fn start(mut self, py: Python<'_>, is_single: bool) -> Coroutine<'_> {
        let run = async move {
            match self.start_pooled() {
                Some(pending) => UnderWay(Some(pending), &self.steps).await?,
                None => {
                    // SAFETY: `self` keeps the memory, and outlives what waits for or cancels the work.
                    let pending = unsafe { self.batch().start() };
                    UnderWay(Some(pending), &self.steps).await?;
                }
            }
            Ok(self)
        };
        coroutine(py, run, move |py, run| {
            let results = run.results(py)?;
            if is_single { results.get_item(0)?.into_py_any(py) } else { results.into_py_any(py) }
        })
    }

    fn wait(&mut self) -> yonder::Result<()> {
        match self.start_pooled() {
            Some(pending) => Ok(pending.wait().map(drop)?),
            None => self.batch().run(),
        }
    }

    fn start_pooled(&self) -> Option<Pending<yonder::Buffer>> {
        let places = self.pooled.as_ref()?;
        let mut batch = if self.ordered { BufferBatch::ordered() } else { BufferBatch::new() };
        for (Step { opened, offset, action }, (_, range)) in self.steps.iter().zip(places) {
            match action {
                Action::Write(_) => batch.write(&opened.region, *offset, range.clone()),
                _ => batch.read(&opened.region, *offset, range.clone()),
            };
        }
        // SAFETY: this module reads a buffer's bytes only to copy them.
        Some(batch.start(unsafe { places[0].0.alias() }))
    }

    fn batch(&mut self) -> yonder::Batch<'_> {
        let mut batch = if self.ordered { yonder::Batch::ordered() } else { yonder::Batch::new() };
        for (step, output) in self.steps.iter().zip(&mut self.outputs) {
            let (region, offset) = (&step.opened.region, step.offset);
            match (&step.action, output) {
                (Action::Read(_), Output::Bytes(fresh)) => {
                    batch.read(region, offset, fresh.bytes_mut())
                }
                (Action::ReadInto(view), _) => {
                    // SAFETY: the view is writable.
                    batch.read(region, offset, unsafe { view.bytes_mut() })
                }
                (Action::Write(view), _) => batch.write(region, offset, view.bytes()),
                (Action::FetchAdd(add), Output::Former(former)) => {
                    batch.fetch_add(region, offset, add.0, former)
                }
                (Action::CompareSwap(expected, new), Output::Former(former)) => {
                    batch.compare_swap(region, offset, expected.0, new.0, former)
                }
                _ => unreachable!("each output is made for its action"),
            };
        }
        batch
    }

    fn results(self, py: Python<'_>) -> PyResult<Bound<'_, PyList>> {
        let result = |output| match output {
            Output::Nothing => Ok(py.None()),
            Output::Bytes(fresh) => Ok(fresh.finish().into_any()),
            Output::Former(former) => former.into_py_any(py),
        };
        PyList::new(py, self.outputs.into_iter().map(result).collect::<PyResult<Vec<_>>>()?)
    }
}

/// Work on Python's memory. Dropping it cancels the work, which takes that memory back from the links.
struct UnderWay<'a, T: Send + Unpin + 'static>(Option<Pending<T>>, &'a [Step]);

impl<T: Send + Unpin + 'static> UnderWay<'_, T> {
    /// Work that was given up keeps its regions for a while, so exposed memory must stay for good.
    fn heed(&self, outcome: Result<T, yonder::Failure<T>>) -> yonder::Result<()> {
        if outcome.as_ref().is_err_and(|failure| failure.value.is_none()) {
            self.1.iter().for_each(|step| std::mem::forget(step.opened.exposed.clone()));
        }
        Ok(outcome.map(drop)?)
    }
}

impl<T: Send + Unpin + 'static> Future for UnderWay<'_, T> {
    type Output = yonder::Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let pending = self.0.as_mut().expect("an `await` polls no further than the end");
        let outcome = std::task::ready!(Pin::new(pending).poll(context));
        self.0 = None;
        Poll::Ready(self.heed(outcome))
    }
}

impl<T: Send + Unpin + 'static> Drop for UnderWay<'_, T> {
    fn drop(&mut self) {
        if let Some(pending) = self.0.take() {
            let _ = self.heed(pending.cancel());
        }
    }
}

/// Operations on any regions, which share system calls and doorbells. It can be run many times.
///
/// All are checked before any starts. If it is `ordered`, each takes effect after the one before, and
/// none after one that failed. It keeps its buffers borrowed, and its regions until they are closed.
#[pyclass(frozen, module = "yonder")]
pub struct Batch {
    steps: Mutex<Vec<Planned>>,
    ordered: bool,
}

type Chained<'py> = PyResult<Bound<'py, Batch>>;

impl Batch {
    fn add<'py>(this: Bound<'py, Self>, step: Planned) -> Chained<'py> {
        lock(&this.get().steps).push(step);
        Ok(this)
    }

    fn plan(&self, py: Python<'_>) -> PyResult<Run> {
        let steps = lock(&self.steps).clone();
        Run::new(py, steps, self.ordered)
    }
}

#[pymethods]
impl Batch {
    #[new]
    #[pyo3(signature = (*, ordered = false))]
    fn new(ordered: bool) -> Self {
        Self { steps: Mutex::default(), ordered }
    }

    fn __len__(&self) -> usize {
        lock(&self.steps).len()
    }

    /// Adds a `Region.read`, and returns the batch.
    fn read<'py>(
        this: Bound<'py, Self>,
        region: &Region,
        offset: Size,
        size: Size,
    ) -> Chained<'py> {
        Self::add(this, region.step(offset, Action::Read(size))?)
    }

    /// Adds a `Region.read_into`, and returns the batch.
    fn read_into<'py>(
        this: Bound<'py, Self>,
        region: &Region,
        offset: Size,
        buffer: &Bound<'py, PyAny>,
    ) -> Chained<'py> {
        Self::add(this, region.step(offset, Action::ReadInto(View::writable(buffer)?.into()))?)
    }

    /// Adds a `Region.write`, and returns the batch.
    fn write<'py>(
        this: Bound<'py, Self>,
        region: &Region,
        offset: Size,
        data: &Bound<'py, PyAny>,
    ) -> Chained<'py> {
        Self::add(this, region.step(offset, Action::Write(View::readable(data)?.into()))?)
    }

    /// Adds a `Region.fetch_add`, and returns the batch.
    fn fetch_add<'py>(
        this: Bound<'py, Self>,
        region: &Region,
        offset: Size,
        add: Word,
    ) -> Chained<'py> {
        Self::add(this, region.step(offset, Action::FetchAdd(add))?)
    }

    /// Adds a `Region.compare_swap`, and returns the batch.
    fn compare_swap<'py>(
        this: Bound<'py, Self>,
        region: &Region,
        offset: Size,
        expected: Word,
        new: Word,
    ) -> Chained<'py> {
        Self::add(this, region.step(offset, Action::CompareSwap(expected, new))?)
    }

    /// Runs the operations, and returns a list of what each would have returned alone.
    fn run<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let mut run = self.plan(py)?;
        wait(py, || run.wait())?;
        run.results(py)
    }

    /// `run` as a coroutine.
    fn run_async<'py>(&self, py: Python<'py>) -> Coroutine<'py> {
        self.plan(py)?.start(py, false)
    }
}
