//! Regions.

use std::ops::Range;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use yonder::{Atomics, BufferBatch};

use crate::arguments::{Seconds, Size, Word, parse};
use crate::batch::{Action, Fresh, Planned, Run};
use crate::errors::{from_core, raise};
use crate::handle::{Closable, Family, Handle, Held, Resource};
use crate::info::{self, Info};
use crate::operation::Coroutine;
use crate::view::{Pooled, View};

/// A mapped copy of up to this many bytes keeps the GIL, since getting that back can take far longer.
const MOST_WITH_GIL: usize = 64 << 10;

pub struct Opened {
    pub region: yonder::Region,
    /// The memory of an exposed region. Declared last, so that it outlasts the handle.
    pub exposed: Option<Arc<View>>,
}

impl Opened {
    /// Whether work may keep the core's handle after its call has failed, as that on pool memory does.
    /// An exposed region would then outlast its memory.
    #[inline]
    pub fn may_linger(&self) -> bool {
        self.exposed.is_none()
    }
}

impl Resource for Opened {
    const NAME: &str = "region";

    fn describe(&self) -> String {
        let name = self.region.name().map(|name| format!("{name:?} ")).unwrap_or_default();
        format!("{name}of {} bytes", self.region.size())
    }
}

/// A handle of bytes on one or more nodes, reached by offset. Closing it frees a region with no name.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Region {
    held: Arc<Held<Opened>>,
    family: Arc<Family>,
}

impl Region {
    pub fn new(py: Python<'_>, family: &Arc<Family>, opened: Opened) -> PyResult<Py<Self>> {
        family.object(py, opened, |held| Self { held, family: family.clone() })
    }

    pub fn step(&self, offset: Size, action: Action) -> PyResult<Planned> {
        if let Action::Read(size) = action {
            self.check_size(size)?;
        }
        self.held.check()?;
        Ok(Planned { opened: self.held.clone(), offset: offset.0, action })
    }

    /// Refuses a read that cannot fit, before memory is allocated for it.
    #[inline]
    fn check_size(&self, size: Size) -> PyResult<()> {
        if size.0 <= MOST_WITH_GIL as u64 {
            return Ok(());
        }
        match self.size()? {
            has if size.0 <= has => Ok(()),
            has => Err(raise(
                "OutOfRange",
                format!("{} bytes are out of range: the region has {has} bytes", size.0),
            )),
        }
    }

    /// Where `view` lies in a pool buffer, if that is to be used in place.
    #[inline]
    fn pooled(&self, py: Python<'_>, view: &View) -> PyResult<Option<Pooled>> {
        let Some(pooled) = view.pooled(py) else { return Ok(None) };
        Ok(self.held.with(|opened| opened.may_linger())?.then_some(pooled))
    }

    /// Does `work` at once if it is `short` and need not wait.
    #[inline]
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        short: impl FnOnce(&yonder::Region) -> bool,
        mut work: impl FnMut(&yonder::Region) -> yonder::Result<T> + Send,
    ) -> PyResult<T> {
        let at_once = self.held.with(|opened| {
            let region = &opened.region;
            (short(region) && region.is_mapped()).then(|| work(region))
        });
        match at_once? {
            Some(outcome) => outcome.map_err(from_core),
            None => self.wait(py, work),
        }
    }

    fn wait<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&yonder::Region) -> yonder::Result<T> + Send,
    ) -> PyResult<T> {
        self.held.wait(py, |opened| work(&opened.region))
    }

    fn start<'py>(&self, py: Python<'py>, offset: Size, action: Action) -> Coroutine<'py> {
        Run::new(py, vec![self.step(offset, action)?], false)?.start(py, true)
    }
}

fn by_cpu(region: &yonder::Region) -> bool {
    region.atomics() == Atomics::Cpu
}

fn range_of((Size(offset), Size(size)): (Size, Size)) -> PyResult<Range<u64>> {
    let beyond = || raise("OutOfRange", format!("{size} bytes at {offset} are out of range"));
    Ok(offset..offset.checked_add(size).ok_or_else(beyond)?)
}

#[pymethods]
impl Region {
    /// Its name, or None.
    #[getter]
    fn name(&self) -> PyResult<Option<String>> {
        self.held.with(|opened| opened.region.name().map(String::from))
    }

