//! Handles: numbers that stand for objects, and that are safe to use wrongly.
//!
//! From the top, a handle has an era, a kind, how often its slot has been used, and the slot's
//! index. All but the kind and index are mixed with a random number of the process, and a fork
//! starts a new era. So a handle is never issued twice, and means nothing to another process.

mod marks;
mod process;
mod table;
#[cfg(test)]
mod tests;
mod types;

use std::mem::ManuallyDrop;

pub(crate) use self::process::prepare;
pub(crate) use self::table::Held;
use self::table::Table;
pub(crate) use self::types::*;
use crate::error::{Result, guard, yonder_status_t};

const INDEX_BITS: u32 = 22;
const KIND_SHIFT: u32 = 48;
const ERA_SHIFT: u32 = 53;
const INDEX: u64 = (1 << INDEX_BITS) - 1;
const USES: u64 = (1 << KIND_SHIFT) - (1 << INDEX_BITS);
const KIND: u64 = (1 << ERA_SHIFT) - (1 << KIND_SHIFT);

/// One of the types by which C holds an object.
pub(crate) trait Handle: Copy {
    type Object: Send + Sync + 'static;
    /// From 1.
    const KIND: usize;

    fn table() -> &'static Table<Self::Object>;
    fn id(self) -> u64;

    /// Gives an object its handle's number.
    #[inline]
    fn issue(object: Self::Object) -> Result<u64> {
        Ok(Self::table().insert(Self::KIND, object, |_| ())?.0)
    }

    /// The same, and lets `look` see the object where it will stay.
    #[inline]
    fn issue_and_look<R>(
        object: Self::Object,
        look: impl FnOnce(&Self::Object) -> R,
    ) -> Result<(u64, R)> {
        Self::table().insert(Self::KIND, object, look)
    }

    /// The object, which stays while it is held, even if the handle is closed meanwhile.
    #[inline]
    fn get(self) -> Result<Held<Self::Object>> {
        Self::table().hold(Self::KIND, self.id())
    }

    /// Closes the handle and gives its object, unless another thread is using that.
    #[inline]
    fn take(self) -> Result<Self::Object> {
        Self::table().take(Self::KIND, self.id())
    }

    /// Closes the handle. Whichever thread holds the object last drops it.
    #[inline]
    fn close(self) -> Result {
        self.take().map(drop).or_else(|_| self.get()?.close())
    }

    /// Closes the handle, and gives its object once the other threads have let go of it.
    fn close_and_wait(self) -> Result<Self::Object> {
        let held = self.get()?;
        held.close()?;
        Ok(held.into_inner())
    }
}

impl yonder_region_t {
    /// Runs the body of an exported function on the region, with no lock and no atomic
    /// read-modify-write. Either would take as long as a mapped read does. The arguments pass one by
    /// one, because those that a closure captured would go through the stack.
    #[inline(always)]
    pub(crate) fn run<A, B, C>(
        self,
        (a, b, c): (A, B, C),
        body: impl FnOnce(&yonder::Region, A, B, C) -> Result,
    ) -> yonder_status_t {
        if let Some(_mark) = marks::set(self.id)
            // SAFETY: `retire` drops no region while a thread's mark shows its handle.
            && let Some(region) = unsafe { Self::table().peek(Self::KIND, self.id) }
        {
            return guard(
                #[inline(always)]
                || body(region, a, b, c),
            );
        }
        self.run_held(a, b, c, body)
    }

    #[cold]
    #[inline(never)]
    fn run_held<A, B, C>(
        self,
        a: A,
        b: B,
        c: C,
        body: impl FnOnce(&yonder::Region, A, B, C) -> Result,
    ) -> yonder_status_t {
        guard(|| {
            marks::enrol();
            body(&*self.get()?, a, b, c)
        })
    }

    /// The only way to close a region's handle.
    pub(crate) fn retire(self) -> Result<yonder::Region> {
        let held = self.get()?;
        held.close()?;
        // It must not be dropped while a mark may show it.
        let held = ManuallyDrop::new(held);
        marks::wait_until_clear(self.id)?;
        Ok(ManuallyDrop::into_inner(held).into_inner())
    }
}

/// Waits for another thread's call to return, which is rare and may take until its deadline.
fn wait_until(mut is_over: impl FnMut() -> bool) {
    let mut pause = std::time::Duration::from_micros(10);
    while !is_over() {
        std::thread::sleep(pause);
        pause = (pause * 2).min(std::time::Duration::from_millis(5));
    }
}