    /// Its size in bytes.
    #[getter]
    fn size(&self) -> PyResult<u64> {
        self.held.with(|opened| opened.region.size())
    }

    /// The tenant that created it.
    #[getter]
    fn owner(&self) -> PyResult<String> {
        self.held.with(|opened| opened.region.owner().into())
    }

    /// What runs its atomics: "cpu" or "nic".
    #[getter]
    fn atomics(&self) -> PyResult<String> {
        self.held.with(|opened| opened.region.atomics().to_string())
    }

    /// Whether it was created durable.
    #[getter]
    fn is_durable(&self) -> PyResult<bool> {
        self.held.with(|opened| opened.region.is_durable())
    }

    /// Another handle of the region, with another limit on the time of each operation.
    fn with_timeout(&self, py: Python<'_>, timeout: Seconds) -> PyResult<Py<Self>> {
        let opened = self.held.with(|opened| Opened {
            region: opened.region.with_timeout(timeout.0),
            exposed: opened.exposed.clone(),
        })?;
        Self::new(py, &self.family, opened)
    }

    /// Returns `size` bytes from `offset` on.
    fn read(&self, py: Python<'_>, offset: Size, size: Size) -> PyResult<Py<PyBytes>> {
        self.check_size(size)?;
        let mut fresh = Fresh::new(py, size)?;
        let into = fresh.bytes_mut();
        let is_short = into.len() <= MOST_WITH_GIL;
        self.run(py, |_| is_short, |region| region.read(offset.0, into))?;
        Ok(fresh.finish())
    }

    /// Fills a writable, contiguous buffer with the bytes from `offset` on.
    fn read_into(&self, py: Python<'_>, offset: Size, buffer: &Bound<'_, PyAny>) -> PyResult<()> {
        let view = View::writable(buffer)?;
        let pooled = self.pooled(py, &view)?;
        let read = |region: &yonder::Region| match &pooled {
            Some((buffer, range)) if !region.is_mapped() => {
                // SAFETY: this module reads a buffer's bytes only to copy them.
                let buffer = unsafe { buffer.alias() };
                let read = BufferBatch::new().read(region, offset.0, range.clone()).start(buffer);
                Ok(read.wait().map(drop)?)
            }
            // SAFETY: the view is writable.
            _ => region.read(offset.0, unsafe { view.bytes_mut() }),
        };
        self.run(py, |_| view.len() <= MOST_WITH_GIL, read)
    }

    /// Writes a contiguous buffer at `offset`. Once this returns, every later operation sees it.
    fn write(&self, py: Python<'_>, offset: Size, data: &Bound<'_, PyAny>) -> PyResult<()> {
        let view = View::readable(data)?;
        let pooled = self.pooled(py, &view)?;
        let write = |region: &yonder::Region| match &pooled {
            Some((buffer, range)) if !region.is_mapped() => {
                // SAFETY: this module reads a buffer's bytes only to copy them.
                let buffer = unsafe { buffer.alias() };
                let write = BufferBatch::new().write(region, offset.0, range.clone()).start(buffer);
                Ok(write.wait().map(drop)?)
            }
            _ => region.write(offset.0, view.bytes()),
        };
        self.run(py, |_| view.len() <= MOST_WITH_GIL, write)
    }

    /// Adds to the 64-bit word at `offset`, a multiple of 8, and returns its former value. Sums wrap.
    fn fetch_add(&self, py: Python<'_>, offset: Size, add: Word) -> PyResult<u64> {
        self.run(py, by_cpu, |region| region.fetch_add(offset.0, add.0))
    }

    /// Sets the word at `offset` to `new` if it is `expected`, and returns its former value either way.
    fn compare_swap(
        &self,
        py: Python<'_>,
        offset: Size,
        expected: Word,
        new: Word,
    ) -> PyResult<u64> {
        self.run(py, by_cpu, |region| region.compare_swap(offset.0, expected.0, new.0))
    }

    /// `read` as a coroutine.
    fn read_async<'py>(&self, py: Python<'py>, offset: Size, size: Size) -> Coroutine<'py> {
        self.start(py, offset, Action::Read(size))
    }

    /// `read_into` as a coroutine.
    fn read_into_async<'py>(&self, offset: Size, buffer: &Bound<'py, PyAny>) -> Coroutine<'py> {
        self.start(buffer.py(), offset, Action::ReadInto(View::writable(buffer)?.into()))
    }

    /// `write` as a coroutine.
    fn write_async<'py>(&self, offset: Size, data: &Bound<'py, PyAny>) -> Coroutine<'py> {
        self.start(data.py(), offset, Action::Write(View::readable(data)?.into()))
    }

    /// `fetch_add` as a coroutine.
    fn fetch_add_async<'py>(&self, py: Python<'py>, offset: Size, add: Word) -> Coroutine<'py> {
        self.start(py, offset, Action::FetchAdd(add))
    }

    /// `compare_swap` as a coroutine.
    fn compare_swap_async<'py>(
        &self,
        py: Python<'py>,
        offset: Size,
        expected: Word,
        new: Word,
    ) -> Coroutine<'py> {
        self.start(py, offset, Action::CompareSwap(expected, new))
    }

    /// Returns once a range of a durable region, with every write that had completed before the call,
    /// would survive a loss of power. The range is widened to whole words.
    fn persist(&self, py: Python<'_>, offset: Size, size: Size) -> PyResult<()> {
        self.wait(py, |region| region.persist(offset.0, size.0))
    }

    /// The same for tuples of an offset and a size, which wait for the disk together.
    fn persist_ranges(&self, py: Python<'_>, ranges: &Bound<'_, PyAny>) -> PyResult<()> {
        let ranges = ranges.try_iter()?.map(|range| range_of(range?.extract()?));
        let ranges = ranges.collect::<PyResult<Vec<_>>>()?;
        self.wait(py, |region| region.persist_ranges(&ranges))
    }

    /// Has the holders set a range to one byte.
    fn fill(&self, py: Python<'_>, offset: Size, size: Size, byte: u8) -> PyResult<()> {
        self.wait(py, |region| region.fill(offset.0, size.0, byte))
    }

    /// Has the holders copy a range to an offset of `to`, a region of the same client.
    fn copy_to(
        &self,
        py: Python<'_>,
        offset: Size,
        size: Size,
        to: &Self,
        to_offset: Size,
    ) -> PyResult<()> {
        let to = to.held.get()?;
        self.wait(py, |region| region.copy_to(offset.0, size.0, &to.region, to_offset.0))
    }

    /// Moves the region to a node while it is in use.
    fn move_to(&self, py: Python<'_>, node: &str) -> PyResult<()> {
        self.wait(py, |region| region.move_to(node))
    }

    /// The same for a range, which is widened to multiples of 64 bytes.
    fn move_range_to(&self, py: Python<'_>, offset: Size, size: Size, node: &str) -> PyResult<()> {
        self.wait(py, |region| region.move_range_to(offset.0, size.0, node))
    }

    /// Gives another tenant exactly this access: "read", "write" or "master".
    fn grant(&self, py: Python<'_>, tenant: &str, access: &str) -> PyResult<()> {
        let access = parse(access)?;
        self.wait(py, |region| region.grant(tenant, access))
    }

    /// Takes a tenant's access away. Once this returns, none of its operations touches the region.
    fn revoke(&self, py: Python<'_>, tenant: &str) -> PyResult<()> {
        self.wait(py, |region| region.revoke(tenant))
    }

    /// Where it is and who may use it.
    fn info<'py>(&self, py: Python<'py>) -> Info<'py> {
        info::region(py, self.wait(py, yonder::Region::info)?)
    }

    /// Where its bytes are, from first to last, and how this client reaches them.
    fn placement<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        info::each(py, self.wait(py, |region| Ok(region.placement()))?, info::placement)
    }

    /// Hints that this process won't use a range soon, so it need not count as resident memory.
    fn done_with(&self, py: Python<'_>, offset: Size, size: Size) -> PyResult<()> {
        self.wait(py, |region| {
            region.done_with(offset.0, size.0);
            Ok(())
        })
    }

    /// Frees the region, and closes this handle. Every other handle of it is then stale.
    fn free(&self, py: Python<'_>) -> PyResult<()> {
        self.wait(py, |region| region.clone().free())?;
        self.held.close(py)
    }
}
